from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from tests.forecasting.made_up import MONDAY, clinic_rates, counts, rates, table

VALUES = counts(rates(35))
DAYS = table(VALUES.reshape(-1, 24).sum(axis=1), 1)


def daily(series, metric="arrivals", **options):
    """The third week, where hours know no more than their days do."""
    return carecast.forecast(series, 21, step="1d", metric=metric, **options)[14:]


@pytest.mark.parametrize(
    ("per_day", "step", "steps"), [(24, "1d", 1), (24, "6h", 4), (96, "1h", 24), (4, "1d", 1)]
)
def test_arrivals_are_forecast_as_their_sums_would_be(per_day, step, steps):
    values = counts(rates(35, per_day))
    sums = table(values.reshape(35 * steps, -1).sum(axis=1), steps)
    found = carecast.forecast(table(values, per_day), 15, step=step, metric="arrivals")
    assert found[8:].equals(carecast.forecast(sums, 15)[8:])


def test_a_column_named_after_its_metric_and_the_readings_own_step_need_no_option():
    assert daily(table(VALUES).rename({"value": "arrivals"}), None).equals(daily(DAYS, None))


def test_unfinished_first_and_last_days_are_not_quiet_days():
    found = daily(table(VALUES).slice(9, len(VALUES) - 10))
    assert found.equals(daily(DAYS[1:-1], start=MONDAY + timedelta(days=35)))


def test_missing_hours_are_not_zeros():
    values = VALUES.copy()
    values[15::24] = values[-60:-50] = np.nan
    assert daily(table(values))["mean"].to_numpy() == pytest.approx(daily(DAYS)["mean"].to_numpy(), rel=0.03)


def test_hours_that_are_never_read_add_nothing():
    values = counts(clinic_rates(35))
    with pytest.warns(carecast.CarecastWarning, match="never read"):
        found = daily(table(np.where(clinic_rates(35) > 0, values, np.nan)), start="2024-02-05")
    assert found["mean"][:5].to_numpy() == pytest.approx(clinic_rates(1).sum(), rel=0.1)


def test_a_level_is_not_summed_and_its_unfinished_day_is_left_out():
    found = daily(table(VALUES[:-9]), "present")
    assert found.equals(daily(table(VALUES[23:-24:24], 1), None, start=MONDAY + timedelta(days=35)))


@pytest.mark.parametrize(("per_day", "step"), [(24, "15min"), (3, "12h")])
def test_counts_are_never_split(per_day, step):
    with pytest.warns(carecast.CarecastWarning, match="do not add up"):
        assert carecast.forecast(table(VALUES, per_day), 4, step=step, metric="arrivals").is_empty()


@pytest.mark.filterwarnings("ignore::carecast.CarecastWarning")
@pytest.mark.parametrize(("step", "expected"), [("1d", 480), ("1h", 20), ("15min", 5)])
def test_a_list_of_arrivals_is_counted_at_any_step(step, expected):
    seconds = np.random.default_rng(0).integers(21 * 86_400, size=21 * 480)
    arrivals = pl.DataFrame({"arrived_at": np.datetime64(MONDAY, "ms") + np.sort(seconds) * 1000})
    assert carecast.forecast(arrivals, step=step)["mean"].mean() == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("step", ["1d", "1h"])
def test_a_backtest_scores_true_sums_only_also_when_the_clocks_go_back(step):
    first = datetime(2024, 10, 10, 4, tzinfo=UTC)
    times = pl.datetime_range(first, datetime(2024, 11, 5, 4, 30, tzinfo=UTC), "30m", eager=True)
    series = pl.DataFrame({"time": times.dt.convert_time_zone("America/Toronto")})
    series = series.with_columns(value=counts(np.full(series.height, 9)))
    sums = series.group_by(pl.col("time").dt.truncate(step)).agg(pl.col("value").sum())
    lost = series["time"][-40]
    options = {"step": step, "metric": "arrivals", "horizon": 1 if step == "1d" else 24, "origins": 3}
    rows = carecast.backtest(
        series.filter(pl.col("time") != lost), ["auto"], every=options["horizon"], details=True, **options
    ).join(sums, "time")
    assert rows.height == (2 if step == "1d" else 71)
    # The repeated hour has one step number, which holds its later pass.
    assert rows.filter(pl.col("actual") != pl.col("value")).height <= (step == "1h")

from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy import stats
from sklearn import metrics

import carecast
from carecast.forecasting.auto import Auto
from tests.forecasting.made_up import MONDAY, clinic_rates, counts, rates, table

VALUES = counts(rates(35))
SERIES = table(VALUES)
TORONTO = ZoneInfo("America/Toronto")


def test_pandas_in_and_out_with_named_quantiles():
    given = SERIES.rename({"hospital_id": "unique_id", "time": "ds", "value": "y"}).to_pandas()
    found = carecast.forecast(given, 3, quantiles=(0.975, 0.2), start=pd.Timestamp("2024-02-05"))
    assert isinstance(found, pd.DataFrame)
    assert list(found) == ["hospital_id", "time", "mean", "q20", "q97.5", "model"]
    assert found["time"].tolist() == [datetime(2024, 2, 5, hour) for hour in range(3)]


def test_nothing_from_the_start_on_is_used():
    early = carecast.forecast(SERIES.head(500))
    assert carecast.forecast(SERIES, start=MONDAY + timedelta(hours=500)).equals(early)


def test_series_share_a_start_and_do_not_affect_each_other():
    both = carecast.forecast(pl.concat([SERIES, table(VALUES[:-30], name="late")]))
    assert both.filter(hospital_id="a").equals(carecast.forecast(SERIES))
    assert both.filter(hospital_id="late")["time"].equals(both.filter(hospital_id="a")["time"])


def test_short_dead_and_failing_series_warn_and_leave_the_rest():
    class Brittle(Auto):
        def predict(self, history, leads, calendar):
            return 1 / 0 if history.hospital_id == "odd" else super().predict(history, leads, calendar)

    others = [SERIES.tail(3), SERIES.head(100), SERIES]
    named = [
        part.with_columns(hospital_id=pl.lit(n))
        for part, n in zip(others, ["new", "dead", "odd"], strict=True)
    ]
    with pytest.warns(carecast.CarecastWarning) as caught:
        found = carecast.forecast(pl.concat([SERIES, *named]), model=Brittle())
    assert set(found["hospital_id"]) == {"a"}
    said = " ".join(str(warning.message) for warning in caught)
    assert "less than a day" in said and "31 days before" in said and "ZeroDivisionError" in said


def test_a_frozen_end_is_left_out_with_a_warning():
    with pytest.warns(carecast.CarecastWarning, match="frozen"):
        found = carecast.forecast(table([*VALUES, *[25] * 72]))
    assert found["mean"].to_numpy() == pytest.approx(rates(39)[-24:], rel=0.25)


def test_hours_that_are_never_read_stay_empty():
    values = np.where(clinic_rates(35) > 0, VALUES, np.nan)
    with pytest.warns(carecast.CarecastWarning, match="never read"):
        found = carecast.forecast(table(values), 168, start="2024-02-05")
    assert found["mean"].is_not_null().to_list() == (clinic_rates(7) > 0).tolist()


def test_the_latest_reading_in_a_step_wins():
    late = SERIES.with_columns(pl.col("time") + timedelta(minutes=45))
    early = SERIES.with_columns(value=pl.col("value") + 50)
    assert carecast.forecast(pl.concat([late, early]), step="1h", metric="present").equals(
        carecast.forecast(SERIES)
    )
    assert carecast.forecast(late).equals(carecast.forecast(SERIES))


@pytest.mark.parametrize(
    "last_day", [datetime(2024, 3, 9, 20), datetime(2024, 11, 2, 20), datetime(2024, 11, 3, 1)]
)
def test_forecasts_keep_to_the_local_clock_over_a_change(last_day):
    end = last_day.replace(tzinfo=TORONTO).astimezone(UTC)
    times = pl.datetime_range(end - timedelta(days=30), end, "1h", eager=True).dt.convert_time_zone(
        TORONTO.key
    )
    found = carecast.forecast(pl.DataFrame({"time": times, "value": 10 + times.dt.hour()}), 48)
    assert found["time"].dt.epoch("s").to_list() == [int(end.timestamp()) + 3600 * n for n in range(1, 49)]
    assert found["mean"].to_numpy() == pytest.approx((10 + found["time"].dt.hour()).to_numpy(), abs=1.1)


def test_longer_steps_keep_their_hours_over_a_change():
    series = table(counts(rates(68, 4)), 4, MONDAY + timedelta(hours=3))
    found = carecast.forecast(series, 8, timezone=TORONTO.key)
    assert found["time"].dt.hour().to_list() == [3, 9, 15, 21] * 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"horizon": 0}, "horizon"),
        ({"horizon": 10**9}, "13 weeks"),
        ({"model": "arima"}, "Choose from"),
        ({"quantiles": [90]}, "share"),
        ({"holidays": "CA-XX"}, "QC"),
        ({"holidays": "Narnia"}, "ISO country code"),
        ({"special_days": ["soon"]}, "not a date"),
        ({"start": "tomorrow"}, "ISO"),
        ({"start": "2024-02-05T00:00Z"}, "plain clock time"),
        ({"step": "7min"}, "15min"),
        ({"step": "1d"}, 'metric="arrivals"'),
        ({"step": "15min"}, 'metric="arrivals"'),
        ({"metric": "beds"}, "wait_min"),
        ({"metric": "present", "day_totals": True}, "Only arrivals"),
    ],
)
def test_bad_options_are_explained(options, message):
    with pytest.raises(carecast.InputError, match=message):
        carecast.forecast(SERIES, **options)


def test_backtest_scores_equal_independent_ones():
    series = pl.concat(table(counts(rates(20, level=4 + n), n), name=str(n)) for n in range(5))
    options = {"models": ["auto", "affinity"], "horizon": 6, "origins": 3, "every": 31}
    scores = carecast.backtest(series, **options)
    assert scores["model"].to_list() == ["auto", "affinity"]
    rows = carecast.backtest(series, details=True, **options).filter(model="auto")
    ends = [MONDAY + timedelta(hours=480 - 6 - back) for back in (62, 31, 0)]
    assert rows["origin"].unique().sort().to_list() == ends
    assert rows.filter(origin=ends[0])["q90"].equals(carecast.forecast(series, 6, start=ends[0])["q90"])
    assert (
        rows.join(series, on=["hospital_id", "time"]).filter(pl.col("actual") == pl.col("value")).height == 90
    )

    actual, busy = rows["actual"], rows.filter(pl.col("actual") > 0)
    steps = rows.partition_by("origin", "lead")
    expected = {
        "mae": metrics.mean_absolute_error(actual, rows["q50"]),
        "rmse": metrics.root_mean_squared_error(actual, rows["mean"]),
        "pinball": np.mean(
            [metrics.mean_pinball_loss(actual, rows[f"q{n}0"], alpha=n / 10) for n in range(1, 10)]
        ),
        "coverage": ((actual >= rows["q10"]) & (actual <= rows["q90"])).mean(),
        "relative_error": metrics.mean_absolute_percentage_error(busy["actual"], busy["q50"]),
        "rank_correlation": np.mean([stats.spearmanr(step["mean"], step["actual"])[0] for step in steps]),
    }
    assert scores.select(list(expected)).row(0, named=True) == pytest.approx(expected)


def test_backtest_needs_some_history():
    with pytest.raises(carecast.InputError, match="longer series"):
        carecast.backtest(SERIES.head(60))


def test_one_quantile_will_do_and_text_is_refused():
    assert carecast.forecast(SERIES, quantiles=0.5).columns[2:] == ["mean", "q50", "model"]
    for wrong in ({"quantiles": ["0.5"]}, {"threshold": "5"}):
        with pytest.raises(carecast.InputError):
            carecast.forecast(SERIES, **wrong)


@pytest.mark.parametrize("wrong", [0, 99999])
def test_a_mistyped_last_reading_is_passed_over_with_a_warning(wrong):
    values = counts(rates(28, level=200))
    with pytest.warns(carecast.CarecastWarning, match=f"latest reading, {wrong}, is"):
        found = carecast.forecast(table([*values, wrong]), horizon=1)
    assert found["mean"][0] == pytest.approx(rates(29, level=200)[len(values) + 1], rel=0.15)

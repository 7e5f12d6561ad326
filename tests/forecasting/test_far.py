"""Season, trend, weeks and months, on simulated series."""

from datetime import date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from tests.forecasting.made_up import MONDAY, counts, rates, table

DAYS = np.arange(4 * 364 + 364)
TRUTH = rates(len(DAYS), 1, 300) * (1 + 0.12 * np.cos(2 * np.pi * DAYS / 365.25)) * 1.06 ** (DAYS / 365.25)
PAST = table(counts(TRUTH[:-364]), 1)


def summed(series, every, value="value"):
    return series.group_by_dynamic("time", every=every).agg(pl.col(value).sum())


def test_a_year_of_days_has_the_season_and_the_trend():
    found = carecast.forecast(PAST, 364)
    by_month = found["mean"].to_numpy().reshape(13, 28).sum(axis=1)
    assert by_month == pytest.approx(TRUTH[-364:].reshape(13, 28).sum(axis=1), rel=0.04)
    came = pl.Series(counts(TRUTH[-364:], seed=1))
    assert 0.74 < ((found["q10"] <= came) & (came <= found["q90"])).mean() < 0.92


def test_a_dip_that_comes_each_year_is_no_change_of_level():
    truth = rates(3 * 364 + 300, 1, 300) * np.where((DAYS[: 3 * 364 + 300] % 364) // 56 == 3, 0.7, 1)
    known = 3 * 364 + 195
    found = carecast.forecast(table(counts(truth[:known]), 1), 105)["mean"]
    assert found[-56:].sum() == pytest.approx(truth[-56:].sum(), rel=0.07)


def test_hours_days_weeks_and_months_agree():
    hourly = table(counts(rates(182))).rename({"value": "arrivals"})  # To the end of June.
    hours = carecast.forecast(hourly, 13 * 168)
    for step, horizon in (("1d", 91), ("1w", 13), ("1mo", 2)):
        found, sums = carecast.forecast(hourly, horizon, step=step), summed(hours, step, "mean")[:horizon]
        assert found["time"].equals(sums["time"])
        assert found["mean"].to_numpy() == pytest.approx(sums["mean"].to_numpy(), rel=1e-3)


@pytest.mark.parametrize(("step", "horizon"), [("1w", 26), ("1mo", 6)])
def test_a_series_of_weeks_or_months_has_its_season_and_month_lengths(step, horizon):
    whole = summed(table(counts(TRUTH), 1), step)[:-1]
    found = carecast.forecast(whole[:-horizon], horizon)
    assert found["time"].equals(whole["time"][-horizon:])
    assert found["mean"].to_numpy() == pytest.approx(whole["value"][-horizon:].to_numpy(), rel=0.07)
    scores = carecast.backtest(whole, horizon=3, origins=6)
    assert scores["model"][int(scores["pinball"].arg_min())] == "auto"


def test_weeks_and_months_keep_the_day_that_they_are_dated():
    sundays = pl.DataFrame(
        {"date": [date(2024, 1, 7) + timedelta(weeks=n) for n in range(30)], "value": 700.0}
    )
    sundays = sundays.with_columns(pl.col("value") + pl.int_range(30) % 3)
    assert carecast.forecast(sundays, 2)["time"].to_list() == [datetime(2024, 8, 4), datetime(2024, 8, 11)]
    ends = pl.date_range(date(2022, 1, 1), date(2023, 12, 1), "1mo", eager=True).dt.month_end()
    found = carecast.forecast(pl.DataFrame({"date": ends, "value": ends.dt.day() * 100.0}), 3)
    assert found["time"].dt.day().to_list() == [31, 29, 31]
    assert found["q50"].to_list() == pytest.approx([3100, 2900, 3100], rel=0.01)


def test_an_unfinished_week_is_not_a_quiet_one():
    days = table(counts(rates(143, 1, 300)), 1)
    found = carecast.forecast(days, 2, step="1w", metric="arrivals")
    assert found["time"][0] == MONDAY + timedelta(weeks=21)
    assert found["mean"].to_numpy() == pytest.approx(rates(7, 1, 300).sum(), rel=0.03)


@pytest.mark.parametrize(("first", "end", "factor"), [(114, 146, 1.4), (60, 73, 0.5), (117, 118, 2)])
def test_weeks_follow_a_lasting_change_and_forget_a_passing_one(first, end, factor):
    truth = np.full(146, 1300.0)
    truth[first:end] *= factor
    weeks = pl.DataFrame(
        {"time": [MONDAY + timedelta(weeks=n) for n in range(120)], "value": counts(truth[:120])}
    )
    assert carecast.forecast(weeks, 26)["mean"].to_numpy() == pytest.approx(truth[120:], rel=0.08)


def test_the_reach_is_stated():
    with pytest.raises(carecast.InputError, match="limit of a year"):
        carecast.forecast(PAST, 367)

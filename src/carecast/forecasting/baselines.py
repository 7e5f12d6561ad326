"""Forecasts that repeat earlier days or weeks."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from carecast.forecasting.cycles import (
    daily_origins,
    fold,
    following,
    interpolated_cycle,
    mean_of_known,
    to_root,
)
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.gaps import fill_recurring_gaps
from carecast.forecasting.model import Model
from carecast.forecasting.spread import around_point
from carecast.forecasting.steps import WEEK_US, History, Reals, TimeGrid
from carecast.times import DAY_US

SCORED_DAYS = 120
"""How many earlier days' errors set the quantiles."""
MEAN_WEEKS = 13


class SeasonalNaive(Model):
    """The same time last week. With under a week of history it is yesterday's, named `daily-naive`."""

    name = "seasonal-naive"

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        if len(history.values) < 7 * history.per_day:
            return repeating("daily-naive", history, leads, 1, 1, mean_of_known)
        return repeating(self.name, history, leads, 7, 1, mean_of_known)

    def predict_long(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        """The same week or month last year, or until there is one, the last reading."""
        year = round(365.25 * DAY_US / history.grid.step_us)
        if len(history.values) <= year:
            return _repeating_periods("naive", history, leads, 1, 1)
        return _repeating_periods(self.name, history, leads, year, 1)


class WeeklyMean(Model):
    """The mean of the same time in the last 13 weeks. With under a week it is `daily-mean`."""

    name = "weekly-mean"

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        if len(history.values) < 7 * history.per_day:
            return repeating("daily-mean", history, leads, 1, 7, mean_of_known)
        return repeating(self.name, history, leads, 7, MEAN_WEEKS, mean_of_known)

    def predict_long(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        count = round(MEAN_WEEKS * WEEK_US / history.grid.step_us)
        return _repeating_periods(self.name, history, leads, 1, count)


def _repeating_periods(name: str, history: History, leads: int, period: int, count: int) -> Distribution:
    fitted, within = mean_of_known(earlier_cycles(history.values, period, count)), np.arange(leads) % period
    origins = daily_origins(len(history.values), 1, SCORED_DAYS)
    errors = (
        following(to_root(history.values), origins, leads) - to_root(fitted)[origins[:, None] + 1 + within]
    )
    # `around_point` counts in days, so each week or month is passed off as one.
    return around_point(
        name, interpolated_cycle(fitted[-period:])[within], errors, replace(history, grid=TimeGrid(DAY_US))
    )


def earlier_cycles(values: Reals, period: int, count: int) -> Reals:
    """[k, t] is the reading k + 1 periods before position t, which runs one period past the end.

    Where all of them are missing, the first holds the latest older reading of that time in the period.
    """
    table = fold(values, period)
    rows = np.arange(len(table))[:, None]
    latest = np.take_along_axis(table, np.maximum.accumulate(np.where(table == table, rows, 0)), axis=0)
    cycles = np.full((count, len(table) + 1, period), np.nan)
    for back in range(min(count, len(table))):
        cycles[back, back + 1 :] = table[: len(table) - back]
    cycles[0, 1:] = np.where(np.isnan(cycles[:, 1:]).all(axis=0), latest, cycles[0, 1:])
    return cycles.reshape(count, -1)[:, table.size - len(values) :]


def repeating(
    name: str,
    history: History,
    leads: int,
    period_days: int,
    count: int,
    combine: Callable[[Reals], Reals],
) -> Distribution:
    """Forecast each step by `combine` of the same time in the last `count` periods."""
    values = history.last_days(SCORED_DAYS + period_days * count).values
    period = period_days * history.per_day
    fitted = combine(earlier_cycles(fill_recurring_gaps(values, history.per_day), period, count))
    coming = fitted[-period:]
    if period_days > 1:  # A time of the week that was never read is like that time on other days.
        usual_day = mean_of_known(coming.reshape(period_days, -1))
        coming = np.where(np.isnan(coming), np.tile(usual_day, period_days), coming)
    within = np.arange(leads) % period
    origins = daily_origins(len(values), history.per_day, SCORED_DAYS)
    errors = following(to_root(values), origins, leads) - to_root(fitted)[origins[:, None] + 1 + within]
    return around_point(name, interpolated_cycle(coming)[within], errors, history)

"""Forecasts past the first days, where season and trend count for more than today's departure."""

from typing import NamedTuple

import numpy as np

from carecast.forecasting.cycles import fold, known, mean_of_known, ratio
from carecast.forecasting.distribution import LEVEL_SHARES, Distribution
from carecast.forecasting.drift import fit_drift
from carecast.forecasting.spread import student_shape
from carecast.forecasting.steps import History, Reals, TimeGrid, Unsuitable
from carecast.times import DAY_US

FEWEST_WEEKS = 8
_FEWEST_PERIODS = 4
_DAY_DEVIATIONS = 2.0
_OUTLIER_DEVIATIONS = 3.0


class FarDays(NamedTuple):
    """On the root scale, by lead."""

    centre: Reals
    covariance: Reals


def far_days(levels: Reals, pattern: Reals) -> FarDays | None:
    """`levels` are daily roots without their weekdays and holidays, and `pattern` is those for the days ahead.

    None if there are too few weeks to tell a drift from.
    """
    weeks = fold(levels.astype(float), 7)
    read = (weeks == weeks).sum(axis=1)
    if np.count_nonzero(read) < FEWEST_WEEKS or np.count_nonzero(read > 1) < FEWEST_WEEKS / 2:
        return None
    means = mean_of_known(weeks, axis=1)
    departures = (weeks - means[:, None])[read > 1] * np.sqrt(read / np.maximum(read - 1, 1))[read > 1, None]
    squares = np.square(departures[departures == departures][-730:])
    day_noise = np.minimum(squares, 2.2 * _OUTLIER_DEVIATIONS**2 * np.median(squares) + 0.5).mean()
    # A storm or a strike on one day says little of its week.
    limit = _DAY_DEVIATIONS * np.sqrt(day_noise)
    for _ in range(2):
        departures = weeks - means[:, None]
        means = means + mean_of_known(departures.clip(-limit, limit), axis=1)
    means = np.maximum(means, 0.3)
    drift = fit_drift(
        7.0 * np.arange(-len(weeks), 0) + 3, 2 * np.log(means), 7, np.maximum(read, 1) / read.max()
    )
    leads = np.arange(len(pattern))
    logs, covariance = drift.ahead(leads.astype(float))
    level, lately = np.exp(logs / 2), np.nanmean(means[read > 0][-26:])
    centre = level + pattern * level / lately
    # What a week's noise has beyond that of its days is shared by neighbouring days.
    shared = max(drift.noise - 4 * day_noise / lately**2 / read.max(), 0)
    covariance += shared * np.maximum(1 - np.abs(leads[:, None] - leads) / 7, 0)
    return FarDays(
        centre, covariance * np.outer(centre, centre) / 4 + (day_noise + 1e-12) * np.eye(len(leads))
    )


def daily_sums(history: History, fewest: int = 14) -> History | None:
    """Each day's sum of a series with shorter steps. A day that lacks a few is scaled up by their usual share."""
    per_day = history.per_day
    first, skipped = divmod(history.first, per_day)
    padded = np.pad(history.values, (skipped, -history.end % per_day), constant_values=np.nan)
    filled, seen = known(padded.reshape(-1, per_day))
    usual = usual_steps(history, first * per_day, len(padded)).reshape(-1, per_day)
    shares = ratio((usual * seen).sum(axis=1), usual.sum(axis=1))
    sums = ratio(filled.sum(axis=1), np.where(shares >= 0.75, shares, np.nan))
    if shares[-1] < 1:
        sums[-1] = np.nan
    read = np.flatnonzero(sums == sums)
    if len(read) < fewest:
        return None
    grid = TimeGrid(DAY_US, history.grid.offset_us)
    return History(history.hospital_id, sums[read[0] : read[-1] + 1], grid, first + int(read[0]))


def usual_steps(history: History, first: int, count: int) -> Reals:
    """The mean at each step's time of the week: never quite zero, unless that time is never read."""
    week = np.nan_to_num(mean_of_known(fold(history.values, 7 * history.per_day)) + 1e-3)
    return week[(first + np.arange(count) - history.end) % len(week)]


def weeks_or_months(name: str, history: History, leads: int) -> Distribution:
    """For a series that is read only once a week or a month."""
    values, length = history.values, len(history.values)
    if np.count_nonzero(values == values) < _FEWEST_PERIODS:
        raise Unsuitable(f"it has fewer than {_FEWEST_PERIODS} readings")
    edges = history.grid.first_days(history.first + np.arange(length + leads + 1))
    middles, sizes = (edges[:-1] + edges[1:]) / 2, period_sizes(history, leads)
    floor = log_floor(values)
    drift = fit_drift(middles[:length], np.log(values / sizes[:length] + floor), float(np.diff(edges).mean()))
    logs, covariance = drift.ahead(middles[length:])
    spread = np.sqrt(np.maximum(covariance.diagonal(), 0) + drift.noise)
    percentiles = np.exp(logs[:, None] + spread[:, None] * student_shape(len(drift.days)))
    percentiles = np.maximum(percentiles - floor, 0) * sizes[length:, None]
    return Distribution(
        name, percentiles @ LEVEL_SHARES, percentiles, np.empty((0, leads)), is_whole=history.is_count
    )


def period_sizes(history: History, leads: int) -> Reals:
    """Each step's length over the mean, if the values grow with it as a month's total does. Otherwise ones."""
    days = np.diff(history.grid.first_days(history.first + np.arange(len(history.values) + leads + 1)))
    sizes = np.maximum(days, 1) / np.maximum(days, 1).mean()
    plain, by_size = (
        np.nansum(np.square(np.diff(np.log(values + log_floor(values)), 2)))
        for values in (history.values, history.values / sizes[: len(history.values)])
    )
    return sizes if (by_size < plain if history.adds_up is None else history.adds_up) else np.ones(len(sizes))


def log_floor(values: Reals) -> float:
    """What is added before taking logarithms, so that a zero is low and not endlessly so."""
    return 0.05 * float(np.nanmean(values)) + 1.0

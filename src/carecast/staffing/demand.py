"""The arrivals to plan for, with how far they may be off, and patients drawn from them."""

from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.errors import InputError
from carecast.staffing.roster import RosterPeriod
from carecast.staffing.rules import Care

RANGE = (0.1, 0.9)
_RANGE_IN_DEVIATIONS = 2 * NormalDist().inv_cdf(RANGE[1])
_SPELL_HOURS = 4
"""An hour's own departure from the forecast lasts about this long."""
_LASTING = 0.6
"""The part of a day's variance that all days of a period share, as when a whole week is busy."""
_OWN_SHAPE_ARRIVALS = 400
"""With this many arrivals on a weekday, its own shape counts as much as the shape of all days."""


class Patients(NamedTuple):
    """Priority by priority, the most urgent first, and within each by arrival."""

    arrived: Floats
    needed: Floats
    """The doctor's time."""
    bounds: Ints
    """Where each priority begins, and where the last one ends."""
    hours: int
    """The length of the run."""


@dataclass(frozen=True)
class Demand:
    """Arrivals are Poisson, around a mean that is itself uncertain: for each day, and further for each hour."""

    period: RosterPeriod
    mean: Floats
    """For each hour of the period."""
    day_variance: float = 0
    """Of a day's level, relative to its mean."""
    hour_variance: float = 0

    @classmethod
    def from_forecast(cls, period: RosterPeriod, hours: pl.DataFrame, days: pl.DataFrame) -> Self:
        """`hours` and their totals for the `days` each have `mean`, `q10` and `q90`."""

        def beyond_poisson(rows: pl.DataFrame) -> float:
            mean, low, high = rows.select("mean", "q10", "q90").to_numpy().T
            return _relative_excess(np.square((high - low) / _RANGE_IN_DEVIATIONS), mean)

        by_day = beyond_poisson(days)
        return cls(period, hours["mean"].to_numpy(), by_day, max(beyond_poisson(hours) - by_day, 0))

    @classmethod
    def usual(cls, period: RosterPeriod, counts: pl.DataFrame) -> Self:
        """The average week of hourly counts, which have `time` and `value`. A missing hour is not a zero."""
        slots, values = _hour_of_week(counts["time"]), counts["value"].to_numpy()
        seen = np.bincount(slots, minlength=168).reshape(7, 24)
        if len(values) < 7 * 20 or not (seen.any(axis=0).all() and seen.any(axis=1).all() and values.any()):
            raise InputError(
                "It takes a week of arrivals, with every hour of the day, to know the usual week."
            )
        sums = np.bincount(slots, values, 168).reshape(7, 24)
        shape = sums.sum(axis=0) / seen.sum(axis=0)
        level = sums.sum(axis=1) / np.maximum(seen @ shape, 1e-9)
        pooled = level[:, None] * shape
        trust = (sums.sum(axis=1) / (sums.sum(axis=1) + _OWN_SHAPE_ARRIVALS))[:, None]
        week = np.where(seen > 0, pooled + trust * (sums / np.maximum(seen, 1) - pooled), pooled).ravel()

        day = counts["time"].dt.date().rank("dense").to_numpy() - 1
        totals, expected = (np.bincount(day, each).astype(float) for each in (values, week[slots]))
        # Each weekday's level came from these same days: that hides some of their spread, and adds its own error.
        repeats = len(totals) / 7
        squares = np.square(totals - expected) * (repeats + 1) / max(repeats - 1, 0.5)
        by_day = max(_relative_excess(squares, expected), 1 / max(expected.mean() * repeats, 25))
        return cls(period, week[_hour_of_week(period.hour_starts())], by_day)

    def runs(self, wanted: int, most_patients: int) -> int:
        """How many times to repeat the period. An empty hour costs about as much as a few patients."""
        return int(np.clip(most_patients / (self.mean.sum() + 3 * len(self.mean)), 20, wanted))

    def draw(self, care: Care, runs: int, rng: np.random.Generator) -> Patients:
        """The period `runs` times over, each with its own random draws."""

        # Evenly spread, so that no set of runs is busier on the whole than the forecast.
        scores = np.array([NormalDist().inv_cdf((run + 0.5) / runs) for run in range(runs)])

        def levels(variance: float, columns: int) -> Floats:
            spread = np.log1p(variance)
            shuffled = rng.permuted(np.tile(scores[:, None], columns), axis=0)
            return np.exp(shuffled * np.sqrt(spread) - spread / 2)

        day = self.period.hour_starts().dt.date().rank("dense").to_numpy() - 1
        spell = (np.arange(len(day)) + np.arange(runs)[:, None] % _SPELL_HOURS) // _SPELL_HOURS
        rates = np.take_along_axis(levels(self.hour_variance, spell.max() + 1), spell, axis=1)
        rates *= self.mean * levels(self.day_variance * _LASTING, 1)
        rates = (rates * levels(self.day_variance * (1 - _LASTING), day[-1] + 1)[:, day]).ravel()
        arrived, needed = [], []
        for priority in care.priorities:
            minutes = np.repeat(np.arange(len(rates)) * 60.0, rng.poisson(rates * priority.mix))
            minutes += rng.random(len(minutes)) * 60
            minutes.sort()
            arrived.append(minutes)
            needed.append(care.relative_times(len(minutes), rng) * priority.minutes_per_patient)
        bounds = np.cumsum([0, *map(len, arrived)])
        return Patients(np.concatenate(arrived), np.concatenate(needed), bounds, len(rates))

    def offered_load(self, care: Care) -> Floats:
        """The doctors who would be busy in each hour if nobody waited: arrivals, spread over the time they take."""
        kept = np.exp(-60 / (care.minutes_per_patient * (1 + care.variation**2) / 2))
        first = 1 + (1 - kept) / np.log(kept)
        weights = np.append(first, (1 - first) * (1 - kept) * kept ** np.arange(23))
        lagged = sum(weight * np.roll(self.mean, lag) for lag, weight in enumerate(weights))
        return np.asarray(lagged) * care.minutes_per_patient / 60


def _relative_excess(variance: Floats, mean: Floats) -> float:
    return float(np.clip((variance.sum() - mean.sum()) / max(np.square(mean).sum(), 1e-9), 0, 1))


def _hour_of_week(times: pl.Series) -> Ints:
    return (times.dt.weekday().to_numpy().astype(np.int64) - 1) * 24 + times.dt.hour().to_numpy()

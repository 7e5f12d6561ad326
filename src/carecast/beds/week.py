"""A department's usual week: its arrivals, and the admissions that come of those who have yet to arrive.

A day's shape is learned from all days. Each weekday then departs from it only as far as the log gives evidence for,
so that a few weeks are enough.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from carecast.arrays import Floats, Ints
from carecast.beds.log import AdmissionLog
from carecast.model_files import Packed
from carecast.parallel import one_blas_thread
from carecast.times import DAY_MS, MINUTE_MS, WEEK_MS, time_of_week_ms

SLOT_MS = 15 * MINUTE_MS
_DAY, _WEEK = DAY_MS // SLOT_MS, WEEK_MS // SLOT_MS
_LAGS = _DAY * 3 // 2
"""Enough for the longest horizon from a log that is late."""


@dataclass(frozen=True)
class UsualWeek:
    arrivals: Floats
    """For each quarter hour from Monday's start, by the local clock."""
    weekday: Floats
    """For each of those, its admissions as a multiple of the mean day's."""
    admissions: Floats
    """For each quarter hour of the mean day, how many of its arrivals are admitted in it, in the next, and so on."""

    @classmethod
    def fit(cls, log: AdmissionLog, runs: Ints) -> Self:
        """`runs` has the start and end of each stretch that the log covers."""
        quarters = np.concatenate([np.arange(-(-start // SLOT_MS), end // SLOT_MS) for start, end in runs])
        # How many quarters the log goes on for after each: a later decision would not be in it yet.
        followed = runs[runs[:, 1].searchsorted(quarters * SLOT_MS), 1] // SLOT_MS - quarters
        slots = time_of_week_ms(quarters * SLOT_MS, log.timezone) // SLOT_MS

        # A time that is on the quarter belongs to the window that ends then.
        came_in, decided_in = ((times - 1) // SLOT_MS for times in (log.arrived, log.decided))
        at = quarters.searchsorted(came_in).clip(max=len(quarters) - 1)
        covered, lag = quarters[at] == came_in, decided_in - came_in
        taken = covered & (lag < np.minimum(followed[at], _LAGS))
        counts, days = np.zeros((2, _DAY, _LAGS + 1))
        np.add.at(counts, (slots[at[taken]] % _DAY, lag[taken]), 1)
        np.add.at(days, (slots % _DAY, np.minimum(followed, _LAGS)), 1)
        days = days[:, :0:-1].cumsum(axis=1)[:, ::-1]
        admissions = _smoothed_mean(counts[:, :-1], days)

        seen = np.bincount(slots, minlength=_WEEK)
        came = np.bincount(slots[at[covered]], minlength=_WEEK)
        daily = np.tile(_smoothed_mean(came.reshape(7, -1).sum(axis=0), seen.reshape(7, -1).sum(axis=0)), 7)
        busier = _weekday_factor(came, daily * seen)

        known = admissions.cumsum(axis=1)[slots % _DAY, np.minimum(followed, _LAGS) - 1]
        expected = np.bincount(slots, known, _WEEK)
        admitted = np.bincount(slots[at[taken]], minlength=_WEEK)
        # Arrivals are many, so they show the week's shape first. Admissions may follow only a part of it.
        swing = np.log(busier)
        follows = (np.sum(swing * (admitted - expected)) + 0.8 * 10) / (np.sum(swing**2 * expected) + 10)
        shape = busier ** np.clip(follows, 0, 1.5)
        weekday = shape * _weekday_factor(admitted, expected * shape)
        return cls(daily * busier, weekday * admitted.sum() / np.sum(expected * weekday), admissions)

    def arrivals_by(self, week_ms: Ints) -> Floats:
        """How many usually come from a Monday's start until so long after it, which may be weeks."""
        weeks, within = np.divmod(week_ms, WEEK_MS)
        return weeks * self._arrived[-1] + np.interp(within / SLOT_MS, np.arange(_WEEK + 1), self._arrived)

    def admitted(self, week_ms: Ints, ahead_ms: Floats) -> Floats:
        """Of those who arrive after each time of the week, how many are admitted within each of its `ahead_ms`."""
        slot, into = np.divmod(week_ms[:, None] / SLOT_MS, 1)
        end, past = np.divmod(into + ahead_ms / SLOT_MS, 1)
        slot, end, table = slot.astype(int), end.astype(int), self._admitted

        def from_slot(start: Ints, length: Ints) -> Floats:
            start = start % _WEEK
            return (1 - past) * table[start, np.maximum(length, 0)] + past * table[start, length + 1]

        return (1 - into) * from_slot(slot, end) + into * from_slot(slot + 1, end - 1)

    @cached_property
    def share(self) -> float:
        """Of arrivals, who are admitted."""
        return float(np.tile(self.admissions.sum(axis=1), 7) @ self.weekday / self.arrivals.sum())

    @cached_property
    def _arrived(self) -> Floats:
        return np.append(0, self.arrivals.cumsum())

    @cached_property
    def _admitted(self) -> Floats:
        """For each quarter of the week, the arrivals from its start who are admitted within 0, 1, 2... quarters."""
        own = np.tile(self.admissions.cumsum(axis=1), (7, 1)) * self.weekday[:, None]
        table = np.zeros((_WEEK, _LAGS + 1))
        for length in range(1, _LAGS + 1):
            table[:, length] = own[:, length - 1] + np.roll(table[:, length - 1], -1)
        return table

    def pack(self) -> Packed:
        return Packed("usual-week", arrays={name: getattr(self, name) for name in self.__dataclass_fields__})

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        shapes = {"arrivals": [_WEEK], "weekday": [_WEEK], "admissions": [_DAY, _LAGS]}
        return cls(*(packed.array(name, np.float64, *shape, finite=True) for name, shape in shapes.items()))


def _smoothed_mean(counts: Floats, days: Floats) -> Floats:
    """The mean for each quarter hour of the day, with the hours around it counting as five more days."""
    near_counts, near_days = (
        sum(np.roll(each, by, axis=0) for by in range(-6, 7)) for each in (counts, days)
    )
    return (counts + 5 * near_counts / np.maximum(near_days, 1)) / (days + 5) + 1e-9


def _weekday_factor(counts: Ints, expected: Floats) -> Floats:
    """A smooth ratio for each quarter hour of the week: a Gaussian process, as wide and as loose as fits best."""
    hourly, usual = (each.reshape(-1, 4).sum(axis=1) for each in (counts, expected))
    noise, excess = 1 / (usual + 1e-3), (hourly - usual) / (usual + 1e-3)
    hours = np.arange(len(hourly))
    apart = np.minimum(hours, len(hours) - hours)[np.abs(hours[:, None] - hours)]
    best, found = np.inf, np.zeros(len(hours))
    for width_h in (2, 4, 8):
        alike = np.exp(-0.5 * (apart / width_h) ** 2)
        with one_blas_thread():
            values, vectors = np.linalg.eigh(alike / np.sqrt(np.outer(noise, noise)))
        along = vectors.T @ (excess / np.sqrt(noise))
        for size in (0.02, 0.04, 0.07, 0.1, 0.15, 0.25, 0.5, 1):
            spread = 1 + size**2 * np.maximum(values, 0)
            if (cost := np.sum(np.log(spread) + along**2 / spread)) < best:
                best, found = cost, size**2 * alike @ (vectors @ (along / spread) / np.sqrt(noise))
    return np.interp(
        (np.arange(_WEEK) + 0.5) / 4, hours + 0.5, np.maximum(1 + found, 0.02), period=len(hours)
    )

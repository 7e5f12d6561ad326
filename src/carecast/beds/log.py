"""One hospital's visits as arrays, with the moment at which each was settled."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl

from carecast.arrays import Flags, Ints
from carecast.errors import InputError, Option
from carecast.times import HOUR_MS, NEVER_MS, column_to_ms, zone_of
from carecast.visits.features import split_features
from carecast.visits.unclosed import LONGEST_OPEN_MS

LABELS = ("service", "priority")
_CROWDS_FOR_MS = 12 * HOUR_MS
"""Longer stays are left out of the crowd, so that rows which nobody closed do not pile up in it."""
_MOST_UNKNOWN = 0.1


@dataclass(frozen=True)
class AdmissionLog:
    """In order of arrival. It may go on after a moment that is asked about, so every use compares with that moment."""

    visits: pl.DataFrame
    arrived: Ints
    triaged: Ints
    started: Ints
    decided: Ints
    """The decision to admit. Without one, the end of an admitted patient's visit stands in."""
    ended: Ints
    left: Ints
    timezone: str | None

    @classmethod
    def of(cls, visits: pl.DataFrame, timezone: str | None = None) -> Self:
        """`timezone` is that of the clock that a model learned, if the log has a zone at all."""
        arrived = column_to_ms(visits["arrived_at"])
        if np.any(np.diff(arrived, append=NEVER_MS - 1) < 0):
            order = np.argsort(arrived, kind="stable")[: np.sum(arrived != NEVER_MS)]
            visits, arrived = visits[order], arrived[order]
        triaged, started, decided, ended, left = (
            np.maximum(column_to_ms(visits[name]), arrived)
            for name in ("triaged_at", "started_at", "decided_at", "ended_at", "left_at")
        )
        admitted = visits["outcome"].eq_missing("admitted").to_numpy()
        decided = np.where(admitted & (decided == NEVER_MS), np.minimum(ended, left), decided)
        zone = zone_of(visits["arrived_at"])
        return cls(visits, arrived, triaged, started, decided, ended, left, zone and (timezone or zone))

    @cached_property
    def settled(self) -> Ints:
        """When each stopped being someone who might yet be admitted."""
        return np.minimum(self.decided, np.minimum(self.ended, self.left))

    @cached_property
    def admitted(self) -> Flags:
        return self.decided != NEVER_MS

    @cached_property
    def decisions(self) -> Ints:
        """Their times, sorted."""
        return np.sort(self.decided[self.admitted])

    def between(self, start: int, end: int) -> slice:
        """Those who arrived after `start` and by `end`."""
        return slice(*self.arrived.searchsorted([start, end], "right"))

    def undecided(self, now: int) -> Ints:
        """The rows of those who are present at `now`, with no decision yet."""
        rows = self.between(now - LONGEST_OPEN_MS, now)
        return rows.start + np.flatnonzero(self.settled[rows] > now)

    def crowd(self, times: Ints) -> Ints:
        """How many were undecided at each time."""
        return self.arrived.searchsorted(times, "right") - self._crowd_exits.searchsorted(times, "right")

    @cached_property
    def _crowd_exits(self) -> Ints:
        return np.sort(np.minimum(self.settled, self.arrived + _CROWDS_FOR_MS))

    def attributes(self, rows: Ints, features: Sequence[str]) -> list[pl.Series]:
        """The service, the priority and each feature, as text."""
        labels = [self.visits[name][rows] for name in LABELS]
        return labels + split_features(self.visits["features"][rows], features)

    def check_outcomes(self) -> None:
        """Refuse a log in which an admission could be hiding among the visits with no outcome.

        Where only admissions are marked, or decisions are timed, a blank is taken to be no admission.
        """
        outcome, gone = self.visits["outcome"], self.settled != NEVER_MS
        unknown = np.sum(gone & ~self.admitted & outcome.is_null().to_numpy())
        timed = 2 * self.visits["decided_at"].count() > self.admitted.sum()
        if not timed and (outcome != "admitted").any() and unknown > _MOST_UNKNOWN * gone.sum():
            raise InputError(
                f"{unknown:,} of the {gone.sum():,} visits that are over have no known outcome, so admissions may "
                "be missed. Export every outcome, and say what your own words mean, as with ",
                Option("outcomes", {"Ward": "admitted"}),
                ".",
            )


def visits_by_hospital(visits: pl.DataFrame) -> dict[str, pl.DataFrame]:
    ids = visits["hospital_id"]
    if len(ids) and (ids == ids[0]).all():
        return {ids[0]: visits}
    return {str(key): own for (key,), own in sorted(visits.partition_by("hospital_id", as_dict=True).items())}

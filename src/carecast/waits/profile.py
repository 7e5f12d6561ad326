"""What a training log says is usual for each kind of visit."""

from functools import cached_property
from typing import Annotated

import msgspec
import numpy as np

from carecast.arrays import Flags, Floats, Ints, groups
from carecast.times import DAY_MS, HOUR_MS, MINUTE_MS, NEVER_MS, time_of_week_ms
from carecast.visits.log import VisitKind, VisitLog, longest_usual
from carecast.visits.unclosed import Closing


class UsualWait(msgspec.Struct, frozen=True, kw_only=True):
    kind: VisitKind
    waits: int
    """How many known waits stand behind these figures."""
    median_min: float
    mean_min: float
    delay_min: float
    """The median time from the appointment, or a walk-in's arrival, to the start."""
    patience_ms: int
    care_ms: int
    """The longest usual time from start to end."""
    booked: float
    """The share of visits that have an appointment."""
    by_hour_min: Annotated[tuple[float, ...], msgspec.Meta(min_length=24, max_length=24)]
    """A typical wait for each hour of the day, smoothed."""
    shut_hours: tuple[int, ...] = ()
    """Hours of the week, from Monday, in and around which nobody comes."""


class WaitProfile(msgspec.Struct, frozen=True, kw_only=True, dict=True):
    overall: UsualWait
    kinds: list[UsualWait]
    unclocked: list[str]
    """Hospitals that record no arrivals."""
    has_ends: bool
    has_orders: bool
    timezone: str | None
    leaves_waits_open: list[str] = []
    """Hospitals that routinely record no outcome of a wait. A short log to predict would not show it."""

    @classmethod
    def of(cls, log: VisitLog, unclocked: list[str]) -> "WaitProfile":
        seen = np.flatnonzero(log.seen)
        wait, delay = (log.started - log.arrived)[seen], (log.started - log.due)[seen]
        finished = log.finished[seen]
        care = np.where(finished == NEVER_MS, -1, finished - log.started[seen])
        booked = log.scheduled[seen] != NEVER_MS
        hour = time_of_week_ms(log.arrived[seen], log.timezone) // HOUR_MS

        def usual(kind: VisitKind, rows: Ints) -> UsualWait:
            return UsualWait(
                kind=kind,
                waits=len(rows),
                median_min=float(np.median(wait[rows])) / MINUTE_MS,
                mean_min=float(wait[rows].mean()) / MINUTE_MS,
                delay_min=float(np.median(delay[rows])) / MINUTE_MS,
                patience_ms=longest_usual(wait[rows], 4 * HOUR_MS),
                care_ms=longest_usual(care[rows][care[rows] >= 0], 12 * HOUR_MS),
                booked=float(booked[rows].mean()),
                by_hour_min=_by_hour(hour[rows] % 24, wait[rows] / MINUTE_MS),
                shut_hours=() if kind.priority else _shut_hours(hour[rows], log.arrived[seen[rows]]),
            )

        found: dict[int, UsualWait] = {}
        for depth in range(3):
            for code, rows in groups(log.level(depth)[log.kind[seen]]):
                if code not in found and (depth == 0 or len(rows) >= 10):
                    found[code] = usual(log.kinds[code], rows)
        return cls(
            overall=usual(VisitKind(""), np.arange(len(seen))),
            kinds=[found[code] for code in sorted(found)],
            unclocked=unclocked,
            has_ends=bool(np.mean(care >= 0) > 0.5),
            has_orders=bool(np.any(log.ordered[seen] < log.arrived[seen])),
            timezone=log.timezone,
            leaves_waits_open=[
                hospital
                for hospital, rows in log.by_hospital().items()
                if Closing.at_end(log, rows).leaves_waits_open
            ],
        )

    @cached_property
    def by_kind(self) -> dict[VisitKind, UsualWait]:
        return {usual.kind: usual for usual in self.kinds}

    @cached_property
    def depths(self) -> tuple[int, ...]:
        """The levels of `VisitKind.lineage` that differ somewhere. The one that is a queue comes first."""
        services = {kind[:2] for kind in self.by_kind if kind.service}
        priorities = {kind for kind in self.by_kind if kind.priority}
        several_services = len(services) > len({hospital for hospital, _ in services})
        several_priorities = len(priorities) > len({kind[:2] for kind in priorities})
        return ((1, 0) if several_services else (0,)) + ((2,) if several_priorities else ())

    def usual(self, kind: VisitKind) -> UsualWait:
        """The figures for `kind`, or for its nearest relative that had enough visits."""
        known = (self.by_kind.get(relative) for relative in reversed(kind.lineage()))
        return next(filter(None, known), self.overall)

    def is_open(self, kind: VisitKind, times: Ints) -> Flags:
        return ~np.isin(time_of_week_ms(times, self.timezone) // HOUR_MS, self.usual(kind).shut_hours)


def _by_hour(hour: Ints, wait_min: Floats) -> tuple[float, ...]:
    """Square roots are averaged, which is steadier than a median and cares little for a few long waits."""
    roots = np.sqrt(wait_min)
    sums, counts = (
        2 * table + np.roll(table, 1) + np.roll(table, -1)
        for table in (np.bincount(hour, roots, 24), np.bincount(hour, minlength=24))
    )
    return tuple((((sums + 20 * roots.mean()) / (counts + 20)) ** 2).tolist())


def _shut_hours(hour_of_week: Ints, arrived: Ints) -> tuple[int, ...]:
    """Hours with next to no arrivals in them or beside them, where open hours bring dozens."""
    span_days = float(np.ptp(arrived)) / DAY_MS
    if span_days < 1:
        return ()
    counts = np.bincount(hour_of_week, minlength=168)
    by_day = np.tile(counts.reshape(7, 24).sum(axis=0), 7)
    shut = np.zeros(168, dtype=bool)
    for table in (by_day, counts) if span_days >= 14 else (by_day,):
        around = table + np.roll(table, 1) + np.roll(table, -1)
        usual = around[around > 0].mean()
        shut |= (around <= 0.005 * usual) & (usual >= 40)
    return tuple(np.flatnonzero(shut).tolist())

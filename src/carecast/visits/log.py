"""A visit log as arrays, and the rules for its faulty and unfinished rows."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Flags, Ints, groups
from carecast.errors import InputError
from carecast.tables import QUEUE_TIMES, VISIT_TIMES
from carecast.times import HOUR_MS, MINUTE_MS, NEVER_MS, WEEK_MS, column_to_ms, zone_of

BAND_MS = 2**45
"""`group * BAND_MS + time` orders events by group and then time, so one binary search serves all groups."""

LONGEST_WAIT_MS = WEEK_MS
LONGEST_STAY_MS = 26 * WEEK_MS
MOST_KINDS = 20_000
_MOST_CATEGORIES = 100
EVENTS = tuple(name for name in VISIT_TIMES if name != "scheduled_at")
"""Times at which something happened. An appointment is only a plan."""


class VisitKind(NamedTuple):
    """A kind of visit. A label that is None is unknown, and stands for any."""

    hospital: str
    service: str | None = None
    priority: str | None = None

    def lineage(self) -> tuple["VisitKind", "VisitKind", "VisitKind"]:
        """The whole hospital, the service, and this kind itself."""
        return VisitKind(self.hospital), VisitKind(self.hospital, self.service), self


@dataclass(frozen=True)
class VisitLog:
    """One element for each row of a visits table. Times are epoch milliseconds, or `NEVER_MS`."""

    kinds: list[VisitKind]
    """Sorted, and closed under `VisitKind.lineage`."""
    kind: Ints
    ordered: Ints
    scheduled: Ints
    arrived: Ints
    started: Ints
    ended: Ints
    left: Ints
    timezone: str | None

    @classmethod
    def of(cls, visits: pl.DataFrame, unclocked: Collection[str] | None = None) -> "VisitLog":
        """The `unclocked` hospitals are those that record no arrivals, so a wait there runs from the appointment."""
        labels = visits.select("hospital_id", "service", "priority")
        if (distinct := labels.unique()).height > MOST_KINDS:
            # A file would have been refused. What a live feed has brought is stored, and must stay usable.
            labels = labels.with_columns(
                pl.when(pl.col(name).n_unique().over("hospital_id") <= _MOST_CATEGORIES).then(name)
                for name in ("service", "priority")
            )
            distinct = labels.unique()
        own = [VisitKind(*row) for row in distinct.iter_rows()]
        kinds = with_lineage(own)
        position = {kind: index for index, kind in enumerate(kinds)}
        codes = distinct.with_columns(kind=pl.Series([position[kind] for kind in own], dtype=pl.Int64))
        kind = labels.join(codes, on=labels.columns, nulls_equal=True, maintain_order="left")[
            "kind"
        ].to_numpy()

        ordered, scheduled, arrived, started, ended, left = (column_to_ms(visits[n]) for n in QUEUE_TIMES)
        unclocked = set(without_arrivals(visits) if unclocked is None else unclocked)
        stands_in = np.array([k.hospital in unclocked for k in kinds], dtype=bool)[kind] & (
            arrived == NEVER_MS
        )
        arrived = np.where(stands_in, scheduled, arrived)
        started = np.where(stands_in, np.maximum(started, scheduled), started)
        return cls(
            kinds, kind, ordered, scheduled, arrived, started, ended, left, zone_of(visits["started_at"])
        )

    def __len__(self) -> int:
        return len(self.kind)

    def level(self, depth: int) -> Ints:
        """For each of `kinds`, the position of its hospital (0), of its service (1) or of itself (2)."""
        position = {kind: index for index, kind in enumerate(self.kinds)}
        return np.array([position[kind.lineage()[depth]] for kind in self.kinds], dtype=np.int64)

    @cached_property
    def due(self) -> Ints:
        """The appointment, or for a walk-in the arrival."""
        return np.where(self.scheduled == NEVER_MS, self.arrived, self.scheduled)

    @cached_property
    def queued(self) -> Flags:
        """Visits that joined the queue. A start before the arrival makes a row faulty."""
        return (self.arrived != NEVER_MS) & (self.started >= self.arrived)

    @cached_property
    def seen(self) -> Flags:
        """Visits whose wait is known."""
        return self.queued & (self.started != NEVER_MS) & (self.started - self.arrived <= LONGEST_WAIT_MS)

    @cached_property
    def outcome(self) -> Ints:
        """The first record that a visit is no longer waiting."""
        return np.minimum(self.started, np.minimum(self.left, self.ended))

    def explain_missing_waits(self) -> list[str]:
        """A sentence that counts the other visits by reason, if there are any."""
        arrived, started = self.arrived != NEVER_MS, self.started != NEVER_MS
        if len(self) > 1 and not started.any() and (self.gone != NEVER_MS).any():
            return ["No visit has a start time, so these give arrivals and stays, but no waits."]
        gone = np.minimum(self.left, self.ended) != NEVER_MS
        reasons = {
            "started before arriving": arrived & ~self.queued,
            "started over a week after arriving": self.queued & started & ~self.seen,
            "started with no arrival time": ~arrived & started,
            "booked and not arrived": ~arrived & ~started,
            "left with no start time": arrived & ~started & gone,
            "still waiting or with no outcome recorded": arrived & ~started & ~gone,
        }
        counts = "; ".join(f"{rows.sum():,} {reason}" for reason, rows in reasons.items() if rows.any())
        return (
            [f"No wait is known for {np.sum(~self.seen):,} of {len(self):,} visits: {counts}."]
            if counts
            else []
        )

    def by_hospital(self) -> dict[str, Ints]:
        """Each hospital's rows."""
        return {self.kinds[code].hospital: rows for code, rows in groups(self.level(0)[self.kind])}

    def complete_until(self, rows: Ints, now: int) -> int | None:
        """The latest time up to which these rows, of one hospital, show everything that happened.

        An export that is cut by arrival time goes on to list later starts and ends, over a queue that only
        seems to drain. Events long after the last arrival are therefore not believed to be the whole story.
        """
        rows = rows[self.queued[rows] & (self.arrived[rows] <= now)]
        if not len(rows):
            return None
        last = np.sort(self.arrived[rows])[-11:]
        reach = last[-1] + min(max(15 * MINUTE_MS, 4 * int(np.ptp(last)) // 10), 6 * HOUR_MS)
        events = np.concatenate(
            [times[rows] for times in (self.arrived, self.started, self.ended, self.left)]
        )
        return int(events[events <= min(reach, now)].max())

    def arrivals_so_far(self, rows: Ints) -> Ints:
        """The sorted arrivals. Where appointments stand in for them, those after the last real event are left out."""
        arrived = self.arrived[rows]
        real = np.where(arrived == self.scheduled[rows], NEVER_MS, arrived)
        events = np.concatenate([real, self.started[rows], self.left[rows]])
        return np.sort(arrived[arrived <= events[events != NEVER_MS].max(initial=-NEVER_MS)])

    def presumed_walked_out(self, patience_ms: Ints | int, rows: Ints | slice = slice(None)) -> Ints:
        """When each visit would be presumed to have left the queue, as could be told at the time.

        That is once it has waited past `patience_ms`, the longest usual wait, and has been overtaken by a later
        visit of the same kind. Someone who has not been overtaken may be in a jam, and is given three times as
        long and at least six hours.
        """
        arrived = self.arrived[rows]
        since = np.maximum(arrived, self.due[rows])
        latest = since + np.maximum(3 * patience_ms, 6 * HOUR_MS)
        return np.minimum(
            np.clip(self._overtaken[rows], since + patience_ms, latest), arrived + LONGEST_WAIT_MS
        )

    @cached_property
    def _overtaken(self) -> Ints:
        """The first start of a visit of the same kind whose turn was later."""
        turn = self.kind * BAND_MS + np.maximum(self.arrived, self.due)
        order = np.argsort(turn, kind="stable")
        starts = self.kind * BAND_MS + np.where(self.seen, self.started, NEVER_MS)
        first_after = np.append(np.minimum.accumulate(starts[order][::-1])[::-1], len(self.kinds) * BAND_MS)
        overtaken = np.empty(len(self), dtype=np.int64)
        overtaken[order] = first_after[np.searchsorted(turn[order], turn[order], "right")]
        return overtaken - self.kind * BAND_MS

    @cached_property
    def finished(self) -> Ints:
        """When a visit that started was recorded as over. An end beyond the longest stay is a mistyped date."""
        end = np.minimum(self.ended, np.where(self.left >= self.started, self.left, NEVER_MS))
        return np.where(end - self.arrived <= LONGEST_STAY_MS, np.maximum(end, self.started), NEVER_MS)

    @cached_property
    def gone(self) -> Ints:
        """When a visit was recorded as over, whether or not it was seen."""
        unseen = np.maximum(np.minimum(self.left, self.ended), self.arrived)
        return np.where(
            self.seen, self.finished, np.where(unseen - self.arrived <= LONGEST_STAY_MS, unseen, NEVER_MS)
        )


def longest_usual(durations: Ints, default: int) -> int:
    """A duration that only one in a hundred passes."""
    if len(durations) < 20:
        return max(default, int(durations.max(initial=0)))
    return int(np.quantile(durations, 0.99))


def check_kinds(visits: pl.DataFrame) -> None:
    if (kinds := visits.n_unique(["hospital_id", "service", "priority"])) > MOST_KINDS:
        raise InputError(
            f"The log has {kinds:,} combinations of hospital, service and priority, and the limit is "
            f"{MOST_KINDS:,}. Check that those columns hold categories and not free text."
        )


def with_lineage(kinds: Iterable[VisitKind]) -> list[VisitKind]:
    family = {relative for kind in kinds for relative in kind.lineage()}
    return sorted(family, key=lambda kind: [(label is not None, label or "") for label in kind])


def without_arrivals(visits: pl.DataFrame) -> list[str]:
    """The hospitals that have starts, and no arrival time at all."""
    counted = visits.group_by("hospital_id").agg(pl.col("arrived_at", "started_at").count())
    return sorted(counted.filter(pl.col("arrived_at") == 0, pl.col("started_at") > 0)["hospital_id"])


def known_at(visits: pl.DataFrame, now: int) -> pl.DataFrame:
    """The log as it stood at `now`. A booking with no order time stays, since no other visit sees it."""
    past = {name: pl.col(name).dt.epoch("ms") <= now for name in EVENTS}
    booked = pl.col("scheduled_at").is_not_null() & past["ordered_at"].fill_null(True)
    known = visits.filter(booked | past["arrived_at"])
    known = known.with_columns(pl.when(past[name]).then(name).alias(name) for name in EVENTS)
    decided = pl.col("decided_at").is_not_null() & (pl.col("outcome") == "admitted")
    return known.with_columns(
        outcome=pl.when(decided | pl.coalesce("ended_at", "left_at").is_not_null()).then("outcome")
    )


def latest_event(visits: pl.DataFrame) -> int | None:
    return visits.select(pl.max_horizontal(pl.col(EVENTS).dt.epoch("ms").max())).item()

"""Who is in one department as of its log's latest event, and whether that can be believed.

Times are epoch milliseconds.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from carecast.arrays import Flags, Ints
from carecast.beds.boarding import Boarding
from carecast.beds.log import AdmissionLog
from carecast.errors import some_of
from carecast.times import DAY_MS, MINUTE_MS, NEVER_MS, column_to_ms
from carecast.visits.hourly import ends_stopped
from carecast.visits.log import EVENTS, LONGEST_STAY_MS, VisitKind, VisitLog, known_at
from carecast.visits.silence import overdue_at, trusted_until
from carecast.visits.unclosed import LONGEST_OPEN_MS, Closing, presumed_gone

LogState = Literal["live", "silent", "incomplete", "none"]
"""A silent log has had no event for implausibly long. An incomplete one lacks events from before its latest."""

_SHORTEST_SILENCE_MS = 15 * MINUTE_MS


@dataclass(frozen=True)
class Census:
    """Patients are rows of `visits` and `log`. A group that the log cannot tell is None, and never empty."""

    state: LogState
    visits: pl.DataFrame
    """As they stood at `as_of`."""
    log: VisitLog
    as_of: int | None = None
    present: Ints | None = None
    waiting: Ints | None = None
    boarding: Ints | None = None
    decided: Ints | None = None
    """For each row, the decision to admit."""
    notes: tuple[str, ...] = ()


def take_census(visits: pl.DataFrame, now: int) -> Census:
    """Of one hospital's visits. Events after `now` only show that someone is still there, and not presumed gone."""
    known = _known(visits, now)
    log = VisitLog.of(known)
    rows = np.flatnonzero(log.queued & (log.arrived <= now))
    if not len(rows):
        return Census("none", known, log)
    # Someone's order for next week says nothing of whether the department's own events are coming through.
    latest = known.select(pl.max_horizontal(pl.col(set(EVENTS) - {"ordered_at"}).max())).to_series()
    as_of = min(int(column_to_ms(latest)[0]), now)
    hospital, trusted = VisitKind(log.kinds[0].hospital), trusted_until(log, now)
    stopped = trusted.get(hospital, -NEVER_MS) < now
    if stopped:
        # An export that is cut by arrival time goes on with departures, over a department that only seems to empty.
        as_of = log.complete_until(rows, now) or as_of
        log = VisitLog.of(known := _known(visits, as_of))
        rows, trusted = np.flatnonzero(log.queued & (log.arrived <= as_of)), trusted_until(log, as_of)
        if trusted.get(hospital, -NEVER_MS) < as_of:
            return Census("incomplete", known, log, as_of)
    silent = stopped or overdue_at(np.sort(log.arrived[rows]), as_of, _SHORTEST_SILENCE_MS) < now
    present, waiting, notes = _count(log, rows, as_of, known["has_end"].to_numpy())
    decided, boarding = _boarding(known, present, as_of)
    if services := sorted(kind.service or "" for kind, until in trusted.items() if until < as_of):
        notes.append(f"The log has gone silent for {some_of(services)}, so patients there may be missing.")
    return Census(
        "silent" if silent else "live",
        known,
        log,
        as_of,
        present if present is None or boarding is None else np.union1d(present, boarding),
        None if waiting is None else waiting[decided[waiting] == NEVER_MS],
        boarding,
        decided,
        tuple(notes),
    )


def _known(visits: pl.DataFrame, now: int) -> pl.DataFrame:
    triaged = (pl.col("triaged_at").dt.epoch("ms") <= now).fill_null(True)
    stay_ms = pl.min_horizontal("ended_at", "left_at").dt.epoch("ms") - pl.col("arrived_at").dt.epoch("ms")
    has_end = stay_ms.is_between(0, LONGEST_STAY_MS).fill_null(False)
    return known_at(visits.with_columns(priority=pl.when(triaged).then("priority"), has_end=has_end), now)


def _boarding(visits: pl.DataFrame, present: Ints | None, as_of: int) -> tuple[Ints, Ints | None]:
    """Each row's decision to admit, and the rows of those who still wait for a bed."""
    decided = column_to_ms(visits["decided_at"])
    if present is None:
        return decided, None
    boarding = present[decided[present] != NEVER_MS]
    admissions = AdmissionLog.of(visits.with_row_index("row"))
    # In such a log `ended_at` is only the end of care, and they are in the department until `left_at`.
    if admissions.admitted.any() and (rule := Boarding.learn(admissions)) and rule.until_left:
        own = rule.rows(admissions, as_of)
        rows = admissions.visits["row"].to_numpy().astype(np.int64)[own]
        decided[rows] = admissions.decided[own]
        return decided, np.union1d(boarding, rows)
    return decided, boarding if np.any(decided != NEVER_MS) else None


def _count(
    log: VisitLog, rows: Ints, as_of: int, has_end: Flags
) -> tuple[Ints | None, Ints | None, list[str]]:
    """Those present, those waiting, and sentences on what the counts lack."""
    closing, notes = Closing.of(log, rows, as_of + 1), []
    is_new = as_of - log.arrived[rows].min() < DAY_MS
    if is_new:
        notes.append("The log is under a day old, so it lacks anyone who came before it began.")
    waiting = rows[closing.waiting_until(log, rows) > as_of] if closing.records_starts else None
    present = rows[(closing.present_until(log, rows) > as_of) | (has_end & (log.gone == NEVER_MS))[rows]]
    # In a log's first hours most visits have yet to end, so one that has is enough.
    ends = log.finished if closing.records_starts else log.gone
    has_ends = closing.records_ends or (is_new and np.any(ends[rows] != NEVER_MS))
    if has_ends and ends_stopped(log, rows, np.array([as_of]), closing.care_ms)[0]:
        has_ends = False
        notes.append("Departures have stopped coming through, so those present cannot be counted.")
    counted, still_open = (present, log.gone) if has_ends else (waiting, log.outcome)
    if counted is not None:
        lately = rows[(still_open[rows] == NEVER_MS) & (log.arrived[rows] > as_of - LONGEST_OPEN_MS - DAY_MS)]
        routine = closing.leaves_waits_open or (bool(has_ends) and closing.leaves_stays_open)
        notes += presumed_gone(len(np.setdiff1d(lately, counted)), routine=routine)
    return present if has_ends else None, waiting, notes

"""The moments at which a wait is asked for, and how to draw training cases of each from a log."""

from dataclasses import replace
from typing import Literal, get_args

import numpy as np

from carecast.arrays import Ints
from carecast.times import DAY_MS, MINUTE_MS, NEVER_MS
from carecast.visits.log import VisitLog
from carecast.waits.queue import Cases, QueueHistory

Moment = Literal["arrival", "waiting", "walk_in", "booking"]
MOMENTS: tuple[Moment, ...] = get_args(Moment)

LONGEST_LEAD = 2 * DAY_MS
"""Further ahead than this, today's queue says no more than it does at this lead."""


def at_arrival(log: VisitLog, rows: Ints) -> Cases:
    arrived = log.arrived[rows]
    return Cases(
        log.kind[rows],
        arrived,
        arrived,
        log.due[rows],
        log.scheduled[rows] != NEVER_MS,
        log.ordered[rows],
        rows,
    )


def before_arrival(log: VisitLog, rows: Ints, lead: Ints | int) -> Cases:
    """Asked `lead` before each visit came."""
    cases = at_arrival(log, rows)
    return replace(
        cases, now=cases.now - lead, ordered=np.full(len(rows), NEVER_MS), visit=np.full(len(rows), -1)
    )


def before_appointment(log: VisitLog, rows: Ints, now: Ints) -> Cases:
    """Bookings whose arrival is not known, so that the wait counts from the appointment."""
    due = log.scheduled[rows]
    booked, unknown = np.ones(len(rows), bool), np.full(len(rows), -1)
    return Cases(log.kind[rows], np.minimum(now, due), due, due, booked, log.ordered[rows], unknown)


def walking_in(queues: QueueHistory, kind: Ints, now: Ints, arrival: Ints) -> Cases:
    """Where nearly everyone is booked, a walk-in is taken for someone who is exactly on time."""
    never, unknown = np.full(len(kind), NEVER_MS), np.full(len(kind), -1)
    return Cases(kind, now, arrival, arrival, queues.mostly_booked[kind], never, unknown)


def draw_cases(
    queues: QueueHistory, moment: Moment, rows: Ints, rng: np.random.Generator
) -> tuple[Cases, Ints]:
    """Cases of `moment` drawn from visits with known waits, and the row of the log that answers each."""
    log = queues.log
    if moment == "arrival":
        return at_arrival(log, rows), rows
    if moment == "waiting":
        # The time waited is drawn without looking at the wait, and those seen by then drop out. A draw
        # within each visit's own wait would teach that long waits end sooner than they do.
        rows = np.repeat(rows, 2)
        scale = queues.mean_min[log.kind[rows]] * MINUTE_MS * rng.choice([0.5, 2.0], len(rows))
        now = log.arrived[rows] + rng.exponential(scale).astype(np.int64)
        still = now < log.started[rows]
        return replace(at_arrival(log, rows), now=now)[still], rows[still]

    shortest = max(queues.profile.overall.mean_min * MINUTE_MS / 4, 1000.0)
    lead = (shortest * (LONGEST_LEAD / shortest) ** rng.random(len(rows))).astype(np.int64)
    if moment == "booking":
        now = log.scheduled[rows] - lead
        ordered = log.ordered[rows]
        open_ = (
            (log.scheduled[rows] != NEVER_MS)
            & (now <= log.arrived[rows])
            & ((ordered < now) | (ordered == NEVER_MS))
        )
        return before_appointment(log, rows[open_], now[open_]), rows[open_]

    cases = before_arrival(log, rows, np.where(rng.random(len(rows)) < 0.15, 0, lead))
    # Someone choosing a hospital may name no service. The wait is asked for a priority, or for any.
    depth = 2 - np.searchsorted([0.4, 0.65], rng.random(len(rows)), "right")
    return replace(cases, kind=np.array(queues.levels)[depth, cases.kind]), rows

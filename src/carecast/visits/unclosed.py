"""Visits with no recorded outcome: still there, or presumed gone?

In a log that closes its visits they are the longest waits and stays, and they count. In one that routinely leaves
rows open they would pile up, so each is presumed gone once it has outlasted nearly all others.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.times import DAY_MS, HOUR_MS, NEVER_MS, WEEK_MS
from carecast.visits.log import LONGEST_STAY_MS, LONGEST_WAIT_MS, VisitLog, longest_usual

LONGEST_OPEN_MS = 72 * HOUR_MS
EVIDENCE_MS = 4 * WEEK_MS
_ROUTINE_SHARE = 0.005
_ROUTINE_ROWS = 5
_ROUTINE_DAYS = 3
"""The boarders of one bad night are no routine."""


@dataclass(frozen=True)
class Closing:
    """How one hospital's log closes its visits."""

    patience_ms: int
    """The longest usual wait."""
    care_ms: int
    """The longest usual time from start to end."""
    median_care_ms: int
    longest_open_ms: int
    """How long after its arrival an open stay still counts. It is over 72 hours where stays that long are usual."""
    records_starts: bool
    """Without them nobody is known to be waiting, and what passes for a wait here is the whole stay."""
    records_ends: bool
    leaves_waits_open: bool
    leaves_stays_open: bool

    @classmethod
    def of(cls, log: VisitLog, rows: Ints, until: int) -> Self:
        """From what happened to one hospital's `rows` in the `EVIDENCE_MS` before `until`."""

        def lately(times: Ints) -> Flags:
            return (times >= until - EVIDENCE_MS) & (times < until)

        rows = rows[log.queued[rows]]
        arrived, started, finished = log.arrived[rows], log.started[rows], log.finished[rows]
        seen, ended = log.seen[rows] & lately(started), log.seen[rows] & lately(finished)
        came, records_starts = arrived[lately(arrived)], bool(log.seen[rows].any())
        if not records_starts:
            started = log.gone[rows]
            seen = lately(started)
        patience_ms = longest_usual((started - arrived)[seen], 4 * HOUR_MS)
        cares = (finished - started)[ended]
        care_ms = longest_usual(cares, 12 * HOUR_MS)
        longest_open_ms = min(3 * care_ms, LONGEST_STAY_MS) if care_ms > LONGEST_OPEN_MS else LONGEST_OPEN_MS
        closed, due = (ended.sum(), seen.sum()) if records_starts else (seen.sum(), len(came))

        def routinely(is_open: Flags, closed: Flags, usual_ms: int, limit_ms: int) -> bool:
            if not len(came):
                return False
            # A log of a few days has no row that has reached the limit, and must be judged sooner.
            age_ms = min(limit_ms, max(int(np.ptp(came)) // 2, 3 * usual_ms, DAY_MS))
            overdue = arrived[is_open & lately(arrived + age_ms) & (arrived + age_ms <= came.max())]
            half_the_days = np.ceil((np.ptp(came) - age_ms) / DAY_MS / 2)
            return bool(
                len(overdue) >= max(_ROUTINE_ROWS, _ROUTINE_SHARE * closed.sum())
                and len(np.unique(overdue // DAY_MS)) >= min(_ROUTINE_DAYS, half_the_days)
            )

        return cls(
            patience_ms,
            care_ms,
            int(np.median(cares)) if len(cares) else 0,
            longest_open_ms,
            records_starts,
            records_ends=bool(2 * closed >= max(due, 1)),
            leaves_waits_open=routinely(log.outcome[rows] == NEVER_MS, seen, patience_ms, LONGEST_OPEN_MS),
            leaves_stays_open=routinely(
                log.seen[rows] & (finished == NEVER_MS), ended, care_ms, longest_open_ms
            ),
        )

    @classmethod
    def at_end(cls, log: VisitLog, rows: Ints) -> Self:
        """As it stands at the last arrival."""
        return cls.of(log, rows, _last_arrival(log, rows) + 1)

    def waiting_until(self, log: VisitLog, rows: Ints) -> Ints:
        """A recorded time is believed however late it came. Only a missing one is presumed."""
        arrived, outcome = log.arrived[rows], log.outcome[rows]
        presumed = (
            log.presumed_walked_out(self.patience_ms, rows)
            if self.leaves_waits_open
            else arrived + LONGEST_OPEN_MS
        )
        return np.where(outcome - arrived <= LONGEST_WAIT_MS, np.maximum(outcome, arrived), presumed)

    def present_until(self, log: VisitLog, rows: Ints) -> Ints:
        arrived, started, gone = log.arrived[rows], log.started[rows], log.gone[rows]
        presumed = (
            np.minimum(started + self.care_ms, arrived + LONGEST_STAY_MS)
            if self.leaves_stays_open
            else np.maximum(arrived + self.longest_open_ms, started)
        )
        presumed = np.where(log.seen[rows], presumed, self.waiting_until(log, rows))
        return np.where(gone == NEVER_MS, presumed, gone)


def explain_presumed_gone(log: VisitLog, since: int = -NEVER_MS) -> list[str]:
    """Sentences that count those who arrived from `since`, have no recorded outcome, and no longer count."""
    routine = overdue = 0
    for own in log.by_hospital().values():
        closing, now = Closing.at_end(log, own), _last_arrival(log, own)
        rows = own[log.queued[own] & (log.arrived[own] >= since) & (log.gone[own] == NEVER_MS)]
        waits = np.sum((log.outcome[rows] == NEVER_MS) & (closing.waiting_until(log, rows) <= now))
        stays = np.sum(log.seen[rows] & (closing.present_until(log, rows) <= now)) * closing.records_ends
        routine += waits * closing.leaves_waits_open + stays * closing.leaves_stays_open
        overdue += waits * (not closing.leaves_waits_open) + stays * (not closing.leaves_stays_open)
    return presumed_gone(int(routine), routine=True) + presumed_gone(int(overdue), routine=False)


def presumed_gone(visits: int, *, routine: bool) -> list[str]:
    """A sentence, unless there are none.

    >>> presumed_gone(1, routine=False)
    ['1 open visit is presumed gone, having had no outcome for over 72 hours.']
    """
    if not visits:
        return []
    some = "1 open visit is" if visits == 1 else f"{visits:,} open visits are"
    if routine:
        return [
            f"The log routinely leaves visits open, so {some} presumed gone, having outlasted 99% of the "
            "others. A very long wait or stay may be among them until its outcome is recorded."
        ]
    return [f"{some} presumed gone, having had no outcome for over {LONGEST_OPEN_MS // HOUR_MS} hours."]


def _last_arrival(log: VisitLog, rows: Ints) -> int:
    return int(log.arrivals_so_far(rows).max(initial=-NEVER_MS))

"""Tell a quiet department from a log that is missing something, by what other days brought at the same hours.

Times are epoch milliseconds.
"""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from carecast.arrays import Floats, Ints, groups
from carecast.times import DAY_MS, HOUR_MS, NEVER_MS, WEEK_MS
from carecast.visits.log import VisitKind, VisitLog

_MISSED_IN_GAP = 10
"""Where so many arrivals are usual, chance brings none about once in 20,000 times."""
_MISSED_LIVE = 7
"""About once in 1,000 times. The bar is lower because a wait that is withheld in error soon comes back."""
ARRIVALS_LAG_MS = 3 * HOUR_MS
"""An export may be this late at any hospital."""
_REFILL_MS = 6 * HOUR_MS
"""Few of those who came longer ago than this are still in the queue."""
LONGEST_SILENCE_MS = 4 * DAY_MS
_STARTS_LAG_MS = 6 * HOUR_MS
"""Starts are often entered late, and may really pause in a jam."""


def unbroken_runs(arrived: Ints) -> list[Ints]:
    """One hospital's sorted arrivals, split at each gap that neither chance nor closing hours explain.

    A gap is judged by the arrivals within eight days of it, and by nothing further away.

    >>> minutes = np.array([*range(0, 600, 5), *range(900, 1500, 5)])
    >>> [(int(run[0] // 60_000), int(run[-1] // 60_000)) for run in unbroken_runs(minutes * 60_000)]
    [(0, 595), (900, 1495)]
    """
    at = np.flatnonzero(np.diff(arrived) > HOUR_MS)
    start, end = arrived[at], arrived[at + 1]
    length = end - start
    by_day = _usual_count(arrived, start, end, [days * DAY_MS for days in (-3, -2, -1, 1, 2, 3)])
    usual = np.fmin(by_day, _usual_count(arrived, start, end, [-WEEK_MS, WEEK_MS]))
    beside = arrived.searchsorted(end + length) - arrived.searchsorted(start - length)
    usual = np.where(np.isnan(usual), np.where(length > 6 * HOUR_MS, np.inf, beside / 4), usual)
    # A place that is open round the clock does not close for days: its exports skip the same days each week.
    for gap in np.flatnonzero(length > DAY_MS):
        day_before = arrived[arrived.searchsorted(start[gap] - DAY_MS) : at[gap] + 1]
        if len(np.unique(day_before // (3 * HOUR_MS) % 8)) == 8:
            usual[gap] = np.inf
    return np.split(arrived, at[usual >= _MISSED_IN_GAP] + 1)


def trusted_until(log: VisitLog, now: int) -> dict[VisitKind, int]:
    """For each hospital and service, when its log will have been silent too long to say anything of the queue.

    That is already so while a log has only just resumed, since it lacks those who came in the meantime.
    """
    found: dict[VisitKind, int] = {}
    lately = np.flatnonzero((log.arrived > now - 2 * WEEK_MS) & (log.arrived <= now))
    for depth in (0, 1):
        for code, own in groups(log.level(depth)[log.kind[lately]]):
            if (kind := log.kinds[code]) not in found:
                until = _trusted_until(log, lately[own], now)
                found[kind] = min(until, found.get(VisitKind(kind.hospital), until))
    return found


def _trusted_until(log: VisitLog, rows: Ints, now: int) -> int:
    # An appointment that stands in for an arrival goes on "happening" after the log has stopped.
    came = np.where(log.arrived[rows] == log.scheduled[rows], log.started[rows], log.arrived[rows])
    arrived, started = (np.sort(times[times <= now]) for times in (came, log.started[rows]))
    if not len(arrived):
        return int(log.arrived[rows].min())
    latest = arrived[-_MISSED_LIVE - 1 :].tolist()
    for before, resumed in pairwise(latest):
        missed_from = max(before, resumed - _REFILL_MS)
        if resumed > max(now - _REFILL_MS, overdue_at(arrived, missed_from, ARRIVALS_LAG_MS)):
            return before
    until = overdue_at(arrived, latest[-1], ARRIVALS_LAG_MS)
    if len(started) and np.sum(arrived > started[-1]) >= _MISSED_LIVE:
        return min(until, overdue_at(started, int(started[-1]), _STARTS_LAG_MS))
    return until


def overdue_at(events: Ints, since: int, lag_ms: int) -> int:
    """The time by which `_MISSED_LIVE` more events would usually have followed `since`, or `lag_ms` if later."""
    events = events[events <= since]
    if len(events) <= _MISSED_LIVE:
        return since + LONGEST_SILENCE_MS
    earlier = since - DAY_MS * np.arange(1, 8)
    earlier = earlier[earlier >= events[0]]
    reached = np.append(events, np.full(_MISSED_LIVE, NEVER_MS))
    took = reached[events.searchsorted(earlier, "right") + _MISSED_LIVE - 1] - earlier
    usual = np.median(took) if len(took) else 2 * (events[-1] - events[-_MISSED_LIVE - 1])
    if len(took) == 7:  # Only the same weekday knows of a closed weekend.
        usual = max(usual, took[-1])
    return int(since + np.clip(usual, lag_ms, LONGEST_SILENCE_MS))


def _usual_count(arrived: Ints, start: Ints, end: Ints, shifts_ms: Sequence[int]) -> Floats:
    """The median number of arrivals in each gap's hours, shifted. NaN where the log covers none of those."""
    length, shift = end - start, np.array(shifts_ms)[:, None]
    # The margin keeps a closed night from being blamed for a day that opened a little earlier.
    margin, slack = np.minimum(length // 8, HOUR_MS), np.clip(length, 6 * HOUR_MS, DAY_MS)
    before, first, last, after = (
        arrived.searchsorted(edge + shift)
        for edge in (start - slack, start + margin, end - margin, end + slack)
    )
    covered = (before < first) & (last < after) & (length < np.abs(shift).min())
    return np.ma.median(np.ma.array(last - first, float, mask=~covered), axis=0).filled(np.nan)

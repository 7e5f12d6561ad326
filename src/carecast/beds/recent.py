"""What the last days of a log say at one moment: whether it is whole, and how busy the department has been."""

from typing import NamedTuple

import numpy as np

from carecast.beds.constants import RECENT_MS
from carecast.beds.log import AdmissionLog
from carecast.beds.week import UsualWeek
from carecast.times import HOUR_MS

STOPPED = "The log has been silent for too long."
RESUMED = "The log has only just begun or resumed, so it lacks some of those who are present."
NO_DECISIONS = "The log has arrivals, but its admissions have stopped."

MOST_LATE_MS = 3 * HOUR_MS
_MISSED_LIVE, _MISSED_IN_GAP, _MISSED_DECISIONS = 7, 14, 15
"""A silence in which so many events were expected is not chance: at the log's end, within it, and of decisions."""
_REFILL_MS = 6 * HOUR_MS
_TODAY_MS = 6 * HOUR_MS


class Recent(NamedTuple):
    as_of: int
    """Up to when the log is taken to be complete: the moment itself, or the last arrival of a late export."""
    withheld: str | None = None
    level: float = 1.0
    """The last week's admissions as a multiple of the usual, as far as that is more than chance."""
    surge: float = 0.0
    """The same of the last hours' arrivals, as a logarithm."""


def read_recent(log: AdmissionLog, week: UsualWeek, now: int, week_ms: int) -> Recent:
    """`week_ms` is the time of the week at `now`."""
    arrived = log.arrived[log.between(now - RECENT_MS, now)]
    if not len(arrived):
        return Recent(now, STOPPED)
    times = np.concatenate([[now - RECENT_MS], arrived, [now]])
    due = week.arrivals_by(times - now + week_ms)
    missed, silence = np.diff(due), np.diff(times)
    as_of = int(arrived[-1]) if missed[-1] >= _MISSED_LIVE else now
    if now - as_of > MOST_LATE_MS:
        return Recent(now, STOPPED)
    gap = (missed >= _MISSED_IN_GAP) & (silence > 2 * HOUR_MS)
    gap[-1] = as_of < now
    if np.any(gap[:-1] & (arrived > now - _REFILL_MS)):
        return Recent(now, RESUMED)
    usual = np.append(0, np.where(gap, 0, missed).cumsum())

    def usual_since(time: float) -> float:
        return float(usual[-1] - np.interp(time, times, usual))

    first, last = log.decisions.searchsorted([now - RECENT_MS, as_of], "right")
    latest = int(log.decisions[last - 1]) if last > first else int(arrived[0])
    # Half of those who would be admitted may rightly still be undecided.
    if as_of - latest > _REFILL_MS and usual_since(latest) * week.share / 2 >= _MISSED_DECISIONS:
        return Recent(now, NO_DECISIONS)

    # After a gap, decisions lag behind arrivals for some hours.
    since = int(arrived[gap[:-1]].max(initial=now - RECENT_MS)) + 4 * _REFILL_MS
    decisions = last - min(log.decisions.searchsorted(since, "right"), last)
    level = (
        _beyond_chance(decisions, usual_since(since) * week.share) if as_of - since > 4 * _REFILL_MS else 1.0
    )
    lately, usually = np.count_nonzero(arrived > as_of - _TODAY_MS), usual_since(as_of - _TODAY_MS) * level
    return Recent(as_of, None, level, float(np.log(_beyond_chance(int(lately), usually))))


def _beyond_chance(count: float, usual: float) -> float:
    """The ratio, drawn towards 1. Following what is within three standard deviations would only add noise.

    >>> [round(_beyond_chance(count, 400), 2) for count in (440, 480, 800)]
    [1.0, 1.09, 1.98]
    """
    surprise = (count - usual) ** 2 / (usual + 1)
    return float(1 + (count - usual) / (usual + 1) * (1 - 9 / max(surprise, 9)))

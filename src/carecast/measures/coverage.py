"""The days of which a log has all the arrivals."""

import numpy as np

from carecast.arrays import Ints
from carecast.times import DAY_MS, MINUTE_MS
from carecast.visits.silence import unbroken_runs

NEARBY_DAYS = 14
"""A day is judged by the visits within so many days of it, and by nothing further away."""

_MISSED = 5
"""Where so many arrivals are usual, chance brings none less than once in a hundred times."""
_MISSED_SHARE = 0.25
_EDGE_MS = 30 * MINUTE_MS


def covered_days(arrived_ms: Ints, clock_ms: Ints) -> Ints:
    """Days since 1970, from one hospital's arrivals in order: as instants, and by the local clock.

    A log that starts at 08:00 has all of that day at a clinic that opens then, and not at an emergency department.
    """
    days, of_day = np.divmod(clock_ms, DAY_MS)
    ends = np.cumsum([len(run) for run in unbroken_runs(arrived_ms)])
    found, broken = [], []
    for first, last in zip([0, *ends[:-1]], ends - 1, strict=True):
        found.append(np.arange(days[first], days[last] + 1))
        for edge, outward in ((first, -1), (last, 1)):
            near = slice(*days.searchsorted([days[edge] - NEARBY_DAYS, days[edge] + NEARBY_DAYS + 1]))
            others = days[near] != days[edge]
            open_days = np.unique(days[near][others])
            missed = np.sum(outward * (of_day[near][others] - of_day[edge]) > 0)
            to_midnight_ms = of_day[edge] if outward < 0 else DAY_MS - of_day[edge]
            few = missed < min(_MISSED * len(open_days), _MISSED_SHARE * others.sum())
            resumes = 0 <= edge + outward < len(days) and days[edge + outward] == days[edge]
            if resumes or not (few if len(open_days) > 2 else to_midnight_ms <= _EDGE_MS):
                broken.append(days[edge])
            # The weekdays on which it is always closed.
            if len(open_days) and np.ptp(open_days) >= NEARBY_DAYS - 4:
                beyond = days[edge] + outward * np.arange(1, 7)
                opens = np.isin(beyond % 7, open_days % 7)
                found.append(beyond[~np.logical_or.accumulate(opens)])
    return np.setdiff1d(np.concatenate(found), broken)

"""What a live feed's connections say of which hours a log covers. Times are epoch milliseconds."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from carecast.arrays import Ints
from carecast.times import DAY_MS, MINUTE_MS, NEVER_MS

Span = tuple[int, int]

_RECONNECTS_MS = 5 * MINUTE_MS
"""A sender that is back this soon sends again whatever was not acknowledged."""
_NOTED_WITHIN_MS = 2 * MINUTE_MS
"""A connection is noted only now and then, so it may have lasted a little longer."""
_KEPT_OPEN_MS = 15 * MINUTE_MS
"""A shorter connection may have been opened for a few messages, so its end is no outage."""
_LONGEST_QUIET_MS = 4 * DAY_MS
"""After that a connection that brings nobody is taken to be stuck, or to be replaying old messages."""


class Connections(NamedTuple):
    live: list[Span]
    """In these nobody came but those in the log."""
    outages: list[Span]
    """After those, where the feed never made up for the time that it was down."""

    @classmethod
    def of(cls, spans: Iterable[Span], arrived: Ints) -> "Connections":
        """`arrived` is sorted."""
        spans = joined(spans, _RECONNECTS_MS)
        kept = [(since, until) for since, until in spans if until - since >= _KEPT_OPEN_MS]
        starts = np.array([*(since for since, _ in spans), NEVER_MS])
        gaps = [(until, int(starts[starts.searchsorted(until)])) for _, until in kept]
        # One who came just before the feed was back proves nothing: that message is what opened the connection.
        outages = [
            (down + _NOTED_WITHIN_MS, up)
            for down, up in gaps
            if arrived.searchsorted(up - _RECONNECTS_MS) <= arrived.searchsorted(down, "right")
        ]
        live = []
        for since, until in kept:
            near = arrived[slice(*arrived.searchsorted([since - _LONGEST_QUIET_MS, until]))]
            for run in (
                np.split(near, np.flatnonzero(np.diff(near) > _LONGEST_QUIET_MS) + 1) if len(near) else ()
            ):
                start = (
                    since if run[0] == near[0] and run[0] - since < _LONGEST_QUIET_MS else max(since, run[0])
                )
                live.append((int(start), int(min(until, run[-1] + _LONGEST_QUIET_MS))))
        return cls(live, outages)


def joined(spans: Iterable[Span], within_ms: int = 0) -> list[Span]:
    """In order, with those made one that are less than `within_ms` apart.

    >>> joined([(5, 9), (0, 6), (9, 12)])
    [(0, 9), (9, 12)]
    """
    found: list[Span] = []
    for since, until in sorted(spans):
        if found and since - found[-1][1] < within_ms:
            found[-1] = found[-1][0], max(found[-1][1], until)
        else:
            found.append((since, until))
    return found

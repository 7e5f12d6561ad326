"""What a live feed's connections say of which hours a log covers. Times are epoch milliseconds."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from carecast.arrays import Ints
from carecast.times import MINUTE_MS, NEVER_MS
from carecast.visits.silence import ARRIVALS_LAG_MS, LONGEST_SILENCE_MS, overdue_at

Span = tuple[int, int]

_RECONNECTS_MS = 5 * MINUTE_MS
"""A sender that is back this soon sends again whatever was not acknowledged."""
_NOTED_WITHIN_MS = 2 * MINUTE_MS
"""A connection is noted only now and then, so it may have lasted a little longer."""
_KEPT_OPEN_MS = 15 * MINUTE_MS
"""A shorter connection may have been opened for a few messages, so its end is no outage."""


class Connections(NamedTuple):
    live: list[Span]
    """When the feed was connected, so that an hour with no arrivals is a true zero."""
    outages: list[Span]
    """When it was down, and never sent what it had missed."""

    @classmethod
    def of(cls, spans: Iterable[Span], arrived: Ints) -> "Connections":
        """`arrived` is sorted."""
        spans = merged_spans(spans, _RECONNECTS_MS)
        kept = [(since, until) for since, until in spans if until - since >= _KEPT_OPEN_MS]
        starts = np.array([*(since for since, _ in spans), NEVER_MS])
        gaps = [(until, int(starts[starts.searchsorted(until)])) for _, until in kept]
        # One who came just before the feed was back proves nothing: that message is what opened the connection.
        outages = [
            (down + _NOTED_WITHIN_MS, up)
            for down, up in gaps
            if arrived.searchsorted(up - _RECONNECTS_MS) <= arrived.searchsorted(down, "right")
        ]
        return cls([part for span in kept for part in _while_plausible(*span, arrived)], outages)


def _while_plausible(since: int, until: int, arrived: Ints) -> Iterator[Span]:
    """The span, less its silences that chance cannot explain: the sender was stuck, or replaying old messages."""
    near = arrived[slice(*arrived.searchsorted([since - LONGEST_SILENCE_MS, until]))]
    if not len(near):
        return
    start = since if near[0] - since < LONGEST_SILENCE_MS else int(near[0])
    following = np.append(near[1:], until)
    for gap in np.flatnonzero((following - near > ARRIVALS_LAG_MS) & (following > since)):
        if (overdue := overdue_at(arrived, int(near[gap]), ARRIVALS_LAG_MS)) < following[gap]:
            yield from [(start, overdue)] * (start < overdue)
            start = int(following[gap])
    yield from [(start, until)] * (start < until)


def merged_spans(spans: Iterable[Span], within_ms: int = 0) -> list[Span]:
    """Sort the spans, and join those that are less than `within_ms` apart.

    >>> merged_spans([(5, 9), (0, 6), (9, 12)])
    [(0, 9), (9, 12)]
    """
    found: list[Span] = []
    for since, until in sorted(spans):
        if found and since - found[-1][1] < within_ms:
            found[-1] = found[-1][0], max(found[-1][1], until)
        else:
            found.append((since, until))
    return found

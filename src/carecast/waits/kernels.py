"""The two loops behind the queue state. Every array is int64, and times are epoch milliseconds."""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from carecast.waits.log import Ints

_MOST_SCANNED = 1024


@njit(cache=True, nogil=True)
def measure(asked: Ints, line: Ints, starts: Ints, depths: Ints, out: NDArray[np.float32]) -> None:
    """Fill a row of `out`, laid out as `queue.MEASURES`, for each row of `asked`.

    asked:  now, due, arrival, urgency; then in `line` the first row that may still be waiting, and the range
            of recent arrivals; then the range of recent `starts`. Both ranges end strictly before now.
    line:   arrival, due, urgency, time of leaving the queue; by queue and arrival.
    starts: start, arrival, due, patients in care; by queue and start.

    A leaving time is only ever compared with now, so nothing that comes later can show through.
    """
    for row in range(len(asked)):
        now, due, arrival, urgency = asked[row, 0], asked[row, 1], asked[row, 2], asked[row, 3]
        oldest, first_arrival, arrivals_end = asked[row, 4], asked[row, 5], asked[row, 6]
        first_start, starts_end = asked[row, 7], asked[row, 8]

        waits = delays = holds = pace = called_due = called_arrival = 0.0
        slot_started = later_started = level = 0
        count = 0
        for step in range(len(depths)):
            while count < depths[step] and starts_end - count > first_start:
                count += 1
                at = starts_end - count
                start, their_arrival, their_due = starts[at, 0], starts[at, 1], starts[at, 2]
                ready = their_arrival if their_arrival > their_due else their_due
                waits += start - their_arrival
                delays += start - their_due
                holds += start - ready
                # Only time in which this patient stood ready shows how fast the queue moves.
                if at > first_start and starts[at - 1, 0] > ready:
                    ready = starts[at - 1, 0]
                if start > ready:
                    pace += start - ready
                if count <= 10:
                    slot_started += their_due == due
                    later_started += their_due > due
                    if count == 1 or their_due - due > called_due:
                        called_due = their_due - due
                    if count == 1 or their_arrival - now > called_arrival:
                        called_arrival = their_arrival - now
                    if starts[at, 3] > level:
                        level = starts[at, 3]
            per_minute = 1 / (60_000 * count) if count else np.nan
            column = 17 + 6 * step
            out[row, column] = waits * per_minute
            out[row, column + 1] = delays * per_minute
            out[row, column + 2] = holds * per_minute
            out[row, column + 3] = pace * per_minute
            out[row, column + 4] = (
                (now - starts[starts_end - count, 0]) / 60_000 if count == depths[step] else 1e4
            )
            at = arrivals_end - depths[step]
            out[row, column + 5] = (now - line[at, 0]) / 60_000 if at >= first_arrival else 1e4

        # A queue of thousands is sampled evenly, which keeps the whole job linear.
        stride = 1 + (arrivals_end - oldest) // _MOST_SCANNED
        waiting = ahead = urgent = slot = overdue = earlier = in_turn = 0
        waited = longest = late = latest = ahead_late = 0.0
        at = arrivals_end - 1
        while at >= oldest:
            if line[at, 3] >= now:
                their_arrival, their_due, their_urgency = line[at, 0], line[at, 1], line[at, 2]
                waiting += stride
                waited += stride * (now - their_arrival)
                longest = now - their_arrival
                urgent += stride * (their_urgency < urgency)
                slot += stride * (their_due == due)
                earlier += stride * (their_arrival < arrival)
                before = their_due < due or (their_due == due and their_arrival < arrival)
                if their_urgency < urgency or (their_urgency == urgency and before):
                    ahead += stride
                    ahead_late += stride * (due - their_due)
                    in_turn += stride * (count == 0 or their_arrival - now >= called_arrival)
                if their_due < now:
                    overdue += stride
                    late += stride * (now - their_due)
                    if now - their_due > latest:
                        latest = now - their_due
            at -= stride
        out[row, 0] = waiting
        out[row, 1] = ahead
        out[row, 2] = urgent
        out[row, 3] = slot
        out[row, 4] = overdue
        out[row, 5] = earlier
        out[row, 6] = in_turn
        out[row, 7] = waited / (60_000 * waiting) if waiting else 0.0
        out[row, 8] = longest / 60_000
        out[row, 9] = late / 60_000
        out[row, 10] = latest / 60_000
        out[row, 11] = ahead_late / (60_000 * ahead) if ahead else 0.0
        out[row, 12] = slot_started
        out[row, 13] = later_started
        out[row, 14] = -called_due / 60_000 if count else np.nan
        out[row, 15] = -called_arrival / 60_000 if count else np.nan
        out[row, 16] = level


@njit(cache=True, nogil=True)
def count_expected(now: Ints, first: Ints, end: Ints, bookings: Ints, out: Ints) -> None:
    """How many of `bookings[first:end]`, each an order time and a closing time, are open at `now`."""
    for row in range(len(now)):
        for at in range(first[row], end[row]):
            out[row] += bookings[at, 0] < now[row] <= bookings[at, 1]

"""The loops behind the queue state. Every input is int64, and times are epoch milliseconds.

A time that may lie in the future is only ever compared with now, so nothing that comes later shows through.
"""

import math

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Ints
from carecast.compiling import kernel
from carecast.times import MINUTE_MS

DEPTHS = (1, 3, 10, 30, 100)
_START_DEPTHS = (1, 2, 3, 4, 5, 6, 10, 30, 100)
"""With no end times, the age of each of the last few starts is the best sign of when a room will come free."""
MEASURES = (
    *("waiting", "ahead", "more_urgent", "overdue", "came_earlier", "ahead_in_turn"),
    *("waited_mean", "waited_longest", "overdue_sum", "overdue_longest", "ahead_by"),
    *("due_after_called", "called_arrival_age", "most_in_care"),
    *("called_lately_short", "called_lately", "called_lately_long"),
    *(f"slot_{state}_{slot}" for state in ("waiting", "started") for slot in ("-60", "-30", "0", "+30")),
    *(f"since_start_{depth}" for depth in _START_DEPTHS),
    *(f"{name}_{depth}" for depth in DEPTHS for name in ("wait", "delay", "hold", "pace", "since_arrival")),
)
"""Counts and minutes. A suffix is how many of the latest starts or arrivals were looked at, or for a slot,
which half hour of appointments beside this visit's own."""

_WAITING, _AHEAD, _MORE_URGENT, _OVERDUE, _CAME_EARLIER, _AHEAD_IN_TURN = range(6)
_WAITED_MEAN, _WAITED_LONGEST, _OVERDUE_SUM, _OVERDUE_LONGEST, _AHEAD_BY = range(6, 11)
_DUE_AFTER_CALLED, _CALLED_ARRIVAL_AGE, _MOST_IN_CARE = range(11, 14)
_LATELY_SHORT, _LATELY, _LATELY_LONG = range(14, 17)
_SINCE_START = MEASURES.index("since_start_1")
_SLOT_WAITING = MEASURES.index("slot_waiting_-60")
_SLOT_STARTED = MEASURES.index("slot_started_-60")
_BY_DEPTH = MEASURES.index("wait_1")
_HALF_HOUR = 30 * MINUTE_MS
_LONG_AGO = 10_000.0
_MOST_SCANNED = 1024


@kernel(error_model="numpy")
def measure(asked: Ints, line: Ints, starts: Ints, out: NDArray[np.float32]) -> None:
    """Fill a row of `out`, which holds zeros and is laid out as `MEASURES`, for each row of `asked`.

    asked:  now, due, arrival, urgency, usual wait; then in `line` the first row that may still be waiting
            and the range of recent arrivals; then the range of recent `starts`. Both end strictly before now.
    line:   arrival, due, urgency, time of leaving the queue; by queue and arrival.
    starts: start, arrival, due, patients in care; by queue and start.
    """
    for row in range(len(asked)):
        now, due, arrival, urgency = asked[row, 0], asked[row, 1], asked[row, 2], asked[row, 3]
        oldest, first_arrival, arrivals_end = asked[row, 5], asked[row, 6], asked[row, 7]
        first_start, starts_end = asked[row, 8], asked[row, 9]
        found = out[row]

        waits = delays = holds = pace = 0.0
        count = called_due = called_arrival = 0
        for step in range(len(DEPTHS)):
            while count < DEPTHS[step] and starts_end - count > first_start:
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
                if count <= 30:
                    fading = math.exp((start - now) / asked[row, 4])
                    found[_LATELY_SHORT] += (fading * fading) * (fading * fading)
                    found[_LATELY] += fading * fading
                    found[_LATELY_LONG] += fading
                    slot = 2 + (their_due - due + (_HALF_HOUR - 1) * (their_due > due)) // _HALF_HOUR
                    if 0 <= slot < 4:
                        found[_SLOT_STARTED + slot] += 1
                if count <= 10:
                    if count == 1 or their_due > called_due:
                        called_due = their_due
                    if count == 1 or their_arrival > called_arrival:
                        called_arrival = their_arrival
                    if starts[at, 3] > found[_MOST_IN_CARE]:
                        found[_MOST_IN_CARE] = starts[at, 3]
            per_minute = 1 / (MINUTE_MS * count) if count else np.nan
            column = _BY_DEPTH + 5 * step
            found[column] = waits * per_minute
            found[column + 1] = delays * per_minute
            found[column + 2] = holds * per_minute
            found[column + 3] = pace * per_minute
            at = arrivals_end - DEPTHS[step]
            found[column + 4] = (now - line[at, 0]) / MINUTE_MS if at >= first_arrival else _LONG_AGO
        for step in range(len(_START_DEPTHS)):
            at = starts_end - _START_DEPTHS[step]
            found[_SINCE_START + step] = (now - starts[at, 0]) / MINUTE_MS if at >= first_start else _LONG_AGO
        found[_DUE_AFTER_CALLED] = (due - called_due) / MINUTE_MS if count else np.nan
        found[_CALLED_ARRIVAL_AGE] = (now - called_arrival) / MINUTE_MS if count else np.nan

        # A queue of thousands is sampled evenly, which keeps the whole job linear.
        stride = 1 + (arrivals_end - oldest) // _MOST_SCANNED
        at = arrivals_end - 1
        while at >= oldest:
            if line[at, 3] >= now:
                their_arrival, their_due, their_urgency = line[at, 0], line[at, 1], line[at, 2]
                found[_WAITING] += stride
                found[_MORE_URGENT] += stride * (their_urgency < urgency)
                found[_CAME_EARLIER] += stride * (their_arrival < arrival)
                found[_WAITED_MEAN] += stride * (now - their_arrival) / MINUTE_MS
                found[_WAITED_LONGEST] = (now - their_arrival) / MINUTE_MS
                before = their_due < due or (their_due == due and their_arrival < arrival)
                if their_urgency < urgency or (their_urgency == urgency and before):
                    found[_AHEAD] += stride
                    found[_AHEAD_IN_TURN] += stride * (count == 0 or their_arrival >= called_arrival)
                    found[_AHEAD_BY] += stride * (due - their_due) / MINUTE_MS
                if their_due < now:
                    overdue = (now - their_due) / MINUTE_MS
                    found[_OVERDUE] += stride
                    found[_OVERDUE_SUM] += stride * overdue
                    if overdue > found[_OVERDUE_LONGEST]:
                        found[_OVERDUE_LONGEST] = overdue
                slot = 2 + (their_due - due + (_HALF_HOUR - 1) * (their_due > due)) // _HALF_HOUR
                if 0 <= slot < 4:
                    found[_SLOT_WAITING + slot] += stride
            at -= stride
        if found[_WAITING]:
            found[_WAITED_MEAN] /= found[_WAITING]
        if found[_AHEAD]:
            found[_AHEAD_BY] /= found[_AHEAD]


@kernel()
def count_expected(now: Ints, first: Ints, end: Ints, bookings: Ints, out: Ints) -> None:
    """How many of `bookings[first:end]`, each an order time and a closing time, are open at `now`."""
    for row in range(len(now)):
        for at in range(first[row], end[row]):
            out[row] += bookings[at, 0] < now[row] <= bookings[at, 1]

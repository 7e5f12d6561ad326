"""The loops behind the queue state. Every input is int64, and times are epoch milliseconds.

A time that may lie in the future is only ever compared with now, so nothing that comes later shows through.
"""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from carecast.waits.log import MINUTE, Ints

DEPTHS = (1, 3, 10, 30, 100)
MEASURES = (
    *("waiting", "ahead", "more_urgent", "overdue", "came_earlier", "ahead_in_turn"),
    *("waited_mean", "waited_longest", "overdue_sum", "overdue_longest", "ahead_by"),
    *("due_after_called", "called_arrival_age", "most_in_care"),
    *("called_lately_short", "called_lately", "called_lately_long"),
    *(f"slot_{state}_{slot}" for state in ("waiting", "started") for slot in ("-60", "-30", "0", "+30")),
    *(
        f"{name}_{depth}"
        for depth in DEPTHS
        for name in ("wait", "delay", "hold", "pace", "since_start", "since_arrival")
    ),
)
"""Counts and minutes. A suffix is how many of the latest starts or arrivals were looked at, or for a slot,
which half hour of appointments beside this visit's own."""

_SLOT_WAITING = MEASURES.index("slot_waiting_-60")
_SLOT_STARTED = MEASURES.index("slot_started_-60")
_BY_DEPTH = MEASURES.index("wait_1")
_HALF_HOUR = 30 * MINUTE
_LONG_AGO = 10_000.0
_MOST_SCANNED = 1024


@njit(cache=True, nogil=True, error_model="numpy")
def measure(asked: Ints, line: Ints, starts: Ints, depths: Ints, out: NDArray[np.float32]) -> None:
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
                if count <= 30:
                    fading = math.exp((start - now) / asked[row, 4])
                    found[14] += (fading * fading) * (fading * fading)
                    found[15] += fading * fading
                    found[16] += fading
                    slot = 2 + (their_due - due + (_HALF_HOUR - 1) * (their_due > due)) // _HALF_HOUR
                    if 0 <= slot < 4:
                        found[_SLOT_STARTED + slot] += 1
                if count <= 10:
                    if count == 1 or their_due > called_due:
                        called_due = their_due
                    if count == 1 or their_arrival > called_arrival:
                        called_arrival = their_arrival
                    if starts[at, 3] > found[13]:
                        found[13] = starts[at, 3]
            per_minute = 1 / (MINUTE * count) if count else np.nan
            column = _BY_DEPTH + 6 * step
            found[column] = waits * per_minute
            found[column + 1] = delays * per_minute
            found[column + 2] = holds * per_minute
            found[column + 3] = pace * per_minute
            at = starts_end - depths[step]
            found[column + 4] = (now - starts[at, 0]) / MINUTE if at >= first_start else _LONG_AGO
            at = arrivals_end - depths[step]
            found[column + 5] = (now - line[at, 0]) / MINUTE if at >= first_arrival else _LONG_AGO
        found[11] = (due - called_due) / MINUTE if count else np.nan
        found[12] = (now - called_arrival) / MINUTE if count else np.nan

        # A queue of thousands is sampled evenly, which keeps the whole job linear.
        stride = 1 + (arrivals_end - oldest) // _MOST_SCANNED
        at = arrivals_end - 1
        while at >= oldest:
            if line[at, 3] >= now:
                their_arrival, their_due, their_urgency = line[at, 0], line[at, 1], line[at, 2]
                found[0] += stride
                found[2] += stride * (their_urgency < urgency)
                found[4] += stride * (their_arrival < arrival)
                found[6] += stride * (now - their_arrival) / MINUTE
                found[7] = (now - their_arrival) / MINUTE
                before = their_due < due or (their_due == due and their_arrival < arrival)
                if their_urgency < urgency or (their_urgency == urgency and before):
                    found[1] += stride
                    found[5] += stride * (count == 0 or their_arrival >= called_arrival)
                    found[10] += stride * (due - their_due) / MINUTE
                if their_due < now:
                    overdue = (now - their_due) / MINUTE
                    found[3] += stride
                    found[8] += stride * overdue
                    if overdue > found[9]:
                        found[9] = overdue
                slot = 2 + (their_due - due + (_HALF_HOUR - 1) * (their_due > due)) // _HALF_HOUR
                if 0 <= slot < 4:
                    found[_SLOT_WAITING + slot] += stride
            at -= stride
        if found[0]:
            found[6] /= found[0]
        if found[1]:
            found[10] /= found[1]


@njit(cache=True, nogil=True)
def count_expected(now: Ints, first: Ints, end: Ints, bookings: Ints, out: Ints) -> None:
    """How many of `bookings[first:end]`, each an order time and a closing time, are open at `now`."""
    for row in range(len(now)):
        for at in range(first[row], end[row]):
            out[row] += bookings[at, 0] < now[row] <= bookings[at, 1]

"""The earliest arrival at every hospital by public transport.

As in RAPTOR (Delling, Pajor and Werneck, 2012), round `k` finds what `k` rides can reach. It scans trips, not
routes, so vehicles may overtake one another.
"""

from typing import NamedTuple

import numpy as np

from carecast.ragged import Array
from carecast.travel.connections import NEVER, Connections
from carecast.travel.tiered import Tiered
from carecast.travel.timetable import Timetable
from carecast.travel.walks import Walks

HORIZON_S = 12 * 3600
"""The last ride ends within this time of setting out."""

_USUAL_ROUNDS = 4
_JOURNEY, _BOARD, _ALIGHT, _CHANGE = range(4)
"""A round's columns, by stop: the ride that brought it there, and the change that then let it board there."""


class Ride(NamedTuple):
    trip: int
    board: int
    alight: int
    """Calls in the timetable."""
    offset_s: int
    """Turns the calls' times into seconds after the traveller's start."""
    change: int
    """The change that led to this ride, or -1 for the first ride."""


class Arrivals:
    """`seconds` and `metres` to each hospital, and the number of `rides`: zero where walking is no slower."""

    def __init__(
        self, timetable: Timetable, links: Connections, start: int, first: Walks, walk_s: Array
    ) -> None:
        self._timetable, self._links = timetable, links
        self.seconds = np.fmin(walk_s, NEVER)
        self.metres = np.zeros(len(walk_s))
        self.rides, self._last_stop = np.zeros((2, len(walk_s)), np.int64)
        self._rounds: list[Array] = []
        self._trips, self._offset_s = timetable.journeys(start, self._bound_s())
        self._search(first)

    def _bound_s(self) -> int:
        return int(min(self.seconds.max(), HORIZON_S))

    def _search(self, first: Walks) -> None:
        timetable, links, stops = self._timetable, self._links, len(self._timetable.stop_lat)
        ready_s, alighted_s = np.full((2, stops), NEVER)
        ready_m, alighted_m = np.zeros((2, stops))
        ready_s[first.stops], ready_m[first.stops] = first.seconds, first.metres
        first_call, calls = timetable.trip_first_call[self._trips], timetable.trip_calls[self._trips]
        end_call, steps = first_call + calls, int(calls.sum()) * _USUAL_ROUNDS
        journeys = (first_call, end_call, self._offset_s)
        at_stops = (ready_s, ready_m, alighted_s, alighted_m)
        schedule = (timetable.call_stop, timetable.call_arrive_s, timetable.call_depart_s, timetable.call_m)
        doors = (timetable.call_boards, timetable.call_alights)
        changes = (links.first_change, links.change_to, links.change_s, links.change_m)
        last_walks = (links.last_walk_s, links.last_walk_m)
        best = (self.seconds, self.metres, self.rides, self._last_stop)
        while True:
            this = np.full((stops, 4), -1)
            reached = _ride(*journeys, *schedule, *doors, *at_stops, this, self._bound_s(), steps=steps)
            if not reached:
                return
            self._rounds.append(this)
            walks = reached * len(self.seconds)
            _walk_on(*changes, *last_walks, *at_stops, *best, this, len(self._rounds), steps=walks)

    def itinerary(self, hospital: int) -> list[Ride]:
        rides: list[Ride] = []
        stop = self._last_stop[hospital]
        # A ride is found in the round after its stop was last improved, so each round gives one ride.
        for number in reversed(range(self.rides[hospital])):
            journey, board, alight, _ = self._rounds[number][stop].tolist()
            boarded_at = self._timetable.call_stop[board]
            change = int(self._rounds[number - 1][boarded_at, _CHANGE]) if number else -1
            rides.append(Ride(int(self._trips[journey]), board, alight, int(self._offset_s[journey]), change))
            stop = self._links.first_change.searchsorted(change, "right") - 1
        return rides[::-1]


@Tiered
def _ride(
    first_call: Array,
    end_call: Array,
    offset_s: Array,
    call_stop: Array,
    call_arrive_s: Array,
    call_depart_s: Array,
    call_m: Array,
    call_boards: Array,
    call_alights: Array,
    ready_s: Array,
    ready_m: Array,
    alighted_s: Array,
    alighted_m: Array,
    this: Array,
    bound_s: int,
) -> int:
    """Take one more ride. Returns how many stops that reaches sooner, and marks them in `this`.

    Journey `j` makes the calls `first_call[j]:end_call[j]`. The range is cut after the first call that can be
    boarded, since no later round can do better beyond it. Of the calls that can be boarded, the one whose
    stop is reached first is used.
    """
    reached = 0
    for journey in range(len(first_call)):
        offset = offset_s[journey]
        board, board_ready_s = -1, NEVER
        for call in range(first_call[journey], end_call[journey]):
            arrive_s = call_arrive_s[call] + offset
            if arrive_s > bound_s:
                break
            stop = call_stop[call]
            if board >= 0 and arrive_s < alighted_s[stop] and call_alights[call]:
                reached += this[stop, _JOURNEY] < 0
                this[stop, _JOURNEY], this[stop, _BOARD], this[stop, _ALIGHT] = journey, board, call
                alighted_s[stop] = arrive_s
                alighted_m[stop] = ready_m[call_stop[board]] + call_m[call] - call_m[board]
            ready = ready_s[stop]
            if ready < board_ready_s and ready <= call_depart_s[call] + offset and call_boards[call]:
                if board < 0:
                    end_call[journey] = call + 1
                board, board_ready_s = call, ready
    return reached


@Tiered
def _walk_on(
    first_change: Array,
    change_to: Array,
    change_s: Array,
    change_m: Array,
    last_walk_s: Array,
    last_walk_m: Array,
    ready_s: Array,
    ready_m: Array,
    alighted_s: Array,
    alighted_m: Array,
    seconds: Array,
    metres: Array,
    rides: Array,
    last_stop: Array,
    this: Array,
    number: int,
) -> None:
    """From each stop that round `number` reached: on to the hospitals, and to the stops of the next ride."""
    for stop in range(len(alighted_s)):
        if this[stop, _JOURNEY] < 0:
            continue
        here_s, here_m = alighted_s[stop], alighted_m[stop]
        for hospital in range(len(seconds)):
            if here_s + last_walk_s[stop, hospital] < seconds[hospital]:
                seconds[hospital] = here_s + last_walk_s[stop, hospital]
                metres[hospital] = here_m + last_walk_m[stop, hospital]
                rides[hospital], last_stop[hospital] = number, stop
        for change in range(first_change[stop], first_change[stop + 1]):
            to = change_to[change]
            if here_s + change_s[change] < ready_s[to]:
                ready_s[to], ready_m[to] = here_s + change_s[change], here_m + change_m[change]
                this[to, _CHANGE] = change

"""The earliest arrival at every hospital by public transport.

As in RAPTOR (Delling, Pajor and Werneck, 2012), round `k` finds what `k` rides can reach. It scans trips, not
routes, so vehicles may overtake one another.
"""

from typing import NamedTuple

import numpy as np

from carecast.ragged import Array
from carecast.travel.footpaths import NEVER, Footpaths
from carecast.travel.timetable import Timetable
from carecast.travel.walks import Walks

HORIZON_S = 12 * 3600
"""The last ride ends within this time of setting out."""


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
        self, timetable: Timetable, links: Footpaths, start: int, first: Walks, walk_s: Array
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
        from carecast.travel.transit_kernels import ride, walk_on

        timetable, links, stops = self._timetable, self._links, len(self._timetable.stop_lat)
        ready_s, alighted_s = np.full((2, stops), NEVER)
        ready_m, alighted_m = np.zeros((2, stops))
        ready_s[first.stops], ready_m[first.stops] = first.seconds, first.metres
        first_call, calls = timetable.trip_first_call[self._trips], timetable.trip_calls[self._trips]
        end_call = first_call + calls
        journeys = (first_call, end_call, self._offset_s)
        at_stops = (ready_s, ready_m, alighted_s, alighted_m)
        schedule = (timetable.call_stop, timetable.call_arrive_s, timetable.call_depart_s, timetable.call_m)
        doors = (timetable.call_boards, timetable.call_alights)
        changes = (links.first_change, links.change_to, links.change_s, links.change_m)
        last_walks = (links.last_walk_s, links.last_walk_m)
        best = (self.seconds, self.metres, self.rides, self._last_stop)
        while True:
            this = np.full((stops, 4), -1)
            if not ride(*journeys, *schedule, *doors, *at_stops, this, self._bound_s(), NEVER):
                return
            self._rounds.append(this)
            walk_on(*changes, *last_walks, *at_stops, *best, this, len(self._rounds))

    def itinerary(self, hospital: int) -> list[Ride]:
        rides: list[Ride] = []
        stop = self._last_stop[hospital]
        # A ride is found in the round after its stop was last improved, so each round gives one ride.
        for number in reversed(range(self.rides[hospital])):
            journey, board, alight, _ = self._rounds[number][stop].tolist()
            boarded_at = self._timetable.call_stop[board]
            *_, change = self._rounds[number - 1][boarded_at].tolist() if number else [-1]
            rides.append(Ride(int(self._trips[journey]), board, alight, int(self._offset_s[journey]), change))
            stop = self._links.first_change.searchsorted(change, "right") - 1
        return rides[::-1]

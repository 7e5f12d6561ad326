"""The earliest arrival at every hospital by public transport.

As in RAPTOR (Delling, Pajor and Werneck, 2012), round `k` finds what `k` rides can reach. It scans the calls
of trips, not routes, so vehicles may overtake one another, and a round is a few operations on whole arrays.
"""

from typing import NamedTuple

import numpy as np

from carecast.recommend.travel.array_file import Array
from carecast.recommend.travel.connections import NEVER, Connections
from carecast.recommend.travel.ragged import members
from carecast.recommend.travel.timetable import Timetable
from carecast.recommend.travel.walks import Walks

HORIZON_S = 12 * 3600
"""The last ride ends within this time of setting out."""

# A time and a position are packed into one number, so that a minimum also says where it came from.
_ROW_BITS, _TIME_BITS = 25, 16
_ROW = (1 << _ROW_BITS) - 1
_NONE = np.iinfo(np.int64).max


class Ride(NamedTuple):
    trip: int
    board: int
    alight: int
    """Calls in the timetable."""
    offset_s: int
    """Turns the calls' times into seconds after the traveller's start."""
    change: int
    """The change that led to this ride, or -1 for the first ride."""


class _Round(NamedTuple):
    """By stop: the ride that brought this round there, and the change that then let it board there."""

    journey: Array
    board: Array
    alight: Array
    change: Array


class Arrivals:
    """`seconds` and `metres` to each hospital, and the number of `rides`: zero where walking is no slower."""

    def __init__(
        self, timetable: Timetable, links: Connections, start: int, first: Walks, walk_s: Array
    ) -> None:
        self._timetable, self._links = timetable, links
        self.seconds = np.fmin(walk_s, NEVER)
        self.metres = np.zeros(len(walk_s))
        self.rides, self._last_stop = np.zeros((2, len(walk_s)), np.int64)
        self._rounds: list[_Round] = []
        self._calls = timetable.calls(start, self._bound_s())
        self._search(first)

    def _bound_s(self) -> int:
        return int(min(self.seconds.max(), HORIZON_S))

    def _search(self, first: Walks) -> None:
        timetable, links, stops = self._timetable, self._links, len(self._timetable.stop_lat)
        ready_s, ready_m, alighted_s = np.full(stops, NEVER), np.zeros(stops), np.full(stops, NEVER)
        ready_s[first.stops], ready_m[first.stops] = first.seconds, first.metres
        call, journey, trips, offset_s = self._calls
        offset_s = offset_s[journey]
        stop = timetable.call_stop[call].astype(np.intp)
        arrive_s = timetable.call_arrive_s[call] + offset_s
        depart_s = np.where(timetable.call_boards[call], timetable.call_depart_s[call] + offset_s, -1)
        useful = timetable.call_depart_s[call] + offset_s >= 0
        while True:
            kept = (useful & (arrive_s <= self._bound_s())).nonzero()[0]
            if len(kept) < 2:
                return
            call, journey, stop, arrive_s, depart_s = (
                a[kept] for a in (call, journey, stop, arrive_s, depart_s)
            )

            # Later journeys have smaller keys, so one running minimum serves them all. Within a journey it
            # picks, of the calls so far that can be boarded, the one whose stop is reached first.
            ready = ready_s[stop]
            rank = len(trips) - journey
            key = (rank << _TIME_BITS | np.minimum(ready, HORIZON_S)) << _ROW_BITS | np.arange(len(call))
            boarded = np.minimum.accumulate(np.where(ready <= depart_s, key, _NONE))
            aboard = np.append(False, boarded[:-1] >> (_TIME_BITS + _ROW_BITS) == rank[1:])
            useful = ~aboard

            rows = (aboard & (arrive_s < alighted_s[stop])).nonzero()[0]
            rows = rows[timetable.call_alights[call[rows]]]
            reached, rows = _earliest(stops, stop[rows], arrive_s[rows], rows)
            if not len(reached):
                return
            boards = boarded[rows - 1] & _ROW
            this = _Round(*np.full((4, stops), -1))
            this.journey[reached], this.board[reached], this.alight[reached] = (
                journey[rows],
                call[boards],
                call[rows],
            )
            self._rounds.append(this)
            alighted_s[reached] = arrive_s[rows]
            alighted_m = np.zeros(stops)
            ridden_m = timetable.call_m[call[rows]] - timetable.call_m[call[boards]]
            alighted_m[reached] = ready_m[stop[boards]] + ridden_m
            self._walk_on(reached, alighted_s, alighted_m)

            changes, source = members(links.first_change, reached)
            offer_s, to = alighted_s[source] + links.change_s[changes], links.change_to[changes]
            gain = (offer_s < ready_s[to]).nonzero()[0]
            to, gain = _earliest(stops, to[gain], offer_s[gain], gain)
            ready_s[to], this.change[to] = offer_s[gain], changes[gain]
            ready_m[to] = alighted_m[source[gain]] + links.change_m[changes[gain]]

    def _walk_on(self, stops: Array, alighted_s: Array, alighted_m: Array) -> None:
        options = self._links.last_walk_s[stops] + alighted_s[stops, None].astype(np.int32)
        best = options.min(axis=0)
        better = (best < self.seconds).nonzero()[0]
        last = stops[options[:, better].argmin(axis=0)]
        self.seconds[better], self.rides[better], self._last_stop[better] = (
            best[better],
            len(self._rounds),
            last,
        )
        self.metres[better] = alighted_m[last] + self._links.last_walk_m[last, better]

    def itinerary(self, hospital: int) -> list[Ride]:
        rides: list[Ride] = []
        stop = self._last_stop[hospital]
        # A ride is found in the round after its stop was last improved, so each round gives one ride.
        for number in reversed(range(self.rides[hospital])):
            journey, board, alight = (int(column[stop]) for column in self._rounds[number][:3])
            change = int(self._rounds[number - 1].change[self._timetable.call_stop[board]]) if number else -1
            trip, offset_s = int(self._calls.trips[journey]), int(self._calls.offset_s[journey])
            rides.append(Ride(trip, board, alight, offset_s, change))
            stop = self._links.first_change.searchsorted(change, "right") - 1
        return rides[::-1]


def _earliest(stops: int, stop: Array, time_s: Array, row: Array) -> tuple[Array, Array]:
    """The stops that are named, and for each the row with the least time."""
    least = np.full(stops, _NONE)
    np.minimum.at(least, stop, time_s << _ROW_BITS | row)
    named = (least != _NONE).nonzero()[0]
    return named, least[named] & _ROW

"""Short walks to stops: along the streets where both ends are on them, and otherwise estimated."""

import mmap
from typing import NamedTuple

import numpy as np

from carecast.hospitals.sphere import METRES_PER_DEGREE, distance_m
from carecast.ragged import Array
from carecast.travel.estimates import DETOUR, estimated_s
from carecast.travel.profiles import WALK_KMH
from carecast.travel.roads import FORECOURT_M, Roads, Spot, Spots, Stretch
from carecast.travel.timetable import Timetable

_MOST_CLEARED = 300_000
"""Up to this many nodes, clearing an array is quicker than fresh pages."""


class Walks(NamedTuple):
    stops: Array
    seconds: Array
    metres: Array


class Walkshed:
    """Every node within `limit_s` of a spot.

    It keeps the time left, not the time spent: untouched zeros cost no memory.
    """

    def __init__(self, roads: Roads, spot: Spot, limit_s: float) -> None:
        from carecast.travel.transit_kernels import spread

        self._graph, self._length_m = roads.graph, roads.streets.length_m
        self._spot, self._budget_s = spot, limit_s + 1.0
        graph, size = self._graph, len(roads.graph.first_link) - 1
        self._left_s, self._metres = _zeros(size, float), _zeros(size, float)
        self._came_by, ring = np.empty(size, np.int32), np.empty(size + 1, np.int32)
        arcs, rest = spot.arcs, 1 - spot.shares
        # The arcs that the walk starts on are marked by their place in the spot, counting down from -1.
        for own, (arc, share) in enumerate(zip(arcs.tolist(), rest, strict=True)):
            node, left_s = graph.state_after[arc], self._budget_s - share * graph.arc_s[arc]
            if left_s > self._left_s[node]:
                self._left_s[node], self._came_by[node] = left_s, ~own
                self._metres[node] = share * self._length_m[arc >> 1]
        seeds = {node for node in graph.state_after[arcs].tolist() if self._left_s[node] > 0}
        ring[: len(seeds)] = sorted(seeds)
        links = (graph.first_link, graph.link_to, graph.link_arc, graph.arc_s, self._length_m)
        spread(*links, self._left_s, self._metres, self._came_by, _zeros(size, bool), ring, len(seeds))

    def to(self, arcs: Array, shares: Array) -> tuple[Array, Array, Array]:
        """Seconds and metres to points on arcs, and the spot's own arc where that leads straight there."""
        arc_s, arc_m, nodes = (
            self._graph.arc_s[arcs],
            self._length_m[arcs >> 1],
            self._graph.state_after[arcs ^ 1],
        )
        left_s = self._left_s[nodes]
        seconds = np.where(left_s > 0, self._budget_s - left_s + shares * arc_s, np.inf)
        metres, direct = self._metres[nodes] + shares * arc_m, np.full(len(arcs), -1)
        for own, point in zip(*(self._spot.arcs[:, None] == arcs).nonzero(), strict=True):
            ahead = shares[point] - self._spot.shares[own]
            if ahead >= 0 and ahead * arc_s[point] < seconds[point]:
                seconds[point], metres[point], direct[point] = ahead * arc_s[point], ahead * arc_m[point], own
        return seconds, metres, direct

    def path(self, end: Spot) -> list[Stretch] | None:
        seconds, _, direct = self.to(end.arcs, end.shares)
        best = seconds.argmin()
        if seconds[best] == np.inf:
            return None
        arc, share, start = int(end.arcs[best]), float(end.shares[best]), self._spot
        if direct[best] >= 0:
            return [(arc, float(start.shares[direct[best]]), share)]
        path = [(arc, 0.0, share)]
        while (arc := int(self._came_by[self._graph.state_after[arc ^ 1]])) >= 0:
            path.append((arc, 0.0, 1.0))
        return [(int(start.arcs[~arc]), float(start.shares[~arc]), 1.0), *reversed(path)]


def _zeros(size: int, kind: type) -> Array:
    """`np.zeros` clears the memory that it reuses, so each short walk would cost as much as the map is large."""
    if size <= _MOST_CLEARED:
        return np.zeros(size, kind)
    return np.frombuffer(mmap.mmap(-1, size * np.dtype(kind).itemsize, access=mmap.ACCESS_COPY), kind)


def walks_to_stops(
    timetable: Timetable,
    stops: Spots,
    roads: Roads | None,
    lat: float,
    lon: float,
    spot: Spot | None,
    limit_s: int,
) -> Walks:
    """The stops within `limit_s` of a position, whose `spot` is None if it is off the streets."""
    reach_m = limit_s * WALK_KMH / 3.6 + 2 * FORECOURT_M
    reach_deg = reach_m / METRES_PER_DEGREE
    low, high = timetable.stop_lat.searchsorted((lat - reach_deg, lat + reach_deg))
    straight_m = distance_m(lat, lon, timetable.stop_lat[low:high], timetable.stop_lon[low:high])
    seconds, metres = estimated_s(straight_m, "walk"), straight_m * DETOUR
    if roads and spot:
        rows = np.arange(*stops.owner.searchsorted((low, high)))
        seconds[stops.owner[rows] - low] = np.inf
        rows = rows[straight_m[stops.owner[rows] - low] <= reach_m]
        owner = stops.owner[rows]
        along_s, along_m, _ = Walkshed(roads, spot, limit_s).to(stops.arcs[rows], stops.shares[rows])
        along_s += spot.gap_s + stops.gap_s[owner]
        np.minimum.at(seconds, owner - low, along_s)
        best = along_s == seconds[owner - low]
        metres[owner[best] - low] = (along_m + spot.gap_m + stops.gap_m[owner])[best]
    near = (seconds <= limit_s).nonzero()[0]
    return Walks(near + low, np.ceil(seconds[near]).astype(np.int64), metres[near])

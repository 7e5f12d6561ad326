"""Times and paths to the hospitals by one mode, read from tables that were computed once."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from carecast.ragged import Array
from carecast.travel.array_file import ArrayBundle, Arrays
from carecast.travel.graph import Graph
from carecast.travel.profiles import ROAD_MODES, WALK_KMH
from carecast.travel.snapping import Handicap, snap
from carecast.travel.street_map import StreetMap

NO_WAY, TOO_FAR = 65_535, 65_534
"""In place of the seconds in a table."""
UNIT_M = 10
LAST = 128
"""Added to a choice of link whose arc holds the hospital's entrance."""

FORECOURT_M = 50
"""A position this near a street is at that street. Any further gap is crossed slowly."""
_GAP_KMH = (15.0, WALK_KMH, 8.0)

Stretch = tuple[int, float, float]
"""An arc, and the shares of its length at which a path joins and leaves it."""


class Spot(NamedTuple):
    """A place on the network, as the arcs that pass it."""

    arcs: Array
    shares: Array
    gap_m: float
    gap_s: float


@dataclass(eq=False)
class Spots(ArrayBundle):
    """Many places. One that is off the network has no arcs, and infinite gaps."""

    owner: Array
    arcs: Array
    shares: Array
    gap_m: Array
    gap_s: Array

    @classmethod
    def gather(cls, spots: Sequence[Spot | None]) -> Self:
        nowhere = Spot(np.zeros(0, np.int64), np.zeros(0), np.inf, np.inf)
        arcs, shares, gap_m, gap_s = zip(*(spot or nowhere for spot in spots), strict=True)
        owner = np.arange(len(spots)).repeat([len(each) for each in arcs])
        return cls(owner, np.concatenate(arcs), np.concatenate(shares), np.array(gap_m), np.array(gap_s))

    def __getitem__(self, place: int) -> Spot | None:
        own = slice(*self.owner.searchsorted((place, place + 1)))
        if own.start == own.stop:
            return None
        return Spot(self.arcs[own], self.shares[own], float(self.gap_m[place]), float(self.gap_s[place]))


def find_spot(
    streets: StreetMap, graph: Graph, mode: int, lat: float, lon: float, handicap: Handicap | None = None
) -> Spot | None:
    def against(edges: Array, at_lat: Array, at_lon: Array) -> Array:
        return graph.handicap_m[edges] + (handicap(edges, at_lat, at_lon) if handicap else 0.0)

    found = snap(streets, lat, lon, against)
    if found is None:
        return None
    arcs = np.concatenate((2 * found.edges, 2 * found.edges + 1))
    is_open = graph.arc_s[arcs] < np.inf
    gap_s = max(found.gap_m - FORECOURT_M, 0) * 3.6 / _GAP_KMH[mode]
    return Spot(arcs[is_open], np.concatenate((found.shares, 1 - found.shares))[is_open], found.gap_m, gap_s)


class Reach(NamedTuple):
    """For each hospital."""

    seconds: Array
    """Infinite where there is no way, and NaN where it is too far for the tables."""
    metres: Array
    start: Array
    """Which of the spot's arcs to set off on."""
    direct: dict[int, float]
    """For a hospital further along that same arc, the share at which it stands."""


class Roads:
    def __init__(self, streets: StreetMap, tables: Arrays, mode: int) -> None:
        prefix = f"{ROAD_MODES[mode]}."
        self.streets, self.mode = streets, mode
        self.graph = Graph.of(tables, prefix)
        self.entrances = Spots.of(tables, f"{prefix}entrance.")
        # Block of hospitals, state, hospital in the block, then seconds and distance.
        self._totals = tables[f"{prefix}totals"]
        # Hospital, then state: which of the state's links to take.
        self._choices = tables[f"{prefix}choices"]
        self._hospitals = np.arange(len(self._choices))

    def spot(self, lat: float, lon: float) -> Spot | None:
        return find_spot(self.streets, self.graph, self.mode, lat, lon)

    def reach(self, spot: Spot) -> Reach:
        arc_s, arc_m = self.graph.arc_s[spot.arcs], self.streets.length_m[spot.arcs >> 1]
        rows = self._totals[:, self.graph.state_after[spot.arcs]].swapaxes(0, 1).reshape(len(arc_s), -1, 2)
        rest = 1 - spot.shares
        stored = rows[:, : len(self._hospitals), 0]
        options = np.where(stored < TOO_FAR, stored + (rest * arc_s)[:, None], np.inf)
        start = options.argmin(axis=0)
        seconds = options[start, self._hospitals]
        metres = rows[start, self._hospitals, 1] * float(UNIT_M) + (rest * arc_m)[start]

        direct = {}
        doors = self.entrances
        for own, door in zip(*(spot.arcs[:, None] == doors.arcs).nonzero(), strict=True):
            hospital, ahead = int(doors.owner[door]), doors.shares[door] - spot.shares[own]
            if ahead >= 0 and ahead * arc_s[own] < seconds[hospital]:
                seconds[hospital], metres[hospital] = ahead * arc_s[own], ahead * arc_m[own]
                start[hospital], direct[hospital] = own, float(doors.shares[door])
        seconds[(seconds == np.inf) & (stored == TOO_FAR).any(axis=0)] = np.nan
        return Reach(seconds + spot.gap_s + doors.gap_s, metres + spot.gap_m + doors.gap_m, start, direct)

    def path(self, spot: Spot, hospital: int) -> list[Stretch]:
        """To a hospital that `reach` gives a time for."""
        reach, graph = self.reach(spot), self.graph
        arc, share = int(spot.arcs[reach.start[hospital]]), float(spot.shares[reach.start[hospital]])
        if hospital in reach.direct:
            return [(arc, share, reach.direct[hospital])]
        path = [(arc, share, 1.0)]
        state, choices = graph.state_after[arc], self._choices[hospital]
        for _ in range(len(choices)):
            choice = int(choices[state])
            link = graph.first_link[state] + choice % LAST
            arc, state = int(graph.link_arc[link]), graph.link_to[link]
            if choice >= LAST:
                break
            path.append((arc, 0.0, 1.0))
        doors = self.entrances
        return [*path, (arc, 0.0, float(doors.shares[(doors.owner == hospital) & (doors.arcs == arc)].min()))]

"""Search the streets once from each hospital, and write the tables that `Roads` reads."""

from functools import partial

import numpy as np

from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.parallel import cores, thread_map
from carecast.ragged import Array, grouped
from carecast.travel.array_file import ArrayWriter
from carecast.travel.graph import THROUGH_LOCAL_S, Costs, Graph, build_graph
from carecast.travel.profiles import CAR, ROAD_MODES, Trait
from carecast.travel.roads import LAST, NO_WAY, TOO_FAR, UNIT_M, Spot, Spots, find_spot
from carecast.travel.search import UNREACHED, settle
from carecast.travel.street_map import StreetMap

MOST_TABLE_BYTES = 10 * 10**9
_BLOCK = 16
"""Hospitals stored side by side: a lookup touches few pages, and a build holds only one block."""
_TICKS_PER_S = 20
_MOST_THREADS = 4
"""Each holds a search's worth of memory."""
_OFF_CAMPUS_M = 50.0
_SEALED_M = 100.0


def write_road_tables(streets: StreetMap, hospitals: Hospitals, writer: ArrayWriter) -> None:
    size = 5 * len(hospitals) * (len(streets.tail) + 2 * len(streets.degree))
    if size > MOST_TABLE_BYTES:
        raise InputError(
            f"Routes to {len(hospitals):,} hospitals over {len(streets.degree):,} junctions would take "
            f"{size / 1e9:.0f} GB, and the limit is {MOST_TABLE_BYTES / 1e9:.0f} GB. Use a smaller extract."
        )
    for mode in range(len(ROAD_MODES)):
        _write_mode(streets, hospitals, mode, writer)


def _write_mode(streets: StreetMap, hospitals: Hospitals, mode: int, writer: ArrayWriter) -> None:
    prefix = f"{ROAD_MODES[mode]}."
    graph, costs = build_graph(streets, mode)
    entrances = [_entrance(streets, graph, mode, hospital) for hospital in hospitals]
    writer.put(graph.arrays(prefix) | Spots.gather(entrances).arrays(f"{prefix}entrance."))
    search = _Search(streets, graph, costs, entrances)
    width = min(_BLOCK, len(hospitals))
    starts = range(0, len(hospitals), width)
    writer.reserve(f"{prefix}totals", (len(starts), search.states, width, 2), np.uint16)
    writer.reserve(f"{prefix}choices", (len(hospitals), search.states), np.uint8)
    totals = np.zeros((width, search.states, 2), np.uint16)
    choices = np.zeros((width, search.states), np.uint8)
    for block, start in enumerate(starts):
        count = min(width, len(hospitals) - start)
        work = partial(search.run, entrances[start : start + count], totals, choices)
        thread_map(work, range(count), min(cores(), _MOST_THREADS))
        # A pair of 16-bit numbers moves as one, which makes the transposition several times faster.
        pairs = np.ascontiguousarray(totals.view(np.uint32)[:, :, 0].T)
        writer.fill(f"{prefix}totals", block, pairs.view(np.uint16))
        writer.fill(f"{prefix}choices", start, choices[:count])


def _entrance(streets: StreetMap, graph: Graph, mode: int, hospital: Hospital) -> Spot | None:
    """The street nearest the hospital's position, but rather one on its campus than one behind its fence."""

    def handicap(edges: Array, lat: Array, lon: Array) -> Array:
        metres = (streets.traits[edges] & Trait.SEALED > 0) * (_SEALED_M if mode == CAR else 0.0)
        if hospital.outline:
            import shapely

            metres += ~shapely.intersects_xy(shapely.from_wkb(hospital.outline), lon, lat) * _OFF_CAMPUS_M
        return metres

    return find_spot(streets, graph, mode, *hospital.point, handicap) if hospital.placed else None


class _Search:
    """A graph turned round, in the layout that `settle` takes."""

    def __init__(self, streets: StreetMap, graph: Graph, costs: Costs, entrances: list[Spot | None]) -> None:
        self._streets, self._graph, self._costs = streets, graph, costs
        self.states = len(graph.first_link) - 1
        self._first, order = grouped(graph.link_to, self.states)
        self._links, self._spent, self._slots = self._priced(order, np.float32(1))
        self._to_doors = np.flatnonzero(np.isin(graph.link_arc, Spots.gather(entrances).arcs))
        self._deterred = bool(costs.penalty_s.any())
        self._ring_size = 1 << int(self._links[:, 1].max(initial=0)).bit_length()

    def _priced(self, links: Array, share: "Array | np.float32") -> tuple[Array, Array, Array]:
        """For travelling `share` of each link's arc."""
        graph, costs = self._graph, self._costs
        arcs, before, turn_s = graph.link_arc[links], costs.link_from[links], costs.turn_s[links]
        moving_s = graph.arc_s[arcs] * share
        felt_s = moving_s * costs.reluctance[arcs] + turn_s + costs.penalty_s[links]
        ticks = np.rint(np.minimum(felt_s, 2 * NO_WAY) * _TICKS_PER_S).astype(np.int32)
        spent = np.column_stack((moving_s + turn_s, self._streets.length_m[arcs >> 1] * share / UNIT_M))
        return np.column_stack((before, ticks)), spent, (links - graph.first_link[before]).astype(np.uint8)

    def run(self, entrances: list[Spot | None], all_totals: Array, all_choices: Array, row: int) -> None:
        entrance, stored, choice = entrances[row], all_totals[row], all_choices[row]
        cost = np.full(self.states, UNREACHED, np.int32)
        totals = np.zeros((self.states, 2), np.float32)
        choice[:] = 0
        if entrance:
            found, door = (self._graph.link_arc[self._to_doors, None] == entrance.arcs).nonzero()
            links, spent, slots = self._priced(self._to_doors[found], entrance.shares[door].astype("f4"))
            for (state, ticks), used, slot in zip(links, spent, slots, strict=True):
                if ticks < cost[state]:
                    cost[state], totals[state], choice[state] = ticks, used, slot + LAST
            seeds = np.unique(links[:, 0])
            ring = np.full(self._ring_size, -1, np.int32)
            queue = np.empty((len(self._slots) + len(seeds), 2), np.int32)
            settle(
                self._first, self._links, self._spent, self._slots, seeds, cost, totals, choice, ring, queue
            )
        stored[:] = np.minimum(np.rint(totals, out=totals), TOO_FAR, out=totals)
        stored[stored[:, 1] == TOO_FAR, 0] = TOO_FAR
        stored[cost == UNREACHED, 0] = NO_WAY
        if self._deterred:
            # A request chooses its direction by time alone, so rule out one that is quick only by cutting
            # through a street that is for access.
            arc_s = self._graph.arc_s
            worse_s = np.diff(cost[: len(arc_s)].reshape(-1, 2))[:, 0] / np.float32(_TICKS_PER_S)
            for side, sign in ((0, -1), (1, 1)):
                wrong = sign * worse_s > THROUGH_LOCAL_S / 2 + 2 * arc_s[1 - side :: 2]
                stored[side : len(arc_s) : 2, 0][wrong] = NO_WAY

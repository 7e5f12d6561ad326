"""The graph that one mode of travel searches.

On foot a state is a node. By bike it is a node and whether the bike is being pushed. By car it is the arc just
driven, so that turns have a cost and can be forbidden. A link leads from one state to the next along one arc.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from carecast.hospitals.sphere import wrapped
from carecast.ragged import Array, firsts, grouped, members
from carecast.travel.array_file import ArrayBundle
from carecast.travel.profiles import BIKE, CAR, CARRYING_KMH, PUSHING_KMH, Trait
from carecast.travel.snapping import BARRED
from carecast.travel.street_map import StreetMap

MOST_LINKS = 127
"""From one state, so that the choice among them fits in seven bits."""

_TURN_DEG = (-180, -120, -90, -60, -30, 0, 30, 60, 90, 120, 150, 180)
_TURN_S = (9.5, 9.2, 7.3, 3.0, 0.7, 0.0, 0.05, 0.4, 2.1, 5.6, 7.2, 7.5)
"""Where traffic keeps right. A turn to the left crosses the oncoming lane."""
_U_TURN_S = 27.5
_DISMOUNT_S = 30.0
"""For getting off a bike, and for getting on again."""
THROUGH_LOCAL_S = 3000.0
"""Counts against entering a street or a gate that is for access only. It is never added to the time."""
_SEALED_HANDICAP_M = 30
_PRIVATE_HANDICAP_M = 150
_NETWORK_M, _NETWORK_SHARE = 20_000, 0.2
"""A connected piece is a network, and no stray fragment, with this length of arcs or share of the longest."""


@dataclass(eq=False)
class Graph(ArrayBundle):
    first_link: Array
    """For each state."""
    link_to: Array
    link_arc: Array
    arc_s: Array
    """Infinite where the arc is closed."""
    state_after: Array
    """The state that a trip is in at the end of the arc that it starts on."""
    handicap_m: Array
    """Against each edge as the place where a trip starts or ends."""


class Costs(NamedTuple):
    """What only the search for the hospitals needs, for each link."""

    link_from: Array
    turn_s: Array
    penalty_s: Array
    reluctance: Array
    """For each arc."""


def build_graph(streets: StreetMap, mode: int) -> tuple[Graph, Costs]:
    with np.errstate(divide="ignore"):
        arc_s = streets.length_m.repeat(2) * np.float32(3.6) / streets.speed_kmh[mode]
    arcs = np.flatnonzero(np.isfinite(arc_s)).astype(np.int32)
    every_arc = np.arange(len(arc_s), dtype=np.int32)

    # Each edge that meets a barrier ends at a node of its own.
    tail, nodes = streets.tail.copy(), len(streets.degree)
    delay_s = streets.delay_s[mode][tail]
    barred = np.isinf(delay_s)
    tail[barred], delay_s[barred] = nodes + np.arange(barred.sum()), 0
    nodes += int(barred.sum())
    first_out, order = grouped(tail[arcs], nodes)
    leaving = arcs[order]

    if mode == CAR:
        link_from, link_arc = _turns(arcs, tail, first_out, leaving)
        link_from, link_to, link_arc, arc_of_state = _obey(streets, link_from, link_arc)
        states, state_after, came_by = len(arc_of_state), every_arc, arc_of_state[link_from]
        turn_s = _turn_s(streets, came_by, link_arc) + delay_s[link_arc]
        local = (streets.traits & Trait.LOCAL > 0).repeat(2)
        gated = (
            streets.traits[:, None] & np.array([Trait.GATED_START, Trait.GATED_END], np.uint8) > 0
        ).ravel()
        # A gate at the end of an access-only street says nothing more than the street does.
        entering = (local[link_arc] | (gated[link_arc] & (link_arc != came_by ^ 1))) & ~local[came_by]
        penalty_s = entering * np.float32(THROUGH_LOCAL_S)
        reluctance = streets.reluctance.repeat(2)
    else:
        pushed = (streets.speed_kmh[mode] == PUSHING_KMH) | (streets.speed_kmh[mode] == CARRYING_KMH)
        pushed &= mode == BIKE
        state_after = tail[every_arc ^ 1]
        pushed_to, second = np.unique(state_after[pushed], return_inverse=True)
        state_after[pushed] = nodes + second
        states = nodes + len(pushed_to)
        node_of_state = np.concatenate((np.arange(nodes), pushed_to))
        link_from = np.arange(states, dtype=np.int32).repeat(np.diff(first_out)[node_of_state])
        link_arc = leaving[members(first_out, node_of_state)[0]]
        link_to = state_after[link_arc]
        arc_s += (delay_s + delay_s[every_arc ^ 1]) / 2
        turn_s = ((link_from >= nodes) != pushed[link_arc]) * np.float32(_DISMOUNT_S)
        penalty_s = np.zeros(len(link_arc), np.float32)
        reluctance = np.ones(len(arc_s), np.float32)

    kept = np.arange(len(link_from)) - firsts(np.bincount(link_from))[link_from] < MOST_LINKS
    link_from, link_to, link_arc = link_from[kept], link_to[kept], link_arc[kept]
    first_link = firsts(np.bincount(link_from, minlength=states))
    handicap_m = np.full(len(streets.length_m), BARRED, np.uint16)
    handicap_m[link_arc[_in_network(streets, first_link, link_from, link_to, link_arc)] >> 1] = 0
    if mode == CAR:
        for trait, metres in ((Trait.SEALED, _SEALED_HANDICAP_M), (Trait.PRIVATE_DRIVE, _PRIVATE_HANDICAP_M)):
            handicap_m[(streets.traits & trait > 0) & (handicap_m != BARRED)] = metres
    graph = Graph(first_link, link_to, link_arc, arc_s, state_after, handicap_m)
    return graph, Costs(link_from, turn_s[kept], penalty_s[kept], reluctance)


def _turns(arcs: Array, tail: Array, first_out: Array, leaving: Array) -> tuple[Array, Array]:
    """Every pair of arcs that can be driven in a row. A car turns round only at a dead end."""
    head = tail[arcs ^ 1]
    choices = first_out[head + 1] - first_out[head]
    before, after = arcs.repeat(choices), leaving[members(first_out, head)[0]]
    allowed = (after != before ^ 1) | (choices == 1).repeat(choices)
    return before[allowed], after[allowed]


def _obey(streets: StreetMap, before: Array, after: Array) -> tuple[Array, Array, Array, Array]:
    """Apply the turn restrictions. Gives each link's two states and its arc, and each state's arc.

    A restriction over several arcs needs memory: each start of one, two arcs or longer, is a further state.
    """
    arcs = len(streets.tail)
    runs = [tuple(run.tolist()) for run in np.split(streets.restricted, streets.first_restricted[1:-1])]
    forbidden: set[tuple[int, ...]] = set()
    only: dict[tuple[int, ...], set[int]] = {}
    state: dict[tuple[int, ...], int] = {}
    further: list[int] = []
    for run, compulsory in zip(runs, streets.compulsory, strict=False):
        if not compulsory:
            forbidden.add(run)
        for length in range(1, len(run)):
            start = run[:length]
            if compulsory and streets.speed_kmh[CAR][list(run)].all():
                only.setdefault(start, set()).add(run[length])
            if length == 1:
                state[start] = run[0]
            elif start not in state:
                state[start] = arcs + len(further)
                further.append(start[-1])

    first = firsts(np.bincount(before, minlength=arcs))
    links = []
    for history, number in state.items():
        endings = [history[cut:] for cut in range(len(history))]
        for arc in after[first[history[-1]] : first[history[-1] + 1]].tolist():
            if all((*past, arc) not in forbidden and arc in only.get(past, (arc,)) for past in endings):
                reached = next((state[*past, arc] for past in endings if (*past, arc) in state), arc)
                links.append((number, reached, arc))
    free = ~np.isin(
        before, [number for number in state.values() if number < arcs], kind="table" if state else None
    )
    added = np.array(links, np.int32).reshape(-1, 3).T
    link_from, link_to, link_arc = (
        np.concatenate((old[free], new)) for old, new in zip((before, after, after), added, strict=True)
    )
    order = np.argsort(link_from, kind="stable")
    arc_of_state = np.concatenate((np.arange(arcs, dtype=np.int32), np.array(further, np.int32)))
    return link_from[order], link_to[order], link_arc[order], arc_of_state


def _turn_s(streets: StreetMap, before: Array, after: Array) -> Array:
    angle = wrapped(streets.bearing_deg[after] - streets.bearing_deg[before ^ 1] + 180)
    circling = (streets.traits & Trait.ROUNDABOUT > 0).repeat(2) & (streets.speed_kmh[CAR] > 0)
    # Roundabouts that go clockwise show that traffic keeps left.
    if angle[circling[before] & circling[after]].sum() > 0:
        angle = -angle
    roads = np.bincount(streets.tail, streets.speed_kmh[CAR].reshape(-1, 2).any(axis=1).repeat(2))
    seconds = np.interp(angle, _TURN_DEG, _TURN_S).astype(np.float32) * (roads > 2)[streets.tail][after]
    seconds[after == before ^ 1] = _U_TURN_S
    return seconds


def _in_network(streets: StreetMap, first: Array, link_from: Array, link_to: Array, link_arc: Array) -> Array:
    """Which links are in a sizeable piece where every state can be reached from every other."""
    from scipy.sparse import csr_array
    from scipy.sparse.csgraph import connected_components

    states = len(first) - 1
    matrix = csr_array((np.ones(len(link_to), bool), link_to.copy(), first.copy()), shape=(states, states))
    matrix.sum_duplicates()
    piece = connected_components(matrix, connection="strong")[1]
    inside = piece[link_from] == piece[link_to]
    piece_of_arc = np.full(len(streets.tail), states)
    piece_of_arc[link_arc[inside]] = piece[link_to[inside]]
    on_land_m = (streets.length_m * (streets.traits & Trait.FERRY == 0)).repeat(2)
    length_m = np.bincount(piece_of_arc, on_land_m, minlength=states + 1)[:states]
    sizeable = length_m >= min(_NETWORK_M, _NETWORK_SHARE * length_m.max())
    return inside & sizeable[piece[link_to]]

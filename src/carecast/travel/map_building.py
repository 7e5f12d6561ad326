"""Cut OpenStreetMap's ways into a `StreetMap`."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from carecast.hospitals.sphere import bearing_deg, distance_m
from carecast.ragged import Array, firsts, grouped, members, ranges
from carecast.travel.array_file import packed
from carecast.travel.profiles import CAR, ROAD_MODES, Trait, Way
from carecast.travel.snapping import cell_of, index_segments
from carecast.travel.street_map import StreetMap

FERRY_WAIT_S = 600
"""The least wait allowed for a ferry. A long crossing sails less often, and gets half its duration."""
_SIGHT_M = 15.0
"""A bearing is taken over this distance, so that a kink at the junction itself is not a turn."""


class Restriction(NamedTuple):
    from_way: int
    via_node: int | None
    via_ways: list[int]
    to_way: int
    compulsory: bool


@dataclass
class Extract:
    """What was read from an extract. Coordinates are in ten-millionths of a degree, as in the file."""

    node_ids: "array[int]" = field(default_factory=lambda: array("q"))
    x: "array[int]" = field(default_factory=lambda: array("i"))
    y: "array[int]" = field(default_factory=lambda: array("i"))
    """Each way's nodes in turn. One that the extract lacks has coordinates out of range."""
    ways: "array[int]" = field(default_factory=lambda: array("q"))
    """Four numbers a way: its id, its number of nodes, and its positions in `rules` and `texts`."""
    rules: dict[Way, int] = field(default_factory=dict)
    texts: dict[str, int] = field(default_factory=lambda: {"": 0})
    crossings_s: dict[int, float] = field(default_factory=dict)
    """The duration of each ferry, or zero, by the way's position."""
    delays_s: dict[int, tuple[float, float, float]] = field(default_factory=dict)
    gates: list[int] = field(default_factory=list)
    """The nodes that a car may pass for access only."""
    restrictions: list[Restriction] = field(default_factory=list)
    places: list[tuple[float, float, int, int]] = field(default_factory=list)
    """Latitude, longitude, name and kind."""

    def text(self, text: str) -> int:
        return self.texts.setdefault(text, len(self.texts))


def build_map(extract: Extract) -> StreetMap | None:
    """None if no way has two nodes in a row inside the extract."""
    way_ids, sizes, rule_of_way, name_of_way = np.asarray(extract.ways).reshape(-1, 4).T
    ids, lat, lon = np.asarray(extract.node_ids), np.asarray(extract.y) / 1e7, np.asarray(extract.x) / 1e7
    way_of_point = np.arange(len(sizes)).repeat(sizes)
    starts, ends = _cut(ids, np.abs(lat) <= 90, way_of_point, np.array(list(extract.delays_s), np.int64))
    if not len(starts):
        return None

    # Neighbours on the ground become neighbours in memory, which searches and lookups both gain from.
    order = np.argsort(cell_of(lat[starts], lon[starts]), kind="stable")
    starts, ends = starts[order], ends[order]
    node_ids, seen_at, tail_id = np.unique(
        ids[np.column_stack((starts, ends)).ravel()], return_index=True, return_inverse=True
    )
    number = np.argsort(np.argsort(seen_at)).astype(np.int32)
    tail = number[tail_id]

    way = way_of_point[starts]
    counts = ends - starts + 1
    first_point = firsts(counts)
    points = ranges(starts, counts)
    lat, lon = lat[points], lon[points]
    along_m, length_m, bearings = _measure(lat, lon, first_point)

    road_class, traits, speeds, reluctance = (np.array(column) for column in zip(*extract.rules, strict=True))
    rule = rule_of_way[way]
    traits = traits.astype(np.uint8)[rule]
    for points_at, trait in ((starts, Trait.GATED_START), (ends, Trait.GATED_END)):
        traits[np.isin(ids[points_at], extract.gates)] |= np.uint8(trait)
    speed_kmh = speeds.astype(np.float32)[rule]
    first_edge, by_way = grouped(way, len(sizes))
    for ferry, crossing_s in extract.crossings_s.items():
        edges = by_way[first_edge[ferry] : first_edge[ferry + 1]]
        if metres := length_m[edges].sum():
            crossing_s = crossing_s or metres / speed_kmh[edges].max() * 3.6
            speed = metres / (crossing_s + max(FERRY_WAIT_S, crossing_s / 2)) * 3.6
            speed_kmh[edges] = (speed_kmh[edges] > 0) * speed
    speed_kmh = speed_kmh.transpose(1, 0, 2).reshape(len(ROAD_MODES), -1)

    delayed = np.isin(node_ids, list(extract.delays_s))
    delay_s = np.zeros((len(ROAD_MODES), len(node_ids)), np.float32)
    delay_s.T[number[delayed]] = np.reshape([extract.delays_s[node] for node in node_ids[delayed]], (-1, 3))

    # Along each way, in the order of its nodes.
    by_way = np.argsort(starts)
    way_position = (
        dict(zip(way_ids.tolist(), range(len(way_ids)), strict=True)) if extract.restrictions else {}
    )
    runs, compulsory = [], []
    for restriction in extract.restrictions:
        named = [restriction.from_way, *restriction.via_ways, restriction.to_way]
        if all(way_id in way_position for way_id in named):
            arcs = [2 * by_way[members(first_edge, np.array([way_position[each]]))[0]] for each in named]
            at = np.searchsorted(node_ids, restriction.via_node or 0) % len(node_ids)
            via = number[at] if node_ids[at] == restriction.via_node else -1
            if run := _restricted_run(arcs, via, tail):
                runs.append(run)
                compulsory.append(restriction.compulsory)

    on_land = traits & Trait.FERRY == 0
    box = np.array(
        [pick.reduceat(axis, first_point[:-1]) for pick in (np.minimum, np.maximum) for axis in (lat, lon)]
    )
    land = box[:, on_land] if on_land.any() else box
    leaves = (speed_kmh[CAR] > 0) & (traits & Trait.ROUNDABOUT == 0).repeat(2)
    cell, cell_point = index_segments(lat, lon, ranges(first_point[:-1][on_land], counts[on_land] - 1))
    places = np.reshape(extract.places, (-1, 4))
    return StreetMap(
        lat=lat,
        lon=lon,
        along_m=along_m,
        first_point=first_point,
        length_m=length_m,
        box=box.astype(np.float32),
        road_class=road_class.astype(np.uint8)[rule],
        traits=traits,
        name=name_of_way[way].astype(np.int32),
        reluctance=reluctance.astype(np.float32)[rule],
        speed_kmh=speed_kmh,
        tail=tail,
        bearing_deg=bearings,
        delay_s=delay_s,
        degree=np.bincount(tail).astype(np.int32),
        exits=np.bincount(tail[leaves], minlength=len(node_ids)).astype(np.int32),
        first_restricted=firsts(np.array([len(run) for run in runs], np.int64)),
        restricted=np.array([arc for run in runs for arc in run], np.int32),
        compulsory=np.array(compulsory, bool),
        cell=cell,
        cell_point=cell_point,
        bounds=np.concatenate((land[:2].min(axis=1), land[2:].max(axis=1))),
        place_lat=places[:, 0],
        place_lon=places[:, 1],
        place_name=places[:, 2].astype(np.int32),
        place_kind=places[:, 3].astype(np.int32),
        packed_texts=packed(list(extract.texts)),
    )


def _cut(ids: Array, present: Array, way: Array, obstacles: Array) -> tuple[Array, Array]:
    """The first and last point of each edge. A way that leaves the extract and returns is two pieces."""
    joined = present[:-1] & present[1:] & (way[:-1] == way[1:]) & (ids[:-1] != ids[1:])
    leads, follows = np.append(joined, False), np.append(False, joined)
    _, node, uses = np.unique(ids, return_inverse=True, return_counts=True)
    cut = (uses[node] > 1) | np.isin(ids, obstacles) | (leads != follows)
    return np.flatnonzero(cut & leads), np.flatnonzero(cut & follows)


def _measure(lat: Array, lon: Array, first_point: Array) -> tuple[Array, Array, Array]:
    """Each point's distance along its edge, each edge's length and each arc's bearing."""
    starts, ends = first_point[:-1], first_point[1:] - 1
    # Distinct nodes can share a position, and an edge needs some length to have shares of it.
    step = np.append(0.0, np.maximum(distance_m(lat[:-1], lon[:-1], lat[1:], lon[1:]), 0.01))
    step[starts] = 1.0
    odometer = step.cumsum()
    length = odometer[ends] - odometer[starts]
    sight = np.minimum(length, _SIGHT_M)
    bearings = [
        bearing_deg(lat[end], lon[end], np.interp(mark, odometer, lat), np.interp(mark, odometer, lon))
        for end, mark in ((starts, odometer[starts] + sight), (ends, odometer[ends] - sight))
    ]
    along = odometer - odometer[starts].repeat(ends - starts + 1)
    return along.astype(np.float32), length.astype(np.float32), np.column_stack(bearings).ravel().astype("f4")


def _restricted_run(ways: list[Array], via_node: int, tail: Array) -> list[int] | None:
    """The arcs that a restriction names, from the forward arcs of its ways. None if that is ambiguous."""
    (entering, leaving), vias = (np.append(arcs, arcs + 1) for arcs in (ways[0], ways[-1])), ways[1:-1]
    if not all(map(len, ways)):
        return None
    found = []
    for start in {tail[vias[0][0]], tail[vias[0][-1] + 1]} if vias else {via_node}:
        node, middle = start, []
        for arcs in vias:
            onward = arcs if tail[arcs[0]] == node else arcs[::-1] + 1
            if tail[onward[0]] != node:
                break
            middle += onward.tolist()
            node = tail[onward[-1] ^ 1]
        else:
            found += [
                [first, *middle, last]
                for first in entering[tail[entering ^ 1] == start].tolist()
                for last in leaving[tail[leaving] == node].tolist()
            ]
    return found[0] if len(found) == 1 else None

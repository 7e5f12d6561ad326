"""A path's line, and its turns street by street."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from carecast.hospitals.sphere import bearing_deg, wrapped
from carecast.ragged import Array
from carecast.travel.profiles import CAR, WALK, Trait
from carecast.travel.roads import Roads, Stretch
from carecast.travel.snapping import BARRED, snap
from carecast.travel.street_map import Line, StreetMap
from carecast.travel.wording import Step, Turn

_HEADINGS = ("north", "northeast", "east", "southeast", "south", "southwest", "west", "northwest")
_TURNS: tuple[tuple[float, Turn, Turn], ...] = (
    (20, "continue", "continue"),
    (50, "slight_left", "slight_right"),
    (130, "left", "right"),
    (170, "sharp_left", "sharp_right"),
    (181, "u_turn", "u_turn"),
)
_CORNER_DEG = 50
"""A turn this sharp at a junction is told even if the street keeps its name."""
_JOG_M = (0.5, 20.0, 10.0)
"""By mode: a stretch shorter than this, such as a crossing, is not a step of its own."""
_SIDEWALK_M = 20
_FORK_DEG = 35


class Directions(NamedTuple):
    line: Line
    steps: tuple[Step, ...]


@dataclass
class _Run:
    """Stretches that need no instruction between them."""

    name: int
    kind: int
    metres: float
    start: tuple[float, float]
    bearing_in: float
    bearing_out: float
    fork: Turn | None = None
    exits: int = 0


def directions(roads: Roads, path: list[Stretch], destination: str) -> Directions:
    streets, mode = roads.streets, roads.mode
    line: Line = []
    runs: list[_Run] = []
    special = Trait.FERRY | (Trait.ROUNDABOUT if mode != WALK else 0)
    for position, (arc, start, end) in enumerate(path):
        points = streets.line(arc, start, end)
        line += points[1:] if line else points
        metres = float(streets.length_m[arc >> 1]) * (end - start)
        if metres < 0.5:
            continue
        (lon, lat), node = points[0], streets.tail[arc]
        bearing = float(bearing_deg(lat, lon, *points[1][::-1]) if start else streets.bearing_deg[arc])
        name, kind = _name(streets, arc >> 1, points), int(streets.traits[arc >> 1] & special)
        run = runs[-1] if runs else None
        if run and run.kind == Trait.ROUNDABOUT:
            run.exits += bool(streets.exits[node]) or kind != run.kind
        fork = _fork(roads, path[position - 1][0], arc) if run and mode == CAR and not kind else None
        if (
            not run
            or kind != run.kind
            or fork
            or (not kind and _differs(run, name, bearing, streets.degree[node]))
        ):
            run = _Run(name, kind, 0.0, (lat, lon), bearing, bearing, fork)
            runs.append(run)
        run.metres += metres
        run.bearing_out = float(streets.bearing_deg[arc ^ 1]) + 180
    steps = _steps(_without_jogs(runs, _JOG_M[mode]), streets.texts)
    return Directions(line, (*steps, Step("arrive", destination, 0.0, line[-1][1], line[-1][0])))


def _differs(run: _Run, name: int, bearing: float, roads: int) -> bool:
    return name != run.name or (roads > 2 and bool(abs(wrapped(bearing - run.bearing_out)) >= _CORNER_DEG))


def _fork(roads: Roads, before: int, arc: int) -> Turn | None:
    """Which side to keep to, where another road goes nearly straight on too and this is not the obvious one."""
    streets, graph = roads.streets, roads.graph
    state = graph.state_after[before]
    options = graph.link_arc[graph.first_link[state] : graph.first_link[state + 1]]
    angles = wrapped(streets.bearing_deg[np.append(options, arc)] - streets.bearing_deg[before ^ 1] + 180)
    name, road_class = streets.name[arc >> 1], streets.road_class[arc >> 1]
    stays = name > 0 and name == streets.name[before >> 1]
    rivals = (
        (options != arc)
        & (np.abs(angles[:-1]) < _FORK_DEG)
        & (streets.road_class[options >> 1] <= road_class)
    )
    if stays:
        rivals &= streets.name[options >> 1] == name
    if abs(angles[-1]) >= _FORK_DEG or not rivals.any():
        return None
    return "keep_right" if angles[-1] > angles[:-1][rivals].max() else "keep_left"


def _name(streets: StreetMap, edge: int, points: Line) -> int:
    """A sidewalk that is mapped apart from its street has no name, and borrows the street's."""
    if streets.name[edge] or not streets.traits[edge] & Trait.SIDEWALK:
        return int(streets.name[edge])

    def named(edges: Array, _lat: Array, _lon: Array) -> Array:
        return (streets.name[edges] == 0) * BARRED

    middle = (len(points) - 1) // 2
    lon, lat = np.mean(points[middle : middle + 2], axis=0)
    street = snap(streets, lat, lon, named, _SIDEWALK_M)
    return int(streets.name[street.edges[0]]) if street else 0


def _without_jogs(runs: list[_Run], jog_m: float) -> list[_Run]:
    kept: list[_Run] = []
    for run in runs:
        last = kept[-1] if kept else None
        if last is None or run.kind or last.kind:
            kept.append(run)
        elif run.metres < jog_m:
            last.metres += run.metres
        elif last.metres < jog_m:
            run.metres, run.start = run.metres + last.metres, last.start
            kept[-1] = run
        elif run.fork or _differs(last, run.name, run.bearing_in, 3):
            kept.append(run)
        else:
            last.metres, last.bearing_out = last.metres + run.metres, run.bearing_out
    return kept


def _steps(runs: list[_Run], texts: list[str]) -> list[Step]:
    steps: list[Step] = []
    for position, run in enumerate(runs):
        before = runs[position - 1]
        street, metres = texts[run.name] or None, round(run.metres, 1)
        if run.kind == Trait.FERRY:
            steps.append(Step("ferry", street, metres, *run.start))
        elif position == 0:
            steps.append(
                Step("depart", street, metres, *run.start, _HEADINGS[round(run.bearing_in / 45) % 8])
            )
        elif before.kind == Trait.ROUNDABOUT and position > 1:
            # Entering a roundabout and leaving it are one instruction.
            metres = round(metres + before.metres, 1)
            steps[-1] = Step("roundabout", street, metres, *before.start, exit=before.exits)
        else:
            angle = float(wrapped(run.bearing_in - before.bearing_out))
            left, right = next(turns for limit, *turns in _TURNS if abs(angle) < limit)
            steps.append(Step(run.fork or (right if angle > 0 else left), street, metres, *run.start))
    return steps

"""The nearest point on a street, found through a grid."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from carecast.hospitals.sphere import METRES_PER_DEGREE
from carecast.ragged import Array, ranges
from carecast.travel.street_map import StreetMap

SNAP_LIMIT_M = 500
BARRED = 65_535
"""A handicap that rules an edge out."""

_CELL_DEG = 0.001
_COLUMNS = 1 << 20
_MOST_CELLS = 2_000
"""A segment longer than this many cells is a mapping error, or spans the 180th meridian."""
_TIE_M = 0.05

Handicap = Callable[[Array, Array, Array], Array]
"""Metres to add to the distance of candidates, given their edges, latitudes and longitudes."""


class Snap(NamedTuple):
    """A point on the streets. At a junction it is on several edges."""

    edges: Array
    shares: Array
    """Of each edge's length."""
    gap_m: float


def cell_of(lat: Array, lon: Array) -> Array:
    return ((lat + 90) / _CELL_DEG).astype(np.int64) * _COLUMNS + ((lon + 180) / _CELL_DEG).astype(np.int64)


def index_segments(lat: Array, lon: Array, starts: Array) -> tuple[Array, Array]:
    """Sorted cells, and their segments. All of a segment is within half a cell of a cell that lists it."""
    north, east = lat[starts + 1] - lat[starts], lon[starts + 1] - lon[starts]
    counts = (np.maximum(np.abs(north), np.abs(east)) / _CELL_DEG).astype(np.int64) + 1
    counts[counts > _MOST_CELLS] = 0
    segment = np.arange(len(starts)).repeat(counts)
    share = (ranges(np.zeros_like(counts), counts) + 0.5) / counts[segment]
    point = starts[segment]
    cell = cell_of(lat[point] + share * north[segment], lon[point] + share * east[segment])
    order = np.argsort(cell, kind="stable")
    return cell[order], point[order].astype(np.int32)


def snap(
    streets: StreetMap, lat: float, lon: float, handicap: Handicap, limit_m: float = SNAP_LIMIT_M
) -> Snap | None:
    """The point within `limit_m` whose distance plus handicap is least."""
    east_m = METRES_PER_DEGREE * max(math.cos(math.radians(lat)), 0.01)
    for reach_m in sorted({min(40, limit_m), min(150, limit_m), limit_m}):
        points = _segments_near(streets, lat, lon, reach_m / METRES_PER_DEGREE, reach_m / east_m)
        if not len(points):
            continue
        y, x = (streets.lat[points] - lat) * METRES_PER_DEGREE, (streets.lon[points] - lon) * east_m
        dy = (streets.lat[points + 1] - lat) * METRES_PER_DEGREE - y
        dx = (streets.lon[points + 1] - lon) * east_m - x
        share = np.minimum(np.maximum(-(x * dx + y * dy) / (dx * dx + dy * dy + 1e-12), 0), 1)
        x, y = x + share * dx, y + share * dy
        gap = np.hypot(x, y)
        near = (gap <= reach_m).nonzero()[0]
        if not len(near):
            continue
        points, gap, share = points[near], gap[near], share[near]
        edges = streets.first_point.searchsorted(points, "right") - 1
        score = gap + handicap(edges, lat + y[near] / METRES_PER_DEGREE, lon + x[near] / east_m)
        best = score.argmin()
        if score[best] <= reach_m or (reach_m == limit_m and score[best] < BARRED):
            same = np.hypot(x[near] - x[near[best]], y[near] - y[near[best]]) <= _TIE_M
            tied = (same & (score <= score[best] + _TIE_M)).nonzero()[0]
            before, after = streets.along_m[points[tied]], streets.along_m[points[tied] + 1]
            along_m = before + share[tied] * (after - before)
            return Snap(edges[tied], np.minimum(along_m / streets.length_m[edges[tied]], 1), float(gap[best]))
    return None


def _segments_near(streets: StreetMap, lat: float, lon: float, high: float, wide: float) -> Array:
    """Every segment within `high` degrees of latitude and `wide` of longitude, and some others."""
    south, north = (
        int((lat + 90 + reach) / _CELL_DEG + half) for reach, half in ((-high, -0.5), (high, 0.5))
    )
    west, east = (int((lon + 180 + reach) / _CELL_DEG + half) for reach, half in ((-wide, -0.5), (wide, 0.5)))
    rows = np.arange(south, north + 1) * _COLUMNS
    starts = streets.cell.searchsorted(rows + west)
    return streets.cell_point[ranges(starts, streets.cell.searchsorted(rows + east + 1) - starts)].astype(
        np.intp
    )

"""The ground that each hospital covers, and what can be asked of a position on it."""

from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from carecast.arrays import Flags, Floats
from carecast.compiling import read_only
from carecast.errors import InputError
from carecast.hospitals import confidence, grid
from carecast.hospitals.hospital import Hospital
from carecast.hospitals.outlines import Edges, campus_shape, edges_of, metres_per_degree
from carecast.parallel import spans, thread_map

MARGIN_M = 50.0
"""Pings this far outside a campus are still evidence about who is in it."""

_ROWS_A_THREAD = 200_000


class Contacts(NamedTuple):
    """One entry for each ping and each campus that it is in or near."""

    ping: NDArray[np.int32]
    hospital: NDArray[np.int32]
    confidence: NDArray[np.float32]


class Campuses:
    def __init__(self, hospitals: Sequence[Hospital]) -> None:
        if not any(hospital.placed for hospital in hospitals):
            raise InputError("No hospital has a position, so no ping can be at one. Give them lat and lon.")
        self.shapes = np.array([campus_shape(hospital) for hospital in hospitals], dtype=object)
        centre_lat = np.array([hospital.lat or 0 for hospital in hospitals], dtype=np.float64)
        self._m2_per_square_degree = np.multiply(*metres_per_degree(centre_lat))
        drawn = np.array([hospital.outline is None for hospital in hospitals], dtype=np.bool_)
        # Rounded, so that equal circles at slightly different latitudes tie and the earlier wins.
        area_m2 = np.round(shapely.area(self.shapes) * self._m2_per_square_degree)
        self._retired = np.array([hospital.retired for hospital in hospitals], dtype=np.bool_)
        self._rank = np.argsort(np.lexsort((area_m2, drawn, self._retired)))
        self._edges = edges_of(self.shapes)
        self._grid = grid.build(self.shapes, self._edges, self._rank, MARGIN_M)

    def locate(self, lat: ArrayLike, lon: ArrayLike) -> NDArray[np.int32]:
        shape = np.shape(lat)
        ys, xs = _coordinates(lat, lon)
        found = np.empty(len(ys), np.int32)

        def locate_span(rows: slice) -> None:
            part = found[rows]
            if grid.locate(self._grid, self._edges, ys[rows], xs[rows], part):
                unsure = np.flatnonzero(part == grid.TOO_CLOSE)
                part[unsure] = self._locate_on_border(ys[rows][unsure], xs[rows][unsure])

        thread_map(locate_span, spans(len(ys), _ROWS_A_THREAD))
        return found.reshape(shape)

    def near(self, lat: ArrayLike, lon: ArrayLike) -> Flags:
        """A quick prefilter that passes every point within `MARGIN_M` of a campus, and few others."""
        ys, xs = _coordinates(lat, lon)
        passed = np.empty(len(ys), np.bool_)
        grid.prefilter(self._grid, ys, xs, passed)
        return passed

    def contacts(self, lat: ArrayLike, lon: ArrayLike, sigma_m: ArrayLike) -> Contacts:
        """The share of each ping's Gaussian error that lies on each campus in reach, retired ones aside.

        Where `sigma_m` is NaN the position is taken as exact.
        """
        ys, xs = _coordinates(lat, lon)
        sigmas = np.ascontiguousarray(sigma_m, dtype=np.float64)
        edges = self._own_edges

        def contacts_in(rows: slice) -> Contacts:
            ping, hospital = grid.neighbours(self._grid, ys[rows], xs[rows])
            ping += rows.start
            y = ys[ping]
            share = confidence.shares(
                edges, hospital, y, xs[ping], *metres_per_degree(y), sigmas[ping], MARGIN_M
            )
            reached = (share >= 0) & ~self._retired[hospital]
            return Contacts(ping[reached], hospital[reached], share[reached])

        parts = thread_map(contacts_in, spans(len(ys), _ROWS_A_THREAD // 10))
        return Contacts(*map(np.concatenate, zip(*parts, strict=True)))

    @cached_property
    def own_shapes(self) -> NDArray[np.object_]:
        """Each campus less the overlaps that it loses. One that is wholly covered is empty."""
        own = self.shapes.copy()
        for loser, winner in self._tree.query(self.shapes, predicate="intersects").T:
            if self._rank[winner] < self._rank[loser]:
                own[loser] = own[loser].difference(self.shapes[winner])
        return own

    @cached_property
    def own_area_m2(self) -> Floats:
        return shapely.area(self.own_shapes) * self._m2_per_square_degree

    @cached_property
    def _own_edges(self) -> Edges:
        return edges_of(self.own_shapes)

    @cached_property
    def _tree(self) -> shapely.STRtree:
        return shapely.STRtree(self.shapes)

    def _locate_on_border(self, lat: Floats, lon: Floats) -> NDArray[np.int32]:
        """For points within rounding error of an edge, which need GEOS's extended arithmetic."""
        point, campus = self._tree.query(shapely.points(lon, lat), predicate="intersects")
        best = np.full(len(lat), len(self._rank))
        np.minimum.at(best, point, self._rank[campus])
        return np.append(np.argsort(self._rank), -1)[best].astype(np.int32)


def _coordinates(lat: ArrayLike, lon: ArrayLike) -> tuple[Floats, Floats]:
    if np.shape(lat) != np.shape(lon):
        raise InputError(f"lat has the shape {np.shape(lat)} and lon {np.shape(lon)}. They must be the same.")
    ys, xs = (read_only(np.ascontiguousarray(values, dtype=np.float64).reshape(-1)) for values in (lat, lon))
    return ys, xs

"""Campus shapes, in degrees, and the flat list of their edges that the kernels walk."""

from typing import NamedTuple

import numpy as np
import shapely
from numpy.typing import ArrayLike, NDArray

from carecast.arrays import Floats, Ints
from carecast.hospitals.hospital import Hospital

DEFAULT_RADIUS_M = 100.0
"""The campus of a hospital that is only a point."""

_EQUATOR_M = 6_378_137.0
_ECCENTRICITY_SQUARED = 0.00669437999014


class Edges(NamedTuple):
    """Campus c has the rows `start[c]:start[c + 1]` of `ends`, each (lon, lat, next lon, next lat).

    The campus lies to the left of every edge, so holes run clockwise.
    """

    ends: Floats
    start: Ints


def metres_per_degree(lat: ArrayLike) -> tuple[Floats, Floats]:
    """Northwards and eastwards, on the WGS 84 ellipsoid."""
    cosine = np.cos(np.radians(lat))
    squash = 1 - _ECCENTRICITY_SQUARED * (1 - cosine * cosine)
    across = np.radians(_EQUATOR_M) / np.sqrt(squash)
    return across * (1 - _ECCENTRICITY_SQUARED) / squash, across * cosine


def area_m2(outline: shapely.Geometry, lat: float) -> float:
    north, east = metres_per_degree(lat)
    return round(float(outline.area * north * east), 1)


def campus_shape(hospital: Hospital) -> shapely.Geometry:
    if hospital.outline is not None:
        return shapely.from_wkb(hospital.outline)
    if hospital.lat is None or hospital.lon is None:
        return shapely.MultiPolygon()
    north, east = metres_per_degree(hospital.lat)
    radius_m = hospital.radius_m or DEFAULT_RADIUS_M
    angle = np.linspace(0, 2 * np.pi, 32, endpoint=False)
    lon, lat = hospital.lon + radius_m * np.cos(angle) / east, hospital.lat + radius_m * np.sin(angle) / north
    return shapely.polygons(np.column_stack([lon, lat]))


def edges_of(shapes: NDArray[np.object_]) -> Edges:
    parts, campus = shapely.get_parts(shapely.orient_polygons(shapes), return_index=True)
    rings, part = shapely.get_rings(parts, return_index=True)
    corners, ring = shapely.get_coordinates(rings, return_index=True)
    ends = np.hstack([corners[:-1], corners[1:]])
    real = (ring[:-1] == ring[1:]) & (corners[:-1] != corners[1:]).any(axis=1)
    owner = campus[part[ring[:-1][real]]]
    return Edges(np.ascontiguousarray(ends[real]), np.searchsorted(owner, np.arange(len(shapes) + 1)))

"""Distances and bearings on the Earth."""

import numpy as np
from numpy.typing import ArrayLike

from carecast.arrays import Floats

EARTH_RADIUS_M = 6_371_008.8
METRES_PER_DEGREE = EARTH_RADIUS_M * np.pi / 180


def distance_m(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> Floats:
    """Great-circle distance."""
    start, end = np.radians(lat), np.radians(to_lat)
    across = np.sin(np.radians(np.subtract(to_lon, lon)) / 2)
    chord = np.sin((end - start) / 2) ** 2 + np.cos(start) * np.cos(end) * across**2
    return 2 * EARTH_RADIUS_M * np.arcsin(np.sqrt(np.minimum(chord, 1.0)))


def bearing_deg(lat: ArrayLike, lon: ArrayLike, to_lat: ArrayLike, to_lon: ArrayLike) -> Floats:
    """Clockwise from north, between points that are close together."""
    east = wrapped(np.subtract(to_lon, lon)) * np.cos(np.radians(lat))
    return np.degrees(np.arctan2(east, np.subtract(to_lat, lat)))


def wrapped(degrees: ArrayLike) -> Floats:
    """The same angle, from -180 up to 180."""
    return np.add(degrees, 180.0) % 360.0 - 180.0

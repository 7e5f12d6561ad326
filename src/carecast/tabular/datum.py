"""China's shifted coordinates, GCJ-02 and BD-09, to and from WGS 84."""

from collections.abc import Callable
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from carecast.arrays import Floats

Datum = Literal["wgs84", "gcj02", "bd09"]
Shift = Callable[[Floats, Floats], tuple[Floats, Floats]]

# GCJ-02 is defined on the Krasovsky ellipsoid.
_RADIUS_M = 6378245.0
_ECCENTRICITY_SQUARED = 0.00669342162296594323
_BAIDU_TURN = np.pi * 3000 / 180


def from_wgs84(lat: ArrayLike, lon: ArrayLike, datum: Datum) -> tuple[Floats, Floats]:
    """The (lat, lon) that a map in `datum` gives these places."""
    point = np.asarray(lat, np.float64), np.asarray(lon, np.float64)
    if datum == "wgs84":
        return point
    return _gcj02(*point) if datum == "gcj02" else _bd09(*_gcj02(*point))


def to_wgs84(lat: ArrayLike, lon: ArrayLike, datum: Datum) -> tuple[Floats, Floats]:
    """The inverse of `from_wgs84`, to a centimetre."""
    point = np.asarray(lat, np.float64), np.asarray(lon, np.float64)
    if datum == "wgs84":
        return point
    return _undo(_gcj02, *(point if datum == "gcj02" else _undo(_bd09, *point)))


def _undo(shift: Shift, lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    """A shift changes slowly from place to place, so each round cuts the error some fifty times or more."""
    guess_lat, guess_lon = lat, lon
    for _ in range(4):
        got_lat, got_lon = shift(guess_lat, guess_lon)
        guess_lat, guess_lon = guess_lat + (lat - got_lat), guess_lon + (lon - got_lon)
    return guess_lat, guess_lon


def _waves(angle: Floats, *terms: tuple[float, float]) -> Floats:
    return np.sum([size * np.sin(angle * (np.pi * rate)) for size, rate in terms], axis=0) * (2 / 3)


def _gcj02(lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    x, y = lon - 105, lat - 35
    ripple, root = _waves(x, (20, 6), (20, 2)), np.sqrt(np.abs(x))
    north_m = -100 + 2 * x + 3 * y + 0.2 * y * y + 0.1 * x * y + 0.2 * root + ripple
    north_m += _waves(y, (20, 1), (40, 1 / 3), (160, 1 / 12), (320, 1 / 30))
    east_m = 300 + x + 2 * y + 0.1 * x * x + 0.1 * x * y + 0.1 * root + ripple
    east_m += _waves(x, (20, 1), (40, 1 / 3), (150, 1 / 12), (300, 1 / 30))
    flattening = 1 - _ECCENTRICITY_SQUARED * np.sin(np.radians(lat)) ** 2
    north = np.degrees(north_m * flattening**1.5 / (_RADIUS_M * (1 - _ECCENTRICITY_SQUARED)))
    east = np.degrees(east_m * np.sqrt(flattening) / (_RADIUS_M * np.cos(np.radians(lat))))
    in_china = (lon > 72.004) & (lon < 137.8347) & (lat > 0.8293) & (lat < 55.8271)
    return np.where(in_china, lat + north, lat), np.where(in_china, lon + east, lon)


def _bd09(lat: Floats, lon: Floats) -> tuple[Floats, Floats]:
    radius = np.hypot(lon, lat) + 2e-5 * np.sin(lat * _BAIDU_TURN)
    angle = np.arctan2(lat, lon) + 3e-6 * np.cos(lon * _BAIDU_TURN)
    return radius * np.sin(angle) + 0.006, radius * np.cos(angle) + 0.0065

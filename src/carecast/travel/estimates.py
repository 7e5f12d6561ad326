"""Travel times from the straight-line distance, for when there is no route."""

import numpy as np

from carecast.ragged import Array
from carecast.travel.profiles import WALK_KMH

DETOUR = 1.3
"""How much longer than the straight line a route is taken to be."""
_BIKE_KMH = 13.0
_CAR_KM = (0.0, 5.0, 20.0, 30_000.0)
_CAR_HOURS = tuple(np.cumsum(np.diff(_CAR_KM, prepend=0) / (1, 30, 45, 70)))
"""A drive's first 5 km are at 30 km/h, the next 15 at 45 and the rest at 70."""
_CAUTION = (1.25, 3.0)


def estimated_s(straight_m: Array, mode: str) -> Array:
    km = straight_m * (DETOUR / 1000)
    if mode == "car":
        return np.interp(km, _CAR_KM, _CAR_HOURS) * 3600
    return km * (3600 / (_BIKE_KMH if mode == "bike" else WALK_KMH))


def cautious_s(straight_m: Array, routed_s: Array, mode: str) -> Array:
    """Estimates to set beside real routes (the finite ones), where having no route must not be an advantage.

    Each is stretched as much as the most roundabout of the real routes, and is longer than the route to any
    hospital that is no further away.
    """
    plain = estimated_s(straight_m, mode)
    known = np.isfinite(routed_s)
    telling = known & (straight_m > 1000)
    stretch = min((routed_s[telling] / plain[telling]).max(initial=_CAUTION[0]), _CAUTION[1])
    order = straight_m.argsort()
    floor = np.empty_like(plain)
    floor[order] = np.maximum.accumulate(np.where(known, routed_s + 60, 0)[order])
    return np.maximum(plain * stretch, floor)

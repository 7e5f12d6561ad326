"""Which hospitals must stand below which, however quiet they are. Every array is of the hospitals compared."""

from typing import Any

import numpy as np

from carecast.arrays import Flags, Floats

_SPECIALIST_DETOUR_MIN, _HEART_DETOUR_MIN = 20.0, 10.0
"""How much farther than the nearest general emergency department a specialist may be, and still come first."""
_DOUBT_DETOUR_MIN = 60.0
"""How much farther it is worth going to a department that is sure to be open."""
_LONG_TRIP_KM = 15.0
"""A straight line that is longer than this may cross water or mountains, and says little of the trip."""

_JUST_BELOW = 1e-4


def is_long_guess(basis: np.ndarray | str, distance_km: Floats | float) -> Any:
    """Whether a trip is long and known only as a straight line. It takes one trip, or arrays of them."""
    return (basis == "straight_line") & (distance_km > _LONG_TRIP_KM)


def highest_within(values: Floats, travel_min: Floats, farther_min: Floats | float) -> Floats:
    """For each hospital, the highest value among those that are nearer, or at most so much farther. Skips NaN."""
    order = travel_min.argsort()
    reach = travel_min[order].searchsorted(travel_min + farther_min, "right") - 1
    return np.fmax.accumulate(values[order])[reach]


def no_gain_from_distance(charge_min: Floats, travel_min: Floats, guessed: Flags, shut: Flags) -> Floats:
    """A `guessed` trip is charged as much as any nearer hospital, but for those that may be `shut`."""
    if not guessed.any():
        return charge_min
    nearer_min = highest_within(np.where(shut, np.nan, charge_min), travel_min, 0.0)
    return np.where(guessed, np.fmax(charge_min, nearer_min), charge_min)


def specialists_first(
    cost: Floats, travel_min: Floats, service: str, specialist: Flags, general: Flags, guessed: Flags
) -> tuple[Floats, Flags]:
    """The costs, with a head start for specialists within the detour; and which were held back for being beyond it.

    `general` marks the general emergency departments, which may list the service too. A long trip that is
    `guessed` cannot be known to be a short detour.
    """
    if not len(anchors := general.nonzero()[0]):
        return cost, np.zeros(len(cost), bool)
    nearest = anchors[travel_min[anchors].argmin()]
    detour_min = _HEART_DETOUR_MIN if service == "cardiology" else _SPECIALIST_DETOUR_MIN
    within = travel_min <= travel_min[nearest] + np.where(guessed, 0.0, detour_min)
    cost = cost - detour_min * (specialist & within)
    beyond = specialist & ~general & ~within & (cost <= cost[nearest])
    return _held(cost, np.where(beyond, cost[nearest], np.nan)), beyond


def sure_ones_first(
    cost: Floats, travel_min: Floats, doubtful: Flags, department: Flags, clinic: Flags
) -> Floats:
    """The costs, with each `doubtful` place below the emergency departments that are sure to be open.

    A `clinic` goes below them all. Any other may be the only department for hours, and yields only to those
    within the detour.
    """
    if not doubtful.any():
        return cost
    farther_min = np.where(clinic, np.inf, _DOUBT_DETOUR_MIN)
    floor = highest_within(np.where(department & ~doubtful, cost, np.nan), travel_min, farther_min)
    return _held(cost, np.where(doubtful, floor, np.nan))


def _held(cost: Floats, floor: Floats) -> Floats:
    """Costs raised to just over their floors. Those that share a floor keep their order."""
    return np.where(cost <= floor, floor + _JUST_BELOW * (1 + 1 / (1 + floor - np.fmin(cost, floor))), cost)

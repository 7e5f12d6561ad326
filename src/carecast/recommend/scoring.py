"""How hospitals with a wait, with only a crowd, and with no data compare.

Each gets a charge in minutes. Only a real wait is ever shown: the other charges order the list and no more.
"""

import numpy as np

from carecast.arrays import Floats
from carecast.recommend.answers import Preference
from carecast.recommend.precedence import highest_within
from carecast.recommend.settings import RankingSettings

NEIGHBOUR_MIN = 30.0
"""A hospital with no wait is compared with those that are nearer, or at most this much farther."""

_STRAIGHT_UP_TO = 1.25
_MOST_LEVELS = 3.0
_WEIGHTS: dict[Preference, tuple[float, float, float]] = {
    "balanced": (1, 1, 1),
    "near": (4, 1, 1),
    "quiet": (1, 3, 1),
    "level": (1, 1, 7),
}
"""Of travel, of the charge, and of level."""


def charges_min(
    travel_min: Floats, wait_min: Floats, pressure: Floats, last_wait_min: Floats, settings: RankingSettings
) -> Floats:
    """The wait where it is known, and otherwise a stand-in that is never the better for being unknown.

    `last_wait_min` is what a hospital reported before it fell silent.
    """
    no_wait = np.isnan(wait_min)
    if not no_wait.any():
        return wait_min
    # Levels off towards twice the bend, so that no count, however wild, costs as much as no data does.
    bent = _STRAIGHT_UP_TO * (2 - _STRAIGHT_UP_TO / np.maximum(pressure, _STRAIGHT_UP_TO))
    crowd_min = settings.crowding_min * np.fmin(np.minimum(pressure, bent), 2 * _STRAIGHT_UP_TO)
    floor_min = np.where(np.isnan(pressure), np.fmax(last_wait_min, 0.0), 0.0)
    if no_wait.all():
        return crowd_min + floor_min
    # The neighbours' worst wait, cut only as far as the hospital is less crowded than they are.
    per_pressure = np.where(no_wait, np.nan, wait_min / np.fmax(pressure, 1e-6))
    worst_min = highest_within(wait_min, travel_min, NEIGHBOUR_MIN)
    scaled_min = highest_within(per_pressure, travel_min, NEIGHBOUR_MIN) * np.maximum(pressure, 0.01)
    return np.where(no_wait, np.fmax(np.fmin(worst_min, scaled_min), floor_min) + crowd_min, wait_min)


def detours_min(base_min: Floats, added_min: Floats, age_min: Floats, settings: RankingSettings) -> Floats:
    """What those lately advised count against each hospital. `added_min` is NaN for one with no data.

    Only differences among the contenders matter, so what they all share is taken off before the cap. The cap
    is half as large on a reading of this minute, behind which few can have come unseen.
    """
    contenders = base_min <= base_min.min() + settings.max_detour_min
    most_min = settings.max_detour_min * np.minimum(0.5 + age_min / 60, 1.0)
    shared_min = np.fmin.reduce(added_min[contenders])
    detour_min = np.minimum(np.maximum(added_min - shared_min, 0.0), most_min)
    return np.where(np.isnan(detour_min), np.fmax.reduce(detour_min, initial=0.0), detour_min)


def costs(
    travel_min: Floats,
    charge_min: Floats,
    level: Floats,
    by_time: bool,
    prefer: Preference,
    settings: RankingSettings,
) -> Floats:
    """Lower is better. With `by_time`, waits are known, and level only breaks ties unless it is preferred."""
    travel, charge, worth = _WEIGHTS[prefer]
    total = travel * travel_min + charge * charge_min
    top = np.fmax.reduce(level)
    if np.isnan(top):
        return total
    # An unknown level is just under the lowest.
    below = np.minimum(np.fmin(top - level, top - np.fmin.reduce(level) + 0.1), _MOST_LEVELS)
    return total + below * (1e-6 if by_time and prefer != "level" else worth * settings.level_min)

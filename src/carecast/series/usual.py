"""What is usual for one hospital's readings, overall and in each hour of the week."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Flags, Floats
from carecast.times import DAY_S, HOUR_S

_DAYS_TO_TRUST = 14
_WELL_USED = 4.0
_DESERTED_SHARE = 0.04
_NEVER_EMPTY, _MOSTLY = 10.0, 0.7
"""A place that usually holds this many is seldom empty while it is open, let alone on this share of days."""
_NEIGHBOURS = np.maximum(3.0 - np.abs((np.arange(24) - np.arange(24)[:, None] + 12) % 24 - 12), 0.0)
"""Hours by hours: the weights 1, 2, 3, 2, 1 round the clock."""
_LATELY_S = 6 * HOUR_S
_MOST_ODD_DAYS = 8
_ODD_DEVIATIONS, _ODD_LEAST = 5.0, 1.0
"""How far above the median an odd day's peak is, as a square root: in median deviations, and at the least."""


class OwnReadings(NamedTuple):
    """One hospital's readings, in time order, as far as they are believed."""

    time_s: Floats
    value: Floats
    hour_of_week: NDArray[np.number]
    """Local, from 0 at the start of Monday."""


def on_ordinary_days(time_s: Floats, value: Floats) -> Flags:
    """Leaves out the few days that peak far above the rest. Real or not, they should not set a yardstick.

    More than a few are the hospital's new level, and one that comes round every week is its habit.
    """
    day = time_s // DAY_S
    starts = np.flatnonzero(np.append(True, day[1:] != day[:-1]))
    peaks = np.sqrt(np.maximum.reduceat(value, starts).clip(0))
    used = np.sort(peaks[peaks > 0])
    odd = np.zeros(len(peaks), bool)
    if len(used) >= 5:
        middle = used[len(used) // 2]
        deviation = np.sort(np.abs(used - middle))[len(used) // 2]
        odd = peaks > middle + max(_ODD_DEVIATIONS * deviation, _ODD_LEAST)
        spells = (odd[1:] & ~odd[:-1]).sum() + odd[0]
        odd &= odd.sum() <= _MOST_ODD_DAYS and spells < max(3, len(peaks) / 9)
    return ~odd.repeat(np.diff(starts, append=len(day)))


def usual_pause_s(readings: OwnReadings) -> float:
    """How long the feed usually rests after the hour of its last reading, as when the department closes."""
    days = (readings.time_s[-1] - readings.time_s[0]) / DAY_S
    period = 168 if days >= 13 else 24
    seen = np.bincount(readings.hour_of_week.astype(np.intp) % period, minlength=period)
    coming = np.roll(seen, -1 - int(readings.hour_of_week[-1]) % period)
    return float((coming > seen.max() / 4).argmax() * HOUR_S) if days >= 1 else 0.0


def usual_value(value: Floats) -> float:
    """The mean as patients meet it: each hour weighs as its crowd does, so closed nights don't count."""
    if not (value := np.sort(value[value > 0])).size:
        return 0.0
    value = np.minimum(value, value[int((len(value) - 1) * 0.98)])  # One wild reading would own the mean.
    return float(value @ value / value.sum())


def usual_week(readings: OwnReadings) -> Floats:
    """The usual value in each hour of the week. NaN for an hour that was not seen on two days.

    A few days say little of any one hour, so each leans on its neighbours, and each weekday on the others,
    the less as the history grows.
    """
    # The last hours are left out: they are what is being compared with the usual.
    earlier = readings.time_s <= readings.time_s[-1] - _LATELY_S
    slot, value = readings.hour_of_week[earlier].astype(np.intp), readings.value[earlier]
    total, seen = (np.bincount(slot, weights, 168).reshape(7, 24) for weights in (value, None))
    hourly = np.where(np.count_nonzero(seen, axis=0) >= 2, seen.sum(axis=0), np.nan)
    around = (_NEIGHBOURS @ total.sum(axis=0)) / np.maximum(_NEIGHBOURS @ seen.sum(axis=0), 1)
    days = (readings.time_s[-1] - readings.time_s[0]) / DAY_S
    day = around + (total.sum(axis=0) / hourly - around) * days / (days + _DAYS_TO_TRUST)
    departure = np.where(seen > 0, total / np.maximum(seen, 1) - day, 0.0)
    return (day + departure * days / (days + _DAYS_TO_TRUST)).ravel()


def deserted_week(readings: OwnReadings, usual: float) -> NDArray[np.bool_]:
    """The hours of the week at which a place that is otherwise well used has next to nobody in it."""
    slot, few = readings.hour_of_week.astype(np.intp), usual * _DESERTED_SHARE
    sums = np.array([np.bincount(slot, each, 168) for each in (None, readings.value, readings.value <= few)])
    sums = sums.reshape(3, 7, 24)
    seen, total, empty = np.where(sums[0] >= 2, sums, sums.sum(axis=1, keepdims=True))
    # A feed that sticks overnight now and then lifts the mean of a place that is shut.
    deserted = (total <= seen * few) | ((usual >= _NEVER_EMPTY) & (empty >= seen * _MOSTLY))
    return ((usual >= _WELL_USED) & (seen >= 2) & deserted).ravel()


def failed_to_open(readings: OwnReadings) -> bool:
    """Whether it has been empty since hours when it is shut, although by now it usually has a crowd."""
    if readings.value[-1] or not (used := np.flatnonzero(readings.value)).size:
        return False
    slots = readings.hour_of_week[used[-1] + 1 :].astype(np.intp)
    shut = deserted_week(readings, usual_value(readings.value))[slots]
    return bool(shut.any() and not shut[-1] and usual_week(readings)[slots[-1]] >= _WELL_USED)


def unreported_week(readings: OwnReadings) -> NDArray[np.bool_]:
    """The hours of the week with no reading. In a history of under a week, any day stands for the others."""
    seen = np.bincount(readings.hour_of_week.astype(np.intp), minlength=168).reshape(7, 24) > 0
    if readings.time_s[-1] - readings.time_s[0] < 7 * DAY_S:
        seen[:] = seen.any(axis=0)
    return ~seen.ravel()

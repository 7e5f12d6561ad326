"""What is usual for each hospital's readings, overall and in each hour of the week."""

from collections.abc import Mapping

import numpy as np

from carecast.arrays import Flags, Floats, Ints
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


class Readings:
    """Believed readings, each hospital's together and in time order. Results have a row for each of `positions`."""

    def __init__(self, position: Ints, time_s: Floats | Ints, value: Floats, hour_of_week: Ints) -> None:
        """Each has a row for each reading. The hour is local, from 0 at the start of Monday."""
        self._columns = position, time_s, value, hour_of_week
        self.time_s, self.value, self.hour_of_week = time_s, value, hour_of_week
        self.first = _run_starts(position)
        self.sizes = np.diff(self.first, append=len(position))
        self.last, self.positions = self.first + self.sizes - 1, position[self.first]
        self.days = (time_s[self.last] - time_s[self.first]) / DAY_S
        self.slot = (np.arange(len(self.first)) * 168).repeat(self.sizes) + hour_of_week
        """Each reading's place in a flat table of hospitals by the hours of the week."""

    @classmethod
    def joined(cls, each: Mapping[int, tuple[Floats, Floats, Ints]]) -> "Readings":
        """From each position's times, values and hours of the week."""
        tables = [np.broadcast_arrays(position, *own) for position, own in sorted(each.items())]
        position, time_s, value, hour = np.hstack([np.empty((4, 0)), *tables])
        return cls(position.astype(np.int64), time_s, value, hour.astype(np.int64))

    def only(self, kept: Flags) -> "Readings":
        position, time_s, value, hour = self._columns
        return self if kept.all() else Readings(position[kept], time_s[kept], value[kept], hour[kept])

    def weekly(self, weights: Floats | Flags | None = None) -> Floats:
        """Hospitals by 7 by 24: how many readings there are, or the sum of their `weights`."""
        return np.bincount(self.slot, weights, len(self.first) * 168).reshape(-1, 7, 24).astype(float)

    def within(self, last_s: float) -> Flags:
        """Of each reading: whether it is less than so long before its hospital's latest."""
        return self.time_s > (self.time_s[self.last] - last_s).repeat(self.sizes)

    def ordinary(self) -> "Readings":
        return self.only(on_ordinary_days(*self._columns[:3]))


def _run_starts(*keys: Ints | Floats) -> Ints:
    changes = np.ones(len(keys[0]), bool)
    changes[1:] = np.any([key[1:] != key[:-1] for key in keys], axis=0)
    return np.flatnonzero(changes)


def on_ordinary_days(hospital: Ints, time_s: Floats | Ints, value: Floats) -> Flags:
    """Leaves out the few days that peak far above the rest. Real or not, they should not set a yardstick.

    More than a few are the hospital's new level, and one that comes round every week is its habit.
    """
    starts = _run_starts(hospital, time_s // DAY_S)
    days = np.diff(_run_starts(hospital[starts]), append=len(starts))
    read = np.arange(days.max(initial=1)) < days[:, None]
    peaks = np.zeros(read.shape)
    peaks[read] = np.sqrt(np.maximum.reduceat(value, starts).clip(0))
    used = np.count_nonzero(peaks, axis=1, keepdims=True)

    def median(table: Floats) -> Floats:
        return np.take_along_axis(np.sort(np.where(peaks > 0, table, np.inf)), used // 2, axis=1)

    middle = median(peaks)
    odd = peaks > middle + np.maximum(_ODD_DEVIATIONS * median(np.abs(peaks - middle)), _ODD_LEAST)
    spells = (odd[:, 1:] & ~odd[:, :-1]).sum(axis=1) + odd[:, 0]
    odd &= (used >= 5) & ((odd.sum(axis=1) <= _MOST_ODD_DAYS) & (spells < np.maximum(3, days / 9)))[:, None]
    return ~odd[read].repeat(np.diff(starts, append=len(value)))


def usual_pause_s(readings: Readings) -> Floats:
    """How long the feed usually rests after the hour of its last reading, as when the department closes."""
    seen = readings.weekly()
    seen = np.where(readings.days[:, None, None] >= 13, seen, seen.sum(axis=1, keepdims=True)).reshape(
        -1, 168
    )
    coming = np.take_along_axis(
        seen, (readings.hour_of_week[readings.last, None] + np.arange(1, 169)) % 168, 1
    )
    return (
        (coming > seen.max(axis=1, keepdims=True) / 4).argmax(axis=1) * float(HOUR_S) * (readings.days >= 1)
    )


def usual_value(readings: Readings) -> Floats:
    """The mean as patients meet it: each hour weighs as its crowd does, so closed nights don't count."""
    usual = np.zeros(len(readings.first))
    for row, value in enumerate(np.split(readings.value, readings.first)[1:]):
        if (value := np.sort(value[value > 0])).size:
            value = np.minimum(
                value, value[int((len(value) - 1) * 0.98)]
            )  # One wild reading would own the mean.
            usual[row] = value @ value / value.sum()
    return usual


def usual_week(readings: Readings) -> Floats:
    """The usual value in each hour of the week. NaN for an hour that was not seen on two days.

    A few days say little of any one hour, so each leans on its neighbours, and each weekday on the others,
    the less as the history grows.
    """
    # The last hours are left out: they are what is being compared with the usual.
    earlier = ~readings.within(_LATELY_S)
    total, seen = readings.weekly(readings.value * earlier), readings.weekly(earlier)
    hourly = np.where(np.count_nonzero(seen, axis=1) >= 2, seen.sum(axis=1), np.nan)
    around = (total.sum(axis=1) @ _NEIGHBOURS) / np.maximum(seen.sum(axis=1) @ _NEIGHBOURS, 1)
    trust = (readings.days / (readings.days + _DAYS_TO_TRUST))[:, None]
    day = (around + (total.sum(axis=1) / hourly - around) * trust)[:, None]
    departure = np.where(seen > 0, total / np.maximum(seen, 1) - day, 0.0)
    return (day + departure * trust[:, None]).reshape(-1, 168)


def deserted_week(readings: Readings, usual: Floats) -> Flags:
    """The hours of the week at which a place that is otherwise well used has next to nobody in it."""
    nobody = readings.value <= (usual * _DESERTED_SHARE).repeat(readings.sizes)
    sums = np.array([readings.weekly(each) for each in (None, readings.value, nobody)])
    seen, total, empty = np.where(sums[0] >= 2, sums, sums.sum(axis=2, keepdims=True)).reshape(3, -1, 168)
    usual = usual[:, None]
    # A feed that sticks overnight now and then lifts the mean of a place that is shut.
    deserted = (total <= seen * (usual * _DESERTED_SHARE)) | (
        (usual >= _NEVER_EMPTY) & (empty >= seen * _MOSTLY)
    )
    return (usual >= _WELL_USED) & (seen >= 2) & deserted


def failed_to_open(readings: Readings) -> Ints:
    """The positions that have been empty since hours when they are shut, although by now they usually have a crowd."""
    empty = readings.only((readings.value[readings.last] == 0).repeat(readings.sizes))
    number = np.arange(len(empty.value))
    shut = deserted_week(empty, usual_value(empty)).ravel()[empty.slot]
    last_used, last_shut = (
        np.maximum.reduceat(np.where(each, number, -1), empty.first) for each in (empty.value, shut)
    )
    due = ~shut[empty.last] & (usual_week(empty).ravel()[empty.slot[empty.last]] >= _WELL_USED)
    return empty.positions[(last_used >= 0) & (last_shut > last_used) & due]


def unreported_week(readings: Readings) -> Flags:
    """The hours of the week with no reading. In a history of under a week, any day stands for the others."""
    seen = readings.weekly() > 0
    return ~np.where(readings.days[:, None, None] < 7, seen.any(axis=1, keepdims=True), seen).reshape(-1, 168)

"""What a hospital's posted waits, at their own uneven times, say of the next hours. Only earlier readings are used."""

import numpy as np

from carecast.arrays import Floats, Ints
from carecast.forecasting.cycles import known, mean_of_known, ratio
from carecast.forecasting.steps import HospitalReadings
from carecast.times import DAY_US, MINUTE_US

LOOKS_BACK_DAYS = 14
UNKNOWN = -1e6
"""Stands for a feature that cannot be worked out, and sorts before every real one."""
_EARLIER_MIN = np.array([15, 30, 60, 120, 240])
_DAY_MIN = 1440


def scale_min(readings: HospitalReadings, at: Ints) -> Floats:
    """How far this hospital's wait has lately moved in an hour. Changes are learned in this unit."""
    minutes, values = readings.instant_us / MINUTE_US, readings.values
    hour_ago = values[np.maximum(minutes.searchsorted(minutes - 60, "right") - 1, 0)]
    return _recent_mean(minutes, np.minimum(np.abs(values - hour_ago), 240), at, 7) + 2


def usual_gap_min(readings: HospitalReadings) -> float:
    return float(np.median(np.diff(readings.instant_us[-500:]))) / MINUTE_US


def features(readings: HospitalReadings, at: Ints, lead_min: Floats) -> Floats:
    """A row for each of the readings `at` and its lead."""
    minutes, values = readings.instant_us / MINUTE_US, readings.values.astype(float)
    clock = np.maximum.accumulate(readings.wall_us) / MINUTE_US
    now, latest, scale = minutes[at], values[at], scale_min(readings, at)
    tolerance = 2 * usual_gap_min(readings) + 30

    def nearest(times: Floats, asked: Floats) -> Floats:
        after = times.searchsorted(asked).clip(1, len(times) - 1)
        found = np.minimum(after - (asked - times[after - 1] < times[after] - asked), at[:, None])
        return np.where(np.abs(times[found] - asked) <= tolerance, values[found], np.nan)

    rises = latest[:, None] - nearest(minutes, now[:, None] - _EARLIER_MIN)
    # The same stretch of the clock on each earlier day.
    then = clock[at, None] - _DAY_MIN * np.arange(1, LOOKS_BACK_DAYS + 1)
    starts, ends = nearest(clock, then), nearest(clock, then + lead_min[:, None])
    changes, usual_start, usual_end = ends - starts, mean_of_known(starts, 1), mean_of_known(ends, 1)
    usual_rise = usual_start - mean_of_known(nearest(clock, then - 60), 1)
    # Days on which the wait stood about where it does now.
    alike = known(np.exp(-np.abs(starts - latest[:, None]) / scale[:, None]) + 0 * changes)[0]
    repeats = np.abs(starts - latest[:, None]) < 1

    steps = np.diff(values, prepend=values[0])
    positions = np.arange(len(values))
    changed, fell = (
        np.maximum.accumulate(np.where(marks, positions, 0))[at] for marks in (steps != 0, steps < 0)
    )
    previous = np.append(0, steps[:-1])
    in_minutes = [
        *rises.T,
        steps[at],
        previous[at],
        steps[changed],
        latest,
        latest - _recent_mean(minutes, values, at, 7),
        latest - _recent_mean(minutes, values, at, 0.25),
        latest - usual_start,
        usual_end - latest,
        _median_of_known(ends) - latest,
        usual_end - usual_start,
        _median_of_known(changes),
        mean_of_known(changes[:, :3], 1),
        rises[:, 2] - usual_rise,
        ratio((alike * known(changes)[0]).sum(axis=1), alike.sum(axis=1) + 0.5),
        mean_of_known(np.where(repeats, changes, np.nan), 1),
        changes[:, 0],
        changes[:, 6],
        latest - starts[:, 0],
        latest - starts[:, 6],
        mean_of_known(np.abs(changes), 1),
        _recent_mean(minutes, np.abs(steps), at, 0.125),
        lead_min,
    ]
    others = [
        lead_min,
        latest,
        scale,
        ratio(steps[at], now - minutes[np.maximum(at - 1, 0)] + 1e-9),
        now - minutes[changed],
        now - minutes[fell],
        (clock[at] + lead_min) % _DAY_MIN,
        (clock[at] % 60 + lead_min) // 60,
        (readings.wall_us[at] // DAY_US + 3) % 7,
        mean_of_known(np.where(changes == changes, changes == 0, np.nan), 1),
        # How this hospital's feed behaves: whether it holds still, climbs and drops, or glides.
        _recent_mean(minutes, steps == 0, at, 7),
        _recent_mean(minutes, np.sign(steps), at, 7),
        _recent_mean(minutes, np.sign(steps * previous), at, 7),
    ]
    table = np.column_stack([*(column / scale for column in in_minutes), *others])
    return np.nan_to_num(table, nan=UNKNOWN).astype(np.float32)


def _recent_mean(minutes: Floats, values: np.ndarray, at: Ints, days: float) -> Floats:
    sums, first = np.append(0, np.cumsum(values)), minutes.searchsorted(minutes[at] - days * _DAY_MIN)
    return (sums[at + 1] - sums[first]) / (at + 1 - first)


def _median_of_known(table: Floats) -> Floats:
    ordered, count, rows = np.sort(table, axis=1), (table == table).sum(axis=1), np.arange(len(table))
    return (ordered[rows, (count - 1) // 2] + ordered[rows, count // 2]) / 2

"""What would mislead a model of the usual: closed hours, lone spikes and a lasting change of level."""

from collections.abc import Callable

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.forecasting.cycles import fold, known, mean_of_known, ratio
from carecast.forecasting.steps import Reals

GREATEST_SURGE = 25
"""Past this many times the usual, a reading is taken for a mistake even on a special day."""
_CLOSED_WEEKS = 6
_CLOSED_PATIENTS = 25
"""A stretch is closed when, at the rate on either side of it, this many would have come and none did."""
_SPIKE_DEVIATIONS = 5
_LEVEL_DAYS, _YEAR_DAYS = 28, 364
_SEARCHED_DAYS = 180
"""An older change is not looked for: the running means of the seasonality have caught up with it."""


def closed_slots(values: Reals, per_day: int) -> Flags:
    """For each step of the coming week, or day if there is under a week of history: is it closed?"""
    period = 7 * per_day if len(values) >= 7 * per_day else per_day
    table = fold(values[-_CLOSED_WEEKS * period :], period)
    filled, seen = known(table)
    totals, readings = filled.sum(axis=0), seen.sum(axis=0)
    closed = np.zeros(period, dtype=np.bool_)
    open_slots = np.flatnonzero(totals)
    # Where the open hours are mostly empty too, zeros are just what this series reads.
    if totals.all() or np.count_nonzero(filled) <= 0.6 * readings[open_slots].sum():
        return closed
    rates = totals[open_slots] / readings[open_slots]
    lengths = np.diff(open_slots, append=open_slots[:1] + period) - 1
    for before in np.flatnonzero(lengths):
        stretch = (open_slots[before] + 1 + np.arange(lengths[before])) % period
        rate = (rates[before] + rates[(before + 1) % len(rates)]) / 2
        closed[stretch] = rate * readings[stretch].sum() >= _CLOSED_PATIENTS
    return closed


def without_spikes(roots: Reals, per_day: int, explained: Callable[[Ints], Flags]) -> Reals:
    """Blank each reading that is far above the series, its neighbours and the same time on other days and years.

    `explained` says which of some positions the calendar accounts for.
    """
    sample = np.sort(roots[-4000:])
    sample = sample[: np.searchsorted(sample, np.inf)]
    low, middle, high = sample[(np.array([0.1, 0.5, 0.9]) * (len(sample) - 1)).astype(int)]
    jump = _SPIKE_DEVIATIONS * max((high - low) / 2.56, 0.4)
    suspects = np.flatnonzero(roots > middle + jump)
    if not len(suspects):
        return roots
    neighbours = suspects[:, None] + np.array([-3, -2, -1, 1, 2, 3])
    neighbours = np.where(
        (neighbours < 0) | (neighbours >= len(roots)), 2 * suspects[:, None] - neighbours, neighbours
    )
    halfway = (roots[suspects, None] + middle) / 2
    lone = (roots.take(neighbours, mode="clip") > halfway).sum(axis=1) < 3

    def times_high(*days_away: int) -> Ints:
        others = suspects[:, None] + per_day * np.array([*days_away, *(-days for days in days_away)])
        there = (others >= 0) & (others < len(roots))
        return (there & (roots.take(others, mode="clip") > halfway)).sum(axis=1)

    recurs = times_high(1, 2, 7, 14) >= (2 if len(roots) >= 21 * per_day else 1)
    recurs |= times_high(365, 366) > 0
    recurs |= explained(suspects) & (roots[suspects] < np.sqrt(GREATEST_SURGE) * middle)
    cleaned = roots.copy()
    cleaned[suspects[lone & ~recurs]] = np.nan
    return cleaned


def level_change(levels: Reals, per_day: int) -> tuple[int, float, float] | None:
    """The clearest lasting change in a series without its cycles: its step, and the level before and after."""
    days, seen = known(mean_of_known(fold(levels, per_day), axis=1).astype(float))
    if seen.sum() < 9:
        return None
    read = np.flatnonzero(seen)
    days = days[read]
    daily, weekly = (_deviation(days, lag) for lag in (1, min(7, len(days) // 5)))
    # A series that drifts gets further by chance. The floor is a count's own noise, which a quiet spell hides.
    deviation = max(weekly * np.clip(weekly / daily, 1, 2), 0.35 / np.sqrt(per_day))

    cuts = np.arange(max(6, len(days) - _SEARCHED_DAYS), len(days) - (1 if per_day > 1 else 2))
    starts, ends = np.maximum(cuts - _LEVEL_DAYS, 0), np.minimum(cuts + _LEVEL_DAYS, len(days))
    sums = np.append(0, np.cumsum(days))
    before = (sums[cuts] - sums[starts]) / (cuts - starts)
    change = (sums[ends] - sums[cuts]) / (ends - cuts) - before
    noise = np.sqrt(1 / (ends - cuts) + 1 / (cuts - starts))
    latest = np.clip((len(days) - cuts) // 4, 1, _LEVEL_DAYS)
    today = (sums[-1] - sums[-1 - latest]) / latest
    held = ratio(np.array([days[cuts], days[cuts + 1], today]) - before, change).min(axis=0) > 0.5
    # Days move together, so even a long stretch has to clear two days' deviations.
    clear = held & (np.abs(change) > deviation * (2 + 3 * noise))
    if clear.any() and read[cuts[0]] - read[0] > _YEAR_DAYS - _SEARCHED_DAYS:
        # What also happened a year earlier is the season.
        first, cut, end = (read.searchsorted(read[at] - _YEAR_DAYS) for at in (starts, cuts, ends - 1))
        then = ratio(sums[end + 1] - sums[cut], end + 1 - cut) - ratio(sums[cut] - sums[first], cut - first)
        clear &= ~(ratio(then, change) > 0.5)
    if not clear.any():
        return None
    best = np.argmax(clear * np.abs(change) / noise)
    old, new = before[best], before[best] + change[best]
    day_start = len(levels) - (len(seen) - read[cuts[best]]) * per_day
    near = np.nan_to_num(levels[day_start - per_day : day_start + per_day] - (old + new) / 2)
    step = day_start - per_day + int(np.argmin(np.append(0, np.cumsum(near * np.sign(change[best])))))
    return step, old, new


def moved_to_new_level(roots: Reals, cycles: Reals, per_day: int, step: int, old: float, new: float) -> Reals:
    """The series as if the change had always been there. Its noise is left as it was.

    The cycles grow in proportion, unless the days since the change show that the day has another shape.
    """
    moved = roots.copy()
    moved[:step] += (new / old - 1) * (old + np.nan_to_num(cycles[:step]))
    since = np.arange(len(roots)) >= step
    before = fold(np.where(since, np.nan, moved), per_day)[max(step // per_day - 2 * _LEVEL_DAYS, 0) :]
    differences = fold(np.where(since, moved, np.nan), per_day) - mean_of_known(before)
    differences -= mean_of_known(differences, axis=1)[:, None]
    shape = mean_of_known(differences)
    scatter, seen = known(np.square(differences - shape))
    days = int(seen.sum()) / per_day
    shape = np.nan_to_num(shape)
    noise = scatter.sum() / max(int(seen.sum()) - per_day, 1) * (1 / max(days, 1) + 1 / _LEVEL_DAYS)
    trust = max(0, 1 - 1.5 * noise / (np.square(shape).mean() + 1e-12))
    moved[:step] += trust * np.resize(np.roll(shape, len(roots)), step)
    return moved


def _deviation(days: Reals, lag: int) -> float:
    """A day's standard deviation, from the median change over `lag` days, which one jump does not move."""
    changes = np.sort(np.abs(days[lag:] - days[:-lag])[-365:])
    return float(changes[len(changes) // 2]) / 0.954 + 1e-12

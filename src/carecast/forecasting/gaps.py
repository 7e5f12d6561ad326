"""Times of day that a feed does not read, or no longer reads."""

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.forecasting.cycles import fold, interpolated_cycle, mean_of_known
from carecast.forecasting.steps import History, Reals

_LOOK_BACK_DAYS = 56
"""Enough of a history to tell which hours are never read."""
_SHORT_HOURS = 3
"""A gap up to this long is taken to lie in a straight line between its neighbours."""


def never_read(history: History, numbers: Ints) -> Flags:
    """Which of these steps are in a long stretch that every day, or every week, has had no reading."""
    unread = np.zeros(len(numbers), dtype=np.bool_)
    values = history.values[-_LOOK_BACK_DAYS * history.per_day :]
    shifts = range(_SHORT_HOURS * history.per_day // 24 + 1)
    for period, cycles in ((history.per_day, 7), (7 * history.per_day, 4)):
        missing = np.isnan(fold(values, period))
        never = missing.all(axis=0)
        if never.sum() >= len(shifts) and (~missing).sum() >= 0.8 * cycles * (~never).sum():
            long_starts = np.all([np.roll(never, -shift) for shift in shifts], axis=0)
            in_long = np.any([np.roll(long_starts, shift) for shift in shifts], axis=0)
            unread |= in_long[(numbers - history.end) % period]
    return unread


def fill_recurring_gaps(values: Reals, per_day: int) -> Reals:
    """Fill each gap of under a day that comes three days or three weeks running, from the readings beside it.

    Left empty, that time of day would keep the level at which it was last read while the others move on. This is
    for working out the usual day and week: errors are measured on real readings only.

    >>> day = [5, np.nan, *[7] * 22]
    >>> fill_recurring_gaps(np.array(day * 3), 24)[:3]
    array([5., 6., 7.])
    """
    read = np.flatnonzero(values == values)
    if len(read) in (0, len(values)):
        return values
    # For each step, the length of the gap that it is in.
    gap = np.zeros(len(values), dtype=np.int64)
    gap[read[0] : read[-1]] = np.repeat(np.diff(read) - 1, np.diff(read))
    gap[read] = 0
    within_a_day = (gap > 0) & (gap < per_day)
    recurring = np.zeros_like(within_a_day)
    for period in (per_day, 7 * per_day):
        firsts = np.flatnonzero(within_a_day[: -2 * period])
        firsts = firsts[within_a_day[firsts + period] & within_a_day[firsts + 2 * period]]
        recurring[np.add.outer(firsts, [0, period, 2 * period])] = True
    short = gap <= _SHORT_HOURS * per_day // 24
    filled = values.copy()
    if len(steps := np.flatnonzero(recurring & short)):
        filled[steps] = np.interp(steps, read, values[read])
    if len(steps := np.flatnonzero(recurring & ~short)):
        raised = values + 0.5  # An empty hour has a ratio too.
        shape = np.resize(np.roll(_day_shape(fold(raised, per_day)), len(values)), len(values))
        filled[steps] = np.maximum(shape[steps] * np.interp(steps, read, (raised / shape)[read]) - 0.5, 0)
    return filled


def _day_shape(days: Reals) -> Reals:
    """Each time of day as a multiple of the level of the days on which it was read."""
    shape: Reals = np.ones(days.shape[1])
    for _ in range(5):
        shape = mean_of_known(days / mean_of_known(days / shape, axis=1)[:, None])
    return interpolated_cycle(shape)

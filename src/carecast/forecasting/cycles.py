"""Array work on series that repeat by the day and the week. A gap is NaN throughout."""

import numpy as np

from carecast.arrays import Ints
from carecast.forecasting.steps import Reals


def to_root(values: Reals) -> Reals:
    """Anscombe's scale, on which a count's noise hardly depends on its size."""
    return np.sqrt(values + 0.375)


def from_root(roots: Reals) -> Reals:
    return np.maximum(np.square(np.maximum(roots, 0)) - 0.375, 0)


def fold(values: Reals, period: int) -> Reals:
    """One row a cycle, padded in front so that the last row ends with the last value."""
    padding = np.full(-len(values) % period, np.nan, dtype=values.dtype)
    return np.concatenate([padding, values]).reshape(-1, period)


def known(values: Reals) -> tuple[Reals, Reals]:
    """The values with zero for a gap, and ones where there is no gap."""
    seen = values == values
    return np.where(seen, values, 0), seen.astype(values.dtype)


def mean_of_known(values: Reals, axis: int = 0) -> Reals:
    filled, seen = known(values)
    return ratio(filled.sum(axis), seen.sum(axis))


def ratio(numerator: Reals, denominator: np.ndarray) -> Reals:
    """Division in which 0 / 0 is NaN, without a warning."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return numerator / denominator


def running_sums(table: Reals) -> Reals:
    """Down each column. Read as complex numbers, two columns are summed in the time of one."""
    if table.shape[1] % 2:
        return table.cumsum(axis=0)
    pairs = np.ascontiguousarray(table).view(np.promote_types(table.dtype, np.complex64))
    return pairs.cumsum(axis=0).view(table.dtype)


def decayed_sums(values: Reals, half_life: float) -> Reals:
    """Row i is the sum of rows up to i, each halved for every `half_life` rows of its age.

    Doubling the reach in each pass needs a dozen array operations where the recurrence needs a loop.
    """
    sums = values.copy()
    reach = 1
    while reach < min(len(sums), 10 * half_life):
        sums[reach:] += 0.5 ** (reach / half_life) * sums[:-reach]
        reach *= 2
    return sums


def interpolated_cycle(cycle: Reals) -> Reals:
    """Fill the gaps of one cycle in a straight line between their neighbours, round the clock."""
    gaps = np.isnan(cycle)
    if gaps.all() or not gaps.any():
        return cycle
    slots = np.arange(len(cycle))
    return np.interp(slots, slots[~gaps], cycle[~gaps], period=len(cycle)).astype(cycle.dtype)


def forward_filled(values: Reals) -> Reals:
    """Fill each gap with the value before it, and one at the start with the first value."""
    seen = values == values
    return values[np.maximum.accumulate(np.where(seen, np.arange(len(values)), seen.argmax()))]


def daily_origins(length: int, per_day: int, days: int) -> Ints:
    """The positions of the last reading's time of day on up to `days` earlier days, oldest first."""
    return np.arange(length - 1 - per_day, -1, -per_day)[:days][::-1]


def following(values: Reals, origins: Ints, leads: int) -> Reals:
    """A row for each origin, with the `leads` values after it."""
    padded = np.concatenate([values, np.full(leads, np.nan, dtype=values.dtype)])
    return np.lib.stride_tricks.sliding_window_view(padded, leads)[origins + 1]

"""Readings in steps other than their own: summed if they add up, and otherwise the latest of each step."""

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.forecasting.gaps import never_read
from carecast.forecasting.steps import History, Reals, TimeGrid, Unsuitable, describe_step
from carecast.times import DAY_US, HOUR_US

MOST_MISSING = 0.1
"""The share of a sum's readings that may be interpolated. With more missing, the step is a gap."""


def latest_in_steps(hospital_id: str, wall_us: Ints, values: Reals, grid: TimeGrid) -> History:
    """A last step of several hours is left out until it has been read as late as the others were."""
    if grid.step_us > HOUR_US:
        numbers = grid.number(wall_us)
        into_step_us = wall_us - grid.start_us(numbers + grid.is_long)
        lasts = np.flatnonzero(np.diff(numbers) > 0)
        is_own_step = grid.is_long and len(lasts) == len(numbers) - 1
        if len(lasts) and not is_own_step and into_step_us[-1] <= np.median(into_step_us[lasts]) - HOUR_US:
            finished = slice(lasts[-1] + 1)
            wall_us, values = wall_us[finished], values[finished]
    return History.of(hospital_id, wall_us, values, grid)


def summed_in_steps(
    hospital_id: str, wall_us: Ints, values: Reals, grid: TimeGrid, most_missing: float = MOST_MISSING
) -> History:
    """A step that is unfinished, or lacks too many readings, is a gap. Hours that are never read add nothing.

    >>> hours = np.arange(60) * HOUR_US
    >>> summed_in_steps("a", hours, np.full(60, 2.0), TimeGrid(24 * HOUR_US)).values
    array([48., 48.])
    """
    if grid.is_long:
        return _summed_in_weeks_or_months(hospital_id, wall_us, values, grid, most_missing)
    own = TimeGrid(TimeGrid.of(wall_us).step_us, grid.offset_us)
    parts, remainder = divmod(grid.step_us, own.step_us)
    if remainder:
        raise _indivisible(own.step_us, grid)
    if grid.step_us <= HOUR_US:
        # The hour that a clock change repeats is two steps with one number. The later wins, as it does unsummed.
        last_pass = np.append(wall_us[:-1] < np.minimum.accumulate(wall_us[::-1])[-2::-1], True)
        wall_us, values = wall_us[last_pass], values[last_pass]

    fine = History.of(hospital_id, wall_us, values, own)
    first = fine.first // parts
    numbers = np.arange(first * parts, -(-fine.end // parts) * parts)
    read = np.flatnonzero(fine.values == fine.values)
    is_read = np.isin(numbers, fine.first + read)
    missing = (~is_read & ~never_read(fine, numbers)).reshape(-1, parts)
    between = np.interp(numbers, fine.first + read, fine.values[read], left=np.nan, right=np.nan)
    estimates = np.where(missing, between.reshape(-1, parts), 0).sum(axis=1)
    sums = np.bincount(grid.number(wall_us) - first, values) + (
        estimates.round() if fine.is_count else estimates
    )
    whole = is_read.reshape(-1, parts).any(axis=1) & (missing.mean(axis=1) <= most_missing) & (sums == sums)
    if not whole.any():
        raise Unsuitable(f"it has no {describe_step(grid.step_us)} step with all of its readings")
    start, last = np.flatnonzero(whole)[[0, -1]].tolist()
    finer = fine if grid.per_day == 1 and parts > 1 else None
    sums = np.where(whole, sums, np.nan)[start : last + 1]
    return History(hospital_id, sums, grid, first + start, finer=finer)


def _summed_in_weeks_or_months(
    hospital_id: str, wall_us: Ints, values: Reals, grid: TimeGrid, most_missing: float
) -> History:
    """A step that lacks a day is a gap. The days are kept, since they are what is forecast."""
    if (own_us := TimeGrid.of(wall_us).step_us) == grid.step_us:
        return History.of(hospital_id, wall_us, values, grid)
    if own_us > DAY_US:
        raise _indivisible(own_us, grid)
    daily = summed_in_steps(hospital_id, wall_us, values, TimeGrid.of(wall_us, DAY_US), most_missing)
    first, last = grid.number(np.array([daily.first, daily.end - 1]) * DAY_US).tolist()
    edges = grid.first_days(np.arange(first, last + 2))
    days = np.pad(daily.values, (daily.first - edges[0], edges[-1] - daily.end), constant_values=np.nan)
    days[np.isnan(days) & never_read(daily, np.arange(edges[0], edges[-1]))] = 0
    sums = np.add.reduceat(days, edges[:-1] - edges[0])
    if not len(whole := np.flatnonzero(sums == sums)):
        raise Unsuitable(f"it has no {describe_step(grid.step_us)} step with all of its readings")
    # A last step that is over, but lacks a day, stays as a gap: the forecast starts after the days that were read.
    end = len(sums) - (edges[-1] > daily.end and np.isnan(sums[-1]))
    return History(hospital_id, sums[whole[0] : end], grid, first + int(whole[0]), finer=daily)


def _indivisible(own_us: int, grid: TimeGrid) -> Unsuitable:
    return Unsuitable(
        f"its {describe_step(own_us)} counts do not add up to {describe_step(grid.step_us)} ones"
    )


def counted_in_steps(arrivals: pl.DataFrame, hours: pl.DataFrame, step_us: int) -> pl.DataFrame:
    """A list of arrivals in steps of under an hour, through the `hours` that it is known to cover."""
    key, time = ["hospital_id", "time"], pl.col("time")
    into_hour = pl.DataFrame({"into": pl.Series(range(0, HOUR_US, step_us)).cast(pl.Duration("us"))})
    steps = hours.join(into_hour, how="cross").select("hospital_id", time + pl.col("into"))
    counts = arrivals.group_by("hospital_id", time.dt.truncate(f"{step_us}us")).agg(
        value=pl.len().cast(float)
    )
    steps = steps.filter(time <= arrivals["time"].max()).join(counts, key, how="left")
    return steps.with_columns(pl.col("value").fill_null(0)).sort(key)

"""Between a table's times and a grid's steps. Models need none of this, so their workers load no Polars."""

from datetime import datetime

import numpy as np
import polars as pl

from carecast.forecasting.steps import Grid, Integers
from carecast.times import HOUR_US, time_type, zone_of


def step_starts(grid: Grid, numbers: Integers, timezone: str | None) -> pl.Series:
    """When these steps start. One that a clock change skips starts an hour later."""
    wall = (numbers * grid.step_us + grid.offset_us).astype("datetime64[us]")
    exact, later = (
        pl.Series("time", wall + np.timedelta64(hours, "h")).dt.replace_time_zone(
            timezone, ambiguous="earliest", non_existent="null"
        )
        for hours in (0, 1)
    )
    return exact.fill_null(later)


def steps_from(grid: Grid, start: datetime, timezone: str | None, count: int) -> pl.Series:
    """The starts of `count` steps, from the one that holds `start`.

    Steps of up to an hour are equally far apart in real time, and longer ones keep to the clock.
    """
    given = pl.Series("time", [start], time_type(timezone))
    wall_us = wall_clock_us(given)
    if grid.step_us > HOUR_US:
        return step_starts(grid, grid.number(wall_us) + np.arange(count), timezone)
    first_us = instants_us(given) - wall_us % grid.step_us
    return pl.Series("time", first_us + np.arange(count) * grid.step_us).cast(given.dtype)


def wall_clock_us(times: pl.Series) -> Integers:
    return instants_us(times.dt.replace_time_zone(None) if zone_of(times) else times)


def instants_us(times: pl.Series) -> Integers:
    return times.to_numpy().astype("datetime64[us]", copy=False).view(np.int64)


def instant_us(time: datetime) -> int:
    return int(instants_us(pl.Series([time]))[0])

"""Put readings into equal steps of the local clock.

Habits follow the wall clock, so models see every day with the same number of steps: the hour that a clock
change skips is a gap, and in the hour that it repeats the later reading wins.
"""

from dataclasses import dataclass
from datetime import datetime

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.arrays import Ints
from carecast.errors import InputError
from carecast.times import DAY_US, HOUR_US, MINUTE_US, column_to_us, time_type, wall_clock_us

Floats = NDArray[np.floating]
"""Of either precision: `auto` works in single."""

STEPS_US = MINUTE_US * np.array([5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
_STEP_EDGES_US = np.append(np.sqrt(STEPS_US[:-1] * STEPS_US[1:].astype(float)), 1.5 * DAY_US)


class Unsuitable(InputError):
    """One series cannot be forecast. The others go on."""


@dataclass(frozen=True)
class Grid:
    """Step number n covers the wall clock from `offset_us + n * step_us`."""

    step_us: int
    offset_us: int = 0

    @property
    def per_day(self) -> int:
        return DAY_US // self.step_us

    @classmethod
    def of(cls, wall_us: Ints, step_us: int | None = None) -> "Grid":
        """The grid that sorted readings keep to. Steps of hours start at the hour that they are read at."""
        recent = wall_us[-2000:]
        step_us = step_us or _usual_step_us(np.diff(recent))
        if step_us <= HOUR_US:
            return cls(step_us)
        counts = np.bincount(recent % step_us // HOUR_US)
        return cls(step_us, int(counts.argmax()) * HOUR_US if counts.max() >= 0.95 * len(recent) else 0)

    def number(self, wall_us: Ints) -> Ints:
        return (wall_us - self.offset_us) // self.step_us


@dataclass(frozen=True)
class History:
    """One series on its grid, from its first reading to its last. A gap is NaN."""

    hospital_id: str
    values: Floats
    grid: Grid
    first: int
    """The step number of `values[0]`."""

    @classmethod
    def of(cls, hospital_id: str, wall_us: Ints, values: Floats, grid: Grid) -> "History":
        """From readings in time order. The latest in a step wins."""
        numbers = grid.number(wall_us)
        first = int(numbers.min())
        stepped = np.full(numbers.max() - first + 1, np.nan)
        stepped[numbers - first] = values  # NumPy keeps the last of a repeated index.
        return cls(hospital_id, stepped, grid, first)

    @property
    def per_day(self) -> int:
        return self.grid.per_day

    @property
    def end(self) -> int:
        """The number of the step after the last reading."""
        return self.first + len(self.values)

    @property
    def is_count(self) -> bool:
        return not np.any(self.values[-500:] % 1 > 0)

    def last_days(self, days: int) -> "History":
        values = self.values[-days * self.per_day :]
        values = values[np.isnan(values).argmin() :]
        return History(self.hospital_id, values, self.grid, self.end - len(values))


def step_starts(grid: Grid, numbers: Ints, timezone: str | None) -> pl.Series:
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
    first_us = column_to_us(given) - wall_us % grid.step_us
    return pl.Series("time", first_us + np.arange(count) * grid.step_us).cast(given.dtype)


def parse_step(text: str | None) -> int | None:
    """
    >>> parse_step("6h") // HOUR_US
    6
    """
    names = {f"{us // MINUTE_US}min" if us < HOUR_US else f"{us // HOUR_US}h": us for us in STEPS_US.tolist()}
    names["1d"] = names.pop("24h")
    if text is not None and text not in names:
        raise InputError(f'"{text}" is not a step. Choose from: {", ".join(names)}.')
    return None if text is None else names[text]


def describe_step(step_us: int) -> str:
    if step_us == DAY_US:
        return "daily"
    if step_us >= HOUR_US:
        return "hourly" if step_us == HOUR_US else f"{step_us // HOUR_US}-hourly"
    return f"{step_us // MINUTE_US}-minute"


def _usual_step_us(gaps_us: Ints) -> int:
    """The shortest gap that is common, so that missing readings do not lengthen the step."""
    counts = np.bincount(np.searchsorted(_STEP_EDGES_US, gaps_us[gaps_us > 0]), minlength=len(STEPS_US) + 1)
    if not counts.any():
        raise Unsuitable("it has only one reading")
    if counts[-1] > 4 * counts[:-1].sum():
        raise Unsuitable("its readings are more than a day apart, and the longest step is a day")
    return int(STEPS_US[np.argmax(counts[:-1] >= counts[:-1].max() / 2)])

"""Put readings into equal steps of the local clock.

Habits follow the wall clock, so models see every day with the same number of steps: the hour that a clock
change skips is a gap, and in the hour that it repeats the later reading wins.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.arrays import Ints
from carecast.errors import InputError
from carecast.times import DAY_US, HOUR_US, MINUTE_US, column_to_us, time_type, wall_clock_us

Reals = NDArray[np.floating]
"""Floats of either precision: `auto` works in single."""

WEEK_US = 7 * DAY_US
MONTH_US = 2_629_800 * 1_000_000
"""A mean month. As a step it stands for the months of the calendar."""
STEPS_US = MINUTE_US * np.array([5, 10, 15, 20, 30, 60, 120, 180, 240, 360, 480, 720, 1440])
_STEP_EDGES_US = np.append(np.sqrt(STEPS_US[:-1] * STEPS_US[1:].astype(float)), 1.5 * DAY_US)
_MONDAY_US = 4 * DAY_US
_FIRST_DAY = date(1970, 1, 1)


class Unsuitable(InputError):
    """One series cannot be forecast. The others go on."""


@dataclass(frozen=True)
class TimeGrid:
    """Step number n covers the wall clock from `offset_us + n * step_us`."""

    step_us: int
    offset_us: int = 0

    @property
    def per_day(self) -> int:
        """Zero for weeks and months."""
        return DAY_US // self.step_us

    @property
    def is_long(self) -> bool:
        return self.step_us > DAY_US

    @classmethod
    def of(cls, wall_us: Ints, step_us: int | None = None) -> "TimeGrid":
        """The grid that sorted readings keep to. Steps of hours start at the hour that they are read at."""
        recent = wall_us[-2000:]
        step_us = step_us or _usual_step_us(np.diff(recent))
        if step_us <= HOUR_US:
            return cls(step_us)
        if step_us > DAY_US:
            return cls(step_us, _long_offset_us(recent, step_us))
        counts = np.bincount(recent % step_us // HOUR_US)
        return cls(step_us, int(counts.argmax()) * HOUR_US if counts.max() >= 0.95 * len(recent) else 0)

    def number(self, wall_us: Ints) -> Ints:
        if self.step_us == MONTH_US:
            return (
                (wall_us - self.offset_us).astype("datetime64[us]").astype("datetime64[M]").astype(np.int64)
            )
        return (wall_us - self.offset_us) // self.step_us

    def start_us(self, numbers: Ints) -> Ints:
        if self.step_us == MONTH_US:
            return numbers.astype("datetime64[M]").astype("datetime64[us]").astype(np.int64) + self.offset_us
        return numbers * self.step_us + self.offset_us

    def first_days(self, numbers: Ints) -> Ints:
        """The day, from 1970, on which each step starts. A month is the calendar's, whichever day it is dated."""
        if self.step_us == MONTH_US:
            return TimeGrid(MONTH_US).start_us(numbers - (self.offset_us < 0)) // DAY_US
        return self.start_us(numbers) // DAY_US


class HospitalReadings(NamedTuple):
    """In time order."""

    instant_us: Ints
    wall_us: Ints
    values: Reals

    def part(self, rows: slice) -> "HospitalReadings":
        return HospitalReadings(self.instant_us[rows], self.wall_us[rows], self.values[rows])


class Covariate(NamedTuple):
    """Its known values, past and coming."""

    wall_us: Ints
    values: Reals


@dataclass(frozen=True)
class History:
    """One series on its grid, from its first reading to its last. A gap is NaN."""

    hospital_id: str
    values: Reals
    grid: TimeGrid
    first: int
    """The step number of `values[0]`."""
    adds_up: bool | None = None
    """None if the metric is not known."""
    finer: "History | None" = None
    """The shorter steps that these are the sums of."""
    covariates: Mapping[str, Covariate] = field(default_factory=dict)
    site: str | None = None
    """The hospital, where the series is one part of it and so has another id."""
    posted: HospitalReadings | None = None
    """A posted wait's readings at their own times."""

    @classmethod
    def of(cls, hospital_id: str, wall_us: Ints, values: Reals, grid: TimeGrid) -> "History":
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

    def divided(self, factors: Reals) -> "History":
        return replace(self, values=self.values / factors)

    def last_days(self, days: int) -> "History":
        values = self.values[-days * self.per_day :]
        values = values[np.isnan(values).argmin() :]
        return History(self.hospital_id, values, self.grid, self.end - len(values))


def step_starts(grid: TimeGrid, numbers: Ints, timezone: str | None) -> pl.Series:
    """When these steps start. One that a clock change skips starts an hour later."""
    wall = grid.start_us(numbers).astype("datetime64[us]")
    if timezone is None:
        return pl.Series("time", wall)
    exact, later = (
        pl.Series("time", wall + np.timedelta64(hours, "h")).dt.replace_time_zone(
            timezone, ambiguous="earliest", non_existent="null"
        )
        for hours in (0, 1)
    )
    return exact.fill_null(later)


def steps_from(grid: TimeGrid, start: datetime, timezone: str | None, count: int) -> pl.Series:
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
    names |= {"1d": names.pop("24h"), "1w": WEEK_US, "1mo": MONTH_US}
    if text is not None and text not in names:
        raise InputError(f'"{text}" is not a step. Choose from: {", ".join(names)}.')
    return None if text is None else names[text]


def describe_step(step_us: int) -> str:
    if step_us >= DAY_US:
        return {DAY_US: "daily", WEEK_US: "weekly", MONTH_US: "monthly"}[step_us]
    if step_us >= HOUR_US:
        return "hourly" if step_us == HOUR_US else f"{step_us // HOUR_US}-hourly"
    return f"{step_us // MINUTE_US}-minute"


def day_number(day: date) -> int:
    """Days since 1970."""
    return day.toordinal() - _FIRST_DAY.toordinal()


def date_of(day: int) -> date:
    return _FIRST_DAY + timedelta(days=day)


def _long_offset_us(wall_us: Ints, step_us: int) -> int:
    """Weeks and months keep the day that they are dated. Made of shorter steps, they start on Monday or the 1st."""
    days = np.unique(wall_us // DAY_US)
    if len(days) > 1 and np.median(np.diff(days)) < 0.75 * step_us / DAY_US:
        return _MONDAY_US if step_us == WEEK_US else 0
    if step_us == WEEK_US:
        return int(np.bincount(days % 7).argmax()) * DAY_US
    dates = days.astype("datetime64[D]")
    if ((dates + 1).astype("datetime64[M]") == dates + 1).all():
        return -DAY_US
    return min(int((dates - dates.astype("datetime64[M]")).astype(int).min()), 27) * DAY_US


def _usual_step_us(gaps_us: Ints) -> int:
    """The shortest gap that is common, so that missing readings do not lengthen the step."""
    counts = np.bincount(np.searchsorted(_STEP_EDGES_US, gaps_us[gaps_us > 0]), minlength=len(STEPS_US) + 1)
    if not counts.any():
        raise Unsuitable("it has only one reading")
    if counts[-1] > 4 * counts[:-1].sum():
        days = gaps_us[gaps_us > 0] / DAY_US
        for step_us, shortest, longest in ((WEEK_US, 5.5, 8.5), (MONTH_US, 26, 34)):
            if np.mean((days > shortest) & (days < longest)) >= 0.5:
                return step_us
        raise Unsuitable("its readings are over a day apart, and neither weekly nor monthly")
    return int(STEPS_US[np.argmax(counts[:-1] >= counts[:-1].max() / 2)])

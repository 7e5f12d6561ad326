"""Shifts: as people write them, by the clock, and as minutes from the start of a plan."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, time, timedelta
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from carecast.arrays import Floats, Ints
from carecast.errors import InputError, Option, Private
from carecast.tabular.week import DAY_MIN, EVERY_DAY, clock_minutes, weekdays_named
from carecast.times import MINUTE_US, as_times, to_us


@dataclass(frozen=True)
class RosterPeriod:
    """Whole days of the local clock, from an hour mark. A roster for it repeats."""

    start: datetime
    """Plain clock time."""
    days: int
    timezone: str | None = None

    def instant(self, clock: datetime) -> datetime:
        if self.timezone and not clock.tzinfo:
            clock = clock.replace(tzinfo=ZoneInfo(self.timezone))
        return clock.astimezone(UTC) if clock.tzinfo else clock

    def minute(self, clock: datetime) -> float:
        """Real minutes since the start, so a night on which the clocks change is an hour shorter or longer."""
        return (self.instant(clock) - self.instant(self.start)) / timedelta(minutes=1)

    def a_period_on(self, minute: float, periods: int = 1) -> float:
        """The minute that has the same time by the clock, one period later or, with -1, earlier."""
        clock = self.instant(self.start) + timedelta(minutes=minute)
        clock = clock.astimezone(ZoneInfo(self.timezone)) if self.timezone else clock
        return self.minute(clock + timedelta(days=periods * self.days))

    @property
    def hours(self) -> int:
        return round(self.minute(self.start + timedelta(days=self.days)) / 60)

    def times(self, minutes: Floats) -> pl.Series:
        micros = to_us(self.instant(self.start)) + np.round(minutes * MINUTE_US).astype(np.int64)
        return as_times(pl.Series("time", micros), self.timezone)

    def hour_starts(self) -> pl.Series:
        return self.times(np.arange(0, self.hours * 60, 60, dtype=float))


class Duties(NamedTuple):
    """One entry for each doctor's shift, by start. All start within the `period_hours` after which they repeat."""

    start: Floats
    last_call: Floats
    """From then on the doctor takes no new patient."""
    period_hours: int


class WeeklyShift(NamedTuple):
    start_min: float
    """From midnight."""
    length_min: float
    doctors: int
    weekdays: Sequence[int] = EVERY_DAY
    """Those on which it starts. Monday is 0."""

    def within(self, period: RosterPeriod) -> Iterator[tuple[float, float, int]]:
        """The start, end and doctors of each time that it starts in the period."""
        midnight = datetime.combine(period.start.date(), time())
        for day in range(period.days + 1):
            start = midnight + timedelta(days=day, minutes=self.start_min)
            if start.weekday() in self.weekdays and 0 <= (start - period.start).days < period.days:
                end = start + timedelta(minutes=self.length_min)
                yield period.minute(start), period.minute(end), self.doctors


@dataclass(frozen=True)
class Roster:
    """Distinct shifts by start, in minutes from the start of a period."""

    start: Floats
    end: Floats
    doctors: Ints
    period: RosterPeriod | None = None
    """Without one, the clocks never change."""

    @classmethod
    def of(cls, shifts: Iterable[tuple[float, float, int]], period: RosterPeriod | None = None) -> Self:
        counted: Counter[tuple[float, float]] = Counter()
        for start, end, doctors in shifts:
            counted[start, end] += doctors
        rows = [
            (*times, doctors) for times, doctors in sorted(counted.items()) if doctors and times[1] > times[0]
        ]
        starts, ends, counts = np.array(rows, float).reshape(-1, 3).T.copy()
        return cls(starts, ends, counts.astype(np.int64), period)

    @classmethod
    def weekly(cls, shifts: Iterable[WeeklyShift], period: RosterPeriod) -> Self:
        return cls.of((each for shift in shifts for each in shift.within(period)), period)

    @classmethod
    def from_table(cls, table: pl.DataFrame, period: RosterPeriod) -> Self:
        """The shifts that start in the period, from what `read_roster` gives."""
        if "weekdays" in table.columns:
            rows = table.select(WeeklyShift._fields).iter_rows()
            return cls.weekly((WeeklyShift(*row) for row in rows), period)
        dated = table.select("start", "end", "doctors").iter_rows()
        shifts = ((period.minute(start), period.minute(end), doctors) for start, end, doctors in dated)
        length_min = period.hours * 60
        return cls.of((shift for shift in shifts if 0 <= shift[0] < length_min), period)

    def __iter__(self) -> Iterator[tuple[float, float, int]]:
        return zip(self.start.tolist(), self.end.tolist(), self.doctors.tolist(), strict=True)

    @property
    def doctor_hours(self) -> float:
        return float((self.end - self.start) @ self.doctors / 60)

    @property
    def usual_length_min(self) -> float:
        return float(np.quantile(np.repeat(self.end - self.start, self.doctors), 0.5, method="lower"))

    @property
    def covers_until(self) -> Floats:
        """As `end`. But what runs past the period covers its first hours, so is as long as they are by the clock."""
        until = self.end.copy()
        if self.period:
            length_min = self.period.hours * 60
            for over in np.flatnonzero(until > length_min):
                until[over] = length_min + self.period.a_period_on(until[over], -1)
        return until

    def duties(self, period_hours: int, wind_down_min: float) -> Duties:
        start, last_call = (
            np.repeat(each, self.doctors) for each in (self.start, self.covers_until - wind_down_min)
        )
        return Duties(start, last_call, period_hours)

    def by_minute(self, period_hours: int, wind_down_min: float = 0) -> Ints:
        """The doctors who take patients in each minute. What runs past the end covers the first minutes."""
        length = period_hours * 60
        steps = np.zeros(3 * length, np.int64)
        np.add.at(steps, self.start.round().astype(int), self.doctors)
        np.add.at(
            steps,
            np.maximum(self.covers_until - wind_down_min, self.start).round().astype(int),
            -self.doctors,
        )
        return steps.cumsum().reshape(3, length).sum(axis=0)

    def on_duty(self, period_hours: int) -> Floats:
        """In each hour, on average."""
        return self.by_minute(period_hours).reshape(-1, 60).mean(axis=1)

    def frame(self, period: RosterPeriod) -> pl.DataFrame:
        times = {"start": period.times(self.start), "end": period.times(self.end)}
        return pl.DataFrame({**times, "doctors": self.doctors})

    def changed(self, change: WeeklyShift, period: RosterPeriod) -> "Roster":
        """With more doctors, or fewer. One is taken from the shortest shift that holds all of the hours."""
        shifts, length_min = list(self), period.hours * 60
        for start, end, doctors in change.within(period):
            if doctors > 0:
                shifts.append((start, end, doctors))
            for _ in range(-doctors):
                holding = [
                    (last - first, first, last, gone, back)
                    for gone, back in ((start, end), (period.a_period_on(start), period.a_period_on(end)))
                    for first, last, _count in Roster.of(shifts)
                    if first <= gone and back <= last
                ]
                if not holding:
                    first_time, last_time = period.times(np.array([start, end]))
                    raise InputError(
                        f"Too few doctors work all of {first_time:%a %d %b %H:%M} to {last_time:%H:%M} to take "
                        f"{-doctors} away. Name hours that lie within one shift."
                    )
                _, first, last, gone, back = min(holding)
                shifts += [(first, last, -1), (first, gone, 1)]
                if back >= length_min:
                    back, last = period.a_period_on(back, -1), period.a_period_on(last, -1)
                shifts.append((back, last, 1))
        return Roster.of(shifts, period)


_CLOCK = r"\d[\d:.h]*(?:\s*[ap]m)?"
_CHANGE = re.compile(
    rf"(?P<doctors>[-+]\d{{1,3}})\s+(?P<days>\D*?)\s*(?:from\s+)?(?P<start>{_CLOCK})(?:\s*(?:-|to)\s*(?P<end>{_CLOCK}))?"
)


def parse_change(text: str, usual_length_min: float) -> WeeklyShift:
    """
    >>> parse_change("+1 from 16:00", 480)[:3], parse_change("-2 Sat,Sun 22:00-02:00", 480)
    ((960, 480, 1), WeeklyShift(start_min=1320, length_min=240, doctors=-2, weekdays=(5, 6)))
    """
    if found := _CHANGE.fullmatch(re.sub("[–−]", "-", str(text)).strip().lower()):
        start, weekdays = clock_minutes(found["start"]), weekdays_named(found["days"] or "daily")
        end = clock_minutes(found["end"]) if found["end"] else (start or 0) + usual_length_min
        if start is not None and end is not None and weekdays:
            return WeeklyShift(
                start % DAY_MIN, (end - start) % DAY_MIN or DAY_MIN, int(found["doctors"]), weekdays
            )
    raise InputError(
        Private(f'"{text}"', "That"),
        " is not a change. Write the doctors to add or take away, perhaps days, and the hours, as in ",
        Option("changes", "+1 16:00-24:00"),
        ' or "-1 Sat,Sun 08:00-16:00".',
    )


def name_hours(times: pl.Series, dates: bool = True) -> str:
    """Hours in a few words: by the clock if they are many, and otherwise each with its day.

    >>> name_hours(pl.Series([datetime(2025, 3, day, hour) for day in (3, 4) for hour in (0, 1, 9, 23)]))
    '09:00 to 10:00 and 23:00 to 02:00'
    """
    if len(times) <= 3:
        return " and ".join(times.dt.strftime("%a %d %b %H:%M" if dates else "%a %H:%M"))
    hours = set(times.dt.hour())
    spans = []
    for first in sorted(hour for hour in hours if (hour - 1) % 24 not in hours):
        length = next(length for length in range(25) if (first + length) % 24 not in hours)
        spans.append(f"{first:02}:00 to {(first + length) % 24:02}:00")
    return " and ".join(spans) or "all hours of the day"

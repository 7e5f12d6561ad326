"""The staffing page's form. It holds what was typed, so that a mistake can be shown and put right."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Self
from urllib.parse import urlencode

import polars as pl
from starlette.datastructures import QueryParams

from carecast.errors import InputError
from carecast.staffing.roster import Roster, RosterPeriod, WeeklyShift
from carecast.staffing.rules import Care, PriorityTarget, ShiftRules
from carecast.tabular.week import DAY_MIN, DAY_NAMES, clock_minutes, clock_of_minutes

MOST_SHIFTS, MOST_DOCTORS = 12, 60


class Field(NamedTuple):
    label: str
    default: int
    least: int
    most: int


FIELDS = {
    "minutes": Field("Doctor’s minutes a patient", 30, 1, 240),
    "share": Field("Target: % seen in time", 80, 5, 99),
    "within": Field("In time means within (min)", 60, 0, 720),
    "wind_down": Field("Wind-down: last minutes with no new patient", 0, 0, 240),
    "more": Field("Arrivals, % above usual", 0, -50, 100),
}


class Row(NamedTuple):
    start: str
    end: str
    doctors: tuple[str, ...] = ("0",) * 7
    """From Monday."""

    def times(self) -> tuple[int, int]:
        """The start and the length, in minutes."""
        start, end = clock_minutes(self.start), clock_minutes(self.end)
        if start is None or end is None:
            raise InputError("Give each shift a start and an end, such as 16:00. Clear both to remove it.")
        if (length := (end - start) % DAY_MIN or DAY_MIN) < 60:
            raise InputError("A shift must last an hour or more.")
        return start % DAY_MIN, length

    def counts(self) -> list[int]:
        typed = [text.strip() or "0" for text in self.doctors]
        if not all(len(text) < 4 and text.isdecimal() and int(text) <= MOST_DOCTORS for text in typed):
            raise InputError(f"The doctors on a shift must be a whole number from 0 to {MOST_DOCTORS}.")
        return list(map(int, typed))


_FIRST_ROWS = (Row("07:00", "15:00"), Row("15:00", "23:00"), Row("23:00", "07:00"))


@dataclass(frozen=True)
class WeekForm:
    typed: dict[str, str]
    rows: tuple[Row, ...]
    kept: str
    """The rows that edits are compared with, as a query of their own."""
    action: str

    @classmethod
    def of(cls, query: QueryParams) -> Self:
        """An empty query asks for a suggestion, on three plain shifts."""
        typed = {name: query.get(name, str(field.default)) for name, field in FIELDS.items()}
        if "start" not in query:
            return cls(typed, _FIRST_ROWS, "", "suggest")
        return cls(typed, _rows_of(query), query.get("kept", ""), query.get("do", ""))

    def number(self, name: str) -> float:
        field = FIELDS[name]
        try:
            if field.least <= (value := float(self.typed[name])) <= field.most:
                return value
        except ValueError:
            pass
        raise InputError(f"“{field.label}” must be a number from {field.least} to {field.most}.")

    def care(self) -> Care:
        everyone = PriorityTarget(
            "", 1, self.number("minutes"), self.number("within"), self.number("share") / 100
        )
        return Care((everyone,), wind_down_min=self.number("wind_down"))

    def rules(self) -> ShiftRules:
        """Only the shifts that are listed."""
        kinds = {row.times() for row in self._checked_rows()}
        return ShiftRules(only=sorted(kinds))

    def roster(self, period: RosterPeriod) -> Roster:
        return Roster.weekly(self._shifts(), period)

    def table(self) -> pl.DataFrame:
        rows = [
            (DAY_NAMES[days[0]], clock_of_minutes(start), clock_of_minutes(start + length), doctors)
            for start, length, doctors, days in sorted(
                self._shifts(), key=lambda shift: (shift.weekdays, shift)
            )
        ]
        return pl.DataFrame(rows, schema=["day", "start", "end", "doctors"], orient="row")

    def showing(self, roster: Roster) -> Self:
        """With this roster's doctors, which is for a week from a Monday's start."""
        doctors = {(round(start), round(end - start)): count for start, end, count in roster}
        if max(doctors.values()) > MOST_DOCTORS:
            raise InputError(
                f"The target takes over {MOST_DOCTORS} doctors on a shift, which is this page’s limit."
            )
        rows = []
        for row in self.rows:
            start, length = row.times()
            counts = tuple(str(doctors.pop((day * DAY_MIN + start, length), 0)) for day in range(7))
            rows.append(row._replace(doctors=counts))
        return replace(self, rows=tuple(rows))

    def keeping(self) -> Self:
        return replace(self, kept=self._rows_query())

    def as_kept(self) -> Self:
        return replace(self, rows=_rows_of(QueryParams(self.kept)))

    @property
    def is_changed(self) -> bool:
        return sorted(self._shifts()) != sorted(self.as_kept()._shifts())

    @property
    def has_room(self) -> bool:
        return len(self.rows) < MOST_SHIFTS

    @property
    def query(self) -> str:
        return f"{self._rows_query()}&{urlencode({**self.typed, 'kept': self.kept})}"

    def _rows_query(self) -> str:
        cells = [{"start": row.start, "end": row.end, "n": row.doctors} for row in self.rows]
        return "&".join(urlencode(each, doseq=True, safe=":") for each in cells)

    def _checked_rows(self) -> tuple[Row, ...]:
        if not 1 <= len(self.rows) <= MOST_SHIFTS:
            raise InputError(f"List from 1 to {MOST_SHIFTS} shifts.")
        return self.rows

    def _shifts(self) -> list[WeeklyShift]:
        read = [(row.times(), row.counts()) for row in self._checked_rows()]
        return [WeeklyShift(*times, n, (day,)) for times, counts in read for day, n in enumerate(counts) if n]


def _rows_of(query: QueryParams) -> tuple[Row, ...]:
    """A row with neither time has been removed, or is the spare one."""
    counts = query.getlist("n") + ["0"] * 7 * (MOST_SHIFTS + 1)
    times = list(zip(query.getlist("start"), query.getlist("end"), strict=False))[: MOST_SHIFTS + 1]
    return tuple(Row(*pair, tuple(counts[7 * at : 7 * at + 7])) for at, pair in enumerate(times) if any(pair))

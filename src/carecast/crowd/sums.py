"""What is left of a day once it is over: sums, which name no device. A later batch needs these and few of its stays.

A stay is summed in the day that it closes. If a later stay unmasks it, it is taken off in the day that that one closes.
So a day's sums rest only on pings from before its end.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.crowd import ping_gaps, settled
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.regulars import NEVER
from carecast.crowd.rules import SILENCE_S

CELL_SUMS = pl.Schema({"day_s": pl.Int64, "cell": pl.Int32, "visits": pl.Float64, "raggedness": pl.Float64})
STAY_SUMS = pl.Schema({"day_s": pl.Int64, "hospital": pl.Int32, "stays": pl.Float64})
CORRECTIONS = pl.Schema(
    {"day_s": pl.Int64, "cell": pl.Int32} | dict.fromkeys(settled.CORRECTIONS, pl.Float64)
)
_SETTLED_KEY = {"day_s": pl.Int64, "mark_s": pl.Int64, "hospital": pl.Int32}
SETTLED_SUMS = pl.Schema(_SETTLED_KEY | dict.fromkeys(settled.COLUMNS, pl.Float64))
CHANCES = pl.Schema({"day_s": pl.Int64} | dict.fromkeys(("factors", "seen", "missed"), pl.List(pl.Float32)))

_DECIMALS = 8
"""Far below those of a count, and above what the order of additions can change."""


class DaySums(NamedTuple):
    """`day_s` is the local midnight at which a day begins."""

    cells: pl.DataFrame = CELL_SUMS.to_frame()
    """The visits that the corrections are learned from."""
    stays: pl.DataFrame = STAY_SUMS.to_frame()
    corrections: pl.DataFrame = CORRECTIONS.to_frame()
    settled: pl.DataFrame = SETTLED_SUMS.to_frame()
    """What the day adds to each settled count."""
    chances: pl.DataFrame = CHANCES.to_frame()
    """What the live count learned as the day began."""

    def by_cell(self, calendar: MarkCalendar) -> list[Floats]:
        """[day, cell]: the visits, and their raggedness."""
        return _by_day(self.cells, calendar, ping_gaps.CELLS)

    def correction_tables(self, calendar: MarkCalendar) -> Floats:
        """[correction, day, cell]"""
        return np.stack(_by_day(self.corrections, calendar, ping_gaps.CELLS))

    def by_hospital(self, calendar: MarkCalendar, hospitals: int) -> Floats:
        """[day, hospital]: the stays."""
        return _by_day(self.stays, calendar, hospitals)[0]

    def by_mark(self, calendar: MarkCalendar, marks: range, hospitals: int) -> list[Floats]:
        """[mark, hospital] for each of the settled columns."""
        start_s, end_s = calendar.marks_s[[marks.start, marks.stop]]
        own = self.settled.filter(pl.col("mark_s").is_between(start_s, end_s, "left"))
        mark_s, hospital, *columns = (column.to_numpy() for column in own.drop("day_s"))
        mark = calendar.mark_from(mark_s)
        return [settled.totals(mark, hospital, column, marks, hospitals).clip(min=0) for column in columns]


def _by_day(rows: pl.DataFrame, calendar: MarkCalendar, width: int) -> list[Floats]:
    day_s, place, *columns = (c.to_numpy() for c in rows.filter(pl.col("day_s") >= calendar.midnights_s[0]))
    days = range(len(calendar.midnights_s))
    return [settled.totals(calendar.day_of(day_s), place, column, days, width) for column in columns]


def as_rows(schema: pl.Schema, calendar: MarkCalendar, *by_day: Floats) -> pl.DataFrame:
    """The places of some [day, place] arrays where any has a value."""
    day, place = np.nonzero(np.any(by_day, axis=0))
    values = [array[day, place].round(_DECIMALS) for array in by_day]
    return pl.DataFrame([calendar.midnights_s[day], place, *values], schema, orient="col")


@dataclass(frozen=True)
class SettledSums:
    rows: pl.DataFrame
    """`SETTLED_SUMS`, with one row for each day, mark and hospital."""

    @classmethod
    def of(cls, stays: pl.DataFrame, calendar: MarkCalendar, from_s: int) -> Self:
        """What these stays, with their corrections, add to the days from the midnight `from_s` on."""
        parts = []
        for end, sign in (("last_s", 1), ("revoked_at_s", -1)):
            own = stays.filter(pl.col(end).is_between(from_s - SILENCE_S, NEVER, "left"))
            day_s = calendar.midnights_s[calendar.day_of(own[end].to_numpy() + SILENCE_S)]
            shares = {
                name: sign * pl.col("weight") * settled.chance_present(hours)
                for name, hours in settled.COLUMNS.items()
            }
            attendance = settled.attendance(own.with_columns(day_s=day_s), calendar, "day_s")
            parts.append(attendance.lazy().select(*_SETTLED_KEY, **shares))
        return cls(pl.concat(parts).group_by(*_SETTLED_KEY).sum().collect())

    def __add__(self, other: Self) -> Self:
        return type(self)(pl.concat([self.rows, other.rows]).group_by(*_SETTLED_KEY).sum())

    def rounded(self) -> pl.DataFrame:
        """In one order, and without the rows that come to nothing."""
        values = pl.col(list(settled.COLUMNS))
        rows = self.rows.with_columns(values.round(_DECIMALS) + 0.0)
        return rows.filter(pl.any_horizontal(values != 0)).sort(*_SETTLED_KEY)

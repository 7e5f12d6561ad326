"""What is left of a day once it is over: sums, which name no device. A later batch needs these and few of its stays.

A stay is summed in the day that it closes. If a later stay unmasks it, it is taken off in the day that that one closes.
So a day's sums rest only on pings from before its end.
"""

from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.crowd import ping_gaps, settled
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.regulars import NEVER
from carecast.crowd.rules import SILENCE_S

CELL_SUMS = pl.Schema({"day_s": pl.Int64, "cell": pl.Int32, "visits": pl.Float64, "raggedness": pl.Float64})
STAY_SUMS = pl.Schema({"day_s": pl.Int64, "hospital": pl.Int32, "stays": pl.Float64})
SETTLED_SUMS = pl.Schema(
    {"day_s": pl.Int64, "mark_s": pl.Int64, "hospital": pl.Int32} | dict.fromkeys(settled.COLUMNS, pl.Float64)
)
CHANCES = pl.Schema({"day_s": pl.Int64} | dict.fromkeys(("factors", "seen", "missed"), pl.List(pl.Float32)))

_DECIMALS = 8
"""Far below those of a count, and above what the order of additions can change."""


class DaySums(NamedTuple):
    """`day_s` is the local midnight at which a day begins."""

    cells: pl.DataFrame = CELL_SUMS.to_frame()
    """The visits that the corrections are learned from."""
    stays: pl.DataFrame = STAY_SUMS.to_frame()
    settled: pl.DataFrame = SETTLED_SUMS.to_frame()
    """What the day adds to each settled count."""
    chances: pl.DataFrame = CHANCES.to_frame()
    """What the live count learned as the day began."""

    def by_cell(self, calendar: MarkCalendar) -> list[Floats]:
        """[day, cell]: the visits, and their raggedness."""
        return _by_day(self.cells, calendar, ping_gaps.CELLS)

    def by_hospital(self, calendar: MarkCalendar, hospitals: int) -> Floats:
        """[day, hospital]: the stays."""
        return _by_day(self.stays, calendar, hospitals)[0]

    def by_mark(self, calendar: MarkCalendar, marks: range, hospitals: int) -> list[Floats]:
        """[mark, hospital] for each of the settled columns."""
        mark = calendar.mark_from(self.settled["mark_s"].to_numpy())
        own = (mark >= marks.start) & (mark < marks.stop)
        hospital, *columns = (self.settled[name].to_numpy()[own] for name in ("hospital", *settled.COLUMNS))
        return [settled.totals(mark[own], hospital, column, marks, hospitals) for column in columns]


def _by_day(rows: pl.DataFrame, calendar: MarkCalendar, width: int) -> list[Floats]:
    day_s, place, *columns = (c.to_numpy() for c in rows.filter(pl.col("day_s") >= calendar.midnights_s[0]))
    days = range(len(calendar.midnights_s))
    return [settled.totals(calendar.day_of(day_s), place, column, days, width) for column in columns]


def as_rows(schema: pl.Schema, calendar: MarkCalendar, *by_day: Floats) -> pl.DataFrame:
    """The places of some [day, place] arrays where the first has anything."""
    day, place = np.nonzero(by_day[0])
    values = [array[day, place].round(_DECIMALS) for array in by_day]
    return pl.DataFrame([calendar.midnights_s[day], place, *values], schema, orient="col")


def settled_rows(attendance: pl.DataFrame, calendar: MarkCalendar, start_s: int, end_s: int) -> pl.DataFrame:
    """One shard's `SETTLED_SUMS` for the days from `start_s` up to `end_s`."""
    unmasked = attendance.filter(pl.col("revoked_at_s") != NEVER)
    parts = []
    for rows, last, sign in ((attendance, "last_s", 1), (unmasked, "revoked_at_s", -1)):
        rows = rows.filter((pl.col(last) + SILENCE_S).is_between(start_s, end_s, "left"))
        day_s = calendar.midnights_s[calendar.day_of(rows[last].to_numpy() + SILENCE_S)]
        parts.append(rows.select(pl.Series("day_s", day_s), "mark_s", "hospital", **settled.shares(sign)))
    return added(parts)


def added(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """`SETTLED_SUMS`, with one row for each day, mark and hospital."""
    key = ["day_s", "mark_s", "hospital"]
    return pl.concat(parts).group_by(key).agg(pl.all().sum().round(_DECIMALS) + 0.0).sort(key)

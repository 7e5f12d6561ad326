"""When the feed was alive: its valid rows, counted by quarter hour."""

import time

import polars as pl

QUARTER_US = 900_000_000
EARLIEST_US = 946_684_800_000_000
LATEST_US = 4_102_444_800_000_000
"""A ping is from the years 2000 to 2099."""

QUARTERS = pl.Schema(dict.fromkeys(("quarter", "rows", "first", "last"), pl.Int64))
"""`first` and `last` are the earliest and latest times in the quarter, in microseconds."""

_DAY = 96


def quarters_of(micros: pl.Series) -> pl.DataFrame:
    moment = pl.col("time")
    by_quarter = micros.to_frame("time").group_by(quarter=moment // QUARTER_US)
    return by_quarter.agg(rows=pl.len().cast(pl.Int64), first=moment.min(), last=moment.max())


def merged(parts: list[pl.DataFrame]) -> pl.DataFrame:
    rows = pl.concat([pl.DataFrame(schema=QUARTERS), *parts]).group_by("quarter")
    return rows.agg(pl.col("rows").sum(), pl.col("first").min(), pl.col("last").max()).sort("quarter")


def without_strays(quarters: pl.DataFrame) -> pl.DataFrame:
    """Drop a few rows at either end that lie far from the rest, as from a phone whose clock is wrong.

    The longer the silence that cuts them off, the more rows may go: 0.5% beyond a week, a tenth beyond a year,
    and a third where they are over a day beyond the rest and have not happened yet.
    """
    gap = pl.col("quarter").diff()
    before = pl.col("rows").cum_sum().shift(1) / pl.col("rows").sum()
    few = pl.when(gap > 365 * _DAY).then(0.1).when(gap > 7 * _DAY).then(0.005).otherwise(0.0)
    future = (gap > _DAY) & (pl.col("quarter") > time.time() // 900 + _DAY)
    start, end = quarters.select(
        start=pl.col("quarter").filter(before <= few).max(),
        end=pl.col("quarter").filter((1 - before <= few) | (future & (before >= 2 / 3))).min(),
    ).row(0)
    return quarters.filter(pl.col("quarter").is_between(start or 0, end or LATEST_US, closed="left"))

"""The settled count: each outpatient from first ping to last, with soft ends, standing for those who went unseen."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.crowd import detection, ping_gaps
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.rules import OVER_HOURS, SILENCE_S, CountingRules
from carecast.crowd.stays import REACH_S
from carecast.ragged import ranges
from carecast.times import HOUR_S

LEARNING_DAYS = 7
"""How far back the count looks to learn how phones and patients behave."""

LEAST_CONFIDENCE = 0.4
"""Someone on the very border has a mean confidence of a half."""

CORRECTIONS = detection.DetectionCorrection._fields

COLUMNS = {"outpatients": 0} | {f"over_{hours}h": hours for hours in OVER_HOURS}
"""The settled columns of the counts, with the hours that a stay must have lasted to be in each."""

CLOSES_AT_S = pl.col("last_s") + SILENCE_S
"""After this, no ping can extend a stay."""


def looks_like_a_visit(rules: CountingRules) -> pl.Expr:
    """For stays and partial stays alike, on what was known at their last ping."""
    long_enough = pl.col("last_s") - pl.col("first_s") > rules.min_stay_s
    return (
        long_enough
        & (pl.col("confidence") >= LEAST_CONFIDENCE)
        & (pl.col("last_s") < pl.col("listed_from_s"))
    )


def _visits(
    stays: pl.DataFrame, calendar: MarkCalendar, rules: CountingRules
) -> tuple[NDArray[np.intp], NDArray[np.intp], NDArray[np.intp]]:
    """The rows that look like visits, with the day that each closes in and its cell."""
    rows = np.flatnonzero(stays.select(looks_like_a_visit(rules)).to_series().to_numpy())
    visits = stays.select("wakings", span_s=pl.col("last_s") - pl.col("first_s"), closes_at_s=CLOSES_AT_S)[
        rows
    ]
    wakings, span_s, closes_at_s = (column.to_numpy() for column in visits)
    return (
        rows,
        calendar.day_of(closes_at_s),
        ping_gaps.cell_of(span_s, wakings, rules.min_stay_s, rules.max_stay_s),
    )


def tally(
    stays: pl.DataFrame,
    calendar: MarkCalendar,
    complete: NDArray[np.bool_],
    rules: CountingRules,
    now_s: int,
    hospitals: int,
) -> list[NDArray[np.float64]]:
    """By the day of closing. [day, cell]: the visits to learn from, the sum of their raggedness, and all the
    visits. [day, hospital]: all the stays.
    """
    rows, day, cell = _visits(stays, calendar, rules)
    visits = stays.select("first_s", "last_s", "raggedness", "past", closes_at_s=CLOSES_AT_S)[rows]
    # An outage would pass for a slow phone.
    outages = np.cumsum(~complete)
    unbroken = np.equal(
        *(outages[calendar.mark_from(visits[end].to_numpy())] for end in ("first_s", "last_s"))
    )
    teaches = unbroken & ((visits["past"] == 0) & (visits["closes_at_s"] < now_s)).to_numpy()
    measures = teaches, teaches * visits["raggedness"].to_numpy(), np.ones(len(rows))
    days, closed = range(len(calendar.midnights_s)), calendar.day_of(stays["last_s"].to_numpy() + SILENCE_S)
    every = totals(closed, stays["hospital"].to_numpy(), np.ones(len(stays)), days, hospitals)
    return [*(totals(day, cell, of, days, ping_gaps.CELLS) for of in measures), every]


def fit_corrections(
    counts: NDArray[np.float64], raggedness: NDArray[np.float64], days: NDArray[np.intp], rules: CountingRules
) -> NDArray[np.float64]:
    """[correction, day, cell] for these `days`, from the `tally` of every hospital's stays.

    A stay's correction is learned from the week of stays that ends on the day that it closes, and so is final once
    that day is over.
    """
    tables = np.zeros((len(CORRECTIONS), *counts.shape))
    for day in days:
        week = slice(max(day + 1 - LEARNING_DAYS, 0), day + 1)
        tables[:, day] = detection.fit_correction(
            counts[week].sum(axis=0), raggedness[week].sum(axis=0), rules
        )
    return tables


def with_corrections(
    stays: pl.DataFrame, tables: NDArray[np.float64], calendar: MarkCalendar, rules: CountingRules
) -> pl.DataFrame:
    """A stay that is no visit has a belief of 0."""
    rows, day, cell = _visits(stays, calendar, rules)
    filled = np.zeros((len(CORRECTIONS), len(stays)), np.float32)
    filled[:, rows] = tables[:, day, cell]
    return stays.with_columns(**dict(zip(CORRECTIONS, filled, strict=True)))


def chance_present(hours: int = 0) -> pl.Expr:
    """That a stay is real, and at `mark_s` has lasted over `hours` and not yet ended."""
    early_s = (pl.col("first_s") - pl.col("mark_s") + hours * HOUR_S).clip(lower_bound=0)
    late_s = (pl.col("mark_s") - pl.col("last_s")).clip(lower_bound=0)
    return (
        pl.col("belief") * (-(early_s + late_s) / pl.col("end_s").clip(lower_bound=1).cast(pl.Float64)).exp()
    )


def attendance(stays: pl.DataFrame, calendar: MarkCalendar, *columns: str) -> pl.DataFrame:
    """A row for each visit and each `mark` at which it may have been going on, with these further `columns`."""
    visits = stays.select("hospital", "first_s", "last_s", *CORRECTIONS, *columns).filter(
        pl.col("belief") > 0
    )
    reach_s = np.minimum(6 * visits["end_s"].to_numpy(), REACH_S).astype(np.int64)
    first = calendar.mark_from(visits["first_s"].to_numpy() - reach_s)
    counts = calendar.mark_from(visits["last_s"].to_numpy() + reach_s) - first
    visit = np.repeat(np.arange(len(visits)), counts)
    mark = ranges(first, counts)
    return visits[visit].with_columns(mark=mark, mark_s=calendar.marks_s[mark])


def totals(
    mark: np.ndarray, hospital: np.ndarray, values: np.ndarray, marks: range, hospitals: int
) -> NDArray[np.float64]:
    """[mark, hospital]: the sum of `values`, all of which are at one of `marks`."""
    sums = np.bincount((mark - marks.start) * hospitals + hospital, values, minlength=len(marks) * hospitals)
    return sums.reshape(len(marks), hospitals).astype(np.float64)

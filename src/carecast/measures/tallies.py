"""A visit log boiled down to what the measures need. It holds no visit, so it can be kept for good."""

from collections.abc import Callable, Sequence
from datetime import timedelta
from typing import NamedTuple

import polars as pl

from carecast.measures.coverage import NEARBY_DAYS, covered_days
from carecast.measures.durations import END
from carecast.measures.standard import INTERVALS, SPLITS, WHOLE, period_of
from carecast.times import column_to_ms, wall_clock_us
from carecast.visits.unclosed import LONGEST_OPEN_MS

_WAIT, _STAY, _BOARDING, _OUTCOME = map(pl.col, ("wait_min", "stay_min", "boarding_min", "outcome"))
_STARTED, _DECIDED = pl.col("started_at").is_not_null(), pl.col("decided_at").is_not_null()
_ENDED = END.is_not_null()
_OVER = _ENDED | _OUTCOME.is_not_null() | pl.col("long_ago")
_UNEXPLAINED = ~_STARTED & _ENDED & _OUTCOME.is_null() & ~_DECIDED

_TESTS = {
    "gone": _STAY.is_not_null(),
    "breaches": _STAY > 4 * 60,
    "stays_over_12h": _STAY > 12 * 60,
    "seen": _WAIT.is_not_null(),
    "walked_out": ~_STARTED & (_OUTCOME == "left"),
    "gone_unexplained": _UNEXPLAINED,
    "admissions": (_OUTCOME == "admitted").fill_null(_DECIDED),
    "boarded": _BOARDING.is_not_null(),
    "boarding_over_12h": _BOARDING > 12 * 60,
    # The rest tell how well the log is filled in.
    "open": ~_ENDED & ~pl.col("long_ago"),
    "finished": _OVER,
    "started": _STARTED,
    "started_and_gone": _STARTED & _STAY.is_not_null(),
    "past_waiting": _STARTED | _OVER,
    "outcomes": _OUTCOME.is_not_null(),
    "decisions": _DECIDED,
    "left_times": pl.col("left_at").is_not_null(),
    "faulty": (_STARTED & _WAIT.is_null()) | (_ENDED & _STAY.is_null()),
}
COUNTS = ("visits", *_TESTS)
DAY_FLAGS = ("whole", "shows_leaving")
QUANTILES = {
    "wait_median_min": _WAIT.median(),
    "wait_p90_min": _WAIT.quantile(0.9, "linear"),
    "boarding_median_min": _BOARDING.median(),
}


class Tallies(NamedTuple):
    """`split` is "all", "priority" or "service", and `label` is then the priority or the service."""

    days: pl.DataFrame
    """`hospital_id, day, split, label` and the `COUNTS`, which add up to any period. A row about all has `DAY_FLAGS`:
    whether the log has the `whole` day, and whether it `shows_leaving` unseen around then."""
    quantiles: pl.DataFrame
    """`hospital_id, step, period, split, label`, the `visits` that they are of, and the `QUANTILES`."""
    hours: pl.DataFrame
    """`hospital_id, day, hour` of arrival, with how many have `gone`, and the four-hour `breaches` among them."""

    def each(self, change: Callable[[pl.DataFrame], pl.DataFrame]) -> "Tallies":
        return Tallies(*map(change, self))


def tally(visits: pl.DataFrame, steps: Sequence[str] = INTERVALS, splits: Sequence[str] = SPLITS) -> Tallies:
    """`visits` are those of `durations`."""
    arrived = pl.col("arrived_at")
    long_ago = arrived.max().over("hospital_id") - arrived > timedelta(milliseconds=LONGEST_OPEN_MS)
    rows = (
        visits.lazy()
        .with_columns(pl.col("hospital_id", *splits).cast(pl.Categorical))  # Quicker to group by.
        .with_columns(long_ago=long_ago)
        .select("hospital_id", "day", *splits, _WAIT, _BOARDING, arrived, **_TESTS)
        .with_columns(period_of(pl.col("day"), step).alias(step) for step in steps)
        .collect()
    )

    def grouped(rows: pl.DataFrame, split: str, key: pl.Expr, *values: pl.Expr) -> pl.DataFrame:
        found = rows.group_by("hospital_id", key, *[split] * (split != WHOLE)).agg(values)
        label = pl.lit(None) if split == WHOLE else pl.col(split)
        return found.with_columns(split=pl.lit(split), label=label.cast(pl.String)).drop(split, strict=False)

    count = pl.len().alias("visits")
    kinds = rows.group_by("hospital_id", "day", *splits).agg(count, pl.col(*_TESTS).sum())
    days = pl.concat(grouped(kinds, split, pl.col("day"), pl.col(COUNTS).sum()) for split in (WHOLE, *splits))
    each = [value.alias(name) for name, value in QUANTILES.items()]
    quantiles = pl.concat(
        grouped(rows, split, pl.col(step).alias("period"), count, *each).with_columns(step=pl.lit(step))
        for step in steps
        for split in (WHOLE, *splits)
    )
    hours = rows.group_by("hospital_id", "day", hour=arrived.dt.hour()).agg(pl.col("gone", "breaches").sum())
    found = Tallies(days, quantiles, hours.filter(pl.col("gone") > 0)).each(
        lambda frame: frame.cast({pl.UInt32: pl.Int64, pl.Int8: pl.Int64}).cast({"hospital_id": pl.String})
    )
    return found._replace(days=_with_flags(found.days, rows))


def _with_flags(days: pl.DataFrame, visits: pl.DataFrame) -> pl.DataFrame:
    """A day that the log covers has a row even if nobody came."""
    covered = [pl.DataFrame(schema={"hospital_id": pl.String, "day": pl.Date})]
    for (hospital,), own in visits.select("hospital_id", "arrived_at").group_by("hospital_id"):
        times = own["arrived_at"].sort()
        found = pl.Series(covered_days(column_to_ms(times), wall_clock_us(times) // 1000)).cast(pl.Date)
        covered.append(pl.DataFrame({"hospital_id": hospital, "day": found}))
    whole = pl.concat(covered).with_columns(split=pl.lit(WHOLE), whole=True)
    leaving = pl.sum_horizontal("walked_out", "gone_unexplained", "left_times") > 0
    sign, day = pl.when(leaving).then("day"), pl.col("day")
    apart = pl.min_horizontal(day - sign.forward_fill(), sign.backward_fill() - day)
    sites = (
        days.filter(split=WHOLE)
        .join(whole, on=["hospital_id", "day", "split"], how="full", coalesce=True)
        .sort("hospital_id", "day")
        .with_columns(pl.col(COUNTS).fill_null(0))
        .with_columns(shows_leaving=apart.over("hospital_id") <= timedelta(NEARBY_DAYS))
        .with_columns(pl.col(DAY_FLAGS).fill_null(False))
    )
    return pl.concat([sites, days.filter(pl.col("split") != WHOLE)], how="diagonal")

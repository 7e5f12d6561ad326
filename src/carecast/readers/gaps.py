"""The usual step between a table's times, and how many steps have no row."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl


@dataclass
class Gaps:
    step: timedelta
    missing: int
    """Steps with no row, between each series' own first and last."""
    expected: int
    longest: timedelta
    longest_from: datetime | None


def gaps_of(rows: pl.DataFrame, step: timedelta | None = None) -> Gaps | None:
    """`rows` has hospital_id and time. The step is the commonest one unless given; None if there is none."""
    second = pl.col("time").dt.epoch("s")
    rows = rows.select("hospital_id", "time").drop_nulls().unique().sort("hospital_id", "time")
    if step is None:
        steps = rows.select(second.diff().over("hospital_id")).to_series().drop_nulls()
        if steps.is_empty():
            return None
        # A feed that is polled every 15 minutes is read some seconds early or late.
        steps = steps.zip_with(steps < 120, (steps + 30) // 60 * 60)
        step = timedelta(seconds=max(1, steps.mode().sort()[0]))
        # Rounding lets a step run a little long or short, as a day does when the clock changes.
        skipped = (second.diff() / step.total_seconds()).round() - 1
    else:
        skipped = (second // int(step.total_seconds())).diff() - 1
    holes = rows.select(
        start=pl.col("time").shift(1), skipped=skipped.over("hospital_id").fill_null(0).cast(pl.Int64)
    ).filter(pl.col("skipped") >= 0)
    missing = int(holes["skipped"].sum())
    start, longest = holes.row(holes["skipped"].arg_max() or 0)
    return Gaps(step, missing, holes.height + missing, step * longest, start if longest else None)

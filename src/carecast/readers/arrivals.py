"""A list of arrival times as hourly counts."""

import polars as pl

from carecast.tabular.report import Harmless, Report
from carecast.times import HOUR_US

SILENT_DAYS = 7
SILENT_ARRIVALS = 50
"""A stretch with no arrivals is a hole in the log, not a run of zeros, once it is longer than `SILENT_DAYS`
and would usually hold this many. A closed weekend or a tiny clinic's quiet week stays zero."""


def distinct_arrivals(rows: pl.DataFrame, report: Report) -> pl.DataFrame:
    """The `hospital_id` and `time` of `rows`, less those that repeat another's `visit_id` and time."""
    repeated = pl.col("visit_id").is_not_null() & ~pl.struct(pl.all()).is_first_distinct()
    distinct = rows.filter(~repeated) if rows["visit_id"].count() else rows
    report.reject(Harmless("a repeat of another row's visit id and time"), rows.height - distinct.height)
    report.note(f"Each row was taken as one arrival: {distinct.height:,} were counted into hours.")
    return distinct.drop("visit_id")


def hourly_counts(arrivals: pl.DataFrame, report: Report) -> pl.DataFrame:
    """A series from the `hospital_id` and `time` of each arrival."""
    time_type = arrivals.schema["time"]
    # Hours are counted from the first local hour mark, which in some zones is half past in UTC.
    origin = arrivals.select(pl.col("time").min().dt.truncate("1h").dt.epoch("us")).item()
    counts = arrivals.group_by("hospital_id", hour=(pl.col("time").dt.epoch("us") - origin) // HOUR_US).agg(
        value=pl.len().cast(pl.Float64)
    )
    last = counts["hour"].max()
    hour = pl.col("hour")
    edges = counts.select("hospital_id").unique().with_columns(hour=pl.lit(-1, pl.Int64), value=None)
    gaps = pl.concat([counts, edges], how="vertical_relaxed").sort("hospital_id", "hour")
    gaps = gaps.with_columns(until=hour.shift(-1).over("hospital_id").fill_null(last + 1))  # type: ignore[operator]
    length = pl.col("until") - hour - 1
    short = length <= 24 * SILENT_DAYS
    rate = (pl.col("value").sum() / (length.filter(short).sum() + pl.col("value").count())).over(
        "hospital_id"
    )
    gaps = gaps.with_columns(silent=~short & (length * rate > SILENT_ARRIVALS))
    if silent_hours := gaps.filter("silent").select(length.sum()).item():
        report.note(
            f"{silent_hours:,} hours lie in stretches of over {SILENT_DAYS} days with no arrivals. "
            "They are taken as missing, not as zero."
        )
    zeros = (
        gaps.filter(~pl.col("silent"), length > 0)
        .select("hospital_id", hour=pl.int_ranges(hour + 1, "until"), value=0.0)
        .explode("hour")
    )
    time = (hour * HOUR_US + origin).cast(time_type)
    hours = pl.concat([counts, zeros]).sort("hospital_id", "hour")
    return hours.select("hospital_id", time.alias("time"), "value")

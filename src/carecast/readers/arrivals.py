"""A list of arrival times as hourly counts."""

import polars as pl

from carecast.tabular.report import Report
from carecast.times import HOUR_US

SILENT_DAYS = 7
SILENT_ARRIVALS = 50
"""A stretch with no arrivals is a hole in the log, not a run of zeros, once it is longer than `SILENT_DAYS`
and would usually hold this many. A closed weekend or a tiny clinic's quiet week stays zero."""


def hourly_counts(arrivals: pl.DataFrame, report: Report) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The counts, and the arrivals counted. `arrivals` has hospital_id, time and visit_id, which may be null."""
    repeated = pl.col("visit_id").is_not_null() & ~pl.struct(pl.all()).is_first_distinct()
    distinct = arrivals.filter(~repeated) if arrivals["visit_id"].count() else arrivals
    report.reject("a repeat of another row's visit id and time", arrivals.height - distinct.height)
    report.note(f"Each row was taken as one arrival: {distinct.height:,} were counted into hours.")
    time_type = arrivals.schema["time"]
    # Hours are counted from the first local hour mark, which in some zones is half past in UTC.
    origin = distinct.select(pl.col("time").min().dt.truncate("1h").dt.epoch("us")).item()
    counts = distinct.group_by("hospital_id", hour=(pl.col("time").dt.epoch("us") - origin) // HOUR_US).agg(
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
    return hours.select("hospital_id", time.alias("time"), "value"), distinct.drop("visit_id")

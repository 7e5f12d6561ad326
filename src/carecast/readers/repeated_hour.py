"""Series in local time whose files each hold one pass of the hour that repeats in autumn.

Such a file is read as the first pass. If that is already taken by other readings, it is the second.
"""

import polars as pl

from carecast.tabular.report import Report
from carecast.tabular.zones import AMBIGUOUS_HOUR, ClockChange

_TIME_S = pl.col("time").dt.epoch("s")


def free_pass_s(
    change: ClockChange, rows: pl.DataFrame, earlier: pl.DataFrame, values: list[str]
) -> int | None:
    """The shift to the first pass in which `rows` contradict none of `earlier`, or None if there is none.

    Both have `hospital_id`, `time` and `values`. A list of arrivals has no values: only its times are compared.
    """
    if not rows.filter(change.in_second_pass(_TIME_S)).is_empty():
        return 0
    own, earlier = (each.select("hospital_id", *values, time_s=_TIME_S) for each in (rows, earlier))
    time_s = pl.col("time_s")
    own = own.filter(change.in_first_pass(time_s))
    spans = own.group_by("hospital_id").agg(first_s=time_s.min(), last_s=time_s.max())
    for shift_s in (0, change.back_s):
        known = earlier.with_columns(time_s - shift_s).join(spans, on="hospital_id")
        known = known.filter(time_s.is_between("first_s", "last_s"))
        if known.join(own, on=own.columns, how="anti", nulls_equal=True).is_empty():
            return shift_s
    return None


def shifted(rows: pl.DataFrame, change: ClockChange, shift_s: int | None, report: Report) -> pl.DataFrame:
    """Move the rows in the first pass by `shift_s`. If that is None, leave them out."""
    first_pass = change.in_first_pass(_TIME_S)
    if shift_s is None:
        report.reject(AMBIGUOUS_HOUR, rows.filter(first_pass).height)
        return rows.filter(~first_pass)
    return rows.with_columns(pl.col("time") + pl.duration(seconds=first_pass * shift_s))


def without_empty_passes(hours: pl.DataFrame, changes: set[ClockChange]) -> pl.DataFrame:
    """Drop a pass of the repeated hour that has no arrivals at any hospital, since they may be in the other pass."""
    for change in changes:
        for inside in (change.in_first_pass(_TIME_S), change.in_second_pass(_TIME_S)):
            hours = hours.filter(~inside | (pl.col("value").filter(inside).sum() > 0))
    return hours

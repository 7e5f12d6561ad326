"""The tables that the layers pass to each other.

Ids are text. A time is zone-aware where a zone is known, and otherwise plain clock time.
"""

import polars as pl

from carecast.times import time_type

COUNT_VALUES = ("outpatients", "outpatients_live", "over_2h", "over_4h", "over_6h")
QUEUE_TIMES = ("ordered_at", "scheduled_at", "arrived_at", "started_at", "ended_at", "left_at")
VISIT_TIMES = (*QUEUE_TIMES, "triaged_at", "decided_at")


def series_schema(timezone: str | None) -> pl.Schema:
    """Readings at their own times. What is missing has no row."""
    return pl.Schema({"hospital_id": pl.String(), "time": time_type(timezone), "value": pl.Float64()})


def visits_schema(timezone: str | None) -> pl.Schema:
    """Every column is there, and null where the log lacks it. Only `hospital_id` is never null."""
    labels = [(name, pl.String()) for name in ("visit_id", "hospital_id", "service", "priority")]
    times = [(name, time_type(timezone)) for name in VISIT_TIMES]
    return pl.Schema([*labels, *times, ("outcome", pl.String()), ("features", pl.String())])


def counts_schema(timezone: str | None) -> pl.Schema:
    """One row for each hospital and hour mark. Values are null where the feed was silent."""
    values = [(name, pl.Float64()) for name in COUNT_VALUES]
    return pl.Schema([("hospital_id", pl.String()), ("time", time_type(timezone)), *values])


PART_MARK = " \N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} "
"""Between the hospital and each label, in the id of a series that is one part of a hospital."""

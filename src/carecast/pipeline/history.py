"""What a workspace knew of each hospital at a given time, whatever the source."""

from datetime import UTC, datetime, timedelta
from typing import ClassVar

import msgspec
import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tables import Metric, counts_schema, series_schema

COUNTS = Dataset("counts", counts_schema("UTC"), timedelta(weeks=1))

UNSETTLED = timedelta(hours=24)
"""A settled count is incomplete until its stays have ended, so the live count stands in for this long."""


class PingSpan(msgspec.Struct, frozen=True):
    """The pings that a workspace has taken, in epoch seconds."""

    record: ClassVar[str] = "presence/span"

    first_s: int
    last_s: int
    closed_before_s: int


def published(metric: Metric) -> Dataset:
    """Ingested series, with each reading at its own time."""
    return Dataset(f"published/{metric}", series_schema("UTC"), timedelta(weeks=4))


def derived(metric: Metric) -> Dataset:
    """Hourly series worked out from the visit log."""
    return Dataset(f"derived/{metric}", series_schema("UTC"), timedelta(weeks=4))


def history(session: Session, metric: Metric, now: datetime, since: datetime | None = None) -> pl.DataFrame:
    """The readings of `metric` from `since` up to and including `now`, by hospital and time.

    Where a hospital has both, a published reading wins over the visit log's for its hour.
    """
    end = now.astimezone(UTC) + timedelta(microseconds=1)
    if metric == "outpatients":
        counts = session.table(COUNTS).read(since, end)
        # In a replay, pings from after `now` have since revised the settled counts.
        replay = (session.table(COUNTS).latest() or now) > now
        unsettled = timedelta(days=session.workspace.settings(CountingRules).window_days * replay) + UNSETTLED
        recent = pl.col("time") > pl.col("time").max() - unsettled
        value = pl.coalesce(pl.when(recent).then("outpatients_live"), "outpatients")
        readings = counts.select("hospital_id", "time", value=value).drop_nulls()
    else:
        readings = session.table(published(metric)).read(since, end)
        from_visits = session.table(derived(metric)).read(since, end)
        if metric == "arrivals":  # An hour's arrivals are known only once it is over.
            from_visits = from_visits.filter(pl.col("time").dt.epoch("s") + 3600 <= now.timestamp())
        if from_visits.height:
            hours = readings.with_columns(pl.col("time").dt.truncate("1h"))
            readings = pl.concat([readings, from_visits.join(hours, on=["hospital_id", "time"], how="anti")])
    # Several times faster than one sort by a text key and a time.
    grouped = readings.group_by("hospital_id").agg(pl.all().sort_by("time")).sort("hospital_id")
    return grouped.explode("time", "value")

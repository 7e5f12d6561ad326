"""What a workspace knew of each hospital at a given time, whatever the source."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from typing import ClassVar, NamedTuple

import msgspec
import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.metrics import Metric
from carecast.pipeline.retention import TICK
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tables import counts_schema, series_schema

COUNTS = Dataset("counts", counts_schema("UTC"), timedelta(weeks=1))

UNSETTLED = timedelta(hours=24)
"""A settled count is incomplete until its stays have ended, so the live count stands in for this long."""


class PingSpan(msgspec.Struct, frozen=True):
    """The pings that a workspace has taken, in epoch seconds."""

    record: ClassVar[str] = "presence/span"

    first_s: int
    last_s: int
    closed_before_s: int


class Extent(NamedTuple):
    readings: int
    first: datetime
    last: datetime
    hospital_ids: set[str]


def published(metric: Metric) -> Dataset:
    """Ingested series, with each reading at its own time."""
    return Dataset(f"published/{metric}", series_schema("UTC"), timedelta(weeks=4))


def derived(metric: Metric) -> Dataset:
    """Hourly series worked out from the visit log."""
    return Dataset(f"derived/{metric}", series_schema("UTC"), timedelta(weeks=4))


def retired_ids(session: Session) -> list[str]:
    return [hospital.id for hospital in session.hospitals if hospital.retired]


def history(
    session: Session,
    metric: Metric,
    now: datetime,
    since: datetime | None = None,
    without: Sequence[str] = (),
) -> pl.DataFrame:
    """The readings of `metric` from `since` up to and including `now`, by hospital and time.

    Where a hospital has both, a published reading wins over the visit log's for its hour. `without` lists
    hospitals to leave out.
    """
    wanted = ~pl.col("hospital_id").is_in(without) if without else None
    readings = _readings(session, metric, now, since, now.astimezone(UTC) + TICK, wanted)
    # Several times faster than one sort by a text key and a time.
    grouped = readings.group_by("hospital_id").agg(pl.all().sort_by("time")).sort("hospital_id")
    return grouped.explode("time", "value")


def by_hour(readings: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """Of a `history`, one row for each hospital and hour: its latest reading, or all its arrivals."""
    hours, key = readings.with_columns(pl.col("time").dt.truncate("1h")), pl.col("hospital_id", "time")
    if metric == "arrivals":
        return hours.group_by(key, maintain_order=True).sum()
    return hours.filter(pl.any_horizontal(key.ne_missing(key.shift(-1))))


def extent(session: Session, metric: Metric, now: datetime) -> Extent | None:
    """Of the readings up to `now`, if there are any. Half a year is held at a time."""
    datasets = [COUNTS] if metric == "outpatients" else [published(metric), derived(metric)]
    end, count, times = now.astimezone(UTC) + TICK, 0, []
    ids: set[str] = set()
    while latest := [found for own in datasets if (found := session.table(own).latest(end - TICK))]:
        start = (max(latest) - timedelta(weeks=26)).replace(minute=0, second=0, microsecond=0).astimezone(UTC)
        if (readings := _readings(session, metric, now, start, end)).height:
            count += readings.height
            times.append(readings.select(first=pl.col("time").min(), last=pl.col("time").max()).row(0))
            ids.update(readings["hospital_id"].rle().struct.field("value").unique())
        end = start
    return Extent(count, times[-1][0], times[0][1], ids) if count else None


def _readings(
    session: Session,
    metric: Metric,
    now: datetime,
    since: datetime | None,
    end: datetime,
    wanted: pl.Expr | None = None,
) -> pl.DataFrame:
    if metric == "outpatients":
        counts = session.table(COUNTS).read(since, end, wanted)
        # In a replay, pings from after `now` have since revised the settled counts.
        replay = (session.table(COUNTS).latest() or now) > now
        unsettled = timedelta(days=session.workspace.settings(CountingRules).window_days * replay) + UNSETTLED
        recent = pl.col("time") > pl.col("time").max() - unsettled
        value = pl.coalesce(pl.when(recent).then("outpatients_live"), "outpatients")
        readings = counts.select("hospital_id", "time", value=value).drop_nulls()
    else:
        readings = session.table(published(metric)).read(since, end, wanted)
        from_visits = session.table(derived(metric)).read(since, end, wanted)
        if metric == "arrivals":  # An hour's arrivals are known only once it is over.
            from_visits = from_visits.filter(pl.col("time").dt.epoch("s") + 3600 <= now.timestamp())
        if from_visits.height:
            hours = readings.with_columns(pl.col("time").dt.truncate("1h"))
            readings = pl.concat([readings, from_visits.join(hours, on=["hospital_id", "time"], how="anti")])
    return readings

"""What a workspace knew of each hospital at a given time, whatever the source."""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.metrics import METRICS, Metric
from carecast.series.hourly import hour_of
from carecast.series.tables import counts_table, readings_table
from carecast.store.store import Session
from carecast.times import HOUR_S, TICK

UNSETTLED = timedelta(hours=24)
"""A settled count is incomplete until its stays have ended, so the live count stands in for this long."""

_KEY = ["hospital_id", "time"]


def history(
    session: Session,
    metric: Metric,
    now: datetime,
    since: datetime | None = None,
    only: list[str] | None = None,
) -> pl.DataFrame:
    """The readings of `metric` from `since` up to and including `now`, by hospital and time, believed or not.

    They have `hospital_id, time, value, derived`, and a wait also has `low` and `high`. A derived one was counted
    from visits or pings. Where a hospital has both, a published reading wins over the visit log's for its hour.
    """
    end, measure = now.astimezone(UTC) + TICK, METRICS[metric]
    if not measure.ingested:
        return _phones(session, now, since, only)
    columns = [*_KEY, "value", *(() if measure.counts_people else ("low", "high"))]
    published = readings_table(session, metric, "published", only).read(since, end, columns)
    from_visits = readings_table(session, metric, "visits", only).read(since, end, columns)
    published, from_visits = published.with_columns(derived=False), from_visits.with_columns(derived=True)
    if from_visits.is_empty():
        return published
    if measure.adds_up:  # An hour's sum is known only once it is over.
        from_visits = from_visits.filter(pl.col("time").dt.epoch("s") + HOUR_S <= now.timestamp())
    hours = published.with_columns(hour_of(published["time"]))
    return pl.concat([published, from_visits.join(hours, on=_KEY, how="anti")]).sort(_KEY)


def extent(session: Session, metric: Metric, now: datetime, only: list[str] | None) -> pl.DataFrame:
    """For each hospital with readings up to `now`, how many `rows` are stored, and their `first` and `last` time."""
    tables = [counts_table(session, only)]
    if METRICS[metric].ingested:
        tables = [
            readings_table(session, metric, "published", only),
            readings_table(session, metric, "visits", only),
        ]
    found = pl.concat(table.extents(now.astimezone(UTC) + TICK) for table in tables)
    return found.group_by("hospital_id").agg(
        pl.col("rows").sum(), pl.col("first").min(), pl.col("last").max()
    )


def coming_times(session: Session, now: datetime) -> list[datetime]:
    """After `now`, the history is the same until the first of these, when a stored reading becomes known."""
    after = now.astimezone(UTC) + TICK
    found = list(counts_table(session).summary(after, by="hospital_id")["first"].bottom_k(1))
    for metric, measure in METRICS.items():
        found += readings_table(session, metric, "published").summary(after, by="metric")["first"].to_list()
        lag = timedelta(hours=measure.adds_up)
        found += (
            readings_table(session, metric, "visits").summary(after - lag, by="metric")["first"] + lag
        ).to_list()
    return found


def _phones(session: Session, now: datetime, since: datetime | None, only: list[str] | None) -> pl.DataFrame:
    stored = counts_table(session, only).read(since, columns=[*_KEY, "outpatients", "outpatients_live"])
    counts = stored.filter(pl.col("time").dt.epoch("s") <= now.timestamp())
    # In a replay, pings from after `now` have since revised the settled counts.
    replay = counts.height < stored.height
    unsettled = timedelta(days=session.store.settings(CountingRules).window_days * replay) + UNSETTLED
    recent = pl.col("time") > pl.col("time").max() - unsettled
    value = pl.coalesce(pl.when(recent).then("outpatients_live"), "outpatients")
    return counts.select(*_KEY, value=value, derived=True).drop_nulls()

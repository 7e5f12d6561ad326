"""Drop the visits that have been kept long enough."""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.errors import plural
from carecast.inputs.ledger import INGESTS, next_id
from carecast.inputs.visits.tables import (
    ERASED_WEEKS,
    EXPIRED_BEFORE,
    MIGRATED_AT,
    TABLES,
    VISITS,
    note_change,
)
from carecast.series.retention import GRACE, Retention
from carecast.store.store import Session
from carecast.times import DAY_MS, TICK, WEEK_MS, from_ms, to_ms

_STRAYS = 5
"""So many visits with a wrong date do not make all the others seem old."""
_WEEK = timedelta(weeks=1)


def expire_visits(session: Session, now: datetime) -> int:
    """Drop the visits that are `visits_days` older than the latest one by `now`. Returns how many.

    A week stays whole while any of its visits was stored lately. The hourly series stay for good.
    """
    if (edge := _expiry_edge(session, now)) is None:
        return 0
    weeks = _weeks_before(session, edge)
    held = pl.col("free_at") > datetime.now(UTC)
    if (going := weeks.filter(~held)).is_empty():
        return 0
    kept = weeks.filter(held)["week"].to_list()
    for start, end in zip([None, *(week + _WEEK for week in kept)], [*kept, edge], strict=True):
        for table in TABLES:
            session.table(table).delete(start, end)
    expired, reached = int(going["visits"].sum()), going["week"][-1] + _WEEK
    note_change(session, -expired)
    session.save_record(EXPIRED_BEFORE, max(reached, session.record(EXPIRED_BEFORE, datetime) or reached))
    session.save_record(ERASED_WEEKS, [*(session.record(ERASED_WEEKS, list[datetime]) or []), *going["week"]])
    return expired


def expiry_notice(session: Session, ingest: int | None = None) -> list[str]:
    """A warning of the visits that are too old to stay and, before the first ever goes, of those that soon will be.

    An `ingest` that is under way is warned only if it stored such visits itself.
    """
    now, days = datetime.now(UTC), session.store.settings(Retention).visits_days
    remedy = (
        "Their hourly series stay. To keep the visits, raise retention.visits_days in the settings first."
    )
    if edge := _expiry_edge(session, now):
        if ingest and not session.table(VISITS, ingest=ingest).count(end=edge):
            return []
        weeks = _weeks_before(session, edge)
        first = weeks["free_at"].min()
        assert isinstance(first, datetime)
        when = (
            f"from {first.astimezone(session.store.zone):%Y-%m-%d}" if first > now else "from the next update"
        )
        return [
            f"{plural(int(weeks['visits'].sum()), 'visit')} from before {edge:%Y-%m-%d} will be erased {when}, "
            f"as over {days:,} days older than the newest. {remedy}"
        ]
    if not (ingest or session.record(EXPIRED_BEFORE, datetime)) and (
        edge := _expiry_edge(session, now, GRACE.days)
    ):
        return [
            f"The visits from before {edge:%Y-%m-%d} will be erased once the log has gone on for {GRACE.days} more "
            f"days, or sooner, as over {days:,} days older than the newest. {remedy}"
        ]
    return []


def _weeks_before(session: Session, edge: datetime) -> pl.DataFrame:
    """Each `week` in order, its `visits`, and when it is `free_at` to go. That is by the machine's clock."""
    visits = session.table(VISITS).read(end=edge, columns=["time", "ingest"])
    ingests = session.table(INGESTS).read(datetime.now(UTC) - GRACE, columns=["id", "ingested_at"])
    migrated_at = pl.lit(session.record(MIGRATED_AT, datetime) or from_ms(0))
    stored_at = (
        pl.when(pl.col("ingest").fill_null(0) == 0)
        .then(migrated_at.dt.epoch("ms"))
        .when(pl.col("ingest") == next_id(session))  # It is under way, and not yet in the ledger.
        .then(to_ms(datetime.now(UTC)))
        .otherwise(pl.col("ingested_at").dt.epoch("ms").fill_null(0))
    )
    weeks = (
        visits.join(ingests, left_on="ingest", right_on="id", how="left")
        .group_by(week=pl.col("time").dt.epoch("ms") // WEEK_MS * WEEK_MS)
        .agg(visits=pl.len(), free_at=stored_at.max() + GRACE.days * DAY_MS)
    )
    return weeks.cast(dict.fromkeys(("week", "free_at"), pl.Datetime("ms", "UTC"))).sort("week")


def _expiry_edge(session: Session, now: datetime, ahead_days: int = 0) -> datetime | None:
    """The start of the first week that stays, if any visit is before it."""
    table, days = session.table(VISITS), session.store.settings(Retention).visits_days - ahead_days
    until = min(now, datetime.now(UTC))  # A mistyped --now must not make a booking the latest visit.
    for _ in range(_STRAYS + 1):
        if (latest := table.latest(until)) is None:
            return None
        edge = from_ms((to_ms(latest) - days * DAY_MS) // WEEK_MS * WEEK_MS)
        if table.latest(edge - TICK) is None:
            return None
        until = latest.astimezone(UTC) - TICK
    return edge

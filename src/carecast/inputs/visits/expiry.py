"""Drop the visits that have been kept long enough."""

from datetime import UTC, datetime

from carecast.inputs.visits.tables import EXPIRED_BEFORE, TABLES, VISITS, note_change
from carecast.series.retention import Retention
from carecast.store.store import Session
from carecast.times import DAY_MS, TICK, WEEK_MS, from_ms, to_ms

_STRAYS = 5
"""So many visits with a wrong date do not make all the others seem old."""


def expire_visits(session: Session, now: datetime) -> int:
    """Drop the visits that are `visits_days` older than the latest one by `now`. Returns how many.

    Their hourly series stay.
    """
    if (edge := _expiry_edge(session, now)) is None:
        return 0
    expired = session.table(VISITS).count(end=edge)
    for table in TABLES:
        session.table(table).delete(end=edge)
    note_change(session, -expired)
    session.save_record(EXPIRED_BEFORE, max(edge, session.record(EXPIRED_BEFORE, datetime) or edge))
    return expired


def expiry_notice(session: Session) -> list[str]:
    """A sentence, if an update would now drop visits."""
    if (edge := _expiry_edge(session, datetime.now(UTC))) is None:
        return []
    days = session.store.settings(Retention).visits_days
    return [
        f"The next update erases the visits from before {edge:%Y-%m-%d}, which are over {days:,} days older than "
        "the newest. Their hourly series stay. To keep them, raise retention.visits_days in the settings first."
    ]


def _expiry_edge(session: Session, now: datetime) -> datetime | None:
    """The start of the first week that stays, if any visit is before it."""
    table, days = session.table(VISITS), session.store.settings(Retention).visits_days
    until = min(now, datetime.now(UTC))  # A mistyped --now must not make a booking the latest visit.
    for _ in range(_STRAYS + 1):
        if (latest := table.latest(until)) is None:
            return None
        edge = from_ms((to_ms(latest) - days * DAY_MS) // WEEK_MS * WEEK_MS)
        if table.latest(edge - TICK) is None:
            return None
        until = latest.astimezone(UTC) - TICK
    return edge

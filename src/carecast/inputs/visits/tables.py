"""The visit log's tables, and the few numbers that are kept beside them."""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.store.store import Session
from carecast.store.tables import TIME, Table
from carecast.tables import visits_schema
from carecast.times import day_start
from carecast.visits.exports import FIELDS
from carecast.visits.unclosed import LONGEST_OPEN_MS

_VISIT = {**visits_schema("UTC"), "visit_id": pl.UInt64, "as_of": TIME, "time": TIME, "number": pl.Int64}

VISITS = Table(
    "visits",
    {**_VISIT, "ingest": pl.Int64, "long_stay": pl.Boolean},
    key=("time", "number"),
    index="visit_id",
    rare="long_stay",
    personal=True,
)
"""`visit_id` is a keyed hash, null for a row that had no id. `time` is the arrival, or else the appointment.

`number` is the row's own, and `ingest` the last one to change it. A `long_stay` ended over 72 hours after it began.
"""
OVERRULED = Table(
    "overruled_visits",
    {name: _VISIT[name] for name in ("time", "visit_id", *FIELDS, "number")},
    key=("time",),
    unique=False,
    personal=True,
)
"""Versions that disagreed with the one that stands. `number` is their visit's, or null if release 0.1.0 stored them."""
VERSIONS = Table(
    "visit_versions",
    {**_VISIT, "visit": pl.Int64, "since": pl.Int64, "until": pl.Int64},
    key=("time", "number"),
    index="until",
    personal=True,
    bookkeeping=True,
)
"""Rows as they were delivered, each with the number of the `visit` that it went into.

A row that export after export repeats is kept once: it was in each of its hospital's exports that are numbered from
`since` to before `until`. Those that release 0.1.0 stored make up export 0, and only they have an `as_of`.
"""
STILL_LISTED = 2**62
"""The `until` of the rows of a hospital's latest export."""
EXPORTS = Table(
    "visit_exports",
    {"time": TIME, "digest": pl.String, "hospital_id": pl.String}
    | dict.fromkeys(("ingest", "number", "content"), pl.Int64),
    key=("time", "digest"),
    unique=False,
    personal=True,
    bookkeeping=True,
)
"""A row for each hospital of each export. `content` is the number of the first export that had the same rows.

Those of release 0.1.0 have only a time and a digest, and a hospital unless they stand for all.
"""
FORGOTTEN = Table("forgotten_visits", {"time": TIME, "mark": pl.UInt64}, key=("time", "mark"), personal=True)
"""`time` is the start of the week in which the visit was stored."""

EVENTS = Table(
    "visit_events",
    {"visit_id": pl.UInt64, "number": pl.Int64, "link": pl.UInt64, "hospital_id": pl.String, "time": TIME}
    | {"ingest": pl.Int64, "emergency": pl.Boolean, "classes": pl.String, "event": pl.String},
    key=("visit_id", "number"),
    index="link",
    personal=True,
    bookkeeping=True,
)
"""`event` is a hashed `Event` as JSON, and `classes` are those that were asked for when it was read."""
SHADOWED = Table(
    "shadowed_visits", VISITS.columns, key=VISITS.key, index="visit_id", personal=True, bookkeeping=True
)
"""The rows that exports gave of visits that messages also tell of."""
CONNECTIONS = Table(
    "feed_connections",
    {"hospital_id": pl.String, "since": TIME, "ingest": pl.Int64, "time": TIME},
    key=("hospital_id", "since", "ingest"),
    bookkeeping=True,
)
"""A live feed was connected from `since` until `time`."""

TABLES = (VISITS, OVERRULED, VERSIONS, EXPORTS, FORGOTTEN, EVENTS, SHADOWED, CONNECTIONS)

LAST_NUMBER = "visits/last_number"
"""Exports and their rows are numbered from one sequence."""
UNDONE = "visits/undone"
"""The ingests whose undoing changed the log, in the order that they were undone."""
EXPIRED_BEFORE = "visits/expired_before"
MIGRATED_AT = "visits/migrated_at"
"""It stands for when release 0.1.0's visits were stored, which is not known."""
CHANGED_FROM = "visits/changed_from"
"""For each hospital, the first day with a visit that has changed since the measures were last counted."""
ERASED_WEEKS = "visits/erased_weeks"
"""The starts of the weeks whose visits have expired since then."""
_COUNT = "visits/count"
_REVISION = "visits/revision"


def placed(visits: pl.DataFrame) -> pl.DataFrame:
    """With the columns that rows are looked up by."""
    stay = pl.max_horizontal("ended_at", "left_at") - pl.coalesce("arrived_at", "scheduled_at")
    return visits.with_columns(
        time=pl.coalesce("arrived_at", "scheduled_at"),
        long_stay=(stay > timedelta(milliseconds=LONGEST_OPEN_MS)).fill_null(False),
    )


def stored_visits(session: Session) -> int:
    return session.record(_COUNT, int) or 0


def visits_revision(session: Session) -> int:
    """It grows whenever the log changes."""
    return session.record(_REVISION, int) or 0


def note_changed_from(session: Session, ids: list[str], since: datetime) -> None:
    day = day_start(since.astimezone(UTC))
    noted = session.record(CHANGED_FROM, dict[str, datetime]) or {}
    session.save_record(CHANGED_FROM, noted | {id_: min(day, noted.get(id_, day)) for id_ in sorted(ids)})


def note_change(session: Session, added: int) -> None:
    session.save_record(_COUNT, stored_visits(session) + added)
    session.save_record(_REVISION, visits_revision(session) + 1)

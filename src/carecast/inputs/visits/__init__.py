"""Visit logs, and the hourly series that follow from them."""

from collections.abc import Sequence
from datetime import UTC, datetime

import polars as pl

from carecast.errors import InputError, Option
from carecast.inputs.declaration import Export, Ingest, Ingested, Input, Undone
from carecast.inputs.visits.expiry import expire_visits, expiry_notice
from carecast.inputs.visits.features import with_feature_columns
from carecast.inputs.visits.log import (
    UNREGISTERED,
    ingest_visits,
    remove_visits,
)
from carecast.inputs.visits.tables import EVENTS, TABLES, VISITS
from carecast.privacy import hash_text
from carecast.series.retention import Retention
from carecast.store.store import Session, Store
from carecast.tables import visits_schema


def _ingest(session: Session, ingest: Ingest, hospital: str | None = None) -> list[Ingested]:
    """Each file is an export of its own, so that overlapping exports do not double the visits that have no id.

    `hospital` owns a log that has no hospital column.
    """
    from carecast.inputs.visits.messages import ingest_events
    from carecast.readers.visits import read_logs

    source = ingest.source
    readings, events, whole = read_logs(source.origins, source.options("visits"))
    parts = [ingest_visits(session, ingest, each.frame, each.report, hospital) for each in readings]
    if not any(part.added + part.updated + part.unchanged for part in parts) and any(
        UNREGISTERED in part.report.rejected for part in parts
    ):
        raise InputError(
            "None of the visits is of a registered hospital. The workspace's ids are like "
            f"{session.hospitals.ids[0]}. Name the column that holds them with ",
            Option("columns", {"hospital_id": "THEIRS"}),
            ", or see carecast hospitals add.",
        )
    if events:
        parts.append(ingest_events(session, ingest, events, hospital))
        whole.add(parts[-1].report)
    whole.notes.clear()  # Each part has its own.
    source.remember("visits", whole)
    parts[-1].report.notes += whole.notes + expiry_notice(session, ingest.id)
    return parts


def _undo(session: Session, ingest: int) -> Undone:
    from carecast.inputs.visits.messages import undo

    return undo(session, ingest)


def _expire(store: Store, now: datetime) -> list[str]:
    from carecast.inputs.visits.events import expire_idle_events

    with store.write() as session:
        expired = expire_visits(session, now)
        idle = expire_idle_events(session, min(now, datetime.now(UTC)), store.settings(Retention).visits_days)
    if idle and not expired:
        store.erase([EVENTS])
    if not expired:
        return []
    store.erase([table for table in TABLES if table.personal])
    return [
        f"Erased {expired:,} visits that were over {store.settings(Retention).visits_days:,} days older than the "
        "newest (retention.visits_days). Their hourly series stay."
    ]


def _forget(session: Session, ids: Sequence[str], hospital: str | None) -> int:
    known = session.hospitals.ids
    hospital = known[0] if hospital is None and len(known) == 1 else hospital
    if hospital is None or hospital not in known:
        raise InputError(
            f"Give the registered id of the visit's hospital, such as {known[0]}, with ",
            Option("hospital"),
            ": two may use the same visit ids.",
        )
    return remove_visits(session, hospital, ids)


def _visits(session: Session, since: datetime | None) -> pl.DataFrame:
    visits = session.table(VISITS).read(since, columns=visits_schema(None).names())
    return with_feature_columns(session, visits).with_columns(hash_text(visits["visit_id"]))


INPUT = Input(
    name="visits",
    ingest=_ingest,
    options=("hospital",),
    tables=TABLES,
    settings=(Retention,),
    exports={"visits": Export(_visits, "Ingest visits first")},
    undo=_undo,
    person="visit",
    expire=_expire,
    forget=_forget,
)

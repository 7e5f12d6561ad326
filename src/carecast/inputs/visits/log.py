"""Add an export to the workspace's visit log, and forget visits."""

from collections.abc import Sequence
from datetime import UTC

import polars as pl

from carecast.errors import InputError
from carecast.inputs.declaration import Ingest, Ingested
from carecast.inputs.forgotten import REASON, marks_of
from carecast.inputs.unnamed import owner_of
from carecast.inputs.visits.derived import derive
from carecast.inputs.visits.events import beneath_messages, with_aliases
from carecast.inputs.visits.features import note_features
from carecast.inputs.visits.tables import EVENTS as VISIT_EVENTS
from carecast.inputs.visits.tables import (
    FORGOTTEN,
    OVERRULED,
    SHADOWED,
    VERSIONS,
    VISITS,
    note_change,
    placed,
)
from carecast.inputs.visits.versions import (
    MATCHED_BACK,
    Delivery,
    fold_in,
    keep_rows,
    matched_from,
    note_export,
    numbered,
)
from carecast.privacy import hash_text, keyed_hashes
from carecast.readers.columns import ONE_HOSPITAL
from carecast.store.store import Session
from carecast.store.tables import without
from carecast.tables import VISIT_TIMES, visits_schema
from carecast.tabular.names import listing
from carecast.tabular.report import Report
from carecast.times import WEEK_MS, column_from_ms, column_to_ms, time_type
from carecast.visits.exports import one_row_each
from carecast.visits.ids import explain_reused_ids
from carecast.visits.log import EVENTS, VisitLog, check_kinds
from carecast.visits.unclosed import explain_presumed_gone

UNREGISTERED = "the hospital is not in the workspace"
_ID_THAT_DAY = pl.col("visit_id") ^ pl.col("time").dt.date().cast(pl.Int64).abs().cast(pl.UInt64)


def ingest_visits(
    session: Session, ingest: Ingest, visits: pl.DataFrame, report: Report, hospital_id: str | None = None
) -> Ingested:
    """Add one export. Pass each file on its own: in one export, identical rows with no id are two people."""
    summary = Ingested("visits", report)
    whole = _stored_form(session, visits, hospital_id, report)
    registered = whole.filter(pl.col("hospital_id").is_in(session.hospitals.ids))
    ingest.claim(registered["hospital_id"].unique())
    report.reject(UNREGISTERED, whole.height - registered.height)
    if unknown := sorted(set(whole["hospital_id"].drop_nulls().unique()) - set(session.hospitals.ids)):
        report.note("These hospitals are not in the workspace: ", listing(unknown, 5), ".")
    allowed = without_forgotten(session, registered)
    report.reject(REASON, registered.height - allowed.height)
    summary.unchanged = allowed.height
    last = pl.coalesce(pl.max_horizontal(EVENTS), "time").max()
    summary.newest = dict(allowed.group_by("hospital_id").agg(last).iter_rows())
    if allowed.is_empty():
        return summary
    delivery = note_export(session, ingest.id, whole, sorted(allowed["hospital_id"].unique()))
    if not delivery.hospitals:
        return summary

    export = allowed.filter(pl.col("hospital_id").is_in(delivery.hospitals))
    with beneath_messages(session, hash_text(export["visit_id"].drop_nulls().unique()).to_list(), ingest.id):
        _fold_export(session, ingest, delivery, export, summary)
    return summary


def _fold_export(
    session: Session, ingest: Ingest, delivery: Delivery, export: pl.DataFrame, summary: Ingested
) -> None:
    report = summary.report
    known, overruled = _candidates(session, export), session.table(OVERRULED).read(matched_from(export))
    check_kinds(export)
    rows = numbered(session, delivery, export)
    merged, folded = fold_in(known, rows, overruled, ingest.id)
    session.table(VISITS).remove(without(known, merged))
    session.table(VISITS).insert(without(merged, known))
    if folded.overruled.height:
        lost = placed(folded.overruled).select(overruled.columns).unique()
        session.table(OVERRULED).insert(without(lost, overruled))
    keep_rows(session, delivery, rows.join(folded.links, on="number"))

    note_features(session, export)
    summary.added, summary.updated = folded.added, folded.updated
    summary.unchanged -= folded.added + folded.updated
    report.notes += VisitLog.of(export).explain_missing_waits()
    if folded.changed.height:
        note_change(session, folded.added)
        around = derive(session, folded.changed, ingest.id)
        report.notes += explain_presumed_gone(
            around, int(column_to_ms(export["time"]).min())
        ) + explain_reused_ids(merged)
    if folded.outdated:
        report.notes.append(
            f"{folded.outdated:,} rows disagree with a later export or a correction, which was kept."
        )


def remove_visits(session: Session, hospital_id: str, visit_ids: Sequence[str]) -> int:
    """Remove them for good, and count their hours again. Returns how many of the ids the workspace held."""
    wanted = pl.DataFrame({"hospital_id": hospital_id, "visit_id": visit_ids})
    named = hash_text(_hashes(session, wanted)).to_list()
    theirs = with_aliases(session, named)
    removed = session.table(VISITS, visit_id=theirs).read()
    delivered = pl.concat(
        session.table(table, visit_id=theirs).read(columns=["visit_id", "time"])
        for table in (VISITS, VERSIONS, VISIT_EVENTS)
    )
    if delivered.is_empty():
        return 0
    for table in (VISITS, OVERRULED, VERSIONS, VISIT_EVENTS, SHADOWED):
        session.table(table, visit_id=theirs).delete()
    # A number that is used again and again will be somebody else's tomorrow, so only its past days are barred.
    reused = pl.col("visit_id").is_in(removed.filter(pl.len().over("visit_id") > 1)["visit_id"].implode())
    barred = delivered.select("time", pl.when(reused).then(_ID_THAT_DAY).otherwise("visit_id"))
    weeks = column_from_ms(column_to_ms(barred["time"]) // WEEK_MS * WEEK_MS, "UTC")
    marks = pl.DataFrame([weeks.alias("time"), marks_of(session, barred["visit_id"])])
    session.table(FORGOTTEN).upsert(marks.unique())
    if removed.height:
        derive(session, removed, None)
        note_change(session, -removed.height)
    return len(set(named).intersection(hash_text(delivered["visit_id"])))


def _candidates(session: Session, export: pl.DataFrame) -> pl.DataFrame:
    """The stored visits that the export's rows may be versions of. One with no id cannot have moved far."""
    ids, since = export["visit_id"].drop_nulls().unique(), matched_from(export)
    named = session.table(VISITS, visit_id=hash_text(ids).to_list()).read(since).filter(pl.col("number") > 0)
    if not export["visit_id"].has_nulls():
        return named
    table = session.table(VISITS, hospital_id=export["hospital_id"].unique().to_list())
    nearby = table.read(since, export["time"].sort()[-1].astimezone(UTC) + MATCHED_BACK)
    return pl.concat([named, nearby.filter(pl.col("visit_id").is_null())])


def _stored_form(
    session: Session, visits: pl.DataFrame, hospital_id: str | None, report: Report
) -> pl.DataFrame:
    ids = session.hospitals.ids
    unnamed = pl.col("hospital_id").is_null() | (pl.col("hospital_id") == ONE_HOSPITAL)
    all_unnamed = visits.select(unnamed.all()).item() and bool(hospital_id or ONE_HOSPITAL not in ids)
    if owner := owner_of("visit log", all_unnamed, hospital_id, ids):
        visits = visits.with_columns(hospital_id=pl.lit(owner))
    if visits.schema["started_at"] == time_type(None):
        raise InputError("The visits' times have no zone. Read the log in the workspace's time zone.")
    rows = placed(one_row_each(visits.select(visits_schema(None).names())))
    export = rows.drop_nulls("time")
    report.reject("no arrival or appointment time", rows.height - export.height)
    return export.with_columns(
        pl.col(*VISIT_TIMES, "time").dt.convert_time_zone(session.timezone), visit_id=_hashes(session, export)
    )


def _hashes(session: Session, visits: pl.DataFrame) -> pl.Series:
    named = visits.select(pl.concat_str("hospital_id", "visit_id", separator="\x1f")).to_series()
    return keyed_hashes(named, session.store.key)


def without_forgotten(session: Session, visits: pl.DataFrame) -> pl.DataFrame:
    if (marks := session.table(FORGOTTEN).read()["mark"]).is_empty():
        return visits
    ids = visits.select("visit_id", that_day=_ID_THAT_DAY)
    ever, that_day = (marks_of(session, each).is_in(marks.implode()).fill_null(False) for each in ids)
    return visits.filter(~ever & ~that_day)

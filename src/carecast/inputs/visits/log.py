"""The workspace's visit log, and the hourly series that follow from it."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

import polars as pl

from carecast.errors import InputError, Option
from carecast.inputs.declaration import Ingested
from carecast.inputs.forgotten import REASON, marks_of
from carecast.inputs.visits.tables import EXPORTS, FORGOTTEN, OVERRULED, TABLES, VISITS
from carecast.privacy import hash_text, keyed_hashes
from carecast.series.retention import Retention
from carecast.series.tables import readings_table
from carecast.store.store import Session
from carecast.store.tables import without
from carecast.tables import VISIT_TIMES, visits_schema
from carecast.tabular.options import Report
from carecast.times import (
    DAY_MS,
    TICK,
    WEEK_MS,
    column_from_ms,
    column_to_ms,
    from_ms,
    time_type,
    to_ms,
)
from carecast.visits.exports import FIELDS, fold, one_row_each
from carecast.visits.hourly import LOOKS_AHEAD_MS, LOOKS_BACK_MS, hourly_series, span_affected
from carecast.visits.ids import explain_reused_ids
from carecast.visits.log import LONGEST_STAY_MS, VisitLog, without_arrivals
from carecast.visits.unclosed import explain_presumed_gone

_WEEK = timedelta(weeks=1)
_LAST_NUMBER = "visits/last_number"
_COUNT = "visits/count"
_REVISION = "visits/revision"
_EXPIRED_BEFORE = "visits/expired_before"
UNREGISTERED = "the hospital is not in the workspace"
_STRAYS = 5
"""So many visits with a wrong date do not make all the others seem old."""


def ingest_visits(
    session: Session, ingest: int, visits: pl.DataFrame, report: Report, hospital_id: str | None = None
) -> Ingested:
    """Add one export. Pass each file on its own: in one export, identical rows with no id are two people."""
    summary = Ingested("visits", report)
    whole = _stored_form(session, visits, hospital_id, report)
    registered = whole.filter(pl.col("hospital_id").is_in(session.hospitals.ids))
    report.reject(UNREGISTERED, whole.height - registered.height)
    taken = _not_yet_taken(session, whole, registered) if registered.height else registered
    export = _without_forgotten(session, taken)
    report.reject(REASON, forgotten := taken.height - export.height)
    summary.unchanged = registered.height - forgotten
    if export.is_empty():
        return summary

    # A visit is looked for from a week before the export, in case its time was corrected, and among all
    # later rows, since a booking may have been brought forward.
    since = export["time"].sort()[0] - _WEEK
    ids, last_number = export["hospital_id"].unique().to_list(), session.record(_LAST_NUMBER, int) or 0
    table, overruled = session.table(VISITS, hospital_id=ids), session.table(OVERRULED)
    known, lost = table.read(since), overruled.read(since)
    numbered = export.with_columns(
        number=last_number + 1 + pl.int_range(pl.len()), ingest=pl.lit(ingest, pl.Int64)
    )
    folded = fold(known.drop("time"), numbered.drop("time"), lost)
    overruled.insert(without(_placed(folded.overruled).select(lost.columns).unique(), lost))
    merged = _placed(folded.visits).select(known.columns)
    first = _placed(folded.touched)["time"].sort()[0]
    changed = without(merged.drop("as_of"), known)["number"].implode()
    merged = merged.with_columns(
        ingest=pl.when(pl.col("number").is_in(changed)).then(ingest).otherwise("ingest")
    )
    table.remove(without(known, merged))
    table.insert(without(merged, known))
    session.save_record(_LAST_NUMBER, last_number + export.height)
    if folded.added or folded.updated:
        _note_change(session, folded.added)

    log = VisitLog.of(export, without_arrivals(merged))
    around = _derive(session, ids, folded.touched, ingest)

    summary.added, summary.updated = folded.added, folded.updated
    summary.unchanged -= folded.added + folded.updated
    report.notes += log.explain_missing_waits() + explain_presumed_gone(around, to_ms(first))
    report.notes += explain_reused_ids(merged)
    if folded.outdated:
        report.notes.append(
            f"{folded.outdated:,} rows disagree with a later export or a correction, which was kept."
        )
    return summary


def remove_visits(session: Session, hospital_id: str, visit_ids: Sequence[str]) -> int:
    """Remove them for good, and count their hours again. Returns how many the workspace held."""
    wanted = pl.DataFrame({"hospital_id": hospital_id, "visit_id": visit_ids})
    theirs = hash_text(_hashes(session, wanted)).to_list()
    removed = session.table(VISITS, visit_id=theirs).read()
    if removed.is_empty():
        return 0
    for table in (VISITS, OVERRULED):
        session.table(table, visit_id=theirs).delete()
    weeks = column_from_ms(column_to_ms(removed["time"]) // WEEK_MS * WEEK_MS, "UTC")
    session.table(FORGOTTEN).upsert(
        pl.DataFrame([weeks.alias("time"), marks_of(session, removed["visit_id"])]).unique()
    )
    _derive(session, [hospital_id], removed, None)
    _note_change(session, -removed.height)
    return removed["visit_id"].n_unique()


def stored_visits(session: Session) -> int:
    return session.record(_COUNT, int) or 0


def visits_revision(session: Session) -> int:
    """It grows whenever the log changes."""
    return session.record(_REVISION, int) or 0


def expire_visits(session: Session, now: datetime) -> int:
    """Drop the visits that are `visits_days` older than the latest one by `now`. Returns how many.

    Their hourly series stay.
    """
    if (edge := _expiry_edge(session, now)) is None:
        return 0
    expired = session.table(VISITS).count(end=edge)
    for table in TABLES:
        session.table(table).delete(end=edge)
    _note_change(session, -expired)
    session.save_record(_EXPIRED_BEFORE, max(edge, session.record(_EXPIRED_BEFORE, datetime) or edge))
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


def _note_change(session: Session, added: int) -> None:
    session.save_record(_COUNT, stored_visits(session) + added)
    session.save_record(_REVISION, visits_revision(session) + 1)


def _stored_form(
    session: Session, visits: pl.DataFrame, hospital_id: str | None, report: Report
) -> pl.DataFrame:
    from carecast.readers.visits import ONE_HOSPITAL

    ids = session.hospitals.ids
    unnamed = pl.col("hospital_id").is_null() | (pl.col("hospital_id") == ONE_HOSPITAL)
    if visits.select(unnamed.all()).item() and (hospital_id or ONE_HOSPITAL not in ids):
        owner = hospital_id or (ids[0] if len(ids) == 1 else None)
        if owner not in ids:
            raise InputError(
                "The visit log has no hospital column. Pass ",
                Option("hospital"),
                f" with a registered id, such as {ids[0]}, or ",
                Option("columns", {"hospital_id": "THEIRS"}),
                ".",
            )
        visits = visits.with_columns(hospital_id=pl.lit(owner))
    elif hospital_id is not None:
        raise InputError(
            Option("hospital"), " is for a log with no hospital column. Pick rows with ", Option("where"), "."
        )
    if visits.schema["started_at"] == time_type(None):
        raise InputError("The visits' times have no zone. Read the log in the workspace's time zone.")
    rows = _placed(one_row_each(visits.select(visits_schema(None).names())))
    export = rows.drop_nulls("time")
    report.reject("no arrival or appointment time", rows.height - export.height)
    return export.with_columns(
        pl.col(*VISIT_TIMES, "time").dt.convert_time_zone(session.timezone), visit_id=_hashes(session, export)
    )


def _hashes(session: Session, visits: pl.DataFrame) -> pl.Series:
    named = visits.select(pl.concat_str("hospital_id", "visit_id", separator="\x1f")).to_series()
    return keyed_hashes(named, session.store.key)


def _without_forgotten(session: Session, visits: pl.DataFrame) -> pl.DataFrame:
    if (marks := session.table(FORGOTTEN).read()["mark"]).is_empty():
        return visits
    return visits.filter(~marks_of(session, visits["visit_id"]).is_in(marks.implode()).fill_null(False))


def _placed(visits: pl.DataFrame) -> pl.DataFrame:
    return visits.with_columns(time=pl.coalesce("arrived_at", "scheduled_at"))


def _not_yet_taken(session: Session, whole: pl.DataFrame, registered: pl.DataFrame) -> pl.DataFrame:
    """Recognises a replay, which then costs nothing and cannot undo a correction to a row with no id.

    An export that lists unregistered hospitals is marked for each of the others, so that it can be ingested
    again for those that are added later.
    """
    plain = whole.select("hospital_id", "visit_id", *FIELDS).with_columns(pl.col(VISIT_TIMES).dt.epoch("us"))
    content = plain.sort(plain.columns).write_csv().encode()
    digest = blake2b(content, key=session.store.key, digest_size=16).hexdigest()
    table, time = session.table(EXPORTS), whole["time"].sort()[-1].astimezone(UTC) + TICK
    taken = table.read(time, time + TICK)["digest"].to_list()
    own_mark = f"{digest}/" + pl.col("hospital_id")
    if digest in taken:
        return registered.clear()
    marks = (
        [digest] if registered.height == whole.height else registered.select(own_mark.unique()).to_series()
    )
    table.upsert(pl.DataFrame({"digest": marks}).with_columns(time=pl.lit(time)))
    return registered.filter(~own_mark.is_in(taken))


def _derive(session: Session, ids: list[str], changed: pl.DataFrame, ingest: int | None) -> VisitLog:
    """Work out again every hour that the changed visits can bear on. Returns the visits around them."""
    start_ms, end_ms = span_affected(VisitLog.of(changed))
    start, end = from_ms(start_ms), from_ms(end_ms)
    around = from_ms(start_ms - LOOKS_BACK_MS - LONGEST_STAY_MS), from_ms(end_ms + LOOKS_AHEAD_MS)
    log = VisitLog.of(session.table(VISITS, hospital_id=ids).read(*around))
    expired_before = session.record(_EXPIRED_BEFORE, datetime)
    for metric, series in hourly_series(log, start_ms, end_ms).items():
        table = readings_table(session, metric, "visits", ids)
        inside = series.filter(pl.col("time").dt.convert_time_zone("UTC").is_between(start, end, "left"))
        before = table.read(start, end, inside.columns)
        if expired_before:
            # These hours were counted from visits that are gone, and would now come out short.
            final = before.filter(pl.col("time").dt.convert_time_zone("UTC") < expired_before + _WEEK)
            inside = pl.concat([final, inside.join(final, on=["hospital_id", "time"], how="anti")])
        table.remove(without(before, inside))
        table.insert(without(inside, before).with_columns(ingest=ingest))
    return log

"""The workspace's visit log, and the hourly series that follow from it."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from hashlib import blake2b

import polars as pl

from carecast.errors import InputError
from carecast.pipeline.history import derived
from carecast.pipeline.intake.forgotten import FORGOTTEN_VISITS, REASON, mark, without_forgotten_visits
from carecast.pipeline.issuing.fits import outdate_fits
from carecast.pipeline.retention import TICK, Retention
from carecast.privacy import keyed_hashes
from carecast.readers.visits import ONE_HOSPITAL
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tables import VISIT_TIMES, visits_schema
from carecast.times import DAY_MS, WEEK_MS, column_from_ms, column_to_ms, from_ms, time_type, to_ms
from carecast.visits.exports import FIELDS, fold, one_row_each
from carecast.visits.hourly import LOOKS_AHEAD_MS, LOOKS_BACK_MS, hourly_series, span_affected
from carecast.visits.ids import explain_reused_ids
from carecast.visits.log import LONGEST_STAY_MS, VisitLog, without_arrivals
from carecast.visits.unclosed import explain_presumed_gone

_WEEK = timedelta(weeks=1)
_TIME = time_type("UTC")

VISITS = Dataset(
    "visits",
    pl.Schema({**visits_schema("UTC"), "visit_id": pl.UInt64(), "as_of": _TIME, "time": _TIME}),
    _WEEK,
)
"""`visit_id` is a keyed hash, null for a row that had no id. `time` is the arrival, or else the appointment."""
OVERRULED = Dataset(
    "visits/overruled",
    pl.Schema({name: VISITS.schema[name] for name in ("time", "visit_id", *FIELDS)}),
    _WEEK,
)
"""Versions of a visit that disagreed with the one that stands."""
COVERED = Dataset("visits/covered", pl.Schema({"hospital_id": pl.String(), "time": _TIME}), _WEEK)
EXPORTS = Dataset("visits/exports", pl.Schema({"time": _TIME, "digest": pl.String()}), 4 * _WEEK)
_COUNT = "visits/count"
_REVISION = "visits/revision"
_EXPIRED_BEFORE = "visits/expired_before"
UNREGISTERED = "the hospital is not in the workspace"
_STRAYS = 5
"""So many visits with a wrong date do not make all the others seem old."""


@dataclass
class VisitsIngested:
    added: int = 0
    updated: int = 0
    unchanged: int = 0
    skipped: Counter[str] = field(default_factory=Counter)
    """Rows left out, by reason."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the user should see."""


def ingest_visits(session: Session, visits: pl.DataFrame, hospital_id: str | None = None) -> VisitsIngested:
    """Add one export. Pass each file on its own: in one export, identical rows with no id are two people."""
    summary = VisitsIngested()
    whole = _stored_form(session, visits, hospital_id, summary)
    registered = whole.filter(pl.col("hospital_id").is_in(session.hospitals.ids))
    if registered.height < whole.height:
        summary.skipped[UNREGISTERED] = whole.height - registered.height
    taken = _not_yet_taken(session, whole, registered) if registered.height else registered
    export = without_forgotten_visits(session, taken)
    if forgotten := taken.height - export.height:
        summary.skipped[REASON] = forgotten
    summary.unchanged = registered.height - forgotten
    if export.is_empty():
        return summary

    # A visit is looked for from a week before the export, in case its time was corrected, and among all
    # later rows, since a booking may have been brought forward.
    since = export["time"].sort()[0] - _WEEK
    table, overruled = session.table(VISITS), session.table(OVERRULED)
    stored = table.read(since)
    affected = pl.col("hospital_id").is_in(export["hospital_id"].unique().to_list())
    known = stored.filter(affected)
    folded = fold(known.drop("time"), export.drop("time"), overruled.read(since))
    overruled.upsert(_placed(folded.overruled), OVERRULED.schema.names())
    merged = _placed(folded.visits)
    first, last = _placed(folded.touched)["time"].sort().gather([0, -1])
    rows = pl.concat([stored.filter(~affected), merged])
    rows = rows.filter(pl.col("time").dt.epoch("ms").is_between(to_ms(first), to_ms(last)))
    table.replace(rows.sort("time", "hospital_id"), from_ms(to_ms(first)), from_ms(to_ms(last) + 1))
    if folded.added or folded.updated:
        _note_change(session, folded.added)

    log = VisitLog.of(export, without_arrivals(merged))
    around = _derive(session, affected, folded.touched)

    summary.added, summary.updated = folded.added, folded.updated
    summary.unchanged -= folded.added + folded.updated
    summary.notes += log.explain_missing_waits() + explain_presumed_gone(around, to_ms(first))
    summary.notes += explain_reused_ids(merged)
    if folded.outdated:
        summary.notes.append(
            f"{folded.outdated:,} rows disagree with a later export or a correction, which was kept."
        )
    return summary


def remove_visits(session: Session, hospital_id: str, visit_ids: Sequence[str]) -> int:
    """Remove them for good, and count their hours again. Returns how many the workspace held."""
    wanted = pl.DataFrame({"hospital_id": hospital_id, "visit_id": visit_ids})
    theirs = pl.col("visit_id").is_in(_hashes(session, wanted).implode())
    removed = session.table(VISITS).remove(theirs)
    if removed.is_empty():
        return 0
    session.table(OVERRULED).remove(theirs)
    weeks = column_from_ms(column_to_ms(removed["time"]) // WEEK_MS * WEEK_MS, "UTC")
    mark(session, FORGOTTEN_VISITS, removed["visit_id"], weeks)
    _derive(session, pl.col("hospital_id") == hospital_id, removed)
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
    expired = session.table(VISITS).read(end=edge).height
    for dataset in (VISITS, OVERRULED, FORGOTTEN_VISITS, COVERED, EXPORTS):
        session.table(dataset).drop_before(edge)
    _note_change(session, -expired)
    session.save_record(_EXPIRED_BEFORE, max(edge, session.record(_EXPIRED_BEFORE, datetime) or edge))
    return expired


def expiry_notice(session: Session) -> list[str]:
    """A sentence, if an update would now drop visits."""
    if (edge := _expiry_edge(session, datetime.now(UTC))) is None:
        return []
    days = session.workspace.settings(Retention).visits_days
    return [
        f"The next update erases the visits from before {edge:%Y-%m-%d}, which are over {days:,} days older than "
        "the newest. Their hourly series stay. To keep them, raise retention.visits_days in the settings first."
    ]


def _expiry_edge(session: Session, now: datetime) -> datetime | None:
    """The start of the first week that stays, if any visit is before it."""
    table, days = session.table(VISITS), session.workspace.settings(Retention).visits_days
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
    session: Session, visits: pl.DataFrame, hospital_id: str | None, summary: VisitsIngested
) -> pl.DataFrame:
    ids = session.hospitals.ids
    unnamed = pl.col("hospital_id").is_null() | (pl.col("hospital_id") == ONE_HOSPITAL)
    if visits.select(unnamed.all()).item() and (hospital_id or ONE_HOSPITAL not in ids):
        owner = hospital_id or (ids[0] if len(ids) == 1 else None)
        if owner not in ids:
            raise InputError(
                "The visit log has no hospital column. Pass --hospital with a registered id, such as "
                f"{ids[0]}, or --column hospital_id=THEIRS."
            )
        visits = visits.with_columns(hospital_id=pl.lit(owner))
    elif hospital_id is not None:
        raise InputError("--hospital is for a log with no hospital column. Pick rows with --where.")
    if visits.schema["started_at"] == time_type(None):
        raise InputError("The visits' times have no zone. Read the log in the workspace's time zone.")
    rows = _placed(one_row_each(visits.select(visits_schema(None).names())))
    export = rows.drop_nulls("time")
    if export.height < rows.height:
        summary.skipped["no arrival or appointment time"] = rows.height - export.height
    return export.with_columns(
        pl.col(*VISIT_TIMES, "time").dt.convert_time_zone(session.timezone), visit_id=_hashes(session, export)
    )


def _hashes(session: Session, visits: pl.DataFrame) -> pl.Series:
    named = visits.select(pl.concat_str("hospital_id", "visit_id", separator="\x1f")).to_series()
    return keyed_hashes(named, session.workspace.key)


def _placed(visits: pl.DataFrame) -> pl.DataFrame:
    return visits.with_columns(time=pl.coalesce("arrived_at", "scheduled_at"))


def _not_yet_taken(session: Session, whole: pl.DataFrame, registered: pl.DataFrame) -> pl.DataFrame:
    """Recognises a replay, which then costs nothing and cannot undo a correction to a row with no id.

    An export that lists unregistered hospitals is marked for each of the others, so that it can be ingested
    again for those that are added later.
    """
    plain = whole.select("hospital_id", "visit_id", *FIELDS).with_columns(pl.col(VISIT_TIMES).dt.epoch("us"))
    content = plain.sort(plain.columns).write_csv().encode()
    digest = blake2b(content, key=session.workspace.key, digest_size=16).hexdigest()
    table, time = session.table(EXPORTS), whole["time"].sort()[-1].astimezone(UTC) + TICK
    taken = table.read(time, time + TICK)["digest"].to_list()
    own_mark = f"{digest}/" + pl.col("hospital_id")
    if digest in taken:
        return registered.clear()
    marks = (
        [digest] if registered.height == whole.height else registered.select(own_mark.unique()).to_series()
    )
    table.upsert(pl.DataFrame({"digest": marks}).with_columns(time=pl.lit(time)), ["time", "digest"])
    return registered.filter(~own_mark.is_in(taken))


def _derive(session: Session, hospitals: pl.Expr, changed: pl.DataFrame) -> VisitLog:
    """Work out again every hour that the changed visits can bear on. Returns the visits around them."""
    start_ms, end_ms = span_affected(VisitLog.of(changed))
    start, end = from_ms(start_ms), from_ms(end_ms)
    around = from_ms(start_ms - LOOKS_BACK_MS - LONGEST_STAY_MS), from_ms(end_ms + LOOKS_AHEAD_MS)
    log = VisitLog.of(session.table(VISITS).read(*around).filter(hospitals))
    expired_before = session.record(_EXPIRED_BEFORE, datetime)
    for metric, series in hourly_series(log, start_ms, end_ms).items():
        table = session.table(derived(metric))
        inside = series.filter(pl.col("time").dt.convert_time_zone("UTC").is_between(start, end, "left"))
        stored = table.read(start, end)
        others, before = stored.filter(~hospitals), stored.filter(hospitals)
        if expired_before:
            # These hours were counted from visits that are gone, and would now come out short.
            final = before.filter(pl.col("time").dt.convert_time_zone("UTC") < expired_before + _WEEK)
            inside = pl.concat([final, inside.join(final, on=["hospital_id", "time"], how="anti")])
        table.replace(pl.concat([others, inside]).sort("hospital_id", "time"), start, end)
        outdate_fits(session, metric, inside.join(before, on=before.columns, how="anti"))
    return log

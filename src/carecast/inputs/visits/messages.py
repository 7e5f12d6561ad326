"""Add messages, Encounters and tables of events to the workspace, and take an ingest of them out again."""

from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

import polars as pl
from msgspec.structs import replace

from carecast.errors import InputError, Option, Part
from carecast.inputs.declaration import Ingest, Ingested, Undone
from carecast.inputs.forgotten import REASON
from carecast.inputs.visits import versions
from carecast.inputs.visits.derived import forget_connections
from carecast.inputs.visits.events import (
    BATCH,
    as_rows,
    beneath_messages,
    hashed,
    keep,
    refold,
    related,
    review_classes,
    visits_with_events,
)
from carecast.inputs.visits.log import UNREGISTERED, without_forgotten
from carecast.inputs.visits.tables import EVENTS, UNDONE
from carecast.privacy import hash_text
from carecast.readers.columns import ONE_HOSPITAL
from carecast.readers.event_sources import EventSources
from carecast.store.store import Session
from carecast.tabular.names import listing
from carecast.tabular.report import Report
from carecast.times import NEVER_MS, from_ms, to_ms
from carecast.visits.events import EMERGENCY, Event, EventType


class Intake:
    """The events of one ingest. Add them in batches, and then `finish`."""

    def __init__(self, session: Session, ingest: int) -> None:
        self._session, self._ingest = session, ingest
        self._rows: Counter[str] = Counter()
        self._touched: set[str] = set()
        self._classes: list[pl.DataFrame] = []
        self._forgotten = 0
        self._newest: dict[str, int] = {}

    def add(self, events: list[Event], asked: Iterable[str] | None) -> None:
        """They are `hashed`, and of registered hospitals."""
        rows = as_rows(events, asked).with_columns(
            pl.col("time").dt.convert_time_zone(self._session.timezone)
        )
        rows = rows.with_columns(is_row=pl.Series([event.type is not EventType.PARENT for event in events]))
        allowed = without_forgotten(self._session, rows)
        self._forgotten += rows.filter("is_row").height - allowed.filter("is_row").height
        keep(self._session, self._ingest, allowed)
        self._touched.update(hash_text(allowed["visit_id"].unique()))
        self._rows.update(hash_text(allowed.filter("is_row")["visit_id"]))
        self._classes.append(allowed.select("hospital_id", "emergency", "classes").unique())
        for event in events:
            if event.hospital_id and 0 < event.at < NEVER_MS:
                self._newest[event.hospital_id] = max(event.at, self._newest.get(event.hospital_id, 0))

    def leave_other_classes_out(self) -> None:
        """Of a source with emergency visits, even at its hospitals that have none."""
        seen = pl.concat(self._classes).group_by("hospital_id").agg(pl.col("emergency").any())
        if seen["emergency"].any() and (others := seen.filter(~pl.col("emergency"))["hospital_id"].to_list()):
            sql = self._session.transaction
            among, hospitals = sql.among("hospital_id", others)
            update = f"UPDATE {EVENTS.name} SET classes = ? WHERE ingest = ? AND {among}"
            sql.change(EVENTS.name, update, [EMERGENCY, self._ingest, hospitals])

    def finish(self, report: Report) -> Ingested:
        report.reject(REASON, self._forgotten)
        if not self._touched:
            return Ingested("visits", report)
        reclassed = review_classes(self._session, pl.concat(self._classes))
        done = refold(self._session, self._touched | reclassed, self._ingest, self._rows, report)
        if done.removed:
            report.note(f"Visits that were stored before and no longer count: {done.removed:,}.")
        newest = {id_: from_ms(at) for id_, at in self._newest.items()}
        return Ingested("visits", report, done.added, done.updated, done.unchanged, newest=newest)


def ingest_events(session: Session, ingest: Ingest, sources: EventSources, hospital: str | None) -> Ingested:
    """`hospital` is the registered id of the one hospital that the sources are from, whatever they call it."""
    ids = session.hospitals.ids
    if hospital is not None and hospital not in ids:
        raise InputError("Give ", Option("hospital"), f" a registered id, such as {ids[0]}.")
    sources.hospital, sources.unnamed = hospital, ids[0] if len(ids) == 1 else ONE_HOSPITAL
    intake, strangers = Intake(session, ingest.id), Counter[str]()
    events, stored = _registered(session, ingest, sources, strangers), 0
    while batch := list(islice(events, BATCH)):
        ingest.claim({event.hospital_id for event in batch} - {""})
        intake.add([hashed(event, session.store.key) for event in batch], sources.asked)
        stored += len(batch)
    sources.check_readable()
    if hospital is not None and len(sources.senders - {""}) > 1:
        raise InputError(
            Option("hospital"),
            " is for the visits of one hospital, and these are from ",
            listing(sorted(sources.senders)),
            ". Pick one with ",
            Option("where", "hospital_id=THEIRS"),
            ".",
        )
    report = sources.report
    if strangers:
        why: list[Part] = [
            "The source calls its hospital ",
            listing(sorted(strangers), 5),
            f", and the workspace's ids are like {ids[0]}.",
        ]
        if not stored:
            raise InputError(
                *why, " Say whose it is with ", Option("hospital"), ", or see carecast hospitals add."
            )
        report.reject(UNREGISTERED, strangers.total())
        report.note(*why)
    if stored and sources.asked is None:
        intake.leave_other_classes_out()
    return intake.finish(report)


def _registered(
    session: Session, ingest: Ingest, sources: EventSources, strangers: Counter[str]
) -> Iterator[Event]:
    ids = set(session.hospitals.ids)
    for event in sources:
        event.at = event.at or to_ms(ingest.now)  # What removes an Encounter may have no time to expire by.
        if event.hospital_id in ids:
            yield event
        elif not event.hospital_id:  # A deletion, which must reach no further than its sender may.
            yield from (replace(event, hospital_id=id_) for id_ in ingest.only or [""])
        elif event.type is not EventType.PARENT:
            strangers[event.hospital_id] += 1


def undo(session: Session, ingest: int) -> Undone:
    """Of exports or of events: one ingest may have brought both."""
    with beneath_messages(session, None, None):
        of_exports = versions.undo(session, ingest)
    forget_connections(session, ingest)
    if not (ids := visits_with_events(session, ingest=ingest)):
        return of_exports
    around = {event.visit for event, _, _ in related(session, ids).values()}
    session.table(EVENTS, ingest=ingest).delete()
    done = refold(session, around | review_classes(session), None, Counter(ids))
    if done.added or done.updated or done.removed:
        session.save_record(UNDONE, [*(session.record(UNDONE, list[int]) or []), ingest])
    own = Undone(done.removed, done.added + done.updated, done.unchanged)
    return Undone(*map(sum, zip(of_exports, own, strict=True)))

"""A live feed of HL7 messages: each is mapped and journalled at once, and all are folded into visits soon after."""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import UTC, datetime
from itertools import groupby
from time import monotonic
from typing import NamedTuple

import msgspec

from carecast.errors import InputError, Option
from carecast.inputs import ledger
from carecast.inputs.declaration import Ingested
from carecast.inputs.visits.derived import note_connection
from carecast.inputs.visits.events import hashed
from carecast.inputs.visits.log import UNREGISTERED
from carecast.inputs.visits.messages import Intake
from carecast.readers import hl7
from carecast.readers.classes import classes_asked
from carecast.readers.clock import EventClock
from carecast.readers.columns import ONE_HOSPITAL
from carecast.readers.hl7_events import MessageReader
from carecast.readers.remembered import storable
from carecast.store.journal import Journal
from carecast.store.store import Store
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.visits.events import Event

_REGISTRY_AGE_S = 2.0


class Receipt(NamedTuple):
    header: hl7.MessageHeader | None
    hospital_id: str | None = None
    """A registered one, also for a message of another kind."""
    reason: str | None = None
    """Why it was not stored, in words that quote nothing of the patient."""
    malformed: bool = False
    unregistered: bool = False
    """It would have been stored, were its hospital in the workspace."""


class _Entry(msgspec.Struct, omit_defaults=True):
    """A line of the journal, with one of the last three."""

    feed: str
    options: str
    asked: list[str] | None = None
    event: Event | None = None
    reason: str | None = None
    live: tuple[list[str], datetime, datetime] | None = None


class MessageFeed:
    """For one thread. `hospital` owns every message, or maps the names in MSH-4 to registered ids."""

    def __init__(
        self, store: Store, name: str, hospital: str | Mapping[str, str] | None, options: ReadOptions
    ) -> None:
        self._store, self._journal, self._hospital = store, Journal(store.folder), hospital
        self._ids: set[str] = set()
        self._read_registry()
        if not self._ids >= ({hospital} if isinstance(hospital, str) else set((hospital or {}).values())):
            raise InputError("Give ", Option("hospital"), f" a registered id, such as {min(self._ids)}.")
        shown = msgspec.json.encode(storable(options, Report())).decode()
        self._entry = _Entry(name, shown, classes_asked(options))
        options = options.over(ReadOptions(timezone=store.region.timezone))
        self._reader = MessageReader(options, EventClock(options, lambda: datetime.now(UTC)), self._owner)

    def receive(self, raw: bytes) -> Receipt:
        """Take one message. Unless the receipt gives a reason, its event is on disk when this returns."""
        message = hl7.tidied(raw[: hl7.MAX_MESSAGE_BYTES]).lstrip()
        receipt = Receipt(hl7.message_header(message))
        self._reader.forget_times()  # In the hour that repeats, their meaning changes.
        try:
            if len(raw) > hl7.MAX_MESSAGE_BYTES:
                raise hl7.MalformedError(f"more than {hl7.MAX_MESSAGE_BYTES >> 20} MiB")
            if receipt.header and hl7.is_several(message):
                raise hl7.MalformedError("more than one MSH segment")
            found = self._reader.read(message)
        except hl7.MalformedError as error:
            return self._counted(receipt._replace(reason=str(error), malformed=True))
        if self._is_registered(self._reader.hospital_id):
            receipt = receipt._replace(hospital_id=self._reader.hospital_id)
        if isinstance(found, str):
            return self._counted(receipt._replace(reason=found))
        if receipt.hospital_id is None:
            return self._counted(receipt._replace(reason=UNREGISTERED, unregistered=True))
        self._append(True, event=hashed(found, self._store.key))
        return receipt

    def note_live(self, hospital_ids: Collection[str], since: datetime, until: datetime) -> None:
        """A connection brought all that these hospitals sent in that time. Call it again as `until` moves on."""
        if known := sorted(filter(self._is_registered, hospital_ids)):
            self._append(False, live=(known, since.astimezone(UTC), until.astimezone(UTC)))

    def _counted(self, receipt: Receipt) -> Receipt:
        self._append(False, reason=receipt.reason)
        return receipt

    def _append(self, durably: bool, **content: object) -> None:
        self._journal.append(
            msgspec.json.encode(msgspec.structs.replace(self._entry, **content)), durably=durably
        )

    def _owner(self, named: str) -> str:
        if isinstance(self._hospital, str):
            return self._hospital
        unnamed = min(self._ids) if len(self._ids) == 1 else ONE_HOSPITAL
        return (self._hospital or {}).get(named, named or unnamed)

    def _is_registered(self, hospital_id: str | None) -> bool:
        if hospital_id not in self._ids and monotonic() - self._read_at > _REGISTRY_AGE_S:
            self._read_registry()
        return hospital_id in self._ids

    def _read_registry(self) -> None:
        with self._store.read() as session:
            self._ids, self._read_at = set(session.hospitals.ids), monotonic()


def fold_journal(store: Store, now: datetime) -> list[Ingested]:
    """Store what live feeds have journalled. After a crash some of it is stored twice, which changes no visit."""
    journal, parts = Journal(store.folder), []
    if journal.is_empty():
        return []
    with store.write() as session:
        files, lines = journal.take()
        decoder, entries = msgspec.json.Decoder(_Entry), []
        for line in lines:
            with suppress(msgspec.DecodeError):  # It was cut short, and so never acknowledged.
                entries.append(decoder.decode(line))
        entries.sort(key=lambda entry: (entry.feed, entry.options))
        for (feed, options), group in groupby(entries, lambda entry: (entry.feed, entry.options)):
            own, report = list(group), Report()
            ingest = ledger.running(session, "visits", feed, options, now)
            intake = Intake(session, ingest)
            if events := [entry.event for entry in own if entry.event]:
                intake.add(events, own[0].asked)
            report.rejected.update(entry.reason for entry in own if entry.reason)
            report.rows = len(events) + report.rejected.total()
            part = intake.finish(report)
            for hospital_ids, since, until in (entry.live for entry in own if entry.live):
                note_connection(session, ingest, hospital_ids, since, until)
            ledger.add_to(session, ingest, part)
            parts += [part] * bool(report.rows)
    for path in files:
        path.unlink(missing_ok=True)
    return parts

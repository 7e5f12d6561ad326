"""All the events of some sources, as a stream, and the visits that they come to."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import deepcopy

import polars as pl
from msgspec.structs import astuple, replace

from carecast.errors import InputError, Message, Option, plural
from carecast.readers import hl7
from carecast.readers.classes import classes_asked
from carecast.readers.clock import EventClock
from carecast.readers.columns import ONE_HOSPITAL
from carecast.readers.event_table import EventTable
from carecast.readers.fhir import EncounterReader, resources_in
from carecast.readers.hl7_events import NO_VISIT, MessageReader
from carecast.tabular.formats import is_fhir, wide_encoding
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import NOT_CHOSEN, ParsedTable, Report
from carecast.tabular.sources import File
from carecast.tabular.times import mixed_clocks
from carecast.visits.events import DELETED, EMERGENCY, Event, EventType, distinct, event_order, is_wanted
from carecast.visits.folding import Visit, as_frame, fold_events

UNPLACED = "of a visit with no arrival or appointment time"
_MANY_EVENTS = 16
"""A visit with more has the updates that say nothing new thinned out."""
_FEW_IN_DOUBT = 0.1


class EventSources:
    """Files of HL7 or FHIR, and tables of events. Each pass over it reads the files again, and makes a new report."""

    def __init__(self, files: Sequence[File], tables: Sequence[EventTable], options: ReadOptions) -> None:
        if options.features and (files or tables):
            raise InputError(
                "Messages and tables of events give no further columns. Leave out ",
                Option("features"),
                ", or name them in a log with one row a visit.",
            )
        self.files, self._tables, self._options = files, tables, options
        self.asked = classes_asked(options) if files else None
        self.hospital: str | None = None
        """Set it to make every event that hospital's."""
        self.unnamed = ONE_HOSPITAL
        """The hospital of the events that name none."""
        self.unzoned: set[str] = set()
        """The visits that have a message with no UTC offset in its header."""
        self.senders: set[str] = set()
        """The hospitals as the sources name them."""
        self.report, self.clock = Report(), EventClock(options)
        self.faulty: Counter[str] = Counter()

    def __bool__(self) -> bool:
        return bool(self.files or self._tables)

    @property
    def is_hl7(self) -> bool:
        return not self._tables and not any(map(is_fhir, self.files))

    def __iter__(self) -> Iterator[Event]:
        self.report, self.faulty = Report(), Counter()
        for table in self._tables:
            self.report.add(deepcopy(table.report))
            self.clock.plain |= table.timezone is None
            self.clock.with_offset |= table.timezone is not None
            yield from table.events(self._hospital_id)
        for file in self.files:
            yield from self._encounters(file) if is_fhir(file) else self._messages(file)

    def check_readable(self) -> None:
        """After a pass, refuses sources in which every message is malformed."""
        if self.faulty.total() == self.report.rows > 0:
            reason = self.faulty.most_common(1)[0][0]
            remedy = Message("Name its field with ", naming("visit_id", "PID-18"), ".")
            raise InputError(
                f"Nothing can be read: {self.faulty[reason]:,} of {self.report.rows:,} have {reason}. ",
                remedy if reason == NO_VISIT else "Correct the export.",
                source=self.report.examples[reason],
            )

    def _hospital_id(self, named: str) -> str:
        self.senders.add(named)
        return self.hospital or named or self.unnamed

    def _messages(self, file: File) -> Iterator[Event]:
        wide = wide_encoding(file)
        options = replace(self._options, encoding="utf-8") if wide else self._options
        reader, number = MessageReader(options, self.clock, self._hospital_id), 0
        for number, message in enumerate(hl7.messages_in(file, wide), 1):
            try:
                found = reader.read(message)
            except hl7.MalformedError as error:
                self._leave_out(error, f"{file.name}, message {number}")
                continue
            if isinstance(found, Event):
                yield found
            else:
                self._leave_out(found, f"{file.name}, message {number}")
        self.unzoned |= reader.unzoned
        self._tally(number, "HL7 v2", "messages", reader)

    def _encounters(self, file: File) -> Iterator[Event]:
        reader, number = EncounterReader(self._options, self.clock, self._hospital_id), 0
        for number, found in enumerate((each for raw in resources_in(file) for each in reader.read(raw)), 1):
            if isinstance(found, list):
                yield from found
            else:
                self._leave_out(found, f"{file.name}, resource {number}")
        self._tally(number, "FHIR", "Encounters", reader)

    def _leave_out(self, why: Exception | str, where: str) -> None:
        self.report.reject(why if isinstance(why, str) else str(why), 1, where)
        self.faulty[str(why)] += isinstance(why, Exception)

    def _tally(self, rows: int, form: str, shape: str, reader: MessageReader | EncounterReader) -> None:
        notes = reader.outcomes.explain_unknown()
        self.report.add(Report(rows, dict(reader.columns), notes=notes, forms=[form], shape=shape))


def read_events(sources: EventSources) -> ParsedTable:
    """The visits, in order of time. Rows are left out with the visits that they are about."""
    by_visit, rows = _gathered(sources)
    report, timezone = sources.report, sources.clock.timezone
    if sources.clock.is_mixed:
        # A few stray messages need not stop the rest, but their visits cannot be placed.
        doubtful = sources.unzoned
        if not sources.is_hl7 or not 0 < sum(rows[key] for key in doubtful) <= _FEW_IN_DOUBT * rows.total():
            raise mixed_clocks(None)
        for key in doubtful:
            del by_visit[key]
            report.reject(Message("of a visit whose times need ", Option("timezone")), rows[key])
    visits = fold_events(by_visit, timezone)
    beside_emergencies = any(visit.patient_class == EMERGENCY for visit in visits)
    kept = wanted_visits(
        visits, lambda visit: is_wanted(visit.patient_class, sources.asked, beside_emergencies), rows, report
    )
    frame = as_frame(kept, timezone).with_columns(
        pl.col("visit_id").str.splitn("\x1f", 2).struct[1].alias("visit_id")
    )
    return ParsedTable(
        frame.sort(pl.coalesce("arrived_at", "scheduled_at"), "hospital_id", "visit_id"), report
    )


def wanted_visits(
    visits: Iterable[Visit], is_of_class: Callable[[Visit], bool], rows: Counter[str], report: Report
) -> list[Visit]:
    """The visits that count. Where a key has none, its `rows` are tallied as left out, with the reason."""
    kept, reasons, cancelled = [], {}, set()
    for visit in visits:
        if not visit.is_placed:
            if visit.cancelled:
                cancelled.add(visit.visit_id)
            else:
                reasons[visit.visit_id] = UNPLACED
        elif not visit.chosen:
            reasons[visit.visit_id] = NOT_CHOSEN
        elif not is_of_class(visit):
            asking = Option("where", f"class={visit.patient_class}")
            reasons[visit.visit_id] = Message(
                f"of class {visit.patient_class}, which is read only with ", asking
            )
        else:
            kept.append(visit)
    for key in reasons.keys() - {visit.visit_id for visit in kept}:
        report.reject(reasons[key], rows[key])
    if count := sum(key in rows for key in cancelled):
        report.note(f"{plural(count, 'visit')} {'was' if count == 1 else 'were'} cancelled.")
    return kept


def _gathered(sources: EventSources) -> tuple[dict[str, list[Event]], Counter[str]]:
    """Each visit's events, and how many rows it had.

    Long runs of updates are thinned to save memory. If that may have changed a visit, a second pass reads it whole.
    """
    by_visit: dict[str, list[Event]] = {}
    dropped: Counter[str] = Counter()
    limits: dict[str, int] = {}
    thinned: set[str] = set()
    for event in sources:
        if (events := by_visit.get(key := event.visit)) is None:
            by_visit[key] = [event]
            continue
        events.append(event)
        if len(events) >= _MANY_EVENTS and len(events) >= limits.get(key, 0):
            once = distinct(events)
            by_visit[key] = fewer = _thinned(once)
            limits[key] = 2 * len(fewer)
            dropped[key] += len(events) - len(fewer)
            if len(fewer) < len(once):
                thinned.add(key)
    rows = dropped + Counter(
        {key: sum(e.type is not EventType.PARENT for e in own) for key, own in by_visit.items()}
    )
    if again := {key for key in thinned if _needs_all_events(by_visit[key])}:
        by_visit |= {key: [] for key in again}
        for event in sources:
            if event.visit in again:
                by_visit[event.visit].append(event)
    return by_visit, rows


def _thinned(events: list[Event]) -> list[Event]:
    """Of updates with equal values, keep only the first, the last and the one that happened earliest."""
    edges: dict[object, list[Event]] = {}
    for event in sorted((each for each in events if each.type is EventType.UPDATE), key=event_order):
        times = [
            (ours, time if not time or time[0] != event.at else 0)
            for ours, time in (event.named_times or {}).items()
        ]
        # The first eight fields tell one message from another, and the rest are its values.
        alike = edges.setdefault(
            (astuple(replace(event, named_times=None))[8:], *times), [event, event, event]
        )
        alike[1], alike[2] = min(alike[1], event, key=lambda each: each.at), event
    needed = {id(event) for alike in edges.values() for event in alike}
    return [event for event in events if event.type is not EventType.UPDATE or id(event) in needed]


def _needs_all_events(events: list[Event]) -> bool:
    """Whether something was cancelled, deleted or begun again, so that an update in the middle may matter."""
    times = [time[0] for each in events for time in (each.named_times or {}).values() if time]
    return (
        DELETED in times
        or any(
            each.type >= EventType.MERGE or DELETED in (each.admit_at, each.discharge_at) for each in events
        )
        or sum(each.type is EventType.ARRIVAL for each in distinct(events)) > 1
    )

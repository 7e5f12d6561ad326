"""What one HL7 v2 message says of a visit."""

import re
from collections.abc import Callable
from contextlib import suppress
from zlib import crc32

from carecast.errors import InputError, Private
from carecast.readers.classes import class_of, meets, other_conditions
from carecast.readers.clock import EventClock
from carecast.readers.hl7 import NULL, MalformedError, decoded, delimiters_of, time_of
from carecast.readers.hl7_fields import FieldPath, first
from carecast.tables import VISIT_TIMES
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import NOT_CHOSEN
from carecast.times import DAY_MS
from carecast.visits.events import DELETED, INPATIENT, Event, EventType, NamedTimes, key_of
from carecast.visits.outcomes import DISPOSITIONS, Outcomes

LABELS = {
    "visit_id": "PV1-19",
    "hospital_id": "MSH-4",
    "class": "PV1-2",
    "service": "PV1-10",
    "priority": "OBX:11283-9",
    "outcome": "PV1-36",
}
NO_VISIT = "no visit number"
LONGEST_LABEL = 100

_EVENT_TYPES = {
    f"{kind}^{trigger}": event_type
    for kind, triggers, event_type in (
        ("ADT", "A04", EventType.ARRIVAL),
        ("ADT", "A01 A06", EventType.ADMISSION),
        ("ADT", "A02 A09 A10", EventType.MOVE),
        ("ADT", "A08 A15 A16 A25 A26 A54", EventType.UPDATE),
        ("ADT", "A14", EventType.DECISION),
        ("ADT", "A03", EventType.DEPARTURE),
        ("ADT", "A42 A50", EventType.MERGE),
        ("ADT", "A05", EventType.BOOKING),
        ("ADT", "A38", EventType.CANCEL_BOOKING),
        ("ADT", "A11", EventType.CANCEL_ADMISSION),
        ("ADT", "A07", EventType.CANCEL_INPATIENT),
        ("ADT", "A12 A32 A33", EventType.CANCEL_MOVE),
        ("ADT", "A27", EventType.CANCEL_DECISION),
        ("ADT", "A13", EventType.CANCEL_DEPARTURE),
        ("ADT", "A23", EventType.DELETION),
        ("SIU", "S12 S13 S14 S26", EventType.BOOKING),
        ("SIU", "S15 S16 S17", EventType.CANCEL_BOOKING),
        ("ORM", "O01", EventType.ORDER),
        ("OMG", "O19", EventType.ORDER),
        ("OMI", "O23", EventType.ORDER),
    )
    for trigger in triggers.split()
}
_BOOKED_AT = {
    "SIU": [FieldPath.named(name) for name in ("TQ1-7", "SCH-11.4", "AIS-4")],
    "ADT": [FieldPath.named(name) for name in ("PV2-8", "PV1-44")],
    "": [FieldPath.named(name) for name in ("OBR-36", "TQ1-7", "ORC-7.4", "OBR-27.4")],
}
_SCH, _ORC, _MODALITY, _PRIOR_VISIT = map(FieldPath.named, ("SCH-1", "ORC-1", "OBR-24", "MRG-5"))
_ORDER_ENDS = ("CA", "OC", "CR", "DC", "OD", "DR")
_KIND = re.compile(r"[A-Z][A-Z\d]{2}(?:\^[A-Z][A-Z\d]\d)?")
_COUNTER = re.compile(r"\D*(?:\d+[-._:])*\d*?(\d{1,4})", re.ASCII)
_PADDING = [""] * 46
_UNSEEN = -2
_MOST_TIMES = 20_000


class MessageReader:
    """Reads only the fields that make a visit. `owner` gives the hospital's id for the name in a message."""

    def __init__(self, options: ReadOptions, clock: EventClock, owner: Callable[[str], str]) -> None:
        self.outcomes = Outcomes(options.outcomes, DISPOSITIONS)
        self.hospital_id: str | None = None
        """The hospital of the last message, even one that gave no event."""
        self._clock, self._owner, self._encoding = clock, owner, options.encoding
        self._times: dict[str, int | None] = {"": None, NULL: DELETED}
        self.unzoned: set[str] = set()
        """With no time zone given, the visits that had no offset in MSH-7."""
        self._has_zone = bool(options.timezone)
        self._meanings: dict[str, str] = {}
        given = {ours.lower(): theirs for ours, theirs in options.columns.items()}
        if unknown := given.keys() - {*LABELS, *VISIT_TIMES}:
            raise InputError(
                "HL7 messages have no ",
                Private(f'"{min(unknown)}"', "such column"),
                ". Write ",
                naming("NAME", "FIELD"),
                f", where NAME is one of: {', '.join([*LABELS, *VISIT_TIMES])}.",
            )
        self.columns = LABELS | {"arrived_at": "PV1-44", "ended_at": "PV1-45"} | given
        fields = {ours: FieldPath.named(self.columns[ours]) for ours in LABELS}
        self._own = {
            ours: field if ours == "visit_id" else field.as_label("columns")
            for ours, field in fields.items()
            if ours in given
        }
        self._priority = fields["priority"]
        self._named = [
            (ours, FieldPath.named(name))
            for ours in VISIT_TIMES
            if ours in given
            for name in given[ours].split("|")
        ]
        self._triggers = {field.trigger for _, field in self._named}
        self._only_named: dict[str, tuple[int, bool] | None] = dict.fromkeys(
            given.keys() & (set(VISIT_TIMES) - {"started_at", "left_at"})
        )
        self._conditions = [
            (each, fields.get(each.column) or FieldPath.named(each.column))
            for each in other_conditions(options)
        ]
        for _, field in self._conditions:
            field.as_label("where")
        self._senders = [each for each, field in self._conditions if field == fields["hospital_id"]]

    def read(self, message: bytes) -> Event | str:
        """The event in a `tidied` message, or the reason that it has none. Raises `MalformedError`."""
        self.hospital_id = None
        text = decoded(message, self._encoding)
        delimiters = delimiters_of(text)
        separator, own = delimiters[0], self._own
        head, _, body = text.partition("\r")
        msh = head.split(separator)
        if len(msh) < 9 or not msh[8]:
            raise MalformedError("no message type in MSH-9")
        named = (
            own["hospital_id"].value(text, delimiters) if "hospital_id" in own else first(msh[3], delimiters)
        )
        if self._senders and not all(meets(each, named) for each in self._senders):
            return NOT_CHOSEN
        hospital_id = self.hospital_id = self._owner(named[:LONGEST_LABEL])

        evn, pv1 = (
            _fields(text, "\rEVN" + separator, separator),
            _fields(text, "\rPV1" + separator, separator),
        )
        family = msh[8][:3]
        trigger = msh[8][4:7] or first(evn[1], delimiters) or ("O01" if family == "ORM" else "")
        event_type = _EVENT_TYPES.get(kind := f"{family}^{trigger}") or (
            EventType.UPDATE if trigger in self._triggers else None
        )
        if event_type is None:
            if not _KIND.fullmatch(kind := kind.rstrip("^")):
                raise MalformedError("no message type in MSH-9")
            return f"a kind of message that changes no visit ({kind})"

        offset = msh[6].partition(delimiters[1])[0].strip()[-5:]
        offset = offset if offset[:1] in ("+", "-") else ""
        time = self._time
        sent = time(msh[6], delimiters, "")
        recorded = time(evn[2], delimiters, offset) if evn[2] != msh[6] else sent
        recorded = sent if recorded is None or recorded == DELETED else recorded
        if recorded is None or recorded == DELETED:
            raise MalformedError("no time in MSH-7 or EVN-2")
        at = time(evn[6], delimiters, offset) if evn[6] and evn[6] != NULL else None
        number = own["visit_id"].value(text, delimiters) if "visit_id" in own else first(pv1[19], delimiters)
        number = "" if number == NULL else number
        control = msh[9] if len(msh) > 9 else ""
        counter = None if control.isdecimal() else _COUNTER.fullmatch(control[:60])
        event = Event(
            event_type,
            hospital_id,
            key_of(hospital_id, number),
            at or recorded,
            recorded,
            sent or recorded,
            int(control[-4:]) if control.isdecimal() else int(counter[1]) if counter else 0,
            crc32(body.rstrip().encode(errors="replace")),
            class_of(own["class"].value(text, delimiters) if "class" in own else first(pv1[2], delimiters)),
        )
        if event_type <= EventType.BOOKING or event_type is EventType.CANCEL_BOOKING:
            booking = self._booking(event, family, text, delimiters, offset)
            if booking and not number:
                number, event.visit, event.loose = booking, key_of(hospital_id, booking), True
        elif event_type is EventType.MERGE:
            event.link = key_of(hospital_id, _PRIOR_VISIT.value(text, delimiters))
        if not number:
            if family == "ADT" and not pv1[0]:
                raise MalformedError("no PV1 segment")
            raise MalformedError(NO_VISIT)
        if family == "ADT" and event_type > EventType.BOOKING:
            event.admit_at = time(pv1[44], delimiters, offset) if pv1[44] else None
            event.discharge_at = time(pv1[45], delimiters, offset) if pv1[45] else None
            if pv1[3]:
                event.ward = crc32(first(pv1[3], delimiters).encode(errors="replace")) or None
            if trigger == "A06":
                event.patient_class = INPATIENT
        if event.type < EventType.CANCEL_BOOKING:
            self._label(event, pv1, text, delimiters)
            event.named_times = self._named_times(event, trigger, pv1, text, delimiters, offset)
        if not (offset or self._has_zone):
            self.unzoned.add(event.visit)
        if self._conditions:
            values = ((each, field.value(text, delimiters)) for each, field in self._conditions)
            event.chosen = all((value or not each.value) and meets(each, value) for each, value in values)
        return event

    def _booking(self, event: Event, family: str, text: str, delimiters: str, offset: str) -> str:
        """Fill in a booking or an order. Returns its own number."""
        numbers = []
        if family == "SIU":
            numbers = _SCH.segment_in(text, delimiters)[1:3]
        elif family != "ADT":
            orc = _ORC.segment_in(text, delimiters) + _PADDING
            numbers, control = orc[2:4], first(orc[1], delimiters)
            if control in _ORDER_ENDS or first(orc[5], delimiters) in ("CA", "DC"):
                event.type = EventType.CANCEL_BOOKING
            elif control not in ("NW", "SN"):
                event.type = EventType.BOOKING
            if orc[9] != NULL:
                event.at = self._time(orc[9], delimiters, offset) or event.at
            event.service = _MODALITY.value(text, delimiters).strip('"')[:LONGEST_LABEL] or None
        for field in _BOOKED_AT.get(family, _BOOKED_AT[""]):
            event.scheduled = self._time(field.value(text, delimiters), delimiters, offset)
            if event.scheduled is not None:
                break
        number = next((found for each in numbers if (found := first(each, delimiters).strip('"'))), "")
        event.link = key_of(event.hospital_id, f"\x1f{family == 'SIU'}\x1f{number}") if number else None
        return number

    def _label(self, event: Event, pv1: list[str], text: str, delimiters: str) -> None:
        own = self._own
        if "service" in own:
            event.service = _label(own["service"].value(text, delimiters))
        elif pv1[10]:
            event.service = _label(first(pv1[10], delimiters))
        if "outcome" in own:
            word, spelled = own["outcome"].value(text, delimiters), ""
        else:
            word, spelled = pv1[36] and first(pv1[36], delimiters), pv1[36]
        if word:
            if word not in self._meanings:
                if len(self._meanings) > _MOST_TIMES:
                    self._meanings.clear()
                self._meanings[word] = (
                    self.outcomes.of_any(
                        [word[:LONGEST_LABEL], first(spelled.partition(delimiters[1])[2], delimiters)]
                    )
                    or ""
                )
            event.outcome = self._meanings[word]

    def _named_times(
        self, event: Event, trigger: str, pv1: list[str], text: str, delimiters: str, offset: str
    ) -> NamedTimes | None:
        """The priority and its time, and the times that the site has named."""
        found = dict(self._only_named)
        if "priority" in self._own or "11283-9" in text:
            fields = self._priority.segment_in(text, delimiters)
            event.priority = _label(self._priority.part(fields, delimiters))
            if event.priority is not None and "triaged_at" not in found:
                stated = self._stated(
                    (fields + _PADDING)[14] if self._priority.code else "", event, delimiters, offset
                )
                found["triaged_at"] = (stated or event.at if event.priority else DELETED, False)
        for column, field in self._named:
            if field.trigger not in (None, trigger) or found.get(column):
                continue
            if field.segment is None:
                found[column] = (event.at, False)
                continue
            fields = pv1 if field.segment == "PV1" else field.segment_in(text, delimiters)
            if field.position >= len(fields) or not (whole := fields[field.position]):
                continue
            value = field.part(fields, delimiters)
            if field.equals:
                if value.upper() == field.equals:
                    found[column] = (event.at, False)
            elif value == NULL:
                found[column] = (DELETED, False)
            elif stated := self._stated(value, event, delimiters, offset):
                found[column] = (stated, True)
            elif value or (field.component is None and whole.strip(delimiters + " ")):
                observed = (
                    self._stated((fields + _PADDING)[14], event, delimiters, offset) if field.code else None
                )
                found[column] = (observed or event.at, False)
        return found or None

    def _stated(self, value: str, event: Event, delimiters: str, offset: str) -> int | None:
        """The time in a field, if it holds one within a year of the message. Otherwise it may be a doctor's number."""
        if len(value) >= 12 and value[:12].isdecimal():
            with suppress(MalformedError):
                time = self._time(value, delimiters, offset)
                return time if time is not None and abs(time - event.recorded) < 366 * DAY_MS else None
        return None

    def _time(self, field: str, delimiters: str, offset: str) -> int | None:
        """`offset` is that of MSH-7, which holds for every time that has none."""
        known = field + offset if offset and field and field != NULL else field
        if (time := self._times.get(known, _UNSEEN)) != _UNSEEN:
            return time
        text = first(field, delimiters) if delimiters[1] in field or delimiters[2] in field else field.strip()
        if text == NULL:
            return DELETED
        has_own = not offset or not text or "+" in text or "-" in text or text.endswith("Z")
        written = time_of(text if has_own else text + offset)
        if len(self._times) > _MOST_TIMES:
            self.forget_times()
        self._times[known] = time = self._clock.ms(written) if written else None
        return time

    def forget_times(self) -> None:
        self._times = {"": None, NULL: DELETED}


def _fields(text: str, start: str, separator: str) -> list[str]:
    """The fields of the first segment that begins with `start`, padded with empty ones."""
    if (at := text.find(start) + 1) == 0:
        return _PADDING
    end = text.find("\r", at)
    fields = (text[at:end] if end > 0 else text[at:]).split(separator, 60)
    return fields + _PADDING if len(fields) < len(_PADDING) else fields


def _label(value: str) -> str | None:
    return "" if value == NULL else value[:LONGEST_LABEL] or None

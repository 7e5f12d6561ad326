"""FHIR R4 Encounters, from NDJSON, a Bundle or one resource. Only the few fields that make a visit are decoded."""

import codecs
import re
from collections.abc import Callable, Iterator
from datetime import datetime
from zlib import crc32

import msgspec
from msgspec import Raw, Struct

from carecast.errors import InputError
from carecast.readers.classes import class_of, meets, other_conditions
from carecast.readers.clock import EventClock
from carecast.readers.hl7 import MAX_MESSAGE_BYTES, MalformedError
from carecast.readers.hl7_events import LONGEST_LABEL
from carecast.tables import VISIT_TIMES
from carecast.tabular.names import naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import NOT_CHOSEN
from carecast.tabular.sources import File, refusing_damage
from carecast.times import DAY_MS, NEVER_MS
from carecast.visits.events import EMERGENCY, INPATIENT, Event, EventType, key_of
from carecast.visits.outcomes import DISPOSITIONS, Outcomes

_STATUSES = ("planned", "arrived", "triaged", "in-progress", "onleave", "finished")
_VOID = ("cancelled", "entered-in-error")
_DISPOSITIONS = {
    **DISPOSITIONS,
    **dict.fromkeys(("home", "alt-home"), "discharged"),
    **dict.fromkeys(("other-hcf", "hosp", "long", "psy", "rehab", "snf"), "transferred"),
    "aadvice": "left",
    "exp": "died",
    "oth": "",
}
_FROM_EMERGENCY = {"emd", "emergency room"}
_DEEPEST = 4
"""Bundles within Bundles."""


class _Coding(Struct):
    code: str = ""
    display: str = ""


class _Concept(Struct):
    coding: list[_Coding] = []
    text: str = ""

    def words(self) -> list[str]:
        found = [*(each.code for each in self.coding), *(each.display for each in self.coding), self.text]
        return [word[:LONGEST_LABEL] for word in found if word]


class _Identifier(Struct):
    value: str = ""
    use: str = ""
    type: _Concept = msgspec.field(default_factory=_Concept)


class _Reference(Struct):
    reference: str = ""
    identifier: _Identifier | None = None
    display: str = ""


class _Period(Struct):
    start: str = ""
    end: str = ""


class _Past(Struct):
    period: _Period
    status: str = ""
    class_: _Coding | None = msgspec.field(default=None, name="class")


class _Meta(Struct, rename="camel"):
    last_updated: str = ""
    version_id: str = ""


class _Hospitalization(Struct, rename="camel"):
    admit_source: _Concept = msgspec.field(default_factory=_Concept)
    discharge_disposition: _Concept = msgspec.field(default_factory=_Concept)


class _Encounter(Struct, rename="camel"):
    id: str = ""
    status: str = ""
    class_: _Coding = msgspec.field(default_factory=_Coding, name="class")
    meta: _Meta = msgspec.field(default_factory=_Meta)
    identifier: list[_Identifier] = []
    status_history: list[_Past] = []
    class_history: list[_Past] = []
    service_type: _Concept = msgspec.field(default_factory=_Concept)
    priority: _Concept = msgspec.field(default_factory=_Concept)
    period: _Period = msgspec.field(default_factory=_Period)
    hospitalization: _Hospitalization = msgspec.field(default_factory=_Hospitalization)
    service_provider: _Reference = msgspec.field(default_factory=_Reference)
    part_of: _Reference = msgspec.field(default_factory=_Reference)


class _Request(Struct):
    method: str = ""
    url: str = ""


class _Entry(Struct, rename="camel"):
    full_url: str = ""
    resource: Raw = Raw(b"{}")
    request: _Request = msgspec.field(default_factory=_Request)


class _Resource(Struct, rename="camel"):
    resource_type: str = ""
    entry: list[_Entry] = []


class EncounterReader:
    def __init__(self, options: ReadOptions, clock: EventClock, owner: Callable[[str], str]) -> None:
        self.outcomes, self._clock, self._owner = Outcomes(options.outcomes, _DISPOSITIONS), clock, owner
        self._conditions = other_conditions(options)
        given = dict(options.columns)
        self._by_id = given.get("visit_id") == "id"
        if given.get("visit_id") in ("id", "identifier"):
            del given["visit_id"]
        if not (given.keys() <= set(VISIT_TIMES) and set(given.values()) <= set(_STATUSES)):
            raise InputError(
                "In FHIR a time is named by a status, as in ",
                naming("started_at", "triaged"),
                f". The statuses are {', '.join(_STATUSES)}. The visit's id may be ",
                naming("visit_id", "id"),
                ".",
            )
        if any(each.column not in ("hospital_id", "service", "priority") for each in self._conditions):
            raise InputError("Encounters can be chosen by their class, hospital_id, service or priority.")
        self._statuses = {"triaged_at": "triaged", "started_at": "in-progress"} | given
        self.columns = {
            "visit_id": "id" if self._by_id else "identifier, or else id",
            "hospital_id": "serviceProvider",
            "service": "serviceType",
            "priority": "priority",
            "arrived_at": "period.start",
            "ended_at": "period.end",
            "outcome": "hospitalization.dischargeDisposition",
        } | {ours: f"statusHistory: {status}" for ours, status in self._statuses.items()}

    def read(
        self, resource: bytes | Raw, address: str = "", depth: int = 0
    ) -> Iterator[list[Event] | Exception | str]:
        """For the resource, or each one in a Bundle: its events, why it has none, or a `MalformedError`."""
        try:
            found = msgspec.json.decode(resource, type=_Resource)
            if found.resource_type == "Encounter":
                yield self._events(msgspec.json.decode(resource, type=_Encounter), address)
            elif found.resource_type != "Bundle" or depth == _DEEPEST:
                yield "a resource that is not an Encounter"
        except MalformedError as error:
            yield error
            return
        except (ValueError, RecursionError):
            yield MalformedError("JSON that is not a FHIR R4 resource")
            return
        for entry in found.entry if found.resource_type == "Bundle" and depth < _DEEPEST else ():
            if entry.request.method == "DELETE" and re.search(r"(?:^|/)Encounter/", entry.request.url):
                link = _link(_id_in(entry.request.url))
                yield [Event(EventType.DELETION, "", link, 0, NEVER_MS, link=link, loose=True)]
            else:
                yield from self.read(entry.resource, entry.full_url, depth + 1)

    def _events(self, found: _Encounter, address: str) -> list[Event] | str:
        own_id, provider = found.id or _id_in(address), found.service_provider
        numbers = sorted(
            (each for each in found.identifier if each.value.strip() and each.use not in ("old", "temp")),
            key=lambda each: ("VN" not in each.type.words(), each.use not in ("usual", "official")),
        )
        number = numbers[0].value.strip() if numbers and not self._by_id else own_id
        if not number:
            raise MalformedError("an Encounter with no id")
        named = _id_in(provider.reference) or (provider.identifier or _Identifier()).value or provider.display
        if not all(meets(each, named) for each in self._conditions if each.column == "hospital_id"):
            return NOT_CHOSEN
        hospital_id = self._owner(named[:LONGEST_LABEL])
        times, patient_class, outcome = self._course(found)
        labels = {
            "hospital_id": named,
            "service": next(iter(found.service_type.words()), None),
            "priority": next(iter(found.priority.words()), None),
        }
        # Without a time of update, the state that has got further is the later one.
        progress = (*_STATUSES, *_VOID).index(found.status) if found.status in (*_STATUSES, *_VOID) else 0
        version = found.meta.version_id
        state = Event(
            EventType.STATE,
            hospital_id,
            key_of(hospital_id, number),
            max(times.values(), default=0),
            self._time(found.meta.last_updated, is_instant=True) or 0,
            (int(version) * 1000 if version.isdecimal() and len(version) < 10 else 0)
            + 10 * progress
            + len(times),
            digest=crc32(msgspec.json.encode(found)),
            patient_class=patient_class,
            service=labels["service"],
            priority=labels["priority"],
            outcome=outcome,
            named_times=None
            if found.status in _VOID
            else {ours: (time, True) for ours, time in times.items()},
            link=_link(own_id or number),
            chosen=all(meets(each, labels[each.column] or "") for each in self._conditions),
        )
        if patient_class != EMERGENCY or not found.part_of.reference or found.status in _VOID:
            return [state]
        link, day = _link(_id_in(found.part_of.reference)), state.at // DAY_MS * DAY_MS
        return [state, Event(EventType.PARENT, hospital_id, link, day, NEVER_MS, link=link, loose=True)]

    def _course(self, found: _Encounter) -> tuple[dict[str, int], str | None, str | None]:
        """An Encounter's times, patient class and outcome."""
        entered: dict[str, int] = {}
        for past in found.status_history:
            if (start := self._time(past.period.start)) is not None:
                entered[past.status] = min(start, entered.get(past.status, start))
        # A history need not list the present status, which then began as the last one ended.
        if found.status not in entered and found.status_history:
            ends = [self._time(past.period.end) for past in found.status_history]
            if None not in ends:
                entered[found.status] = max(end for end in ends if end is not None)
        start, end = self._time(found.period.start), self._time(found.period.end)
        times = {"scheduled_at": start}
        if found.status != "planned":
            is_over = found.status not in _STATUSES[:-1]
            end = (end or entered.get("finished")) if is_over else None
            times = {"arrived_at": entered.get("arrived", start), "ended_at": end}
        times |= {ours: entered.get(status) for ours, status in self._statuses.items()}

        stay = found.hospitalization
        patient_class, outcome = (
            class_of(found.class_.code),
            self.outcomes.of_any(stay.discharge_disposition.words()),
        )
        earlier = [
            each for each in found.class_history if each.class_ and class_of(each.class_.code) == EMERGENCY
        ]
        if patient_class == INPATIENT and earlier:
            patient_class, outcome = EMERGENCY, "admitted"
            on_ward = [self._time(each.period.start) for each in found.class_history if each not in earlier]
            admitted = self._time(earlier[-1].period.end) or min(filter(None, on_ward), default=None)
            if admitted is None:
                raise MalformedError("an admission with no time in classHistory")
            times["ended_at"] = admitted
        elif patient_class == EMERGENCY and _FROM_EMERGENCY & {
            word.lower() for word in stay.admit_source.words()
        }:
            patient_class = INPATIENT
        return {ours: time for ours, time in times.items() if time is not None}, patient_class, outcome

    def _time(self, text: str, is_instant: bool = False) -> int | None:
        """None for a date with no time of day."""
        if len(text) <= 10:
            return None
        try:
            time = datetime.fromisoformat(text)
        except ValueError:
            raise MalformedError("a time that cannot be read") from None
        return int(time.timestamp() * 1000) if is_instant and time.tzinfo else self._clock.ms(time)


def resources_in(file: File) -> Iterator[bytes]:
    """Each line of NDJSON, one at a time, or else the whole document."""
    with file.open() as stream:
        lines = stream.read_lines(1 << 16, MAX_MESSAGE_BYTES).removeprefix(codecs.BOM_UTF8).lstrip()
        if _is_json(lines.partition(b"\n")[0]) and lines.startswith(b"{"):
            while lines:
                yield from filter(bytes.strip, lines.split(b"\n"))
                lines = stream.read_lines(1 << 20, MAX_MESSAGE_BYTES)
            return
    with refusing_damage(file.name, "FHIR"):
        whole = file.content().removeprefix(codecs.BOM_UTF8).lstrip()
        resources = msgspec.json.decode(whole if whole.startswith(b"[") else b"[%b]" % whole, type=list[Raw])
    yield from map(bytes, resources)


def _is_json(line: bytes) -> bool:
    try:
        msgspec.json.decode(line, type=Raw)
    except (ValueError, RecursionError):
        return False
    return True


def _id_in(reference: str) -> str:
    """
    >>> _id_in("https://x/Organization/7/_history/2"), _id_in("Organization?identifier=npi|7"), _id_in("urn:uuid:7")
    ('7', '7', '7')
    """
    return re.split(r"[/|=#]|^urn:uuid:", reference.partition("/_history")[0])[-1].strip()


def _link(encounter_id: str) -> str:
    """An Encounter's key. It has no hospital, since a deletion names none."""
    return key_of("", f"Encounter/{encounter_id}")

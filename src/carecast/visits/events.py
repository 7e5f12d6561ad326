"""Something that happened to a visit, as an HL7 message, a FHIR Encounter or a row of a table tells it.

Times are epoch milliseconds. A value that is None was not sent, and leaves the visit's as it is.
"""

from collections.abc import Callable, Iterable, Mapping
from enum import IntEnum
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

DELETED = -1
"""A time that the sender took back. A label that was taken back is ""."""
CLASSES = EMERGENCY, OUTPATIENT, INPATIENT, OTHER = "emergency", "outpatient", "inpatient", "other"


class EventType(IntEnum):
    """Its numbers are stored. Events that nothing else tells apart are taken in this order."""

    ORDER = 1
    BOOKING = 2
    ARRIVAL = 3
    ADMISSION = 4
    """With an inpatient's class it is an admission to the hospital, and otherwise a bed in the department."""
    MOVE = 5
    UPDATE = 6
    DECISION = 7
    DEPARTURE = 8
    MERGE = 9
    """The visit that `link` names is this one."""
    STATE = 10
    """A whole visit, as a FHIR Encounter gives it. It replaces any earlier state with the same `link`."""
    PARENT = 11
    """The state that `link` names is the stay in hospital that followed an emergency visit."""
    CANCEL_BOOKING = 20
    CANCEL_ADMISSION = 21
    """Where there was no admission, it cancels the arrival."""
    CANCEL_INPATIENT = 22
    CANCEL_MOVE = 23
    CANCEL_DECISION = 24
    CANCEL_DEPARTURE = 25
    DELETION = 26


NamedTimes = Mapping[str, tuple[int, bool] | None]
"""The time columns that an event fills, each with a time and whether the event states that time.

An event that only shows that something has happened gives its own time. The last stated time wins, or else the
earliest of the others. None means that the standard fields must not fill that column.
"""


class Event(Struct, array_like=True, gc=False):
    """It holds nothing of the patient but `visit` and `link`, which are hashed before it is stored."""

    type: EventType
    hospital_id: str
    visit: str
    """As `key_of` makes it."""
    at: int
    """When it happened."""
    recorded: int
    sent: int = 0
    sequence: int = 0
    digest: int = 0
    """Of its content. With `recorded` and `sequence` it tells a repeat."""
    patient_class: str | None = None
    ward: int | None = None
    """A checksum of the ward or unit."""
    admit_at: int | None = None
    """PV1-44, which holds the arrival, and later perhaps the admission."""
    discharge_at: int | None = None
    """PV1-45."""
    scheduled: int | None = None
    service: str | None = None
    priority: str | None = None
    outcome: str | None = None
    named_times: NamedTimes | None = None
    link: str | None = None
    """The booking, order or Encounter that it is about."""
    loose: bool = False
    """It names no visit, so it belongs to the one that has the same `link`, if there is one."""
    chosen: bool = True
    """Whether it meets the user's conditions. A visit is read if any of its events does."""


def key_of(hospital_id: str, visit_id: str) -> str:
    return f"{hospital_id}\x1f{visit_id}"


event_order: Callable[[Event], tuple[int, ...]] = attrgetter("recorded", "sent", "sequence", "type", "digest")
"""A cancellation may bear the time of what it cancels, so events are taken as recorded and not as they happened."""
identity: Callable[[Event], tuple[int, ...]] = attrgetter("digest", "recorded", "sequence", "type")


def distinct(events: Iterable[Event]) -> list[Event]:
    """Without repeats. Each keeps its first time of sending, and its last values, which newer options may have read."""
    found: dict[tuple[int, ...], Event] = {}
    for event in events:
        earlier = found.setdefault(own := identity(event), event)
        if earlier is not event:
            found[own] = replace(event, sent=earlier.sent) if earlier.sent < event.sent else event
    return list(found.values())


def regroup(by_visit: dict[str, list[Event]]) -> None:
    """Move loose events to their visits, and the events of a visit that was merged to the one that it joined."""
    linked = [event for events in by_visit.values() for event in events if event.link]
    if not any(event.loose or event.type is EventType.MERGE for event in linked):
        return
    owners: dict[str | None, set[tuple[str, str]]] = {}
    for event in linked:
        if not event.loose:
            owners.setdefault(event.link, set()).add((event.hospital_id, event.visit))
    for event in linked:
        if event.loose:
            found = [visit for at, visit in owners.get(event.link, ()) if event.hospital_id in (at, "")]
            if len(found) == 1 and found[0] != event.visit:
                by_visit[event.visit].remove(event)
                by_visit[found[0]].append(event)
    joined: dict[str, str] = {}
    for event in sorted((each for each in linked if each.type is EventType.MERGE), key=event_order):
        prior, kept = str(event.link), event.visit
        if joined.get(kept) == prior:  # The number was changed back.
            del joined[kept]
        kept = joined.get(kept, kept)
        if prior != kept and by_visit.get(prior):
            by_visit[kept] += by_visit[prior]
            by_visit[prior] = []
            joined = {old: kept if new == prior else new for old, new in joined.items()} | {prior: kept}


def is_wanted(patient_class: str | None, asked: Iterable[str] | None, beside_emergencies: bool) -> bool:
    """Unless classes are `asked` for, a source that has emergency visits gives only those and any of no class."""
    if asked is not None:
        return patient_class is None or patient_class in asked
    return patient_class in (EMERGENCY, None) or not beside_emergencies

"""Fold events into visits. The result is the same in any order, and with any repeats."""

from collections.abc import Sequence
from datetime import UTC, datetime
from operator import attrgetter
from zoneinfo import ZoneInfo

import polars as pl
from msgspec import Struct

from carecast.tables import VISIT_TIMES, visits_schema
from carecast.times import HOUR_MS, as_times
from carecast.visits.cancelling import uncancelled
from carecast.visits.events import (
    DELETED,
    EMERGENCY,
    INPATIENT,
    OUTPATIENT,
    Event,
    EventType,
    distinct,
    event_order,
    regroup,
)

# Looking a member up on its enum is slow, and these are compared with every event.
_ORDER, _BOOKING, _ARRIVAL = EventType.ORDER, EventType.BOOKING, EventType.ARRIVAL
_ADMISSION, _MOVE, _DECISION = EventType.ADMISSION, EventType.MOVE, EventType.DECISION
_DEPARTURE, _STATE = EventType.DEPARTURE, EventType.STATE
_ANOTHER_VISIT_MS = 12 * HOUR_MS
_AFTER_ARRIVAL = ("triaged_at", "started_at", "decided_at", "ended_at", "left_at")
_type = attrgetter("type")


class Visit(Struct, gc=False):
    """The visit columns, with the events' key as `visit_id`, and what decides whether it is wanted."""

    visit_id: str
    hospital_id: str
    service: str | None = None
    priority: str | None = None
    ordered_at: int | None = None
    scheduled_at: int | None = None
    arrived_at: int | None = None
    started_at: int | None = None
    ended_at: int | None = None
    left_at: int | None = None
    triaged_at: int | None = None
    decided_at: int | None = None
    outcome: str | None = None
    patient_class: str | None = None
    chosen: bool = True
    cancelled: bool = False
    """It then has no times, or only those of a booking that still stands."""

    @property
    def is_placed(self) -> bool:
        return self.arrived_at is not None or self.scheduled_at is not None


def fold_events(by_visit: dict[str, list[Event]], timezone: str | None) -> list[Visit]:
    """`by_visit` has each key's events in the order of delivery, and is regrouped. A key may give several visits."""
    regroup(by_visit)
    zone, visits = ZoneInfo(timezone or "UTC"), []
    for key, delivered in by_visit.items():
        if not delivered:
            continue
        events = distinct(delivered)
        last_type = max(map(_type, events))
        if last_type >= _STATE and any(event.type is _STATE for event in events):
            visits += _latest_states(key, events)
            continue
        events.sort(key=event_order)
        for own in _split_reused(events):
            kept, cancelled = uncancelled(own) if last_type > _STATE else (own, False)
            visit = Visit(
                key, own[0].hospital_id, chosen=any(each.chosen for each in own), cancelled=cancelled
            )
            _fill_in(visit, kept, zone)
            visits.append(visit)
    return visits


def as_frame(visits: Sequence[Visit], timezone: str | None) -> pl.DataFrame:
    schema = visits_schema(timezone)
    plain = {name: pl.Int64 if name in VISIT_TIMES else pl.String for name in schema}
    frame = pl.DataFrame({name: [getattr(visit, name, None) for visit in visits] for name in schema}, plain)
    return frame.with_columns(as_times(frame[name] * 1000, timezone) for name in VISIT_TIMES)


def _latest_states(key: str, events: list[Event]) -> list[Visit]:
    """A visit from the latest state of each Encounter. Of two that tie, the later delivery is a correction."""
    states = sorted((each for each in events if each.type is _STATE), key=lambda each: event_order(each)[:3])
    visits = []
    for link, state in {each.link: each for each in states}.items():
        others = {each.type for each in events if each.link == link and each.recorded >= state.recorded}
        visit = Visit(key, state.hospital_id, chosen=state.chosen)
        visit.cancelled = EventType.DELETION in others or state.named_times is None
        if state.named_times is not None and not visit.cancelled:
            visit.service, visit.priority, visit.outcome = (
                state.service,
                state.priority,
                state.outcome or None,
            )
            for column, mark in state.named_times.items():
                setattr(visit, column, mark and mark[0])
            visit.patient_class = INPATIENT if EventType.PARENT in others else state.patient_class
            _leave(visit)
        visits.append(visit)
    return visits


def _split_reused(events: list[Event]) -> list[list[Event]]:
    """Split at each arrival that is plainly of another visit, since visit numbers are sometimes used again."""
    starts, first, came, went = [0], events[0], None, None
    for position, event in enumerate(events):
        event_type = event.type
        stated = event.admit_at if event.admit_at != DELETED else None
        if event_type is _ARRIVAL or event_type is _ADMISSION:
            time = stated or event.at
            if came is not None and time > came:
                if event_type is _ARRIVAL:
                    long_after = min(time - came, event.recorded - first.recorded) > _ANOTHER_VISIT_MS
                    another = long_after or (went is not None and time > went)
                else:
                    alike = event.patient_class == first.patient_class
                    another = alike and went is not None and time - went > _ANOTHER_VISIT_MS
                if another:
                    starts.append(position)
                    came = went = None
            if came is None:
                first, came = event, time
        elif event_type is _DEPARTURE:
            went = event.discharge_at if event.discharge_at not in (None, DELETED) else event.at
            if came is None:
                first, came = event, stated or went + HOUR_MS  # The clock may have gone back.
        elif event_type is EventType.CANCEL_DEPARTURE:
            went = None
    if len(starts) == 1:
        return [events]
    return [events[start:end] for start, end in zip(starts, [*starts[1:], len(events)], strict=True)]


def _fill_in(visit: Visit, events: list[Event], zone: ZoneInfo) -> None:
    """Fill the visit in from its uncancelled events, which are in order."""
    stay = [each for each in events if each.type > _BOOKING]
    if stay and stay[0].type is not _ARRIVAL:  # Within one minute, nothing happens before the arrival.
        stay.sort(key=lambda each: (each.recorded, each.type is not _ARRIVAL))
    classes = [each.patient_class for each in stay] or [each.patient_class or OUTPATIENT for each in events]
    visit.patient_class = EMERGENCY if EMERGENCY in classes else next(filter(None, classes), None)
    if len(stay) < len(events) and visit.patient_class != EMERGENCY:  # Tests for an emergency book no visit.
        _book(visit, [each for each in events if each.type <= _BOOKING])
    named = _named_times(events)
    admission = _follow_stay(visit, stay, zone)
    if admission:
        _admit(visit, stay, admission, "decided_at" in named)
    for column, time in named.items():
        # What is first filled in on the ward, such as its doctor, did not happen in the department.
        if admission and time and column in ("started_at", "triaged_at") and time > (visit.ended_at or time):
            continue
        setattr(visit, column, time)
    if (arrived := visit.arrived_at) is not None:
        for column in _AFTER_ARRIVAL:
            time = getattr(visit, column)
            if time is not None and time < arrived <= time + HOUR_MS and _in_repeated_hour(time, zone):
                setattr(visit, column, time + HOUR_MS)
    _leave(visit)


def _book(visit: Visit, plans: list[Event]) -> None:
    times = {each.link: each.scheduled for each in plans if each.scheduled is not None}
    visit.scheduled_at = min((time for time in times.values() if time != DELETED), default=None)
    visit.ordered_at = min((each.at for each in plans if each.type is _ORDER), default=None)
    for each in plans:
        if each.service is not None:
            visit.service = each.service or None
        if each.priority is not None:
            visit.priority = each.priority or None


def _named_times(events: list[Event]) -> dict[str, int | None]:
    found: dict[str, int | None] = {}
    for event in events:
        if event.named_times:
            for column, mark in event.named_times.items():
                if mark is None:
                    found.setdefault(column, None)
                elif mark[0] == DELETED:
                    found[column] = None
                elif mark[1] or (known := found.get(column)) is None or mark[0] < known:
                    found[column] = mark[0]
    return found


def _follow_stay(visit: Visit, events: list[Event], zone: ZoneInfo) -> int:
    """Follow the patient up to any admission to the hospital. Returns the position of that event, or else 0."""
    may_be_admitted = settled = registered = readmitted = False
    departed_at = None
    for position, event in enumerate(events):
        event_type, came, went = event.type, event.admit_at, event.discharge_at
        if may_be_admitted and event.patient_class == INPATIENT:
            return position
        if event.patient_class == visit.patient_class != INPATIENT:
            may_be_admitted = True
        if event_type is _ADMISSION and departed_at is not None:
            readmitted, visit.outcome = True, visit.outcome or "admitted"
        if readmitted:  # Under the same number and class, but no longer in the department.
            continue

        arrived = visit.arrived_at
        if came == DELETED:
            visit.arrived_at = arrived if settled else None
        elif event_type is _ARRIVAL and (came is not None or not registered):
            visit.arrived_at, registered = came or event.at, True
        elif event_type is _ADMISSION and arrived is not None:
            # From here on the field may hold the time of this event, and no longer the arrival.
            settled = settled or (came is not None and came > arrived)
        elif event_type is _ADMISSION:
            visit.arrived_at = came or event.at
        elif came is not None and came != arrived and not settled:
            is_plan = arrived is None and came > max(event.recorded, event.sent) + HOUR_MS
            is_same = arrived is not None and came == arrived + HOUR_MS and _in_repeated_hour(arrived, zone)
            visit.arrived_at = arrived if is_plan or is_same else came

        if went == DELETED:
            visit.ended_at = departed_at = event.at if event_type is _DEPARTURE else None
        elif event_type is _DEPARTURE:
            visit.ended_at = departed_at = went or departed_at or event.at
        elif went is not None and (departed_at is not None or went <= max(event.recorded, event.sent)):
            visit.ended_at = went
        elif event_type is _DECISION and visit.decided_at is None:
            visit.decided_at = event.at
        if event.service is not None:
            visit.service = event.service or None
        if event.priority is not None:
            visit.priority = event.priority or None
        if event.outcome is not None:
            visit.outcome = event.outcome or None
    return 0


def _admit(visit: Visit, events: list[Event], position: int, stays_open: bool) -> None:
    """The visit ends as the patient becomes an inpatient, unless a later move shows a wait for a bed.

    Where the site has named the decision to admit, it `stays_open` until that move.
    """
    admission, visit.outcome = events[position], "admitted"
    if visit.ended_at is not None:
        return
    if admission.type is _DEPARTURE:
        visit.ended_at = (
            admission.discharge_at if admission.discharge_at not in (None, DELETED) else admission.at
        )
        return
    came = admission.admit_at
    time = came if came is not None and (visit.arrived_at or came) < came <= admission.at else admission.at
    unit = next((each.ward for each in reversed(events[:position]) if each.ward), None)
    visit.ended_at = time
    if admission.ward != unit and admission.ward and unit:
        return
    for later in events[position + 1 :]:
        moved = later.ward != unit if later.ward and unit else stays_open and later.type is _MOVE
        if moved and (stays_open or (admission.ward and later.type is _MOVE)):
            visit.decided_at, visit.ended_at = visit.decided_at or time, later.at
            return
        if stays_open and later.type is _DEPARTURE:
            visit.ended_at = later.discharge_at if later.discharge_at not in (None, DELETED) else later.at
            return
    if stays_open:
        visit.ended_at = None


def _leave(visit: Visit) -> None:
    if visit.outcome == "left" and visit.started_at is None and visit.left_at is None:
        visit.left_at = visit.ended_at
    elif visit.ended_at is None and visit.started_at is not None:
        visit.ended_at = visit.left_at


def _in_repeated_hour(time_ms: int, zone: ZoneInfo) -> bool:
    """Whether the clock shows the same an hour later."""
    return datetime.fromtimestamp((time_ms + HOUR_MS) / 1000, UTC).astimezone(zone).fold == 1

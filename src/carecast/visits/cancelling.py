"""Take out of one visit's events those that were cancelled, and the cancellations themselves."""

from msgspec.structs import replace

from carecast.visits.events import INPATIENT, Event, EventType, event_order

_OPENS = (EventType.ARRIVAL, EventType.ADMISSION)
_CANCELS = {
    EventType.CANCEL_BOOKING: (EventType.ORDER, EventType.BOOKING),
    EventType.CANCEL_ADMISSION: _OPENS,
    EventType.CANCEL_INPATIENT: (EventType.ADMISSION,),
    EventType.CANCEL_MOVE: (EventType.MOVE,),
    EventType.CANCEL_DECISION: (EventType.DECISION,),
    EventType.CANCEL_DEPARTURE: (EventType.DEPARTURE,),
    EventType.DELETION: _OPENS,
}


def uncancelled(events: list[Event]) -> tuple[list[Event], bool]:
    """The events that still count, and whether the visit itself was cancelled. `events` are in `event_order`."""
    kept: list[Event] = []
    void, done = False, set()
    for event in _after_their_targets(events):
        event_type = event.type
        if event_type < EventType.CANCEL_BOOKING:
            void = void and event_type not in _OPENS
            if not void or event_type <= EventType.BOOKING:
                kept.append(event)
        elif event_type is EventType.CANCEL_BOOKING:
            kept = [
                each for each in kept if each.type > EventType.BOOKING or event.link not in (each.link, None)
            ]
        elif event_type is EventType.CANCEL_DEPARTURE:
            kept = _not_departed(kept, event)
        elif event_type is EventType.DELETION:
            kept, void = [], True
        elif (
            event_type,
            event.at,
            event.recorded,
        ) not in done:  # A copy under a new number cancels nothing more.
            done.add((event_type, event.at, event.recorded))
            if event_type in (EventType.CANCEL_MOVE, EventType.CANCEL_DECISION):
                kept = _without_last(kept, _CANCELS[event_type][0])
            elif (
                left := _not_admitted(kept, only_inpatient=event_type is EventType.CANCEL_INPATIENT)
            ) is not None:
                kept = left
            elif event_type is EventType.CANCEL_ADMISSION:
                kept, void = [each for each in kept if each.type <= EventType.BOOKING], True
    return kept, void or not kept


def _after_their_targets(events: list[Event]) -> list[Event]:
    """Times are often only to the minute, so a cancellation with no earlier target moves past one in its minute."""
    ordered = list(events)
    for cancel in (event for event in events if event.type in _CANCELS):
        own = ordered.index(cancel)
        targets = [at for at, each in enumerate(ordered) if each.type in _CANCELS[cancel.type]]
        if targets and targets[0] > own and ordered[targets[0]].recorded == cancel.recorded:
            ordered.insert(targets[0], ordered.pop(own))
    return ordered


def _without_last(events: list[Event], event_type: EventType) -> list[Event]:
    """Without the last event of that type, or any copy of it."""
    last = [(each.at, each.digest) for each in events if each.type is event_type][-1:]
    return [each for each in events if each.type is not event_type or (each.at, each.digest) not in last]


def _not_admitted(events: list[Event], only_inpatient: bool) -> list[Event] | None:
    """The events with the admission undone. None if there is no admission, or the visit began with it."""
    stay = [each for each in events if each.type > EventType.BOOKING]
    if stay and stay[0].patient_class != INPATIENT and any(each.patient_class == INPATIENT for each in stay):
        return [each for each in events if each.patient_class != INPATIENT]
    left = _without_last(events, EventType.ADMISSION)
    began = any(each.type is EventType.ARRIVAL for each in stay) or (stay and stay[0] in left)
    return left if began and len(left) < len(events) and not only_inpatient else None


def _not_departed(events: list[Event], cancel: Event) -> list[Event]:
    """The events with the last departure undone, also in the updates that repeat it. Earlier stays keep theirs."""
    last = max(
        (at for at, each in enumerate(events) if each.type is EventType.DEPARTURE), default=len(events)
    )
    start = max((at for at, each in enumerate(events[:last]) if each.type in _OPENS), default=0)
    departures = [each for each in events[start:] if each.type is EventType.DEPARTURE]
    # A departure that ties with the cancellation may be the corrected one, which must stay.
    tied = [each for each in departures if event_order(each)[:3] == event_order(cancel)[:3]]
    spared = [each for each in tied if each.discharge_at != cancel.discharge_at or each.discharge_at is None]
    spared = sorted(spared, key=lambda each: each.discharge_at or each.at)[-1:] if len(departures) > 1 else []
    return events[:start] + [
        each if each.type is EventType.DEPARTURE else replace(each, discharge_at=None, outcome=None)
        for each in events[start:]
        if each.type is not EventType.DEPARTURE or each in spared
    ]

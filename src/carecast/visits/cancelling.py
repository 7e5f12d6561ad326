"""Take out of one visit's events those that were cancelled, and the cancellations themselves."""

from msgspec.structs import replace

from carecast.visits.events import INPATIENT, Event, Step, in_turn

_OPENS = (Step.ARRIVAL, Step.ADMISSION)
_CANCELS = {
    Step.CANCEL_BOOKING: (Step.ORDER, Step.BOOKING),
    Step.CANCEL_ADMISSION: _OPENS,
    Step.CANCEL_INPATIENT: (Step.ADMISSION,),
    Step.CANCEL_MOVE: (Step.MOVE,),
    Step.CANCEL_DECISION: (Step.DECISION,),
    Step.CANCEL_DEPARTURE: (Step.DEPARTURE,),
    Step.DELETION: _OPENS,
}


def standing(events: list[Event]) -> tuple[list[Event], bool]:
    """Those of `events`, which are in turn, that still count. And whether the visit itself was cancelled."""
    kept: list[Event] = []
    void, done = False, set()
    for event in _after_their_targets(events):
        step = event.step
        if step < Step.CANCEL_BOOKING:
            void = void and step not in _OPENS
            if not void or step <= Step.BOOKING:
                kept.append(event)
        elif step is Step.CANCEL_BOOKING:
            kept = [each for each in kept if each.step > Step.BOOKING or event.link not in (each.link, None)]
        elif step is Step.CANCEL_DEPARTURE:
            kept = _not_departed(kept, event)
        elif step is Step.DELETION:
            kept, void = [], True
        elif (step, event.at, event.recorded) not in done:  # A copy under a new number cancels nothing more.
            done.add((step, event.at, event.recorded))
            if step in (Step.CANCEL_MOVE, Step.CANCEL_DECISION):
                kept = _without_last(kept, _CANCELS[step][0])
            elif (left := _not_admitted(kept, only_inpatient=step is Step.CANCEL_INPATIENT)) is not None:
                kept = left
            elif step is Step.CANCEL_ADMISSION:
                kept, void = [each for each in kept if each.step <= Step.BOOKING], True
    return kept, void or not kept


def _after_their_targets(events: list[Event]) -> list[Event]:
    """Times are often only to the minute. A cancellation with nothing before it is of something in that minute."""
    ordered = list(events)
    for cancel in (event for event in events if event.step in _CANCELS):
        own = ordered.index(cancel)
        targets = [at for at, each in enumerate(ordered) if each.step in _CANCELS[cancel.step]]
        if targets and targets[0] > own and ordered[targets[0]].recorded == cancel.recorded:
            ordered.insert(targets[0], ordered.pop(own))
    return ordered


def _without_last(events: list[Event], step: Step) -> list[Event]:
    """With any copies of it."""
    last = [(each.at, each.digest) for each in events if each.step is step][-1:]
    return [each for each in events if each.step is not step or (each.at, each.digest) not in last]


def _not_admitted(events: list[Event], only_inpatient: bool) -> list[Event] | None:
    """None if there is no admission, or the visit began with it."""
    stay = [each for each in events if each.step > Step.BOOKING]
    if stay and stay[0].patient_class != INPATIENT and any(each.patient_class == INPATIENT for each in stay):
        return [each for each in events if each.patient_class != INPATIENT]
    left = _without_last(events, Step.ADMISSION)
    began = any(each.step is Step.ARRIVAL for each in stay) or (stay and stay[0] in left)
    return left if began and len(left) < len(events) and not only_inpatient else None


def _not_departed(events: list[Event], cancel: Event) -> list[Event]:
    """The updates that followed a departure repeat it. A departure before a later admission was another one."""
    last = max((at for at, each in enumerate(events) if each.step is Step.DEPARTURE), default=len(events))
    start = max((at for at, each in enumerate(events[:last]) if each.step in _OPENS), default=0)
    departures = [each for each in events[start:] if each.step is Step.DEPARTURE]
    # Of those that nothing puts before the cancellation, the last may be what it made way for.
    tied = [each for each in departures if in_turn(each)[:3] == in_turn(cancel)[:3]]
    spared = [each for each in tied if each.went != cancel.went or each.went is None]
    spared = sorted(spared, key=lambda each: each.went or each.at)[-1:] if len(departures) > 1 else []
    return events[:start] + [
        each if each.step is Step.DEPARTURE else replace(each, went=None, outcome=None)
        for each in events[start:]
        if each.step is not Step.DEPARTURE or each in spared
    ]

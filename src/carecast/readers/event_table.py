"""A table with one row an event, such as a process log: a visit, what happened, and when."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from zlib import crc32

import polars as pl

from carecast.errors import Message, Option
from carecast.readers.columns import EVENTS, VISITS
from carecast.tables import VISIT_TIMES
from carecast.tabular.cells import as_ids, as_text
from carecast.tabular.names import key, listing, lookup, map_columns, missing_column, naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable
from carecast.tabular.sheet import Screen, Sheet, check_usable
from carecast.tabular.times import TIME_REMEDY, TimeReader, common_zone, no_time_of_day, time_columns
from carecast.tabular.zones import localize
from carecast.visits.events import Event, EventType, key_of
from carecast.visits.outcomes import Outcomes

_LABELS = ("hospital_id", "service", "priority", "outcome")
_KNOWN_BY_NAME = ("arrived_at", "triaged_at", "decided_at", "left_at")
"""An event called "Start" or "Order" may be of anything."""


@dataclass
class EventTable(ParsedTable):
    """Its frame has a `visit_id`, the labels, the `event`, and its `time` in epoch milliseconds."""

    timezone: str | None
    marked: dict[str, list[str]]
    """The time columns that each event fills."""

    def events(self, owner: Callable[[str], str]) -> Iterator[Event]:
        for visit_id, name, time, hospital, service, priority, outcome in self.frame.iter_rows():
            hospital_id = owner(hospital or "")
            yield Event(
                EventType.UPDATE,
                hospital_id,
                key_of(hospital_id, visit_id),
                time,
                time,
                digest=crc32(f"{name}\x1f{service}\x1f{priority}".encode()),
                service=service,
                priority=priority,
                outcome=outcome,
                named_times=dict.fromkeys(self.marked.get(name, ()), (time, False)) or None,
            )


def is_event_table(header: Sequence[str], options: ReadOptions) -> bool:
    """A log of visits may have a column called "Activity" too, but it also has one for the arrival."""
    if "event" in options.columns:
        return True
    anchors = ("arrived_at", "scheduled_at")
    named = [options.columns[ours].partition("+")[0] for ours in anchors if ours in options.columns]
    if any(VISITS.matches(ours, header) for ours in anchors) or any(lookup(name, header) for name in named):
        return False
    return all(ours in options.columns or EVENTS.matches(ours, header) for ours in ("visit_id", "event"))


def read_event_table(sheet: Sheet, options: ReadOptions) -> EventTable:
    """In the options, a time such as `started_at` is named by its event, or by several with | between them."""
    named = {ours: theirs for ours, theirs in options.columns.items() if ours in VISIT_TIMES}
    columns = {ours: theirs for ours, theirs in options.columns.items() if ours not in named}
    mapping = map_columns(EVENTS, sheet.header, columns, sheet.source)
    for ours in ("visit_id", "event", "time"):
        if ours not in mapping:
            raise missing_column(ours, EVENTS, sheet.header, sheet.source)
    sheet.quote_only(mapping["event"])
    screen = Screen(sheet, options)
    sheet.check_not_empty()
    when = time_columns(sheet, mapping["time"], "time", mapping.get("date", []))
    if when.dates_only:
        raise no_time_of_day(sheet, "time", when)
    stamps = TimeReader(screen, options, [when]).screened(when)
    zone = common_zone([stamps], options, sheet.source)
    cells = {
        "visit_id": as_ids(sheet.frame[mapping["visit_id"][0]], sheet.source),
        "event": as_text(sheet.frame[mapping["event"][0]]),
        "time": localize(stamps, zone).time // 1000,
    }
    screen.fault(cells["time"].is_null(), "no time", str(when), TIME_REMEDY)
    for ours, what in (("visit_id", "no visit id"), ("event", "no event")):
        screen.fault(cells[ours].is_null(), what, mapping[ours][0], Message("Check ", naming(ours), "."))
    check_usable(screen.report)
    cells |= {
        ours: as_ids(sheet.frame[mapping[ours][0]], sheet.source) if ours in mapping else sheet.repeat(None)
        for ours in _LABELS
    }
    frame, report = screen.kept(column.alias(ours) for ours, column in cells.items()), screen.report

    names = frame["event"].value_counts().sort("count", "event", descending=[True, False])["event"].to_list()
    chosen = _events_of(named, names)
    report.columns = {ours: "+".join(theirs) for ours, theirs in mapping.items()}
    screen.note_unused(name for theirs in mapping.values() for name in theirs)
    report.columns |= {ours: " or ".join(found) or named[ours] for ours, found in chosen.items()}
    for ours in (ours for ours, found in chosen.items() if not found):
        report.note("No event here is ", listing([named[ours]]), f", which was named for {ours}.")
    marked = {name: [ours for ours, found in chosen.items() if name in found] for name in names}

    outcomes = Outcomes(options.outcomes)
    stated = {word: outcomes(word) for word in frame["outcome"].drop_nulls().unique()}
    report.notes += outcomes.explain_unknown()
    own = {key(word): ours or None for word, ours in options.outcomes.items()}
    implied = {name: own[key(name)] for name in names if key(name) in own}
    meanings = (
        pl.col(column).replace_strict(meant, default=None, return_dtype=pl.String)
        for column, meant in (("outcome", stated), ("event", implied))
    )
    if spare := [name for name in names if not marked[name] and name not in implied]:
        report.note(
            "Events not used: ",
            listing(spare),
            ". Name one as in ",
            naming("ended_at" if "started_at" in chosen else "started_at", "EVENT"),
            " or ",
            Option("outcomes", {"EVENT": "admitted"}),
            ".",
        )
    if not chosen.keys() & {"arrived_at", "scheduled_at"}:
        raise sheet.error(
            "This table has one row an event. Say which event is the arrival, with ",
            naming("arrived_at", "EVENT"),
            ". The events are ",
            listing(names),
            ".",
        )
    report.shape = "events"
    return EventTable(frame.with_columns(outcome=pl.coalesce(meanings)), report, zone, marked)


def _events_of(named: dict[str, str], names: list[str]) -> dict[str, list[str]]:
    """For each time, the events that the user named, or else the only one with a usual name for it."""
    chosen = {}
    for ours in VISIT_TIMES:
        if ours in named:
            wanted = {key(name) for name in (named[ours], *named[ours].split("|"))}
            chosen[ours] = [name for name in names if key(name) in wanted]
        elif ours in _KNOWN_BY_NAME:
            usual = VISITS.matches(ours, names)
            if ours == "triaged_at" and not usual:  # `VISITS` has a column called "Triage" as the priority.
                usual = [name for name in names if key(name) == "triage"]
            if len(set(map(key, usual))) == 1:
                chosen[ours] = usual
    return chosen

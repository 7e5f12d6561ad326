"""Visit logs. Rows are typed and tallied; whether a visit's times make sense together is not judged here."""

from collections.abc import Sequence
from datetime import date

import polars as pl

from carecast.errors import InputError, Message, Option, joined
from carecast.parallel import thread_map
from carecast.readers.columns import KINDS, ONE_HOSPITAL, VISITS
from carecast.readers.event_sources import EventSources, read_events
from carecast.readers.event_table import EventTable, is_event_table, read_event_table
from carecast.readers.features import read_features
from carecast.readers.series_values import read_figures
from carecast.readers.unused import note_unused
from carecast.tables import VISIT_TIMES, visits_schema
from carecast.tabular.cells import as_ids, as_labels, as_text, label_text, sample_of
from carecast.tabular.formats import holds_events, load
from carecast.tabular.names import map_columns, missing_column, naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.records import nested
from carecast.tabular.report import Harmless, ParsedTable, Report
from carecast.tabular.several import read_each, stack
from carecast.tabular.sheet import Screen, Sheet, check_usable
from carecast.tabular.sources import File, Origin, Source, origins
from carecast.tabular.stamps import Stamps, time_form
from carecast.tabular.times import (
    TIME_REMEDY,
    YEAR_US,
    TimeColumns,
    TimeReader,
    common_zone,
    no_time_of_day,
    time_columns,
)
from carecast.tabular.zones import localize, second_pass
from carecast.times import DAY_US, HOUR_US, MINUTE_US, as_times
from carecast.visits.outcomes import Outcomes

_LABELS = ("visit_id", "hospital_id", "service", "priority", "outcome")
_PLACEHOLDER_DATES = (
    "0001-01-01 1601-01-01 1677-09-21 1753-01-01 1800-01-01 1840-12-31 1858-11-17 1899-12-30 1900-01-01 1904-01-01 "
    "1960-01-01 1970-01-01 2079-06-06 2099-12-31 2262-04-11 2999-12-31 4712-12-31 9999-01-01 9999-12-31"
)
_PLACEHOLDER_DAYS = [
    (date.fromisoformat(day) - date(1970, 1, 1)).days + shift
    for day in _PLACEHOLDER_DATES.split()
    for shift in (-1, 0, 1)
]
"""The first and last dates of databases and their programs. In another zone one is a day earlier or later."""
_EARLIEST_H = {
    "arrived_at": -12,
    "scheduled_at": -12,
    "ordered_at": -21,
    "triaged_at": -3,
    "started_at": -3,
    "decided_at": -3,
    "ended_at": -3,
    "left_at": -3,
}
"""A bare time of day is put in the 24 hours that begin this long after the event before it. A start a little
before the arrival is thus a faulty row, and not a wait of nearly a day."""


def read_visits(sources: Source, options: ReadOptions, *, strict: bool = True) -> ParsedTable:
    """The logs' visits in the order of the input, then those folded from events. Rows with no id are never merged.

    If no visit is left, that is an error when `strict`, and otherwise shows only in the report.
    """
    parts, events = _logs_and_events(origins(sources), options)
    report = Report.of(part.report for part in parts)
    if events:
        parts.append(read_events(events))
        report.add(parts[-1].report)
    whole = ParsedTable(stack([part.frame for part in parts]), report)
    if strict and whole.frame.is_empty():
        events.check_readable()
        raise InputError(joined(["No visits are left.", *report.left_out(), *report.notes]))
    return _tidied(whole)


def read_logs(
    found: Sequence[Origin], options: ReadOptions
) -> tuple[list[ParsedTable], EventSources, Report]:
    """Each log with one row a visit as a table of its own, all sources of events, and the report on the logs."""
    logs, events = _logs_and_events(found, options)
    logs = [_tidied(log) for log in logs]
    return logs, events, Report.of(log.report for log in logs)


def _logs_and_events(found: Sequence[Origin], options: ReadOptions) -> tuple[list[ParsedTable], EventSources]:
    files = [origin for origin in found if isinstance(origin, File) and holds_events(origin, options)]
    others = [origin for origin in found if all(origin is not file for file in files)]
    tables = read_each(others, _read_one, options)[0] if others else []
    logs = [table for table in tables if not isinstance(table, EventTable)]
    return logs, EventSources(files, [table for table in tables if isinstance(table, EventTable)], options)


def _tidied(table: ParsedTable) -> ParsedTable:
    """Drop exact duplicates, and note the unused columns."""
    frame, report = table.frame, table.report
    if frame["visit_id"].count() and frame["visit_id"].hash().n_unique() < frame.height:
        distinct = frame.filter(pl.col("visit_id").is_null() | pl.struct(pl.all()).is_first_distinct())
        report.reject(
            Harmless("an exact duplicate of another visit, id included"), frame.height - distinct.height
        )
        frame = distinct
    note_unused(report, VISITS)
    return ParsedTable(frame, report)


def _read_one(origin: Origin, options: ReadOptions) -> ParsedTable:
    sheet = load(origin, options, KINDS)
    if is_event_table(sheet.header, options):
        return read_event_table(sheet, options)
    mapping = map_columns(VISITS, sheet.header, options.columns, sheet.source)
    if "wait_min" in options.columns and "started_at" not in options.columns:
        mapping.pop("started_at", None)
    sheet.quote_only(mapping[ours][0] for ours in ("hospital_id", "service") if ours in mapping)
    screen = Screen(sheet, options)
    sheet.check_not_empty()
    columns = _time_columns(sheet, mapping)
    reader = TimeReader(screen, options, list(columns.values()))
    threads = 0 if sheet.frame.height > 50_000 else 1
    read = thread_map(reader.stamps, columns.values(), threads)
    stamps = dict(zip(columns, read, strict=True))
    usual = next(iter(stamps.values())).either().median()
    for ours, theirs in columns.items():
        _blank_placeholders(stamps[ours], usual)  # type: ignore[arg-type]
        # An exam may really be ordered years ahead.
        reader.screened(theirs, stamps[ours], strays=ours != "ordered_at")
        if theirs.borrowed and any(s.instant is not None for s in stamps.values()):
            raise sheet.error(
                "These times of day have no UTC offset, and other times here have one. "
                "Give them in full, or pass ",
                Option("ignore_offset", True),
                " to take all as clock times.",
                column=theirs.clock,
            )
    _pass_midnight(stamps, columns)
    anchors = [ours for ours in ("arrived_at", "scheduled_at") if ours in stamps]
    unplaced = pl.select(pl.all_horizontal(stamps[ours].either().is_null().alias(ours) for ours in anchors))
    screen.fault(
        unplaced.to_series(), "no arrival or appointment time", str(columns[anchors[0]]), TIME_REMEDY
    )

    blank = sheet.repeat(None)
    labels = dict.fromkeys(_LABELS, blank)
    present = [ours for ours in _LABELS if ours in mapping]
    labels |= zip(
        present, thread_map(lambda ours: _label(sheet, ours, mapping[ours][0]), present, threads), strict=True
    )
    if labels["hospital_id"].count():
        remedy = Message("Check ", naming("hospital_id"), ".")
        screen.fault(labels["hospital_id"].is_null(), "no hospital id", labels["hospital_id"].name, remedy)
    else:
        labels["hospital_id"] = blank.fill_null(ONE_HOSPITAL)
    if "outcome" in mapping:
        outcomes, words = Outcomes(options.outcomes), labels["outcome"]
        meant = {word: outcomes(word) for word in screen.kept([words]).to_series().drop_nulls().unique()}
        labels["outcome"] = words.replace_strict(meant, default=None, return_dtype=pl.String)
        screen.report.notes += outcomes.explain_unknown()
    by_wait = "started_at" not in columns and {"wait_min", "arrived_at"} <= mapping.keys()
    waits = _waits_us(screen, mapping["wait_min"][0]) if by_wait else None
    check_usable(screen.report)
    screen.report.columns = {ours: mapping[ours][0] for ours in labels if ours in mapping}
    screen.report.columns |= {ours: str(theirs) for ours, theirs in columns.items()}
    zone = common_zone(list(stamps.values()), options, sheet.source)
    times = _instants(stamps, labels["hospital_id"], zone)
    if waits is not None:
        times["started_at"] = times["arrived_at"] + waits
        screen.report.columns["wait_min"] = mapping["wait_min"][0]
    if "left_at" in times and "started_at" in times and "ended_at" not in times:
        times["ended_at"] = times["left_at"].set(
            ~(times["left_at"] >= times["started_at"]).fill_null(False), None
        )
    labels["features"], named = read_features(screen, screen.report.columns)
    clocks = (name for c in columns.values() for name in (c.stamp, c.clock))
    screen.note_unused([*screen.report.columns.values(), *clocks, *named])
    typed = labels | {ours: as_times(times.get(ours, blank.cast(pl.Int64)), zone) for ours in VISIT_TIMES}
    return ParsedTable(screen.kept(typed[ours].alias(ours) for ours in visits_schema(zone)), screen.report)


def _waits_us(screen: Screen, name: str) -> pl.Series:
    """Null for a patient who has not been seen."""
    waits = read_figures(screen, name, waits=True)
    if "low" in waits.columns:
        remedy = "A range or a bound does not say when a visit started. Export each wait in minutes."
        screen.refuse(waits["low"].is_not_null(), name, remedy)
    unreadable = waits["unreadable"] | (waits["value"].abs() * MINUTE_US > YEAR_US).fill_null(False)
    screen.fault(unreadable, "a wait that cannot be read", name, "Write waits in minutes.")
    return (waits["value"].set(unreadable, None) * 60).round().cast(pl.Int64) * (MINUTE_US // 60)


def _label(sheet: Sheet, ours: str, theirs: str) -> pl.Series:
    if ours == "visit_id":
        return as_ids(sheet.frame[theirs], sheet.source)
    return label_text(as_labels(sheet.frame[theirs], sheet.source, any_case=ours != "hospital_id"))


def _time_columns(sheet: Sheet, mapping: dict[str, list[str]]) -> dict[str, TimeColumns]:
    """The columns of each time, in the order of `_EARLIEST_H`, since a bare time of day follows those before it."""
    if "arrived_at" not in mapping and "scheduled_at" not in mapping:
        if sheet.records:
            raise nested(sheet.records, sheet.source)
        raise missing_column("arrived_at", VISITS, sheet.header, sheet.source)
    if "started_at" not in mapping and "arrived_at" not in mapping:
        raise missing_column("started_at", VISITS, sheet.header, sheet.source)
    dates = mapping.get("date", [])
    columns: dict[str, TimeColumns] = {}
    for ours in _EARLIEST_H:
        names = mapping.get(ours, [])
        needed = ours in ("arrived_at", "started_at") or (ours == "scheduled_at" and not columns)
        if not names or not (
            needed or ours in names or any(_holds_times(sheet.frame[name]) for name in names)
        ):
            continue
        found = time_columns(sheet, names, ours, dates or [c.stamp for c in columns.values()][:1])
        if found.dates_only and sheet.frame[found.stamp].count() > 1:
            if ours not in ("arrived_at", "scheduled_at", "started_at"):
                continue
            raise no_time_of_day(sheet, ours, found)
        shared = found.clock is not None and any(c.stamp == found.stamp for c in columns.values())
        columns[ours] = TimeColumns(found.stamp, found.clock, borrowed=shared)
    return columns


def _holds_times(column: pl.Series) -> bool:
    """A column such as "Left" or "Order" may be a flag or a label, and not the time that its name suggests."""
    form = time_form(column)
    return (sample_of(as_text(column)).str.len_bytes() > 2).any() if form == "number" else form != "other"


def _blank_placeholders(stamps: Stamps, usual_us: float | None) -> None:
    """Databases write their first or last date for an event that has not happened.

    A log whose dates were shifted to hide its patients may really lie near one of those.
    """

    def blanked(part: pl.Series | None) -> pl.Series | None:
        if part is None or part.is_between(2 * DAY_US, 100 * YEAR_US).all():
            return part
        day = part // DAY_US
        empty = day.is_in(_PLACEHOLDER_DAYS) | ~day.is_between(_PLACEHOLDER_DAYS[0], _PLACEHOLDER_DAYS[-1])
        if usual_us and usual_us > 2 * YEAR_US:
            empty &= (day - usual_us // DAY_US).abs() > 365
        return part.set(empty.fill_null(False), None)

    stamps.local, stamps.instant = blanked(stamps.local), blanked(stamps.instant)


def _pass_midnight(stamps: dict[str, Stamps], columns: dict[str, TimeColumns]) -> None:
    """Move each time that shares its date column to the day that the visit's other times imply."""
    anchor = None
    for ours, own in stamps.items():
        if own.local is None:
            continue
        if anchor is not None and columns[ours].borrowed:
            hours = _EARLIEST_H[ours]
            earliest = anchor + hours * HOUR_US
            if ours == "started_at" and "arrived_at" not in stamps:
                earliest = anchor - 12 * HOUR_US
            own.local = (earliest + (own.local - earliest) % DAY_US).fill_null(own.local)
        if anchor is None or ours in ("started_at", "ended_at"):
            anchor = own.local if anchor is None else own.local.fill_null(anchor)
        elif ours == "scheduled_at":
            anchor = anchor.fill_null(own.local)


def _instants(stamps: dict[str, Stamps], hospitals: pl.Series, zone: str | None) -> dict[str, pl.Series]:
    """In the hour that repeats, a visit's event takes the second pass if the first would put it out of order."""
    times: dict[str, pl.Series] = {}
    previous = None
    for ours, own in stamps.items():
        localized = localize(own, zone)
        time = localized.time
        follows = ours not in ("arrived_at", "scheduled_at", "ordered_at")
        if localized.later is not None and follows and previous is not None:
            time = localized.later.zip_with(
                (localized.later.is_not_null() & (time < previous)).fill_null(False), time
            )
        elif ours in ("arrived_at", "scheduled_at"):
            time = second_pass(localized, hospitals, on_repeat=False)
        if follows or ours == "arrived_at":
            previous = time if previous is None else time.fill_null(previous)
        times[ours] = time
    return times

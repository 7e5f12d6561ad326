"""Whether a table is a long series, a wide one or a list of arrivals, and which column is which."""

import re
from dataclasses import dataclass, field, replace

import polars as pl

from carecast.errors import InputError, Message, Option
from carecast.metrics import Metric
from carecast.readers.columns import SERIES, metric_named
from carecast.readers.posted import has_units, is_withdrawn, parse_posted
from carecast.tabular.cells import as_text, sample_of
from carecast.tabular.header import cell_type
from carecast.tabular.names import columns_are, key, listing, lookup, map_columns, missing_column, naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.records import KEY, nested, path_to
from carecast.tabular.sheet import TOTAL, Screen, Sheet
from carecast.tabular.stamps import holds_dates, time_form
from carecast.tabular.times import TimeColumns, TimeReader, are_hours, time_columns
from carecast.times import HOUR_US, MINUTE_US

_NOT_VALUES = re.compile(r"id|index|row|unnamed0|year|month|week|weekday|dayofweek|dow|minute")
_OF_A_PERSON = {"age", "patientid", "patient", "mrn", "triage", "priority", "acuity", "esi", "ctas"}
_TOTAL_WORD = r"(?i)(?:^|[\W_])(?:(?:sub)?totals?|totaux|gesamt|average|avg)(?:$|[\W_])"
_ALL_OF_THEM = r"(?i)^\W*(?:all|totals?)[\W_]+(?:hospitals|sites|facilities|departments)\W*$"
_MAY_NAME_HOSPITAL = r"^(?:name|nom|location|ed|er)(?:name)?$|hosp|facility|installation|^site"
_OF_EVENTS = {"event", "eventtype", "eventname", "activity", "conceptname"}
_ONE_PLACE = r"(?i)h[oô]pital\b|hospital\b|clinic|care\b|cent(?:re|er)\b"


@dataclass
class Shape:
    time: TimeColumns
    hospital: str | None
    visit: str | None
    metric: str | None
    """The column that says what each row's value measures."""
    values: list[str] = field(default_factory=list)
    """Empty for a list of arrivals, one for a long table, and more for a wide one."""
    ids: list[str] = field(default_factory=list)
    """The hospital of each of a wide table's columns, where that is not the column's whole name."""


def find_shape(screen: Screen, metric: Metric | None) -> Shape:
    """Rows are arrivals only if the time is named so, if there is nothing else, or if the user says so."""
    sheet, given = screen.sheet, screen.options.columns
    mapping = _mapping(sheet, given, metric)
    time = _time(sheet, mapping, "arrived_at" in given)
    first = {ours: names[0] for ours, names in mapping.items()}
    shape = Shape(time, first.get("hospital_id"), first.get("visit_id"), first.get("metric"))
    says_arrival = bool(SERIES.matches("arrived_at", [time.stamp, time.clock or ""]))
    if "arrived_at" in given:
        return shape if says_arrival else _unless_events(screen, shape)
    taken = (time.stamp, time.clock, shape.hospital, shape.visit, shape.metric)
    others = [name for name in sheet.header if name not in taken and not _NOT_VALUES.fullmatch(key(name))]
    others = [name for name in others if name not in sheet.unnamed or sheet.frame[name].count()]
    picked = {lookup(each.column, sheet.header) for each in screen.options.conditions if each.operator == "="}
    personal = shape.visit is not None or any(key(name) in _OF_A_PERSON for name in {*others} - picked)
    value = first.get("value", "")
    # Among sites called X, Y and Z, "Y" is not the value. Nor is one patient's wait a reading.
    lettered = value == "Y" and shape.hospital is None and {"X", "Z"} & {*sheet.header}
    own_wait = metric_named(value) == "wait_min" and (personal or says_arrival)
    if (
        shape.hospital in (None, KEY)
        and not {"value", "hospital_id"} & given.keys()
        and not (personal or says_arrival)
    ):
        _ask_about_hospitals(screen, others)
    if value and ("value" in given or not (lettered or own_wait)):
        return replace(shape, values=[value])
    if says_arrival and (personal or own_wait or not others):
        return shape
    numeric = _value_columns(sheet, others, picked, metric, wide=shape.hospital is None)
    if time.dates_only and _named_after_hours(numeric):
        raise sheet.error(
            "The columns are hours of the day. Export one row for each hour, with a time and a value.",
            column=numeric[0],
        )
    regular = not personal and _is_regular(sheet, time)
    if says_arrival and not (regular and numeric):
        return shape
    if not numeric and (metric == "arrivals" or not (others or shape.hospital or shape.visit or regular)):
        return _unless_events(screen, shape)
    measured = metric == "wait_min" or any(metric_named(n) or has_units(sheet.frame[n]) for n in numeric)
    if (regular or measured or screen.options.records) and numeric and not personal:
        if shape.hospital is None:
            return replace(shape, values=_without_totals(screen, numeric))
        if len(numeric) == 1:
            return replace(shape, values=numeric)
    if not numeric and (inner := [name for name in others if sheet.frame[name].dtype == pl.Struct]):
        raise nested(path_to(inner[0]), sheet.source)
    raise sheet.error(
        "No column is clearly the value. ",
        columns_are(sheet.header),
        " Name it with ",
        naming("value"),
        ", or if each row is one arrival, pass ",
        naming("arrived_at", str(time)),
        ". A log of visits needs started_at or wait_min too." if personal else ".",
    )


def _mapping(sheet: Sheet, given: dict[str, str], metric: Metric | None) -> dict[str, list[str]]:
    # Where a table has a column for each of several metrics, the one asked for holds the values.
    own = [name for name in sheet.header if metric and metric_named(name) == metric]
    own = [name for name in own if not holds_dates(sheet.frame[name])]
    own = SERIES.matches("value", own) or own
    known = {"value": own[0]} if len(own) == 1 and not SERIES.matches("metric", sheet.header) else {}
    if KEY in sheet.header and holds_dates(sheet.frame[KEY]):
        known["time"] = KEY
    mapping = map_columns(SERIES, sheet.header, known | given, sheet.source)
    flat = "value" in given or "arrived_at" in mapping or {"value", "hospital_id"} <= mapping.keys()
    if sheet.records and not flat:
        raise nested(sheet.records, sheet.source)
    # Beside a date, "Time of day" may hold words such as "Evening".
    if (
        "date" in mapping
        and "time" not in given
        and all(time_form(sheet.frame[n]) == "other" for n in mapping.get("time", []))
    ):
        mapping.pop("time", None)
    return mapping


def _ask_about_hospitals(screen: Screen, names: list[str]) -> None:
    """Hospitals that post at different moments would otherwise merge into one series, with no conflict to show it."""
    frame = screen.sheet.frame
    likely = [
        name for name in names if re.search(_MAY_NAME_HOSPITAL, key(name)) and not _is_numeric(frame[name])
    ]
    labels = {name: screen.kept([frame[name]]).n_unique() for name in likely}
    if labels and labels[name := max(labels, key=labels.__getitem__)] > 1:
        raise screen.sheet.error(
            "If this column names each row's hospital, pass ",
            naming("hospital_id", name),
            ". If it does not, name the values with ",
            naming("value"),
            ".",
            column=name,
        )


def _unless_events(screen: Screen, shape: Shape) -> Shape:
    """`shape`, unless the rows are events of several kinds, which would count each visit several times."""
    for name in screen.sheet.header:
        if key(name) in _OF_EVENTS and screen.kept([screen.sheet.frame[name]]).drop_nulls().n_unique() > 1:
            raise screen.sheet.error(
                "The rows seem to be events of several kinds. Pick the one that is the arrival, with ",
                Option("where", {name: "VALUE"}),
                ".",
                column=name,
            )
    return shape


def _value_columns(
    sheet: Sheet, names: list[str], picked: set[str | None], metric: Metric | None, wide: bool
) -> list[str]:
    """The columns that hold figures. One that `where` uses, or that has no name, counts only if there is no other."""
    numeric = [name for name in names if _is_numeric(sheet.frame[name])]
    waits = metric == "wait_min" or any(has_units(sheet.frame[name]) for name in numeric[:20])
    if waits and (wide or not numeric):
        # Among waits, 2:10 is a figure, and a hospital that is closed throughout is still a hospital.
        numeric = [name for name in names if name in numeric or _holds_waits(sheet.frame[name])]
    numeric = [name for name in numeric if name not in picked] or numeric
    return [name for name in numeric if name not in sheet.unnamed] or numeric


def _holds_waits(column: pl.Series) -> bool:
    cells = as_text(sample_of(column.drop_nulls(), 100)).drop_nulls()
    return len(cells) > 0 and all(is_withdrawn(cell) or parse_posted(cell) for cell in cells)


def totals_among(labels: pl.Series) -> pl.Series:
    """Which of the labels stand for several hospitals: "TOTAL RIVERTON" does, and "Total Care Clinic" does not."""
    named = labels.str.contains(_TOTAL_WORD) & ~labels.str.contains(_ONE_PLACE)
    return named | labels.str.contains(TOTAL) | labels.str.contains(_ALL_OF_THEM)


def _without_totals(screen: Screen, names: list[str]) -> list[str]:
    """A column that is always the sum of the others is a total too, whatever it is called."""
    names = pl.Series(names).filter(~totals_among(pl.Series(names))).to_list() or names
    cells = screen.sheet.frame.select(names).head(200).cast(pl.Float64, strict=False)
    half = cells.sum_horizontal() / 2
    if cells.width > 2 and half.n_unique() > 2:
        return [column.name for column in cells if not (column.count() > 2 and (column == half).all())]
    return names


def several_series(screen: Screen, shape: Shape, conflicts: int) -> InputError:
    """The error for many rows with one hospital and time. Its remedy names the column that tells them apart."""
    time = shape.time
    rows = screen.kept(screen.sheet.frame)
    keys = [name for name in (time.stamp, time.clock, shape.hospital) if name]
    spare = [name for name in screen.report.unused[:50] if not rows[name].dtype.is_nested()]
    # The column that tells most rows apart, with the fewest different values.
    name = max(spare, key=lambda n: (rows.n_unique([*keys, n]), -rows[n].n_unique()), default=None)
    if name is None or rows.n_unique([*keys, name]) == rows.n_unique(keys):
        name, remedy = None, Message("Export one row for each hospital and time.")
    elif not (time.dates_only and time_form(rows[name]) in ("number", "clock")):
        remedy = Message("Pick one with ", Option("where", {name: "VALUE"}), ".")
    elif are_hours(rows[name]):
        option = naming("time", f"{time}+{name}")
        remedy = Message("If ", listing([name]), " is the hour of the day, pass ", option, ".")
    else:
        advice = " numbers the parts of a day, export the time at which each starts."
        remedy = Message("If ", listing([name]), advice)
    if name and shape.hospital is None:
        remedy = Message(remedy, " If that column is the hospital, pass ", naming("hospital_id", name), ".")
    return screen.sheet.error(
        f"{conflicts:,} rows give a second value for a hospital and time, so the table seems to hold several series. ",
        remedy,
        " ",
        columns_are(screen.sheet.header),
    )


def _time(sheet: Sheet, mapping: dict[str, list[str]], told_arrivals: bool) -> TimeColumns:
    dates = mapping.get("date", [])
    names = mapping["arrived_at"] if told_arrivals else mapping.get("time") or mapping.get("arrived_at")
    if names:
        return time_columns(sheet, names, "time", dates)
    taken = {name for columns in mapping.values() for name in columns}
    forms = {name: time_form(sheet.frame[name]) for name in sheet.header[:50] if name not in taken}
    names = dates or [name for name, form in forms.items() if form in ("stamp", "date")]
    if len(names) != 1:
        raise missing_column("time", SERIES, sheet.header, sheet.source)
    time = time_columns(sheet, names, "time")
    clocks = [name for name, form in forms.items() if form == "clock"]
    return TimeColumns(time.stamp, clocks[0]) if time.dates_only and len(clocks) == 1 else time


def _named_after_hours(names: list[str]) -> bool:
    """Whether the columns are named after hours. They would otherwise be read as 24 hospitals' daily counts."""
    numbered = [int(name) for name in names if name.isdecimal()]
    return numbered == list(range(24)) or sum(cell_type(name) == "time" for name in names) > 1


def _is_numeric(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric() or column.dtype == pl.Duration
    cells = [cell.strip() for cell in sample_of(column.drop_nulls(), 100)]
    words = [
        cell for cell in cells if cell_type(cell) != "number" and (":" in cell or not parse_posted(cell))
    ]
    # Words for "missing" may outnumber the numbers, but there are few different ones.
    return len(words) < len(cells) and (2 * len(words) < len(cells) or len(set(words)) <= 3)


def _is_regular(sheet: Sheet, time: TimeColumns) -> bool:
    """Whether the rows come at even steps, as readings do and arrivals do not."""
    if time.dates_only:
        return True
    head = replace(sheet, frame=sheet.frame.head(20_000))
    for order in ("dmy", "mdy"):  # Either will do if it reads them: most steps are within a day.
        options = ReadOptions(date_order=order, ignore_offset=True)
        times = TimeReader(Screen(head, options), options, [time]).stamps(time).either().drop_nulls()
        steps = times.unique().sort().diff().drop_nulls()
        if (times % HOUR_US == 0).all() and len(times):
            return True
        if len(steps) > 1:
            usual = steps.mode().sort()[0]
            if usual >= 5 * MINUTE_US and (steps == usual).sum() >= 0.6 * len(steps):
                return True
    return False

"""Whether a table is a long series, a wide one or a list of arrivals, and which column is which."""

from dataclasses import dataclass, replace

import polars as pl

from carecast.errors import InputError
from carecast.tabular.cells import spread
from carecast.tabular.header import cell_type
from carecast.tabular.names import SERIES, key, listing, lookup, map_columns, missing_column
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import Screen, Sheet, is_total
from carecast.tabular.stamps import time_form
from carecast.tabular.times import TimeColumns, TimeReader, time_columns
from carecast.times import HOUR_US, MINUTE_US

_NOT_VALUES = {
    "id",
    "index",
    "row",
    "unnamed0",
    "year",
    "month",
    "week",
    "weekday",
    "dayofweek",
    "dow",
    "minute",
}
_OF_A_PERSON = {"age", "patientid", "patient", "mrn", "triage", "priority", "acuity", "esi", "ctas"}


@dataclass
class Shape:
    time: TimeColumns
    hospital: str | None
    values: list[str]
    """None for a list of arrivals, one for a long table, and more for a wide one."""
    visit: str | None


def find_shape(sheet: Sheet, options: ReadOptions) -> Shape:
    mapping = map_columns(SERIES, sheet.header, options.columns, sheet.source)
    told_arrivals = "arrived_at" in options.columns
    time = _time(sheet, mapping, told_arrivals)
    hospital, visit = (mapping[ours][0] if ours in mapping else None for ours in ("hospital_id", "visit_id"))
    shape = Shape(time, hospital, [], visit)
    if told_arrivals:
        return shape
    # Among sites called X, Y and Z, "Y" is not the value.
    lettered = mapping.get("value") == ["Y"] and hospital is None and {"X", "Z"} & {*sheet.header}
    if "value" in mapping and (options.columns or not lettered):
        return replace(shape, values=mapping["value"])
    unused = [name for name in sheet.header if name not in (time.stamp, time.clock, hospital, visit)]
    unused = [name for name in unused if key(name) not in _NOT_VALUES]
    numeric = [name for name in unused if _is_numeric(sheet.frame[name])]
    chosen_by = {lookup(name, sheet.header) for name in options.where}
    numeric = [name for name in numeric if name not in chosen_by] or numeric
    if options.header and any(name not in sheet.unnamed for name in numeric):
        numeric = [name for name in numeric if name not in sheet.unnamed]
    personal = visit is not None or any(key(name) in _OF_A_PERSON for name in sheet.header)
    says_arrival = bool(SERIES.matches("arrived_at", [time.stamp, time.clock or ""]))
    if says_arrival and (personal or not unused):
        return shape
    if not unused and sheet.frame.n_unique() < 0.9 * sheet.frame.height:
        return shape
    if time.dates_only and _are_hours(numeric):
        raise InputError(
            "The columns are hours of the day. Export one row for each hour, with a time and a value.",
            source=sheet.source,
            column=numeric[0],
        )
    regular = not personal and _is_regular(sheet, time)
    if not regular and (says_arrival or not numeric or all(key(name) in _OF_A_PERSON for name in numeric)):
        return shape
    if regular and numeric and (hospital is None or len(numeric) == 1):
        return replace(shape, values=[name for name in numeric if not is_total(name)] or numeric)
    raise InputError(
        f"No column is clearly the value. The columns are {listing(sheet.header)}. Name it with "
        f'--column value=THEIRS, or if each row is one arrival, pass --column "arrived_at={time}".',
        source=sheet.source,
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


def _are_hours(names: list[str]) -> bool:
    """Such a table would otherwise be read as the daily counts of 24 hospitals."""
    numbered = [int(name) for name in names if name.isdecimal()]
    return numbered == list(range(24)) or sum(cell_type(name) == "time" for name in names) > 1


def _is_numeric(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    cells = [cell.strip() for cell in spread(column.drop_nulls(), 100)]
    words = [cell for cell in cells if cell_type(cell) != "number"]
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

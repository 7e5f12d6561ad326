"""Series, from a long table, a wide one with a column for each hospital, or a list of arrival times."""

import re
from dataclasses import dataclass

import polars as pl

from carecast.errors import InputError
from carecast.readers.arrivals import hourly_counts
from carecast.readers.cells import as_ids, spread
from carecast.readers.formats import load
from carecast.readers.names import SERIES, key, listing, map_columns, missing_column
from carecast.readers.options import Reading, ReadOptions, Report
from carecast.readers.sheet import TOTAL, TOTAL_ROW, Screen, Sheet, check_any_left, check_usable
from carecast.readers.sources import Origin, Source, origins
from carecast.readers.stamps import Stamps, time_form
from carecast.readers.times import (
    TIME_REMEDY,
    TimeColumns,
    TimeReader,
    as_times,
    common_zone,
    each_part,
    stack,
    time_columns,
)
from carecast.readers.zones import Placed, place, second_pass

ONE_SERIES = "series"
DUPLICATE = "an exact duplicate of another reading"
CONFLICT = "a later row gives another value for the same hospital and time, and is used"
SKIPPED_HOUR = "a time that the clock skipped in spring"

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
_KEY = ["hospital_id", "time"]


@dataclass
class _Plan:
    time: TimeColumns
    hospital: str | None
    values: list[str]
    """None for a list of arrivals, one for a long table, and more for a wide one."""
    visit: str | None = None


def read_series(sources: Source, options: ReadOptions) -> Reading:
    """Readings at their own times, by hospital and time. Of two for one time, the later in the input stays."""
    found = origins(sources)
    parts = each_part(found, _read_one, lambda part: part.report.date_order, options)
    report = Report()
    for part in parts:
        report.add(part.report)
    source = found[0].name if len(found) == 1 else None
    check_any_left(report, source)
    if len({part.report.shape == "arrivals" for part in parts}) > 1:
        raise InputError("Some of the files list arrivals and others hold readings. Read them separately.")
    frame = stack([part.frame for part in parts])
    if report.shape == "arrivals":
        return Reading(hourly_counts(frame, report), report)
    return Reading(_one_reading_a_time(frame, report) if len(parts) > 1 else frame, report)


def _read_one(origin: Origin, options: ReadOptions) -> Reading:
    sheet = load(origin, options)
    screen = Screen(sheet, options)
    report = screen.report
    if sheet.frame.is_empty():
        check_any_left(report, sheet.source)
    plan = _plan(sheet, options)
    report.columns = {"time": str(plan.time)} | ({"hospital_id": plan.hospital} if plan.hospital else {})
    stamps = TimeReader(screen, options, [plan.time]).screened(plan.time)
    screen.fault(stamps.either().is_null(), "no time", str(plan.time), TIME_REMEDY)
    ids = _hospital_ids(screen, plan.hospital)
    zone = common_zone([stamps], options, sheet.source)
    if not plan.values:
        return _arrivals(screen, plan, ids, stamps, zone)
    placed = place(stamps, zone)
    if len(plan.values) > 1:
        frame = _wide(screen, plan.values, placed)
    else:
        report.shape, report.columns["value"] = "long", plan.values[0]
        frame = _long(screen, plan.values[0], ids, placed)
    check_usable(report)
    frame = frame.with_columns(as_times(frame["time"], zone))
    readings = _one_reading_a_time(frame, report)
    if report.rejected[CONFLICT] >= max(10, frame.height / 4):
        raise InputError(
            f"{report.rejected[CONFLICT]:,} rows give a second value for a hospital and time, so the table seems "
            "to hold several series. Name the column that tells them apart with --column hospital_id=THEIRS, pick "
            f"one with --where COLUMN=VALUE, or add an hour with --column time=DATE+HOUR. The columns are {listing(sheet.header)}.",
            source=sheet.source,
        )
    return Reading(readings, report)


def _plan(sheet: Sheet, options: ReadOptions) -> _Plan:
    mapping = map_columns(SERIES, sheet.header, options.columns, sheet.source)
    dates = mapping.get("date", [])
    names = mapping.get("arrived_at") if "arrived_at" in options.columns else None
    names = names or mapping.get("time") or mapping.get("arrived_at") or dates
    taken = {name for columns in mapping.values() for name in columns}
    forms = (
        {n: time_form(sheet.frame[n]) for n in sheet.header if n not in taken}
        if not names or names is dates
        else {}
    )
    if not names:
        names = [name for name, form in forms.items() if form in ("stamp", "date")]
        if len(names) != 1:
            raise missing_column("time", SERIES, sheet.header, sheet.source)
    time = time_columns(sheet, names, "time", [] if names is dates else dates)
    clocks = [name for name, form in forms.items() if form == "clock"]
    if time.dates_only and len(clocks) == 1:
        time = TimeColumns(time.stamp, clocks[0])
    plan = _Plan(
        time,
        mapping.get("hospital_id", [None])[0],
        mapping.get("value", []),
        mapping.get("visit_id", [None])[0],
    )
    if "arrived_at" in options.columns:
        plan.values = []
        return plan
    if plan.values:
        if options.columns.keys().isdisjoint({"value", "y"}):
            _check_value_is_no_hospital(sheet, plan)
        return plan
    arrivals = names is mapping.get("arrived_at")
    if arrivals and mapping.get("time") is None and plan.visit:
        return plan
    arrivals = arrivals or any(SERIES.matches("arrived_at", [name]) for name in names)
    if "arrived_at" in mapping and not arrivals:
        taken -= set(mapping["arrived_at"])
    others = [
        n for n in sheet.header if n not in {*taken, time.stamp, time.clock} and key(n) not in _NOT_VALUES
    ]
    others = [n for n in others if not (options.header and n in sheet.unnamed)]
    numeric = [name for name in others if _is_numeric(sheet.frame[name])]
    if arrivals and not _is_regular(sheet, plan):
        return plan
    if len(numeric) == 1 and _is_regular(sheet, plan):
        plan.values = numeric
    elif numeric and plan.hospital is None and _is_regular(sheet, plan):
        plan.values = [
            name for name in numeric if not re.search(TOTAL.replace("(?i)", ""), name, re.IGNORECASE)
        ]
    elif numeric or (_is_regular(sheet, plan) and sheet.frame.height > 2):
        raise InputError(
            f"Which column holds the value? The columns are {listing(sheet.header)}. Name it with --column "
            f'value=THEIRS, or if each row is one arrival, pass --column "arrived_at={time}".',
            source=sheet.source,
        )
    return plan


def _check_value_is_no_hospital(sheet: Sheet, plan: _Plan) -> None:
    """In a wide table of sites named M, N and O, "N" is not the value."""
    if len(key(plan.values[0])) == 1 and plan.hospital is None and plan.values[0].isupper():
        letters = [name for name in sheet.header if len(name) == 1 and name.isupper()]
        plan.values = letters if len(letters) > 1 else plan.values


def _is_numeric(column: pl.Series) -> bool:
    if column.dtype != pl.String:
        return column.dtype.is_numeric()
    sample = spread(column.drop_nulls(), 200)
    numbers = sample.str.contains(r"^\s*[-+−]?[\d.,' \u00a0\u202f]*\d(?:[eE][-+]?\d+)?\s*$")
    # Words for "missing" may outnumber the numbers, but there are few different ones.
    return bool(numbers.any()) and (
        numbers.sum() * 2 > len(sample) or sample.filter(~numbers).n_unique() <= 3
    )


def _is_regular(sheet: Sheet, plan: _Plan) -> bool:
    """Whether the rows come at even steps, as readings do and arrivals do not."""
    if plan.time.dates_only:
        return True
    head = Sheet(sheet.frame.head(20_000), sheet.source, sheet.form)
    options = ReadOptions(date_order="dmy")
    for order in ("dmy", "mdy"):  # Either will do: most steps are within a day.
        options = ReadOptions(date_order=order, ignore_offset=True)
        times = (
            TimeReader(Screen(head, options), options, [plan.time]).stamps(plan.time).either().drop_nulls()
        )
        steps = times.unique().sort().diff().drop_nulls()
        if steps.is_empty():
            continue
        usual = steps.mode().min()
        if (steps == usual).mean() >= 0.6 and usual >= 300_000_000:  # type: ignore[operator]
            return True
    return head.frame.height <= 2


def _hospital_ids(screen: Screen, column: str | None) -> pl.Series:
    frame = screen.sheet.frame
    if column is None:
        return pl.repeat(ONE_SERIES, frame.height, eager=True).alias("hospital_id")
    ids = as_ids(frame[column], screen.sheet.source).alias("hospital_id")
    if ids.has_nulls():
        screen.drop_furniture(ids.is_null())
        screen.fault(ids.is_null(), "no hospital id", column, "Check --column hospital_id=THEIRS.")
    distinct = ids.unique()
    totals = distinct.filter(distinct.str.contains(TOTAL))
    if 0 < len(totals) < distinct.count() and not any(
        find_key == key(column) for find_key in map(key, screen.options.where)
    ):
        screen.leave_out(ids.is_in(totals.implode()), TOTAL_ROW)
    return ids


def _values(screen: Screen, column: str) -> pl.Series:
    """Null wherever the row is left out."""
    numbers = screen.numbers(column)
    screen.fault(
        numbers.unreadable,
        "a value that is not a number",
        column,
        "Check --column value=THEIRS and --decimal.",
    )
    screen.fault(numbers.values < 0, "a negative value", column, "A count or a wait cannot be negative.")
    if (words := screen.among_kept(numbers.words)).any():
        said = screen.sheet.frame[column].filter(words).cast(pl.String).str.strip_chars()
        # A word that turns up once could be anything, such as a name typed in the wrong column.
        counts = said.value_counts(sort=True, name="\0").filter(pl.col("\0") > 1)
        shown = f", such as {listing(counts[column].head(1).to_list())}" if counts.height else ""
        screen.leave_out(words, "a word in place of the value", column)
        screen.report.note(
            f'Words in "{column}"{shown}{"," * bool(shown)} were taken to mean that the value is missing.'
        )
    screen.leave_out(numbers.values.is_null(), "no value", column)
    return numbers.values.alias("value")


def _reading_times(screen: Screen, ids: pl.Series, placed: Placed) -> pl.Series:
    if placed.later is not None:
        rows = screen.among_kept(placed.later.is_not_null())
        if rows.any():
            # Two equal rows in the repeated hour are two readings, unless the file repeats other rows too.
            copies = (
                ~screen.sheet.frame.select(pl.struct(pl.all()).is_first_distinct()).to_series()
                if _has_equal_rows(screen.sheet.frame.filter(rows))
                else None
            )
            if copies is not None and screen.among_kept(copies & ~rows).sum() * 2 > (~rows).sum() / 2:
                rows &= ~copies
        placed = Placed(placed.time, placed.later.set(~rows, None), placed.skipped)
    time = second_pass(placed, ids, on_repeat=True)
    if placed.skipped is not None:
        screen.leave_out(placed.skipped, SKIPPED_HOUR)
    return time.alias("time")


def _has_equal_rows(frame: pl.DataFrame) -> bool:
    return frame.n_unique() < frame.height


def _long(screen: Screen, column: str, ids: pl.Series, placed: Placed) -> pl.DataFrame:
    # Times first: a row with no value still shows which pass of the repeated hour the next one is in.
    time = _reading_times(screen, ids, placed)
    return screen.kept([ids, time, _values(screen, column)])


def _wide(screen: Screen, columns: list[str], placed: Placed) -> pl.DataFrame:
    """From here on the report counts cells, since each is a reading."""
    sheet, report = screen.sheet, screen.report
    time = _reading_times(screen, pl.repeat(0, sheet.frame.height, eager=True), placed)
    check_usable(report)
    report.shape = "wide"
    report.note(f"Each of {len(columns):,} columns was read as one hospital's series: {listing(columns)}.")
    if twice := [name for name in columns if name.endswith("'") and name.rstrip("'") in columns]:
        raise InputError(
            "Two columns have this name. Rename one.", source=sheet.source, column=twice[0].rstrip("'")
        )
    rows = report.rows - report.rejected.total()
    report.rows += rows * (len(columns) - 1)
    frames = []
    for column in columns:
        cells = screen.fork()
        ids = pl.repeat(column, sheet.frame.height, eager=True).alias("hospital_id")
        frames.append(cells.kept([ids, time, _values(cells, column)]))
    return pl.concat(frames)


def _arrivals(screen: Screen, plan: _Plan, ids: pl.Series, stamps: Stamps, zone: str | None) -> Reading:
    sheet, report = screen.sheet, screen.report
    if plan.time.dates_only:
        raise InputError(
            'The arrivals have dates but no time of day. Add its column with --column "arrived_at=DATE+TIME".',
            source=sheet.source,
            column=plan.time.stamp,
        )
    check_usable(report)
    report.shape = "arrivals"
    time = as_times(second_pass(place(stamps, zone), ids, on_repeat=False), zone).alias("time")
    visits = pl.repeat(None, len(ids), dtype=pl.String, eager=True)
    if plan.visit:
        visits, report.columns["visit_id"] = as_ids(sheet.frame[plan.visit], sheet.source), plan.visit
    return Reading(screen.kept([ids, time, visits.alias("visit_id")]), report)


def _one_reading_a_time(frame: pl.DataFrame, report: Report) -> pl.DataFrame:
    frame = frame.sort(_KEY, maintain_order=True)
    replaced = (pl.col("time") == pl.col("time").shift(-1)) & (
        pl.col("hospital_id") == pl.col("hospital_id").shift(-1)
    )
    earlier = frame.select(replaced.fill_null(False)).to_series()
    if not earlier.any():
        return frame
    rivals = frame.filter(earlier | earlier.shift(1, fill_value=False))
    distinct = rivals.unique(keep="last", maintain_order=True)
    report.reject(DUPLICATE, rivals.height - distinct.height)
    lost = distinct.filter(replaced)
    if lost.height:
        report.reject(
            CONFLICT, lost.height, f"hospital {lost['hospital_id'][0]}, {lost['time'][0].isoformat()}"
        )
    return frame.filter(~earlier)

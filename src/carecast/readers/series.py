"""Series, from a long table, a wide one with a column for each hospital, or a list of arrival times."""

from dataclasses import replace

import numpy as np
import polars as pl

from carecast.errors import InputError
from carecast.readers.arrivals import hourly_counts
from carecast.readers.series_shape import Shape, find_shape
from carecast.tabular.cells import as_ids, as_labels, label_text
from carecast.tabular.formats import load
from carecast.tabular.names import key, listing
from carecast.tabular.options import Reading, ReadOptions, Report
from carecast.tabular.several import read_each, stack
from carecast.tabular.sheet import TOTAL, TOTAL_ROW, Screen, check_any_left, check_usable
from carecast.tabular.sources import Origin, Source, origins
from carecast.tabular.stamps import Stamps
from carecast.tabular.times import TIME_REMEDY, TimeReader, common_zone
from carecast.tabular.zones import Placed, place, second_pass
from carecast.times import as_times

ONE_SERIES = "series"
DUPLICATE = "an exact duplicate of another reading"
CONFLICT = "a later row gives another value for the same hospital and time, and is used"
SKIPPED_HOUR = "a time that the clock skipped in spring"


def read_series(sources: Source, options: ReadOptions) -> Reading:
    """Readings at their own times, by hospital and time. Of two for one time, the later in the input stays."""
    parts, report = read_each(origins(sources), _read_one, options)
    if len({part.report.shape == "arrivals" for part in parts}) > 1:
        raise InputError("Some of the files list arrivals and others hold readings. Read them separately.")
    frame = stack([part.frame for part in parts])
    if report.shape == "arrivals":
        return hourly_counts(frame, report)
    return Reading(_one_reading_a_time(frame, report) if len(parts) > 1 else frame, report)


def _read_one(origin: Origin, options: ReadOptions) -> Reading:
    sheet = load(origin, options)
    screen = Screen(sheet, options)
    report = screen.report
    if sheet.frame.is_empty():
        check_any_left(report, sheet.source)
    shape = find_shape(sheet, options)
    report.columns = {"time": str(shape.time)} | ({"hospital_id": shape.hospital} if shape.hospital else {})
    stamps = TimeReader(screen, options, [shape.time]).screened(shape.time)
    screen.fault(stamps.either().is_null(), "no time", str(shape.time), TIME_REMEDY)
    ids = _hospital_ids(screen, shape.hospital)
    zone = common_zone([stamps], options, sheet.source)
    if not shape.values:
        return _arrivals(screen, shape, ids, stamps, zone)
    placed = place(stamps, zone)
    if len(shape.values) > 1:
        frame = _wide(screen, shape.values, placed)
    else:
        report.shape, report.columns["value"] = "long", shape.values[0]
        frame = _long(screen, shape.values[0], ids, placed)
    check_usable(report)
    frame = frame.with_columns(as_times(frame["time"], zone))
    readings = _one_reading_a_time(frame, report)
    spare = len(sheet.header) > len(report.columns) and report.shape == "long"
    if report.rejected[CONFLICT] >= max(3 if spare else 10, frame.height / 4):
        raise InputError(
            f"{report.rejected[CONFLICT]:,} rows give a second value for a hospital and time, so the table seems "
            "to hold several series. Name the column that tells them apart with --column hospital_id=THEIRS, pick "
            f"one with --where COLUMN=VALUE, or add an hour with --column time=DATE+HOUR. "
            f"The columns are {listing(sheet.header)}.",
            source=sheet.source,
        )
    return Reading(readings, report)


def _hospital_ids(screen: Screen, column: str | None) -> pl.Series:
    frame = screen.sheet.frame
    if column is None:
        return pl.repeat(ONE_SERIES, frame.height, dtype=pl.Enum([ONE_SERIES]), eager=True).alias(
            "hospital_id"
        )
    ids = as_labels(frame[column], screen.sheet.source).alias("hospital_id")
    screen.fault(ids.is_null(), "no hospital id", column, "Check --column hospital_id=THEIRS.")
    names = ids.dtype.categories  # type: ignore[attr-defined]
    totals = names.str.contains(TOTAL)
    if totals.any() and not totals.all() and key(column) not in map(key, screen.options.where):
        screen.leave_out(totals.gather(ids.to_physical()), TOTAL_ROW)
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
        # Two equal rows in the repeated hour are two readings, unless the file repeats its other rows too.
        if rows.any():
            copies = screen.among_kept(~screen.sheet.frame.hash_rows().is_first_distinct())
            if (copies & ~rows).sum() > screen.among_kept(~rows).sum() / 4:
                rows &= ~copies
        placed = replace(placed, later=placed.later.set(~rows, None))
    time = second_pass(placed, ids, on_repeat=True)
    if placed.skipped is not None:
        screen.leave_out(placed.skipped, SKIPPED_HOUR)
    return time.alias("time")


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
    frames, names = [], pl.Enum(sorted(columns))
    for column in columns:
        cells = screen.fork()
        ids = pl.repeat(column, sheet.frame.height, dtype=names, eager=True).alias("hospital_id")
        frames.append(cells.kept([ids, time, _values(cells, column)]))
    return pl.concat(frames)


def _arrivals(screen: Screen, shape: Shape, ids: pl.Series, stamps: Stamps, zone: str | None) -> Reading:
    sheet, report = screen.sheet, screen.report
    if shape.time.dates_only:
        raise InputError(
            'The arrivals have dates but no time of day. Add its column with --column "arrived_at=DATE+TIME".',
            source=sheet.source,
            column=shape.time.stamp,
        )
    check_usable(report)
    report.shape = "arrivals"
    time = as_times(second_pass(place(stamps, zone), ids, on_repeat=False), zone).alias("time")
    visits = pl.repeat(None, len(ids), dtype=pl.String, eager=True)
    if shape.visit:
        visits, report.columns["visit_id"] = as_ids(sheet.frame[shape.visit], sheet.source), shape.visit
    return Reading(screen.kept([label_text(ids), time, visits.alias("visit_id")]), report)


def _one_reading_a_time(frame: pl.DataFrame, report: Report) -> pl.DataFrame:
    """Sorted by hospital and time, with `hospital_id` as text."""
    ids = frame["hospital_id"]
    ids = ids if ids.dtype == pl.Enum else ids.cast(pl.Enum(ids.unique().sort()))
    codes, times = ids.to_physical().to_numpy(), frame["time"].to_physical().to_numpy()
    # Most exports are already in time order within each hospital, and small codes sort in linear time.
    order = np.argsort(codes, kind="stable")
    same, steps = np.diff(codes[order]) == 0, np.diff(times[order])
    if (same & (steps < 0)).any():
        order = np.lexsort((times, codes))
        steps = np.diff(times[order])
    frame = frame.with_columns(ids)
    frame = frame if (np.diff(order) == 1).all() else frame[order]
    frame = frame.with_columns(label_text(frame["hospital_id"]))
    if not (replaced := same & (steps == 0)).any():
        return frame
    earlier = pl.Series(np.append(replaced, False))
    rivals = frame.filter(earlier | earlier.shift(1, fill_value=False))
    distinct = rivals.unique(keep="last", maintain_order=True)
    report.reject(DUPLICATE, rivals.height - distinct.height)
    lost = distinct.filter(~pl.struct("hospital_id", "time").is_last_distinct())
    if lost.height:
        hospital, time, _ = lost.row(0)
        report.reject(CONFLICT, lost.height, f"hospital {hospital}, {time.isoformat()}")
    return frame.filter(~earlier)

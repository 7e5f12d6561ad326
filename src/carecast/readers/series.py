"""Series, from a long table, a wide one with a column for each hospital, or a list of arrival times."""

from dataclasses import dataclass, field, replace
from functools import partial

import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Option
from carecast.metrics import METRICS, Metric
from carecast.readers.arrivals import distinct_arrivals, hourly_counts
from carecast.readers.columns import KINDS, SERIES
from carecast.readers.repeated_hour import free_pass_s, shifted, without_empty_passes
from carecast.readers.series_extras import ExtraColumns, Extras
from carecast.readers.series_metric import settle_metric
from carecast.readers.series_shape import Shape, find_shape, several_series, totals_among
from carecast.readers.series_values import bound_columns, read_values
from carecast.readers.unused import note_unused
from carecast.tabular.cells import as_ids, as_labels, label_text
from carecast.tabular.formats import load
from carecast.tabular.names import key, listing, lookup, naming
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Harmless, ParsedTable, Report
from carecast.tabular.several import read_each, stack
from carecast.tabular.sheet import TOTAL_ROW, Screen, check_usable
from carecast.tabular.sources import Origin, Source, origins
from carecast.tabular.times import TIME_REMEDY, TimeReader, common_zone, no_time_of_day
from carecast.tabular.zones import ClockChange, Localized, clock_changes, localize, second_pass
from carecast.times import as_times

ONE_SERIES = "series"
DUPLICATE = Harmless("an exact duplicate of another reading")
CONFLICT = "a later row gives another value for the same hospital and time, and is used"
SKIPPED_HOUR = "a time that the clock skipped in spring"


@dataclass
class ParsedSeries(ParsedTable):
    """`frame` has hospital_id, time, value, low and high.

    `low` and `high` are null for a plain reading, and `high` for "5+ hr". A withdrawn wait has a null `value`.
    """

    metric: Metric | None = None
    """The one asked for, or else the one that the table shows, if it shows one."""
    arrivals: pl.DataFrame | None = None
    """The `hospital_id` and `time` of each arrival, where a list of them was counted into hours."""
    clock_changes: set[ClockChange] = field(default_factory=set)
    """The autumn changes in whose repeated hour the table has a row in local time."""
    covariates: pl.DataFrame | None = None
    """`hospital_id, time, name, value`, also for times that have no reading."""
    parts: list[str] = field(default_factory=list)
    """The columns whose labels follow the hospital in each id."""
    extras: Extras = field(default_factory=Extras)

    def shift_first_pass(self, change: ClockChange, shift_s: int | None) -> None:
        """Move the rows in the first pass of the repeated hour by `shift_s`, or with None leave them out."""
        if self.arrivals is None:
            self.frame = shifted(self.frame, change, shift_s, self.report)
            return
        self._count(shifted(self.arrivals, change, shift_s, self.report))

    def rename_hospitals(self, ids: dict[str, str]) -> None:
        """Replace each label with its id. Rows of several labels with one id become one series."""
        renamed = pl.col("hospital_id").replace(ids)
        merges = len(set(ids.values())) < len(ids)
        self.frame = self.frame.with_columns(renamed)
        if self.arrivals is not None:
            self.arrivals = self.arrivals.with_columns(renamed)
            if merges:
                self._count(self.arrivals)
        elif merges:
            self.frame = _one_reading_a_time(self.frame, self.report)

    def _count(self, arrivals: pl.DataFrame) -> None:
        hours = hourly_counts(arrivals, Report()) if arrivals.height else self.frame.clear()
        self.arrivals, self.frame = arrivals, _with_bounds(without_empty_passes(hours, self.clock_changes))

    def required_metric(self) -> Metric:
        if self.metric is None or not METRICS[self.metric].ingested:
            raise InputError(
                "Say what the values are: ", Option("metric", "present"), ", waiting, arrivals or wait_min."
            )
        return self.metric


def read_series(
    sources: Source, options: ReadOptions, metric: Metric | None = None, extras: Extras | None = None
) -> ParsedSeries:
    """Readings at their own times, by hospital and time. Of two for one time, the later in the input stays.

    `metric` picks among the metrics that a table holds. A table that shows only another is refused.
    """
    extras = extras or Extras()
    parts, report = read_each(origins(sources), partial(_read_one, metric=metric, extras=extras), options)
    if len({part.report.shape == "arrivals" for part in parts}) > 1:
        raise InputError("Some of the files list arrivals and others hold readings. Read them separately.")
    metrics = {part.metric for part in parts}
    if len(shown := sorted(filter(None, metrics))) > 1:
        raise InputError(f"The files hold different metrics: {', '.join(shown)}. Read them separately.")
    frames: list[pl.DataFrame] = []
    for part in parts:
        for change in part.clock_changes if frames else ():
            values = [] if report.shape == "arrivals" else ["value"]
            shift_s = free_pass_s(change, part.frame, stack(frames), values)
            part.frame = shifted(part.frame, change, shift_s, report)
        frames.append(part.frame)
    frame, arrivals = stack(frames), None
    changes = {change for part in parts for change in part.clock_changes}
    if report.shape == "arrivals":
        arrivals = distinct_arrivals(frame, report)
        frame = without_empty_passes(hourly_counts(arrivals, report), changes)
    elif len(parts) > 1:
        frame = _one_reading_a_time(frame, report)
    note_unused(report, SERIES)
    metric = metrics.pop() if len(metrics) == 1 else None
    tables = [part.covariates for part in parts if part.covariates is not None]
    covariates = stack(tables) if tables else None
    return ParsedSeries(
        _with_bounds(frame), report, metric, arrivals, changes, covariates, parts[0].parts, extras
    )


def _with_bounds(frame: pl.DataFrame) -> pl.DataFrame:
    return frame.with_columns(
        pl.lit(None, pl.Float64).alias(n) for n in ("low", "high") if n not in frame.columns
    )


def _read_one(origin: Origin, options: ReadOptions, metric: Metric | None, extras: Extras) -> ParsedSeries:
    sheet = load(origin, options, KINDS)
    sheet.quote_only(
        SERIES.matches("hospital_id", sheet.header)
        or filter(None, [lookup(options.columns.get("hospital_id", ""), sheet.header)])
    )
    screen = Screen(sheet, options)
    report = screen.report
    sheet.check_not_empty()
    extra = ExtraColumns(screen, extras)
    shape = find_shape(screen, metric)
    metric, waits = settle_metric(screen, shape, metric)
    report.columns = {"time": str(shape.time)} | ({"hospital_id": shape.hospital} if shape.hospital else {})
    screen.note_unused(
        [
            shape.time.stamp,
            shape.time.clock,
            shape.hospital,
            shape.metric,
            *bound_columns(screen, waits),
            *shape.values,
            None if shape.values else shape.visit,
        ]
    )
    stamps = TimeReader(screen, options, [shape.time]).screened(shape.time)
    screen.fault(stamps.either().is_null(), "no time", str(shape.time), TIME_REMEDY)
    ids = extra.part_ids(_hospital_ids(screen, shape.hospital))
    zone = common_zone([stamps], options, sheet.source)
    localized = localize(stamps, zone)
    changes = clock_changes(localized, zone)
    parsed = ParsedSeries(pl.DataFrame(), report, metric, None, changes, parts=list(extra.labels))
    if extras.covariates:
        times = as_times(second_pass(localized, ids, on_repeat=False), zone)
        parsed.covariates = extra.take_covariates(ids, times, shape.values)
    if not shape.values:
        return replace(parsed, frame=_arrivals(screen, shape, ids, localized, zone))
    if len(shape.values) > 1 or shape.ids:
        if extra.labels:
            raise sheet.error(
                "To use ", Option("by"), ", give one column of values, or name it with ", naming("value"), "."
            )
        frame = _wide(screen, shape, localized, waits)
    else:
        report.shape, report.columns["value"] = "long", shape.values[0]
        # Times first: a row with no value still shows which pass of the repeated hour the next one is in.
        time = _reading_times(screen, ids, localized)
        frame = screen.kept([ids, time, *read_values(screen, shape.values[0], ids, waits)])
    check_usable(report)
    readings = _one_reading_a_time(frame.with_columns(as_times(frame["time"], zone)), report)
    if report.rejected[CONFLICT] >= max(1 if report.unused else 10, frame.height / 4):
        raise several_series(screen, shape, report.rejected[CONFLICT])
    return replace(parsed, frame=_with_bounds(readings))


def _hospital_ids(screen: Screen, column: str | None) -> pl.Series:
    if column is None:
        return screen.sheet.repeat(ONE_SERIES, pl.Enum([ONE_SERIES])).alias("hospital_id")
    ids = as_labels(screen.sheet.frame[column], screen.sheet.source).alias("hospital_id")
    screen.fault(ids.is_null(), "no hospital id", column, Message("Check ", naming("hospital_id"), "."))
    totals = totals_among(ids.dtype.categories)  # type: ignore[attr-defined]
    asked_for = any(key(c.column) == key(column) and c.operator == "=" for c in screen.options.conditions)
    if totals.any() and not totals.all() and not asked_for:
        screen.leave_out(totals.gather(ids.to_physical()), TOTAL_ROW, column)
    return ids


def _reading_times(screen: Screen, ids: pl.Series, localized: Localized) -> pl.Series:
    if localized.later is not None:
        rows = screen.among_kept(localized.later.is_not_null())
        # Two equal rows in the repeated hour are two readings, unless the file repeats its other rows too.
        if rows.any():
            copies = screen.among_kept(~screen.sheet.frame.hash_rows().is_first_distinct())
            if (copies & ~rows).sum() > screen.among_kept(~rows).sum() / 4:
                rows &= ~copies
        localized = replace(localized, later=localized.later.set(~rows, None))
    time = second_pass(localized, ids, on_repeat=True)
    if localized.skipped is not None:
        screen.leave_out(localized.skipped, SKIPPED_HOUR)
    return time.alias("time")


def _wide(screen: Screen, shape: Shape, localized: Localized, waits: bool) -> pl.DataFrame:
    """From here on the report counts cells, since each is a reading."""
    sheet, report, columns = screen.sheet, screen.report, shape.values
    time = _reading_times(screen, sheet.repeat(0, pl.Int32), localized)
    check_usable(report)
    report.shape = "wide"
    report.note(
        f"Each of {len(columns):,} columns was read as one hospital's series: ", listing(columns), "."
    )
    if twice := [name for name in columns if name.endswith("'") and name.rstrip("'") in columns]:
        raise sheet.error("Two columns have this name. Rename one.", column=twice[0].rstrip("'"))
    rows = report.rows - report.rejected.total()
    report.rows += rows * (len(columns) - 1)
    frames, names = [], pl.Enum(sorted(shape.ids or columns))
    for column, hospital in zip(columns, shape.ids or columns, strict=True):
        cells = screen.fork()
        ids = sheet.repeat(hospital, names).alias("hospital_id")
        frames.append(cells.kept([ids, time, *read_values(cells, column, ids, waits)]))
    return pl.concat(frames, how="diagonal")


def _arrivals(
    screen: Screen, shape: Shape, ids: pl.Series, localized: Localized, zone: str | None
) -> pl.DataFrame:
    sheet, report = screen.sheet, screen.report
    if shape.time.dates_only:
        raise no_time_of_day(sheet, "arrived_at", shape.time)
    check_usable(report)
    report.shape = "arrivals"
    time = as_times(second_pass(localized, ids, on_repeat=False), zone).alias("time")
    visits = sheet.repeat(None)
    if shape.visit:
        visits, report.columns["visit_id"] = as_ids(sheet.frame[shape.visit], sheet.source), shape.visit
    return screen.kept([label_text(ids), time, visits.alias("visit_id")])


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
        hospital, time, *_ = lost.row(0)
        report.reject(CONFLICT, lost.height, f"hospital {hospital}, {time.isoformat()}")
    return frame.filter(~earlier)

"""Stream any number of ping sources, keep the pings near a hospital, and account for all the rest."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.crowd.volume import merged, quarters_of
from carecast.errors import Message, Private
from carecast.readers.columns import PINGS
from carecast.readers.pings.rows import KEPT, CheckedPings, Near, check_rows
from carecast.readers.pings.source import PingSource
from carecast.readers.unused import note_unused
from carecast.tabular.date_order import Order, needs_order
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sheet import Screen, Sheet, check_any_left, check_usable
from carecast.tabular.sources import File, Origin, Source, origins, truncated
from carecast.tabular.times import ABSURD_TIME, DateOrderError, TimeReader
from carecast.tabular.zones import ClockChange, RepeatedHour
from carecast.times import DAY_S, SECOND_US, as_times

REDUCE_ROWS = 250_000
SAMPLE_ROWS = 5000
_HOPELESS_ROWS = 200_000
"""A source whose first rows, this many, are all faulty is refused without reading on."""

Reduce = Callable[[pl.DataFrame], pl.DataFrame]
Progress = Callable[[float], object]


@dataclass
class PartialScan:
    """What was found in some of the input."""

    pings: pl.DataFrame
    quarters: pl.DataFrame
    sample: pl.DataFrame
    clock_changes: set[ClockChange]
    report: Report


@dataclass
class PingScan:
    pings: pl.DataFrame
    """uid, lat and lon in WGS 84, time, and accuracy_m (null if unknown)."""
    quarters: pl.DataFrame
    """quarter (epoch seconds // 900) and rows, over all valid rows, in order. A silent quarter has no row."""
    first: datetime
    last: datetime
    """Of all valid rows, to the second."""
    sample: pl.DataFrame
    """lat and lon as written, from all over the input."""
    report: Report


def scan_pings(sources: Source, options: ReadOptions, near: Near) -> PingScan:
    """Keep the pings that `near(lat, lon)` passes, in the order of the input. Times are in UTC if no zone is given.

    >>> log = pl.DataFrame({"uid": "a", "lat": [48.8, 0.0, 12.0], "lon": [2.3, 0.0, 2.3], "time": 1741400000})
    >>> scan = scan_pings(log, ReadOptions(), lambda lat, lon: lat > 40)
    >>> scan.pings.height, dict(scan.report.rejected)
    (1, {'the position (0, 0)': 1})
    """
    found = origins(sources)
    scanner = PingScanner(options, near)
    scanner.read_all(found)
    scan = scanner.finish()
    quarters = without_strays(scan.quarters, scan.report, found)
    first_s, last_s = quarters["first_s"][0], quarters["last_s"][-1]
    pings = scan.pings.filter(pl.col("time").dt.epoch("s").is_between(first_s, last_s))
    first, last = as_times(pl.Series([first_s, last_s]) * SECOND_US, options.timezone or "UTC")
    return PingScan(pings, quarters.select("quarter", "rows"), first, last, scan.sample, scan.report)


def without_strays(quarters: pl.DataFrame, report: Report, found: Sequence[Origin]) -> pl.DataFrame:
    """Drop, into `report`, a few rows at either end that lie far from the rest, as from a phone with a wrong date.

    The longer the silence that cuts them off, the more rows may go: 0.5% beyond a week, a tenth beyond a year,
    and a third where they are over a day beyond the rest and have not happened yet.
    """
    check_any_left(report, found[0].name if len(found) == 1 else None)
    at_s = pl.col("first_s")
    gap_s, before = at_s - pl.col("last_s").shift(1), pl.col("rows").cum_sum().shift(1) / pl.col("rows").sum()
    few = pl.when(gap_s > 365 * DAY_S).then(0.1).when(gap_s > 7 * DAY_S).then(0.005).otherwise(0.0)
    future = (gap_s > DAY_S) & (at_s > time.time() + DAY_S)
    start_s = at_s.filter(before <= few).max().fill_null(0)
    end_s = at_s.filter((1 - before <= few) | (future & (before >= 2 / 3))).min()
    kept = quarters.filter(at_s >= start_s, (at_s < end_s).fill_null(True))
    report.reject(ABSURD_TIME, int(quarters["rows"].sum()) - int(kept["rows"].sum()))
    return kept


class PingScanner:
    """`reduce` gets the kept pings some hundred thousands at a time, and at least once."""

    def __init__(self, options: ReadOptions, near: Near, reduce: Reduce | None = None) -> None:
        self._options, self._near, self._reduce = options, near, reduce
        self._zone = options.timezone or "UTC"
        self._report = Report()
        self._quarters = [quarters_of(pl.Series(dtype=pl.String), np.empty(0, np.int64))]
        self._samples: list[Floats] = []
        self._waiting = [KEPT.to_frame()]
        self._pings: list[pl.DataFrame] = []
        self._autumn = RepeatedHour()
        self.clock_changes: set[ClockChange] = set()

    def read_all(self, found: Sequence[Origin], on_progress: Progress | None = None) -> None:
        """`on_progress` gets the share of the input that is done."""
        sizes = [origin.size if isinstance(origin, File) else 1 for origin in found]
        for position, (source, order) in enumerate(opened(found, self._options)):

            def advance(done: float, position: int = position) -> None:
                if on_progress:
                    on_progress((sum(sizes[:position]) + min(done, 1) * sizes[position]) / max(1, sum(sizes)))

            self.read(source, order, advance)

    def read(self, source: PingSource, order: Order | None, advance: Progress = lambda _: None) -> None:
        """A span is refused wherever its whole source might be."""
        options, name = self._options, source.origin.name
        report = Report(columns=source.columns.mapping(), forms=[source.head.form], date_order=order)
        # Fixed for the whole source, so that no damaged line further on can call it into question.
        options = msgspec.structs.replace(options, date_order=options.date_order or order or "ymd")
        report.unused = [name for name in source.head.header if name not in source.columns_read]
        if not source.columns.accuracy:  # The only optional column, which may be there under another name.
            note_unused(report, PINGS)
        batch = None
        for batch in source.batches():
            checked = check_rows(batch, source.columns, options, self._near, self._autumn)
            report.add(checked.report)
            self._take(checked)
            advance(source.done)
            if sum(report.rejected[reason] for reason in report.faults) == report.rows >= _HOPELESS_ROWS:
                check_usable(report)
        if source.cut and batch is not None:
            last = msgspec.structs.replace(options, where={})
            faults = check_rows(batch.tail(), source.columns, last, self._near, RepeatedHour()).report.faults
            if faults and (source.span or report.rows > report.rejected.total()):
                raise truncated(name)
        check_usable(report)
        if not (report.rows or source.span):
            report.note(Message(Private(name, "A file"), " has no rows."))
        self._report.add(report)
        advance(1)

    def _take(self, checked: CheckedPings) -> None:
        self._quarters.append(checked.quarters)
        if sum(map(len, self._quarters[1:])) > len(self._quarters[0]) + 10_000:
            self._quarters = [merged(self._quarters)]
        self.clock_changes |= checked.clock_changes
        wanted = max(64, SAMPLE_ROWS // (1 + len(self._samples)))
        step = checked.positions.height // wanted + 1
        self._samples.append(np.column_stack([column.to_numpy()[::step] for column in checked.positions]))
        self._waiting.append(checked.pings)
        if sum(frame.height for frame in self._waiting) >= REDUCE_ROWS:
            self._flush()

    def _flush(self) -> None:
        pings = pl.concat(self._waiting, rechunk=True)
        self._waiting = [KEPT.to_frame()]
        pings = pings.with_columns(as_times(pings["time"], self._zone))
        self._pings.append(self._reduce(pings) if self._reduce else pings)

    def finish(self, sample_rows: int = SAMPLE_ROWS) -> PartialScan:
        self._flush()
        # Every batch gives the same share, however many positions it offered.
        each = max(1, sample_rows // max(1, len(self._samples)))
        sample = np.concatenate(
            [np.empty((0, 2)), *(part[:: len(part) // each + 1] for part in self._samples)]
        )
        positions = pl.DataFrame(sample[:: len(sample) // sample_rows + 1], ["lat", "lon"], orient="row")
        pings = pl.concat(self._pings, rechunk=False)
        return PartialScan(pings, merged(self._quarters), positions, self.clock_changes, self._report)


def opened(found: Sequence[Origin], options: ReadOptions) -> Iterator[tuple[PingSource, Order | None]]:
    """Each source, with the order that its dates show if they need one and none is given.

    That is from its first rows if they tell, else from the rest of it, else from the other sources.
    """
    shared: Order | None = None

    def order_of(source: PingSource) -> Order | None:
        nonlocal shared
        if options.date_order or not needs_order(source.head.frame[source.columns.time.stamp]):
            return None
        with suppress(DateOrderError):
            if order := _shown_order(source, [source.head], options):
                return order
        undecided = None
        for origin in [source.origin, *found]:
            again = PingSource(origin, options)
            try:
                order = _shown_order(again, again.batches(), options)
            except DateOrderError as error:
                undecided = undecided or error
                order = shared
            if order is not None:
                shared = order
                return order
        if undecided:
            raise undecided
        return "dmy"  # Every date reads the same either way.

    for origin in found:
        source = PingSource(origin, options)
        yield source, order_of(source)


def _shown_order(source: PingSource, batches: Iterable[Sheet], options: ReadOptions) -> Order | None:
    """The order shown by the first batch that shows one. It is an error if none does, and one needs it."""
    undecided = None
    for batch in batches:
        try:
            if order := TimeReader(Screen(batch, options), options, [source.columns.time]).order:
                return order
        except DateOrderError as error:
            undecided = undecided or error
    if undecided:
        raise undecided
    return None

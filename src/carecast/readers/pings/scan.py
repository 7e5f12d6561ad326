"""Stream any number of ping sources, keep the pings near a hospital, and account for all the rest."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.readers.pings.feed import merged, without_strays
from carecast.readers.pings.parts import Part, Parts
from carecast.readers.pings.rows import KEPT, Checked, Near, check_rows
from carecast.tabular.date_order import Order, needs_order
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sheet import Screen, check_any_left, check_usable
from carecast.tabular.sources import File, Origin, Source, origins, truncated
from carecast.tabular.times import ABSURD_TIME, DateOrderError, TimeReader
from carecast.tabular.zones import RepeatedHour
from carecast.times import as_times

REDUCE_ROWS = 250_000
SAMPLE_ROWS = 5000
_HOPELESS_ROWS = 200_000
"""A source whose first rows, this many, are all faulty is refused without reading on."""

Reduce = Callable[[pl.DataFrame], pl.DataFrame]
Progress = Callable[[float], object]


@dataclass
class Scanned:
    """What was found in some of the input."""

    pings: pl.DataFrame
    quarters: pl.DataFrame
    sample: pl.DataFrame
    report: Report


@dataclass
class PingScan:
    pings: pl.DataFrame
    """uid, lat and lon in WGS 84, time, and accuracy_m (null if unknown)."""
    feed: pl.DataFrame
    """quarter (epoch seconds // 900) and rows, over all valid rows, in order. A silent quarter has no row."""
    first: datetime
    last: datetime
    """Of all valid rows."""
    sample: pl.DataFrame
    """lat and lon as written, from all over the input."""
    report: Report


def scan_pings(sources: Source, options: ReadOptions, near: Near) -> PingScan:
    """Keep the pings that `near(lat, lon)` passes, in the order of the input. Times are in UTC if no zone is given."""
    found = origins(sources)
    scan = Scan(options, near)
    scan.read_all(found)
    scanned = scan.finish()
    feed = whole_feed([scanned.quarters], scanned.report, found)
    first_us, last_us = feed["first"][0], feed["last"][-1]
    pings = scanned.pings.filter(pl.col("time").dt.epoch("us").is_between(first_us, last_us))
    first, last = as_times(pl.Series([first_us, last_us]), options.timezone or "UTC")
    return PingScan(pings, feed.select("quarter", "rows"), first, last, scanned.sample, scanned.report)


def whole_feed(quarters: list[pl.DataFrame], report: Report, found: Sequence[Origin]) -> pl.DataFrame:
    """The quarters of all the input, less its strays, which go into `report`. Drop the pings outside them."""
    check_any_left(report, found[0].name if len(found) == 1 else None)
    every = merged(quarters)
    feed = without_strays(every)
    report.reject(ABSURD_TIME, int(every["rows"].sum()) - int(feed["rows"].sum()))
    return feed


class Scan:
    """`reduce` gets the kept pings some hundred thousands at a time, and at least once."""

    def __init__(self, options: ReadOptions, near: Near, reduce: Reduce | None = None) -> None:
        self._options, self._near, self._reduce = options, near, reduce
        self._zone = options.timezone or "UTC"
        self._report = Report()
        self._quarters: list[pl.DataFrame] = []
        self._samples: list[NDArray[np.float64]] = []
        self._waiting = [KEPT.to_frame()]
        self._pings: list[pl.DataFrame] = []
        self.autumn = RepeatedHour()

    def read_all(self, found: Sequence[Origin], on_progress: Progress | None = None) -> None:
        """`on_progress` gets the share of the input that is done."""
        sizes = [origin.size if isinstance(origin, File) else 1 for origin in found]
        for position, (parts, order) in enumerate(opened(found, self._options)):

            def advance(done: float, position: int = position) -> None:
                if on_progress:
                    on_progress((sum(sizes[:position]) + min(done, 1) * sizes[position]) / max(1, sum(sizes)))

            self.read(parts, order, advance)

    def read(self, parts: Parts, order: Order | None, advance: Progress = lambda _: None) -> None:
        """A span is refused wherever its whole source might be."""
        options, name = self._options, parts.origin.name
        report = Report(columns=parts.columns.mapping(), forms=[parts.head.form], date_order=order)
        # Fixed for the whole source, so that no damaged line further on can call it into question.
        options = msgspec.structs.replace(options, date_order=options.date_order or order or "ymd")
        part = None
        for part in parts.read(self._near, options):
            checked = check_rows(part.sheet, parts.columns, options, self._near, self.autumn)
            report.add(checked.report)
            report.rows += part.spared
            self._take(part, checked)
            advance(parts.done)
            if sum(report.rejected[reason] for reason in report.faults) == report.rows >= _HOPELESS_ROWS:
                check_usable(report)
        if parts.cut and part is not None:
            last = msgspec.structs.replace(options, where={})
            faults = check_rows(
                part.sheet.tail(), parts.columns, last, self._near, RepeatedHour()
            ).report.faults
            if faults and (parts.span or report.rows > report.rejected.total()):
                raise truncated(name)
        check_usable(report)
        if not (report.rows or parts.span):
            report.note(f"{name} has no rows.")
        if parts.sieve is not None:
            self._quarters.append(parts.sieve.quarters())
        self._report.add(report)
        advance(1)

    def _take(self, part: Part, checked: Checked) -> None:
        self._quarters.append(checked.quarters)
        if len(self._quarters) > 64:
            self._quarters = [merged(self._quarters)]
        wanted = max(64, SAMPLE_ROWS // (1 + len(self._samples)))
        own = checked.positions.gather_every(checked.positions.height // wanted + 1)
        self._samples += part.samples or [own.to_numpy()]
        self._waiting.append(checked.pings)
        if sum(frame.height for frame in self._waiting) >= REDUCE_ROWS:
            self._flush()

    def _flush(self) -> None:
        pings = pl.concat(self._waiting, rechunk=True)
        self._waiting = [KEPT.to_frame()]
        pings = pings.with_columns(as_times(pings["time"], self._zone))
        self._pings.append(self._reduce(pings) if self._reduce else pings)

    def finish(self, sample_rows: int = SAMPLE_ROWS) -> Scanned:
        self._flush()
        # Every part gives the same share, however many positions it offered.
        each = max(1, sample_rows // max(1, len(self._samples)))
        sample = np.concatenate(
            [np.empty((0, 2)), *(part[:: len(part) // each + 1] for part in self._samples)]
        )
        positions = pl.DataFrame(sample[:: len(sample) // sample_rows + 1], ["lat", "lon"], orient="row")
        return Scanned(pl.concat(self._pings, rechunk=False), merged(self._quarters), positions, self._report)


def opened(found: Sequence[Origin], options: ReadOptions) -> Iterator[tuple[Parts, Order | None]]:
    """Each source, with the order that its dates show if they need one and none is given.

    That is from its first rows if they tell, else from the rest of it, else from the other sources.
    """
    shared: Order | None = None

    def order_of(parts: Parts) -> Order | None:
        nonlocal shared
        if options.date_order or not needs_order(parts.head.frame[parts.columns.time.stamp]):
            return None
        with suppress(DateOrderError):
            if order := _shown_order(parts, [Part(parts.head)], options):
                return order
        undecided = None
        for origin in [parts.origin, *found]:
            again = Parts(origin, options)
            try:
                order = _shown_order(again, again.read(None, options), options)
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
        parts = Parts(origin, options, len(found))
        yield parts, order_of(parts)


def _shown_order(source: Parts, parts: Iterable[Part], options: ReadOptions) -> Order | None:
    """The order shown by the first part that shows one. It is an error if none does, and one needs it."""
    undecided = None
    for part in parts:
        try:
            if order := TimeReader(Screen(part.sheet, options), options, [source.columns.time]).order:
                return order
        except DateOrderError as error:
            undecided = undecided or error
    if undecided:
        raise undecided
    return None

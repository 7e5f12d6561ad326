"""Stream any number of ping sources, keep the pings near a hospital, and account for all the rest."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

import msgspec
import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.readers.date_order import Order, needs_order
from carecast.readers.options import ReadOptions, Report
from carecast.readers.pings.feed import merged, without_strays
from carecast.readers.pings.parts import Part, Parts
from carecast.readers.pings.rows import Checked, Near, check_rows
from carecast.readers.sheet import Screen, check_any_left, check_usable
from carecast.readers.sources import File, Origin, Source, origins, truncated
from carecast.readers.times import ABSURD_TIME, DateOrderError, TimeReader, as_times
from carecast.readers.zones import RepeatedHour

REDUCE_ROWS = 250_000
SAMPLE_ROWS = 5000
_HOPELESS_ROWS = 200_000
"""A source whose first rows, this many, are all faulty is refused without reading on."""

Reduce = Callable[[pl.DataFrame], pl.DataFrame]


@dataclass
class PingScan:
    pings: pl.DataFrame
    """uid, lat and lon in WGS 84, time, and accuracy_m (null if unknown), or what `reduce` made of them."""
    feed: pl.DataFrame
    """quarter (epoch seconds // 900) and rows, over all valid rows, in order. A silent quarter has no row."""
    first: datetime
    last: datetime
    """Of all valid rows."""
    sample: pl.DataFrame
    """lat and lon as written, from all over the input."""
    report: Report


def scan_pings(
    sources: Source,
    options: ReadOptions,
    near: Near,
    *,
    reduce: Reduce | None = None,
    on_progress: Callable[[float], object] | None = None,
) -> PingScan:
    """Keep the pings that `near(lat, lon)` passes, in the order of the input. Times are in UTC if no zone is given.

    `reduce` gets the kept pings some hundred thousands at a time, and at least once. It must keep their `time`
    column, by which strays are removed at the end. `on_progress` gets the share of the input that is done.
    """
    found = origins(sources)
    sizes = [origin.size if isinstance(origin, File) else 1 for origin in found]
    scan = _Scan(options, near, reduce)
    for position, origin in enumerate(found):

        def advance(done: float, position: int = position) -> None:
            if on_progress:
                on_progress((sum(sizes[:position]) + min(done, 1) * sizes[position]) / max(1, sum(sizes)))

        scan.read(origin, found, advance)
    return scan.finish(found[0].name if len(found) == 1 else None)


class _Scan:
    def __init__(self, options: ReadOptions, near: Near, reduce: Reduce | None) -> None:
        self._options, self._near, self._reduce = options, near, reduce
        self._zone = options.timezone or "UTC"
        self._report = Report()
        self._quarters: list[pl.DataFrame] = []
        self._samples: list[NDArray[np.float64]] = []
        self._waiting: list[pl.DataFrame] = []
        self._pings: list[pl.DataFrame] = []
        self._shared_order: Order | None = None
        self._autumn = RepeatedHour()

    def read(self, origin: Origin, everything: Sequence[Origin], advance: Callable[[float], None]) -> None:
        parts = Parts(origin, self._options, len(everything))
        options = self._options
        report = Report(columns=parts.columns.mapping(), forms=[parts.head.form])
        if options.date_order is None:
            # Fixed for the whole source, so that no damaged line further on can call it into question.
            report.date_order = self._date_order(parts, everything)
            options = msgspec.structs.replace(options, date_order=report.date_order or "ymd")
        part = None
        for part in parts.read(self._near, options):
            checked = check_rows(part.sheet, parts.columns, options, self._near, self._autumn)
            report.add(checked.report)
            report.rows += part.spared
            self._take(part, checked)
            advance(parts.done)
            if sum(report.rejected[reason] for reason in report.faults) == report.rows >= _HOPELESS_ROWS:
                check_usable(report)
        if parts.cut and part is not None:
            last = msgspec.structs.replace(options, where={})
            if (
                check_rows(part.sheet.tail(), parts.columns, last, self._near, RepeatedHour()).report.faults
                and report.rows > report.rejected.total()
            ):
                raise truncated(origin.name)
        check_usable(report)
        if not report.rows:
            report.note(f"{origin.name} has no rows.")
        if parts.sieve is not None:
            self._quarters.append(parts.sieve.quarters())
        self._report.add(report)
        advance(1)

    def _date_order(self, parts: Parts, everything: Sequence[Origin]) -> Order | None:
        """From the first rows if they tell, else from the rest of this source, else from the other sources."""
        times = parts.head.frame[parts.columns.time.stamp]
        if not needs_order(times):
            return None
        with suppress(DateOrderError):
            if order := _shown_order(parts, [Part(parts.head)], self._options):
                return order
        undecided = None
        for origin in [parts.origin, *everything]:
            again = Parts(origin, self._options)
            try:
                order = _shown_order(again, again.read(None, self._options), self._options)
            except DateOrderError as error:
                undecided = undecided or error
                order = self._shared_order
            if order is not None:
                self._shared_order = order
                return order
        if undecided:
            raise undecided
        return "dmy"  # Every date reads the same either way.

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
        self._waiting = []
        pings = pings.with_columns(as_times(pings["time"], self._zone))
        self._pings.append(self._reduce(pings) if self._reduce else pings)

    def finish(self, source: str | None) -> PingScan:
        check_any_left(self._report, source)
        if self._waiting:
            self._flush()
        quarters = merged(self._quarters)
        feed = without_strays(quarters)
        first, last = as_times(pl.Series([feed["first"][0], feed["last"][-1]]), self._zone)
        pings = pl.concat(self._pings, rechunk=False)
        if strays := int(quarters["rows"].sum()) - int(feed["rows"].sum()):
            self._report.reject(ABSURD_TIME, strays)
            pings = pings.filter(pl.col("time").dt.epoch("us").is_between(feed["first"][0], feed["last"][-1]))
        # Every part gives the same share, however many positions it offered.
        each = max(1, SAMPLE_ROWS // len(self._samples))
        sample = np.concatenate([part[:: len(part) // each + 1] for part in self._samples])
        positions = pl.DataFrame(sample[:: len(sample) // SAMPLE_ROWS + 1], ["lat", "lon"], orient="row")
        return PingScan(pings, feed.select("quarter", "rows"), first, last, positions, self._report)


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

"""Count the rows that are plainly valid and far from every hospital, without reading the rest of them.

Some 95% of a city's pings are such rows. Whatever is near, faulty or merely unusual is passed on to be read in
full, so a dirty row costs only itself.
"""

import threading
from dataclasses import dataclass
from functools import cache

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.compiling import read_only
from carecast.readers.pings import kernels
from carecast.readers.pings.feed import EARLIEST_US, LATEST_US, QUARTER_US, QUARTERS, merged
from carecast.readers.pings.kernels import Floats, Integers
from carecast.readers.pings.rows import OPTED_OUT, Columns, Near
from carecast.tabular.cells import NO_ID, mark_shown, spread
from carecast.tabular.datum import to_wgs84
from carecast.tabular.delimited import Layout
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import OVERFLOW, Screen, Sheet
from carecast.tabular.stamps import Stamps
from carecast.tabular.times import TimeReader
from carecast.tabular.zones import place

_DATE_PLACES = {"ymd": (0, 5, 8), "dmy": (6, 3, 0), "mdy": (6, 0, 3)}
_TABLE_STEP = 0.005
_TABLE_NODES = 400
_SPAN_QUARTERS = 96 * 100


@dataclass
class Sifted:
    rows: int
    """That were looked at."""
    passed: Integers
    """Which of them must be read in full."""
    sample: Floats
    """Valid positions as written, one to a row."""


class Sieve:
    """For one source. Its methods may be called from several threads."""

    def __init__(self, near: Near, options: ReadOptions) -> None:
        self._near, self._options = near, options
        self._lock = threading.Lock()
        self._quarters: dict[bool, list[Integers]] = {False: [], True: []}
        self._datum: tuple[Floats, float, float] | None = None
        self._calls = 0

    def sift(
        self,
        lat: Floats,
        lon: Floats,
        times: Integers,
        scale: float,
        local: bool,
        doubtful: NDArray[np.bool_] | None = None,
    ) -> Sifted:
        """`times` are in microseconds once multiplied by `scale`, and are clock times if `local`."""
        self._calls += 1
        some = slice(None, None, max(1, len(lat) // max(64, 4096 // self._calls)))
        y, x, moment = lat[some], lon[some], times[some] * scale
        valid = (
            (abs(y) <= 90)
            & (abs(x) <= 180)
            & ((y != 0) | (x != 0))
            & (moment >= EARLIEST_US)
            & (moment < LATEST_US)
        )
        if not valid.any():
            return Sifted(len(lat), np.arange(len(lat)), np.empty((0, 2)))
        sample = np.column_stack([y[valid], x[valid]])
        seen = np.sort(moment[valid]) // QUARTER_US
        low, high = int(seen[len(seen) // 16]), int(seen[-1 - len(seen) // 16])
        margin = (high - low) // 2 + 96
        low, high = max(low - margin, EARLIEST_US // QUARTER_US), min(high + margin, LATEST_US // QUARTER_US)
        quarters = np.zeros((high - low, 3), np.int64)
        quarters[:, 1] = LATEST_US
        wanted = self._near(*self._in_wgs84(lat, lon, sample))
        if local:
            spans = range(low // _SPAN_QUARTERS, high // _SPAN_QUARTERS + 1)
            repeated = [
                q for span in spans for q in _repeated(span, self._options.timezone) if low <= q < high
            ]
            if repeated:  # Which pass a row is in shows only in the rows' order.
                wanted = wanted | np.isin(times // round(QUARTER_US / scale), repeated)
        passed = np.empty(len(lat), np.int64)
        count = kernels.tally(
            *map(_frozen, (lat, lon, times)),
            scale,
            wanted if doubtful is None else wanted | doubtful,
            low,
            quarters,
            passed,
        )
        used = np.flatnonzero(quarters[:, 0])
        with self._lock:
            found = self._quarters[local]
            found.append(np.column_stack([used + low, quarters[used]]))
            if len(found) > 256:
                found[:] = [_merged(found).to_numpy()]
        return Sifted(len(lat), passed[:count].copy(), sample)

    def quarters(self) -> pl.DataFrame:
        """The tally of all the rows that were not passed on."""
        clock = _merged(self._quarters[True])
        shift = place(Stamps(local=clock["first"]), self._options.timezone).time - clock["first"]
        moved = clock.with_columns(pl.col("first", "last") + shift, pl.col("quarter") + shift // QUARTER_US)
        return pl.concat([_merged(self._quarters[False]), moved])

    def _in_wgs84(self, lat: Floats, lon: Floats, sample: Floats) -> tuple[Floats, Floats]:
        """Round the middle of the data the conversion is read from a table, which is good to half a metre."""
        datum = self._options.datum
        if datum == "wgs84":
            return lat, lon
        with self._lock:
            if self._datum is None:
                south, west = np.median(sample, axis=0) - _TABLE_STEP * _TABLE_NODES / 2
                steps = np.arange(_TABLE_NODES) * _TABLE_STEP
                nodes = np.meshgrid(south + steps, west + steps, indexing="ij")
                self._datum = np.stack(to_wgs84(nodes[0], nodes[1], datum), axis=-1), south, west
        true = np.empty((2, len(lat)))
        kernels.interpolate(*self._datum, _TABLE_STEP, _frozen(lat), _frozen(lon), true)
        off = np.flatnonzero(np.isnan(true[0]) & (abs(lat) <= 90) & (abs(lon) <= 180))
        true[:, off] = to_wgs84(lat[off], lon[off], datum)
        return true[0], true[1]


@cache
def _repeated(span: int, zone: str | None) -> list[int]:
    """The quarter hours that the local clock shows twice, in one span of `_SPAN_QUARTERS`."""
    quarters = pl.int_range(span * _SPAN_QUARTERS, (span + 1) * _SPAN_QUARTERS, eager=True)
    later = place(Stamps(local=quarters * QUARTER_US), zone).later
    return [] if later is None else quarters.filter(later.is_not_null()).to_list()


def _frozen(array: NDArray) -> NDArray:
    return read_only(np.ascontiguousarray(array))


def _merged(parts: list[Integers]) -> pl.DataFrame:
    return merged([pl.DataFrame(np.concatenate(parts), QUARTERS, orient="row")] if parts else [])


def _reference_times(sheet: Sheet, columns: Columns, options: ReadOptions) -> Stamps:
    return TimeReader(Screen(sheet, options), options, [columns.time]).stamps(columns.time)


def _mostly_local(stamps: Stamps) -> bool:
    return stamps.instant is None or (
        stamps.local is not None and stamps.local.count() > stamps.instant.count()
    )


class FrameSieve(Sieve):
    """For batches that are already columns."""

    def __init__(self, head: Sheet, columns: Columns, near: Near, options: ReadOptions) -> None:
        super().__init__(near, options)
        self._head, self._columns = head, columns
        ids = head.frame[columns.uid]
        self._padded = ids.dtype == pl.String and bool((ids != ids.str.strip_chars()).any())
        self._scale: float | None = None
        times = head.frame[columns.time.stamp]
        if columns.time.clock is None and (times.dtype.is_integer() or times.dtype == pl.Datetime):
            stamps = _reference_times(head, columns, options)
            self._local = _mostly_local(stamps)
            raw, micros = times.to_physical().cast(pl.Int64, strict=False), stamps.either()
            for scale in (1e6, 1e3, 1.0, 1e-3):
                scaled = raw // 1000 if scale < 1 else raw * int(scale)
                shifted = options.ignore_offset and getattr(times.dtype, "time_zone", None)
                if (scaled == micros).sum() * 2 > len(raw) and not shifted:
                    self._scale = scale

    def sift_frame(self, frame: pl.DataFrame) -> Sifted:
        columns = self._columns
        lat, lon = (_as(frame[name], pl.Float64).to_numpy() for name in (columns.lat, columns.lon))
        if self._scale is None:
            sheet = Sheet(frame.select(columns.names()), self._head.source, self._head.form)
            stamps = _reference_times(sheet, columns, self._options)
            local = _mostly_local(stamps)
            times = stamps.local if local else stamps.instant
            assert times is not None
        else:
            local, times = self._local, _as(frame[columns.time.stamp].to_physical(), pl.Int64)
        doubtful = _doubtful_ids(frame[columns.uid], self._padded)
        if OVERFLOW in frame.columns and frame[OVERFLOW].count():
            doubtful = frame[OVERFLOW].is_not_null() | (False if doubtful is None else doubtful)
        raw = (times.fill_null(kernels.UNSURE) if times.has_nulls() else times).to_numpy()
        return self.sift(
            lat, lon, raw, self._scale or 1.0, local, None if doubtful is None else doubtful.to_numpy()
        )


def _as(column: pl.Series, kind: type[pl.DataType]) -> pl.Series:
    """Even a cast that changes nothing is a query, and waits its turn behind those that decode the file."""
    return column if column.dtype == kind else column.cast(kind, strict=False)


def _doubtful_ids(ids: pl.Series, padded: bool) -> pl.Series | None:
    if ids.dtype.is_float():
        return ids.is_nan().fill_null(True)
    if ids.dtype not in (pl.String, pl.Categorical, pl.Enum):
        return ids.is_null() if ids.has_nulls() else None
    text = _as(ids, pl.String)
    lengths = text.str.len_bytes()
    if padded or (lengths.min() or 0) <= 4:  # type: ignore[operator]
        doubtful = text.str.strip_chars().is_in(["", OPTED_OUT, *NO_ID]).fill_null(True)
    elif lengths.max() >= len(OPTED_OUT):  # type: ignore[operator]
        doubtful = (text == OPTED_OUT).fill_null(True)
    else:
        doubtful = text.is_null()
    return doubtful if doubtful.any() else None


class TextSieve(Sieve):
    """For blocks of delimited text. It is `usable` if it agrees with the full reader on the first rows."""

    def __init__(
        self, head: Sheet, block: bytes, layout: Layout, columns: Columns, near: Near, options: ReadOptions
    ) -> None:
        super().__init__(near, options)
        roles = {
            columns.uid: kernels.UID,
            columns.lat: kernels.LAT,
            columns.lon: kernels.LON,
            columns.time.stamp: kernels.TIME,
        }
        self._roles = np.array([roles.get(name, kernels.SKIP) for name in layout.header.names], np.uint8)
        self._separator = ord(layout.separator)
        self._buffers = threading.local()
        self.usable = False
        if layout.loose or columns.time.clock is not None or len(roles) < 4:
            return
        stamps = _reference_times(head, columns, options)
        self._local = _mostly_local(stamps)
        expected = (stamps.local if self._local else stamps.instant).fill_null(0).to_numpy()  # type: ignore[union-attr]
        year_last = not spread(head.frame[columns.time.stamp]).str.contains(r"^\d{4}").any()
        places = _DATE_PLACES[options.date_order if year_last and options.date_order else "ymd"]
        mark = options.decimal or mark_shown(head.frame[columns.lat]) or "."
        for kind in (
            kernels.EPOCH,
            kernels.CLOCK,
            kernels.OFFSET_IGNORED if options.ignore_offset else kernels.OFFSET,
        ):
            self._form = np.array([kind, *places, ord(mark)])
            micros = self._skim(block)[3][: len(expected)]
            # Faulty dates aside, since the two need only agree that those are no good.
            sure = (micros >= EARLIEST_US) & (micros < LATEST_US)
            if sure.sum() * 2 > len(micros) and (abs(micros - expected[: len(micros)])[sure] <= 1).all():
                self.usable = True
                return

    def _skim(self, block: bytes) -> tuple[Integers, Floats, Floats, Integers]:
        room = len(block) // 20
        if (
            len(getattr(self._buffers, "arrays", [()])[0]) <= room
        ):  # Fresh pages would cost more than the work.
            self._buffers.arrays = [
                np.empty(2 * room + 1, kind) for kind in (np.int64, np.float64, np.float64, np.int64)
            ]
        starts, lat, lon, micros = self._buffers.arrays
        stop = block.rfind(b"\n", 0, max(0, len(block) - kernels.SLACK)) + 1
        text = np.frombuffer(block, np.uint8)
        rows = kernels.skim(
            text, stop, self._separator, self._roles, self._form, starts, lat[:room], lon, micros
        )
        return starts[: rows + 1], lat[:rows], lon[:rows], micros[:rows]

    def sift_text(self, block: bytes) -> tuple[Sifted, bytes, bytes]:
        """Also the lines of the rows that are passed on, and the end of the block, which was not looked at."""
        starts, lat, lon, micros = self._skim(block)
        sifted = self.sift(lat, lon, micros, 1.0, self._local)
        lines = np.empty(int((starts[sifted.passed + 1] - starts[sifted.passed]).sum()), np.uint8)
        kernels.copy_rows(np.frombuffer(block, np.uint8), starts, sifted.passed, lines)
        return sifted, lines.tobytes(), block[starts[-1] :]

"""Type and check a batch of pings, and keep those near a hospital."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats, Ints
from carecast.crowd.volume import quarters_of
from carecast.errors import InputError, Message, Option, Private
from carecast.readers.columns import PINGS
from carecast.tabular.cells import are_plain_ids, as_ids
from carecast.tabular.datum import to_wgs84
from carecast.tabular.names import map_columns, missing_column
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sheet import Screen, Sheet
from carecast.tabular.times import (
    ABSURD_REMEDY,
    ABSURD_TIME,
    TIME_REMEDY,
    UNREADABLE_TIME,
    TimeColumns,
    TimeReader,
    time_columns,
)
from carecast.tabular.zones import ClockChange, Localized, RepeatedHour, clock_changes, localize
from carecast.times import SECOND_US

Near = Callable[[Floats, Floats], Flags]
"""Which positions, as they are written, may be near a hospital."""

_EARLIEST_US, _LATEST_US = 946_684_800 * SECOND_US, 4_102_444_800 * SECOND_US
"""A ping is from the years 2000 to 2099."""

OPTED_OUT = "00000000-0000-0000-0000-000000000000"
"""The advertising id that every phone sends once its owner refuses tracking."""

KEPT = pl.Schema(
    {"uid": pl.String, "lat": pl.Float64, "lon": pl.Float64, "time": pl.Int64, "accuracy_m": pl.Float32}
)


@dataclass(frozen=True)
class PingColumns:
    uid: str
    lat: str
    lon: str
    time: TimeColumns
    accuracy: str | None

    def mapping(self) -> dict[str, str]:
        names = {"uid": self.uid, "lat": self.lat, "lon": self.lon, "timestamp": str(self.time)}
        return names | ({"accuracy": self.accuracy} if self.accuracy else {})

    def names(self) -> list[str]:
        listed = (self.uid, self.lat, self.lon, self.time.stamp, self.time.clock, self.accuracy)
        return list(dict.fromkeys(name for name in listed if name is not None))


@dataclass
class CheckedPings:
    pings: pl.DataFrame
    """The valid rows that are near, as `KEPT`, with `time` in microseconds of UTC."""
    quarters: pl.DataFrame
    """Of all the valid rows."""
    positions: pl.DataFrame
    """Of all the valid rows, as written."""
    clock_changes: set[ClockChange]
    """Those whose repeated hour has a ping in local time."""
    report: Report


def find_columns(head: Sheet, options: ReadOptions) -> PingColumns:
    mapping = map_columns(PINGS, head.header, options.columns, head.source)
    dates = mapping.get("date", [])
    if "timestamp" not in mapping and dates:
        mapping["timestamp"], dates = dates, []
    for ours in ("uid", "lat", "lon", "timestamp"):
        if ours not in mapping:
            raise missing_column(ours, PINGS, head.header, head.source)
    time = time_columns(head, mapping["timestamp"], "timestamp", dates)
    if time.dates_only and ":" not in str(head.frame[time.stamp].drop_nulls()[0]):
        raise InputError(
            "These are dates with no time of day. Add its column with ",
            Option("columns", {"timestamp": "DATE+TIME"}),
            ".",
            source=head.source,
            column=time.stamp,
        )
    accuracy = mapping["accuracy"][0] if "accuracy" in mapping else None
    return PingColumns(mapping["uid"][0], mapping["lat"][0], mapping["lon"][0], time, accuracy)


def check_rows(
    sheet: Sheet, columns: PingColumns, options: ReadOptions, near: Near, autumn: RepeatedHour
) -> CheckedPings:
    screen = Screen(sheet, options)
    lat, lon = _positions(screen, columns)
    passed = np.flatnonzero(near(lat.to_numpy(), lon.to_numpy()))
    uid = _devices(screen, columns.uid, passed)
    placed = _times(screen, columns.time)
    time = autumn.times(placed, uid)
    every = pl.DataFrame({"uid": uid, "lat": lat, "lon": lon, "time": time})
    valid = screen.kept(every)
    rows = passed if screen.keep is None else passed[screen.keep[passed].to_numpy()]
    close = every[rows]
    accuracy = pl.repeat(None, len(rows), dtype=pl.Float32, eager=True)
    if columns.accuracy:
        kept = replace(sheet, frame=sheet.frame[rows], row_numbers=rows + sheet.first_row)
        numbers = Screen(kept, options).numbers(columns.accuracy)
        if numbers.unreadable.any():
            screen.report.note(
                Message(
                    "Some cells of ",
                    Private(f'"{columns.accuracy}"', "a column"),
                    " are not plain numbers of metres, so those pings have no accuracy.",
                )
            )
        accuracy = numbers.values.cast(pl.Float32)
        accuracy = accuracy.set((accuracy <= 0).fill_null(False), None)
    ys, xs = to_wgs84(close["lat"].to_numpy(), close["lon"].to_numpy(), options.source_datum)
    return CheckedPings(
        close.with_columns(lat=ys, lon=xs, accuracy_m=accuracy),
        quarters_of(valid["uid"], valid["time"].to_numpy() // SECOND_US),
        valid[["lat", "lon"]],
        clock_changes(placed, options.timezone),
        screen.report,
    )


def _devices(screen: Screen, name: str, near: Ints) -> pl.Series:
    """The ids of far pings are only counted, so those are tidied only on a sign that some need it."""
    ids = screen.sheet.frame[name]
    if ids.dtype == pl.String and are_plain_ids(ids[near].append(ids.head(1000))):
        shortest, longest = _extremes(ids.str.len_bytes())
        if shortest > 4 and (longest < len(OPTED_OUT) or not (ids == OPTED_OUT).any()):
            return ids
    ids = as_ids(ids, screen.sheet.source)
    remedy = Message("Check ", Option("columns", {"uid": "THEIRS"}), ".")
    screen.fault((ids == OPTED_OUT).fill_null(True), "no device id", name, remedy)
    return ids


def _extremes(column: pl.Series) -> tuple[float, float]:
    """They clear most batches of every fault of range, with no test of each row. NaN if a value is missing."""
    values = column.to_numpy()
    return (values.min(), values.max()) if len(values) else (np.nan, np.nan)


def _positions(screen: Screen, columns: PingColumns) -> tuple[pl.Series, pl.Series]:
    lat, lon = (screen.numbers(name, grouped=False).values.rechunk() for name in (columns.lat, columns.lon))
    (south, north), (west, east) = _extremes(lat), _extremes(lon)
    in_range = -90 <= south <= north <= 90 and -180 <= west <= east <= 180
    if not in_range or (south <= 0 <= north and west <= 0 <= east):
        outside = (lat.abs() > 90) | (lon.abs() > 180)
        origin = (lat == 0) & (lon == 0)
        remedy = Message("Write positions in decimal degrees, or check ", Option("columns"), ".")
        screen.fault(lat.is_null(), "no latitude that can be read", columns.lat, remedy)
        screen.fault(lon.is_null(), "no longitude that can be read", columns.lon, remedy)
        screen.fault(
            outside & (lat.abs() <= 180) & (lon.abs() <= 90),
            "a latitude out of range, as if swapped with the longitude",
            columns.lat,
            Message(
                "If they are swapped, pass ", Option("columns", {"lat": columns.lon, "lon": columns.lat}), "."
            ),
        )
        screen.fault(
            outside, "coordinates out of range", columns.lat, "Write them in decimal degrees, not in metres."
        )
        screen.fault(origin, "the position (0, 0)", columns.lat, "Phones report that when they have no fix.")
    return lat, lon


def _times(screen: Screen, columns: TimeColumns) -> Localized:
    options, name = screen.options, str(columns)
    stamps = TimeReader(screen, options, [columns]).stamps(columns)
    if stamps.unreadable is not None:
        screen.fault(stamps.unreadable, UNREADABLE_TIME, name, TIME_REMEDY)
    written = stamps.either().rechunk()
    first_us, last_us = _extremes(written)
    if not _EARLIEST_US <= first_us <= last_us < _LATEST_US:
        screen.fault(written.is_null(), "no time", name, TIME_REMEDY)
        absurd = ~written.is_between(_EARLIEST_US, _LATEST_US, closed="left").fill_null(True)
        screen.fault(absurd, ABSURD_TIME, name, ABSURD_REMEDY)
        stamps.local = None if stamps.local is None else stamps.local.set(absurd, None)
    if stamps.local is None:
        return Localized(written)
    if options.timezone is None and stamps.local.count():
        screen.report.note(
            Message(
                "Times with no offset were taken as UTC. Pass ", Option("timezone"), " if they are local."
            )
        )
    placed = localize(stamps, options.timezone)
    if placed.later is not None and placed.later.count():
        screen.report.note(
            "Some local times fall in the hour that repeats in autumn. They are placed by the order of the "
            "rows and by the pings on either side. Epochs or offsets would remove the doubt."
        )
    return placed

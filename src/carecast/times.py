"""Time: its units, its types in a frame, and the moments that users give. A day here is 24 hours."""

from collections.abc import Callable
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import polars as pl

from carecast.errors import InputError

if TYPE_CHECKING:
    from carecast.arrays import Ints

QUARTER_S = 900
"""Every zone's hours begin on a quarter hour of UTC."""
HOUR_S = 3600
DAY_S = 24 * HOUR_S

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
WEEK_MS = 7 * DAY_MS
NEVER_MS = 2**43
"""Stands for a time that is missing from an array. It compares as later than everything."""

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = HOUR_S * SECOND_US
DAY_US = DAY_S * SECOND_US
QUARTER_US = QUARTER_S * SECOND_US

TICK = timedelta(microseconds=1)
"""The smallest step between two times. Added to the end of a range, it takes that end in."""

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def time_type(timezone: str | None) -> pl.Datetime:
    return pl.Datetime("us", timezone)


def zone_of(times: pl.Series) -> str | None:
    """None for plain clock time, and for what is not a time."""
    return getattr(times.dtype, "time_zone", None)


def as_times(micros: pl.Series, timezone: str | None) -> pl.Series:
    """From microseconds since 1970: of UTC, or with no zone, of the plain clock."""
    times = micros.cast(time_type(timezone and "UTC"))
    return times.dt.convert_time_zone(timezone) if timezone else times


def each_distinct(times: pl.Series, convert: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`convert(times)`, done once for each distinct time where that pays: hospitals share their times."""
    if len(times) < 1000:
        return convert(times)
    distinct = times.unique()
    if 2 * len(distinct) > len(times):
        return convert(times)
    converted = convert(distinct)
    return times.replace_strict(distinct, converted, return_dtype=converted.dtype)


def to_ms(time: datetime) -> int:
    """Milliseconds since 1970. Plain clock time counts as UTC, as it does in a frame.

    >>> to_ms(datetime(1970, 1, 1, 0, 1))
    60000
    """
    return to_us(time) // 1000


def from_ms(time_ms: int) -> datetime:
    """In UTC."""
    return _EPOCH + timedelta(milliseconds=int(time_ms))


def column_to_ms(times: pl.Series) -> "Ints":
    """Milliseconds since 1970, with `NEVER_MS` for a null."""
    stamps = times.to_numpy().astype("datetime64[ms]")  # Polars would plan a query for each step.
    found = stamps.view("int64").clip(-NEVER_MS, NEVER_MS)
    found[stamps != stamps] = NEVER_MS
    return found


def column_from_ms(times_ms: "Ints", timezone: str | None) -> pl.Series:
    return as_times(pl.Series(times_ms * 1000), timezone)


def to_us(time: datetime) -> int:
    """Microseconds since 1970. Plain clock time counts as UTC."""
    return ((time if time.tzinfo else time.replace(tzinfo=UTC)) - _EPOCH) // TICK


def column_to_us(times: pl.Series) -> "Ints":
    """Microseconds since 1970, of times with no nulls."""
    return times.dt.epoch("us").to_numpy()


def wall_clock_us(times: pl.Series) -> "Ints":
    """Microseconds since 1970 by the local clock, on which every day has 24 hours."""
    return column_to_us(times.dt.replace_time_zone(None) if zone_of(times) else times)


def time_of_week_ms(times_ms: "Ints", timezone: str | None) -> "Ints":
    """Milliseconds since Monday began, by the local clock."""
    if timezone:
        times_ms = wall_clock_us(column_from_ms(times_ms, timezone)) // 1000
    return (times_ms + 3 * DAY_MS) % WEEK_MS


def moment(now: str | datetime | None, zone: ZoneInfo) -> datetime:
    """`now` in `zone`: the present if it is None, and local time if it has no offset."""
    return datetime.now(zone) if now is None else _local(_parsed(now, after_year=1970), zone)


def time_in_table(given: str | date, timezone: str | None) -> datetime:
    """`given` as a table has its times: in `timezone`, or with none, in plain clock time."""
    time = _parsed(given, after_year=1900)
    if timezone is None and time.tzinfo:
        raise InputError(
            "The table is in plain clock time. Give the time without an offset, or give a time zone."
        )
    return _local(time, ZoneInfo(timezone)) if timezone else time


def _parsed(given: str | date, after_year: int) -> datetime:
    try:
        time = given if type(given) is datetime else datetime.fromisoformat(str(given))
    except ValueError:
        raise InputError(f'"{given}" is not an ISO time. Write it like 2025-04-30T23:50.') from None
    if not after_year < time.year < 2200:
        raise InputError(f'"{given}" is too far from today. Check the year.')
    return time


def _local(time: datetime, zone: ZoneInfo) -> datetime:
    return time.replace(tzinfo=zone) if time.tzinfo is None else time.astimezone(zone)


def day_start(time: datetime) -> datetime:
    """The midnight that begins its day, in its own zone. Where midnight comes twice, it is the first."""
    return time.replace(hour=0, minute=0, second=0, microsecond=0, fold=0)


def clock_text(time: datetime | None, now: datetime) -> str | None:
    """With the day, unless that is today.

    >>> [clock_text(datetime(2025, 3, day, 1, 30), datetime(2025, 3, 12, 23)) for day in (12, 13, 1)]
    ['01:30', 'Thu 01:30', '1 Mar 2025, 01:30']
    """
    if time is None:
        return None
    days = abs((time.date() - now.date()).days)
    return f"{time.day} {time:%b %Y, %H:%M}" if days > 6 else f"{time:%a %H:%M}" if days else f"{time:%H:%M}"

"""Time: its units, its types in a frame, and the moments that users give. A day here is 24 hours."""

from datetime import date, datetime
from zoneinfo import ZoneInfo

import polars as pl

from carecast.errors import InputError

HOUR_S = 3600
DAY_S = 24 * HOUR_S

SECOND_US = 1_000_000
MINUTE_US = 60 * SECOND_US
HOUR_US = HOUR_S * SECOND_US
DAY_US = DAY_S * SECOND_US


def time_type(timezone: str | None) -> pl.Datetime:
    return pl.Datetime("us", timezone)


def zone_of(times: pl.Series) -> str | None:
    """None for plain clock time, and for what is not a time."""
    return getattr(times.dtype, "time_zone", None)


def as_times(micros: pl.Series, timezone: str | None) -> pl.Series:
    """From microseconds since 1970: of UTC, or with no zone, of the plain clock."""
    times = micros.cast(time_type(timezone and "UTC"))
    return times.dt.convert_time_zone(timezone) if timezone else times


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

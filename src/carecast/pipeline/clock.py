"""The moment that a command acts at."""

from datetime import datetime
from zoneinfo import ZoneInfo

from carecast.errors import InputError


def moment(now: str | datetime | None, zone: ZoneInfo) -> datetime:
    """`now` in `zone`: the present if it is None, and local time if it has no offset."""
    if now is None:
        return datetime.now(zone)
    try:
        time = datetime.fromisoformat(now) if isinstance(now, str) else now
    except ValueError:
        raise InputError(f'"{now}" is not an ISO time. Write it like 2025-04-30T23:50.') from None
    if not 1970 < time.year < 2200:
        raise InputError(f'"{now}" is too far from today. Check the year.')
    return time.replace(tzinfo=zone) if time.tzinfo is None else time.astimezone(zone)

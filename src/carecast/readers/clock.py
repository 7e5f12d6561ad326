"""The times of messages and resources, one at a time, as epoch milliseconds."""

from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

from carecast.tabular.options import ReadOptions

_CLOCKS_DIFFER = timedelta(minutes=10)


class EventClock:
    def __init__(self, options: ReadOptions, now: Callable[[], datetime] | None = None) -> None:
        """A live feed passes `now`, which tells apart the two passes of the hour that repeats in autumn."""
        self._options, self._now = options, now
        self._zone = ZoneInfo(options.timezone or "UTC")
        self.plain = self.with_offset = False
        """Which forms of time it has read."""

    @property
    def timezone(self) -> str | None:
        return self._options.timezone or ("UTC" if self.with_offset else None)

    @property
    def is_mixed(self) -> bool:
        """Without a zone, plain clock times cannot be set beside instants."""
        return self.plain and self.with_offset and not self._options.timezone

    def ms(self, time: datetime) -> int | None:
        """None for the first and last dates of databases, which stand for no time."""
        if not 1900 < time.year < 2300:
            return None
        if time.tzinfo is None or self._options.ignore_offset:
            self.plain, time = True, datetime.combine(time, time.time(), self._zone)
            second = time.replace(fold=1) if self._now else None
            if self._now and second and second.timestamp() > time.timestamp():
                time = second if second.astimezone(UTC) <= self._now() + _CLOCKS_DIFFER else time
        else:
            self.with_offset = True
        return round(time.timestamp() * 1000)

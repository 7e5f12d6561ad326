"""Opening hours in OpenStreetMap's syntax, laid out for the week ahead so that a request only looks up."""

import re
from collections.abc import Sequence
from datetime import datetime, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from carecast.recommend.outlook import Floats, Positions

if TYPE_CHECKING:
    from opening_hours import OpeningHours

OPEN, CLOSED, UNKNOWN = 0, 1, 2

_AHEAD = timedelta(days=8)
_MAX_LENGTH = 1000
_ROUND_THE_CLOCK = re.compile(
    r"24\s*(h|hrs?|hours?|h?\s*[/x]\s*(7|24)|heures|horas|小时)|全天", re.IGNORECASE
)
_SHUT = ("closed", "off", "24/7 off", "24/7 closed")


def parse_hours(text: str, country: str | None = None) -> "OpeningHours | None":
    """None for what is not in the syntax. `country` is an ISO code, and gives the meaning of "PH"."""
    import opening_hours as library

    text = "24/7" if _ROUND_THE_CLOCK.fullmatch(text.strip()) else text.strip()
    # "0800-1700" and "2000-2200" are ranges of years to the parser, and a bare comment would be always open.
    if len(text) > _MAX_LENGTH or re.search(r'\b\d{4}\s*-\s*\d{4}\b|^\d+$|^"[^"]*"$', text):
        return None
    try:
        hours = library.OpeningHours(text, country=country, max_interval_days=400)
    except library.UnknownCountryError:  # type: ignore[attr-defined]
        return parse_hours(text)
    except library.ParserError:  # type: ignore[attr-defined]
        return None
    # Rules that only ever close, such as "PH off", say nothing of the other days.
    some_day = datetime(2000, 1, 3)
    never_opens = hours.is_closed(some_day) and re.fullmatch(r"([^;,]*\b(off|closed)\s*[;,]?)+", text)
    return None if never_opens and text not in _SHUT else hours


class Hours:
    """Each hospital's state from `now` on. One with no hours given is open."""

    def __init__(
        self, texts: Sequence[str | None], now: datetime, zone: ZoneInfo, country: str | None
    ) -> None:
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        weeks = [_week(text, now, zone, country) for text in distinct]
        self._row = np.array([distinct[text] for text in texts], np.intp)
        # The last column is for ever, and each state lasts until the time in the same cell.
        width = max(map(len, weeks))
        self._until_s = np.full((len(weeks), width), np.inf)
        self._state = np.full((len(weeks), width), UNKNOWN, np.int8)
        for row, week in enumerate(weeks):
            self._until_s[row, : len(week)], self._state[row, : len(week)] = zip(*week, strict=True)

    def at(self, rows: Positions, time_s: Floats) -> tuple[NDArray[np.int8], Floats]:
        """Each hospital's state at its own time, and when that state ends."""
        week = self._row[rows]
        column = (self._until_s[week] > time_s[:, None]).argmax(axis=1)
        return self._state[week, column], self._until_s[week, column]

    def closed(self, times_s: Floats) -> NDArray[np.bool_]:
        """Hospitals by times."""
        column = (self._until_s[:, None, :] > times_s[None, :, None]).argmax(axis=2)
        return (np.take_along_axis(self._state, column, axis=1) == CLOSED)[self._row]


def _week(text: str | None, now: datetime, zone: ZoneInfo, country: str | None) -> list[tuple[float, int]]:
    if text is None:
        return [(np.inf, OPEN)]
    hours = parse_hours(text, country)
    if hours is None:
        return [(np.inf, UNKNOWN)]
    # Hours are on the wall clock. The day before is included for a clock that has just gone back.
    start = now.astimezone(zone).replace(tzinfo=None)
    week: list[tuple[float, int]] = []
    for _, end, name, _ in hours.intervals(start - timedelta(days=1), start + _AHEAD):
        state = {"open": OPEN, "closed": CLOSED}.get(str(name), UNKNOWN)
        if week and week[-1][1] == state:
            week.pop()
        week.append((end.replace(tzinfo=zone).timestamp(), state))
    return [*week[:-1], (np.inf, week[-1][1])]

"""Opening hours in OpenStreetMap's syntax, laid out for the week ahead so that a request only looks up."""

import re
from collections.abc import Container, Sequence
from contextlib import suppress
from datetime import date, datetime, time, timedelta
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Floats
from carecast.errors import InputError

OPEN, CLOSED, UNKNOWN = 0, 1, 2

_DAYS = 10
"""Yesterday, for a clock that has just gone back; today; and the eight days after."""
_DAY_MIN = 24 * 60
_MAX_LENGTH = 1000
_WEEKDAYS = ("Mo", "Tu", "We", "Th", "Fr", "Sa", "Su")
_ROUND_THE_CLOCK = re.compile(
    r"24\s*(h|hrs?|hours?|h?\s*[/x]\s*(7|24)|heures|horas|小时)|全天", re.IGNORECASE
)
_SHUT = ("closed", "off", "24/7 off", "24/7 closed")
_COMMENT = re.compile(r'(\b(?:open|closed|off|unknown)\s*)?"[^"]*"', re.IGNORECASE)
# "0800-1700" is a range of years to the parser. It takes sunrise to be 07:00, and an open end to be midnight.
_MISREAD = re.compile(r"\b\d{4}\s*-\s*\d{4}\b|^\d+$|^unknown$|sunrise|sunset|dawn|dusk|:\d\d\+")
_SAME_DAYS_AGAIN = re.compile(r"(^|; )([A-Za-z,-]+) ([\d:,-]+); \2 (?=[\d:,-]+(?:;| \||$))")
_HOLIDAY = re.compile(r"\bPH\b(?: ([-+]\d{1,3}) days?)?")


def parse_hours(text: str) -> list[str] | None:
    """The rules, and then each set of fallback rules, in a standard spelling. None for what cannot be read.

    >>> parse_hours('Mo-Fr 8:00-12:00; Mo-Fr 14:00-23:59 || "on call"')
    ['Mo-Fr 08:00-12:00,14:00-24:00', '24/7 unknown']
    """
    import opening_hours as library

    text = "24/7" if _ROUND_THE_CLOCK.fullmatch(text.strip()) else text.strip()
    if len(text) > _MAX_LENGTH:
        return None
    # By the specification a comment with no state means "unknown". The library takes it as open.
    text = _COMMENT.sub(lambda found: found[1] or "unknown", text).strip().replace("-23:59", "-24:00")
    if _MISREAD.search(text):
        return None
    try:
        rules = str(library.OpeningHours(text))
    except library.ParserError:  # type: ignore[attr-defined]
        return None
    # Rules that only ever close, such as "PH off", say nothing of the other days.
    if text not in _SHUT and all(rule.endswith("closed") for rule in re.split(r"; |, | \|\| ", rules)):
        return None
    # Strictly a second rule for the same days replaces the first, but nobody writes one to mean that.
    while (joined := _SAME_DAYS_AGAIN.sub(r"\1\2 \3,", rules)) != rules:
        rules = joined
    return rules.split(" || ")


class Hours:
    """Each hospital's state from `now` on. One with no hours given is open.

    `holidays` is the workspace's calendar, such as "GB-ENG". Without one, no day is a public holiday.
    """

    def __init__(
        self, texts: Sequence[str | None], now: datetime, zone: ZoneInfo, holidays: str | None
    ) -> None:
        distinct = {text: row for row, text in enumerate(dict.fromkeys(texts))}
        first = now.astimezone(zone).date() - timedelta(days=1)
        public = (
            _public_holidays(holidays, first)
            if any("PH" in (text or "").upper() for text in distinct)
            else ()
        )
        weeks = [_week(text, first, zone, public) for text in distinct]
        self._row = np.array([distinct[text] for text in texts], np.intp)
        # The last column is for ever, and each state lasts until the time in the same cell.
        width = max(map(len, weeks))
        self._until_s = np.full((len(weeks), width), np.inf)
        self._state = np.full((len(weeks), width), UNKNOWN, np.int8)
        for row, week in enumerate(weeks):
            self._until_s[row, : len(week)], self._state[row, : len(week)] = zip(*week, strict=True)

    def at(self, rows: NDArray[np.intp], time_s: Floats) -> tuple[NDArray[np.int8], Floats]:
        """Each hospital's state at its own time, and when that state ends."""
        week = self._row[rows]
        column = (self._until_s[week] > time_s[:, None]).argmax(axis=1)
        return self._state[week, column], self._until_s[week, column]


def _public_holidays(calendar: str | None, near: date) -> Container[date]:
    from carecast.forecasting.days import Calendar

    epoch = date(1970, 1, 1)
    with suppress(InputError):  # A mistake in the settings must not stop an emergency answer.
        days = Calendar(calendar).public_days((near - epoch).days - 31, (near - epoch).days + 31).holidays
        return {epoch + timedelta(days=day) for day in days}
    return ()


def _week(
    text: str | None, first: date, zone: ZoneInfo, holidays: Container[date]
) -> list[tuple[float, int]]:
    """Each state in turn, after the time at which it ends."""
    if text is None:
        return [(np.inf, OPEN)]
    if (rule_sets := parse_hours(text)) is None:
        return [(np.inf, UNKNOWN)]
    states = np.full(_DAYS * _DAY_MIN, CLOSED, np.int8)
    # The library skips fallback rules, which hold wherever those before them leave the door closed.
    for number, rules in enumerate(rule_sets):
        overriding = [later.partition("; ")[2] for later in rule_sets[number + 1 :] if "; " in later]
        rules = "; ".join([rules, *overriding])
        in_term, out_of_term = (_minutes(rules, first, holidays, school_out) for school_out in (False, True))
        states = np.where(states == CLOSED, np.where(in_term == out_of_term, in_term, UNKNOWN), states)
    midnight = datetime.combine(first, time(), zone)  # Sums with it are on the wall clock, as hours are.
    ends = np.flatnonzero(np.diff(states)).tolist()
    week = [((midnight + timedelta(minutes=end + 1)).timestamp(), int(states[end])) for end in ends]
    return [*week, (np.inf, int(states[-1]))]


def _minutes(rules: str, first: date, holidays: Container[date], school_out: bool) -> NDArray[np.int8]:
    """The state in each minute from the start of `first`."""
    days = [first + timedelta(days=number) for number in range(_DAYS)]
    states = np.concatenate([_day(_for_day(rules, day, holidays, school_out), day) for day in days])
    # A rule for Saturday cuts Friday's night short at midnight, which its writer seldom means.
    spans = [
        (int(a) * 60 + int(b), int(c) * 60 + int(d))
        for a, b, c, d in re.findall(r"(\d+):(\d+)-(\d+):(\d+)", rules)
    ]
    mornings = [end % _DAY_MIN for start, end in spans if end <= start or end > _DAY_MIN]
    for midnight in range(_DAY_MIN, len(states), _DAY_MIN) if mornings else ():
        if states[midnight - 1] != CLOSED and states[midnight] == CLOSED:
            night = states[midnight : midnight + max(mornings)]
            night[night == CLOSED] = UNKNOWN
    return states


def _for_day(rules: str, day: date, holidays: Container[date], school_out: bool) -> str:
    """The library takes no calendar, so holidays become weekdays that mean the same on `day` and its eve."""
    never = _WEEKDAYS[(day.weekday() + 3) % 7]

    def weekdays(found: re.Match[str]) -> str:
        offset = timedelta(days=int(found[1] or 0))
        meant = [each for each in (day - timedelta(days=1), day) if each - offset in holidays]
        return ",".join(_WEEKDAYS[each.weekday()] for each in meant) or never

    return _HOLIDAY.sub(weekdays, rules).replace("SH", "Mo-Su" if school_out else never)


@lru_cache(maxsize=4096)
def _day(rules: str, day: date) -> NDArray[np.int8]:
    import opening_hours as library

    states, start = np.full(_DAY_MIN, UNKNOWN, np.int8), datetime.combine(day, time())
    with suppress(library.ParserError):  # type: ignore[attr-defined]
        hours = library.OpeningHours(rules, max_interval_days=400)
        for begins, _, name, _ in hours.intervals(start, start + timedelta(days=1)):
            states[(begins - start) // timedelta(minutes=1) :] = {"open": OPEN, "closed": CLOSED}.get(
                str(name), UNKNOWN
            )
    return states

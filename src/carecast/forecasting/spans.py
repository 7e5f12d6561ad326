"""The user's own dates: a day or a range of days with a name, and perhaps a stated uplift."""

import math
from collections.abc import Iterable, Mapping
from datetime import date
from typing import NamedTuple

from carecast.arrays import Flags, Ints
from carecast.errors import InputError, Message, Option, Private
from carecast.forecasting.steps import day_number

OPEN_END = date.max.toordinal()
MAX_UPLIFT = 10.0


class DateSpan(NamedTuple):
    """Days are counted from 1970, and both ends are included. Those of one name share an effect."""

    first: int
    last: int
    name: str
    uplift: float | None = None
    """The share by which the user says that these days are busier. None for an effect to be learned."""
    hospital_id: str | None = None
    """None for every hospital."""

    def covers(self, days: Ints) -> Flags:
        return (days >= self.first) & (days <= self.last)


SpecialDays = Iterable[date | str | DateSpan] | Mapping[date | str, str]
"""Dates, or text such as "2025-06-14=Festival" or "2025-07-21..2025-08-31=Summer", or a mapping of those to names."""
Uplifts = Iterable[str] | Mapping[str, float | str]
"""Text such as "2025-07-01..2025-08-31=+15%", or a mapping of such dates to shares. "2025-07-01.." has no end."""


def special_spans(given: SpecialDays | date | None) -> list[DateSpan]:
    """
    >>> special_spans(["1970-01-02..1970-01-05=Fair", date(1970, 1, 9)])[0][:3]
    (1, 4, 'Fair')
    """
    return [
        dates
        if isinstance(dates, DateSpan)
        else DateSpan(*_ends(dates), str(name or "").strip() or "special day")
        for dates, name in _pairs(given)
    ]


def uplift_spans(given: Uplifts | None) -> list[DateSpan]:
    if given is not None and not isinstance(given, Iterable):
        raise InputError("An uplift needs its dates, as in ", Option("uplift", "2025-07-01..=+15%"), ".")
    return [DateSpan(*_ends(dates), f"uplift {dates}", uplift_share(size)) for dates, size in _pairs(given)]


def uplift_share(size: object) -> float:
    """Without a per cent sign, 1.2 could be 20% more, 120% more or 1.2% more, so only a share under 1 will do.

    >>> uplift_share("+15%"), uplift_share(-0.3)
    (0.15, -0.3)
    """
    text = str(size).strip().replace("\N{MINUS SIGN}", "-").replace(",", ".")
    try:
        share = float(text.removesuffix("%")) / (100 if text.endswith("%") else 1)
    except ValueError:
        share = math.nan
    if not -1 < share <= MAX_UPLIFT or (share >= 1 and not text.endswith("%")):
        raise InputError(
            "Write the uplift",
            Private(f' "{size or ""}"'),
            f" as a change such as +15% or -30%, above -100% and up to +{MAX_UPLIFT:,.0%}.",
        )
    return share


def _pairs(given: object) -> list[tuple[object, object]]:
    if isinstance(given, Mapping):
        return list(given.items())
    if given is None:
        return []
    entries = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    return [each.partition("=")[::2] if isinstance(each, str) else (each, "") for each in entries]


def _ends(dates: object) -> tuple[int, int]:
    first, dots, last = dates.partition("..") if isinstance(dates, str) else (dates, "", "")
    start = _parsed_day(first)
    end = start if not dots else _parsed_day(last) if last.strip() else OPEN_END
    if end < start:
        raise InputError(_quoted(dates), " ends before it starts. Write the earlier date first.")
    return start, end


def _parsed_day(day: object) -> int:
    try:
        found = date.fromisoformat(day.strip()) if isinstance(day, str) else day
        return day_number(found)  # type: ignore[arg-type]
    except (ValueError, AttributeError):
        raise InputError(
            _quoted(day),
            " is not a date. Write it like 2025-06-14, 2025-06-14=Festival or 2025-07-21..2025-08-31=Summer.",
        ) from None


def _quoted(dates: object) -> Message:
    return Message("The special day", Private(f' "{dates}"'))

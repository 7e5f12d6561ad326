"""Public holidays and users' own special days."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.errors import InputError, Option

SpecialDays = Iterable[date | str] | Mapping[date | str, str]
"""Dates, or text such as "2025-06-14=Festival", or a mapping of date to name."""

_EPOCH = date(1970, 1, 1)


class PublicDays(NamedTuple):
    holidays: dict[int, str]
    weekends: set[int]
    """The region's own, which may be Fridays, and may have moved over the years."""
    working_weekends: set[int]
    """Those of them that are worked in exchange for a day off, as in China."""


class Calendar:
    """Days that are unlike their weekday. Days are counted from 1970, and those of one name share an effect.

    >>> sunday = (date(2025, 4, 27) - date(1970, 1, 1)).days
    >>> Calendar("CN").public_days(sunday - 3, sunday + 3).working_weekends == {sunday}
    True
    """

    def __init__(self, holidays: str | None = None, special_days: SpecialDays | None = None) -> None:
        if holidays is not None and not isinstance(holidays, str):
            raise InputError(
                "Give holidays as a code, such as ",
                Option("holidays", "CA-QC"),
                ", and your own dates as ",
                Option("special_days"),
                ".",
            )
        self._region = holidays
        if holidays:
            _public_days(holidays, 2000)  # A wrong code fails here, and not once a series.
        if isinstance(special_days, str | date):
            special_days = [special_days]
        given = [] if special_days is None else special_days
        pairs = given.items() if isinstance(given, Mapping) else map(_day_and_name, given)
        self.special = {_day_number(day): name or "special day" for day, name in pairs}

    def __bool__(self) -> bool:
        return bool(self._region or self.special)

    def is_unusual(self, days: Ints) -> Flags:
        """Which of these days, in order, are holidays, working weekends or special days."""
        public = self.public_days(int(days[0]), int(days[-1]))
        return np.isin(days, [*public.holidays, *public.working_weekends, *self.special])

    def public_days(self, first_day: int, last_day: int) -> PublicDays:
        found, days = PublicDays({}, set(), set()), range(first_day, last_day + 1)
        if self._region:
            first, last = (_EPOCH + timedelta(days=day) for day in (first_day, last_day))
            # The last weekend of a year may be worked for the next year's holiday.
            for year in range(first.year, last.year + 2):
                own = _public_days(self._region, year)
                found.holidays.update((day, name) for day, name in own.holidays.items() if day in days)
                found.weekends.update(day for day in own.weekends if day in days)
                found.working_weekends.update(day for day in own.working_weekends if day in days)
        return found


@lru_cache(maxsize=256)
def _public_days(region: str, year: int) -> PublicDays:
    import holidays

    country, _, part = region.partition("-")
    try:
        parts = holidays.country_holidays(country.upper()).subdivisions
    except NotImplementedError:
        raise InputError(
            f'No holidays are known for "{region}". '
            "Give an ISO country code, with or without a subdivision, such as CN, GB-WLS or CA-QC."
        ) from None
    # Most subdivisions are codes in capitals, and a few are names, such as Augsburg.
    part = next((each for each in parts if each.casefold() == part.casefold()), part.upper())
    try:
        found = holidays.country_holidays(country.upper(), subdiv=part or None, years=year, expand=False)
    except NotImplementedError:
        remedy = f"The parts of {country} are: {', '.join(parts)}." if parts else f"Give {country} alone."
        raise InputError(f'No holidays are known for "{region}". {remedy}') from None
    dates = map(date.fromordinal, range(date(year, 1, 1).toordinal(), date(year + 1, 1, 1).toordinal()))
    return PublicDays(
        {_day_number(day): name for day, name in found.items()},
        {_day_number(day) for day in dates if found.is_weekend(day)},
        set(map(_day_number, found.weekend_workdays)),
    )


def _day_and_name(entry: date | str) -> tuple[date | str, str]:
    if isinstance(entry, str):
        day, _, name = entry.partition("=")
        return day, name.strip()
    return entry, ""


def _day_number(day: date | str) -> int:
    try:
        return (
            date.fromisoformat(day.strip()) if isinstance(day, str) else day
        ).toordinal() - _EPOCH.toordinal()
    except (ValueError, AttributeError):
        raise InputError(
            f'The special day "{day}" is not a date. Write it like 2025-06-14 or 2025-06-14=Festival.'
        ) from None

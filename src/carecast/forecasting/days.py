"""Public holidays and users' own special days."""

from collections import Counter
from copy import copy
from datetime import date
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.errors import InputError, Option
from carecast.forecasting.spans import SpecialDays, Uplifts, special_spans, uplift_spans
from carecast.forecasting.steps import date_of, day_number

MAX_NAMES = 200
_LONGEST_EVENT_DAYS = 3


class PublicDays(NamedTuple):
    holidays: dict[int, str]
    weekends: set[int]
    """The region's own, which may be Fridays, and may have moved over the years."""
    working_weekends: set[int]
    """Those of them that are worked in exchange for a day off, as in China."""


class Calendar:
    """Days that are unlike their weekday. Days are counted from 1970, and those of one name share an effect.

    >>> sunday = day_number(date(2025, 4, 27))
    >>> Calendar("CN").public_days(sunday - 3, sunday + 3).working_weekends == {sunday}
    True
    """

    def __init__(
        self,
        holidays: str | None = None,
        special_days: SpecialDays | None = None,
        uplift: Uplifts | None = None,
    ) -> None:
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
        self.spans = special_spans(special_days) + uplift_spans(uplift)
        if len({span.name for span in self.spans}) > MAX_NAMES:
            raise InputError(f"The special days have over {MAX_NAMES} names. Give days of one kind one name.")

    def __bool__(self) -> bool:
        return bool(self._region or self.spans)

    def of(self, hospital_id: str) -> "Calendar":
        """Without the dates that are other hospitals' own."""
        own = copy(self)
        own.spans = [span for span in self.spans if span.hospital_id in (None, hospital_id)]
        return own

    @property
    def special(self) -> dict[int, str]:
        """The days of short events, which may have a shape of their own. A longer range only has a level."""
        return {
            day: span.name
            for span in self.spans
            if span.uplift is None and span.last - span.first < _LONGEST_EVENT_DAYS
            for day in range(span.first, span.last + 1)
        }

    def named_days(self, days: Ints) -> dict[str, Flags]:
        """For each name whose effect is to be learned, which of these days have it."""
        named: dict[str, Flags] = {}
        for span in self.spans:
            if span.uplift is None:
                named[span.name] = span.covers(days) | named.get(span.name, False)
        return named

    def explains(self, days: Ints) -> Flags:
        """Of the days of some outlying readings, in order: the user's own, and holidays that stand out repeatedly."""
        holidays = self.public_days(int(days[0]), int(days[-1])).holidays
        times = Counter(holidays[day] for day in set(days.tolist()) & holidays.keys())
        explained = np.isin(days, [day for day, name in holidays.items() if times[name] > 1])
        for span in self.spans:
            # In a long range, one day that stands out is still a spike.
            inside = span.covers(days)
            if 2 * len(np.unique(days[inside])) >= min(span.last, days[-1] + 7) - span.first - 1:
                explained |= inside
        return explained

    def is_unusual(self, days: Ints) -> Flags:
        """Which of these days, in order, are holidays, working weekends or special days."""
        public = self.public_days(int(days[0]), int(days[-1]))
        return np.isin(days, [*public.holidays, *public.working_weekends, *self.special])

    def public_days(self, first_day: int, last_day: int) -> PublicDays:
        found, days = PublicDays({}, set(), set()), range(first_day, last_day + 1)
        if self._region:
            # The last weekend of a year may be worked for the next year's holiday.
            for year in range(date_of(first_day).year, date_of(last_day).year + 2):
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
        {day_number(day): name for day, name in found.items()},
        {day_number(day) for day in dates if found.is_weekend(day)},
        set(map(day_number, found.weekend_workdays)),
    )

"""Public holidays and users' own special days."""

from collections.abc import Iterable, Mapping
from datetime import date, timedelta
from functools import lru_cache

from carecast.errors import InputError, Option

SpecialDays = Iterable[date | str] | Mapping[date | str, str]
"""Dates, or text such as "2025-06-14=Festival", or a mapping of date to name."""

_EPOCH = date(1970, 1, 1)


class Calendar:
    """Days that are unlike their weekday. Days are counted from 1970, and those of one name share an effect."""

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
            _holidays(holidays, 2000)  # A wrong code fails here, and not once a series.
        if isinstance(special_days, str | date):
            special_days = [special_days]
        given = [] if special_days is None else special_days
        pairs = given.items() if isinstance(given, Mapping) else map(_day_and_name, given)
        self.special = {_day_number(day): name or "special day" for day, name in pairs}

    def __bool__(self) -> bool:
        return bool(self._region or self.special)

    def holidays(self, first_day: int, last_day: int) -> dict[int, str]:
        if not self._region:
            return {}
        first, last = (_EPOCH + timedelta(days=day) for day in (first_day, last_day))
        return {
            day: name
            for year in range(first.year, last.year + 1)
            for day, name in _holidays(self._region, year).items()
            if first_day <= day <= last_day
        }


@lru_cache(maxsize=256)
def _holidays(region: str, year: int) -> dict[int, str]:
    import holidays

    country, _, subdivision = region.upper().partition("-")
    try:
        found = holidays.country_holidays(country, subdiv=subdivision or None, years=year)
    except NotImplementedError:
        known = holidays.list_supported_countries().get(country)
        remedy = (
            f"The parts of {country} are: {', '.join(known)}."
            if known
            else "Give an ISO country code, with or without a subdivision, such as CN, GB-WLS or CA-QC."
        )
        raise InputError(f'No holidays are known for "{region}". {remedy}') from None
    return {_day_number(day): name for day, name in found.items()}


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

"""Days of the week and times of day, as people write them in a roster."""

import re

import polars as pl

from carecast.tabular.stamps import read_clocks
from carecast.times import MINUTE_US

DAY_MIN = 1440
DAY_NAMES = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
EVERY_DAY = tuple(range(7))

_SETS = {
    **dict.fromkeys(("daily", "all", "every day"), EVERY_DAY),
    **dict.fromkeys(("weekday", "weekdays"), EVERY_DAY[:5]),
    **dict.fromkeys(("weekend", "weekends"), EVERY_DAY[5:]),
}


def weekdays_named(text: str) -> tuple[int, ...]:
    """Monday is 0. Empty if any part is not understood, as a number is not: weeks start on different days.

    >>> weekdays_named("Fri-Mon, Wednesday"), weekdays_named("weekends"), weekdays_named("1")
    ((0, 2, 4, 5, 6), (5, 6), ())
    """
    days: set[int] = set()
    for part in re.split(r"\s*(?:[,;/&]|\band\b)\s*", " ".join(text.lower().split())):
        ends = [_weekday(word) for word in re.split(r"\s*(?:[-–]|\bto\b)\s*", part)]
        if part in _SETS:
            days.update(_SETS[part])
        elif len(ends) <= 2 and -1 not in ends:
            days.update((ends[0] + step) % 7 for step in range((ends[-1] - ends[0]) % 7 + 1))
        else:
            return ()
    return tuple(sorted(days))


def _weekday(word: str) -> int:
    word = word.rstrip(".")
    named = (
        day for day, name in enumerate(DAY_NAMES) if len(word) > 1 and f"{name.lower()}s".startswith(word)
    )
    return next(named, -1)


def clock_minutes(text: str) -> int | None:
    """Minutes from midnight, or None for what is no time of day.

    >>> [clock_minutes(text) for text in ("7", "07:30:00", "0730", "4 pm", "12:15 AM", "24:00", "soon")]
    [420, 450, 450, 960, 15, 1440, None]
    """
    micros = read_clocks(pl.Series([text], dtype=pl.String))[0]
    return None if micros is None else round(micros / MINUTE_US)


def clock_of_minutes(minutes: float) -> str:
    return "{:02}:{:02}".format(*divmod(round(minutes) % DAY_MIN, 60))

"""Tell staff, neighbours and inpatients from outpatients, by the pattern of their stays."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.compiling import kernel
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.rules import CountingRules
from carecast.times import DAY_S, HOUR_S

NEVER = np.iinfo(np.int64).max

VERDICTS = pl.Schema({"listed_from_s": pl.Int64, "revokes_from_s": pl.Int64, "past": pl.Int8})
"""A stay is a regular's once it has lasted to `listed_from_s`. If it is the one that shows this, the device's stays
since `revokes_from_s` were a regular's too. `past` grades how familiar the device already was, below `PASTS`."""

PASTS = 5

_NIGHT_S = 10 * HOUR_S
"""An inpatient's phone may sleep this long. A visit on each of two days leaves a longer gap."""


def classify(stays: pl.DataFrame, calendar: MarkCalendar, rules: CountingRules) -> pl.DataFrame:
    """Fill in the `VERDICTS` that are null, and add `revoked_at_s`: when a later stay unmasked this one.

    `stays` is ordered by device, hospital and time. Verdicts already there are final, and rest on stays that may
    since have been forgotten.
    """
    device, hospital, first_s, last_s = (
        stays[name].to_numpy(writable=True) for name in ("device", "hospital", "first_s", "last_s")
    )
    listed_from_s, revokes_from_s, past = (
        stays[name].fill_null(-1).to_numpy(writable=True) for name in VERDICTS
    )
    revoked_at_s = np.full(len(stays), NEVER)
    again = np.append(False, (device[1:] == device[:-1]) & (hospital[1:] == hospital[:-1]))
    limits = (
        rules.max_stay_s,
        rules.max_days,
        rules.window_days,
        rules.forget_days * DAY_S,
        round(rules.shift_h * HOUR_S),
        rules.max_shifts,
    )
    first_day, last_day = calendar.day_of(first_s), calendar.day_of(last_s)
    _classify(
        again,
        first_s,
        last_s,
        first_day,
        last_day,
        calendar.midnights_s,
        limits,
        listed_from_s,
        revokes_from_s,
        past,
        revoked_at_s,
    )
    return stays.with_columns(
        listed_from_s=listed_from_s, revokes_from_s=revokes_from_s, past=past, revoked_at_s=revoked_at_s
    )


@kernel(inline="always")
def days_later(days: int, passed: int, window_days: int) -> int:
    """Bit k of `days` stands for k days ago. Move them on, and drop those that leave the window."""
    return days << passed & (1 << window_days) - 1 if passed < window_days else 0


@kernel(inline="always")
def ones(bits: int) -> int:
    count = 0
    while bits:
        bits &= bits - 1
        count += 1
    return count


@kernel()
def _classify(
    again: NDArray[np.bool_],
    first_s: NDArray[np.int64],
    last_s: NDArray[np.int64],
    first_day: NDArray[np.intp],
    last_day: NDArray[np.intp],
    midnights_s: NDArray[np.int64],
    limits: tuple[int, int, int, int, int, int],
    listed_from_s: NDArray[np.int64],
    revokes_from_s: NDArray[np.int64],
    past: NDArray[np.int8],
    revoked_at_s: NDArray[np.int64],
) -> None:
    """Bit k of `days` and of `shifts` says that the device was seen, or began a shift, k days before `today`."""
    max_stay_s, max_days, window_days, forget_s, shift_s, max_shifts = limits
    days = shifts = today = since_s = oldest = 0
    for stay in range(len(first_s)):
        away_s = first_s[stay] - last_s[stay - 1] if again[stay] else NEVER
        listed = away_s < forget_s and last_s[stay - 1] >= listed_from_s[stay - 1]
        if listed or not again[stay]:
            oldest = stay
        if away_s > _NIGHT_S:
            since_s = first_s[stay]
        passed = first_day[stay] - today if again[stay] else window_days
        days, shifts = days_later(days, passed, window_days), days_later(shifts, passed, window_days)
        grade = 4 if shifts else 3 if away_s <= _NIGHT_S else min(ones(days), 2)

        habit_s = first_s[stay] + shift_s if ones(shifts) >= max_shifts else NEVER
        shifts |= int(last_s[stay] - first_s[stay] >= shift_s)
        habit_day = first_day[stay]
        for today in range(first_day[stay], last_day[stay] + 1):
            if today > first_day[stay]:
                days, shifts = days_later(days, 1, window_days), days_later(shifts, 1, window_days)
            days |= 1
            if ones(days) > max_days and midnights_s[today] < habit_s:
                habit_s, habit_day = midnights_s[today], today

        if past[stay] < 0:
            past[stay] = grade
            listed_from_s[stay] = 0 if listed else min(habit_s, since_s + max_stay_s + 1)
            window_s = midnights_s[max(habit_day - window_days + 1, 0)]
            revokes_from_s[stay] = window_s if last_s[stay] >= habit_s else since_s
        if last_s[stay] >= listed_from_s[stay]:
            for earlier in range(oldest, stay):
                if last_s[earlier] >= revokes_from_s[stay]:
                    revoked_at_s[earlier] = last_s[stay]
            oldest = stay

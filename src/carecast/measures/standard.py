"""The standard measures, and the periods and groups that they are given for."""

from datetime import date, timedelta
from typing import Literal, NamedTuple, get_args

import polars as pl

from carecast.errors import InputError, Option

Interval = Literal["day", "week", "month"]
Split = Literal["priority", "service"]
INTERVALS: tuple[Interval, ...] = get_args(Interval)
SPLITS: tuple[Split, ...] = get_args(Split)
WHOLE = "all"
"""Stands for the split in a row about a whole hospital."""

_EVERY = {"day": "1d", "week": "1w", "month": "1mo"}


class Measure(NamedTuple):
    name: str
    title: str
    unit: Literal["count", "share", "minutes"]
    cases: str
    """The column that says how many visits it is worked out from."""
    better: int
    """1 if higher is better, -1 if lower is, and 0 if neither."""
    needs: str
    """The columns that a log must fill to give it."""


_ENDS = "ended_at or left_at"
_BOARDING = "decided_at, with left_at or ended_at"
MEASURES = (
    Measure("visits", "Attendances", "count", "visits", 0, "arrived_at"),
    Measure("within_4h", "Within 4 hours", "share", "gone", 1, _ENDS),
    Measure("over_12h", "Over 12 hours", "share", "gone", -1, _ENDS),
    Measure("wait_median_min", "Door to doctor, median", "minutes", "seen", -1, "started_at"),
    Measure("wait_p90_min", "Door to doctor, 90th percentile", "minutes", "seen", -1, "started_at"),
    Measure("left_unseen", "Left unseen", "share", "visits", -1, "started_at, with outcome or left_at"),
    Measure("admitted", "Admitted", "share", "visits", 0, "outcome or decided_at"),
    Measure("boarding_median_min", "Boarding, median", "minutes", "boarded", -1, _BOARDING),
    Measure("boarding_over_12h", "Boarded over 12 hours", "count", "boarded", -1, _BOARDING),
)


def check_choices(by: str, split: str | None) -> None:
    for name, given, choices in (("by", by, INTERVALS), ("split", split or SPLITS[0], SPLITS)):
        if given not in choices:
            raise InputError(Option(name), f" must be one of: {', '.join(choices)}.")


def period_of(day: pl.Expr, by: str) -> pl.Expr:
    """Its first day. Weeks start on Monday."""
    return day.dt.truncate(_EVERY[by])


def days_in(period: pl.Expr, by: str) -> pl.Expr:
    return (period.dt.offset_by(_EVERY[by]) - period).dt.total_days()


def first_day(day: date, by: str, periods_later: int = 0) -> date:
    """Of the period that holds `day`, or of one so many after it.

    >>> print(first_day(date(2025, 1, 1), "week"), first_day(date(2025, 1, 31), "month", -2))
    2024-12-30 2024-11-01
    """
    if by == "month":
        year, month = divmod(day.year * 12 + day.month - 1 + periods_later, 12)
        return date(year, month + 1, 1)
    return day + timedelta(7 * periods_later - day.weekday() if by == "week" else periods_later)

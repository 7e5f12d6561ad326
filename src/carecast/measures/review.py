"""One period beside the earlier ones: all that a report says, before it is worded."""

from collections.abc import Mapping
from datetime import date, datetime
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.errors import InputError, Option
from carecast.measures.control import FEWEST_PERIODS, Control, control
from carecast.measures.standard import MEASURES, WHOLE, Measure, days_in, first_day, period_of
from carecast.measures.table import explain_counts, explain_left_out, performance_table
from carecast.measures.tallies import Tallies

CHARTED = {"day": 56, "week": 26, "month": 24}
"""How many periods a chart has, and its limits come from."""
_NEARLY_ALL = 0.99


class Trend(NamedTuple):
    measure: Measure
    by: str
    rows: pl.DataFrame
    """The periods that have it: `period, value, partial`, and where limits apply, `centre, low, high, signal`."""
    control: Control | None
    shift_from: date | None


class HospitalReview(NamedTuple):
    hospital_id: str
    name: str
    periods: pl.DataFrame
    """Rows of the table of measures, up to the one under review."""
    days: pl.DataFrame
    """The same for each of its days."""
    groups: pl.DataFrame
    """The same for each priority or service, if that was asked for."""
    trends: list[Trend]
    charted: list[Trend]
    """The same, or while there are too few whole periods for limits, the trends of the days."""
    hours: pl.DataFrame
    """`day, hour, gone, breaches`."""
    notes: list[str]


class Review(NamedTuple):
    by: str
    split: str | None
    period: date | None
    """None if there are no visits."""
    periods: list[date]
    """All that there are."""
    sites: list[HospitalReview]


def review(
    tallies: Tallies,
    by: str,
    split: str | None = None,
    period: str | date | None = None,
    names: Mapping[str, str] | None = None,
) -> Review:
    """Of the period that holds the day `period`, or else of the last one to have ended."""
    table = performance_table(tallies, by)
    if not (periods := table["period"].unique().sort().to_list()):
        return Review(by, split, None, [], [])
    chosen = first_day(_day(period), by) if period else _last_ended(tallies, by, periods)
    if chosen not in periods:
        raise InputError(
            f"There are no visits in that {by}. The first {by} with any starts on {periods[0]}, and the last on "
            f"{periods[-1]}. Choose another with ",
            Option("period"),
            ".",
        )
    table = table.filter(pl.col("period").is_between(first_day(chosen, by, 1 - CHARTED[by]), chosen))
    inside = pl.col("day").is_between(chosen, first_day(chosen, by, 1), closed="left")
    own = tallies._replace(days=tallies.days.filter(inside), hours=tallies.hours.filter(inside))
    end, groups = first_day(chosen, by, 1), performance_table(own, by, split)
    lately = pl.col("day").is_between(first_day(end, "day", -CHARTED["day"]), end, closed="left")
    days = performance_table(tallies._replace(days=tallies.days.filter(lately)), "day")
    sites = []
    for (hospital,), rows in table.group_by("hospital_id", maintain_order=True):
        here = pl.col("hospital_id") == hospital
        notes = explain_left_out(rows.filter(period=chosen)) + explain_counts(
            own.days.filter(here), rows["left_unseen"][-1] is not None
        )
        trends, short = _trends(rows, by), (~rows["partial"]).sum() < FEWEST_PERIODS
        sites.append(
            HospitalReview(
                hospital,
                (names or {}).get(hospital, hospital),
                rows,
                days.filter(here, pl.col("period") >= chosen),
                groups.filter(here) if split else groups.clear(),
                trends,
                _trends(days.filter(here), "day") if short else trends,
                own.hours.filter(here),
                notes,
            )
        )
    return Review(by, split, chosen, periods, sites)


def _day(given: str | date) -> date:
    try:
        day = datetime.fromisoformat(
            f"{given}-01" if len(str(given)) == len("2025-04") else str(given)
        ).date()
    except ValueError:
        day = date.min
    if not 1900 < day.year < 2200:
        raise InputError("Give any day of the period, as in ", Option("period", "2025-04-30"), ".")
    return day


def _last_ended(tallies: Tallies, by: str, periods: list[date]) -> date:
    """The last whose final day the log has, or else the last of all."""
    days = tallies.days.filter("whole", split=WHOLE).select("day", period=period_of(pl.col("day"), by))
    ended = days.filter(period_of(pl.col("day").dt.offset_by("1d"), by) != pl.col("period"))
    return max(set(ended["period"]) & set(periods), default=periods[-1])


def _trends(periods: pl.DataFrame, by: str) -> list[Trend]:
    return [_trend(periods, measure, by) for measure in MEASURES if periods[measure.name].count()]


def _trend(periods: pl.DataFrame, measure: Measure, by: str) -> Trend:
    """A partial period is drawn, but it neither sets the limits nor is judged by them."""
    size = days_in(pl.col("period"), by) if measure.unit == "count" else pl.col(measure.cases)
    rows = periods.select("period", "partial", value=pl.col(measure.name).cast(pl.Float64), size=size)
    rows = rows.drop_nulls("value")
    whole = rows.filter(~pl.col("partial"))
    weekdays = whole["period"].dt.weekday().to_numpy() if by == "day" else None
    found = control(whole["value"].to_numpy(), measure.unit, whole["size"].to_numpy().astype(float), weekdays)
    limits = {
        name: getattr(found, name) if found else np.full(whole.height, np.nan)
        for name in ("centre", "low", "high", "signal")
    }
    judged = pl.DataFrame({"period": whole["period"], **limits}).fill_nan(None)
    last = periods.row(-1, named=True)
    if measure.name != "visits" and 0 < last["gone"] < _NEARLY_ALL * last["visits"]:
        # Those who are still there have the longest stays, and the likeliest admissions.
        flattered = (pl.col("period") == last["period"]) & (pl.col("signal") == (measure.better or -1))
        judged = judged.with_columns(signal=pl.when(flattered).then(0).otherwise("signal"))
    shift_from = whole["period"][found.shift_at] if found and found.shift_at else None
    return Trend(
        measure, by, rows.join(judged, on="period", how="left", maintain_order="left"), found, shift_from
    )

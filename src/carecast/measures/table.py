"""The table of measures. Files, workspaces, the API and the reports all take their figures from here."""

import polars as pl

from carecast.errors import Message, Private, some_of
from carecast.measures.standard import MEASURES, WHOLE, days_in, period_of
from carecast.measures.tallies import COUNTS, QUANTILES, Tallies

_KEY = ["hospital_id", "period"]
_UNKNOWN_OUTCOMES = 0.05
_LAPSE = 10
"""A column has stopped being filled on a day when it is empty for most visits, and for at least this many."""
_LAPSES = {
    f"{name}_lapsed": (empty >= pl.max_horizontal(filled + 1, _LAPSE)).any()
    for name, filled, empty in (
        ("starts", pl.col("started"), pl.col("past_waiting") - pl.col("started") - pl.col("walked_out")),
        ("ends", pl.col("gone"), pl.col("visits") - pl.col("gone") - pl.col("open")),
    )
}
_QUANTILES_DRIFT = 0.01
"""Quantiles cannot be worked out again once their visits have expired. They stand if so few came or went since."""


def performance_table(tallies: Tallies, by: str = "week", split: str | None = None) -> pl.DataFrame:
    """A row for each hospital, period and group that had a visit. A measure that the log cannot give is null."""
    sites = _summed(tallies, by, WHOLE)
    quantiles = tallies.quantiles.filter(step=by).rename({"visits": "counted"})
    sites = sites.join(quantiles.filter(split=WHOLE).select(*_KEY, "counted"), on=_KEY, how="left")
    rows = (
        _summed(tallies, by, split or WHOLE)
        .join(_what_is_recorded(sites, by), on=_KEY)
        .join(quantiles.filter(split=split or WHOLE), on=[*_KEY, "label"], how="left", nulls_equal=True)
        .filter(pl.col("visits") > 0)
        .sort(*_KEY, pl.col("label").cast(pl.Float64, strict=False), "label", nulls_last=True)
    )
    visits, gone = pl.col("visits"), pl.col("gone")
    has_stays, current = pl.col("has_ends") & (gone > 0), pl.col("has_quantiles")
    unseen = pl.col("walked_out") + pl.col("gone_unexplained") * pl.col("has_starts")
    given = {
        "within_4h": (has_stays, (gone - pl.col("breaches")) / gone),
        "over_12h": (has_stays, pl.col("stays_over_12h") / gone),
        **{name: (current & pl.col("has_starts"), pl.col(name)) for name in QUANTILES if "wait" in name},
        "left_unseen": (pl.col("has_leaving"), unseen / visits),
        "admitted": (pl.col("has_admissions"), pl.col("admissions") / visits),
        "boarding_median_min": (current & pl.col("has_boarding"), pl.col("boarding_median_min")),
        "boarding_over_12h": (pl.col("has_boarding"), pl.col("boarding_over_12h")),
    }
    return rows.select(
        *_KEY,
        *([pl.col("label").alias(split)] if split else []),
        visits,
        *(pl.when(known).then(value).alias(name) for name, (known, value) in given.items()),
        "partial",
        "gone",
        "seen",
        "boarded",
    )


def _summed(tallies: Tallies, by: str, split: str) -> pl.DataFrame:
    return (
        tallies.days.filter(split=split)
        .group_by("hospital_id", "label", period=period_of(pl.col("day"), by))
        .agg(pl.col(*COUNTS, "whole").sum(), pl.col("shows_leaving").any(), **_LAPSES)
    )


def _what_is_recorded(sites: pl.DataFrame, by: str) -> pl.DataFrame:
    """An empty cell is not a "no", so a measure needs a column that the hospital really filled in that period."""
    count = pl.col
    starts = (count("seen") > 0) & (2 * count("started") >= count("past_waiting")) & ~count("starts_lapsed")
    # Some logs have a time of leaving only for those who gave up waiting.
    ends = (2 * count("gone") >= count("finished")) & (~starts | (count("started_and_gone") > 0))
    ends &= ~count("ends_lapsed")
    unknown = count("finished") - count("outcomes") - count("gone_unexplained") * starts
    outcomes = (count("outcomes") > 0) & (unknown <= (_UNKNOWN_OUTCOMES * count("finished")).clip(1))
    lapsed = count("ends_lapsed") & (count("started_and_gone") > 0)
    signs = count("shows_leaving") & ~lapsed
    return sites.select(
        *_KEY,
        partial=count("whole") < days_in(pl.col("period"), by),
        has_starts=starts,
        has_ends=ends,
        has_leaving=pl.when(starts)
        .then(outcomes | signs)
        .otherwise(outcomes & (count("walked_out") > 0) & (count("started") == 0)),
        has_admissions=outcomes | (count("decisions") > 0),
        has_boarding=(count("boarded") > 0) & ~count("ends_lapsed"),
        has_quantiles=(count("counted") - count("visits")).abs() <= _QUANTILES_DRIFT * count("visits"),
    )


def explain_left_out(table: pl.DataFrame) -> list[str]:
    """A sentence for each column whose lack leaves a hospital without a measure in all of these rows."""
    given = table.group_by("hospital_id").agg(pl.col(each.name).count() for each in MEASURES)
    lacking: dict[tuple[str, tuple[str, ...]], list[str]] = {}
    for each in MEASURES:
        if hospitals := tuple(sorted(given.filter(pl.col(each.name) == 0)["hospital_id"])):
            lacking.setdefault((each.needs, hospitals), []).append(each.title.lower().partition(",")[0])
    return [
        Message(
            "Left out",
            Private(f" for {some_of(hospitals, 3)}") if len(hospitals) < given.height else "",
            f": {' and '.join(dict.fromkeys(titles))}. The log needs {needs}.",
        )
        for (needs, hospitals), titles in lacking.items()
    ]


def explain_counts(days: pl.DataFrame, leaving: bool) -> list[str]:
    """Sentences on the visits of these days that the measures leave out, or can only guess at.

    `leaving` says whether those who left unseen are given.
    """
    total = days.filter(split=WHOLE).select(pl.col(COUNTS).sum()).row(0, named=True)
    unclosed, has_ends = total["visits"] - total["gone"] - total["open"], total["gone"] > 0
    walked_out = total["walked_out"] if leaving and total["started"] == 0 else 0
    not_in = "so not in the four-hour and twelve-hour figures"
    remarks = [
        (total["open"] * has_ends, f"Not yet gone, {not_in}, which may get worse"),
        (unclosed * has_ends, f"With no usable end after three days, {not_in}"),
        (
            total["faulty"],
            "With a start or an end that is before the arrival, or far too late, and is not used",
        ),
        (
            total["gone_unexplained"] * leaving,
            "Gone with no start and no outcome, and taken to have left unseen",
        ),
        (walked_out, "Left, but with no start times the log cannot say whether unseen"),
    ]
    return [f"{remark}: {visits:,} of {total['visits']:,} visits." for visits, remark in remarks if visits]

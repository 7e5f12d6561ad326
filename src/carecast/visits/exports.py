"""Fold an export of visits into those already known. Exports overlap, repeat, and come out of order."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import timedelta

import polars as pl

from carecast.tables import VISIT_TIMES
from carecast.visits.ids import VISIT_KEY, with_uses
from carecast.visits.log import EVENTS

FIELDS = ("service", "priority", *VISIT_TIMES, "outcome", "features")

# What stays the same about a visit with no id, and then what is filled in as it goes along.
_IDENTITY = {
    "hospital_id": pl.col("hospital_id"),
    "service": pl.col("service"),
    "due": pl.coalesce("scheduled_at", "arrived_at"),
}
_PROGRESS = {
    "arrived": pl.col("arrived_at"),
    "outcome": pl.coalesce("started_at", "left_at"),
    "ended": pl.col("ended_at"),
}


@dataclass(frozen=True)
class Folded:
    visits: pl.DataFrame
    changed: pl.DataFrame
    """The visits that the export added or updated, as they were and as they are."""
    links: pl.DataFrame
    """The `number` of each row of the export, and that of the `visit` that it went into."""
    overruled: pl.DataFrame
    """The losing version of each visit on which the two sides disagreed. Visits with no id are left out."""
    added: int
    updated: int
    outdated: int
    """Rows that disagree with a later export, which stands."""


def one_row_each(visits: pl.DataFrame) -> pl.DataFrame:
    """Join the rows that are versions of one visit: each later value replaces the one before it."""
    repeated = pl.col("visit_id").is_not_null() & (pl.len().over(VISIT_KEY) > 1)
    rows = with_uses(visits).with_row_index("_row").with_columns(_repeated=repeated)
    if not rows["_repeated"].any():
        return visits
    joined = (
        rows.filter("_repeated")
        .group_by(VISIT_KEY)
        .agg(pl.col("_row").min(), pl.col(FIELDS).drop_nulls().last())
    )
    return (
        pl.concat([rows.filter(~pl.col("_repeated")), joined], how="diagonal")
        .sort("_row")
        .select(visits.columns)
    )


def fold(known: pl.DataFrame, export: pl.DataFrame, overruled: pl.DataFrame) -> Folded:
    """`known` has the export's columns and `as_of`, the latest event of the newest export to list each row.
    Each row has a `number`, and a visit keeps that of its first.

    An empty cell never erases a value. Where two values differ the export's wins, unless the export is the older.
    Sending an old export again, or a part of one, never undoes a correction: `overruled` has the values that lost
    before, and only a newer export brings one back.
    """
    export = export.with_columns(as_of=_latest_event()).with_row_index("_new")
    known = known.with_row_index("_old")
    pairs = pl.concat(
        [
            _pair_named(known, export),
            *_pair_unnamed(*(side.filter(pl.col("visit_id").is_null()) for side in (known, export))),
        ]
    )
    both = pairs.join(known, on="_old").join(export, on="_new", suffix="_new")
    added = export.join(pairs, on="_new", how="anti")

    old, new = [pl.col(name) for name in FIELDS], [pl.col(f"{name}_new") for name in FIELDS]
    cells = list(zip(old, new, strict=True))
    differs = pl.any_horizontal((was != now).fill_null(False) for was, now in cells)
    behind = pl.any_horizontal(was.is_not_null() & now.is_null() for was, now in cells)
    # A file that does nothing but change known visits holds corrections, however early its events are.
    corrections = added.is_empty() and both.select((differs & ~behind).all()).item()
    earlier = both.join(overruled, on="visit_id", suffix="_lost")
    lost_before = pl.any_horizontal(
        (pl.col(f"{name}_lost") == now) & (was != now) for name, (was, now) in zip(FIELDS, cells, strict=True)
    )
    never_lost = ~pl.col("_new").is_in(earlier.filter(lost_before)["_new"].implode())
    lead = pl.col("as_of_new") - pl.col("as_of")
    newer, no_older = lead > timedelta(0), (lead >= timedelta(0)).fill_null(pl.col("as_of").is_null())
    wins = newer.fill_null(False) | (never_lost & (no_older | corrections))
    values = [
        pl.when(wins).then(pl.coalesce(now, was)).otherwise(pl.coalesce(was, now)) for was, now in cells
    ]
    updated = pl.any_horizontal(value.ne_missing(was) for value, was in zip(values, old, strict=True))
    is_updated = both.select(updated).to_series()
    merged = both.with_columns(
        pl.max_horizontal("as_of", "as_of_new"), **dict(zip(FIELDS, values, strict=True))
    )
    columns = known.columns[1:]
    parts = (known.join(pairs, on="_old", how="anti"), merged, added)
    return Folded(
        pl.concat(part.select(columns) for part in parts),
        pl.concat(
            part.select(columns) for part in (both.filter(is_updated), merged.filter(is_updated), added)
        ),
        pl.concat(
            [both.select(visit="number", number="number_new"), added.select(visit="number", number="number")]
        ).select("number", "visit"),
        both.filter(differs, pl.col("visit_id").is_not_null()).select(
            "visit_id", "number", *(pl.when(wins).then(was).otherwise(now) for was, now in cells)
        ),
        added=added.height,
        updated=int(is_updated.sum()),
        outdated=both.filter(differs & ~wins).height,
    )


def _latest_event() -> pl.Expr:
    """Each hospital's latest event. It ignores outliers, or a mistyped year would outrank all later exports."""
    latest = pl.max_horizontal(EVENTS)
    plausible = latest.filter(latest <= latest.drop_nulls().top_k(3).min() + timedelta(weeks=1))
    return pl.when(latest.count() >= 20).then(plausible.max()).otherwise(latest.max()).over("hospital_id")


def _pair_named(known: pl.DataFrame, export: pl.DataFrame) -> pl.DataFrame:
    """Match rows that have an id, one to one. Of several versions, the nearest in time is taken."""
    namesakes = known.join(export, on=["hospital_id", "visit_id"], how="semi")
    rows = pl.concat([namesakes, export.drop_nulls("visit_id")], how="diagonal")
    rows = with_uses(rows, pl.col("_new").is_not_null()).with_columns(
        _time=pl.coalesce("arrived_at", "scheduled_at")
    )
    old, new = (rows.select(side, "_time", *VISIT_KEY).drop_nulls(side) for side in ("_old", "_new"))
    pairs = old.join(new, on=VISIT_KEY).sort((pl.col("_time") - pl.col("_time_right")).abs(), "_old", "_new")
    pairs = pairs.filter(pl.col("_old").is_first_distinct()).filter(pl.col("_new").is_first_distinct())
    return pairs.select("_old", "_new")


def _pair_unnamed(known: pl.DataFrame, export: pl.DataFrame) -> Sequence[pl.DataFrame]:
    """Match rows with no id, one to one: first the identical, then where one is the other's earlier stage."""
    sides = [known.select("_old", **_IDENTITY, **_PROGRESS), export.select("_new", **_IDENTITY, **_PROGRESS)]
    stages = list(_PROGRESS)
    pairs: list[pl.DataFrame] = []
    for agreed in range(len(stages), -1, -1):
        key = [*_IDENTITY, *stages[:agreed]]
        for earlier in (0, 1):
            if sides[0].is_empty() or sides[1].is_empty():
                return pairs
            candidates = list(sides)
            if agreed < len(stages):
                candidates[earlier] = sides[earlier].filter(pl.col(stages[agreed]).is_null())
            first, second = (side.with_columns(nth=pl.int_range(pl.len()).over(key)) for side in candidates)
            pairs.append(first.join(second, on=[*key, "nth"], nulls_equal=True).select("_old", "_new"))
            sides = [side.join(pairs[-1], on=side.columns[0], how="anti") for side in sides]
    return pairs

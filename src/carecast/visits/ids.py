"""Which rows are the same visit. An id may not say: numbers restart each day, wrap round, or name the patient."""

from datetime import timedelta

import polars as pl

VISIT_KEY = ("hospital_id", "visit_id", "use")

_TIMES = ("scheduled_at", "arrived_at", "started_at", "ended_at", "left_at")
_BEYOND_ANY_ZONE = timedelta(hours=15)


def with_uses(rows: pl.DataFrame, new: pl.Expr | None = None) -> pl.DataFrame:
    """Add `use`, which is equal for two rows of one hospital and id only if they are versions of one visit.

    Rows that share an appointment, an arrival or a start are one visit. So are a booking that was moved, and a
    visit whose times all moved alike, as they do when its date or zone is corrected. Any others on different
    days are two visits. Where most ids of the `new` rows clash, the hospital reuses them, and nothing is taken
    to have moved.
    """
    visit = ["hospital_id", "visit_id"]
    rows = rows.with_columns(use=pl.lit(0, pl.UInt32))
    named = rows.with_row_index("_at").with_columns(_fresh=pl.lit(True) if new is None else new)
    named = named.drop_nulls("visit_id")
    repeated = named.filter(pl.len().over(visit) > 1)
    if repeated.is_empty():
        return rows
    time = pl.coalesce("arrived_at", "scheduled_at")
    repeated = repeated.sort(*visit, time, *_TIMES)

    # Each row is compared with the one before it.
    moved = {name: pl.col(name).diff() for name in _TIMES}
    gap = time.diff()
    follows = pl.all_horizontal(pl.col(name) == pl.col(name).shift() for name in visit)
    shares = pl.any_horizontal((moved[name] == timedelta(0)).fill_null(False) for name in _TIMES[:3])
    came = pl.coalesce("arrived_at", "started_at").is_not_null()
    both_came = came & came.shift()
    was_over = (pl.min_horizontal("started_at", "ended_at", "left_at").shift() <= time).fill_null(False)
    other_day = time.dt.date() != time.dt.date().shift()
    distinct = follows & ~shares & (gap > timedelta(hours=1)) & (other_day | was_over)
    shifted = (pl.sum_horizontal(each.is_not_null() for each in moved.values()) >= 2) & pl.all_horizontal(
        (each == gap).fill_null(True) for each in moved.values()
    )
    moved_alike = shifted & (gap.dt.total_milliseconds() % (30 * 60_000) == 0)
    across_midnight = follows & ~shares & other_day & both_came & ~shifted
    judged = repeated.with_columns(
        _distinct=(distinct | across_midnight).fill_null(False),
        _clash=(distinct & ~(moved_alike & (gap < _BEYOND_ANY_ZONE))).fill_null(False),
        _certain=(
            (distinct & both_came & ~moved_alike & other_day)
            | (across_midnight & moved["started_at"].is_not_null())
        ).fill_null(False),
        _both_came=both_came,
    )

    ids = named.filter("_fresh").group_by("hospital_id").agg(ids=pl.col("visit_id").n_unique())
    clashes = (
        judged.filter("_clash", pl.col("_fresh").any().over(visit))
        .group_by("hospital_id")
        .agg(clashing=pl.col("visit_id").n_unique(), rows=pl.len(), came=pl.col("_both_came").sum())
    )
    # A few moved bookings are an ordinary export, so bookings alone must clash more often.
    reusing = clashes.join(ids, on="hospital_id").filter(
        2 * pl.col("clashing") >= pl.col("ids"), (pl.col("came") >= 3) | (pl.col("rows") >= 10)
    )
    apart = pl.col("_certain") | (
        pl.col("_distinct") & pl.col("hospital_id").is_in(reusing["hospital_id"].implode())
    )
    uses = judged.select("_at", use=apart.cum_sum().over(visit))
    return rows.with_columns(rows["use"].scatter(uses["_at"], uses["use"]))


def explain_reused_ids(visits: pl.DataFrame) -> list[str]:
    """A sentence, if any of these visits, which have one row each, share an id."""
    named = visits.drop_nulls("visit_id").select("hospital_id", "visit_id")
    if not (reused := named.height - named.n_unique()):
        return []
    some = "1 visit has" if reused == 1 else f"{reused:,} visits have"
    return [f"{some} the id of an earlier one, as when numbers restart each day. All were kept."]

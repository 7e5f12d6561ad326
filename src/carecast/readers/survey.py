"""Which kind of table a source holds, and the span and gaps of its times."""

from dataclasses import dataclass
from datetime import datetime, timedelta

import polars as pl

from carecast.readers.columns import HOSPITALS, KINDS, PINGS, SERIES, VISITS
from carecast.readers.event_table import is_event_table
from carecast.readers.geojson import is_geojson
from carecast.tabular.formats import header_of, holds_events, is_pbf
from carecast.tabular.names import Kind
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import File, Origin


def kind_of(origin: Origin, options: ReadOptions) -> str | None:
    """By the columns' names. None leaves it open: a series need not have any name that we know."""
    if isinstance(origin, File) and (is_pbf(origin) or is_geojson(origin)):
        return "hospitals"
    if isinstance(origin, File) and holds_events(origin, options):
        return "visits"
    header = header_of(origin, options, KINDS)

    def has(kind: Kind, ours: str) -> bool:
        return bool(kind.matches(ours, [*header, *options.columns]))

    if has(SERIES, "value") and "value" in options.columns:
        return "series"
    if is_event_table(header, options) or (has(VISITS, "wait_min") and has(VISITS, "arrived_at")):
        return "visits"
    if has(VISITS, "started_at") and (has(VISITS, "arrived_at") or has(VISITS, "scheduled_at")):
        return "visits"
    if has(VISITS, "arrived_at") and (has(VISITS, "ended_at") or has(VISITS, "left_at")):
        return "visits"
    placed = has(PINGS, "lat") and has(PINGS, "lon")
    timed = has(SERIES, "time") or has(PINGS, "timestamp") or has(PINGS, "date")
    if placed and timed and not has(SERIES, "value") and (has(PINGS, "uid") or not has(HOSPITALS, "name")):
        return "pings"
    if (placed and not timed) or (
        (placed or has(HOSPITALS, "outline")) and has(HOSPITALS, "name") and not has(SERIES, "value")
    ):
        return (
            "pings"
            if not has(HOSPITALS, "name") and has(PINGS, "uid") and not has(HOSPITALS, "id")
            else "hospitals"
        )
    return "series" if timed or has(SERIES, "arrived_at") else None


@dataclass
class Gaps:
    step: timedelta
    missing: int
    """Steps with no row, between each series' own first and last."""
    expected: int
    longest: timedelta
    longest_from: datetime | None


def gaps_of(rows: pl.DataFrame, step: timedelta | None = None) -> Gaps | None:
    """`rows` has hospital_id and time. The step is the commonest one unless given; None if there is none."""
    second = pl.col("time").dt.epoch("s")
    rows = rows.select("hospital_id", "time").drop_nulls().unique().sort("hospital_id", "time")
    if step is None:
        steps = rows.select(second.diff().over("hospital_id")).to_series().drop_nulls()
        if steps.is_empty():
            return None
        # A feed that is polled every 15 minutes is read some seconds early or late.
        steps = steps.zip_with(steps < 120, (steps + 30) // 60 * 60)
        step = timedelta(seconds=max(1, steps.mode().sort()[0]))
        # Rounding lets a step run a little long or short, as a day does when the clock changes.
        skipped = (second.diff() / step.total_seconds()).round() - 1
    else:
        skipped = (second // int(step.total_seconds())).diff() - 1
    holes = rows.select(
        start=pl.col("time").shift(1), skipped=skipped.over("hospital_id").fill_null(0).cast(pl.Int64)
    ).filter(pl.col("skipped") >= 0)
    missing = int(holes["skipped"].sum())
    start, longest = holes.row(holes["skipped"].arg_max() or 0)
    return Gaps(step, missing, holes.height + missing, step * longest, start if longest else None)

"""What the console's pages share: figures that take a while to work out, ranges of time, and lines."""

import re
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from datetime import datetime, time
from threading import Lock
from typing import Any, TypeVar

import polars as pl
from fastapi import Request, Response

from carecast.errors import plural
from carecast.reports.tables import csv_bytes
from carecast.web.charts import Line
from carecast.workspace import Workspace
from carecast.workspace.console import Watch, mean_scores

Figures = TypeVar("Figures")

_RANGES = {2: "2 days", 7: "1 week", 28: "4 weeks", 91: "3 months", 365: "1 year"}
_MOST_HOSPITAL_DAYS = 500_000
"""All hospitals' readings are stored together, so even one's history costs as much as everyone's."""
_KEPT_S = 300
_working = Lock()


def watched(request: Request) -> Watch:
    """The key's hospitals against their thresholds."""
    seen = kept(request, Workspace.watch)
    return replace(seen, hospitals=own_rows(request, seen.hospitals), hours=own_rows(request, seen.hours))


def own_rows(request: Request, rows: pl.DataFrame) -> pl.DataFrame:
    """Those of the key's hospitals."""
    only = request.state.key.hospitals
    return rows if only is None else rows.filter(pl.col("hospital_id").is_in(only))


def kept(request: Request, job: Callable[..., Figures], *arguments: Hashable) -> Figures:
    """`job`'s result for now. It is worked out again when the data or settings change, and every five minutes."""
    live, state = request.app.state.live, request.app.state
    with _working:
        workspace, now = live.workspace, live.now()
        stamp = (workspace, workspace.version(), now.timestamp() // _KEPT_S)
        results: dict[object, tuple[object, Any]] = getattr(state, "ops_figures", {})
        if (asked := (job, arguments)) not in results or results[asked][0] != stamp:
            results[asked] = stamp, job(workspace, now, *arguments)
            state.ops_figures = results
        return results[asked][1]


def ranges(hospitals: int) -> dict[int, str]:
    """Days, and their name."""
    return {
        days: name for days, name in _RANGES.items() if days <= 7 or days * hospitals <= _MOST_HOSPITAL_DAYS
    }


def nearest_range(days: int, hospitals: int) -> int:
    return min(ranges(hospitals), key=lambda offered: abs(offered - days))


def line_of(rows: pl.DataFrame, column: str, daily: bool, style: str = "actual") -> Line:
    """The highest value of each hour or each day. One with no value is a gap."""
    step = pl.col("time").dt.date() if daily else pl.col("time")
    steps = rows.group_by(step).agg(pl.col(column).max()).sort("time")
    steps = steps.upsample("time", every="1d" if daily else "1h")
    # Days are counted as dates, because some have no midnight.
    times = [datetime.combine(each, time()) if daily else each for each in steps["time"]]
    return Line(times, steps[column].to_list(), style)


def scores_by_day(daily: pl.DataFrame) -> pl.DataFrame:
    days = daily.with_columns(day=pl.col("time").dt.date())
    return mean_scores(days, "hospital_id", "day", "subject", "lead_min").with_columns(
        pl.col(pl.Float64).round(3)
    )


def csv_file(
    request: Request, table: str, label: str, rows: pl.DataFrame, hospitals: Sequence[str] | None
) -> Response:
    """A download, which goes into the audit record."""
    workspace = request.app.state.live.workspace
    workspace.audit.note("download", f"{table}: {plural(rows.height, 'row')}", hospitals)
    label = "simulated-" * workspace.region.simulated + re.sub(r"[^A-Za-z0-9-]+", "_", label)[:60]
    headers = {"Content-Disposition": f'attachment; filename="{label}-{table}.csv"'}
    return Response(csv_bytes(rows), headers=headers, media_type="text/csv")

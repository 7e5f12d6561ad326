"""All hospitals at a glance, warnings first."""

from datetime import UTC, datetime, timedelta
from math import ceil
from typing import Any

import polars as pl
from fastapi import Request, Response

from carecast.matching import matches
from carecast.web.ops.figures import watched
from carecast.web.pages import render
from carecast.workspace.console import WARNINGS, WATCHED, Watch

PAGE_ROWS = 120
_CARDS = 3
_ALERTS = pl.Enum(["over", "at_risk", "possible", "calm", "unknown"])
_LOAD_STEPS = (0.4, 0.6, 0.8)
_WARNED = pl.col("alert").is_in(WARNINGS)
SILENT = ~pl.col("freshness").is_in(["fresh", "closed"]) | pl.col("stopped").is_not_null()
_SHOWN = {"warnings": _WARNED, "silent": SILENT}
NO_REGION = "No region"


def overview(request: Request, q: str = "", region: str = "", show: str = "", page: int = 1) -> Response:
    seen = watched(request)
    everyone = seen.hospitals.with_columns(pl.col("region").fill_null(NO_REGION)).sort(
        pl.col("alert").cast(_ALERTS),
        -pl.col("value") / pl.col("threshold").clip(1),
        _folded(pl.col("name")),
        nulls_last=True,
    )
    area = everyone.filter(region=region) if region else everyone
    listed = area.filter(_SHOWN.get(show, True))
    listed = listed.filter(
        pl.Series(matches(q, listed["name"] + " " + listed["hospital_id"]), dtype=pl.Boolean)
    )
    pages = max(ceil(listed.height / PAGE_ROWS), 1)
    page = min(max(page, 1), pages)
    rows = listed.slice((page - 1) * PAGE_ROWS, PAGE_ROWS)
    regions = roll_up(everyone, seen.hours, "region")
    return render(
        request,
        "ops/overview.html",
        seen=seen,
        expiring=request.app.state.live.workspace.coming_expiry(),
        total=next(iter(roll_up(area.with_columns(region=pl.lit("")), seen.hours, "region")), None),
        warnings=area.filter(_WARNED).head(_CARDS).to_dicts(),
        regions=regions if everyone["region"].n_unique() > 1 else [],
        rows=rows.to_dicts(),
        strips=heat_strips(seen, rows),
        marks=hour_marks(seen.now),
        issued_at=seen.hours["issued_at"].max(),
        metrics=area["metric"].drop_nulls().unique().to_list(),
        filters={"q": q, "region": region, "show": show},
        found=listed.height,
        page=page,
        pages=pages,
    )


def roll_up(hospitals: pl.DataFrame, hours: pl.DataFrame, by: str) -> list[dict[str, Any]]:
    """For each group: its warnings, and in `sums` each count that it reports, with how many hospitals do.

    Counts of different things are never added, and the peak is of those hospitals that have a forecast.
    """
    counted = hospitals.drop_nulls("value").filter(pl.col("metric") != "wait_min")
    coming = hours.join(counted.select("hospital_id", by, "metric"), on="hospital_id")
    peaks = (
        coming.group_by(by, "metric", "time")
        .agg(peak=pl.col("mean").sum(), forecast=pl.len())
        .sort("peak", "time")
        .group_by(by, "metric")
        .last()
        .rename({"time": "peak_at"})
    )
    sums = (
        counted.group_by(by, "metric")
        .agg(pl.col("value").sum(), reporting=pl.len())
        .join(peaks, on=[by, "metric"], how="left")
        .sort(-pl.col("reporting").cast(pl.Int64), pl.col("metric").cast(pl.Enum(WATCHED)))
        .group_by(by)
        .agg(sums=pl.struct(pl.exclude(by)))
    )
    groups = hospitals.group_by(by).agg(
        hospitals=pl.len(),
        reporting=pl.col("value").count(),
        silent=SILENT.sum(),
        comparable=(pl.col("value") + pl.col("threshold")).count(),
        forecast=pl.col("chance").count(),
        over=(pl.col("alert") == "over").sum(),
        at_risk=(pl.col("alert") == "at_risk").sum(),
        warnings=_WARNED.sum(),
    )
    groups = groups.join(sums, on=by, how="left").with_columns(pl.col("sums").fill_null([]))
    return groups.sort("warnings", _folded(pl.col(by)), descending=[True, False]).to_dicts()


def hour_marks(now: datetime) -> list[datetime]:
    """The next 24 on the local clock."""
    start = now.replace(minute=0, second=0, microsecond=0).astimezone(UTC)
    return [(start + timedelta(hours=hour)).astimezone(now.tzinfo) for hour in range(1, 25)]


def heat_strips(seen: Watch, hospitals: pl.DataFrame) -> dict[str, list[dict[str, Any] | None]]:
    """For each hospital that has any, its 24 hours. A shade is a chance where that matters, and else the load."""
    load = pl.col("mean") / pl.col("threshold").clip(1)
    shade = (
        pl.when(pl.col("chance") >= seen.settings.warn_chance)
        .then(pl.lit("at_risk"))
        .when(pl.col("chance") >= seen.settings.warn_chance / 2)
        .then(pl.lit("possible"))
        .otherwise(pl.format("load{}", pl.sum_horizontal(load >= step for step in _LOAD_STEPS)))
    )
    hours = seen.hours.drop_nulls("chance").join(
        hospitals.select("hospital_id", "threshold"), on="hospital_id"
    )
    places = {mark.timestamp(): place for place, mark in enumerate(hour_marks(seen.now))}
    strips: dict[str, list[dict[str, Any] | None]] = {}
    for hour in hours.with_columns(shade=shade).iter_rows(named=True):
        if (place := places.get(hour["time"].timestamp())) is not None:
            strips.setdefault(hour["hospital_id"], [None] * len(places))[place] = hour
    return strips


def _folded(text: pl.Expr) -> pl.Expr:
    """Without case or accents, so that "Émile" sorts among the Es."""
    return text.str.normalize("NFKD").str.replace_all(r"\p{Mn}", "").str.to_lowercase()

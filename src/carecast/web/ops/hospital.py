"""One hospital in depth, and its downloads."""

from collections.abc import Callable
from datetime import datetime

import polars as pl
from fastapi import HTTPException, Request, Response

from carecast.metrics import Metric
from carecast.web.charts import Line, line_chart
from carecast.web.ops.figures import csv_file, line_of, nearest_range, ranges, scores_by_day, watched
from carecast.web.ops.overview import heat_strips, hour_marks
from carecast.web.pages import render
from carecast.workspace.console import WATCHED, Figures, Watch, mean_scores

_HOURLY_DAYS = 28
"""Longer ranges have more hours than a screen has pixels, and show each day's highest."""


def hospital(request: Request, hospital_id: str, days: int = 2) -> Response:
    seen = watched(request)
    own, now = _row(seen, hospital_id), seen.now
    days = nearest_range(days, seen.hospitals.height)
    daily = days > _HOURLY_DAYS
    lines: dict[Metric, list[Line]] = {}
    with request.app.state.live.workspace.figures(now, days, hospital_id) as figures:
        forecasts, doubted = figures.forecast(), figures.doubted()
        for metric in sorted(WATCHED, key=lambda metric: metric != own["metric"].item()):
            if (readings := figures.hourly(metric)).height:
                over = figures.over_bounds() if metric == "wait_min" else readings.clear()
                exact = pl.when(~pl.col("time").is_in(over["time"].implode())).then("value")
                lines[metric] = [line_of(readings.with_columns(value=exact), "value", daily)]
                lines[metric] += [line_of(over, "value", daily, "other")] if over.height else []
                if not daily and own["freshness"].item() == "fresh":
                    lines[metric] += _forecast(forecasts.filter(metric=metric), now)
        counts, waits, waited, scores = (
            figures.counts(),
            figures.waits_ahead(),
            figures.waited(),
            figures.scores(),
        )
    both = counts.drop_nulls(["outpatients", "outpatients_live"])
    return render(
        request,
        "ops/hospital.html",
        seen=seen,
        own=own.row(0, named=True),
        days=days,
        daily=daily,
        ranges=ranges(seen.hospitals.height),
        line_chart=line_chart,
        lines=lines,
        doubted=doubted,
        strip=heat_strips(seen, own).get(hospital_id),
        marks=hour_marks(now),
        pings=[line_of(counts, "outpatients", daily), line_of(counts, "outpatients_live", daily, "other")]
        if counts.height
        else [],
        waited=line_of(waited, "wait_min", daily) if waited.height else None,
        live_error=(both["outpatients_live"] - both["outpatients"]).abs().mean(),
        waits=waits.to_dicts(),
        scored=(scores["time"].min(), scores["time"].max()),
        scores=mean_scores(scores, "subject").to_dicts(),
    )


def download(request: Request, table: str, hospital: str, days: int = 2) -> Response:
    seen = watched(request)
    _row(seen, hospital)
    if table not in _TABLES:
        raise HTTPException(404, f"The downloads are: {', '.join(_TABLES)}.")
    workspace = request.app.state.live.workspace
    with workspace.figures(seen.now, nearest_range(days, seen.hospitals.height), hospital) as figures:
        rows = _TABLES[table](figures)
    return csv_file(request, table, hospital, rows, [hospital])


def _row(seen: Watch, hospital_id: str) -> pl.DataFrame:
    if (own := seen.hospitals.filter(hospital_id=hospital_id)).is_empty():
        raise HTTPException(404, "No hospital has this id, or it is retired.")
    return own


def _forecast(forecasts: pl.DataFrame, now: datetime) -> list[Line]:
    ahead_s = pl.col("time").dt.epoch("s") - now.timestamp()
    rows = forecasts.filter(ahead_s > 0, ahead_s <= 86_400)
    if rows.is_empty():
        return []
    rows = rows.sort("time").upsample("time", every="1h")
    times, mean, low, high = (column.to_list() for column in rows.select("time", "mean", "q10", "q90"))
    return [Line(times, mean, "forecast", low, high)]


_TABLES: dict[str, Callable[[Figures], pl.DataFrame]] = {
    "readings": Figures.readings,
    "forecast": Figures.forecast,
    "counts": Figures.counts,
    "waits": Figures.waits,
    "scores": lambda figures: scores_by_day(figures.scores()),
}

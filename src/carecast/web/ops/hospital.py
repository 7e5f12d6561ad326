"""One hospital in depth, and its downloads."""

import re
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import polars as pl
from fastapi import HTTPException, Request, Response

from carecast.metrics import METRICS, Metric
from carecast.pipeline.history import COUNTS, UNSETTLED, history
from carecast.pipeline.hourly import hourly_readings
from carecast.pipeline.intake.visits import VISITS
from carecast.pipeline.issuing.forecasts import latest_forecasts
from carecast.pipeline.issuing.scorecard import daily_scores, mean_scores
from carecast.pipeline.issuing.surges import WATCHED, Watch
from carecast.pipeline.issuing.waits import issued_waits
from carecast.reports.tables import csv_bytes
from carecast.store.workspace import Session
from carecast.times import MINUTE_MS, to_ms
from carecast.visits.log import VisitLog, known_at
from carecast.web.charts import Line, line_chart
from carecast.web.ops.figures import kept, line_of, nearest_range, ranges, watch
from carecast.web.ops.overview import heat_strips, hour_marks
from carecast.web.pages import render

_HOURLY_DAYS = 28
"""Longer ranges have more hours than a screen has pixels, and show each day's highest."""
_TICK = timedelta(microseconds=1)


def hospital(request: Request, hospital_id: str, days: int = 2) -> Response:
    seen = kept(request, watch)
    own, now = _row(seen, hospital_id), seen.now
    days = nearest_range(days, seen.hospitals.height)
    since, daily = now.astimezone(UTC) - timedelta(days=days), days > _HOURLY_DAYS
    lines: dict[Metric, list[Line]] = {}
    with request.app.state.live.workspace.read() as session:
        others = [other for other in session.hospitals.ids if other != hospital_id]
        for metric in sorted(WATCHED, key=lambda metric: metric != own["metric"].item()):
            readings = hourly_readings(session, metric, now, since, others)
            if readings.height:
                lines[metric] = [line_of(readings, "value", daily)]
                if not daily and own["freshness"].item() == "fresh":
                    lines[metric] += _forecast(session, metric, hospital_id, now)
        counts = _counts(session, since, now).filter(hospital_id=hospital_id)
        waits = _waits(session, now.astimezone(UTC) - timedelta(hours=2), now).filter(hospital_id=hospital_id)
        waited = _waited(session, hospital_id, since, now)
        sums = daily_scores(session, now, max(days, 7)).filter(hospital_id=hospital_id)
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
        strip=heat_strips(seen, own).get(hospital_id),
        marks=hour_marks(now),
        pings=[line_of(counts, "outpatients", daily), line_of(counts, "outpatients_live", daily, "other")]
        if counts.height
        else [],
        waited=line_of(waited, "wait_min", daily) if waited.height else None,
        live_error=(both["outpatients_live"] - both["outpatients"]).abs().mean(),
        waits=waits.filter(pl.col("issued_at") == pl.col("issued_at").max(), pl.col("service").is_null())
        .drop_nulls("wait_min")
        .sort("time")
        .to_dicts(),
        scores=mean_scores(sums, "subject").to_dicts(),
    )


def download(request: Request, table: str, hospital: str, days: int = 2) -> Response:
    seen = kept(request, watch)
    _row(seen, hospital)
    if table not in _TABLES:
        raise HTTPException(404, f"The downloads are: {', '.join(_TABLES)}.")
    since = seen.now.astimezone(UTC) - timedelta(days=nearest_range(days, seen.hospitals.height))
    workspace = request.app.state.live.workspace
    with workspace.read() as session:
        rows = _TABLES[table](session, since, seen.now).filter(hospital_id=hospital)
    label = "simulated-" * workspace.region.simulated + re.sub(r"[^A-Za-z0-9]+", "_", hospital)[:60]
    headers = {"Content-Disposition": f'attachment; filename="{label}-{table}.csv"'}
    return Response(csv_bytes(rows), headers=headers, media_type="text/csv")


def _row(seen: Watch, hospital_id: str) -> pl.DataFrame:
    if (own := seen.hospitals.filter(hospital_id=hospital_id)).is_empty():
        raise HTTPException(404, "No hospital has this id, or it is retired.")
    return own


def _forecast(session: Session, metric: Metric, hospital_id: str, now: datetime) -> list[Line]:
    ahead_s = pl.col("time").dt.epoch("s") - now.timestamp()
    rows = latest_forecasts(session, metric, now).filter(
        ahead_s > 0, ahead_s <= 86_400, hospital_id=hospital_id
    )
    if rows.is_empty():
        return []
    rows = rows.sort("time").upsample("time", every="1h")
    times, mean, low, high = (column.to_list() for column in rows.select("time", "mean", "q10", "q90"))
    return [Line(times, mean, "forecast", low, high)]


def _waited(session: Session, hospital_id: str, since: datetime, now: datetime) -> pl.DataFrame:
    """The median wait of those who arrived in each hour."""
    visits = known_at(
        session.table(VISITS).read(since, now, pl.col("hospital_id") == hospital_id), to_ms(now)
    )
    log = VisitLog.of(visits)
    waits = visits.select(pl.col("time").dt.truncate("1h"), wait_min=(log.started - log.arrived) / MINUTE_MS)
    return waits.filter(log.seen).group_by("time").median()


def _readings(session: Session, since: datetime, now: datetime) -> pl.DataFrame:
    return pl.concat(
        history(session, metric, now, since).with_columns(metric=pl.lit(metric)) for metric in METRICS
    )


def _forecasts(session: Session, _since: datetime, now: datetime) -> pl.DataFrame:
    return pl.concat(latest_forecasts(session, metric, now) for metric in METRICS)


def _counts(session: Session, since: datetime, now: datetime) -> pl.DataFrame:
    """A settled count is left out until its stays have had time to end: before that it looks like a fall."""
    counts = session.table(COUNTS).read(since, now.astimezone(UTC) + _TICK).sort("time")
    settled = pl.col("time") <= pl.col("time").max() - UNSETTLED
    return counts.with_columns(pl.when(settled).then(pl.exclude("hospital_id", "time", "outpatients_live")))


def _waits(session: Session, since: datetime, now: datetime) -> pl.DataFrame:
    return issued_waits(session, since, now.astimezone(UTC) + _TICK)


def _scores(session: Session, since: datetime, now: datetime) -> pl.DataFrame:
    sums = daily_scores(session, now, max((now.astimezone(UTC) - since).days, 7))
    days = sums.with_columns(day=pl.col("time").dt.date())
    return mean_scores(days, "hospital_id", "day", "subject", "lead_min").with_columns(
        pl.col(pl.Float64).round(3)
    )


_TABLES: dict[str, Callable[[Session, datetime, datetime], pl.DataFrame]] = {
    "readings": _readings,
    "forecast": _forecasts,
    "counts": _counts,
    "waits": _waits,
    "scores": _scores,
}

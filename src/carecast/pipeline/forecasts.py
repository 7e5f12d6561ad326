"""Issue a workspace's hourly forecasts, and keep each as it was issued."""

from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
import polars as pl

from carecast.forecasting.catalog import model_named
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import chance_above, quantile_column
from carecast.forecasting.engine import Request, plan, run
from carecast.forecasting.series import split
from carecast.forecasting.steps import HOUR_US, Unsuitable
from carecast.pipeline.history import history
from carecast.settings import Section
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.tables import METRICS, Metric, time_type

STORED_LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_QUANTILES = [quantile_column(level) for level in STORED_LEVELS]
_TICK = timedelta(microseconds=1)


class Forecasting(Section, frozen=True, kw_only=True):
    table = "forecasting"

    model: str = "auto"
    horizon_hours: Annotated[int, msgspec.Meta(ge=48, le=335)] = 48
    history_days: Annotated[int, msgspec.Meta(ge=2, le=1830)] = 800
    """Enough to have seen each holiday twice. It bounds the cost of an update."""
    special_days: tuple[Any, ...] = ()
    """TOML dates, or text such as "2025-06-14=Festival"."""


def _dataset(metric: Metric) -> Dataset:
    schema = {
        "hospital_id": pl.String(),
        "issued_at": time_type("UTC"),
        "time": time_type("UTC"),
        "model": pl.String(),
        **dict.fromkeys(["mean", *_QUANTILES], pl.Float32()),
        "as_of": time_type("UTC"),
    }
    return Dataset(f"forecasts/{metric}", pl.Schema(schema), timedelta(hours=6), time="issued_at")


@dataclass
class ForecastSummary:
    issued: dict[str, int] = field(default_factory=dict)
    """Metric to how many hospitals have a forecast."""
    skipped: dict[str, dict[str, str]] = field(default_factory=dict)
    """Metric to hospital id to the reason."""
    changed_rows: int = 0


def issue_forecasts(session: Session, now: datetime) -> ForecastSummary:
    """Forecast each metric that has data, for the hours after the one that holds `now`.

    A forecast that was already issued at `now` stays as it is, whatever has been ingested since.
    """
    settings = session.workspace.settings(Forecasting)
    model = model_named(settings.model)
    now = now.astimezone(UTC)
    start = (now + timedelta(hours=1)).astimezone(session.workspace.zone)
    summary = ForecastSummary()
    for metric in METRICS:
        readings = history(session, metric, now, now - timedelta(days=settings.history_days))
        if readings.is_empty():
            continue
        calendar = Calendar(session.workspace.region.holidays, settings.special_days)
        request = Request(settings.horizon_hours, STORED_LEVELS, calendar, step_us=HOUR_US, smooth=True)
        everyone, unsuitable = [], {}
        for own in split(readings):
            try:
                everyone.append(own.hourly(adds_up=metric == "arrivals"))
            except Unsuitable as reason:
                unsuitable[own.hospital_id] = str(reason)
        planned = plan(everyone, request, start, session.timezone, known_until=now + _TICK)
        planned.skipped |= unsuitable | planned.frozen
        planned.jobs = [job for job in planned.jobs if job.history.hospital_id not in planned.frozen]
        forecasts = run(planned, model, request)
        summary.issued[metric] = len(forecasts.done)
        if forecasts.skipped:
            summary.skipped[metric] = forecasts.skipped
        if forecasts.done:
            table = session.table(_dataset(metric))
            as_of = readings.group_by("hospital_id").agg(as_of=pl.col("time").max())
            rows = (
                forecasts.frame()
                .drop_nulls("mean")
                .join(table.read(now, now + _TICK), on="hospital_id", how="anti")
                .join(as_of, on="hospital_id")
                .with_columns(issued_at=pl.lit(now))
            )
            summary.changed_rows += table.upsert(rows, ["issued_at", "hospital_id", "time"])
    return summary


def latest_forecasts(session: Session, metric: Metric, now: datetime) -> pl.DataFrame:
    """The rows of the last issue up to `now`, some of which may be past. `as_of` is its latest reading."""
    issued_at = session.table(_dataset(metric)).latest(now) or now
    issued_at = issued_at.astimezone(UTC)
    return _read(session, metric, issued_at, issued_at + _TICK)


def issued_forecasts(
    session: Session, start: datetime | None = None, end: datetime | None = None
) -> pl.DataFrame:
    """Every forecast that was issued from `start` up to, but not at, `end`."""
    return pl.concat([_read(session, metric, start, end) for metric in METRICS])


def chance_of_passing(forecasts: pl.DataFrame, metric: Metric, threshold: float) -> pl.Series:
    """For each stored row, the chance of a value over `threshold`: from 0.005 to 0.995."""
    quantiles = forecasts.select(_QUANTILES).to_numpy()
    return pl.Series("chance_above", chance_above(quantiles, STORED_LEVELS, threshold, metric != "wait_min"))


def _read(session: Session, metric: Metric, start: datetime | None, end: datetime | None) -> pl.DataFrame:
    rows = session.table(_dataset(metric)).read(start, end)
    rows = rows.with_columns(pl.col(pl.Float32).cast(pl.Float64).round(3))
    return rows.select("hospital_id", pl.lit(metric).alias("metric"), pl.exclude("hospital_id"))

"""Issue a workspace's hourly forecasts, and keep each as it was issued."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Annotated, Any

import msgspec
import polars as pl

from carecast.forecasting.attempt import Failure, attempt
from carecast.forecasting.catalog import model_named
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution, chance_above, quantile_column
from carecast.forecasting.engine import ForecastPlan, Forecasts, Job, Request, plan, run
from carecast.forecasting.fit import Fit, Fitted
from carecast.forecasting.gaps import LOOK_BACK_DAYS
from carecast.metrics import METRICS, Metric
from carecast.pipeline.history import history, retired_ids
from carecast.pipeline.hourly import each_hourly
from carecast.pipeline.issuing.failures import Failures
from carecast.pipeline.issuing.fits import fit_rows, keep_fits, kept_fits
from carecast.pipeline.retention import TICK, Retention, keep_issue
from carecast.settings import Section
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session, Workspace
from carecast.times import HOUR_US, time_type

STORED_LEVELS = (0.01, 0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99)
_QUANTILES = [quantile_column(level) for level in STORED_LEVELS]
_last_afresh: dict[Metric, tuple[tuple, pl.DataFrame]] = {}
"""A server reloads several times an hour, mostly with the same readings, and fitting is most of a reload."""


class Forecasting(Section, frozen=True, kw_only=True):
    table = "forecasting"

    model: str = "auto"
    horizon_hours: Annotated[int, msgspec.Meta(ge=48, le=335)] = 48
    history_days: Annotated[int, msgspec.Meta(ge=2, le=1830)] = 800
    """Enough to have seen each holiday twice. It bounds the cost of a fit."""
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


def issue_forecasts(workspace: Workspace, now: datetime, failures: Failures | None = None) -> ForecastSummary:
    """Forecast each metric that has data, for the hours after the one that holds `now`.

    A forecast that was already issued at `now` stays as it is, whatever has been ingested since.
    """
    failures, summary = Failures() if failures is None else failures, ForecastSummary()
    forecaster, days = _Forecaster(workspace, now), workspace.settings(Retention).forecasts_days
    for metric in METRICS:
        stage = f"{metric} forecast"
        with failures.stage(stage):
            with workspace.read() as session:
                forecasts, as_of = forecaster.from_store(session, metric, failures, stage)
            if forecasts.done:
                rows = forecasts.frame().drop_nulls("mean").join(as_of, "hospital_id", maintain_order="left")
                rows, fits = rows.sort("hospital_id", "time"), fit_rows(forecasts, now, forecaster.stamp)
                with workspace.write() as session:
                    summary.changed_rows += keep_issue(session, _dataset(metric), rows, now, days)
                    keep_fits(session, metric, fits, now)
            if as_of.height:
                summary.issued[metric] = len(forecasts.done)
            for hospital_id, reason in forecasts.skipped.items():
                if isinstance(reason, Failure):
                    failures.add(stage, reason, hospital_id)
                else:
                    summary.skipped.setdefault(metric, {})[hospital_id] = reason
    return summary


def forecast_readings(
    session: Session, metric: Metric, readings: pl.DataFrame, now: datetime
) -> pl.DataFrame:
    """What an update at `now` would make of these readings alone. Nothing is stored, and no kept fit is used."""
    forecaster = _Forecaster(session.workspace, now)
    hour = now.astimezone(session.workspace.zone).replace(minute=0, second=0, microsecond=0)
    asked = forecaster.stamp, hour.timestamp(), readings.hash_rows().sum()
    answered, rows = _last_afresh.get(metric, (None, pl.DataFrame()))
    if asked != answered:
        rows = forecaster.afresh(metric, readings).frame().drop_nulls("mean")
        rows = rows.select("hospital_id", "time", "mean", "q10", "q90")
        _last_afresh[metric] = asked, rows
    return rows


class _Forecaster:
    """A workspace's model and settings, at one moment."""

    def __init__(self, workspace: Workspace, now: datetime) -> None:
        settings, region = workspace.settings(Forecasting), workspace.region
        calendar = Calendar(region.holidays, settings.special_days)
        self._now, self._zone, self._timezone = now.astimezone(UTC), workspace.zone, region.timezone
        self._model, self._history = model_named(settings.model), timedelta(days=settings.history_days)
        self._request = Request(settings.horizon_hours, STORED_LEVELS, calendar, step_us=HOUR_US, smooth=True)
        self.stamp = msgspec.json.encode([settings, region.holidays, region.timezone]).decode()
        """All that a fit depends on, apart from the readings."""

    def from_store(
        self, session: Session, metric: Metric, failures: Failures, stage: str
    ) -> tuple[Forecasts, pl.DataFrame]:
        """Also each hospital's `as_of`. Only those with no fit that still holds have their whole history read."""
        retired, read = retired_ids(session), []
        forecasts = Forecasts(self._request, self._timezone, [], {}, [])
        # Kept fits only save time. Whatever goes wrong with them is done in full below, and reported if it recurs.
        with suppress(Exception):
            if fits := kept_fits(session, metric, self._now, self.stamp):
                since = self._now - min(self._history, timedelta(days=LOOK_BACK_DAYS))
                read.append(history(session, metric, self._now, since, retired))
                forecasts.done += self._carried_on(metric, read[0], fits)
        done = [job.history.hospital_id for job, _ in forecasts.done]
        whole = history(session, metric, self._now, self._now - self._history, [*retired, *done])
        due = whole["hospital_id"].unique().sort().to_list()

        def refit(ids: Sequence[str]) -> Forecasts:
            return self.afresh(
                metric, whole if ids is due else whole.filter(pl.col("hospital_id").is_in(ids))
            )

        for part in failures.together_or_apart(stage, refit, due) if due else ():
            forecasts.done += part.done
            forecasts.skipped |= part.skipped
        return forecasts, pl.concat([*read, whole]).group_by("hospital_id").agg(as_of=pl.col("time").max())

    def afresh(self, metric: Metric, readings: pl.DataFrame) -> Forecasts:
        return run(self._plan(metric, readings), self._model, self._request)

    def _carried_on(
        self, metric: Metric, recent: pl.DataFrame, fits: Mapping[str, Fit]
    ) -> list[tuple[Job, Distribution]]:
        """This is too little work to be worth sending to other cores or machines."""
        done, model = [], Fitted(fits)
        for job in self._plan(metric, recent.filter(pl.col("hospital_id").is_in(list(fits)))).jobs:
            ahead = attempt(model, self._request.calendar, (job.history, int(job.leads.max()) + 1))
            if isinstance(ahead, Distribution):
                ahead.is_whole = False
                done.append((job, ahead))
        return done

    def _plan(self, metric: Metric, readings: pl.DataFrame) -> ForecastPlan:
        everyone, unsuitable = each_hourly(metric, readings)
        start = (self._now + timedelta(hours=1)).astimezone(self._zone)
        planned = plan(everyone, self._request, start, self._timezone, known_until=self._now + TICK)
        planned.skipped |= unsuitable | planned.frozen
        planned.jobs = [job for job in planned.jobs if job.history.hospital_id not in planned.frozen]
        return planned


def latest_forecasts(session: Session, metric: Metric, now: datetime) -> pl.DataFrame:
    """The rows of the last issue up to `now`, some of which may be past. `as_of` is its latest reading."""
    issued_at = session.table(_dataset(metric)).latest(now) or now
    issued_at = issued_at.astimezone(UTC)
    return _read(session, metric, issued_at, issued_at + TICK)


def issued_forecasts(
    session: Session, start: datetime | None = None, end: datetime | None = None
) -> pl.DataFrame:
    """Every forecast that was issued from `start` up to, but not at, `end`."""
    tables = [_read(session, metric, start, end) for metric in METRICS]
    return pl.concat([table.sort("issued_at", maintain_order=True) for table in tables])


def chance_of_passing(forecasts: pl.DataFrame, metric: Metric, threshold: float) -> pl.Series:
    """For each stored row, the chance of a value over `threshold`: from 0.005 to 0.995."""
    quantiles = forecasts.select(_QUANTILES).to_numpy()
    return pl.Series("chance_above", chance_above(quantiles, STORED_LEVELS, threshold, metric != "wait_min"))


def _read(session: Session, metric: Metric, start: datetime | None, end: datetime | None) -> pl.DataFrame:
    rows = session.table(_dataset(metric)).read(start, end)
    rows = rows.with_columns(pl.col(pl.Float32).cast(pl.Float64).round(3))
    return rows.select("hospital_id", pl.lit(metric).alias("metric"), pl.exclude("hospital_id"))

"""Score forecasters from rolling origins, each with only the readings before its origin."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial

import numpy as np
import polars as pl

from carecast.errors import InputError, Message, Private, some_of
from carecast.forecasting.distribution import quantile_column
from carecast.forecasting.engine import check_horizon, plan, run
from carecast.forecasting.model import Model
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.resampling import latest_in_steps, summed_in_steps
from carecast.forecasting.series import HospitalSeries, split
from carecast.forecasting.steps import History, TimeGrid, Unsuitable, step_starts
from carecast.times import DAY_US, time_type, to_us, wall_clock_us, zone_of

DECILES = tuple(tenths / 10 for tenths in range(1, 10))
DEFAULT_MODELS = ("auto", "seasonal-naive", "weekly-mean")
MAX_ORIGINS = 2000
_FEWEST_PERIODS = 4
_KEY = ["hospital_id", "origin", "lead"]


@dataclass
class Backtest:
    rows: pl.DataFrame
    """model, hospital_id, origin, lead, time, actual, usual, mean, the deciles and `used`.

    It has only the steps that were observed and that every model forecast.
    """
    grid: TimeGrid
    horizon: int
    notes: list[str]


def backtest_series(
    series: pl.DataFrame,
    models: Mapping[str, Model],
    request: ForecastRequest,
    origins: int = 28,
    every: int | None = None,
) -> Backtest:
    """The last origin is one horizon before the table ends, and the others `every` steps apart before it."""
    if not models:
        raise InputError("Name at least one model.")
    if not 1 <= origins <= MAX_ORIGINS or (every is not None and every < 1):
        raise InputError(f"Give from 1 to {MAX_ORIGINS:,} origins, at least 1 step apart.")
    timezone = zone_of(series["time"])
    everyone = split(series)
    try:
        grid = TimeGrid.of(max(everyone, key=lambda readings: len(readings.values)).wall_us, request.step_us)
    except Unsuitable as reason:
        raise InputError("The series cannot be tested: ", reason.cause, ".") from None
    check_horizon(request.horizon, grid)
    request = replace(request, quantiles=DECILES)
    believed = [own.believed(request.calendar.of(own.hospital_id))[0] for own in everyone]
    doubted = sum(len(own.values) for own in everyone) - sum(len(own.values) for own in believed)
    truth = _truth(believed, grid, request.adds_up)
    parts, skipped = [], set[str]()
    for start in _origins(everyone, grid, timezone, request.horizon, origins, every):
        planned = plan(everyone, request, start, timezone)
        skipped.update(planned.skipped)
        unfit = {
            job.history.hospital_id
            for job in planned.jobs
            if job.history.grid != grid or job.history.hospital_id not in truth
        }
        skipped.update(unfit)
        planned.jobs = [job for job in planned.jobs if job.history.hospital_id not in unfit]
        planned.skipped = {}
        observed = [_observed(truth[job.history.hospital_id], job.history, job.times) for job in planned.jobs]
        for label, model in models.items() if observed else ():
            forecasts = run(planned, model, request)
            skipped.update(forecasts.skipped)
            if forecasts.done:
                rows = forecasts.frame().select(
                    "hospital_id", "time", "mean", *map(quantile_column, DECILES), used="model"
                )
                rows = pl.concat(observed).join(rows, on=["hospital_id", "time"], maintain_order="left")
                parts.append(
                    rows.select(pl.lit(label).alias("model"), pl.lit(to_us(start)).alias("origin"), pl.all())
                )
    rows = pl.DataFrame()
    if parts:
        rows = pl.concat(parts).drop_nulls(["actual", "mean"]).cast({"origin": time_type(timezone)})
        rows = rows.filter(pl.len().over(_KEY) == len(models))
    if rows.is_empty():
        raise InputError(
            "No step was both observed and forecast by every model. "
            "Give a longer series, a shorter horizon, or models that suit it."
        )
    notes = _notes(rows, skipped, doubted, models)
    if request.covariates:
        notes.append("Covariates had the values that really came. Forecasts of them will do less well.")
    return Backtest(rows, grid, request.horizon, notes)


def _truth(everyone: Sequence[HospitalSeries], grid: TimeGrid, adds_up: bool) -> dict[str, History]:
    """What happened. A sum that lacks a reading is not scored."""
    in_steps = partial(summed_in_steps, most_missing=0) if adds_up else latest_in_steps
    truth = {}
    for own in everyone:
        with suppress(Unsuitable):
            truth[own.hospital_id] = in_steps(own.hospital_id, own.wall_us, own.values, grid)
    return truth


def _origins(
    everyone: Sequence[HospitalSeries],
    grid: TimeGrid,
    timezone: str | None,
    horizon: int,
    count: int,
    every: int | None,
) -> list[datetime]:
    first = int(grid.number(min(readings.wall_us[0] for readings in everyone)))
    last = int(grid.number(max(readings.wall_us[-1] for readings in everyone))) + 1 - horizon
    fewest = 2 * grid.per_day or _FEWEST_PERIODS
    if last - first < fewest:
        needed = f"{fewest} steps" if grid.is_long else "two days"
        raise InputError(
            f"A backtest needs {needed} of readings and then one horizon more. Give a longer series."
        )
    if every is None:
        # Over the later half, up to a year, and moving through the hours of the day and the days of the week.
        every = max(1, min((last - first) // 2, 365 * DAY_US // grid.step_us) // count)
        while np.gcd(every, 7 * grid.per_day or 1) > 1:
            every -= 1
    numbers = last - every * np.arange(count)[::-1]
    return (
        step_starts(grid, numbers[numbers >= first + fewest], timezone).unique(maintain_order=True).to_list()
    )


def _observed(truth: History, known: History, times: pl.Series) -> pl.DataFrame:
    places = truth.grid.number(wall_clock_us(times)) - truth.first
    columns = {
        "hospital_id": truth.hospital_id,
        "lead": np.arange(1, len(times) + 1),
        "time": times,
        "actual": np.pad(truth.values, 1, constant_values=np.nan).take(places + 1, mode="clip"),
        "usual": float(np.nanmean(known.values[-(92 * DAY_US // known.grid.step_us - known.per_day) :])),
    }
    return pl.DataFrame(columns, nan_to_null=True)


def _notes(rows: pl.DataFrame, skipped: set[str], doubted: int, models: Mapping[str, Model]) -> list[str]:
    notes = [
        f"{label} had too little history for {steps:,} steps, which {used} forecast in its place."
        for label, used, steps in rows.group_by("model", "used", maintain_order=True).len().iter_rows()
        if used != models[label].name
    ]
    if doubted:
        notes.append(f"{doubted:,} frozen or implausible readings were neither learned from nor scored.")
    if skipped:
        names = some_of([f'"{name}"' for name in sorted(skipped)], 5)
        notes.append(
            Message(
                f"{len(skipped):,} series could not be forecast at some origins, and no model is scored there",
                Private(f": {names}"),
                ".",
            )
        )
    return notes

"""Forecast every series of a table from one start. A series that cannot be done never stops the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.errors import InputError, Message, Option, Private, some_of
from carecast.forecasting.attempt import attempt
from carecast.forecasting.model import Model
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.results import Forecasts, Job, series_name
from carecast.forecasting.series import HospitalSeries, grid_of, split
from carecast.forecasting.steps import (
    MONTH_US,
    WEEK_US,
    History,
    HospitalReadings,
    TimeGrid,
    Unsuitable,
    describe_step,
    steps_from,
)
from carecast.metrics import METRICS
from carecast.parallel import job_map, one_blas_thread
from carecast.times import DAY_US, HOUR_US, to_us, wall_clock_us, zone_of


@dataclass
class ForecastPlan:
    timezone: str | None
    jobs: list[Job] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Hospital id to the reason."""
    doubted: dict[str, str] = field(default_factory=dict)
    """Hospital id to why its latest readings are doubted. Such a series is forecast from the earlier ones."""


def forecast_series(
    series: pl.DataFrame,
    model: Model,
    request: ForecastRequest,
    start: datetime | None = None,
    known_until: datetime | None = None,
) -> Forecasts:
    """Forecast from the step that holds `start`, which has the table's kind of time, or else from its end.

    Only readings before `known_until`, by default that step's start, are used.
    """
    return run(plan(split(series), request, start, zone_of(series["time"]), known_until), model, request)


def plan(
    everyone: Sequence[HospitalSeries],
    request: ForecastRequest,
    start: datetime | None,
    timezone: str | None,
    known_until: datetime | None = None,
) -> ForecastPlan:
    """Cut each series at `known_until`, by default the start, and lay out the steps to forecast."""
    planned = ForecastPlan(timezone)
    if not everyone:
        return planned
    longest = max(everyone, key=lambda readings: len(readings.values))
    grids: dict[str, TimeGrid] = {}
    end_us = None if start is None else to_us(known_until or start)
    for readings in everyone:
        try:
            known = readings if end_us is None else readings.before(end_us)
            grids[readings.hospital_id] = grid_of(known, longest, request.step_us)
        except Unsuitable as reason:
            planned.skipped[readings.hospital_id] = reason.cause
    everyone = [readings for readings in everyone if readings.hospital_id in grids]
    if start is None and everyone:
        latest = max(everyone, key=lambda readings: readings.instant_us[-1])
        end = pl.Series(latest.instant_us[-1:]).cast(pl.Datetime("us", timezone))[0]
        start = steps_from(grids[latest.hospital_id], end, timezone, 2)[1]

    if everyone:
        check_horizon(request.horizon, min(grids.values(), key=lambda grid: grid.step_us))

    @cache
    def steps(grid: TimeGrid) -> tuple[pl.Series, Ints, int]:
        assert start is not None
        if request.horizon > _longest_horizon(grid):
            raise Unsuitable(f"a horizon of {_too_far(request.horizon, grid)}")
        times = steps_from(grid, start, timezone, request.horizon)
        return times, grid.number(wall_clock_us(times)), to_us(known_until or times[0])

    for readings in everyone:
        grid = grids[readings.hospital_id]
        try:
            times, numbers, cut_us = steps(grid)
            history = _live_history(readings.before(cut_us), grid, request, int(numbers[0]), planned.doubted)
            # A step that already has a reading, as when the clocks go back, is taken as the next one.
            planned.jobs.append(Job(history, times, np.maximum(numbers - history.end, 0)))
        except Unsuitable as reason:
            planned.skipped[readings.hospital_id] = reason.cause
    return planned


def run(planned: ForecastPlan, model: Model, request: ForecastRequest) -> Forecasts:
    ready = model.prepared([job.history for job in planned.jobs])
    work = partial(attempt, ready, request.calendar)
    tasks = [(job.history, int(job.leads.max()) + 1) for job in planned.jobs]
    with one_blas_thread():
        results = job_map(work, tasks, threads=0 if ready.threaded else 1)
    notes: list[str] = [
        Message(series_name(name), " is forecast from earlier readings: ", why, ".")
        for name, why in planned.doubted.items()
    ]
    forecasts = Forecasts(request, planned.timezone, [], dict(planned.skipped), notes)
    for job, result in zip(planned.jobs, results, strict=True):
        if isinstance(result, str):
            forecasts.skipped[job.history.hospital_id] = result
            continue
        result.is_whole &= not request.smooth
        forecasts.done.append((job, result))
        if np.isnan(result.mean[job.leads]).any():
            forecasts.notes.append(
                Message(
                    series_name(job.history.hospital_id),
                    " is never read at some of these times, so they are left empty. "
                    "If it is closed then, give those readings as 0.",
                )
            )
    forecasts.notes += _notes_on_effects(forecasts, model)
    return forecasts


def _notes_on_effects(forecasts: Forecasts, model: Model) -> list[str]:
    """Each once, with the series that it is about unless that is all of them."""
    if not model.learns_effects and (forecasts.request.calendar.spans or forecasts.request.covariates):
        return [f"Special days and covariates can have no effect on {model.name}: only auto uses them."]
    about: dict[str, list[str]] = {}
    for job, ahead in forecasts.done:
        for note in ahead.notes:
            about.setdefault(note, []).append(f'"{job.history.hospital_id}"')
    return [
        note
        if len(ids) == len(forecasts.done)
        else Message("For ", Private(some_of(ids, 5), "some series"), ": ", note)
        for note, ids in about.items()
    ]


def check_horizon(horizon: int, grid: TimeGrid) -> None:
    if horizon > _longest_horizon(grid):
        raise InputError(
            f"A horizon of {_too_far(horizon, grid)}. Ask for fewer with ", Option("horizon"), "."
        )


def _too_far(horizon: int, grid: TimeGrid) -> str:
    limit = "a year" if grid.per_day == 1 else "two years" if grid.is_long else "13 weeks"
    return f"{horizon:,} {describe_step(grid.step_us)} steps is past the limit of {limit}"


def _longest_horizon(grid: TimeGrid) -> int:
    if grid.is_long:
        return {WEEK_US: 105, MONTH_US: 24}[grid.step_us]
    # An hour more, for the weeks in which the clocks go back.
    return 366 if grid.per_day == 1 else 91 * grid.per_day + HOUR_US // grid.step_us


def _longest_silence(grid: TimeGrid) -> int:
    if grid.is_long:
        return {WEEK_US: 26, MONTH_US: 6}[grid.step_us]
    return 56 if grid.per_day == 1 else 14 * grid.per_day + HOUR_US // grid.step_us


def _with_context(history: History, request: ForecastRequest, site: str | None) -> History:
    return replace(
        history,
        adds_up=request.adds_up if request.metric else None,
        finer=history.finer and _with_context(history.finer, request, site),
        covariates=request.covariates.get(history.hospital_id, {}),
        site=site,
    )


def _live_history(
    readings: HospitalSeries,
    grid: TimeGrid,
    request: ForecastRequest,
    first_number: int,
    doubted: dict[str, str],
) -> History:
    if len(readings.values) < 2:
        raise Unsuitable("it has fewer than two readings before the start")
    site = request.sites.get(readings.hospital_id)
    calendar = request.calendar.of(site or readings.hospital_id)
    believed, doubt = (readings, None) if request.judged else readings.believed(calendar)
    history = _with_context(believed.history(grid, request.adds_up), request, site)
    if request.metric and not METRICS[request.metric].counts_people and grid.step_us <= HOUR_US:
        history = replace(
            history, posted=HospitalReadings(believed.instant_us, believed.wall_us, believed.values)
        )
    silent_days = (first_number - history.end) * grid.step_us / DAY_US
    if first_number - history.end > _longest_silence(grid):
        raise Unsuitable(doubt or f"its last reading is {silent_days:,.0f} days before the start")
    if len(history.values) < grid.per_day:
        raise Unsuitable("it has less than a day of readings")
    if doubt:
        doubted[readings.hospital_id] = doubt
    return history

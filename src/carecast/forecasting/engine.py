"""Forecast every series of a table from one start. A series that cannot be done never stops the others."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from functools import cache, partial
from numbers import Real
from typing import TYPE_CHECKING

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.errors import InputError, Message, Option, Private, some_of
from carecast.forecasting.attempt import attempt
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import LEVELS, Distribution, Effect, chance_above, quantile_column
from carecast.forecasting.model import Model
from carecast.forecasting.series import HospitalSeries, grid_of, split
from carecast.forecasting.steps import (
    MONTH_US,
    WEEK_US,
    Covariate,
    History,
    HospitalReadings,
    TimeGrid,
    Unsuitable,
    describe_step,
    steps_from,
)
from carecast.metrics import METRICS, Metric
from carecast.parallel import job_map
from carecast.times import DAY_US, HOUR_US, time_type, to_us, wall_clock_us, zone_of

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

DEFAULT_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class ForecastRequest:
    """What to forecast, apart from the series and the model."""

    horizon: int = 24
    quantiles: Sequence[float] = DEFAULT_QUANTILES
    calendar: Calendar = field(default_factory=Calendar)
    threshold: float | None = None
    step_us: int | None = None
    """None for each series' own."""
    adds_up: bool = False
    """A step is the sum of its readings, and not the latest of them."""
    smooth: bool = False
    """Leave a count's quantiles unrounded, so that chances can be read off them later."""
    judged: bool = False
    """The series holds only believed readings already, as a workspace's does."""
    metric: Metric | None = None
    covariates: Mapping[str, Mapping[str, Covariate]] = field(default_factory=dict)
    """By series and name."""
    sites: Mapping[str, str] = field(default_factory=dict)
    """The hospital of each series that is only a part of one."""

    def __post_init__(self) -> None:
        if not isinstance(self.horizon, int | np.integer) or self.horizon < 1:
            raise InputError(f"The horizon is {self.horizon!r}. Give a whole number of steps, 1 or more.")
        levels = list(self.quantiles) if isinstance(self.quantiles, Iterable) else [self.quantiles]
        if not all(isinstance(level, Real) and LEVELS[0] <= level <= LEVELS[-1] for level in levels):
            raise InputError("Give each quantile as a share from 0.001 to 0.999, such as 0.9.")
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and math.isfinite(self.threshold)
        ):
            raise InputError("The threshold must be a finite number.")
        object.__setattr__(self, "quantiles", sorted(set(levels)))


@dataclass(frozen=True)
class Job:
    """One series, ready for a model."""

    history: History
    times: pl.Series
    """The steps to forecast."""
    leads: Ints
    """Each one's row in the model's distribution."""


@dataclass
class ForecastPlan:
    timezone: str | None
    jobs: list[Job] = field(default_factory=list)
    skipped: dict[str, str] = field(default_factory=dict)
    """Hospital id to the reason."""
    frozen: dict[str, str] = field(default_factory=dict)
    """The same for series that end in doubted readings. They are forecast from the readings before it."""


@dataclass
class Forecasts:
    request: ForecastRequest
    timezone: str | None
    done: list[tuple[Job, Distribution]]
    skipped: dict[str, str]
    notes: list[str]
    labels: pl.DataFrame | None = None
    """Where the series are parts and totals: each one's id, and then the columns that stand for it in a table."""

    def warnings(self) -> list[str]:
        skipped = [
            Message(_named(name), " has no forecast: ", why, ".") for name, why in self.skipped.items()
        ]
        return [*skipped, *self.notes]

    def frame(self) -> pl.DataFrame:
        """A row for each series and step."""
        threshold = self.request.threshold
        numbers = self._numbers() + ["chance_above"] * (threshold is not None)
        schema = {"hospital_id": pl.String(), "time": time_type(self.timezone)}
        schema |= {**dict.fromkeys(numbers, pl.Float64()), "model": pl.String()}
        if not self.done:
            return pl.DataFrame(schema=schema)
        tables = []
        for job, ahead in self.done:
            values = [ahead.mean, *ahead.quantiles(self.request.quantiles).T]
            if threshold is not None:
                values.append(chance_above(ahead.percentiles, LEVELS, threshold, job.history.is_count))
            tables.append(np.array(values, dtype=float)[:, job.leads])
        owners = np.repeat(np.arange(len(self.done)), [len(job.leads) for job, _ in self.done])
        columns = {
            "hospital_id": pl.Series([job.history.hospital_id for job, _ in self.done]).gather(owners),
            "time": pl.concat([job.times for job, _ in self.done], rechunk=True),
            # Decimals past these are the arithmetic's, and would turn a constant 7 into 7.0000003.
            **dict(zip(numbers, np.round(np.hstack(tables), 4), strict=True)),
            "model": pl.Series([ahead.model for _, ahead in self.done]).gather(owners),
        }
        for name in self.done[0][1].extras:
            columns[name] = np.concatenate([ahead.extras[name][job.leads] for job, ahead in self.done])
        return self._labelled(pl.DataFrame(columns, nan_to_null=True))

    def day_totals(self) -> pl.DataFrame:
        """A row for each series and local date, with the sum over the `steps` of it that were forecast."""
        rows = []
        for job, ahead in self.done:
            if job.history.grid.is_long:
                raise InputError("Weeks and months have no totals by day. Forecast in shorter steps.")
            dates = job.times.dt.date()
            for date in dates.unique(maintain_order=True):
                leads = job.leads[(dates == date).to_numpy() & ~np.isnan(ahead.mean[job.leads])]
                if len(leads):
                    mean, quantiles = ahead.total(leads, self.request.quantiles)
                    numbers = np.round([mean, *quantiles], 4).tolist()
                    rows.append((job.history.hospital_id, date, len(leads), *numbers, ahead.model))
        schema = {"hospital_id": pl.String(), "date": pl.Date(), "steps": pl.Int64()}
        schema |= {**dict.fromkeys(self._numbers(), pl.Float64()), "model": pl.String()}
        return self._labelled(pl.DataFrame(rows, schema=schema, orient="row"))

    def effects(self) -> pl.DataFrame:
        """A row for each series and each of the user's names, covariates and uplifts."""
        kinds = [pl.String, pl.String, pl.String, pl.Float64, pl.Float64, pl.Float64, pl.Int64, pl.Int64]
        rows = [(job.history.hospital_id, *effect) for job, ahead in self.done for effect in ahead.effects]
        table = pl.DataFrame(
            rows, dict(zip(["hospital_id", *Effect._fields], kinds, strict=True)), orient="row"
        )
        return self._labelled(table.with_columns(pl.col(pl.Float64).fill_nan(None).round_sig_figs(4)))

    def _labelled(self, table: pl.DataFrame) -> pl.DataFrame:
        if self.labels is None:
            return table
        key = self.labels.columns[0]
        return self.labels.join(table.rename({"hospital_id": key}), key, maintain_order="right").drop(key)

    def _numbers(self) -> list[str]:
        return ["mean", *map(quantile_column, self.request.quantiles)]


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
        if request.horizon > _reach(grid):
            raise Unsuitable(f"a horizon of {_too_far(request.horizon, grid)}")
        times = steps_from(grid, start, timezone, request.horizon)
        return times, grid.number(wall_clock_us(times)), to_us(known_until or times[0])

    for readings in everyone:
        grid = grids[readings.hospital_id]
        try:
            times, numbers, cut_us = steps(grid)
            history = _live_history(readings.before(cut_us), grid, request, int(numbers[0]), planned.frozen)
            # A step that already has a reading, as when the clocks go back, is taken as the next one.
            planned.jobs.append(Job(history, times, np.maximum(numbers - history.end, 0)))
        except Unsuitable as reason:
            planned.skipped[readings.hospital_id] = reason.cause
    return planned


def run(planned: ForecastPlan, model: Model, request: ForecastRequest) -> Forecasts:
    ready = model.prepared([job.history for job in planned.jobs])
    work = partial(attempt, ready, request.calendar)
    tasks = [(job.history, int(job.leads.max()) + 1) for job in planned.jobs]
    # The matrices are small: BLAS's own threads would only spin.
    with _thread_pools().limit(limits=1, user_api="blas"):
        results = job_map(work, tasks, threads=0 if ready.threaded else 1)
    notes: list[str] = [
        Message(_named(name), " is forecast from earlier readings: ", why, ".")
        for name, why in planned.frozen.items()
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
                    _named(job.history.hospital_id),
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


def _named(hospital_id: str) -> Private:
    return Private(f'"{hospital_id}"', "A series")


@cache
def _thread_pools() -> "ThreadpoolController":
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def check_horizon(horizon: int, grid: TimeGrid) -> None:
    if horizon > _reach(grid):
        raise InputError(
            f"A horizon of {_too_far(horizon, grid)}. Ask for fewer with ", Option("horizon"), "."
        )


def _too_far(horizon: int, grid: TimeGrid) -> str:
    limit = "a year" if grid.per_day == 1 else "two years" if grid.is_long else "13 weeks"
    return f"{horizon:,} {describe_step(grid.step_us)} steps is past the limit of {limit}"


def _reach(grid: TimeGrid) -> int:
    """The longest horizon, in steps."""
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
        adds_up=request.adds_up if request.adds_up or request.metric else None,
        finer=history.finer and _with_context(history.finer, request, site),
        covariates=request.covariates.get(history.hospital_id, {}),
        site=site,
    )


def _live_history(
    readings: HospitalSeries,
    grid: TimeGrid,
    request: ForecastRequest,
    first_number: int,
    ends_frozen: dict[str, str],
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
        ends_frozen[readings.hospital_id] = doubt
    return history

"""Forecast and backtest series that come as files or frames."""

import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from typing import Any

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.errors import CarecastWarning, InputError, Option
from carecast.forecasting.backtest import DEFAULT_MODELS, backtest_series
from carecast.forecasting.catalog import model_named, models_by_label
from carecast.forecasting.days import Calendar, SpecialDays
from carecast.forecasting.engine import DEFAULT_QUANTILES, Forecasts, Request, forecast_series
from carecast.forecasting.model import Model
from carecast.forecasting.resampling import counted_in_steps
from carecast.forecasting.scores import summary
from carecast.forecasting.series import split
from carecast.forecasting.steps import Grid, Unsuitable, describe_step, parse_step
from carecast.metrics import METRICS, Metric
from carecast.readers.series import SeriesReading, read_series
from carecast.spark.engines import use_engine
from carecast.tabular.options import ReadOptions
from carecast.times import HOUR_US, time_in_table, zone_of


def forecast(
    series: Table[Frame],
    horizon: int = 24,
    model: str | Model = "auto",
    quantiles: Sequence[float] = DEFAULT_QUANTILES,
    holidays: str | None = None,
    start: str | date | None = None,
    *,
    special_days: SpecialDays | None = None,
    threshold: float | None = None,
    step: str | None = None,
    metric: Metric | None = None,
    day_totals: bool = False,
    engine: str | None = None,
    master: str | None = None,
    **reading: Any,
) -> Frame:
    """Forecast `horizon` steps of each series, from the step that holds `start` or else after the table ends.

    Returns `hospital_id, time, mean`, a column for each quantile (0.2 is `q20`) and the `model` really used.
    `threshold` adds `chance_above`. With `day_totals`, each row is the sum over one local date. Readings from
    `start` on are not used. A series that cannot be forecast gives a warning and has no rows.

    `series` has `time`, `value` and perhaps `hospital_id`. `model` is "auto", "affinity", "neural", "dual-lstm",
    "seasonal-naive" or "weekly-mean". `holidays` is a region such as "CA-QC", and `special_days` are your own
    dates. `step`, such as "1d", overrides the readings' own. It needs `metric` unless the table shows it: "arrivals"
    are summed, and of "present", "waiting" or "wait_min" each step's latest reading is taken.
    `engine` and `master` are those of `use_engine`. `reading` are the options of every reader, such as `timezone`
    and `columns={"value": "Patients"}`.

    >>> from datetime import datetime
    >>> hours = pl.datetime_range(datetime(2025, 3, 1), datetime(2025, 3, 28, 23), "1h", eager=True)
    >>> arrivals = pl.DataFrame({"time": hours, "value": 5})
    >>> forecast(arrivals, horizon=2, step="1d", metric="arrivals")["q50"].to_list()
    [120.0, 120.0]
    """
    request = Request(horizon, quantiles, Calendar(holidays, special_days), threshold, parse_step(step))
    chosen = model_named(model)
    read = read_series(series, ReadOptions.parse(reading), _known(metric))
    warn_of(read.report)
    table, request = for_metric(read, request, day_totals)
    with use_engine(engine, master):
        forecasts = forecast_table(table, chosen, request, start)
    _warn(forecasts.warnings())
    return like(forecasts.day_totals() if day_totals else forecasts.frame(), series)


def backtest(
    series: Table[Frame],
    models: Sequence[str | Model] | Mapping[str, str | Model] = DEFAULT_MODELS,
    horizon: int = 24,
    holidays: str | None = None,
    *,
    origins: int = 28,
    every: int | None = None,
    special_days: SpecialDays | None = None,
    step: str | None = None,
    metric: Metric | None = None,
    details: bool = False,
    engine: str | None = None,
    master: str | None = None,
    **reading: Any,
) -> Frame:
    """Score each model on forecasts from `origins` past times, `every` steps apart. Returns a row a model.

    Its columns are `mae, rmse, pinball, coverage, bias, relative_error`, two rank correlations and `steps`.
    With `details`, it returns every scored step, with what was forecast and what happened. The other arguments
    are those of `forecast`.
    """
    request = Request(horizon, calendar=Calendar(holidays, special_days), step_us=parse_step(step))
    chosen = models_by_label(models)
    read = read_series(series, ReadOptions.parse(reading), _known(metric))
    warn_of(read.report)
    table, request = for_metric(read, request)
    with use_engine(engine, master):
        result = backtest_series(table, chosen, request, origins, every)
    _warn(result.notes)
    return like(result.rows if details else summary(result.rows), series)


def for_metric(
    read: SeriesReading, request: Request, day_totals: bool = False
) -> tuple[pl.DataFrame, Request]:
    """The table to forecast, and the request with what its metric implies. Asks for one that is needed."""
    table, step_us = read.frame.select("hospital_id", "time", "value"), request.step_us
    if read.metric is None:
        for own in split(table) if step_us else ():
            with suppress(Unsuitable):
                if (own_us := Grid.of(own.wall_us).step_us) != step_us:
                    raise InputError(
                        f"The readings are {describe_step(own_us)}, so another step depends on what they are. Pass ",
                        Option("metric", "arrivals"),
                        " to sum them, or ",
                        Option("metric", "present"),
                        ", waiting or wait_min to take each step's latest reading.",
                    )
        return table, request
    adds_up = METRICS[read.metric].adds_up
    if day_totals and not adds_up:
        raise InputError(
            f'Only arrivals add up to a total for the day, and these values are "{read.metric}".'
        )
    if read.arrivals is not None and step_us and step_us < HOUR_US:
        table = counted_in_steps(read.arrivals, table, step_us)
    return table, replace(request, adds_up=adds_up)


def forecast_table(
    table: pl.DataFrame, model: Model, request: Request, start: str | date | None
) -> Forecasts:
    """For a table that has been read. `start` without an offset is the table's local time."""
    first = None if start is None else time_in_table(start, zone_of(table["time"]))
    return forecast_series(table, model, request, first)


def _known(metric: Metric | None) -> Metric | None:
    if metric is not None and metric not in METRICS:
        raise InputError(f'There is no metric "{metric}". Choose from: {", ".join(METRICS)}.')
    return metric


def _warn(sentences: Sequence[str]) -> None:
    for sentence in sentences:
        warnings.warn(CarecastWarning(sentence), stacklevel=3)

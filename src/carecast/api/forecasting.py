"""Forecast and backtest series that come as files or frames."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.errors import CarecastWarning
from carecast.forecasting.backtest import DEFAULT_MODELS, backtest_series
from carecast.forecasting.catalog import model_named, models_by_label
from carecast.forecasting.days import Calendar, SpecialDays
from carecast.forecasting.engine import DEFAULT_QUANTILES, Forecasts, Request, forecast_series
from carecast.forecasting.model import Model
from carecast.forecasting.scores import summary
from carecast.forecasting.steps import parse_step
from carecast.readers.series import read_series
from carecast.spark.engines import use_engine
from carecast.tabular.options import ReadOptions
from carecast.times import time_in_table, zone_of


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
    dates. `step`, such as "15min", overrides the readings' own. `engine` and `master` are those of `use_engine`.
    `reading` are the options of every reader, such as `timezone` and `columns={"value": "Patients"}`.
    """
    request = Request(horizon, quantiles, Calendar(holidays, special_days), threshold, parse_step(step))
    chosen = model_named(model)
    read = read_series(series, ReadOptions.parse(reading))
    warn_of(read.report)
    with use_engine(engine, master):
        forecasts = forecast_table(read.frame, chosen, request, start)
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
    read = read_series(series, ReadOptions.parse(reading))
    warn_of(read.report)
    with use_engine(engine, master):
        result = backtest_series(read.frame, chosen, request, origins, every)
    _warn(result.notes)
    return like(result.rows if details else summary(result.rows), series)


def forecast_table(
    table: pl.DataFrame, model: Model, request: Request, start: str | date | None
) -> Forecasts:
    """For a table that has been read. `start` without an offset is the table's local time."""
    first = None if start is None else time_in_table(start, zone_of(table["time"]))
    return forecast_series(table, model, request, first)


def _warn(sentences: Sequence[str]) -> None:
    for sentence in sentences:
        warnings.warn(CarecastWarning(sentence), stacklevel=3)

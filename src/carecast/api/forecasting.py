"""Forecast and backtest series that come as files or frames."""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from carecast.api.frames import Frame, Table, like, warn_of, warn_of_each
from carecast.api.series_requests import calendar_of, forecast_table, prepare_request
from carecast.errors import InputError
from carecast.forecasting.backtest import DEFAULT_MODELS, backtest_series
from carecast.forecasting.catalog import model_named, models_by_label
from carecast.forecasting.model import Model
from carecast.forecasting.request import DEFAULT_QUANTILES, ForecastRequest
from carecast.forecasting.scores import summary
from carecast.forecasting.spans import SpecialDays, Uplifts
from carecast.forecasting.steps import parse_step
from carecast.metrics import METRICS, Metric
from carecast.readers.series import read_series
from carecast.readers.series_extras import Extras
from carecast.spark.engines import use_engine
from carecast.tabular.options import ReadOptions


def forecast(
    series: Table[Frame],
    horizon: int = 24,
    model: str | Model = "auto",
    quantiles: Sequence[float] = DEFAULT_QUANTILES,
    holidays: str | None = None,
    start: str | date | None = None,
    *,
    special_days: SpecialDays | Table[Any] | None = None,
    covariates: Sequence[str] = (),
    uplift: Uplifts | None = None,
    by: Sequence[str] = (),
    threshold: float | None = None,
    step: str | None = None,
    metric: Metric | None = None,
    day_totals: bool = False,
    effects: bool = False,
    engine: str | None = None,
    master: str | None = None,
    **reading: Any,
) -> Frame:
    """Forecast `horizon` steps of each series, from the step that holds `start` or else after the table ends.

    Returns `hospital_id, time, mean`, a column for each quantile (0.2 is `q20`) and the `model` really used.
    `threshold` adds `chance_above`. With `day_totals`, each row is the sum over one local date. Readings from
    `start` on are not used. A series that cannot be forecast gives a warning and has no rows.

    `series` has `time`, `value` and perhaps `hospital_id`. `model` is "auto", "affinity", "neural", "dual-lstm",
    "seasonal-naive" or "weekly-mean". `step`, such as "1d", "1w" or "1mo", overrides the readings' own. It needs
    `metric` unless the table shows it: "arrivals" are summed, and of "present", "waiting" or "wait_min" each step's
    latest reading is taken. `by` names columns such as "priority", or "hospital_id" alone, and adds the totals.

    `holidays` is a region such as "CA-QC". `special_days` are your own dates and ranges, or a table of them.
    `covariates` are columns of `series`, whose coming values are rows with no `value`. `uplift` states a change that
    has no history, as in "2025-07-01..=+15%". With `effects`, it returns what each of those does to the forecast.

    `engine` and `master` are those of `use_engine`. `reading` are the options of every reader, such as `timezone`
    and `columns={"value": "Patients"}`.

    >>> from datetime import datetime
    >>> import polars as pl
    >>> hours = pl.datetime_range(datetime(2025, 3, 1), datetime(2025, 3, 28, 23), "1h", eager=True)
    >>> arrivals = pl.DataFrame({"time": hours, "value": 5})
    >>> forecast(arrivals, horizon=2, step="1d", metric="arrivals")["q50"].to_list()
    [120.0, 120.0]
    """
    options = ReadOptions.parse(reading)
    calendar = calendar_of(holidays, special_days, options, uplift)
    request = ForecastRequest(horizon, quantiles, calendar, threshold, parse_step(step))
    chosen = model_named(model)
    read = read_series(series, options, _known(metric), Extras(covariates, by))
    table, request = prepare_request(read, request, day_totals)
    warn_of(read.report)
    with use_engine(engine, master):
        forecasts = forecast_table(table, read, chosen, request, start)
    warn_of_each(forecasts.warnings())
    if effects:
        return like(forecasts.effects(), series)
    return like(forecasts.day_totals() if day_totals else forecasts.frame(), series)


def backtest(
    series: Table[Frame],
    models: Sequence[str | Model] | Mapping[str, str | Model] = DEFAULT_MODELS,
    horizon: int = 24,
    holidays: str | None = None,
    *,
    origins: int = 28,
    every: int | None = None,
    special_days: SpecialDays | Table[Any] | None = None,
    covariates: Sequence[str] = (),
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
    options = ReadOptions.parse(reading)
    request = ForecastRequest(
        horizon, calendar=calendar_of(holidays, special_days, options), step_us=parse_step(step)
    )
    chosen = models_by_label(models)
    read = read_series(series, options, _known(metric), Extras(covariates))
    table, request = prepare_request(read, request)
    warn_of(read.report)
    with use_engine(engine, master):
        result = backtest_series(table, chosen, request, origins, every)
    warn_of_each(result.notes)
    return like(result.rows if details else summary(result.rows), series)


def _known(metric: Metric | None) -> Metric | None:
    if metric is not None and metric not in METRICS:
        raise InputError(f'There is no metric "{metric}". Choose from: {", ".join(METRICS)}.')
    return metric

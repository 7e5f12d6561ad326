"""carecast backtest"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import say, show_table
from carecast.cli.forecast_options import (
    MODELS,
    AffinityCloseness,
    AffinityDays,
    AffinityWeights,
    Covariates,
    Holidays,
    Horizon,
    MetricName,
    SeriesFiles,
    SpecialDayList,
    SpecialFile,
    StepName,
    chosen_models,
    read_calendar,
)
from carecast.cli.options import Engine, Master, Output
from carecast.cli.outputs import check_tables, say_written
from carecast.cli.reading import show_report, with_read_options
from carecast.files import check_output

if TYPE_CHECKING:
    from carecast.tabular.options import ReadOptions

app = typer.Typer()


@app.command()
@with_read_options(without=("datum",))
def backtest(
    series: SeriesFiles,
    options: "ReadOptions",
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="NAME", help=f"{MODELS}. Repeatable. [default: auto and the baselines]"
        ),
    ] = None,
    horizon: Horizon = 24,
    origins: Annotated[int, typer.Option(metavar="N", help="How many past times to forecast from.")] = 28,
    every: Annotated[
        int | None, typer.Option(metavar="STEPS", help="Between origins. By default they span up to a year.")
    ] = None,
    holidays: Holidays = None,
    special_days: SpecialDayList = None,
    special_file: SpecialFile = None,
    covariates: Covariates = None,
    step: StepName = None,
    metric: MetricName = None,
    output: Output = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a verdict, with plots of error and calibration."),
    ] = None,
    details: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every scored step.")] = None,
    days: AffinityDays = None,
    weights: AffinityWeights = None,
    closeness: AffinityCloseness = None,
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Find how far to trust a forecast, by forecasting the past.

    \b
    carecast backtest arrivals.csv --report backtest.html
    carecast backtest arrivals.csv --model auto --model affinity --origins 56 --every 157
    """
    from carecast.api.series_requests import prepare_request
    from carecast.forecasting.backtest import DEFAULT_MODELS, backtest_series
    from carecast.forecasting.request import ForecastRequest
    from carecast.forecasting.scores import summary
    from carecast.forecasting.steps import parse_step
    from carecast.readers.series import read_series
    from carecast.readers.series_extras import Extras
    from carecast.reports.backtest import score_table, verdict, write_backtest_report
    from carecast.reports.pages import PAGE_FORMATS
    from carecast.reports.tables import write_table
    from carecast.spark.engines import use_engine

    check_tables([output, details], [*series, special_file])
    check_output(report, endings=PAGE_FORMATS)
    calendar = read_calendar(holidays, special_days, special_file, options)
    request = ForecastRequest(horizon, calendar=calendar, step_us=parse_step(step))
    chosen = chosen_models(models or list(DEFAULT_MODELS), days=days, weights=weights, closeness=closeness)
    read = read_series(series, options, metric, Extras(covariates or ()))
    readings, request = prepare_request(read, request)
    show_report(read.report)
    with use_engine(engine, master):
        result = backtest_series(readings, chosen, request, origins, every)
    table = summary(result.rows)
    if output:
        write_table(table, output)
    if details:
        write_table(result.rows, details)
    if report:
        write_backtest_report(result, report)
    say(verdict(result) + "\n")
    show_table(*score_table(table))
    for sentence in result.notes:
        say(sentence)
    say_written(output, details, report)

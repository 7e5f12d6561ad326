"""The forecast and backtest commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carecast.cli.console import say, show_table, warn
from carecast.cli.options import Engine, Master, Output
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError
from carecast.files import check_output
from carecast.metrics import METRICS, Metric

if TYPE_CHECKING:
    from carecast.forecasting.engine import Forecasts
    from carecast.forecasting.model import Model
    from carecast.tabular.options import ReadOptions

app = typer.Typer()

_MODELS = "auto, affinity, neural, dual-lstm, seasonal-naive or weekly-mean"
_SHOWN_ROWS = 48

Sources = Annotated[
    list[str], typer.Argument(metavar="SERIES", help="Tables of time and value, and hospital_id.")
]
Horizon = Annotated[int, typer.Option(metavar="STEPS", help="Steps of the series to forecast.")]
Holidays = Annotated[
    str | None,
    typer.Option(metavar="CODE", help="Public holidays of a country or a part of one, such as CA-QC."),
]
SpecialDays = Annotated[
    list[str] | None,
    typer.Option(
        "--special-day",
        metavar="DATE[..DATE][=NAME]",
        help="A day or range of your own. Give past ones too, to learn from. Repeatable.",
    ),
]
SpecialFile = Annotated[
    Path | None, typer.Option("--special-days", metavar="FILE", help="A table of them: name, start and end.")
]
Covariates = Annotated[
    list[str] | None,
    typer.Option("--covariate", metavar="COLUMN", help="A column that may explain the values. Repeatable."),
]
Step = Annotated[
    str | None, typer.Option(metavar="15min|1h|1d|1w|1mo", help="The step, if not the readings' own.")
]
MetricName = Annotated[
    Metric | None, typer.Option(help="What the values are. With --step, arrivals are summed.")
]
Days = Annotated[int | None, typer.Option(metavar="N", help="affinity: how many earlier days. [default: 2]")]
Weights = Annotated[
    str | None, typer.Option(metavar="W,W,...", help="affinity: the days' weights, latest first.")
]
Closeness = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="affinity: squared, absolute (a weighted median) or gaussian (a mode)."
    ),
]


@app.command()
@with_read_options(without=("datum",))
def forecast(
    series: Sources,
    options: "ReadOptions",
    horizon: Horizon = 24,
    model: Annotated[str, typer.Option(metavar="NAME", help=f"{_MODELS}.")] = "auto",
    quantiles: Annotated[
        str, typer.Option(metavar="Q,Q,...", help="The quantiles to give, from 0.001 to 0.999.")
    ] = "0.1,0.5,0.9",
    holidays: Holidays = None,
    special_days: SpecialDays = None,
    special_file: SpecialFile = None,
    covariates: Covariates = None,
    uplift: Annotated[
        list[str] | None,
        typer.Option(metavar="DATE..[DATE]=+N%", help="A change that has no history. Repeatable."),
    ] = None,
    by: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Forecast each part, with totals that add up. Repeatable."),
    ] = None,
    start: Annotated[
        str | None,
        typer.Option(
            metavar="TIME",
            help="The first time to forecast. Readings from then on are not used. [default: the step after"
            " the table ends]",
        ),
    ] = None,
    threshold: Annotated[
        float | None, typer.Option(metavar="N", help="Add the chance of going over N.")
    ] = None,
    step: Step = None,
    metric: MetricName = None,
    output: Output = None,
    totals: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write each day's total, with quantiles.")
    ] = None,
    effects: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the effect of each name and covariate.")
    ] = None,
    plot: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Draw up to 12 series, with their 80% ranges: .png, .svg or .pdf."),
    ] = None,
    days: Days = None,
    weights: Weights = None,
    closeness: Closeness = None,
    k: Annotated[
        float | None, typer.Option("--k", metavar="K", help="affinity: the k of the k-core. [default: 0.9]")
    ] = None,
    networks: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="dual-lstm: reuse the networks in FILE, and save new ones to it. Delete it to train afresh.",
        ),
    ] = None,
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Forecast arrivals or crowding, with intervals.

    \b
    carecast forecast arrivals.csv --holidays GB-WLS --plot tomorrow.png
    carecast forecast arrivals.csv --step 1d --metric arrivals --horizon 14
    carecast forecast daily.csv --horizon 182 --special-days terms.csv --covariate flu
    carecast forecast visits.csv --step 1w --horizon 13 --by priority
    carecast forecast present.parquet --horizon 48 --threshold 60 -o forecast.csv
    carecast forecast arrivals.csv --model affinity --weights 3,2,1
    """
    from carecast.api.series_requests import calendar_of, for_metric, forecast_table
    from carecast.forecasting.engine import ForecastRequest
    from carecast.forecasting.steps import parse_step
    from carecast.readers.series import ONE_SERIES, read_series
    from carecast.readers.series_extras import Extras
    from carecast.reports.forecast_plot import write_forecast_plot
    from carecast.reports.plots import PLOT_FORMATS
    from carecast.reports.tables import check_writable, write_table
    from carecast.spark.engines import use_engine

    own_days = [*(special_days or ()), *filter(None, [special_file])]
    for path in (output, totals, effects):
        check_writable(path, *series, *map(str, filter(None, [special_file])))
    check_output(plot, endings=PLOT_FORMATS)
    levels = _numbers(quantiles, "--quantiles")
    calendar = calendar_of(holidays, own_days, options, uplift)
    request = ForecastRequest(horizon, levels, calendar, threshold, parse_step(step))
    chosen = _models([model], days=days, weights=weights, closeness=closeness, k=k)[model]
    if networks:
        from carecast.forecasting.dual_lstm import DualLSTM

        if model != DualLSTM.name:
            raise InputError("--networks is for --model dual-lstm.")
        chosen = saved = DualLSTM.load(networks) if networks.exists() else DualLSTM()
    read = read_series(series, options, metric, Extras(covariates or (), by or ()))
    readings, request = for_metric(read, request, day_totals=totals is not None)
    show_report(read.report)
    with use_engine(engine, master):
        forecasts = forecast_table(readings, read, chosen, request, start)
    if not forecasts.done:
        raise InputError(*[part for each in forecasts.warnings()[:5] for part in (" ", each)][1:])
    for sentence in forecasts.warnings():
        warn(sentence)
    if networks:
        saved.save(networks)
    for path, table in (
        (totals, forecasts.day_totals),
        (output, forecasts.frame),
        (effects, forecasts.effects),
    ):
        if path:
            write_table(table(), path)
    if plot:
        unnamed = read.frame["hospital_id"][0] == ONE_SERIES
        write_forecast_plot(
            forecasts, plot, read.report.columns.get("value", "Arrivals") if unnamed else None
        )
    _show_forecasts(forecasts, read.metric)
    _show_effects(forecasts)
    _say_written(output, totals, effects, plot, networks)


@app.command()
@with_read_options(without=("datum",))
def backtest(
    series: Sources,
    options: "ReadOptions",
    models: Annotated[
        list[str] | None,
        typer.Option(
            "--model", metavar="NAME", help=f"{_MODELS}. Repeatable. [default: auto and the baselines]"
        ),
    ] = None,
    horizon: Horizon = 24,
    origins: Annotated[int, typer.Option(metavar="N", help="How many past times to forecast from.")] = 28,
    every: Annotated[
        int | None, typer.Option(metavar="STEPS", help="Between origins. By default they span up to a year.")
    ] = None,
    holidays: Holidays = None,
    special_days: SpecialDays = None,
    special_file: SpecialFile = None,
    covariates: Covariates = None,
    step: Step = None,
    metric: MetricName = None,
    output: Output = None,
    report: Annotated[
        Path | None,
        typer.Option(metavar="FILE.html", help="Write a verdict, with plots of error and calibration."),
    ] = None,
    details: Annotated[Path | None, typer.Option(metavar="FILE", help="Write every scored step.")] = None,
    days: Days = None,
    weights: Weights = None,
    closeness: Closeness = None,
    engine: Engine = "local",
    master: Master = None,
) -> None:
    """Find how far to trust a forecast, by forecasting the past.

    \b
    carecast backtest arrivals.csv --report backtest.html
    carecast backtest arrivals.csv --model auto --model affinity --origins 56 --every 157
    """
    from carecast.api.series_requests import calendar_of, for_metric
    from carecast.forecasting.backtest import DEFAULT_MODELS, backtest_series
    from carecast.forecasting.engine import ForecastRequest
    from carecast.forecasting.scores import summary
    from carecast.forecasting.steps import parse_step
    from carecast.readers.series import read_series
    from carecast.readers.series_extras import Extras
    from carecast.reports.backtest import score_table, verdict, write_backtest_report
    from carecast.reports.pages import PAGE_FORMATS
    from carecast.reports.tables import check_writable, write_table
    from carecast.spark.engines import use_engine

    check_writable(output, *series)
    check_writable(details, *series)
    check_output(report, endings=PAGE_FORMATS)
    calendar = calendar_of(holidays, [*(special_days or ()), *filter(None, [special_file])], options)
    request = ForecastRequest(horizon, calendar=calendar, step_us=parse_step(step))
    chosen = _models(models or list(DEFAULT_MODELS), days=days, weights=weights, closeness=closeness)
    read = read_series(series, options, metric, Extras(covariates or ()))
    readings, request = for_metric(read, request)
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
    _say_written(output, details, report)


def _numbers(text: str, flag: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise InputError(f'{flag} takes numbers with commas between them, not "{text}".') from None


def _models(names: list[str], **affinity: Any) -> dict[str, "Model"]:
    from carecast.forecasting.catalog import model_named

    given = {name: value for name, value in affinity.items() if value is not None}
    if given and "affinity" not in names:
        raise InputError(f"--{next(iter(given))} is for --model affinity.")
    if "weights" in given:
        given["weights"] = _numbers(given["weights"], "--weights")
    return {name: model_named(name, **(given if name == "affinity" else {})) for name in names}


def _show_forecasts(forecasts: "Forecasts", metric: Metric | None) -> None:
    """One series step by step, or several by their busiest step."""
    import polars as pl

    from carecast.forecasting.steps import describe_step
    from carecast.times import DAY_US

    frame = forecasts.frame()
    steps = " and ".join(sorted({describe_step(job.history.grid.step_us) for job, _ in forecasts.done}))
    used = " and ".join(frame["model"].unique(maintain_order=True))
    say(f"{forecasts.request.horizon:,} {steps} steps of {len(forecasts.done):,} series, by {used}.")
    if metric and forecasts.request.step_us:
        say(f"Each is the step's {'total' if forecasts.request.adds_up else 'latest reading'}.")
    if all(job.history.per_day <= 1 and not job.history.grid.offset_us % DAY_US for job, _ in forecasts.done):
        frame = frame.with_columns(pl.col("time").dt.date())
    if forecasts.labels is not None:
        say("The first step of each:")
        shown = frame.unique(forecasts.labels.columns[1:], keep="first", maintain_order=True)
    elif len(forecasts.done) > 1:
        say("The busiest step of each:")
        shown = frame.sort("mean", descending=True, nulls_last=True, maintain_order=True)
        shown = shown.unique("hospital_id", keep="first", maintain_order=True)
    else:
        shown = frame.drop("hospital_id")
    shares = pl.selectors.by_name("chance_above", "affinity_degree", require_all=False)
    shown = shown.with_columns((shares * 100).round().cast(pl.Int64).cast(pl.String) + "%").drop("model")
    show_table(shown.columns, shown.head(_SHOWN_ROWS).iter_rows())
    if shown.height > _SHOWN_ROWS:
        say(f"... and {shown.height - _SHOWN_ROWS:,} more. -o FILE writes them all.")
    may_add_up = metric is None or METRICS[metric].adds_up
    if may_add_up and len(forecasts.done) == 1 and forecasts.done[0][0].history.per_day > 1:
        say("\nTotal by day:" if metric else "\nTotal by day, if these are arrivals:")
        totals = forecasts.day_totals().drop("hospital_id", "model")
        show_table(totals.columns, totals.iter_rows())


def _show_effects(forecasts: "Forecasts") -> None:
    effects = forecasts.effects().drop_nulls("change")
    if effects.is_empty():
        return
    series = effects.columns[: effects.columns.index("name")] if len(forecasts.done) > 1 else []
    rows = []
    for each in effects.head(_SHOWN_ROWS).iter_rows(named=True):
        used = _percent(each["change"]) + (" for each 1 more" if each["kind"] == "covariate" else "")
        if each["kind"] == "stated":
            shown = "as you stated it"
        else:
            shown = f"{_percent(each['low'])} to {_percent(each['high'])}"
            shown += ": no clear effect" * (each["low"] <= 0 <= each["high"])
        rows.append([*(each[name] for name in series), each["name"], used, shown, each["steps_ahead"]])
    say("\nEffects, beyond what the season and trend explain:")
    show_table([*series, "name", "in the forecast", "the history shows (80%)", "steps ahead"], rows)
    if effects.height > _SHOWN_ROWS:
        say(f"... and {effects.height - _SHOWN_ROWS:,} more. --effects FILE writes them all.")


def _percent(share: float) -> str:
    """A covariate in small units has a small effect for each of them."""
    return f"{share:+.0%}" if abs(share) >= 0.1 else f"{share * 100:+.2g}%" if abs(share) > 1e-6 else "0%"


def _say_written(*paths: Path | None) -> None:
    for path in filter(None, paths):
        say(f"Wrote {path}")

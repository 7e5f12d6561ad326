"""carecast forecast"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from carecast.cli.console import say, show_table, warn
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
from carecast.cli.options import Engine, Master, Output, numbers
from carecast.cli.outputs import check_tables, say_written
from carecast.cli.reading import show_report, with_read_options
from carecast.errors import InputError, joined
from carecast.files import check_output
from carecast.metrics import METRICS, Metric

if TYPE_CHECKING:
    from carecast.forecasting.results import Forecasts
    from carecast.tabular.options import ReadOptions

app = typer.Typer()

_SHOWN_ROWS = 48


@app.command()
@with_read_options(without=("datum",))
def forecast(
    series: SeriesFiles,
    options: "ReadOptions",
    horizon: Horizon = 24,
    model: Annotated[str, typer.Option(metavar="NAME", help=f"{MODELS}.")] = "auto",
    quantiles: Annotated[
        str, typer.Option(metavar="Q,Q,...", help="The quantiles to give, from 0.001 to 0.999.")
    ] = "0.1,0.5,0.9",
    holidays: Holidays = None,
    special_days: SpecialDayList = None,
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
    step: StepName = None,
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
    days: AffinityDays = None,
    weights: AffinityWeights = None,
    closeness: AffinityCloseness = None,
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
    from carecast.api.series_requests import forecast_table, prepare_request
    from carecast.forecasting.request import ForecastRequest
    from carecast.forecasting.steps import parse_step
    from carecast.readers.series import ONE_SERIES, read_series
    from carecast.readers.series_extras import Extras
    from carecast.reports.forecast_plot import write_forecast_plot
    from carecast.reports.plots import PLOT_FORMATS
    from carecast.reports.tables import write_table
    from carecast.spark.engines import use_engine

    check_tables([output, totals, effects], [*series, special_file])
    check_output(plot, endings=PLOT_FORMATS)
    levels = numbers(quantiles, "--quantiles")
    calendar = read_calendar(holidays, special_days, special_file, options, uplift)
    request = ForecastRequest(horizon, levels, calendar, threshold, parse_step(step))
    chosen = chosen_models([model], days=days, weights=weights, closeness=closeness, k=k)[model]
    if networks:
        from carecast.forecasting.dual_lstm import DualLSTM

        if model != DualLSTM.name:
            raise InputError("--networks is for --model dual-lstm.")
        chosen = saved = DualLSTM.load(networks) if networks.exists() else DualLSTM()
    read = read_series(series, options, metric, Extras(covariates or (), by or ()))
    readings, request = prepare_request(read, request, day_totals=totals is not None)
    show_report(read.report)
    with use_engine(engine, master):
        forecasts = forecast_table(readings, read, chosen, request, start)
    if not forecasts.done:
        raise InputError(joined(forecasts.warnings()[:5]))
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
    say_written(output, totals, effects, plot, networks)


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

"""Options that forecast, backtest and staff share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from carecast.cli.options import numbers
from carecast.errors import InputError
from carecast.metrics import Metric

if TYPE_CHECKING:
    from carecast.forecasting.days import Calendar
    from carecast.forecasting.model import Model
    from carecast.tabular.options import ReadOptions

MODELS = "auto, affinity, neural, dual-lstm, seasonal-naive or weekly-mean"
SeriesFiles = Annotated[
    list[str], typer.Argument(metavar="SERIES", help="Tables of time and value, and hospital_id.")
]
Horizon = Annotated[int, typer.Option(metavar="STEPS", help="Steps of the series to forecast.")]
Holidays = Annotated[
    str | None,
    typer.Option(metavar="CODE", help="Public holidays of a country or a part of one, such as CA-QC."),
]
SpecialDayList = Annotated[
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
StepName = Annotated[
    str | None, typer.Option(metavar="15min|1h|1d|1w|1mo", help="The step, if not the readings' own.")
]
MetricName = Annotated[
    Metric | None, typer.Option(help="What the values are. With --step, arrivals are summed.")
]
AffinityDays = Annotated[
    int | None, typer.Option(metavar="N", help="affinity: how many earlier days. [default: 2]")
]
AffinityWeights = Annotated[
    str | None, typer.Option(metavar="W,W,...", help="affinity: the days' weights, latest first.")
]
AffinityCloseness = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="affinity: squared, absolute (a weighted median) or gaussian (a mode)."
    ),
]


def read_calendar(
    holidays: str | None,
    special_days: list[str] | None,
    special_file: Path | None,
    options: "ReadOptions",
    uplift: list[str] | None = None,
) -> "Calendar":
    from carecast.api.series_requests import calendar_of

    return calendar_of(holidays, [*(special_days or ()), *filter(None, [special_file])], options, uplift)


def chosen_models(names: list[str], **affinity: Any) -> dict[str, "Model"]:
    from carecast.forecasting.catalog import model_named

    given = {name: value for name, value in affinity.items() if value is not None}
    if given and "affinity" not in names:
        raise InputError(f"--{next(iter(given))} is for --model affinity.")
    if "weights" in given:
        given["weights"] = numbers(given["weights"], "--weights")
    return {name: model_named(name, **(given if name == "affinity" else {})) for name in names}

"""From a table that has been read and the user's options, to what the forecasters are asked."""

import re
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from os import PathLike
from typing import Any

import numpy as np
import polars as pl

from carecast.errors import InputError, Option, Private, joined, some_of
from carecast.forecasting.days import Calendar
from carecast.forecasting.engine import forecast_series
from carecast.forecasting.model import Model
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.resampling import counted_in_steps
from carecast.forecasting.results import Forecasts
from carecast.forecasting.series import split
from carecast.forecasting.spans import Uplifts
from carecast.forecasting.steps import Covariate, TimeGrid, Unsuitable, describe_step
from carecast.metrics import METRICS
from carecast.readers.series import ParsedSeries
from carecast.tables import PART_MARK
from carecast.tabular.options import ReadOptions
from carecast.times import HOUR_US, time_in_table, wall_clock_us, zone_of


def calendar_of(
    holidays: str | None, special_days: Any, options: ReadOptions, uplift: Uplifts | None = None
) -> Calendar:
    """`special_days` are as `Calendar` takes them, and any of them may be a table: a file or a frame."""
    given = special_days if isinstance(special_days, list | tuple) else [special_days]
    if any(map(_is_table, given)):
        from carecast.readers.special_days import read_special_days

        special_days = [
            entry
            for each in given
            for entry in (read_special_days(each, options) if _is_table(each) else [each])
        ]
    return Calendar(holidays, special_days, uplift)


def _is_table(given: object) -> bool:
    if isinstance(given, str):
        return "=" not in given and re.search(r"\.[A-Za-z]\w*$", given) is not None
    return isinstance(given, PathLike) or hasattr(given, "columns")


def prepare_request(
    read: ParsedSeries, request: ForecastRequest, day_totals: bool = False
) -> tuple[pl.DataFrame, ForecastRequest]:
    """The table to forecast, and the request with what the table implies. Asks for a metric that is needed."""
    table, step_us = read.frame.select("hospital_id", "time", "value"), request.step_us
    request = replace(request, metric=read.metric, covariates=_covariates(read))
    if named := {span.hospital_id for span in request.calendar.spans if span.hospital_id}:
        unknown = sorted(named - {id_.partition(PART_MARK)[0] for id_ in table["hospital_id"].unique()})
        if unknown:
            read.report.note(
                "Some special days can have no effect: the series has no hospital ",
                Private(some_of([f'"{id_}"' for id_ in unknown]), "of their id"),
                ".",
            )
    if read.parts and read.arrivals is None:
        table = _with_omitted_zeros(table, read)
    if read.metric is None:
        for own in split(table) if step_us else ():
            with suppress(Unsuitable):
                if (own_us := TimeGrid.of(own.wall_us).step_us) != step_us:
                    raise InputError(
                        f"The readings are {describe_step(own_us)}, so another step depends on what they are. Pass ",
                        Option("metric", "arrivals"),
                        " to sum them, or ",
                        Option("metric", "present"),
                        ", waiting or wait_min to take each step's latest reading.",
                    )
        return table, request
    if day_totals and not request.adds_up:
        raise InputError(
            f'Only arrivals add up to a total for the day, and these values are "{read.metric}".'
        )
    if read.arrivals is not None and step_us and step_us < HOUR_US:
        table = counted_in_steps(read.arrivals, table, step_us)
    return table, request


def _covariates(read: ParsedSeries) -> dict[str, dict[str, Covariate]]:
    """For every series, each covariate. A wide table's are those of all its series."""
    if read.covariates is None:
        return {}
    rows = read.covariates.with_columns(time=wall_clock_us(read.covariates["time"]))
    names = read.extras.covariates
    found = {
        key: Covariate(part["time"].to_numpy(), part["value"].to_numpy())
        for key, part in rows.partition_by("hospital_id", "name", as_dict=True).items()
    }
    none, shared = Covariate(np.empty(0, np.int64), np.empty(0)), rows["hospital_id"].first()
    return {
        id_: {name: found.get((shared if read.report.shape == "wide" else id_, name), none) for name in names}
        for id_ in read.frame["hospital_id"].unique()
    }


def _with_omitted_zeros(table: pl.DataFrame, read: ParsedSeries) -> pl.DataFrame:
    """A count by group has no row for a group with nobody in it. Such a table has ones, and not one zero."""
    if table["value"].min() != 1:
        return table
    site = pl.col("hospital_id").str.split(PART_MARK).list.first().alias("site")
    rare = table.filter(pl.col("value") <= 2).select("hospital_id", site).unique()
    absent = rare.join(table.select(site, "time").unique(), "site").join(
        table, ["hospital_id", "time"], "anti"
    )
    if absent.height:
        read.report.note(
            f"The table has no zeros, and {absent.height:,} times a small part has no row where its hospital has "
            "others. Those were taken as zero."
        )
    return pl.concat([table, absent.select("hospital_id", "time", value=0.0)]).sort("hospital_id", "time")


def forecast_table(
    table: pl.DataFrame, read: ParsedSeries, model: Model, request: ForecastRequest, start: str | date | None
) -> Forecasts:
    """For the table and request of `prepare_request`. `start` without an offset is the table's local time."""
    first = None if start is None else time_in_table(start, zone_of(table["time"]))
    if not model.learns_effects and any(span.uplift is not None for span in request.calendar.spans):
        raise InputError(f"{model.name} cannot take an uplift. Pass ", Option("model", "auto"), ".")
    made = (
        _with_totals(table, read, model, request, first)
        if read.extras.by
        else forecast_series(table, model, request, first)
    )
    if request.covariates and not made.done:
        raise InputError(joined(made.warnings()[:5]))
    return made


def _with_totals(
    table: pl.DataFrame, read: ParsedSeries, model: Model, request: ForecastRequest, first: datetime | None
) -> Forecasts:
    from carecast.forecasting.totals import forecast_with_totals

    if read.metric and not METRICS[read.metric].counts_people:
        raise InputError("Waits do not add up to a total. Leave out ", Option("by"), ".")
    if taken := {"time", "date", "steps", "mean", "model", "name", "kind", "change"} & {*read.parts}:
        raise InputError(
            f'The forecast has a column "{min(taken)}" of its own. Rename the one in ', Option("by"), "."
        )
    labels = {id_: tuple(id_.rsplit(PART_MARK, len(read.parts))) for id_ in table["hospital_id"].unique()}
    return forecast_with_totals(table, labels, read.parts, model, request, first)

"""The forecasts of a table's series, and the tables that users get of them."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.errors import InputError, Message, Private
from carecast.forecasting.distribution import LEVELS, Distribution, Effect, chance_above, quantile_column
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.steps import (
    History,
)
from carecast.times import time_type


@dataclass(frozen=True)
class Job:
    """One series, ready for a model."""

    history: History
    times: pl.Series
    """The steps to forecast."""
    leads: Ints
    """Each one's row in the model's distribution."""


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
            Message(series_name(name), " has no forecast: ", why, ".") for name, why in self.skipped.items()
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


def series_name(hospital_id: str) -> Private:
    return Private(f'"{hospital_id}"', "A series")

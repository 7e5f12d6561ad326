"""The series, origins and scores of each comparison. Nothing here calls carecast, so it scores all alike."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

DECILES = np.arange(1, 10) / 10
HOUR = np.timedelta64(1, "h")


@dataclass(frozen=True)
class Hourly:
    """A value for each hour of the local clock, NaN where there was no reading."""

    name: str
    first: np.datetime64
    values: np.ndarray

    def frame(self, start: int = 0, end: int | None = None) -> pl.DataFrame:
        times = self.first + np.arange(len(self.values))[start:end] * HOUR
        table = {"hospital_id": self.name, "time": times, "value": self.values[start:end]}
        return pl.DataFrame(table).drop_nans("value")


@dataclass(frozen=True)
class Protocol:
    name: str
    series: list[Hourly]
    origins: np.ndarray
    """The position of each forecast's first hour."""
    horizon: int = 24
    levels: tuple[float, ...] = tuple(DECILES)
    holidays: str | None = None

    def actual(self) -> np.ndarray:
        """By series, origin and lead, as are forecasts, which add an axis of quantiles."""
        return np.array([one.values[self.origins[:, None] + np.arange(self.horizon)] for one in self.series])

    def score(self, quantiles: np.ndarray) -> dict[str, float]:
        return score(self.actual(), quantiles, np.array(self.levels))


def score(actual: np.ndarray, quantiles: np.ndarray, levels: np.ndarray) -> dict[str, float]:
    """MAE of the median, pinball loss over the levels, and coverage of the 10% to 90% interval."""
    seen = ~np.isnan(actual + quantiles[..., 0])
    errors = actual[seen][:, None] - quantiles[seen]
    low, median, high = (errors[:, np.abs(levels - level).argmin()] for level in (0.1, 0.5, 0.9))
    return {
        "mae": np.abs(median).mean(),
        "pinball": np.maximum(levels * errors, (levels - 1) * errors).mean(),
        "coverage": np.mean((low >= 0) & (high <= 0)),
    }


def cardiff_series(data: Path) -> Hourly:
    """The stamps end in Z but are clock time, with 24 on every day."""
    table = pl.read_csv(data / "cardiff" / "arrivals.csv")
    first = np.datetime64(table["arrival_1h"][0].removesuffix("Z"), "us")
    return Hourly("cardiff", first, table["n_attendance"].to_numpy().astype(float))


def quebec_series(data: Path, column: str = "present", share_read: float = 0.8) -> list[Hourly]:
    """The departments with readings in that share of hours, from the largest mean down."""
    table = pl.read_parquet(data / "quebec" / "hourly.parquet")
    times = table["time"].to_numpy()
    first, hours = times.min(), (times.max() - times.min()) // HOUR + 1
    found = []
    for (name,), part in table.partition_by("hospital_id", as_dict=True).items():
        values = np.full(hours, np.nan)
        values[(part["time"].to_numpy() - first) // HOUR] = part[column].to_numpy()
        if np.mean(~np.isnan(values)) >= share_read:
            found.append(Hourly(name, first, values))
    return sorted(found, key=lambda one: -np.nanmean(one.values))


def last_origins(series: Hourly, count: int, apart: int, horizon: int = 24) -> np.ndarray:
    return len(series.values) - horizon - apart * np.arange(count)[::-1]


def cardiff(data: Path) -> Protocol:
    series = cardiff_series(data)
    return Protocol("cardiff", [series], last_origins(series, 56, 157), holidays="GB-WLS")


def quebec(data: Path) -> Protocol:
    series = quebec_series(data)[::6]
    return Protocol("quebec", series, last_origins(series[0], 28, 313), holidays="CA-QC")


def cardiff_published(data: Path) -> Protocol:
    """Rostami-Tabar, Browell and Svetunkov (2023): every 12 hours from March 2018, 48 hours ahead."""
    series = cardiff_series(data)
    first = (np.datetime64("2018-03-01") - series.first) // HOUR
    origins = np.arange(first, len(series.values) - 47, 12)
    return Protocol("cardiff-published", [series], origins, 48, tuple(np.arange(1, 20) / 20), "GB-WLS")

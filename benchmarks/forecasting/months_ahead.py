"""Days half a year ahead beside Prophet, and weeks and months beside statsforecast's AutoETS.

The peers' forecasts are kept in the cache folder. They may be run first from an environment of their own:

    python -m benchmarks.forecasting.months_ahead DATA CACHE
"""

import logging
import os
import sys
import time
import warnings
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.forecasting import protocols
from benchmarks.forecasting.protocols import DECILES, Hourly

SEASONS = {"1w": 52, "1mo": 12}


@dataclass(frozen=True)
class Task:
    name: str
    step: str
    series: list[pl.DataFrame]
    horizon: int
    origins: int
    apart: int
    holidays: str | None = None

    def cases(self):
        """What was known, and what came. The last origin is one horizon before the end."""
        for table in self.series:
            for origin in table.height - self.horizon - self.apart * np.arange(self.origins)[::-1]:
                yield table[: int(origin)], table["value"][int(origin) :][: self.horizon].to_numpy()


def sums(series: Hourly, step: str) -> pl.DataFrame:
    """Over whole periods. Missing hours are interpolated, since AutoETS takes no gaps."""
    hours = series.frame().upsample("time", every="1h").select("time", pl.col("value").interpolate())
    table = hours.group_by_dynamic("time", every=step).agg(pl.col("value").sum().round(), pl.len())
    length = (pl.col("time").dt.offset_by(step) - pl.col("time")).dt.total_hours()
    return table.filter(pl.col("len") == length).drop("len")


def tasks(data: Path) -> list[Task]:
    cardiff, quebec = protocols.cardiff_series(data), protocols.quebec(data).series
    return [
        Task("Cardiff, 182 days", "1d", [sums(cardiff, "1d")], 182, 12, 59, "GB-WLS"),
        Task("Cardiff, 26 weeks", "1w", [sums(cardiff, "1w")], 26, 12, 8),
        Task("Cardiff, 12 months", "1mo", [sums(cardiff, "1mo")], 12, 12, 1),
        Task("Quebec, 13 weeks", "1w", [sums(each, "1w") for each in quebec], 13, 6, 7),
        Task("Quebec, 3 months", "1mo", [sums(each, "1mo") for each in quebec], 3, 6, 2),
    ]


def prophet(task: Task, known: pl.DataFrame) -> np.ndarray:
    import holidays
    import pandas as pd
    from prophet import Prophet

    logging.getLogger("cmdstanpy").disabled = True
    country, part = task.holidays.split("-")
    years = range(known["time"][0].year, known["time"][-1].year + 2)
    days = holidays.country_holidays(country, subdiv=part, years=years)
    model = Prophet(holidays=pd.DataFrame({"ds": pd.to_datetime(list(days)), "holiday": list(days.values())}))
    model.fit(known.rename({"time": "ds", "value": "y"}).to_pandas())
    np.random.seed(0)  # noqa: NPY002 (Prophet draws from the global generator)
    draws = model.predictive_samples(model.make_future_dataframe(task.horizon, include_history=False))
    return np.quantile(draws["yhat"], DECILES, axis=1).T


def auto_ets(task: Task, known: pl.DataFrame) -> np.ndarray:
    from statsforecast.models import AutoETS

    model = AutoETS(season_length=SEASONS[task.step])
    found = model.forecast(known["value"].to_numpy(), task.horizon, level=[20, 40, 60, 80])
    names = ["lo-80", "lo-60", "lo-40", "lo-20", "mean", "hi-20", "hi-40", "hi-60", "hi-80"]
    return np.column_stack([found[name] for name in names])


def ours(task: Task, known: pl.DataFrame) -> np.ndarray:
    import carecast

    found = carecast.forecast(known, task.horizon, quantiles=tuple(DECILES), holidays=task.holidays)
    return found.select(pl.col("^q.*$")).to_numpy()


def _cpu_s() -> float:
    """Prophet fits in a child process."""
    return time.process_time() + os.times().children_user + os.times().children_system


def run(forecaster, task: Task) -> tuple[np.ndarray, float]:
    """Deciles by case and lead, and the median CPU seconds of a forecast."""
    rows, spent = [], []
    for known, _ in task.cases():
        started = _cpu_s()
        with warnings.catch_warnings(action="ignore"):
            rows.append(forecaster(task, known))
        spent.append(_cpu_s() - started)
    return np.array(rows), float(np.median(spent))


def peer(task: Task, cache: Path) -> tuple[str, np.ndarray, float]:
    name, forecaster = ("Prophet", prophet) if task.step == "1d" else ("AutoETS", auto_ets)
    if not (path := cache / f"{name} {task.name}.npz").exists():
        quantiles, seconds = run(forecaster, task)
        cache.mkdir(parents=True, exist_ok=True)
        np.savez(path, quantiles=quantiles, seconds=seconds)
    with np.load(path) as saved:
        return name, saved["quantiles"], float(saved["seconds"])


def cells(task: Task, quantiles: np.ndarray, seconds: float) -> str:
    score = protocols.score(np.array([came for _, came in task.cases()]), quantiles, DECILES)
    return f"{score['mae']:.1f}, {score['pinball']:.2f}, {score['coverage']:.1%}, {seconds * 1000:.0f} ms"


def months_ahead(data: Path, cache: Path) -> None:
    from benchmarks.timing import print_table

    rows = []
    for task in tasks(data):
        name, *theirs = peer(task, cache)
        rows.append([task.name, name, cells(task, *theirs), cells(task, *run(ours, task))])
    print_table(["Series and horizon", "Peer", "Its MAE, pinball, coverage, CPU", "auto's"], rows)


if __name__ == "__main__":
    for each in tasks(Path(sys.argv[1])):
        print(each.name, cells(each, *peer(each, Path(sys.argv[2]))[1:]), flush=True)

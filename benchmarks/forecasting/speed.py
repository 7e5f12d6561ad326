"""What a forecast costs, beside MSTL in the same run."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import polars as pl
from threadpoolctl import threadpool_limits

import carecast
from benchmarks.forecasting import peers, protocols
from benchmarks.timing import print_table
from carecast.forecasting.auto import Auto
from carecast.forecasting.engine import plan, run
from carecast.forecasting.request import ForecastRequest
from carecast.forecasting.series import split


def _cpu_clock() -> float:
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _cpu_seconds(work, rounds: int) -> float:
    best = float("inf")
    for _ in range(rounds):
        started = _cpu_clock()
        work()
        best = min(best, _cpu_clock() - started)
    return best


def speed(data: Path, cache: Path) -> None:
    departments = protocols.quebec_series(data)
    rows = []
    for name, series in (("Cardiff", protocols.cardiff_series(data)), ("Quebec, largest", departments[0])):
        table, hours = series.frame(), len(series.values)
        with threadpool_limits(1):
            theirs = _cpu_seconds(lambda: peers.mstl(series, hours, 24), 4)  # noqa: B023
        ours = _cpu_seconds(lambda: carecast.forecast(table), 30)  # noqa: B023
        rows.append(
            [name, f"{hours:,}", f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.0f} ms", f"1/{theirs / ours:.0f}"]
        )
    print_table(["CPU time", "Hours", "carecast.forecast, all of them", "MSTL, 12 weeks", "Ratio"], rows)


def throughput(data: Path, cache: Path) -> None:
    departments = protocols.quebec_series(data)
    table = pl.concat(series.frame() for series in departments)
    planned = plan(split(table), ForecastRequest(), None, None)
    with tempfile.TemporaryDirectory() as folder:
        small, large = Path(folder, "small.csv"), Path(folder, "large.parquet")
        departments[0].frame(0, 28 * 24).write_csv(small)
        table.write_parquet(large)

        def command(*words: str | Path) -> None:
            subprocess.run([sys.executable, "-m", "carecast", *words], check=True, capture_output=True)

        backtest = ("backtest", large, "--model", "auto", "--origins", "5")
        entrants = {
            f"Python, {len(departments)} series of two years": lambda: carecast.forecast(table),
            "The models alone": lambda: run(planned, Auto(), ForecastRequest()),
            "Command, the same series from Parquet": lambda: command("forecast", large),
            "Command, a backtest of them from five origins": lambda: command(*backtest),
            "Command, four weeks of one series from CSV": lambda: command("forecast", small),
        }
        print_table(
            ["CPU time", "Seconds"], [(name, _cpu_seconds(work, 2)) for name, work in entrants.items()]
        )

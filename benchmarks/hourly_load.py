"""The paper's hourly load: 20 GB of CSV through `count` and `ingest pings`, with their time and peak memory.

Run `write` once to make the files, then `time`. `steady` is an hour's ingest into a workspace that is full.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table
from benchmarks.workspaces import new_workspace

ROWS_A_PART = 10_000_000


def write_load(data: Path, folder: Path, gigabytes: float, hours: int) -> None:
    from benchmarks import ping_load
    from carecast.reports.geojson import write_hospitals

    hospitals, written, part = ping_load.campuses(data), 0, 0
    write_hospitals(hospitals, folder / "hospitals.geojson")
    while written < gigabytes * 1e9:
        path = folder / f"pings-{part}.csv"
        ping_load.pings(hospitals, ROWS_A_PART, ping_load.START_S, hours * 3600, seed=part).write_csv(path)
        written, part = written + path.stat().st_size, part + 1


def time_load(folder: Path) -> None:
    parts = list(folder.glob("pings-*.csv"))
    print(f"{sum(path.stat().st_size for path in parts) / 1e9:.1f} GB, {len(parts) * ROWS_A_PART:,} pings\n")
    started = time.perf_counter()
    for path in parts:
        with path.open("rb") as file:
            while file.read(1 << 22):
                pass
    rows = [["Just reading the bytes", time.perf_counter() - started, ""]]

    carecast = [sys.executable, "-m", "carecast"]
    where = ["--hospitals", folder / "hospitals.geojson", "--timezone", "UTC"]
    with TemporaryDirectory() as workspace:
        subprocess.run([*carecast, "init", workspace, *where], check=True, capture_output=True)
        for name, options in (("count", where), ("ingest pings", ["-w", workspace])):
            started = time.perf_counter()
            process = subprocess.Popen(
                [*carecast, *name.split(), *parts, *options], stdout=subprocess.DEVNULL
            )
            _, failed, usage = os.wait4(process.pid, 0)
            if failed:
                sys.exit(f"carecast {name} failed")
            rows.append([f"`carecast {name}`", time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9])
    print_table(["", "Seconds", "Peak memory, GB"], rows)


def steady_load(data: Path, folder: Path, on_campus: int, days: int = 16) -> None:
    """Only pings on a campus are made. The others cost the same in any workspace, which `time` measures."""
    import polars as pl

    from benchmarks import ping_load
    from carecast.settings import Region

    hospitals, now = ping_load.campuses(data), datetime.now(UTC)
    first = ping_load.pings(hospitals, 24 * on_campus, ping_load.START_S, 86_400, seed=0, hits=1)

    def day(number: int) -> pl.DataFrame:
        return first.with_columns(pl.col("uid") + str(number), pl.col("timestamp") + number * 86_400)

    workspace = new_workspace(folder, hospitals, [Region(timezone="UTC")])
    last = day(days).with_columns(hour=pl.col("timestamp") // 3600 % 24)
    for batch in [
        *(pl.concat(map(day, range(n, n + 4))) for n in range(0, days, 4)),
        last.filter(pl.col("hour") < 12),
    ]:
        workspace.ingest("pings", batch, now=now, warn=False)
    size_mb = sum(path.stat().st_size for path in folder.iterdir()) / 1e6
    print(f"{on_campus:,} pings an hour on a campus, for {days} days: the workspace is {size_mb:,.0f} MB\n")

    # A process of its own, so that its peak memory is not the filling's.
    batches = {f"{hour}:00": last.filter(hour=hour) for hour in (12, 13, 14)}
    batches["15:00, with pings two days late"] = pl.concat(
        [last.filter(hour=15).drop("hour"), day(days - 2).tail(100).with_columns(pl.col("uid") + "late")]
    )
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        rows = [
            [name, len(batch), *pool.submit(_ingest, folder, batch).result()]
            for name, batch in batches.items()
        ]
    print_table(["Hour", "Pings", "CPU seconds", "Peak memory so far, GB"], rows)


def _ingest(folder: Path, batch: object) -> tuple[float, float]:
    from carecast.workspace import Workspace

    started = time.process_time()
    Workspace(folder).ingest("pings", batch, now=datetime.now(UTC), warn=False)
    peak_kb = re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]
    return time.process_time() - started, int(peak_kb) * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["write", "time", "steady"])
    parser.add_argument("folder", type=Path, help="where the files or the workspace go")
    parser.add_argument(
        "--data", type=Path, help="for `write` and `steady`: the folder that holds manila/hospitals.geojson"
    )
    parser.add_argument("--gigabytes", type=float, default=20)
    parser.add_argument("--hours", type=int, default=2, help="the time that the pings span")
    parser.add_argument("--on-campus", type=int, default=20_000, help="for `steady`: pings an hour")
    arguments = parser.parse_args()
    if arguments.step == "write":
        write_load(arguments.data, arguments.folder, arguments.gigabytes, arguments.hours)
    elif arguments.step == "steady":
        steady_load(arguments.data, arguments.folder, arguments.on_campus)
    else:
        time_load(arguments.folder)


if __name__ == "__main__":
    main()

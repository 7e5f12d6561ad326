"""The paper's hourly load: 20 GB of CSV through `count` and `ingest pings`, with their time and peak memory.

Run `write` once to make the files, then `time`. `steady` is an hour's ingest into a workspace that is full.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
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


def steady_load(data: Path, folder: Path, on_campus: int, peak: int) -> None:
    """Only pings on a campus are made. The others cost the same in any workspace, which `time` measures.

    The workspaces that it fills stay in `folder`, and a second run times them again.
    """
    import polars as pl

    from benchmarks import ping_load
    from carecast.settings import Region

    hospitals, time_s = ping_load.campuses(data), pl.col("timestamp")
    first = ping_load.pings(hospitals, 24 * on_campus, ping_load.START_S, 86_400, seed=0, hits=1)
    rush = ping_load.pings(hospitals, peak, ping_load.START_S + 12 * 3600, 3600, seed=1, hits=1)

    def on_day(day: int, pings: pl.DataFrame, start: int = 0, end: int = 24) -> pl.DataFrame:
        """One device in five comes every day, and the others once."""
        own = pings.filter((time_s // 3600 % 24).is_between(start, end, "left"))
        uid = pl.when(pl.col("uid").hash() % 5 == 0).then("uid").otherwise(pl.col("uid") + f"-{day}")
        return own.with_columns(uid, time_s + (day - 1) * 86_400)

    if not (folder / "day 13").exists():
        workspace = new_workspace(folder / "filling", hospitals, [Region(timezone="UTC")])
        for day in range(1, 14):
            for start, end in ((0, 12), (12, 24)) if day < 13 else ((0, 0),):
                if (day, start) in ((3, 12), (12, 12), (13, 0)):
                    _copy(workspace.folder, folder / f"day {day}")
                if end:
                    workspace.ingest("pings", on_day(day, first, start, end), warn=False)

    late = on_day(10, first, 12, 13).head(1000).with_columns(pl.col("uid") + "late")
    hours = {
        "Noon on day 3": (3, on_day(3, first, 12, 13)),
        "Noon on day 12": (12, on_day(12, first, 12, 13)),
        "The peak, on day 3": (3, on_day(3, rush)),
        "The peak, on day 12": (12, on_day(12, rush)),
        "The first hour of day 13": (
            13,
            pl.concat([on_day(13, first, 0, 1), on_day(13, first, 1, 2).head(100)]),
        ),
        "Noon on day 12, with pings two days late": (12, pl.concat([on_day(12, first, 12, 13), late])),
    }

    def timed(name: str, day: int, batch: pl.DataFrame) -> list[object]:
        """The better of two turns, each on a copy and in a process of its own."""
        batch.write_parquet(folder / "hour.parquet")
        turns = []
        for _ in range(2):
            _copy(folder / f"day {day}", folder / "workspace")
            with ProcessPoolExecutor(1, get_context("spawn")) as pool:
                turns.append(pool.submit(_ingest, folder).result())
        return [name, f"{len(batch):,}", *map(min, *turns)]

    rows = (timed(name, *hour) for name, hour in hours.items())
    print_table(["Hour", "Pings", "CPU seconds", "Seconds", "Peak memory, GB"], rows)
    size = sum(path.stat().st_size for path in (folder / "day 13").rglob("*"))
    print(f"After 12 days the workspace holds {size / 1e9:.1f} GB")


def _copy(workspace: Path, to: Path) -> None:
    """A block never changes, so a link to it will do."""
    shutil.rmtree(to, ignore_errors=True)
    shutil.copytree(
        workspace, to, copy_function=lambda a, b: (os.link if a.endswith(".arrow") else shutil.copy)(a, b)
    )


def _ingest(folder: Path) -> tuple[float, float, float]:
    """As a command does it, with the loading of its code."""
    started = time.perf_counter()
    from carecast.workspace import Workspace

    Workspace(folder / "workspace").ingest("pings", folder / "hour.parquet", warn=False)
    return time.process_time(), time.perf_counter() - started, peak_memory_gb()


def peak_memory_gb() -> float:
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["write", "time", "steady"])
    parser.add_argument("folder", type=Path, help="where the files or the workspace go")
    parser.add_argument(
        "--data", type=Path, help="for `write` and `steady`: the folder that holds manila/hospitals.geojson"
    )
    parser.add_argument("--gigabytes", type=float, default=20)
    parser.add_argument("--hours", type=int, default=2, help="the time that the pings span")
    parser.add_argument("--on-campus", type=int, default=500_000, help="for `steady`: pings an hour")
    parser.add_argument("--peak", type=int, default=5_900_000, help="for `steady`: pings in the last hour")
    arguments = parser.parse_args()
    if arguments.step == "write":
        write_load(arguments.data, arguments.folder, arguments.gigabytes, arguments.hours)
    elif arguments.step == "steady":
        steady_load(arguments.data, arguments.folder, arguments.on_campus, arguments.peak)
    else:
        time_load(arguments.folder)


if __name__ == "__main__":
    main()

"""The paper's hourly load: 20 GB of CSV through `count` and `ingest pings`, with their time and peak memory.

Run `write` once to make the files, then `time`.
"""

import argparse
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table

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


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["write", "time"])
    parser.add_argument("folder", type=Path, help="where the files go")
    parser.add_argument(
        "--data", type=Path, help="for `write`: the folder that holds manila/hospitals.geojson"
    )
    parser.add_argument("--gigabytes", type=float, default=20)
    parser.add_argument("--hours", type=int, default=2, help="the time that the pings span")
    arguments = parser.parse_args()
    if arguments.step == "write":
        write_load(arguments.data, arguments.folder, arguments.gigabytes, arguments.hours)
    else:
        time_load(arguments.folder)


if __name__ == "__main__":
    main()

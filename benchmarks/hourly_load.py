"""The paper's hourly load: 20 GB of CSV through `carecast count`, with its time and peak memory."""

import argparse
import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import count
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.timing import print_table


def write_load(data: Path, folder: Path, gigabytes: float, hours: int) -> int:
    from benchmarks import ping_load
    from carecast.reports.geojson import write_hospitals

    hospitals, written, rows = ping_load.campuses(data), 0, 0
    write_hospitals(hospitals, folder / "hospitals.geojson")
    for part in count():
        if written >= gigabytes * 1e9:
            break
        pings = ping_load.pings(hospitals, 10_000_000, ping_load.START_S, hours * 3600, seed=part)
        pings.write_csv(path := folder / f"pings-{part}.csv")
        written, rows = written + path.stat().st_size, rows + len(pings)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds manila/hospitals.geojson")
    parser.add_argument("--gigabytes", type=float, default=20)
    parser.add_argument("--hours", type=int, default=1, help="the time that the pings span")
    arguments = parser.parse_args()

    with TemporaryDirectory() as scratch:
        folder = Path(scratch)
        # In a process of its own, since a child's peak memory starts from its parent's.
        with ProcessPoolExecutor(1, get_context("spawn")) as writer:
            rows = writer.submit(
                write_load, arguments.data, folder, arguments.gigabytes, arguments.hours
            ).result()
        size = sum(path.stat().st_size for path in folder.glob("*.csv"))
        carecast, where = (
            [sys.executable, "-m", "carecast"],
            ["--hospitals", folder / "hospitals.geojson", "--timezone", "UTC"],
        )
        subprocess.run([*carecast, "init", folder / "w", *where], check=True, capture_output=True)
        results = []
        for command in (["count", *where], ["ingest", "pings", "-w", folder / "w"]):
            started = time.perf_counter()
            process = subprocess.Popen(
                [*carecast, *command, folder / "pings-*.csv"], stdout=subprocess.DEVNULL
            )
            _, failed, usage = os.wait4(process.pid, 0)
            if failed:
                sys.exit(f"carecast {command[0]} failed")
            seconds, peak_gb = time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9
            results.append([f"`{command[0]}`", size / 1e9, f"{rows / 1e6:.0f} M", seconds, peak_gb])
    print_table(["Command", "CSV, GB", "Pings", "Seconds", "Peak memory, GB"], results)


if __name__ == "__main__":
    main()

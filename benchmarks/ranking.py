"""How long a ranking takes, through Python and the command line, and a server's start and reload.

python -m benchmarks.ranking DATA [--hospitals 5000]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.request import urlopen

import msgspec
import numpy as np
import polars as pl

from benchmarks.timing import print_table, race
from benchmarks.workspaces import new_workspace, put_readings
from carecast.hospitals import Hospitals
from carecast.readers.hospitals import read_hospitals
from carecast.recommend.answers import Request
from carecast.recommend.ranking import rank
from carecast.recommend.wording import as_json
from carecast.series.history import history
from carecast.times import moment
from carecast.workspace import Workspace
from carecast.workspace.snapshots import load_snapshot

NOW = "2025-04-30T23:50"
REQUESTS = 500


def command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "carecast", *map(str, arguments)], check=True, capture_output=True)


@contextmanager
def served(folder, now):
    """Gives the port and the process of `carecast serve`, once it answers."""
    words = [sys.executable, "-m", "carecast", "serve", "-w", str(folder), "--port", "0", "--now", now]
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True) as server:
        try:
            home = server.stdout.readline().split()[-1]
            urlopen(f"{home}health").close()
            yield int(home.rpartition(":")[2].strip("/")), server
        finally:
            server.terminate()


def quebec(data: Path, folder: Path, as_clinics: bool = False) -> Workspace:
    hospitals = data / "quebec/hospitals.csv"
    if as_clinics:
        table = pl.read_csv(hospitals).with_columns(emergency=pl.lit("no"))
        table.write_csv(hospitals := folder.with_suffix(".csv"))
    command("init", folder, "--hospitals", hospitals, "--timezone", "America/Toronto")
    series = data / "quebec/hourly.parquet"
    command("ingest", "series", series, "--column", "value=present", "--metric", "present", "-w", folder)
    command("update", "-w", folder, "--now", NOW)
    return Workspace(folder)


def enlarged(source: Workspace, folder: Path, size: int) -> tuple[Workspace, float]:
    """Quebec's hospitals and their last eight weeks, copied until there are `size`. Half post made-up waits.

    The newest readings come by an ingest with no update after it. Also gives the CPU seconds of that.
    """
    with source.store.read() as session:
        real = session.hospitals
        readings = history(session, "present", moment(NOW, source.zone))
    readings = readings.filter(pl.col("time") > pl.col("time").max() - pl.duration(weeks=8))
    copies = pl.DataFrame({"hospital_id": (real.ids * size)[:size], "id": [str(n) for n in range(size)]})
    hospitals = Hospitals(
        msgspec.structs.replace(real[n % len(real)], id=str(n), lat=real[n % len(real)].lat + n * 1e-5)
        for n in range(size)
    )
    readings = readings.join(copies, on="hospital_id").with_columns(hospital_id="id")
    workspace = new_workspace(folder, hospitals, [source.region])
    newest = pl.col("time") == pl.col("time").max()
    with workspace.store.write() as session:
        put_readings(session, "present", readings.filter(~newest))
        put_readings(session, "wait_min", readings.filter(pl.col("id").cast(int) % 2 == 0))
    started_s = time.process_time()
    workspace.ingest(
        "series", readings.filter(newest).select("hospital_id", "time", "value"), metric="present", now=NOW
    )
    return workspace, time.process_time() - started_s


def measure(name: str, workspace: Workspace) -> tuple[object, ...]:
    snapshot, opened = load_snapshot(workspace.store, NOW), workspace.routes_opened()
    rng = np.random.default_rng(0)
    for client in range(500):
        opened.add(str(client), int(rng.integers(len(snapshot.hospitals))), 10.0, snapshot.now)
    places = rng.normal((45.52, -73.6), 0.05, (REQUESTS, 2)).tolist()
    took_ms = np.zeros((REQUESTS, 2))
    for row, (lat, lon) in enumerate(places):
        started = time.thread_time()
        answer = rank(snapshot, Request(lat=lat, lon=lon), opened=opened)
        ranked = time.thread_time()
        msgspec.json.encode([as_json(entry) for entry in answer.hospitals])
        took_ms[row] = (ranked - started) * 1000, (time.thread_time() - started) * 1000

    def start() -> None:
        with served(workspace.folder, NOW) as (_, server):
            server.kill()  # Its shutdown is no part of its start.

    best_s = race(
        {
            "start": start,
            "reload": lambda: workspace.published(NOW),
            "command": lambda: command(
                "recommend", "-w", workspace.folder, "--from", "45.5,-73.6", "--now", NOW
            ),
        },
        rounds=3,
        clock=lambda: sum(os.times()[:4]),
    )
    return name, *np.quantile(took_ms[:, 0], [0.5, 0.95]), np.median(took_ms[:, 1]), *best_s.values()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--hospitals", type=int, default=5000, help="In the large workspace.")
    options = parser.parse_args()
    data, size = options.data, options.hospitals
    with tempfile.TemporaryDirectory() as scratch:
        real = quebec(data, Path(scratch, "quebec"))
        large, ingest_s = enlarged(real, Path(scratch, "large"), size)
        rows = [measure("Quebec, 115", real), measure(f"{size:,}", large)]
    header = (
        "Hospitals",
        "Rank, median ms",
        "Rank, 95% ms",
        "With English and JSON, ms",
        "Server's start, CPU s",
        "Reload, CPU s",
        "Command, CPU s",
    )
    print_table(header, rows)
    print(f"The hourly ingest at {size:,} hospitals took {ingest_s:.1f} CPU seconds.\n")
    names = ("quebec/hospitals.csv", "manila/hospitals.geojson", "las-palmas/roads.osm.pbf")
    best_s = race({name: lambda name=name: read_hospitals(data / name) for name in names})
    print_table(("File", "read_hospitals, ms"), [(name, seconds * 1000) for name, seconds in best_s.items()])


if __name__ == "__main__":
    main()

"""Hourly runs, one after another: does their time, memory or state grow with the history?

`simulated` ingests each hour's pings and updates, for every hour of a simulated city, and reports by week.
`quebec` times the same after a week, 90 days and years of real history.
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from benchmarks.timing import print_table
from benchmarks.workspaces import new_workspace, put_readings
from carecast.hospitals import Hospitals
from carecast.settings import Region
from carecast.store.store import DATABASE_FILE
from carecast.tables import visits_schema
from carecast.workspace import Workspace
from carecast.workspace.snapshots import load_snapshot

HOUR, WEEK_H = timedelta(hours=1), 168
START = datetime(2025, 1, 6, tzinfo=ZoneInfo("Asia/Manila"))
QUEBEC = Region(timezone="America/Toronto", holidays="CA-QC")
PARTS = {
    "History": ("counts", "readings"),
    "Issued": ("forecasts", "public_forecasts", "waits", "latest_waits"),
    "Scores": ("scores", "open_scores"),
    "Visits": ("visits", "overruled_visits", "visit_versions", "visit_exports"),
}


def apart(work: Callable[..., Any], *arguments: Any) -> Any:
    """In a new process, so that its peak memory is its own."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        return pool.submit(work, *arguments).result()


def timed(work: Callable[..., Any], *arguments: Any) -> tuple[float, float]:
    """CPU and wall seconds."""
    cpu, wall = time.process_time(), time.perf_counter()
    done = work(*arguments)
    if getattr(done, "failures", None):
        raise RuntimeError(done.failures)
    return time.process_time() - cpu, time.perf_counter() - wall


def peak_mb() -> int:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024


def write_city(folder: Path, options: argparse.Namespace) -> int:
    """A workspace, and a file for each kind of input and hour. Hour -1 holds all the earlier history."""
    from benchmarks.ping_load import campuses
    from carecast.simulate.city import Scenario, simulate_city
    from carecast.times import to_ms
    from carecast.visits.log import known_at

    hospitals = list(campuses(options.data))[: options.hospitals]
    new_workspace(
        folder / "workspace", Hospitals(hospitals), [Region(timezone=str(START.tzinfo), simulated=True)]
    )
    days, end = options.history_days + options.days, START + timedelta(days=options.days)
    cities = []
    for first in range(0, len(hospitals), 20):
        scenario = Scenario(days=days, phone_share=options.phone_share, ping_gap_min=20, seed=first)
        city = simulate_city(Hospitals(hospitals[first : first + 20]), end, scenario)
        cities.append(
            (city.pings, city.truth, city.visits if "visits" in options.inputs else city.visits.clear())
        )
    pings, truth, visits = (pl.concat(tables) for tables in zip(*cities, strict=True))

    series = truth.select("hospital_id", "time", value="people")
    for kind, rows, stamp in (("pings", pings, "timestamp"), ("series", series, "time")):
        # The reading at an hour's end is known when that hour is run.
        hour_of = ((pl.col(stamp).dt.epoch("s") - int(START.timestamp()) - 1) // 3600).clip(-1).alias("hour")
        for (hour,), part in rows.group_by(hour_of):
            part.write_parquet(folder / f"{kind}{hour}.parquet")
    log = pl.concat([visits, visits_schema(str(START.tzinfo)).to_frame()], how="diagonal_relaxed")
    for hour in range(-1, options.days * 24) if visits.height else ():
        now = START + (hour + 1) * HOUR
        since = now - timedelta(days=1 if hour >= 0 else days)
        export = known_at(log.filter(pl.col("arrived_at") > since), to_ms(now))
        export.select(visits.columns).write_parquet(folder / f"visits{hour}.parquet")
    return pings.height


def run_hour(workspace: Workspace, folder: Path, inputs: Sequence[str], hour: int) -> list[float]:
    """The CPU time of the ingests and of the update, and the wall time of both."""
    now, options = START + (hour + 1) * HOUR, {"series": {"metric": "present"}}
    jobs = [
        partial(
            workspace.ingest,
            kind,
            folder / f"{kind}{hour}.parquet",
            now=now,
            warn=False,
            **options.get(kind, {}),
        )
        for kind in inputs
    ]
    ingests = np.sum([timed(job) for job in jobs], axis=0)
    cpu, wall = timed(workspace.update, now)
    return [ingests[0], cpu, ingests[1] + wall]


def run_hours(folder: Path, inputs: Sequence[str], hours: range) -> list[Any]:
    workspace = Workspace(folder / "workspace")
    seconds = np.array([run_hour(workspace, folder, inputs, hour) for hour in hours])
    now = START + hours.stop * HOUR
    peak = peak_mb()
    forecast = workspace.export("forecasts", now)["hospital_id"].n_unique()
    snapshot_s = min(timed(load_snapshot, workspace.store, now)[0] for _ in range(2))
    # The first run of a process also loads libraries.
    slowest = seconds[1:, :2].sum(axis=1).max(initial=0)
    return [len(hours), forecast, *seconds.mean(axis=0), slowest, snapshot_s, peak, *stored_mb(workspace)]


def stored_mb(workspace: Workspace) -> list[float]:
    """Of each of `PARTS`, of the whole file, and of the pings' shards."""
    path = workspace.folder / DATABASE_FILE
    with workspace.store.read() as session:
        sizes = session.transaction.execute("SELECT name, pgsize FROM dbstat('main', 1)").fetchall()
    parts = [sum(size for name, size in sizes if name.startswith(starts)) for starts in PARTS.values()]
    shards = sum(file.stat().st_size for file in workspace.folder.glob("ping-shards/*"))
    return [size / 1e6 for size in (*parts, path.stat().st_size, shards)]


def simulated(options: argparse.Namespace, folder: Path) -> None:
    pings = apart(write_city, folder, options)
    print(
        f"Simulated: {options.hospitals} hospitals, {pings:,} pings; ingesting {', '.join(options.inputs)}.\n"
    )
    if options.history_days:
        apart(run_hours, folder, options.inputs, range(-1, 0))
    times = ["Ingest, CPU s", "Update, CPU s", "Run, wall s", "Slowest run, CPU s", "Snapshot, CPU s"]
    sizes = [f"{part}, MB" for part in ("Peak memory", *PARTS, "File", "Shards")]
    weeks = [
        range(hour, min(hour + WEEK_H, options.days * 24)) for hour in range(0, options.days * 24, WEEK_H)
    ]
    rows = (
        [number, *apart(run_hours, folder, options.inputs, hours)]
        for number, hours in enumerate(weeks, start=1)
    )
    print_table(["Week", "Runs", "Hospitals forecast", *times, *sizes], rows)


def quebec_readings(data: Path) -> pl.DataFrame:
    rows = pl.scan_parquet(data / "quebec" / "hourly.parquet")
    time = pl.col("time").dt.replace_time_zone(QUEBEC.timezone, ambiguous="earliest", non_existent="null")
    return rows.select("hospital_id", time, value=pl.col("present").cast(pl.Float64)).drop_nulls().collect()


def write_quebec(data: Path, folder: Path, days: int, end: datetime, hours: int) -> None:
    """A workspace with `days` of history up to `end`, and a file for each later hour."""
    from carecast.readers.hospitals import read_hospitals

    hospitals = read_hospitals(data / "quebec" / "hospitals.csv")[0]
    rows = quebec_readings(data).filter(pl.col("hospital_id").is_in(hospitals.ids))
    time = pl.col("time").dt.convert_time_zone("UTC")
    with new_workspace(folder, hospitals, [QUEBEC]).store.write() as session:
        known = rows.filter(time.is_between(end - timedelta(days=days), end))
        put_readings(session, "present", known)
    for hour in range(1, hours + 1):
        if (reading := rows.filter(time == end + hour * HOUR)).height:
            reading.write_parquet(folder / f"{hour}.parquet")


def quebec_hour(workspace: Workspace, end: datetime, hour: int) -> tuple[float, float]:
    path, now = workspace.folder / f"{hour}.parquet", end + hour * HOUR
    ingest = partial(workspace.ingest, "series", path, now=now, metric="present", warn=False)
    ingest_s = timed(ingest)[0] if path.exists() else np.nan
    return ingest_s, timed(workspace.update, now)[0]


def time_quebec(folder: Path, end: datetime, hours: range) -> list[Any]:
    workspace = Workspace(folder)
    seconds = np.array([quebec_hour(workspace, end, hour) for hour in hours])[-max(len(hours) - 1, 1) :]
    peak, now = peak_mb(), end + hours[-1] * HOUR
    readers = [min(timed(read, now)[0] for _ in range(2)) for read in (workspace.published, workspace.status)]
    return [*np.nan_to_num(np.ma.masked_invalid(seconds).mean(axis=0)), seconds[:, 1].max(), *readers, peak]


def quebec(options: argparse.Namespace, folder: Path) -> None:
    end, rows = datetime(2025, 4, 22, 12, tzinfo=UTC), []
    for days in (7, 90, 365, 800):
        own = folder / f"days{days}"
        apart(write_quebec, options.data, own, days, end, 25)
        first = apart(time_quebec, own, end, range(1))
        rows.append([days, *apart(time_quebec, own, end, range(1, 26)), first[1], first[-1]])
    times = ["Ingest", "Update", "Slowest update", "Snapshot", "Status"]
    header = [
        "Days held",
        *(f"{name}, CPU s" for name in times),
        "Peak memory, MB",
        "First update, CPU s",
        "Its MB",
    ]
    print_table(header, rows)


def main() -> None:
    parts = {part.__name__: part for part in (simulated, quebec)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds manila/ and quebec/")
    parser.add_argument("part", choices=parts)
    parser.add_argument("--days", type=int, default=90)
    parser.add_argument("--history-days", type=int, default=0, help="ingested at once, before the first hour")
    parser.add_argument("--hospitals", type=int, default=113)
    parser.add_argument("--phone-share", type=float, default=0.05)
    parser.add_argument("--inputs", nargs="+", choices=["pings", "series", "visits"], default=["pings"])
    options = parser.parse_args()
    with TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))


if __name__ == "__main__":
    main()

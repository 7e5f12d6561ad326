"""Hourly runs, one after another: does their time, memory or state grow with the history?

`simulated` ingests each hour's pings and updates, for every hour of a simulated city, and reports by week.
`quebec` times the same after a week, 90 days and years of real history.
`accuracy` scores the forecasts of kept fits against those of fresh ones.
"""

import argparse
import resource
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime, timedelta
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from benchmarks.timing import print_table
from carecast.hospitals import Hospitals
from carecast.pipeline import ingest
from carecast.pipeline.answers.snapshots import load_snapshot
from carecast.pipeline.history import history, published
from carecast.pipeline.issuing.forecasts import forecast_readings, issued_forecasts, latest_forecasts
from carecast.pipeline.status import status
from carecast.pipeline.update import update
from carecast.settings import Region
from carecast.store.schema import blocks, documents, presence
from carecast.store.workspace import DATABASE_FILE, Workspace
from carecast.tables import visits_schema
from carecast.tabular.options import ReadOptions

HOUR, WEEK_H = timedelta(hours=1), 168
START = datetime(2025, 1, 6, tzinfo=ZoneInfo("Asia/Manila"))
QUEBEC = Region(timezone="America/Toronto", holidays="CA-QC")
PARTS = {
    "History": ("counts", "published/", "derived/"),
    "Presence": ("presence/",),
    "Issued": ("forecasts/", "waits/"),
    "Scores": ("scorecard/",),
    "Visits": ("visits",),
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
    Workspace.create(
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
    now, options = START + (hour + 1) * HOUR, ReadOptions()
    jobs = {
        "pings": lambda path: ingest.pings(workspace, path, options, now),
        "series": lambda path: ingest.series(workspace, path, options, now, "present"),
        "visits": lambda path: ingest.visits(workspace, path, options),
    }
    ingests = np.sum([timed(jobs[kind], folder / f"{kind}{hour}.parquet") for kind in inputs], axis=0)
    cpu, wall = timed(update, workspace, now)
    return [ingests[0], cpu, ingests[1] + wall]


def run_hours(folder: Path, inputs: Sequence[str], hours: range) -> list[Any]:
    workspace = Workspace(folder / "workspace")
    seconds = np.array([run_hour(workspace, folder, inputs, hour) for hour in hours])
    now = START + hours.stop * HOUR
    peak = peak_mb()
    with workspace.read() as session:
        forecast = issued_forecasts(session, now)["hospital_id"].n_unique()
    snapshot_s = min(timed(load_snapshot, workspace, now)[0] for _ in range(2))
    # The first run of a process also loads libraries.
    slowest = seconds[1:, :2].sum(axis=1).max(initial=0)
    return [len(hours), forecast, *seconds.mean(axis=0), slowest, snapshot_s, peak, *stored_mb(workspace)]


def stored_mb(workspace: Workspace) -> list[float]:
    """Of each of `PARTS`, and then of the whole file."""
    import sqlalchemy as sa

    path = workspace.folder / DATABASE_FILE
    with sa.create_engine(f"sqlite:///{path}", poolclass=sa.NullPool).connect() as connection:
        sizes = [
            *connection.execute(sa.select(blocks.c.dataset, sa.func.length(blocks.c.parquet))),
            *connection.execute(sa.select(presence.c.dataset, sa.func.length(presence.c.parquet))),
            *connection.execute(sa.select(documents.c.name, sa.func.length(documents.c.content))),
        ]
    parts = [sum(size for name, size in sizes if name.startswith(starts)) for starts in PARTS.values()]
    return [size / 1e6 for size in (*parts, path.stat().st_size)]


def simulated(options: argparse.Namespace, folder: Path) -> None:
    pings = apart(write_city, folder, options)
    print(
        f"Simulated: {options.hospitals} hospitals, {pings:,} pings; ingesting {', '.join(options.inputs)}.\n"
    )
    if options.history_days:
        apart(run_hours, folder, options.inputs, range(-1, 0))
    times = ["Ingest, CPU s", "Update, CPU s", "Run, wall s", "Slowest run, CPU s", "Snapshot, CPU s"]
    sizes = [f"{part}, MB" for part in ("Peak memory", *PARTS, "File")]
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


def write_quebec(data: Path, folder: Path, days: int, end: datetime, hours: int, every: int = 1) -> None:
    """A workspace with `days` of history up to `end` for one department in `every`, and a file for each later hour."""
    from carecast.readers.hospitals import read_hospitals

    hospitals = Hospitals(list(read_hospitals(data / "quebec" / "hospitals.csv")[0])[::every])
    rows = quebec_readings(data).filter(pl.col("hospital_id").is_in(hospitals.ids))
    time = pl.col("time").dt.convert_time_zone("UTC")
    with Workspace.create(folder, hospitals, [QUEBEC]).write() as session:
        known = rows.filter(time.is_between(end - timedelta(days=days), end))
        session.table(published("present")).upsert(known, ["hospital_id", "time"])
    for hour in range(1, hours + 1):
        if (reading := rows.filter(time == end + hour * HOUR)).height:
            reading.write_parquet(folder / f"{hour}.parquet")


def quebec_hour(workspace: Workspace, end: datetime, hour: int) -> tuple[float, float]:
    path, now = workspace.folder / f"{hour}.parquet", end + hour * HOUR
    ingest_s = (
        timed(ingest.series, workspace, path, ReadOptions(), now, "present")[0] if path.exists() else np.nan
    )
    return ingest_s, timed(update, workspace, now)[0]


def time_quebec(folder: Path, end: datetime, hours: range) -> list[Any]:
    workspace = Workspace(folder)
    seconds = np.array([quebec_hour(workspace, end, hour) for hour in hours])[-max(len(hours) - 1, 1) :]
    peak, now = peak_mb(), end + hours[-1] * HOUR
    readers = [min(timed(read, workspace, now)[0] for _ in range(2)) for read in (load_snapshot, status)]
    return [*np.nan_to_num(np.ma.masked_invalid(seconds).mean(axis=0)), seconds[:, 1].max(), *readers, peak]


def scored(folder: Path, end: datetime, hours: int) -> list[pl.DataFrame]:
    """Every fifth hour's issued forecast beside one fitted afresh."""
    workspace, pairs = Workspace(folder), []
    for hour in range(hours + 1):
        quebec_hour(workspace, end, hour)
        if hour % 5 == 4:
            now = end + hour * HOUR
            with workspace.read() as session:
                fresh = forecast_readings(session, "present", history(session, "present", now), now)
                issued = latest_forecasts(session, "present", now)
            pairs.append(issued.join(fresh, on=["hospital_id", "time"], suffix="_fresh"))
    return pairs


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


def accuracy(options: argparse.Namespace, folder: Path) -> None:
    rows, actual = [], quebec_readings(options.data)
    for days in (7, 30, 700):
        pairs = []
        for number, end in enumerate(datetime(2025, month, 10, tzinfo=UTC) for month in (1, 2, 3, 4)):
            write_quebec(options.data, folder / f"{days}-{number}", days, end, 44, every=5)
            pairs += scored(folder / f"{days}-{number}", end, 44)
        both = pl.concat(pairs).join(actual, on=["hospital_id", "time"])
        near = both.filter(pl.col("time") <= pl.col("issued_at") + 3 * HOUR)
        for leads, part in (("1 to 48", both), ("1 to 3", near)):
            rows.append([days, leads, part.height, *errors(part, ""), *errors(part, "_fresh")])
    measures = ["RMSE", "pinball", "coverage"]
    header = [f"{fit}: {measure}" for fit in ("Kept", "Fresh") for measure in measures]
    print_table(["Days held", "Hours ahead", "Cases", *header], rows)


def errors(cases: pl.DataFrame, suffix: str) -> list[str]:
    value, mean, low, high = pl.col("value"), *(pl.col(name + suffix) for name in ("mean", "q10", "q90"))
    pinball = [
        pl.max_horizontal(share * (value - q), (share - 1) * (value - q))
        for share, q in ((0.1, low), (0.9, high))
    ]
    rmse, loss, inside = cases.select(
        rmse=(value - mean).pow(2).mean().sqrt(),
        pinball=pl.mean_horizontal(pinball).mean(),
        coverage=value.is_between(low, high).mean(),
    ).row(0)
    return [f"{rmse:.3f}", f"{loss:.3f}", f"{inside:.1%}"]


def main() -> None:
    parts = {part.__name__: part for part in (simulated, quebec, accuracy)}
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

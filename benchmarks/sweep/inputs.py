"""Simulated inputs of shapes that nothing was tuned on. Each function writes one scene's files to this folder."""

import os
import zipfile
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import bed_logs, ping_load, wait_logs
from benchmarks.sweep.cases import CITY, NOW
from benchmarks.travel import write_lattice
from carecast import Workspace, read_hospitals

END = datetime.fromisoformat(NOW).replace(minute=0)
HOUR, DAY = timedelta(hours=1), timedelta(days=1)


def nothing(_size):
    pass


def country(count):
    _hospitals(count, spread_deg=4)
    _readings(count, 8 * 168)
    _visits(300, days=10, hospitals=5)


def history(weeks):
    _hospitals(50)
    _readings(50, weeks * 168)


def city(nodes):
    """Thirty hospitals on a grid of streets, with a bus along every tenth street."""
    side = round(nodes**0.5)
    points = write_lattice(Path("roads.osm.pbf"), side, 1, np.random.default_rng(0))
    lat, lon = np.random.default_rng(0).choice(points, 30).T
    pl.read_csv(_hospitals(30)).with_columns(lat=lat, lon=lon).write_csv("hospitals.csv")
    grid = np.arange(side**2).reshape(side, side)
    lines = [way[::5][::turn] for way in (*grid[::10], *grid.T[::10]) for turn in (1, -1)]
    calls = [
        (line, f"{6 + order // 60:02}:{order % 60:02}:00", int(stop), order)
        for line, stops in enumerate(lines)
        for order, stop in enumerate(stops)
    ]
    times = pl.DataFrame(calls, ["trip_id", "arrival_time", "stop_id", "stop_sequence"], orient="row")
    stops, trips = times["stop_id"].unique().sort().to_numpy(), range(len(lines))
    days = dict.fromkeys(("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"), 1)
    feed = {
        "agency": {"agency_name": "Buses", "agency_url": "https://example.org", "agency_timezone": "UTC"},
        "calendar": {"service_id": "all", **days, "start_date": 20250101, "end_date": 20251231},
        "routes": {"route_id": trips, "route_short_name": trips, "route_type": 3},
        "trips": {"route_id": trips, "service_id": "all", "trip_id": trips},
        "frequencies": {
            "trip_id": trips,
            "start_time": "06:00:00",
            "end_time": "22:00:00",
            "headway_secs": 600,
        },
        "stops": {
            "stop_id": stops,
            "stop_name": stops,
            "stop_lat": points[stops, 0],
            "stop_lon": points[stops, 1],
        },
        "stop_times": times.with_columns(departure_time="arrival_time"),
    }
    with zipfile.ZipFile("gtfs.zip", "w") as archive:
        for name, table in feed.items():
            archive.writestr(f"{name}.txt", pl.DataFrame(table).write_csv())


def pings(rows):
    """A week of them, in four shapes."""
    start_s = int((END - 7 * DAY - datetime(1970, 1, 1)).total_seconds())

    def near(hospitals, hits):
        return ping_load.pings(read_hospitals(hospitals), rows, start_s, 7 * 86_400, 0, hits)

    unused = {
        f"field_{number}": pl.lit(f'some "text", {number}') if number % 8 == 0 else number
        for number in range(40)
    }
    near(_hospitals(100), 0.015).with_columns(**unused).write_csv("wide.csv")
    half = near("hospitals.csv", 0.5)
    half.write_parquet("half.parquet")
    Path("stdin.txt").write_text(half["uid"].mode().min())
    near(_hospitals(1, "one.csv"), 0.9).write_parquet("one.parquet")
    near(_hospitals(5000, "country.csv", spread_deg=4), 0.1).write_parquet("country.parquet")


def hourly(days):
    _series(1, days * 24, HOUR).write_csv("series.csv")


def quarters(days):
    _series(1, days * 96, HOUR / 4).write_csv("series.csv")


def daily(count):
    _series(count, 3 * 365, DAY).with_columns(pl.col("time").dt.date()).write_csv("series.csv")


def visits(count):
    _hospitals(1)
    _visits(count, days=60, hospitals=1)


def department(a_day):
    """The history, the last hour's rows, the last day as messages, and a workspace that warns the sweep's receiver."""
    from carecast.products.surges import Surges
    from carecast.simulate.messages import as_messages

    times, arrived = pl.col(pl.Datetime), pl.col("arrived_at")
    log = pl.concat(bed_logs.department_log(63, seed, a_day, f"h{seed}") for seed in range(2)).with_columns(
        times + (END + 12 * HOUR - 63 * DAY - wait_logs.FIRST_DAY),
        visit_id=pl.format("{}-{}", "hospital_id", "visit_id"),
        priority=pl.col("priority").cast(pl.String),
    )

    def until(end):
        known = log.filter(arrived <= end).with_columns(pl.when(times <= end).then(times))
        return known.with_columns(pl.when(pl.col("ended_at").is_not_null()).then("outcome"))

    until(END - HOUR).write_parquet("history.parquet")
    until(END).filter(pl.max_horizontal(times) > END - HOUR).write_csv("hour.csv")
    day = until(END).filter(arrived > END - DAY).with_columns(times.dt.replace_time_zone("UTC"))
    messages = [raw for _, raw in as_messages(day)]
    Path("day.hl7").write_bytes(b"\n".join(messages))
    Path("one.hl7").write_bytes(messages[-1])
    warned = [Surges(webhook_url=os.environ["SWEEP_RECEIVER"])]
    Workspace.create("warning", _hospitals(2), "UTC", settings=warned)


def table(rows):
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, 20))
    y = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3] + rng.normal(0, 0.3, rows)
    frame = pl.DataFrame(X.round(4)).with_columns(ward=pl.Series(rng.choice(list("ABCDEFGH"), rows)), y=y)
    frame.write_csv("table.csv")


def _hospitals(count, name="hospitals.csv", spread_deg=0.1):
    """In clusters of about twenty. The first is at CITY."""
    rng, number = np.random.default_rng(0), np.arange(count)
    towns = rng.uniform(-spread_deg, spread_deg, (count // 20 + 1, 2))
    offset = towns[number // 20] + rng.normal(0, 0.04, (count, 2))
    lat, lon = (offset - offset[0] + CITY).T
    columns = {
        "id": [f"h{each}" for each in number],
        "name": [f"Hospital {each} (simulated)" for each in number],
        "lat": lat,
        "lon": lon,
        "radius_m": 150,
        "capacity": 60,
        "emergency": "yes",
        "region": [f"Region {each // 100}" for each in number],
    }
    pl.DataFrame(columns).write_csv(name)
    return name


def _series(count, steps, step):
    """Counts with a daily and a weekly cycle, up to END. The smaller hospitals have counts that are hidden."""
    rng = np.random.default_rng(0)
    times = pl.datetime_range(END - (steps - 1) * step, END, step, eager=True)
    turns = 2 * np.pi * times.dt.epoch("s").to_numpy() / 86_400
    mean = rng.lognormal(3.6, 0.5, (count, 1)) * (1 - 0.3 * np.cos(turns)) * (1 + 0.1 * np.sin(turns / 7))
    ids = pl.DataFrame({"hospital_id": [f"h{number}" for number in range(count)]})
    rows = ids.join(times.to_frame("time"), how="cross", maintain_order="left_right")
    return rows.with_columns(value=rng.poisson(mean).ravel())


def _readings(count, hours):
    """The history, and each of the last three hours in a file of its own."""
    readings, time = _series(count, hours, HOUR), pl.col("time")
    readings.filter(time <= END - 3 * HOUR).write_parquet("history.parquet")
    Path("w-inbox/series/present").mkdir(parents=True, exist_ok=True)
    for back, name in enumerate(("upload.csv", "w-inbox/series/present/hour.csv", "hour.csv")):
        readings.filter(time == END - back * HOUR).write_csv(name)
        os.utime(name, (0, 0))  # The inbox waits until a file has been quiet.


def _visits(count, days, hospitals):
    """Walk-ins up to END, with as many doctors as keep the queue moving."""
    doctors = max(round(count / hospitals / days / 58), 1)
    care_min = 0.8 * doctors * days * 1440 * hospitals / count
    logs = [wait_logs.walk_in_log(days, seed, doctors, care_min, f"h{seed}") for seed in range(hospitals)]
    times = pl.col("arrived_at", "started_at", "ended_at")
    log = pl.concat(logs).select("visit_id", "hospital_id", times + (END - days * DAY - wait_logs.FIRST_DAY))
    log.with_columns(pl.when(times <= END).then(times)).write_csv("visits.csv")

"""Travel times: accuracy against OSRM and brute force, speed beside peers, and a very large network.

python -m benchmarks.travel accuracy DATA
python -m benchmarks.travel peers DATA --python PEERS_PYTHON [--extract ANOTHER_CITY.pbf]
python -m benchmarks.travel commands DATA
python -m benchmarks.travel large [--side 1000] [--junction-every 1]
"""

import argparse
import csv
import json
import resource
import subprocess
import sys
import tempfile
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import osmium

from benchmarks.timing import print_table, race
from benchmarks.workspaces import new_workspace
from carecast.hospitals import Hospital, Hospitals
from carecast.readers.hospitals import read_hospitals
from carecast.settings import Region
from carecast.travel.osm import read_roads
from carecast.travel.storage import FOLDER
from carecast.workspace.travel import open_travel

TUESDAY = datetime.fromisoformat("2024-05-07T09:00+01:00")
PROFILES = {"car": "car", "walk": "foot", "bike": "bicycle"}


def hospitals_at(points):
    return Hospitals(
        Hospital(id=str(number), name=f"Hospital {number}", lat=float(lat), lon=float(lon))
        for number, (lat, lon) in enumerate(points)
    )


def build(folder, hospitals, extract=None, feed=None, timezone="Atlantic/Canary"):
    workspace = new_workspace(folder, hospitals, [Region(timezone=timezone)])
    if extract:
        workspace.add_roads(extract)
    if feed:
        workspace.add_transit(feed)
    with workspace.store.read() as session:
        return open_travel(session)


def las_palmas(data, folder):
    city = Path(data) / "las-palmas"
    return build(
        folder, read_hospitals(city / "hospitals.geojson")[0], city / "roads.osm.pbf", city / "gtfs.zip"
    )


def doorsteps(streets, count, rng):
    """Positions up to about 20 m from a point of an ordinary street, as homes are."""
    edges = rng.choice(np.flatnonzero((streets.road_class >= 3) & (streets.road_class <= 5)), count)
    points = rng.integers(streets.first_point[edges], streets.first_point[edges + 1])
    return np.column_stack((streets.lat[points], streets.lon[points])) + rng.uniform(
        -1.5e-4, 1.5e-4, (count, 2)
    )


def random_trips(travel, count, seed=0):
    """From anywhere on the streets at any second of 2024, so nights, holidays and weekends too."""
    rng = np.random.default_rng(seed)
    starts = [
        point for point in doorsteps(travel.street_map, 2 * count, rng) if travel.roads["walk"].spot(*point)
    ]
    return [
        (*point, datetime(2024, 1, 1, tzinfo=UTC) + timedelta(seconds=int(rng.integers(366 * 86_400))))
        for point in starts[:count]
    ]


def errors_against_osrm_table(data, folder):
    """Relative, by mode."""
    city = Path(data) / "las-palmas"
    with (city / "osrm-times.csv").open() as file:
        rows = [{name: float(value) for name, value in row.items()} for row in csv.DictReader(file)]
    travel = build(
        folder, hospitals_at((row["to_lat"], row["to_lon"]) for row in rows), city / "roads.osm.pbf"
    )
    return {
        mode: np.array(
            [
                travel.times(row["from_lat"], row["from_lon"], mode, TUESDAY).travel_min[number]
                / row[f"{mode}_min"]
                - 1
                for number, row in enumerate(rows)
            ]
        )
        for mode in ("walk", "car")
    }


def timed(travel, origins, mode):
    """Each origin's seconds to the hospitals, and the CPU time that each answer took."""
    seconds, took_s = [], []
    for lat, lon in np.asarray(origins).tolist():
        started = time.process_time()
        times = travel.times(lat, lon, mode, TUESDAY)
        took_s.append(time.process_time() - started)
        seconds.append(times.travel_min * 60)
    return np.array(seconds), np.array(took_s)


def warm_up(travel):
    """Load the compiled searches, as a server does when it starts."""
    travel.times(28.1247, -15.4344, "transit", TUESDAY)


def agreement(errors):
    size = np.abs(errors)
    shares = [f"{(size <= limit).mean():.1%}" for limit in (0.10, 0.25)]
    return [len(errors), *shares, f"{np.median(size):.1%}", f"{np.median(errors):+.1%}"]


AGREEMENT = ["Trips", "Within 10%", "Within 25%", "Median error", "Median bias"]


def accuracy(options, folder):
    from benchmarks.travel_reference import BruteForce

    errors = errors_against_osrm_table(options.data, folder / "table")
    print_table(["Mode", *AGREEMENT], [[mode, *agreement(each)] for mode, each in errors.items()])
    travel = las_palmas(options.data, folder / "city")
    reference = BruteForce(travel, Path(options.data) / "las-palmas" / "gtfs.zip")
    ours, theirs, walks = (
        np.array([answer(*trip) for trip in random_trips(travel, 200)])
        for answer in (
            lambda lat, lon, depart: travel.times(lat, lon, "transit", depart).travel_min * 60,
            reference.seconds,
            lambda lat, lon, depart: travel.times(lat, lon, "walk", depart).travel_min * 60,
        )
    )
    counts = [
        ours.size,
        (ours < walks).sum(),
        np.isclose(ours, theirs, rtol=0, atol=1e-6).sum(),
        (ours > walks).sum(),
    ]
    print_table(["Arrivals", "With a ride", "Equal to brute force", "Later than walking"], [counts])


def peers(options, folder):
    def peer(**job):
        job |= {
            "folder": str(options.keep or folder),
            "extract": str(extract),
            "origins": origins.tolist(),
            "targets": targets,
        }
        script = Path(__file__).with_name("travel_peers.py")
        done = subprocess.run(
            [options.python, script], input=json.dumps(job), text=True, stdout=subprocess.PIPE, check=True
        )
        result = json.loads(done.stdout.splitlines()[-1])
        return np.array(result["seconds"], float), result["took_s"]

    rng, city = np.random.default_rng(options.seed), Path(options.data) / "las-palmas"
    extract = options.extract or city / "roads.osm.pbf"
    if options.extract:
        travel = build(folder / "city", hospitals_at(doorsteps(read_roads(extract)[0], 27, rng)), extract)
    else:
        travel = las_palmas(options.data, folder / "city")
    origins = doorsteps(travel.street_map, 70, rng)
    targets = [(hospital.lat, hospital.lon) for hospital in travel.hospitals]

    def compare(mode, name, **job):
        theirs, their_s = peer(**job)
        ours, took_s = timed(travel, origins, mode)
        compared = theirs >= 60
        errors = np.nan_to_num(ours[compared] / theirs[compared] - 1, nan=np.inf)
        our_s = np.median(took_s)
        return [
            mode,
            name,
            *agreement(errors),
            our_s * 1e3,
            took_s.max() * 1e3,
            their_s * 1e3,
            their_s / our_s,
        ]

    header = ["Mode", "Peer", *AGREEMENT, "ms", "Slowest", "Peer's ms", "Times faster"]
    print_table(header, [compare(mode, "OSRM", profile=profile) for mode, profile in PROFILES.items()])
    if travel.transit:
        warm_up(travel)
        extract = without_clipped_ways(extract, folder / "whole.osm.pbf")
        day = {"feed": str(city / "gtfs.zip"), "day": str(TUESDAY.date()), "start_s": TUESDAY.hour * 3600}
        print_table(header, [compare("transit", "ferrobus", stops=10, **day)])


def without_clipped_ways(extract, path):
    """ferrobus stops at a way whose nodes are not all there."""
    ways = osmium.filter.EntityFilter(osmium.osm.WAY)
    with osmium.SimpleWriter(path) as writer:
        for way in (
            osmium.FileProcessor(extract, osmium.osm.NODE | osmium.osm.WAY)
            .with_locations()
            .with_filter(ways)
            .handler_for_filtered(writer)
        ):
            if all(node.location.valid() for node in way.nodes):
                writer.add_way(way)
    return path


def commands(options, folder):
    travel, city = las_palmas(options.data, folder / "city"), Path(options.data) / "las-palmas"
    warm_up(travel)

    def command(*words):
        return lambda: subprocess.run(
            [sys.executable, "-m", "carecast", *words, "-w", folder / "city"], check=True, capture_output=True
        )

    trip = (
        "route",
        "--from",
        "28.1247,-15.4344",
        "--to",
        travel.hospitals.ids[0],
        "--now",
        TUESDAY.isoformat(),
    )
    entrants = {
        f"carecast route --mode {mode}": command(*trip, "--mode", mode) for mode in ("car", "transit")
    }
    for mode in ("car", "walk", "transit"):
        entrants[f"Travel.route, {mode}"] = lambda mode=mode: travel.route(
            28.1247, -15.4344, 0, mode, TUESDAY
        )
    entrants["carecast travel find"] = command("travel", "find", "telde")
    entrants["Travel.find"] = lambda: travel.find("leon castillo")
    entrants["Travel.streets, 1 km square"] = lambda: travel.streets(28.12, -15.44, 28.129, -15.43)
    took_s = race(entrants, 3)
    for name, file in (("roads", "roads.osm.pbf"), ("timetable", "gtfs.zip")):
        for old in (folder / "city" / FOLDER).iterdir() if name == "roads" else ():
            old.unlink()
        started = time.perf_counter()
        command("travel", name, city / file)()
        took_s[f"carecast travel {name}"] = time.perf_counter() - started
    print_table(["Call", "ms"], [[name, f"{seconds * 1e3:,.1f}"] for name, seconds in took_s.items()])


def write_lattice(path, side, every, rng):
    """`side` squared nodes, with a junction at one in `every`. A third of the side streets are one-way."""
    streets = round(side / np.sqrt(2 * every - 1))
    span = (streets - 1) * every + 1
    row, column = np.indices((span, span))
    used = (row % every == 0) | (column % every == 0)
    ids = used.cumsum().reshape(span, span)
    lat, lon = (
        start + (axis[used] + rng.uniform(-0.2, 0.2, used.sum())) * 0.0008 / every
        for start, axis in ((40, row), (20, column))
    )
    with osmium.SimpleWriter(path) as writer:
        for number, location in enumerate(zip(lon.tolist(), lat.tolist(), strict=True), start=1):
            writer.add_node(osmium.osm.mutable.Node(id=number, location=location))
        for number, nodes in enumerate([*ids[::every], *ids.T[::every]], start=1):
            tags = {"highway": "primary" if number % 10 == 0 else "residential", "name": f"Street {number}"}
            if number % 10 and number % 3 == 0:
                tags["oneway"] = "yes" if number % 2 else "-1"
            writer.add_way(osmium.osm.mutable.Way(id=number, nodes=nodes.tolist(), tags=tags))
    return np.column_stack((lat, lon))


def large(options, folder):
    rng = np.random.default_rng(options.seed)
    points = write_lattice(folder / "lattice.osm.pbf", options.side, options.junction_every, rng)
    workspace = new_workspace(
        folder / "city", hospitals_at(rng.choice(points, 113)), [Region(timezone="UTC")]
    )
    started = time.perf_counter()
    load = ["travel", "roads", folder / "lattice.osm.pbf", "-w", workspace.folder]
    subprocess.run([sys.executable, "-m", "carecast", *load], check=True, stdout=subprocess.DEVNULL)
    build_s, used = time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN)
    started = time.perf_counter()
    with workspace.store.read() as session:
        travel = open_travel(session)
    open_s = time.perf_counter() - started
    took_s = [timed(travel, rng.choice(points, 300) + 1e-4, mode)[1] for mode in PROFILES]
    figures = {
        "Nodes": len(points),
        "Junctions": len(travel.street_map.degree),
        "Build, s": build_s,
        "Build, CPU s": used.ru_utime + used.ru_stime,
        "Peak memory, GB": used.ru_maxrss * 1024 / 1e9,
        "On disk, GB": sum(file.stat().st_size for file in (workspace.folder / FOLDER).iterdir()) / 1e9,
        "Open, ms": open_s * 1e3,
        "Times, ms": np.median(took_s) * 1e3,
        "99th percentile": np.quantile(took_s, 0.99) * 1e3,
    }
    print_table(list(figures), [list(figures.values())])


def main():
    parts = {part.__name__: part for part in (accuracy, peers, commands, large)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=parts)
    parser.add_argument("data", nargs="?", type=Path)
    parser.add_argument("--python", help="An interpreter that has benchmarks/requirements/travel.txt.")
    parser.add_argument("--extract", type=Path)
    parser.add_argument("--keep", type=Path, help="A folder where the peers keep one extract's data.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--side", type=int, default=1000)
    parser.add_argument("--junction-every", type=int, default=1)
    options = parser.parse_args()
    if (options.data is None and options.part != "large") or (
        options.python is None and options.part == "peers"
    ):
        parser.error("this part needs more arguments; see --help")
    with tempfile.TemporaryDirectory() as folder:
        parts[options.part](options, Path(folder))


if __name__ == "__main__":
    main()

"""The peers of `benchmarks.travel`, which runs this under their Python: a job in, a result out, as JSON."""

import json
import shutil
import subprocess
import sys
import time
import zipfile
from datetime import date
from pathlib import Path
from statistics import median


def osrm_engine(job):
    import osrm

    folder = Path(job["folder"]) / f"osrm-{job['profile']}"
    if not (folder / "map.osrm.hsgr").exists():
        folder.mkdir(exist_ok=True)
        shutil.copyfile(job["extract"], folder / "map.osm.pbf")
        profile = Path(osrm.__file__).parent / "share" / "profiles" / f"{job['profile']}.lua"
        for step in (["extract", "-p", profile, "map.osm.pbf"], ["contract", "map.osrm"]):
            subprocess.run([sys.executable, "-m", "osrm", *step], cwd=folder, check=True, capture_output=True)
    engine = osrm.OSRM(str(folder / "map.osrm"))
    targets = [(lon, lat) for lat, lon in job["targets"]]
    others = list(range(1, len(targets) + 1))

    def ask(lat, lon):
        table = osrm.TableParameters(
            coordinates=[(lon, lat), *targets], sources=[0], destinations=others, generate_hints=False
        )
        return list(engine.Table(table)["durations"][0])

    return ask


def ferrobus_engine(job):
    import ferrobus

    folder = Path(job["folder"]) / "ferrobus"
    zipfile.ZipFile(job["feed"]).extractall(folder)
    model = ferrobus.create_transit_model(job["extract"], [str(folder)], date.fromisoformat(job["day"]), 600)

    def point(lat, lon):
        return ferrobus.create_transit_point(lat, lon, model, 1800, job["stops"])

    targets = [point(*target) for target in job["targets"]]

    def ask(lat, lon):
        routes = ferrobus.find_routes_one_to_many(model, point(lat, lon), targets, job["start_s"], 5)
        return [route and route["travel_time_seconds"] for route in routes]

    return ask


def main():
    job = json.load(sys.stdin)
    ask = (osrm_engine if "profile" in job else ferrobus_engine)(job)
    seconds, took_s = [], []
    for origin in job["origins"]:
        started = time.process_time()
        seconds.append(ask(*origin))
        took_s.append(time.process_time() - started)
    print(json.dumps({"seconds": seconds, "took_s": median(took_s)}))


if __name__ == "__main__":
    main()

"""carecast's whole count beside the spatial joins of DuckDB and SedonaDB, which only locate.

pip install -r benchmarks/requirements/counting.txt
"""

import argparse
import time
import warnings
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import polars as pl
import sedonadb
import shapely
from duckdb_extensions import import_extension

import carecast
from benchmarks import ping_load
from benchmarks.timing import print_table, race

JOIN = """SELECT c.position, count(*) AS hits
FROM {} p JOIN campuses c ON ST_Intersects(c.shape, ST_Point(p.lon, p.lat)) GROUP BY 1"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds manila/hospitals.geojson")
    parser.add_argument("--pings", type=int, default=20_000_000)
    parser.add_argument("--days", type=int, default=7)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--cpu", action="store_true", help="give CPU seconds, as on a machine that is busy")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", carecast.CarecastWarning)

    hospitals = ping_load.campuses(arguments.data)
    pings = ping_load.pings(hospitals, arguments.pings, ping_load.START_S, arguments.days * 86_400, seed=0)
    lat, lon = pings["lat"].to_numpy(), pings["lon"].to_numpy()
    points = pings.select("lat", "lon").to_arrow()
    outlines = pl.DataFrame(
        {"position": range(len(hospitals)), "wkt": shapely.to_wkt(hospitals.campuses.shapes, -1).tolist()}
    )
    outlines = outlines.to_arrow(compat_level=pl.CompatLevel.oldest())
    shapes = "SELECT position, ST_GeomFromText(wkt) AS shape FROM outlines"

    import_extension("spatial")
    duck = duckdb.connect()
    duck.execute("LOAD spatial; SET enable_progress_bar = false")
    duck.register("outlines", outlines)
    duck.execute(f"CREATE TABLE campuses AS {shapes}")
    duck.from_arrow(points).create("points")
    sedona = sedonadb.connect()
    sedona.create_data_frame(outlines).to_view("outlines")
    sedona.sql(shapes).to_memtable().to_view("campuses")
    sedona.create_data_frame(points).to_memtable().to_view("points")

    hits = int((hospitals.locate(lat, lon) >= 0).sum())
    theirs = sum(hits for _, hits in duck.execute(JOIN.format("points")).fetchall())
    print(
        f"{len(pings):,} pings; carecast finds {hits:,} on a campus, and DuckDB {theirs:,} with overlaps twice.\n"
    )

    def contest(name, ours, floor, duck_source, sedona_source):
        entrants = {
            "ours": ours,
            "floor": floor,
            "duck": lambda: duck.execute(JOIN.format(duck_source)).fetchall(),
            "sedona": lambda: sedona.sql(JOIN.format(sedona_source)).to_arrow_table(),
        }
        best = race(entrants, arguments.rounds, time.process_time if arguments.cpu else time.perf_counter)
        return [name, *best.values(), f"{min(best['duck'], best['sedona']) / best['ours']:.1f}×"]

    rows = [
        contest(
            "In memory, `locate`", lambda: hospitals.locate(lat, lon), lambda: lat + lon, "points", "points"
        )
    ]
    with TemporaryDirectory() as scratch:
        parquet, csv = Path(scratch, "pings.parquet"), Path(scratch, "pings.csv")
        pings.write_parquet(parquet)
        pings.write_csv(csv)
        sedona.read_parquet(str(parquet)).to_view("from_parquet")
        sedona.sql(
            f"CREATE EXTERNAL TABLE from_csv STORED AS CSV LOCATION '{csv}' OPTIONS ('format.has_header' 'true')"
        ).execute()
        for name, path, read in (("Parquet", parquet, pl.read_parquet), ("CSV", csv, pl.read_csv)):
            rows.append(
                contest(
                    f"{name}, `count_outpatients`",
                    lambda path=path: carecast.count_outpatients(path, hospitals, timezone="Asia/Manila"),
                    lambda path=path, read=read: read(path),
                    f"'{path}'",
                    f"from_{name.lower()}",
                )
            )
    print_table(
        ["Input", "carecast, s", "Floor, s", "DuckDB, s", "SedonaDB, s", "Against the faster peer"], rows
    )


if __name__ == "__main__":
    main()

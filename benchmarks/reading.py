"""How fast the readers are beside Polars, on simulated files.

python -m benchmarks.reading tables    # messy exports, beside Polars on the clean file
python -m benchmarks.reading forms     # posted waits and nested JSON, beside a tenth of the rows
python -m benchmarks.reading pings     # the ping scan, beside Polars just reading the file
"""

import argparse
import json
import tempfile
import time
from collections.abc import Callable
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks.timing import print_table, race
from carecast.hospitals import Hospital, Hospitals
from carecast.readers.pings import scan_pings
from carecast.readers.series import read_series
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions

START = datetime(2022, 1, 1)
RATIOS = ("Ratio of CPU", "Ratio of wall time")
PEERS = {
    "typed": "Polars, clean file, finding the dates itself",
    "told": "Polars, clean file, told the date format",
    "untyped": "Polars, clean file, dates left as text",
}


def race_cpu(entrants: dict[str, Callable[[], object]], rounds: int) -> dict[str, tuple[float, float]]:
    """Each entrant's best wall time and its best processor time, which other work on the machine disturbs less."""
    used = dict.fromkeys(entrants, float("inf"))

    def counted(name: str) -> None:
        started = time.process_time()
        entrants[name]()
        used[name] = min(used[name], time.process_time() - started)

    wall = race({name: partial(counted, name) for name in entrants}, rounds)
    return {name: (wall[name], used[name]) for name in entrants}


def compared(ours: tuple[float, float], theirs: tuple[float, float]) -> list[float]:
    return [theirs[1], ours[1], ours[1] / theirs[1], ours[0] / theirs[0]]


def series_rows(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    """Hour after hour from 100 hospitals."""
    row = pl.int_range(rows, eager=True)
    return pl.select(
        hospital_id="Hôpital " + (row % 100).cast(pl.String),
        time=START + pl.duration(hours=row // 100),
        value=pl.Series(rng.integers(0, 900, rows) / 10),
    )


def visit_rows(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    arrived = START + pl.duration(minutes=pl.Series(np.sort(rng.integers(0, 2 * rows, rows))))
    return pl.select(
        visit_id=pl.int_range(rows),
        hospital_id="Hôpital " + pl.Series(rng.integers(0, 20, rows)).cast(pl.String),
        arrived_at=arrived,
        started_at=arrived + pl.duration(minutes=pl.Series(rng.integers(0, 240, rows))),
    )


def write_messy(frame: pl.DataFrame, path: Path) -> None:
    """Windows-1252 and semicolons, day-first dates, decimal commas, titles, blank rows, "n/d" and a total."""
    last = pl.nth(frame.width - 1)
    text = frame.with_columns(pl.when(pl.int_range(pl.len()) % 97 > 0).then(last)).write_csv(
        include_header=False,
        separator=";",
        decimal_comma=True,
        null_value="n/d",
        datetime_format="%d/%m/%Y %H:%M",
    )
    lines = text.splitlines()
    for position in range(5000, len(lines), 5000):
        lines[position] += "\r\n" + ";" * (frame.width - 1)
    header = ";".join(f" {name.replace('_', ' ').upper()} " for name in frame.columns)
    total = "Total" + ";" * (frame.width - 1) + "1"
    path.write_bytes("\r\n".join(["Relevé des urgences", "", header, *lines, total, ""]).encode("cp1252"))


def _told_the_format(path: Path) -> pl.DataFrame:
    times = pl.selectors.matches("^time$|_at$").str.to_datetime("%Y-%m-%d %H:%M:%S")
    return pl.scan_csv(path).with_columns(times).collect()


def tables(folder: Path, rows: int) -> None:
    results = []
    for name, make, read in (("series", series_rows, read_series), ("visits", visit_rows, read_visits)):
        frame = make(rows, np.random.default_rng(0))
        clean, messy, tenth = (folder / f"{name}-{form}.csv" for form in ("clean", "messy", "tenth"))
        frame.write_csv(clean, datetime_format="%Y-%m-%d %H:%M:%S")
        write_messy(frame, messy)
        write_messy(frame.head(rows // 10), tenth)
        assert read(messy, ReadOptions()).frame.height >= 0.98 * rows
        best = race_cpu(
            {
                "typed": partial(pl.read_csv, clean, try_parse_dates=True),
                "told": partial(_told_the_format, clean),
                "untyped": partial(pl.read_csv, clean),
                **{path.stem: partial(read, path, ReadOptions()) for path in (messy, tenth)},
            },
            rounds=3,
        )
        ours = best[messy.stem]
        results += [
            [name, label, *compared(ours, best[run])]
            for run, label in (PEERS | {tenth.stem: "carecast, a tenth of the messy file"}).items()
        ]
    print(f"{rows:,} simulated rows\n")
    print_table(["Table", "Beside", "Its CPU (s)", "Messy file, CPU (s)", *RATIOS], results)


def forms(folder: Path, rows: int) -> None:
    """Ten times the rows in the forms that take more work than a cast."""
    rng, runs = np.random.default_rng(0), {}
    for size in (rows // 10, rows):
        frame = series_rows(size, rng)
        frame.columns = ["site", "time", "wait"]
        minutes = pl.lit(pl.Series(rng.integers(0, 600, size)))
        frame = frame.with_columns(pl.col("time").dt.to_string("%F %T"), wait=minutes)
        posted = frame.with_columns(wait=pl.format("{} hr {} min", minutes // 60, minutes % 60))
        posted.write_csv(worded := folder / f"{size}.csv")
        by_site = {
            site: part.to_dicts()
            for (site,), part in frame.partition_by("site", as_dict=True, include_key=False).items()
        }
        (nested := folder / f"{size}.json").write_text(json.dumps(by_site))
        runs[f"Posted waits {size}"] = partial(read_series, worded, ReadOptions())
        runs[f"Nested JSON {size}"] = partial(read_series, nested, ReadOptions(records="*"))
    best = race_cpu(runs, rounds=2)
    results = [
        [name, *compared(best[f"{name} {rows}"], best[f"{name} {rows // 10}"])]
        for name in ("Posted waits", "Nested JSON")
    ]
    print(f"{rows:,} simulated rows\n")
    print_table(["Form", "A tenth, CPU (s)", "All, CPU (s)", *RATIOS], results)


def city(rng: np.random.Generator) -> Hospitals:
    places = rng.uniform((39.7, 116.1), (40.1, 116.7), (113, 2))
    return Hospitals(
        Hospital(id=str(n), name=str(n), lat=lat, lon=lon, radius_m=200)
        for n, (lat, lon) in enumerate(places)
    )


def ping_rows(rows: int, rng: np.random.Generator) -> pl.DataFrame:
    return pl.DataFrame(
        {
            "uid": rng.integers(0, 500_000, rows),
            "lat": rng.uniform(39.7, 40.1, rows).round(6),
            "lon": rng.uniform(116.1, 116.7, rows).round(6),
            "timestamp": 1_740_000_000 + rng.integers(0, int(timedelta(days=7).total_seconds()), rows),
            "accuracy": rng.integers(5, 60, rows).astype(np.float64),
        }
    )


def pings(folder: Path, rows: int) -> None:
    rng = np.random.default_rng(0)
    near, plain = city(rng).campuses.near, ping_rows(rows, rng)
    names = pl.Series([rng.bytes(8).hex() for _ in range(500_000)])
    named, stamp = plain.with_columns(uid=names.gather(plain["uid"])), pl.from_epoch("timestamp")
    dirty = (
        pl.when(pl.int_range(pl.len()) % 1000 > 0).then(pl.col("lat").cast(pl.String)).otherwise(pl.lit("?"))
    )
    forms = {
        "CSV, integer ids, epochs": lambda: plain,
        "CSV, text ids, epochs": lambda: named,
        "CSV, text ids, ISO times": lambda: named.with_columns(stamp.dt.to_string("%Y-%m-%dT%H:%M:%SZ")),
        "CSV, text ids, epochs, 0.1% dirty": lambda: named.with_columns(dirty),
        "Parquet, integer ids, epochs": lambda: plain,
        "Parquet, text ids, datetimes": lambda: named.with_columns(stamp),
    }
    results = []
    for form, make in forms.items():
        path, csv = folder / "pings", form.startswith("CSV")
        make().write_csv(path) if csv else make().write_parquet(path)
        scan = partial(scan_pings, path, ReadOptions(timezone="Asia/Shanghai"), near)
        best = race_cpu(
            {"floor": partial(pl.read_csv if csv else pl.read_parquet, path), "scan": scan}, rounds=2
        )
        results.append([form, *compared(best["scan"], best["floor"])])
    print(f"{rows:,} simulated pings, of which {near(plain['lat'], plain['lon']).mean():.1%} are kept\n")
    print_table(["File", "Polars just reading, CPU (s)", "scan_pings, CPU (s)", *RATIOS], results)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("part", choices=["tables", "forms", "pings"])
    parser.add_argument("--size", type=int, help="rows")
    arguments = parser.parse_args()
    run, size = {"tables": (tables, 10**6), "forms": (forms, 300_000), "pings": (pings, 10**7)}[
        arguments.part
    ]
    with tempfile.TemporaryDirectory() as scratch:
        run(Path(scratch), arguments.size or size)

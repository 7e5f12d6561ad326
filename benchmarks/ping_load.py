"""A city-wide ping log for the speed benchmarks: 113 campuses, and about 1.5% of pings on one of them."""

from pathlib import Path

import msgspec
import numpy as np
import polars as pl
import shapely

from carecast.hospitals import Hospitals
from carecast.readers.hospitals import read_hospitals

START_S = 1_741_000_000 // 86_400 * 86_400
CAMPUSES = 113


def campuses(data: Path) -> Hospitals:
    """Manila's real outlines, and shifted copies of them to make up the paper's number."""
    real = list(read_hospitals(data / "manila" / "hospitals.geojson")[0])
    copies = []
    for number in range(CAMPUSES):
        hospital, shift = real[number % len(real)], number // len(real) * np.array([0.11, 0.03])
        outline = shapely.transform(shapely.from_wkb(hospital.outline), shift.__add__)
        moved = {
            "lon": hospital.lon + shift.item(0),
            "lat": hospital.lat + shift.item(1),
            "outline": outline.wkb,
        }
        copies.append(msgspec.structs.replace(hospital, id=f"h{number}", **moved))
    return Hospitals(copies)


def pings(
    hospitals: Hospitals, rows: int, start_s: int, length_s: int, seed: int, hits: float = 0.015
) -> pl.DataFrame:
    """In time order. The hits come in visits of about ten pings, and the rest fall anywhere in the city."""
    rng = np.random.default_rng(seed)
    west, south, east, north = shapely.total_bounds(hospitals.campuses.shapes)
    lon, lat = rng.uniform(west, east, rows), rng.uniform(south, north, rows)
    time_s, device = rng.integers(start_s, start_s + length_s, rows), rng.integers(0, 3_000_000, rows)

    on_campus = int(rows * hits)
    boxes = shapely.bounds(hospitals.campuses.shapes)
    visit = rng.integers(0, on_campus // 10 + 1, on_campus)
    campus = visit % len(hospitals)
    missing = np.arange(on_campus)
    while len(missing):
        box = boxes[campus[missing]]
        lon[missing], lat[missing] = rng.uniform(box[:, :2], box[:, 2:]).T
        missing = missing[
            ~shapely.contains_xy(hospitals.campuses.shapes[campus[missing]], lon[missing], lat[missing])
        ]
    stay_s = np.minimum(rng.lognormal(np.log(5400), 0.6, on_campus // 10 + 1), length_s)
    came_s = start_s + rng.random(len(stay_s)) * (length_s - stay_s)
    time_s[:on_campus] = came_s[visit] + stay_s[visit] * rng.random(on_campus)
    device[:on_campus] = rng.integers(3_000_000, 10**9, len(stay_s))[visit]
    return (
        pl.DataFrame(
            {
                "uid": device,
                "lat": lat,
                "lon": lon,
                "timestamp": time_s,
                "accuracy": rng.lognormal(np.log(25), 0.8, rows),
            }
        )
        .sort("timestamp")
        .with_columns(
            (pl.col("uid").hash() // 10**4).cast(pl.String).str.pad_start(16, "d"),
            pl.col("lat", "lon").round(6),
            pl.col("accuracy").round().cast(pl.Int32),
        )
    )

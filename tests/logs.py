"""Small ping logs, written by hand round two square campuses."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import shapely

from carecast.hospitals import Hospital, Hospitals

START = datetime(2025, 3, 3, tzinfo=UTC)
INSIDE = (39.901, 116.401)
AWAY = (39.95, 116.45)

HOSPITALS = Hospitals(
    Hospital(
        id=name,
        name=name.title(),
        lat=39.901,
        lon=west + 0.001,
        outline=shapely.box(west, 39.9, west + 0.002, 39.902).wkb,
    )
    for name, west in (("west", 116.4), ("east", 116.41))
)


def at(hours):
    return START + timedelta(hours=hours)


def pings(uid, hours, where=INSIDE, accuracy=10):
    times = [at(round(hour * 3600) / 3600) for hour in hours]
    return pl.DataFrame(
        {"uid": uid, "lat": where[0], "lon": where[1], "timestamp": times, "accuracy": accuracy}
    )


def stay(uid, start_h, end_h, every_min=5, **more):
    return pings(uid, np.arange(start_h, end_h + 1e-6, every_min / 60), **more)


def log(*parts, days=1):
    """With a phone across town that keeps the feed alive."""
    return pl.concat([stay("elsewhere", 0, 24 * days, 10, where=AWAY), *parts])


def column(counts, name, *hours, hospital="west"):
    values = dict(
        counts.filter(hospital_id=hospital)
        .select(pl.col("time").dt.convert_time_zone("UTC"), name)
        .iter_rows()
    )
    return [values[at(hour)] for hour in hours]

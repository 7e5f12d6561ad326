"""Small workspaces whose every reading the test chooses."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
from fastapi.testclient import TestClient

from benchmarks.workspaces import new_workspace
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region
from carecast.web.app import create_app

NOON = datetime(2025, 3, 5, 12, tzinfo=UTC)
HOURS = 21 * 24
HERE = {"lat": 45.004321, "lon": 7.008765}
IDS = ("a", "way/7")


def workspace(folder, *sections, **series):
    """Two hospitals. `a` and `b` are their patients present, hourly up to NOON."""
    hospitals = Hospitals(
        Hospital(id=id_, name=f"Hospital {id_}", lat=45.01, lon=7 + n / 100, emergency=True, capacity=20)
        for n, id_ in enumerate(IDS)
    )
    made = new_workspace(
        folder, hospitals, [Region(timezone="Europe/Rome", emergency_number="112"), *sections]
    )
    for name, values in series.items():
        add(made, IDS["ab".index(name)], values)
    return made


def add(made, id_, values, end=NOON):
    times = [end - timedelta(hours=back) for back in range(len(values))][::-1]
    rows = pl.DataFrame({"hospital_id": id_, "time": times, "value": np.array(values, float)})
    made.ingest("series", rows, now=end, metric="present", warn=False)


def client(made, now=NOON, **options):
    return TestClient(create_app(made, now), **options)

"""Small workspaces, with ids that cannot turn up in a file by chance."""

from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.series.tables import readings_table
from carecast.tables import series_schema
from carecast.workspace import Workspace
from tests.logs import HOSPITALS, at, stay


def hour(number):
    return datetime(2025, 11, 2, tzinfo=UTC) + timedelta(hours=number)


def rows(values):
    return pl.DataFrame(
        [("west", hour(number), value) for number, value in values.items()],
        series_schema("UTC"),
        orient="row",
    )


def readings(session):
    return readings_table(session, "present", "published")


def make(folder, url):
    return Workspace.create(folder, HOSPITALS, "UTC", database=url)


def day_of_pings(day, devices):
    """Each device stays from about 8 to 11, and a phone across town keeps the feed alive."""
    start = 24 * day
    stays = [stay(device, start + 8 + turn / 60, start + 11) for turn, device in enumerate(devices)]
    return pl.concat([stay("phone-across-town", start, start + 23.9, 10, where=(39.95, 116.45)), *stays])


def add_pings(workspace, pings):
    return workspace.ingest("pings", pings, now=at(24 * 365), warn=False)[0]


def visit_log(ids, first_h=0):
    hours = [first_h + turn / 4 for turn in range(len(ids))]
    times = {"arrived_at": 0, "started_at": 0.5, "ended_at": 1}
    return pl.DataFrame(
        {"visit_id": ids, "hospital_id": "west"}
        | {name: [at(hour + later) for hour in hours] for name, later in times.items()}
    )

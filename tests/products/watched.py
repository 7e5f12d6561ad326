"""Small workspaces for the tests of surges, the webhook and the running record."""

from datetime import UTC, datetime, timedelta

import polars as pl

from benchmarks.workspaces import new_workspace, put_readings
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region

HOUR = timedelta(hours=1)


def workspace_of(folder, ids, *sections, timezone="America/Toronto", **details):
    """`details` gives some hospitals, by id, more fields."""
    hospitals = [
        Hospital(**{"id": id_, "name": id_, "lat": 45, "lon": -73, **details.get(id_, {})}) for id_ in ids
    ]
    return new_workspace(folder, Hospitals(hospitals), [Region(timezone=timezone), *sections])


def store(workspace, id_, values, last: datetime, metric="present", step=HOUR):
    """Readings that end at `last`. NaN is no reading."""
    times = [last.astimezone(UTC) - back * step for back in reversed(range(len(values)))]
    rows = pl.DataFrame({"hospital_id": id_, "time": times, "value": list(map(float, values))}).drop_nans(
        "value"
    )
    with workspace.store.write() as session:
        put_readings(session, metric, rows)

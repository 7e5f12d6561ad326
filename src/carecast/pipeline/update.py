"""The hourly job: everything that is worked out from what has been ingested."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import polars as pl

from carecast.pipeline.forecasts import ForecastSummary, issue_forecasts
from carecast.pipeline.history import history
from carecast.pipeline.waits import WaitsRefreshed, refresh_waits
from carecast.store.workspace import Session, Workspace

_SCALE_HISTORY = timedelta(weeks=4)
_SCALE_HOURS = 48
_SCALE_PHONES = 200
"""A scale needs this many hours with both counts, and this many phone-hours in them."""


@dataclass
class Updated:
    forecasts: ForecastSummary
    waits: WaitsRefreshed
    phone_scales: dict[str, float]


def update(workspace: Workspace, now: datetime) -> Updated:
    with workspace.write() as session:
        scales = phone_scales(session, now)
        session.save_record("phone_scales", scales)
        return Updated(issue_forecasts(session, now), refresh_waits(session, now), scales)


def phone_scales(session: Session, now: datetime) -> dict[str, float]:
    """People for each phone, where a hospital has both pings and a count of patients present."""
    since = now.astimezone(UTC) - _SCALE_HISTORY
    phones = history(session, "outpatients", now, since)
    people = history(session, "present", now, since).with_columns(pl.col("time").dt.truncate("1h"))
    both = phones.join(
        people.unique(["hospital_id", "time"], keep="last"), on=["hospital_id", "time"], suffix="_people"
    )
    sums = (
        both.group_by("hospital_id").agg(pl.len(), pl.col("value", "value_people").sum()).sort("hospital_id")
    )
    sums = sums.filter(
        pl.col("len") >= _SCALE_HOURS, pl.col("value") >= _SCALE_PHONES, pl.col("value_people") > 0
    )
    return dict(sums.select("hospital_id", (pl.col("value_people") / pl.col("value")).round(3)).iter_rows())

"""The waits that updates issued, and what patients then really waited."""

from datetime import datetime, timedelta

import polars as pl

from carecast.inputs.visits.tables import VISITS
from carecast.products.waits.audience import (
    is_meant,
)
from carecast.products.waits.expected import ISSUED
from carecast.store.store import Session
from carecast.times import HOUR_MS, MINUTE_MS, to_ms
from carecast.visits.log import VisitLog, known_at


def issued_waits(
    session: Session,
    start: datetime | None = None,
    end: datetime | None = None,
    only: list[str] | None = None,
) -> pl.DataFrame:
    """What each update predicted, with `issued_at` and the baseline `rolling_mean_min`."""
    return session.table(ISSUED, hospital_id=only or session.hospitals.ids).read(start, end)


def waits_of_seen(
    session: Session, start: datetime, now: datetime, only: list[str] | None = None
) -> pl.DataFrame:
    """The `hospital_id`, `service`, `priority`, time it `came` and `actual_min` of each visit seen by `now`."""
    visits = known_at(
        session.table(VISITS, hospital_id=only or session.hospitals.ids).read(start, now), to_ms(now)
    )
    log = VisitLog.of(visits)
    waits = visits.select(
        "hospital_id", "service", "priority", came="time", actual_min=(log.started - log.arrived) / MINUTE_MS
    )
    return waits.filter(log.seen)


def scored_waits(session: Session, start: datetime, now: datetime) -> pl.DataFrame:
    """Issued predictions, each beside the `actual_min` of every visit of its priorities within 15 minutes of it."""
    outcomes = waits_of_seen(session, start, now)
    any_service = outcomes.with_columns(service=pl.lit(None, pl.String))
    outcomes = pl.concat([outcomes.drop_nulls("service"), any_service])
    # A prediction counts only for those who came after it was made.
    quarter = timedelta(minutes=15)
    issued = issued_waits(session, start, now).with_columns(
        opens=pl.max_horizontal(pl.col("time") - quarter, "issued_at"),
        hour=pl.col("time").dt.epoch("ms") // HOUR_MS,
    )
    hour = pl.col("came").dt.epoch("ms") // HOUR_MS
    nearby = pl.concat(outcomes.with_columns(hour=hour + step) for step in (-1, 0, 1))
    pairs = issued.join(nearby, on=["hospital_id", "service", "hour"], nulls_equal=True)
    return pairs.filter(pl.col("came").is_between("opens", pl.col("time") + quarter), is_meant()).drop(
        "priority", "opens", "hour", "came"
    )

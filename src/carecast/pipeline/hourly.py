"""Readings as the forecasts see them, so that a threshold or a score compares like with like."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np
import polars as pl

from carecast.forecasting.frozen import frozen_values
from carecast.forecasting.series import HospitalSeries, split
from carecast.forecasting.steps import Unsuitable
from carecast.metrics import Metric
from carecast.pipeline.history import history
from carecast.store.workspace import Session
from carecast.tables import series_schema
from carecast.times import DAY_US, HOUR_US


def each_hourly(metric: Metric, readings: pl.DataFrame) -> tuple[list[HospitalSeries], dict[str, str]]:
    """Each hospital's readings, fit to forecast by the hour, and for those that cannot be, why not."""
    everyone, unsuitable = [], {}
    for own in split(readings):
        try:
            everyone.append(own.hourly(adds_up=metric == "arrivals"))
        except Unsuitable as reason:
            unsuitable[own.hospital_id] = str(reason)
    return everyone, unsuitable


def hourly_readings(
    session: Session, metric: Metric, now: datetime, since: datetime, without: Sequence[str] = ()
) -> pl.DataFrame:
    """Each hour's latest reading, or all its arrivals, at the hour's start. A frozen feed's are left out."""
    ids, times, values = [], [np.empty(0, np.int64)], [np.empty(0)]
    everyone, _ = each_hourly(metric, history(session, metric, now, since, without))
    for own in everyone:
        hour_us = own.instant_us - own.wall_us % HOUR_US
        kept = np.append(hour_us[1:] != hour_us[:-1], True)
        kept &= ~frozen_values(own.values, np.ptp(own.instant_us) / DAY_US)
        ids.append(own.hospital_id)
        times.append(hour_us[kept])
        values.append(own.values[kept])
    owners = pl.Series(ids, dtype=pl.String).gather(np.repeat(np.arange(len(ids)), list(map(len, times[1:]))))
    columns = {"hospital_id": owners, "time": np.concatenate(times), "value": np.concatenate(values)}
    return pl.DataFrame(columns).cast(series_schema(session.timezone))

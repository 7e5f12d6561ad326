"""Which readings are believed. Rankings, forecasts, thresholds, scores and pages all get theirs from here."""

from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.forecasting.frozen import frozen_values
from carecast.metrics import METRICS, Metric
from carecast.recommend.answers import Freshness
from carecast.recommend.settings import RankingSettings
from carecast.series.history import history
from carecast.series.hourly import by_hour
from carecast.store.store import Session
from carecast.times import DAY_S, HOUR_S

RECENT = timedelta(weeks=8)
"""How much history says what is usual."""
_EMPTY_DAYS = 3


class Believed(NamedTuple):
    readings: pl.DataFrame
    """Those of `history` that are believed."""
    doubted: dict[str, Freshness]
    """The hospitals whose latest reading is not, each with the state that its feed is therefore in."""


class Latest(NamedTuple):
    freshness: Freshness
    as_of: datetime
    value: float


def believed(
    session: Session, metric: Metric, now: datetime, since: datetime, only: list[str] | None = None
) -> Believed:
    """From `since` up to and including `now`, judged by what was known at `now`."""
    readings = history(session, metric, now, since, only)
    times_s, values = readings["time"].dt.epoch("s").to_numpy(), readings["value"].to_numpy()
    kept, start = ~np.isnan(values), 0
    doubted: dict[str, Freshness] = {}
    for length, id_ in readings["hospital_id"].rle().struct.unnest().iter_rows():
        own = start + np.flatnonzero(kept[start : start + length])
        start += length
        if not kept[start - 1]:
            doubted[id_] = "stale"
        if len(own):
            days = (times_s[own[-1]] - times_s[own[0]]) / DAY_S
            kept[own] = ~frozen_values(values[own], days)
            # A hospital where nobody has ever been seen has a dead feed, or is shut. It is not quiet.
            empty = METRICS[metric].whole_crowd and days >= _EMPTY_DAYS and not values[own].any()
            if empty or not kept[own[-1]]:
                doubted.setdefault(id_, "frozen")
    return Believed(readings.filter(kept), doubted)


def hourly_readings(
    session: Session, metric: Metric, now: datetime, since: datetime, only: list[str] | None = None
) -> pl.DataFrame:
    """As the forecasts see them, so that a threshold or a score compares like with like."""
    return by_hour(believed(session, metric, now, since, only).readings, metric)


def latest_readings(session: Session, metric: Metric, now: datetime) -> dict[str, Latest]:
    """The last believed reading of each hospital that has lately had one. A sum is given as a rate an hour."""
    stale_s = session.store.settings(RankingSettings).stale_after_h * HOUR_S
    readings, doubted = believed(session, metric, now, now.astimezone(UTC) - RECENT)
    last = as_rates(readings, metric).group_by("hospital_id").agg(pl.col("time", "value").last())
    return {
        id_: Latest(
            doubted.get(id_, "stale" if time.timestamp() + stale_s < now.timestamp() else "fresh"),
            time,
            value,
        )
        for id_, time, value in last.iter_rows()
    }


def as_rates(readings: pl.DataFrame, metric: Metric) -> pl.DataFrame:
    """What adds up may be counted by the quarter hour, or by the day. An hour's worth compares."""
    step_s = pl.col("time").dt.epoch("s").diff().median().over("hospital_id").fill_null(HOUR_S)
    return readings.with_columns(pl.col("value") * HOUR_S / step_s) if METRICS[metric].adds_up else readings

"""Each hospital's outlook, from a workspace's readings, forecasts and expected waits."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl

from carecast.forecasting.frozen import frozen_values
from carecast.pipeline.forecasts import latest_forecasts
from carecast.pipeline.history import history
from carecast.pipeline.waits import expected_waits
from carecast.recommend.outlook import STEP_S, Curve, Floats, Outlook, project
from carecast.recommend.services import service_name
from carecast.recommend.settings import RankingSettings
from carecast.store.workspace import Session
from carecast.tables import Metric, time_type

CountFilter = Callable[[Metric, str, Floats], Floats]
"""Takes a metric, a hospital's id and counts (read or forecast, of any shape); returns those to use instead."""

_HISTORY = timedelta(weeks=8)
_HOUR_S = 3600
_FEWEST_READINGS = 6
_FORECAST_LIFE = timedelta(hours=48)
_WAITS = ("wait_min", "wait_min_q10", "wait_min_q90")


def load_outlook(
    session: Session, metric: Metric, now: datetime, counts: CountFilter | None = None
) -> Outlook | None:
    """None if no hospital has lately had a reading of `metric`."""
    since = now.astimezone(UTC) - _HISTORY
    readings = history(session, metric, now, since).with_columns(slot=_hour_of_week(pl.col("time")))
    if readings.is_empty():
        return None
    stale_s = session.workspace.settings(RankingSettings).stale_after_h * _HOUR_S
    outlook = Outlook.unknown(len(session.hospitals), now.timestamp())
    issued = latest_forecasts(session, metric, now).filter(pl.col("as_of") > now - _FORECAST_LIFE)
    forecasts = dict(_by_hospital(session, issued, "mean", "q10", "q90"))
    hours = pl.datetime_range(now - timedelta(hours=26), now + timedelta(hours=29), "1h", eager=True)
    hours = hours.cast(time_type(session.timezone)).dt.truncate("1h")
    hours_s = hours.dt.epoch("s").to_numpy().astype(float)
    slots = pl.select(_hour_of_week(pl.lit(hours))).to_series().to_numpy()

    for row, table in _by_hospital(session, readings, "value", "slot"):
        frozen = frozen_values(table[:, 1], (table[-1, 0] - table[0, 0]) / 86_400)
        time_s, value, slot = table[~frozen].T
        forecast = forecasts.get(row)
        if counts is not None and metric != "wait_min":
            value = counts(metric, session.hospitals.ids[row], value)
            if forecast is not None:
                forecast[:, 1:] = counts(metric, session.hospitals.ids[row], forecast[:, 1:])
        outlook.latest[row], outlook.as_of_s[row], outlook.frozen[row] = value[-1], time_s[-1], frozen[-1]
        if len(value) >= _FEWEST_READINGS:
            outlook.usual[row] = _usual(value)
            outlook.history_h[row] = (time_s[-1] - time_s[0]) / _HOUR_S + 1
        if frozen[-1] or time_s[-1] + stale_s < now.timestamp():
            continue
        outlook.fresh_until_s[row] = time_s[-1] + stale_s
        week = _usual_week(slot.astype(np.intp), value)[slots]
        seen = np.isfinite(week)
        profile = Curve(hours_s[seen], week[seen]) if seen.mean() >= 0.25 else None
        _fill_path(outlook, row, forecast, profile)
    return outlook


def load_waits(session: Session, now: datetime, posted: Outlook | None) -> dict[str | None, Outlook]:
    """By service, with None for any. The visit log's waits win over `posted` ones."""
    size, now_s = len(session.hospitals), now.timestamp()
    stale_s = session.workspace.settings(RankingSettings).stale_after_h * _HOUR_S
    waits = expected_waits(session, now).drop_nulls("wait_min")
    waits = waits.with_columns(pl.col("as_of").dt.epoch("s"))
    outlooks: dict[str | None, Outlook] = {None: posted or Outlook.unknown(size, now_s)}
    by_service = waits.sort("service", nulls_last=False).partition_by("service", as_dict=True)
    for (service,), rows in by_service.items():
        name = None if service is None else service_name(str(service))
        # A service that no hospital lists cannot be asked for, and a log may have hundreds.
        if name is not None and not any(name in map(service_name, h.services) for h in session.hospitals):
            continue
        if name not in outlooks:
            outlooks[name] = Outlook.unknown(size, now_s)
            outlooks[name].copy_rows(outlooks[None], np.ones(size, bool))
        outlook = outlooks[name]
        for row, table in _by_hospital(session, rows, *_WAITS, "as_of"):
            for column in range(3):
                outlook.path[row, :, column] = np.interp(outlook.times_s, table[:, 0], table[:, column + 1])
            outlook.latest[row], outlook.as_of_s[row], outlook.frozen[row] = table[0, 1], table[0, 4], False
            outlook.fresh_until_s[row] = max(table[0, 4] + stale_s, now_s + STEP_S)
            outlook.shaped_until_s[row] = table[-1, 0]
    return outlooks


def _by_hospital(session: Session, rows: pl.DataFrame, *columns: str) -> Iterator[tuple[int, Floats]]:
    """Each hospital's position, and its rows in time order: epoch seconds, then `columns`."""
    ids = session.hospitals.ids
    position = pl.col("hospital_id").replace_strict(ids, range(len(ids)), default=None, return_dtype=pl.Int64)
    rows = rows.select(position, pl.col("time").dt.epoch("s"), *columns).drop_nulls("hospital_id")
    table = rows.sort("hospital_id", "time").cast(pl.Float64).to_numpy(writable=True)
    if len(table):
        for part in np.split(table, np.flatnonzero(np.diff(table[:, 0])) + 1):
            yield int(part[0, 0]), part[:, 1:]


def _hour_of_week(time: pl.Expr) -> pl.Expr:
    return (time.dt.weekday().cast(pl.Int32) - 1) * 24 + time.dt.hour()


def _usual(value: Floats) -> float:
    """The mean as patients meet it, each hour weighted by its own crowd, so that closed nights don't count."""
    value = np.minimum(value, np.sort(value)[int((len(value) - 1) * 0.98)])  # One wild reading would own it.
    return float(value @ value / value.sum()) if value.any() else 0.0


def _usual_week(slot: np.ndarray, value: Floats) -> Floats:
    """The mean in each hour of the week, pulled towards that of the hour of the day. NaN without two days."""
    total, readings = (
        np.bincount(slot, value, 168).reshape(7, 24),
        np.bincount(slot, None, 168).reshape(7, 24),
    )
    days = np.count_nonzero(readings, axis=0)
    day = total.sum(axis=0) / np.where(days >= 2, readings.sum(axis=0), np.nan)
    return ((total + day) / (readings + 1)).ravel()


def _fill_path(outlook: Outlook, row: int, forecast: Floats | None, profile: Curve | None) -> None:
    mean = None if forecast is None else Curve(forecast[:, 0], forecast[:, 1])
    path, outlook.shaped_until_s[row] = project(
        outlook.times_s, outlook.as_of_s[row], outlook.latest[row], mean, profile
    )
    outlook.path[row, :, 0] = path
    if forecast is not None:
        spread = forecast[:, 2:] - forecast[:, 1:2]
        below, above = (np.interp(outlook.times_s, forecast[:, 0], side) for side in spread.T)
        outlook.path[row, :, 1] = np.clip(path + below, 0, path)
        outlook.path[row, :, 2] = np.maximum(path + above, path)

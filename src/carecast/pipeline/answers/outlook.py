"""Each hospital's outlook, from a workspace's readings, forecasts and expected waits."""

from collections.abc import Collection, Iterator
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.forecasting.frozen import frozen_values
from carecast.metrics import Metric
from carecast.pipeline.answers.disclosure import Disclosure, hidden, with_small_counts
from carecast.pipeline.history import history
from carecast.pipeline.issuing.forecasts import Forecasting, forecast_readings, latest_forecasts
from carecast.pipeline.issuing.waits import Waits, expected_waits
from carecast.recommend.answers import Freshness
from carecast.recommend.outlook import Clock, Floats, Outlook, Readings
from carecast.recommend.services import service_name
from carecast.recommend.settings import RankingSettings
from carecast.store.workspace import Session

_HISTORY = timedelta(weeks=8)
_HOUR_S = 3600
_THURSDAY_H = 72
"""The epoch's hour of the week."""
_GAP_S = 1800
_FORECAST_LIFE = timedelta(hours=48)
_HEADCOUNTS = ("present", "outpatients")
_EMPTY_DAYS = 3
_FORECAST = ("mean", "q10", "q90")
_WAITS = ("wait_min", "wait_min_q10", "wait_min_q90")


class Latest(NamedTuple):
    freshness: Freshness
    as_of_s: float
    value: float


def load_outlook(
    session: Session,
    metric: Metric,
    now: datetime,
    disclosure: Disclosure | None = None,
    no_forecast: Collection[str] = (),
) -> Outlook | None:
    """None if no hospital has lately had a reading of `metric`. With `disclosure`, small counts leave no trace.

    `no_forecast` names the hospitals whose path will not be used.
    """
    since = now.astimezone(UTC) - _HISTORY
    readings = history(session, metric, now, since)
    if readings.is_empty():
        return None
    stale_s = session.workspace.settings(RankingSettings).stale_after_h * _HOUR_S
    outlook = Outlook.unknown(len(session.hospitals), now.timestamp())
    wanted = ~pl.col("hospital_id").is_in(list(no_forecast))
    issued = latest_forecasts(session, metric, now).filter(wanted, pl.col("as_of") > now - _FORECAST_LIFE)
    if disclosure:
        limits = disclosure.limits(session, metric, since)
        outlook.few_up_to[:] = list(limits.values())
        each = readings["hospital_id"].replace_strict(limits, default=0).to_numpy()
        readings = readings.with_columns(true="value", value=hidden(readings["value"].to_numpy(), each))
        if (own := readings.filter(wanted)).height:
            issued = _without_small_counts(session, metric, now, own, issued, limits)
    forecasts = dict(_by_hospital(session, issued.sort("hospital_id", "time"), *_FORECAST))
    clock = Clock.at(now)
    for row, feed in _feeds(session, metric, readings):
        outlook.fill(row, feed, forecasts.get(row), clock, stale_s)
    return outlook


def latest_readings(session: Session, metric: Metric, now: datetime) -> dict[str, Latest]:
    """Of each hospital that has lately had one. It agrees with the outlook, and takes much less work."""
    stale_s = session.workspace.settings(RankingSettings).stale_after_h * _HOUR_S
    ids, found = session.hospitals.ids, {}
    for row, feed in _feeds(session, metric, history(session, metric, now, now.astimezone(UTC) - _HISTORY)):
        state: Freshness = "stale" if feed.time_s[-1] + stale_s < now.timestamp() else "fresh"
        found[ids[row]] = Latest("frozen" if feed.frozen else state, feed.time_s[-1], feed.value[-1])
    return found


def _feeds(session: Session, metric: Metric, readings: pl.DataFrame) -> Iterator[tuple[int, Readings]]:
    # Hospitals share their times, and finding the local hour of each row would take longer than all the rest.
    times = readings["time"].unique()
    local_h = times.dt.replace_time_zone(None).dt.epoch("s") // _HOUR_S
    slots = pl.col("time").dt.epoch("us").replace_strict(times.dt.epoch("us"), (local_h + _THURSDAY_H) % 168)
    columns = ["value", "slot", *(["true"] if "true" in readings else [])]
    for row, table in _by_hospital(session, readings.with_columns(slot=slots), *columns):
        days = (table[-1, 0] - table[0, 0]) / 86_400
        frozen = frozen_values(table[:, 1], days)
        time_s, value, slot = (table[~frozen] if frozen.any() else table).T[:3]
        if metric == "arrivals" and len(table) > 1:  # They may be counted by the quarter hour, or by the day.
            value = value * _HOUR_S / np.median(np.diff(table[:, 0]))
        # A hospital where nobody has ever been seen has a dead feed, or is shut. It is not quiet.
        stuck = bool(frozen[-1]) or (metric in _HEADCOUNTS and days >= _EMPTY_DAYS and not value.any())
        # Among stand-ins a feed that sticks on a small count can pass for a quiet night. Saying so tells no count.
        if len(columns) == 3 and table[-1, 3] == table[-min(2, len(table)), 3]:
            stuck |= bool(frozen_values(table[:, 3], days)[-1])
        yield row, Readings(time_s, value, slot, stuck)


def _without_small_counts(
    session: Session,
    metric: Metric,
    now: datetime,
    readings: pl.DataFrame,
    issued: pl.DataFrame,
    limits: dict[str, int],
) -> pl.DataFrame:
    """An issued forecast follows all the true counts behind it. Even whether there is one depends on them."""
    reach = timedelta(days=session.workspace.settings(Forecasting).history_days) + 2 * _FORECAST_LIFE
    small = with_small_counts(session, metric, limits, now.astimezone(UTC) - max(reach, _HISTORY), now)
    telling, columns = pl.col("hospital_id").is_in(list(small)), ("hospital_id", "time", *_FORECAST)
    issued = issued.filter(~telling).select(columns)
    if (own := readings.filter(telling)).height and (
        afresh := forecast_readings(session, metric, own.drop("true"), now)
    ).height:
        return pl.concat([issued, afresh.select(columns)])
    return issued


def load_waits(session: Session, now: datetime, posted: Outlook | None) -> dict[str | None, Outlook]:
    """By service, with None for any. The visit log's waits win over `posted` ones that are no newer."""
    size, now_s = len(session.hospitals), now.timestamp()
    stale_s = session.workspace.settings(Waits).stale_hours * _HOUR_S
    waits = expected_waits(session, now).drop_nulls("wait_min").with_columns(pl.col("as_of").dt.epoch("s"))
    outlooks: dict[str | None, Outlook] = {None: posted or Outlook.unknown(size, now_s)}
    posted_s = np.where(outlooks[None].fresh_until_s >= now_s, outlooks[None].as_of_s, -np.inf)
    listed = {service_name(service) for hospital in session.hospitals for service in hospital.services}
    by_service = waits.sort("service", "hospital_id", "time", nulls_last=False).partition_by(
        "service", as_dict=True
    )
    for (service,), rows in by_service.items():
        name = None if service is None else service_name(str(service))
        if name not in outlooks:
            if name not in listed:  # Nobody can ask for it, and a log may have hundreds.
                continue
            outlooks[name] = Outlook.unknown(size, now_s)
            outlooks[name].copy_rows(outlooks[None], np.ones(size, bool))
        for row, table in _by_hospital(session, rows, *_WAITS, "as_of", "added_min"):
            if table[0, 4] >= posted_s[row] - _HOUR_S:
                _fill_waits(outlooks[name], row, table, stale_s)
    return outlooks


def _fill_waits(outlook: Outlook, row: int, table: Floats, stale_s: float) -> None:
    time_s, *waits, as_of_s, added_min = table.T
    # Hours at which nobody comes have no rows, and a wait drawn across them would be invented.
    covered = np.abs(outlook.times_s[:, None] - time_s).min(axis=1) <= _GAP_S
    for column, wait in enumerate(waits):
        outlook.path[row, :, column] = np.where(covered, np.interp(outlook.times_s, time_s, wait), np.nan)
    outlook.latest[row], outlook.as_of_s[row], outlook.frozen[row] = waits[0][0], as_of_s[0], False
    outlook.fresh_until_s[row] = as_of_s[0] + stale_s
    outlook.shaped_until_s[row] = np.inf if np.ptp(waits[0]) > 0 else time_s[0]
    outlook.deserted[row] = ~covered & (outlook.times_s < outlook.times_s[0] + 24 * _HOUR_S)
    outlook.added[row], outlook.from_log[row], outlook.unreported[row] = added_min[0], True, ~covered


def _by_hospital(session: Session, rows: pl.DataFrame, *columns: str) -> Iterator[tuple[int, Floats]]:
    """Each hospital's position and rows: epoch seconds, then `columns`. `rows` is by hospital and time."""
    positions = {id_: position for position, id_ in enumerate(session.hospitals.ids)}
    table = rows.select(pl.col("time").dt.epoch("s"), *columns).cast(pl.Float64).to_numpy(writable=True)
    start = 0
    for length, id_ in rows["hospital_id"].rle().struct.unnest().iter_rows():
        if id_ in positions:
            yield positions[id_], table[start : start + length]
        start += length

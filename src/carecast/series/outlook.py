"""Lay out a metric's believed readings and stored forecast for the ranking. Nothing is fitted here."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.judgment.verdicts import Verdict
from carecast.metrics import METRICS, Metric
from carecast.recommend.outlook import Clock, Outlook
from carecast.recommend.settings import RankingSettings
from carecast.series.belief import Judgment, as_rates
from carecast.series.usual import (
    OwnReadings,
    deserted_week,
    failed_to_open,
    on_ordinary_days,
    unreported_week,
    usual_pause_s,
    usual_value,
    usual_week,
)
from carecast.store.store import Session
from carecast.times import HOUR_MS, HOUR_S, time_of_week_ms

_FEWEST_READINGS = 6
_FADE_S = 3 * HOUR_S
"""How quickly a reading's departure from what was expected dies away."""


def load_outlook(session: Session, judged: Judgment, metric: Metric, bands: pl.DataFrame) -> Outlook | None:
    """None if no hospital has lately had a believed reading.

    `bands` are the forecasts, as `hospital_id, time, mean, q10, q90`.
    """
    readings, doubts = judged.believed(metric), judged.doubts(metric)
    if readings.is_empty():
        return None
    now, ids = judged.now.astimezone(session.store.zone), session.hospitals.ids
    stale_s = session.store.settings(RankingSettings).stale_after_h * HOUR_S
    outlook, clock = Outlook.unknown(len(ids), now.timestamp()), Clock.at(now)
    forecasts = dict(by_hospital(session, bands, "mean", "q10", "q90"))
    for row, own in own_readings(session, as_rates(readings, metric)):
        verdict = doubts[ids[row]].verdict if ids[row] in doubts else "believed"
        if verdict == "believed" and METRICS[metric].whole_crowd and failed_to_open(own):
            verdict = "unconfirmed"
        fill(outlook, row, own, forecasts.get(row), clock, stale_s, verdict)
    # A source that says it has no figure has not stopped.
    for row, table in by_hospital(session, judged.latest(metric).filter(verdict="withdrawn")):
        outlook.silent_from_s[row] = np.fmax(outlook.silent_from_s[row], table[0, 0])
    return outlook


def own_readings(session: Session, readings: pl.DataFrame) -> Iterator[tuple[int, OwnReadings]]:
    """Each hospital's position and readings."""
    # Hospitals share their times, and finding the local hour of each row would take longer than all the rest.
    times_ms = readings["time"].unique().dt.epoch("ms").unique()
    slots = time_of_week_ms(times_ms.to_numpy(), session.timezone) // HOUR_MS
    readings = readings.with_columns(slot=pl.col("time").dt.epoch("ms").replace_strict(times_ms, slots))
    for row, table in by_hospital(session, readings, "value", "slot"):
        yield row, OwnReadings(*table.T)


def fill(
    outlook: Outlook,
    row: int,
    readings: OwnReadings,
    forecast: Floats | None,
    clock: Clock,
    stale_s: float,
    verdict: Verdict = "believed",
) -> None:
    """Work out one hospital's row. `forecast` has the columns time, mean, q10 and q90.

    `verdict` is that on its latest reading, which is among `readings` only if it is believed.
    """
    time_s, value = readings.time_s, readings.value
    outlook.latest[row], outlook.as_of_s[row] = value[-1], time_s[-1]
    outlook.frozen[row], outlook.unconfirmed[row] = verdict == "frozen", verdict == "unconfirmed"
    outlook.silent_from_s[row] = time_s[-1] + usual_pause_s(readings)
    kept = on_ordinary_days(time_s, value)
    ordinary = readings if kept.all() else OwnReadings(time_s[kept], value[kept], readings.hour_of_week[kept])
    if len(value) >= _FEWEST_READINGS:
        outlook.usual[row] = usual_value(ordinary.value)
        outlook.history_h[row] = (time_s[-1] - time_s[0]) / HOUR_S + 1
    outlook.week[row] = usual_week(ordinary)
    lately = time_s.searchsorted(clock.hours_s[0])
    outlook.last_day[row, clock.hours_s.searchsorted(time_s[lately:], "right") - 1] = value[lately:]
    hour = clock.hours_s.searchsorted(outlook.times_s, "right") - 1
    slots = clock.hour_of_week[hour]
    outlook.deserted[row] = deserted_week(readings, outlook.usual[row])[slots]
    outlook.unreported[row] = unreported_week(readings)[slots]
    if verdict != "believed" or time_s[-1] + stale_s < clock.now_s:
        return
    outlook.fresh_until_s[row] = time_s[-1] + stale_s
    path, outlook.shaped_until_s[row] = _path(outlook, row, forecast, clock)
    outlook.path[row, :, 0] = path
    outlook.deserted[row] &= np.interp(clock.hours_s[hour], outlook.times_s, path) < outlook.usual[row] / 2
    if forecast is not None:
        spread = forecast[:, 2:] - forecast[:, 1:2]
        below, above = (np.interp(outlook.times_s, forecast[:, 0], side) for side in spread.T)
        outlook.path[row, :, 1] = np.clip(path + below, 0, path)
        outlook.path[row, :, 2] = np.maximum(path + above, path)


def _path(outlook: Outlook, row: int, forecast: Floats | None, clock: Clock) -> tuple[Floats, float]:
    """The stored forecast, or else the usual week, joined to the latest reading. With neither, that reading stays.

    Also the time after which it only repeats its last value.
    """
    last_s, last = outlook.as_of_s[row], outlook.latest[row]
    week = outlook.week[row, clock.hour_of_week]
    if forecast is not None and forecast[-1, 0] > outlook.times_s[0]:
        times_s, values, end_s = forecast[:, 0], forecast[:, 1], forecast[-1, 0]
    elif (seen := np.isfinite(week)).mean() >= 0.25:
        times_s, values, end_s = clock.hours_s[seen], week[seen], np.inf
    else:
        return np.full(len(outlook.times_s), last), last_s
    # A forecast that starts after the reading has allowed for it already.
    departure = last - np.interp(last_s, times_s, values) if times_s[0] <= last_s else 0.0
    ahead_s = times_s[times_s > last_s]
    ahead = values[times_s > last_s] + departure * np.exp((last_s - ahead_s) / _FADE_S)
    return np.maximum(
        np.interp(outlook.times_s, np.append(last_s, ahead_s), np.append(last, ahead)), 0.0
    ), end_s


def by_hospital(session: Session, rows: pl.DataFrame, *columns: str) -> Iterator[tuple[int, Floats]]:
    """Each hospital's position and rows: epoch seconds, then `columns`. `rows` is by hospital and time."""
    positions = {id_: position for position, id_ in enumerate(session.hospitals.ids)}
    table = rows.select(pl.col("time").dt.epoch("s"), *columns).cast(pl.Float64).to_numpy(writable=True)
    start = 0
    for length, id_ in rows["hospital_id"].rle().struct.unnest().iter_rows():
        if id_ in positions:
            yield positions[id_], table[start : start + length]
        start += length

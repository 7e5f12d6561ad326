"""What weeks of believed readings say of each hospital, whatever the time of asking."""

from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats
from carecast.judgment.verdicts import Verdict
from carecast.metrics import METRICS, Metric
from carecast.recommend.outlook import PAST_H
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


class Summary(NamedTuple):
    """Of one metric. The arrays have a row for each hospital and are named as in `Outlook`, unless they say so."""

    latest: Floats
    as_of_s: Floats
    silent_from_s: Floats
    usual: Floats
    history_h: Floats
    few_up_to: Floats
    believed: Flags
    """Whether its latest reading is."""
    frozen: Flags
    unconfirmed: Flags
    week: Floats
    deserted: Flags
    """By the hour of the week, as is `unreported`."""
    unreported: Flags
    lately: Floats
    """A row for each reading of a hospital's last day: its position, time and value."""
    forecasts: Floats
    """A row for each hospital and hour: its position, time, mean, q10 and q90."""


def summarise(
    size: int,
    readings: Iterable[tuple[int, OwnReadings]],
    forecasts: Iterable[tuple[int, Floats]] = (),
    doubts: Mapping[int, Verdict] | None = None,
) -> Summary:
    """From positions with their believed readings, and with their forecasts' time, mean, q10 and q90.

    `doubts` has the verdict on each latest reading that is not believed.
    """
    latest, as_of_s, silent_from_s, usual, history_h = np.full((5, size), np.nan)
    believed, frozen, unconfirmed = np.zeros((3, size), bool)
    week, (deserted, unreported) = np.full((size, 168), np.nan), np.zeros((2, size, 168), bool)
    lately = {}
    for row, own in readings:
        time_s, value, verdict = own.time_s, own.value, (doubts or {}).get(row)
        latest[row], as_of_s[row], silent_from_s[row] = value[-1], time_s[-1], time_s[-1] + usual_pause_s(own)
        believed[row], frozen[row], unconfirmed[row] = (
            not verdict,
            verdict == "frozen",
            verdict == "unconfirmed",
        )
        kept = on_ordinary_days(time_s, value)
        ordinary = own if kept.all() else OwnReadings(time_s[kept], value[kept], own.hour_of_week[kept])
        if len(value) >= _FEWEST_READINGS:
            usual[row], history_h[row] = usual_value(ordinary.value), (time_s[-1] - time_s[0]) / HOUR_S + 1
        week[row] = usual_week(ordinary)
        deserted[row], unreported[row] = deserted_week(own, usual[row]), unreported_week(own)
        first = time_s.searchsorted(time_s[-1] - (PAST_H + 1) * HOUR_S)
        lately[row] = np.array([time_s[first:], value[first:]]).T
    each = (latest, as_of_s, silent_from_s, usual, history_h, np.zeros(size), believed, frozen, unconfirmed)
    return Summary(*each, week, deserted, unreported, _stacked(lately, 2), _stacked(dict(forecasts), 4))


def summary_of(
    session: Session, judged: Judgment, metric: Metric, bands: pl.DataFrame, limits: Mapping[str, int]
) -> Summary | None:
    """None if no hospital has lately had a believed reading.

    `bands` are the forecasts, as `hospital_id, time, mean, q10, q90`. Counts up to the `limits` are stand-ins.
    """
    readings, doubts, ids = judged.believed(metric), judged.doubts(metric), session.hospitals.ids
    if readings.is_empty():
        return None
    everyone = list(own_readings(session, as_rates(readings, metric)))
    verdicts: dict[int, Verdict] = {
        row: "unconfirmed" for row, own in everyone if METRICS[metric].whole_crowd and failed_to_open(own)
    }
    verdicts |= {row: doubts[id_].verdict for row, id_ in enumerate(ids) if id_ in doubts}
    summary = summarise(len(ids), everyone, by_hospital(session, bands, "mean", "q10", "q90"), verdicts)
    summary.few_up_to[:] = [limits.get(id_, 0) for id_ in ids]
    # A source that says it has no figure has not stopped.
    for row, table in by_hospital(session, judged.latest(metric).filter(verdict="withdrawn")):
        summary.silent_from_s[row] = np.fmax(summary.silent_from_s[row], table[0, 0])
    return summary


def _stacked(tables: Mapping[int, Floats], width: int) -> Floats:
    """In the order of their positions, which become the first column."""
    rows = sorted(tables)
    positions = np.repeat(rows, [len(tables[row]) for row in rows]) if rows else np.empty(0)
    return np.column_stack(
        [positions, np.concatenate([np.empty((0, width)), *(tables[row] for row in rows)])]
    )


def own_readings(session: Session, readings: pl.DataFrame) -> Iterator[tuple[int, OwnReadings]]:
    """Each hospital's position and readings."""
    # Hospitals share their times, and finding the local hour of each row would take longer than all the rest.
    times_ms = readings["time"].unique().dt.epoch("ms").unique()
    slots = time_of_week_ms(times_ms.to_numpy(), session.timezone) // HOUR_MS
    readings = readings.with_columns(slot=pl.col("time").dt.epoch("ms").replace_strict(times_ms, slots))
    for row, table in by_hospital(session, readings, "value", "slot"):
        yield row, OwnReadings(*table.T)


def by_hospital(session: Session, rows: pl.DataFrame, *columns: str) -> Iterator[tuple[int, Floats]]:
    """Each hospital's position and rows: epoch seconds, then `columns`. `rows` is by hospital and time."""
    positions = {id_: position for position, id_ in enumerate(session.hospitals.ids)}
    table = rows.select(pl.col("time").dt.epoch("s"), *columns).cast(pl.Float64).to_numpy(writable=True)
    start = 0
    for length, id_ in rows["hospital_id"].rle().struct.unnest().iter_rows():
        if id_ in positions:
            yield positions[id_], table[start : start + length]
        start += length

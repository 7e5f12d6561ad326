"""What weeks of believed readings say of each hospital, whatever the time of asking."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats, Ints
from carecast.forecasting.posted_features import LOOKS_BACK_DAYS
from carecast.judgment.verdicts import Verdict
from carecast.metrics import METRICS, Metric
from carecast.recommend.outlook import PAST_H
from carecast.series.belief import Judgment, as_rates
from carecast.series.usual import (
    Readings,
    deserted_week,
    failed_to_open,
    unreported_week,
    usual_pause_s,
    usual_value,
    usual_week,
)
from carecast.store.store import Session
from carecast.times import HOUR_MS, HOUR_S, QUARTER_S, time_of_week_ms

POSTED_SPAN = timedelta(days=LOOKS_BACK_DAYS + 1)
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
    posted: Floats = np.empty((0, 3))
    """Likewise, the `exact_waits` that the model of posted waits looks back on."""


def summarise(size: int, readings: Readings, doubts: Mapping[int, Verdict] | None = None) -> Summary:
    """Of `size` hospitals. `doubts` has, by position, the verdict on each latest reading that is not believed."""

    def placed(own: Any, missing: float | bool = np.nan) -> Any:
        everyone = np.full((size, *own.shape[1:]), missing)
        everyone[readings.positions] = own
        return everyone

    verdict = np.array([(doubts or {}).get(row, "believed") for row in readings.positions.tolist()], str)
    ordinary, as_of_s = readings.ordinary(), readings.time_s[readings.last]
    enough = np.where(readings.sizes >= _FEWEST_READINGS, 1, np.nan)
    usual = usual_value(ordinary) * enough
    lately = readings.only(readings.within((PAST_H + 1) * HOUR_S + 1))
    return Summary(
        latest=placed(readings.value[readings.last]),
        as_of_s=placed(as_of_s),
        silent_from_s=placed(as_of_s + usual_pause_s(readings)),
        usual=placed(usual),
        history_h=placed(((as_of_s - readings.time_s[readings.first]) / HOUR_S + 1) * enough),
        few_up_to=np.zeros(size),
        believed=placed(verdict == "believed", False),
        frozen=placed(verdict == "frozen", False),
        unconfirmed=placed(verdict == "unconfirmed", False),
        week=placed(usual_week(ordinary)),
        deserted=placed(deserted_week(readings, usual), False),
        unreported=placed(unreported_week(readings), False),
        lately=np.column_stack([lately.positions.repeat(lately.sizes), lately.time_s, lately.value]),
    )


def summary_of(
    session: Session, judged: Judgment, metric: Metric, limits: Mapping[str, int]
) -> Summary | None:
    """None if no hospital has lately had a believed reading. Counts up to the `limits` are stand-ins."""
    if (believed := judged.believed(metric)).is_empty():
        return None
    readings, doubts, ids = (
        as_readings(session, as_rates(believed, metric)),
        judged.doubts(metric),
        session.hospitals.ids,
    )
    verdicts: dict[int, Verdict] = {}
    if METRICS[metric].whole_crowd:
        verdicts = dict.fromkeys(failed_to_open(readings).tolist(), "unconfirmed")
    verdicts |= {row: doubts[id_].verdict for row, id_ in enumerate(ids) if id_ in doubts}
    summary = summarise(len(ids), readings, verdicts)
    summary.few_up_to[:] = [limits.get(id_, 0) for id_ in ids]
    # A source that says it has no figure has not stopped.
    for row, table in by_hospital(session, judged.latest(metric).filter(verdict="withdrawn")):
        summary.silent_from_s[row] = np.fmax(summary.silent_from_s[row], table[0, 0])
    if metric == "wait_min":
        return summary._replace(posted=exact_waits(session, judged, judged.now - POSTED_SPAN))
    return summary


def exact_waits(session: Session, judged: Judgment, since: datetime | None = None) -> Floats:
    """The believed ones, without bounds and ranges, and without those worked out from a visit log."""
    exact = pl.col("low").is_null() & pl.col("high").is_null() & ~pl.col("derived")
    return as_table(session, judged.believed("wait_min", since).filter(exact), "value")


def as_readings(session: Session, rows: pl.DataFrame) -> Readings:
    """`rows` is by hospital and time."""
    time_s = rows["time"].dt.epoch("s").to_numpy()
    # Finding the local hour of each row would take longer than all the rest. It changes only at a quarter hour.
    quarter = time_s // QUARTER_S
    first, last = (quarter.min(), quarter.max()) if len(quarter) else (0, 0)
    hours = time_of_week_ms(np.arange(first, last + 1) * QUARTER_S * 1000, session.timezone) // HOUR_MS
    return Readings(_positions(session, rows), time_s, rows["value"].to_numpy(), hours[quarter - first])


def _positions(session: Session, rows: pl.DataFrame) -> Ints:
    """Of each row's hospital in the registry, or -1."""
    if rows.is_empty():
        return np.empty(0, np.int64)
    runs, ids = rows["hospital_id"].rle().struct.unnest(), session.hospitals.ids
    found = runs["value"].replace_strict(ids, range(len(ids)), default=-1, return_dtype=pl.Int64)
    return found.to_numpy().repeat(runs["len"].to_numpy())


def as_table(session: Session, rows: pl.DataFrame, *columns: str) -> Floats:
    """The position and epoch seconds of each registered hospital's rows, then `columns`."""
    table = rows.select(pl.col("time").dt.epoch("s"), *columns).cast(pl.Float64).to_numpy()
    positions = _positions(session, rows)
    return np.column_stack([positions, table])[positions >= 0]


def by_hospital(session: Session, rows: pl.DataFrame, *columns: str) -> Iterator[tuple[int, Floats]]:
    """Each hospital's position and rows: epoch seconds, then `columns`. `rows` is by hospital and time."""
    return by_position(as_table(session, rows, *columns))


def by_position(table: Floats) -> Iterator[tuple[int, Floats]]:
    """Each run of the first column, with its other columns."""
    for own in np.split(table, np.flatnonzero(np.diff(table[:, 0], prepend=-1)))[1:]:
        yield int(own[0, 0]), own[:, 1:]

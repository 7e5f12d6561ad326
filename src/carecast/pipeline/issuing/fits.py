"""Keep each series' fit between updates, so that an hour's work does not grow with the history.

A fit serves for an hour for every two days that it learned from, and at most a day. Fitting then costs no more
an hour after years than after a week, and a young series, which has most to learn, is fitted most often.
"""

from dataclasses import fields
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from math import prod
from zlib import crc32

import numpy as np
import polars as pl

from carecast.forecasting.engine import Forecasts
from carecast.forecasting.fit import RECENT_DAYS, Fit
from carecast.metrics import Metric
from carecast.pipeline.retention import TICK
from carecast.store.datasets import Dataset
from carecast.store.workspace import Session
from carecast.times import time_type

_LONGEST_H = 24
_HISTORY_H_AN_HOUR = 48
_STEPS = ("first", "end")
_ARRAYS = [field.name for field in fields(Fit) if field.name not in _STEPS]


def _dataset(metric: Metric) -> Dataset:
    schema = {
        "hospital_id": pl.String(),
        "time": time_type("UTC"),
        "due_s": pl.Int64(),
        "settings": pl.String(),
        **dict.fromkeys(_STEPS, pl.Int64()),
        "shapes": pl.List(pl.List(pl.Int64())),
        "numbers": pl.Binary(),
    }
    return Dataset(f"forecasts/fits/{metric}", pl.Schema(schema), timedelta(hours=6))


def kept_fits(session: Session, metric: Metric, now: datetime, settings: str) -> dict[str, Fit]:
    """By hospital, the latest fit that was made by `now`, if it was made under `settings` and is not due."""
    now = now.astimezone(UTC)
    rows = session.table(_dataset(metric)).read(now - timedelta(hours=_LONGEST_H), now + TICK)
    rows = rows.sort("time").unique("hospital_id", keep="last")
    rows = rows.filter(pl.col("due_s") > now.timestamp(), settings=settings)
    fits = {}
    for id_, first, end, shapes, packed in rows.select("hospital_id", *_STEPS, "shapes", "numbers").rows():
        ends = list(accumulate(map(prod, shapes)))
        parts = np.split(np.frombuffer(packed, "<f4"), ends[:-1])
        fits[id_] = Fit(first, end, *map(np.reshape, parts, shapes))
    return fits


def fit_rows(forecasts: Forecasts, now: datetime, settings: str) -> list[tuple]:
    """The fits that these forecasts made, for `keep_fits`."""
    rows = []
    for job, ahead in forecasts.done:
        if (fit := ahead.fit) is not None:
            id_, hour = job.history.hospital_id, int(now.timestamp()) // 3600
            life_h = min(max(len(job.history.values) // _HISTORY_H_AN_HOUR, 1), _LONGEST_H)
            # Each hospital has its own turn, so that no hour fits them all.
            due_s = (hour + life_h - (hour + crc32(id_.encode())) % life_h) * 3600
            arrays = [getattr(fit, name) for name in _ARRAYS]
            shapes = [list(array.shape) for array in arrays]
            numbers = b"".join(array.astype("<f4").tobytes() for array in arrays)
            rows.append((id_, now.astimezone(UTC), due_s, settings, fit.first, fit.end, shapes, numbers))
    return rows


def keep_fits(session: Session, metric: Metric, rows: list[tuple], now: datetime) -> None:
    table = session.table(dataset := _dataset(metric))
    table.upsert(pl.DataFrame(rows, dataset.schema, orient="row"), ["time", "hospital_id"])
    table.drop_before(now.astimezone(UTC) - timedelta(hours=_LONGEST_H))


def outdate_fits(session: Session, metric: Metric, changed: pl.DataFrame) -> None:
    """Call it with the `hospital_id` and `time` of readings that were added or changed.

    A fit reads its last days afresh. One that learned from older readings among these is dropped.
    """
    if changed.is_empty():
        return
    reread_until = pl.col("time").min().dt.convert_time_zone("UTC") + timedelta(days=RECENT_DAYS)
    limits = changed.group_by("hospital_id").agg(limit=reread_until)
    table, start = session.table(_dataset(metric)), limits["limit"].sort()[0]
    rows = table.read(start).join(limits, on="hospital_id", how="left", maintain_order="left")
    outdated = (pl.col("time").dt.convert_time_zone("UTC") >= pl.col("limit")).fill_null(False)
    if rows.select(outdated.any()).item():
        table.replace(rows.filter(~outdated), start)

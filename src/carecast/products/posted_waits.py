"""Learn how posted waits move in the next hours. An update fits the model, and a snapshot only applies it."""

from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import polars as pl

from carecast.forecasting.posted_features import LOOKS_BACK_DAYS
from carecast.forecasting.posted_waits import (
    REACH_MIN,
    PostedWaitModel,
    can_forecast,
    fit_posted_waits,
    weight_at,
)
from carecast.forecasting.steps import HospitalReadings
from carecast.products.declaration import Product, Updated
from carecast.recommend.outlook import Outlook
from carecast.series.belief import RECENT, Judgment, judgment
from carecast.series.tables import readings_table
from carecast.store.store import Session, Store
from carecast.times import QUARTER_S, SECOND_US, TICK, column_to_us, wall_clock_us

_NAME = "posted_waits"
_LIFE = timedelta(days=1)
_CHANGED_SHARE = 0.25
"""It is also fitted again when the readings have grown or shrunk by this much, as after an undo."""


class _Fit(msgspec.Struct):
    at: datetime
    readings: int
    useful: bool


def _exact(judged: Judgment, since: datetime | None = None) -> dict[str, HospitalReadings]:
    """Each hospital's believed waits, without bounds and ranges, and without those worked out from a visit log."""
    rows = judged.believed("wait_min", since)
    rows = rows.filter(pl.col("low").is_null(), pl.col("high").is_null(), ~pl.col("derived"))
    everyone = HospitalReadings(
        column_to_us(rows["time"]), wall_clock_us(rows["time"]), rows["value"].to_numpy()
    )
    found, start = {}, 0
    for length, hospital_id in rows["hospital_id"].rle().struct.unnest().iter_rows():
        found[hospital_id] = everyone.part(slice(start, start + length))
        start += length
    return found


def _update(store: Store, now: datetime, done: Updated) -> None:
    now = now.astimezone(UTC)
    with store.read() as session:
        # Most workspaces have no posted waits, and need not be judged to find that out.
        stored = readings_table(session, "wait_min", "published").count(now - RECENT, now + TICK)
        last = session.record(_NAME, _Fit)
        is_recent = last and timedelta(0) <= now - last.at < _LIFE
        if not stored or (
            last and is_recent and abs(stored - last.readings) <= _CHANGED_SHARE * last.readings
        ):
            return
        everyone = _exact(judgment(session, now))
    model = fit_posted_waits(list(everyone.values()))
    with store.write() as session:
        session.save_record(_NAME, _Fit(now, stored, model is not None))
        session.save_model(_NAME, model.to_bytes() if model else b"")
    if model:
        done.summary.append("Learned how posted waits move in the next hours.")


def look_minutes_ahead(session: Session, waits: Outlook, now: datetime) -> None:
    """Put the model's figures into the first hours of each path that starts from a fresh, exact wait."""
    fit = session.record(_NAME, _Fit)
    # A replay must not use what was learned later. The public's clock may be a quarter of an hour behind.
    learned_by = now.astimezone(UTC) + timedelta(seconds=QUARTER_S)
    if not (fit and fit.useful and fit.at <= learned_by and (content := session.model(_NAME))):
        return
    positions = {id_: row for row, id_ in enumerate(session.hospitals.ids)}
    lately = _exact(judgment(session, now), now.astimezone(UTC) - timedelta(days=LOOKS_BACK_DAYS + 1))
    fresh = {
        row: own
        for id_, own in lately.items()
        if (row := positions.get(id_)) is not None
        and waits.fresh_until_s[row] >= now.timestamp()
        and own.instant_us[-1] // SECOND_US == waits.as_of_s[row]
        and can_forecast(own)
    }
    leads_min = [(waits.times_s - waits.as_of_s[row]) / 60 for row in fresh]
    leads_min = [leads[leads < REACH_MIN] for leads in leads_min]
    predicted = PostedWaitModel.from_bytes(content).predict(list(fresh.values()), leads_min)
    for row, leads, figures in zip(fresh, leads_min, predicted, strict=True):
        path = waits.path[row, : len(leads)]
        # Where no hourly forecast gives a range, the model's own stays about the path.
        hourly = np.where(np.isnan(path), np.maximum(path[:, :1] + figures - figures[:, :1], 0), path)
        path[:] = hourly + weight_at(leads)[:, None] * (figures - hourly)


PRODUCT = Product(stage="fit of posted waits", update=_update)

"""Learn how posted waits move in the next hours. An update fits the model, and a snapshot only applies it."""

from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np

from carecast.arrays import Floats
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
from carecast.series.belief import RECENT, judgment
from carecast.series.summary import POSTED_SPAN, by_position, exact_waits
from carecast.series.tables import readings_table
from carecast.store.store import Session, Store
from carecast.times import QUARTER_S, SECOND_US, TICK, column_from_ms, column_to_us, wall_clock_us

_NAME = "posted_waits"
_LIFE = timedelta(days=1)
_CHANGED_SHARE = 0.25
"""It is also fitted again when the readings have grown or shrunk by this much, as after an undo."""


class _Fit(msgspec.Struct):
    at: datetime
    readings: int
    useful: bool


def _each_hospital(waits: Floats, timezone: str) -> dict[int, HospitalReadings]:
    """By position, from a table of `exact_waits`."""
    times = column_from_ms(waits[:, 1].astype(np.int64) * 1000, timezone)
    table = np.column_stack([waits[:, 0], column_to_us(times), wall_clock_us(times), waits[:, 2]])
    return {
        row: HospitalReadings(own[:, 0].astype(np.int64), own[:, 1].astype(np.int64), own[:, 2].copy())
        for row, own in by_position(table)
    }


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
        everyone = _each_hospital(exact_waits(session, judgment(session, now)), session.timezone)
    model = fit_posted_waits(list(everyone.values()))
    with store.write() as session:
        session.save_record(_NAME, _Fit(now, stored, model is not None))
        session.save_model(_NAME, model.to_bytes() if model else b"")
    if model:
        done.summary.append("Learned how posted waits move in the next hours.")


def look_minutes_ahead(session: Session, waits: Outlook, posted: Floats, now: datetime) -> None:
    """Put the model's figures into the first hours of each path that starts from a fresh, exact wait.

    `posted` is their summary's.
    """
    fit = session.record(_NAME, _Fit)
    # A replay must not use what was learned later. The public's clock may be a quarter of an hour behind.
    learned_by = now.astimezone(UTC) + timedelta(seconds=QUARTER_S)
    if not (fit and fit.useful and fit.at <= learned_by and (content := session.model(_NAME))):
        return
    lately = posted[posted[:, 1] >= now.timestamp() - POSTED_SPAN.total_seconds()]
    fresh = {
        row: own
        for row, own in _each_hospital(lately, session.timezone).items()
        if waits.fresh_until_s[row] >= now.timestamp()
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

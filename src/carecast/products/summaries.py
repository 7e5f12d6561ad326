"""Store what a snapshot needs of the readings, so that it need not read and judge eight weeks of them again.

Any write that changes the workspace deletes it, in the same transaction, so it is never out of date.
"""

import io
from collections.abc import Callable
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.metrics import METRICS, Metric
from carecast.products.declaration import Product, Updated
from carecast.products.forecasts import FORECASTS, PUBLIC_FORECASTS, forecast_bands
from carecast.series.belief import RECENT, judgment, recent_since
from carecast.series.disclosure import Disclosure
from carecast.series.history import coming_times
from carecast.series.summary import Summary, summary_of
from carecast.store.schema import SUMMARIES
from carecast.store.store import Session, Store
from carecast.times import TICK

Bands = Callable[[Metric, dict[str, int]], pl.DataFrame]
"""A metric's forecasts, given each hospital's largest count that is hidden."""


def summaries(
    session: Session, now: datetime, public: bool, bands: Bands | None = None
) -> dict[Metric, Summary]:
    """Of each metric that has readings. Where other `bands` than the latest are given, nothing stored is used."""
    if bands is None and (stored := _stored(session, now, public)) is not None:
        return stored
    judged, found = judgment(session, now).public if public else judgment(session, now), {}
    for metric in METRICS:
        limits = judged.limits[metric] if public else {}
        own = bands(metric, limits) if bands else forecast_bands(session, metric, now, limits)
        if summary := summary_of(session, judged, metric, own, limits):
            found[metric] = summary
    return found


def _stamp(store: Store) -> str:
    """All that a summary depends on outside the database."""
    settings = store.region.timezone, store.settings(Disclosure), store.settings(CountingRules)
    return msgspec.json.encode([Summary._fields, *settings]).decode()


def _stored(session: Session, now: datetime, public: bool) -> dict[Metric, Summary] | None:
    if session.changed() or not (content := session.model(SUMMARIES[public])):
        return None
    with np.load(io.BytesIO(content)) as arrays:
        since_s, until_s = arrays["holds_s"]
        if not since_s <= now.timestamp() < until_s or arrays["stamp"] != _stamp(session.store):
            return None
        return {
            metric: Summary._make(arrays[f"{metric} {name}"] for name in Summary._fields)
            for metric in METRICS
            if f"{metric} latest" in arrays
        }


def _packed(session: Session, now: datetime, public: bool) -> bytes:
    """It holds until the recent weeks move on, a stored reading or forecast comes due, or a forecast gets too old."""
    ends = [recent_since(now) + RECENT + timedelta(days=1), *coming_times(session, now)]

    def bands(metric: Metric, limits: dict[str, int]) -> pl.DataFrame:
        latest = forecast_bands(session, metric, now, limits)
        ends.extend(latest["expires_at"].bottom_k(1))
        for table in (FORECASTS, PUBLIC_FORECASTS):
            ends.extend(
                session.table(table, metric=metric).summary(now.astimezone(UTC) + TICK, by="metric")["first"]
            )
        return latest

    arrays = {
        f"{metric} {name}": array
        for metric, summary in summaries(session, now, public, bands).items()
        for name, array in summary._asdict().items()
    }
    arrays["holds_s"] = np.array([now.timestamp(), min(end.timestamp() for end in ends)])
    np.savez(content := io.BytesIO(), stamp=_stamp(session.store), **arrays)
    return content.getvalue()


def _update(store: Store, now: datetime, _done: Updated) -> None:
    with store.read() as session:
        if _stored(session, now, False) is not None:
            return
        # What the public sees of visits and pings follows the quarter-hour marks, and cannot be made ahead.
        derived = judgment(session, now).has_derived
        version, made = session.version(), [_packed(session, now, False)]
        made.append(b"" if derived else _packed(session, now, True))
    with store.write(quiet=True) as session:
        if session.version() == version:
            for name, content in zip(SUMMARIES, made, strict=True):
                session.save_model(name, content)


PRODUCT = Product(stage="summary of readings", update=_update)

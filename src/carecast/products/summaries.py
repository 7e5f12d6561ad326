"""Store what a snapshot needs of the readings and the forecasts, so that it need not read and judge them again.

A write deletes what it makes untrue, in the same transaction, so nothing here is ever out of date.
"""

import io
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from functools import cache
from typing import Any

import msgspec
import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.crowd.rules import CountingRules
from carecast.inputs.declaration import Ingested
from carecast.metrics import METRICS, Metric
from carecast.products.declaration import Product, Updated
from carecast.products.forecasts import FORECASTS, PUBLIC_FORECASTS, forecast_bands
from carecast.series.belief import RECENT, Judgment, judgment, recent_since
from carecast.series.disclosure import Disclosure
from carecast.series.history import coming_times
from carecast.series.summary import Summary, as_table, summary_of
from carecast.store.schema import BANDS, SUMMARIES
from carecast.store.store import Session, Store
from carecast.times import TICK

Bands = Callable[[Metric, dict[str, int]], pl.DataFrame]
"""A metric's forecasts, given each hospital's largest count that is hidden."""

_MANY_HOSPITALS = 100
"""An ingest of fewer leaves the summary to others: a region may send one for each of its hospitals."""
_DAY = timedelta(days=1)


def summaries(session: Session, now: datetime, public: bool) -> dict[Metric, Summary]:
    """Of each metric that has readings."""
    if (arrays := _stored(session, SUMMARIES[public], now)) is None:
        return _summaries(session, judgment(session, now), public)
    return {
        metric: Summary._make(arrays[f"{metric} {name}"] for name in Summary._fields)
        for metric in METRICS
        if f"{metric} latest" in arrays
    }


def bands_of(
    session: Session, now: datetime, public: bool, other: Bands | None = None
) -> Mapping[Metric, Floats]:
    """Each metric's latest forecasts, or the `other` ones, as `outlook_of` takes them."""
    stored = None if other else _stored(session, BANDS[public], now)
    return stored or _as_tables(session, _bands(session, now, public, other))


def after_ingest(session: Session, parts: Iterable[Ingested], now: datetime) -> None:
    """In the ingest's own transaction, so that no reader finds the new readings without their summary."""
    newest = [part.newest for part in parts if part.subject in METRICS and part.added + part.updated]
    if len(set().union(*newest)) >= _MANY_HOSPITALS:
        last = max(time.astimezone(UTC) for own in newest for time in own.values())
        # No failure here may cost the readings. The next update meets it again, and reports it.
        with suppress(Exception):
            # An archive is asked about as of its own end.
            at = last.astimezone(now.tzinfo) if now - last > _DAY else now
            same_bands = {name: content for name in BANDS if (content := session.model(name))}
            session.summaries = _packed_summaries(session, at) | same_bands


def _update(store: Store, now: datetime, _done: Updated) -> None:
    made: dict[str, bytes] = {}
    with store.read() as session:
        version = session.version()
        for names, pack in ((SUMMARIES, _packed_summaries), (BANDS, _packed_bands)):
            if _stored(session, names[0], now) is None:
                made |= pack(session, now)
    with store.write(quiet=True) as session:
        if session.version() == version:
            for name, content in made.items():
                session.save_model(name, content)


def _summaries(session: Session, judged: Judgment, public: bool) -> dict[Metric, Summary]:
    judged = judged.public if public else judged
    found = {
        each: summary_of(session, judged, each, judged.limits[each] if public else {}) for each in METRICS
    }
    return {metric: summary for metric, summary in found.items() if summary}


def _bands(
    session: Session, now: datetime, public: bool, other: Bands | None = None
) -> dict[Metric, pl.DataFrame]:
    disclosure, found = session.store.settings(Disclosure), {}
    for metric in METRICS:
        limits = disclosure.limits(session, metric, recent_since(now)) if public else {}
        found[metric] = other(metric, limits) if other else forecast_bands(session, metric, now, limits)
    return found


def _as_tables(session: Session, bands: Mapping[Metric, pl.DataFrame]) -> dict[Any, Floats]:
    return {metric: as_table(session, rows, "mean", "q10", "q90") for metric, rows in bands.items()}


def _packed_summaries(session: Session, now: datetime) -> dict[str, bytes]:
    """They hold until a stored reading comes due."""
    judged, ends, made = judgment(session, now), coming_times(session, now), dict.fromkeys(SUMMARIES, b"")
    # What the public sees of visits and pings follows the quarter-hour marks, and cannot be made ahead.
    for public in (False,) if judged.has_derived else (False, True):
        arrays = {
            f"{metric} {name}": array
            for metric, summary in _summaries(session, judged, public).items()
            for name, array in summary._asdict().items()
        }
        made[SUMMARIES[public]] = _packed(session.store, arrays, now, ends)
    return made


def _packed_bands(session: Session, now: datetime) -> dict[str, bytes]:
    """They hold until a later issue comes due, or a forecast gets too old."""
    tables = (
        session.table(table, metric=metric) for table in (FORECASTS, PUBLIC_FORECASTS) for metric in METRICS
    )
    issues = [
        time for table in tables for time in table.summary(now.astimezone(UTC) + TICK, by="metric")["first"]
    ]
    made = {}
    for public in (False, True):
        bands = _bands(session, now, public)
        ends = [*issues, *(time for rows in bands.values() for time in rows["expires_at"].bottom_k(1))]
        made[BANDS[public]] = _packed(session.store, _as_tables(session, bands), now, ends)
    return made


def _packed(store: Store, arrays: Mapping[str, Any], now: datetime, ends: Iterable[datetime]) -> bytes:
    """To serve from `now` to the first of `ends`, or until the recent weeks move on."""
    until_s = min(end.timestamp() for end in (recent_since(now) + RECENT + _DAY, *ends))
    np.savez(content := io.BytesIO(), stamp=_stamp(store), holds_s=[now.timestamp(), until_s], **arrays)
    return content.getvalue()


def _stored(session: Session, name: str, now: datetime) -> Any:
    """The arrays by name, or None if there are none for `now`."""
    if session.changed() or not (content := session.model(name)):
        return None
    arrays = np.load(io.BytesIO(content))
    since_s, until_s = arrays["holds_s"]
    return (
        arrays if since_s <= now.timestamp() < until_s and arrays["stamp"] == _stamp(session.store) else None
    )


def _stamp(store: Store) -> str:
    """All that they depend on outside the database."""
    settings = store.region.timezone, store.settings(Disclosure), store.settings(CountingRules)
    return msgspec.json.encode([_release(), Summary._fields, *settings]).decode()


@cache
def _release() -> str:
    """Another may judge the same readings otherwise."""
    from importlib.metadata import version

    return version("carecast")


PRODUCT = Product(stage="summary of readings", update=_update)

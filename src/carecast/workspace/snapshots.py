"""Load what a ranking needs from a workspace, once for many requests."""

from contextlib import suppress
from datetime import datetime

from carecast.metrics import METRICS, Metric
from carecast.products.forecasts import forecast_bands
from carecast.products.phone_scales import phone_scales
from carecast.products.waits.outlook import load_waits
from carecast.recommend.outlook import Outlook
from carecast.recommend.settings import RankingSettings
from carecast.recommend.snapshot import Snapshot
from carecast.series.belief import judgment
from carecast.series.bounds import keep_bounds
from carecast.series.disclosure import Disclosure
from carecast.series.outlook import load_outlook
from carecast.store.store import Session, Store
from carecast.times import moment
from carecast.travel import Travel
from carecast.workspace.travel import open_travel


def load_emergency_snapshot(store: Store, now: str | datetime | None = None) -> Snapshot:
    """With no waits, and counts only to tell which departments may be closed. It must not fail on those."""
    at, counts = moment(now, store.zone), {}
    with suppress(Exception), store.read() as session:
        counts = _load_counts(session, at, None)
    with store.read() as session:
        return Snapshot(session.hospitals, store.region, at, travel=open_travel(session), outlooks=counts)


def load_snapshot(
    store: Store,
    now: str | datetime | None = None,
    *,
    public: bool = False,
    travel: Travel | None = None,
) -> Snapshot:
    """What the workspace knew at `now`.

    In a `public` snapshot, small counts are replaced before any figure is made from them. Give the last
    snapshot's `travel` to save loading the roads again.
    """
    disclosure = store.settings(Disclosure) if public else None
    at = moment(now, store.zone)
    with store.read() as session:
        loaded = _load_counts(session, at, disclosure)
        if posted := _load(session, "wait_min", at, disclosure):
            keep_bounds(session, posted, at)
        waits = load_waits(session, at, posted)
        loaded["wait_min"] = waits[None]
        return Snapshot(
            session.hospitals,
            store.region,
            at,
            travel=open_travel(session, travel),
            settings=store.settings(RankingSettings),
            outlooks=loaded,
            service_waits={service: outlook for service, outlook in waits.items() if service is not None},
            phone_scales=phone_scales(session, at, disclosure),
        )


def _load_counts(session: Session, now: datetime, disclosure: Disclosure | None) -> dict[Metric, Outlook]:
    each = {
        metric: _load(session, metric, now, disclosure) for metric in METRICS if METRICS[metric].counts_people
    }
    return {metric: outlook for metric, outlook in each.items() if outlook is not None}


def _load(session: Session, metric: Metric, now: datetime, disclosure: Disclosure | None) -> Outlook | None:
    judged = judgment(session, now).public if disclosure else judgment(session, now)
    limits = judged.limits[metric] if disclosure else {}
    outlook = load_outlook(session, judged, metric, forecast_bands(session, metric, now, limits))
    if outlook and limits:
        outlook.few_up_to[:] = [limits[id_] for id_ in session.hospitals.ids]
    return outlook

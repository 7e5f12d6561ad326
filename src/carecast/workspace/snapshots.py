"""Load what a ranking needs from a workspace, once for many requests."""

from contextlib import suppress
from datetime import datetime
from typing import NamedTuple

from carecast.metrics import METRICS, Metric
from carecast.products.forecasts import forecast_bands
from carecast.products.phone_scales import phone_scales
from carecast.products.posted_waits import look_minutes_ahead
from carecast.products.waits.outlook import load_waits
from carecast.recommend.outlook import Outlook
from carecast.recommend.settings import RankingSettings
from carecast.recommend.snapshot import Snapshot
from carecast.series.belief import judgment
from carecast.series.bounds import keep_bounds
from carecast.series.outlook import load_outlook
from carecast.store.store import Session, Store
from carecast.times import moment
from carecast.travel import Travel
from carecast.workspace.public_clock import Step
from carecast.workspace.travel import open_travel


class _PublicView(NamedTuple):
    step: Step
    asked: datetime
    """Forecasts of published series are the latest by then."""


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
    step: Step | None = None,
) -> Snapshot:
    """What the workspace knew at `now`.

    In a `public` snapshot, small counts are replaced before any figure is made from them, and all that comes from
    visits or pings is the `step`'s. Give the last snapshot's `travel` to save loading the roads again.
    """
    asked = at = moment(now, store.zone)
    with store.read() as stored:
        session = stored
        if public:
            step = step or Step(stored, asked)
            session, at = step.counts.over(stored), step.moment(stored, asked)
        public_view = _PublicView(step, asked) if step else None
        loaded = _load_counts(session, at, public_view)
        if posted := _load(session, "wait_min", at, public_view):
            look_minutes_ahead(session, posted, at)
            keep_bounds(session, posted, at)
        waits = load_waits(session, at, posted, step.waits if step else None)
        loaded["wait_min"] = waits[None]
        return Snapshot(
            session.hospitals,
            store.region,
            at,
            travel=open_travel(session, travel),
            settings=store.settings(RankingSettings),
            outlooks=loaded,
            service_waits={service: outlook for service, outlook in waits.items() if service is not None},
            phone_scales=step.phone_scales if step else phone_scales(session, at, None),
        )


def _load_counts(session: Session, now: datetime, public: _PublicView | None) -> dict[Metric, Outlook]:
    each = {
        metric: _load(session, metric, now, public) for metric in METRICS if METRICS[metric].counts_people
    }
    return {metric: outlook for metric, outlook in each.items() if outlook is not None}


def _load(session: Session, metric: Metric, now: datetime, public: _PublicView | None) -> Outlook | None:
    judged = judgment(session, now).public if public else judgment(session, now)
    limits = judged.limits[metric] if public else {}
    bands = forecast_bands(session, metric, public.asked if public else now, limits)
    outlook = load_outlook(session, judged, metric, public.step.bands(metric, bands) if public else bands)
    if outlook and limits:
        outlook.few_up_to[:] = [limits[id_] for id_ in session.hospitals.ids]
    return outlook

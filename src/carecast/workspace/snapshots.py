"""Load what a ranking needs from a workspace, once for many requests."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime
from functools import partial

from carecast.arrays import Floats
from carecast.metrics import METRICS, Metric
from carecast.products.phone_scales import phone_scales
from carecast.products.posted_waits import look_minutes_ahead
from carecast.products.summaries import bands_of, summaries
from carecast.products.waits.outlook import load_waits
from carecast.recommend.outlook import Clock, Outlook
from carecast.recommend.settings import RankingSettings
from carecast.recommend.snapshot import Snapshot
from carecast.series.bounds import keep_bounds
from carecast.series.outlook import outlook_of
from carecast.series.summary import Summary
from carecast.store.store import Session, Store
from carecast.times import HOUR_S, moment
from carecast.travel import Travel
from carecast.workspace.public_clock import PublicQuarter
from carecast.workspace.travel import open_travel


def load_emergency_snapshot(store: Store, now: str | datetime | None = None) -> Snapshot:
    """With no waits, and counts only to tell which departments may be closed. It must not fail on those."""
    at, counts = moment(now, store.zone), {}
    with suppress(Exception), store.read() as session:
        found = {
            metric: own
            for metric, own in summaries(session, at, False).items()
            if METRICS[metric].counts_people
        }
        counts = _outlooks(session, at, found, bands_of(session, at, False))
    with store.read() as session:
        return Snapshot(session.hospitals, store.region, at, travel=open_travel(session), outlooks=counts)


def load_snapshot(
    store: Store,
    now: str | datetime | None = None,
    *,
    public: bool = False,
    travel: Travel | None = None,
    step: PublicQuarter | None = None,
) -> Snapshot:
    """What the workspace knew at `now`.

    In a `public` snapshot, small counts are replaced before any figure is made from them, and all that comes from
    visits or pings is the `step`'s. Give the last snapshot's `travel` to save loading the roads again.
    """
    asked = at = moment(now, store.zone)
    with store.read() as stored:
        session = stored
        if public:
            step = step or PublicQuarter(stored, asked)
            session, at = step.counts.over(stored), step.moment(stored, asked)
        bands = partial(step.bands, session, asked) if step and step.hospital_ids else None
        found = summaries(session, at, public)
        loaded = _outlooks(session, at, found, bands_of(session, at, public, bands))
        if posted := loaded.get("wait_min"):
            look_minutes_ahead(session, posted, found["wait_min"].posted, at)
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


def _outlooks(
    session: Session, now: datetime, found: Mapping[Metric, Summary], bands: Mapping[Metric, Floats]
) -> dict[Metric, Outlook]:
    clock, stale_s = Clock.at(now), session.store.settings(RankingSettings).stale_after_h * HOUR_S
    return {metric: outlook_of(own, clock, stale_s, bands[metric]) for metric, own in found.items()}

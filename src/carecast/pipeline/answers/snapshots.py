"""Load what a ranking needs from a workspace, once for many requests."""

from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np

from carecast.metrics import Metric
from carecast.pipeline.answers.disclosure import Disclosure, with_small_counts
from carecast.pipeline.answers.outlook import load_outlook, load_waits
from carecast.pipeline.travel import open_travel
from carecast.recommend.crowding import CROWD_METRICS
from carecast.recommend.outlook import Outlook
from carecast.recommend.settings import RankingSettings
from carecast.recommend.snapshot import Snapshot
from carecast.store.workspace import Session, Workspace
from carecast.times import moment
from carecast.travel import Travel

_SCALE_REACH = timedelta(weeks=8)
"""A phone scale is made from the four weeks before the last update."""


def load_emergency_snapshot(workspace: Workspace, now: str | datetime | None = None) -> Snapshot:
    """With no waits, and counts only to tell which departments may be closed. It must not fail on those."""
    at, counts = moment(now, workspace.zone), {}
    with suppress(Exception), workspace.read() as session:
        counts = _load_counts(session, at, None)
    with workspace.read() as session:
        return Snapshot(session.hospitals, workspace.region, at, travel=open_travel(session), outlooks=counts)


def load_snapshot(
    workspace: Workspace,
    now: str | datetime | None = None,
    *,
    public: bool = False,
    travel: Travel | None = None,
) -> Snapshot:
    """What the workspace knew at `now`.

    In a `public` snapshot, small counts are replaced before any figure is made from them. Give the last
    snapshot's `travel` to save loading the roads again.
    """
    disclosure = workspace.settings(Disclosure) if public else None
    at = moment(now, workspace.zone)
    with workspace.read() as session:
        loaded = _load_counts(session, at, disclosure)
        waits = load_waits(session, at, load_outlook(session, "wait_min", at))
        loaded["wait_min"] = waits[None]
        return Snapshot(
            session.hospitals,
            workspace.region,
            at,
            travel=open_travel(session, travel),
            settings=workspace.settings(RankingSettings),
            outlooks=loaded,
            service_waits={service: outlook for service, outlook in waits.items() if service is not None},
            phone_scales=_phone_scales(session, at, disclosure),
        )


def _load_counts(session: Session, now: datetime, disclosure: Disclosure | None) -> dict[Metric, Outlook]:
    """Only the first count that can stand for a hospital's crowd is forecast. Arrivals give only a pace."""
    loaded, ids, served = {}, np.array(session.hospitals.ids), np.zeros(len(session.hospitals), bool)
    metrics: tuple[Metric, ...] = (*CROWD_METRICS, "arrivals")
    for metric in metrics:
        unused = ids if metric == "arrivals" else ids[served]
        if (outlook := load_outlook(session, metric, now, disclosure, unused.tolist())) is not None:
            loaded[metric] = outlook
            served |= (outlook.fresh_until_s >= now.timestamp()) & np.isfinite(outlook.usual)
    return loaded


def _phone_scales(session: Session, now: datetime, disclosure: Disclosure | None) -> dict[str, float]:
    """A scale is a ratio of true counts, so the public has none for a hospital where some were small."""
    scales = session.record("phone_scales", dict[str, float]) or {}
    since = now.astimezone(UTC) - _SCALE_REACH
    if disclosure and scales:
        for metric in ("present", "outpatients"):
            small = with_small_counts(session, metric, disclosure.limits(session, metric, since), since, now)
            scales = {id_: scale for id_, scale in scales.items() if id_ not in small}
    return scales

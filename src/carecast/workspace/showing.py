"""Why rows that were stored will not show as a hospital's state now. No sentence gives a count away."""

from collections.abc import Iterator, Mapping
from datetime import datetime, timedelta

from carecast.errors import some_of
from carecast.metrics import METRICS, Metric
from carecast.products.waits.expected import Waits, expected_waits
from carecast.products.waits.issued import waits_of_seen
from carecast.recommend.crowding import CROWD_METRICS
from carecast.recommend.settings import RankingSettings
from carecast.series.feeds import feeds
from carecast.store.store import Session, Store
from carecast.waits.constants import FEWEST_WAITS
from carecast.waits.recent import RECENT_DAYS

Newest = Mapping[str, datetime]
"""The time of each hospital's newest row."""
_DOUBTS = {
    "frozen": "the same value has come for so long that the feed is taken to be stuck. It shows again once it changes",
    "unconfirmed": "the newest reading is far from what was expected, and is held back until later ones confirm it",
    "withdrawn": "the newest reading is empty, which withdraws the figure",
}


def why_not_shown(store: Store, stored: Mapping[str, Newest], now: datetime) -> list[str]:
    """A sentence for each reason. `stored` is by metric, or "visits"."""
    found: dict[tuple[str, str], list[str]] = {}
    with store.read() as session:
        offered = {hospital.id for hospital in session.hospitals if hospital.offered}
        for subject, newest in stored.items():
            own = {id_: time for id_, time in sorted(newest.items()) if id_ in offered}
            reasons = dict.fromkeys(
                sorted(newest.keys() - offered), "the hospital is retired, or has no position"
            )
            metric = next((name for name in METRICS if name == subject), None)
            if own:
                reasons.update(
                    _of_series(session, metric, own, now) if metric else _of_visits(session, own, now)
                )
            for id_, reason in reasons.items():
                found.setdefault((subject if metric else "a wait", reason), []).append(id_)
    return [
        f"Stored, but {what} will not show at {some_of(ids)}: {reason}."
        for (what, reason), ids in found.items()
    ]


def _of_series(session: Session, metric: Metric, newest: Newest, now: datetime) -> Iterator[tuple[str, str]]:
    states, stale_h = feeds(session, metric, now), session.store.settings(RankingSettings).stale_after_h
    for id_, time in newest.items():
        feed = states.get(id_)
        if time.timestamp() > now.timestamp():
            yield (
                id_,
                f"the newest reading is later than the site's clock, and waits for its time. {_check(session, now)}",
            )
        elif feed is None or feed.state in ("stale", "closed"):
            yield (
                id_,
                f"the newest reading is over {stale_h:g} hours old, so it is only history. {_check(session, now)}",
            )
        elif feed.as_of.timestamp() > time.timestamp():
            yield id_, "a later reading is stored already, so these are only history"
        elif feed.state in _DOUBTS:
            yield id_, _DOUBTS[feed.state]
        elif METRICS[metric].counts_people and metric not in CROWD_METRICS:
            yield id_, "patients' pages do not use this metric. The console and the forecasts do"


def _of_visits(session: Session, newest: Newest, now: datetime) -> Iterator[tuple[str, str]]:
    shown = set(expected_waits(session, now).drop_nulls("wait_min")["hospital_id"])
    seen = waits_of_seen(session, now - timedelta(days=RECENT_DAYS), now, list(newest))["hospital_id"]
    stale_h = session.store.settings(Waits).stale_hours
    for id_, time in newest.items():
        age_h = (now.timestamp() - time.timestamp()) / 3600
        if id_ in shown:
            continue
        if age_h < 0:
            yield (
                id_,
                f"the newest event is later than the site's clock, and waits for its time. {_check(session, now)}",
            )
        elif age_h > stale_h:
            yield (
                id_,
                f"the newest event is over {stale_h:g} hours old, so it is only history. {_check(session, now)}",
            )
        elif (seen == id_).sum() < FEWEST_WAITS:
            yield (
                id_,
                f"it takes {FEWEST_WAITS} visits in the last {RECENT_DAYS} days with both an arrival and a start",
            )
        else:
            yield (
                id_,
                "the log has been silent for longer than is usual there, or nobody usually comes at this hour",
            )


def _check(session: Session, now: datetime) -> str:
    local = now.astimezone(session.store.zone)
    return f"It is {local:%Y-%m-%d %H:%M} in {session.timezone}: check the dates and their zone"

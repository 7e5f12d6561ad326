"""The state of each feed: one hospital's readings of one metric."""

from datetime import datetime
from typing import Literal, NamedTuple

import polars as pl

from carecast.metrics import Metric
from carecast.recommend.settings import RankingSettings
from carecast.series.belief import as_rates, judgment
from carecast.series.summary import as_readings
from carecast.series.usual import usual_pause_s
from carecast.store.store import Session
from carecast.times import DAY_S, HOUR_S

FeedState = Literal["fresh", "stale", "frozen", "unconfirmed", "withdrawn", "closed"]
REPLACED_AFTER_S = 7 * DAY_S
"""A count that has been silent this long, while another of the hospital's goes on, is no longer missed."""


class Feed(NamedTuple):
    state: FeedState
    """A "closed" one is silent, as it usually is at this hour."""
    reason: str | None
    """Why its latest reading is not believed."""
    as_of: datetime
    """Of its last believed reading, if it has one."""
    value: float | None
    """Of that reading. A sum is given as a rate an hour."""
    low: float | None = None
    high: float | None = None
    """The bounds of a wait that was not posted exactly."""

    @property
    def failing(self) -> bool:
        return self.state in ("stale", "frozen", "unconfirmed")


def feeds(session: Session, metric: Metric, now: datetime) -> dict[str, Feed]:
    """Of each hospital that has lately had a reading."""
    judged, now_s = judgment(session, now), now.timestamp()
    stale_s = session.store.settings(RankingSettings).stale_after_h * HOUR_S
    believed = as_rates(judged.believed(metric), metric)
    last = believed.group_by("hospital_id").agg(pl.col("time", "value", "^(low|high)$").last())
    known = {id_: reading for id_, *reading in last.iter_rows()}
    late = last.filter(pl.col("time").dt.epoch("s") + stale_s < now_s)["hospital_id"]
    silent = as_readings(session, believed.filter(pl.col("hospital_id").is_in(late.implode())))
    due_s = silent.time_s[silent.last] + usual_pause_s(silent) + stale_s
    resting = {session.hospitals.ids[row] for row in silent.positions[due_s >= now_s].tolist()}
    found = {}
    for id_, time, verdict, reason in (
        judged.latest(metric).select("hospital_id", "time", "verdict", "reason").iter_rows()
    ):
        state: FeedState = "fresh" if verdict == "believed" else verdict
        if time.timestamp() + stale_s < now_s and verdict != "frozen":
            state = "closed" if id_ in resting else "stale"
        found[id_] = Feed(state, reason, *known.get(id_, (time, None)))
    return found

"""What a workspace holds, and how fresh it is."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from carecast.crowd.rules import CountingRules, warm_up_note
from carecast.metrics import METRICS, Metric
from carecast.pipeline.answers.outlook import latest_readings
from carecast.pipeline.history import PingSpan, extent, retired_ids
from carecast.pipeline.intake.visits import stored_visits
from carecast.pipeline.issuing.forecasts import latest_forecasts
from carecast.pipeline.travel import open_travel
from carecast.store.workspace import Session, Workspace
from carecast.travel.storage import timetable_problems


@dataclass
class FeedStatus:
    metric: Metric
    readings: int
    first: datetime
    last: datetime
    forecast_issued: datetime | None
    fresh: list[str]
    stale: list[str]
    frozen: list[str]
    """Ids of the hospitals whose readings are recent, have stopped, or repeat one value implausibly long."""


@dataclass
class Status:
    now: datetime
    hospitals: dict[str, str]
    """Id to name."""
    visits: int
    feeds: list[FeedStatus]
    notes: list[str]


def status(workspace: Workspace, now: datetime) -> Status:
    now = now.astimezone(workspace.zone)
    with workspace.read() as session:
        feeds = [feed for metric in METRICS if (feed := _feed(session, metric, now))]
        notes = timetable_problems(open_travel(session), now)
        if span := session.record(PingSpan.record, PingSpan):
            rules = workspace.settings(CountingRules)
            first = datetime.fromtimestamp(span.first_s, UTC)
            if first <= now < first + timedelta(days=rules.window_days):
                notes.append(warm_up_note(first.astimezone(workspace.zone), rules))
        names = {hospital.id: hospital.name for hospital in session.hospitals}
        return Status(now, names, stored_visits(session), feeds, notes)


def _feed(session: Session, metric: Metric, now: datetime) -> FeedStatus | None:
    if (found := extent(session, metric, now)) is None:
        return None
    count, first, last, reporting = found
    issued = latest_forecasts(session, metric, now)["issued_at"]
    feed = FeedStatus(metric, count, first, last, issued[0] if len(issued) else None, [], [], [])
    latest, retired = latest_readings(session, metric, now), retired_ids(session)
    for hospital_id in session.hospitals.ids:
        if hospital_id in retired:
            continue
        freshness = latest[hospital_id].freshness if hospital_id in latest else "none"
        if freshness == "frozen":
            feed.frozen.append(hospital_id)
        elif freshness == "fresh":
            feed.fresh.append(hospital_id)
        elif hospital_id in reporting:
            feed.stale.append(hospital_id)
    return feed

"""What a workspace holds, and how fresh it is."""

from collections.abc import Collection
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from carecast.crowd.rules import CountingRules, warm_up_note
from carecast.inputs.pings.span import PingSpan
from carecast.inputs.visits.expiry import expiry_notice
from carecast.inputs.visits.features import stored_features
from carecast.inputs.visits.tables import stored_visits
from carecast.metrics import METRICS, Metric
from carecast.products.forecasts import FORECASTS
from carecast.series.feeds import feeds
from carecast.series.history import extent
from carecast.store.store import Session, Store
from carecast.travel.storage import timetable_problems
from carecast.workspace.feeds import FeedRecords, Listened, Polled
from carecast.workspace.raw_files import raw_file_notes
from carecast.workspace.travel import open_travel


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
    unconfirmed: list[str]
    withdrawn: list[str]
    closed: list[str]
    """Those whose latest reading is a jump not yet borne out, or has no figure, and those that usually rest now."""
    reasons: dict[str, str]
    """By id, why the latest reading is not believed."""


@dataclass
class Status:
    now: datetime
    hospitals: dict[str, str]
    """Id to name."""
    visits: int
    feeds: list[FeedStatus]
    notes: list[str]
    warnings: list[str]
    """Of data that is about to be erased."""
    features: list[str]
    """The further columns that are stored with visits."""
    polled: dict[str, Polled]
    """The feeds by address, as the service last left them."""
    listener: Listened | None


def status(store: Store, now: datetime, only: Collection[str] | None = None) -> Status:
    """With `only`, the feeds are those of these hospitals."""
    now, records = now.astimezone(store.zone), FeedRecords(store)
    polled, listener = records.polled(), records.listened()
    with store.read() as session:
        found = [feed for metric in METRICS if (feed := _feed(session, metric, now, only))]
        notes = timetable_problems(open_travel(session), now)
        if span := session.record(PingSpan.record, PingSpan):
            rules = store.settings(CountingRules)
            first = datetime.fromtimestamp(span.began_s, UTC)
            if first <= now < first + timedelta(days=rules.window_days):
                notes.append(warm_up_note(first.astimezone(store.zone), rules))
        names = {hospital.id: hospital.name for hospital in session.hospitals}
        return Status(
            now,
            names,
            stored_visits(session),
            found,
            notes + raw_file_notes(store),
            expiry_notice(session),
            stored_features(session),
            polled,
            listener,
        )


def _feed(session: Session, metric: Metric, now: datetime, only: Collection[str] | None) -> FeedStatus | None:
    found = extent(session, metric, now, None if only is None else list(only))
    if found.is_empty():
        return None
    first, last = found["first"].sort()[0], found["last"].sort()[-1]
    issued_at = session.table(FORECASTS, metric=metric).latest(now)
    feed = FeedStatus(metric, int(found["rows"].sum()), first, last, issued_at, [], [], [], [], [], [], {})
    latest, reporting = feeds(session, metric, now), set(found["hospital_id"])
    for hospital_id in session.hospitals.in_service:
        if (own := latest.get(hospital_id)) and (only is None or hospital_id in only):
            getattr(feed, own.state).append(hospital_id)
            feed.reasons |= {hospital_id: own.reason} if own.reason else {}
        elif hospital_id in reporting:
            feed.stale.append(hospital_id)
    return feed

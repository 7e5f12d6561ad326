"""What patients usually waited at each hour, for a hospital whose log has stopped."""

from datetime import UTC, datetime, timedelta

import msgspec
import polars as pl

from carecast.inputs.visits.tables import VISITS, stored_visits
from carecast.products.waits.audience import audiences_of, of_audience, priorities_column
from carecast.products.waits.expected import Waits
from carecast.series.disclosure import Disclosure
from carecast.store.store import Session
from carecast.times import MINUTE_MS, day_start
from carecast.visits.log import VisitLog

_SPAN = timedelta(days=28)
_FEWEST_WAITS = 20
_STEP_MIN = 5


class UsualWaitAtHour(msgspec.Struct, frozen=True):
    """The median wait of those who came at this hour, on weekdays or at weekends. It knows nothing of today."""

    wait_min: float
    priorities: str | None


def usual_waits(session: Session, now: datetime, ids: list[str]) -> dict[str, UsualWaitAtHour]:
    """For the hour of `now`. It is from whole days that are over, so it says nothing of anyone who is there."""
    if not ids or not stored_visits(session):
        return {}
    now = now.astimezone(session.store.zone)
    end = day_start(now).astimezone(UTC) - timedelta(days=1)
    fewest, found = max(_FEWEST_WAITS, 2 * session.store.settings(Disclosure).few_up_to), {}
    came = pl.coalesce("arrived_at", "scheduled_at")
    alike = (came.dt.hour() == now.hour) & ((came.dt.weekday() > 5) == (now.isoweekday() > 5))
    visits = session.table(VISITS, hospital_id=ids).read(end - _SPAN, end)
    for own in visits.partition_by("hospital_id"):
        log = VisitLog.of(own)
        audiences = audiences_of(log, session.store.settings(Waits).priorities)
        waits = own.with_columns(wait_min=(log.started - log.arrived) / MINUTE_MS)
        waits = waits.filter(alike, pl.Series(log.seen & of_audience(log, audiences)))
        if waits.height >= fewest:
            median = (pl.col("wait_min").median() / _STEP_MIN).round().clip(1) * _STEP_MIN
            id_, *usual = waits.select("hospital_id", median, priorities_column(audiences)).row(0)
            found[id_] = UsualWaitAtHour(*usual)
    return found

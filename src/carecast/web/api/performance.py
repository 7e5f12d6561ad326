"""The standard measures."""

from datetime import date

import msgspec
from fastapi import APIRouter, Response

from carecast.measures.standard import Interval, Split, first_day
from carecast.measures.table import explain_left_out
from carecast.web.access import Holder
from carecast.web.api.coding import described, encoded
from carecast.web.api.hospitals import answered
from carecast.web.api.schemas import Answered
from carecast.web.live import Current

router = APIRouter(tags=["Hospitals"])


class Period(msgspec.Struct, kw_only=True):
    """`period` is its first day. Shares run from 0 to 1, and a measure that the log cannot give is null.

    `gone`, `seen` and `boarded` count the visits behind the figures for stays, waits and boarding.
    """

    hospital_id: str
    period: date
    priority: str | None = None
    service: str | None = None
    visits: int
    within_4h: float | None
    over_12h: float | None
    wait_median_min: float | None
    wait_p90_min: float | None
    left_unseen: float | None
    admitted: float | None
    boarding_median_min: float | None
    boarding_over_12h: int | None
    partial: bool
    gone: int
    seen: int
    boarded: int


class PeriodList(Answered):
    """`notes` name the columns that the missing measures need."""

    periods: list[Period]
    notes: list[str]


@router.get("/performance", **described(PeriodList, None, 401, 403, 503))
def performance(
    live: Current,
    holder: Holder,
    hospital_id: str | None = None,
    by: Interval = "week",
    split: Split | None = None,
    since: date | None = None,
) -> Response:
    """Attendances, stays, waits, admissions and boarding for each period, oldest first. It needs a `view` key."""
    ids = [hospital_id] if hospital_id else holder.hospitals
    table = live.workspace.performance(by, split, ids, live.now())
    if since:
        table = table.filter(table["period"] >= first_day(since, by))
    periods = [Period(**row) for row in table.iter_rows(named=True)]
    return encoded(PeriodList(periods, list(map(str, explain_left_out(table))), **answered(live)))

"""A hospital's true readings, of every metric."""

from typing import Annotated

from fastapi import APIRouter, Query, Response

from carecast.errors import plural
from carecast.web.api import schemas
from carecast.web.api.coding import described, encoded
from carecast.web.api.hospitals import answered, position_of
from carecast.web.live import Current

router = APIRouter(tags=["Hospitals"])


@router.get("/readings", **described(schemas.ReadingList, None, 401, 403, 404, 503))
def readings(live: Current, hospital_id: str, days: Annotated[int, Query(ge=1, le=366)] = 2) -> Response:
    """One hospital's true readings of every metric, oldest first, with their verdicts. It needs a `view` key.

    They go back 1 to 366 `days`. A wait that was posted as a bound has `low` or `high`.
    """
    position_of(live.published, hospital_id)
    with live.workspace.figures(live.now(), days, hospital_id) as figures:
        rows = figures.readings().drop("hospital_id").sort("time", "metric")
    live.workspace.audit.note("download", f"readings: {plural(rows.height, 'row')}", [hospital_id])
    found = [schemas.Reading(**row) for row in rows.iter_rows(named=True)]
    return encoded(schemas.ReadingList(hospital_id, found, **answered(live)))

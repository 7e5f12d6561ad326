"""The beds that a hospital will need."""

from datetime import datetime
from typing import Annotated

import msgspec
from fastapi import APIRouter, Query, Response

from carecast.web.api.coding import described, encoded
from carecast.web.api.hospitals import answered, position_of
from carecast.web.api.schemas import Answered
from carecast.web.live import Current
from carecast.workspace.console import MOST_FREE_BEDS, MOST_HOURS

router = APIRouter(tags=["Hospitals"])


class BedDemand(msgspec.Struct):
    """The decisions to admit from now until `time`. Where `withheld` gives a reason, the figures are null."""

    hours: float
    time: datetime
    mean: float | None
    q10: int | None
    q50: int | None
    q90: int | None
    from_present: float | None
    from_arrivals: float | None
    boarding: Annotated[
        int | None, msgspec.Meta(description="Already waiting for a bed. Null if the log cannot say.")
    ]
    chance_over: Annotated[
        float | None, msgspec.Meta(description="That those boarding and these admissions pass `free_beds`.")
    ]
    withheld: str | None


class BedList(Answered):
    hospital_id: str
    free_beds: int | None
    beds: Annotated[list[BedDemand], msgspec.Meta(description="Empty where the hospital has no bed model.")]


@router.get("/beds", **described(BedList, None, 401, 403, 404, 503))
def beds(
    live: Current,
    hospital_id: str,
    hours: Annotated[
        list[Annotated[float, Query(gt=0, le=MOST_HOURS)]] | None,
        Query(max_length=MOST_HOURS, description="How far ahead. Repeatable."),
    ] = None,
    by: Annotated[
        str | None,
        Query(pattern=r"^([01][0-9]|2[0-3]):[0-5][0-9]$", description="A local time of day instead."),
    ] = None,
    free_beds: Annotated[int | None, Query(ge=0, le=MOST_FREE_BEDS)] = None,
) -> Response:
    """How many patients one hospital will decide to admit in the next hours. It needs a `view` key."""
    position_of(live.published, hospital_id)
    rows = live.workspace.beds(hospital_id, now=live.now(), hours=hours, by=by, free_beds=free_beds)
    found = [BedDemand(*row) for row in rows.select(BedDemand.__struct_fields__).rows()]
    return encoded(BedList(hospital_id=hospital_id, free_beds=free_beds, beds=found, **answered(live)))

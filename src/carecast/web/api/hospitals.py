"""Hospitals, and how each stands now and over the next day."""

from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Response

from carecast.hospitals import Hospital
from carecast.web.api import schemas
from carecast.web.api.coding import described, encoded
from carecast.web.live import Current, Live
from carecast.workspace import Count, shown
from carecast.workspace.public import Curves, Point, Published

PAGE = 200

_One = Annotated[str | None, Query(description="Only this hospital.")]
_Offset = Annotated[int, Query(ge=0, description=f"Where to start. A page has {PAGE} hospitals.")]
_NOTHING = Curves([], [], [], 0)

router = APIRouter(tags=["Hospitals"])


@router.get("/hospitals", **described(schemas.HospitalList))
def hospitals(live: Current) -> Response:
    """Every hospital that is not retired."""
    published = live.published
    listed = [_listed(published.snapshot.hospitals[position]) for position in published.positions.values()]
    return encoded(schemas.HospitalList(listed, **_answered(live)))


@router.get("/hospitals/{hospital_id:path}", **described(schemas.HospitalDetail, None, 404))
async def hospital(hospital_id: str, live: Current) -> Response:
    """One hospital: now, today so far, its usual week and its long stays."""
    published, now = live.published, live.now()
    position = position_of(published, hospital_id)
    profile = published.profile(position, now)
    counts = profile.count or _NOTHING
    return encoded(
        schemas.HospitalDetail(
            _listed(published.snapshot.hospitals[position]),
            published.conditions(position, now),
            [schemas.Counted(point.time, _count(point.value, counts)) for point in counts.today],
            [[_count(value, counts) for value in day] for day in counts.week],
            profile.long_stays,
            **_answered(live),
        )
    )


@router.get("/crowding", **described(schemas.CrowdingList, None, 404))
def crowding(live: Current, hospital_id: _One = None) -> Response:
    """Each hospital's count, crowding and wait now, and how fresh they are. A small count reads "few"."""
    published, now = live.published, live.now()
    found = [published.conditions(position, now) for position in _chosen(published, hospital_id)]
    return encoded(schemas.CrowdingList(found, **_answered(live)))


@router.get("/forecasts", **described(schemas.ForecastList, None, 404))
def forecasts(live: Current, hospital_id: _One = None, offset: _Offset = 0) -> Response:
    """Each hospital's count over the next 24 hours."""
    published, now = live.published, live.now()
    (page, later), found = _page(_chosen(published, hospital_id), offset), []
    for position in page:
        counts, own = published.profile(position, now).count or _NOTHING, published.conditions(position, now)
        hours = [
            schemas.Expected(
                point.time, *(_count(each, counts) for each in (point.value, point.q10, point.q90))
            )
            for point in _hours(counts)
        ]
        found.append(schemas.Forecast(own.hospital_id, own.metric, hours))
    return encoded(schemas.ForecastList(found, later, **_answered(live)))


@router.get("/waits", **described(schemas.WaitList, None, 404))
def waits(live: Current, hospital_id: _One = None, offset: _Offset = 0) -> Response:
    """Each hospital's wait, now and over the next 24 hours. Where only counts are known it is null."""
    published, now = live.published, live.now()
    (page, later), found = _page(_chosen(published, hospital_id), offset), []
    for position in page:
        profile, own = published.profile(position, now), published.conditions(position, now)
        wait = own.wait_min, own.wait_min_q10, own.wait_min_q90, own.wait_low_min, own.wait_high_min
        found.append(
            schemas.Wait(own.hospital_id, profile.wait_source, *wait, _hours(profile.wait or _NOTHING))
        )
    return encoded(schemas.WaitList(found, later, **_answered(live)))


def position_of(published: Published, hospital_id: str) -> int:
    if hospital_id not in published.positions:
        raise HTTPException(404, "There is no such hospital. GET /api/v1/hospitals lists them.")
    return published.positions[hospital_id]


def _chosen(published: Published, hospital_id: str | None) -> list[int]:
    return [*published.positions.values()] if hospital_id is None else [position_of(published, hospital_id)]


def _page(positions: list[int], offset: int) -> tuple[list[int], int | None]:
    end = offset + PAGE
    return positions[offset:end], end if end < len(positions) else None


def _hours(curves: Curves) -> list[Point]:
    return [point for point in curves.ahead[1:] if not point.time.minute and point.value is not None]


def _count(value: float | None, curves: Curves) -> Count | None:
    return None if value is None else shown(value, curves.few_up_to)


def _listed(hospital: Hospital) -> schemas.Listed:
    return schemas.Listed(
        hospital.id, *(getattr(hospital, name) for name in schemas.Listed.__struct_fields__[1:])
    )


def _answered(live: Live) -> dict[str, Any]:
    return {"time": live.now().replace(microsecond=0), "simulated": live.workspace.region.simulated}

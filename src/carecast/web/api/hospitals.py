"""Hospitals, and how each stands now and over the next day. A `view` key gets true numbers, of its own hospitals."""

from datetime import datetime
from typing import Annotated, Any, Literal, NamedTuple

import msgspec
from fastapi import APIRouter, Depends, HTTPException, Query, Response
from fastapi.concurrency import run_in_threadpool

from carecast.hospitals import Hospital
from carecast.web.access import CHALLENGE, Viewer
from carecast.web.api import schemas
from carecast.web.api.coding import described, encoded
from carecast.web.live import Current, Live
from carecast.workspace import Count, shown
from carecast.workspace.access import Key
from carecast.workspace.public import Curves, Point, Published
from carecast.workspace.true_figures import TrueFigures

PAGE = 200

_One = Annotated[str | None, Query(description="Only this hospital.")]
_Offset = Annotated[int, Query(ge=0, description=f"Where to start. A page has {PAGE} hospitals.")]
_NOTHING = Curves([], [], [], 0)

router = APIRouter(tags=["Hospitals"])


class _Sight(NamedTuple):
    """What the asker may see."""

    figures: Published
    key: Key | None

    def positions(self, hospital_id: str | None) -> list[int]:
        if hospital_id is not None:
            return [position_of(self.figures, hospital_id, public=not self.key)]
        if self.key:
            return [at for id_, at in self.figures.positions.items() if self.key.covers(id_)]
        return list(self.figures.offered.values())

    def crowding(self, position: int, now: datetime) -> schemas.Crowding:
        fields = msgspec.structs.asdict(self.figures.conditions(position, now))
        if isinstance(self.figures, TrueFigures):
            latest = self.figures.latest(position, now)
            fields["metrics"] = {metric: schemas.Latest(*each) for metric, each in latest.items()}
        return schemas.Crowding(**fields)


async def _sight(live: Current, key: Viewer) -> _Sight:
    return _Sight(await run_in_threadpool(live.true_figures) if key else live.published, key)


_Seen = Annotated[_Sight, Depends(_sight, scope="function")]


@router.get("/hospitals", **described(schemas.HospitalList, None, 401))
def hospitals(live: Current, seen: _Seen) -> Response:
    """Every hospital that is not retired. One with no position is listed only for a `view` key."""
    listed = [_listed(seen.figures.snapshot.hospitals[position]) for position in seen.positions(None)]
    return encoded(schemas.HospitalList(listed, **answered(live)))


@router.get("/hospitals/{hospital_id:path}", **described(schemas.HospitalDetail, None, 401, 403, 404))
async def hospital(hospital_id: str, live: Current, seen: _Seen) -> Response:
    """One hospital: now, today so far, its usual week and its long stays."""
    published, now = seen.figures, live.now()
    (position,) = seen.positions(hospital_id)
    profile = published.profile(position, now)
    counts = profile.count or _NOTHING
    return encoded(
        schemas.HospitalDetail(
            _listed(published.snapshot.hospitals[position]),
            seen.crowding(position, now),
            [schemas.Counted(point.time, _count(point.value, counts)) for point in counts.today],
            [[_count(value, counts) for value in day] for day in counts.week],
            profile.long_stays,
            **answered(live),
        )
    )


@router.get("/crowding", **described(schemas.CrowdingList, None, 401, 403, 404))
def crowding(live: Current, seen: _Seen, hospital_id: _One = None) -> Response:
    """Each hospital's count, crowding and wait now, and how fresh they are. In public, a small count reads "few"."""
    now = live.now()
    found = [seen.crowding(position, now) for position in seen.positions(hospital_id)]
    return encoded(schemas.CrowdingList(found, **answered(live)))


@router.get("/forecasts", **described(schemas.ForecastList, None, 401, 403, 404))
def forecasts(
    live: Current,
    seen: _Seen,
    hospital_id: _One = None,
    offset: _Offset = 0,
    metric: Annotated[
        Literal["present", "waiting", "arrivals", "outpatients"] | None,
        Query(description="With a `view` key: this count, and not each hospital's main one."),
    ] = None,
) -> Response:
    """Each hospital's count in each of the next 24 hours, with its 80% range. A page has 200 hospitals."""
    published, now = seen.figures, live.now()
    (page, later), found = _page(seen.positions(hospital_id), offset), []
    for position in page:
        own = published.conditions(position, now)
        if metric is None:
            counts = published.profile(position, now).count or _NOTHING
        elif isinstance(published, TrueFigures):
            counts = published.curves(metric, position, now) or _NOTHING
        else:
            raise HTTPException(401, "Choosing the metric needs a key with the role view.", CHALLENGE)
        hours = [
            schemas.Expected(
                point.time, *(_count(each, counts) for each in (point.value, point.q10, point.q90))
            )
            for point in _hours(counts)
        ]
        found.append(schemas.Forecast(own.hospital_id, metric or own.metric, hours))
    return encoded(schemas.ForecastList(found, later, **answered(live)))


@router.get("/waits", **described(schemas.WaitList, None, 401, 403, 404))
def waits(live: Current, seen: _Seen, hospital_id: _One = None, offset: _Offset = 0) -> Response:
    """Each hospital's wait, now and over the next 24 hours. It is null where only counts are known."""
    published, now = seen.figures, live.now()
    (page, later), found = _page(seen.positions(hospital_id), offset), []
    for position in page:
        profile, own = published.profile(position, now), published.conditions(position, now)
        wait = own.wait_min, own.wait_min_q10, own.wait_min_q90, own.wait_low_min, own.wait_high_min
        found.append(
            schemas.Wait(
                own.hospital_id,
                profile.wait_source,
                *wait,
                own.wait_priorities,
                _hours(profile.wait or _NOTHING),
            )
        )
    return encoded(schemas.WaitList(found, later, **answered(live)))


def position_of(published: Published, hospital_id: str, public: bool = False) -> int:
    if hospital_id not in (published.offered if public else published.positions):
        raise HTTPException(404, "There is no such hospital. GET /api/v1/hospitals lists them.")
    return published.positions[hospital_id]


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


def answered(live: Live) -> dict[str, Any]:
    return {"time": live.now().replace(microsecond=0), "simulated": live.workspace.region.simulated}

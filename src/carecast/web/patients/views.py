"""The start page, the ranked list, and the hospitals with their routes."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress
from typing import Annotated, Any

from fastapi import APIRouter, HTTPException, Query, Request, Response
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import RedirectResponse

from carecast.errors import InputError
from carecast.matching import folded, matches
from carecast.recommend import answers
from carecast.recommend.services import GENERAL, URGENT, service_name
from carecast.travel import Note, Route
from carecast.web.limits import client_of
from carecast.web.live import Current, Live
from carecast.web.pages import hospital_url
from carecast.web.patients.figures import day_figure, week_figure
from carecast.web.patients.maps import route_lines
from carecast.web.patients.page import kept_page, page, words_for
from carecast.web.patients.results import results_page
from carecast.web.patients.standing import Standing, doors_at, standings
from carecast.web.patients.trip import Posted, Trip, choices, find_places, posted_trip
from carecast.web.patients.words import STATES

router = APIRouter()

Need = Annotated[str, Query(max_length=400)]


@router.get("/")
def start(request: Request, live: Current) -> Response:
    return kept_page(request, "start", lambda: _everyone(live))


@router.get("/results")
async def results_without_a_position() -> Response:
    return RedirectResponse("/", 303)


@router.post("/results")
async def results(request: Request) -> Response:
    live, trip = (
        request.app.state.live,
        await posted_trip(request),
    )  # Dependencies would add a tenth to its time.
    if (start := trip.start) is None:
        return await _ask_where(request, live, trip)
    (lat, lon), published = start, live.published
    try:
        answer = live.recommend(
            answers.Request(lat=lat, lon=lon, mode=trip.mode, need=trip.need, prefer=trip.prefer), published
        )
    except InputError:
        return _refuse(request, live, trip, ())
    if not answer.in_region:
        return _refuse(request, live, trip, answer.notes)
    return results_page(request, published, trip, start, answer)


@router.get("/hospitals")
def hospitals(request: Request, live: Current) -> Response:
    return kept_page(request, "hospitals", lambda: _everyone(live))


@router.post("/hospitals")
def filtered(live: Current, trip: Posted) -> list[str]:
    """The addresses of the hospitals that the filter box keeps."""
    listed = [live.published.snapshot.hospitals[position] for position in live.published.offered.values()]
    kept = matches(trip.q, (f"{h.name} {h.address or ''} {h.region or ''}" for h in listed))
    return [hospital_url(hospital.id) for hospital in compress(listed, kept)]


@router.get("/hospitals/{hospital_id:path}")
async def hospital(request: Request, live: Current, hospital_id: str, need: Need = GENERAL) -> Response:
    return _hospital_page(request, live, _position(live, hospital_id), need)


@router.post("/hospitals/{hospital_id:path}")
async def directions(request: Request, live: Current, hospital_id: str, trip: Posted) -> Response:
    position = _position(live, hospital_id)
    if trip.start is None:
        return await _ask_where(request, live, trip)
    client = client_of(request.scope)
    try:
        route = await run_in_threadpool(live.route, client, *trip.start, position, trip.mode)
    except InputError:
        return _refuse(request, live, trip, ())
    if any(note.kind in ("outside_region", "swapped") for note in route.notes):
        return _refuse(request, live, trip, route.notes)
    return _hospital_page(request, live, position, trip.need, trip, route)


def _position(live: Live, hospital_id: str) -> int:
    if (position := live.published.offered.get(hospital_id)) is None:
        raise HTTPException(404)
    return position


def _hospital_page(
    request: Request,
    live: Live,
    position: int,
    need: str,
    trip: Trip | None = None,
    route: Route | None = None,
) -> Response:
    published, words = live.published, words_for(request)
    service = published.own_wait(need)
    # Each service asked for is worked out for every hospital, so only those that change the answer are.
    asked = service_name(need) if service_name(need) in URGENT else service
    (standing,) = standings(published, words.now, [position], asked)
    profile = published.profile(position, words.now, service)
    services = dict.fromkeys(map(service_name, standing.hospital.services))
    apart = [name for name in services if published.own_wait(name)]
    counted = words.counted(standing.now.metric) if standing.now.metric else ""
    return page(
        request,
        "hospital",
        trip=trip,
        need=need,
        route=route,
        lines=route_lines(route) if route else [],
        on_arrival=doors_at(published, position, (route and route.arrive) or words.now),
        standing=standing,
        services=services,
        service=service,
        waits_apart=apart if len(services) > 1 else [],
        profile=profile,
        counts=day_figure(profile.count, words, counted),
        waits=day_figure(profile.wait, words, words.language.say("Wait"), minutes=True),
        week=week_figure(profile.count, words) or week_figure(profile.wait, words),
        **choices(published),
    )


async def _ask_where(request: Request, live: Live, trip: Trip) -> Response:
    """Even a single match is shown first: a wrong guess at the place would give a wrong list."""
    found = await run_in_threadpool(find_places, live.published, trip.q)
    return page(request, "where", trip=trip, matches=found, refused=None, **choices(live.published))


def _refuse(request: Request, live: Live, trip: Trip, notes: Sequence[answers.Remark | Note]) -> Response:
    return page(request, "where", trip=trip, matches=[], refused=notes, **choices(live.published))


def _everyone(live: Live) -> dict[str, Any]:
    listed = standings(live.published, live.now())
    counts = Counter(standing.state for standing in listed)
    tally = {state: counts[state] for state in STATES if state in counts}
    return {"regions": _by_region(listed), "total": len(listed), "tally": tally, **choices(live.published)}


def _by_region(listed: list[Standing]) -> dict[str, list[Standing]]:
    """In alphabetical order, with those of no region last."""
    regions: dict[str, list[Standing]] = {}
    for standing in sorted(listed, key=lambda standing: folded(standing.hospital.name)):
        regions.setdefault(standing.hospital.region or "", []).append(standing)
    return {name: regions[name] for name in sorted(regions, key=lambda name: (not name, folded(name)))}

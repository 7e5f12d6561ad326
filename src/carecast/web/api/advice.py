"""Where to go and how to get there. These take a patient's position, so they take it in the body."""

import msgspec
from fastapi import APIRouter, Request, Response

from carecast.errors import InputError
from carecast.recommend import wording
from carecast.recommend.answers import Request as Ranking
from carecast.travel import Route, exports
from carecast.web.api.coding import decoded, described, encoded
from carecast.web.api.hospitals import position_of
from carecast.web.api.schemas import PlaceQuery, Places, RecommendationQuery, Recommendations, RouteQuery
from carecast.web.limits import client_of
from carecast.web.live import Current, Live

router = APIRouter(tags=["Advice"])


@router.post("/recommendations", **described(Recommendations, RecommendationQuery))
async def recommendations(request: Request) -> Response:
    """The hospitals where a patient can expect to be seen soonest, after the emergency guidance."""
    live: Live = request.app.state.live  # Resolving a dependency would add a twentieth to the busiest route.
    query = await decoded(request, RecommendationQuery)
    answer = live.recommend(Ranking(**msgspec.structs.asdict(query)))
    if not answer.in_region:
        raise InputError(wording.sentences(answer.notes))
    nearest = answer.nearest_emergency
    return encoded(
        {
            "guidance": wording.sentences(answer.guidance),
            "emergency": answer.emergency,
            "emergency_number": answer.emergency_number,
            "nearest_emergency": nearest and wording.as_json(nearest),
            "notes": [wording.sentence(note) for note in answer.notes],
            "simulated": live.workspace.region.simulated,
            "hospitals": [wording.as_json(entry) for entry in answer.hospitals],
        }
    )


@router.post("/routes", **described(Route, RouteQuery, 404))
async def routes(request: Request, live: Current) -> Response:
    """The way to one hospital. Each step, leg and note also has its English as `text`.

    Ask only once the patient has chosen: it counts as someone on the way there.
    """
    query = await decoded(request, RouteQuery)
    position = position_of(live.published, query.hospital_id, public=True)
    route = live.route(client_of(request.scope), query.lat, query.lon, position, query.mode)
    return encoded(exports.as_json(route))


@router.post("/places", **described(Places, PlaceQuery))
async def places(request: Request, live: Current) -> Response:
    """Towns, hospitals and streets, by name or address. Streets need a road map. Towns are from GeoNames."""
    query = await decoded(request, PlaceQuery)
    return encoded(Places(live.published.snapshot.travel.find(query.query)))

"""What static/map.js draws: the hospitals with their campuses, and the streets square by square."""

import math
from functools import lru_cache
from itertools import groupby
from typing import Annotated, Any
from urllib.parse import quote

import msgspec
import numpy as np
import shapely
from fastapi import APIRouter, HTTPException, Request, Response
from fastapi.concurrency import run_in_threadpool

from carecast.hospitals import Hospital
from carecast.hospitals.outlines import campus_shape
from carecast.travel import Route, Travel
from carecast.web.live import Current, Live
from carecast.web.pages import hospital_url
from carecast.web.patients.standing import standings

router = APIRouter()

_FINEST_ZOOM = 14
"""Squares are then 2.4 km wide at the equator, which is all that a request tells of where someone looks."""
_LEAST_ROAD = ((14, "ferry"), (12, "street"), (10, "tertiary"), (8, "primary"), (0, "trunk"))
_MOST_STREETS = 8000
_GRID = 4096


class _Square(msgspec.Struct, frozen=True):
    """Numbered as web maps number their tiles."""

    zoom: Annotated[int, msgspec.Meta(ge=0, le=_FINEST_ZOOM)]
    x: Annotated[int, msgspec.Meta(ge=0, lt=2**_FINEST_ZOOM)]
    y: Annotated[int, msgspec.Meta(ge=0, lt=2**_FINEST_ZOOM)]


@router.get("/map/hospitals")
def hospitals(live: Current) -> Response:
    return Response(live.kept("map", lambda: _hospitals(live)), media_type="application/json")


def _hospitals(live: Live) -> bytes:
    places = [
        {
            "id": hospital.id,
            "name": hospital.name,
            "url": hospital_url(hospital.id),
            "at": (hospital.lon, hospital.lat),
            "region": hospital.region,
            "state": state,
            "campus": _rings(hospital),
        }
        for hospital, _, state in standings(live.published, live.now())
    ]
    return msgspec.json.encode(places)


@router.post("/map/streets")
async def streets(request: Request, live: Current) -> Response:
    try:
        square = msgspec.json.decode(await request.body(), type=_Square)
    except msgspec.DecodeError:
        raise HTTPException(400) from None
    drawn = await run_in_threadpool(_streets, live.published.snapshot.travel, square)
    return Response(drawn, media_type="application/json")


def map_app_url(hospital: Hospital) -> str:
    """Opens the phone's own map app at the hospital (RFC 5870). The app finds the patient itself."""
    at = f"{hospital.lat:.6f},{hospital.lon:.6f}"
    return f"geo:{at}?q={at}({quote(hospital.name, safe='')})"


def route_lines(route: Route) -> list[dict[str, Any]]:
    """The walks to and from a ride are drawn dotted."""
    parts = [(leg.line, leg.kind == "walk") for leg in route.legs] or [(route.line, False)]
    return [{"line": np.round(line, 5).tolist(), "dotted": dotted} for line, dotted in parts if line]


@lru_cache(maxsize=16_384)
def _rings(hospital: Hospital) -> list[list[list[float]]]:
    rings = shapely.get_rings(shapely.get_parts(campus_shape(hospital).simplify(2e-5)))
    return [shapely.get_coordinates(ring).round(5).tolist() for ring in rings]


@lru_cache(maxsize=128)
def _streets(travel: Travel, square: _Square) -> bytes:
    """[road class, name, [x, y, x, y, ...]] for each street, on a grid that spans the square."""
    across = 2**square.zoom
    west, east = (x / across * 360 - 180 for x in (square.x, square.x + 1))
    north, south = (
        math.degrees(math.atan(math.sinh(math.pi * (1 - 2 * min(y / across, 1)))))
        for y in (square.y, square.y + 1)
    )

    def on_grid(point: tuple[float, float]) -> tuple[int, int]:
        x, y = (point[0] + 180) / 360, (1 - math.asinh(math.tan(math.radians(point[1]))) / math.pi) / 2
        return round((x * across - square.x) * _GRID), round((y * across - square.y) * _GRID)

    down_to = next(road for zoom, road in _LEAST_ROAD if square.zoom >= zoom)
    return msgspec.json.encode(
        [
            (
                street.road_class,
                street.name if square.zoom == _FINEST_ZOOM else None,
                [number for point, _ in groupby(map(on_grid, street.line)) for number in point],
            )
            for street in travel.streets(south, west, north, east, down_to, _MOST_STREETS)
        ]
    )

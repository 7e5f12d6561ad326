"""What a patient's form holds, and the places that their search may mean."""

from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np
from fastapi import Depends, HTTPException, Request

from carecast.hospitals import Hospital
from carecast.hospitals.sphere import distance_m
from carecast.positions import typed_position
from carecast.recommend.answers import Preference
from carecast.recommend.services import GENERAL, URGENT
from carecast.travel import MODES, Mode
from carecast.web.patients.words import SERVICES
from carecast.workspace.public import Published

_MOST_PLACES = 10
_Text = Annotated[str, msgspec.Meta(max_length=400)]


class Trip(msgspec.Struct, frozen=True):
    at: _Text = ""
    """Where it starts, as "LAT,LON" or "LAT,LON|the place's name", which one button can send."""
    q: _Text = ""
    """A search for where it starts."""
    need: _Text = GENERAL
    mode: Mode = "car"
    prefer: Preference = "balanced"

    def __repr__(self) -> str:
        return "<trip>"  # A patient's position must not reach a log.

    @property
    def start(self) -> tuple[float, float] | None:
        return typed_position(self.at.partition("|")[0] or self.q)

    @property
    def place(self) -> str:
        return self.at.partition("|")[2]

    def fields(self, *but: str) -> dict[str, str]:
        """What a form must send to ask the same again."""
        return {
            name: value
            for name in Trip.__struct_fields__
            if name not in but and (value := getattr(self, name))
        }


async def posted_trip(request: Request) -> Trip:
    try:
        fields = dict(await request.form(max_files=0))
        # "Start somewhere else" drops the position and keeps the rest.
        return msgspec.convert(fields | {"at": "", "q": ""} if "elsewhere" in fields else fields, Trip)
    except msgspec.ValidationError:
        raise HTTPException(400) from None


Posted = Annotated[Trip, Depends(posted_trip)]


def choices(published: Published) -> dict[str, Any]:
    """What the form offers."""
    snapshot = published.snapshot
    offered = {GENERAL, *URGENT, *snapshot.services}
    needs = [name for name in SERVICES if name in offered] + sorted(offered - set(SERVICES))
    travel = snapshot.travel
    ways = [mode for mode in MODES if mode != "transit" or travel.transit]
    return {"needs": needs, "ways": ways, "has_streets": travel.street_map is not None}


class Match(NamedTuple):
    name: str
    kind: str
    lat: float
    lon: float
    nearest: Hospital
    nearest_km: float
    """With `nearest`, it tells apart places of one name."""

    @property
    def at(self) -> str:
        return f"{self.lat:.6f},{self.lon:.6f}|{self.name[:200]}"


def find_places(published: Published, query: str) -> list[Match]:
    hospitals = [published.snapshot.hospitals[position] for position in published.offered.values()]
    if not hospitals:
        return []
    lat, lon = np.array([(hospital.lat, hospital.lon) for hospital in hospitals]).T
    matches = []
    for place in published.snapshot.travel.find(query, _MOST_PLACES):
        away_m = distance_m(place.lat, place.lon, lat, lon)
        matches.append(
            Match(
                place.name, place.kind, place.lat, place.lon, hospitals[away_m.argmin()], away_m.min() / 1000
            )
        )
    return matches

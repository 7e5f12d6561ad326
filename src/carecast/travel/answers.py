"""What `Travel` answers with."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

from carecast.travel.wording import Leg, Note, Step

Mode = Literal["car", "walk", "bike", "transit"]
MODES: tuple[Mode, ...] = get_args(Mode)

Basis = Literal["roads", "transit", "straight_line", "no_route"]
"""How a time was got. A public transport trip that is quickest on foot all the way has the basis "roads"."""


@dataclass(frozen=True, slots=True)
class Times:
    """From one position to every hospital, in the hospitals' order."""

    distance_km: NDArray[np.float64]
    """Along the route where there is one, else in a straight line. Never missing."""
    travel_min: NDArray[np.float64]
    """NaN exactly where the basis is "no_route"."""
    basis: NDArray[np.object_]
    """A `Basis` for each hospital."""
    notes: tuple[Note, ...] = ()
    in_region: bool = True
    """False for a position outside the region, or swapped: every basis is "no_route", and a note says why."""


class Route(msgspec.Struct, frozen=True, kw_only=True):
    """One trip. Only the bases "roads" and "transit" have a line and directions."""

    hospital_id: str
    mode: Mode
    basis: Basis
    distance_km: float
    travel_min: float | None
    depart: datetime
    arrive: datetime | None
    line: list[tuple[float, float]] = []
    """(longitude, latitude) pairs, as in GeoJSON."""
    steps: tuple[Step, ...] = ()
    """By car, on foot and by bike."""
    legs: tuple[Leg, ...] = ()
    """By public transport."""
    notes: tuple[Note, ...] = ()


class Street(msgspec.Struct, frozen=True):
    """A piece of street to draw."""

    road_class: str
    name: str | None
    line: list[tuple[float, float]]


class Place(msgspec.Struct, frozen=True):
    """What a search found."""

    name: str
    kind: str
    """"town", "region", "hospital", "street", "position", or OpenStreetMap's word, such as "station"."""
    lat: float
    lon: float

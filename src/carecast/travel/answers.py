"""What `Travel` answers with. All of it is data; `wording` makes the English from it."""

from dataclasses import dataclass
from datetime import datetime
from typing import Literal, get_args

import msgspec
import numpy as np
from numpy.typing import NDArray

Mode = Literal["car", "walk", "bike", "transit"]
MODES: tuple[Mode, ...] = get_args(Mode)

Basis = Literal["roads", "transit", "straight_line", "no_route"]
"""How a time was got. A public transport trip that is quickest on foot all the way has the basis "roads"."""

NoteKind = Literal[
    "no_roads",
    "off_network",
    "outside_region",
    "swapped",
    "cut_off",
    "hospital_off_network",
    "not_connected",
    "no_timetable",
    "timetable_expired",
    "timetable_not_started",
    "no_service",
    "walks_estimated",
    "ferry",
    "unmapped_start",
    "unmapped_end",
]
Turn = Literal[
    "depart",
    "continue",
    "keep_left",
    "keep_right",
    "slight_left",
    "left",
    "sharp_left",
    "slight_right",
    "right",
    "sharp_right",
    "u_turn",
    "roundabout",
    "ferry",
    "arrive",
]


class Note(msgspec.Struct, frozen=True):
    """Something that the traveller should be told. It never holds their position."""

    kind: NoteKind
    values: dict[str, str | int] = {}

    @property
    def text(self) -> str:
        from carecast.travel.wording import note_text

        return note_text(self)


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


class Step(msgspec.Struct, frozen=True):
    """A turn, and the stretch that follows it."""

    turn: Turn
    street: str | None
    distance_m: float
    lat: float
    lon: float
    heading: str | None = None
    """On departing: "north", "northeast" and so on."""
    exit: int | None = None
    """At a roundabout."""

    @property
    def text(self) -> str:
        from carecast.travel.wording import step_text

        return step_text(self)


class Leg(msgspec.Struct, frozen=True, kw_only=True):
    """One walk or one ride of a public transport trip."""

    kind: Literal["walk", "ride"]
    depart: datetime
    arrive: datetime
    origin: str | None
    """A stop's name, or None for where the traveller starts."""
    destination: str
    distance_m: float
    line: list[tuple[float, float]]
    """(longitude, latitude) pairs, as in GeoJSON."""
    steps: tuple[Step, ...] = ()
    estimated: bool = False
    """True for a walk that follows no mapped street."""
    vehicle: str | None = None
    """One of "bus", "tram", "metro", "train", "ferry", "cable car" or "service"."""
    service: str | None = None
    """The line's public name or number."""
    headsign: str | None = None
    stops: int = 0
    """How many stops are ridden."""
    every_min: int | None = None
    """Set where the line keeps an interval and no timetable, so that its times are approximate."""

    @property
    def text(self) -> str:
        from carecast.travel.wording import leg_text

        return leg_text(self)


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

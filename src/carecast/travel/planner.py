"""Travel from any position to the hospitals."""

import math
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Annotated, Any, NamedTuple

import msgspec
import numpy as np

from carecast.errors import InputError, Private
from carecast.hospitals import Hospitals
from carecast.hospitals.sphere import distance_m
from carecast.settings import Section
from carecast.travel.answers import MODES, Mode, Place, Route, Street, Times
from carecast.travel.directions import directions
from carecast.travel.estimates import cautious_s, estimated_s
from carecast.travel.gazetteer import Gazetteer
from carecast.travel.profiles import CLASSES
from carecast.travel.roads import Roads, Spot
from carecast.travel.snapping import SNAP_LIMIT_M
from carecast.travel.transit import Transit, TransitSearch
from carecast.travel.wording import Leg, Note

_BASES = np.array(["roads", "transit", "straight_line", "no_route"], object)
_ROADS, _TRANSIT, _STRAIGHT_LINE, _NO_ROUTE = range(4)
_REGION_KM = (100.0, 500.0)
_BEYOND_MAP_KM = 30.0
_TOLD_GAP_M = 100


class TravelSettings(Section, frozen=True, kw_only=True):
    table = "travel"

    region_km: Annotated[float, msgspec.Meta(gt=0, le=20_000)] | None = None
    """A position off the streets and further than this from every hospital is outside the region."""


class _Answer(NamedTuple):
    times: Times
    spot: Spot | None = None
    plan: TransitSearch | None = None


class Travel:
    """With hospitals alone, every time is a straight-line estimate. It can be shared between threads."""

    def __init__(
        self,
        hospitals: Hospitals,
        roads: Mapping[str, Roads] | None = None,
        transit: Transit | None = None,
        settings: TravelSettings | None = None,
    ) -> None:
        self.hospitals, self.roads, self.transit = hospitals, roads or {}, transit
        self.street_map = roads["walk"].streets if roads else None
        self.made_from: object = None
        """Set by whoever opened it, to tell later whether it is out of date."""
        self._region_km = settings.region_km if settings else None

    def times(self, lat: float, lon: float, mode: Mode, depart: datetime) -> Times:
        """To every hospital, setting out at the zone-aware time `depart`."""
        return self._answer(lat, lon, mode, depart).times

    def route(self, lat: float, lon: float, position: int, mode: Mode, depart: datetime) -> Route:
        """To the hospital at `position` in the list, taking the time that `times` gives."""
        if not (hospital := self.hospitals[position]).offered:
            why = "is retired" if hospital.retired else "has no position"
            raise InputError(Private(hospital.name, "The hospital"), f" {why}. Choose another.")
        times, spot, plan = self._answer(lat, lon, mode, depart)
        basis, minutes = times.basis[position], float(times.travel_min[position])
        # These two notes hold only for a hospital with that basis.
        about_others = {"hospital_off_network": "straight_line", "not_connected": "no_route"}
        notes = [note for note in times.notes if about_others.get(note.kind, basis) == basis]
        arrive = None
        if basis != "no_route":
            arrive = (depart.astimezone(UTC) + timedelta(seconds=round(minutes * 60))).astimezone(
                depart.tzinfo
            )
        found: dict[str, Any] = {}
        if basis == "transit" and self.transit and plan:
            legs = self.transit.legs(plan, position, hospital)
            found = {"legs": tuple(legs), "line": [point for leg in legs for point in leg.line]}
            steps = tuple(step for leg in legs for step in leg.steps)
            notes = [Note("walks_estimated")] * any(leg.estimated for leg in legs)
        elif basis == "roads" and spot and arrive:
            roads = self.roads["walk" if mode == "transit" else mode]
            line, steps = directions(roads, roads.path(spot, position), hospital.name)
            found = {"line": [(lon, lat), *line, hospital.point[::-1]], "steps": steps}
            if mode == "transit":
                metres = round(float(times.distance_km[position]) * 1000, 1)
                ends: dict[str, Any] = {"depart": depart, "arrive": arrive, "origin": None}
                found["legs"] = (
                    Leg(kind="walk", destination=hospital.name, distance_m=metres, **ends, **found),
                )
            notes += _gap_notes(spot.gap_m, roads.entrances.gap_m[position])
        else:
            steps = ()
        if any(step.turn == "ferry" for step in steps):
            notes.append(Note("ferry"))
        if plan and basis != "transit" and plan.arrivals.rides.any():
            notes = [note for note in notes if note.kind != "walks_estimated"]
            notes += [Note("no_service")] + [Note("no_roads")] * (not self.roads)
        return Route(
            hospital_id=hospital.id,
            mode=mode,
            basis=basis,
            distance_km=float(times.distance_km[position]),
            travel_min=minutes if arrive else None,
            depart=depart,
            arrive=arrive,
            notes=tuple(notes),
            **found,
        )

    def streets(
        self, south: float, west: float, north: float, east: float, down_to: str = "path", limit: int = 20_000
    ) -> list[Street]:
        """What to draw of a box: the greatest roads first, down to one of `profiles.CLASSES`."""
        if (streets := self.street_map) is None:
            return []
        if down_to not in CLASSES:
            raise InputError(f"The road class must be one of: {', '.join(CLASSES)}.")
        low, left, high, right = streets.box
        edges = np.flatnonzero(
            (streets.road_class <= CLASSES.index(down_to))
            & (high >= south)
            & (low <= north)
            & (right >= west)
            & (left <= east)
        )
        edges = edges[np.argsort(streets.road_class[edges], kind="stable")][: max(limit, 0)]
        return [
            Street(
                CLASSES[streets.road_class[edge]],
                streets.texts[streets.name[edge]] or None,
                streets.line(2 * edge),
            )
            for edge in edges.tolist()
        ]

    def find(self, query: str, limit: int = 10) -> list[Place]:
        """The places that a name, a postal address or a typed position may mean, the likeliest first."""
        return self._gazetteer.find(query, limit)

    def warm_up(self, now: datetime) -> None:
        """Do at once what would otherwise hold up a server's first requests."""
        self.find("a")
        if self.transit and self.hospitals.placed.any():
            self.times(*self.hospitals[int(self.hospitals.placed.argmax())].point, "transit", now)

    @cached_property
    def _gazetteer(self) -> Gazetteer:
        least_km, most_km = _REGION_KM
        within_km = self._region_km or min(self._widest_gap_km, most_km)
        return Gazetteer(self.hospitals, self.street_map, max(within_km, least_km))

    def _answer(self, lat: float, lon: float, mode: Mode, depart: datetime) -> _Answer:
        if mode not in MODES:
            raise InputError(f"The mode must be one of: {', '.join(MODES)}.")
        if depart.tzinfo is None:
            raise InputError("The time of departure needs a time zone.")
        possible = _on_earth(lat, lon)
        if not possible and not (_on_earth(lon, lat) and self._in_region(lon, lat)):
            raise InputError(
                "A latitude is from -90 to 90 and a longitude from -180 to 180. Give the latitude first."
            )
        by_road = "walk" if mode == "transit" else mode
        straight_m = distance_m(lat, lon, self.hospitals.lat, self.hospitals.lon)
        roads = self.roads.get(by_road)
        spot = roads.spot(lat, lon) if roads and possible else None
        if spot is None and (refusal := self._refusal(lat, lon, straight_m)):
            nowhere = _BASES[np.full(len(straight_m), _NO_ROUTE)]
            return _Answer(
                Times(straight_m / 1000, straight_m * np.nan, nowhere, (refusal,), in_region=False)
            )

        notes: list[Note] = []
        reach = roads.reach(spot) if roads and spot else None
        routed = np.isfinite(reach.seconds) if reach else np.zeros(len(straight_m), bool)
        basis = np.where(routed, _ROADS, _STRAIGHT_LINE)
        if roads and reach and routed.any():
            seconds, metres = reach.seconds, np.where(routed, reach.metres, straight_m)
            if not routed.all():
                basis[np.isinf(seconds) & np.isfinite(roads.entrances.gap_m)] = _NO_ROUTE
                seconds = np.where(routed, seconds, cautious_s(straight_m, seconds, by_road))
                seconds[basis == _NO_ROUTE] = np.nan
        else:
            seconds, metres = estimated_s(straight_m, by_road), straight_m
            off_network = Note("off_network", {"limit_m": SNAP_LIMIT_M})
            notes.append(Note("cut_off") if spot else off_network if roads else Note("no_roads"))

        plan = None
        if mode == "transit" and self.transit is None:
            notes.append(Note("no_timetable"))
        elif mode == "transit" and self.transit:
            plan = self.transit.plan(lat, lon, spot, depart, seconds) if spot or not roads else None
            if plan and (ridden := plan.arrivals.rides > 0).any():
                seconds = np.where(ridden, plan.arrivals.seconds, seconds)
                metres, basis[ridden] = np.where(ridden, plan.arrivals.metres, metres), _TRANSIT
                notes = notes if roads else [Note("walks_estimated")]
            elif note := self.transit.out_of_date(depart) or (plan and Note("no_service")):
                notes.append(note)
        placed = self.hospitals.placed
        if routed.any() and not routed.all():
            notes += [Note("hospital_off_network")] * (_STRAIGHT_LINE in basis[placed])
            notes += [Note("not_connected")] * (_NO_ROUTE in basis[placed])
        basis[~placed] = _NO_ROUTE
        return _Answer(Times(metres / 1000, seconds / 60, _BASES[basis], tuple(notes)), spot, plan)

    def _refusal(self, lat: float, lon: float, straight_m: np.ndarray) -> Note | None:
        """Why a position that is on no street cannot be served, if it cannot."""
        nearest_km = _nearest_km(straight_m)
        if _on_earth(lat, lon) and self._in_region(lat, lon, nearest_km):
            return None
        if _on_earth(lon, lat) and self._in_region(lon, lat):
            return Note("swapped")
        return Note("outside_region", {"distance_km": round(nearest_km)})

    def _in_region(self, lat: float, lon: float, nearest_km: float | None = None) -> bool:
        if nearest_km is None:
            nearest_km = _nearest_km(distance_m(lat, lon, self.hospitals.lat, self.hospitals.lon))
        if self._region_km is not None:
            return nearest_km <= self._region_km
        least_km, most_km = _REGION_KM
        if self.street_map:
            south, west, north, east = self.street_map.bounds
            if south <= lat <= north and west <= lon <= east:
                return True
            least_km = _BEYOND_MAP_KM
        return nearest_km <= least_km or nearest_km <= min(self._widest_gap_km, most_km)

    @cached_property
    def _widest_gap_km(self) -> float:
        """Where hospitals are far apart, patients are far from them too."""
        lat, lon = self.hospitals.lat[self.hospitals.placed], self.hospitals.lon[self.hospitals.placed]
        if len(lat) < 2:
            return 0.0
        return (
            max(np.partition(distance_m(*one, lat, lon), 1)[1] for one in zip(lat, lon, strict=True)) / 1000
        )


def _nearest_km(straight_m: np.ndarray) -> float:
    """Where no hospital has a position, there is no region to be outside."""
    nearest_m = float(np.fmin.reduce(straight_m))
    return 0.0 if math.isnan(nearest_m) else nearest_m / 1000


def _on_earth(lat: float, lon: float) -> bool:
    return math.isfinite(lat + lon) and abs(lat) <= 90 and abs(lon) <= 180


def _gap_notes(start_m: float, end_m: float) -> list[Note]:
    notes = (
        Note("unmapped_start", {"distance_m": round(start_m)}),
        Note("unmapped_end", {"distance_m": round(end_m)}),
    )
    return [note for note in notes if int(note.values["distance_m"]) > _TOLD_GAP_M]

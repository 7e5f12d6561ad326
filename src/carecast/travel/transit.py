"""Trips by public transport, as times and as legs."""

import math
from datetime import datetime, tzinfo
from typing import NamedTuple

import numpy as np

from carecast.hospitals import Hospital
from carecast.ragged import Array
from carecast.travel.array_file import Arrays
from carecast.travel.directions import directions
from carecast.travel.footpaths import CHANGE_WALK_S, FIRST_WALK_S, MARGIN_S, Footpaths
from carecast.travel.rides import Arrivals, Ride
from carecast.travel.roads import Roads, Spot, Spots, Stretch
from carecast.travel.timetable import Timetable
from carecast.travel.walks import Walks, Walkshed, walks_to_stops
from carecast.travel.wording import Leg, Note


class _End(NamedTuple):
    """Where a leg starts or ends."""

    name: str | None
    lat: float
    lon: float
    spot: Spot | None


class TransitSearch(NamedTuple):
    origin: _End
    start: int
    zone: tzinfo | None
    first_walks: Walks
    arrivals: Arrivals


class Transit:
    def __init__(self, timetable: Timetable, tables: Arrays, roads: Roads | None) -> None:
        self.timetable, self._roads = timetable, roads
        self.links, self.stops = Footpaths.of(tables), Spots.of(tables, "stop.")

    def plan(
        self, lat: float, lon: float, spot: Spot | None, depart: datetime, walk_s: Array
    ) -> TransitSearch:
        """`walk_s` is the time to each hospital on foot, which a trip with rides has to beat."""
        start = math.ceil(depart.timestamp())
        first = walks_to_stops(self.timetable, self.stops, self._roads, lat, lon, spot, FIRST_WALK_S)
        arrivals = Arrivals(self.timetable, self.links, start, first, walk_s)
        return TransitSearch(_End(None, lat, lon, spot), start, depart.tzinfo, first, arrivals)

    def out_of_date(self, depart: datetime) -> Note | None:
        day, timetable = depart.astimezone(self.timetable.zone).date(), self.timetable
        if day > timetable.last_day:
            return Note("timetable_expired", {"day": timetable.last_day.isoformat()})
        if day < timetable.first_day:
            return Note("timetable_not_started", {"day": timetable.first_day.isoformat()})
        return None

    def legs(self, plan: TransitSearch, position: int, hospital: Hospital) -> list[Leg]:
        timetable, links, roads = self.timetable, self.links, self._roads
        legs: list[Leg] = []
        here, stop, now_s = plan.origin, -1, 0
        for ride in plan.arrivals.itinerary(position):
            left, stop = stop, int(timetable.call_stop[ride.board])
            there = self._stop(stop)
            if ride.change < 0:
                row = plan.first_walks.stops.searchsorted(stop)
                walk_s, metres = int(plan.first_walks.seconds[row]), plan.first_walks.metres[row]
                # Waiting is better done at home than at the stop.
                now_s = max(0, int(timetable.call_depart_s[ride.board]) + ride.offset_s - walk_s - MARGIN_S)
                path = self._path(here, there, FIRST_WALK_S)
                legs.append(self._walk(plan, here, there, now_s, walk_s, metres, path))
            elif left != stop:
                walk_s, metres = (
                    max(0, int(links.change_s[ride.change]) - MARGIN_S),
                    links.change_m[ride.change],
                )
                path = self._path(here, there, min(CHANGE_WALK_S, walk_s + MARGIN_S))
                legs.append(self._walk(plan, here, there, now_s, walk_s, metres, path))
            legs.append(self._ride(plan, ride))
            stop = int(timetable.call_stop[ride.alight])
            here, now_s = self._stop(stop), int(timetable.call_arrive_s[ride.alight]) + ride.offset_s
        there = _End(hospital.name, *hospital.point, roads.entrances[position] if roads else None)
        path = roads.path(here.spot, position) if roads and here.spot and there.spot else None
        walk_s, metres = int(links.last_walk_s[stop, position]), links.last_walk_m[stop, position]
        return [*legs, self._walk(plan, here, there, now_s, walk_s, metres, path)]

    def _stop(self, stop: int) -> _End:
        timetable = self.timetable
        name = timetable.texts[timetable.stop_name[stop]]
        return _End(name, float(timetable.stop_lat[stop]), float(timetable.stop_lon[stop]), self.stops[stop])

    def _path(self, here: _End, there: _End, limit_s: int) -> list[Stretch] | None:
        if self._roads and here.spot and there.spot:
            return Walkshed(self._roads, here.spot, limit_s).path(there.spot)
        return None

    def _walk(
        self,
        plan: TransitSearch,
        here: _End,
        there: _End,
        now_s: int,
        walk_s: int,
        metres: float,
        path: list[Stretch] | None,
    ) -> Leg:
        name = there.name or ""
        line, steps = directions(self._roads, path, name) if self._roads and path else ([], ())
        return Leg(
            kind="walk",
            depart=_clock(plan, now_s),
            arrive=_clock(plan, now_s + walk_s),
            origin=here.name,
            destination=name,
            distance_m=round(float(metres), 1),
            line=[(here.lon, here.lat), *line, (there.lon, there.lat)],
            steps=steps,
            estimated=path is None,
        )

    def _ride(self, plan: TransitSearch, ride: Ride) -> Leg:
        timetable, texts, trip = self.timetable, self.timetable.texts, ride.trip
        origin, destination = timetable.stop_name[timetable.call_stop[[ride.board, ride.alight]]]
        return Leg(
            kind="ride",
            depart=_clock(plan, int(timetable.call_depart_s[ride.board]) + ride.offset_s),
            arrive=_clock(plan, int(timetable.call_arrive_s[ride.alight]) + ride.offset_s),
            origin=texts[origin],
            destination=texts[destination],
            distance_m=round(float(timetable.call_m[ride.alight] - timetable.call_m[ride.board]), 1),
            line=timetable.line(trip, ride.board, ride.alight),
            vehicle=texts[timetable.trip_vehicle[trip]],
            service=texts[timetable.trip_line[trip]] or None,
            headsign=texts[timetable.trip_headsign[trip]] or None,
            stops=ride.alight - ride.board,
            every_min=int(np.ceil(timetable.trip_every_s[trip] / 60)) or None,
        )


def _clock(plan: TransitSearch, seconds: int) -> datetime:
    return datetime.fromtimestamp(plan.start + seconds, plan.zone)

"""Travel from any position to the hospitals."""

from datetime import UTC, datetime, timedelta
from typing import Annotated

import msgspec
import numpy as np

from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.recommend.travel.answers import MODES, Mode, Note, Route, Times
from carecast.recommend.travel.sphere import distance_m
from carecast.settings import Section


class TravelSettings(Section, frozen=True, kw_only=True):
    table = "travel"

    region_km: Annotated[float, msgspec.Meta(gt=0, le=2000)] = 300.0


class Travel:
    def __init__(self, hospitals: Hospitals) -> None:
        self.hospitals = hospitals

    def times(self, lat: float, lon: float, mode: Mode, depart: datetime) -> Times:
        if mode not in MODES:
            raise InputError(f"The mode must be one of: {', '.join(MODES)}.")
        km = distance_m(lat, lon, self.hospitals.lat, self.hospitals.lon) / 1000
        if km.min() > TravelSettings().region_km:
            note = Note("outside_region", {"distance_km": int(km.min())})
            return Times(km, km * np.nan, np.full(len(km), "no_route", object), (note,), in_region=False)
        speed_kmh = {"car": 30, "bike": 14}.get(mode, 5)
        basis = np.full(len(km), "straight_line", object)
        return Times(km, km * 1.3 / speed_kmh * 60, basis, (Note("no_roads"),))

    def route(self, lat: float, lon: float, position: int, mode: Mode, depart: datetime) -> Route:
        times = self.times(lat, lon, mode, depart)
        minutes = float(times.travel_min[position]) if times.in_region else None
        return Route(
            hospital_id=self.hospitals.ids[position],
            mode=mode,
            basis=times.basis[position],
            distance_km=float(times.distance_km[position]),
            travel_min=minutes,
            depart=depart,
            arrive=None if minutes is None else depart.astimezone(UTC) + timedelta(minutes=minutes),
            notes=times.notes,
        )

"""A simulated city in which patients choose a hospital and the queues answer.

The carecast policy runs the product's own outlook, snapshot, count of routes and ranking. Both informed
policies see the same feed of posted waits, and every policy meets the same patients.
"""

import heapq
from collections import deque
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Floats
from carecast.hospitals import Hospital, Hospitals
from carecast.recommend.advice import RoutesOpened
from carecast.recommend.answers import Request
from carecast.recommend.outlook import Clock
from carecast.recommend.ranking import rank
from carecast.recommend.settings import RankingSettings
from carecast.recommend.snapshot import Snapshot
from carecast.series.outlook import outlook_of
from carecast.series.summary import summarise
from carecast.series.usual import Readings
from carecast.settings import Region
from carecast.travel import Travel

Policy = Literal["nearest", "current_wait", "carecast"]

WARM_UP_DAYS = 2
_START = datetime(2024, 1, 1, tzinfo=UTC)
"""A Monday."""
_HOSPITALS = 6
_SIDE_DEGREES = 0.15
_PATIENTS_AN_HOUR = 45
_CONSULTATION_MIN = 20.0
_EVEN_LOAD = 0.72
_UNEVEN_LOADS = (0.45, 0.9)
_SHARE_OPENING_ROUTE = 0.7


@dataclass(frozen=True)
class City:
    """Hospitals, and patients in the order that they set out."""

    hospitals: Hospitals
    doctors: NDArray[np.int64]
    consultation_min: Floats
    """Each hospital's mean. The ranking is not told it."""
    set_out_min: Floats
    lat: Floats
    lon: Floats
    travel_min: Floats
    """Patients by hospitals."""
    effort: Floats
    """Each patient's consultation, over the mean."""
    reluctance: Floats
    """A patient follows the advice if the share that does is above this."""
    opens_route: NDArray[np.bool_]


class Outcome(NamedTuple):
    """For the patients who set out after the warm-up."""

    seen_min: Floats
    followed: NDArray[np.bool_]
    at_nearest_min: Floats
    """What `seen_min` would have been, had that patient alone gone to the nearest."""


def make_city(uneven: bool, days: int, rng: np.random.Generator) -> City:
    """Where everyone goes to the nearest, an even city's doctors are equally busy and an uneven one's not."""
    # One hospital somewhere in each cell of a grid, as planners would spread them.
    cells = np.array([(row / 2, column / 3) for row in range(2) for column in range(3)])
    places = (cells + rng.uniform(0.2, 0.8, cells.shape) / (2, 3)) * _SIDE_DEGREES
    minutes = (WARM_UP_DAYS + days) * 1440
    set_out = np.sort(rng.uniform(0, minutes, rng.poisson(minutes / 60 * _PATIENTS_AN_HOUR * 2)))
    day = rng.uniform(0.9, 1.1, WARM_UP_DAYS + days)[(set_out // 1440).astype(int)]
    demand = day * (1 + 0.45 * np.cos((set_out / 60 - 14) * np.pi / 12))
    set_out = set_out[rng.uniform(0, 2, len(set_out)) < demand]
    lat, lon = rng.beta(2, 2, (2, len(set_out))) * _SIDE_DEGREES
    sites = Hospitals(
        Hospital(id=str(n), name=f"Simulated {n}", lat=y, lon=x) for n, (y, x) in enumerate(places)
    )
    travel = Travel(sites)
    travel_min = np.array(
        [travel.times(y, x, "car", _START).travel_min for y, x in zip(lat, lon, strict=True)]
    )

    per_min = np.bincount(travel_min.argmin(axis=1), minlength=_HOSPITALS) / minutes
    load = rng.permutation(np.linspace(*_UNEVEN_LOADS, _HOSPITALS)) if uneven else _EVEN_LOAD
    doctors = np.maximum(np.round(per_min * _CONSULTATION_MIN / load), 1).astype(np.int64)
    return City(
        hospitals=Hospitals(
            Hospital(id=h.id, name=h.name, lat=h.lat, lon=h.lon, doctors=float(n))
            for h, n in zip(sites, doctors, strict=True)
        ),
        doctors=doctors,
        consultation_min=doctors * load / per_min,
        set_out_min=set_out,
        lat=lat,
        lon=lon,
        travel_min=travel_min,
        effort=rng.gamma(2, 0.5, len(set_out)),
        reluctance=rng.random(len(set_out)),
        opens_route=rng.random(len(set_out)) < _SHARE_OPENING_ROUTE,
    )


class Queues:
    """First come, first served, at each hospital."""

    def __init__(self, city: City) -> None:
        self._city = city
        self._on_the_way: list[tuple[float, int, int]] = []
        self._free_at = [[0.0] * doctors for doctors in city.doctors]
        self._starts: list[deque[float]] = [deque() for _ in city.doctors]
        self._first_free: list[list[tuple[float, float]]] = [[(-1.0, 0.0)] for _ in city.doctors]
        self.start_min = np.full(len(city.set_out_min), np.nan)

    def send(self, patient: int, hospital: int) -> None:
        arrive_min = self._city.set_out_min[patient] + self._city.travel_min[patient, hospital]
        heapq.heappush(self._on_the_way, (float(arrive_min), patient, hospital))

    def advance(self, now_min: float) -> None:
        while self._on_the_way and self._on_the_way[0][0] <= now_min:
            arrive_min, patient, hospital = heapq.heappop(self._on_the_way)
            self.start_min[patient] = start = max(arrive_min, self._free_at[hospital][0])
            length = self._city.effort[patient] * self._city.consultation_min[hospital]
            heapq.heapreplace(self._free_at[hospital], start + length)
            self._starts[hospital].append(start)
            self._first_free[hospital].append((arrive_min, self._free_at[hospital][0]))

    def start_at_nearest_min(self) -> Floats:
        """When each patient would have been seen at the nearest hospital, behind those who were there first."""
        nearest = self._city.travel_min.argmin(axis=1)
        start_min = self._city.set_out_min + self._city.travel_min.min(axis=1)
        for hospital, history in enumerate(self._first_free):
            arrive_min, free_min = np.array(history).T
            own = nearest == hospital
            start_min[own] = np.maximum(start_min[own], free_min[arrive_min.searchsorted(start_min[own]) - 1])
        return start_min

    def posted_min(self, now_min: float) -> Floats:
        """The best that a desk can say: the queue that it sees, at the hospital's true pace."""
        self.advance(now_min)
        ahead = []
        for starts, free_at in zip(self._starts, self._free_at, strict=True):
            while starts and starts[0] <= now_min:
                starts.popleft()
            ahead.append(len(starts) + (free_at[0] > now_min))
        return np.array(ahead) * self._city.consultation_min / self._city.doctors


def run(city: City, policy: Policy, share: float, feed_min: float, count_routes: bool = True) -> Outcome:
    """`share` of the patients follow `policy`, and the rest go to the nearest. Waits are posted each `feed_min`."""
    queues, settings, travel = Queues(city), RankingSettings(), Travel(city.hospitals)
    opened = RoutesOpened(settings)
    follows = city.reluctance < share
    posted = np.zeros((int(city.set_out_min[-1] // feed_min) + 1, _HOSPITALS))
    readings, snapshot = 0, None
    for patient, now_min in enumerate(city.set_out_min.tolist()):
        while readings * feed_min <= now_min:
            posted[readings] = queues.posted_min(readings * feed_min)
            readings, snapshot = readings + 1, None
        travel_min = city.travel_min[patient]
        if policy == "nearest" or not follows[patient]:
            choice = int(travel_min.argmin())
        elif policy == "current_wait":
            choice = int((travel_min + posted[readings - 1]).argmin())
        else:
            now = _START + timedelta(minutes=now_min)
            snapshot = snapshot or _snapshot(city, travel, posted[:readings], feed_min, now)
            request = Request(lat=city.lat[patient], lon=city.lon[patient], limit=1)
            choice = int(rank(snapshot, request, now, opened).hospitals[0].hospital_id)
            if count_routes and city.opens_route[patient]:
                opened.add(str(patient), choice, travel_min[choice], now)
        queues.send(patient, choice)
    queues.advance(np.inf)
    scored = city.set_out_min >= WARM_UP_DAYS * 1440
    seen_min, at_nearest_min = np.array([queues.start_min, queues.start_at_nearest_min()]) - city.set_out_min
    return Outcome(seen_min[scored], follows[scored], at_nearest_min[scored])


def _snapshot(city: City, travel: Travel, posted: Floats, feed_min: float, now: datetime) -> Snapshot:
    since_start_s = np.arange(len(posted)) * feed_min * 60
    time_s, hour_of_week = _START.timestamp() + since_start_s, since_start_s // 3600 % 168
    readings = Readings.joined({row: (time_s, own, hour_of_week) for row, own in enumerate(posted.T)})
    waits = outlook_of(summarise(_HOSPITALS, readings), Clock.at(now), stale_s=np.inf)
    return Snapshot(city.hospitals, Region(timezone="UTC"), now, travel=travel, outlooks={"wait_min": waits})

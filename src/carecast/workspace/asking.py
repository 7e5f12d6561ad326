"""The questions that a workspace answers for a patient: where to go, how to get there, and how a hospital stands."""

from datetime import datetime
from typing import TYPE_CHECKING, Any

import polars as pl

from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.store.store import Store
from carecast.times import moment

if TYPE_CHECKING:
    from carecast.recommend.advice import RoutesOpened
    from carecast.recommend.answers import Answer, Conditions, Request
    from carecast.recommend.snapshot import Snapshot
    from carecast.travel import Mode, Route, Travel
    from carecast.workspace.public import Published
    from carecast.workspace.true_figures import TrueFigures

When = str | datetime | None

_SNAPSHOT_LIFE_S = 60


class Asking:
    """The part of `Workspace` that only reads. The roads and the last snapshot are kept until they are out of date.

    A `hospital` is an id, or a position in `hospitals`. Counts are true, small ones too, except in `published`.
    """

    def __init__(self, store: Store) -> None:
        self.store = store
        self._travel: Travel | None = None
        self._kept: tuple[int, Snapshot] | None = None

    @property
    def hospitals(self) -> Hospitals:
        with self.store.read() as session:
            return session.hospitals

    @property
    def travel(self) -> "Travel":
        """It can be shared between threads."""
        from carecast.workspace.travel import open_travel

        with self.store.read() as session:
            self._travel = open_travel(session, self._travel)
        return self._travel

    def recommend(
        self,
        lat: float,
        lon: float,
        mode: "Mode" = "car",
        need: str | None = None,
        limit: int = 10,
        now: When = None,
        **options: Any,
    ) -> pl.DataFrame:
        """A row for each hospital, with the fields of `recommend --json`. `answer` also has the emergency guidance.

        `options` are `emergency`, `with_emergency`, `min_level` and `prefer`.
        """
        from carecast.recommend import wording
        from carecast.recommend.answers import Request
        from carecast.recommend.frames import as_frame

        answer = self.answer(Request(lat=lat, lon=lon, mode=mode, need=need, limit=limit, **options), now)
        if not answer.in_region:
            raise InputError(wording.sentences([*answer.notes, *answer.guidance]))
        return as_frame(answer.hospitals, self.store.region.timezone)

    def answer(self, request: "Request", now: When = None) -> "Answer":
        """The whole answer, with its guidance and notes. It allows for the routes that the site's patients opened."""
        from carecast.recommend.ranking import rank
        from carecast.recommend.safety import is_emergency
        from carecast.workspace.snapshots import load_emergency_snapshot

        if is_emergency(request.need, request.emergency):
            return rank(load_emergency_snapshot(self.store, now), request)
        snapshot, at = self._snapshot(now)
        return rank(snapshot, request, at, self.routes_opened())

    def conditions(self, hospital: str | int, now: When = None) -> "Conditions":
        """How one hospital stands."""
        snapshot, at = self._snapshot(now)
        return snapshot.conditions(_position(snapshot.hospitals, hospital), at)

    def outlook(self, hospital: str | int, now: When = None) -> pl.DataFrame:
        """One hospital's next 24 hours by the quarter hour."""
        snapshot, at = self._snapshot(now)
        return snapshot.outlook(_position(snapshot.hospitals, hospital), at)

    def travel_times(self, lat: float, lon: float, mode: "Mode" = "car", now: When = None) -> pl.DataFrame:
        """`distance_km`, `travel_min` and `basis` for each hospital."""
        travel = self.travel
        times = travel.times(lat, lon, mode, moment(now, self.store.zone))
        columns = {
            "distance_km": times.distance_km,
            "travel_min": times.travel_min,
            "basis": list(times.basis),
        }
        return pl.DataFrame({"hospital_id": travel.hospitals.ids, **columns}, nan_to_null=True)

    def route(
        self, lat: float, lon: float, hospital: str | int, mode: "Mode" = "car", now: When = None
    ) -> "Route":
        travel = self.travel
        return travel.route(
            lat, lon, _position(travel.hospitals, hospital), mode, moment(now, self.store.zone)
        )

    def find(self, query: str, limit: int = 10) -> list[Any]:
        """Streets, places and towns by name, each with its `name`, `kind`, `lat` and `lon`."""
        return self.travel.find(query, limit)

    def streets(self, south: float, west: float, north: float, east: float) -> Any:
        """Lines to draw."""
        return self.travel.streets(south, west, north, east)

    def published(self, now: When = None, after: "Published | None" = None) -> "Published":
        """All that the public may see. Figures from visits or pings stay as in `after` until the next mark."""
        from carecast.workspace.public import Published

        return (after.renewed if after else Published.load)(
            self.store, moment(now, self.store.zone), self.travel
        )

    def true_figures(self, now: When = None) -> "TrueFigures":
        """As `published`, with nothing hidden."""
        from carecast.workspace.true_figures import TrueFigures

        return TrueFigures.load(self.store, moment(now, self.store.zone), self.travel)

    def routes_opened(self) -> "RoutesOpened":
        from carecast.workspace.routes_opened import load_routes_opened

        return load_routes_opened(self.store)

    def save_routes_opened(self, opened: "RoutesOpened") -> None:
        from carecast.workspace.routes_opened import save_routes_opened

        save_routes_opened(self.store, opened)

    def _snapshot(self, now: When) -> tuple["Snapshot", datetime]:
        from carecast.workspace.snapshots import load_snapshot

        at, version, travel = moment(now, self.store.zone), self.store.version(), self.travel
        kept_version, snapshot = self._kept or (None, None)
        # A replay is exact: its log goes on after `now`, with no change of version.
        life_s = _SNAPSHOT_LIFE_S if now is None else 0
        if not (
            snapshot
            and (kept_version, snapshot.travel) == (version, travel)
            and 0 <= at.timestamp() - snapshot.now.timestamp() <= life_s
        ):
            snapshot = load_snapshot(self.store, at, travel=travel)
            self._kept = version, snapshot
        return snapshot, at


def _position(hospitals: Hospitals, hospital: str | int) -> int:
    if hospital in hospitals.ids:
        return hospitals.ids.index(hospital)
    if isinstance(hospital, str) or not 0 <= hospital < len(hospitals):
        raise InputError(
            f'No hospital has the id "{hospital}". The workspace\'s are like {hospitals.ids[0]}.'
        )
    return hospital

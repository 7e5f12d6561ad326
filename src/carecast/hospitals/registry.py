"""Hospitals, in the order of the file that they came from."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import msgspec
import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    from carecast.hospitals.campuses import Campuses


class Hospital(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One hospital. What the user did not give is None."""

    id: str
    name: str
    lat: float
    lon: float
    outline: bytes | None = None
    """A valid Polygon or MultiPolygon as WKB, in WGS 84 longitude and latitude. (`lat`, `lon`) is inside."""
    radius_m: float | None = None
    """The size of the campus where there is no outline."""
    area_m2: float | None = None
    """Of the outline."""
    level: float | None = None
    """Higher is more capable."""
    doctors: float | None = None
    capacity: float | None = None
    services: tuple[str, ...] = ("general",)
    emergency: bool | None = None
    opening_hours: str | None = None
    phone: str | None = None
    address: str | None = None
    region: str | None = None
    retired: bool = False
    """It keeps its place in the list and its history, but is never offered to a patient."""


class Hospitals:
    """A fixed list of hospitals with distinct ids."""

    def __init__(self, hospitals: Iterable[Hospital]) -> None:
        self._hospitals = tuple(hospitals)
        self.ids = [hospital.id for hospital in self]
        self.in_service = [hospital.id for hospital in self if not hospital.retired]
        self.lat = np.array([hospital.lat for hospital in self], dtype=np.float64)
        self.lon = np.array([hospital.lon for hospital in self], dtype=np.float64)

    def __len__(self) -> int:
        return len(self._hospitals)

    def __iter__(self) -> Iterator[Hospital]:
        return iter(self._hospitals)

    def __getitem__(self, position: int) -> Hospital:
        return self._hospitals[position]

    def __repr__(self) -> str:
        return f"<{len(self)} hospitals>"

    @cached_property
    def campuses(self) -> "Campuses":
        from carecast.hospitals.campuses import Campuses  # Loads Numba, which ranking can do without.

        return Campuses(self._hospitals)

    def locate(self, lat: ArrayLike, lon: ArrayLike) -> NDArray[np.int32]:
        """The position in this list of the campus that holds each point, or -1.

        A campus includes its border. Where campuses overlap, an outline wins over the circle drawn round a
        point, then the smaller campus, then the earlier one. A retired hospital loses to all others.
        """
        return self.campuses.locate(lat, lon)

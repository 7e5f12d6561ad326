"""Hospitals, in the order of the file that they came from."""

from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike, NDArray

from carecast.hospitals.hospital import Hospital

if TYPE_CHECKING:
    from carecast.hospitals.campuses import Campuses


class Hospitals:
    """A fixed list of hospitals with distinct ids."""

    def __init__(self, hospitals: Iterable[Hospital]) -> None:
        self._hospitals = tuple(hospitals)
        self.ids = [hospital.id for hospital in self]
        self.in_service = [hospital.id for hospital in self if not hospital.retired]
        self.lat = np.array([hospital.lat for hospital in self], dtype=np.float64)
        self.lon = np.array([hospital.lon for hospital in self], dtype=np.float64)
        self.placed = ~np.isnan(self.lat)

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

"""The streets of an extract, cut into edges that run from junction to junction."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from carecast.ragged import Array
from carecast.travel.array_file import ArrayBundle, unpacked

Line = list[tuple[float, float]]
"""(longitude, latitude) pairs."""


@dataclass(eq=False)
class StreetMap(ArrayBundle):
    """Edge `e` has the arcs `2e`, along it, and `2e + 1`, against it. Texts are positions in `texts`."""

    lat: Array
    lon: Array
    along_m: Array
    """For each point of each edge's line, the distance from the edge's start."""
    first_point: Array
    """For each edge, as are the next seven."""
    length_m: Array
    box: Array
    """Four rows: south, west, north and east."""
    road_class: Array
    traits: Array
    name: Array
    reluctance: Array
    speed_kmh: Array
    """Mode by arc."""
    tail: Array
    """The node that each arc leaves. It reaches `tail[arc ^ 1]`."""
    bearing_deg: Array
    """Of each arc as it leaves its node."""
    delay_s: Array
    """Mode by node."""
    degree: Array
    """How many edges meet at each node."""
    exits: Array
    """How many ways a car can leave each node, other than round a roundabout."""
    first_restricted: Array
    restricted: Array
    """Runs of arcs that a car may not drive in a row."""
    compulsory: Array
    """True for a run whose last arc is instead the only one that may follow the others."""
    cell: Array
    cell_point: Array
    """The grid cells that the streets pass through, sorted, and the point that starts each segment there."""
    bounds: Array
    """South, west, north and east."""
    place_lat: Array
    place_lon: Array
    place_name: Array
    place_kind: Array
    packed_texts: Array

    @cached_property
    def texts(self) -> list[str]:
        """The first is empty."""
        return unpacked(self.packed_texts)

    def line(self, arc: int, start: float = 0.0, end: float = 1.0) -> Line:
        """The part of an arc between two shares of its length."""
        edge = arc >> 1
        points = slice(self.first_point[edge], self.first_point[edge + 1])
        lon, lat = self.lon[points], self.lat[points]
        if start > 0 or end < 1:
            along = self.along_m[points]
            low, high = (share * along[-1] for share in ((1 - end, 1 - start) if arc & 1 else (start, end)))
            marks = np.concatenate(([low], along[(along > low) & (along < high)], [high]))
            lon, lat = np.interp(marks, along, lon).round(7), np.interp(marks, along, lat).round(7)
        return list(zip(lon.tolist(), lat.tolist(), strict=True))[:: -1 if arc & 1 else 1]

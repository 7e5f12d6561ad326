"""Each hospital's nearest others. Outages come by region, since neighbours share their computer systems."""

from collections.abc import Mapping
from functools import lru_cache

import numpy as np

_NEIGHBOURS = 6
_AT_ONCE = 500

Places = tuple[tuple[str, float, float], ...]


@lru_cache(maxsize=4)
def nearest(places: Places) -> Mapping[str, list[str]]:
    """From each hospital's id, latitude and longitude."""
    if len(places) < 2:
        return {}
    ids = [place[0] for place in places]
    lat, lon = np.radians([place[1:] for place in places]).T
    points = np.column_stack([np.cos(lat) * np.cos(lon), np.cos(lat) * np.sin(lon), np.sin(lat)])
    count, found = min(_NEIGHBOURS, len(ids) - 1), []
    for start in range(0, len(ids), _AT_ONCE):
        closeness = points[start : start + _AT_ONCE] @ points.T
        np.fill_diagonal(closeness[:, start:], -np.inf)
        found += np.argpartition(closeness, -count, axis=1)[:, -count:].tolist()
    return {id_: [ids[near] for near in row] for id_, row in zip(ids, found, strict=True)}

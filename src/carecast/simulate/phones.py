"""What phones report of where their owners are."""

import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

from carecast.hospitals.outlines import metres_per_degree

_WALK_S = 240  # Phones also ping on the way in and out.
_WALK_M_PER_S = 1.3
_SPOTS = 512


def spots(
    campus: shapely.Geometry, low_m: float, high_m: float, rng: np.random.Generator
) -> NDArray[np.float64]:
    """Random (lon, lat) between two distances from a campus's border, negative inside it."""
    north_m, east_m = metres_per_degree(campus.centroid.y)
    scale = np.array([east_m, north_m])
    flat = shapely.transform(campus, lambda degrees: degrees * scale)
    band = flat.buffer(high_m).difference(flat.buffer(low_m)) if np.isfinite(low_m) else flat
    triangles = shapely.get_parts(shapely.constrained_delaunay_triangles(band))
    area = shapely.area(triangles)
    corners = shapely.get_coordinates(triangles).reshape(-1, 4, 2)[:, :3]
    chosen = corners[rng.choice(len(area), _SPOTS, p=area / area.sum())]
    return np.einsum("sc,scx->sx", rng.dirichlet(np.ones(3), _SPOTS), chosen) / scale


def pings(
    spells: pl.DataFrame,
    places: NDArray[np.float64],
    *,
    roaming: float,
    gap_min: float,
    rng: np.random.Generator,
) -> pl.DataFrame:
    """Pings of the people in `spells`, each at their own one of `places`, or a share `roaming` of the time at any.

    A phone wakes at random, every `gap_min` for the median phone, and sends a short burst. One phone in six is
    over 2.5 times as quick as the median, and one in six as much slower.
    """
    person, start_s, end_s = (spells[name].to_numpy() for name in ("person", "start_s", "end_s"))
    people = person.max(initial=0) + 1
    gap_s = (60 * gap_min * rng.lognormal(0, 0.95, people)).clip(min=45)
    length_s = end_s - start_s + 2 * _WALK_S
    spell = np.repeat(np.arange(len(person)), rng.poisson(length_s / gap_s[person]))
    woke_s = start_s[spell] - _WALK_S + length_s[spell] * rng.random(len(spell))
    own_place = rng.integers(0, len(places), people)[person[spell]]
    place = np.where(rng.random(len(spell)) < roaming, rng.integers(0, len(places), len(spell)), own_place)

    waking = np.repeat(np.arange(len(spell)), rng.geometric(0.7, len(spell)))
    spell, (lon, lat) = spell[waking], places[place[waking]].T
    time_s = woke_s[waking] + rng.uniform(0, 50, len(waking))
    walked_m = _WALK_M_PER_S * np.maximum(start_s[spell] - time_s, time_s - end_s[spell]).clip(min=0)
    heading = rng.uniform(0, 2 * np.pi, len(person))[spell]
    accuracy_m = rng.lognormal(np.log(25), 0.8, len(spell)).round().clip(min=3)
    sigma_m = (
        accuracy_m / 3 * np.where(rng.random(len(spell)) < 0.05, 3, 1)
    )  # Some fixes are worse than they say.
    north_m, east_m = metres_per_degree(lat)
    return pl.DataFrame(
        {
            "person": person[spell],
            "time_s": time_s.astype(np.int64),
            "lat": lat + rng.normal(walked_m * np.sin(heading), sigma_m) / north_m,
            "lon": lon + rng.normal(walked_m * np.cos(heading), sigma_m) / east_m,
            "accuracy": accuracy_m.astype(np.int32),
        }
    )

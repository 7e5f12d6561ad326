"""Check and repair hospitals' positions and outlines."""

import re
from collections.abc import Iterator
from importlib.resources import files

import numpy as np
import shapely

from carecast.arrays import Floats
from carecast.hospitals.sphere import distance_m

_SOUTHMOST, _NORTHMOST = -60.0, 82.0
_ELSEWHERE_M = 2_000_000
_SWAP_ADVICE = "A table's lat is north and lon is east; GeoJSON and WKT put the longitude first."


def polygons(geometry: shapely.Geometry) -> Iterator[shapely.Polygon]:
    """The areas in a geometry. Drawing tools often save an outline as a closed line."""
    if isinstance(geometry, shapely.Polygon):
        yield geometry
    elif isinstance(geometry, shapely.LineString):
        if geometry.is_closed and len(geometry.coords) > 3:
            yield shapely.Polygon(geometry.coords)
    else:
        for part in getattr(geometry, "geoms", ()):
            yield from polygons(part)


def outline_of(geometry: shapely.Geometry) -> tuple[shapely.Geometry | None, bool]:
    """A valid outline, or None if nothing is enclosed; and whether it needed repair."""
    parts = [part for part in polygons(geometry) if not part.is_empty]
    if not parts:
        return None, False
    outline = geometry if geometry.geom_type.endswith("Polygon") else shapely.MultiPolygon(parts)
    if outline.is_valid:
        return outline, False
    # The "structure" method joins parts that overlap, where the default would cut the overlap out.
    outline = shapely.make_valid(outline, method="structure", keep_collapsed=False)
    if not outline.is_valid:  # It leaves a ring that runs twice along one edge as two parts that share it.
        outline = shapely.union_all([part.buffer(0) for part in polygons(outline)])
    return None if outline.is_empty else outline, True


def centre_of(geometry: shapely.Geometry) -> shapely.Point:
    """The middle of the largest part, or some other point in it where the middle is outside."""
    if not geometry.area:
        return geometry if isinstance(geometry, shapely.Point) else geometry.centroid
    largest = max(polygons(geometry), key=lambda part: part.area)
    return largest.centroid if largest.contains(largest.centroid) else largest.point_on_surface()


def misplaced(bounds: Floats, timezone: str | None) -> tuple[int, str] | None:
    """The first hospital that cannot be where it is put, and why. Rows are west, south, east, north."""
    wide, tall = np.abs(bounds[:, ::2]).max(axis=1), np.abs(bounds[:, 1::2]).max(axis=1)
    lon, lat = bounds[:, 0], bounds[:, 1]
    swapped = f"Latitude and longitude seem to be swapped. {_SWAP_ADVICE}"
    faults = [
        (~np.isfinite(wide + tall), "A coordinate is not a number. Correct it."),
        (
            np.maximum(wide, tall) > 360,
            "The coordinates are not degrees: they look projected, in metres or feet, or have lost their "
            "decimal mark. Export them as WGS 84 (EPSG:4326).",
        ),
        (((lat < _SOUTHMOST) | (lat > _NORTHMOST)) & (wide <= _NORTHMOST) & (tall <= 180), swapped),
        ((tall > 90) | (wide > 180), "Latitude must be from -90 to 90, and longitude from -180 to 180."),
    ]
    if not any(rows.any() for rows, _ in faults):
        middle = float(np.median(lat)), float(np.median(lon))
        for home in (_zone_city(timezone), middle if len(lat) > 2 else None):
            if home is not None:
                away_m = distance_m(*home, lat, lon)
                far = away_m > _ELSEWHERE_M
                faults.append((far & (wide <= 90) & (distance_m(*home, lon, lat) < away_m / 4), swapped))
                faults.append(
                    (
                        far & (wide == 0) & (tall == 0) & (middle != (0, 0)),
                        "The position 0, 0 is at sea, and usually stands for a missing one. Correct it.",
                    )
                )
    return next(((int(rows.argmax()), why) for rows, why in faults if rows.any()), None)


def _zone_city(timezone: str | None) -> tuple[float, float] | None:
    """Roughly where a time zone's main city is. It shows a swap that leaves both numbers in range."""
    if timezone is None:
        return None
    table = files("tzdata").joinpath("zoneinfo/zone.tab").read_text("utf-8")
    found = re.search(rf"\t([+-]\d\d)\d+([+-]\d\d\d)\d+\t{re.escape(timezone)}\s", table)
    return (float(found[1]), float(found[2])) if found else None

"""Hospitals as GeoJSON, in the form that carecast reads."""

import json
from pathlib import Path

import msgspec
import shapely

from carecast.files import replacing
from carecast.hospitals import Hospitals


def write_hospitals(hospitals: Hospitals, path: Path) -> None:
    features = []
    for hospital in hospitals:
        shape = shapely.from_wkb(hospital.outline) or shapely.Point(hospital.lon, hospital.lat)
        properties = msgspec.to_builtins(hospital) | {"services": ";".join(hospital.services)}
        features.append(
            {
                "type": "Feature",
                "geometry": shapely.geometry.mapping(shapely.orient_polygons(shape)),
                "properties": {
                    name: value
                    for name, value in properties.items()
                    if name not in ("lat", "lon", "outline", "area_m2")
                },
            }
        )
    with replacing(path) as scratch:
        scratch.write_text(
            json.dumps({"type": "FeatureCollection", "features": features}, ensure_ascii=False), "utf-8"
        )

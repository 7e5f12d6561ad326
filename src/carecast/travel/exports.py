"""A route as JSON and as GeoJSON, with the English beside each note, step and leg."""

from datetime import datetime
from typing import Any

import msgspec

from carecast.travel.answers import Route

_DECIMALS = {"distance_km": 3, "travel_min": 2}


def as_json(route: Route) -> dict[str, Any]:
    return _plain(route)


def as_geojson(route: Route) -> dict[str, Any]:
    """A feature for the route, or one for each leg. An estimate has no line, and so no geometry."""
    whole = as_json(route)
    legs = whole.pop("legs")
    features = []
    for part in legs or [dict(whole)]:
        line = part.pop("line")
        geometry = {"type": "LineString", "coordinates": line} if line else None
        features.append({"type": "Feature", "geometry": geometry, "properties": part})
    summary = {name: value for name, value in whole.items() if name not in ("line", "steps")}
    return {"type": "FeatureCollection", "route": summary, "features": features}


def _plain(value: Any, name: str = "") -> Any:
    if isinstance(value, msgspec.Struct):
        fields = {name: _plain(field, name) for name, field in msgspec.structs.asdict(value).items()}
        return fields | ({"text": value.text} if hasattr(value, "text") else {})
    if isinstance(value, tuple | list):
        return [_plain(item) for item in value]
    if isinstance(value, datetime):
        return value.isoformat(timespec="seconds")
    return round(value, _DECIMALS.get(name, 7)) if isinstance(value, float) else value

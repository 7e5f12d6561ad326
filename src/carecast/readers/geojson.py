"""The features of a GeoJSON file."""

import json
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

import shapely
from shapely.geometry import shape

from carecast.errors import InputError
from carecast.tabular.records import json_values
from carecast.tabular.sources import File
from carecast.tabular.text import Text

_GEOJSON = re.compile(rb'"type"\s*:\s*"(Feature|FeatureCollection|Topology)"|"features"\s*:')


class Feature(NamedTuple):
    id: Any
    geometry: Any
    """A Shapely geometry in two dimensions, or None."""
    properties: dict[str, Any]


def is_geojson(file: File) -> bool:
    head = file.head(1 << 20).replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe\x1e \t\r\n")
    named = re.search(r"\.geojson\w*(\.(gz|bz2|xz|zst|lz4))?$", file.name.lower()) is not None
    return named or (head.startswith((b"{", b"[")) and _GEOJSON.search(head) is not None)


def read_geojson(file: File, encoding: str | None) -> list[Feature]:
    """From a collection, a list of features, or one feature to a line."""
    text = Text(file, encoding, lines=False).whole()
    try:
        values = [
            one for each in json_values(text.decode()) for one in (each if isinstance(each, list) else [each])
        ]
    except json.JSONDecodeError as error:
        raise InputError(
            f"The GeoJSON is truncated or damaged at line {error.lineno}, column {error.colno} "
            f"({error.msg}). Export it again.",
            source=file.name,
        ) from None
    except (RecursionError, ValueError):
        raise InputError("This is not usable GeoJSON. Export it again.", source=file.name) from None
    return features_of(values, file.name)


def features_of(values: list[Any], source: str) -> list[Feature]:
    """`values` are features and collections of features, already parsed."""
    features: list[Feature] = []
    for value in values:
        members = value.get("features") if isinstance(value, Mapping) else None
        for item in members if isinstance(members, list | tuple) else [value]:
            features.append(_feature(item, f"{source}, feature {len(features) + 1}"))
    return features


def _feature(item: Any, place: str) -> Feature:
    if not (
        isinstance(item, Mapping)
        and ("geometry" in item or "properties" in item)
        and isinstance(item.get("properties") or {}, Mapping)
    ):
        raise InputError(
            "This is not a GeoJSON feature with a geometry and properties. Export a FeatureCollection.",
            source=place,
        )
    try:
        geometry = shapely.force_2d(shape(item["geometry"])) if item.get("geometry") else None
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        raise InputError(
            "The geometry cannot be read. It needs a GeoJSON type and [longitude, latitude] pairs, at least "
            "three for an outline.",
            source=place,
        ) from None
    return Feature(item.get("id"), geometry, dict(item.get("properties") or {}))

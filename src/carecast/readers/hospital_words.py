"""The words that hospital lists and OpenStreetMap use for levels, services and addresses."""

import re
from collections.abc import Mapping
from typing import Any

from carecast.matching import folded
from carecast.recommend.services import GENERAL, SPECIALITIES, service_name

_LEVEL_WORDS = {
    1.0: "i 一 primary primaire primario community local",
    2.0: "ii 二 secondary secondaire secundario district",
    3.0: "iii 三 tertiary tertiaire terciario teaching university",
    4.0: "iv 四 quaternary quaternaire",
}
_LEVELS = {word: level for level, words in _LEVEL_WORDS.items() for word in words.split()}
_CLASSES = {"特": 0.4, "甲": 0.3, "a": 0.3, "乙": 0.2, "b": 0.2, "丙": 0.1, "c": 0.1}
_FILLER = re.compile(r"level|grade|class|tier|niveau|nivel|hospital|care|医院|[级級等\s-]")
_LEVEL = re.compile(rf"(\d{{1,3}}(?:[.,]\d+)?|{'|'.join(_LEVELS)})({'|'.join(_CLASSES)})?")

_MANY_SPECIALITIES = 5
_NEAREST_TAGS = {
    "id": ("@id", "osm_id"),
    "name": ("name:en", "official_name", "alt_name"),
    "phone": ("emergency:phone", "contact:phone"),
    "address": ("addr:full",),
}


def parse_level(text: str) -> float | None:
    """A number, a word such as "tertiary", or a Chinese grade, whose class adds tenths.

    >>> [parse_level(text) for text in ("2", "Tertiary care", "三级甲等", "Grade II-B", "big")]
    [2.0, 3.0, 3.3, 2.2, None]
    """
    found = _LEVEL.fullmatch(_FILLER.sub("", folded(text)))
    if found is None:
        return None
    grade, class_ = found.groups()
    return round((_LEVELS.get(grade) or float(grade.replace(",", "."))) + _CLASSES.get(class_, 0.0), 6)


def with_osm_tags(properties: Mapping[str, Any]) -> dict[str, Any]:
    """A feature's properties, with what OpenStreetMap's tags say filled in under our names."""
    tags = {key: value for key, value in properties.items() if value not in (None, "")}
    found = {ours: next((tags[k] for k in keys if k in tags), None) for ours, keys in _NEAREST_TAGS.items()}
    if "addr:street" in tags and not found["address"]:
        street = " ".join(str(tags[key]) for key in ("addr:housenumber", "addr:street") if key in tags)
        town = " ".join(str(tags[key]) for key in ("addr:postcode", "addr:city") if key in tags)
        found["address"] = ", ".join(filter(None, [street, town]))
    if "healthcare:speciality" in tags:
        found["services"] = _tagged_services(str(tags["healthcare:speciality"]))
    given = {key.strip().casefold() for key in tags}
    return tags | {key: value for key, value in found.items() if value and key not in given}


def _tagged_services(tag: str) -> str:
    # Mappers list a general hospital's departments under the tag that also marks a specialist one.
    services = [service_name(word) for word in re.split("[;,]", tag) if word.strip()]
    specialist = SPECIALITIES.intersection(services) and len(services) < _MANY_SPECIALITIES
    return ";".join(services if specialist else (GENERAL, *services))

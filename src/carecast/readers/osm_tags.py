"""What OpenStreetMap's tags say of a hospital. Where they leave doubt, its emergency department stays in view."""

import re
from collections.abc import Mapping
from datetime import date
from typing import Any

from carecast.recommend.hours import parse_hours
from carecast.recommend.services import EMERGENCY, GENERAL, SPECIALITIES, service_name, sounds_narrow

Tags = Mapping[str, Any]

HOSPITAL_TAGS = (("amenity", "hospital"), ("healthcare", "hospital"))
DEPARTMENT_TAGS = (("emergency", "emergency_ward_entrance"), ("emergency", "department"))
EMERGENCY_HOURS = ("opening_hours:emergency", "emergency:opening_hours")
OUT_OF_USE = "hospital that is disused or not yet built"

_HAS_DEPARTMENT = {"yes", "designated", "only", "24/7", *(value for _, value in DEPARTMENT_TAGS)}
_GONE = ("disused", "abandoned", "demolished", "destroyed", "razed", "removed", "ruins", "closed")
_STAGES = (*_GONE, "was", "historic", "construction", "proposed", "planned")
_MANY_SPECIALITIES = 5
_NEAREST_TAGS = {
    "id": ("@id", "osm_id"),
    "name": ("name:en", "official_name", "alt_name"),
    "phone": ("emergency:phone", "contact:phone"),
    "address": ("addr:full",),
}


def is_out_of_use(tags: Tags) -> bool:
    """Mappers who close a hospital often change `amenity` and forget the rest.

    >>> is_out_of_use({"disused:amenity": "hospital", "healthcare": "hospital"})
    True
    >>> is_out_of_use({"amenity": "hospital", "was:amenity": "clinic"})
    False
    """
    if not _is_mapped(tags):
        return False
    ended = str(tags.get("end_date") or "")
    return (
        any(tags.get(stage) == "yes" for stage in (*_GONE, "proposed", "planned"))
        or tags.get("operational_status") in ("closed", "non_operational")
        or (tags.get("amenity") != "hospital" and _was_or_will_be(tags))
        # "2031" has passed only when the whole year has.
        or bool(re.fullmatch(r"\d{4}(-\d\d){0,2}", ended) and ended < date.today().isoformat()[: len(ended)])
    )


def has_department(tags: Tags) -> bool:
    """Whether the `emergency` tag says so."""
    return not _HAS_DEPARTMENT.isdisjoint(_values(tags.get("emergency")))


def with_osm_tags(properties: Tags) -> dict[str, Any]:
    """A feature's properties, with what OpenStreetMap's tags say filled in under our names."""
    tags = {key: value for key, value in properties.items() if value not in (None, "")}
    found = {ours: _first(tags, *keys) for ours, keys in _NEAREST_TAGS.items()}
    if "addr:street" in tags and not found["address"]:
        street = " ".join(str(tags[key]) for key in ("addr:housenumber", "addr:street") if key in tags)
        town = " ".join(str(tags[key]) for key in ("addr:postcode", "addr:city") if key in tags)
        found["address"] = ", ".join(filter(None, [street, town]))
    listed = [service_name(word) for word in _values(tags.get("healthcare:speciality"))]
    emergency_hours = _first(tags, *EMERGENCY_HOURS)
    implied = EMERGENCY in listed or emergency_hours not in (None, "off", "closed")
    if tags.get("emergency") == "no" and implied:
        tags["emergency"] = None  # The tags disagree.
        listed = [name for name in listed if name != EMERGENCY] + [GENERAL] * (listed == [EMERGENCY])
    elif has_department(tags) or (implied and "emergency" not in tags):
        tags["emergency"] = "yes"
    elif any(tags.get(f"{stage}:emergency") == "yes" for stage in _STAGES):
        found["emergency"] = "no"
    department = tags.get("emergency") == "yes"
    if listed:
        found["services"] = ";".join(_services(listed, str(tags.get("name") or found["name"]), department))
    hours = str(tags.get("opening_hours", "24/7"))
    if emergency_hours:
        tags["opening_hours"] = emergency_hours
    elif department and _is_mapped(tags) and parse_hours(hours) not in (None, ["24/7"]):
        # They may be the hours of its offices, or of visiting.
        tags["opening_hours"] = f"{hours} || unknown"
    given = {key.strip().casefold() for key in tags}
    return tags | {key: value for key, value in found.items() if value and key not in given}


def _services(listed: list[str], name: str, department: bool) -> list[str]:
    """Mappers list a general hospital's departments under the tag that also marks a specialist one."""
    specialist = SPECIALITIES.intersection(listed) and len(listed) < _MANY_SPECIALITIES
    if department and len(set(listed)) > 1 and not sounds_narrow(name):
        specialist = False
    return listed if specialist else [GENERAL, *listed]


def _is_mapped(tags: Tags) -> bool:
    """Whether these are OpenStreetMap's tags, and not the user's own properties."""
    return any(key in tags for key in ("amenity", "healthcare", "@id", "osm_id")) or _was_or_will_be(tags)


def _was_or_will_be(tags: Tags) -> bool:
    return any(tags.get(f"{stage}:{key}") == value for stage in _STAGES for key, value in HOSPITAL_TAGS)


def _first(tags: Tags, *keys: str) -> Any:
    return next((tags[key] for key in keys if key in tags), None)


def _values(tag: Any) -> list[str]:
    return [word.strip() for word in re.split("[;,]", str(tag or "").lower()) if word.strip()]

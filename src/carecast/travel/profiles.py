"""What OpenStreetMap's tags mean for a car, a walker and a bike.

Speeds and delays are those of OSRM's stock profiles, which are in wide use. None is fitted to a city.
"""

import math
import re
from collections.abc import Mapping
from enum import IntFlag
from typing import NamedTuple

from carecast.travel.speed_limits import speed_limit_kmh

Tags = Mapping[str, str]

ROAD_MODES = ("car", "walk", "bike")
CAR, WALK, BIKE = range(3)
CLASSES = ("motorway", "trunk", "primary", "secondary", "tertiary", "street", "service", "path", "ferry")
"""Greatest first, as a map adds them on zooming in."""
WALK_KMH = 5.0
PUSHING_KMH, CARRYING_KMH = 4.0, 2.0
"""With a bike, on the level and on steps. No way is ridden at either speed."""
CLOSED = float("inf")


class Trait(IntFlag):
    ROUNDABOUT = 1
    FERRY = 2
    SIDEWALK = 4
    SEALED = 8
    """A motorway or tunnel, which no door opens onto."""
    LOCAL = 16
    """Cars may enter to reach a place on it, but not to pass through."""
    PRIVATE_DRIVE = 32
    GATED_START = 64
    GATED_END = 128
    """The edge's node there is for access only, as a `LOCAL` street is."""


class Way(NamedTuple):
    road_class: int
    traits: int
    speeds_kmh: tuple[tuple[float, float], ...]
    """For each of `ROAD_MODES`, along and against the way. Zero where it is closed."""
    reluctance: float
    """What a second of driving here counts for in choosing a route."""


def _table(by_value: Mapping[float, str]) -> dict[str, float]:
    return {word: value for value, words in by_value.items() for word in words.split()}


def _words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_CAR_KMH = _table(
    {
        90: "motorway",
        85: "trunk",
        65: "primary",
        55: "secondary",
        45: "motorway_link",
        40: "trunk_link tertiary",
        30: "primary_link",
        25: "secondary_link unclassified residential",
        20: "tertiary_link winter_road",
        15: "service ice_road",
        10: "living_street",
    }
)
_CAR_CEILINGS_KMH = {
    "surface": _table(
        {
            80: "cement compacted fine_gravel",
            60: "paving_stones metal bricks",
            40: "grass wood sett grass_paver gravel unpaved ground dirt pebblestone tartan",
            30: "cobblestone clay snow",
            20: "earth stone rocky sand ice",
            15: "laterite",
            10: "mud",
        }
    ),
    "tracktype": _table({60: "grade1", 40: "grade2", 30: "grade3", 25: "grade4", 20: "grade5"}),
    "smoothness": _table(
        {80: "intermediate", 40: "bad", 20: "very_bad", 10: "horrible", 5: "very_horrible", 0: "impassable"}
    ),
}
_SHARE_OF_LIMIT = 0.8
_ZONE_KEYS = ("source:maxspeed", "maxspeed:type", "zone:maxspeed", "zone:traffic")
_TOWN_LIMIT_KMH = 50
CAR_KEYS = ("motorcar", "motor_vehicle", "vehicle")
"""The most specific first."""
_CAR_ACCESS = (*CAR_KEYS, "access")
_CAR_BARRED = _words(
    "no agricultural forestry emergency psv taxi share_taxi minibus bus foot emergency_vehicle restricted "
    "military official"
)
_CAR_LOCAL = _words("private delivery destination customers permit residents unknown")
_CAR_PASSES = _words("cattle_grid border_control toll_booth sally_port no entrance height_restrictor arch")
_GATES = _words("gate lift_gate swing_gate sliding_gate sliding_beam hampshire_gate bump_gate")
_FIXED = _words(
    "bollard block jersey_barrier planter log debris cycle_barrier motorcycle_barrier bus_trap sump_buster "
    "stile horse_stile kissing_gate turnstile full-height_turnstile wall fence guard_rail"
)
"""On these, an `access` tag is about those who fit through."""
_PATHS = _words("footway path pedestrian cycleway bridleway corridor platform pier")
"""On these, access=yes lets in those whom the way is for, and no car."""
_NOT_THROUGH = _words("alley parking parking_aisle driveway drive-through")
_GATE_S = 60
_CAR_HEIGHT_M, _CAR_WIDTH_M = 2.0, 1.9

_BARRED = _words("no private agricultural forestry delivery use_sidepath military")
_WALLS = _words("yes wall fence")
_STREETS = _words(
    "primary primary_link secondary secondary_link tertiary tertiary_link unclassified residential "
    "living_street service road"
)
_WALKED = _STREETS | _words("track path steps pedestrian footway platform pier")
_WALK_CEILINGS_KMH = _table({3.75: "fine_gravel gravel pebblestone", 2.5: "mud sand"})
_BIKE_KMH = dict.fromkeys(_STREETS, 15.0) | _table({15: "cycleway", 13: "path", 12: "track"})
_BIKE_CEILINGS_KMH = _table(
    {
        10: "wood metal paving_stones compacted fine_gravel ground",
        9: "sett",
        8: "dirt",
        7: "cobblestone",
        6: "unpaved gravel pebblestone grass_paver earth grass",
        3: "mud sand woodchips",
    }
)
_FERRY_KMH = 5.0
_UNBUILT = _words("construction proposed planned abandoned razed disused no")
_CLASS_OF = {name: position for position, name in enumerate(CLASSES)} | dict.fromkeys(
    ("unclassified", "residential", "living_street", "road"), CLASSES.index("street")
)
_SIDES = ("forward", "backward")

WAY_KEYS = re.compile(
    r"(highway|route|ferry|railway|man_made|area|access|vehicle|motor_vehicle|motorcar|motorroad|foot|footway|"
    r"bicycle|cycleway|sidewalk|oneway|junction|service|surface|smoothness|tracktype|tunnel|lanes|width|"
    r"maxspeed|source:maxspeed|maxheight|maxwidth|zone|impassable|construction|conveying)(:|$)"
)
"""The keys that `way_rules` reads."""


def way_rules(tags: Tags) -> Way | None:
    """None for a way that nobody can travel."""
    kind = tags.get("highway", "")
    ferry = tags.get("route") == "ferry"
    if not kind and tags.get("railway") == "platform":
        kind = "platform"
    elif not kind and tags.get("man_made") == "pier":
        kind = "pier"
    if not (kind or ferry) or kind in _UNBUILT or tags.get("impassable") == "yes":
        return None
    speeds = tuple(
        (speed(tags, kind, 0), speed(tags, kind, 1))
        for speed in ((_car_ferry, _foot_ferry, _foot_ferry) if ferry else (_car, _walk, _bike))
    )
    if not any(map(any, speeds)):
        return None
    access = _access(tags, _CAR_ACCESS, _CAR_BARRED)
    traits = (
        Trait.ROUNDABOUT * _circles(tags)
        | Trait.FERRY * ferry
        | Trait.SIDEWALK * (tags.get("footway") == "sidewalk")
        | Trait.SEALED * (kind.startswith("motorway") or tags.get("tunnel") == "yes")
        | Trait.LOCAL * (access in _CAR_LOCAL)
        | Trait.PRIVATE_DRIVE * (access == "private" and kind == "service")
    )
    road_class = _CLASS_OF.get("ferry" if ferry else kind.removesuffix("_link"), CLASSES.index("path"))
    narrow = all(speeds[CAR]) and (tags.get("lanes") == "1" or _metres(tags.get("width")) <= 3)
    slow = narrow or tags.get("service") in _NOT_THROUGH or tags.get("oneway") == "alternating"
    return Way(road_class, traits, speeds, 2.0 if slow else 1.0)


def node_delays_s(tags: Tags) -> tuple[float, float, float]:
    """What passing a node costs each of `ROAD_MODES`: `CLOSED` where it cannot be passed."""
    barrier, control = tags.get("barrier"), tags.get("highway", "")
    car = {"traffic_signals": 2.0, "stop": 2.0, "give_way": 1.0}.get(control, 0.0)
    access, locked = _access(tags, _CAR_ACCESS, _CAR_BARRED), tags.get("locked") == "yes"
    rising = tags.get("bollard") == "rising"
    opens = barrier in _GATES or rising
    fixed = barrier in _FIXED and not rising and not _access(tags, CAR_KEYS[:2], _CAR_BARRED)
    if locked or fixed or access in _CAR_BARRED:
        car = CLOSED
    elif access in _CAR_LOCAL and barrier and barrier not in _CAR_PASSES:
        # Somebody has a key to a chain or a removable bollard, but a patient has not.
        car = car + _GATE_S if opens else CLOSED
    elif barrier in _GATES and not access:
        car += _GATE_S
    elif barrier and not access and barrier not in _CAR_PASSES:
        low_kerb = barrier == "kerb" and (control == "crossing" or tags.get("kerb") in ("lowered", "flush"))
        car = car if low_kerb or rising else CLOSED

    def unmotorised(*keys: str) -> float:
        # At a locked gate, foot=yes means that there is a way round it.
        access = _access(tags, keys if locked else (*keys, "access"), _BARRED)
        if access in _BARRED or (not access and (locked or barrier in _WALLS)):
            return CLOSED
        return 2.0 if control == "traffic_signals" else 0.0

    walk = unmotorised("foot")
    return car, walk, min(walk, unmotorised("bicycle", "vehicle"))


def is_access_only(tags: Tags) -> bool:
    """Whether a car may pass a node only to reach a place beyond it, as at a private gate."""
    return _access(tags, _CAR_ACCESS, _CAR_BARRED) in _CAR_LOCAL


def _limit_kmh(tags: Tags, side: int) -> float | None:
    keys = ("maxspeed:advisory", f"maxspeed:{_SIDES[side]}", "maxspeed", *_ZONE_KEYS)
    return next(filter(None, (speed_limit_kmh(tags[key]) for key in keys if key in tags)), None)


def _car(tags: Tags, kind: str, side: int) -> float:
    access = _access(tags, CAR_KEYS if kind in _PATHS else _CAR_ACCESS, _CAR_BARRED, side)
    implied = kind == "motorway" or _circles(tags)
    oneway = _first(tags, "oneway:motorcar", "oneway:motor_vehicle", "oneway:vehicle", "oneway")
    if (
        access in _CAR_BARRED
        or (kind not in _CAR_KMH and (not access or access in _CAR_LOCAL or kind == "steps"))
        or _against(oneway or ("yes" if implied else "no"), side)
        or oneway == "reversible"
        or tags.get("area") == "yes"
        or tags.get("service") == "emergency_access"
        or tags.get("construction", "no") not in ("no", "minor", "widening")
        or _metres(_first(tags, "maxheight:physical", "maxheight")) < _CAR_HEIGHT_M
        or _metres(_first(tags, "maxwidth:physical", "maxwidth", "width")) <= _CAR_WIDTH_M
    ):
        return 0.0
    limit = _limit_kmh(tags, side)
    speed = limit * _SHARE_OF_LIMIT if limit else _CAR_KMH.get(kind, 10.0)
    return min(speed, *(ceiling.get(tags.get(key, ""), speed) for key, ceiling in _CAR_CEILINGS_KMH.items()))


def _walk(tags: Tags, kind: str, side: int, *, beside: bool = False) -> float:
    """`beside` counts a street whose sidewalks are mapped as ways of their own."""
    access = _access(tags, ("foot", "access"), _BARRED, side)
    sidewalks = {tags.get(f"sidewalk{which}") for which in ("", ":both", ":left", ":right")} - {None}
    paved = not sidewalks.isdisjoint(("both", "left", "right", "yes"))
    # Through a town a trunk road is an ordinary main street, though its sidewalks are often not mapped.
    in_town = kind.startswith("trunk") and (_limit_kmh(tags, side) or math.inf) <= _TOWN_LIMIT_KMH
    usual = kind in _WALKED or (in_town and not sidewalks and tags.get("tunnel") != "yes")
    if (
        access in _BARRED
        or not (access or paved or (usual and (beside or "separate" not in sidewalks)))
        or (kind.startswith("motorway") and "foot" not in tags)
        or tags.get("motorroad") == "yes"
        or _against(tags.get("oneway:foot", "no"), side)
        or tags.get("conveying") == _SIDES[1 - side]
    ):
        return 0.0
    return _WALK_CEILINGS_KMH.get(tags.get("surface", ""), WALK_KMH)


def _bike(tags: Tags, kind: str, side: int) -> float:
    """Where a bike may not be ridden, it is pushed."""
    access = _access(tags, ("bicycle", "vehicle", "access"), _BARRED, side)
    oneway = tags.get("oneway", "yes" if _circles(tags) else "no")
    contraflow = any(key.startswith("cycleway") and tags[key].startswith("opposite") for key in tags)
    lane = any(key.startswith("cycleway") and tags[key] in ("lane", "track", "share_busway") for key in tags)
    ridden = (
        access not in _BARRED
        and access != "dismount"
        and kind != "steps"
        and tags.get("motorroad") != "yes"
        and (
            kind in _BIKE_KMH
            or (lane and kind.startswith("trunk"))
            or tags.get("bicycle") in ("yes", "designated", "permissive")
        )
        and not _against(tags.get("oneway:bicycle", "no" if contraflow else oneway), side)
    )
    if ridden:
        return min(_BIKE_KMH.get(kind, 15.0), _BIKE_CEILINGS_KMH.get(tags.get("surface", ""), 15.0))
    if not _walk(tags, kind, side, beside=True):
        return 0.0
    return CARRYING_KMH if kind == "steps" else PUSHING_KMH


def _car_ferry(tags: Tags, _kind: str, side: int) -> float:
    access = _access(tags, CAR_KEYS, _CAR_BARRED, side)
    carries = access not in _CAR_BARRED if access else tags.get("ferry") in _CAR_KMH
    return _FERRY_KMH * carries


def _foot_ferry(tags: Tags, _kind: str, side: int) -> float:
    return _FERRY_KMH * (_access(tags, ("foot", "access"), _BARRED, side) not in _BARRED)


def _access(tags: Tags, keys: tuple[str, ...], barred: frozenset[str], side: int | None = None) -> str:
    """The most specific access tag. Of several values in it, one that lets the traveller in."""
    suffixes = ("",) if side is None else (f":{_SIDES[side]}", "")
    values = _first(tags, *(key + suffix for key in keys for suffix in suffixes)).replace(" ", "").split(";")
    return next((value for value in values if value not in barred), values[0])


def _first(tags: Tags, *keys: str) -> str:
    return next((tags[key] for key in keys if key in tags), "")


def _circles(tags: Tags) -> bool:
    return tags.get("junction") in ("roundabout", "circular")


def _against(oneway: str, side: int) -> bool:
    return oneway in (("-1", "reverse"), ("yes", "true", "1"))[side]


def _metres(text: str | None) -> float:
    """Of "2.5", "2,5 m" or 6'6". No limit for anything else."""
    number = re.match(r"\s*(\d+(?:[.,]\d+)?)\s*(?:('|ft)\s*(\d+)?)?", text or "")
    if not number:
        return float("inf")
    value = float(number[1].replace(",", "."))
    return value * 0.3048 + int(number[3] or 0) * 0.0254 if number[2] else value

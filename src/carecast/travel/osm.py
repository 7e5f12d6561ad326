"""Read the streets, turn restrictions and named places of an OpenStreetMap extract."""

import re
from functools import lru_cache
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import osmium
from osmium.filter import KeyFilter, TagFilter

from carecast.errors import InputError, Private
from carecast.tabular.report import Report
from carecast.travel.map_building import Extract, Restriction, build_map
from carecast.travel.profiles import CAR_KEYS, WAY_KEYS, Trait, Way, is_access_only, node_delays_s, way_rules
from carecast.travel.street_map import StreetMap

MOST_BYTES = 500 * 10**6
MOST_POINTS = 10_000_000
_SMALLER = "Cut out the region first, for example with: osmium extract --bbox WEST,SOUTH,EAST,NORTH"
_PLACE_KEYS = ("place", "amenity", "railway", "aeroway", "tourism", "leisure", "shop", "historic", "building")
_ABSENT = 2**31 - 1


def read_roads(path: str | PathLike[str]) -> tuple[StreetMap, Report]:
    file = Path(path)
    if not file.is_file():
        raise InputError("There is no such file. Give an OpenStreetMap extract (.osm.pbf).", source=file)
    if file.stat().st_size > MOST_BYTES:
        raise InputError(f"The limit for an extract is {MOST_BYTES // 10**6} MB. {_SMALLER}", source=file)
    handler = _ExtractReader(file)
    # Nodes have a pass of their own, because some exports put them after the ways that use them.
    locations = osmium.NodeLocationsForWays(osmium.index.create_map("flex_mem"))
    locations.ignore_errors()
    wanted = KeyFilter("highway", "route", "railway", "man_made", "barrier", "access", "name")
    wanted.enable_for(osmium.osm.NODE | osmium.osm.WAY)
    restrictions = TagFilter(("type", "restriction"), *(("type", f"restriction:{key}") for key in CAR_KEYS))
    restrictions.enable_for(osmium.osm.RELATION)
    try:
        with osmium.io.Reader(file, osmium.osm.NODE) as reader:
            osmium.apply(reader, locations, wanted, handler)
        with osmium.io.Reader(file, osmium.osm.WAY | osmium.osm.RELATION) as reader:
            osmium.apply(reader, wanted, restrictions, locations, handler)
    except InputError:
        raise
    except (RuntimeError, ValueError, osmium.InvalidLocationError) as error:
        raise InputError(
            "This cannot be read as an OpenStreetMap extract",
            Private(f" ({error})"),
            ". Give a whole .osm.pbf or .osm file.",
            source=file,
        ) from None
    extract = handler.extract
    streets = build_map(extract) if extract.ways else None
    if streets is None:
        raise InputError(
            "This extract has no streets. Give one with the highway ways and their nodes.", source=file
        )
    sizes = np.asarray(extract.ways)[1::4]
    report = Report(rows=len(sizes))
    if clipped := len(np.unique(np.arange(len(sizes)).repeat(sizes)[np.asarray(extract.x) == _ABSENT])):
        report.notes.append(f"Ways that leave the extract, whose parts inside it are used: {clipped:,}.")
    if unused := len(extract.restrictions) - len(streets.compulsory):
        report.notes.append(
            f"Turn restrictions left out, as their streets are missing or do not meet: {unused:,}."
        )
    return streets, report


class _ExtractReader:
    """Osmium calls `node`, `way` and `relation`."""

    def __init__(self, file: Path) -> None:
        self.extract = Extract()
        self._file = file

    def node(self, node: Any) -> None:
        tags = node.tags
        if "barrier" in tags or "highway" in tags or "access" in tags:
            delays_s, gated = node_delays_s(dict(tags)), is_access_only(dict(tags))
            if gated:
                self.extract.gates.append(node.id)
            if gated or any(delays_s):
                self.extract.delays_s[node.id] = delays_s
        if "name" in tags and node.location.valid():
            self._place(tags, node.location.lat, node.location.lon)

    def way(self, way: Any) -> None:
        extract, tags = self.extract, dict(way.tags)
        rules = _rules(tuple(tag for tag in tags.items() if _matters(tag[0])))
        if rules is None:
            if "name" in tags and (known := [node.location for node in way.nodes if node.x != _ABSENT]):
                lat, lon = np.mean([(location.lat, location.lon) for location in known], axis=0)
                self._place(tags, lat, lon)
            return
        before = len(extract.node_ids)
        for node in way.nodes:
            extract.node_ids.append(node.ref)
            extract.x.append(node.x)
            extract.y.append(node.y)
        if len(extract.node_ids) > MOST_POINTS:
            raise InputError(f"The limit is {MOST_POINTS:,} points of streets. {_SMALLER}", source=self._file)
        if rules.traits & Trait.FERRY:
            extract.crossings_s[len(extract.ways) // 4] = _duration_s(tags.get("duration", ""))
        name = extract.text(tags.get("name") or tags.get("ref", ""))
        rule = extract.rules.setdefault(rules, len(extract.rules))
        extract.ways.extend((way.id, len(extract.node_ids) - before, rule, name))

    def relation(self, relation: Any) -> None:
        tags = relation.tags
        keys = (*(f"restriction:{key}" for key in CAR_KEYS), "restriction")
        kind = next((tags[key] for key in keys if key in tags), "")
        exempt = set(tags.get("except", "").replace(" ", "").split(";"))
        if not kind.startswith(("no_", "only_")) or kind.endswith("_on_red") or exempt & set(CAR_KEYS):
            return
        named: dict[tuple[str, str], list[int]] = {}
        for member in relation.members:
            named.setdefault((member.role, member.type), []).append(member.ref)
        via_node, via_ways = named.get(("via", "n"), [None])[0], named.get(("via", "w"), [])
        self.extract.restrictions += [
            Restriction(from_way, via_node, via_ways, to_way, kind.startswith("only_"))
            for from_way in named.get(("from", "w"), [])
            for to_way in named.get(("to", "w"), [])
        ]

    def _place(self, tags: Any, lat: float, lon: float) -> None:
        key = next((key for key in _PLACE_KEYS if key in tags), None)
        if key and (key != "railway" or tags[key] in ("station", "halt", "tram_stop")):
            kind = key if tags[key] == "yes" else tags[key]
            self.extract.places.append((lat, lon, self.extract.text(tags["name"]), self.extract.text(kind)))


@lru_cache(maxsize=10_000)
def _matters(key: str) -> bool:
    return bool(WAY_KEYS.match(key))


@lru_cache(maxsize=100_000)
def _rules(tags: tuple[tuple[str, str], ...]) -> Way | None:
    return way_rules(dict(tags))


def _duration_s(text: str) -> float:
    """Of "45" (minutes), "1:30", "1:30:00" or "PT1H30M". Zero for anything else."""
    parts = re.fullmatch(r"(?:(\d+):)?(\d+)(?::(\d+))?", text) or re.fullmatch(
        r"PT(?:(\d+)H)?(?:(\d+)M)?(?:(\d+)S)?", text
    )
    hours, minutes, seconds = map(int, parts.groups("0")) if parts else (0, 0, 0)
    return hours * 3600 + minutes * 60 + seconds

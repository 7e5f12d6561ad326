"""Hospitals from an OpenStreetMap extract."""

from collections import Counter
from contextlib import suppress
from typing import Any

import numpy as np
import osmium
import shapely

from carecast.errors import InputError, Private
from carecast.hospitals.sphere import METRES_PER_DEGREE
from carecast.matching import folded
from carecast.readers.geojson import Feature
from carecast.readers.hospital_places import polygons
from carecast.readers.osm_tags import (
    DEPARTMENT_TAGS,
    EMERGENCY_HOURS,
    HOSPITAL_TAGS,
    OUT_OF_USE,
    has_department,
    is_out_of_use,
)
from carecast.tabular.sources import File

_KINDS = {"n": "node", "w": "way", "r": "relation"}
# In OpenStreetMap these are a floor of a building and, mostly, beds.
_FALSE_FRIENDS = ("level", "capacity")
_ENTRANCE_FROM_OUTLINE_M, _ENTRANCE_FROM_POINT_M = 30, 150


def read_osm_features(file: File) -> tuple[list[Feature], Counter[str]]:
    """Whatever is tagged as a hospital, as nodes, then ways, then relations; and what was left out."""
    try:
        features, entrances = _tagged(file)
    except RuntimeError as error:
        raise InputError(
            "This is not a whole OpenStreetMap extract",
            Private(f" ({error})"),
            ". Download it again.",
            source=file.name,
        ) from None
    left_out: Counter[str] = Counter()
    usable = []
    for feature in features:
        if is_out_of_use(feature.properties):
            left_out[OUT_OF_USE] += 1
        elif feature.geometry is None:
            left_out["outline is not in the extract"] += 1
        else:
            usable.append(feature)
    kept = _without_doubles(usable)
    left_out["same hospital as the campus around it"] = len(usable) - len(kept)
    _credit_entrances(kept, entrances)
    return kept, +left_out


def _tagged(file: File) -> tuple[list[Feature], list[Feature]]:
    """The hospitals, and the emergency departments and their entrances that are mapped apart from them."""
    source, wkb = osmium.io.File(str(file.path), "pbf"), osmium.geom.WKBFactory()
    reader = osmium.FileProcessor(source).with_areas(osmium.filter.TagFilter(*HOSPITAL_TAGS))
    tags: dict[str, dict[str, str]] = {}
    shapes: dict[str, shapely.Geometry | None] = {}
    outlines, members = {}, {}
    for item in reader.with_filter(osmium.filter.TagFilter(*HOSPITAL_TAGS, *DEPARTMENT_TAGS)):
        if isinstance(item, osmium.osm.Area):
            if item.num_rings()[0]:
                id_ = f"{'way' if item.from_way() else 'relation'}/{item.orig_id()}"
                outlines[id_] = shapely.from_wkb(wkb.create_multipolygon(item))
            continue
        id_ = f"{_KINDS[item.type_str()]}/{item.id}"
        tags[id_] = {tag.k: tag.v for tag in item.tags if tag.k not in _FALSE_FRIENDS}
        if isinstance(item, osmium.osm.Relation):
            members[id_] = [(member.type, member.ref) for member in item.members]
        else:
            # A way that the extract's edge cuts has no outline, but still has a position.
            nodes: Any = item.nodes if isinstance(item, osmium.osm.Way) else [item]
            points = [(node.lon, node.lat) for node in nodes if node.location.valid()]
            shapes[id_] = shapely.MultiPoint(points) if points else None
    unassembled = {id_: parts for id_, parts in members.items() if id_ not in outlines}
    shapes |= outlines | _sites(source, unassembled, reader.node_location_storage)
    hospitals: list[Feature] = []
    entrances: list[Feature] = []
    for id_, own in tags.items():
        is_hospital = any(own.get(key) == value for key, value in HOSPITAL_TAGS)
        (hospitals if is_hospital else entrances).append(Feature(id_, shapes.get(id_), own))
    return hospitals, entrances


def _sites(
    source: Any, members: dict[str, list[tuple[str, int]]], locations: Any
) -> dict[str, shapely.Geometry]:
    """For relations that are no multipolygon: their closed ways together, or else what is known of their nodes."""

    def read(kind: str, entity: Any) -> Any:
        ids = [ref for parts in members.values() for type_, ref in parts if type_ == kind]
        return osmium.FileProcessor(source, entity).with_filter(osmium.filter.IdFilter(ids)) if ids else ()

    def known(nodes: list[int]) -> list[tuple[float, float]]:
        points = []
        for node in nodes:
            with suppress(KeyError):
                points.append(((location := locations.get(node)).lon, location.lat))
        return points

    # A building with a courtyard is itself a relation.
    inner = {each.id: [(m.type, m.ref) for m in each.members] for each in read("r", osmium.osm.RELATION)}
    members = {
        id_: [part for kind, ref in parts for part in (inner.get(ref, []) if kind == "r" else [(kind, ref)])]
        for id_, parts in members.items()
    }
    ways = {way.id: [node.ref for node in way.nodes] for way in read("w", osmium.osm.WAY)}
    shapes = {}
    for id_, parts in members.items():
        lines = [
            (nodes, known(nodes))
            for kind, ref in parts
            for nodes in [ways.get(ref, []) if kind == "w" else [ref]]
        ]
        whole = [shapely.LineString(points) for nodes, points in lines if len(points) == len(nodes) > 1]
        if areas := [shapely.make_valid(area) for area in polygons(shapely.MultiLineString(whole))]:
            shapes[id_] = shapely.union_all(areas)
        elif points := [point for _, points in lines for point in points]:
            shapes[id_] = shapely.MultiPoint(points)
    return shapes


def _credit_entrances(hospitals: list[Feature], entrances: list[Feature]) -> None:
    """Each belongs to the smallest campus that it is in, or else to the nearest hospital if that is close."""
    shapes = [hospital.geometry for hospital in hospitals]
    areas = shapely.area(shapes)
    for entrance in entrances:
        if not hospitals or entrance.geometry is None or is_out_of_use(entrance.properties):
            continue
        away_m = shapely.distance(shapes, entrance.geometry) * METRES_PER_DEGREE
        close = np.flatnonzero(
            away_m <= np.where(areas > 0, _ENTRANCE_FROM_OUTLINE_M, _ENTRANCE_FROM_POINT_M)
        )
        if len(close):
            owner = min(close, key=lambda row: (away_m[row], areas[row]))
            _add_department(hospitals[owner].properties, entrance.properties)


def _add_department(campus: dict[str, Any], department: dict[str, Any]) -> None:
    """A department that is mapped outweighs `emergency=no` on its campus."""
    campus["emergency"] = "yes"
    own = [department[key] for key in EMERGENCY_HOURS if key in department]
    # The hours of one door are not those of the whole department, unless it never shuts.
    own += ["24/7"] * (department.get("opening_hours") == "24/7")
    if own and campus.keys().isdisjoint(EMERGENCY_HOURS):
        campus[EMERGENCY_HOURS[0]] = own[0]


def _without_doubles(features: list[Feature]) -> list[Feature]:
    """Fold a node or building into the campus around it, unless it has a name of its own."""
    if not features:
        return []
    shapes = [feature.geometry for feature in features]
    areas = shapely.area(shapes)
    inside = shapely.STRtree(shapes).query(shapely.point_on_surface(shapes), predicate="within")
    doubles = set()
    for part, campus in inside.T.tolist():
        tags, campus_tags = features[part].properties, features[campus].properties
        names = {folded(each["name"]) for each in (tags, campus_tags) if "name" in each}
        if (areas[part], -part) < (areas[campus], -campus) and len(names) < 2:
            doubles.add(part)
            # One department's speciality or hours are not those of the whole campus.
            shared = {key: tags[key] for key in ("name", "phone") if key in tags}
            campus_tags.update(shared | campus_tags)
            if has_department(tags):
                _add_department(campus_tags, tags)
    return [feature for position, feature in enumerate(features) if position not in doubles]

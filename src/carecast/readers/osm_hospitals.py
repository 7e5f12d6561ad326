"""Hospitals from an OpenStreetMap extract."""

from collections import Counter

import osmium
import shapely

from carecast.errors import InputError
from carecast.matching import folded
from carecast.readers.geojson import Feature
from carecast.tabular.sources import File

_KINDS = {"n": "node", "w": "way", "r": "relation"}
# In OpenStreetMap these are a floor of a building and, mostly, beds.
_FALSE_FRIENDS = ("level", "capacity")


def read_osm_features(file: File) -> tuple[list[Feature], Counter[str]]:
    """Whatever is tagged as a hospital, as nodes, then ways, then relations; and what was left out."""
    try:
        features = _tagged(file)
    except RuntimeError as error:
        raise InputError(
            f"This is not a whole OpenStreetMap extract ({error}). Download it again.", source=file.name
        ) from None
    left_out: Counter[str] = Counter()
    usable = []
    for feature in features:
        if "yes" in (feature.properties.get("disused"), feature.properties.get("abandoned")):
            left_out["disused hospital"] += 1
        elif feature.geometry is None:
            left_out["outline is not in the extract"] += 1
        else:
            usable.append(feature)
    kept = _without_doubles(usable)
    left_out["same hospital as the campus around it"] = len(usable) - len(kept)
    return kept, +left_out


def _tagged(file: File) -> list[Feature]:
    def hospitals() -> osmium.BaseFilter:
        return osmium.filter.TagFilter(("amenity", "hospital"), ("healthcare", "hospital"))

    wkb = osmium.geom.WKBFactory()
    features: dict[str, Feature] = {}
    outlines = {}
    for item in (
        osmium.FileProcessor(osmium.io.File(str(file.path), "pbf"))
        .with_areas(hospitals())
        .with_filter(hospitals())
    ):
        if isinstance(item, osmium.osm.Area):
            if item.num_rings()[0]:
                id_ = f"{'way' if item.from_way() else 'relation'}/{item.orig_id()}"
                outlines[id_] = shapely.from_wkb(wkb.create_multipolygon(item))
            continue
        nodes = item.nodes if isinstance(item, osmium.osm.Way) else [item] * isinstance(item, osmium.osm.Node)
        # A way that the extract's edge cuts has no outline, but still has a position.
        points = [(node.lon, node.lat) for node in nodes if node.location.valid()]  # type: ignore[union-attr]
        id_ = f"{_KINDS[item.type_str()]}/{item.id}"
        tags = {tag.k: tag.v for tag in item.tags if tag.k not in _FALSE_FRIENDS}
        features[id_] = Feature(id_, shapely.MultiPoint(points) if points else None, tags)
    return [Feature(id_, outlines.get(id_, f.geometry), f.properties) for id_, f in features.items()]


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
            if tags.get("emergency") == "yes":
                shared["emergency"] = "yes"
            campus_tags.update(shared | campus_tags)
    return [feature for position, feature in enumerate(features) if position not in doubles]

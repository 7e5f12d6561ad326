import gzip
import json
import re

import numpy as np
import osmium
import pandas as pd
import polars as pl
import pytest
import shapely
from hypothesis import given
from hypothesis import strategies as st

import carecast
from carecast.errors import CarecastWarning, InputError
from carecast.readers.hospital_levels import parse_level
from carecast.readers.hospitals import read_hospitals
from carecast.tabular.datum import from_wgs84
from carecast.tabular.options import ReadOptions

SQUARE = [[121.0, 14.5], [121.002, 14.5], [121.002, 14.502], [121.0, 14.502], [121.0, 14.5]]
HOLE = [
    [121.0005, 14.5005],
    [121.0005, 14.5015],
    [121.0015, 14.5015],
    [121.0015, 14.5005],
    [121.0005, 14.5005],
]


def feature(kind="Point", coordinates=(121.0, 14.5), id=None, **properties):
    geometry = {"type": kind, "coordinates": coordinates}
    return {"type": "Feature", "id": id, "geometry": geometry, "properties": properties}


def collection(*features):
    return {"type": "FeatureCollection", "features": list(features)}


def read(*features, **options):
    return read_hospitals(collection(*features), ReadOptions(**options))


def test_a_valid_outline_is_kept_exactly_and_its_point_is_not_in_the_hole():
    (hospital,), report = read(feature("Polygon", [SQUARE, HOLE], id=7, name="A"))
    outline = shapely.from_wkb(hospital.outline)
    assert shapely.equals_exact(outline, shapely.Polygon(SQUARE, [HOLE]), 0)
    assert outline.contains(shapely.Point(hospital.lon, hospital.lat))
    assert hospital.area_m2 == pytest.approx(0.75 * 221.3 * 215.6, rel=0.002)
    assert (hospital.id, report.notes) == ("7", [])


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 9)), min_size=4, max_size=9))
def test_any_ring_gives_a_valid_outline_or_a_point(corners):
    ring = [[121 + x / 1000, 14 + y / 1000, 12.5] for x, y in corners]
    (hospital,), _ = read(feature("Polygon", [ring], id="a", name="A"))
    if hospital.outline is not None:
        outline = shapely.from_wkb(hospital.outline)
        assert outline.is_valid and not outline.has_z and outline.geom_type.endswith("Polygon")
        assert outline.intersects(shapely.Point(hospital.lon, hospital.lat))
    assert 14 <= round(hospital.lat, 9) <= 14.009


def test_an_outline_on_the_180th_meridian_is_read_once_it_is_cut_there():
    def ring(west, east):
        return [[west, -16.8], [east, -16.8], [east, -16.799], [west, -16.799], [west, -16.8]]

    with pytest.raises(InputError, match="180th meridian"):
        read(feature("Polygon", [ring(179.998, -179.999)], name="A"))
    parts = [[ring(179.998, 180)], [ring(-180, -179.999)[::-1]]]
    hospitals = read_hospitals(collection(feature("MultiPolygon", parts, name="A")))[0]
    assert hospitals.lon == pytest.approx([179.999])
    assert hospitals.locate([-16.7995] * 3, [179.9995, -179.9995, 0]).tolist() == [0, 0, -1]


def test_a_feature_with_no_geometry_is_placed_by_its_properties():
    bare = feature(id=7, name="A", lat=14.5, lon=121.0) | {"geometry": None}
    (hospital,) = read_hospitals(collection(bare))[0]
    assert (hospital.id, hospital.lat, hospital.lon) == ("7", 14.5, 121.0)


def test_overlapping_parts_are_joined_and_reported():
    shifted = [[x + 0.001, y] for x, y in SQUARE]
    (hospital,), report = read(feature("MultiPolygon", [[SQUARE], [shifted]], id="a", name="A"))
    assert shapely.from_wkb(hospital.outline).area == pytest.approx(0.003 * 0.002)
    assert "repaired" in report.notes[0]


def test_made_up_ids_are_url_safe_and_survive_a_new_order():
    names = ["Hôpital St. Mary's", "Twin", "Twin", "北京协和医院", "北京医院", None, "a/b?c"]
    features = [feature(coordinates=(121 + n / 100, 14.5), name=name) for n, name in enumerate(names)]
    ids = read(*features)[0].ids
    assert ids[0] == "hopital-st-mary-s"
    assert len(set(ids)) == len(names)
    assert all(re.fullmatch("[a-z0-9-]+", id_) for id_ in ids)
    assert read(*reversed(features))[0].ids == ids[::-1]


def test_namesakes_at_one_spot_and_a_given_id_do_not_collide():
    hospitals, _ = read(*(feature(name="A", level=n) for n in range(4)), feature(id="a", name="B"))
    assert len(set(hospitals.ids)) == 5
    assert hospitals.ids[-1] == "a"


def test_a_repeated_id_is_refused_unless_the_whole_hospital_is_repeated():
    hospitals, report = read(feature(id="a", name="A"), feature(id="a", name="A"))
    assert (len(hospitals), report.rejected) == (1, {"exact duplicate": 1})
    with pytest.raises(InputError, match=r'feature 2: The id "a" is also at .*feature 1'):
        read(feature(id="a", name="A"), feature(id="a", name="B"))


@pytest.mark.parametrize(
    ("coordinates", "timezone", "cause"),
    [
        ((14.5, 121.0), None, "swapped"),
        ((45.5, -73.6), None, "swapped"),
        ((28.1, -15.4), "Atlantic/Canary", "swapped"),
        ((611_000.0, 5_040_000.0), None, "projected"),
        ((200.0, 14.0), None, "-180 to 180"),
        (("east", "north"), None, "cannot be read"),
        ((float("inf"), 14.0), None, "not a number"),
        ((), None, "no position"),
    ],
)
def test_an_impossible_position_names_its_cause(coordinates, timezone, cause):
    with pytest.raises(InputError, match=f"feature 1: .*{cause}"):
        read(feature(coordinates=coordinates, name="A"), timezone=timezone)


def test_one_swapped_row_among_good_ones_is_found():
    table = pl.DataFrame(
        {"name": list("ABCD"), "lat": [28.1, 28.2, -15.4, 28.0], "lon": [-15.4, -15.5, 28.1, -15.3]}
    )
    with pytest.raises(InputError, match="swapped"):
        read_hospitals(table)


@pytest.mark.parametrize("datum", ["gcj02", "bd09"])
def test_a_datum_is_undone(datum):
    lat, lon = np.array([39.9, 39.9, 39.902, 39.9]), np.array([116.4, 116.402, 116.4, 116.4])
    ring = np.column_stack(from_wgs84(lat, lon, datum)[::-1]).tolist()
    (hospital,), _ = read(feature("Polygon", [ring], name="A"), datum=datum)
    corners = shapely.get_coordinates(shapely.from_wkb(hospital.outline))
    np.testing.assert_allclose(corners, np.column_stack([lon, lat]), atol=1e-6, rtol=0)


def test_levels_in_words_and_grades_keep_their_order():
    words = ["primary", "二级乙等", "Grade II-A", "Tertiary", "三乙", "三级甲等"]
    hospitals, _ = read(*(feature(id=word, name="A", level=word) for word in words))
    assert [h.level for h in hospitals] == [1, 2.2, 2.3, 3, 3.2, 3.3]
    assert parse_level("Level I trauma") is None  # There, I is the highest.


def test_openstreetmap_tags():
    tags = {"name:en": "A", "contact:phone": "+1 555", "addr:street": "Main St", "addr:housenumber": 4}
    hospitals, _ = read(
        feature(id="a", emergency="yes", **tags, **{"healthcare:speciality": "paediatrics"}),
        feature(
            id="b", name="B", phone="1", emergency="no", **{"healthcare:speciality": "general;cardiology"}
        ),
        feature(id="c", name="C", **{"healthcare:speciality": "emergency"}),
        feature(id="d", name="D", emergency="ambulance_station", **{"healthcare:speciality": "military"}),
    )
    assert (hospitals[0].name, hospitals[0].phone, hospitals[0].address) == ("A", "+1 555", "4 Main St")
    assert [(h.services, h.emergency) for h in hospitals] == [
        (("children",), True),
        (("general", "cardiology"), False),
        (("general",), True),
        (("general", "military"), None),
    ]


def test_properties_can_be_mapped_and_filtered():
    features = [
        feature(coordinates=(121, 14 + n), Titel=f"H{n}", sector=k, capacity=1.234)
        for n, k in enumerate("xyx")
    ]
    hospitals, _ = read(*features, columns={"name": "Titel"}, where={"sector": "x"})
    assert [(h.name, h.lat, h.capacity) for h in hospitals] == [("H0", 14, 1.234), ("H2", 16, 1.234)]


@pytest.mark.parametrize(
    "save",
    [
        lambda features: json.dumps(collection(*features), indent=1, ensure_ascii=False).encode("utf-8-sig"),
        lambda features: json.dumps(collection(*features), ensure_ascii=False).encode("utf-16"),
        lambda features: gzip.compress(json.dumps(collection(*features)).encode()),
        lambda features: "\n".join(map(json.dumps, features)).encode(),
        lambda features: json.dumps(features).encode(),
    ],
)
def test_every_way_of_saving_features_reads_the_same(tmp_path, save):
    features = [feature(id="007", name="Hôtel-Dieu"), feature("Polygon", [SQUARE], id="b", name="医院")]
    (tmp_path / "h.json").write_bytes(save(features))
    assert list(read_hospitals(tmp_path / "h.json")[0]) == list(read(*features)[0])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('{"type": "FeatureCollection", "features": [{"type": "Fea', "truncated"),
        ('{"type": "FeatureCollection", "features": []}', "no hospitals"),
        ('{"type": "Topology", "arcs": []}', "not a GeoJSON feature"),
        ("[" * 100_000, "not usable"),
    ],
    ids=range(4),
)
def test_a_broken_file_names_its_cause(tmp_path, text, cause):
    (tmp_path / "h.geojson").write_text(text)
    with pytest.raises(InputError, match=cause):
        read_hospitals(tmp_path / "h.geojson")


def test_a_frame_with_outlines_as_text():
    square = shapely.Polygon(SQUARE)
    table = pd.DataFrame(
        {"name": ["A", "B"], "wkt": [square.wkt, square.wkb_hex], "hours": ["24h", "9 till 5"]}
    )
    with pytest.warns(CarecastWarning, match='taken as unknown: "B"'):
        hospitals = carecast.read_hospitals(table)
    assert [h.outline for h in hospitals] == [square.wkb] * 2


def test_an_extract_with_doubles_and_a_cut_outline(tmp_path):
    path, tags = tmp_path / "city.osm.pbf", {"amenity": "hospital"}
    node, way = osmium.osm.mutable.Node, osmium.osm.mutable.Way
    with osmium.SimpleWriter(str(path)) as writer:
        for id_, corner in enumerate(SQUARE[:4], 1):
            writer.add_node(node(id=id_, location=tuple(corner)))
        inside = (121.001, 14.501)
        writer.add_node(node(id=5, location=inside, tags=tags | {"name": "Main", "emergency": "yes"}))
        writer.add_node(node(id=6, location=inside, tags=tags | {"name": "Annex", "level": "2"}))
        writer.add_node(node(id=7, location=(121.1, 14.6), tags=tags | {"name": "Old", "disused": "yes"}))
        writer.add_node(node(id=8, location=(121.2, 14.7)))
        writer.add_way(way(id=1, nodes=[1, 2, 3, 4, 1], tags=tags | {"name": "Main"}))
        writer.add_way(way(id=2, nodes=[8, 98, 99, 8], tags=tags | {"name": "Cut"}))
    hospitals, report = read_hospitals(path)
    assert [(h.id, h.emergency, h.level, h.outline is not None) for h in hospitals] == [
        ("node/6", None, None, False),
        ("way/1", True, None, True),
        ("way/2", None, None, False),
    ]
    assert report.rejected.total() == 2
    path.write_bytes(path.read_bytes()[:-20])
    with pytest.raises(InputError, match="not a whole"):
        read_hospitals(path)


def test_the_las_palmas_extract_equals_its_export(data):
    extract, _ = read_hospitals(data / "las-palmas/roads.osm.pbf")
    export = {h.id: h for h in read_hospitals(data / "las-palmas/hospitals.geojson")[0]}
    assert set(extract.ids) == set(export)
    for hospital in extract:
        other = export[hospital.id]
        assert (hospital.name, hospital.emergency) == (other.name, other.emergency)
        assert (hospital.area_m2 or 0) == pytest.approx(other.area_m2 or 0, rel=1e-3)


def test_manila_keeps_its_order_ids_and_areas(data):
    path = data / "manila/hospitals.geojson"
    features, (hospitals, _) = json.loads(path.read_text("utf-8"))["features"], read_hospitals(path)
    assert hospitals.ids == [item["id"] for item in features]
    areas = [item["properties"]["area_m2"] for item in features]
    assert [h.area_m2 for h in hospitals] == pytest.approx(areas, rel=0.01)

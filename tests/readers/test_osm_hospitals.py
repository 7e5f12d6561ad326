from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import osmium
import pytest

from carecast.readers.hospitals import read_hospitals
from carecast.recommend.hours import CLOSED, OPEN, UNKNOWN, Hours

HOSPITAL = {"amenity": "hospital", "name": "Northfield"}
DEPARTMENT = HOSPITAL | {"emergency": "yes"}
OFFICE = "Mo-Fr 09:00-17:00"
ENTRANCE = {"emergency": "emergency_ward_entrance"}
Node, Way, Relation = osmium.osm.mutable.Node, osmium.osm.mutable.Way, osmium.osm.mutable.Relation


@pytest.fixture
def extract(tmp_path):
    """Ways 1 and 2 are squares of about 200 m. One more hospital lies far off, and is not returned."""

    def read(nodes=(), way=None, relations=()):
        with osmium.SimpleWriter(str(tmp_path / "map.osm.pbf")) as writer:
            for number in range(8):
                east, north = [(0, 0), (2, 0), (2, 2), (0, 2)][number % 4]
                writer.add_node(
                    Node(id=number + 1, location=(8 + east / 1e3, 9 + (north + number // 4 * 3) / 1e3))
                )
            for number, (location, tags) in enumerate([((8.3, 9.3), HOSPITAL), *nodes], 10):
                writer.add_node(Node(id=number, location=location, tags=tags))
            writer.add_way(Way(id=1, nodes=[1, 2, 3, 4, 1], tags=way or {}))
            writer.add_way(Way(id=2, nodes=[5, 6, 7, 8, 5]))
            for number, (members, tags) in enumerate(relations, 1):
                writer.add_relation(Relation(id=number, members=members, tags=tags))
        return list(read_hospitals(tmp_path / "map.osm.pbf")[0])[1:]

    return read


def exported(*tag_sets):
    point = {"type": "Point", "coordinates": [8, 9]}
    features = [{"type": "Feature", "geometry": point, "properties": tags} for tags in tag_sets]
    return list(read_hospitals({"type": "FeatureCollection", "features": features})[0])


@pytest.mark.parametrize(
    ("name", "specialities", "general"),
    [
        ("Northfield", "emergency;surgery;paediatrics;gynaecology", True),
        ("Northfield", "cardiology;orthopaedics", True),
        ("Northfield", "paediatrics", False),
        ("Northfield Children's Hospital", "emergency;paediatrics;surgery", False),
    ],
)
def test_a_list_of_departments_does_not_make_a_specialist(name, specialities, general):
    (hospital,) = exported(DEPARTMENT | {"name": name, "healthcare:speciality": specialities})
    assert ("general" in hospital.services, hospital.emergency) == (general, True)


@pytest.mark.parametrize(
    ("tags", "emergency", "at_night"),
    [
        (DEPARTMENT | {"opening_hours": OFFICE, "opening_hours:emergency": "24/7"}, True, OPEN),
        (HOSPITAL | {"opening_hours": OFFICE, "emergency:opening_hours": "24/7"}, True, OPEN),
        (DEPARTMENT | {"opening_hours": "24/7", "opening_hours:emergency": "08:00-20:00"}, True, CLOSED),
        (DEPARTMENT | {"opening_hours": OFFICE}, True, UNKNOWN),
        (DEPARTMENT | {"opening_hours": "24/7"}, True, OPEN),
        (HOSPITAL | {"emergency": "no", "opening_hours": OFFICE}, False, CLOSED),
        (HOSPITAL | {"emergency": "no", "healthcare:speciality": "emergency"}, None, OPEN),
        (HOSPITAL | {"disused:emergency": "yes"}, False, OPEN),
        ({"name": "From the operator's own list", "emergency": "yes", "opening_hours": OFFICE}, True, CLOSED),
    ],
)
def test_only_its_own_hours_close_an_emergency_department(tags, emergency, at_night):
    (hospital,) = exported(tags)
    night = datetime(2025, 3, 5, 22, tzinfo=ZoneInfo("UTC"))
    hours = Hours([hospital.opening_hours], night, night.tzinfo, None)
    assert (hospital.emergency, hours.at(np.array([0]), np.array([night.timestamp()]))[0][0]) == (
        emergency,
        at_night,
    )


@pytest.mark.parametrize(
    ("tags", "kept"),
    [
        ({"healthcare": "hospital", "disused:amenity": "hospital"}, False),
        ({"healthcare": "hospital", "construction:amenity": "hospital"}, False),
        (HOSPITAL | {"demolished": "yes"}, False),
        (HOSPITAL | {"end_date": "2019-04"}, False),
        (HOSPITAL | {"end_date": "2999"}, True),
        (HOSPITAL | {"was:amenity": "clinic", "disused:healthcare": "hospital"}, True),
    ],
)
def test_lifecycle_tags(extract, tags, kept):
    assert len(extract([((8, 9), tags)])) == len(exported(tags, {"name": "Other"})) - 1 == kept


@pytest.mark.parametrize(
    ("location", "tags", "emergency"),
    [
        ((8.001, 9.001), ENTRANCE, True),
        ((8.0021, 9.001), ENTRANCE, True),
        ((8.003, 9.001), ENTRANCE, None),
        ((8.001, 9.001), {"entrance": "emergency"}, None),  # A fire exit.
    ],
)
def test_an_entrance_shows_a_department(extract, location, tags, emergency):
    assert [hospital.emergency for hospital in extract([(location, tags)], HOSPITAL)] == [emergency]


def test_a_department_outweighs_the_tags_of_its_campus(extract):
    department = ((8.001, 9.001), DEPARTMENT | {"opening_hours": "24/7"})
    (campus,) = extract([department], HOSPITAL | {"emergency": "no", "opening_hours": OFFICE})
    assert (campus.id, campus.emergency, campus.opening_hours) == ("way/1", True, "24/7")


@pytest.mark.parametrize(
    ("members", "squares"),
    [([("w", 1, ""), ("w", 2, "")], 2), ([("r", 1, "")], 1), ([("n", 1, ""), ("w", 77, "")], 0)],
)
def test_a_site_is_placed_by_its_members(extract, members, squares):
    building = ([("w", 1, "outer")], {"type": "multipolygon", "building": "yes"})
    (site,) = extract(relations=[building, (members, DEPARTMENT | {"type": "site"})])
    assert (site.id, site.lat) == ("relation/2", pytest.approx(9, abs=0.005))
    assert (site.area_m2 or 0) == pytest.approx(squares * 48_850, rel=0.01)

import json

import pytest
import shapely

from benchmarks.travel import hospitals_at
from benchmarks.workspaces import new_workspace
from carecast.settings import Region
from tests.travel_samples import STREET, at, feed_tables, write_feed, write_map


@pytest.fixture
def route(cli, tmp_path):
    city = tmp_path / "city"
    new_workspace(city, hospitals_at([at(8000, 0), at(100, 0)]), [Region(timezone="Europe/Berlin")])
    ways = [([(0, 0), (9000, 0)], STREET | {"name": "Long Road"})]
    tables = feed_tables({"A": (0, 0), "Z": (7900, 0)}, {"t": "A 12:10, Z 12:30"})
    assert "9 km" in cli("travel", "roads", write_map(tmp_path / "map.osm", ways), "-w", city).stdout
    assert (
        "2 stops" in cli("travel", "timetable", write_feed(tmp_path / "feed.zip", tables), "-w", city).stdout
    )

    def run(*more, start="48,11", to="hospital 0", **expect):
        return cli(
            "route", "-w", city, "--from", start, "--to", to, "--now", "2025-06-03T12:00", *more, **expect
        )

    return run


def test_directions_as_text_json_and_geojson(route):
    assert route().stdout.splitlines()[:2] == [
        "Hospital 0: 19 min by car, 8.0 km, arriving Tue 12:19.",
        "   1. Head east on Long Road (8.0 km).",
    ]
    answer = json.loads(route("--mode", "transit", "--json").stdout)
    assert answer["legs"][1]["depart"] == "2025-06-03T12:10:00+02:00"
    assert answer["legs"][2]["steps"][0]["text"] == "Head east on Long Road (100 m)."
    drawn = shapely.from_geojson(route("--mode", "transit", "--geojson").stdout)
    assert [line.geom_type for line in drawn.geoms] == ["LineString"] * 3


def test_a_position_far_away_and_an_unclear_hospital_are_refused(route):
    refusal = route(start="11.0123,48.0123", fails=True).stderr
    assert "swapped" in refusal
    assert "0123" not in refusal
    assert "Several hospitals match" in route(to="hosp", fails=True).stderr
    assert "No hospital matches" in route(to="zoo", fails=True).stderr


def test_finding_a_street(route, cli, tmp_path):
    assert "48.00000,11.00000" in cli("travel", "find", "long", "-w", tmp_path / "city").stdout

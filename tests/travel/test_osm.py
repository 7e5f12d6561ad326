import re

import pytest

from carecast.errors import InputError
from carecast.travel import osm as roads
from carecast.travel.osm import read_roads
from tests.travel_samples import STREET, write_map

CROSS = [([(0, 0), (50, 0), (100, 0), (200, 0)], STREET), ([(100, -80), (100, 0), (100, 70)], STREET)]


def test_ways_are_cut_at_junctions_only(tmp_path):
    streets, _ = read_roads(write_map(tmp_path / "map.osm", CROSS))
    assert sorted(streets.length_m) == pytest.approx([70, 80, 100, 100], abs=0.1)
    assert sorted(streets.degree) == [1, 1, 1, 1, 4]


def test_nodes_may_follow_their_ways(tmp_path):
    file = write_map(tmp_path / "map.osm", CROSS)
    file.write_text(re.sub(r"(<node.*</node>)(<way.*</way>)", r"\2\1", file.read_text()))
    assert len(read_roads(file)[0].length_m) == 4


def test_what_a_clipped_extract_lacks_is_reported(tmp_path):
    file = write_map(
        tmp_path / "map.osm", CROSS, restrictions=[("no_left_turn", 1, (100, 0), 9)], missing=[(0, 0)]
    )
    streets, report = read_roads(file)
    assert streets.length_m.sum() == pytest.approx(300, abs=0.1)
    assert [note.split(" ")[:2] for note in report.notes] == [["Ways", "that"], ["Turn", "restrictions"]]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.pbf", b"", "cannot be read"),
        ("a.osm.pbf", b"<html>Not found</html>", "cannot be read"),
        ("a.csv", b"lat,lon\n", "cannot be read"),
        ("a.osm", b'<osm version="0.6"><node id="1" lat="1" lon="1"/></osm>', "no streets"),
        ("a.osm", b'<osm version="0.6"><node id="x" lat="1" lon="1"/></osm>', "cannot be read"),
        ("a.osm", b'<osm version="0.6"><way id="1"><tag k="highway" v="path"/></way></osm>', "no streets"),
    ],
)
def test_a_file_without_streets_is_refused(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_roads(tmp_path / name)


def test_the_limit_of_size(tmp_path, monkeypatch):
    monkeypatch.setattr(roads, "MOST_POINTS", 5)
    with pytest.raises(InputError, match="limit is 5 points"):
        read_roads(write_map(tmp_path / "map.osm", CROSS))

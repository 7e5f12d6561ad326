import os
import subprocess
import sys

import pytest

from benchmarks.travel import hospitals_at
from benchmarks.workspaces import new_workspace
from carecast.errors import CarecastWarning, InputError
from carecast.settings import Region
from carecast.workspace.travel import open_travel, refresh_travel
from tests.travel_samples import NOON, STREET, at, feed_tables, write_feed, write_map

STRAIGHT = [([(0, 0), (9000, 0)], STREET)]
FEED = feed_tables({"A": (0, 0), "Z": (8000, 0)}, {"t": "A 12:10, Z 12:30"})


@pytest.fixture
def workspace(tmp_path):
    made = new_workspace(tmp_path / "city", hospitals_at([at(8000, 0)]), [Region(timezone="Europe/Berlin")])
    made.add_transit(write_feed(tmp_path / "feed.zip", FEED), NOON)
    made.add_roads(write_map(tmp_path / "map.osm", STRAIGHT))
    return made


def opened(workspace):
    with workspace.store.read() as session:
        return open_travel(session)


def times(travel, mode="car"):
    return travel.times(*at(0, 0), mode, NOON)


def files(workspace):
    return {file.name: file.stat().st_mtime_ns for file in (workspace.folder / "travel").iterdir()}


def test_replaying_changes_nothing(workspace, tmp_path):
    before = files(workspace)
    workspace.add_roads(tmp_path / "map.osm")
    workspace.add_transit(tmp_path / "feed.zip")
    assert files(workspace) == before
    assert len(before) == 4


def test_a_new_map_replaces_the_old_under_an_open_reader(workspace, tmp_path):
    old = opened(workspace)
    workspace.add_roads(write_map(tmp_path / "new.osm", [([(0, 0), (4000, 3000), (8000, 0)], STREET)]))
    assert [times(travel).distance_km[0] for travel in (old, opened(workspace))] == pytest.approx(
        [8, 10], abs=0.02
    )
    assert len(files(workspace)) == 4


def test_changed_hospitals_need_no_original_file(workspace, tmp_path):
    for name in ("map.osm", "feed.zip"):
        (tmp_path / name).unlink()
    with workspace.store.write() as session:
        session.save_hospitals(list(hospitals_at([at(500, 0), at(8500, 0)])))
    assert times(opened(workspace)).distance_km == pytest.approx([0.5, 8.5], abs=0.02)
    assert times(opened(workspace), "transit").travel_min == pytest.approx([6, 36], abs=0.05)
    refresh_travel(workspace.store)
    assert len(files(workspace)) == 4


def test_a_bad_file_leaves_what_was_there(workspace, tmp_path):
    before = files(workspace)
    with pytest.raises(InputError, match="right region"):
        workspace.add_roads(write_map(tmp_path / "far.osm", [([(0, 900_000), (100, 900_000)], STREET)]))
    with pytest.raises(InputError, match="zip"):
        workspace.add_transit(tmp_path / "map.osm")
    assert files(workspace) == before


def test_damaged_tables_are_computed_again_and_a_damaged_map_is_reported(workspace, tmp_path):
    for file in (workspace.folder / "travel").glob("tables-*"):
        file.write_bytes(file.read_bytes()[:100])
    assert times(opened(workspace)).basis[0] == "roads"
    (workspace.folder / "travel" / "streets.arrays").write_bytes(b"")
    with pytest.warns(CarecastWarning, match="carecast travel roads"):
        assert times(opened(workspace)).basis[0] == "straight_line"
    workspace.add_roads(tmp_path / "map.osm")
    assert times(opened(workspace)).basis[0] == "roads"


def test_a_map_of_footpaths_alone_gives_cars_estimates(workspace, tmp_path):
    told = workspace.add_roads(write_map(tmp_path / "paths.osm", [(STRAIGHT[0][0], {"highway": "path"})]))
    assert "(car)" in told[1]
    assert [times(opened(workspace), mode).basis[0] for mode in ("car", "walk")] == ["straight_line", "roads"]


@pytest.mark.parametrize(
    ("now", "said"),
    [("2026-02-01", "expired on"), ("2025-12-25", "ends on"), ("2024-01-01", "until it starts")],
)
def test_loading_a_timetable_says_when_it_is_out_of_date(workspace, tmp_path, now, said):
    assert said in workspace.add_transit(tmp_path / "feed.zip", now)[-1]


def test_a_request_by_road_loads_no_compiler(workspace):
    script = """
import sys
from carecast.times import moment
from carecast.workspace.travel import open_travel
from carecast.workspace import Workspace
with Workspace(sys.argv[1]).store.read() as session:
    travel = open_travel(session)
noon = moment("2025-06-03T12:00", session.store.zone)
print([travel.route(48, 11, 0, mode, noon).basis for mode in ("car", "walk")])
print(sorted({"numba", "scipy", "osmium", "shapely"} & set(sys.modules)))
"""
    done = subprocess.run(
        [sys.executable, "-c", script, workspace.folder], capture_output=True, text=True, check=True
    )
    assert done.stdout.splitlines() == ["['roads', 'roads']", "[]"]


def test_what_a_killed_build_left_is_removed_but_not_a_build_under_way(workspace):
    killed, running = (workspace.folder / "travel" / f".{pid}.tables-0.arrays" for pid in (1, 2))
    killed.touch()
    running.touch()
    os.utime(killed, (0, 0))
    refresh_travel(workspace.store)
    assert (killed.exists(), running.exists()) == (False, True)

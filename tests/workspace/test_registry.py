import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.travel import hospitals_at
from benchmarks.workspaces import new_workspace
from carecast.errors import InputError
from carecast.recommend.answers import Request
from carecast.recommend.ranking import rank
from carecast.settings import Region
from carecast.workspace.snapshots import load_snapshot
from carecast.workspace.travel import open_travel
from tests import travel_samples as town
from tests.logs import HOSPITALS, INSIDE, at, column, log, stay

NORTH = {"id": "north", "name": "North", "lat": "39.92", "lon": "116.4"}
AT_NORTH = (39.92, 116.4)


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone="UTC")])


def listed(workspace):
    with workspace.store.read() as session:
        return list(session.hospitals)


def add_day(workspace, day):
    hours = 24 * day
    visits = [stay(f"a{day}", hours + 3, hours + 5), stay(f"b{day}", hours + 3, hours + 5, where=AT_NORTH)]
    pings = log(*visits, days=day + 1).filter(pl.col("timestamp") >= at(hours))
    workspace.ingest("pings", pings, now=at(2400), warn=False)[0]


def test_a_new_hospital_has_no_counts_from_before_it_was_added(workspace):
    add_day(workspace, 0)
    before = workspace.export("counts")
    workspace.registry.add(NORTH)
    assert_frame_equal(workspace.export("counts"), before)
    add_day(workspace, 1)
    counts = workspace.export("counts")
    assert counts.filter(hospital_id="north")["time"].min() == at(25)
    assert column(counts, "outpatients", 26, 28, hospital="north") == pytest.approx([0, 1], abs=0.1)
    assert column(counts, "outpatients", 4, 28) == pytest.approx([1, 1], abs=0.1)


def test_a_retired_hospital_keeps_its_history_and_has_a_gap_until_it_is_back(workspace):
    add_day(workspace, 0)
    history = workspace.export("counts").filter(hospital_id="west")
    workspace.registry.set_retired(["west"], True)
    add_day(workspace, 1)
    assert_frame_equal(workspace.export("counts").filter(hospital_id="west"), history)
    workspace.registry.set_retired(["west"], False)
    add_day(workspace, 2)
    west = workspace.export("counts").filter(hospital_id="west")
    assert_frame_equal(west.filter(pl.col("time") <= at(48)), history)
    assert column(west, "outpatients", 52) == pytest.approx([1], abs=0.1)


def test_a_successor_takes_over_the_campus_and_the_name(workspace):
    add_day(workspace, 0)
    workspace.registry.set_retired(["west"], True)
    workspace.registry.add({"id": "new", "name": "West", "lat": str(INSIDE[0]), "lon": str(INSIDE[1])})
    add_day(workspace, 1)
    counts = workspace.export("counts")
    assert column(counts, "outpatients", 28, hospital="new") == pytest.approx([1], abs=0.1)
    assert column(counts, "outpatients", 4) == pytest.approx([1], abs=0.1)
    reading = pl.DataFrame({"hospital_id": "West", "time": [at(30)], "value": 7})
    workspace.ingest("series", reading, now=at(31), metric="present", warn=False)
    assert workspace.export("series").filter(metric="present")["hospital_id"].to_list() == ["new"]


@pytest.mark.parametrize("emergency", ["yes", ""])
@pytest.mark.parametrize("need", [None, "emergency", "children"])
def test_a_retired_hospital_is_in_no_answer(workspace, need, emergency):
    def answer():
        return repr(
            rank(load_snapshot(workspace.store, at(0)), Request(lat=INSIDE[0], lon=INSIDE[1], need=need))
        )

    for hospital in HOSPITALS.ids:
        workspace.registry.edit(hospital, {"emergency": emergency, "services": "general;children"})
    assert "'west'" in answer()
    workspace.registry.set_retired(["west"], True)
    assert "'west'" not in answer() and "'east'" in answer()
    with pytest.raises(InputError, match="retired"):
        load_snapshot(workspace.store, at(0)).travel.route(*INSIDE, 0, "car", at(0))


def test_routes_follow_a_new_and_a_moved_hospital(tmp_path):
    def place(east_m):
        return dict(zip(("lat", "lon"), map(str, town.at(east_m, 0)), strict=True))

    def opened(kept=None):
        with workspace.store.read() as session:
            return open_travel(session, kept)

    workspace = new_workspace(
        tmp_path / "w", hospitals_at([town.at(8000, 0)]), [Region(timezone="Europe/Berlin")]
    )
    feed = town.feed_tables({"A": (0, 0), "Z": (8000, 0)}, {"t": "A 12:10, Z 12:30"})
    workspace.add_transit(town.write_feed(tmp_path / "feed.zip", feed), town.NOON)
    workspace.add_roads(town.write_map(tmp_path / "map.osm", [([(0, 0), (9000, 0)], town.STREET)]))
    old = opened()
    assert opened(old) is old
    workspace.registry.add({"name": "Near", **place(500)})
    workspace.registry.edit(old.hospitals.ids[0], place(8500))
    tables = set((workspace.folder / "travel").iterdir())
    travel = opened(old)
    assert set((workspace.folder / "travel").iterdir()) == tables and len(tables) == 4
    assert travel.times(*town.at(0, 0), "car", town.NOON).distance_km == pytest.approx([8.5, 0.5], abs=0.02)
    assert travel.times(*town.at(0, 0), "transit", town.NOON).travel_min == pytest.approx([36, 6], abs=0.05)
    workspace.add_roads(town.write_map(tmp_path / "new.osm", [([(0, 0), (9500, 0)], town.STREET)]))
    assert opened(travel) is not travel


@pytest.mark.parametrize("ending", ["csv", "xlsx", "parquet"])
def test_the_list_syncs_back_unchanged(workspace, cli, tmp_path, ending):
    cli(
        "hospitals",
        "add",
        "name==North",
        "lat=39.92",
        "lon=116.4",
        "phone=+86 10 (urgent)",
        "-w",
        workspace.folder,
    )
    cli("hospitals", "list", "-o", tmp_path / f"all.{ending}", "-w", workspace.folder)
    assert (
        "Nothing changed"
        in cli("hospitals", "sync", tmp_path / f"all.{ending}", "-w", workspace.folder).stdout
    )


def test_sync_keeps_positions_and_what_the_file_leaves_out(workspace, cli, tmp_path):
    def sync(*more):
        return cli("hospitals", "sync", file, "-w", workspace.folder, *more).stdout

    workspace.registry.edit("east", {"phone": "120", "capacity": "9"})
    before, file = listed(workspace), tmp_path / "edited.csv"
    file.write_text("id,name,lat,lon,capacity\nnorth,North,39.92,116.4,5\neast,Orient,39.901,116.411,\n")
    assert "Added north" in sync("--dry-run") and listed(workspace) == before
    assert "kept: west" in sync()
    west, east, north = listed(workspace)
    assert west == before[0] and north.capacity == 5
    assert (east.name, east.capacity, east.phone, east.outline) == ("Orient", None, "120", before[1].outline)
    assert "Retired west" in sync("--retire-missing")
    assert "retired" in cli("hospitals", "list", "-w", workspace.folder).stdout
    file.write_text("name,lat,lon\nRenamed,39.92,116.4\n")
    assert 'id "north"' in cli("hospitals", "sync", file, "-w", workspace.folder, fails=True).stderr


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("add id=west name=Other lat=39.9 lon=116.3", "taken"),
        ("add name=Other lat=45", "needs"),
        ("add name=Other lat=39.9 lon=-116.3", "signs"),
        ("edit west capacity=lots", "cannot be read"),
        ("edit west opening_hours=mornings", "cannot be read"),
        ("edit west beds=3", "fields are"),
        ("edit west capacity", "FIELD=VALUE"),
        ("edit west id=other", "history"),
        ("edit west lat=39.95", "outside its outline"),
        ("retire nowhere", "No hospital"),
        ("retire west east", "no hospital to offer"),
    ],
)
def test_a_mistake_is_refused_and_changes_nothing(workspace, cli, command, cause):
    assert cause in cli("hospitals", *command.split(), "-w", workspace.folder, fails=True).stderr
    assert listed(workspace) == list(HOSPITALS)

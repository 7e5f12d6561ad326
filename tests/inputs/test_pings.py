import gzip
import sqlite3
from contextlib import closing
from datetime import datetime
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.workspaces import everything, new_workspace
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from carecast.tabular.datum import from_wgs84
from tests.logs import HOSPITALS, at, column, log, stay

ZONE = "America/Toronto"
NOW = at(24 * 100)


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone=ZONE)])


@pytest.fixture(scope="module")
def pings():
    scenario = Scenario(days=3, ping_gap_min=25, phone_share=0.25)
    return simulate_city(HOSPITALS, datetime(2025, 3, 29, tzinfo=ZoneInfo(ZONE)), scenario).pings


def add(workspace, frame):
    return workspace.ingest("pings", frame, now=NOW, warn=False)[0]


def dump(workspace):
    with closing(sqlite3.connect(workspace.folder / "carecast.db")) as connection:
        return sorted(line for line in connection.iterdump() if 'INTO "ingests"' not in line)


def test_a_day_that_arrives_after_the_next_one_is_counted_in_full(workspace):
    whole = log(stay("a", 3, 5), stay("b", 23, 26), days=2)
    add(workspace, whole.filter(pl.col("timestamp") >= at(24)))
    add(workspace, whole.filter(pl.col("timestamp") < at(24)))
    counts = workspace.export("counts")
    assert column(counts, "outpatients", 4, 24, 25) == [1, 1, 1]
    assert column(counts, "outpatients_live", 4) == [pytest.approx(1, abs=0.1)]


def test_a_log_may_be_cut_between_two_pings_on_a_mark(workspace):
    whole = log(stay("a", 3, 5), stay("b", 3.55, 4, 9)).sort("timestamp", "uid")
    cut = whole["timestamp"].search_sorted(at(4)) + 1
    add(workspace, whole[:cut])
    add(workspace, whole[cut:])
    assert_frame_equal(workspace.export("counts"), carecast.count_outpatients(whole, HOSPITALS, ZONE))


def test_a_datum_that_was_needed_before_is_remembered_or_asked_for_again(workspace, tmp_path):
    for name, frame in (("first", log(stay("a", 3, 5))), ("second", log(stay("a", 7, 7.1)))):
        (tmp_path / f"{name}.csv").write_bytes(shifted("gcj02")(frame))
    workspace.ingest("pings", tmp_path / "first.csv", now=NOW, warn=False, datum="gcj02")[0]
    with pytest.raises(carecast.InputError, match='datum="gcj02"'):
        workspace.ingest("pings", tmp_path / "second.csv", now=NOW, warn=False, datum="wgs84")
    (done,) = workspace.ingest("pings", tmp_path / "second.csv", now=NOW, warn=False)
    assert 'Read with remembered options: datum="gcj02".' in done.report.notes


def test_a_replay_and_pings_past_the_window_change_nothing(workspace):
    first = log(stay("a", 3, 5), days=6)
    add(workspace, first)
    stored = dump(workspace)
    add(workspace, first)
    report = add(workspace, stay("b", 10, 11)).report
    assert dump(workspace) == stored
    assert [rows for reason, rows in report.rejected.items() if "older" in reason] == [13]


def test_a_ping_from_the_future_does_not_close_the_window(workspace):
    frame = log(stay("a", 3, 5), stay("fast clock", 24 * 5, 24 * 5))
    assert (
        workspace.ingest("pings", frame, now=at(24), warn=False)[0].report.rejected["a time in the future"]
        == 1
    )
    add(workspace, stay("b", 10, 12))
    assert column(workspace.export("counts"), "outpatients", 11) == [pytest.approx(1, abs=0.1)]


def test_only_keyed_hashes_are_kept_and_they_expire(workspace, tmp_path):
    def devices(place):
        frames = [rows for name, rows in everything(place).items() if name.startswith("pings/")]
        assert not {"lat", "lon", "uid"} & {name for frame in frames for name in frame.columns}
        return {device for frame in frames for device in frame.get_column("device", default=[])}

    def stored():
        return b"".join(path.read_bytes() for path in workspace.folder.rglob("*") if path.is_file())

    other = new_workspace(tmp_path / "other", HOSPITALS, [Region(timezone=ZONE)])
    for place in (workspace, other):
        add(place, log(stay("secret-device", 3, 5)))
    (hashed,) = devices(workspace)
    assert devices(other) != {hashed}
    assert b"secret-device" not in stored() and hashed.to_bytes(8, "little") in stored()
    add(workspace, stay("later", 24 * 20, 24 * 20 + 1))
    assert hashed not in devices(workspace)
    assert hashed.to_bytes(8, "little") not in stored()


def shifted(datum):
    def shift(frame):
        lat, lon = from_wgs84(frame["lat"].to_numpy(), frame["lon"].to_numpy(), datum)
        return frame.with_columns(lat=lat, lon=lon).write_csv().encode()

    return shift


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shifted("gcj02"), 'datum="gcj02"'),
        (shifted("bd09"), 'datum="bd09"'),
        (lambda frame: frame.rename({"lat": "lon", "lon": "lat"}).write_csv().encode(), "swapped"),
        (lambda frame: frame.with_columns(pl.col("lat") + 3).write_csv().encode(), "same city"),
        (lambda frame: b"", "empty"),
        (lambda frame: gzip.compress(frame.write_csv().encode())[:-900], "cut short|truncated"),
    ],
)
def test_a_bad_file_names_its_cause_and_leaves_the_workspace_unchanged(
    workspace, pings, tmp_path, spoil, cause
):
    stored, bad = dump(workspace), tmp_path / "bad.csv"
    bad.write_bytes(spoil(pings[:5000]))
    with pytest.raises(carecast.InputError, match=cause):
        add(workspace, bad)
    assert dump(workspace) == stored


def test_a_datum_that_is_named_gives_the_right_counts(pings, tmp_path):
    (tmp_path / "gcj.csv").write_bytes(shifted("gcj02")(pings[:5000]))
    counts = carecast.count_outpatients(tmp_path / "gcj.csv", HOSPITALS, ZONE, datum="gcj02")
    assert_frame_equal(counts, carecast.count_outpatients(pings[:5000], HOSPITALS, ZONE), abs_tol=0.05)

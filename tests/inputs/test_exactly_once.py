"""Replayed, renamed and overlapping series and visits. Pings are in test_pings.py."""

from itertools import pairwise

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.workspaces import new_workspace
from carecast.inputs.visits.tables import VISITS
from carecast.settings import Region
from tests.logs import HOSPITALS, at

TIME = pl.Datetime("us", "UTC")


def made(folder):
    return new_workspace(folder, HOSPITALS, [Region(timezone="UTC")])


@pytest.fixture
def workspace(tmp_path):
    return made(tmp_path / "w")


def readings(first_h, values):
    return pl.DataFrame(
        {"hospital_id": "west", "time": [at(first_h + n) for n in range(len(values))], "value": values}
    )


def add(workspace, frame, metric="present"):
    return workspace.ingest("series", frame, now=at(2400), metric=metric, warn=False)[0]


def values(workspace):
    return workspace.export("series")["value"].to_list()


@settings(max_examples=5)
@given(st.data())
def test_no_copy_of_an_earlier_file_or_of_a_part_of_it_changes_a_series(tmp_path_factory, data):
    workspace, files = made(tmp_path_factory.mktemp("w")), []
    for _ in range(4):
        files.append(
            readings(
                data.draw(st.integers(0, 3)), data.draw(st.lists(st.integers(0, 2), min_size=1, max_size=4))
            )
        )
        add(workspace, files[-1])
        stored, version = values(workspace), workspace.version()
        for old in files:
            add(workspace, old[data.draw(st.integers(0, len(old) - 1)) :])
            add(workspace, old)
        assert (values(workspace), workspace.version()) == (stored, version)


def test_a_correction_stands_until_a_newer_file_or_the_operator_takes_it_back(workspace, cli, tmp_path):
    readings(0, [5, 6, 7]).write_csv(tmp_path / "old.csv")
    add(workspace, tmp_path / "old.csv")
    assert add(workspace, readings(1, [60])).updated == 1
    replay = ("ingest", "series", tmp_path / "old.csv", "--metric", "present", "-w", workspace.folder)
    assert "since corrected" in cli(*replay).stdout
    assert values(workspace) == [5, 60, 7]
    cli(*replay, "--overwrite")
    assert values(workspace) == [5, 6, 7]
    add(workspace, readings(1, [60, 7, 8]))
    assert values(workspace) == [5, 60, 7, 8]


def test_a_list_of_arrivals_that_starts_within_an_hour_does_not_lower_that_hour(workspace):
    arrivals = pl.DataFrame({"hospital_id": "west", "arrived_at": [at(n / 4) for n in range(12)]})
    for part in (arrivals[:9], arrivals[6:], arrivals[:6]):
        add(workspace, part, "arrivals")
    assert values(workspace) == [4, 4, 4]


@pytest.mark.parametrize("seed", range(3))
def test_a_list_of_arrivals_cut_anywhere_gives_the_counts_of_the_whole(tmp_path, seed):
    rng = np.random.default_rng(seed)
    workspace = new_workspace(tmp_path, HOSPITALS, [Region(timezone="Asia/Kolkata")])
    times = [at(second / 3600) for second in np.sort(rng.choice(4 * 3600, 120, replace=False))]
    arrivals = pl.DataFrame({"hospital_id": rng.choice(["West", "East"], 120), "arrived_at": times})
    cuts = [0, *np.sort(rng.choice(range(1, 120), 6, replace=False)), 120]
    parts = [arrivals[max(start - rng.choice([0, 9]), 0) : end] for start, end in pairwise(cuts)]
    for part in [*rng.permutation(7), *range(7)]:
        add(workspace, parts[part], "arrivals")
    hour = pl.col("arrived_at").dt.convert_time_zone("Asia/Kolkata").dt.truncate("1h")
    whole = arrivals.group_by(pl.col("hospital_id").str.to_lowercase(), hour).len()
    stored = workspace.export("series").filter(pl.col("value") > 0).drop("metric")
    assert sorted(stored.rows()) == sorted(whole.rows())


@pytest.mark.parametrize("again", ["reordered", "after a hospital was added", "in parts"])
def test_an_old_export_of_visits_does_not_undo_a_correction(workspace, again):
    def visits():
        with workspace.store.read() as session:
            return session.table(VISITS).read().drop("as_of").sort("time").filter(hospital_id="west")

    old = pl.DataFrame(
        {
            "visit_id": list("abcde"),
            "hospital_id": ["north", *["west"] * 4],
            "arrived_at": [at(n) for n in range(5)],
            "started_at": [at(n + 0.5) for n in range(5)],
        }
    )
    workspace.ingest("visits", old, warn=False)
    workspace.ingest("visits", old[2].with_columns(started_at=at(2.25)), warn=False)
    corrected = visits()
    assert at(2.25) in corrected["started_at"].to_list()
    if again == "after a hospital was added":
        workspace.registry.add({"name": "North", "lat": "39.92", "lon": "116.4"})
    for part in (old[1:], old[2], old[2:4]) if again == "in parts" else [old.reverse()]:
        workspace.ingest("visits", part, warn=False)
        assert visits().equals(corrected)
    newer = old.with_columns(ended_at=at(9))
    workspace.ingest("visits", newer, warn=False)
    assert visits()["started_at"].to_list() == old["started_at"][1:].to_list()


@settings(max_examples=5)
@given(st.data())
def test_no_part_of_an_earlier_export_changes_the_visits(tmp_path_factory, data):
    def visits():
        with workspace.store.read() as session:
            return session.table(VISITS).read().sort("visit_id")

    workspace, exports = made(tmp_path_factory.mktemp("w")), []
    for _ in range(3):
        waits = data.draw(st.dictionaries(st.integers(0, 2), st.sampled_from([None, 1, 2]), min_size=1))
        rows = [(f"v{n}", "west", at(n), wait and at(n + wait / 4)) for n, wait in waits.items()]
        schema = {"visit_id": str, "hospital_id": str} | dict.fromkeys(["arrived_at", "started_at"], TIME)
        exports.append(pl.DataFrame(rows, schema, orient="row"))
        workspace.ingest("visits", exports[-1], warn=False)
        stored = visits()
        for old in exports:
            workspace.ingest("visits", old[data.draw(st.integers(0, len(old) - 1))], warn=False)
        assert visits().equals(stored)


def test_daily_exports_take_their_date_order_from_each_other(workspace, tmp_path):
    for day in ("03", "13"):
        (tmp_path / f"{day}.csv").write_text(
            f"hospital_id,arrived_at,started_at\nwest,{day}/04/2025 10:00,{day}/04/2025 10:10\n"
        )
    workspace.ingest("visits", sorted(tmp_path.glob("*.csv")), warn=False)
    with workspace.store.read() as session:
        assert session.table(VISITS).read()["time"].dt.month().to_list() == [4, 4]


def test_a_log_with_no_hospital_column_is_of_the_hospital_that_is_named(workspace, cli, tmp_path):
    (tmp_path / "a.csv").write_text("arrived_at,started_at\n2025-03-03T10:00,2025-03-03T10:10\n")
    command = ("ingest", "visits", tmp_path / "a.csv", "-w", workspace.folder, "--hospital")
    assert "registered id" in cli(*command, "north", fails=True).stderr
    told = [cli(*command, hospital).stdout[:5] for hospital in ("east", "west", "east")]
    assert told == ["1 new", "1 new", "0 new"]

from itertools import count

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks.workspaces import new_workspace
from carecast.errors import InputError
from carecast.settings import Region
from tests.logs import HOSPITALS, at
from tests.store.workspaces import add_pings, day_of_pings

_names = count()
files = st.dictionaries(
    st.tuples(st.sampled_from(["west", "east"]), st.integers(0, 3)), st.sampled_from([1.0, 2.0]), min_size=1
)


def made(folder):
    return new_workspace(folder / str(next(_names)), HOSPITALS, [Region(timezone="UTC")])


def add(workspace, readings):
    rows = [(id_, at(hour), value) for (id_, hour), value in readings.items()]
    frame = pl.DataFrame(rows, ["hospital_id", "time", "value"], orient="row")
    workspace.ingest("series", frame, metric="present", overwrite=True, warn=False)


@settings(max_examples=25)
@given(st.lists(files | st.integers(0, 9), min_size=3, max_size=8))
def test_any_undo_leaves_the_readings_of_the_other_ingests(tmp_path_factory, steps):
    """A number undoes one of the ingests that stand. The reference is the last value that those gave."""
    workspace, standing, ids = made(tmp_path_factory.getbasetemp() / "undo"), {}, count(1)
    for step in steps:
        if isinstance(step, dict):
            add(workspace, step)
            standing[next(ids)] = step
        elif standing:
            del standing[workspace.undo(list(standing)[step % len(standing)])[0]]
    expected = {(id_, at(hour)): value for each in standing.values() for (id_, hour), value in each.items()}
    assert {(id_, time): value for id_, time, value, _ in workspace.export("series").rows()} == expected


def test_a_wrong_metric_is_no_longer_remembered(tmp_path, cli):
    workspace, file = made(tmp_path), tmp_path / "feed.csv"
    file.write_text("site,when,n\nwest,2025-03-03 10:00,10\n")
    mapping = ["--column", "value=n", "--column", "time=when", "-w", workspace.folder]
    for metric in ("present", "wait_min"):
        cli("ingest", "series", file, "--metric", metric, *mapping)
    assert "Undid ingest 2: removed 1 row" in cli("undo", "last", "-w", workspace.folder).stdout
    file.write_text("site,when,n\nwest,2025-03-03 11:00,12\n")
    cli("ingest", "series", file, "-w", workspace.folder)
    assert workspace.export("series").select("metric", "value").rows() == [("present", 10), ("present", 12)]


def test_what_cannot_be_undone_says_why_and_changes_nothing(tmp_path):
    workspace = made(tmp_path)
    with pytest.raises(InputError, match="No ingest is left"):
        workspace.undo()
    add(workspace, {("west", 0): 1.0})
    workspace.undo(1)
    add_pings(workspace, day_of_pings(0, ["a"]))
    for which, cause in (
        (1, "undone already"),
        ("last", "cannot be taken out"),
        (9, "no ingest"),
        ("x", "no ingest"),
    ):
        with pytest.raises(InputError, match=cause):
            workspace.undo(which)
    assert workspace.ingests()["undone_at"].is_null().to_list() == [False, True]

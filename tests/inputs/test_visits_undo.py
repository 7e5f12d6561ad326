import shutil
from datetime import timedelta
from itertools import count
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, as_visits, walk_in_log
from benchmarks.workspaces import everything, new_workspace, refresh_waits
from carecast.hospitals import Hospital, Hospitals
from carecast.inputs.declaration import Undone
from carecast.products.waits.expected import expected_waits
from carecast.settings import Region
from carecast.times import to_ms
from carecast.visits.log import known_at
from carecast.workspace import Workspace
from tests.formats import make

ARRIVED, NUMBER = pl.col("arrived_at"), pl.int_range(pl.len())
HOSPITALS = Hospitals(Hospital(id=name, name=name, lat=1, lon=1) for name in "AB")


@pytest.fixture
def fill(tmp_path):
    names = count()

    def ingest(*exports):
        workspace = new_workspace(tmp_path / str(next(names)), HOSPITALS, [Region(timezone="Europe/Paris")])
        for export in exports:
            workspace.ingest("visits", export, warn=False)
        return workspace

    return ingest


def assert_same(found, expected):
    for table in ("visits", "readings"):
        tables = (each.export(table).drop("visit_id", strict=False) for each in (found, expected))
        assert_frame_equal(*tables, check_row_order=False)


def hour(number):
    return FIRST_DAY + timedelta(hours=int(number))


def troubled_exports(rng, ids):
    """Rolling exports, with one in the wrong zone, corrections, and repeats."""
    visits = pl.concat(walk_in_log(3, rng.integers(99), 2, 90, hospital=name) for name in "AB")
    number = {"unique": NUMBER, "daily": NUMBER.over("hospital_id", ARRIVED.dt.date()), "none": pl.lit(None)}
    visits = visits.with_columns(visit_id=number[ids].cast(pl.String))
    rolling = [
        known_at(visits, to_ms(hour(end))).filter(hour(end - 40) < ARRIVED) for end in (30, 45, 60, 80)
    ]
    late = pl.col("started_at", "ended_at") + timedelta(minutes=3)
    exports = [
        *rolling,
        rolling[rng.integers(4)].with_columns(pl.col(pl.Datetime) + timedelta(hours=5)),
        visits.sample(4, seed=int(rng.integers(99))).with_columns(late),
        rolling[rng.integers(4)].filter(hospital_id="B"),
    ]
    return [exports[at] for at in rng.permutation([*range(7), rng.integers(7)])]


@pytest.mark.parametrize(("seed", "ids"), [(0, "unique"), (1, "daily"), (7, "none")])
def test_undoing_any_ingests_is_as_if_they_had_never_happened(fill, seed, ids):
    rng = np.random.default_rng(seed)
    exports = troubled_exports(rng, ids)
    workspace, undone = fill(*exports), rng.choice(len(exports), 3, replace=False).tolist()
    for at in undone:
        workspace.undo(at + 1)
    fresh = fill(*(export for at, export in enumerate(exports) if at not in undone))
    assert_same(workspace, fresh)
    for each in (workspace, fresh):
        for at in undone[:2]:
            each.ingest("visits", exports[at], warn=False)
    assert_same(workspace, fresh)


def test_an_undo_says_what_it_did_and_the_last_leaves_no_row(tmp_path, new_url):
    first = as_visits(visit_id=[1, 2], arrived_at=[0.0, 5.0], started_at=[10.0, 20.0])
    second = as_visits(visit_id=[1, 2, 3], arrived_at=[0.0, 5.0, 30.0], started_at=[10.0, 25.0, 40.0])
    workspace = Workspace.create(tmp_path / "city", HOSPITALS, "Europe/Paris", database=new_url())
    for export in (first, second, first):
        workspace.ingest("visits", export, warn=False)
    assert workspace.undo(2)[1] == Undone(removed=1, restored=1, kept=1)
    assert workspace.undo(1)[1] == Undone(kept=2)
    assert workspace.undo()[1] == Undone(removed=2)
    held = everything(workspace)
    assert not any(
        held[name].height for name in ("visits", "overruled_visits", "visit_versions", "visit_exports")
    )


def test_undo_never_revives_someone_who_was_forgotten(fill):
    first = as_visits(visit_id=[1, 2], arrived_at=[0.0, 5.0], started_at=[10.0, 20.0])
    workspace = fill(first, first.with_columns(pl.col("started_at") + timedelta(minutes=1)))
    workspace.forget("visit", "1", "A")
    assert everything(workspace)["visit_versions"]["arrived_at"].dt.minute().to_list() == [5, 5]
    workspace.undo(2)
    assert workspace.export("visits")["started_at"].dt.minute().to_list() == [20]
    workspace.undo(1)
    workspace.ingest("visits", first, warn=False)
    assert workspace.export("visits")["started_at"].dt.minute().to_list() == [20]


def test_forgetting_a_reused_number_does_not_bar_tomorrows_patient(fill):
    arrived = np.arange(3) * 1450.0 + 600
    visits = as_visits(visit_id=[7] * 3, arrived_at=arrived, started_at=arrived + np.array([5, 9, 7]))
    workspace = fill(visits[:2])
    workspace.forget("visit", "7", "A")
    workspace.ingest("visits", visits, warn=False)
    assert workspace.export("visits")["arrived_at"].dt.replace_time_zone(None).to_list() == [
        visits["arrived_at"][2]
    ]


def test_a_model_that_learned_from_an_undone_ingest_is_not_used(fill):
    visits = known_at(walk_in_log(3, 0), to_ms(hour(60)))
    workspace = fill(visits, visits.with_columns(started_at=pl.col("started_at") + timedelta(minutes=5)))
    now = hour(60.5).replace(tzinfo=workspace.zone)

    def models():
        with workspace.store.read() as session:
            return set(expected_waits(session, now)["model"])

    refresh_waits(workspace, now)
    assert models() != {"recent"}
    workspace.undo()
    assert models() == {"recent"}
    assert "Trained" in refresh_waits(workspace, now).notes[0]


def test_visits_that_release_0_1_0_stored_come_back(tmp_path):
    shutil.unpack_archive(Path(make.__file__).parent / "v1" / "workspace.zip", tmp_path)
    workspace = Workspace(tmp_path)
    before = workspace.export("visits")
    wrong = make.visits(make.DAYS + 1).with_columns(pl.col("started_at") + timedelta(minutes=2))
    (ingested,) = workspace.ingest("visits", wrong, warn=False)
    assert workspace.undo()[1] == Undone(removed=ingested.added, restored=before.height)
    assert_frame_equal(workspace.export("visits"), before)

"""What each released format version wrote must still open. When this fails, write a migration: the samples stay."""

import json
import shutil
from datetime import timedelta
from pathlib import Path

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from carecast.api.models import _CLASSES
from carecast.series.history import history
from carecast.workspace import Workspace
from tests.formats import make
from tests.formats.make import DAYS, NOW
from tests.logs import column
from tests.store.workspaces import add_pings

VERSIONS = sorted(Path(__file__).parent.glob("v*"), key=lambda folder: int(folder.name[1:]))

each_version = pytest.mark.parametrize("samples", VERSIONS, ids=lambda folder: folder.name)


def expected(samples, name):
    return json.loads((samples / "expected.json").read_text())[name]


@pytest.fixture
def workspace(samples, tmp_path):
    shutil.unpack_archive(samples / "workspace.zip", tmp_path)
    return Workspace(tmp_path)


def test_the_newest_samples_have_every_kind_of_model():
    assert {path.stem for path in VERSIONS[-1].glob("*.model")} == set(_CLASSES)


@pytest.mark.parametrize(
    "path",
    [path for samples in VERSIONS for path in sorted(samples.glob("*.model"))],
    ids=lambda path: path.stem,
)
def test_a_model_gives_the_same_answers(path):
    assert make.answers(path.stem, carecast.load_model(path)) == pytest.approx(
        expected(path.parent, path.stem), rel=1e-4
    )


@each_version
def test_a_workspace_holds_what_it_held(samples, workspace):
    for name in make.EXPORTS:
        then = pl.read_parquet(samples / f"{name}.parquet")
        assert then.height
        assert_frame_equal(workspace.export(name).select(then.columns), then, check_row_order=False)
    assert make.travel_min(workspace) == pytest.approx(expected(samples, "travel"), abs=0.1)
    assert workspace.keys.find(expected(samples, "access key"))


@each_version
def test_a_workspace_goes_on_from_where_it_was(cli, samples, workspace):
    tomorrow = NOW + timedelta(days=1)
    assert (
        "West"
        in cli(
            "recommend", "--from", "39.905,116.39", "--now", NOW.isoformat(), "-w", workspace.folder
        ).stdout
    )

    add_pings(workspace, make.pings(DAYS))
    counted = column(workspace.export("counts"), "outpatients", 24 * DAYS - 14, 24 * DAYS + 10)
    assert counted == pytest.approx([3, 3], abs=0.4), "the nurse is remembered, and the earlier days stand"

    (visits,) = workspace.ingest("visits", make.visits(DAYS + 1), warn=False)
    assert (visits.unchanged, visits.updated) == (make.visits(DAYS).height, 0), "the ids are recognised"
    workspace.ingest("series", make.series(DAYS + 1), now=tomorrow, warn=False)  # Its mapping is remembered.

    updated = workspace.update(tomorrow)
    assert not updated.failures and updated.made["forecasts"]["present"] == 2
    assert updated.made["waits"] == 1 and not updated.notes, "the stored model is used"


@each_version
def test_a_backup_can_be_restored(samples, tmp_path):
    Workspace.restore(samples / "backup.zip", tmp_path)
    with Workspace(tmp_path).store.read() as session:
        assert history(session, "present", NOW)["value"].to_list() == make.series(DAYS)["people"].to_list()

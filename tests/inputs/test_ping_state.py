"""What counting remembers, when its folder, its workspace or its rules change."""

import shutil
from datetime import date

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.workspaces import new_workspace
from carecast.crowd.rules import CountingRules
from carecast.inputs.pings import expire_idle_devices
from carecast.inputs.pings.watched import warmed_up
from carecast.settings import Region
from carecast.store.manifest import Storage
from tests.logs import HOSPITALS, at, column, log, stay
from tests.store.workspaces import add_pings, day_of_pings


def started(folder, *sections, pings=None):
    workspace = new_workspace(folder, HOSPITALS, [Region(timezone="UTC"), CountingRules(), *sections])
    add_pings(workspace, day_of_pings(0, ["a"]) if pings is None else pings)
    return workspace


def edited(workspace, old, new):
    settings = workspace.settings_file.read_text()
    assert old in settings
    workspace.settings_file.write_text(settings.replace(old, new))
    return carecast.Workspace(workspace.folder)


def expire_everyone(workspace):
    assert [expire_idle_devices(workspace.store, date(2025, month, 1)) for month in (4, 5)] == [False, True]


def test_the_warm_up_begins_again_after_every_hash_has_expired(tmp_path):
    expire_everyone(workspace := started(tmp_path))
    add_pings(workspace, day_of_pings(30, ["nurse"]))
    with workspace.store.read() as session:
        assert warmed_up(session, workspace.export("counts", since=at(24 * 30)), at(24 * 31)).is_empty()


def test_rules_that_look_further_back_leave_old_counts_alone(tmp_path):
    workspace = started(tmp_path, pings=pl.concat(day_of_pings(day, [f"p{day}"]) for day in range(20)))
    before = workspace.export("counts").filter(pl.col("time") < at(24 * 19))
    workspace = edited(workspace, "window_days = 7", "window_days = 21")
    for day in (20, 21):
        add_pings(workspace, day_of_pings(day, []))
    assert_frame_equal(workspace.export("counts").filter(pl.col("time") < at(24 * 19)), before)


def test_a_stay_that_was_too_short_to_count_takes_nobody_with_it_when_unmasked(tmp_path):
    courier = [stay("courier", 24 * day + 8.9, 24 * day + 9.15) for day in range(4)]
    pings = log(stay("patient", 8, 11), *courier, days=4)
    workspace = started(tmp_path, pings=pings.filter(pl.col("timestamp") < at(72)))
    workspace = edited(workspace, "min_stay_min = 20.0", "min_stay_min = 10.0")
    add_pings(workspace, pings.filter(pl.col("timestamp") >= at(72)))
    assert column(workspace.export("counts"), "outpatients", 9) == [1]


def test_a_restore_mends_damaged_shards(tmp_path):
    (workspace := started(tmp_path / "w")).backup(tmp_path / "backup.zip")
    for path in (workspace.folder / "ping-shards").iterdir():
        path.write_bytes(b"")
    workspace = carecast.Workspace.restore(tmp_path / "backup.zip", workspace.folder, replace=True)
    assert workspace.forget("device", "a") == (1, True)


@pytest.mark.parametrize("then", ["restore", "expire", "move"])
def test_a_folder_that_the_shards_left_is_emptied_even_after_a_kill(tmp_path, monkeypatch, then):
    workspace = started(tmp_path / "w", Storage(ping_shards=str(tmp_path / "disk-1")))
    workspace = edited(workspace, "disk-1", "disk-2")
    workspace.backup(tmp_path / "backup.zip")
    with monkeypatch.context() as killed:
        killed.setattr(workspace.store, "erase_blocks", lambda _: True)
        add_pings(workspace, day_of_pings(1, ["a"]))
    if then == "restore":
        restored = carecast.Workspace.restore(tmp_path / "backup.zip", workspace.folder, replace=True)
        add_pings(edited(restored, "disk-2", "disk-3"), day_of_pings(2, ["a"]))
    elif then == "expire":
        expire_everyone(workspace)
    else:
        add_pings(edited(workspace, "disk-2", "disk-3"), day_of_pings(2, ["a"]))
    assert not list(tmp_path.glob("disk-[12]/*.arrow"))


def test_a_moved_workspace_says_that_it_cannot_delete_its_hashes(tmp_path):
    started(tmp_path / "w", Storage(ping_shards=str(tmp_path / "disk")))
    moved = carecast.Workspace((tmp_path / "w").rename(tmp_path / "moved"))
    assert any("could not be deleted" in note for note in moved.update(at(24)).notes)


@pytest.mark.parametrize("by", ["link", "setting"])
def test_no_workspace_deletes_the_shards_in_anothers_own_folder(tmp_path, by):
    own = (workspace := started(tmp_path / "w")).folder / "ping-shards"
    if by == "link":
        own.symlink_to(own.rename(tmp_path / "disk"))
        add_pings(workspace, day_of_pings(1, ["a"]))
        other = carecast.Workspace(shutil.copytree(workspace.folder, tmp_path / "copy", symlinks=True))
    else:
        sections = [Region(timezone="UTC"), Storage(ping_shards=str(own))]
        other = new_workspace(tmp_path / "other", HOSPITALS, sections)
    with pytest.raises(carecast.CarecastError, match="another workspace"):
        add_pings(other, day_of_pings(2, ["a"]))
    assert workspace.forget("device", "a") == (1, True)

import subprocess
import sys
import threading
import time
import zipfile
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from carecast.errors import InputError
from carecast.scratch import scratch_folder
from carecast.series.tables import COUNTS
from carecast.simulate.streets import write_streets
from carecast.store.blocks import Folder
from carecast.workspace import Workspace
from carecast.workspace.travel import open_travel
from tests.databases import PASSWORD
from tests.logs import HOSPITALS, START
from tests.store.workspaces import add_pings, day_of_pings, make, readings, rows

DEVICES = [f"device-{number}" for number in range(5)]


def counts(workspace):
    return workspace.export("counts")


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("to_postgres", [False, True])
def test_a_restored_workspace_goes_on_like_the_original(cli, workspace, tmp_path, request, to_postgres):
    add_pings(workspace, day_of_pings(0, DEVICES))
    file, copy = tmp_path / "backups" / "one.zip", tmp_path / "copy"
    with workspace.store.write() as session:  # As an ingest would be.
        session.save_hospitals([])
        cli("backup", "-w", workspace.folder, "-o", file)
        session.save_hospitals(HOSPITALS)
    assert file.stat().st_mode & 0o077 == 0 and list(file.parent.iterdir()) == [file]
    assert PASSWORD.encode() not in file.read_bytes()

    cli(
        "restore",
        file,
        "-w",
        copy,
        *(["--database", request.getfixturevalue("new_postgres")()] if to_postgres else []),
    )
    assert [path.name for path in copy.iterdir() if path.stat().st_mode & 0o077] == []
    assert (copy / "carecast.db").exists() != to_postgres
    for place in (workspace, Workspace(copy)):
        for day in range(1, 4):
            add_pings(place, day_of_pings(day, [*DEVICES, f"guest-{day}"]))
    assert counts(workspace)["outpatients"].sum() > 0
    assert counts(Workspace(copy)).equals(counts(workspace))


def test_a_backup_is_of_one_moment(workspace, tmp_path):
    done = threading.Event()

    def write():
        number = 0
        while not done.wait(0.001):
            number += 1
            with workspace.store.write(quiet=True) as session:
                session.save_record("number", number)
                readings(session).replace(rows({0: float(number)}))

    with ThreadPoolExecutor(1) as pool:
        writing = pool.submit(write)
        try:
            for turn in range(6):
                workspace.backup(tmp_path / f"{turn}.zip")
        finally:
            done.set()
        writing.result()
    seen = set()
    for turn in range(6):
        Workspace.restore(tmp_path / f"{turn}.zip", tmp_path / str(turn))
        with Workspace(tmp_path / str(turn)).store.read() as session:
            assert session.record("number", int) == readings(session).read()["value"].max()
            seen.add(session.record("number", int))
    assert len(seen) > 1


def test_a_backup_whose_shards_an_ingest_replaces_is_taken_again(tmp_path, monkeypatch):
    workspace, copy = make(tmp_path / "workspace", None), Folder.copy
    add_pings(workspace, day_of_pings(0, DEVICES))

    def overtaken(*arguments):
        monkeypatch.undo()
        add_pings(workspace, day_of_pings(1, DEVICES))
        copy(*arguments)

    monkeypatch.setattr(Folder, "copy", overtaken)
    workspace.backup(tmp_path / "backup.zip")
    restored = Workspace.restore(tmp_path / "backup.zip", tmp_path / "restored")
    assert counts(restored).equals(counts(workspace))
    assert {*files(restored.folder / "ping-shards").values()} == {
        *files(workspace.folder / "ping-shards").values()
    }


def test_a_workspace_is_replaced_only_when_asked_and_under_its_readers(cli, workspace, tmp_path):
    file = tmp_path / "backup.zip"
    add_pings(workspace, day_of_pings(0, DEVICES))
    then = counts(workspace)
    workspace.backup(file)
    add_pings(workspace, day_of_pings(1, DEVICES))
    now, version = counts(workspace), workspace.version()

    assert "--replace" in cli("restore", file, "-w", workspace.folder, fails=True).stderr
    make(tmp_path / "other", None).backup(tmp_path / "other.zip")
    refused = cli("restore", tmp_path / "other.zip", "-w", workspace.folder, "--replace", fails=True)
    assert "another workspace" in refused.stderr
    assert counts(workspace).equals(now)

    (workspace.folder / "hash.key").unlink()
    with ThreadPoolExecutor(1) as pool, workspace.store.read() as reader:
        assert reader.table(COUNTS).read().height == now.height
        restoring = pool.submit(Workspace.restore, file, workspace.folder, replace=True)
        while workspace.version() == version and not restoring.done():
            time.sleep(0.01)
        assert reader.table(COUNTS).read().height == now.height > then.height
    restoring.result()
    assert workspace.version() > version and counts(workspace).equals(then)
    add_pings(Workspace(workspace.folder), day_of_pings(1, DEVICES))
    assert counts(workspace).equals(now)


def test_roads_come_back_and_go_with_their_backup(tmp_path):
    workspace = make(tmp_path / "workspace", None)
    workspace.backup(tmp_path / "without.zip")
    roads, _ = write_streets(tmp_path, HOSPITALS, START.date(), START.date(), np.random.default_rng(0), "UTC")
    workspace.add_roads(roads)
    travel = files(workspace.folder / "travel")
    workspace.backup(tmp_path / "with.zip")
    Workspace.restore(tmp_path / "without.zip", workspace.folder, replace=True)
    assert files(workspace.folder / "travel") == {}
    Workspace.restore(tmp_path / "with.zip", workspace.folder, replace=True)
    assert files(workspace.folder / "travel") == travel
    with workspace.store.read() as session:
        assert open_travel(session).roads


def test_a_backup_overwrites_only_a_backup(tmp_path):
    workspace = make(tmp_path, None)
    for _ in range(2):
        workspace.backup(tmp_path / "nightly.zip")
    for name in ("carecast.db", "hash.key", "."):
        with pytest.raises(InputError, match="not overwritten"):
            workspace.backup(tmp_path / name)


def test_a_backup_never_overwrites_another_workspaces(tmp_path):
    make(tmp_path / "one", None).backup(file := tmp_path / "nightly.zip")
    before = file.read_bytes()
    with pytest.raises(InputError, match="another workspace"):
        make(tmp_path / "two", None).backup(file)
    assert file.read_bytes() == before


KILLED = """
import os, sys
from carecast.workspace import Workspace
home, file, new, other = sys.argv[1:]
for call, ending, work in (
    ("replace", "next.zip", lambda: Workspace(home).backup(other + "/next.zip")),
    ("rename", "carecast.toml", lambda: Workspace.restore(file, new)),
):
    if not os.fork():
        real = getattr(os, call)
        setattr(os, call, lambda old, to: os._exit(9) if str(to).endswith(ending) else real(old, to))
        work()
        os._exit(0)
    os.wait()
"""


def test_what_a_killed_backup_or_restore_leaves_goes_at_the_next_start(tmp_path):
    home, file, new, other = (tmp_path / name for name in ("a/home", "one.zip", "b/new", "c"))
    make(home, None).backup(file)
    new.parent.mkdir()
    other.mkdir()
    subprocess.run([sys.executable, "-c", KILLED, home, file, new, other], check=True, timeout=120)
    assert (new / "hash.key").exists() and list(other.rglob("backup.zip"))
    with scratch_folder(home) as in_use:
        Workspace(home)
        assert in_use.exists()
    assert not list(other.iterdir())
    Workspace.restore(file, new)
    assert not list(tmp_path.rglob(".carecast-*"))


def test_a_bad_backup_touches_nothing(tmp_path):
    workspace, good, bad = make(tmp_path / "workspace", None), tmp_path / "good.zip", tmp_path / "bad.zip"
    workspace.backup(good)
    whole = good.read_bytes()

    def repacked(changes, compression=zipfile.ZIP_STORED):
        with zipfile.ZipFile(good) as source, zipfile.ZipFile(bad, "w", compression) as archive:
            archive.comment = source.comment
            for name, content in ({name: source.read(name) for name in source.namelist()} | changes).items():
                if content is not None:
                    archive.writestr(name, content)
        return bad.read_bytes()

    middle = len(whole) // 2
    for content in (
        b"",
        whole[:middle],
        whole[:middle] + bytes([whole[middle] ^ 1]) + whole[middle + 1 :],
        repacked({"../outside": "x"}),
        repacked({str(tmp_path / "outside"): "x"}),
        repacked({"database.toml": "x"}),
        repacked({"hash.key": None}),
        repacked({"hash.key": "ab"}),
        repacked({"carecast.db": ""}),
        repacked({"carecast.toml": "["}),
        repacked({}, zipfile.ZIP_DEFLATED),
    ):
        bad.write_bytes(content)
        before = files(tmp_path)
        with pytest.raises(InputError, match="othing was changed"):
            Workspace.restore(bad, tmp_path / "new")
        with pytest.raises(InputError, match="othing was changed"):
            Workspace.restore(bad, workspace.folder, replace=True)
        assert files(tmp_path) == before and not (tmp_path / "new").exists()
    repacked({})
    Workspace.restore(bad, tmp_path / "new")

import shutil
import socket
import sys
from pathlib import Path

import psycopg
import pytest

from carecast.errors import CarecastError, InputError, MissingExtraError, WorkspaceError
from carecast.workspace import Workspace
from tests.databases import PASSWORD
from tests.logs import HOSPITALS
from tests.store.workspaces import day_of_pings, make, visit_log

DEVICES = [f"device-{number}" for number in range(9)]


def test_the_commands_give_the_same_answers_on_both_databases(cli, tmp_path, monkeypatch, new_postgres):
    monkeypatch.chdir(tmp_path)
    Path("hospitals.csv").write_text("id,name,lat,lon\nwest,West,39.901,116.401\neast,East,39.901,116.411\n")
    day_of_pings(0, DEVICES).write_parquet("pings.parquet")
    visit_log([f"visit-{number}" for number in range(300)]).write_csv("visits.csv")
    answers = []
    for name, more in (
        ("file", []),
        ("server", ["--database", new_postgres().replace("postgresql:", "postgres:")]),
    ):
        made = cli("init", name, "--hospitals", "hospitals.csv", "--timezone", "UTC", *more)
        assert PASSWORD not in made.stdout + made.stderr
        at = ["-w", name, "--now", "2025-03-06T02:00"]
        cli("ingest", "pings", "pings.parquet", "-w", name)
        cli("ingest", "visits", "visits.csv", "-w", name)
        cli("update", *at)
        told = [
            cli("recommend", "--from", "39.9,116.39", "--json", *at).stdout,
            cli("status", "--json", *at).stdout,
        ]
        for table in ("hospitals", "counts", "readings", "series", "forecasts", "waits"):
            cli("export", table, "-w", name, "-o", "table.csv")
            told.append(Path("table.csv").read_text())
        answers.append(told)
    assert answers[0] == answers[1]
    assert all("west" in answer for answer in answers[1])
    assert not Path("server/carecast.db").exists()
    assert [path.name for path in Path("server").glob("*.*") if PASSWORD in path.read_text()] == [
        "database.toml"
    ]


def test_two_workspaces_cannot_share_a_database_by_accident(tmp_path, new_postgres):
    urls = new_postgres(), new_postgres(), new_postgres()
    make(tmp_path / "first", urls[0])
    with pytest.raises(WorkspaceError, match="in use"):
        make(tmp_path / "second", urls[0])

    link = shutil.copytree(tmp_path / "first", tmp_path / "copy") / "database.toml"
    with pytest.raises(WorkspaceError, match="copied or moved"):
        Workspace(link.parent)
    meant = link.read_text().replace(str(tmp_path / "first"), str(link.parent))
    link.write_text(meant)
    Workspace(link.parent)

    make(tmp_path / "second", urls[1])
    for url, problem in ((urls[1], "another workspace"), (urls[2], "holds no workspace")):
        link.write_text(meant.replace(urls[0], url))
        with pytest.raises(WorkspaceError, match=problem):
            Workspace(link.parent)


def test_a_failed_init_leaves_nothing(tmp_path, new_url, monkeypatch):
    url, folder, rename = new_url(), tmp_path / "workspace", Path.rename
    with pytest.raises(CarecastError):
        Workspace.create(folder, HOSPITALS, "UTC", roads=tmp_path / "none.pbf", database=url)

    def fail_at_the_last_step(path, target):
        if path.name == "carecast.toml":
            raise OSError
        return rename(path, target)

    with monkeypatch.context() as patch, pytest.raises(OSError):
        patch.setattr(Path, "rename", fail_at_the_last_step)
        make(folder, url)
    assert list(tmp_path.iterdir()) == []
    make(folder, url)


def test_no_message_has_the_password(tmp_path, new_postgres):
    url = new_postgres()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        unreachable = f"postgresql://me:{PASSWORD}@127.0.0.1:{closed.getsockname()[1]}/name"
        for wrong in (url.replace(PASSWORD, PASSWORD + "x"), url + "_none", unreachable):
            with pytest.raises(WorkspaceError, match="Check the server") as caught:
                make(tmp_path, wrong)
            assert "sesame" not in f"{caught.value} {caught.value.__cause__}"
    for typed in ("x@sesame", "sesame/x", "sesame%zz", "sesame%ff"):
        with pytest.raises(InputError, match="not understood") as caught:
            make(tmp_path, url.replace(PASSWORD, typed))
        assert "sesame" not in str(caught.value) and not caught.value.__context__
    for wrong in ("", url.replace("postgresql", "mysql"), "postgresql://127.0.0.1:sesame/name"):
        with pytest.raises(InputError, match="not understood"):
            make(tmp_path, wrong)
    assert list(tmp_path.iterdir()) == []


def test_a_workspace_outlives_its_connections(tmp_path, new_postgres):
    url = new_postgres()
    workspace = make(tmp_path, url)
    before = workspace.version()
    with psycopg.connect(url) as other:
        ended = other.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND application_name = 'carecast'"
        )
        assert (True,) in ended.fetchall()
    assert workspace.version() == before


def test_the_extra_is_named_when_it_is_missing(tmp_path, monkeypatch):
    monkeypatch.delitem(sys.modules, "carecast.store.postgres", raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(MissingExtraError, match=r"\[postgres\]"):
        make(tmp_path, "postgresql://")

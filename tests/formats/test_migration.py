"""Format 1 on both databases, and a migration that is stopped."""

import shutil
import sqlite3
from contextlib import closing, contextmanager
from pathlib import Path

import polars as pl
import psycopg
import pytest
from polars.testing import assert_frame_equal

from benchmarks.forked import started
from carecast.store.link import Link
from carecast.workspace import Workspace
from tests.formats.make import EXPORTS

SAMPLES = Path(__file__).parent / "v1"
_BLOCKS = "dataset text, start_us bigint, parquet bytea NOT NULL, PRIMARY KEY (dataset, start_us)"
_TABLES = {
    "alembic_version": "version_num varchar(32) PRIMARY KEY",
    "documents": "name text PRIMARY KEY, content bytea NOT NULL",
    "blocks": _BLOCKS,
    "presence": _BLOCKS,
}


@pytest.fixture
def old(tmp_path, new_url):
    """The sample workspace as release 0.1.0 has it, on each database."""
    shutil.unpack_archive(SAMPLES / "workspace.zip", tmp_path)
    if url := new_url():
        with closing(sqlite3.connect(tmp_path / "carecast.db")) as file, psycopg.connect(url) as server:
            for name, columns in _TABLES.items():
                server.execute(f"CREATE TABLE {name} ({columns})")
                for row in file.execute(f"SELECT * FROM {name}"):
                    server.execute(f"INSERT INTO {name} VALUES ({', '.join(['%s'] * len(row))})", row)
            (link := Link.new(url, tmp_path)).write(tmp_path)
            server.execute("INSERT INTO documents VALUES ('identity', %s)", [link.id.encode()])
        (tmp_path / "carecast.db").unlink()
    return tmp_path


def assert_whole(folder):
    for name in EXPORTS:
        then = pl.read_parquet(SAMPLES / f"{name}.parquet")
        assert_frame_equal(Workspace(folder).export(name).select(then.columns), then, check_row_order=False)


def test_a_command_migrates_once_and_shows_its_progress(old, cli):
    told = [cli("status", "-w", old).stderr for _ in range(2)]
    assert "format 2" in told[0] and "100%" in told[0] and told[1] == ""
    assert_whole(old)


def test_a_migration_that_fails_or_is_killed_loses_nothing(old):
    @contextmanager
    def failing(_label):
        yield lambda share: 1 / (share < 0.7)

    with pytest.raises(ZeroDivisionError):
        Workspace(old, failing)
    command = ["status", "-w", str(old)]
    with started(command, step=90) as (_, pipe):
        assert pipe.recv() is None, "it reached that statement, and is killed there"
    if (old / "carecast.db").exists():
        with started(command, file_limit=100_000) as (_, pipe):
            assert "full" in pipe.recv()[0]
    assert_whole(old)

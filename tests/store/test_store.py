import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext
from alembic.script import ScriptDirectory
from hypothesis import given
from hypothesis import strategies as st

from carecast.errors import InputError, WorkspaceError
from carecast.settings import Region
from carecast.store import database, migrations, schema
from carecast.store.datasets import Dataset
from carecast.store.workspace import Workspace
from carecast.tables import series_schema
from tests.logs import HOSPITALS

READINGS = Dataset("readings", series_schema("UTC"), timedelta(hours=5))


def hour(number):
    return datetime(2025, 11, 2, tzinfo=UTC) + timedelta(hours=number)


def rows(values):
    return pl.DataFrame(
        [("a", hour(number), value) for number, value in values.items()], READINGS.schema, orient="row"
    )


def make(folder):
    return Workspace.create(folder, HOSPITALS, [Region(timezone="America/Toronto")])


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return make(tmp_path_factory.mktemp("store"))


hours = st.integers(0, 24)
batches = st.dictionaries(hours, st.sampled_from([1.0, 2.0, None]), max_size=8)


@given(st.lists(st.tuples(st.booleans(), batches, hours, hours), max_size=6))
def test_a_stored_table_behaves_like_a_dict(shared, steps):
    model = {}
    with shared.write() as session:
        table = session.table(READINGS)
        table.replace(rows({}))
        for upsert, batch, *edges in steps:
            start, end = sorted(edges)
            if upsert:
                assert table.upsert(rows(batch), ["hospital_id", "time"]) == len(
                    batch.items() - model.items()
                )
            else:
                batch = {number: value for number, value in batch.items() if start <= number < end}
                table.replace(rows(batch), hour(start), hour(end))
                model = {number: value for number, value in model.items() if not start <= number < end}
            model |= batch
            found = (
                table.read(hour(start)).with_columns(pl.col("time").dt.convert_time_zone("UTC")).sort("time")
            )
            assert found.equals(rows({number: model[number] for number in sorted(model) if number >= start}))
            latest = table.latest(hour(end))
            assert (latest and latest.astimezone(UTC)) == max(
                (hour(n) for n in model if n <= end), default=None
            )


def test_a_failed_write_leaves_nothing_and_a_reader_keeps_its_snapshot(tmp_path):
    workspace = make(tmp_path)
    with pytest.raises(RuntimeError), workspace.write() as session:
        session.table(READINGS).replace(rows({1: 1.0}))
        raise RuntimeError
    with workspace.read() as reader:
        assert reader.table(READINGS).read().is_empty()
        with workspace.write() as session:
            session.table(READINGS).replace(rows({1: 1.0}))
        assert reader.table(READINGS).read().is_empty()
    with workspace.read() as reader:
        assert reader.table(READINGS).read().height == 1


def test_a_second_writer_is_refused_clearly(tmp_path, monkeypatch):
    monkeypatch.setattr(database, "WRITER_WAIT_S", 0.01)
    workspace = make(tmp_path)
    with workspace.write(), pytest.raises(WorkspaceError, match="another command"), workspace.write():
        pass


def test_the_migrations_build_the_schema(tmp_path):
    assert ScriptDirectory(migrations.__path__[0]).get_current_head() == database.REVISION
    make(tmp_path)
    with database.Database(tmp_path / "carecast.db").transaction(write=False) as connection:
        assert compare_metadata(MigrationContext.configure(connection), schema.metadata) == []


def test_a_later_or_damaged_workspace_is_refused(tmp_path):
    workspace = make(tmp_path)
    assert (tmp_path / "hash.key").stat().st_mode & 0o077 == 0
    (tmp_path / "hash.key").write_text("ab")
    with pytest.raises(WorkspaceError, match="backup"):
        _ = workspace.key
    with closing(sqlite3.connect(tmp_path / "carecast.db")) as connection, connection:
        connection.execute("UPDATE alembic_version SET version_num = '9999'")
    with pytest.raises(WorkspaceError, match="later release"):
        Workspace(tmp_path)
    (tmp_path / "carecast.db").write_bytes(b"not a database" * 100)
    with pytest.raises(WorkspaceError, match="not a database"):
        Workspace(tmp_path)
    (tmp_path / "carecast.toml").write_text("[region]\ntimezon = 'UTC'")
    with pytest.raises(InputError, match="timezon"):
        Workspace(tmp_path)

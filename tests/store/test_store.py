import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from carecast.errors import InputError, WorkspaceBusyError, WorkspaceError
from carecast.store import database
from carecast.store.tables import TIME, Table
from carecast.workspace import Workspace
from tests.store.workspaces import hour, make, readings, rows


@pytest.fixture(scope="module")
def shared(tmp_path_factory, new_url):
    return make(tmp_path_factory.mktemp("store"), new_url())


hours = st.integers(0, 24)
batches = st.dictionaries(hours, st.sampled_from([1.0, 0.1 + 0.2, -1e-7, 2.5e18, None]), max_size=8)


@given(st.lists(st.tuples(st.booleans(), batches, hours, hours), max_size=6))
def test_a_stored_table_behaves_like_a_dict(shared, steps):
    model = {}
    with shared.store.write() as session:
        table = readings(session)
        table.replace(rows({}))
        for upsert, batch, *edges in steps:
            start, end = sorted(edges)
            if upsert:
                table.upsert(rows(batch))
            else:
                batch = {number: value for number, value in batch.items() if start <= number < end}
                table.replace(rows(batch), hour(start), hour(end))
                model = {number: value for number, value in model.items() if not start <= number < end}
            model |= batch
            found = (
                table.read(hour(start), columns=rows({}).columns)
                .with_columns(pl.col("time").dt.convert_time_zone("UTC"))
                .sort("time")
            )
            assert found.equals(rows({number: model[number] for number in sorted(model) if number >= start}))
            latest = table.latest(hour(end))
            assert (latest and latest.astimezone(UTC)) == max(
                (hour(n) for n in model if n <= end), default=None
            )


KINDS = {
    "id": pl.Int64,
    "time": TIME,
    "text": pl.String,
    "hash": pl.UInt64,
    "flag": pl.Boolean,
    "number": pl.Float64,
}
cells = st.tuples(
    st.datetimes(datetime(1901, 1, 1), datetime(2200, 1, 1), timezones=st.just(UTC)),
    st.none()
    | st.text(st.characters(codec="utf-8", exclude_characters="\0"))
    | st.sampled_from(["", "NULL", "\\.", "?"]),
    st.none() | st.integers(0, 2**64 - 1),
    st.none() | st.booleans(),
    st.none() | st.floats(allow_nan=False, allow_infinity=False),
)


@given(st.lists(cells, max_size=5))
def test_every_kind_of_value_comes_back_exactly(shared, values):
    table = Table("kinds", KINDS, key=("id",))
    frame = pl.DataFrame([(number, *row) for number, row in enumerate(values)], KINDS, orient="row")
    with shared.store.write() as session:
        table.create(session.transaction)
        session.table(table).insert(frame)
        assert session.table(table).read().equals(frame)
        for time in frame["time"]:
            assert session.table(table).count(time) == (frame["time"] >= time).sum()
        session.transaction.execute("DROP TABLE kinds")


def test_a_failed_write_leaves_nothing_and_a_reader_keeps_its_snapshot(workspace):
    with pytest.raises(RuntimeError), workspace.store.write() as session:
        readings(session).replace(rows({1: 1.0}))
        raise RuntimeError
    with workspace.store.read() as reader:
        assert readings(reader).read().is_empty()
        with workspace.store.write(quiet=True) as session:
            readings(session).replace(rows({1: 1.0}))
        assert readings(reader).read().is_empty()
    with workspace.store.read() as reader:
        assert readings(reader).read().height == 1
    with pytest.raises(WorkspaceError, match=r"read-?only"), workspace.store.read() as reader:
        reader.save_record("note", 1)


def test_the_version_grows_only_with_a_change_that_is_not_quiet(workspace):
    def grows(values, **options):
        before = workspace.version()
        with workspace.store.write(**options) as session:
            readings(session).replace(rows(values))
            readings(session).delete(end=hour(-50))
        return Workspace(workspace.folder).version() > before

    assert [grows({1: 1.0}), grows({1: 1.0}), grows({1: 2.0}, quiet=True), grows({})] == [
        True,
        False,
        False,
        True,
    ]


@pytest.mark.parametrize("wait_s", [None, 0, 0.01])
def test_a_second_writer_is_refused_clearly(workspace, monkeypatch, wait_s):
    monkeypatch.setattr(database, "WRITER_WAIT_S", 0.01 if wait_s is None else 3600)
    with (
        workspace.store.write(),
        pytest.raises(WorkspaceBusyError, match="another command"),
        Workspace(workspace.folder).store.write(wait_s=wait_s),
    ):
        pass


def test_writers_that_wait_see_what_the_last_one_stored(workspace):
    together = threading.Barrier(4)

    def add(_):
        together.wait()
        for _ in range(10):
            with workspace.store.write() as session:
                session.save_record("total", (session.record("total", int) or 0) + 1)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(add, range(4)))
    with workspace.store.read() as session:
        assert session.record("total", int) == 40


def test_a_workspace_is_its_owners_alone(workspace):
    assert [path.name for path in workspace.folder.iterdir() if path.stat().st_mode & 0o077] == []


def test_a_later_or_damaged_workspace_is_refused(tmp_path):
    workspace = make(tmp_path, None)
    assert (tmp_path / "hash.key").stat().st_mode & 0o077 == 0
    (tmp_path / "hash.key").write_text("ab")
    with pytest.raises(WorkspaceError, match="backup"):
        _ = workspace.store.key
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

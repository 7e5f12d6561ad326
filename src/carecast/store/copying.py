"""Copy a workspace's content between databases, and put a finished workspace in its place."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from carecast.errors import WorkspaceError
from carecast.scratch import move_out, scratch_folder, sweep
from carecast.store.database import Database, Transaction
from carecast.store.link import Link, postgres
from carecast.store.schema import IDENTITY, MODELS, RECORDS, VERSION, create_tables, require_empty
from carecast.store.sqlite import BLOCKS, Sqlite
from carecast.store.store import DATABASE_FILE, PARTS, SETTINGS_FILE, Session, Store
from carecast.store.tables import Rows, Table

_COPIED = {RECORDS: f"name NOT IN ('{IDENTITY}', '{VERSION}')", MODELS: "1 = 1", BLOCKS: "1 = 1"}
"""Those two records stay with a database when its content is copied or replaced."""


@contextmanager
def built_aside(folder: Path, tables: Collection[Table], database_url: str | None = None) -> Iterator[Path]:
    """Yields where to build a SQLite workspace. If that succeeds it moves to `folder`, and its content to the URL.

    The settings file moves last: it is what makes the folder a workspace.
    """
    sweep(folder, *folder.absolute().parents)
    _require_free(folder)
    if server := None if database_url is None else postgres(database_url):
        with server.transaction(write=False) as transaction:  # Find out before the slow part.
            require_empty(server, transaction, tables)
    with scratch_folder(folder) as scratch, ExitStack() as undo:
        yield scratch
        _require_free(folder)
        if server and database_url:
            with server.transaction(write=True) as transaction:
                require_empty(server, transaction, tables)
                create_tables(transaction, tables)
                link = Link.new(database_url, folder)
                _copy(Sqlite(scratch / DATABASE_FILE), tables, transaction)
                transaction.execute(f"INSERT INTO {RECORDS} VALUES (?, ?)", [IDENTITY, link.id])
                (scratch / DATABASE_FILE).unlink()
                link.write(scratch)
                move_out(scratch, folder, SETTINGS_FILE, undo)
        else:
            move_out(scratch, folder, SETTINGS_FILE, undo)
        undo.pop_all()


def write_snapshot(store: Store, tables: Collection[Table], path: Path) -> None:
    """The content as of one moment, in a new SQLite file. It has no free pages, so nothing that was deleted."""
    path.touch(mode=0o600, exist_ok=False)
    if isinstance(store.database, Sqlite):
        store.database.copy_to(path)
        return
    snapshot = Sqlite(path)
    with snapshot.transaction(write=True) as transaction:
        create_tables(transaction, tables)
        _copy(store.database, tables, transaction)
    if not snapshot.erase([], wait_s=0):  # Until then the content is in the log beside it.
        raise WorkspaceError(f"{path} could not be finished. Check that the disk is not full.")


def replace_content(store: Store, tables: Collection[Table], source: Store) -> None:
    """In one transaction, so that readers go straight from the old content to the new."""
    with store.database.transaction(write=True) as transaction:
        for name, copied in (_COPIED | {table.name: "1 = 1" for table in tables}).items():
            transaction.execute(f"DELETE FROM {name} WHERE {copied}")
        _copy(source.database, tables, transaction)
        Session(store, transaction).advance_version()


def _copy(source: Database, tables: Collection[Table], target: Transaction) -> None:
    with source.transaction(write=False) as snapshot:
        for name, copied in _COPIED.items():
            for rows in snapshot.stream(f"SELECT * FROM {name} WHERE {copied}", [], 8):
                target.change(name, f"INSERT INTO {name} VALUES ({', '.join('?' * len(rows[0]))})", *rows)
        for table in tables:
            for batch in Rows(snapshot, table, "UTC", {}).batches():
                Rows(target, table, "UTC", {}).insert(batch)


def _require_free(folder: Path) -> None:
    if (folder / SETTINGS_FILE).exists():
        raise WorkspaceError(f"{folder} already holds a workspace. Choose another folder.")
    if taken := [part for part in PARTS if (folder / part).exists()]:
        raise WorkspaceError(f"{folder} already has {', '.join(taken)}. Choose another folder.")

"""Copy a workspace's content between databases, and put a finished workspace in its place."""

from collections.abc import Collection, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from carecast.errors import WorkspaceError
from carecast.scratch import move_out, scratch_folder, sweep
from carecast.store.database import Database, Transaction
from carecast.store.link import Link, postgres
from carecast.store.manifest import FOLDER, Manifest
from carecast.store.schema import IDENTITY, MODELS, RECORDS, VERSION, create_tables, require_empty
from carecast.store.sqlite import Sqlite
from carecast.store.store import DATABASE_FILE, PARTS, SETTINGS_FILE, Session, Store
from carecast.store.tables import Rows, Table

_COPIED = {RECORDS: f"name NOT IN ('{IDENTITY}', '{VERSION}')", MODELS: "1 = 1"}
"""Those two records stay with a database when its content is copied or replaced."""
_TRIES = 10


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


def write_snapshot(store: Store, tables: Collection[Table], folder: Path) -> list[str]:
    """The content as of one moment, as a SQLite database and blocks in an empty folder. Returns their names.

    A writer may delete a block before it is copied. The next try then needs only the blocks that are new.
    """
    for tries_left in reversed(range(_TRIES)):
        (folder / DATABASE_FILE).unlink(missing_ok=True)
        _write_database(store, tables, folder / DATABASE_FILE)
        try:
            with Sqlite(folder / DATABASE_FILE).transaction(write=True) as snapshot:
                files = _bring_blocks(Session(store, snapshot), store, folder)
            break
        except WorkspaceError:
            if not tries_left:
                raise
    return [DATABASE_FILE, *(f"{FOLDER}/{name}" for name in sorted(files))]


def _bring_blocks(session: Session, source: Store, folder: Path) -> set[str]:
    """Copy those that the session lists into `folder`, and have it look for them in its workspace's own."""
    manifest = session.manifest()
    files = manifest.files()
    _copy_blocks(source, manifest.address, files - {path.name for path in folder.glob(f"{FOLDER}/*")}, folder)
    if manifest.address or manifest.moved_from:
        session.save_record(Manifest.record, Manifest(sums=manifest.sums, shards=manifest.shards))
    return files


def _copy_blocks(source: Store, address: str, names: set[str], folder: Path) -> None:
    for name in names:
        (folder / FOLDER).mkdir(mode=0o700, exist_ok=True)
        source.folders.at(address).copy(name, folder / FOLDER)


def _write_database(store: Store, tables: Collection[Table], path: Path) -> None:
    """It has no free pages, so nothing that was deleted."""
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
        before = (session := Session(store, transaction)).manifest()
        for name, copied in (_COPIED | {table.name: "1 = 1" for table in tables}).items():
            transaction.execute(f"DELETE FROM {name} WHERE {copied}")
        _copy(source.database, tables, transaction)
        manifest = session.manifest()
        _copy_blocks(source, manifest.address, manifest.files(), store.folder)  # Those there may be damaged.
        for address in filter(None, [*before.moved_from, before.address]):
            with suppress(WorkspaceError):  # Storage that is gone for good must not be waited for ever after.
                if store.folders.is_own(address):
                    manifest.moved_from.append(address)
        if manifest.moved_from:
            session.save_record(Manifest.record, manifest)
        session.advance_version()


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

"""A workspace's folder: a settings file, a secret key and a database."""

import logging
import os
import secrets
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeVar

import msgspec
import tomli_w

from carecast.errors import WorkspaceError
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region, Section, zone
from carecast.store.database import WRITER_WAIT_S, Transaction
from carecast.store.journal import FOLDER as JOURNAL
from carecast.store.link import LINK_FILE, linked_database
from carecast.store.manifest import FOLDER as PINGS
from carecast.store.manifest import Folders, Manifest, Storage
from carecast.store.registry import HOSPITALS, hospital_rows, hospitals_of
from carecast.store.schema import BANDS, MODELS, RECORDS, SUMMARIES, SUMMARISED, VERSION, create_tables
from carecast.store.settings_file import AnySection, SettingsFile
from carecast.store.sqlite import Sqlite
from carecast.store.tables import Rows, Table

SETTINGS_FILE = "carecast.toml"
DATABASE_FILE = "carecast.db"
KEY_FILE = "hash.key"
PARTS = (
    SETTINGS_FILE,
    DATABASE_FILE,
    f"{DATABASE_FILE}-wal",
    f"{DATABASE_FILE}-shm",
    LINK_FILE,
    KEY_FILE,
    "keys",
    "audit.jsonl",
    "travel",
    JOURNAL,
    PINGS,
)
"""Everything of carecast's in a workspace's folder."""

_ERASE_WAIT_S = 1.0

_log = logging.getLogger(__name__)

Record = TypeVar("Record")


class Store:
    def __init__(self, folder: str | os.PathLike[str]) -> None:
        """It may be of any format. `carecast.Workspace` brings it up to this release's."""
        self.folder = Path(folder)
        linked = (self.folder / LINK_FILE).is_file()
        if not (
            (self.folder / SETTINGS_FILE).is_file() and (linked or (self.folder / DATABASE_FILE).is_file())
        ):
            raise WorkspaceError(
                f"{self.folder} is not a workspace. Name the folder of one, or make one with carecast init."
            )
        self._settings = SettingsFile(self.folder / SETTINGS_FILE)
        self.region = self.settings(Region)
        self.zone = zone(self.region.timezone)
        self.database = linked_database(self.folder) if linked else Sqlite(self.folder / DATABASE_FILE)
        self.kept_hospitals: tuple[int, Hospitals] | None = None
        self.folders = Folders(self.folder / SETTINGS_FILE, lambda: self.key)
        self.own_versions = 0
        """How far the writes made through this object have moved the version."""

    @classmethod
    def create(
        cls,
        folder: str | os.PathLike[str],
        hospitals: Hospitals,
        sections: Iterable[Section],
        tables: Iterable[Table],
    ) -> Self:
        """Make one on SQLite in an empty folder. `sections` go into its settings file, and must include a `Region`."""
        root = Path(folder)
        root.mkdir(parents=True, exist_ok=True)
        for name in (KEY_FILE, DATABASE_FILE, SETTINGS_FILE):
            (root / name).touch(mode=0o600, exist_ok=False)
        (root / KEY_FILE).write_text(secrets.token_hex(32), "ascii")
        settings = {
            section.table: {
                name: value for name, value in msgspec.to_builtins(section).items() if value is not None
            }
            for section in sections
        }
        (root / SETTINGS_FILE).write_text(tomli_w.dumps(settings), "utf-8")
        with Sqlite(root / DATABASE_FILE).transaction(write=True) as transaction:
            create_tables(transaction, tables)
        store = cls(root)
        with store.write() as session:
            session.save_hospitals(hospitals)
        return store

    def settings(self, section: type[AnySection]) -> AnySection:
        return self._settings.section(section)

    def named_settings(self, section: type[AnySection]) -> dict[str, AnySection]:
        """Of a section that is written once for each name, as [TABLE.NAME]."""
        return self._settings.named_sections(section)

    @cached_property
    def key(self) -> bytes:
        """The secret behind the keyed hashes."""
        try:
            key = bytes.fromhex((self.folder / KEY_FILE).read_text("ascii"))
        except (FileNotFoundError, ValueError):
            key = b""
        if len(key) != 32:
            raise WorkspaceError(f"{self.folder / KEY_FILE} is missing or damaged. Restore it from a backup.")
        return key

    @contextmanager
    def read(self) -> Iterator["Session"]:
        """A snapshot, which no writer changes."""
        with self.database.transaction(write=False) as transaction:
            yield Session(self, transaction)

    @contextmanager
    def write(self, *, quiet: bool = False, wait_s: float | None = None) -> Iterator["Session"]:
        """One transaction: all of it is stored, or none.

        It waits `wait_s`, or a minute, for another writer to end, and then raises `WorkspaceBusyError`. A `quiet` one
        is for bookkeeping that no answer depends on, and leaves the version as it is.
        """
        session = None
        try:
            with self.database.transaction(write=True, wait_s=wait_s) as transaction:
                session = Session(self, transaction)
                yield session
                if session.changed() and not quiet:
                    session.advance_version()
                    self.own_versions += 1
        finally:
            if session and session.writes_blocks and not self.erase_blocks(_ERASE_WAIT_S):
                _log.warning("Files that the state of ping counting no longer needs stay until a later write")
        if not quiet and not self.database.erase([], _ERASE_WAIT_S):
            _log.info("Deleted rows stay in the database's files until a later write")

    def erase(self, tables: Collection[Table]) -> bool:
        """Clear the files of what was deleted from `tables`, and from the state of ping counting.

        False if that could not be done within a minute.
        """
        names = [table.name for table in tables]
        return self.erase_blocks(WRITER_WAIT_S) & self.database.erase(names, WRITER_WAIT_S)

    def erase_blocks(self, wait_s: float) -> bool:
        """Delete those that were replaced, or that a failed or killed ingest wrote."""
        try:
            with self.database.transaction(write=True, wait_s=wait_s) as transaction:
                manifest = (session := Session(self, transaction)).manifest()
                files, moved_from = manifest.files(), []
                # Those most likely to be out of reach come last.
                addresses = ["", manifest.address, *manifest.moved_from, self.shards_address]
                for address in dict.fromkeys(addresses):
                    left = address != manifest.address and address in manifest.moved_from
                    if self.folders.is_own(address):
                        # One folder may go by two addresses, so a listed file stays wherever it is.
                        (folder := self.folders.at(address)).keep_only(files)
                        if left and files & folder.names():
                            moved_from.append(address)
                    elif address == manifest.address:
                        return False
                    elif left:
                        _log.warning(
                            "Delete the shards left at %s, unless another workspace uses them", address
                        )
                if moved_from != manifest.moved_from:
                    session.save_record(
                        Manifest.record, msgspec.structs.replace(manifest, moved_from=moved_from)
                    )
        except WorkspaceError:
            return False
        return True

    @property
    def shards_address(self) -> str:
        return self.folders.address_of(self.settings(Storage).ping_shards)

    def version(self) -> int:
        """Grows with each committed write that changed something."""
        with self.read() as session:
            return session.version()


class Session:
    """A workspace's content inside one transaction: tables, small records by name, and models."""

    def __init__(self, store: Store, transaction: Transaction) -> None:
        self.store, self.transaction = store, transaction
        self.timezone = store.region.timezone
        self.writes_blocks = False
        self._bookkeeping: set[str] = set()
        self.summaries: dict[str, bytes] = {}
        """Made after the transaction's last write. They take the place of those that its changes delete."""

    @cached_property
    def hospitals(self) -> Hospitals:
        """The store keeps those of the last version that was read."""
        if self.changed():
            return hospitals_of(self.table(HOSPITALS).read())
        version, kept = self.version(), self.store.kept_hospitals
        if kept is None or kept[0] != version:
            kept = self.store.kept_hospitals = version, hospitals_of(self.table(HOSPITALS).read())
        return kept[1]

    def save_hospitals(self, hospitals: Iterable[Hospital]) -> None:
        self.table(HOSPITALS).replace(hospital_rows(hospitals))

    def changed(self) -> bool:
        """Whether anything that an answer depends on has been written."""
        return bool(self.transaction.changed - self._bookkeeping)

    def version(self) -> int:
        return self.record(VERSION, int) or 0

    def advance_version(self) -> None:
        self.save_record(VERSION, self.version() + 1)
        for name in BANDS + SUMMARIES * bool(self.transaction.changed & SUMMARISED):
            self.transaction.execute(f"DELETE FROM {MODELS} WHERE name = ?", [name])
        for name, content in self.summaries.items():
            self.save_model(name, content)

    def table(self, table: Table, **where: Any) -> Rows:
        if table.bookkeeping:
            self._bookkeeping.add(table.name)
        return Rows(self.transaction, table, self.timezone, where)

    def manifest(self) -> Manifest:
        return self.record(Manifest.record, Manifest) or Manifest()

    def record(self, name: str, kind: type[Record]) -> Record | None:
        """JSON, as any type that msgspec can decode."""
        content = self._named(RECORDS, name)
        return None if content is None else msgspec.json.decode(content, type=kind)

    def save_record(self, name: str, record: Any) -> None:
        self._save_named(RECORDS, name, msgspec.json.encode(record).decode())

    def model(self, name: str) -> bytes | None:
        return self._named(MODELS, name)

    def save_model(self, name: str, content: bytes) -> None:
        self._save_named(MODELS, name, content)

    def _named(self, table: str, name: str) -> Any:
        return self.transaction.scalar(f"SELECT content FROM {table} WHERE name = ?", [name])

    def _save_named(self, table: str, name: str, content: str | bytes) -> None:
        if content != self._named(table, name):
            self.transaction.change(table, f"DELETE FROM {table} WHERE name = ?", [name])
            self.transaction.change(table, f"INSERT INTO {table} VALUES (?, ?)", [name, content])

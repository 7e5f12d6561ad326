"""The file that ties a workspace's folder to a PostgreSQL database, and to no other workspace's."""

import secrets
from pathlib import Path
from typing import Self

import msgspec

from carecast.errors import InputError, WorkspaceError
from carecast.store.database import Database
from carecast.store.schema import IDENTITY, RECORDS, format_of

LINK_FILE = "database.toml"


class Link(msgspec.Struct, frozen=True):
    url: str
    folder: str
    id: str

    @classmethod
    def new(cls, url: str, folder: Path) -> Self:
        return cls(url, str(folder.resolve()), secrets.token_hex(16))

    def write(self, folder: Path) -> None:
        (folder / LINK_FILE).touch(mode=0o600, exist_ok=False)
        (folder / LINK_FILE).write_bytes(msgspec.toml.encode(self))


def postgres(url: str) -> Database:
    from carecast.store.postgres import Postgres  # Needs an extra.

    return Postgres(url)


def linked_database(folder: Path) -> Database:
    path = folder / LINK_FILE
    try:
        link = msgspec.toml.decode(path.read_bytes(), type=Link)
    except (msgspec.DecodeError, UnicodeError):
        raise InputError(
            'It needs the lines url = "…", folder = "…" and id = "…". Correct it.', source=path
        ) from None
    if Path(link.folder).resolve() != folder.resolve():
        raise WorkspaceError(
            f"{folder} was copied or moved from {link.folder}, and would use the same database. If you mean that, "
            f"change the folder named in {path}. For a copy of its own, use carecast backup and carecast restore."
        )
    database = postgres(link.url)
    with database.transaction(write=False) as transaction:
        named = "documents" if format_of(database, transaction) == 1 else RECORDS
        owner = transaction.scalar(f"SELECT content FROM {named} WHERE name = ?", [IDENTITY])
    if owner not in (link.id, link.id.encode()):
        raise WorkspaceError(f"{database.name} belongs to another workspace. Correct the URL in {path}.")
    return database

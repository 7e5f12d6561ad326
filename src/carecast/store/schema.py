"""The workspace's format number, and the tables that every workspace has."""

from collections.abc import Iterable

from carecast.errors import WorkspaceError, some_of
from carecast.store.database import Database, Transaction
from carecast.store.tables import Table

FORMAT = 2
RECORDS, MODELS = "records", "models"
VERSION, IDENTITY = "version", "identity"
"""Records: a number that grows with each change, and on PostgreSQL the id in the folder's link."""

SUMMARIES, BANDS = ("summary", "public_summary"), ("bands", "public_bands")
"""Among the models: what a snapshot needs of the readings and of the forecasts. Any change deletes the bands."""
SUMMARISED = {"hospitals", "readings", "counts"}
"""The tables in which a change deletes the summaries too."""

_FORMAT_TABLE = "alembic_version"
"""Every release looks here, so that each can refuse what a later one wrote."""


def format_of(database: Database, transaction: Transaction) -> int:
    known = _FORMAT_TABLE in transaction.table_names()
    found = transaction.scalar(f"SELECT version_num FROM {_FORMAT_TABLE}") if known else None
    if not (found and found.isdecimal()):
        raise WorkspaceError(f"{database.name} holds no workspace. Restore a backup into a new folder.")
    if int(found) > FORMAT:
        raise WorkspaceError(f"{database.name} was written by a later release. Upgrade carecast to open it.")
    return int(found)


def create_tables(transaction: Transaction, tables: Iterable[Table]) -> None:
    """Make those that are missing, and mark the database with this release's format."""
    text, binary = transaction.TEXT, transaction.BYTES
    for name, columns in {
        _FORMAT_TABLE: "version_num VARCHAR(32) PRIMARY KEY",
        RECORDS: f"name {text} PRIMARY KEY, content {text} NOT NULL",
        MODELS: f"name {text} PRIMARY KEY, content {binary} NOT NULL",
    }.items():
        transaction.execute(f"CREATE TABLE IF NOT EXISTS {name} ({columns})")
    transaction.execute(f"DELETE FROM {_FORMAT_TABLE}")
    transaction.execute(f"INSERT INTO {_FORMAT_TABLE} VALUES ('{FORMAT:04}')")
    existing = transaction.table_names()
    for table in tables:
        if table.name not in existing:
            table.create(transaction)


def require_empty(database: Database, transaction: Transaction, tables: Iterable[Table]) -> None:
    ours = {_FORMAT_TABLE, RECORDS, MODELS, *(table.name for table in tables)}
    if taken := ours & transaction.table_names():
        raise WorkspaceError(
            f"{database.name} is in use: it has the tables {some_of(sorted(taken))}. "
            "Give each workspace an empty database of its own."
        )

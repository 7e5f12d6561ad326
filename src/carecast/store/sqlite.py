"""The default database: a SQLite file in WAL mode."""

import json
import sqlite3
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, contextmanager
from itertools import chain
from pathlib import Path
from typing import Any

import polars as pl

from carecast.errors import WorkspaceError
from carecast.store import database
from carecast.store.database import BUSY, FULL, Database, Transaction

_PRAGMAS = (
    "journal_mode=WAL",
    "secure_delete=ON",
    "temp_store=MEMORY",
    "wal_autocheckpoint=0",  # `erase` does it. One that runs beside a writer can corrupt SQLite before 3.51.3.
)
_ROWS_A_STATEMENT = 200


class _Transaction(Transaction):
    TIME, TEXT, BYTES, KEYED = "TEXT", "TEXT", "BLOB", "WITHOUT ROWID"

    def table_names(self) -> set[str]:
        return {name for (name,) in self.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def stream(self, sql: str, parameters: Sequence[Any], rows: int) -> Iterator[list[tuple[Any, ...]]]:
        cursor = self.execute(sql, parameters)
        while found := cursor.fetchmany(rows):
            yield found

    def load(self, table: str, rows: pl.DataFrame) -> None:
        """Many rows a statement take half the time of one each, and an empty column is left to its default."""
        given = [column for column in rows if column.null_count() < rows.height]
        names, row = ", ".join(f'"{column.name}"' for column in given), f"({','.join('?' * len(given))})"
        values = list(chain.from_iterable(zip(*(column.to_list() for column in given), strict=True)))
        step = _ROWS_A_STATEMENT * len(given)
        for start in range(0, len(values), step):
            some = values[start : start + step]
            self.execute(
                f"INSERT INTO {table} ({names}) VALUES {','.join([row] * (len(some) // len(given)))}", some
            )

    def among(self, column: str, values: list[Any]) -> tuple[str, Any]:
        return f"{column} IN (SELECT value FROM json_each(?))", json.dumps(values)

    def time_text(self, column: str) -> str:
        return column

    def packed(self, expression: str, is_float: bool, order: str) -> str:
        """Rows come in the key's order. Only `quote` keeps all of a float's digits, and it is slow."""
        whole = f"CAST({expression} AS INTEGER)"
        if is_float:
            return f"group_concat(iif({expression} = {whole}, {whole}, quote({expression})))"
        return f"group_concat(ifnull({expression}, 'NULL'))"


class Sqlite(Database):
    _errors = sqlite3.Error

    def __init__(self, path: Path) -> None:
        self.name, self._uri = str(path), f"{path.absolute().as_uri()}?mode=rw"

    def erase(self, tables: Collection[str], wait_s: float) -> bool:
        """Even with secure_delete, a page keeps stale copies of rows that moved, so each table is written afresh.

        That zeroes its old pages in the log. They are then copied over the file's, and the log is dropped.
        """
        try:
            if tables:
                with self.transaction(write=True, wait_s=wait_s) as transaction:
                    for table in tables:
                        transaction.execute(f"CREATE TEMP TABLE live AS SELECT * FROM {table}")
                        transaction.execute(f"DELETE FROM {table}")
                        transaction.execute(f"INSERT INTO {table} SELECT * FROM live")
                        transaction.execute("DROP TABLE live")
            with closing(self._connect()) as connection:
                connection.execute(f"PRAGMA busy_timeout={round(wait_s * 1000)}")
                busy, *_ = connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
        except (sqlite3.OperationalError, WorkspaceError):
            return False
        return not busy

    def copy_to(self, path: Path) -> None:
        """The content as of one moment, into an empty file. It has no free pages, so nothing that was deleted."""
        with self.transaction(write=False) as transaction:
            transaction.execute("COMMIT")
            transaction.execute("PRAGMA query_only=OFF")
            transaction.execute("VACUUM INTO ?", [str(path.absolute())])
            transaction.execute("BEGIN")

    @contextmanager
    def _begun(self, write: bool, wait_s: float) -> Iterator[Transaction]:
        """No connection is kept: the last one to close empties the write-ahead log and removes it."""
        with closing(self._connect()) as connection:
            connection.execute(
                f"PRAGMA busy_timeout={round(wait_s * 1000)}" if write else "PRAGMA query_only=ON"
            )
            connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            try:
                yield _Transaction(connection)
            finally:
                connection.rollback()  # A cursor that a traceback holds would keep the lock past the close.

    def _connect(self, locking: str = "NORMAL") -> sqlite3.Connection:
        connection = sqlite3.connect(
            self._uri, timeout=database.WRITER_WAIT_S, isolation_level=None, uri=True
        )
        try:
            for pragma in (f"locking_mode={locking}", *_PRAGMAS):
                connection.execute(f"PRAGMA {pragma}")
        except sqlite3.Error as error:
            connection.close()
            if not error.sqlite_errorname.startswith("SQLITE_IOERR_SHM"):
                raise
            # A full disk has no room for the index that connections share. Taking turns, they need none.
            return self._connect("EXCLUSIVE")
        return connection

    def _problem(self, error: Any) -> str:
        return {
            sqlite3.SQLITE_BUSY: BUSY,
            sqlite3.SQLITE_FULL: FULL,
            sqlite3.SQLITE_IOERR: f"{error}. Check that the disk is sound and not full, and run this again",
            sqlite3.SQLITE_CORRUPT: f"{error}. Restore a backup into a new folder",
            sqlite3.SQLITE_NOTADB: f"{error}. Restore a backup into a new folder",
            sqlite3.SQLITE_CANTOPEN: f"{error}. Run this as the workspace's owner, on a disk that is not full",
        }.get(getattr(error, "sqlite_errorcode", 0) & 0xFF, str(error))

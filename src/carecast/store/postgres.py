"""A PostgreSQL database, named by a URL that may hold a password."""

import re
import secrets
import time
import weakref
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import polars as pl

from carecast.errors import InputError, MissingExtraError
from carecast.store.database import BUSY, FULL, Database, Transaction

try:
    import psycopg
except ImportError:
    raise MissingExtraError("A PostgreSQL workspace", "postgres") from None

_WRITER_LOCK = int.from_bytes(b"carecast")
_OLDER_SNAPSHOTS = """
    SELECT count(*) FROM pg_stat_activity
    WHERE datname = current_database() AND usesysid IS NOT NULL AND age(backend_xmin) > age(%s::xid)
"""


class _Transaction(Transaction):
    TIME, TEXT, BYTES = "timestamptz", 'text COLLATE "C"', "bytea"

    def _own(self, sql: str) -> str:
        return sql.replace("?", "%s")

    def table_names(self) -> set[str]:
        return {
            name
            for (name,) in self.execute("SELECT tablename FROM pg_tables WHERE schemaname = current_schema")
        }

    def stream(self, sql: str, parameters: Sequence[Any], rows: int) -> Iterator[list[tuple[Any, ...]]]:
        with self._connection.cursor(f"rows_{secrets.token_hex(4)}") as cursor:
            cursor.execute(self._own(sql), parameters)
            while found := cursor.fetchmany(rows):
                yield found

    def load(self, table: str, rows: pl.DataFrame) -> None:
        names = ", ".join(f'"{name}"' for name in rows.columns)
        with self._connection.cursor().copy(f"COPY {table} ({names}) FROM STDIN (FORMAT csv)") as copy:
            copy.write(rows.write_csv(include_header=False, quote_style="non_numeric"))

    def among(self, column: str, values: list[Any]) -> tuple[str, Any]:
        return f"{column} = ANY(?)", values

    def time_text(self, column: str) -> str:
        return f"""to_char({column} AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"+00:00"')"""

    def packed(self, expression: str, is_float: bool, order: str) -> str:
        return f"string_agg(coalesce({expression}::text, 'NULL'), ',' ORDER BY {order})"


class Postgres(Database):
    _errors = psycopg.Error

    def __init__(self, url: str) -> None:
        given = {"connect_timeout": "10", "application_name": "carecast", **_parameters(url)}
        self.name = f"postgresql://{given.get('host', '')}/{given.get('dbname', '')}"
        # A prepared statement's plan would not know how many rows a time range holds.
        self._connect = partial(psycopg.connect, autocommit=True, prepare_threshold=None, **given)
        self._idle: list[psycopg.Connection[Any]] = []
        weakref.finalize(self, _close, self._idle)

    def erase(self, tables: Collection[str], wait_s: float) -> bool:
        """Copy the live rows to new files. A plain VACUUM would leave the others' bytes in the pages that it frees."""
        if not tables:
            return True
        deadline = time.monotonic() + wait_s
        try:
            with self._connect() as connection:
                # A row that some snapshot can still see is copied too.
                now = connection.execute("SELECT pg_snapshot_xmax(pg_current_snapshot())::xid").fetchone()
                while (
                    seen := connection.execute(_OLDER_SNAPSHOTS, now).fetchone() != (0,)
                ) and time.monotonic() < deadline:
                    time.sleep(0.05)
                connection.execute(f"SET lock_timeout = {_timeout_ms(deadline - time.monotonic())}")
                notices: list[str | None] = []
                connection.add_notice_handler(lambda notice: notices.append(notice.severity_nonlocalized))
                connection.execute(f"VACUUM FULL {', '.join(tables)}")
        except psycopg.OperationalError:
            return False
        # Only a warning tells a role that the table is not its own.
        return not seen and "WARNING" not in notices

    @contextmanager
    def _begun(self, write: bool, wait_s: float) -> Iterator[Transaction]:
        # A writer's snapshot would date from before its wait, and miss what the last writer stored.
        connection = self._begin("READ COMMITTED" if write else "REPEATABLE READ READ ONLY")
        try:
            if write:
                connection.execute(f"SET LOCAL lock_timeout = {_timeout_ms(wait_s)}")
                connection.execute(f"SELECT pg_advisory_xact_lock({_WRITER_LOCK})")
            yield _Transaction(connection)
        except BaseException:
            with suppress(psycopg.Error):
                connection.rollback()
            connection.close()
            raise
        self._idle.append(connection)

    def _begin(self, isolation: str) -> "psycopg.Connection[Any]":
        """On an idle connection if there is one, and the server has not closed it."""
        begin = f"BEGIN ISOLATION LEVEL {isolation}"
        with suppress(IndexError, psycopg.OperationalError):
            return self._idle.pop().execute(begin).connection
        return self._connect().execute(begin).connection

    def _problem(self, error: Any) -> str:
        if isinstance(error, psycopg.errors.LockNotAvailable):
            return BUSY
        if isinstance(error, psycopg.errors.DiskFull):
            return FULL
        # Later lines may quote a row.
        return str(error).partition("\n")[0].rstrip(".") + ". Check the server, the URL and the role's rights"


def _parameters(url: str) -> dict[str, Any]:
    """Refuses what libpq would quote: a URL that it cannot parse, or whose password it takes for a host or port."""
    plain = re.sub(r"^postgres(ql)?(\+psycopg2?)?://", "postgresql://", url)
    try:
        if re.fullmatch(r"postgresql://([^@/]*@)?[^@]*", plain):
            found = psycopg.conninfo.conninfo_to_dict(plain)
            if re.fullmatch(r"[\d,]*", str(found.get("port", ""))):
                return found
    except (psycopg.Error, UnicodeError):
        pass
    raise InputError(
        "The database's URL is not understood. Write it like postgresql://user:password@host:5432/name, "
        "with %40 for @, %2F for / and %25 for % in a name or password."
    )


def _timeout_ms(wait_s: float) -> int:
    return max(round(wait_s * 1000), 1)  # 0 would wait for ever.


def _close(connections: "list[psycopg.Connection[Any]]") -> None:
    for connection in connections:
        connection.close()

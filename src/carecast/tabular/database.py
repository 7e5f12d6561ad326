"""The rows of a query. No message repeats the URL or the driver's own words: either may hold a password."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl
import sqlalchemy as sa

from carecast.errors import InputError, Option, Private
from carecast.tabular.header import named
from carecast.tabular.options import ReadOptions
from carecast.tabular.sources import DatabaseSource


def query_batches(
    database: DatabaseSource, options: ReadOptions, rows: int = 200_000
) -> Iterator[pl.DataFrame]:
    """At least one frame, all of it text: SQLite lets one column hold numbers, dates and words."""
    engine = _engine(database)
    if not options.query:
        raise InputError(
            "Say which rows to read, as in ",
            Option("query", "SELECT * FROM my_table"),
            ".",
            source=database.name,
        )
    try:
        connection = engine.connect()
    except (sa.exc.SQLAlchemyError, TypeError, ValueError):
        raise InputError(
            "Could not connect. Check the host, port, database name, user and password in the URL.",
            source=database.name,
        ) from None
    with connection:  # Nothing is committed.
        try:
            if engine.name == "sqlite":
                connection.exec_driver_sql("PRAGMA query_only = ON")
            elif engine.name == "postgresql":
                connection.exec_driver_sql("SET TRANSACTION READ ONLY")
                _times_as_text(connection)
                if database.timeout_s:
                    connection.exec_driver_sql(
                        f"SET LOCAL statement_timeout = {database.timeout_s * 1000:.0f}"
                    )
            plain = connection.execution_options(stream_results=True, no_parameters=True)
            result = plain.exec_driver_sql(options.query)
            names = named(list(result.keys())).names
            while True:
                batch = result.fetchmany(rows)
                columns = zip(*batch, strict=True) if batch else [()] * len(names)
                cells = (list(map(_text, column)) for column in columns)
                yield pl.DataFrame(dict(zip(names, cells, strict=True)), dict.fromkeys(names, pl.String))
                if len(batch) < rows:
                    return
        except sa.exc.SQLAlchemyError as error:
            cause = str(getattr(error, "orig", "it returns no rows")).partition("\n")[0]
            if isinstance(error, sa.exc.DataError):  # Its text quotes a cell.
                cause = "a value does not fit its type"
            if engine.url.password:
                cause = cause.replace(engine.url.password, "***")
            raise InputError(
                "The query failed",
                Private(f": {cause}"),
                ". Correct ",
                Option("query"),
                ".",
                source=database.name,
            ) from None


def _text(cell: Any) -> str | None:
    if isinstance(cell, list):
        return ";".join(str(part) for part in cell if part is not None)
    return None if cell is None else str(cell)


def _times_as_text(connection: sa.Connection) -> None:
    """Psycopg 3 refuses a whole query for one time of infinity."""
    connection.exec_driver_sql("SET LOCAL DateStyle = ISO")
    if connection.dialect.driver == "psycopg":
        from psycopg.types.string import TextLoader

        for name in ("date", "timestamp", "timestamptz"):
            connection.connection.driver_connection.adapters.register_loader(name, TextLoader)  # type: ignore[union-attr]


def _engine(database: DatabaseSource) -> sa.Engine:
    if database.url.lower().startswith(("ftp", "sftp", "gs:", "file:")):
        raise InputError(
            "Only http, https, s3 and hdfs addresses are read. Download the file, or pipe it in and give - as its name."
        )
    try:
        url = sa.make_url(database.url)
        if (
            url.get_backend_name() == "sqlite"
            and "uri" not in url.query
            and not Path(url.database or "").is_file()
        ):
            raise FileNotFoundError  # Connecting would create it.
        return sa.create_engine(url, poolclass=sa.NullPool)
    except FileNotFoundError:
        problem = "There is no such SQLite file. An absolute path takes four slashes: sqlite:////data/my.db."
    except ImportError as error:
        problem = f'Its driver is not installed. Install the Python package for "{error.name}".'
    except (sa.exc.SQLAlchemyError, ValueError):
        problem = "The URL is not understood. Write it like postgresql://user:password@host/name."
    raise InputError(problem, source=database.name)

"""Open a workspace of any released format as this release's.

Format 1 kept each long table as Parquet blocks in a table `blocks`, and records and models together in `documents`.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from datetime import UTC, datetime
from functools import partial
from os import PathLike

import msgspec
import polars as pl

from carecast.hospitals import Hospital
from carecast.inputs.visits.tables import LAST_NUMBER, MIGRATED_AT, VERSIONS, placed
from carecast.metrics import METRICS
from carecast.store.schema import FORMAT, MODELS, RECORDS, create_tables, format_of
from carecast.store.store import Session, Store
from carecast.workspace.catalog import TABLES

Progress = Callable[[str], AbstractContextManager[Callable[[float], None] | None]]
"""Given what is being done, it yields what to call with the share done."""

_TABLE_OF = {
    "counts": "counts",
    "visits": "visits",
    "visits/overruled": "overruled_visits",
    "visits/forgotten": "forgotten_visits",
    "visits/exports": "visit_exports",
    "published/edge_arrivals": "edge_arrivals",
    "published": "readings",
    "derived": "readings",
    "superseded": "replaced_readings",
    "forecasts": "forecasts",
    "waits/issued": "waits",
    "waits/stretch": "wait_calibration",
    "scorecard/noted": "open_scores",
    "scorecard/sums": "scores",
}
"""By a dataset's name, less any metric. The others held only what is worked out again."""


def open_store(folder: str | PathLike[str], progress: Progress = nullcontext) -> Store:  # type: ignore[assignment]
    """All of a migration is one transaction, so a kill or a full disk leaves the old format whole."""
    store = Store(folder)
    with store.read() as session:
        found, names = format_of(store.database, session.transaction), session.transaction.table_names()
    if found < FORMAT or not names >= {table.name for table in TABLES}:
        with store.write() as session:
            found = format_of(store.database, session.transaction)  # Another command may have been first.
            create_tables(session.transaction, TABLES)
            if found == 1:
                with progress(f"Migrating {folder} to workspace format {FORMAT}") as on_progress:
                    _from_format_1(session, on_progress if callable(on_progress) else lambda _share: None)
    return store


def _from_format_1(session: Session, on_progress: Callable[[float], None]) -> None:
    sql, tables = session.transaction, {table.name: table for table in TABLES}
    for name, content in sql.execute("SELECT name, content FROM documents").fetchall():
        if name == "hospitals":
            session.save_hospitals(msgspec.json.decode(content, type=list[Hospital]))
        elif name.startswith("waits/model/"):
            sql.execute(f"INSERT INTO {MODELS} VALUES (?, ?)", [name, content])
        else:
            sql.execute(f"INSERT INTO {RECORDS} VALUES (?, ?)", [name, content.decode()])
    blocks = sql.execute("SELECT dataset, start_us, length(parquet) FROM blocks ORDER BY 1, 2").fetchall()
    done, total, visits = 0, sum(size for *_, size in blocks), 0
    for dataset, start_us, size in blocks:
        family, _, metric = (
            dataset.rpartition("/") if dataset.split("/")[-1] in METRICS else (dataset, "", None)
        )
        if family in _TABLE_OF:
            block = sql.scalar(
                "SELECT parquet FROM blocks WHERE dataset = ? AND start_us = ?", [dataset, start_us]
            )
            rows = _frame(block)
            if family == "visits":
                rows, visits = placed(rows.with_row_index("number", visits + 1)), visits + rows.height
                session.table(VERSIONS, since=0, until=1).insert(rows.with_columns(visit="number"))
            session.table(tables[_TABLE_OF[family]]).insert(_converted(family, metric, rows))
        on_progress((done := done + size) / total)
    session.save_record(LAST_NUMBER, visits + 1)
    session.save_record(MIGRATED_AT, datetime.now(UTC))
    if sql.scalar("SELECT count(*) FROM presence"):
        from carecast.workspace.migration_of_pings import migrate_pings  # It loads Numba.

        migrate_pings(session, partial(_presence, session))
    for table in ("blocks", "documents", "presence"):
        sql.execute(f"DROP TABLE {table}")


def _frame(block: bytes) -> pl.DataFrame:
    """Some were stored behind a page of zeros."""
    return pl.read_parquet(block.lstrip(b"\0"))


def _presence(session: Session, dataset: str) -> pl.DataFrame | None:
    blocks = session.transaction.execute("SELECT parquet FROM presence WHERE dataset = ?", [dataset])
    frames = [_frame(block) for (block,) in blocks]
    return pl.concat(frames, rechunk=False) if frames else None


def _converted(family: str, metric: str | None, rows: pl.DataFrame) -> pl.DataFrame:
    """A table takes only the columns that it has. No row knows its ingest, since none was recorded."""
    source = "visits" if family == "derived" else "published"
    rows = rows.with_columns(
        pl.col(pl.Float32).cast(pl.Float64), metric=pl.lit(metric), source=pl.lit(source)
    )
    if family == "visits/exports":
        mark = pl.col("digest").str.splitn("/", 2).struct.rename_fields(["digest", "hospital_id"])
        return rows.select("time", mark.struct.unnest())
    if family == "forecasts":
        return rows.with_columns(pl.col(pl.Float64).round(3))
    if family == "scorecard/sums":
        return rows.with_columns(
            pl.col("^.*error$") / pl.col("cases"), coverage=pl.col("inside") / pl.col("cases")
        )
    return rows

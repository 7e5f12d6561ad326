"""The state of ping counting, kept as one Parquet block for each period of time.

It is millions of rows that only carecast reads, and blocks move at the speed of Polars.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from io import BytesIO
from typing import Any

import polars as pl

from carecast.store.database import Transaction
from carecast.store.sqlite import BLOCKS

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_SCAN_BYTES = 64 << 20
PADDING = bytes(4096)
"""SQLite keeps the start of a value in a page that rows share, and leaves stale copies there when it moves rows,
even with secure_delete. Behind a page of zeros, a block lies wholly in pages of its own, which deleting does zero."""


@dataclass(frozen=True)
class Dataset:
    """The layout of one part of the state. Its name, columns and period are part of the workspace format."""

    name: str
    schema: pl.Schema
    """Times are declared in UTC. They are read back in the workspace's zone."""
    period: timedelta
    time: str = "time"
    """The column, never null, that decides a row's block."""


class Blocks:
    """A dataset inside one transaction. A range includes its start and excludes its end."""

    def __init__(self, transaction: Transaction, dataset: Dataset, timezone: str) -> None:
        self._transaction = transaction
        self._dataset = dataset
        self._timezone = timezone
        self._time_us = pl.col(dataset.time).dt.epoch("us")
        self._period_us = dataset.period // _MICROSECOND

    def read(
        self, start: datetime | None = None, end: datetime | None = None, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        """Rows in the range, block by block from the earliest. `where` picks among them, and sees UTC times."""
        rows = self._load(*self._overlapping(start, end), where).filter(self._within(start, end))
        return rows.with_columns(pl.col(pl.Datetime).dt.convert_time_zone(self._timezone))

    def upsert(self, rows: pl.DataFrame, key: Sequence[str]) -> None:
        """Add rows in place of stored ones with the same `key`, which includes the time."""
        for start_us, block in self._by_block(rows):
            stored = self._load(start_us, start_us)
            if stored.height:
                block = block.join(stored, on=block.columns, how="anti", nulls_equal=True)
                stored = stored.join(block, on=key, how="anti", nulls_equal=True)
            if block.height:
                self._store(start_us, pl.concat([stored, block]).sort(key))

    def replace(self, rows: pl.DataFrame, start: datetime | None = None, end: datetime | None = None) -> None:
        """Make `rows`, which lie in the range, its whole content."""
        emptied = set(self._select("start_us", *self._overlapping(start, end)))
        cut = sorted(emptied & {self._block_of(edge) for edge in (start, end) if edge is not None})
        kept = [self._load(start_us, start_us).filter(~self._within(start, end)) for start_us in cut]
        for start_us, block in self._by_block(pl.concat([*kept, self._stored_form(rows)], rechunk=False)):
            self._store(start_us, block)
            emptied.discard(start_us)
        for start_us in emptied:
            self._delete(start_us)

    def remove(self, where: pl.Expr) -> pl.DataFrame:
        """Delete the rows that match, and return them. Only their blocks are written again."""
        removed = self.read(where=where)
        for start_us, _ in self._by_block(removed):
            start = _EPOCH + start_us * _MICROSECOND
            end = start + self._dataset.period
            self.replace(self.read(start, end, ~where.fill_null(False)), start, end)
        return removed

    def _stored_form(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(pl.col(name).cast(kind) for name, kind in self._dataset.schema.items())

    def _by_block(self, rows: pl.DataFrame) -> Iterator[tuple[int, pl.DataFrame]]:
        """One at a time, so that a large table is not held twice."""
        rows = self._stored_form(rows)
        places = rows.select(self._time_us // self._period_us * self._period_us).with_row_index("row")
        groups = places.group_by(self._dataset.time).agg("row").sort(self._dataset.time)
        for start_us, members in zip(*groups, strict=True):
            yield start_us, rows[members]

    def _block_of(self, time: datetime) -> int:
        return _microseconds(time) // self._period_us * self._period_us

    def _overlapping(self, start: datetime | None, end: datetime | None) -> tuple[int, int]:
        """The starts of the first and the last block that may hold the range."""
        return -(2**62) if start is None else self._block_of(start), 2**62 if end is None else _microseconds(
            end
        ) - 1

    def _within(self, start: datetime | None, end: datetime | None) -> pl.Expr:
        after = pl.lit(True) if start is None else self._time_us >= _microseconds(start)
        before = pl.lit(True) if end is None else self._time_us < _microseconds(end)
        return after & before

    def _select(self, column: str, first_us: int, last_us: int) -> list[Any]:
        query = (
            f"SELECT {column} FROM {BLOCKS} WHERE dataset = ? AND start_us BETWEEN ? AND ? ORDER BY start_us"
        )
        return [
            found for (found,) in self._transaction.execute(query, [self._dataset.name, first_us, last_us])
        ]

    def _load(self, first_us: int, last_us: int, where: pl.Expr | None = None) -> pl.DataFrame:
        """Some blocks at a time, so that the rows that `where` drops are never all in memory."""
        parts, waiting = [self._dataset.schema.to_frame()], []
        starts_us = self._select("start_us", first_us, last_us)
        for start_us in starts_us:
            waiting += [block.removeprefix(PADDING) for block in self._select("parquet", start_us, start_us)]
            if start_us == starts_us[-1] or sum(map(len, waiting)) > _SCAN_BYTES:
                rows, waiting = pl.scan_parquet(waiting, use_statistics=False), []
                parts.append((rows if where is None else rows.filter(where)).collect())
        return pl.concat(parts, rechunk=False)

    def _store(self, start_us: int, block: pl.DataFrame) -> None:
        """A block that has not changed is not written again."""
        buffer = BytesIO()
        block.rechunk().write_parquet(buffer, compression="lz4", statistics=False)
        parquet = PADDING + buffer.getvalue()
        if [parquet] != self._select("parquet", start_us, start_us):
            self._delete(start_us)
            row = self._dataset.name, start_us, parquet
            self._transaction.change(BLOCKS, f"INSERT INTO {BLOCKS} VALUES (?, ?, ?)", row)

    def _delete(self, start_us: int) -> None:
        place = self._dataset.name, start_us
        self._transaction.change(BLOCKS, f"DELETE FROM {BLOCKS} WHERE dataset = ? AND start_us = ?", place)


def _microseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MICROSECOND

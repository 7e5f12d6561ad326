"""Ordinary SQL tables, read and written as frames."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.privacy import hash_text
from carecast.ragged import firsts, ranges
from carecast.store.database import Transaction
from carecast.times import time_type

TIME = time_type("UTC")

_ISO = "%Y-%m-%dT%H:%M:%S%.f+00:00"
"""It sorts as text, since `+` comes before `.`."""
_BATCH = 100_000
_SQL_TYPES = {pl.Float64: "DOUBLE PRECISION", pl.Int64: "BIGINT", pl.Boolean: "BOOLEAN"}


@dataclass(frozen=True, eq=False)
class Table:
    """The layout of one table. Its name and columns are part of the workspace format."""

    name: str
    columns: Mapping[str, Any]
    """Each is `TIME`, `pl.String`, `pl.Float64`, `pl.Int64`, `pl.Boolean`, or `pl.UInt64` for a keyed hash."""
    key: tuple[str, ...]
    """The order in which rows are kept and read."""
    time: str = "time"
    """The column, never null, that ranges apply to."""
    unique: bool = True
    """Whether the key is a primary one. Otherwise it may repeat, and hold nulls."""
    index: str | None = None
    """One more column that rows are looked up by."""
    rare: str | None = None
    """A flag that is seldom set. The rows that have it are found without reading the others."""
    personal: bool = False
    """Whether its rows are about people, and so must expire and be erased on request."""
    bookkeeping: bool = False
    """No answer depends on it, so a change leaves the workspace's version as it is."""

    def create(self, transaction: Transaction) -> None:
        types: dict[Any, str] = {**_SQL_TYPES, TIME: transaction.TIME}
        parts = [f'"{name}" {types.get(kind, transaction.TEXT)}' for name, kind in self.columns.items()]
        parts += [f"PRIMARY KEY ({_listed(self.key)})"] * self.unique
        transaction.execute(
            f"CREATE TABLE {self.name} ({', '.join(parts)}) {transaction.KEYED * self.unique}"
        )
        for columns in [self.key] * (not self.unique) + [(self.index,)] * bool(self.index):
            transaction.execute(f"CREATE INDEX {self.name}_{columns[0]} ON {self.name} ({_listed(columns)})")
        if self.rare:
            transaction.execute(
                f'CREATE INDEX {self.name}_{self.rare} ON {self.name} ({_listed(self.key)}) WHERE "{self.rare}"'
            )


class Rows:
    """Those rows of a table that have the values in `where`, inside one transaction. A list means any of its values.

    A range includes its start and excludes its end. Times come back in `timezone`.
    """

    def __init__(
        self, transaction: Transaction, table: Table, timezone: str, where: Mapping[str, Any]
    ) -> None:
        self._transaction, self._table, self._timezone, self._where = transaction, table, timezone, where
        self.schema = pl.Schema(
            {name: time_type(timezone) if kind == TIME else kind for name, kind in table.columns.items()}
        )

    def read(
        self, start: datetime | None = None, end: datetime | None = None, columns: Sequence[str] = ()
    ) -> pl.DataFrame:
        """In the order of the key."""
        table, names = self._table, list(columns or self.schema)
        if table.unique and table.key[-2:] == ("hospital_id", table.time):
            return self._read_series(start, end, names)
        found = list(self.batches(start, end, names))
        return pl.concat(found, rechunk=True) if found else self._empty(names)

    def batches(
        self, start: datetime | None = None, end: datetime | None = None, columns: Sequence[str] = ()
    ) -> Iterator[pl.DataFrame]:
        names, (rows, parameters) = list(columns or self.schema), self._within(start, end)
        order = ", ".join(
            f'{self._table.name}."{name}"' + " NULLS FIRST" * (not self._table.unique)
            for name in self._table.key
        )
        query = f"SELECT {', '.join(map(self._selected, names))} {rows} ORDER BY {order}"
        for batch in self._transaction.stream(query, parameters, _BATCH):
            yield self._decoded(
                pl.DataFrame(batch, {name: self._sent_as(name) for name in names}, orient="row")
            )

    def summary(
        self, start: datetime | None = None, end: datetime | None = None, by: str = ""
    ) -> pl.DataFrame:
        """For each value of the text column `by`, how many `rows` it has, and their `first` and `last` time."""
        rows, parameters = self._within(start, end)
        return self._summary(
            by, f"SELECT {by}, {', '.join(self._figures())} {rows} GROUP BY {by}", parameters
        )

    def extents(self, end: datetime) -> pl.DataFrame:
        """As `summary` by hospital, for a table keyed by it and the time. Over years it takes a third as long."""
        others = {name: value for name, value in self._where.items() if name != "hospital_id"}
        rows, parameters = Rows(self._transaction, self._table, self._timezone, others)._within(None, end)
        each = ", ".join(
            f"(SELECT {figure} {rows} AND hospital_id = h.hospital_id)" for figure in self._figures()
        )
        chosen, ids = self._transaction.among("hospital_id", self._where["hospital_id"])
        query = f"SELECT hospital_id, {each} FROM hospitals h WHERE {chosen}"
        return self._summary("hospital_id", query, [*parameters * 3, ids]).filter(pl.col("rows") > 0)

    def _figures(self) -> list[str]:
        edges = (f'{edge}("{self._table.time}")' for edge in ("min", "max"))
        return ["count(*)", *map(self._transaction.time_text, edges)]

    def _summary(self, by: str, query: str, parameters: list[Any]) -> pl.DataFrame:
        schema = {by: pl.String, "rows": pl.Int64, "first": pl.String, "last": pl.String}
        found = pl.DataFrame(self._transaction.execute(query, parameters).fetchall(), schema, orient="row")
        return found.with_columns(self._as_times(["first", "last"]))

    def count(self, start: datetime | None = None, end: datetime | None = None) -> int:
        rows, parameters = self._within(start, end)
        return self._transaction.scalar(f"SELECT count(*) {rows}", parameters)

    def latest(self, until: datetime | None = None) -> datetime | None:
        """The latest time that is not after `until`."""
        rows, parameters = self._within(None, until, "<=")
        newest = self._transaction.time_text(f'max("{self._table.time}")')
        found = self._transaction.scalar(f"SELECT {newest} {rows}", parameters)
        return found and datetime.fromisoformat(found).astimezone(ZoneInfo(self._timezone))

    def insert(self, rows: pl.DataFrame) -> None:
        """A column that `rows` lacks takes its value in `where`, or is null."""
        for batch in rows.iter_slices(_BATCH):
            self._transaction.load(self._table.name, self._encoded(self._whole(batch)))
            self._transaction.changed.add(self._table.name)

    def remove(self, rows: pl.DataFrame) -> None:
        """Delete those with the same keys."""
        if rows.height:
            name, key = self._table.name, self._table.key
            same = " AND ".join(f'"{column}" = ?' for column in key)
            keys = self._encoded(self._whole(rows).select(key)).rows()
            self._transaction.change(name, f"DELETE FROM {name} WHERE {same}", *keys)

    def delete(self, start: datetime | None = None, end: datetime | None = None) -> int:
        rows, parameters = self._within(start, end)
        return self._transaction.change(self._table.name, f"DELETE {rows}", parameters)

    def upsert(self, rows: pl.DataFrame) -> None:
        """Add rows in place of those with the same keys. What is stored already is not written again."""
        if rows.height:
            rows = self._whole(rows)
            stored = self.read(rows[self._table.time].min())  # type: ignore[arg-type]
            changed = without(rows, stored)
            self.remove(changed.join(stored, on=self._table.key, how="semi"))
            self.insert(changed)

    def replace(self, rows: pl.DataFrame, start: datetime | None = None, end: datetime | None = None) -> None:
        """Make `rows`, which lie in the range, its whole content. What is stored already is not written again."""
        rows, stored = self._whole(rows), self.read(start, end)
        if self._table.unique:
            self.remove(without(stored, rows))
            self.insert(without(rows, stored))
        elif not rows.sort(rows.columns).equals(stored.sort(rows.columns)):
            self.delete(start, end)
            self.insert(rows)

    def _read_series(self, start: datetime | None, end: datetime | None, names: list[str]) -> pl.DataFrame:
        """One row for each hospital, with its numbers and times packed into text.

        For years of readings that takes a third of the time of making a Python object of each value.
        """
        groups, (rows, parameters) = self._table.key[:-1], self._within(start, end)
        packed = [name for name in names if name not in groups]
        columns = [
            self._transaction.packed(
                self._selected(name), self.schema[name] == pl.Float64, f'"{self._table.time}"'
            )
            for name in packed
        ]
        listed = _listed(groups)
        query = f"SELECT count(*), {listed}, {', '.join(columns)} {rows} GROUP BY {listed} ORDER BY {listed}"
        if not (found := self._transaction.execute(query, parameters).fetchall()):
            return self._empty(names)
        counts, *cells = zip(*found, strict=True)
        texts, sizes = dict(zip([*groups, *packed], cells, strict=True)), np.array(counts)
        owner = pl.Series(np.arange(len(sizes), dtype=np.uint32).repeat(sizes))
        return pl.DataFrame(
            [
                self._unpacked(name, texts[name], sizes)
                if name in packed
                else pl.Series(name, texts[name]).gather(owner)
                for name in names
            ]
        )

    def _empty(self, names: list[str]) -> pl.DataFrame:
        return pl.DataFrame(schema={name: self.schema[name] for name in names})

    def _unpacked(self, name: str, texts: Sequence[str], sizes: Ints) -> pl.Series:
        """Hospitals mostly have the same list of times, so each distinct list is parsed once."""
        seen: dict[str, int] = {}
        first_with = np.array([seen.setdefault(text, row) for row, text in enumerate(texts)])
        cells = pl.Series(name, list(seen)).str.split(",").explode().cast(self._sent_as(name), strict=False)
        values = self._decoded(cells.to_frame()).to_series()
        if len(seen) == len(texts):
            return values
        starts = firsts(sizes * (first_with == np.arange(len(texts))))[first_with]
        return values.gather(ranges(starts, sizes).astype(np.uint32))

    def _within(
        self, start: datetime | None, end: datetime | None, before: str = "<"
    ) -> tuple[str, list[Any]]:
        """FROM and WHERE, and their parameters."""
        conditions: list[tuple[str, Any]] = [
            self._transaction.among(f'"{name}"', value)
            if isinstance(value, list)
            else (f'"{name}" = ?', value)
            for name, value in self._where.items()
        ]
        for sign, edge in ((">=", start), (before, end)):
            if edge is not None:
                conditions.append((f'"{self._table.time}" {sign} ?', _iso(edge)))
        # A partial index is used only where its condition is spelled out.
        rare = [f'"{self._table.rare}"'] * (self._where.get(self._table.rare or "") is True)
        where = " AND ".join([*(condition for condition, _ in conditions), *rare]) or "1 = 1"
        return f"FROM {self._table.name} WHERE {where}", [value for _, value in conditions]

    def _whole(self, rows: pl.DataFrame) -> pl.DataFrame:
        fixed = {name: value for name, value in self._where.items() if not isinstance(value, list)}
        missing = {name: pl.lit(fixed.get(name)) for name in self.schema if name not in rows}
        return rows.with_columns(**missing).select(self.schema.names()).cast(self.schema)

    def _selected(self, name: str) -> str:
        return self._transaction.time_text(f'"{name}"') if self._table.columns[name] == TIME else f'"{name}"'

    def _sent_as(self, name: str) -> Any:
        return kind if (kind := self._table.columns[name]) in _SQL_TYPES else pl.String

    def _as_times(self, names: Iterable[str]) -> pl.Expr:
        """Polars parses a format of fixed width seven times as fast, so the fraction of a second is read apart."""
        text = pl.col(names)
        whole = text.str.head(19).str.to_datetime(
            "%Y-%m-%dT%H:%M:%S", time_unit="us", strict=False, cache=False
        )
        fraction = text.str.slice(19).str.strip_suffix("+00:00").cast(pl.Float64, strict=False).fill_null(0)
        return (whole.to_physical() + (fraction * 1e6).round().cast(pl.Int64)).cast(time_type(self._timezone))

    def _decoded(self, rows: pl.DataFrame) -> pl.DataFrame:
        kinds = self._table.columns
        hashes, times = ([name for name in rows.columns if kinds[name] == kind] for kind in (pl.UInt64, TIME))
        return rows.with_columns(
            self._as_times(times), pl.col(hashes).str.to_integer(base=16, dtype=pl.UInt64)
        )

    def _encoded(self, rows: pl.DataFrame) -> pl.DataFrame:
        hashes = [hash_text(column) for column in rows if column.dtype == pl.UInt64]
        return rows.with_columns(
            *hashes,
            pl.col(pl.Datetime).dt.convert_time_zone("UTC").dt.replace_time_zone(None).dt.strftime(_ISO),
            pl.col(pl.Float64).fill_nan(None),
            # PostgreSQL's text cannot hold a NUL.
            pl.col(pl.String).str.replace_all("\0", "\ufffd", literal=True),
        )


def without(rows: pl.DataFrame, others: pl.DataFrame) -> pl.DataFrame:
    """The rows that are not, in every column, one of the others."""
    if rows.is_empty() or others.is_empty():
        return rows
    return rows.join(others, on=rows.columns, how="anti", nulls_equal=True, maintain_order="left")


def _iso(time: datetime) -> str:
    """As `_ISO` writes it, which leaves out a fraction's last three digits if they are zeros."""
    fraction = time.microsecond
    digits = "microseconds" if fraction % 1000 else "milliseconds" if fraction else "seconds"
    return time.astimezone(UTC).isoformat(timespec=digits)


def _listed(columns: Sequence[str | None]) -> str:
    return ", ".join(f'"{name}"' for name in columns)

"""One source of pings, in batches of rows, so that memory stays bounded however large it is."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import chain
from pathlib import Path

import polars as pl

from carecast.parallel import ahead
from carecast.readers.columns import KINDS, PINGS
from carecast.readers.pings.rows import PingColumns, find_columns
from carecast.tabular.delimited import Delimited
from carecast.tabular.formats import format_of, load, scan_parquet, typed_sheet
from carecast.tabular.names import find
from carecast.tabular.options import ReadOptions
from carecast.tabular.records import json_lines
from carecast.tabular.sheet import OVERFLOW, Sheet
from carecast.tabular.sources import DatabaseSource, File, Origin, refusing_damage
from carecast.tabular.text import Text

BATCH_ROWS = 400_000
PARQUET_SPAN_BYTES = 256 << 20
"""Polars maps a Parquet file into memory and lets go only when a scan ends, so a large one takes several."""


class PingSource:
    """`head` and `columns` are known at once. `batches` can be called once."""

    def __init__(self, origin: Origin, options: ReadOptions) -> None:
        self.origin, self._options = origin, options
        self.done = 0.0
        """The share of the source that has been read."""
        self.rows = 0
        """How many have been gone through, blank ones included."""
        self.span: range | None = None
        self.text: Text | None = None
        self._delimited: Delimited | None = None
        self._parquet_rows = 0
        form = format_of(origin, options) if isinstance(origin, File) else None
        self._frames: Callable[[list[str]], Iterable[pl.DataFrame]]
        if isinstance(origin, File) and form == "delimited":
            self._open_delimited(Delimited(origin, options, KINDS))
        elif isinstance(origin, File) and form == "parquet":
            self._open_parquet(origin)
        elif isinstance(origin, File) and form == "jsonl":
            self._open_json_lines(origin)
        elif isinstance(origin, DatabaseSource):
            from carecast.tabular.database import query_batches

            batches = query_batches(origin, options)
            self.head = typed_sheet(next(batches), origin.name, "database query")
            self._frames = lambda _: chain([self.head.frame], batches)
        else:
            whole = load(origin, options, KINDS)
            self.head = replace(whole, frame=whole.frame.head(2000))
            self._frames = lambda names: whole.frame.select(names).iter_slices(BATCH_ROWS)
        self.head.quote_only([])  # Any cell may be a device's id.
        self.columns: PingColumns = find_columns(self.head, options)
        chosen = [find(c.column, self.head.header, self.head.source) for c in options.conditions]
        self.columns_read = list(dict.fromkeys(self.columns.names() + chosen))

    def _open_delimited(self, file: Delimited) -> None:
        self._delimited, self.text = file, file.text
        self.head = file.sheet(file.layout.parse(file.head))

        def frames(names: list[str]) -> Iterator[pl.DataFrame]:
            columns, head = self.columns, self.head.frame
            kinds = dict.fromkeys(filter(None, (columns.lat, columns.lon, columns.accuracy)), pl.Float64())
            numbers = {
                name: kind
                for name, kind in (kinds | {columns.time.stamp: pl.Int64()}).items()
                if self._options.decimal != "," and not head[name].cast(kind, strict=False).has_nulls()
            }
            if (
                columns.lat not in numbers
            ):  # Nothing then shows that the accuracy's 1.234 has a decimal point.
                numbers.pop(columns.accuracy or "", None)

            def parse(block: bytes) -> pl.DataFrame:
                """Where a cell is not the number that the first rows promise, only its text can say what is wrong."""
                while typed := dict(numbers):
                    frame = file.layout.parse(block, dict.fromkeys(names, pl.String()) | typed)
                    if not (doubted := [name for name in typed if frame[name].has_nulls()]):
                        return frame
                    if doubted != [columns.accuracy]:
                        break
                    numbers.pop(doubted[0], None)  # It may be empty, so it is text from here on.
                return file.layout.parse(block)

            return ahead(parse, file.blocks())

        self._frames = frames

    def _open_parquet(self, file: File) -> None:
        with refusing_damage(file.name, "Parquet"):
            scan, total = scan_parquet(file)
            self.head = typed_sheet(scan.head(2000).collect(), file.name, "Parquet")
        span = max(BATCH_ROWS, total)
        if isinstance(file.path, Path):  # A remote file is streamed from its start.
            self._parquet_rows, span = total, max(BATCH_ROWS, total * PARQUET_SPAN_BYTES // file.size + 1)

        def frames(names: list[str]) -> Iterator[pl.DataFrame]:
            wanted = scan.select(pl.nth(self.head.header.index(name)).alias(name) for name in names)
            with refusing_damage(file.name, "Parquet"):
                own = self.span or range(total)
                for start in own[::span]:
                    rows = wanted.slice(start, min(span, own.stop - start))
                    for frame in rows.collect_batches():
                        self.done += frame.height / total
                        yield frame

        self._frames = frames

    def _open_json_lines(self, file: File) -> None:
        self.text = Text(file, self._options.encoding)
        blocks = iter(self.text)
        first = json_lines(next(blocks), file.name)
        if not PINGS.matches("accuracy", first.columns):  # An optional key may first come later.
            first = first.with_columns(accuracy=pl.lit(None, pl.String))
        self.head = typed_sheet(first, file.name, "JSON Lines")
        ours = dict(zip(self.head.frame.columns, first.columns, strict=True))

        def frames(names: list[str]) -> Iterator[pl.DataFrame]:
            keys = {ours[name]: name for name in names if name != OVERFLOW}
            numbers = [
                ours[name] for name in (self.columns.lat, self.columns.lon, self.columns.accuracy) if name
            ]
            if not (self.span and self.span.start):
                yield self.head.frame
            yield from ahead(
                lambda block: json_lines(block, file.name, list(keys), numbers).rename(keys), blocks
            )

        self._frames = frames

    def spans(self, length: int) -> list[range]:
        """Stretches of about `length` bytes that can be read apart: a text's bytes, or a Parquet file's rows."""
        if self.text:
            return self.text.spans(length)
        if not isinstance(self.origin, File) or self.origin.packing:
            return []
        rows, parts = self._parquet_rows, min(round(self.origin.size / length), self._parquet_rows)
        return [range(rows * part // parts, rows * (part + 1) // parts) for part in range(parts)]

    def narrow(self, span: range) -> None:
        """Have `batches` give one of `spans` alone. Its rows are numbered as if they came first."""
        self.span = span
        if self.text:
            self.text.span = span

    def batches(self) -> Iterator[Sheet]:
        names = self.columns_read + [OVERFLOW] * (OVERFLOW in self.head.frame.columns)
        for frame in _gathered(self._frames(names)):
            if self.text is not None:
                self.done = self.text.consumed / max(1, self.text.file.size)
            yield replace(self.head, frame=frame, first_row=self.head.first_row + self.rows)
            self.rows += frame.height

    @property
    def cut(self) -> bool:
        """The last line has no line end. This is known once all has been read."""
        return self._delimited is not None and self._delimited.cut


def _gathered(frames: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
    """Frames of the same types are joined up to `BATCH_ROWS`, since each check has a fixed cost."""
    group: list[pl.DataFrame] = []
    for frame in frames:
        if group and (sum(map(len, group)) >= BATCH_ROWS or frame.schema != group[0].schema):
            yield pl.concat(group, rechunk=False)
            group = []
        group.append(frame)
    if group:
        yield pl.concat(group, rechunk=False)

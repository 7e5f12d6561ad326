"""One source of pings as a stream of sheets, which in a large source hold only what the sieve passed on."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import TYPE_CHECKING, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.parallel import ahead
from carecast.readers.columns import KINDS, PINGS
from carecast.readers.pings.rows import Columns, Near, find_columns
from carecast.tabular.delimited import Delimited
from carecast.tabular.formats import (
    format_of,
    load,
    scan_parquet,
    typed_sheet,
)
from carecast.tabular.names import find
from carecast.tabular.options import ReadOptions
from carecast.tabular.records import json_lines
from carecast.tabular.sheet import OVERFLOW, Sheet
from carecast.tabular.sources import Database, File, Origin, refusing_damage
from carecast.tabular.text import Text

if TYPE_CHECKING:
    from carecast.readers.pings.sieve import Sieve, Sifted

Item = TypeVar("Item")

SIEVE_FROM_BYTES = 16 << 20
SIEVE_FROM_ROWS = 300_000
"""Below these the sieve saves less time than loading it takes. Several files' sizes count together."""
BATCH_ROWS = 250_000
PARQUET_SPAN_BYTES = 256 << 20
"""Polars maps a Parquet file into memory and lets go only when a scan ends, so a large one takes several."""


@dataclass
class Part:
    sheet: Sheet
    """The rows to read in full."""
    spared: int = 0
    """Valid rows far from every hospital, which the sieve has counted."""
    samples: list[NDArray[np.float64]] = field(default_factory=list)
    """Positions from all the rows, if the sieve has seen them."""


class Parts:
    """`head` and `columns` are known at once. `read` can be called once."""

    def __init__(self, origin: Origin, options: ReadOptions, files: int = 1) -> None:
        self.origin, self._options, self._files = origin, options, min(files, 16)
        self.sieve: Sieve | None = None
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
        self._large = (
            isinstance(origin, File)
            and self._files * origin.size * (8 if origin.packing else 1) >= SIEVE_FROM_BYTES
        )
        if isinstance(origin, File) and form == "delimited":
            self._delimited = Delimited(origin, options, KINDS)
            self.text = self._delimited.text
            self.head = self._delimited.sheet(self._delimited.layout.parse(self._delimited.head))
        elif isinstance(origin, File) and form == "parquet":
            self._open_parquet(origin)
        elif isinstance(origin, File) and form == "jsonl":
            self._open_json_lines(origin)
        elif isinstance(origin, Database):
            from carecast.tabular.database import query_batches

            batches = query_batches(origin, options)
            self.head = typed_sheet(next(batches), origin.name, "database query")
            self._frames = lambda _: chain([self.head.frame], batches)
        else:
            whole = load(origin, options, KINDS)
            self.head = replace(whole, frame=whole.frame.head(2000))
            self._large = whole.frame.height >= SIEVE_FROM_ROWS
            self._frames = lambda names: whole.frame.select(names).iter_slices(BATCH_ROWS)
        self.columns: Columns = find_columns(self.head, options)

    def _open_parquet(self, file: File) -> None:
        with refusing_damage(file.name, "Parquet"):
            scan = scan_parquet(file)
            self.head = typed_sheet(scan.head(2000).collect(), file.name, "Parquet")
            total = self._parquet_rows = scan.select(pl.len()).collect().item()
        self._large = self._files * total >= SIEVE_FROM_ROWS
        span = max(BATCH_ROWS, total * PARQUET_SPAN_BYTES // file.size + 1)

        def frames(names: list[str]) -> Iterator[pl.DataFrame]:
            wanted = scan.select(pl.nth(self.head.header.index(name)).alias(name) for name in names)
            with refusing_damage(file.name, "Parquet"):
                own = self.span or range(total)
                for start in own[::span]:
                    rows = wanted.slice(start, min(span, own.stop - start))
                    for frame in rows.collect_batches() if self._large else [rows.collect()]:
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
        """Have `read` give one of `spans` alone. Its rows are numbered as if they came first."""
        self.span = span
        if self.text:
            self.text.span = span

    def read(self, near: Near | None, options: ReadOptions) -> Iterator[Part]:
        """With no `near`, every row is passed on."""
        near = near if self._large and not options.where else None
        parts = self._from_text(self._delimited, near, options) if self._delimited else None
        if parts is None:
            chosen = [find(c.column, self.head.header, self.head.source) for c in options.conditions]
            names = list(dict.fromkeys(self.columns.names() + chosen))
            names += [OVERFLOW] * (OVERFLOW in self.head.frame.columns)
            parts = self._from_frames(self._frames(names), near, options)
        for part in parts:
            if self.text is not None:
                self.done = self.text.consumed / max(1, self.text.file.size)
            yield part

    @property
    def cut(self) -> bool:
        """The last line has no line end. This is known once all has been read."""
        return self._delimited is not None and self._delimited.cut

    def _from_frames(
        self, frames: Iterable[pl.DataFrame], near: Near | None, options: ReadOptions
    ) -> Iterator[Part]:
        if near is None:
            for frame in frames:
                yield Part(replace(self.head, frame=frame, first_row=self.head.first_row + self.rows))
                self.rows += frame.height
            return
        from carecast.readers.pings.sieve import FrameSieve

        sieve = self.sieve = FrameSieve(self.head, self.columns, near, options)

        def sift(frame: pl.DataFrame) -> "tuple[Sifted, pl.DataFrame]":
            sifted = sieve.sift_frame(frame)
            return sifted, frame[sifted.passed]

        for group in _gathered(ahead(sift, frames), lambda result: result[0]):
            numbers = []
            for sifted, _ in group:
                numbers.append(sifted.passed + self.rows)
                self.rows += sifted.rows
            frame = pl.concat([passed for _, passed in group], how="diagonal_relaxed", rechunk=True)
            yield self._part(frame, numbers, [sifted for sifted, _ in group])

    def _from_text(self, file: Delimited, near: Near | None, options: ReadOptions) -> Iterator[Part] | None:
        """None if the text sieve is of no use here. The blocks are then parsed whole, and sifted as frames."""
        self._frames = lambda _: ahead(file.layout.parse, file.blocks())
        if near is None:
            return None
        from carecast.readers.pings.sieve import TextSieve

        sieve = TextSieve(self.head, file.head, file.layout, self.columns, near, options)
        if not sieve.usable:
            return None
        self.sieve = sieve

        def parts() -> Iterator[Part]:
            for group in _gathered(ahead(sieve.sift_text, file.blocks()), lambda result: result[0]):
                numbers = []
                for sifted, _, rest in group:
                    unseen = rest.count(b"\n") + (not rest.endswith(b"\n") and bool(rest))
                    numbers += [sifted.passed + self.rows, np.arange(unseen) + self.rows + sifted.rows]
                    self.rows += sifted.rows + unseen
                frame = file.layout.parse(b"".join(piece for _, *pieces in group for piece in pieces))
                yield self._part(frame, numbers, [sifted for sifted, *_ in group])

        return parts()

    def _part(self, frame: pl.DataFrame, numbers: list[NDArray[np.int64]], sifted: "list[Sifted]") -> Part:
        sheet = replace(self.head, frame=frame, row_numbers=self.head.first_row + np.concatenate(numbers))
        spared = sum(one.rows - len(one.passed) for one in sifted)
        return Part(sheet, spared, [one.sample for one in sifted])


def _gathered(results: Iterable[Item], sifted_of: "Callable[[Item], Sifted]") -> Iterator[list[Item]]:
    """Groups that are large enough to be worth a call to Polars, and frequent enough for a progress bar."""
    group: list[Item] = []
    passed = 0
    for result in results:
        group.append(result)
        passed += len(sifted_of(result).passed)
        if passed >= BATCH_ROWS or len(group) >= 64:
            yield group
            group, passed = [], 0
    if group:
        yield group

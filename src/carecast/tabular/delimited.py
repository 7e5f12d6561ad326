"""CSV and its relatives: work out the layout from the first rows, then let Polars parse the rest."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

import polars as pl

from carecast.errors import InputError
from carecast.tabular.header import HEAD_ROWS, Header, cell_type, find_header
from carecast.tabular.names import Kind
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import OVERFLOW, Sheet, is_total
from carecast.tabular.sources import File, refusing_damage, truncated
from carecast.tabular.text import MAX_LINE_BYTES, Text

SEPARATORS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}
"""In order of preference: commas and spaces also turn up inside numbers and dates."""

_SEP_LINE = re.compile(r'"?sep=(.)"?[,;\t]*\r?\n', re.IGNORECASE)


@dataclass
class Layout:
    source: str
    separator: str
    header: Header
    skipped_bytes: int
    full_rows: bool
    """The first rows write out every cell, empty ones too, so a short last row is a cut one."""
    loose: bool
    """Spaces stand between separators and quotes, or pad the columns, which Polars does not allow for."""

    def parse(self, block: bytes, types: Mapping[str, pl.DataType] | None = None) -> pl.DataFrame:
        """Every column as text, or only those in `types`, with null for a cell that is not of its type."""
        # Polars notices a stray quote only if it reads every column strictly. Otherwise it loses the rows after one.
        quoted = b'"' in block
        typed = {} if quoted else dict(types or {})
        schema = dict.fromkeys([*self.header.names, OVERFLOW], pl.String()) | typed

        def read(data: bytes) -> pl.DataFrame:
            rows = pl.scan_csv(
                data,
                has_header=False,
                separator=self.separator,
                quote_char='"' if b'"' in data else None,  # Looking out for quotes doubles the time.
                schema=schema,
                truncate_ragged_lines=True,
                missing_columns="insert",
                extra_columns="ignore",
                raise_if_empty=False,
                ignore_errors=any(kind != pl.String for kind in schema.values()),
            )
            rows = rows.collect().lazy() if quoted else rows
            rows = rows.select(pl.nth([list(schema).index(name) for name in types or schema]))
            return rows.cast(dict(types or {}), strict=False).collect()  # type: ignore[arg-type]

        if not self.loose:
            # Polars refuses a quote inside a cell, as in 5" nail. Python's reader takes it, but is 18 times slower.
            with suppress(pl.exceptions.PolarsError):
                return read(block)
        with refusing_damage(self.source, "text"):
            return read(self._requoted(block))

    def _requoted(self, block: bytes) -> bytes:
        """The block as Python's more lenient reader understands it."""
        written = io.StringIO()
        writer = csv.writer(written, delimiter=self.separator)
        try:
            for row in _rows(block.decode(), self.separator):
                if any(
                    cell.count("\n")
                    and cell.count(self.separator) >= len(self.header.names) - 1 > 0
                    and cell.endswith("\n")
                    for cell in row[-1:]
                ):
                    raise csv.Error
                writer.writerow(row)
        except csv.Error:
            raise InputError(
                'A quote (") is opened and never closed, so the rows after it cannot be told apart. '
                "The file may be truncated. Close the quote, or export the file again.",
                source=self.source,
            ) from None
        return written.getvalue().encode()

    def is_cut(self, line: bytes, before: bytes) -> bool:
        """Whether a last line with no line end is part of a row, and not a whole row or a footer."""
        text = line.decode().rpartition("\n")[2]
        if line.count(b'"') % 2 and re.search(f'(?:^|{re.escape(self.separator)})"[^"]*$', text):
            return True
        last, previous = (next(_rows(t, self.separator), []) for t in (text, before.decode(errors="replace")))
        if len(last) == len(previous) > 0 and _is_cut_time(last[-1], previous[-1].strip()):
            return True
        if not self.full_rows or not any(last) or not len(last) < len(self.header.names) <= len(previous):
            return False
        first, above = last[0].strip(), previous[0].strip()
        if is_total(first) or first.startswith(("#", "(", "*")):
            return False
        if len(last) == 1:
            return len(first) <= len(above) + 2 and (" " not in first or " " in above)
        return cell_type(first) == cell_type(above) and not first.endswith(":")


def _is_cut_time(cell: str, above: str) -> bool:
    """What is left of "2025-01-13 10:00" may still read as a time, such as the 1st of the month or 1 o'clock."""
    shape, whole = (re.sub(r"\d", "0", text) for text in (cell, above))
    if cell_type(above) != "time" or ":" not in above or shape in ("", whole) or not whole.startswith(shape):
        return False
    # Exports drop a midnight, or zero seconds, from an otherwise even column.
    return not (re.search(r":00(\.0+)?$", shape) or shape == re.split("[ T]", whole)[0])


def _rows(text: str, separator: str) -> Iterator[list[str]]:
    return csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)


def _separator(text: str) -> str:
    """The one that gives the most rows the same number of cells."""

    def agreement(separator: str) -> int:
        rows = [row for row in islice(_rows(text, separator), HEAD_ROWS) if any(row)]
        widths = Counter(map(len, rows[len(rows) // 2 :]))
        if not widths or (width := widths.most_common(1)[0][0]) == 1:
            return 0
        if len(rows[0]) == 1 and not any(
            len(row) > 1 and "number" not in map(cell_type, row) for row in rows
        ):
            return 0  # One column of decimal commas, or of dates such as "May 5, 2025".
        return sum(len(row) > 1 for row in rows) + sum(len(row) == width for row in rows)

    best = max(list(SEPARATORS)[:-1], key=agreement)
    if agreement(best):
        return best
    lines = [line.split() for line in text.splitlines()[:HEAD_ROWS] if line.strip()]
    aligned = len({len(cells) for cells in lines}) == 1 and any("number" in map(cell_type, c) for c in lines)
    return " " if aligned and len(lines[0]) > 1 else "\t"


def find_layout(head: bytes, options: ReadOptions, source: str, kinds: Sequence[Kind]) -> Layout:
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_BYTES))
    text = head.decode()
    declared = _SEP_LINE.match(text)
    try:
        separator = declared[1] if declared and declared[1].isascii() else _separator(text)
        lines = io.StringIO(text, newline="")
        rows: list[Sequence[str]] = []
        ends = [0]
        for row in islice(
            csv.reader(iter(lines.readline, ""), delimiter=separator, skipinitialspace=True), HEAD_ROWS
        ):
            rows.append([] if declared and not rows else [cell.strip() for cell in row])
            ends.append(lines.tell())
    except csv.Error:
        raise InputError("This is not a table that can be read. Save it as CSV.", source=source) from None
    header = find_header(rows, options, source, kinds)
    body = [row for row in rows[header.body :] if any(row)]
    widths = Counter(map(len, body))
    if widths and options.header and all(row[-1:] == [""] for row in body if len(row) > len(header.names)):
        widths = Counter(min(len(row), len(header.names)) for row in body)
    return Layout(
        source,
        separator,
        header,
        skipped_bytes=len(text[: ends[header.body]].encode()),
        full_rows=sum(n for width, n in widths.items() if width < len(header.names)) <= 1,
        loose=separator == " " or f'{separator} "' in text,
    )


class Delimited:
    """A delimited text file, whose rows come in blocks. It can be gone through once."""

    def __init__(self, file: File, options: ReadOptions, kinds: Sequence[Kind] = ()) -> None:
        self.text = Text(file, options.encoding)
        self._rest = iter(self.text)
        head = next(self._rest, b"")
        if len(head) < 4096:
            head += next(self._rest, b"")
        self.layout = find_layout(head, options, file.name, kinds)
        self.head = head[self.layout.skipped_bytes :]
        self.cut = False

    def blocks(self) -> Iterator[bytes]:
        elsewhere = self.text.span and self.text.span.start
        earlier, block = b"", next(self._rest, b"") if elsewhere else self.head
        for following in self._rest:
            yield block
            earlier, block = block, following
        self.cut = bool(block) and not block.endswith((b"\n", b"\r"))
        if self.cut:
            before, _, last = (earlier[-(1 << 16) :] + block[-(1 << 20) :]).rpartition(b"\n")
            if self.layout.is_cut(last, before.rpartition(b"\n")[2]):
                raise truncated(self.layout.source)
        yield block

    def sheet(self, frame: pl.DataFrame) -> Sheet:
        layout, encoding = self.layout, self.text.encoding or "ASCII"
        form = f"text in {encoding}, separated by {SEPARATORS.get(layout.separator, repr(layout.separator))}"
        if self.text.file.packing:
            form += f", compressed with {self.text.file.packing}"
        header = layout.header
        return Sheet(
            frame,
            layout.source,
            form,
            header.body + 1,
            header.unnamed,
            layout.separator,
            guess=self.text.guess,
        )

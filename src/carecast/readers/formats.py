"""Any source as a sheet. A file's format is told from its content, since names often mislead."""

import io
import re
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from hashlib import sha256
from typing import Any, Literal

import msgspec
import polars as pl

from carecast.errors import InputError
from carecast.parallel import thread_map
from carecast.readers.delimited import SEPARATORS, Layout, find_layout
from carecast.readers.header import HEAD_ROWS, Header, check_width, familiarity, find_header, named
from carecast.readers.names import key, listing, lookup
from carecast.readers.options import ReadOptions
from carecast.readers.sheet import OVERFLOW, Sheet
from carecast.readers.sources import (
    Database,
    File,
    Frame,
    Origin,
    Source,
    check_expansion,
    check_table_size,
    origins,
)
from carecast.readers.text import Text

Format = Literal["parquet", "excel", "json", "jsonl", "arff", "delimited"]
BLOCK_BYTES = 8 << 20


def format_of(file: File) -> Format:
    head = file.head(1 << 16)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"SQLite format 3"):
        raise InputError("This is a database. Give it as sqlite:///PATH, with --query.", source=file.name)
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if re.match(rb"\[\s*[{\]]|\{\s*\n", start):
        return "json"
    if re.match(rb'\{\s*"', start):
        return "jsonl"
    if re.match(rb"<(?:!doctype|html|\?xml|table)", start, re.IGNORECASE):
        raise InputError("This is a web page or XML, not a table. Save it as CSV or .xlsx.", source=file.name)
    return "arff" if re.search(rb"(?im)^@relation\s", start) else "delimited"


def load(origin: Origin, options: ReadOptions) -> Sheet:
    """The whole table."""
    if isinstance(origin, Frame):
        return typed_sheet(_from_python(origin.table), origin.name, "data frame")
    if isinstance(origin, Database):
        from carecast.readers.database import query_batches

        frame = pl.concat(query_batches(origin, options), how="vertical_relaxed")
        return typed_sheet(frame, origin.name, "database query")
    match format_of(origin):
        case "parquet":
            with refusing_damage(origin.name, "Parquet"):
                return typed_sheet(scan_parquet(origin).collect(), origin.name, "Parquet")
        case "excel":
            return _workbook(origin, options)
        case "json" | "jsonl" as form:
            text = b"".join(_whole(Text(origin, options.encoding, BLOCK_BYTES, lines=form == "jsonl")))
            frame = json_lines(text, origin.name) if form == "jsonl" else _json(text, origin.name)
            return typed_sheet(frame, origin.name, "JSON Lines" if form == "jsonl" else "JSON")
        case "arff":
            return _arff(origin, options)
    text_file = Delimited(origin, options)
    blocks = []
    for block in text_file.blocks():
        check_table_size(text_file.text.expanded, origin.name)
        blocks.append(block)
    return text_file.sheet(pl.concat(thread_map(text_file.layout.parse, blocks), rechunk=False))


def header_of(origin: Origin, options: ReadOptions) -> list[str]:
    """The columns' names, without reading more of a large file than its start."""
    if isinstance(origin, Database):
        from carecast.readers.database import query_batches

        return named(next(query_batches(origin, options, 1)).columns).names
    if isinstance(origin, File):
        match format_of(origin):
            case "delimited":
                return Delimited(origin, options).layout.header.names
            case "parquet":
                with refusing_damage(origin.name, "Parquet"):
                    return named(scan_parquet(origin).collect_schema().names()).names
            case "jsonl":
                head = next(iter(Text(origin, options.encoding, BLOCK_BYTES)))
                return named(json_lines(head, origin.name).columns).names
    return load(origin, options).header


def header_signature(sources: Source, options: ReadOptions) -> str:
    """The same for every export of one feed: a digest of the first table's column names, in any order."""
    names = sorted(map(key, header_of(origins(sources)[0], options)))
    return sha256("\n".join(names).encode()).hexdigest()[:16]


class Delimited:
    """A delimited text file, whose rows come in blocks. It can be gone through once."""

    def __init__(self, file: File, options: ReadOptions, block_bytes: int = BLOCK_BYTES) -> None:
        self.text = Text(file, options.encoding, block_bytes)
        self._rest = iter(self.text)
        head = next(self._rest, b"")
        if len(head) < 4096:
            head += next(self._rest, b"")
        self.layout = find_layout(head, options, file.name)
        self.head = head[self.layout.skipped_bytes :]
        self.cut = False

    def blocks(self) -> Iterator[bytes]:
        earlier, block = b"", self.head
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
        return Sheet(frame, layout.source, form, header.body + 1, header.unnamed, layout.separator)


def truncated(source: str, row: int | None = None) -> InputError:
    return InputError(
        "The last line stops in the middle of a row, so the file looks truncated. "
        "Copy or export it again, or delete that line.",
        source=source,
        row=row,
    )


@contextmanager
def refusing_damage(source: str, form: str) -> Iterator[None]:
    """Replace the parser's own message, which may quote a device's id or position."""
    try:
        yield
    except (
        pl.exceptions.PolarsError,
        pl.exceptions.PanicException,
        msgspec.DecodeError,
        OSError,
        RecursionError,
    ):
        raise InputError(
            f"The {form} file is truncated or damaged. Copy or export it again.", source=source
        ) from None


def typed_sheet(frame: pl.DataFrame, source: str, form: str, first_row: int = 1) -> Sheet:
    check_width(frame.width, source)
    header = named(frame.columns)
    return Sheet(
        frame.rename(dict(zip(frame.columns, header.names, strict=True))),
        source,
        form,
        first_row,
        header.unnamed,
    )


def scan_parquet(file: File) -> pl.LazyFrame:
    return pl.scan_parquet(file.content() if file.packing else file.path, glob=False)


def _whole(text: Text) -> Iterator[bytes]:
    for block in text:
        check_table_size(text.expanded, text.file.name)
        yield block


def _from_python(table: Any) -> pl.DataFrame:
    if isinstance(table, pl.LazyFrame):
        return table.collect()
    if isinstance(table, pl.DataFrame):
        return table
    if isinstance(table, pl.Series):
        return table.to_frame()
    if type(table).__module__.partition(".")[0] == "pandas" and hasattr(table, "index"):
        frame = table.to_frame("value" if table.name is None else table.name) if table.ndim == 1 else table
        levels = [name for name in frame.index.names if name is not None and name not in frame.columns]
        if levels:
            frame = frame.reset_index(levels)
        elif frame.index.dtype.kind == "M" and not any(kind.kind == "M" for kind in frame.dtypes):
            frame = frame.rename_axis("time").reset_index(drop="time" in frame.columns)
        names = named([str(name) for name in frame.columns]).names
        return pl.DataFrame([_from_pandas(frame.iloc[:, at]).alias(name) for at, name in enumerate(names)])
    if hasattr(table, "__arrow_c_stream__"):
        return pl.DataFrame(table)
    raise InputError(f"A {type(table).__name__} is not a table. Give a path, or a pandas or Polars frame.")


def _from_pandas(column: Any) -> pl.Series:
    try:
        return pl.from_pandas(column.rename(""))  # type: ignore[return-value]
    except (ValueError, TypeError, OverflowError, pl.exceptions.PolarsError):  # Objects of several types.
        return pl.Series(
            [None if gone else str(v) for v, gone in zip(column, column.isna(), strict=True)], dtype=pl.String
        )


def json_lines(text: bytes, source: str, keys: Sequence[str] = ()) -> pl.DataFrame:
    """Every value as text, so that a long id never passes through a float. Broken lines are marked."""

    def parse(lines: bytes, more: Sequence[str] = ()) -> pl.DataFrame:
        found = (
            dict.fromkeys([*keys, *more], pl.String())
            if keys
            else pl.scan_ndjson(lines, infer_schema_length=None).collect_schema()
        )
        check_width(len(found), source)
        return pl.read_ndjson(
            lines, schema={k: t if t.is_nested() else pl.String() for k, t in found.items()}
        )

    with suppress(pl.exceptions.PolarsError):
        return parse(text)
    lines, broken = text.split(b"\n"), msgspec.json.encode({OVERFLOW: "broken"})
    decoder = msgspec.json.Decoder(dict[str, msgspec.Raw])
    for position, line in enumerate(lines):
        try:
            decoder.decode(line.strip() or b"{}")
        except (msgspec.DecodeError, RecursionError):
            if position == len(lines) - 1:
                raise truncated(source) from None
            lines[position] = broken
    with refusing_damage(source, "JSON Lines"):
        return parse(b"\n".join(lines), [OVERFLOW])


def _json(text: bytes, source: str) -> pl.DataFrame:
    with refusing_damage(source, "JSON"):
        records = msgspec.json.decode(text)
    if isinstance(records, dict):
        lists = [value for value in records.values() if isinstance(value, list)]
        records = lists[0] if len(lists) == 1 else None
    if not records or not all(isinstance(record, dict) for record in records):
        raise InputError(
            "The JSON is empty, or is not a list of records. Give one object a row.", source=source
        )
    return json_lines(msgspec.json.Encoder().encode_lines(records), source)


def _arff(file: File, options: ReadOptions) -> Sheet:
    text = b"".join(_whole(Text(file, options.encoding, BLOCK_BYTES))).decode()
    top, *data = re.split(r"(?im)^[ \t]*@data[^\n]*\n?", text, maxsplit=1)
    found = re.findall(r"""(?im)^\s*@attribute\s+(?:'([^']*)'|"([^"]*)"|(\S+))""", top)
    if not data or not found:
        raise InputError(
            "The ARFF file has no @attribute or @data lines. It may be truncated.", source=file.name
        )
    if re.search(r"(?m)^\s*\{", data[0]):
        raise InputError("Sparse ARFF is not supported. Save it in the dense form.", source=file.name)
    check_width(len(found), file.name)
    header = named(["".join(parts) for parts in found])
    body = re.sub(r"(?m)^\s*%.*$", "", data[0])
    body = re.sub(
        r"""(?m)(?:^|(?<=,))[ \t]*(?:'((?:[^'\\\n]|\\.)*)'[ \t]*|\?[ \t]*(?=,|\r?$))""",
        lambda cell: '"' + re.sub(r"\\(.)", r"\1", cell[1]).replace('"', '""') + '"' if cell[1] else "",
        body,
    )
    layout = Layout(file.name, ",", header, skipped_bytes=0, full_rows=True, loose=True)
    return Sheet(layout.parse(body.encode()), file.name, "ARFF", top.count("\n") + 2, separator=",")


def _workbook(file: File, options: ReadOptions) -> Sheet:
    import fastexcel

    content = file.content()
    try:
        if content.startswith(b"PK"):
            expanded = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
            check_expansion(expanded, len(content), file.name)
            check_table_size(expanded, file.name)
        book = fastexcel.read_excel(content)
        names = book.sheet_names
        if options.sheet is not None:
            if (chosen := lookup(options.sheet, names)) is None:
                raise InputError(
                    f'There is no sheet "{options.sheet}". The sheets are {listing(names)}.', source=file.name
                )
            names = [chosen]
        grids = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()
            for name in names
        }
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(
            "The workbook is damaged or has a password. Save it again as .xlsx, without one.",
            source=file.name,
        ) from None
    tables: dict[str, tuple[tuple[int, bool], Header]] = {}
    errors = []
    for name, grid in grids.items():
        rows = [[(cell or "").strip() for cell in row] for row in grid.head(HEAD_ROWS).rows()]
        try:
            header = find_header(rows, options, file.name)
        except InputError as error:
            errors.append(error)
            continue
        has_rows = grid.height > header.body
        tables[name] = (
            (min(familiarity(header.names, options), 2) * has_rows, has_rows and grid.width > 1),
            header,
        )
    if not tables:
        raise errors[0]
    best = max(merit for merit, _ in tables.values())
    likely = [name for name, (merit, _) in tables.items() if merit == best]
    if len(likely) > 1:
        raise InputError(
            f"The sheets {listing(likely)} each hold a table. Choose one with --sheet.", source=file.name
        )
    name, header = likely[0], tables[likely[0]][1]
    grid = grids[name].slice(header.body)
    grid.columns = header.names
    return Sheet(grid, file.name, f'Excel, sheet "{name}"', header.body + 1, header.unnamed)

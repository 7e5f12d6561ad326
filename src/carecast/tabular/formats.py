"""Any source as a sheet. A file's format is told from its content, since names often mislead."""

import codecs
import re
from collections.abc import Sequence
from dataclasses import replace
from hashlib import sha256
from typing import Literal

import polars as pl

from carecast.errors import InputError, Option
from carecast.parallel import ahead
from carecast.tabular.arff import read_arff
from carecast.tabular.delimited import Delimited
from carecast.tabular.frames import as_polars
from carecast.tabular.header import check_width, named
from carecast.tabular.names import Kind, key
from carecast.tabular.options import ReadOptions
from carecast.tabular.records import is_json_lines, json_lines, json_records, records_inside
from carecast.tabular.remote import RemotePath
from carecast.tabular.sheet import Sheet
from carecast.tabular.sources import (
    DatabaseSource,
    File,
    FrameSource,
    Origin,
    Source,
    check_table_size,
    origins,
    refusing_damage,
)
from carecast.tabular.text import Text

Format = Literal["parquet", "excel", "json", "jsonl", "arff", "hl7", "delimited"]
_HL7 = re.compile(rb"\x0b?(?:MSH|FHS|BHS)([^\w\s,;])[^\w\s]{2,5}(?:\1|[\r\n])")


def format_of(file: File, options: ReadOptions | None = None) -> Format:
    head = file.head(1 << 16)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "excel"
    if head.startswith(b"SQLite format 3"):
        raise InputError(
            "This is a database. Give it as sqlite:///PATH, with ", Option("query"), ".", source=file.name
        )
    start = head.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \t\r\n")
    if _HL7.match(start):
        return "hl7"
    if re.match(rb'\[\s*[{\]]|\{\s*["\n]|(?:(?://|#|```).*\n)+\{\s*"', start):
        return "jsonl" if is_json_lines(start) and not (options and options.records) else "json"
    if re.match(rb"<(?:!doctype|html|\?xml|table)", start, re.IGNORECASE):
        raise InputError("This is a web page or XML, not a table. Save it as CSV or .xlsx.", source=file.name)
    return "arff" if re.search(rb"(?im)^@relation\s", start) else "delimited"


def is_fhir(file: File) -> bool:
    start = file.head(1 << 18).lstrip(b"\xef\xbb\xbf \t\r\n")
    return start.startswith((b"{", b"[")) and re.search(rb'"resourceType"\s*:\s*"[A-Z]', start) is not None


def holds_events(file: File, options: ReadOptions) -> bool:
    """Whether it is HL7 or FHIR. With the option `records`, FHIR is read as a plain table."""
    return format_of(file) == "hl7" or (not options.records and is_fhir(file))


def wide_encoding(file: File) -> str | None:
    """UTF-16, if the file has its byte-order mark. Any other encoding of HL7 is named in the message itself."""
    return "utf-16" if file.head(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE) else None


def is_pbf(file: File) -> bool:
    return b"\x09OSMHeader" in file.head(16)


def load(origin: Origin, options: ReadOptions, kinds: Sequence[Kind] = ()) -> Sheet:
    """The whole table. The names that `kinds` use help to tell its header from a title."""
    if isinstance(origin, FrameSource):
        return typed_sheet(as_polars(origin.table), origin.name, "data frame")
    if isinstance(origin, DatabaseSource):
        from carecast.tabular.database import query_batches

        frame = pl.concat(query_batches(origin, options), how="vertical_relaxed")
        return typed_sheet(frame, origin.name, "database query")
    match format_of(origin, options):
        case "parquet":
            with refusing_damage(origin.name, "Parquet"):
                return typed_sheet(scan_parquet(origin)[0].collect(), origin.name, "Parquet")
        case "excel":
            from carecast.tabular.workbook import read_workbook

            return read_workbook(origin, options, kinds)
        case "json" | "jsonl" as form:
            text = Text(origin, options.encoding, lines=form == "jsonl")
            if form == "json":
                frame, inside = json_records(text.whole(), options.records, origin.name)
            else:
                frame = json_lines(text.whole(), origin.name)
                inside = records_inside(frame.row(0, named=True)) if frame.height else None
            sheet = typed_sheet(frame, origin.name, "JSON Lines" if form == "jsonl" else "JSON")
            return replace(sheet, guess=text.guess, records=inside)
        case "hl7":
            raise InputError("These are HL7 messages, which can be read only as visits.", source=origin.name)
        case "arff":
            return read_arff(origin, options)
    text_file = Delimited(origin, options, kinds)
    frames = []
    for frame in ahead(text_file.layout.parse, text_file.blocks()):
        check_table_size(text_file.text.expanded, origin.name)
        frames.append(frame)
    return text_file.sheet(pl.concat(frames, rechunk=False))


def header_of(origin: Origin, options: ReadOptions, kinds: Sequence[Kind] = ()) -> list[str]:
    """The columns' names, without reading more of a large file than its start."""
    if isinstance(origin, DatabaseSource):
        from carecast.tabular.database import query_batches

        return named(next(query_batches(origin, options, 1)).columns).names
    if isinstance(origin, File):
        match format_of(origin, options):
            case "delimited":
                return Delimited(origin, options, kinds).layout.header.names
            case "parquet":
                with refusing_damage(origin.name, "Parquet"):
                    return named(scan_parquet(origin)[0].collect_schema().names()).names
            case "jsonl":
                head = next(iter(Text(origin, options.encoding)))
                return named(json_lines(head, origin.name).columns).names
    return load(origin, options, kinds).header


def header_signature(sources: Source, options: ReadOptions, kinds: Sequence[Kind] = ()) -> str:
    """The same for every export of one feed: a digest of the first table's column names, in any order."""
    first = origins(sources)[0]
    if isinstance(first, File) and holds_events(first, options):
        # Messages have no header, so they are known by the facility that sends them.
        sender = re.search(rb"MSH([^\w\s])(?:.*?\1){2}(.*?)\1", first.head(4096).replace(b"\0", b""))
        names = ["FHIR"] if is_fhir(first) else ["HL7", sender[2].hex() if sender else ""]
    else:
        names = sorted(map(key, header_of(first, options, kinds)))
    return sha256("\n".join(names).encode()).hexdigest()[:16]


def typed_sheet(frame: pl.DataFrame, source: str, form: str) -> Sheet:
    check_width(frame.width, source)
    header = named(frame.columns)
    renamed = frame.rename(dict(zip(frame.columns, header.names, strict=True)))
    return Sheet(renamed, source, form, unnamed=header.unnamed)


def scan_parquet(file: File) -> tuple[pl.LazyFrame, int]:
    """A lazy scan of the file, and its number of rows."""
    stored = file.content() if file.packing else file.path
    if isinstance(stored, RemotePath):
        return stored.parquet()
    scan = pl.scan_parquet(stored, glob=False)
    return scan, scan.select(pl.len()).collect().item()

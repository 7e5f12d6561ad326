"""What a user points at (files, folders, globs, standard input, addresses, frames), opened as bytes."""

import bz2
import glob
import gzip
import io
import json
import lzma
import os
import re
import shutil
import sys
import weakref
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, TypeAlias

import msgspec
import polars as pl

from carecast.errors import InputError
from carecast.parallel import thread_map
from carecast.scratch import scratch_file
from carecast.tabular.remote import RemotePath, is_remote

Source: TypeAlias = Any
"""A path, folder, glob, "-", web, S3 or HDFS address, database URL, pandas or Polars frame, or a list of those."""

MAX_TABLE_BYTES = 2 << 30
"""The most that a table which is read whole may expand to. Pings are streamed, and have no such limit."""
MAX_EXPANSION = 250
"""Real exports shrink 3 to 30 times. This is checked once `FREE_EXPANSION_BYTES` have come out."""
FREE_EXPANSION_BYTES = 32 << 20
DOWNLOAD_S = 900.0
_REQUESTS_AT_ONCE = 8

_PACKINGS = {
    b"\x1f\x8b": "gzip",
    **{b"BZh%d1AY" % level: "bzip2" for level in range(1, 10)},
    b"\xfd7zXZ": "xz",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"\x04\x22\x4d\x18": "lz4",
}
_TABLE_NAME = re.compile(
    r"\.(csv|tsv|tab|txt|dat|data|psv|xlsx|xlsm|xlsb|xls|ods|parquet|pq|jsonl|ndjson|json|arff|hl7|er7|gz|bz2|xz|zst|lz4|zip)$",
    re.IGNORECASE,
)
_URL = re.compile(r"[A-Za-z][\w+]+://")


@dataclass
class File:
    """A file, or one member of a zip archive."""

    name: str
    path: Path | RemotePath
    size: int
    """As stored."""
    packing: str | None = None
    member: str | None = None
    spool: IO[bytes] | None = field(default=None, repr=False)
    """The private copy of a pipe or a download, which is deleted with this object."""

    @contextmanager
    def open(self) -> Iterator["Stream"]:
        with ExitStack() as stack:
            stored = stack.enter_context(self.path.open("rb"))
            try:
                yield Stream(self, stored, stack.enter_context(self._unpacked(stored)))
            except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
                if self.packing is None or getattr(error, "errno", None):
                    raise
                raise InputError(
                    f"The {self.packing} file is truncated or damaged. Copy or export it again.",
                    source=self.name,
                ) from None

    def _unpacked(self, stored: IO[bytes]) -> Any:
        match self.packing:
            case "gzip":
                return gzip.open(stored)
            case "bzip2":
                return bz2.open(stored)
            case "xz":
                return lzma.open(stored)
            case "zstd" | "lz4":
                import pyarrow as pa

                return io.BufferedReader(pa.CompressedInputStream(stored, self.packing))
            case "zip":
                try:
                    return zipfile.ZipFile(stored).open(str(self.member))
                except (RuntimeError, NotImplementedError):
                    raise InputError(
                        "The zip file has a password or an unusual compression. Unzip it first.",
                        source=self.name,
                    ) from None
        return stored

    def head(self, length: int) -> bytes:
        with self.open() as stream:
            return stream.read(length)

    def content(self) -> bytes:
        with self.open() as stream:
            parts = []
            while part := stream.read(FREE_EXPANSION_BYTES):
                parts.append(part)
                check_table_size(stream.expanded, self.name)
        return b"".join(parts)


class Stream:
    """A file's expanded bytes."""

    def __init__(self, file: File, stored: IO[bytes], unpacked: IO[bytes]) -> None:
        self._file, self._stored, self._unpacked = file, stored, unpacked
        self._start = stored.tell() if file.member else 0
        self.expanded = 0

    @property
    def consumed(self) -> int:
        """Stored bytes read so far."""
        return min(self._stored.tell() - self._start, self._file.size)

    def skip_to(self, position: int) -> None:
        """Only for a file that is not compressed."""
        self._stored.seek(max(position, self._stored.tell()))

    def read(self, length: int) -> bytes:
        data = self._unpacked.read(length)
        self.expanded += len(data)
        if self._file.packing:
            check_expansion(self.expanded, self.consumed, self._file.name)
        return data

    def read_lines(self, length: int, longest: int) -> bytes:
        """`length` bytes, and up to `longest` more to finish the line."""
        if self._file.packing:
            data, rest = self.read(length), self._unpacked.readline(longest)
            self.expanded += len(rest)
            return data + rest
        start = self._stored.tell()
        self._stored.seek(start + length)  # Look for the end first: joining two reads would copy the block.
        length += len(self._stored.readline(longest))
        self._stored.seek(start)
        return self.read(length)


@dataclass
class DatabaseSource:
    url: str = field(repr=False)
    name: str = "the database"
    """Never the URL, which may hold a password."""
    timeout_s: float | None = None
    """PostgreSQL itself gives the query up after this long."""


@dataclass
class FrameSource:
    table: Any
    name: str = "the data frame"


Origin: TypeAlias = File | DatabaseSource | FrameSource


def check_table_size(expanded: int, name: str) -> None:
    if expanded > MAX_TABLE_BYTES:
        raise InputError(
            f"The table is past the limit of {MAX_TABLE_BYTES >> 30} GiB. Split it into several files.",
            source=name,
        )


def check_expansion(expanded: int, stored: int, name: str) -> None:
    if expanded > max(FREE_EXPANSION_BYTES, MAX_EXPANSION * stored):
        raise InputError(
            f"The file expands past the limit of {MAX_EXPANSION} times its compressed size. "
            "If it is a real table, decompress it first.",
            source=name,
        )


def origins(sources: Source) -> list[Origin]:
    """Each table that `sources` stands for, in the order given. A file named twice is read once."""
    found: dict[object, Origin] = {}
    for source in sources if isinstance(sources, list | tuple) else [sources]:
        for origin in _expand(source):
            found.setdefault(
                (origin.path.resolve(), origin.member) if isinstance(origin, File) else id(origin), origin
            )
    if not found:
        raise InputError("There is nothing to read. Give at least one file.")
    return list(found.values())


def _expand(source: Source) -> list[Origin]:
    if isinstance(source, File | DatabaseSource | FrameSource):
        return [source]
    if not isinstance(source, str | os.PathLike):
        return [FrameSource(source)]
    text = os.fspath(source)
    if text == "-":
        return _piped(sys.stdin.buffer, "standard input")
    if is_web_address(text):
        return _downloaded(text)
    if is_remote(text):
        return _remote(text)
    if _URL.match(text):
        return [DatabaseSource(text)]
    path = Path(os.path.expanduser(text))  # noqa: PTH111 (Path.expanduser raises for "~$book.xlsx")
    if path.is_dir():
        inside = [
            child
            for child in sorted(path.rglob("*"))
            if _is_table(child.relative_to(path).parts) and child.is_file()
        ]
        if not inside:
            raise InputError("The folder has no tables, such as .csv or .parquet files.", source=text)
        return [file for child in inside for file in _files(child, str(child))]
    if path.is_file():
        return _files(path, text)
    if path.exists():
        with path.open("rb") as pipe:
            return _piped(pipe, text)
    matches = sorted(glob.glob(str(path), recursive=True))  # noqa: PTH207 (Path.glob takes no absolute pattern)
    if not matches:
        raise InputError("No such file. Check the name and the folder.", source=text)
    return [origin for match in matches if Path(match).exists() for origin in _expand(match)]


def _is_table(names: Sequence[str]) -> bool:
    """By the parts of its path in a folder. "." and "_" begin markers and unfinished files, and "~$" Excel's lock."""
    return bool(
        _TABLE_NAME.search(names[-1])
        and not any(name.startswith((".", "_", "~$")) for name in names)
        and not names[-1].lower().startswith(("readme", "license"))
    )


def _remote(address: str) -> list[Origin]:
    found = [path for path, below in RemotePath.of(address).listing() if not below or _is_table(below)]
    if not found:
        raise InputError("No such file, and no folder with tables. Check the address.", source=address)
    each = thread_map(lambda path: _files(path, str(path)), found, _REQUESTS_AT_ONCE)
    return [origin for origins in each for origin in origins]


def is_web_address(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def _downloaded(url: str) -> list[Origin]:
    from carecast.tabular.download import WebAddress, download, host_of

    spool = _new_spool()
    download(WebAddress(url, DOWNLOAD_S, MAX_TABLE_BYTES), spool)
    return spooled(spool, host_of(url))


def _piped(pipe: IO[bytes], name: str) -> list[Origin]:
    """Parquet, Excel and zip files are read from the end, and dates may take two passes; a pipe allows neither."""
    spool = _new_spool()
    shutil.copyfileobj(pipe, spool, 1 << 20)
    return spooled(spool, name)


def _new_spool() -> IO[bytes]:
    """A private file that is deleted once nothing refers to it."""
    held = ExitStack()
    spool = Path(held.enter_context(scratch_file()).name).open("w+b")  # noqa: SIM115
    weakref.finalize(spool, held.close)
    return spool


def spooled(spool: IO[bytes], name: str) -> list[Origin]:
    """The tables in a temporary file that has just been written, called `name` in messages."""
    spool.flush()
    return _files(Path(spool.name), name, spool)


def _files(path: Path | RemotePath, name: str, spool: IO[bytes] | None = None) -> list[Origin]:
    try:
        with path.open("rb") as stored:
            magic, size = stored.read(8), stored.seek(0, os.SEEK_END)
    except OSError as error:
        raise InputError(f"{error.strerror}.", source=name) from None
    packing = next((kind for start, kind in _PACKINGS.items() if magic.startswith(start)), None)
    whole = File(name, path, size, packing, spool=spool)
    if not magic.startswith(b"PK\x03\x04"):
        return [whole]
    try:
        with path.open("rb") as stored, zipfile.ZipFile(stored) as archive:
            members = sorted(archive.infolist(), key=lambda member: member.filename)
    except zipfile.BadZipFile:
        raise InputError(
            "The Excel or zip file is truncated or damaged. Copy or export it again.", source=name
        ) from None
    if any(member.filename in ("[Content_Types].xml", "mimetype") for member in members):
        return [whole]
    tables = [
        m for m in members if _TABLE_NAME.search(m.filename) and not Path(m.filename).name.startswith(".")
    ]
    if not tables:
        raise InputError("The zip file has no tables, such as .csv files.", source=name)
    return [File(f"{name}:{m.filename}", path, m.compress_size, "zip", m.filename, spool) for m in tables]


def truncated(source: str) -> InputError:
    return InputError(
        "The last line stops in the middle of a row, so the file looks truncated. "
        "Copy or export it again, or delete that line.",
        source=source,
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
        json.JSONDecodeError,
        OSError,
        RecursionError,
    ):
        raise InputError(
            f"The {form} file is truncated or damaged. Copy or export it again.", source=source
        ) from None

"""Tables of millions of rows that only carecast reads, kept as one Arrow file for each period of time.

A file is never changed. A change writes a new one, which counts once the workspace's manifest lists it.
"""

import errno
import os
import re
import secrets
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import msgspec
import polars as pl

from carecast.errors import WorkspaceError
from carecast.files import replacing
from carecast.store.database import FULL
from carecast.tabular.remote import file_system, is_remote

FILE_NAME = r"[0-9a-f]{32}\.arrow"
NEVER_S = 2**62


@dataclass(frozen=True)
class Dataset:
    """The layout of one table. Its name, columns and period are part of the workspace format."""

    name: str
    schema: pl.Schema
    time: str
    """The column, in epoch seconds, that decides a row's block."""
    period_s: int

    def by_block(self, rows: pl.DataFrame) -> dict[int, pl.DataFrame]:
        """By the start of each period, with the rows in their order."""
        start_s = pl.col(self.time) // self.period_s * self.period_s
        blocks = rows.select(*self.schema, block=start_s).partition_by(
            "block", as_dict=True, include_key=False
        )
        return {start_s: block for (start_s,), block in blocks.items()}


class Block(msgspec.Struct, frozen=True, array_like=True):
    file: Annotated[str, msgspec.Meta(pattern=f"^{FILE_NAME}$")]
    rows: int


Listing = dict[str, dict[int, Block]]
"""By dataset, and by the start of the period."""


@dataclass(frozen=True)
class Folder:
    """On a disk, in S3 or in HDFS."""

    address: str

    def read(self, name: str) -> pl.DataFrame:
        """A local file is mapped into memory, so only the pages that are looked at cost anything."""
        from pyarrow import ipc

        with self._opened(name) as (system, path), system.open_input_file(path) as file:
            return pl.from_arrow(ipc.open_file(file).read_all(), rechunk=False)  # type: ignore[return-value]

    def write(self, rows: pl.DataFrame, name: str | None = None) -> str:
        from pyarrow import ipc

        table, name = rows.rechunk().to_arrow(), name or f"{secrets.token_hex(16)}.arrow"
        with self._opened(name) as (system, path):
            with system.open_output_stream(path) as file, ipc.new_file(file, table.schema) as writer:
                writer.write_table(table)
            self.flush(name)
        return name

    def flush(self, name: str = "") -> None:
        """Have a file, or the folder's list of them, survive a power cut."""
        if not is_remote(self.address) and os.name == "posix":
            descriptor = os.open(Path(self.address, name), os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)

    def make(self) -> None:
        with self._opened("") as (system, path):
            if is_remote(self.address):
                system.create_dir(path)
            else:
                Path(path).mkdir(mode=0o700, parents=True, exist_ok=True)

    def names(self) -> set[str]:
        if not (is_remote(self.address) or Path(self.address).exists()):
            return set()
        from pyarrow.fs import FileSelector

        with self._opened("") as (system, path):
            return {file.base_name for file in system.get_file_info(FileSelector(path, allow_not_found=True))}

    def keep_only(self, names: set[str]) -> None:
        """Of the blocks. Any other file stays."""
        for name in self.names() - names:
            if re.search(f"{FILE_NAME}$", name):
                with self._opened(name) as (system, path):
                    system.delete_file(path)

    def copy(self, name: str, to: Path) -> None:
        with (
            self._opened(name) as (system, path),
            system.open_input_stream(path) as file,
            replacing(to / name) as written,
            written.open("wb") as copy,
        ):
            shutil.copyfileobj(file, copy, 1 << 22)

    @contextmanager
    def _opened(self, name: str) -> Iterator[tuple[Any, str]]:
        from pyarrow import ArrowException

        try:
            system, path = file_system(self.address)
            yield system, f"{path}/{name}".rstrip("/")
        except (OSError, ArrowException) as error:
            if getattr(error, "errno", None) in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT):
                raise WorkspaceError(f"{self.address}: {FULL}.") from None
            raise WorkspaceError(
                f"{self.address} could not be used ({str(error).rstrip('.')}). Check that it can be reached and "
                "written to, on Spark from every worker too. If a file in it is lost, restore a backup."
            ) from None


class Blocks:
    """Some datasets' blocks in a folder. A range includes its start and excludes its end."""

    def __init__(self, folder: Folder, listing: Mapping[str, Mapping[int, Block]]) -> None:
        self.folder = folder
        self.listing: Listing = {name: dict(blocks) for name, blocks in listing.items()}

    def starts_s(self, dataset: Dataset, start_s: int = 0, end_s: int = NEVER_S) -> list[int]:
        """Of the blocks that may hold rows of the range."""
        listed = self.listing.get(dataset.name, {})
        return sorted(own for own in listed if start_s - dataset.period_s < own < end_s)

    def get(self, dataset: Dataset, start_s: int) -> pl.DataFrame:
        block = self.listing.get(dataset.name, {}).get(start_s)
        return self.folder.read(block.file) if block else dataset.schema.to_frame()

    def put(self, dataset: Dataset, start_s: int, rows: pl.DataFrame) -> None:
        listed = self.listing.setdefault(dataset.name, {})
        if rows.height:
            listed[start_s] = Block(self.folder.write(rows), rows.height)
        else:
            listed.pop(start_s, None)

    def read(
        self, dataset: Dataset, start_s: int = 0, end_s: int = NEVER_S, where: pl.Expr | None = None
    ) -> pl.DataFrame:
        """Block by block, so that the rows that `where` drops are never all in memory."""
        parts = [dataset.schema.to_frame()]
        for own_s in self.starts_s(dataset, start_s, end_s):
            rows = self.get(dataset, own_s)
            if not start_s <= own_s <= end_s - dataset.period_s:
                rows = rows.filter(pl.col(dataset.time).is_between(start_s, end_s, "left"))
            parts.append(rows if where is None else rows.filter(where))
        return pl.concat(parts, rechunk=False)

    def replace(self, dataset: Dataset, rows: pl.DataFrame, start_s: int = 0, end_s: int = NEVER_S) -> None:
        """Make those of `rows` that lie in the range its whole content. A block that stays the same is not written."""
        within = pl.col(dataset.time).is_between(start_s, end_s, "left")
        new = dataset.by_block(rows.filter(within))
        for own_s in new.keys() | self.starts_s(dataset, start_s, end_s):
            stored = self.get(dataset, own_s)
            block = pl.concat([stored.filter(~within), new.get(own_s, stored.clear())])
            if not block.equals(stored):
                self.put(dataset, own_s, block)

    def expire(self, dataset: Dataset, before_s: int) -> None:
        self.replace(dataset, dataset.schema.to_frame(), end_s=before_s)

    def remove(self, dataset: Dataset, where: pl.Expr) -> pl.DataFrame:
        """Delete the rows that match, and return them."""
        removed = self.read(dataset, where=where)
        for start_s in dataset.by_block(removed):
            self.put(dataset, start_s, self.get(dataset, start_s).filter(~where))
        return removed

"""The tables that a command writes."""

from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from carecast.cli.console import say
from carecast.errors import InputError
from carecast.files import FilePath

if TYPE_CHECKING:
    import polars as pl


def check_tables(outputs: Iterable[Path | None], inputs: Iterable[FilePath | None] | None) -> None:
    """Before the work: refuse a name that cannot be written, is one of the inputs, or is given for two tables."""
    from carecast.reports.tables import check_writable

    sources, taken = list(filter(None, inputs or ())), set()
    for path in filter(None, outputs):
        check_writable(path, *sources)
        if path.resolve() in taken:
            raise InputError("Two tables would be written here. Give each a file of its own.", source=path)
        taken.add(path.resolve())


def save_table(table: "pl.DataFrame", path: Path | None, err: bool = False) -> None:
    """Write it, if a file was named, and say so."""
    from carecast.reports.tables import write_table

    if path:
        write_table(table, path)
        say(f"Wrote {path}", err)


def say_written(*paths: Path | None) -> None:
    for path in filter(None, paths):
        say(f"Wrote {path}")

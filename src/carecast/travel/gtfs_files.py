"""The tables of a GTFS feed, from a zip file or a folder, with their values checked."""

import csv
import io
import re
import zipfile
import zlib
from collections.abc import Sequence
from os import PathLike
from pathlib import Path, PurePosixPath

import polars as pl

from carecast.errors import InputError, Private
from carecast.ragged import Array
from carecast.tabular.report import Report

MOST_TABLE_BYTES = 1_000 * 10**6
ROW = "row"
_ORDINAL_OF_1970 = 719_163
_WELL_QUOTED = re.compile(rb'(?:[^"]*+(?<![^,\n])"[^"]*+(?:""[^"]*+)*+"(?![^,\r\n]))*+[^"]*+')


class GtfsFeed:
    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path)
        if self.path.is_dir():
            sizes = {file.name: file.stat().st_size for file in self.path.iterdir()}
        else:
            try:
                with zipfile.ZipFile(self.path) as archive:
                    sizes = {entry.filename: entry.file_size for entry in archive.infolist()}
            except FileNotFoundError:
                raise InputError("There is no such file. Give a GTFS feed (.zip).", source=path) from None
            except zipfile.BadZipFile:
                raise InputError("This is not a whole zip file. Give a GTFS feed.", source=path) from None
        homes = {
            PurePosixPath(name).parent
            for name in sizes
            if PurePosixPath(name).name.lower() == "stop_times.txt"
        }
        if len(homes) != 1:
            found = "several feeds" if homes else "no stop_times.txt"
            raise InputError(f"This holds {found}. Give one GTFS feed.", source=path)
        self._members = {
            PurePosixPath(name).name.lower(): (name, size)
            for name, size in sizes.items()
            if PurePosixPath(name).parent in homes
        }

    def table(
        self, name: str, required: Sequence[str], optional: Sequence[str] = (), *, needed: bool = False
    ) -> "GtfsTable":
        """Text without surrounding spaces, null where it is blank. A file that is absent has no rows."""
        columns, source = [*required, *optional], f"{self.path}: {name}"
        content = _requoted(self._content(name, source).removeprefix(b"\xef\xbb\xbf"), source)
        frame = pl.DataFrame(schema=dict.fromkeys(columns, pl.String))
        if content.strip():
            try:
                frame = pl.read_csv(
                    content, infer_schema=False, encoding="utf8-lossy", truncate_ragged_lines=True
                )
            except pl.exceptions.PolarsError:
                raise InputError("This is not valid CSV. Look for a stray quote.", source=source) from None
        theirs = {column.strip().lower(): column for column in reversed(frame.columns)}
        if missing := [column for column in required if column not in theirs]:
            message = (
                f"GTFS requires the column {missing[0]}, in a first row of names between commas. Add it."
            )
            raise InputError(message, source=source)
        frame = frame.select(
            (
                pl.col(theirs[column]).str.strip_chars().replace("", None)
                if column in theirs
                else pl.lit(None, pl.String)
            ).alias(column)
            for column in columns
        )
        frame = frame.with_row_index(ROW, 2).filter(pl.any_horizontal(pl.col(columns).is_not_null()))
        if needed and frame.is_empty():
            raise InputError("This is missing or empty, and GTFS requires it. Add it.", source=source)
        return GtfsTable(frame, source)

    def _content(self, name: str, source: str) -> bytes:
        member, size = self._members.get(name, ("", 0))
        if size > MOST_TABLE_BYTES:
            raise InputError(
                f"The limit for a table is {MOST_TABLE_BYTES // 10**6:,} MB. Use a feed of the region alone.",
                source=source,
            )
        if not size:
            return b""
        if self.path.is_dir():
            return (self.path / member).read_bytes()
        try:
            with zipfile.ZipFile(self.path) as archive, archive.open(member) as file:
                return file.read(size)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise InputError(
                "This cannot be unpacked", Private(f" ({error})"), ". Download it again.", source=source
            ) from None


def _requoted(content: bytes, source: str) -> bytes:
    """Keep a quote inside an unquoted value as text. Polars refuses one, and joins the rows between two."""
    if _WELL_QUOTED.fullmatch(content):
        return content
    rows = csv.reader(
        io.StringIO(content.decode(errors="replace"), newline=""), strict=True, skipinitialspace=True
    )
    tidy, done = io.StringIO(), 0
    writer = csv.writer(tidy)
    try:
        for row in rows:
            writer.writerow(row)
            done = rows.line_num
    except csv.Error:
        raise InputError(
            'A quoted value does not end at its closing quote. Close it, or write a quote inside it as "".',
            source=source,
            row=done + 1,
        ) from None
    return tidy.getvalue().encode()


class GtfsTable:
    """Each method converts columns in place, and stops at the first value that is not what GTFS says."""

    def __init__(self, frame: pl.DataFrame, source: str) -> None:
        self.frame, self.source = frame, source

    def numbers(self, *columns: str, low: float, high: float, whole: bool = True) -> "GtfsTable":
        for column in columns:
            value = pl.col(column).cast(pl.Float64, strict=False)
            value = pl.when(value.is_between(low, high)).then(
                value.cast(pl.Int64, strict=False) if whole else value
            )
            self._convert(column, value, f"a number from {low:,.0f} to {high:,.0f}")
        return self

    def times(self, *columns: str) -> "GtfsTable":
        """To seconds."""
        for column in columns:
            # A day has few distinct times, and a feed millions of rows.
            distinct = self.frame[column].drop_nulls().unique()
            parts = distinct.str.extract_groups(
                r"^([0-9]{1,3}):([0-5]?[0-9])(?::([0-5]?[0-9]))?$"
            ).struct.unnest()
            hours, minutes, seconds = (part.cast(pl.Int32) for part in parts)
            total = hours * 3600 + minutes * 60 + seconds.fill_null(0)
            value = pl.col(column).replace_strict(distinct, total, default=None, return_dtype=pl.Int32)
            self._convert(column, value, "a time such as 08:05:00 or 25:10:00")
        return self

    def days(self, *columns: str) -> "GtfsTable":
        """To ordinals."""
        for column in columns:
            digits = pl.col(column).str.replace_all("-", "").str.extract(r"^([1-9][0-9]{7})$")
            value = digits.str.to_date("%Y%m%d", strict=False).cast(pl.Int32) + _ORDINAL_OF_1970
            self._convert(column, value, "a date such as 20250130")
        return self

    def filled(self, *columns: str) -> "GtfsTable":
        for column in columns:
            if (blank := self.frame.filter(pl.col(column).is_null())).height:
                raise InputError(
                    "This is blank. Fill it in.", source=self.source, row=blank[ROW][0], column=column
                )
        return self

    def _convert(self, column: str, value: pl.Expr, expected: str) -> None:
        converted = self.frame.with_columns(value.alias(column))
        if (
            wrong := self.frame.filter(self.frame[column].is_not_null() & converted[column].is_null())
        ).height:
            cell = Private(f'"{wrong[column][0][:40]}"', "The value")
            raise InputError(
                cell, f" is not {expected}. Correct it.", source=self.source, row=wrong[ROW][0], column=column
            )
        self.frame = converted


def positions_of(values: pl.Series, among: pl.Series) -> Array:
    """-1 for a value that is not among them."""
    numbers = pl.int_range(len(among), dtype=pl.Int32, eager=True)
    return values.replace_strict(among, numbers, default=-1, return_dtype=pl.Int32).fill_null(-1).to_numpy()


def as_int32(values: pl.Series) -> Array:
    return values.cast(pl.Int32).to_numpy()


def kept_rows(frame: pl.DataFrame, wanted: pl.Expr, report: Report, reason: str) -> pl.DataFrame:
    kept = frame.filter(wanted)
    report.reject(reason, frame.height - kept.height)
    return kept

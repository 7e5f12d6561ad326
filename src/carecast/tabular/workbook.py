"""The table in an Excel or OpenDocument workbook."""

import io
import re
import zipfile
from collections.abc import Sequence
from datetime import timedelta
from typing import Any
from xml.etree import ElementTree

import polars as pl
from python_calamine import CalamineError, CalamineWorkbook

from carecast.errors import InputError, Option
from carecast.tabular.header import HEAD_ROWS, Header, check_width, familiarity, find_header
from carecast.tabular.names import Kind, listing, lookup
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import Sheet
from carecast.tabular.sources import File, check_expansion, check_table_size

MAX_CELLS = 100_000_000
_TABLE = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"

Merged = list[tuple[tuple[int, int], tuple[int, int]]]
"""The first and last (row, column) of each range of merged cells."""


def read_workbook(file: File, options: ReadOptions, kinds: Sequence[Kind]) -> Sheet:
    """The sheet asked for, or else the only one that looks like a table of ours, or like a table at all."""
    grids, from_1904 = _grids(file, options.sheet)
    headers: dict[str, Header] = {}
    errors = []
    for name, grid in grids.items():
        rows = [[(cell or "").strip() for cell in row] for row in grid.head(HEAD_ROWS).rows()]
        try:
            headers[name] = find_header(rows, options, file.name, kinds)
        except InputError as error:
            errors.append(error)
    if not headers:
        raise errors[0]

    def merit(name: str) -> tuple[bool, int, bool]:
        grid, header = grids[name], headers[name]
        return grid.height > header.body, min(familiarity(header.names, options, kinds), 2), grid.width > 1

    likely = [name for name in headers if merit(name) == max(map(merit, headers))]
    if len(likely) > 1:
        raise InputError(
            "The sheets ",
            listing(likely),
            " each hold a table. Choose one with ",
            Option("sheet"),
            ".",
            source=file.name,
        )
    name, header = likely[0], headers[likely[0]]
    grid = grids[name].slice(header.body)
    grid.columns = header.names
    return Sheet(
        grid, file.name, f'Excel, sheet "{name}"', header.body + 1, header.unnamed, dates_from_1904=from_1904
    )


def _grids(file: File, sheet: str | None) -> tuple[dict[str, pl.DataFrame], bool]:
    """Each sheet's cells as text, from its first row, and whether day numbers count from 1904."""
    content, from_1904, open_merged = file.content(), False, None
    try:
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            expanded = sum(member.file_size for member in archive.infolist())
            check_expansion(expanded, len(content), file.name)
            check_table_size(expanded, file.name)
            if "xl/workbook.xml" in archive.namelist():
                from_1904 = bool(re.search(rb"date1904=.(1|true)", archive.read("xl/workbook.xml")))
            elif "content.xml" in archive.namelist():
                open_merged = _merged_in_open_document(archive.read("content.xml"))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        names = book.sheet_names
        if sheet is not None:
            if (chosen := lookup(sheet, names)) is None:
                raise InputError(
                    "There is no sheet ",
                    listing([sheet]),
                    ". The sheets are ",
                    listing(names),
                    ".",
                    source=file.name,
                )
            names = [chosen]
        grids = {}
        for name in names:
            cells = book.get_sheet_by_name(name, load_merged_cells=open_merged is None)
            height, width = (last + 1 for last in cells.end or (-1, -1))
            check_width(width, file.name)
            if height * width > MAX_CELLS:
                raise InputError(
                    f"A sheet is past the limit of {MAX_CELLS:,} cells. Save it as CSV.", source=file.name
                )
            merged = cells.merged_cell_ranges if open_merged is None else open_merged.get(name, [])
            grids[name] = _grid(cells.to_python(skip_empty_area=False), merged)
        return grids, from_1904
    except (CalamineError, zipfile.BadZipFile, ElementTree.ParseError):
        raise InputError(
            "The workbook is damaged or has a password. Save it again as .xlsx, without one.",
            source=file.name,
        ) from None


def _grid(rows: list[list[Any]], merged: Merged) -> pl.DataFrame:
    """A merged cell holds for its whole range."""
    for (top, left), (bottom, right) in merged:
        for row in rows[top : bottom + 1]:
            row[left : right + 1] = rows[top][left : left + 1] * len(row[left : right + 1])
    columns = enumerate(zip(*rows, strict=True))
    return pl.DataFrame([pl.Series(str(at), map(_text, column), pl.String) for at, column in columns])


def _text(cell: Any) -> str | None:
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(abs(cell.total_seconds())), 60)
        return f"{'-' * (cell.days < 0)}{minutes // 60:02}:{minutes % 60:02}:{seconds:02}"
    return str(cell).removesuffix(".0") if isinstance(cell, float) else str(cell) or None


def _merged_in_open_document(content: bytes) -> dict[str, Merged]:
    """Calamine gives the merged cells of Excel's formats only."""
    found: dict[str, Merged] = {}
    if b"-spanned" not in content:
        return found

    def number(element: ElementTree.Element, of: str) -> int:
        return int(element.get(f"{_TABLE}number-{of}", "1"))

    for table in ElementTree.fromstring(content).iter(f"{_TABLE}table"):
        merged, top = found.setdefault(table.get(f"{_TABLE}name", ""), []), 0
        for row in table.iter(f"{_TABLE}table-row"):
            left = 0
            for cell in row:
                last = top + number(cell, "rows-spanned") - 1, left + number(cell, "columns-spanned") - 1
                if last != (top, left):
                    merged.append(((top, left), last))
                left += number(cell, "columns-repeated")
            top += number(row, "rows-repeated")
    return found

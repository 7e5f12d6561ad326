"""The table in an Excel or OpenDocument workbook."""

import io
import zipfile
from collections.abc import Sequence

import fastexcel
import polars as pl

from carecast.errors import InputError, Option
from carecast.tabular.header import HEAD_ROWS, Header, familiarity, find_header
from carecast.tabular.names import Kind, listing, lookup
from carecast.tabular.options import ReadOptions
from carecast.tabular.sheet import Sheet
from carecast.tabular.sources import File, check_expansion, check_table_size


def read_workbook(file: File, options: ReadOptions, kinds: Sequence[Kind]) -> Sheet:
    """The sheet asked for, or else the only one that looks like a table of ours, or like a table at all."""
    grids = _grids(file, options.sheet)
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
    return Sheet(grid, file.name, f'Excel, sheet "{name}"', header.body + 1, header.unnamed)


def _grids(file: File, sheet: str | None) -> dict[str, pl.DataFrame]:
    """Each sheet's cells as text, from its first row."""
    content = file.content()
    try:
        if content.startswith(b"PK"):
            expanded = sum(member.file_size for member in zipfile.ZipFile(io.BytesIO(content)).infolist())
            check_expansion(expanded, len(content), file.name)
            check_table_size(expanded, file.name)
        book = fastexcel.read_excel(content)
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
        sheets = {
            name: book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in names
        }
        return {name: cells.to_polars() for name, cells in sheets.items()}
    except (fastexcel.FastExcelError, zipfile.BadZipFile):
        raise InputError(
            "The workbook is damaged or has a password. Save it again as .xlsx, without one.",
            source=file.name,
        ) from None

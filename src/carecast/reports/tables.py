"""Write a table in the format of the file's extension. Users' text never becomes a spreadsheet formula."""

from collections.abc import Callable
from io import BufferedWriter, BytesIO
from pathlib import Path

import polars as pl
import polars.selectors as cs

from carecast.errors import InputError
from carecast.files import FilePath, check_output, replacing
from carecast.times import zone_of

EXCEL_ROWS = 1_048_575

_File = BufferedWriter | BytesIO

_FORMULA = r"^(\s*[=+\-@＝＋－＠]|[\t\r])"
_NUMBER = r"^[-+]?\d+(\.\d+)?$"


def check_writable(path: FilePath | None, *inputs: FilePath) -> None:
    """`check_output` for a table."""
    check_output(path, *inputs, endings=_WRITERS)


def write_table(frame: pl.DataFrame, path: FilePath) -> None:
    """Replace `path` all at once. Times are ISO 8601, with their offset if they have a zone."""
    check_writable(path)
    suffix = Path(path).suffix.lower()
    if suffix == ".xlsx" and frame.height > EXCEL_ROWS:
        raise InputError(
            f"{frame.height:,} rows are more than Excel holds. Write .csv or .parquet.", source=path
        )
    with replacing(path) as scratch, scratch.open("wb") as file:
        _WRITERS[suffix](frame, file)


def csv_bytes(frame: pl.DataFrame) -> bytes:
    """What `write_table` would put in a .csv file.

    >>> csv_bytes(pl.DataFrame({"name": ["=1+1"], "change": ["-3"]})).decode().split()
    ['name,change', "'=1+1,-3"]
    """
    _WRITERS[".csv"](frame, file := BytesIO())
    return file.getvalue()


def _iso_times(frame: pl.DataFrame, zoned_only: bool = False) -> pl.DataFrame:
    def text(times: pl.Series) -> pl.Series:
        zoned = zone_of(times) is not None
        if zoned_only and not zoned:
            return times
        distinct = times.drop_nulls().unique()
        written = distinct.dt.to_string("%Y-%m-%dT%H:%M:%S%.f" + "%:z" * zoned)
        return times.replace_strict(distinct, written, default=None, return_dtype=pl.String)

    return frame.with_columns(text(times) for times in frame.select(cs.datetime()))


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    """For formats whose cells hold one plain value."""
    return frame.with_columns(
        cs.list().cast(pl.List(pl.String)).list.join(";"),
        cs.struct().struct.json_encode(),
        (cs.categorical() | cs.enum()).cast(pl.String),
        cs.float().fill_nan(None),
        cs.duration().dt.to_string("iso"),
    )


def _inert(text: pl.Series) -> pl.Series:
    """A spreadsheet shows a cell that starts with an apostrophe as text."""
    risky = (text.str.contains(_FORMULA) & ~text.str.contains(_NUMBER)).fill_null(False)
    return ("'" + text).zip_with(risky, text).alias(text.name) if risky.any() else text


def _delimited(separator: str) -> Callable[[pl.DataFrame, _File], None]:
    def write(frame: pl.DataFrame, file: _File) -> None:
        frame = _flat(frame)
        frame = _iso_times(frame.with_columns(_inert(text) for text in frame.select(cs.string())))
        frame.columns = _inert(pl.Series(frame.columns, dtype=pl.String)).to_list()
        frame.write_csv(file, separator=separator)

    return write


def _excel(frame: pl.DataFrame, file: _File) -> None:
    import xlsxwriter

    settings = {
        "strings_to_formulas": False,
        "strings_to_urls": False,
        "constant_memory": True,
        "nan_inf_to_errors": True,
        "default_date_format": "yyyy-mm-dd hh:mm:ss",
    }
    # Excel's dates have no zone, and without one the repeated hour of autumn would be lost.
    frame = _iso_times(_flat(frame), zoned_only=True)
    with xlsxwriter.Workbook(file, settings) as book:
        sheet = book.add_worksheet()
        # Even with formulas off, `write` takes "{=...}" for an array formula.
        sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
        for position, (name, kind) in enumerate(frame.schema.items()):
            sheet.set_column(
                position, position, max(len(name) + 2, 26 if kind in (pl.String, pl.Datetime) else 10)
            )
        sheet.freeze_panes(1, 0)
        sheet.write_row(0, 0, frame.columns, book.add_format({"bold": True}))
        for number, row in enumerate(frame.iter_rows(), 1):
            sheet.write_row(number, 0, row)


_WRITERS: dict[str, Callable[[pl.DataFrame, _File], object]] = {
    ".csv": _delimited(","),
    ".tsv": _delimited("\t"),
    ".parquet": lambda frame, file: frame.write_parquet(file),
    ".json": lambda frame, file: _iso_times(frame).write_json(file),
    ".jsonl": lambda frame, file: _iso_times(frame).write_ndjson(file),
    ".xlsx": _excel,
}

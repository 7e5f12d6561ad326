"""A table as its source has it, before any typing, and the tally of the rows that are left out of it."""

import re
from collections.abc import Iterable, Sequence
from copy import copy
from dataclasses import dataclass, field, replace
from typing import Any

import polars as pl

from carecast.errors import InputError, Option, Part, Private, joined
from carecast.tabular.cells import DecimalMark, Numbers, as_numbers, as_text, mark_shown, sample_of
from carecast.tabular.conditions import Condition
from carecast.tabular.names import find, listing
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import NOT_CHOSEN, Fault, Harmless, Report
from carecast.tabular.text import Guess

OVERFLOW = "\0overflow"
"""A column for whatever a row has past the header's last cell, or that marks a line that is not JSON."""

TOTAL = (
    r"(?i)^\W*(?:(?:grand|sub|sous|overall|daily|monthly)[- ]?)?"
    r"(?:totals?|totaux|totale|totales|sum|summe|gesamt|insgesamt|合计|总计|小计|总数|合計|all|tous|average|mean)"
    r"(?:\s+(?:g[ée]n[ée]ral|r[ée]gional|provincial|for .*|of .*|\(.*\)))?\W*$|^ensemble d[ue]s? "
)
TOTAL_ROW = Harmless("a total, not a record")
NOTE_ROW = Harmless("a note, not a record")
REPEATED_HEADER = Harmless("a repeat of the header")
_NO_ROWS = "The table is empty: it has a header but no rows. Export it again."


def is_total(label: str) -> bool:
    return re.search(TOTAL, label) is not None


class NoRowsError(InputError):
    """A header alone. Among other sources it is no fault: a quiet hour's export looks so."""


@dataclass
class Sheet:
    frame: pl.DataFrame
    """The cells, under the columns' names. Text files and workbooks give text, and other sources their own types."""
    source: str
    form: str
    """How it was saved, in words."""
    first_row: int = 1
    """The number that an editor or spreadsheet shows for the frame's first row."""
    unnamed: list[str] = field(default_factory=list)
    separator: str | None = None
    row_numbers: Sequence[int] | Any = ()
    """Each row's number, where the frame holds only some of the source's rows."""

    guess: Guess | None = None
    dates_from_1904: bool = False
    """A workbook whose day numbers count from 1904, and not from 1900."""
    records: str | None = None
    """Where the records seem to be, in JSON that has more of them inside its rows."""

    def quote_only(self, names: Iterable[str]) -> None:
        """Take the encoding's example from the header or these columns, where the others may name people."""
        if self.guess:
            cells = pl.concat([pl.Series(self.header), *(as_text(self.frame[name]) for name in names)])
            self.guess = self.guess._replace(example=cells.filter(cells.str.contains("[[:^ascii:]]")).first())  # type: ignore[arg-type]

    def row_number(self, position: int) -> int:
        if len(self.row_numbers):
            return int(self.row_numbers[min(position, len(self.row_numbers) - 1)])
        return self.first_row + position

    def error(self, *parts: Part, row: int | None = None, column: str | None = None) -> InputError:
        return InputError(*parts, source=self.source, row=row, column=column)

    def check_not_empty(self) -> None:
        if self.frame.is_empty():
            raise NoRowsError(_NO_ROWS, source=self.source)

    def repeat(self, value: object, dtype: Any = pl.String) -> pl.Series:
        """A column that holds `value` in every row."""
        return pl.repeat(value, self.frame.height, dtype=dtype, eager=True)  # type: ignore[call-overload]

    def tail(self) -> "Sheet":
        """The last row alone."""
        return replace(self, frame=self.frame.tail(1), row_numbers=[self.row_number(self.frame.height - 1)])

    @property
    def header(self) -> list[str]:
        return [name for name in self.frame.columns if name != OVERFLOW]


class Screen:
    """Decides which of a sheet's rows stay. A row is tallied once, under the first reason it meets."""

    def __init__(self, sheet: Sheet, options: ReadOptions) -> None:
        self.sheet, self.options = sheet, options
        self.report = Report(rows=sheet.frame.height, forms=[sheet.form])
        self.keep: pl.Series | None = None
        if sheet.guess and sheet.guess.example:
            self.report.note(
                f"The text was read as {sheet.guess.encoding}, as in ",
                listing([sheet.guess.example]),
                ". If that is misspelled, pass ",
                Option("encoding"),
                ".",
            )
        if OVERFLOW in sheet.frame.columns and sheet.frame[OVERFLOW].count():
            spilled = as_text(sheet.frame[OVERFLOW]).is_not_null()
            if sheet.separator is None:
                self.leave_out(spilled, "a line that is not a JSON object", remedy="Export the file again.")
            else:
                remedy = "Put quotes round cells that hold the separator."
                self.fault(spilled, "more cells than the header", None, remedy)
        for condition in options.conditions:
            self._choose(condition)

    def _choose(self, condition: Condition) -> None:
        name = find(condition.column, self.sheet.header, self.sheet.source)
        column = self.sheet.frame[name]
        if condition.operator in ("=", "!="):
            chosen = condition.equal(column)
            if condition.operator == "!=":
                if not chosen.any():
                    self.report.note(
                        "No row of ",
                        listing([name]),
                        " has the value that ",
                        Option("where"),
                        " excludes.",
                    )
                chosen = ~chosen
        else:
            if condition.number is None:
                chosen, unreadable = condition.compare_times(
                    column, self.options.date_order, self.options.timezone, self.options.ignore_offset
                )
            else:
                numbers = self.numbers(name)
                chosen = condition.compare(numbers.values, condition.number)
                unreadable = numbers.faulty
            self.refuse(
                self._records_among(unreadable),
                name,
                "This cell is no number, or no date in a known order, so ",
                Option("where"),
                " cannot compare it. Correct it, leave it out first with !=, or pass ",
                Option("date_order"),
                ".",
            )
        self.leave_out(self._records_among(~chosen.fill_null(False), blanks_only=True), NOT_CHOSEN)

    def among_kept(self, rows: pl.Series) -> pl.Series:
        rows = rows.fill_null(False) if rows.has_nulls() else rows
        return rows if self.keep is None else rows & self.keep

    def _drop(self, rows: pl.Series) -> None:
        self.keep = ~rows if self.keep is None else self.keep & ~rows

    def leave_out(
        self, rows: pl.Series, reason: str, column: str | None = None, remedy: str | None = None
    ) -> None:
        """Drop and tally `rows`. With a `remedy` they count as faulty, and too many of those refuse the file."""
        rows = self.among_kept(rows)
        if count := int(rows.sum()):
            source, row = self.sheet.source, self.row_number(rows)
            place = f"{source}, row {row}" + (f', column "{column}"' if column else "")
            self.report.reject(reason, count, None if reason == NOT_CHOSEN else place)
            if remedy:
                self.report.faults.setdefault(reason, Fault(source, row, column, remedy))
            self._drop(rows)

    def fault(self, rows: pl.Series, reason: str, column: str | None, remedy: str) -> None:
        """Leave out faulty rows, after setting aside those that are blank, totals or repeated headers."""
        self.leave_out(self._records_among(rows), reason, column, remedy)

    def refuse(self, rows: pl.Series, column: str | None, *parts: Part) -> None:
        """Raise an error that points at the first of `rows` that is still kept, if there is one."""
        if (rows := self.among_kept(rows)).any():
            raise self.sheet.error(*parts, row=self.row_number(rows), column=column)

    def refuse_faults(self) -> None:
        """For a table in which every row counts, so that a faulty one is an error and is not just left out."""
        for reason, fault in self.report.faults.items():
            raise self.sheet.error(f"This row has {reason}. ", fault.remedy, row=fault.row)

    def row_number(self, rows: pl.Series) -> int:
        return self.sheet.row_number(rows.arg_max() or 0)

    def fork(self) -> "Screen":
        """A screen that starts from the rows kept so far, and tallies into the same report."""
        return copy(self)

    def drop_non_records(self, rows: pl.Series) -> None:
        """Leave out those of `rows` that are blank, totals or repeated headers."""
        self._records_among(rows)

    def drop_blank(self, rows: pl.Series) -> None:
        self._records_among(rows, blanks_only=True)

    def _records_among(self, rows: pl.Series, blanks_only: bool = False) -> pl.Series:
        """Leave out those of `rows` that are blank, totals or repeated headers, and return the rest.

        Callers pass only rows that are already suspect, so clean rows never pay for these tests.
        """
        rows = self.among_kept(rows)
        if not rows.any():
            return rows
        cells = [
            as_text(c)
            for c in self.sheet.frame.filter(rows)
            if c.dtype == pl.String or not c.dtype.is_nested()
        ]
        if not cells:
            return rows
        text = pl.DataFrame([column.alias(str(position)) for position, column in enumerate(cells)])
        named = [pl.col(str(position)) == column.name for position, column in enumerate(cells)]
        tests = {
            "blank": pl.all_horizontal(
                pl.all().is_null() | pl.all().str.contains(r"^[-=_*+\x1a]{3,}$|^\x1a$")
            )
        }
        if not blanks_only:
            tests[TOTAL_ROW] = pl.any_horizontal(pl.all().str.contains(TOTAL))
            tests[REPEATED_HEADER] = pl.sum_horizontal(named) >= min(2, len(self.sheet.header))
        positions = rows.arg_true()
        for reason, found in zip(tests, text.select(**tests), strict=True):
            if not found.any():
                continue
            marked = self.among_kept(rows.clone().scatter(positions, found.fill_null(False)))
            if reason == "blank":
                self.report.rows -= int(marked.sum())
                self._drop(marked)
            else:
                self.leave_out(marked, reason)
        return self.among_kept(rows)

    def numbers(self, name: str, grouped: bool = True) -> Numbers:
        """A column as numbers. `grouped` is false where no value can reach a thousand, as in a latitude."""
        column = self.sheet.frame[name]

        def undecided(cell: str) -> DecimalMark:
            written: DecimalMark = "," if "," in cell else "."
            if not grouped:
                return written
            others = (
                sample_of(other, 100) for other in self.sheet.frame[:, :100] if other.dtype == pl.String
            )
            if shown := mark_shown(pl.concat([pl.Series("", [], pl.String), *others])):
                return shown
            if self.sheet.separator == "," or (written == "." and self.sheet.separator != ";"):
                return "."
            whole = cell.replace(written, "")
            raise self.sheet.error(
                Private(f"{cell} could be {whole}", "A number could be whole"),
                " or a decimal fraction. Pass ",
                Option("decimal", "."),
                " or ",
                Option("decimal", ","),
                ".",
                row=self.row_number(as_text(column) == cell),
                column=name,
            )

        # A workbook's numbers reach us written with a point, whatever its author saw.
        mark = (
            None
            if self.sheet.form.startswith("Excel") and mark_shown(sample_of(column))
            else self.options.decimal
        )
        return as_numbers(column, mark, undecided)

    def note_unused(self, used: Iterable[str | None]) -> None:
        """Name the columns that hold something, and that neither `used` nor a condition reads."""
        sheet = self.sheet
        read = {*used, *(find(condition.column, sheet.header) for condition in self.options.conditions)}
        self.report.unused = [name for name in sheet.header if name not in read and sheet.frame[name].count()]

    def kept(self, columns: Iterable[pl.Series]) -> pl.DataFrame:
        frame = pl.DataFrame(list(columns))
        return frame if self.keep is None else frame.filter(self.keep)


def check_usable(report: Report) -> None:
    """Refuse a source that is mostly faulty rows: the fault is then in how it is read, or in the export."""
    if sum(report.rejected[reason] for reason in report.faults) > report.rows - report.rejected.total():
        reason = max(report.faults, key=report.rejected.__getitem__)
        source, row, column, remedy = report.faults[reason]
        count = f"{report.rejected[reason]:,} of {report.rows:,} rows have "
        raise InputError(count, reason, ". ", remedy, source=source, row=row, column=column)


def check_any_left(report: Report, source: str | None) -> None:
    if not report.rows:
        raise NoRowsError(_NO_ROWS, source=source)
    if report.rows == report.rejected.total():
        raise InputError(joined(["No rows are left.", *report.left_out()]), source=source)

"""Any table, with each column typed as numbers, times or text."""

import polars as pl

from carecast.errors import InputError, Private, some_of
from carecast.tabular.cells import NOTHING, as_text, composed, sample_of
from carecast.tabular.formats import load
from carecast.tabular.names import find
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import ParsedTable, Report
from carecast.tabular.several import read_each
from carecast.tabular.sheet import NOTE_ROW, Screen, check_any_left, check_usable, is_total
from carecast.tabular.sources import Origin, Source, origins
from carecast.tabular.stamps import time_form
from carecast.tabular.times import TimeColumns, TimeReader, common_zone
from carecast.tabular.zones import localize
from carecast.times import as_times

_NUMBER = (
    r"^[-+−(]?[$€£¥]?[0-9０-９.,'’ \u00a0\u202f]*[0-9０-９][.,]?(?:[eE][-+]?[0-9]+)?[-)]?(?:\s?[$€£¥])?$"
)


def read_table(source: Source, options: ReadOptions) -> ParsedTable:
    """Numbers are Float64, or Int64 where all are whole. `options.columns` renames; ids such as 007 stay text."""
    first: dict[frozenset[str], str] = {}

    def read_alike(origin: Origin, options: ReadOptions) -> ParsedTable:
        part = _read_one(origin, options)
        first.setdefault(frozenset(part.frame.columns), origin.name)
        if len(first) > 1:
            earlier, later = first.values()
            raise InputError(
                "Its columns differ from those of ",
                Private(earlier, "an earlier file"),
                ". Read them separately.",
                source=later,
            )
        return part

    parts, report = read_each(origins(source), read_alike, options)
    try:
        return ParsedTable(pl.concat([part.frame for part in parts], how="diagonal_relaxed"), report)
    except pl.exceptions.PolarsError:
        raise InputError("The files give one column different types. Read them separately.") from None


def _read_one(origin: Origin, options: ReadOptions) -> ParsedTable:
    sheet = load(origin, options)
    screen = Screen(sheet, options)
    header = [
        name for name in sheet.header if name not in sheet.unnamed or as_text(sheet.frame[name]).count()
    ]
    if options.header and header[:1] == sheet.unnamed[:1] != [] and _is_row_index(sheet.frame[header[0]]):
        screen.report.note("The first column has no name and only numbers the rows, so it is left out.")
        del header[0]
    if sheet.frame.is_empty() or not header:
        check_any_left(Report(), sheet.source)
    texts = [name for name in header if sheet.frame[name].dtype == pl.String]
    forms = {name: _form(sheet.frame[name]) for name in texts}
    timed = {name: TimeColumns(name) for name in texts if forms[name] in ("stamp", "date")}
    reader = TimeReader(screen, options, list(timed.values()))
    typed = {name: sheet.frame[name] for name in header}
    for name in texts:
        if name in timed:
            stamps = reader.stamps(timed[name])
            zone = common_zone([stamps], options, sheet.source)
            typed[name] = as_times(localize(stamps, zone).time, zone)
        elif forms[name] == "number":
            typed[name] = _numbers(screen, name)
        else:
            typed[name] = composed(as_text(typed[name]))
    failed = {
        name: typed[name].is_null() & sheet.frame[name].is_not_null()
        for name in texts
        if typed[name].dtype != pl.String
    }
    if texts and sheet.form != "data frame":
        _drop_what_is_no_record(screen, typed, failed)
    missing = {
        name: int(as_text(sheet.frame[name].filter(screen.among_kept(rows))).count())
        for name, rows in failed.items()
    }
    if counts := [f'{cells:,} in "{name}"' for name, cells in missing.items() if cells]:
        first = min(
            screen.row_number(screen.among_kept(failed[name])) for name, cells in missing.items() if cells
        )
        screen.report.note(
            "Cells that hold no number or time were taken as missing",
            Private(f": {some_of(counts, 10)} (first at {sheet.source}, row {first})"),
            ".",
        )
    check_usable(screen.report)
    renamed = {find(theirs, header, sheet.source): ours for ours, theirs in options.columns.items()}
    screen.report.columns = {ours: theirs for theirs, ours in renamed.items()}
    names = {
        name: renamed.get(name, name) for name in header if name in renamed or name not in renamed.values()
    }
    return ParsedTable(screen.kept(typed[name].alias(new) for name, new in names.items()), screen.report)


def _form(column: pl.Series) -> str:
    sample = as_text(sample_of(column.drop_nulls(), 1000)).drop_nulls()
    numbers = sample.str.contains(_NUMBER) & ~sample.str.contains(r"^[0-9]{1,4}\.[0-9][0-9]?\.[0-9]")
    others = sample.filter(~numbers & ~sample.str.contains(NOTHING))
    few_others = len(others) <= max(0.2 * len(sample), numbers.sum() > 2)
    # One phrase, however frequent, among many different numbers is that export's word for "missing".
    if numbers.any() and (few_others or (others.n_unique() == 1 and sample.filter(numbers).n_unique() > 10)):
        return "other" if sample.str.contains(r"^(?:0[0-9]+|[0-9]{19,})$").any() else "number"
    form = time_form(column)
    return "other" if form == "number" else form


def _numbers(screen: Screen, name: str) -> pl.Series:
    numbers = screen.numbers(name)
    values = numbers.values
    if numbers.unreadable.any():  # An infinity is no gap: whoever uses the column must get to refuse it.
        plain = as_text(screen.sheet.frame[name]).cast(pl.Float64, strict=False)
        if plain.is_infinite().any():
            return plain.zip_with(plain.is_infinite().fill_null(False), values)
    if not (values == values.round()).all():
        return values
    exact = (
        as_text(screen.sheet.frame[name]).cast(pl.Int64, strict=False)
        if (values.abs() >= 2**53).any()
        else None
    )
    if exact is None:
        return values.cast(pl.Int64)
    return exact if exact.count() == values.count() else values


def _drop_what_is_no_record(
    screen: Screen, typed: dict[str, pl.Series], failed: dict[str, pl.Series]
) -> None:
    """Blank rows, repeated headers, totals, and notes or units, which have no number or time at all."""
    filled = pl.DataFrame(
        [column.is_not_null().alias(name) for name, column in typed.items()]
    ).sum_horizontal()
    screen.drop_blank(filled == 0)
    # "Total" can also be an ordinary label, so it marks a total only in place of a number or once, near the end.
    suspect = screen.among_kept(filled > 0)
    suspect &= suspect.cum_sum(reverse=True) <= 4
    for column in typed.values():
        if column.dtype == pl.String:
            totals = [cell for cell in column.filter(suspect) if cell and is_total(cell)]
            suspect &= ~column.is_in([cell for cell in totals if (column == cell).sum() > 1]).fill_null(False)
    for rows in failed.values():
        suspect |= rows
    screen.drop_non_records(suspect)
    if len(failed) > 1:
        values = pl.DataFrame([typed[name].is_not_null().alias(name) for name in failed]).sum_horizontal()
        screen.leave_out((values == 0) & (filled <= 1), NOTE_ROW)


def _is_row_index(column: pl.Series) -> bool:
    """What pandas and R write, with no name, in front of a table."""
    numbers = column.cast(pl.Int64, strict=False)
    return len(column) > 1 and not numbers.has_nulls() and bool((numbers.diff() > 0).all())

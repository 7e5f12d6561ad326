"""Any table, with each column typed as numbers, times or text."""

import polars as pl

from carecast.errors import InputError
from carecast.readers.cells import NOTHING, as_text, spread
from carecast.readers.formats import load
from carecast.readers.names import find, listing
from carecast.readers.options import Reading, ReadOptions, Report
from carecast.readers.sheet import Screen, check_any_left, check_usable
from carecast.readers.sources import Origin, Source, origins
from carecast.readers.stamps import time_form
from carecast.readers.times import TimeColumns, TimeReader, as_times, common_zone, each_part
from carecast.readers.zones import place


def read_table(source: Source, options: ReadOptions) -> Reading:
    """Numbers are Float64, or Int64 where all are whole. `options.columns` renames; ids such as 007 stay text."""
    found = origins(source)
    parts = each_part(found, _read_one, lambda part: part.report.date_order, options)
    report = Report()
    for origin, part in zip(found, parts, strict=True):
        if set(part.frame.columns) != set(parts[0].frame.columns):
            raise InputError(
                f"Its columns differ from those of {found[0].name}. Read them separately.", source=origin.name
            )
        report.add(part.report)
    check_any_left(report, found[0].name if len(found) == 1 else None)
    try:
        return Reading(pl.concat([part.frame for part in parts], how="diagonal_relaxed"), report)
    except pl.exceptions.PolarsError:
        raise InputError("The files give one column different types. Read them separately.") from None


def _read_one(origin: Origin, options: ReadOptions) -> Reading:
    sheet = load(origin, options)
    screen = Screen(sheet, options)
    header = [
        name for name in sheet.header if name not in sheet.unnamed or as_text(sheet.frame[name]).count()
    ]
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
            typed[name] = as_times(place(stamps, zone).time, zone)
        elif forms[name] == "number":
            typed[name] = _numbers(screen, name)
        else:
            typed[name] = as_text(typed[name])
    failed = {
        name: typed[name].is_null() & sheet.frame[name].is_not_null()
        for name in texts
        if typed[name].dtype != pl.String
    }
    if texts and sheet.form != "data frame":
        _drop_what_is_no_record(screen, typed, failed)
    for name, rows in failed.items():
        cells = as_text(sheet.frame[name].filter(screen.among_kept(rows))).drop_nulls()
        if len(cells):
            words = cells.filter(cells.str.contains(NOTHING)).unique(maintain_order=True).head(3).to_list()
            what = "times" if name in timed else "numbers"
            screen.report.note(
                f'{len(cells):,} of the cells in "{name}" are not {what}, and are taken as missing'
                + (
                    f": {listing(words)}."
                    if words
                    else f" (first at row {screen.row_number(screen.among_kept(rows))})."
                )
            )
    check_usable(screen.report)
    renamed = {find(theirs, header, sheet.source): ours for ours, theirs in options.columns.items()}
    screen.report.columns = {ours: theirs for theirs, ours in renamed.items()}
    names = {
        name: renamed.get(name, name) for name in header if name in renamed or name not in renamed.values()
    }
    return Reading(screen.kept(typed[name].alias(new) for name, new in names.items()), screen.report)


def _form(column: pl.Series) -> str:
    sample = as_text(spread(column.drop_nulls(), 1000)).drop_nulls()
    numbers = sample.str.contains(r"^[-+−(]?[\d.,'’ \u00a0\u202f]*\d[.,]?(?:[eE][-+]?\d+)?[-)]?$")
    numbers &= ~sample.str.contains(r"^\d{1,4}\.\d\d?\.\d{1,4}")
    others = sample.filter(~numbers & ~sample.str.contains(NOTHING))
    if not numbers.any() or len(others) > max(0.2 * len(sample), 1 if numbers.sum() > 2 else 0):
        # One phrase, however frequent, among many different numbers is that export's word for "missing".
        if not (others.n_unique() == 1 and sample.filter(numbers).n_unique() > 10):
            return time_form(column) if not numbers.any() or len(others) > numbers.sum() else "other"
    return "other" if sample.str.contains(r"^(?:0\d+|\d{19,})$").any() else "number"


def _numbers(screen: Screen, name: str) -> pl.Series:
    values = screen.numbers(name).values
    if not (values == values.round()).all():
        return values
    exact = (
        as_text(screen.sheet.frame[name]).cast(pl.Int64, strict=False)
        if (values.abs() > 2**53).any()
        else None
    )
    if exact is None:
        return values.cast(pl.Int64)
    return exact if exact.count() == values.count() else values


def _drop_what_is_no_record(
    screen: Screen, typed: dict[str, pl.Series], failed: dict[str, pl.Series]
) -> None:
    """Blank rows, repeated headers, totals, and notes or units, which have no number or time at all."""
    frame = pl.DataFrame(typed)
    screen.drop_blank(frame.select(pl.all_horizontal(pl.all().is_null())).to_series())
    # "Total" can also be an ordinary label, so it marks a total only in the last row or in place of a number.
    suspect = pl.select(pl.any_horizontal(False, *failed.values())).to_series() if failed else None
    last = (
        pl.int_range(frame.height, eager=True)
        == screen.among_kept(pl.repeat(True, frame.height, eager=True)).arg_true().max()
    )
    labels = frame.select(pl.selectors.string())
    if last.any() and (not labels.width or (labels[:, 0] == labels[:, 0].filter(last)[0]).sum() <= 1):
        suspect = last if suspect is None else suspect | last
    if suspect is not None:
        screen.drop_furniture(suspect)
    if len(failed) > 1:
        none = (
            frame.select(pl.all_horizontal(pl.col(list(failed)).is_null())).to_series()
            if all(not n.startswith("^") for n in failed)
            else None
        )
        lone = frame.select(pl.sum_horizontal(pl.all().is_not_null()) <= 1).to_series()
        if none is not None:
            screen.leave_out(none & lone, "a note, not a record")

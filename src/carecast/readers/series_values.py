"""A column of readings, with the bounds of those that are posted as a range."""

import re

import polars as pl

from carecast.errors import Message, Option
from carecast.readers.posted import Posted, is_duration, is_withdrawn, parse_posted
from carecast.tabular.cells import as_text, factorise
from carecast.tabular.names import listing, naming
from carecast.tabular.report import Harmless
from carecast.tabular.sheet import Screen

UNREADABLE = "a value that cannot be read"
BIASED = "a hospital whose other values cannot be read"
MOST_UNREADABLE = 0.1
"""A share of one hospital's cells. Past it none is used, since the readable ones may be only its short waits."""

_REMEDY = Message("Check ", naming("value"), " and ", Option("decimal"), ".")
_UNITS = {
    r"(?<!:)(mm?|min(ute)?s?):(ss?|sec(ond)?s?)": 1 / 60,
    r"min(ute)?s?": 1.0,
    r"h(ou)?rs?|h|heures": 60.0,
    r"sec(ond)?s?|s": 1 / 60,
}
_NO_UNIT = re.compile(
    r"(?:\d |'|\b(?:last|past|previous|prior|this|current|next|per|each|by|peak|after|of the) )"
    r"(?:min(?:ute)?s?|h(?:ou)?rs?|h|heures|sec(?:ond)?s?|s)\b"
    r"|\bmin\b(?=.*wait.*\b(?:h(?:ou)?rs|h|sec(?:ond)?s)\b)"
)
"""Words that only look like the unit: a period, as in "4 hour wait" and "last hour", or "min" for minimum."""
_DAY_OR_MORE = r"^(?:2[4-9]|[3-9][0-9]|[1-9][0-9]{2,}):[0-5][0-9]$"
_FIGURES = dict.fromkeys(Posted._fields, pl.Float64)


def minutes_in(name: str) -> float | None:
    """How many minutes a bare number stands for, if the column's name says.

    >>> [minutes_in(name) for name in ("Wait (hrs)", "min_wait_hours", "4 hour wait", "Wait in the last hour")]
    [60.0, 60.0, None, None]
    """
    words = _NO_UNIT.sub("", re.sub(r"(?<=[a-z])(?=[A-Z])|_", " ", name).lower())
    return next((minutes for unit, minutes in _UNITS.items() if re.search(rf"\b({unit})\b", words)), None)


def read_figures(screen: Screen, name: str, waits: bool) -> pl.DataFrame:
    """The columns value, low, high and unreadable. Waits are in minutes."""
    column = screen.sheet.frame[name]
    unit = (waits and minutes_in(name)) or 1.0
    if column.dtype == pl.Duration:
        values, rest = column.dt.total_microseconds() / 60e6, screen.sheet.repeat(False, pl.Boolean)
    else:
        numbers = screen.numbers(name)
        values, rest = numbers.values * unit, numbers.unreadable | (numbers.words & waits)
    table = pl.DataFrame({"value": values, "unreadable": rest})
    if not rest.any():
        return table
    distinct, codes = factorise(as_text(column.filter(rest)))
    if (
        waits
        and unit == 1
        and distinct.str.contains(_DAY_OR_MORE)[codes].sum() > MOST_UNREADABLE * len(column)
    ):
        raise screen.sheet.error(
            'A wait such as 45:30 could be in hours or in minutes. Name the column "Wait (hours)" or "Wait (mm:ss)".',
            column=name,
        )
    posted = [parse_posted(cell, unit) if waits else _count(cell) for cell in distinct]
    read = pl.DataFrame([each or (None, None, None) for each in posted], _FIGURES, orient="row")
    known = pl.Series([waits and is_withdrawn(cell) for cell in distinct])
    read = read.with_columns(unreadable=read["value"].is_null() & ~known)[codes]
    table = table.with_columns(low=pl.lit(None, pl.Float64), high=pl.lit(None, pl.Float64))
    return pl.DataFrame([table[each.name].clone().scatter(rest.arg_true(), each) for each in read])


def _count(cell: str) -> Posted | None:
    """Publishers hide a small count as "<5", which is 0 to 4."""
    posted = parse_posted(cell)
    if posted is None or posted.low is None or is_duration(cell):
        return None
    if posted.low == 0 and posted.value == posted.high:
        high = max(0, posted.value - bool(re.match(r"\s*(<[^=]|less|under|below)", cell.lower())))
        return Posted(high / 2, 0.0, high)
    return posted


def bound_columns(screen: Screen, waits: bool) -> list[str]:
    """Carecast's own exports of waits keep the bounds beside the value."""
    return ["low", "high"] if waits and {"value", "low", "high"} <= {*screen.sheet.header} else []


def read_values(screen: Screen, name: str, hospitals: pl.Series, waits: bool) -> list[pl.Series]:
    """The value, and low and high if any cell has them. A wait that is not given is withdrawn, and keeps its row."""
    table, report = read_figures(screen, name, waits), screen.report
    screen.drop_non_records(table["unreadable"])
    unreadable, values = screen.among_kept(table["unreadable"]), table["value"]
    biased = _of_unreadable_hospitals(hospitals, unreadable, screen.among_kept(values.is_not_null()))
    table = table.drop("unreadable")
    if table.width == 1:
        table = table.with_columns(
            screen.numbers(each).values.alias(each) for each in bound_columns(screen, waits)
        )
    if table.width > 1 and screen.among_kept(table["low"].is_not_null()).any():
        report.note("Some values are ranges or bounds. A range counts as its middle.")
    if not waits or unreadable.sum() > screen.among_kept(values.is_not_null()).sum():
        screen.fault(unreadable, UNREADABLE, name, _REMEDY)
        screen.fault(values < 0, "a negative value", name, "A count or a wait cannot be negative.")
        screen.leave_out(biased, BIASED, name, _REMEDY)
        _leave_out_missing(screen, name, values)
        return table.get_columns()
    if (doubtful := unreadable | screen.among_kept(values < 0)).any():
        report.note(
            f"{doubtful.sum():,} waits cannot be read or are negative, and were taken as withdrawn. "
            f"The first is in row {screen.row_number(doubtful)} of ",
            listing([name]),
            ".",
        )
    if biased.any():
        report.note(
            "So many waits of ",
            listing(hospitals.filter(biased).unique().sort().to_list()),
            " cannot be read that the rest would mislead. All were taken as withdrawn.",
        )
    return [column.set(doubtful | biased | values.is_null(), None) for column in table]


def _of_unreadable_hospitals(hospitals: pl.Series, unreadable: pl.Series, read: pl.Series) -> pl.Series:
    if not unreadable.any():
        return unreadable
    cells = pl.DataFrame({"hospital": hospitals, "bad": unreadable, "good": read})
    bad, good = pl.col("bad").sum(), pl.col("good").sum()
    many = ((bad > 1) & (bad > MOST_UNREADABLE * (bad + good))).over("hospital")
    return cells.select(many & pl.col("good")).to_series()


def _leave_out_missing(screen: Screen, name: str, values: pl.Series) -> None:
    column = screen.sheet.frame[name]
    missing = screen.among_kept(values.is_null())
    if column.dtype == pl.String and (said := as_text(column.filter(missing))).count():
        # A word that turns up once could be anything, such as a name typed in the wrong column.
        counts = said.drop_nulls().value_counts(sort=True, name="\0").filter(pl.col("\0") > 1)
        shown = Message(", such as ", listing(counts[name].head(1).to_list()), ",") if counts.height else ""
        words = missing.clone().scatter(missing.arg_true(), said.is_not_null())
        screen.leave_out(words, "a word in place of the value", name)
        screen.report.note(
            "Words in ", listing([name]), shown, " were taken to mean that the value is missing."
        )
    screen.leave_out(missing, Harmless("no value"), name)

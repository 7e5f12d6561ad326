"""Whether dates such as 03/04/25 put the day, the month or the year first."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date
from typing import Literal

import polars as pl

Order = Literal["dmy", "mdy", "ymd"]

CENTURY_PIVOT = 69
"""Two-digit years below this are in the 2000s, as in POSIX."""

_OPEN_DATE = (
    r"^[^0-9]{0,5}?([0-9]{1,2}(?:/[0-9]{1,2}/|-[0-9]{1,2}-|\.[0-9]{1,2}\.| [0-9]{1,2} )"
    r"(?:[0-9]{4}|[0-9]{1,2}))"
)


@dataclass
class Orders:
    fitting: list[Order]
    """One order if that is settled, two if they differ on `example`, and none if no date needs one."""
    example: str | None = None
    readings: tuple[date, ...] = ()
    """Of the example, under the two orders."""
    mixed: bool = False
    """The example can be read only in another order than most of the dates."""


def _read(cell: str, order: Order) -> date | None:
    fields = dict(zip(order, re.split("[-/. ]", cell), strict=True))
    year = int(fields["y"])
    year += 0 if year >= 100 else 2000 if year < CENTURY_PIVOT else 1900
    try:
        return date(year, int(fields["m"]), int(fields["d"]))
    except ValueError:
        return None


def _may_start_with_year(cells: list[str]) -> bool:
    """Any day-first date with a two-digit year also fits year-first, but a year changes more slowly than a day."""
    padded = all(re.fullmatch(r"\d\d[-/]\d\d[-/]\d\d", cell) for cell in cells)
    return padded and len({cell[:2] for cell in cells}) <= len({cell[-2:] for cell in cells})


def needs_order(column: pl.Series) -> bool:
    """Whether most of the cells have a date that does not start with a four-digit year or name its month."""
    return column.dtype == pl.String and column.str.contains(_OPEN_DATE).sum() * 2 > column.count()


def half_converted(cells: pl.Series) -> pl.Series | None:
    """The cells whose day and month Excel swapped, if any. It converts days up to the 12th, and no others."""
    written = cells.str.extract(_OPEN_DATE).drop_nulls().unique()
    if written.is_empty() or any(_read(cell, "dmy") and _read(cell, "mdy") for cell in written):
        return None
    month, day = (cells.str.extract(r"^\d{4}-(\d\d)-(\d\d)", group).cast(pl.Int8) for group in (1, 2))
    swapped = (day != month).fill_null(False)
    return swapped if swapped.any() and (day <= 12).all() else None


def date_orders(columns: Sequence[pl.Series]) -> Orders:
    """The orders that fit all the cells of `columns`."""
    texts = [
        column.cast(pl.String) for column in columns if column.dtype in (pl.String, pl.Categorical, pl.Enum)
    ]
    starts = pl.concat(
        [
            pl.Series("", [], pl.String),
            *(text.str.strip_chars_start().str.head(15).unique() for text in texts),
        ]
    )
    cells: list[str] = starts.str.extract(_OPEN_DATE).drop_nulls().unique().sort().to_list()
    orders: list[Order] = ["dmy", "mdy", "ymd"] if _may_start_with_year(cells) else ["dmy", "mdy"]
    days = {order: [_read(cell, order) for cell in cells] for order in orders}
    counts = {order: sum(map(bool, read)) for order, read in days.items()}
    first, *rivals = (order for order in orders if counts[order] == max(counts.values()))
    if not counts[first]:
        return Orders([])
    for other in orders[:2]:
        for cell, ours, theirs in zip(cells, days[first], days[other], strict=True):
            if theirs and not ours and first != "ymd":
                return Orders([first], cell, mixed=True)
    for other in rivals:
        for cell, ours, theirs in zip(cells, days[first], days[other], strict=True):
            if ours and theirs and ours != theirs:
                return Orders([first, other], cell, (ours, theirs))
    return Orders([] if rivals else [first])

"""Columns of cells as text and as numbers.

Polars casts a whole column at once; only the distinct cells that it leaves get a closer look.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import polars as pl

from carecast.errors import InputError

Mark = Literal[".", ","]

NOTHING = (
    r"(?i)^(?:n/?a|n\.a\.|nan|nat|null|none|nil|nd|n/d|missing|unknown|<na>|\\n|#[a-z/0]+[!?]?|[-–—.?]+|无)$"
)
"""What exports write in place of an empty cell."""

NO_ID = ["NULL", "null", "N/A", "n/a", "#N/A", "NaN", "nan", "None", "<NA>", "\\N", "-", "?"]
"""Fewer than `NOTHING`: "NA" or "ND" may well be a site's code."""

_GROUPED = {
    ".": r"^[-+]?(?:[0-9]{1,3}(?:[,' ][0-9]{3})+|[0-9]{1,2}(?:,[0-9][0-9])+,[0-9]{3})(?:\.[0-9]*)?$",
    ",": r"^[-+]?[0-9]{1,3}(?:[.' ][0-9]{3})+(?:,[0-9]*)?$",
}
_PROOFS: dict[Mark, re.Pattern[str]] = {
    ".": re.compile(r"[-+−(]?(?:[\d,'’\s]*\.\d+(?:[eE][-+]?\d+)?|\d+(?:,\d{3}){2,})[-)]?"),
    ",": re.compile(r"[-+−(]?(?:[\d.'’\s]*,\d+(?:[eE][-+]?\d+)?|\d+(?:\.\d{3}){2,})[-)]?"),
}
_EITHER = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def spread(column: pl.Series, size: int = 500) -> pl.Series:
    """A sample from the whole length. The stride is odd, to stay out of step with hours and weeks."""
    return column.gather_every(max(1, len(column) // size) | 1).drop_nulls()


def by_distinct(column: pl.Series, work: Callable[[pl.Series], pl.Series]) -> pl.Series:
    """`work(column)`, done once for each distinct value."""
    distinct = column.drop_nulls().unique()
    done = work(distinct)
    return column.replace_strict(distinct, done, default=None, return_dtype=done.dtype)


def as_text(column: pl.Series) -> pl.Series:
    """Stripped, and null where empty. A whole number has no ".0", however it was typed."""
    if column.dtype.is_float():
        column = column.fill_nan(None)
        return column.cast(pl.String).str.strip_suffix(".0")
    if column.dtype == pl.Binary:
        return column.bin.encode("hex")
    if isinstance(column.dtype, pl.List):
        column = column.cast(pl.List(pl.String), strict=False).list.join(";")
    elif column.dtype.is_nested() or column.dtype in (pl.Object, pl.Duration):
        column = pl.Series(column.name, [None if cell is None else str(cell) for cell in column], pl.String)
    if column.dtype.is_integer():
        return column.cast(pl.String)
    text = column.cast(pl.String).str.strip_chars()
    return text.replace("", None) if (text == "").any() else text


def as_ids(column: pl.Series, source: str) -> pl.Series:
    """Text, in which 42, "42" and 42.0 are one id and "042" is another."""
    if column.dtype.is_integer():
        return column.cast(pl.String)
    exact = 2**24 if column.dtype == pl.Float32 else 2**53
    text = as_text(column)
    rounded = column.dtype.is_float() and (column.fill_nan(None).abs() > exact).any()
    if (pointed := text.str.contains(".", literal=True)).any():
        rounded = rounded or text.filter(pointed).str.contains(r"^[0-9]\.[0-9]+[eE]\+[0-9][0-9]$").any()
        text = text.str.replace(r"^([0-9]+)\.0$", "$1")
    if rounded:
        raise InputError(
            "The ids were saved as rounded numbers, so different ones may now look alike. "
            "Export them again as text or as integers.",
            source=source,
            column=column.name,
        )
    if (short := text.str.len_bytes() <= 4).any():
        blanks = text.filter(short).unique()
        blanks = blanks.filter(blanks.is_in(NO_ID))
        text = text.replace(blanks, None) if len(blanks) else text
    return text


@dataclass
class Numbers:
    values: pl.Series
    """Finite, or null."""
    words: pl.Series
    """True where a cell has a word in place of a number, which is taken to mean missing."""
    unreadable: pl.Series
    """True where a cell has digits but is no number."""


def _tidy(text: pl.Series) -> pl.Series:
    plain = text.str.normalize("NFKC").str.strip_chars().str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    return plain.str.replace(r"^\(([0-9., ]+)\)$", "-$1").str.replace(r"^([0-9., ]+)-$", "-$1")


def _read(text: pl.Series, mark: Mark) -> pl.Series:
    grouping = "[,' ]" if mark == "." else "[.' ]"
    cell = pl.first()
    plain = (
        pl.when(cell.str.contains(_GROUPED[mark])).then(cell.str.replace_all(grouping, "")).otherwise(cell)
    )
    if mark == ",":
        plain = plain.str.replace(",", ".", literal=True)
    return text.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def mark_shown(text: pl.Series) -> Mark | None:
    """The decimal mark that most cells prove. "1,234" proves nothing."""
    if text.dtype != pl.String:
        return None
    marked = text.filter(text.str.contains_any([".", ","]))
    if len(marked) > 100:
        marked = spread(marked.filter(~marked.str.strip_chars().str.contains(_EITHER)), 50)
    votes = Counter(
        mark
        for cell in map(str.strip, marked)
        for mark, proof in _PROOFS.items()
        if proof.fullmatch(cell) and not re.match(_EITHER, cell)
    )
    return votes.most_common(1)[0][0] if votes else None


def as_numbers(column: pl.Series, mark: Mark | None, undecided: Callable[[pl.Series], Mark]) -> Numbers:
    """`undecided` gets the rows such as "1,234" when the column shows no mark, and picks one or raises."""
    none = pl.repeat(False, len(column), eager=True)
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = column.cast(pl.Float64).fill_nan(None)
        infinite = values.is_infinite().fill_null(False)
        return Numbers(values.set(infinite, None) if infinite.any() else values, none, infinite)
    text = column if column.dtype == pl.String else as_text(column)
    sample = spread(text)
    if (sample != sample.str.strip_chars()).any():
        text = text.str.strip_chars()
    mark = mark or mark_shown(sample)
    if mark is None and (marked := text.str.contains_any([".", ","])).any():
        distinct = text.filter(marked).unique()
        mark = mark_shown(distinct)
        if mark is None and len(either := distinct.filter(_tidy(distinct).str.contains(_EITHER))):
            mark = undecided(text.is_in(either.implode()))
    if mark == ",":
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        doubtful = text.str.contains(".", literal=True)
    else:
        values, doubtful = text.cast(pl.Float64, strict=False), none
    left = ((~values.is_finite()).fill_null(True) | doubtful) & text.is_not_null()
    if not left.any():
        return Numbers(values, none, none)
    at, rest = left.arg_true(), text.filter(left)
    again = by_distinct(rest, lambda cells: _read(_tidy(cells), mark or "."))
    again = again.set(~again.is_finite().fill_null(True), None)
    failed, digits = (
        again.is_null(),
        rest.str.contains(r"[0-9]|(?i)^\s*[-+]?inf(?:inity)?\s*$") & ~rest.str.starts_with("#"),
    )
    return Numbers(
        values.scatter(at, again),
        words=none.clone().scatter(at, failed & ~digits & (rest.str.strip_chars() != "")),
        unreadable=none.clone().scatter(at, failed & digits),
    )

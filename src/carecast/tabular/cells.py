"""Columns of cells as text and as numbers.

Polars casts a whole column at once; only the distinct cells that it leaves get a closer look.
"""

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl

from carecast.errors import InputError

DecimalMark = Literal[".", ","]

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
_PROOFS: dict[DecimalMark, re.Pattern[str]] = {
    ".": re.compile(r"[-+−(]?(?:[\d,'’\s]*\.\d+(?:[eE][-+]?\d+)?|\d+(?:,\d{3}){2,})[-)]?"),
    ",": re.compile(r"[-+−(]?(?:[\d.'’\s]*,\d+(?:[eE][-+]?\d+)?|\d+(?:\.\d{3}){2,})[-)]?"),
}
_EITHER = r"^[-+−]?[1-9][0-9]{0,2}[.,][0-9]{3}$"


def sample_of(column: pl.Series, size: int = 500) -> pl.Series:
    """A sample from the whole length. The stride is odd, to stay out of step with hours and weeks."""
    return column.gather_every(max(1, len(column) // size) | 1).drop_nulls()


def repeats(column: pl.Series) -> bool:
    """Whether a column has so few different cells that it pays to work on those alone."""
    sample = sample_of(column, 2000)
    return sample.n_unique() < 0.9 * len(sample)


def factorise(text: pl.Series) -> tuple[pl.Series, pl.Series]:
    """The distinct cells, and each row's position among them."""
    categories = pl.Categories.random()
    coded = text.cast(pl.Categorical(categories))  # The categories last only as long as this does.
    return categories.to_series().alias(text.name), coded.to_physical()


def as_text(column: pl.Series) -> pl.Series:
    """Stripped, and null where empty. A whole number has no ".0", however it was typed."""
    if isinstance(column.dtype, pl.BaseExtension):  # Such as Arrow's UUID.
        column = column.ext.storage()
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


def are_plain_ids(column: pl.Series) -> bool:
    """Whether there is nothing to tidy, as with nearly all device ids."""
    return column.dtype == pl.String and column.str.contains(r"^[0-9A-Za-z_-]{5,}$").all()


def as_ids(column: pl.Series, source: str) -> pl.Series:
    """Text, in which 42, "42" and 42.0 are one id and "042" is another."""
    if column.dtype.is_integer():
        return column.cast(pl.String)
    if are_plain_ids(column):
        return column
    exact = 2**24 if column.dtype == pl.Float32 else 2**53
    text = as_text(column)
    rounded = column.dtype.is_float() and (column.fill_nan(None).abs() > exact).any()
    if (unusual := text.str.contains(r"[.,=[:^ascii:]]")).any():
        rounded = rounded or text.filter(unusual).str.contains(r"^[0-9][.,][0-9]+[eE]\+[0-9][0-9]$").any()
        # Exports write ="007" so that a spreadsheet will keep the zeros.
        text = composed(text).str.replace(r'^([0-9]+)\.0$|^="(.+)"$', "$1$2")
    if rounded:
        raise InputError(
            "The ids were saved as rounded numbers, so different ones may now look alike. "
            "Export them again as text or as integers.",
            source=source,
            column=column.name,
        )
    if (short := text.str.len_bytes() <= 4).any() and text.filter(short).is_in(NO_ID).any():
        return text.replace(NO_ID, None)
    return text


def composed(text: pl.Series) -> pl.Series:
    """With accents as Windows and Linux store them, and plain spaces, so that text that looks alike is equal."""
    return text.str.normalize("NFC").str.replace_all("\u00a0", " ", literal=True)


def as_labels(column: pl.Series, source: str, any_case: bool = False) -> pl.Series:
    """As `as_ids`, for a column with few different values. The result is an Enum in sorted order.

    With `any_case`, spellings that differ only in case or width all become the commonest.
    """
    if column.dtype.is_float():
        column = as_ids(column, source)
    distinct, codes = factorise(column if column.dtype == pl.String else as_text(column))
    labels = as_ids(distinct.str.strip_chars_end("\0"), source)  # Fixed-width exports pad with NULs.
    if any_case:
        folded = labels.str.normalize("NFKC").str.to_lowercase()
        if folded.n_unique() < labels.n_unique():
            rows = np.bincount(codes.drop_nulls().to_numpy(), minlength=len(labels))
            spellings = pl.DataFrame({"label": labels, "folded": folded, "rows": rows})
            labels = spellings.select(pl.col("label").sort_by("rows").last().over("folded")).to_series()
    return labels.cast(pl.Enum(labels.drop_nulls().unique().sort())).gather(codes).alias(column.name)


def label_text(labels: pl.Series) -> pl.Series:
    """An Enum from `as_labels` as text. Unlike a cast, this does not copy the text for each row."""
    return labels.dtype.categories.gather(labels.to_physical()).alias(labels.name)  # type: ignore[attr-defined]


@dataclass
class Numbers:
    values: pl.Series
    """Finite, or null."""
    words: pl.Series
    """True where a cell has a word in place of a number, which is taken to mean missing."""
    unreadable: pl.Series
    """True where a cell has digits but is no number."""

    @property
    def faulty(self) -> pl.Series:
        """The unreadable cells, and the words too if the column has no number at all."""
        return self.unreadable | (self.words & (self.values.count() == 0))


def _tidy(text: pl.Series) -> pl.Series:
    plain = text.str.normalize("NFKC").str.strip_chars().str.replace_many(["−", "–", "’"], ["-", "-", "'"])
    plain = plain.str.replace(r"^(-?)[$€£¥] ?| ?[$€£¥]$", "$1")
    return plain.str.replace(r"^\(([0-9., ]+)\)$", "-$1").str.replace(r"^([0-9., ]+)-$", "-$1")


def _read(text: pl.Series, mark: DecimalMark) -> pl.Series:
    grouping = "[,' ]" if mark == "." else "[.' ]"
    cell = pl.first()
    plain = (
        pl.when(cell.str.contains(_GROUPED[mark])).then(cell.str.replace_all(grouping, "")).otherwise(cell)
    )
    if mark == ",":
        plain = plain.str.replace(",", ".", literal=True)
    return text.to_frame().select(plain.cast(pl.Float64, strict=False)).to_series()


def mark_shown(text: pl.Series) -> DecimalMark | None:
    """The decimal mark that most cells prove. "1,234" proves nothing."""
    if text.dtype != pl.String:
        return None
    marked = text.filter(text.str.contains_any([".", ","]))
    if len(marked) > 100:
        marked = sample_of(marked.filter(~marked.str.strip_chars().str.contains(_EITHER)), 50)
    votes = Counter(
        mark
        for cell in map(str.strip, marked)
        for mark, proof in _PROOFS.items()
        if proof.fullmatch(cell) and not re.match(_EITHER, cell)
    )
    return votes.most_common(1)[0][0] if votes else None


def as_numbers(
    column: pl.Series, mark: DecimalMark | None, undecided: Callable[[str], DecimalMark]
) -> Numbers:
    """`undecided` gets a cell such as "1,234" when the column shows no mark, and picks one or raises."""
    if column.dtype.is_numeric() or column.dtype in (pl.Boolean, pl.Null):
        values = column if column.dtype == pl.Float64 else column.cast(pl.Float64)
        if np.isfinite(float(values.sum())):
            return Numbers(values, none := _all_false(column), none)
        values = values.fill_nan(None)
        infinite = values.is_infinite().fill_null(False)
        return Numbers(values.set(infinite, None) if infinite.any() else values, _all_false(column), infinite)
    text = column if column.dtype == pl.String else as_text(column)
    if len(text) < 10_000 or not repeats(text):
        return _from_text(text, mark, undecided)
    distinct, codes = factorise(text)
    read = _from_text(distinct, mark, undecided)
    flags = (
        f.gather(codes).fill_null(False) if f.any() else _all_false(text)
        for f in (read.words, read.unreadable)
    )
    return Numbers(read.values.gather(codes), *flags)


def _all_false(column: pl.Series) -> pl.Series:
    return pl.Series([False]).new_from_index(0, len(column))


def _from_text(text: pl.Series, mark: DecimalMark | None, undecided: Callable[[str], DecimalMark]) -> Numbers:
    sample = sample_of(text)
    if (sample != sample.str.strip_chars()).any():
        text = text.str.strip_chars()
    mark = mark or mark_shown(sample)
    if mark is None and (marked := text.str.contains_any([".", ","])).any():
        distinct = text.filter(marked).unique(maintain_order=True)
        mark = mark_shown(distinct)
        if mark is None and len(either := distinct.filter(_tidy(distinct).str.contains(_EITHER))):
            mark = undecided(either[0].strip())
    if mark == ",":
        values = text.str.replace(",", ".", literal=True).cast(pl.Float64, strict=False)
        doubtful = text.str.contains(".", literal=True)
    else:
        values, doubtful = text.cast(pl.Float64, strict=False), _all_false(text)
    left = ((~values.is_finite()).fill_null(True) | doubtful) & text.is_not_null()
    if not left.any():
        return Numbers(values, _all_false(text), _all_false(text))
    rest, codes = factorise(text.filter(left))
    digits = rest.str.contains(r"[0-9０-９]|(?i-u:^ *[-+]?inf(?:inity)? *$)") & ~rest.str.starts_with("#")
    again = _read(_tidy(rest), mark or ".") if digits.any() else rest.clear(len(rest)).cast(pl.Float64)
    again = again.set(~again.is_finite().fill_null(True), None)
    words, at = again.is_null() & ~digits & (rest.str.strip_chars() != ""), left.arg_true()
    return Numbers(
        values.scatter(at, again.gather(codes)),
        words=_all_false(text).scatter(at, words.gather(codes)),
        unreadable=_all_false(text).scatter(at, (again.is_null() & digits).gather(codes)),
    )

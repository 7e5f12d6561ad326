"""Figures as people post them: "2 hr 10 min", "2:10", "90-120", "5+ hr", "1 hr or less", "Closed"."""

import re
import unicodedata
from typing import NamedTuple

import polars as pl

from carecast.tabular.cells import NOTHING, as_text, sample_of

_UNITS = {
    r"days?|d|jours?|j": 1440.0,
    r"hours?|hrs?|h|heures?|horas?|stunden?|std|小[时時]": 60.0,
    r"minutes?|mins?|mn|m|minutos?|minuten|分[钟鐘]?": 1.0,
    r"seconds?|secs?|s": 1 / 60,
}
_NUMBER = r"(?:[1-9]\d{0,2}(?:,\d{3})+(?!\d)|\d+(?:[.,]\d+)?)"
_PART = re.compile(rf"({_NUMBER}) ?(?:({'|'.join(_UNITS)})(?![a-z])\.?)?(?:,? (?:and |et )?)?")
_CLOCK = re.compile(r"(?:(\d+) days?,? )?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?(?: ?(?:h|hrs?|hours?))?")
_OVER = re.compile(
    r"^(?:over|more than|greater than|longer than|above|at least|plus de|m[aá]s de|[uü]ber|超[过過]|>=?|≥) ?"
    r"|\+| ?(?:or (?:more|longer|over)|and (?:over|up)|plus|et plus|ou plus|以上)$"
)
_UNDER = re.compile(
    r"^(?:under|less than|below|up to|within|at most|moins de|menos de|unter|少[于於]|<=?|≤) ?"
    r"| ?(?:or (?:less|under|fewer)|ou moins|以[内內下])$"
)
_FILLER = re.compile(
    r"^(?:around|about|approx(?:imately|\.)?|environ|ca\.|大?[约約]|~|between|from|pt?(?=\d)) ?| wait$"
)
_RANGE = re.compile(r" ?(?:[-–—~]|to(?![a-z])|(?<= )(?:à|bis)(?= )|至) ?")
_SPELLED = {
    r"^[^\d:]*(?:wait|attente)[^\d:]*: ?": "",
    r"^no wait(?:ing)?(?: time)?$": "0 min",
    r"half an hour": "30 min",
    r"\b(?:an|one)(?= h)": "1",
    r"(?<=hr) min$": "",
    r"^(?:1899-12-3[01]|1904-01-01)[ t]": "",
    r"^between (.*?) and ": r"\1 to ",
}
_WITHDRAWN = re.compile(
    r"(?i)closed|not? (?:currently )?(?:available|reported|reporting|open|data|information)|unavailable|offline"
    r"|blank|ferm[ée]|disponible|cerrad|geschlossen|暫停|暂停"
)


class Posted(NamedTuple):
    """In minutes, if the text has units. A plain figure has no `low` or `high`, and "5+" has no `high`."""

    value: float
    low: float | None = None
    high: float | None = None


def is_withdrawn(cell: str) -> bool:
    return bool(_WITHDRAWN.search(cell) or re.match(NOTHING, cell.strip()) or not cell.strip())


def parse_posted(cell: str, unit: float = 1.0) -> Posted | None:
    """None for text that is no figure. `unit` is the minutes that a bare number stands for.

    >>> parse_posted("1h 05m"), parse_posted("1-2 hours")
    (Posted(value=65.0, low=None, high=None), Posted(value=90.0, low=60.0, high=120.0))
    >>> parse_posted("5+ hr"), parse_posted("1 hr or less")
    (Posted(value=300.0, low=300.0, high=None), Posted(value=60.0, low=0.0, high=60.0))
    """
    if len(cell) > 100:
        return None
    text = " ".join(unicodedata.normalize("NFKC", cell).lower().split())
    for spelled, plain in _SPELLED.items():
        text = re.sub(spelled, plain, text)
    text = _FILLER.sub("", text)
    ends = [text] if _UNDER.match(text) else _RANGE.split(text)
    under, over = bool(_UNDER.search(ends[0])), bool(_OVER.search(ends[-1]))
    ends = [_OVER.sub("", _UNDER.sub("", end)).strip() for end in ends]
    last = _minutes(ends[-1], unit)
    if last is None or len(ends) > 2:
        return None
    if len(ends) == 1:
        if under or over:
            return None if under and over else Posted(last, 0.0, last) if under else Posted(last, last)
        return Posted(last)
    # In "1-2 hours" the first figure has the unit of the second.
    shared = _PART.match(ends[1])
    first = _minutes(ends[0], _unit(shared[2]) if shared and shared[2] else unit)
    if first is None or (first > last and (under or over or not is_duration(ends[0]))):
        return None
    first, last = sorted((first, last))
    return Posted((first + last) / 2, 0.0 if under else first, None if over else last)


def _unit(word: str) -> float:
    return next(size for words, size in _UNITS.items() if re.fullmatch(words, word))


def _minutes(text: str, unit: float) -> float | None:
    if clock := _CLOCK.fullmatch(text):
        parts = clock.groups()
        if unit < 1 and text == f"{clock[2]}:{clock[3]}":  # Among seconds, "2:10" is minutes and seconds.
            parts = (None, None, clock[2], clock[3])
        return sum(float(part or 0) * size for part, size in zip(parts, _UNITS.values(), strict=True))
    total, end, before = 0.0, 0, None
    while end < len(text):
        if (part := _PART.match(text, end)) is None:
            return None
        # A bare number after hours is minutes, as in "1h05".
        size = _unit(part[2]) if part[2] else unit if before is None else 1.0
        if before is not None and (size >= before or (not part[2] and before != 60)):
            return None
        total += float(re.sub(r",(?=\d{3}(?!\d))", "", part[1]).replace(",", ".")) * size
        end, before = part.end(), size if part[2] else 0
    return total if text else None


def has_units(column: pl.Series) -> bool:
    """Whether some cells are lengths of time, whatever the column is called."""
    if column.dtype != pl.String:
        return column.dtype == pl.Duration
    cells = as_text(sample_of(column)).drop_nulls().unique()
    worded = cells.filter(cells.str.contains(r"[0-9].*\p{L}")).head(50)
    return any(is_duration(cell) for cell in worded)


def is_duration(cell: str) -> bool:
    """A figure with a unit of its own reads the same whatever a bare number would stand for."""
    posted = parse_posted(cell)
    return posted is not None and posted.value > 0 and posted == parse_posted(cell, 60.0)

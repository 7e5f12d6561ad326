"""Find the header among a sheet's first rows, under any titles and notes."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import zip_longest
from statistics import median

from carecast.errors import InputError, Option
from carecast.tabular.names import Kind, key, naming
from carecast.tabular.options import ReadOptions

MAX_COLUMNS = 5000
HEAD_ROWS = 120

_NUMBER = re.compile(r"[-+−]?[\d.,' \u00a0\u202f]*\d[.,]?(?:[eE][-+]?\d+)?")
_TIME = re.compile(
    r"\d{1,4}[-/.年]\d{1,2}[-/.月]\d{1,4}|\d{1,2}:\d\d|\d{1,2}[- ][^\W\d]{3,9}\.?[- ,]+\d{2,4}"
    r"|\d{1,2}[A-Za-z]{3}\d{2,4}\b"
)

Rows = Sequence[Sequence[str]]


@dataclass
class Header:
    names: list[str]
    """Distinct and not empty."""
    body: int
    """The position of the first row below it."""
    unnamed: list[str]
    """The names that were made up for columns that have none."""


def cell_type(cell: str) -> str:
    if not cell:
        return ""
    return "time" if _TIME.match(cell) else "number" if _NUMBER.fullmatch(cell) else "text"


def familiarity(row: Sequence[str], options: ReadOptions, kinds: Sequence[Kind]) -> int:
    """How many of a row's cells are names that one of `kinds` uses, or that the user gave."""
    given = {key(name) for name in (*options.columns.values(), *(c.column for c in options.conditions))}
    words = [cell for cell in row[:200] if cell_type(cell) == "text"]
    return max((kind.recognised(words) for kind in kinds), default=0) + sum(
        key(word) in given for word in words
    )


def check_width(columns: int, source: str) -> None:
    if columns > MAX_COLUMNS:
        raise InputError(
            f"There are {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export only those needed.",
            source=source,
        )


def find_header(rows: Rows, options: ReadOptions, source: str, kinds: Sequence[Kind]) -> Header:
    """`rows` are the first rows, with their cells stripped."""
    filled = [position for position, row in enumerate(rows) if any(row) and not row[0].startswith("# ")]
    if not filled:
        raise InputError("The file is empty. Export it again.", source=source)
    check_width(max(map(len, rows)), source)
    types = {position: [cell_type(cell) for cell in rows[position][:200]] for position in filled}
    lower = filled[len(filled) // 2 :]
    usual = [
        Counter(types[p][column] for p in lower if column < len(types[p]) and types[p][column])
        for column in range(max(len(types[p]) for p in lower))
    ]
    commonest = [
        max(("time", "number", "text"), key=counts.__getitem__) if counts else "text" for counts in usual
    ]
    typed = {column: kind for column, kind in enumerate(commonest) if kind != "text"}
    # A date column settles it, since a wide table's header may be numbers: the ids of its series.
    decisive = {column: kind for column, kind in typed.items() if kind == "time"} or typed
    enough = median(sum(map(bool, types[p])) for p in lower) / 2

    def is_data(position: int) -> bool:
        cells = [(types[position][c], kind) for c, kind in decisive.items() if c < len(types[position])]
        agree = sum(found == kind for found, kind in cells)
        return sum(map(bool, types[position])) >= enough and agree > sum(
            found == "text" for found, _ in cells
        )

    first_data = next((position for position in filled if is_data(position)), None)
    width = Counter(len(rows[position]) for position in lower).most_common(1)[0][0]
    if not options.header:
        return named([""] * width, filled[0] if first_data is None else first_data)

    def merit(position: int) -> tuple[bool, int, int, int]:
        cells = set(rows[position]) - {""}
        nearest = -position if first_data is None else position
        return len(cells) > enough, familiarity(rows[position], options, kinds), len(cells), nearest

    above = [position for position in filled[:40] if first_data is None or position < first_data]
    # A note such as "Exported:, 2025-01-31" can pass for data, and hide the header below it.
    hidden = [p for p in filled[len(above) : 40] if set(types[p]) <= {"text", ""}][:5]
    candidates = above + [position for position in hidden if familiarity(rows[position], options, kinds) > 1]
    first = rows[filled[0]]
    if not above and (
        familiarity(first, options, kinds) or list(first[1:]) == [str(n) for n in range(len(first) - 1)]
    ):
        candidates.append(filled[0])
    if not candidates and list(first) == [str(n) for n in range(len(first))]:
        candidates = [filled[0]]
    if not candidates:
        raise InputError(
            "The first row holds data, not the columns' names. Add a header, or pass ",
            Option("header", False),
            " and name the columns by position, as in ",
            naming("NAME", "2"),
            ".",
            source=source,
            row=filled[0] + 1,
        )
    two_rows = len(above) > 1 and first_data is not None and above[-2] + 1 == above[-1]
    if two_rows and "time" not in types[above[-2]] and (names := _stacked(rows[above[-2]], rows[above[-1]])):
        return named(names, above[-1] + 1)
    best = max(candidates, key=merit)
    if best not in above:
        best = next(position for position in filled if rows[position] == rows[best])
    return named(rows[best], best + 1)


def _stacked(upper: Sequence[str], lower: Sequence[str]) -> list[str] | None:
    """The names in a header of two rows, whose upper cells each stand over several columns. None for a title."""
    pairs = list(zip_longest(upper, lower, fillvalue=""))
    groups: list[str] = []
    for top, _ in pairs:
        groups.append(top or (groups[-1] if groups else ""))
    below = [cell for cell in lower if cell]
    spanning = any(
        low and group and group == left
        for (_, low), group, left in zip(pairs[1:], groups[1:], groups, strict=False)
    )
    # Under a title, the real header has a name of its own for every column.
    incomplete = len(set(below)) < len(below) or any(top and top == low for top, low in pairs)
    incomplete |= len(set(upper) - {""}) > 1 and bool(pairs[0][0]) and not pairs[0][1] and bool(pairs[1][0])
    names = [
        top if low in ("", top) else f"{group} {low}".strip()
        for (top, low), group in zip(pairs, groups, strict=True)
    ]
    distinct = len(set(names) - {""}) == sum(map(bool, names))
    return names if spanning and incomplete and distinct else None


def named(cells: Sequence[str], body: int = 0) -> Header:
    """A header from a row's cells, with a name of its own for each that is empty or repeated."""
    header = Header([], body, [])
    taken = set()
    for position, cell in enumerate(cells, 1):
        name = " ".join(cell.replace("\ufeff", "").split()) or f"column_{position}"
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            name = f"({name})"  # Polars would take it for a pattern.
        while name in taken:
            # The same key as the first of that name, so that neither is chosen silently.
            name += "'"
        taken.add(name)
        header.names.append(name)
        if not cell:
            header.unnamed.append(name)
    return header

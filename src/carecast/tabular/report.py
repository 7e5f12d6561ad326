"""What a reader gives back: the rows, and a report of how it read them and what it left out."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import polars as pl

from carecast.errors import Message, Option, Part, Private, plural
from carecast.tabular.date_order import Order


class Harmless(Message):
    """A reason for leaving rows out that loses nothing, so their file need not be kept to be mended."""


NOT_CHOSEN = Harmless("not chosen by ", Option("where"))


class Fault(NamedTuple):
    """The first row with a fault, and what to do about it."""

    source: str
    row: int
    column: str | None
    remedy: str


@dataclass
class Report:
    """How the sources were understood."""

    rows: int = 0
    """Data rows found, rejected ones included."""
    columns: dict[str, str] = field(default_factory=dict)
    """Our name to theirs."""
    rejected: Counter[str] = field(default_factory=Counter)
    """Rows left out, by reason."""
    notes: list[str] = field(default_factory=list)
    """Sentences that the user should see."""
    examples: dict[str, str] = field(default_factory=dict)
    """Where the first row left out for each reason is."""
    faults: dict[str, Fault] = field(default_factory=dict)
    """The reasons that mean a row is faulty, and not merely a total, a duplicate or a missing reading."""
    forms: list[str] = field(default_factory=list)
    """How each source was saved, without repeats: its format, encoding and separator."""
    date_order: Order | None = None
    """The order that the dates themselves showed, where they are not written year first."""
    shape: str | None = None
    """How the rows are laid out, where a kind of table has several layouts."""
    unused: list[str] = field(default_factory=list)
    """The columns that were not read."""

    @classmethod
    def of(cls, parts: Iterable["Report"]) -> "Report":
        """One report on all the parts of an input."""
        whole = cls()
        for part in parts:
            whole.add(part)
        return whole

    def note(self, *parts: Part) -> None:
        if (sentence := Message(*parts)) not in self.notes:
            self.notes.append(sentence)

    def reject(self, reason: str, rows: int, example: str | None = None) -> None:
        if rows:
            self.rejected[reason] += rows
            if example:
                self.examples.setdefault(reason, example)

    @property
    def mendable(self) -> int:
        """The rows left out that a corrected file or setting might bring in."""
        return sum(rows for reason, rows in self.rejected.items() if not isinstance(reason, Harmless))

    def add(self, other: "Report") -> None:
        """Take in the report on another part of the input."""
        self.rows += other.rows
        self.columns = other.columns | self.columns
        self.rejected.update(other.rejected)
        self.examples = other.examples | self.examples
        self.faults = other.faults | self.faults
        self.notes = list(dict.fromkeys(self.notes + other.notes))
        self.forms = list(dict.fromkeys(self.forms + other.forms))
        self.date_order = self.date_order or other.date_order
        self.shape = self.shape or other.shape
        self.unused = list(dict.fromkeys(self.unused + other.unused))

    def left_out(self, chosen: bool = True) -> list[str]:
        """A sentence for each reason that rows were left out, the commonest first.

        Without `chosen`, the rows that the user's own `where` left out are not mentioned.
        """
        return [
            Message(
                f"Left out {plural(rows, 'row')}: ",
                reason,
                Private(f" (first at {self.examples[reason]})" if reason in self.examples else ""),
                ".",
            )
            for reason, rows in sorted(self.rejected.items(), key=lambda item: (-item[1], item[0]))
            if chosen or reason != NOT_CHOSEN
        ]


@dataclass
class ParsedTable:
    """Typed rows, and the report on how they were read."""

    frame: pl.DataFrame
    report: Report

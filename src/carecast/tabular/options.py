"""What a user can say about how to read a source, and what a reader says back."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec
import polars as pl

from carecast.errors import InputError, Message, Option, Part, Private
from carecast.settings import Section, zone
from carecast.tabular.cells import Mark
from carecast.tabular.conditions import Condition, conditions_of
from carecast.tabular.date_order import Order
from carecast.tabular.datum import Datum

NOT_CHOSEN = Message("not chosen by ", Option("where"))


class ReadOptions(Section, frozen=True, kw_only=True, omit_defaults=True):
    """The Python calls take these as keyword arguments, and the commands as options."""

    table = "reading"

    columns: dict[str, str] = {}  # noqa: RUF012 (msgspec copies an empty default)
    """Our name to theirs."""
    where: dict[str, str] | list[str] | str = {}  # noqa: RUF012
    """Columns to the values that they must have, or expressions such as "age>=18"."""
    timezone: str | None = None
    date_order: Order | None = None
    ignore_offset: bool = False
    encoding: str | None = None
    decimal: Mark | None = None
    sheet: str | None = None
    query: str | None = None
    records: str | None = None
    """A JMESPath expression for where the rows are in JSON."""
    header: bool = True
    datum: Datum | None = None
    """None stands for WGS 84 too, but gives way to a remembered datum."""
    outcomes: dict[str, str] = {}  # noqa: RUF012
    """A hospital's own words or codes for how a visit ended, to ours."""
    features: list[str] = []  # noqa: RUF012
    """Further columns of a visit log that are known at arrival."""
    afresh: bool = False
    """Use none of the options that are remembered with the source or the model."""

    def __post_init__(self) -> None:
        if self.timezone is not None:
            zone(self.timezone)
        conditions_of(self.where)

    @property
    def source_datum(self) -> Datum:
        return self.datum or "wgs84"

    @property
    def conditions(self) -> list[Condition]:
        return conditions_of(self.where)

    @classmethod
    def parse(cls, values: Mapping[str, Any], source: str | None = None) -> Self:
        """In Python a position, or a value to pick rows by, is naturally given as a number."""
        texts = {
            name: {str(key): str(value) for key, value in values[name].items()}
            for name in ("columns", "where", "outcomes")
            if isinstance(values.get(name), Mapping)
        }
        return super().parse({**values, **texts}, source)

    @property
    def keywords(self) -> dict[str, Any]:
        """Those that were given, as the Python calls take them."""
        return {
            name: value
            for name, value in msgspec.to_builtins(self).items()
            if name in ReadOptions.__struct_fields__
        }

    def over(self, remembered: Self) -> Self:
        """These options, with `remembered` ones for whatever was not given."""
        given: dict[str, Any] = msgspec.to_builtins(self)
        given = {name: value for name, value in given.items() if value != []}
        added = {
            "columns": remembered.columns | self.columns,
            "outcomes": remembered.outcomes | self.outcomes,
        }
        return msgspec.structs.replace(remembered, **given | added)


def named_pairs(given: list[str] | None, form: Part) -> dict[str, str]:
    """Options written as NAME=VALUE. `form` shows the user how."""
    pairs = [pair.partition("=") for pair in given or ()]
    named = {left.strip(): right for left, _, right in pairs}
    if not all(left.strip() and equals for left, equals, _ in pairs):
        raise InputError("Write ", form, ", with an equals sign.")
    if len(named) < len(set(pairs)):
        raise InputError(form, " is given twice for one name. Keep one.")
    return named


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

    def note(self, *parts: Part) -> None:
        if (sentence := Message(*parts)) not in self.notes:
            self.notes.append(sentence)

    def reject(self, reason: str, rows: int, example: str | None = None) -> None:
        if rows:
            self.rejected[reason] += rows
            if example:
                self.examples.setdefault(reason, example)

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
                f"Left out {rows:,} {'row' if rows == 1 else 'rows'}: ",
                reason,
                Private(f" (first at {self.examples[reason]})" if reason in self.examples else ""),
                ".",
            )
            for reason, rows in sorted(self.rejected.items(), key=lambda item: (-item[1], item[0]))
            if chosen or reason != NOT_CHOSEN
        ]


@dataclass
class Reading:
    frame: pl.DataFrame
    report: Report

"""Errors and warnings meant for the user, as fields that each interface words for itself.

A message is written as parts: plain text, an `Option` to pass, and `Private` text that quotes the user's data.
Never put one message inside another with an f-string, which flattens it. Pass it as a part.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from os import PathLike
from typing import Self, TypeAlias


@dataclass(frozen=True)
class Option:
    """An option under its Python name, and perhaps the value to give it."""

    name: str
    value: str | int | bool | Mapping[str, str] | list[str] | None = None

    def __str__(self) -> str:
        return f"{self.name}=" + ("..." if self.value is None else repr(self.value).replace("'", '"'))


@dataclass(frozen=True)
class Private:
    """Text from the user's data, or a file's name. Whoever gave the data sees it, and a log never does.

    In a file with no header, or in the wrong folder, what passes for columns or hospitals may be people.
    """

    text: str
    instead: str = ""
    """What a log says in its place."""

    def __str__(self) -> str:
        return self.text


Part: TypeAlias = str | Option | Private
_CHOICES = ("date_order", "decimal", "metric", "timezone")


class Message(str):
    """A sentence that keeps its parts. As text, it is worded for Python.

    >>> note = Message(Private('"03/04"', "A date"), " is ambiguous. Pass ", Option("date_order", "dmy"), ".")
    >>> print(note)
    "03/04" is ambiguous. Pass date_order="dmy".
    >>> for_log(note)
    'A date is ambiguous. Pass date_order="dmy".'
    """

    parts: tuple[Part, ...]

    def __new__(cls, *parts: Part) -> Self:
        message = super().__new__(cls, "".join(map(str, parts)))
        message.parts = tuple(_flattened(parts))
        return message


def _flattened(parts: Sequence[Part]) -> Iterator[Part]:
    for part in parts:
        yield from part.parts if isinstance(part, Message) else [part]


def joined(parts: Sequence[Part], between: str = " ") -> Message:
    """As `str.join`, which would flatten the parts."""
    return Message(*[each for part in parts for each in (between, part)][1:])


def worded(text: str, spell: Callable[[Option], str]) -> str:
    """For the user, with each option as `spell` writes it."""
    return "".join(spell(part) if isinstance(part, Option) else str(part) for part in _flattened([text]))


def for_log(text: str) -> str:
    """`text` with nothing private. An option's value may quote the data, so it is kept only for a fixed choice."""

    def plain(option: Option) -> str:
        return str(option if option.name in _CHOICES else Option(option.name))

    return "".join(
        part.instead if isinstance(part, Private) else plain(part) if isinstance(part, Option) else part
        for part in _flattened([text])
    )


class CarecastError(Exception):
    """Something the user can put right, with its place when that is known. The message says how.

    Never put a device id, a patient id or a patient's position in it, not even as `Private`.

    >>> str(InputError("No such day. Correct it.", source="visits.csv", row=212, column="Start"))
    'visits.csv, row 212, column "Start": No such day. Correct it.'
    """

    def __init__(
        self,
        *parts: Part,
        source: str | PathLike[str] | None = None,
        row: int | None = None,
        column: str | None = None,
    ) -> None:
        self.cause = Message(*parts)
        self.source, self.row, self.column = source, row, column
        super().__init__(str(self.message))

    @property
    def message(self) -> Message:
        """The place, then the cause."""
        where = place(self.source, self.row, self.column)
        return Message(where, ": ", self.cause) if where else self.cause

    @property
    def options(self) -> list[Option]:
        return [part for part in self.cause.parts if isinstance(part, Option)]


def place(source: str | PathLike[str] | None, row: int | None = None, column: str | None = None) -> Message:
    """Where a fault is. The names are private: a file may be named after a patient, and a header may be data."""
    known: list[Part | None] = [
        None if source is None else Private(str(source), "The file"),
        None if row is None else f"row {row}",
        None if column is None else Private(f'column "{column}"', "a column"),
    ]
    return joined([part for part in known if part], ", ")


class InputError(CarecastError, ValueError):
    """Bad input."""


class NotAllowedError(InputError):
    """A key lacks the role or the hospital for this. Nothing was changed."""


class WorkspaceError(CarecastError):
    """The workspace is missing, busy, damaged or from a later release."""


class WorkspaceBusyError(WorkspaceError):
    """Another writer holds the workspace. Nothing was changed, and trying again later is safe."""


class MissingExtraError(CarecastError, ImportError):
    """A feature needs packages that a plain install leaves out."""

    def __init__(self, feature: str, extra: str) -> None:
        from importlib.metadata import requires

        needs = (line.partition(";") for line in requires("carecast") or ())
        packages = " ".join(f'"{name}"' for name, _, when in needs if when.strip(" '\"").endswith(extra))
        super().__init__(
            f'{feature} needs the "{extra}" extra. In the carecast folder, run: pip install ".[{extra}]"\n'
            f"Or from anywhere: pip install {packages}"
        )


class CarecastWarning(UserWarning):
    """A result was produced, but something was left out or deserves a look. Its argument may be a `Message`."""


def some_of(names: Sequence[str], most: int = 8) -> str:
    """A list that stays short enough for a message.

    >>> some_of(["a", "b", "c"], 2)
    'a, b and 1 more'
    """
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"

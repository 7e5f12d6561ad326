"""What commands print. Users' text is never read as markup, and cannot carry terminal control codes."""

import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import datetime
from typing import Any

import typer

from carecast.errors import CarecastWarning, Option, worded

_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")
_FLAGS = {
    "columns": "column",
    "outcomes": "outcome",
    "features": "feature",
    "hospital_id": "hospital",
    "values": "value",
    "covariates": "covariate",
    "special_days": "special-day",
    "changes": "change",
    "priorities": "priority",
    "random_state": "seed",
}
"""Where a command's option is not simply Python's keyword with dashes."""


def as_flag(option: Option) -> str:
    """An option as the command line takes it.

    >>> as_flag(Option("columns", {"time": "Date+Hour"})), as_flag(Option("header", False))
    ('--column "time=Date+Hour"', '--no-header')
    """
    flag, value = _FLAGS.get(option.name, option.name.replace("_", "-")), option.value
    if isinstance(value, Mapping):
        return " ".join(f'--{flag} "{ours}={theirs}"' for ours, theirs in value.items())
    if isinstance(value, list):
        return " ".join(as_flag(Option(option.name, each)) for each in value)
    if value is None or isinstance(value, bool):
        return f"--no-{flag}" if value is False else f"--{flag}"
    return f"--{flag} {value}" if re.fullmatch(r"[\w./:+-]+", str(value)) else f'--{flag} "{value}"'


def plain(text: str) -> str:
    return _CONTROL.sub("\ufffd", worded(text, as_flag))


def say(text: str = "", err: bool = False) -> None:
    """`err` keeps it out of output that a program will read."""
    typer.echo(plain(text), err=err)


def warn(text: str) -> None:
    say(f"Warning: {plain(text)}", err=True)


def fail(text: str) -> None:
    say(f"Error: {plain(text)}", err=True)


def show_warning(message: Warning | str, *_origin: Any, **_more: Any) -> None:
    warn(message.args[0] if isinstance(message, CarecastWarning) else str(message))


def cell(value: Any) -> str:
    """A value as a table shows it. What is missing is a dash, never a zero."""
    if value is None:
        return "-"
    if isinstance(value, datetime):
        return value.isoformat(timespec="minutes")
    if isinstance(value, float):
        return f"{value:,.1f}"
    if isinstance(value, int) and not isinstance(value, bool):
        return f"{value:,}"
    return plain(value if isinstance(value, str) else str(value))


def show_table(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> None:
    """Print rows under a header, numbers to the right. Format a number yourself for more decimals."""
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    cells = [[cell(value) for value in row] for row in rows]
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for position, name in enumerate(header):
        numeric = all(re.fullmatch(r"[-+]?[\d,.]*%?", row[position]) for row in cells)
        table.add_column(Text(plain(name)), justify="right" if numeric else "left", overflow="fold")
    for row in cells:
        table.add_row(*map(Text, row))
    Console(width=None if sys.stdout.isatty() else 200).print(table)


@contextmanager
def progress_bar(label: str) -> Iterator[Callable[[float], None] | None]:
    """Yields what to call with the share done, or None where standard error is no terminal."""
    if not sys.stderr.isatty():
        yield None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task(label, total=1)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def spinner(stage: str) -> Iterator[Callable[[str], None]]:
    """For work of unknown length: its stage and the time so far, on a terminal. Yields what names the next stage."""
    if not sys.stderr.isatty():
        yield lambda _stage: None
        return
    from rich.console import Console
    from rich.progress import Progress, SpinnerColumn, TimeElapsedColumn

    columns = SpinnerColumn(), "{task.description}", TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as shown:
        task = shown.add_task(stage, total=None)
        yield lambda stage: shown.update(task, description=stage, refresh=True)


@contextmanager
def notes_said() -> Iterator[list[str]]:
    """What the Python calls warn of is part of a command's summary."""
    notes: list[str] = []
    with warnings.catch_warnings(record=True) as caught:
        yield notes
    notes += dict.fromkeys(
        each.message.args[0] for each in caught if isinstance(each.message, CarecastWarning)
    )
    for note in notes:
        say(note)

"""Who is acting, for the audit record. Each interface sets it once, for everything that it then calls."""

import getpass
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

Via = Literal["console", "API", "command line", "service", "Python"]

_acting: ContextVar[tuple[Via, str | None]] = ContextVar("acting", default=("Python", None))


@contextmanager
def acting(via: Via, who: str | None = None) -> Iterator[None]:
    """`who` is a key's name. By default it is the account that runs this process."""
    before = _acting.set((via, who))
    try:
        yield
    finally:
        _acting.reset(before)


def actor() -> tuple[Via, str]:
    via, who = _acting.get()
    return via, who or _account()


def _account() -> str:
    try:
        name = getpass.getuser()
    except (KeyError, OSError):  # A container's user may have no name.
        name = f"user {os.getuid()}"
    return f"{person} as {name}" if (person := os.environ.get("SUDO_USER", name)) != name else name

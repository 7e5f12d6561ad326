"""Open a workspace for a command."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from carecast.cli.console import progress_bar, say

if TYPE_CHECKING:
    from carecast.workspace import Workspace


def open_workspace(folder: Path) -> "Workspace":
    from carecast.workspace import Workspace

    return Workspace(folder, migrating)


@contextmanager
def migrating(label: str) -> Iterator[Callable[[float], None]]:
    """A bar on a terminal, and otherwise a line for each fifth of the work."""
    say(f"{label}. If it is stopped, nothing is lost.", err=True)
    fifths = {0}

    def tell(share: float) -> None:
        if (fifth := int(share * 5)) not in fifths:
            fifths.add(fifth)
            say(f"{20 * fifth}%", err=True)

    with progress_bar("Migrating") as bar:
        yield bar or tell

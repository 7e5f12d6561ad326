"""Write a file safely: never over an input, and so that a reader or a crash finds the old one or the whole new one."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from carecast.errors import InputError

FilePath = str | os.PathLike[str]


def check_output(path: FilePath | None, *inputs: FilePath, endings: Collection[str] = ()) -> None:
    """Refuse, before any long work is done, a name that cannot be written or that is one of the `inputs`."""
    if path is None:
        return
    target = Path(path)
    if endings and target.suffix.lower() not in endings:
        raise InputError(
            f"Cannot write this format. End the name in one of: {', '.join(endings)}.", source=path
        )
    if target.is_dir():
        raise InputError("This is a folder. Give the name of a file.", source=path)
    for given in inputs:
        with suppress(OSError):  # The output is new, or the input is a glob or a database.
            if target.samefile(os.path.expanduser(given)):  # noqa: PTH111 (Path's raises for an unknown user)
                raise InputError("Writing here would replace the input. Choose another name.", source=path)


def source_name(given: object) -> str | None:
    """What an error may call an input: its path, but never a database URL, which may hold a password.

    >>> source_name("visits.csv"), source_name("postgresql://user:secret@host/db")
    ('visits.csv', None)
    """
    return str(given) if isinstance(given, str | os.PathLike) and "://" not in str(given) else None


@contextmanager
def replacing(path: FilePath) -> Iterator[Path]:
    """Yield a scratch path with the same ending, and move it over `path` if the block succeeds."""
    target = Path(path)
    target.parent.mkdir(parents=True, exist_ok=True)
    scratch = target.with_name(f".{os.getpid()}.{target.name}")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        with suppress(FileNotFoundError):  # A file that its owner made private stays so.
            scratch.chmod(scratch.stat().st_mode & target.stat().st_mode)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)

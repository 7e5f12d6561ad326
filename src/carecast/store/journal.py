"""Records that must be on disk at once, and can reach the database a moment later.

A write to the database waits for any other writer, which may be an update or a long ingest. An append here waits only
for the disk. Any number of threads and processes may append and take.
"""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from carecast.errors import WorkspaceError

FOLDER = "journal"

_OPEN = "open.jsonl"


class Journal:
    def __init__(self, workspace: Path) -> None:
        self._folder = workspace / FOLDER
        self._open = self._folder / _OPEN

    def append(self, record: bytes, *, durably: bool = True) -> None:
        """A record has no line end. One that a crash cut short is left on a line of its own."""
        try:
            while not self._appended(b"\n" + record + b"\n", durably):
                pass
        except OSError as error:
            raise WorkspaceError(
                f"{self._folder}: {error.strerror}. Check that the disk is sound and not full."
            ) from error

    def _appended(self, line: bytes, durably: bool) -> bool:
        """False if the file was taken meanwhile."""
        if not self._folder.is_dir():
            self._folder.mkdir(mode=0o700, exist_ok=True)
            _sync(self._folder.parent)
        with _locked(self._open, os.O_WRONLY | os.O_APPEND | os.O_CREAT) as file:
            held = os.fstat(file)
            try:
                if not os.path.samestat(held, self._open.stat()):
                    return False
            except FileNotFoundError:
                return False
            if not held.st_size:
                _sync(self._folder)
            while line:
                line = line[os.write(file, line) :]
            if durably:
                os.fsync(file)
        return True

    def is_empty(self) -> bool:
        return not (self._folder.is_dir() and any(self._folder.iterdir()))

    def take(self) -> tuple[list[Path], list[bytes]]:
        """The files that hold all the records so far, and their lines. Delete the files once those are stored."""
        with suppress(FileNotFoundError):
            self._open.rename(self._folder / f"taken-{time.time_ns():020}-{os.getpid()}.jsonl")
        files = sorted(self._folder.glob("taken-*"))
        lines: list[bytes] = []
        for path in files:
            with suppress(FileNotFoundError), _locked(path, os.O_RDONLY):  # An append may be under way.
                lines += filter(None, path.read_bytes().split(b"\n"))
        return files, lines


@contextmanager
def _locked(path: Path, flags: int) -> Iterator[int]:
    import fcntl  # Only a live feed needs it, and Windows has none.

    file = os.open(path, flags, 0o600)
    try:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield file
    finally:
        os.close(file)


def _sync(folder: Path) -> None:
    """A new name lasts only once its folder is on disk too."""
    handle = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(handle)
    finally:
        os.close(handle)

"""Private folders for work in progress. What a killed process leaves in one is removed at the next start."""

import json
import shutil
import sqlite3
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from tempfile import gettempdir, mkdtemp
from typing import IO

_PREFIX = ".carecast-scratch-"
_LOCK, _WORK, _MOVES = "lock", "work", "moves"


@contextmanager
def scratch_folder(near: Path, noted_in: Path | None = None) -> Iterator[Path]:
    """A private folder on the same disk as `near`, which need not exist. A link in `noted_in` lets a sweep find it."""
    parent = next(folder for folder in (near, *near.absolute().parents) if folder.is_dir())
    sweep(parent)
    with ExitStack() as stack:
        outer = Path(mkdtemp(prefix=_PREFIX, dir=parent))
        stack.callback(shutil.rmtree, outer, ignore_errors=True)
        (outer / _LOCK).touch()
        stack.enter_context(_locked(outer))
        if noted_in:
            with suppress(OSError):  # It is the same folder, or may not be written to.
                (noted_in / outer.name).symlink_to(outer.absolute())
                stack.callback((noted_in / outer.name).unlink, missing_ok=True)
        (outer / _WORK).mkdir(mode=0o700)
        stack.callback(shutil.rmtree, outer / _WORK, ignore_errors=True)
        yield outer / _WORK


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """An empty private file in the system's temporary folder."""
    temporary = Path(gettempdir()).resolve(strict=True)  # If it is gone, its parent is no substitute.
    with scratch_folder(temporary) as folder, (folder / "spool").open("w+b") as file:
        yield file


def move_out(scratch: Path, folder: Path, last: str, undo: ExitStack) -> None:
    """Move a scratch folder's content. If this is killed before `last` has moved, a sweep takes the rest back."""
    parts = sorted(scratch.iterdir(), key=lambda part: part.name == last)
    moves = [(str(folder.absolute() / part.name), part.stat().st_ino) for part in parts]
    scratch.with_name(_MOVES).write_text(json.dumps(moves), "ascii")
    if not folder.is_dir():
        folder.mkdir(parents=True)
        undo.callback(folder.rmdir)
    for part in parts:
        undo.callback(part.rename(folder / part.name).rename, part)


def sweep(*folders: Path) -> None:
    """Remove the scratch folders whose process is gone. Those of other users cannot be opened, and stay."""
    for folder in folders:
        for found in list(folder.glob(f"{_PREFIX}*")):
            with suppress(OSError, sqlite3.Error):
                outer = found.resolve()
                # Its owner makes the inner folder only once it has the lock.
                if outer.name == found.name and (outer / _WORK).is_dir():
                    with _locked(outer):
                        _take_back(outer)
                        shutil.rmtree(outer / _WORK)
                    shutil.rmtree(outer)
                if found.is_symlink() and not outer.exists():
                    found.unlink()


def _take_back(outer: Path) -> None:
    with suppress(FileNotFoundError, ValueError):
        moves = json.loads((outer / _MOVES).read_text("ascii"))
        if not Path(moves[-1][0]).exists() and any((outer / _WORK).iterdir()):
            for name, inode in moves:
                if (moved := Path(name)).exists() and moved.stat().st_ino == inode:
                    moved.rename(outer / _WORK / moved.name)


@contextmanager
def _locked(outer: Path) -> Iterator[None]:
    """SQLite's lock ends with its process on every system, and also holds against other threads."""
    uri = f"{(outer / _LOCK).absolute().as_uri()}?mode=rw"
    connection = sqlite3.connect(uri, timeout=0, isolation_level=None, uri=True, check_same_thread=False)
    with closing(connection):
        connection.execute("PRAGMA journal_mode=OFF")
        connection.execute("BEGIN EXCLUSIVE")
        yield

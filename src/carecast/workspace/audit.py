"""The audit record: who signed in, stored, took out or erased what.

It is a file of JSON lines that is only added to. So a sign-in never waits for the database's writer, and going back
to a backup does not take back the record. It holds no patient id, and no file's name, which could be one.
"""

import mmap
import os
import warnings
from collections.abc import Collection, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

import msgspec

from carecast.actors import actor
from carecast.errors import CarecastWarning

AUDIT_FILE = "audit.jsonl"
_MOST_HOSPITALS = 20

Action = Literal[
    "sign-in",
    "sign-out",
    "read",
    "download",
    "upload",
    "undo",
    "forget",
    "backup",
    "restore",
    "key",
    "refused",
]


class AuditEvent(msgspec.Struct, frozen=True):
    time: datetime
    who: str
    via: str
    action: str
    what: str
    hospitals: tuple[str, ...]
    """Empty if it was about all of them, or many."""


class Audit:
    def __init__(self, workspace_folder: Path) -> None:
        self._path = workspace_folder / AUDIT_FILE

    def note(self, action: Action, what: str = "", hospitals: Collection[str] | None = None) -> None:
        """A full disk gives a warning and no error: it must not stop an erasure, nor lock the operator out."""
        via, who = actor()
        named = tuple(sorted(hospitals)) if hospitals and len(hospitals) <= _MOST_HOSPITALS else ()
        line = msgspec.json.encode(
            AuditEvent(datetime.now(UTC).replace(microsecond=0), who, via, action, what, named)
        )
        try:
            with open(self._path, "a+b", buffering=0, opener=_private) as file:
                size = file.tell()
                torn = size and os.pread(file.fileno(), 1, size - 1) != b"\n"
                file.write(b"\n" * torn + line + b"\n")  # In one call, so that two writers' lines never mix.
        except OSError as error:
            problem = f"This {action} is missing from the audit record, {AUDIT_FILE}: {error.strerror}."
            warnings.warn(CarecastWarning(problem), stacklevel=2)

    def events(
        self, action: str | None = None, who: str | None = None, only: Collection[str] | None = None
    ) -> Iterator[AuditEvent]:
        """Newest first. With `only`, those that were about some of these hospitals and no other."""
        for line in self._lines():
            with suppress(ValueError):  # A line that a full disk cut short.
                event = msgspec.json.decode(line, type=AuditEvent)
                within = only is None or (event.hospitals and set(event.hospitals) <= set(only))
                if within and action in (None, event.action) and who in (None, event.who):
                    yield event

    def _lines(self) -> Iterator[bytes]:
        if not (self._path.exists() and self._path.stat().st_size):
            return
        with self._path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as text:
            end = len(text)
            while end > 0:
                start = text.rfind(b"\n", 0, end - 1) + 1
                yield text[start:end]
                end = start


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)

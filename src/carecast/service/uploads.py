"""Uploads, each read by a worker and not by the server, which only keeps the body in a file meanwhile."""

import threading
from collections import Counter
from contextlib import suppress
from datetime import datetime
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from carecast.actors import acting
from carecast.errors import CarecastError
from carecast.service.worker import JobError, Worker
from carecast.tabular.sources import spooled
from carecast.workspace import Workspace
from carecast.workspace.access import Key

UPLOAD_LIMIT_S = 600
_KEPT_BYTES = 300 << 20
"""A worker that has grown past this is replaced, since it would not give the memory back."""


class Stored(NamedTuple):
    added: int
    updated: int
    unchanged: int
    skipped: Counter[str]
    notes: list[str]
    newest: dict[str, dict[str, datetime]]
    """By metric, or "visits", and then by hospital."""


class Uploader:
    """One upload at a time. The worker stays between them, so that a small one does not wait for Python to start."""

    def __init__(self) -> None:
        self._worker, self._busy, self._closed = Worker(UPLOAD_LIMIT_S), threading.Lock(), False

    def warm_up(self) -> None:
        """Returns at once."""

        def load() -> None:
            with self._busy, suppress(JobError):  # The next upload meets it again, and reports it.
                if not self._closed:
                    self._worker.run(_load_readers)

        threading.Thread(target=load, name="carecast-uploads", daemon=True).start()

    def store(
        self, folder: Path, key: Key, kind: str, body: Path, options: dict[str, Any], memory_bytes: int
    ) -> Stored:
        """Raises what the ingest would have raised here, or the worker's `JobError`."""
        with self._busy:
            if not self._worker.started:  # The system may have killed it while it was idle.
                self._worker.close()
            self._worker.memory_bytes = memory_bytes
            try:
                outcome = self._worker.run(_store, folder, key, kind, body, options)
            finally:
                if not self._worker.started or self._worker.resident_bytes() > _KEPT_BYTES:
                    self._worker.close()
                    self.warm_up()
        if isinstance(outcome, CarecastError):
            raise outcome
        return outcome

    def close(self) -> None:
        """An upload that is under way is cut short, and stores nothing."""
        self._closed = True
        while not self._busy.acquire(timeout=0.05):
            self._worker.interrupt()
        self._worker.close()
        self._busy.release()


def _load_readers() -> None:
    for name in ("series", "visits"):
        import_module(f"carecast.readers.{name}")


def _store(folder: Path, key: Key, kind: str, body: Path, options: dict[str, Any]) -> Stored | CarecastError:
    """An error is returned, for the sender to see whole. Raised, it would be cut down to what a log may hold."""
    try:
        with acting("API", key.name), body.open("rb") as file:
            source = spooled(file, "the upload")
            # The limit on memory is for the body. A large region's summary must not get it refused.
            parts = Workspace(folder).ingest(
                kind, source, warn=False, only=key.hospitals, summarise=False, **options
            )
    except CarecastError as error:
        return error
    newest: dict[str, dict[str, datetime]] = {}
    for part in parts:
        own = newest.setdefault(part.subject, {})
        own |= {id_: max(time, own.get(id_, time)) for id_, time in part.newest.items()}
    return Stored(
        sum(part.added for part in parts),
        sum(part.updated for part in parts),
        sum(part.unchanged for part in parts),
        sum((part.report.rejected for part in parts), Counter()),
        [note for part in parts for note in part.report.notes],
        newest,
    )

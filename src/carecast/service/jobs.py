"""What the service's worker does. Each job opens the workspace anew, and returns only what may be logged."""

import logging
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

from carecast.errors import InputError, WorkspaceError, for_log
from carecast.logs import redacted
from carecast.service.inbox import InboxFolder
from carecast.spark.engines import use_engine
from carecast.workspace import SETTINGS_FILE, Workspace

Fields = dict[str, Any]

_LOGGED_AS = {"pings": {"added": "new_hours", "updated": "revised_hours"}, "series": {"updated": "corrected"}}


class JobContext(NamedTuple):
    """The workspace's folder, and the engine that counts and forecasts."""

    folder: Path
    engine: str | None = None
    master: str | None = None


def ingest_files(
    context: JobContext, feed: InboxFolder, paths: Sequence[Path], now: datetime, lacking: float = 0.0
) -> Fields:
    own: dict[str, Any] = {
        "lacking": lacking,
        "metric": feed.metric,
        "values": feed.options.values,
        "hospital": feed.options.hospital,
    }
    options = {name: value for name, value in own.items() if value} | feed.options.keywords
    with _opened(context if feed.kind == "pings" else JobContext(context.folder), paths) as workspace:
        parts = workspace.ingest(feed.kind, list(paths), now=now, warn=False, **options)
    left_out = Counter[str]()
    for reason, rows in (pair for part in parts for pair in part.report.rejected.items()):
        left_out[for_log(reason)] += rows
    result = {
        "rows": sum(part.report.rows for part in parts),
        "left_out": dict(left_out),
        "mendable": sum(part.report.mendable for part in parts),
        "notes": list(dict.fromkeys(for_log(note) for part in parts for note in part.report.notes)),
    }
    names = _LOGGED_AS.get(feed.kind, {})
    return result | {
        names.get(name, name): sum(getattr(part, name) for part in parts)
        for name in ("added", "updated", "unchanged")
    }


def log_ingest(log: logging.Logger, about: Fields, result: Fields, started_s: float) -> None:
    """`result` is that of `ingest_files`. It is a warning if every row was left out."""
    level = logging.INFO if result["rows"] > sum(result["left_out"].values()) else logging.WARNING
    log.log(level, "ingested", extra=about | result | {"took_s": round(time.monotonic() - started_s, 2)})


def first_ping_s(context: JobContext, feed: InboxFolder, path: Path) -> int:
    """Read one file of pings as an ingest would, and store nothing."""
    with _opened(JobContext(context.folder), [path]) as workspace:
        return workspace.first_ping_s(path, **feed.options.keywords)


def update_workspace(context: JobContext, now: datetime) -> tuple[Fields, int]:
    """The fields to log, and the version that the workspace now has if nothing else was stored meanwhile."""

    with _opened(context, []) as workspace:
        version = workspace.version()
        updated = workspace.update(now)
    result = redacted({**updated.made, "notes": updated.notes, "failures": updated.failures})
    return result, version + workspace.store.own_versions


@contextmanager
def _opened(context: JobContext, paths: Sequence[Path]) -> Iterator[Workspace]:
    """An `InputError` that leaves this is the files' fault, and never that of the settings or the engine."""
    workspace = None
    try:
        with use_engine(context.engine, context.master):
            yield (workspace := Workspace(context.folder))
    except InputError as error:
        if workspace is None or str(error.source) == str(context.folder / SETTINGS_FILE):
            raise WorkspaceError(str(error)) from None
        raise InputError(for_log(error.message).removeprefix("The file: ")) from None
    except OSError as error:
        if str(error.filename) in map(str, paths):
            raise InputError(f"The file cannot be read: {error.strerror}.") from None
        raise

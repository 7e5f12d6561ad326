"""Poll each feed by address on its schedule. Fetches run in the background, so a slow server holds nothing up."""

import logging
import re
import shutil
import time
from collections.abc import Mapping
from concurrent.futures import FIRST_COMPLETED, Future, wait
from datetime import UTC, datetime, timedelta
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from carecast import logs
from carecast.errors import InputError
from carecast.parallel import in_background
from carecast.service import jobs
from carecast.service.addresses import AddressedFeed, fetch
from carecast.service.worker import JobError, Worker
from carecast.workspace import Workspace
from carecast.workspace.feeds import Fetched, Polled, Polls

_log = logging.getLogger(__name__)

_FOLDER = ".fetching"
_AT_ONCE = 4
_AWAITED_S = 1.0
"""So that a quick feed is stored before the update that follows."""
_FIRST_PAUSE_S, _LONGEST_PAUSE_S, _LONGEST_ASKED_S = 30.0, 900.0, 21_600.0
_FIRST_REACH, _OVERLAP = timedelta(days=28), timedelta(days=1)


class _Fetch(NamedTuple):
    feed: AddressedFeed
    began_at: datetime
    outcome: Future[tuple[Fetched, bool]]


def feeds_of(workspace: Workspace) -> dict[str, AddressedFeed]:
    feeds = workspace.named_settings(AddressedFeed)
    if not all(re.fullmatch(r"\w[\w-]{0,63}", name) for name in feeds):
        raise InputError(
            "A feed's name may have up to 64 letters, digits, - and _. Rename it.",
            source=workspace.settings_file,
        )
    return feeds


def pause_s(every_s: float, failures: int, asked_s: float = 0.0) -> float:
    """Until the next poll. After a failure it starts short and doubles, and is at least what the server asked for.

    >>> [pause_s(300, failures) for failures in range(8)]
    [300, 30.0, 60.0, 120.0, 240.0, 480.0, 900.0, 900.0]
    """
    if not failures:
        return every_s
    doubled_s = min(_FIRST_PAUSE_S * 2 ** min(failures - 1, 20), max(every_s, _LONGEST_PAUSE_S))
    return max(doubled_s, min(asked_s, _LONGEST_ASKED_S))


class Poller:
    """Every feed is due when the service starts, and when its settings change."""

    def __init__(self, workspace: Workspace, context: jobs.JobContext, inbox: Path) -> None:
        self._workspace, self._context, self._folder = workspace, context, inbox / _FOLDER
        self._feeds: Mapping[str, AddressedFeed] = {}
        self._due_s: dict[str, float] = {}
        """On a clock that cannot be set."""
        self._fetches: dict[str, _Fetch] = {}
        self._polls: dict[str, tuple[Polled, Fetched]] = {}
        self._saved: Polls | None = None
        shutil.rmtree(self._folder, ignore_errors=True)  # What a kill left behind.

    def follow(self, feeds: Mapping[str, AddressedFeed]) -> None:
        self._due_s = {
            name: self._due_s[name] if feeds[name] == self._feeds.get(name) else 0.0 for name in feeds
        }
        self._feeds = feeds

    @property
    def failing(self) -> bool:
        return any(polled.problem for polled, _ in self._polls.values())

    def step(self, worker: Worker, to_the_end: bool = False) -> None:
        """Start what is due, and store what has come. `to_the_end` polls each due feed once, and waits for it."""
        if self._saved is None:
            self._saved = self._polls = self._workspace.feeds.polls()
        before, self._polls = self._polls, {}
        for name, feed in self._feeds.items():
            polled, fetched = before.get(name, (Polled(kind=feed.kind, every_min=feed.every_min), Fetched()))
            self._polls[name] = replace(polled, kind=feed.kind, every_min=feed.every_min), fetched
        by_age = sorted(self._due_s, key=self._due_s.__getitem__)
        due = [name for name in by_age if self._due_s[name] <= time.monotonic() and name not in self._fetches]
        while True:
            while due and len(self._fetches) < _AT_ONCE:
                self._begin(due.pop(0))
            outcomes = [each.outcome for each in self._fetches.values()]
            done, _ = wait(outcomes, None if to_the_end else _AWAITED_S, FIRST_COMPLETED)
            if not done:
                break
            for name in [name for name, each in self._fetches.items() if each.outcome in done]:
                self._finish(name, self._fetches.pop(name), worker)
        if self._polls != self._saved:
            self._workspace.feeds.save_polls(self._polls)
            self._saved = dict(self._polls)

    def _begin(self, name: str) -> None:
        feed, (polled, fetched), now = self._feeds[name], self._polls[name], datetime.now(UTC)
        settings = sha256(msgspec.json.encode([feed, self._workspace.hospitals.ids])).hexdigest()[:16]
        if polled.worked_at and fetched.settings == settings:
            since = min(polled.worked_at, now) - _OVERLAP
        else:  # Rows that were left out before may be wanted now.
            since, fetched = min((polled.worked_at or now) - _OVERLAP, now - _FIRST_REACH), Fetched(settings)
        self._folder.mkdir(mode=0o700, exist_ok=True)
        job = partial(
            fetch, feed, self._folder / name, fetched, since.astimezone(self._workspace.zone).date()
        )
        self._fetches[name] = _Fetch(feed, now, in_background(job, "carecast-poll"))

    def _finish(self, name: str, begun: _Fetch, worker: Worker) -> None:
        try:
            if begun.feed == self._feeds.get(name):
                self._store(name, begun, worker)
        except Exception as error:  # Whatever it is, the other feeds go on.
            details = error.details if isinstance(error, JobError) else logs.describe(error)
            polled, fetched = self._polls[name]
            problem = details.get("reason") or f"It failed with {details['error']}. The log says where."
            self._polls[name] = replace(polled, failures=polled.failures + 1, problem=problem), fetched
            retry_in_s = self._schedule(name, begun, getattr(error, "retry_after_s", 0.0))
            _log.error("poll failed", extra={"feed": name, "retry_in_s": retry_in_s, **details})
        finally:
            (self._folder / name).unlink(missing_ok=True)

    def _store(self, name: str, begun: _Fetch, worker: Worker) -> None:
        (polled, _), (fetched, is_new) = self._polls[name], begun.outcome.result()
        if is_new:
            started_s, now = time.monotonic(), datetime.now(UTC)
            result = worker.run(
                jobs.ingest_files, self._context, begun.feed.as_folder, [self._folder / name], now
            )
            jobs.log_ingest(_log, {"feed": name}, result, started_s)
            changed = any(
                result.get(count) for count in ("added", "updated", "corrected", "new_hours", "revised_hours")
            )
            changed_at = now if changed else polled.changed_at
            polled = replace(polled, changed_at=changed_at, rows=result["rows"], left_out=result["left_out"])
        self._polls[name] = replace(polled, worked_at=begun.began_at, failures=0, problem=None), fetched
        self._schedule(name, begun)

    def _schedule(self, name: str, begun: _Fetch, asked_s: float = 0.0) -> float:
        polled, fetched = self._polls[name]
        wait_s = pause_s(begun.feed.every_min * 60, polled.failures, asked_s)
        self._due_s[name] = time.monotonic() + wait_s
        next_at = datetime.now(UTC) + timedelta(seconds=wait_s)
        self._polls[name] = replace(polled, tried_at=begun.began_at, next_at=next_at), fetched
        return wait_s

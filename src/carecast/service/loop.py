"""The unattended service: ingest what arrives, and update on the hour and after new data."""

import fcntl
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import NamedTuple, NoReturn

from carecast import logs
from carecast.errors import InputError, Option, WorkspaceError
from carecast.service.inbox import Inbox
from carecast.service.intake import InboxIngester
from carecast.service.jobs import JobContext, update_workspace
from carecast.service.polling import Poller, feeds_of
from carecast.service.state import State
from carecast.service.worker import JobError, Worker
from carecast.times import HOUR_S, moment
from carecast.workspace import SETTINGS_FILE, Workspace
from carecast.workspace.raw_files import InboxSettings, default_inbox, expire_done, note_inbox

_log = logging.getLogger(__name__)

_LOCK_FILE, _STATE_FILE = ".run.lock", ".run.json"
_POLL_S = 2.0
_UPDATE_GAP_S = 300
"""New data brings an update no sooner than this after the last."""
_EXPIRY_GAP_S = 60
_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 5.0, 300.0


class Round(NamedTuple):
    set_aside: int
    failed: bool
    """Something is left to try again."""


@contextmanager
def open_service(
    workspace: Workspace,
    inbox: Path | None,
    now: str | None = None,
    engine: str | None = None,
    master: str | None = None,
) -> Iterator["Service"]:
    """Holds the workspace and the inbox against a second service. `inbox` is beside the workspace by default."""
    home = workspace.folder.resolve()
    root = inbox.resolve() if inbox else default_inbox(home)
    if root.is_relative_to(home) or home.is_relative_to(root):
        raise InputError(
            "The inbox and the workspace must not lie one inside the other, since raw files are never kept in a "
            "workspace. Choose another with ",
            Option("inbox"),
            ".",
        )
    moment(now, workspace.zone)
    with ExitStack() as locks:
        for folder in (home, root):
            folder.mkdir(mode=0o750, parents=True, exist_ok=True)
            lock = locks.enter_context((folder / _LOCK_FILE).open("a"))
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise WorkspaceError(
                    f"Another carecast run is using {folder}. Stop that one first."
                ) from None
        note_inbox(home, root)
        yield Service(
            workspace, JobContext(workspace.folder, engine, master), root, lambda: moment(now, workspace.zone)
        )


class Service:
    def __init__(
        self, workspace: Workspace, context: JobContext, root: Path, now: Callable[[], datetime]
    ) -> None:
        self._workspace, self._context, self._root, self._now = workspace, context, root, now
        self._settings_file = workspace.folder / SETTINGS_FILE
        self._settings_ns = self._misplaced = 0
        self._poller = Poller(workspace, context, root)
        self._refresh()
        self._state = State.load(root / _STATE_FILE)
        self._pauses: dict[str, tuple[float, float]] = {}
        """For each step that is failing, its last pause and that pause's end, on a clock that cannot be set."""
        self._failed, self._expire_at_s = False, 0.0

    def forever(self) -> NoReturn:
        while True:
            self.round(_UPDATE_GAP_S)
            time.sleep(_POLL_S)

    def once(self) -> Round:
        """Files that have only just come get their time to prove complete."""
        with suppress(OSError):  # The round meets it again, and reports it.
            time.sleep(max(self.inbox.quiet_in_s(feed, time.time()) for feed in self.inbox.feeds))
        return self.round(0, await_feeds=True)

    def round(self, update_gap_s: float, await_feeds: bool = False) -> Round:
        self._failed = False
        readable = self._attempt("inbox", self._refresh)
        with closing(Worker(self.inbox.settings.job_limit_min * 60)) as worker:
            intake = InboxIngester(self._context, self.inbox, worker, self._state.crashes, self._save)
            for feed in self.inbox.feeds if readable else ():
                self._attempt(str(feed.folder), partial(intake.take_all, feed))
            if readable:  # Whatever else fails: this may be what frees the disk.
                self._attempt("done", self._expire_done)
            if self._state.crashes and not self._failed:
                self._state.crashes.clear()
                self._attempt("state", self._save)
            self._attempt("feeds", partial(self._poller.step, worker, await_feeds))
            self._attempt("update", partial(self._update_if_due, worker, update_gap_s))
        return Round(intake.set_aside, self._failed or self._poller.failing)

    def _attempt(self, name: str, step: Callable[[], None]) -> bool:
        """A step that fails holds up no other, and is tried again after pauses that double."""
        pause_s, until_s = self._pauses.get(name, (0.0, 0.0))
        if time.monotonic() >= until_s:
            try:
                step()
            except Exception as error:  # Whatever it is, the site stays up.
                pause_s = min(max(2 * pause_s, _FIRST_PAUSE_S), _LONGEST_PAUSE_S)
                self._pauses[name] = pause_s, time.monotonic() + pause_s
                details = error.details if isinstance(error, JobError) else logs.describe(error)
                _log.error("postponed", extra={"step": name, "retry_in_s": pause_s, **details})
            else:
                self._pauses.pop(name, None)
                return True
        self._failed = True
        return False

    def _refresh(self) -> None:
        """Follow any change to the settings, and warn of files that lie outside the inbox's folders."""
        if (changed_ns := self._settings_file.stat().st_mtime_ns) != self._settings_ns:
            reopened = Workspace(self._workspace.folder)
            settings = reopened.settings(InboxSettings)
            self._poller.follow(feeds_of(reopened))
            self.inbox, self._settings_ns = Inbox(self._root, settings, self._settings_file), changed_ns
        before, self._misplaced = self._misplaced, self.inbox.misplaced()
        if self._misplaced > before:
            _log.warning("not in pings, visits or series, so not read", extra={"entries": self._misplaced})

    def _expire_done(self) -> None:
        """By the machine's clock, so that a mistyped `now` deletes nothing."""
        if time.monotonic() >= self._expire_at_s:
            expire_done(self._root, self.inbox.settings, datetime.now(UTC))
            self._expire_at_s = time.monotonic() + _EXPIRY_GAP_S

    def _update_if_due(self, worker: Worker, gap_s: float) -> None:
        """The workspace's version also shows what came by upload, or by hand."""
        now, last_s = self._now(), self._state.updated_s
        hours = 1 if last_s is None else hours_begun(last_s, now)
        rested = last_s is None or abs(now.timestamp() - last_s) >= gap_s
        if not hours and not (rested and self._workspace.version() != self._state.version):
            return
        started_s = time.monotonic()
        result, version = worker.run(update_workspace, self._context, now)
        self._failed |= bool(result["failures"])
        result |= {"missed_hours": max(hours - 1, 0), "took_s": round(time.monotonic() - started_s, 2)}
        _log.log(logging.ERROR if result["failures"] else logging.INFO, "updated", extra=result)
        # A warning that did not arrive must not wait for the next hour.
        self._state.version = None if result.get("unsent_warnings") else version
        self._state.updated_s = now.timestamp()
        self._save()

    def _save(self) -> None:
        self._state.save(self._root / _STATE_FILE)


def hours_begun(last_s: float, now: datetime) -> int:
    """How many local hour marks lie between the two. It is negative if the machine's clock was set back."""
    mark_s = now.replace(minute=0, second=0, microsecond=0).timestamp()
    return -int((last_s - mark_s) // HOUR_S)

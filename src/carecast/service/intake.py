"""Get a batch of files into the workspace, and single out any that cannot go in."""

import logging
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import blake2b
from typing import Any, TypeVar

from carecast.service import jobs
from carecast.service.inbox import Inbox, InboxFile, InboxFolder
from carecast.service.worker import CrashError, JobError, RefusedError, Worker
from carecast.times import HOUR_S
from carecast.workspace import SETTINGS_FILE

Result = TypeVar("Result")

_log = logging.getLogger(__name__)
_TRIES = 2
_OUTLIVE_S = 1.0
"""How long to wait before counting a crash, since a kill of the whole service may reach its job first."""
_CRASHED = (
    "Reading this file crashed twice, or ran out of memory or time. The log says which. Try carecast check on it, "
    "and split it if it is large."
)
_ADVICE = """\
Nothing of this file was stored. Mend it or its options, and move it back to {folder}/.
carecast check FILE tells more, with the names and cells that are left out here.
The service takes options from {settings}, and not from a command line. For example:

[inbox.folders."{folder}"]
columns = {{ NAME = "THEIRS" }}
date_order = "dmy\""""


@dataclass
class InboxIngester:
    """Ingests the inbox's files. An `OutageError` passes through, and leaves the files where they are."""

    context: jobs.JobContext
    inbox: Inbox
    worker: Worker
    crashes: dict[str, int]
    save_crashes: Callable[[], None]
    set_aside: int = 0

    def take_all(self, feed: InboxFolder) -> None:
        for files in self.inbox.batches(feed, time.time()):
            self._take(feed, files)

    def _take(self, feed: InboxFolder, files: Sequence[InboxFile]) -> None:
        if self._ingest(feed, files):
            return
        # Several shards failed together. Each is read alone, so that the good ones can still go in as one.
        hours = {}
        for file in files:
            try:
                hours[file] = self._run(feed, [file], jobs.first_ping_s, file.path) // HOUR_S
            except (RefusedError, CrashError) as error:
                self._set_aside(feed, file, error)
        good = sorted(hours, key=hours.__getitem__)
        # Shards of one hour split its devices between them, so its count lacks the bad shards' share.
        kept, shared = sum(file.size for file in good), len(set(hours.values())) == 1
        lacking = sum(file.size for file in files) / kept - 1 if shared else 0.0
        if good and (len(good) == len(files) or not self._ingest(feed, good, lacking)):
            self._in_halves(feed, good, hours)

    def _in_halves(self, feed: InboxFolder, files: list[InboxFile], hours: dict[InboxFile, int]) -> None:
        """For a backlog too large for one job: oldest first, and cut between two hours if there are two."""
        cuts = [cut for cut in range(1, len(files)) if hours[files[cut - 1]] != hours[files[cut]]]
        cut = cuts[len(cuts) // 2] if cuts else len(files) // 2
        for half in (files[:cut], files[cut:]):
            if not self._ingest(feed, half):
                self._in_halves(feed, half, hours)

    def _ingest(self, feed: InboxFolder, files: Sequence[InboxFile], lacking: float = 0.0) -> bool:
        """Whether the files were dealt with. A single one always is."""
        started_s = time.monotonic()
        try:
            result = self._run(
                feed, files, jobs.ingest_files, [file.path for file in files], datetime.now(UTC), lacking
            )
        except (RefusedError, CrashError) as error:
            if len(files) == 1:
                self._set_aside(feed, files[0], error)
            return len(files) == 1
        kept_in = self.inbox.put_away(
            files, datetime.now(UTC), "rows-left-out" if result["mendable"] else "stored"
        )
        about = {"feed": feed.folder, "files": len(files), "kept_in": kept_in}
        jobs.log_ingest(_log, about, result, started_s)
        return True

    def _run(
        self, feed: InboxFolder, files: Sequence[InboxFile], job: Callable[..., Result], *arguments: Any
    ) -> Result:
        """Run `job`, again if it crashes. Crashes are counted only once the service has outlived them."""
        key = blake2b(repr((job.__name__, list(files))).encode(), digest_size=8).hexdigest()
        while self.crashes.get(key, 0) < _TRIES:
            try:
                return self.worker.run(job, self.context, feed, *arguments)
            except CrashError as error:
                _log.error("job crashed", extra={"feed": feed.folder, "files": len(files), **error.details})
                time.sleep(_OUTLIVE_S if "exit_code" in error.details else 0)
                self.crashes[key] = self.crashes.get(key, 0) + 1
                self.save_crashes()
        raise CrashError({"reason": _CRASHED})

    def _set_aside(self, feed: InboxFolder, file: InboxFile, error: JobError) -> None:
        reason = error.details["reason"]
        advice = _ADVICE.format(folder=feed.folder, settings=self.context.folder.resolve() / SETTINGS_FILE)
        if kept_in := self.inbox.put_away([file], datetime.now(UTC), "set-aside", f"{reason}\n\n{advice}"):
            self.set_aside += 1
            _log.error("set aside", extra={"feed": feed.folder, "kept_in": kept_in, "reason": reason})

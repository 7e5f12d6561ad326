"""The folders that feeds deliver to: which files are complete, and where they go afterwards."""

import os
import re
import signal
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime
from pathlib import Path, PurePosixPath
from stat import S_ISREG
from typing import Literal, NamedTuple, Self, get_args

import msgspec

from carecast.errors import CarecastError, InputError
from carecast.tabular.options import ReadOptions
from carecast.workspace.raw_files import DONE, REASON_ENDING, SET_ASIDE, Fate, InboxSettings, batch_folder

SeriesMetric = Literal["present", "waiting", "arrivals", "wait_min"]

KINDS = ("pings", "visits", "series")
_NO_DATA = re.compile(
    r"^([._#]|~\$|readme|thumbs\.db$|desktop\.ini$)|(~|\.(lock|swp|crc|md5|sha\d*|ok|done|reason\.txt))$",
    re.I,
)
_UNFINISHED = re.compile(r"\.(te?mp|part|partial|filepart|crdownload|download|uploading|_copying_)$", re.I)
_LONGEST_NAME = 240


class FolderOptions(ReadOptions, frozen=True, kw_only=True, omit_defaults=True):
    """How to read the files in one folder and below it."""

    table = "inbox folder"

    values: dict[SeriesMetric, str] = {}  # noqa: RUF012
    """The column of each metric, where a series has several."""
    hospital: str | None = None

    @property
    def reading(self) -> ReadOptions:
        return ReadOptions(**{name: getattr(self, name) for name in ReadOptions.__struct_fields__})


class InboxFolder(NamedTuple):
    folder: PurePosixPath
    options: FolderOptions

    @property
    def kind(self) -> str:
        return self.folder.parts[0]

    @property
    def metric(self) -> SeriesMetric | None:
        return next((name for name in get_args(SeriesMetric) if name in self.folder.parts[1:2]), None)


class InboxFile(NamedTuple):
    """A file as it was seen. They sort oldest first."""

    written_s: float
    path: Path
    size: int
    touched_s: float
    """When it was last written or renamed. A copy that keeps the original's date cannot set this."""

    @classmethod
    def of(cls, path: Path) -> Self | None:
        with suppress(FileNotFoundError):
            if S_ISREG((found := path.stat()).st_mode):
                return cls(found.st_mtime, path, found.st_size, found.st_ctime)
        return None


class Inbox:
    def __init__(self, root: Path, settings: InboxSettings, settings_file: Path) -> None:
        self.root, self.settings = root, settings
        options = {PurePosixPath(kind): FolderOptions() for kind in KINDS}
        for name, values in settings.folders.items():
            folder, place = PurePosixPath(name), f'{settings_file}, [inbox.folders."{name}"]'
            if not folder.parts or folder.parts[0] not in KINDS or ".." in folder.parts:
                raise InputError(
                    "The folder must be pings, visits or series, or lie in one of them.", source=place
                )
            options[folder] = FolderOptions.parse(values, place)
        series = PurePosixPath("series")
        for metric in get_args(SeriesMetric):
            options.setdefault(series / metric, msgspec.structs.replace(options[series], values={}))
        self.feeds = [InboxFolder(*pair) for pair in options.items()]
        for feed in self.feeds:
            (root / feed.folder).mkdir(parents=True, exist_ok=True)

    def batches(self, feed: InboxFolder, now_s: float) -> list[list[InboxFile]]:
        """What is complete, oldest first. Pings are one batch, and any other file is a batch of its own."""
        files = sorted(self._files(feed))
        data = [file for file in files if not _UNFINISHED.search(file.path.name)]
        ready = [file for file in data if self._is_quiet(file, now_s) and not _being_written(file.path)]
        for folder in {file.path.parent for file in ready}:
            # Such files would be read again and again.
            if not os.access(folder, os.W_OK) or folder.stat().st_dev != self.root.stat().st_dev:
                raise CarecastError(
                    f"Files cannot be moved out of {self.root / feed.folder}. Let this user write to it and to "
                    "its folders, and keep the whole inbox on one file system."
                )
        if feed.kind != "pings" or not ready:
            return [[file] for file in ready]
        # A count from most of an hour's shards would look complete, and be too low until the rest came.
        arriving = len(ready) < len(data) or not all(self._is_quiet(file, now_s) for file in files)
        waited_s = now_s - min(file.touched_s for file in ready)
        return [] if arriving and waited_s < self.settings.shards_wait_min * 60 else [ready]

    def quiet_in_s(self, feed: InboxFolder, now_s: float) -> float:
        """How long until the files that are there now could be complete."""
        young = [file.touched_s for file in self._files(feed) if not self._is_quiet(file, now_s)]
        return max(young) + self.settings.quiet_s - now_s if young else 0.0

    def misplaced(self) -> int:
        """How many files and folders lie where no feed is read from."""
        names = [path.name for path in self.root.iterdir() if not _NO_DATA.search(path.name)]
        return len(set(names) - {*KINDS, DONE, SET_ASIDE, "lost+found"})

    def put_away(
        self, files: Sequence[InboxFile], now: datetime, fate: Fate, reason: str | None = None
    ) -> Path | None:
        """Move files to a new folder, so that none is overwritten. One that has changed stays, to be read again."""
        files = [file for file in files if InboxFile.of(file.path) == file]
        if not files:
            return None
        folder = batch_folder(self.root, now, fate)
        folder.mkdir(parents=True)
        for file in files:
            target = folder / file.path.relative_to(self.root)
            target.parent.mkdir(parents=True, exist_ok=True)
            if reason is not None:
                name = target.name if len(os.fsencode(target.name)) <= _LONGEST_NAME else "file"
                target.with_name(name + REASON_ENDING).write_text(reason + "\n", "utf-8", errors="replace")
            file.path.rename(target)
        return folder

    def _is_quiet(self, file: InboxFile, now_s: float) -> bool:
        return abs(now_s - file.touched_s) >= self.settings.quiet_s  # The clock may have been set back.

    def _files(self, feed: InboxFolder) -> Iterator[InboxFile]:
        others = {self.root / other.folder for other in self.feeds}
        for parent, folders, names in os.walk(self.root / feed.folder, onerror=_unless_gone):
            folders[:] = [
                name
                for name in folders
                if not (_NO_DATA.search(name) or _UNFINISHED.search(name) or Path(parent, name) in others)
            ]
            yield from filter(
                None, (InboxFile.of(Path(parent, name)) for name in names if not _NO_DATA.search(name))
            )


def _unless_gone(error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError):
        raise error


def _being_written(path: Path) -> bool:
    """Linux refuses a read lease while any process has the file open to write, as a stalled upload does."""
    if sys.platform != "linux":
        return False
    import fcntl

    try:
        with path.open("rb") as file:
            # A writer that opens it just now sends a signal, and the usual one would end this process.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False

"""The files that the service has dealt with: where they lie in its inbox, when they go, and what to say of them."""

import json
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, NamedTuple

import msgspec

from carecast.errors import plural
from carecast.files import replacing
from carecast.settings import Section
from carecast.store.store import Store

DONE, SET_ASIDE = "done", "set-aside"
REASON_ENDING = ".reason.txt"
Fate = Literal["stored", "rows-left-out", "set-aside", "earlier"]
"""`earlier` is for what release 0.1.0 put in `done/`, and for anything else there whose name says nothing."""

_INBOXES_FILE = ".inboxes.json"
_KEEP_DONE_DAYS = 7
_STAMP = "%Y-%m-%d/%H%M%S.%f"
_KEPT: dict[Fate, str] = {
    "set-aside": f"set aside, in {SET_ASIDE}/",
    "rows-left-out": f"with rows left out that could be mended, in {DONE}/*/*-rows-left-out/",
    "earlier": f"kept by an earlier release, in {DONE}/",
}


class InboxSettings(Section, frozen=True, kw_only=True):
    table = "inbox"

    quiet_s: Annotated[float, msgspec.Meta(ge=0, le=3600)] = 30
    """A file is complete once it has not changed for this long."""
    shards_wait_min: Annotated[float, msgspec.Meta(ge=0, le=1440)] = 20
    """The longest that complete pings wait for others that are still arriving."""
    job_limit_min: Annotated[float, msgspec.Meta(gt=0, le=10_080)] = 60
    """An ingest or update that takes longer counts as a crash, as does one that holds over 70% of the machine's
    memory."""
    keep_done_days: Annotated[int, msgspec.Meta(ge=1, le=36_500)] | None = None
    """Files that were stored whole are deleted after this many days, by default 7. Release 0.1.0's are deleted only
    if it is set."""
    folders: dict[str, dict[str, Any]] = {}  # noqa: RUF012 (msgspec copies an empty default)
    """Reading options for the files of one folder, as under `[inbox.folders."series/ministry"]`."""


class _Batch(NamedTuple):
    path: Path
    fate: Fate
    goes_at: datetime | None

    def files(self) -> int:
        return self.path.is_file() + sum(
            not name.endswith(REASON_ENDING) for _, _, names in os.walk(self.path) for name in names
        )


def batch_folder(inbox: Path, now: datetime, fate: Fate) -> Path:
    """Its name says what became of its files, so that no kill can part them from that record."""
    stamp = now.astimezone(UTC).strftime(_STAMP)
    return inbox / SET_ASIDE / stamp if fate == "set-aside" else inbox / DONE / f"{stamp}-{fate}"


def expire_done(inbox: Path, settings: InboxSettings, now: datetime) -> None:
    for batch in list(_done(inbox, settings)):
        if batch.goes_at and batch.goes_at <= now:
            shutil.rmtree(batch.path)
            with suppress(OSError):  # The day has other batches.
                batch.path.parent.rmdir()


def default_inbox(home: Path) -> Path:
    home = home.resolve()
    return home.with_name(f"{home.name}-inbox")


def note_inbox(home: Path, inbox: Path) -> None:
    """So that other commands can say what lies in it."""
    if inbox not in (known := _inboxes(home)):
        with replacing(home / _INBOXES_FILE) as scratch:
            scratch.write_text(json.dumps([*map(str, known[1:]), str(inbox)]), "ascii")


def raw_file_notes(store: Store, *, expiring: bool = False) -> list[str]:
    """Sentences on the files that are never deleted unasked and, with `expiring`, on when the last other one goes."""
    notes = []
    for inbox in _inboxes(store.folder):
        try:
            batches = [
                *_done(inbox, store.settings(InboxSettings)),
                _Batch(inbox / SET_ASIDE, "set-aside", None),
            ]
            kept = Counter[Fate]()
            for batch in batches:
                kept[batch.fate] += 0 if batch.goes_at else batch.files()
        except OSError as error:
            notes.append(f"The inbox {inbox} may hold raw files, but cannot be read: {error.strerror}.")
            continue
        if expiring and (last := max((batch.goes_at for batch in batches if batch.goes_at), default=None)):
            notes.append(
                f"Ingested files are still in {inbox / DONE}. carecast run deletes the last copy on "
                f"{last.astimezone(store.zone):%Y-%m-%d at %H:%M}, or when it next runs after that."
            )
        if kept.total():
            kinds = "; ".join(f"{kept[fate]:,} {words}" for fate, words in _KEPT.items() if kept[fate])
            notes.append(
                f"The inbox {inbox} holds {plural(kept.total(), 'raw file')} that carecast never deletes and forget "
                f"does not reach: {kinds}. Delete each once you no longer need it."
            )
    return notes


def _inboxes(home: Path) -> list[Path]:
    """The default one, and then each other that the service has used."""
    try:
        return [default_inbox(home), *map(Path, json.loads((home / _INBOXES_FILE).read_bytes()))]
    except (FileNotFoundError, ValueError):
        return [default_inbox(home)]


def _done(inbox: Path, settings: InboxSettings) -> Iterator[_Batch]:
    fates: dict[str, Fate] = {"stored": "stored", "rows-left-out": "rows-left-out"}
    for day in (inbox / DONE).iterdir() if (inbox / DONE).is_dir() else ():
        for path in day.iterdir() if day.is_dir() else [day]:
            time, _, ending = path.name.partition("-")
            fate, goes_at = fates.get(ending, "earlier"), None
            if fate == "stored" or (not ending and settings.keep_done_days):
                with suppress(ValueError):
                    put_at = datetime.strptime(f"{day.name}/{time}", _STAMP).replace(tzinfo=UTC)
                    goes_at = put_at + timedelta(days=settings.keep_done_days or _KEEP_DONE_DAYS)
            yield _Batch(path, "earlier" if fate == "stored" and not goes_at else fate, goes_at)

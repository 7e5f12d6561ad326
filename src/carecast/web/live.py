"""What a running server answers from, kept up to date with its workspace."""

import logging
import threading
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import Annotated, NamedTuple

from fastapi import Depends
from fastapi import Request as HttpRequest

from carecast.errors import WorkspaceBusyError
from carecast.recommend.answers import Answer, Request
from carecast.recommend.ranking import rank
from carecast.recommend.snapshot import Snapshot
from carecast.times import moment
from carecast.travel import Mode, Route
from carecast.travel.storage import FOLDER as TRAVEL_FOLDER
from carecast.web.settings import WebSettings
from carecast.workspace import SETTINGS_FILE, Workspace
from carecast.workspace.public import Published
from carecast.workspace.true_figures import TrueFigures

_POLL_S = 0.5
_RETRY_S = 10.0
_TRUE_FIGURES_S = 60
_GIVE_UP_S = 3600.0

_log = logging.getLogger(__name__)


class _Stamp(NamedTuple):
    data: int
    files: tuple[int, ...]


class Live:
    """A request reads `published` and never waits for the database. A thread replaces it when it is out of date."""

    def __init__(self, workspace: Workspace, now: str | datetime | None = None) -> None:
        """With `now`, the clock stands still."""
        self.workspace, self.settings = workspace, workspace.settings(WebSettings)
        self._fixed = None if now is None else moment(now, workspace.zone)
        self._stamp = self._read_stamp()
        self.published = workspace.published(self._clock())
        self.failing = False
        """Whether the last try at reading the workspace failed."""
        self.frames: dict[Hashable, list[str]] = {}
        """Pages with gaps, made from `published` and `settings`."""
        self._opened = workspace.routes_opened()
        self._unsaved = False
        self._kept: dict[Hashable, bytes] = {}
        self._kept_for: tuple[Published, float] | None = None
        self._true: tuple[object, TrueFigures] | None = None
        self._loading, self._making, self._loading_true = threading.Lock(), threading.Lock(), threading.Lock()

    def now(self) -> datetime:
        """Never before the data was loaded, even if the machine's clock is set back."""
        return max(self._clock(), self.published.snapshot.now, key=datetime.timestamp)

    def recommend(self, request: Request, published: Published | None = None) -> Answer:
        return rank((published or self.published).snapshot, request, self.now(), self._opened)

    def route(self, client: str, lat: float, lon: float, position: int, mode: Mode) -> Route:
        """Also counts `client` as on the way there."""
        now, opened = self.now(), self._opened
        route = self.published.snapshot.travel.route(lat, lon, position, mode, now)
        if route.travel_min is not None and not self._fixed:
            self._unsaved |= opened.add(client, position, route.travel_min, now)
        return route

    def kept(self, key: Hashable, make: Callable[[], bytes]) -> bytes:
        """An answer that covers every hospital, made once a minute. It waits, so call it from a thread."""
        with self._making:
            published = self.published
            if self._kept_for != (stamp := (published, published.minute(self.now()))):
                self._kept, self._kept_for = {}, stamp
            if key not in self._kept:
                self._kept[key] = make()
            return self._kept[key]

    def true_figures(self) -> TrueFigures:
        """Loaded only when a key asks, and again after a change or a minute. It waits, so call it from a thread."""
        with self._loading_true:
            workspace, now = self.workspace, self.now()
            stamp = (workspace, workspace.version(), now.timestamp() // _TRUE_FIGURES_S)
            if self._true is None or self._true[0] != stamp:
                self._true = stamp, workspace.true_figures(now)
            return self._true[1]

    def refresh(self) -> None:
        """Load the workspace again if it has changed, and at each quarter-hour mark."""
        with self._loading:
            stamp = self._read_stamp()
            step, now = self.published.step, self._clock()
            if stamp == self._stamp and step and step.holds_at(now) and not self.failing:
                return
            same_files = stamp.files == self._stamp.files
            workspace = self.workspace if same_files else Workspace(self.workspace.folder)
            settings = workspace.settings(WebSettings)
            # A clock that stands still never reaches a mark, and new settings may hide more.
            holding = same_files and not self._fixed
            published = workspace.published(now, self.published if holding else None)
            # Routes are counted by position in the list of hospitals, which a restore can shorten.
            same_list = published.snapshot.hospitals.ids == self.published.snapshot.hospitals.ids
            opened = self._opened if same_files and same_list else workspace.routes_opened()
            self.published, self._opened = published, opened
            self.workspace, self.settings, self._stamp = workspace, settings, stamp
            self.frames, self.failing = {}, False

    def keep_up(self) -> None:
        """One round of the background thread. Whatever fails, patients still get an honest answer."""
        try:
            self.refresh()
            self._save_routes()
        except Exception:
            if not self.failing:
                _log.exception("The workspace could not be read")
            self.failing = True
            if self._age_s() > _GIVE_UP_S:
                old = self.published.snapshot
                bare = Snapshot(old.hospitals, old.region, self._clock(), travel=old.travel)
                self.published = Published(bare, {})

    @contextmanager
    def watching(self) -> Iterator[None]:
        stop = threading.Event()

        def watch() -> None:
            self.published.snapshot.travel.warm_up(self.now())
            while not stop.wait(_RETRY_S if self.failing else _POLL_S):
                self.keep_up()

        thread = threading.Thread(target=watch, name="carecast-live", daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join(_RETRY_S)

    def _clock(self) -> datetime:
        return self._fixed or moment(None, self.workspace.zone)

    def _age_s(self) -> float:
        return abs(self._clock().timestamp() - self.published.snapshot.now.timestamp())

    def _read_stamp(self) -> _Stamp:
        paths = (self.workspace.folder / name for name in (SETTINGS_FILE, TRAVEL_FOLDER))
        return _Stamp(self.workspace.version(), tuple(p.stat().st_mtime_ns for p in paths if p.exists()))

    def _save_routes(self) -> None:
        if self._unsaved:
            with suppress(WorkspaceBusyError):
                self.workspace.save_routes_opened(self._opened)
                self._unsaved = False


async def _current(request: HttpRequest) -> Live:
    return request.app.state.live


Current = Annotated[Live, Depends(_current)]

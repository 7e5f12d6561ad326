"""How the service's polled feeds and its listener are doing. The workspace keeps it, for any server to show."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec

from carecast.store.store import Store

_RECORD, _LISTENER = "feeds/polled", "feeds/listener"
_GRACE, _LISTENER_GRACE = timedelta(minutes=15), timedelta(minutes=3)


class Polled(msgspec.Struct, frozen=True, kw_only=True):
    """Nothing in it is secret or personal."""

    kind: str
    every_min: float
    tried_at: datetime | None = None
    worked_at: datetime | None = None
    """When the last poll began that went well, with or without anything new."""
    changed_at: datetime | None = None
    """When it last brought a row that was new or different."""
    next_at: datetime | None = None
    failures: int = 0
    """In a row, up to now."""
    problem: str | None = None
    rows: int = 0
    left_out: dict[str, int] = {}
    """Of the last content that was read, by reason."""

    def state(self, now: datetime) -> str:
        """One of "working", "failing", "waiting" for its first poll, and "overdue" when no service polls it."""
        if self.next_at and now > self.next_at + _GRACE:
            return "overdue"
        return "failing" if self.problem else "working" if self.tried_at else "waiting"


class Fetched(msgspec.Struct, frozen=True):
    """What was last stored of a feed, so that it is not read twice."""

    settings: str = ""
    content: str = ""
    """Both are digests. The first also covers which hospitals are registered."""
    conditions: dict[str, str] = {}


class Listened(msgspec.Struct, frozen=True, kw_only=True):
    """The MLLP listener, and what it has had since it started."""

    address: str
    encrypted: bool
    started_at: datetime
    stopped: bool
    connections: int
    stored: int
    passed_over: dict[str, int]
    """Messages that were acknowledged and not used, by reason."""
    refused: dict[str, int]
    """Messages, frames and connections, by reason."""
    heard: dict[str, datetime]
    """When each hospital's last ADT message came."""
    problem: str | None
    noted_at: datetime | None = None
    """A running listener notes all this at least once a minute."""

    def state(self, now: datetime) -> str:
        """One of "connected", "waiting" for a sender, "failing", "stopped" on purpose, and "down"."""
        if self.stopped:
            return "stopped"
        if self.noted_at and now > self.noted_at + _LISTENER_GRACE:
            return "down"
        return "failing" if self.problem else "connected" if self.connections else "waiting"


Polls = Mapping[str, tuple[Polled, Fetched]]


class FeedRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    def polls(self) -> dict[str, tuple[Polled, Fetched]]:
        with self._store.read() as session:
            return session.record(_RECORD, dict[str, tuple[Polled, Fetched]]) or {}

    def polled(self) -> dict[str, Polled]:
        return {name: polled for name, (polled, _) in self.polls().items()}

    def listened(self) -> Listened | None:
        with self._store.read() as session:
            return session.record(_LISTENER, Listened)

    def save_polls(self, polls: Polls) -> None:
        with self._store.write(quiet=True) as session:
            session.save_record(_RECORD, polls)

    def save_listened(self, state: Listened, now: datetime) -> None:
        with self._store.write(quiet=True, wait_s=1) as session:
            session.save_record(_LISTENER, msgspec.structs.replace(state, noted_at=now))

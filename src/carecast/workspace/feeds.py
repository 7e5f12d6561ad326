"""How each feed that the service fetches is doing. It is kept in the workspace, where any server can show it."""

from collections.abc import Mapping
from datetime import datetime, timedelta

import msgspec

from carecast.store.store import Session, Store

_RECORD = "feeds/polled"
_GRACE = timedelta(minutes=15)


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
    """Both are digests."""
    conditions: dict[str, str] = {}


Polls = Mapping[str, tuple[Polled, Fetched]]


def polls(session: Session) -> dict[str, tuple[Polled, Fetched]]:
    return session.record(_RECORD, dict[str, tuple[Polled, Fetched]]) or {}


class FeedRecords:
    def __init__(self, store: Store) -> None:
        self._store = store

    def polls(self) -> dict[str, tuple[Polled, Fetched]]:
        with self._store.read() as session:
            return polls(session)

    def save_polls(self, polls: Polls) -> None:
        with self._store.write(quiet=True) as session:
            session.save_record(_RECORD, polls)

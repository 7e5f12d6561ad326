"""Whether a stored model learned from visits that have since been undone."""

from carecast.inputs.ledger import next_id
from carecast.inputs.visits.tables import UNDONE
from carecast.store.store import Session


def ingest_counts(session: Session) -> tuple[int, int]:
    """To keep with a model: the latest ingest that it may have learned from, and how many had been undone by then."""
    return next_id(session) - 1, len(_undone(session))


def learned_from_undone(session: Session, ingest: int, undone: int) -> bool:
    """Of a model that was kept with these `ingest_counts`."""
    return any(each <= ingest for each in _undone(session)[undone:])


def _undone(session: Session) -> list[int]:
    return session.record(UNDONE, list[int]) or []

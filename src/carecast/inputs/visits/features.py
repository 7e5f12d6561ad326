"""Which further columns the stored visits hold. Only those that an ingest names are ever stored."""

import msgspec
import polars as pl

from carecast.inputs.visits.tables import VERSIONS
from carecast.store.store import Session
from carecast.visits.features import split_features

_NAMED = "visits/features"


def note_features(session: Session, export: pl.DataFrame) -> None:
    if len(cells := export["features"].drop_nulls().unique()):
        names = {name for cell in cells for name in msgspec.json.decode(cell)}
        session.save_record(_NAMED, sorted(names.union(session.record(_NAMED, list[str]) or [])))


def stored_features(session: Session) -> list[str]:
    """Those that have not all expired or been undone since, in any version of a visit."""
    query = f"SELECT 1 FROM {VERSIONS.name} WHERE features LIKE ? LIMIT 1"
    named = session.record(_NAMED, list[str]) or []
    return [name for name in named if session.transaction.execute(query, [f'%"{name}":"%']).fetchall()]


def with_feature_columns(session: Session, visits: pl.DataFrame) -> pl.DataFrame:
    """With a column for each in place of `features`, as they were read."""
    columns = split_features(visits["features"], stored_features(session))
    return visits.drop("features").with_columns(
        column.alias(f"feature_{column.name}") if column.name in visits.columns else column
        for column in columns
    )

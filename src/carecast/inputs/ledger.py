"""The record of ingests: what was ingested, when, and with which options."""

from collections.abc import Mapping, Sequence
from datetime import datetime
from pathlib import PurePath
from typing import Any

import msgspec
import polars as pl

from carecast.errors import InputError, some_of
from carecast.inputs.declaration import Ingest, Ingested, Input
from carecast.inputs.sources import Remembered, take_back
from carecast.store.store import Session
from carecast.store.tables import TIME, Table
from carecast.times import day_start

INGESTS = Table(
    "ingests",
    {
        "id": pl.Int64,
        "ingested_at": TIME,
        **dict.fromkeys(("kind", "subject", "sources", "options"), pl.String),
        **dict.fromkeys(("added", "updated", "unchanged", "left_out"), pl.Int64),
        "undone_at": TIME,
        "remembered": pl.String,
    },
    key=("id",),
    time="ingested_at",
    bookkeeping=True,
)
"""`options` is JSON, and so is `remembered`: what the ingest changed in the options that are kept for its header."""
_LIVE = "live visits"


def next_id(session: Session) -> int:
    return (session.transaction.scalar(f"SELECT max(id) FROM {INGESTS.name}") or 0) + 1


def record(
    session: Session,
    kind: Input,
    ingest: Ingest,
    options: Mapping[str, Any],
    parts: Sequence[Ingested],
    at: datetime,
) -> None:
    """No id filter, query or password is kept, nor the name of a file that is about one person."""
    used = msgspec.to_builtins(ingest.source.used)
    named = kind.person is None or all(_is_of_several(part, len(ingest.source.origins)) for part in parts)
    row = {
        "id": ingest.id,
        "ingested_at": at.replace(microsecond=0),
        "kind": kind.name,
        "subject": ", ".join(dict.fromkeys(part.subject for part in parts)),
        "sources": some_of([PurePath(origin.name).name for origin in ingest.source.origins])
        if named
        else None,
        "options": _json({name: value for name, value in options.items() if _is_given(value)} | used),
        **{name: sum(getattr(part, name) for part in parts) for name in ("added", "updated", "unchanged")},
        "left_out": sum(part.report.rejected.total() for part in parts),
        "remembered": _json(ingest.source.remembered),
    }
    session.table(INGESTS).insert(pl.DataFrame([row]))


def running(session: Session, kind: str, feed: str, options: str, at: datetime) -> int:
    """The id under which a live feed stores today. It has a new one each day, and after an undo."""
    midnight = day_start(at)
    table = session.table(INGESTS, kind=kind, subject=_LIVE, sources=feed, options=options)
    if (going := table.read(midnight).filter(pl.col("undone_at").is_null())).height:
        return going["id"][-1]
    row = {"id": next_id(session), "ingested_at": at.replace(microsecond=0), "remembered": "[]"}
    table.insert(pl.DataFrame([row | dict.fromkeys(("added", "updated", "unchanged", "left_out"), 0)]))
    return row["id"]  # type: ignore[return-value]


def add_to(session: Session, ingest: int, part: Ingested) -> None:
    session.transaction.change(
        INGESTS.name,
        f"UPDATE {INGESTS.name} SET added = added + ?, updated = updated + ?, unchanged = unchanged + ?, "
        "left_out = left_out + ? WHERE id = ?",
        [part.added, part.updated, part.unchanged, part.report.rejected.total(), ingest],
    )


def ingests(session: Session, since: datetime | None = None) -> pl.DataFrame:
    return session.table(INGESTS).read(since).drop("remembered")


def undone_up_to(session: Session, last: int, metric: str) -> int:
    """How many of the ingests up to that id were undone after they may have changed the metric's readings."""
    return session.transaction.scalar(
        f"SELECT count(*) FROM {INGESTS.name} WHERE undone_at IS NOT NULL AND id <= ? AND added + updated > 0 "
        "AND (kind <> 'series' OR subject LIKE ?)",
        [last, f"%{metric}%"],
    )


def mark_undone(session: Session, which: int | str, at: datetime) -> dict[str, Any]:
    """Mark an ingest, by its id or "last", take back the options that it left remembered, and return its row."""
    if which == "last":
        which = session.transaction.scalar(f"SELECT max(id) FROM {INGESTS.name} WHERE undone_at IS NULL")
        if which is None:
            raise InputError("No ingest is left to undo.")
    known = str(which).isascii() and str(which).isdecimal() and len(str(which)) < 18
    found = session.table(INGESTS, id=int(which) if known else 0).read()
    if found.is_empty():
        raise InputError(f'There is no ingest "{which}". Give an id from carecast ingests, or "last".')
    row = found.row(0, named=True)
    if row["undone_at"]:
        raise InputError(f"Ingest {which} was undone already. To have its rows again, ingest its file again.")
    session.table(INGESTS, id=row["id"]).upsert(
        found.with_columns(undone_at=pl.lit(at.replace(microsecond=0)))
    )
    take_back(session, msgspec.json.decode(row["remembered"], type=list[Remembered]))
    return row


def _is_of_several(part: Ingested, files: int) -> bool:
    """Whether the files are surely about more than one person. Many messages may all be about one visit."""
    if part.report.shape:
        return files == 1 and part.added + part.updated + part.unchanged > 1
    return part.report.rows > 1


def _is_given(value: Any) -> bool:
    return bool(value) and not callable(value)


def _json(value: Any) -> str:
    return msgspec.json.encode(value).decode()

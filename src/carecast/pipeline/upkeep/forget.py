"""Erase what a workspace knows of a person: on request, and when the pings have stopped for good."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta

import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.errors import InputError
from carecast.pipeline.history import PingSpan
from carecast.pipeline.intake.forgotten import FORGOTTEN_DEVICES, mark
from carecast.pipeline.intake.visits import remove_visits
from carecast.privacy import keyed_hashes
from carecast.store.workspace import Workspace
from carecast.tabular.cells import as_ids

_NEWEST_PING = "presence/newest"
"""The time of the newest ping, and the machine's date when an update first saw it."""


@dataclass
class Forgotten:
    found: int
    """How many of the ids the workspace held."""
    erased: bool
    """False if their bytes are still in the database's files."""


def forget_devices(workspace: Workspace, ids: Sequence[str]) -> Forgotten:
    from carecast.pipeline.intake.presence_state import MEMORY  # Loads Numba.

    theirs = pl.col("device").is_in(keyed_hashes(_as_read(ids), workspace.key).to_list())
    devices: set[int] = set()
    stays: set[int] = set()
    with workspace.write() as session:
        # A stay's number is made from the device's hash, so the rows that have only that go too.
        for dataset in sorted(MEMORY, key=lambda dataset: "device" not in dataset.schema):
            if "device" in dataset.schema:
                removed = session.table(dataset).remove(theirs)
                devices.update(removed["device"])
                stays.update(removed.get_column("stay", default=[]))
            elif "stay" in dataset.schema:
                session.table(dataset).remove(
                    pl.col("stay").is_in(pl.Series(list(stays), dtype=pl.UInt64).implode())
                )
        if devices and (span := session.record(PingSpan.record, PingSpan)):
            hashes = pl.Series(list(devices), dtype=pl.UInt64)
            mark(session, FORGOTTEN_DEVICES, hashes, datetime.fromtimestamp(span.last_s, UTC))
    return Forgotten(len(devices), workspace.erase())


def forget_visits(workspace: Workspace, ids: Sequence[str], hospital_id: str | None = None) -> Forgotten:
    with workspace.write() as session:
        known = session.hospitals.ids
        hospital_id = known[0] if hospital_id is None and len(known) == 1 else hospital_id
        if hospital_id is None or hospital_id not in known:
            raise InputError(
                "Give the id of the visit's hospital with --hospital: two may use the same visit ids."
            )
        found = remove_visits(session, hospital_id, _as_read(ids).to_list())
    return Forgotten(found, workspace.erase())


def expire_idle_devices(workspace: Workspace, today: date) -> bool:
    """Hashes expire as newer pings come. If none has come for as long as a hash is kept, erase them all.

    `today` is the machine's date, never a replay's: old logs may be loaded piece by piece, with updates between.
    """
    rules = workspace.settings(CountingRules)
    kept = timedelta(days=max(rules.forget_days, rules.window_days) + 2, hours=rules.late_h)
    with workspace.write(quiet=True) as session:
        span = session.record(PingSpan.record, PingSpan)
        if span is None or span.closed_before_s > span.last_s:
            return False
        last_s, since = session.record(_NEWEST_PING, tuple[int, date]) or (None, today)
        if last_s != span.last_s:
            session.save_record(_NEWEST_PING, (span.last_s, today))
        if last_s != span.last_s or today - since < kept:
            return False

        from carecast.pipeline.intake.presence_state import MEMORY

        for dataset in (*MEMORY, FORGOTTEN_DEVICES):
            session.table(dataset).replace(dataset.schema.to_frame())
        # The feed begins again after its last ping, or the next ingest would count the old hours from nothing. An odd
        # second is no hour mark, which would be counted as empty.
        begins_s = (span.last_s + 1) | 1
        session.save_record(PingSpan.record, PingSpan(begins_s, span.last_s, begins_s))
    workspace.erase()
    return True


def _as_read(ids: Sequence[str]) -> pl.Series:
    """In the form that the readers give them, or their hashes would differ."""
    read = as_ids(pl.Series("id", [text.strip() for text in ids], pl.String), "the ids").drop_nulls().unique()
    if read.is_empty():
        raise InputError("No id was given. Type one at the prompt, or send one a line to standard input.")
    return read

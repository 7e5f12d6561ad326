"""Location pings, which become hourly counts. No position or raw id is stored.

The counting code loads Numba, which opening a workspace must not wait for, so it is imported late.
"""

from collections.abc import Sequence
from datetime import UTC, date, datetime, timedelta
from typing import TYPE_CHECKING

import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.errors import InputError, Option
from carecast.inputs.declaration import Export, Ingest, Ingested, Input
from carecast.inputs.pings.span import PingSpan
from carecast.inputs.series import hourly_export
from carecast.series.tables import COUNTS, counts_table
from carecast.store.database import WRITER_WAIT_S
from carecast.store.manifest import Storage
from carecast.store.store import Session, Store

if TYPE_CHECKING:
    from carecast.readers.pings.sightings import Progress

_NEWEST_PING = "presence/newest"
"""The time of the newest ping, and the machine's date when an update first saw it."""


def _ingest(
    session: Session, ingest: Ingest, on_progress: "Progress | None" = None, lacking: float = 0.0
) -> list[Ingested]:
    from carecast.inputs.pings.ingest import ingest_pings

    ingested = ingest_pings(session, ingest, on_progress, lacking)
    ingest.source.remember("pings", ingested.report)
    return [ingested]


def _forget(session: Session, ids: Sequence[str], hospital: str | None) -> int:
    from carecast.inputs.pings.forgetting import forget_devices

    if hospital is not None:
        raise InputError("A device is forgotten at every hospital. Leave out ", Option("hospital"), ".")
    return forget_devices(session, ids)


def expire_idle_devices(store: Store, today: date) -> bool:
    """Hashes expire as newer pings come. If none has come for as long as a hash is kept, erase them all.

    `today` is the machine's date, never a replay's: old logs may be loaded piece by piece, with updates between.
    """
    rules = store.settings(CountingRules)
    kept = timedelta(days=max(rules.forget_days, rules.window_days) + 2, hours=rules.late_h)
    with store.write(quiet=True) as session:
        span = session.record(PingSpan.record, PingSpan)
        if span is None or span.closed_before_s > span.last_s:
            return False
        last_s, since = session.record(_NEWEST_PING, tuple[int, date]) or (None, today)
        if last_s != span.last_s:
            session.save_record(_NEWEST_PING, (span.last_s, today))
        if last_s != span.last_s or today - since < kept:
            return False

        from carecast.inputs.pings.forgetting import forget_everyone

        forget_everyone(session, span)
    return True


def _expire(store: Store, _now: datetime) -> list[str]:
    expire_idle_devices(store, datetime.now(UTC).date())
    if store.erase_blocks(WRITER_WAIT_S):
        return []
    return [
        "Devices' hashes that are no longer needed could not be deleted. Check the storage of the pings' shards."
    ]


def _counts(session: Session, since: datetime | None) -> pl.DataFrame:
    """A workspace without pings has its series as its counts."""
    if not (table := counts_table(session)).count():
        return hourly_export(session, since)
    return (
        table.read(since)
        .drop("ingest")
        .sort(pl.col("hospital_id").cast(pl.Enum(session.hospitals.ids)), "time")
    )


INPUT = Input(
    name="pings",
    ingest=_ingest,
    options=("on_progress", "lacking"),
    tables=(COUNTS,),
    settings=(CountingRules, Storage),
    exports={"counts": Export(_counts, "Ingest pings, a series or visits first")},
    person="device",
    expire=_expire,
    forget=_forget,
)

"""Hours of which some shards are known to have been set aside. They have no count until those come."""

from typing import NamedTuple

import polars as pl

from carecast.crowd.volume import PingVolume
from carecast.store.store import Session
from carecast.tables import COUNT_VALUES
from carecast.times import HOUR_S, QUARTER_S

_RECORD = "presence/owed"
_NEGLIGIBLE = 0.03
"""A loss of under this share is less than a count's own error."""


class _Owed(NamedTuple):
    first_s: int
    last_s: int
    pings: float
    """The quarters from the first to the last will hold more than this once the shards have come."""


def without_owed_hours(
    session: Session, counts: pl.DataFrame, volume: PingVolume, batch: PingVolume, lacking: float
) -> pl.DataFrame:
    """`lacking` is the size of the batch's missing shards over that of the batch. `volume` includes the batch."""

    def held(within: PingVolume, first_s: int, last_s: int) -> float:
        return float(within.between(first_s // QUARTER_S * QUARTER_S, last_s + 1))

    before = session.record(_RECORD, list[_Owed]) or []
    owed = [
        own
        for own in before
        if own.last_s >= volume.quarters["first_s"][0] and held(volume, *own[:2]) < own.pings
    ]
    if lacking > _NEGLIGIBLE:
        # Whole quarters only, or the next batch's pings would pass for the missing ones.
        span = batch.first_s, max(batch.last_s + 60 - QUARTER_S, batch.first_s)
        # Sizes are a rough guide to pings, so it takes only most of them.
        owed.append(_Owed(*span, held(volume, *span) + 0.6 * lacking * held(batch, *span)))
    if owed != before:
        session.save_record(_RECORD, owed)
    mark_s = pl.col("time").dt.epoch("s")
    short = pl.any_horizontal(
        False, *(mark_s.is_between(own.first_s + 1, own.last_s + HOUR_S - QUARTER_S) for own in owed)
    )
    return counts.with_columns(pl.when(~short).then(pl.col(COUNT_VALUES)))

"""Move format 1's state of ping counting, which was Parquet blocks in the table `presence`, into one shard."""

from collections.abc import Callable

import msgspec
import polars as pl

from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.regulars import NEVER, classify
from carecast.crowd.tracks import PAIR
from carecast.crowd.volume import QUARTERS, merged
from carecast.inputs.pings.shards import DATASETS
from carecast.inputs.pings.state import FORGOTTEN, VOLUME, State
from carecast.store.store import Session
from carecast.times import QUARTER_S


def migrate_pings(session: Session, rows_of: Callable[[str], pl.DataFrame | None]) -> None:
    """The next ingest sums the days, and makes as many shards as the load needs."""
    state = State(session)
    if not state.span or (quarters := rows_of("presence/quarters")) is None:
        return
    state.arrange()
    start_s = pl.col("quarter") * QUARTER_S
    last_s = (start_s + QUARTER_S - 1).clip(upper_bound=state.span.last_s)
    quarters = quarters.select("quarter", pings="rows", first_s=start_s, last_s=last_s)
    state.sums.replace(VOLUME, merged([QUARTERS.to_frame(), quarters]))
    if (marks := rows_of("presence/forgotten")) is not None:
        state.sums.replace(FORGOTTEN, marks.with_columns(until_s=pl.col("time").dt.epoch("s")))

    sightings, stays, partial_stays = (
        rows_of(f"presence/{name}") for name in ("sightings", "stays", "glimpses")
    )
    unmasked = None
    if stays is not None:
        calendar = MarkCalendar.covering(
            int(stays["first_s"].to_numpy().min()), state.span.last_s, session.timezone
        )
        unmasked = classify(stays.sort(*PAIR, "first_s"), calendar, state.rules)
        unmasked = unmasked.filter(pl.col("revoked_at_s") != NEVER)
        if partial_stays is not None:
            partial_stays = partial_stays.join(stays.select("stay", *PAIR), on="stay")
    for dataset, rows in zip(DATASETS, (sightings, stays, partial_stays, unmasked), strict=True):
        if rows is not None:
            state.shards[0].replace(dataset, rows.sort(*PAIR, dataset.time))
    final_s = state.oldest(None).final_before_s
    session.save_record(state.span.record, msgspec.structs.replace(state.span, final_before_s=final_s))
    state.save()

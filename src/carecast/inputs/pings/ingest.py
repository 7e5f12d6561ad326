"""Add pings to a workspace. However a log is delivered, the counts are those of the whole log."""

from datetime import UTC, datetime
from functools import partial

import polars as pl

from carecast.crowd.presence import presence_counts
from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import ShardSightings, shards_for
from carecast.crowd.tracks import TrackSource
from carecast.crowd.volume import PingVolume
from carecast.crowd.window import Window
from carecast.errors import InputError
from carecast.inputs.declaration import Ingest, Ingested
from carecast.inputs.forgotten import REASON
from carecast.inputs.pings.forgetting import ForgottenDevices
from carecast.inputs.pings.owed import without_owed_hours
from carecast.inputs.pings.shards import Oldest, Shard
from carecast.inputs.pings.state import State
from carecast.inputs.pings.watched import watched
from carecast.inputs.sources import KnownSource
from carecast.parallel import Shards, spread
from carecast.privacy import keyed_hashes
from carecast.readers.pings.sightings import Progress, note_pings_ahead, read_sightings
from carecast.series.tables import counts_table
from carecast.store.store import Session
from carecast.times import HOUR_S, QUARTER_S

_DATUM = "presence/datum"


def ingest_pings(session: Session, ingest: Ingest, on_progress: Progress | None, lacking: float) -> Ingested:
    sources, options, now = ingest.source.origins, ingest.source.options("pings"), ingest.now
    rules = session.store.settings(CountingRules)
    state, hasher = State(session), partial(keyed_hashes, key=session.store.key)
    span, earlier = state.span, state.volume()
    found = read_sightings(
        sources,
        options,
        session.hospitals,
        rules,
        hasher,
        state.shards_for,
        datum_before=session.record(_DATUM, str),
        volume_before=earlier,
        on_progress=on_progress,
    )
    start_s, end_s = state.accepts_from_s(earlier), int(now.timestamp()) + HOUR_S
    at_s = pl.col("quarter") * QUARTER_S
    late, early = found.quarters.filter(at_s < start_s), found.quarters.filter(at_s > end_s)
    if early.height == found.quarters.height > 0:
        raise InputError("These pings are from the future. Check their time zone, and this machine's clock.")
    found.report.reject(
        f"over {rules.late_h:g} hours older than the workspace's newest pings (late_h)",
        int(late["rows"].sum()),
    )
    found.report.reject("a time in the future", int(early["rows"].sum()))
    if span and late.height and late["first_s"][0] < span.first_s:
        found.report.note(
            "To load older history, make a new workspace and ingest it oldest first, or all at once."
        )
    quarters = found.quarters.filter(at_s.is_between(start_s, end_s))
    if quarters.is_empty():
        return Ingested("pings", found.report)

    # After every hash has expired, the log begins again where it stopped.
    batch = PingVolume(quarters, span.first_s) if span and not earlier else PingVolume.of(quarters)
    window = Window.of(batch, session.timezone, rules, earlier, state.summed_before_s)
    note_pings_ahead(batch, window.volume, found.report)
    state.arrange(found.shards)
    forgotten = ForgottenDevices.of(state, start_s)
    add = partial(
        _add, state.shards, window, (batch.first_s, batch.newest_s), forgotten, state.oldest(window.volume)
    )
    whole, kept, dropped = zip(*found.sightings.collect(add), strict=True)
    found.report.reject(REASON, sum(dropped))

    shards: Shards[TrackSource] = spread(whole)
    counts, sums = presence_counts(shards, window, session.hospitals, state.standing_sums(window, batch))
    state.advance(window, list(kept), sums)
    counts = counts.filter(pl.col("time").dt.epoch("s") >= (span.final_before_s if span else 0))
    counts = without_owed_hours(session, watched(session, counts), window.volume, batch, lacking)
    session.save_record(_DATUM, options.source_datum)
    return Ingested("pings", found.report, *_store_counts(session, ingest.id, counts, window))


def _add(
    shards: list[Shard],
    window: Window,
    taken_s: tuple[int, int],
    forgotten: ForgottenDevices,
    oldest: Oldest,
    batch: ShardSightings,
) -> tuple[Shard, Shard, int]:
    """One shard with the batch in it, the same without what has expired, and the sightings of forgotten devices."""
    taken = batch.sightings.filter(pl.col("time_s").is_between(*taken_s))
    allowed = forgotten.allowed(taken)
    whole = shards[batch.number].with_sightings(allowed, window, oldest)
    return whole, whole.expired(oldest), taken.height - allowed.height


def first_ping_s(session: Session, source: KnownSource) -> int:
    options, rules = source.options("pings"), session.store.settings(CountingRules)
    # A shard may well have no ping at a hospital, so it is read as one of a log that is known to be good.
    found = read_sightings(
        source.origins,
        options,
        session.hospitals,
        rules,
        pl.Series.hash,
        shards_for,
        datum_before=options.source_datum,
    )
    return int(found.quarters["first_s"][0])


def _store_counts(session: Session, ingest: int, counts: pl.DataFrame, window: Window) -> tuple[int, int]:
    """Returns how many hour marks are new, and how many were revised.

    A live count stands unless the batch has pings from before its mark.
    """
    table, key = counts_table(session), ["hospital_id", "time"]
    # The log's end moves back when more pings show that its newest were strays.
    table.delete(datetime.fromtimestamp(window.volume.last_s + 1, UTC))
    if counts.is_empty():
        return 0, 0
    stored = table.read(counts["time"].sort()[0]).drop("ingest")
    new = counts.join(stored, on=key, how="anti")
    stands = pl.col("time").dt.epoch("s") < window.new_from_s
    again = counts.join(stored.select(*key, issued=pl.when(stands).then("outpatients_live")), on=key)
    again = again.with_columns(outpatients_live=pl.coalesce("issued", "outpatients_live")).drop("issued")
    revised = again.join(stored, on=stored.columns, how="anti", nulls_equal=True)
    table.remove(revised)
    table.insert(pl.concat([new, revised]).with_columns(ingest=ingest))
    return new["time"].n_unique(), revised["time"].n_unique()

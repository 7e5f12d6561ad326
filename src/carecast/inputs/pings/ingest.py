"""Add pings to a workspace. However a log is delivered, the counts are those of the whole log."""

from datetime import UTC, datetime
from functools import partial

import polars as pl

from carecast.crowd.presence import classified, presence_counts, settled_sums
from carecast.crowd.rules import CountingRules
from carecast.crowd.tracks import sharded
from carecast.crowd.volume import PingVolume
from carecast.crowd.window import Window
from carecast.errors import InputError
from carecast.inputs.declaration import Ingest, Ingested
from carecast.inputs.pings.owed import without_owed_hours
from carecast.inputs.pings.span import PingSpan
from carecast.inputs.pings.state import accepts_from_s, load_volume, without_forgotten_devices
from carecast.inputs.pings.watched import watched
from carecast.inputs.pings.working_set import load_sums, load_tracks, save
from carecast.inputs.sources import KnownSource
from carecast.privacy import keyed_hashes
from carecast.readers.pings.sightings import Progress, note_pings_ahead, read_sightings
from carecast.series.tables import counts_table
from carecast.store.store import Session
from carecast.times import HOUR_S, QUARTER_S

_DATUM = "presence/datum"


def ingest_pings(session: Session, ingest: Ingest, on_progress: Progress | None, lacking: float) -> Ingested:
    sources, options, now = ingest.source.origins, ingest.source.options("pings"), ingest.now
    rules = session.store.settings(CountingRules)
    span = session.record(PingSpan.record, PingSpan)
    hasher = partial(keyed_hashes, key=session.store.key)
    earlier = load_volume(session, span)
    found = read_sightings(
        sources,
        options,
        session.hospitals,
        rules,
        hasher,
        datum_before=session.record(_DATUM, str),
        volume_before=earlier,
        on_progress=on_progress,
    )
    start_s, end_s = accepts_from_s(span, earlier, rules), int(now.timestamp()) + HOUR_S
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
    taken = pl.col("time_s").is_between(batch.first_s, batch.newest_s)
    sightings = pl.concat(found.tracks.collect(lambda own: own.sightings.filter(taken)), rechunk=False)
    sightings = without_forgotten_devices(session, sightings, start_s, found.report)
    window = Window.of(batch, session.timezone, rules, earlier, span.summed_before_s if span else 0)
    note_pings_ahead(batch, window.volume, found.report)
    hospitals, sums = session.hospitals, load_sums(session, window, batch)
    stays = classified(
        sharded(load_tracks(session, sightings, window, earlier, sums), len(hospitals)),
        window,
        len(hospitals),
        sums,
    )
    counts, sums = presence_counts(stays, window, hospitals)
    sums = sums._replace(settled=settled_sums(stays.shards, window))
    save(session, sightings, stays.shards, sums, window, span, earlier)
    counts = without_owed_hours(session, watched(session, counts), window.volume, batch, lacking)
    session.save_record(_DATUM, options.source_datum)
    return Ingested("pings", found.report, *_store_counts(session, ingest.id, counts, window))


def first_ping_s(session: Session, source: KnownSource) -> int:
    options, rules = source.options("pings"), session.store.settings(CountingRules)
    # A shard may well have no ping at a hospital, so it is read as one of a log that is known to be good.
    found = read_sightings(
        source.origins,
        options,
        session.hospitals,
        rules,
        lambda ids: ids.hash(),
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

"""Add pings to a workspace. However a log is cut into batches, the counts are those of the whole log."""

from functools import partial

import polars as pl

from carecast.crowd.calendar import QUARTER_S
from carecast.crowd.presence import judged, presence_counts
from carecast.crowd.rules import CountingRules
from carecast.crowd.tracks import sharded
from carecast.crowd.window import Window
from carecast.errors import InputError
from carecast.inputs.declaration import Ingest, Ingested
from carecast.inputs.pings.span import PingSpan
from carecast.inputs.pings.state import (
    accepts_from_s,
    recalled,
    recalled_feed,
    remember,
    without_forgotten_devices,
)
from carecast.inputs.pings.watched import watched
from carecast.inputs.sources import KnownSource
from carecast.privacy import keyed_hashes
from carecast.readers.pings.sightings import Progress, sight
from carecast.series.tables import counts_table
from carecast.store.store import Session
from carecast.times import HOUR_S

_DATUM = "presence/datum"


def ingest_pings(session: Session, ingest: Ingest, on_progress: Progress | None) -> Ingested:
    sources, options, now = ingest.source.origins, ingest.source.options("pings"), ingest.now
    rules = session.store.settings(CountingRules)
    span = session.record(PingSpan.record, PingSpan)
    hasher = partial(keyed_hashes, key=session.store.key)
    found = sight(
        sources,
        options,
        session.hospitals,
        rules,
        hasher,
        datum_before=session.record(_DATUM, str),
        on_progress=on_progress,
    )

    # A ping from the future would move the late window past pings that are still to come.
    start_s, end_s = accepts_from_s(span, rules) if span else 0, int(now.timestamp()) + HOUR_S
    if found.feed.first_s > end_s:
        raise InputError("These pings are from the future. Check their time zone, and this machine's clock.")
    rows, at_s = pl.col("rows"), pl.col("quarter") * QUARTER_S
    late, early = found.feed.quarters.select(
        rows.filter(at_s < start_s).sum(), early=rows.filter(at_s > end_s).sum()
    ).row(0)
    found.report.reject(f"over {rules.late_h:g} hours older than the workspace's newest ping (late_h)", late)
    found.report.reject("a time in the future", early)
    feed = found.feed.between(start_s, end_s)
    if span and late and found.feed.first_s < span.first_s:
        found.report.note(
            "To load older history, make a new workspace and ingest it oldest first, or all at once."
        )
    if feed is None:
        return Ingested("pings", found.report)

    taken = pl.col("time_s").is_between(feed.first_s, feed.last_s)
    sightings = pl.concat(found.tracks.collect(lambda own: own.sightings.filter(taken)), rechunk=False)
    sightings = without_forgotten_devices(session, sightings, start_s, found.report)
    window = Window.of(feed, session.timezone, rules, recalled_feed(session, span) if span else None)
    shards = judged(sharded(recalled(session, sightings, window, span), len(session.hospitals)), window)
    counts = watched(session, presence_counts(shards, window, session.hospitals))
    remember(session, sightings, shards, window, span)
    session.save_record(_DATUM, options.datum)
    cut_s = feed.first_s if span and feed.first_s == span.last_s else None
    return Ingested("pings", found.report, *_store_counts(session, ingest.id, counts, cut_s))


def first_ping_s(session: Session, source: KnownSource) -> int:
    options, rules = source.options("pings"), session.store.settings(CountingRules)
    # A shard may well have no ping at a hospital, so it is read as one of a feed that is known to be good.
    found = sight(
        source.origins, options, session.hospitals, rules, lambda ids: ids.hash(), datum_before=options.datum
    )
    return found.feed.first_s


def _store_counts(session: Session, ingest: int, counts: pl.DataFrame, cut_s: int | None) -> tuple[int, int]:
    """Returns how many hour marks are new, and how many were revised.

    A live count stays as it was issued, unless the log was cut in the very second of its mark, `cut_s`.
    """
    if counts.is_empty():
        return 0, 0
    table, key = counts_table(session), ["hospital_id", "time"]
    stored = table.read(counts["time"].sort()[0]).drop("ingest")
    new = counts.join(stored, on=key, how="anti")
    whole = pl.col("time").dt.epoch("s").ne_missing(cut_s)
    again = counts.join(stored.select(*key, issued=pl.when(whole).then("outpatients_live")), on=key)
    again = again.with_columns(outpatients_live=pl.coalesce("issued", "outpatients_live")).drop("issued")
    revised = again.join(stored, on=stored.columns, how="anti", nulls_equal=True)
    table.remove(revised)
    table.insert(pl.concat([new, revised]).with_columns(ingest=ingest))
    return new["time"].n_unique(), revised["time"].n_unique()

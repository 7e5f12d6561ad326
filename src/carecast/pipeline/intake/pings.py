"""Add pings to a workspace. However a log is cut into batches, the counts are those of the whole log."""

from dataclasses import dataclass
from datetime import datetime
from functools import partial

import polars as pl

from carecast.crowd.calendar import QUARTER_S
from carecast.crowd.presence import judged, presence_counts
from carecast.crowd.rules import CountingRules
from carecast.crowd.tracks import sharded
from carecast.crowd.window import Window
from carecast.errors import InputError
from carecast.pipeline.history import COUNTS, PingSpan
from carecast.pipeline.intake.forgotten import without_forgotten_devices
from carecast.pipeline.intake.presence_state import accepts_from_s, recalled, recalled_feed, remember
from carecast.pipeline.intake.watched import watched
from carecast.privacy import keyed_hashes
from carecast.readers.pings.sightings import Progress, sight
from carecast.store.workspace import Session
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sources import Source
from carecast.times import HOUR_S

_DATUM = "presence/datum"


@dataclass
class PingsIngested:
    report: Report
    new_hours: int = 0
    revised_hours: int = 0


def ingest_pings(
    session: Session,
    sources: Source,
    options: ReadOptions,
    now: datetime,
    on_progress: Progress | None = None,
) -> PingsIngested:
    rules = session.workspace.settings(CountingRules)
    span = session.record(PingSpan.record, PingSpan)
    hasher = partial(keyed_hashes, key=session.workspace.key)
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
        return PingsIngested(found.report)

    taken = pl.col("time_s").is_between(feed.first_s, feed.last_s)
    sightings = pl.concat(found.tracks.collect(lambda own: own.sightings.filter(taken)), rechunk=False)
    sightings = without_forgotten_devices(session, sightings, start_s, found.report)
    window = Window.of(feed, session.timezone, rules, recalled_feed(session, span) if span else None)
    shards = judged(sharded(recalled(session, sightings, window, span), len(session.hospitals)), window)
    counts = watched(session, presence_counts(shards, window, session.hospitals))
    remember(session, sightings, shards, window, span)
    session.save_record(_DATUM, options.datum)
    cut_s = feed.first_s if span and feed.first_s == span.last_s else None
    return PingsIngested(found.report, *_store_counts(session, counts, cut_s))


def _store_counts(session: Session, counts: pl.DataFrame, cut_s: int | None) -> tuple[int, int]:
    """Returns how many hour marks are new, and how many were revised.

    A live count stays as it was issued, unless the log was cut in the very second of its mark, `cut_s`.
    """
    if counts.is_empty():
        return 0, 0
    table, key = session.table(COUNTS), ["hospital_id", "time"]
    stored = table.read(counts["time"].sort()[0])
    new = counts.join(stored, on=key, how="anti")
    whole = pl.col("time").dt.epoch("s").ne_missing(cut_s)
    again = counts.join(stored.select(*key, issued=pl.when(whole).then("outpatients_live")), on=key)
    again = again.with_columns(outpatients_live=pl.coalesce("issued", "outpatients_live")).drop("issued")
    revised = again.join(stored, on=stored.columns, how="anti", nulls_equal=True)
    table.upsert(pl.concat([new, revised]), key)
    return new["time"].n_unique(), revised["time"].n_unique()

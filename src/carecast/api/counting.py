"""Count outpatients from a whole log, with no workspace."""

from typing import Any, Literal

import polars as pl

from carecast.api.frames import Frame, Table, like, warn_of
from carecast.api.hospitals import read_hospitals
from carecast.crowd.paper import paper_counts
from carecast.crowd.presence import presence_counts
from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import in_order, shards_for
from carecast.crowd.sums import DaySums
from carecast.crowd.tracks import TrackSource, follow
from carecast.crowd.volume import PingVolume
from carecast.crowd.window import Window
from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.parallel import Shards, slots
from carecast.readers.pings.sightings import Progress, note_pings_ahead, read_sightings
from carecast.spark.engines import use_engine
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Report
from carecast.tabular.sources import Source

_LEAST_A_SHARD = 50_000


def count_outpatients(
    pings: Table[Frame],
    hospitals: Hospitals | Table[Any],
    timezone: str,
    *,
    method: Literal["presence", "paper"] = "presence",
    engine: str | None = None,
    master: str | None = None,
    **options: Any,
) -> Frame:
    """The outpatients' phones at each hospital on each hour mark: a pandas frame for pandas, otherwise Polars.

    `outpatients` is settled, with the benefit of later pings, and `outpatients_live` uses only earlier ones.
    `over_2h`, `over_4h` and `over_6h` are the settled numbers who had been there that long. Values are missing
    where the hour's pings look incomplete. `method` is "presence" or "paper". `options` are the counting
    thresholds, such as `max_stay_h=48`, and those of every reader, such as `columns={"uid": "device"}`. `engine` and
    `master` are those of `use_engine`.

    >>> hospital = pl.DataFrame({"id": ["a"], "name": ["General Hospital"], "lat": [48.85], "lon": [2.35]})
    >>> times = [f"2025-03-03 {hour}:{minute}0" for hour in (10, 11) for minute in range(6)]
    >>> pings = pl.DataFrame({"uid": "phone", "lat": 48.85, "lon": 2.35, "timestamp": times})
    >>> count_outpatients(pings, hospital, "Europe/Paris")["outpatients"].to_list()
    [1.0, 1.0]
    """
    rules = CountingRules.parse(
        {name: options.pop(name) for name in CountingRules.__struct_fields__ if name in options}
    )
    reading = ReadOptions.parse({**options, "timezone": timezone})
    if not isinstance(hospitals, Hospitals):
        hospitals = read_hospitals(hospitals, timezone=timezone)
    with use_engine(engine, master):
        counts, report = count_log(pings, hospitals, reading, method, rules)
    warn_of(report)
    return like(counts, pings)


def count_log(
    pings: Source,
    hospitals: Hospitals,
    options: ReadOptions,
    method: str,
    rules: CountingRules,
    on_progress: Progress | None = None,
) -> tuple[pl.DataFrame, Report]:
    if method not in ("presence", "paper"):
        raise InputError(f'There is no method "{method}". Choose presence or paper.')
    if options.timezone is None:
        raise InputError(
            "Counting needs the hospitals' time zone, such as Asia/Shanghai, to tell the days apart."
        )
    paper = method == "paper"
    # Nothing is kept, so a fast hash with no key will do.
    found = read_sightings(
        pings, options, hospitals, rules, pl.Series.hash, _shards, paper=paper, on_progress=on_progress
    )
    volume = PingVolume.of(found.quarters)
    note_pings_ahead(volume, volume, found.report)
    window = Window.of(volume, options.timezone, rules)
    if paper:
        return paper_counts(found.sightings, window, hospitals), found.report
    tracks: Shards[TrackSource] = found.sightings.map(lambda own: follow(in_order(own.sightings), window))
    report = found.report
    del found  # Lets go of the sightings.
    return presence_counts(tracks, window, hospitals, DaySums())[0], report


def _shards(sightings: int) -> int:
    """At least one for each core, unless they would be too small to be worth it."""
    return max(shards_for(sightings), min(slots(), sightings // _LEAST_A_SHARD))

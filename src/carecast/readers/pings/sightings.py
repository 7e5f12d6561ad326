"""Read ping sources down to sightings, sharded by hospital. Positions and raw ids go no further than the reading."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.crowd.feed import Feed
from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import DeviceHasher, sightings
from carecast.crowd.stays import TOUCH
from carecast.crowd.tracks import Tracks, joined, shards_for
from carecast.errors import InputError, some_of
from carecast.hospitals import Hospitals
from carecast.parallel import Shards
from carecast.readers.pings.misplaced import Hits
from carecast.readers.pings.pieces import read_sources
from carecast.readers.pings.scan import Progress, Reduce, Scanned, whole_feed
from carecast.tabular.options import ReadOptions, Report
from carecast.tabular.sources import Source, origins
from carecast.times import SECOND_US

_PLACE_BITS = 12
_MANY_PINGS = 1000
_NO_HITS = (
    "Check that the pings and the hospitals are of the same city, that lat and lon are not swapped, "
    "and that both are in the same datum (--datum)."
)


@dataclass
class Sighted:
    tracks: Shards[Tracks]
    """The sightings, sharded by hospital."""
    feed: Feed
    report: Report


@dataclass
class _Summary:
    """All that leaves the process that read some pings, but for the shuffle."""

    quarters: pl.DataFrame
    report: Report
    hits: Hits
    sightings: int


class _Found(NamedTuple):
    sightings: pl.DataFrame
    fingerprints: NDArray[np.uint64]


def sight(
    sources: Source,
    options: ReadOptions,
    hospitals: Hospitals,
    rules: CountingRules,
    hasher: DeviceHasher,
    *,
    paper: bool = False,
    datum_before: str | None = None,
    on_progress: Progress | None = None,
) -> Sighted:
    """`datum_before` is that of earlier batches. If there were any, a batch with no hits is believable."""
    found = origins(sources)
    locate = partial(sightings, hospitals=hospitals, rules=rules, hasher=hasher, paper=paper)
    located, summaries = read_sources(
        found, options, partial(_Locator, options, hospitals, locate), on_progress
    )
    report = Report()
    for summary in summaries:
        report.add(summary.report)
    quarters = whole_feed([summary.quarters for summary in summaries], report, found)
    first_s, last_s = quarters["first"][0] // SECOND_US, quarters["last"][-1] // SECOND_US
    feed = Feed(quarters.select("quarter", "rows"), first_s, last_s)
    hits = Hits(*np.sum([summary.hits for summary in summaries], axis=0).tolist())
    hits.check(options.datum, datum_before)

    parts = shards_for(sum(summary.sightings for summary in summaries))
    shuffled = located.shuffle(partial(_split, feed, parts, len(hospitals)), parts)
    touches, duplicates, conflicts = shuffled.total(_tally)
    if not (touches or hits.plausible):
        if (pings := int(quarters["rows"].sum())) >= _MANY_PINGS and datum_before is None:
            raise InputError(f"None of the {pings:,} pings is at a hospital. {_NO_HITS}")
        report.note(f"No ping is at a hospital. {_NO_HITS}")
    report.reject("an exact duplicate of another ping near a hospital", duplicates)
    report.reject(
        "a conflicting position for the same device and time (the more confident is used)", conflicts
    )
    areas_m2 = hospitals.campuses.own_area_m2
    if covered := [
        h.name for h, area_m2 in zip(hospitals, areas_m2, strict=True) if not (area_m2 or h.retired)
    ]:
        report.note(
            f"No count for {some_of(covered, 5)}: the campus lies wholly "
            "under another hospital's. Give it an outline of its own."
        )
    return Sighted(
        shuffled.map(lambda received: joined([Tracks(own.sightings) for own in received])), feed, report
    )


class _Locator:
    """Turns pings into sightings as they are read."""

    def __init__(self, options: ReadOptions, hospitals: Hospitals, locate: Reduce) -> None:
        self._datum, self._hospitals, self._locate = options.datum, hospitals, locate
        self._fingerprints: list[NDArray[np.uint64]] = []
        self.near = hospitals.campuses.near

    def reduce(self, pings: pl.DataFrame) -> pl.DataFrame:
        self._fingerprints.append(_fingerprints(pings))
        return self._locate(pings)

    def finish(self, scanned: Scanned) -> tuple[_Found, _Summary]:
        hits = Hits.of(scanned.sample, self._datum, self._hospitals)
        summary = _Summary(scanned.quarters, scanned.report, hits, scanned.pings.height)
        return _Found(scanned.pings, np.concatenate(self._fingerprints)), summary


def _split(feed: Feed, parts: int, hospitals: int, found: _Found) -> dict[int, _Found]:
    """Sightings go to their hospital's part, and fingerprints to the part of their device and time."""
    kept = found.sightings.filter(pl.col("time_s").is_between(feed.first_s, feed.last_s))
    if parts == 1:
        return {0: _Found(kept, found.fingerprints)}
    tracks = Tracks(kept).split(parts, hospitals)
    prints = pl.DataFrame({"print": found.fingerprints, "part": (found.fingerprints >> _PLACE_BITS) % parts})
    by_part = {
        part: own["print"].to_numpy() for (part,), own in prints.partition_by("part", as_dict=True).items()
    }
    return {
        part: _Found(tracks.get(part, Tracks()).sightings, by_part.get(part, found.fingerprints[:0]))
        for part in tracks.keys() | by_part.keys()
    }


def _fingerprints(pings: pl.DataFrame) -> NDArray[np.uint64]:
    """A hash of the device and the time, whose low bits are a hash of the position."""
    who, when, lat, lon = (
        pings[name].hash(seed).to_numpy() for seed, name in enumerate(("uid", "time", "lat", "lon"))
    )
    return (who ^ when) << _PLACE_BITS | (lat ^ lon) >> 64 - _PLACE_BITS


def _tally(received: list[_Found]) -> list[int]:
    """Sightings that may be on a campus, exact duplicates, and conflicting positions."""
    touches = sum(int((own.sightings["confidence"] >= TOUCH).sum()) for own in received)
    fingerprints = np.concatenate([np.empty(0, np.uint64), *(own.fingerprints for own in received)])
    fingerprints.sort()
    differences = fingerprints[1:] ^ fingerprints[:-1]
    repeats = differences[differences < 1 << _PLACE_BITS]
    conflicts = int(np.count_nonzero(repeats))
    return [touches, len(repeats) - conflicts, conflicts]

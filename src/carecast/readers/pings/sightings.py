"""Read ping sources down to sightings, sharded by device. Positions and raw ids go no further than the reading."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import msgspec
import numpy as np
import polars as pl
import shapely
from numpy.typing import NDArray

from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import SIGHTINGS, DeviceHasher, ShardSightings, shard_of, sightings
from carecast.crowd.stays import MAY_BE_INSIDE
from carecast.crowd.volume import PingVolume, merged
from carecast.errors import InputError, Message, Option, Private, some_of
from carecast.hospitals import Hospitals
from carecast.parallel import Shards
from carecast.readers.pings.clock_change import moved, pass_shift_s
from carecast.readers.pings.misplaced import CampusHits
from carecast.readers.pings.rows import Near
from carecast.readers.pings.scan import PartialScan, Progress, Reduce, without_strays
from carecast.readers.pings.tasks import read_sources
from carecast.tabular.datum import Datum, from_wgs84
from carecast.tabular.options import ReadOptions
from carecast.tabular.report import Harmless, Report
from carecast.tabular.sources import Source, origins
from carecast.tabular.zones import AMBIGUOUS_HOUR, ClockChange

_PLACE_BITS = 12
_MANY_PINGS = 1000
_NO_HITS = Message(
    "Check that the pings and the hospitals are of the same city, that lat and lon are not swapped, "
    "and that both are in the same datum (",
    Option("datum"),
    ").",
)


@dataclass
class SightingsRead:
    sightings: Shards[ShardSightings]
    shards: int
    quarters: pl.DataFrame
    """Of all the pings, with their `rows`. Empty if none could be placed in time."""
    report: Report


@dataclass
class _TaskSummary:
    """All that leaves the process that read some pings, but for the shuffle."""

    quarters: pl.DataFrame
    clock_changes: set[ClockChange]
    report: Report
    hits: CampusHits
    sightings: int


class _Located(NamedTuple):
    sightings: pl.DataFrame
    fingerprints: NDArray[np.uint64]
    shard: int = 0


def read_sightings(
    sources: Source,
    options: ReadOptions,
    hospitals: Hospitals,
    rules: CountingRules,
    hasher: DeviceHasher,
    shards_for: Callable[[int], int],
    *,
    paper: bool = False,
    datum_before: str | None = None,
    volume_before: PingVolume | None = None,
    on_progress: Progress | None = None,
) -> SightingsRead:
    """`shards_for` is given the number of sightings.

    The datum and volume before are those of earlier batches. After any, a batch with no hits is believable.
    """
    found = origins(sources)
    locate = partial(sightings, hospitals=hospitals, rules=rules, hasher=hasher, paper=paper)
    located, summaries = read_sources(
        found, options, partial(_Locator, options, hospitals, locate), on_progress
    )
    report = Report()
    for summary in summaries:
        report.add(summary.report)
    quarters = without_strays(merged([summary.quarters for summary in summaries]), report, found)
    hits = CampusHits(*np.sum([summary.hits for summary in summaries], axis=0).tolist())
    hits.check(options.source_datum, datum_before)

    volume = PingVolume.of(quarters)
    changes = {change for summary in summaries for change in summary.clock_changes}
    shifts_s = {change: pass_shift_s(change, volume, volume_before) for change in changes}
    quarters = moved(quarters, _shift_s(pl.col("first_s"), volume, shifts_s))
    report.reject(AMBIGUOUS_HOUR, int(quarters.filter(pl.col("quarter").is_null())["rows"].sum()))
    quarters = quarters.drop_nulls("quarter").sort("quarter")
    time_s = pl.col("time_s") + _shift_s(pl.col("time_s"), volume, shifts_s)

    parts = shards_for(sum(summary.sightings for summary in summaries))
    shuffled = located.shuffle(partial(_split, time_s, parts), parts)
    touches, duplicates, conflicts = shuffled.total(_tally)
    if not (touches or hits.plausible):
        if (pings := int(quarters["rows"].sum())) >= _MANY_PINGS and datum_before is None:
            raise InputError(f"None of the {pings:,} pings is at a hospital. ", _NO_HITS)
        report.note(Message("No ping is at a hospital. ", _NO_HITS))
    report.reject(Harmless("an exact duplicate of another ping near a hospital"), duplicates)
    report.reject(
        Harmless("a conflicting position for the same device and time (the more confident is used)"),
        conflicts,
    )
    areas_m2 = hospitals.campuses.own_area_m2
    if covered := [
        h.name for h, area_m2 in zip(hospitals, areas_m2, strict=True) if h.offered and not area_m2
    ]:
        report.note(
            Message(
                "No count for ",
                Private(some_of(covered, 5), "some hospitals"),
                ": the campus lies wholly under another hospital's. Give it an outline of its own.",
            )
        )
    return SightingsRead(shuffled.map(_gathered), parts, quarters, report)


def note_pings_ahead(batch: PingVolume, whole: PingVolume, report: Report) -> None:
    if ahead := batch.quarters.filter(pl.col("first_s") > whole.last_s)["rows"].sum():
        report.note(
            f"Pings dated over a day after the rest, as from a phone whose clock is wrong: {ahead:,}. "
            "No hour is counted on their word alone."
        )


def _shift_s(time_s: pl.Expr, volume: PingVolume, shifts_s: dict[ClockChange, int | None]) -> pl.Expr:
    """What to add to a time as it was read. Null for a ping that is left out."""
    shift_s = pl.when(time_s.is_between(volume.first_s, volume.newest_s)).then(0).cast(pl.Int64)
    for change, seconds in shifts_s.items():
        shift_s = (
            pl.when(change.in_first_pass(time_s)).then(shift_s + pl.lit(seconds, pl.Int64)).otherwise(shift_s)
        )
    return shift_s


def near_campuses(hospitals: Hospitals, datum: Datum) -> Near:
    """The campuses are moved to the pings' datum, since converting every ping would take longer than reading it."""
    if datum == "wgs84":
        return hospitals.campuses.near
    shapes = shapely.transform(
        hospitals.campuses.shapes, lambda lon, lat: from_wgs84(lat, lon, datum)[::-1], interleaved=False
    )
    return Hospitals(
        msgspec.structs.replace(hospital, outline=shape.wkb)
        for hospital, shape in zip(hospitals, shapes, strict=True)
    ).campuses.near


class _Locator:
    """Turns pings into sightings as they are read."""

    def __init__(self, options: ReadOptions, hospitals: Hospitals, locate: Reduce) -> None:
        self._datum, self._hospitals, self._locate = options.source_datum, hospitals, locate
        self._fingerprints: list[NDArray[np.uint64]] = []
        self.near = near_campuses(hospitals, options.source_datum)

    def reduce(self, pings: pl.DataFrame) -> pl.DataFrame:
        self._fingerprints.append(_fingerprints(pings))
        return self._locate(pings)

    def finish(self, scanned: PartialScan) -> tuple[_Located, _TaskSummary]:
        hits = CampusHits.of(scanned.sample, self._datum, self._hospitals)
        summary = _TaskSummary(
            scanned.quarters, scanned.clock_changes, scanned.report, hits, scanned.pings.height
        )
        return _Located(scanned.pings, np.concatenate(self._fingerprints)), summary


def _split(time_s: pl.Expr, parts: int, found: _Located) -> dict[int, _Located]:
    """Sightings go to their device's part, and fingerprints to the part of their device and time."""
    kept = found.sightings.with_columns(time_s=time_s, part=shard_of(parts)).drop_nulls("time_s")
    prints = pl.DataFrame({"print": found.fingerprints, "part": (found.fingerprints >> _PLACE_BITS) % parts})
    sightings, by_part = (own.partition_by("part", as_dict=True, include_key=False) for own in (kept, prints))
    return {
        part: _Located(
            sightings.get((part,), SIGHTINGS.to_frame()),
            by_part.get((part,), prints[:0])["print"].to_numpy(),
            part,
        )
        for part in range(parts)
    }


def _gathered(received: list[_Located]) -> ShardSightings:
    return ShardSightings(received[0].shard, pl.concat([own.sightings for own in received], rechunk=False))


def _fingerprints(pings: pl.DataFrame) -> NDArray[np.uint64]:
    """A hash of the device and the time, whose low bits are a hash of the position."""
    who, when, lat, lon = (
        pings[name].hash(seed).to_numpy() for seed, name in enumerate(("uid", "time", "lat", "lon"))
    )
    return (who ^ when) << _PLACE_BITS | (lat ^ lon) >> 64 - _PLACE_BITS


def _tally(received: list[_Located]) -> list[int]:
    """Sightings that may be on a campus, exact duplicates, and conflicting positions."""
    touches = sum(int((own.sightings["confidence"] >= MAY_BE_INSIDE).sum()) for own in received)
    fingerprints = np.concatenate([np.empty(0, np.uint64), *(own.fingerprints for own in received)])
    fingerprints.sort()
    differences = fingerprints[1:] ^ fingerprints[:-1]
    repeats = differences[differences < 1 << _PLACE_BITS]
    conflicts = int(np.count_nonzero(repeats))
    return [touches, len(repeats) - conflicts, conflicts]

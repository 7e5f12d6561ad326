"""Read ping sources down to sightings, and refuse positions that evidently do not match the hospitals'."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.crowd.calendar import as_times
from carecast.crowd.feed import Feed
from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import DeviceHasher, sightings
from carecast.crowd.stays import TOUCH
from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.readers.datum import from_wgs84, to_wgs84
from carecast.readers.options import ReadOptions, Report
from carecast.readers.pings import PingScan, scan_pings
from carecast.readers.sources import Source

Progress = Callable[[float], object]

_PLACE_BITS = 12
_MANY_PINGS = 1000
_DATUMS: dict[Literal["wgs84", "gcj02", "bd09"], str] = {
    "wgs84": "WGS 84",
    "gcj02": "GCJ-02",
    "bd09": "BD-09",
}
_NO_HITS = (
    "Check that the pings and the hospitals are of the same city, that lat and lon are not swapped, "
    "and that both are in the same datum (--datum)."
)


@dataclass
class Sighted:
    sightings: pl.DataFrame
    feed: Feed
    report: Report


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
    fingerprints = []

    def reduce(pings: pl.DataFrame) -> pl.DataFrame:
        fingerprints.append(_fingerprints(pings))
        found = sightings(pings, hospitals, rules, hasher, paper=paper)
        return found.with_columns(time_s=as_times(found["time_s"].to_numpy(), "UTC")).rename(
            {"time_s": "time"}
        )

    scan = scan_pings(sources, options, hospitals.campuses.near, reduce=reduce, on_progress=on_progress)
    report = scan.report
    _check_positions(scan, options, hospitals, datum_before)
    _tally_repeats(np.concatenate(fingerprints), report)
    if covered := [
        h.name for h, area in zip(hospitals, hospitals.campuses.own_area_m2, strict=True) if not area
    ]:
        report.note(
            f"No count for {', '.join(covered[:5])}{' and others' * (len(covered) > 5)}: the campus lies wholly "
            "under another hospital's. Give it an outline of its own."
        )
    found = scan.pings.with_columns(pl.col("time").dt.epoch("s")).rename({"time": "time_s"})
    return Sighted(found, Feed(scan.feed, int(scan.first.timestamp()), int(scan.last.timestamp())), report)


def _fingerprints(pings: pl.DataFrame) -> NDArray[np.uint64]:
    """A hash of the device and the time, whose low bits are a hash of the position."""
    who, when, lat, lon = (
        pings[name].hash(seed).to_numpy() for seed, name in enumerate(("uid", "time", "lat", "lon"))
    )
    return (who ^ when) << _PLACE_BITS | (lat ^ lon) >> 64 - _PLACE_BITS


def _tally_repeats(fingerprints: NDArray[np.uint64], report: Report) -> None:
    fingerprints.sort()
    differences = fingerprints[1:] ^ fingerprints[:-1]
    repeats = differences[differences < 1 << _PLACE_BITS]
    conflicts = int(np.count_nonzero(repeats))
    report.reject("an exact duplicate of another ping near a hospital", len(repeats) - conflicts)
    report.reject(
        "a conflicting position for the same device and time (the more confident is used)", conflicts
    )


def _check_positions(
    scan: PingScan, options: ReadOptions, hospitals: Hospitals, datum_before: str | None
) -> None:
    """Try the usual mistakes on a sample. One that puts several times as many places on a campus is the cause."""
    lat, lon = scan.sample.unique().to_numpy().T

    def hits(position: tuple[np.ndarray, np.ndarray]) -> int:
        return int((hospitals.locate(*position) >= 0).sum())

    as_read = to_wgs84(lat, lon, options.datum)
    found, proven = hits(as_read), datum_before is not None
    if found > len(lat) / 5:
        return
    causes = {"lat and lon are swapped. Pass --column for each, the other way round": hits((lon, lat))}
    for datum, name in _DATUMS.items():
        if datum != options.datum:
            shifted = hits(to_wgs84(lat, lon, datum))
            if datum == datum_before and shifted > found:
                raise InputError(
                    f"Earlier pings were in the {name} datum, and these seem so too. Pass --datum {datum}."
                )
            causes[f"the pings are in the {name} datum. Pass --datum {datum}"] = shifted
        if datum != "wgs84":
            remedy = (
                f"the hospitals are in the {name} datum. Pass --hospitals-datum {datum} where they are read"
            )
            causes[remedy] = hits(from_wgs84(*as_read, datum))
    cause = max(causes, key=causes.__getitem__)
    if causes[cause] > 3 * found + 3 * np.sqrt(found) + 5 * (proven or len(lat) > 20):
        raise InputError(
            f"Of {len(lat):,} positions sampled, {found:,} are on a campus, but {causes[cause]:,} would be if {cause}."
        )
    if not (scan.pings["confidence"] >= TOUCH).any():
        pings = int(scan.feed["rows"].sum())
        if pings >= _MANY_PINGS and not proven:
            raise InputError(f"None of the {pings:,} pings is at a hospital. {_NO_HITS}")
        scan.report.note(f"No ping is at a hospital. {_NO_HITS}")

"""The roads and the timetable that a workspace's folder keeps, and the tables computed from them.

The street map and the timetable are kept whole, so the user's files are not needed again. A table's file is
named after everything that it was computed from, the hospitals included. So no table can be used with the
wrong ones, and a table that is missing is simply computed.
"""

import time
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime
from hashlib import blake2b
from os import PathLike
from pathlib import Path
from typing import Generic, NamedTuple, TypeVar

import msgspec
import numpy as np

from carecast.errors import CarecastWarning, InputError, Message, Private, WorkspaceError, some_of
from carecast.hospitals import Hospitals
from carecast.hospitals.sphere import distance_m
from carecast.ragged import Array
from carecast.travel.array_file import ArrayBundle, Arrays, ArrayWriter, open_arrays, writing_arrays
from carecast.travel.footpaths import FIRST_WALK_S, write_footpaths
from carecast.travel.planner import Travel, TravelSettings
from carecast.travel.profiles import ROAD_MODES
from carecast.travel.roads import Roads
from carecast.travel.snapping import SNAP_LIMIT_M
from carecast.travel.street_map import StreetMap
from carecast.travel.timetable import Timetable
from carecast.travel.transit import Transit

FOLDER = "travel"
_STREETS, _TIMETABLE = "streets.arrays", "timetable.arrays"
SOURCE_FILES = (f"{FOLDER}/{_STREETS}", f"{FOLDER}/{_TIMETABLE}")
"""What a backup needs. The tables follow from these and the hospitals."""
_METHOD = 1
"""Raise it when the same input would give other tables, and workspaces compute theirs again."""
_ELSEWHERE_M = 100_000
_ABANDONED_S = 3600
_EXPIRING_DAYS = 14

Content = TypeVar("Content", bound=ArrayBundle)


class _Source(NamedTuple, Generic[Content]):
    content: Content
    digest: Array


def open_travel(
    home: Path, hospitals: Hospitals, settings: TravelSettings | None = None, kept: Travel | None = None
) -> Travel:
    """From the workspace folder `home`. Computes and stores these hospitals' tables, unless that was done before.

    Keep the result for many requests. `kept` is returned unless something that it was made from has changed.
    """
    folder = home / FOLDER
    made_from = (list(hospitals), settings, _stamp(folder / _STREETS), _stamp(folder / _TIMETABLE))
    if kept is not None and kept.made_from == made_from:
        return kept
    streets, timetable = _opened(folder / _STREETS, StreetMap), _opened(folder / _TIMETABLE, Timetable)
    travel = _assemble(folder, hospitals, streets, timetable, settings)[0]
    travel.made_from = made_from
    return travel


def refresh_travel(home: Path, hospitals: Hospitals) -> None:
    """After the hospitals change: compute their routes now, not at the next request, and drop the old."""
    _store(home / FOLDER, hospitals, None, None)


def add_roads(home: Path, hospitals: Hospitals, path: str | PathLike[str]) -> list[str]:
    """Add or replace the road map. Returns sentences for the user. If it fails, the old map stays."""
    from carecast.travel.osm import read_roads

    streets, report = read_roads(path)
    _require_nearby(hospitals, streets.lat, streets.lon, path)
    travel = _store(home / FOLDER, hospitals, streets, None)
    length_km = streets.length_m.sum(dtype=float) / 1000
    notes = [f"Roads: {length_km:,.0f} km of streets and paths, with {len(streets.degree):,} junctions."]
    return [*notes, *off_the_roads(travel, range(len(travel.hospitals))), *report.notes]


def off_the_roads(travel: Travel, positions: Iterable[int]) -> list[str]:
    """Sentences on those of these hospitals that the road map does not reach."""
    missed: dict[tuple[str, ...], list[str]] = {}
    for position in filter(travel.hospitals.placed.__getitem__, positions):
        if modes := tuple(mode for mode, roads in travel.roads.items() if roads.entrances[position] is None):
            missed.setdefault(modes, []).append(travel.hospitals[position].name)
    return [
        Message(
            f"No connected street within {SNAP_LIMIT_M} m ({', '.join(modes)}), so times are straight-line estimates: ",
            Private(some_of(names, 5), "some hospitals"),
            ".",
        )
        for modes, names in missed.items()
    ]


def add_transit(home: Path, hospitals: Hospitals, path: str | PathLike[str], now: datetime) -> list[str]:
    """Add or replace the timetable. Returns sentences for the user. If it fails, the old timetable stays."""
    from carecast.travel.gtfs import read_gtfs

    timetable, report = read_gtfs(path)
    _require_nearby(hospitals, timetable.stop_lat, timetable.stop_lon, path)
    travel = _store(home / FOLDER, hospitals, None, timetable)
    notes = [
        f"Timetable: {len(timetable.stop_lat):,} stops and {len(timetable.trip_calls):,} trips, "
        f"from {timetable.first_day} to {timetable.last_day}."
    ]
    if travel.transit and (
        far := int(np.sum(travel.transit.links.last_walk_s.min(axis=0)[hospitals.placed] > FIRST_WALK_S))
    ):
        notes.append(f"Hospitals more than {FIRST_WALK_S // 60} minutes' walk from any stop: {far:,}.")
    return [*notes, *report.left_out(), *report.notes, *timetable_problems(travel, now)]


def timetable_problems(travel: Travel, now: datetime) -> list[str]:
    """What an operator should know of the timetable's dates."""
    if travel.transit is None:
        return []
    timetable = travel.transit.timetable
    today = now.astimezone(timetable.zone).date()
    remedy = "Load a newer one with: carecast travel timetable"
    if today > timetable.last_day:
        return [f"The timetable expired on {timetable.last_day} and is not used after that day. {remedy}"]
    if today < timetable.first_day:
        return [f"The timetable is not used until it starts, on {timetable.first_day}."]
    if (timetable.last_day - today).days < _EXPIRING_DAYS:
        return [f"The timetable ends on {timetable.last_day}. {remedy}"]
    return []


def _require_nearby(hospitals: Hospitals, lat: Array, lon: Array, path: str | PathLike[str]) -> None:
    """Another region's file must not replace a good one."""
    if not hospitals.placed.any():
        raise InputError("No hospital has a position to travel to. Give them lat and lon first.", source=path)
    north, east = hospitals.lat[hospitals.placed], hospitals.lon[hospitals.placed]
    nearest_m = distance_m(
        north, east, north.clip(lat.min(), lat.max()), east.clip(lon.min(), lon.max())
    ).min()
    if nearest_m > _ELSEWHERE_M:
        raise InputError(
            f"This covers an area {nearest_m / 1000:,.0f} km from the nearest hospital. Check that it is the "
            "right region, and that the hospitals' latitudes and longitudes are not swapped.",
            source=path,
        )


def _store(
    folder: Path, hospitals: Hospitals, streets: StreetMap | None, timetable: Timetable | None
) -> Travel:
    """The tables come first, so that replacing the source is the one step that switches readers over."""
    roads = _Source(streets, streets.digest()) if streets else _opened(folder / _STREETS, StreetMap)
    transit = _Source(timetable, timetable.digest()) if timetable else _opened(folder / _TIMETABLE, Timetable)
    travel, in_use = _assemble(folder, hospitals, roads, transit)
    for name, source, new in ((_STREETS, roads, streets), (_TIMETABLE, transit, timetable)):
        if source and new and not np.array_equal(source.digest, _digest_of(folder / name)):
            with writing_arrays(folder / name) as writer:
                writer.put(new.arrays() | {"digest": source.digest})
    for stale in set(folder.glob("*tables-*.arrays")) - in_use:
        # Windows will not remove a file that a server has open. The next change tries again.
        with suppress(PermissionError, FileNotFoundError):
            # A hidden one is still being written, unless its build was killed.
            if not stale.name.startswith(".") or time.time() - stale.stat().st_mtime > _ABANDONED_S:
                stale.unlink()
    return travel


def _stamp(path: Path) -> tuple[int, int] | None:
    with suppress(FileNotFoundError):
        found = path.stat()
        return found.st_ino, found.st_mtime_ns
    return None


def _digest_of(path: Path) -> Array:
    try:
        return open_arrays(path)["digest"]
    except (FileNotFoundError, WorkspaceError, KeyError):
        return np.zeros(0)


def _opened(path: Path, kind: type[Content]) -> _Source[Content] | None:
    """Patients still get an answer, labelled as an estimate, when a file is damaged."""
    try:
        arrays = open_arrays(path)
        return _Source(kind.of(arrays), arrays["digest"])
    except FileNotFoundError:
        return None
    except (WorkspaceError, KeyError):
        command = "roads" if kind is StreetMap else "timetable"
        warnings.warn(
            f"{FOLDER}/{path.name} is damaged, or another release wrote it, and is not used. "
            f"Load it again with: carecast travel {command}",
            CarecastWarning,
            stacklevel=2,
        )
        return None


def _assemble(
    folder: Path,
    hospitals: Hospitals,
    streets: _Source[StreetMap] | None,
    timetable: _Source[Timetable] | None,
    settings: TravelSettings | None = None,
) -> tuple[Travel, set[Path]]:
    sites = [(hospital.lat, hospital.lon, hospital.outline) for hospital in hospitals]
    inputs = blake2b(msgspec.msgpack.encode((_METHOD, sites)), digest_size=12)
    in_use: set[Path] = set()

    def tables(digest: Array, write: Callable[[ArrayWriter], None]) -> Arrays:
        inputs.update(digest.tobytes())
        path = folder / f"tables-{inputs.hexdigest()}.arrays"
        in_use.add(path)
        with suppress(FileNotFoundError, WorkspaceError):
            return open_arrays(path)
        with writing_arrays(path) as writer:
            write(writer)
        return open_arrays(path)

    roads, transit = {}, None
    if streets:
        routes = tables(streets.digest, lambda writer: _write_routes(streets.content, hospitals, writer))
        roads = {name: Roads(streets.content, routes, mode) for mode, name in enumerate(ROAD_MODES)}
    if timetable:
        content, on_foot = timetable.content, roads.get("walk")
        walks = tables(timetable.digest, lambda writer: write_footpaths(content, on_foot, hospitals, writer))
        transit = Transit(content, walks, on_foot)
    return Travel(hospitals, roads, transit, settings), in_use


def _write_routes(streets: StreetMap, hospitals: Hospitals, writer: ArrayWriter) -> None:
    from carecast.travel.road_tables import write_road_tables  # Loads Numba.

    write_road_tables(streets, hospitals, writer)

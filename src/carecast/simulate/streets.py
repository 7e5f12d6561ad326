"""Made-up streets and bus lines round a city's hospitals, in the formats that a user would bring."""

import itertools
import zipfile
from collections.abc import Sequence
from datetime import date
from pathlib import Path

import numpy as np
import osmium
import polars as pl
import shapely

from carecast.files import replacing
from carecast.hospitals import Hospitals
from carecast.hospitals.sphere import METRES_PER_DEGREE, distance_m
from carecast.simulate.town import TIMEZONE

_BLOCK_M, _MARGIN_M, _MOST_BLOCKS = 260.0, 1600.0, 48
_AVENUE_EVERY = 4
_MOST_LINES_EACH_WAY = 4
_BUS_KMH, _DWELL_S = 24.0, 20
_TREES = "Alder Ash Beech Birch Cedar Cherry Chestnut Elm Fir Hazel Holly Juniper Larch Laurel Lime Maple Oak"
_TRADES = (
    "Baker Brewer Carter Cooper Draper Dyer Farrier Glover Mason Miller Potter Saddler Smith Tanner Weaver"
)
_QUARTERS = (
    "Fernhill",
    "Millbrook",
    "Stonefield",
    "Oldmarket",
    "Town Centre",
    "Fairmead",
    "Highbury",
    "Kingsmoor",
    "Ashgrove",
)


def write_streets(
    folder: Path,
    hospitals: Hospitals,
    first_day: date,
    last_day: date,
    rng: np.random.Generator,
    timezone: str = TIMEZONE,
) -> tuple[Path, Path]:
    """Write an OpenStreetMap extract and a GTFS feed whose buses run on those days in `timezone`."""
    grid = _Grid(hospitals, rng)
    roads, buses = Path(folder) / "roads.osm.pbf", Path(folder) / "gtfs.zip"
    with replacing(roads) as scratch, osmium.SimpleWriter(scratch) as writer:
        _write_map(writer, grid, hospitals)
    with replacing(buses) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, rows in _feed(grid, first_day, last_day, timezone, rng).items():
            # With no date of its own, an entry is the same whenever it is written.
            archive.writestr(
                zipfile.ZipInfo(f"{name}.txt"), pl.DataFrame(rows).write_csv(), zipfile.ZIP_DEFLATED
            )
    return roads, buses


class _Grid:
    """Junctions in rows and columns, gently bent. Street `(0, n)` is row `n`, and `(1, n)` is column `n`."""

    def __init__(self, hospitals: Hospitals, rng: np.random.Generator) -> None:
        axes = []
        for degrees, scale in (
            (hospitals.lat, 1.0),
            (hospitals.lon, np.cos(np.radians(hospitals.lat.mean()))),
        ):
            metres = METRES_PER_DEGREE * scale
            low, high = degrees.min() - _MARGIN_M / metres, degrees.max() + _MARGIN_M / metres
            avenues = round(min((high - low) * metres / _BLOCK_M, _MOST_BLOCKS) / _AVENUE_EVERY)
            axes.append(np.linspace(low, high, avenues * _AVENUE_EVERY + 1, retstep=True))
        (lat, lat_step), (lon, lon_step) = axes
        row, column = np.indices((len(lat), len(lon)))

        def bend(across: np.ndarray) -> np.ndarray:
            return 0.5 * np.sin(across / 4.5 + rng.uniform(0, 6)) + rng.uniform(-0.07, 0.07, across.shape)

        self.lat = (lat[row] + lat_step * bend(column)).ravel().clip(-90, 90)
        self.lon = (lon[column] + lon_step * bend(row)).ravel().clip(-180, 180)
        self.junctions: np.ndarray = np.arange(row.size).reshape(row.shape)
        self.doors = [int(distance_m(*each.point, self.lat, self.lon).argmin()) for each in hospitals]

    def street(self, axis: int, number: int) -> np.ndarray:
        return self.junctions[:, number] if axis else self.junctions[number]

    def name(self, axis: int, number: int) -> str:
        words = (_TREES, _TRADES)[axis].split()
        lap, word = divmod(number, len(words))
        side = ("", "Upper ", "New ", "Far ")[lap]
        return f"{side}{words[word]} {'Street' if number % _AVENUE_EVERY else 'Avenue'}"

    def tags(self, axis: int, number: int) -> dict[str, str]:
        if number in (0, self.junctions.shape[axis] - 1):
            return {"highway": "primary", "maxspeed": "70", "name": "Ring Road"}
        if number % _AVENUE_EVERY == 0:
            return {"highway": "secondary", "maxspeed": "50", "name": self.name(axis, number)}
        oneway = ("yes", "no", "-1")[number % _AVENUE_EVERY - 1]
        return {"highway": "residential", "oneway": oneway, "name": self.name(axis, number)}


def _write_map(writer: osmium.SimpleWriter, grid: _Grid, hospitals: Hospitals) -> None:
    ids = itertools.count(1)

    def add_node(lat: float, lon: float, **tags: str) -> int:
        number = next(ids)
        writer.add_node(osmium.osm.mutable.Node(id=number, location=(lon, lat), tags=tags))
        return number

    signals = set(grid.junctions[::_AVENUE_EVERY, ::_AVENUE_EVERY].ravel().tolist())
    nodes = np.array(
        [
            add_node(lat, lon, **({"highway": "traffic_signals"} if junction in signals else {}))
            for junction, (lat, lon) in enumerate(zip(grid.lat.tolist(), grid.lon.tolist(), strict=True))
        ]
    )
    ways: list[tuple[Sequence[int], dict[str, str]]] = [
        (
            [int(nodes[door]), add_node(*hospital.point)],
            {"highway": "service", "name": "Hospital Drive"},
        )
        for hospital, door in zip(hospitals, grid.doors, strict=True)
    ]
    rows, columns = (np.array([1, 3, 5]) * size // 6 for size in grid.junctions.shape)
    for name, junction in zip(_QUARTERS, grid.junctions[np.ix_(rows, columns)].ravel(), strict=True):
        add_node(grid.lat[junction], grid.lon[junction], place="suburb", name=f"{name} (simulated)")

    # Side streets stop at a campus, except at the junction that its drive leaves from.
    campuses = shapely.STRtree(shapely.from_wkb([hospital.outline for hospital in hospitals]))
    for axis, count in enumerate(grid.junctions.shape):
        for number in range(count):
            street, tags = grid.street(axis, number), grid.tags(axis, number)
            blocks = np.column_stack((street[:-1], street[1:]))
            crossing = np.unique(
                campuses.query(shapely.linestrings(grid.lon[blocks], grid.lat[blocks]), "intersects")[0]
            )
            cuts = [
                block + 1
                for block in crossing
                if "oneway" in tags and not set(blocks[block]) & set(grid.doors)
            ]
            ways += [(nodes[piece].tolist(), tags) for piece in np.split(street, cuts) if len(piece) > 1]
    for number, (way, tags) in enumerate(ways, start=1):
        writer.add_way(osmium.osm.mutable.Way(id=number, nodes=way, tags=tags))


def _feed(
    grid: _Grid, first_day: date, last_day: date, timezone: str, rng: np.random.Generator
) -> dict[str, list[dict[str, object]]]:
    """Lines along the avenues that pass the most hospitals, with a stop at every other junction."""
    lines = []
    for axis, doors in enumerate(np.unravel_index(grid.doors, grid.junctions.shape)):
        avenues, served = np.unique(
            np.rint(doors / _AVENUE_EVERY).astype(int) * _AVENUE_EVERY, return_counts=True
        )
        lines += [
            (axis, int(avenue))
            for avenue in avenues[np.argsort(-served, kind="stable")][:_MOST_LINES_EACH_WAY]
        ]

    feed: dict[str, list[dict[str, object]]] = {
        name: [] for name in ("routes", "trips", "stop_times", "frequencies", "shapes")
    }
    names: dict[int, str] = {}
    for line, (axis, avenue) in enumerate(lines, start=1):
        feed["routes"].append({"route_id": line, "route_short_name": line, "route_type": 3})
        street = grid.street(axis, avenue).tolist()
        for cross in range(0, len(street), 2):
            names.setdefault(street[cross], f"{grid.name(axis, avenue)} at {grid.name(1 - axis, cross)}")
        for trip, path in ((f"{line}-out", street), (f"{line}-back", street[::-1])):
            feed["trips"].append(
                {
                    "route_id": line,
                    "service_id": "daily",
                    "trip_id": trip,
                    "shape_id": trip,
                    "trip_headsign": names[path[-1]],
                }
            )
            lat, lon = grid.lat[path].round(7), grid.lon[path].round(7)
            driven_s = (
                np.append(0, distance_m(lat[:-1], lon[:-1], lat[1:], lon[1:]).cumsum()) * 3.6 / _BUS_KMH
            )
            for order, junction in enumerate(path):
                feed["shapes"].append(
                    {
                        "shape_id": trip,
                        "shape_pt_lat": lat[order],
                        "shape_pt_lon": lon[order],
                        "shape_pt_sequence": order,
                    }
                )
                if order % 2 == 0:
                    time = _clock(driven_s[order] + _DWELL_S * order / 2)
                    feed["stop_times"].append(
                        {
                            "trip_id": trip,
                            "arrival_time": time,
                            "departure_time": time,
                            "stop_id": junction,
                            "stop_sequence": order,
                        }
                    )
            offset_s = int(rng.integers(10)) * 60
            for start_h, end_h, every_min in ((5, 21, 10), (21, 29, 30)):
                feed["frequencies"].append(
                    {
                        "trip_id": trip,
                        "start_time": _clock(start_h * 3600 + offset_s),
                        "end_time": _clock(end_h * 3600 + offset_s),
                        "headway_secs": every_min * 60,
                        "exact_times": 1,
                    }
                )
    weekdays = dict.fromkeys(
        ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"), 1
    )
    return feed | {
        "agency": [
            {
                "agency_name": "Simulated buses",
                "agency_url": "https://example.org",
                "agency_timezone": timezone,
            }
        ],
        "calendar": [
            {
                "service_id": "daily",
                **weekdays,
                "start_date": f"{first_day:%Y%m%d}",
                "end_date": f"{last_day:%Y%m%d}",
            }
        ],
        "stops": [
            {
                "stop_id": stop,
                "stop_name": name,
                "stop_lat": round(grid.lat[stop], 7),
                "stop_lon": round(grid.lon[stop], 7),
            }
            for stop, name in names.items()
        ],
    }


def _clock(seconds: float) -> str:
    minutes, second = divmod(round(seconds), 60)
    return f"{minutes // 60:02}:{minutes % 60:02}:{second:02}"

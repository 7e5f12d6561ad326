"""Small maps and feeds, written as files. Positions are (east, north) in metres from one corner."""

import math
import tempfile
import zipfile
from datetime import datetime
from pathlib import Path
from xml.sax.saxutils import quoteattr

import numpy as np

from benchmarks.travel import build, hospitals_at

NOON = datetime.fromisoformat("2025-06-03T12:00+02:00")
STREET = {"highway": "residential"}
WEEK = "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n"
CALLS = "trip_id,arrival_time,departure_time,stop_id,stop_sequence,pickup_type,drop_off_type\n"


def at(east, north):
    return 48 + north / 111_195.08, 11 + east / (111_195.08 * math.cos(math.radians(48)))


def write_map(path, ways, nodes=None, restrictions=(), missing=()):
    """`ways` are (points, tags), with ids from 1. A restriction is (kind, from, via point or ways, to)."""
    nodes = nodes or {}
    ids = {}
    for point in [point for points, _ in ways for point in points] + list(nodes):
        ids.setdefault(point, len(ids) + 1)

    def tagged(tags):
        return "".join(f"<tag k={quoteattr(key)} v={quoteattr(value)}/>" for key, value in tags.items())

    parts = [
        '<node id="{}" lat="{:.7f}" lon="{:.7f}">{}</node>'.format(
            number, *at(*point), tagged(nodes.get(point, {}))
        )
        for point, number in ids.items()
        if point not in missing
    ]
    for number, (points, tags) in enumerate(ways, start=1):
        refs = "".join(f'<nd ref="{ids[point]}"/>' for point in points)
        parts.append(f'<way id="{number}">{refs}{tagged(tags)}</way>')
    for number, (kind, start, via, end) in enumerate(restrictions, start=1):
        vias = [("node", ids[via], "via")] if isinstance(via, tuple) else [("way", way, "via") for way in via]
        members = "".join(
            '<member type="{}" ref="{}" role="{}"/>'.format(*member)
            for member in [("way", start, "from"), *vias, ("way", end, "to")]
        )
        parts.append(
            f'<relation id="{number}">{members}{tagged({"type": "restriction", "restriction": kind})}</relation>'
        )
    path.write_text(f'<osm version="0.6">{"".join(parts)}</osm>', "utf-8")
    return path


def feed_tables(stops, trips, **tables):
    """`trips` maps an id to calls: "A 12:00", with a pickup and a drop-off type after that if wanted."""
    calls = []
    for trip, text in trips.items():
        for order, call in enumerate(text.split(", ")):
            stop, time, pickup, drop_off = (*call.split(), "", "", "")[:4]
            time = time and f"{time}:00"
            calls.append(f"{trip},{time},{time},{stop},{order},{pickup},{drop_off}\n")
    return {
        "agency": "agency_name,agency_timezone\nBuses,Europe/Berlin\n",
        "routes": "route_id,route_short_name,route_type\nr,7,3\n",
        "calendar": WEEK + "daily,1,1,1,1,1,1,1,20250101,20251231\n",
        "stops": "stop_id,stop_name,stop_lat,stop_lon,parent_station\n"
        + "".join(
            "{0},{0},{1:.7f},{2:.7f},{3}\n".format(stop, *at(*place[:2]), "".join(place[2:]))
            for stop, place in stops.items()
        ),
        "trips": "route_id,service_id,trip_id,trip_headsign\n"
        + "".join(f"r,daily,{trip},{trip}\n" for trip in trips),
        "stop_times": CALLS + "".join(calls),
    } | tables


def write_feed(path, tables, folder=""):
    with zipfile.ZipFile(path, "w") as archive:
        for name, text in tables.items():
            if text is not None:
                archive.writestr(f"{folder}{name}.txt", text)
    return path


def travel_on(folder, hospitals, ways=None, tables=None, **extras):
    folder = Path(tempfile.mkdtemp(dir=folder))
    extract = ways and write_map(folder / "map.osm", ways, **extras)
    feed = tables and write_feed(folder / "feed.zip", tables)
    return build(
        folder / "city", hospitals_at(at(*point) for point in hospitals), extract, feed, "Europe/Berlin"
    )


def random_town(rng, side=6):
    """Blocks of 150 m, some missing, some one-way, some with a bend."""
    ways = []
    for x, y in np.ndindex(side, side):
        for to in ((x + 1, y), (x, y + 1)):
            if max(to) < side and rng.random() < 0.9:
                start, end = (150 * x, 150 * y), (150 * to[0], 150 * to[1])
                bend = tuple((np.add(start, end) / 2 + rng.uniform(-30, 30, 2)).tolist())
                tags = {
                    "highway": rng.choice(["residential", "primary"]),
                    "oneway": rng.choice(["no", "no", "yes", "-1"]),
                }
                ways.append(([start, bend, end], {key: str(value) for key, value in tags.items()}))
    return ways

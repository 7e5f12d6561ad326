"""Public transport by brute force, sharing neither the feed's reader nor any search with the product.

It takes from the product the walking network, where points stand on it, and the walk on to a hospital.
It knows the parts of GTFS that the Las Palmas feed uses.
"""

import csv
import heapq
import io
import math
import zipfile
from collections import defaultdict
from datetime import datetime, time, timedelta

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import dijkstra

from carecast.travel.footpaths import CHANGE_WALK_S, FIRST_WALK_S, MARGIN_S
from carecast.travel.rides import HORIZON_S


class Streets:
    """Walking times by SciPy's Dijkstra."""

    def __init__(self, roads):
        self._roads, graph = roads, roads.graph
        quickest = {}
        for arc in np.flatnonzero(np.isfinite(graph.arc_s)).tolist():
            pair = (graph.state_after[arc ^ 1], graph.state_after[arc])
            quickest[pair] = min(quickest.get(pair, np.inf), float(graph.arc_s[arc]))
        nodes = len(graph.first_link) - 1
        self._matrix = csr_array((list(quickest.values()), tuple(np.array(list(quickest)).T)), (nodes, nodes))

    def seconds(self, start, ends, limit_s=np.inf):
        graph = self._roads.graph
        onward = dijkstra(self._matrix, indices=graph.state_after[start.arcs], limit=limit_s)
        at_node = (onward + ((1 - start.shares) * graph.arc_s[start.arcs])[:, None]).min(axis=0)
        owner = np.repeat(range(len(ends)), [len(end.arcs) for end in ends])
        arcs, shares = (
            np.concatenate([end.arcs for end in ends]),
            np.concatenate([end.shares for end in ends]),
        )
        along = at_node[graph.state_after[arcs ^ 1]] + shares * graph.arc_s[arcs]
        for arc, share in zip(start.arcs, start.shares, strict=True):
            ahead = (arcs == arc) & (shares >= share)
            along[ahead] = np.minimum(along[ahead], (shares[ahead] - share) * graph.arc_s[arc])
        best = np.full(len(ends), np.inf)
        np.minimum.at(best, owner, along)
        return best + start.gap_s + np.array([end.gap_s for end in ends])


class BruteForce:
    def __init__(self, travel, feed):
        with zipfile.ZipFile(feed) as archive:
            tables = {
                name.removesuffix(".txt"): list(
                    csv.DictReader(io.StringIO(archive.read(name).decode("utf-8-sig")))
                )
                for name in archive.namelist()
            }
        self._travel, self._tables, self._roads = travel, tables, travel.roads["walk"]
        self._zone = travel.transit.timetable.zone
        self._streets = Streets(self._roads)
        self._calls = defaultdict(list)
        for row in sorted(tables["stop_times"], key=lambda row: int(row["stop_sequence"])):
            times = (_seconds(row["arrival_time"]), _seconds(row["departure_time"]))
            self._calls[row["trip_id"]].append((row["stop_id"], *times))
        self._departures = defaultdict(list)
        for trip in tables["trips"]:
            for index, (stop, _, leaves) in enumerate(self._calls[trip["trip_id"]]):
                self._departures[stop, trip["service_id"]].append((leaves, trip["trip_id"], index))
        where = {row["stop_id"]: (float(row["stop_lat"]), float(row["stop_lon"])) for row in tables["stops"]}
        self._spots = {stop: self._roads.spot(*where[stop]) for stop, _ in self._departures}
        assert all(self._spots.values()), "the reference needs every stop to be on the streets"
        self._changes = {stop: self._walks(spot, CHANGE_WALK_S) for stop, spot in self._spots.items()}
        self._last_s = {stop: np.ceil(self._roads.reach(spot).seconds) for stop, spot in self._spots.items()}

    def _walks(self, spot, limit_s):
        seconds = self._streets.seconds(spot, list(self._spots.values()), limit_s)
        return {
            stop: math.ceil(walk) for stop, walk in zip(self._spots, seconds, strict=True) if walk <= limit_s
        }

    def _services(self, day):
        stamp, weekday = f"{day:%Y%m%d}", f"{day:%A}".lower()
        running = {
            row["service_id"]
            for row in self._tables["calendar"]
            if row[weekday] == "1" and row["start_date"] <= stamp <= row["end_date"]
        }
        for row in self._tables["calendar_dates"]:
            if row["date"] == stamp:
                (running.add if row["exception_type"] == "1" else running.discard)(row["service_id"])
        return running

    def seconds(self, lat, lon, depart):
        """To each hospital: Dijkstra's search over stops, boarding everything that leaves each one."""
        best = self._travel.times(lat, lon, "walk", depart).travel_min * 60
        days = []
        for offset in (-1, 0, 1):
            day = depart.astimezone(self._zone).date() + timedelta(offset)
            base = datetime.combine(day, time(12), self._zone).timestamp() - 12 * 3600 - depart.timestamp()
            days += [(base, service) for service in self._services(day)]
        limit = min(best.max(), HORIZON_S)
        heap = [
            (walk, True, stop) for stop, walk in self._walks(self._roads.spot(lat, lon), FIRST_WALK_S).items()
        ]
        heapq.heapify(heap)
        settled, boarded_at, alighted = set(), {}, {}
        while heap:
            now, boarding, stop = heapq.heappop(heap)
            if (boarding, stop) in settled or now > limit:
                continue
            settled.add((boarding, stop))
            if not boarding:
                best = np.minimum(best, now + self._last_s[stop])
                for to, walk in (self._changes[stop] | {stop: 0}).items():
                    if (True, to) not in settled:
                        heapq.heappush(heap, (now + walk + MARGIN_S, True, to))
                continue
            for base, service in days:
                for leaves, trip, index in self._departures.get((stop, service), ()):
                    if now <= base + leaves <= limit:
                        done = boarded_at.get((trip, base), len(self._calls[trip]))
                        boarded_at[trip, base] = min(done, index)
                        for to, arrives, _ in self._calls[trip][index + 1 : done + 1]:
                            if base + arrives < alighted.get(to, math.inf):
                                alighted[to] = base + arrives
                                heapq.heappush(heap, (base + arrives, False, to))
        return best


def _seconds(clock):
    hours, minutes, seconds = map(int, clock.split(":"))
    return hours * 3600 + minutes * 60 + seconds

"""The walks that join a timetable together: from stop to stop, and from each stop to each hospital."""

from dataclasses import dataclass

import numpy as np

from carecast.errors import InputError
from carecast.hospitals import Hospitals
from carecast.hospitals.sphere import distance_m
from carecast.ragged import Array, firsts, grouped
from carecast.travel.array_file import ArrayBundle, ArrayWriter
from carecast.travel.estimates import DETOUR, estimated_s
from carecast.travel.roads import Roads, Spots
from carecast.travel.timetable import FORBIDDEN, Timetable
from carecast.travel.walks import walks_to_stops

FIRST_WALK_S = 30 * 60
CHANGE_WALK_S = 10 * 60
MARGIN_S = 60
"""Allowed on top of the walk for every change, unless the agency gives its own time."""
NEVER = 1 << 24
"""Seconds, later than any trip."""
MOST_STOPS_BY_HOSPITALS = 50_000_000
_STATION_S = 120
"""For stairs and corridors between the platforms of a station."""


@dataclass(eq=False)
class Footpaths(ArrayBundle):
    first_change: Array
    """For each stop. Staying at the stop is one of its changes."""
    change_to: Array
    change_s: Array
    change_m: Array
    last_walk_s: Array
    """Stop by hospital."""
    last_walk_m: Array


def write_footpaths(
    timetable: Timetable, roads: Roads | None, hospitals: Hospitals, writer: ArrayWriter
) -> None:
    lat, lon = timetable.stop_lat, timetable.stop_lon
    if len(lat) * len(hospitals) > MOST_STOPS_BY_HOSPITALS:
        raise InputError(
            f"Stops times hospitals is limited to {MOST_STOPS_BY_HOSPITALS:,}. Use a smaller timetable."
        )
    spots = [roads.spot(*position) if roads else None for position in zip(lat, lon, strict=True)]
    stops = Spots.gather(spots)
    first_rule, rules = grouped(timetable.rule_from, len(lat))
    first_platform, platforms = grouped(timetable.stop_station + 1, 1)
    changes = []
    last_s, last_m = (np.empty((len(lat), len(hospitals)), kind) for kind in (np.int32, np.float32))
    for stop, spot in enumerate(spots):
        walks = walks_to_stops(timetable, stops, roads, lat[stop], lon[stop], spot, CHANGE_WALK_S)
        options = {
            to: (seconds + MARGIN_S, metres)
            for to, seconds, metres in zip(*(a.tolist() for a in walks), strict=True)
        }
        options[stop] = (MARGIN_S, 0.0)
        if station := timetable.stop_station[stop] + 1:
            for to in platforms[first_platform[station] : first_platform[station + 1]].tolist():
                metres = distance_m(lat[stop], lon[stop], lat[to], lon[to])
                inside = (int(estimated_s(metres, "walk")) + _STATION_S + MARGIN_S, metres.item())
                options[to] = min(options.get(to, inside), inside)
        for rule in rules[first_rule[stop] : first_rule[stop + 1]]:
            to = int(timetable.rule_to[rule])
            straight = distance_m(lat[stop], lon[stop], lat[to], lon[to]).item()
            options[to] = (int(timetable.rule_s[rule]), options.get(to, (0, straight))[1])
        changes.append(
            np.reshape([(to, *cost) for to, cost in options.items() if cost[0] != FORBIDDEN], (-1, 3))
        )

        straight_m = distance_m(lat[stop], lon[stop], hospitals.lat, hospitals.lon)
        seconds, last_m[stop] = estimated_s(straight_m, "walk"), straight_m * DETOUR
        if roads:
            # Beside real streets, only a short walk is guessed at: a long one might cross the sea.
            seconds[seconds > FIRST_WALK_S] = np.inf
            if spot:
                reach, mapped = roads.reach(spot), np.isfinite(roads.entrances.gap_m)
                seconds[mapped], last_m[stop, mapped] = reach.seconds[mapped], reach.metres[mapped]
        last_s[stop] = np.ceil(np.fmin(seconds, NEVER))

    to, change_s, change_m = np.concatenate(changes).T
    first = firsts(np.array([len(each) for each in changes]))
    footpaths = Footpaths(first, to.astype(np.int64), change_s.astype(np.int64), change_m, last_s, last_m)
    writer.put(footpaths.arrays() | stops.arrays("stop."))

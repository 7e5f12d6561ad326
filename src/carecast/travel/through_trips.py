"""Staying aboard while a vehicle ends one trip and starts the next.

Each such chain becomes one more trip, which is boarded where the first calls and left where the last does.
The search then needs no rule for it.
"""

from dataclasses import fields, replace
from itertools import pairwise

import numpy as np

from carecast.hospitals.sphere import distance_m
from carecast.ragged import Array
from carecast.travel.timetable import Timetable

_MOST_TRIPS = 4
"""In one chain."""
_SAME_TERMINUS_M = 200


def block_links(timetable: Timetable, block: Array, within_s: int) -> set[tuple[int, int]]:
    """Pairs of one block's trips, where the second leaves the first's terminus too soon to get off and on.

    `block` is for each trip, and -1 for none.
    """
    first_stop = timetable.call_stop[timetable.trip_first_call]
    last_stop = timetable.call_stop[timetable.trip_first_call + timetable.trip_calls - 1]
    start_key = block.astype(np.int64) << 32 | timetable.trip_start_s
    end_key = block.astype(np.int64) << 32 | timetable.trip_end_s
    order = np.argsort(start_key, kind="stable")
    low, high = (start_key[order].searchsorted(end_key + wait_s) for wait_s in (0, within_s))
    lat, lon = timetable.stop_lat, timetable.stop_lon
    return {
        (trip, onward)
        for trip in np.flatnonzero((block >= 0) & (high > low)).tolist()
        for onward in order[low[trip] : high[trip]].tolist()
        for end, start in [(last_stop[trip], first_stop[onward])]
        if onward != trip and distance_m(lat[end], lon[end], lat[start], lon[start]) <= _SAME_TERMINUS_M
    }


def with_through_trips(timetable: Timetable, links: set[tuple[int, int]], most_calls: int) -> Timetable:
    """`links` are pairs of trips that run once a day. Longer chains are added only while they fit `most_calls`."""
    onward: dict[int, list[int]] = {}
    for trip, following in sorted(links):
        onward.setdefault(trip, []).append(following)
    chains: list[tuple[int, ...]] = []
    longest: list[tuple[int, ...]] = [(trip,) for trip in onward]
    room = most_calls - len(timetable.call_stop)
    sizes = timetable.trip_calls.tolist()
    for _ in range(_MOST_TRIPS - 1):
        if sum(len(onward.get(chain[-1], ())) for chain in longest) * 4 > room:
            break
        longest = [(*chain, trip) for chain in longest for trip in onward.get(chain[-1], ())]
        room -= sum(sizes[trip] for chain in longest for trip in chain)
        if room >= 0:
            chains += longest
    if not chains:
        return timetable

    calls, boards, alights, counts = [], [], [], []
    for chain in chains:
        own = [timetable.trip_first_call[trip] + np.arange(sizes[trip]) for trip in chain]
        # The stop where two trips meet is called at once.
        own[1:] = [
            after[int(timetable.call_stop[before[-1]] == timetable.call_stop[after[0]]) :]
            for before, after in pairwise(own)
        ]
        place = np.arange(len(own)).repeat([len(each) for each in own])
        calls.append(np.concatenate(own))
        boards.append(place == 0)
        boards[-1][len(own[0]) - 1] = False  # Whoever boards there takes the next trip, under its own name.
        alights.append(place == len(own) - 1)
        counts.append(len(place))
    rows, first, last = np.concatenate(calls), [chain[0] for chain in chains], [chain[-1] for chain in chains]
    added = {
        field.name: getattr(timetable, field.name)[rows if field.name.startswith("call_") else first]
        for field in fields(timetable)
        if field.name.startswith(("call_", "trip_"))
    }
    lat, lon = timetable.stop_lat[added["call_stop"]], timetable.stop_lon[added["call_stop"]]
    added["call_m"] = distance_m(np.roll(lat, 1), np.roll(lon, 1), lat, lon).cumsum()
    added["call_boards"] &= np.concatenate(boards)
    added["call_alights"] &= np.concatenate(alights)
    added["trip_calls"] = np.array(counts)
    added["trip_first_call"] = len(timetable.call_stop) + np.cumsum(counts) - counts
    added["trip_end_s"] = timetable.trip_end_s[last]
    added |= _shared_days(
        timetable, [frozenset(timetable.trip_service[list(chain)].tolist()) for chain in chains]
    )
    old = timetable.arrays()
    return replace(
        timetable,
        **{name: np.concatenate((old[name], new.astype(old[name].dtype))) for name, new in added.items()},
    )


def _shared_days(timetable: Timetable, services: list[frozenset[int]]) -> dict[str, Array]:
    """A new service for each distinct set of them, which runs on the days when all of that set do."""
    number = {each: len(timetable.service_days) + row for row, each in enumerate(dict.fromkeys(services))}
    sets = [sorted(each) for each in number]
    running = {day: timetable.running(day) for day in np.unique(timetable.exception_day).tolist()}
    exceptions = [
        (day, new, running[day][each].all())
        for each, new in zip(sets, number.values(), strict=True)
        for day in np.unique(timetable.exception_day[np.isin(timetable.exception_service, each)]).tolist()
    ]
    day, service, runs = np.array(exceptions, np.int64).reshape(-1, 3).T
    starts, ends = timetable.service_days.T
    return {
        "trip_service": np.array([number[each] for each in services]),
        "service_weekdays": np.array([timetable.service_weekdays[each].all(axis=0) for each in sets]),
        "service_days": np.array([(starts[each].max(), ends[each].min()) for each in sets]),
        "exception_day": day,
        "exception_service": service,
        "exception_runs": runs,
    }

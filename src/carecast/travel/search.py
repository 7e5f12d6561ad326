"""The search outwards from one hospital, against the direction of travel."""

import numpy as np

from carecast.compiling import kernel
from carecast.ragged import Array

UNREACHED = np.iinfo(np.int32).max


@kernel()
def settle(
    first: Array,
    links: Array,
    spent: Array,
    slots: Array,
    seeds: Array,
    cost: Array,
    totals: Array,
    choice: Array,
    ring: Array,
    queue: Array,
) -> None:
    """Dijkstra's search with a ring of buckets for a queue (Dial, 1969), as costs are small whole numbers.

    The links into state `s` are `first[s]:first[s + 1]`. Each has a row in `links` (the state it leaves, its
    cost), a row in `spent` (seconds, metres), and its place among its state's links in `slots`. `cost`,
    `totals` and `choice` come filled in for `seeds`, and end filled in for every state that can reach one.

    `ring` is all -1, and its length a power of two above every cost given. Bucket `c % len(ring)` heads a
    list, in `queue` (state, next entry), of the states that were offered the cost `c`.
    """
    mask = len(ring) - 1
    entries = 0
    for state in seeds:
        bucket = cost[state] & mask
        queue[entries, 0] = state
        queue[entries, 1] = ring[bucket]
        ring[bucket] = entries
        entries += 1
    taken = 0
    now = 0
    while taken < entries:
        entry = ring[now & mask]
        if entry < 0:
            now += 1
            continue
        ring[now & mask] = queue[entry, 1]
        taken += 1
        state = queue[entry, 0]
        if cost[state] != now:
            continue
        for link in range(first[state], first[state + 1]):
            before = links[link, 0]
            offer = now + links[link, 1]
            if offer < cost[before]:
                cost[before] = offer
                totals[before, 0] = totals[state, 0] + spent[link, 0]
                totals[before, 1] = totals[state, 1] + spent[link, 1]
                choice[before] = slots[link]
                queue[entries, 0] = before
                queue[entries, 1] = ring[offer & mask]
                ring[offer & mask] = entries
                entries += 1

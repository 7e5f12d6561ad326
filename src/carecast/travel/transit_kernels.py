"""The inner loops of a public transport search. Importing this loads Numba, which other modes do without."""

from carecast.compiling import kernel
from carecast.ragged import Array

JOURNEY, BOARD, ALIGHT, CHANGE = range(4)
"""A round's columns, by stop: the ride that brought it there, and the change that then let it board there."""


@kernel()
def spread(
    first_link: Array,
    link_to: Array,
    link_arc: Array,
    arc_s: Array,
    length_m: Array,
    left_s: Array,
    metres: Array,
    came_by: Array,
    queued: Array,
    ring: Array,
    tail: int,
) -> None:
    """Improve nodes from `ring[:tail]` outwards until none can be (Bellman and Ford).

    `ring` is a queue, with room for every node and one more. A node with more time left than the next in line
    goes in front (Bertsekas, 1993), so that few are visited twice.
    """
    head, last = 0, len(ring) - 1
    for place in range(tail):
        queued[ring[place]] = True
    while head != tail:
        node = ring[head]
        head = head + 1 if head < last else 0
        queued[node] = False
        here_s = left_s[node]
        for link in range(first_link[node], first_link[node + 1]):
            to, arc = link_to[link], link_arc[link]
            offer_s = here_s - arc_s[arc]
            if offer_s > left_s[to]:
                left_s[to], metres[to], came_by[to] = offer_s, metres[node] + length_m[arc >> 1], arc
                if queued[to]:
                    continue
                queued[to] = True
                if head != tail and offer_s > left_s[ring[head]]:
                    head = head - 1 if head else last
                    ring[head] = to
                else:
                    ring[tail] = to
                    tail = tail + 1 if tail < last else 0


@kernel()
def ride(
    first_call: Array,
    end_call: Array,
    offset_s: Array,
    call_stop: Array,
    call_arrive_s: Array,
    call_depart_s: Array,
    call_m: Array,
    call_boards: Array,
    call_alights: Array,
    ready_s: Array,
    ready_m: Array,
    alighted_s: Array,
    alighted_m: Array,
    this: Array,
    bound_s: int,
    never_s: int,
) -> int:
    """Take one more ride. Returns how many stops that reaches sooner, and marks them in `this`.

    Journey `j` makes the calls `first_call[j]:end_call[j]`. The range is cut after the first call that can be
    boarded, since no later round can do better beyond it. Of the calls that can be boarded, the one whose
    stop is reached first is used.
    """
    reached = 0
    for journey in range(len(first_call)):
        offset = offset_s[journey]
        board, board_ready_s = -1, never_s
        for call in range(first_call[journey], end_call[journey]):
            arrive_s = call_arrive_s[call] + offset
            if arrive_s > bound_s:
                break
            stop = call_stop[call]
            if board >= 0 and arrive_s < alighted_s[stop] and call_alights[call]:
                reached += this[stop, JOURNEY] < 0
                this[stop, JOURNEY], this[stop, BOARD], this[stop, ALIGHT] = journey, board, call
                alighted_s[stop] = arrive_s
                alighted_m[stop] = ready_m[call_stop[board]] + call_m[call] - call_m[board]
            ready = ready_s[stop]
            if ready < board_ready_s and ready <= call_depart_s[call] + offset and call_boards[call]:
                if board < 0:
                    end_call[journey] = call + 1
                board, board_ready_s = call, ready
    return reached


@kernel()
def walk_on(
    first_change: Array,
    change_to: Array,
    change_s: Array,
    change_m: Array,
    last_walk_s: Array,
    last_walk_m: Array,
    ready_s: Array,
    ready_m: Array,
    alighted_s: Array,
    alighted_m: Array,
    seconds: Array,
    metres: Array,
    rides: Array,
    last_stop: Array,
    this: Array,
    number: int,
) -> None:
    """From each stop that round `number` reached: on to the hospitals, and to the stops of the next ride."""
    for stop in range(len(alighted_s)):
        if this[stop, JOURNEY] < 0:
            continue
        here_s, here_m = alighted_s[stop], alighted_m[stop]
        for hospital in range(len(seconds)):
            if here_s + last_walk_s[stop, hospital] < seconds[hospital]:
                seconds[hospital] = here_s + last_walk_s[stop, hospital]
                metres[hospital] = here_m + last_walk_m[stop, hospital]
                rides[hospital], last_stop[hospital] = number, stop
        for change in range(first_change[stop], first_change[stop + 1]):
            to = change_to[change]
            if here_s + change_s[change] < ready_s[to]:
                ready_s[to], ready_m[to] = here_s + change_s[change], here_m + change_m[change]
                this[to, CHANGE] = change

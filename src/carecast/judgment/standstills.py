"""Find the feeds that have stuck on one value under fresh timestamps.

A standstill is a run of equal readings. Its surprise is minus the log of the chance that the series would repeat
itself so often at those hours. The surprise of the hospital's other metrics and of its neighbours is added to it.
"""

from collections.abc import Sequence
from enum import IntEnum
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from carecast.arrays import Flags, Floats, Ints
from carecast.judgment.panel import Codes, Panel
from carecast.times import DAY_S, HOUR_S

_SHORTEST_S = 1.5 * HOUR_S
_FEWEST_REPEATS = 3
_FEWEST_CHANGES = 7
"""With fewer, the series has not shown that it varies."""
_BUSY = 12
_BAR_BUSY, _BAR_SMALL, _BAR_OTHER = 3.5, 9.0, 14.0
"""The surprise at which a standstill is frozen: of a count that is usually over `_BUSY`, of one that never is, and of
any other series."""
_ENDED = 4.0
"""Added to the bar once the feed has moved again, when no patient can be misled by it."""
_ALIVE, _REPEATS_WHILE_ALIVE = 5.0, 5
"""Added to the bar while the hospital's other count moves, and the fewest repeats that are then frozen."""
_SHORT_HISTORY_DAYS = 10.0
"""Added to the bar, divided by the days of history."""
_NEIGHBOUR_TOLL, _NEIGHBOUR_MOST = 1.5, 7.0
_REGIONAL = 4.0
"""The neighbours' surprise counts from here up."""
_LEAD_S = 2 * HOUR_S
_WHOLE_FEED = 0.8
_HABIT_DAYS = 14
_LONG_CLOSURE_S = 5 * DAY_S
_ALWAYS_EMPTY_S, _ALWAYS_SAME_S = 3 * DAY_S, 42 * DAY_S


class Evidence(IntEnum):
    NONE = 0
    OWN = 1
    METRICS = 2
    NEIGHBOURS = 3


class Standstills:
    """A panel's repeats: the readings that equal the one before. Arrays have a row for each, unless they say so."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        same = np.append(False, panel.value[1:] == panel.value[:-1])
        same[panel.openings] = False
        if panel.masked is not None:
            same &= ~panel.masked
        self.at = at = np.flatnonzero(same)
        self.owner, self.hour = panel.owner[at], panel.hour[at]
        begins = ~same[at - 1]
        self.run = begins.cumsum() - 1
        self.run_first = np.flatnonzero(begins)
        """Of each run: its first repeat."""
        self.run_last = np.append(self.run_first[1:], len(at))[: len(self.run_first)] - 1
        first = self.run_first[self.run]
        self.repeats = np.arange(len(at)) - first + 1
        self.stood_s = panel.time_s[at] - panel.time_s[at[first] - 1]
        self.changes = panel.sizes - 1 - np.bincount(self.owner, minlength=panel.hospitals)
        """Of each hospital."""
        self.days = np.zeros(panel.hospitals)
        """Of each hospital: the length of its history."""
        read = panel.sizes > 0
        self.days[read] = (panel.time_s[panel.first[1:][read] - 1] - panel.time_s[panel.openings]) / DAY_S
        each = self._surprise_of_each()
        total = each.cumsum()
        self.surprise: Floats = (total - (total - each)[first]) * (self.changes >= _FEWEST_CHANGES)[
            self.owner
        ]
        """Of the run so far."""

    def _surprise_of_each(self) -> Floats:
        panel, owner, size = self.panel, self.owner, self.panel.hospitals
        zero = panel.value[self.at] == 0
        every_slot = panel.owner * 168 + (panel.hour - panel.hour // 168 * 168)
        slot = every_slot[self.at]

        def weekly(slots: Ints) -> Floats:
            return np.bincount(slots, minlength=size * 168).reshape(size, 7, 24).astype(float)

        seen, zeros = weekly(every_slot), weekly(every_slot[panel.value == 0])
        # Long standstills and the latest one are left out, so that an outage does not vouch for itself.
        suspect = ((self.stood_s > DAY_S / 2) & panel.headcount) | (self.stood_s > DAY_S)
        suspect |= self.ongoing[self.run]
        repeated = weekly(slot[~zero & ~suspect]).sum(axis=1)
        chances = (seen - zeros - weekly(slot[~zero & suspect])).sum(axis=1)
        overall = (repeated.sum(axis=1) + 1) / (chances.sum(axis=1) + 2)
        repeat_chance = (repeated + 4 * overall[:, None]) / (chances + 4)
        surprise = -np.log(repeat_chance)[owner, slot % 24]
        # A zero goes by the hour of the week, for places that close. One zero makes the next likelier, hence the half.
        daily = (np.maximum(zeros.sum(axis=1) - 1, 0) + 0.5) / np.maximum(seen.sum(axis=1), 1)
        zero_chance = (np.maximum(zeros - 1, 0) + daily[:, None, :]) / np.maximum(seen, 1)
        surprise[zero] = -np.log(zero_chance.ravel()[slot[zero]]) / 2
        return surprise

    @cached_property
    def ongoing(self) -> Flags:
        """Of each run: whether it reaches its hospital's latest reading."""
        return np.asarray(self.at[self.run_last] + 1 == self.panel.first[self.owner[self.run_last] + 1])

    @cached_property
    def bar(self) -> Floats:
        """Of each hospital: the surprise at which its standstill is frozen."""
        panel = self.panel
        bar = np.full(panel.hospitals, _BAR_OTHER)
        if panel.headcount:
            busy = panel.totals(panel.value > _BUSY) / np.maximum(panel.sizes, 1)
            bar = np.where(panel.now_derived, bar, np.interp(busy, [0.2, 0.7], [_BAR_SMALL, _BAR_BUSY]))
        return bar + _SHORT_HISTORY_DAYS / np.maximum(self.days, 1.5)

    @cached_property
    def _by_hour(self) -> tuple[int, NDArray[np.int32]]:
        """The first hour, and hospitals by hours: the repeat that ends the hour, -1 for a change, -2 for no reading."""
        panel = self.panel
        start = int(panel.hour.min()) - 1
        width = int(panel.hour.max()) - start + 2
        table = np.full((panel.hospitals, width), -2, np.int32)
        repeat = np.full(len(panel.value), -1, np.int32)
        repeat[self.at] = np.arange(len(self.at))
        table.ravel()[panel.owner * width + (panel.hour - start)] = repeat
        table[panel.now_derived] = -2
        return start, table

    def during(self, hospital: Ints, hour: Ints) -> tuple[Flags, NDArray[np.int32], Ints]:
        """For those hospitals and hours: whether there is a reading, its row here, and how long it had stood."""
        start, table = self._by_hour
        width = table.shape[1]
        row = table.take(hospital * width + (hour - start).clip(0, width - 1))
        return row > -2, row, np.append(self.stood_s, [0, 0]).take(row)

    def habitual(self, run: int) -> bool:
        """Whether the series often rests about this long, as a posted wait does at its floor or its ceiling."""
        last = self.run_last[run]
        hospital, stood_s, value = self.owner[last], self.stood_s[last], self.panel.value[self.at[last]]
        own = self.run_last[slice(*self.owner[self.run_last].searchsorted([hospital, hospital + 1]))]
        same = self.panel.value[self.at[own]] == value
        rests_there = (
            self.repeats[own[same]].sum() - self.repeats[last]
            > (self.panel.sizes[hospital] - self.repeats[last]) / 2
        )
        alike = (self.stood_s[own] * 1.5 >= stood_s) & (
            same | ((self.panel.value[self.at[own]] != 0) & (value != 0))
        )
        return bool(rests_there or alike.sum() > max(2, self.days[hospital] / _HABIT_DAYS))


def frozen(panels: Sequence[Panel], neighbours: Ints | None) -> list[Codes]:
    """For each panel's readings, the `Evidence` that they are frozen. A run's first reading was real, and has none.

    The panels have the same hospitals in the same order, and `neighbours` has a row for each, padded with -1.
    """
    everything = [Standstills(panel) for panel in panels]
    weighed = [_with_other_metrics(own, [o for o in everything if o is not own]) for own in everything]
    return [_verdicts(own, *weights, neighbours) for own, weights in zip(everything, weighed, strict=True)]


def _with_other_metrics(own: Standstills, others: Sequence[Standstills]) -> tuple[Ints, Floats, Floats]:
    """The repeats that have stood long enough to judge, and each one's surprise and bar."""
    rows = np.flatnonzero((own.stood_s >= _SHORTEST_S) & (own.repeats >= _FEWEST_REPEATS - 1))
    hospital, stood_s = own.owner[rows], own.stood_s[rows]
    surprise, bar = own.surprise[rows], own.bar[hospital]
    alive = np.where(own.repeats[rows] < _REPEATS_WHILE_ALIVE, 1e9, _ALIVE)
    for other in others:
        read, row, other_s = other.during(hospital, own.hour[rows])
        read &= ~own.panel.now_derived[hospital]
        still = read & (other_s >= _SHORTEST_S)
        surprise = surprise + still * np.append(other.surprise, [0, 0])[row] * stood_s / np.maximum(
            other_s, stood_s
        )
        if own.panel.headcount and other.panel.headcount:
            bar = np.where(still, np.minimum(bar, other.bar[hospital]), bar + read * alive)
    return rows, surprise, bar


def _with_neighbours(own: Standstills, rows: Ints, surprise: Floats, neighbours: Ints | None) -> Floats:
    """The surprise that the nearest hospitals, or nearly all, stopped when this one did."""
    support = np.zeros(len(rows))
    if not len(rows) or own.panel.hospitals < 2:
        return support
    hospital, hour, stood_s = own.owner[rows], own.hour[rows], own.stood_s[rows]
    weight = np.zeros(len(own.at) + 2)
    weight[rows] = np.minimum(surprise, _NEIGHBOUR_MOST)
    if neighbours is not None:
        near = neighbours[hospital]
        read, row, near_s = own.during(near, hour[:, None])
        # A hospital that moved after its neighbour had stopped is not part of that outage.
        together = read & (near >= 0) & (near_s <= stood_s[:, None] + _LEAD_S)
        support = (together * (weight.take(row) - _NEIGHBOUR_TOLL)).sum(axis=1) - _REGIONAL
    start = own.panel.hour.min()
    readings = np.bincount(own.panel.hour - start)
    stopped = np.bincount(hour - start, minlength=len(readings))
    total = np.bincount(hour - start, weight[rows] - _NEIGHBOUR_TOLL, len(readings))
    whole = (total * (stopped >= _WHOLE_FEED * readings))[hour - start] - weight[rows] - _REGIONAL
    return np.maximum(support, whole * (own.panel.headcount)).clip(0) * ~own.panel.now_derived[hospital]


def _verdicts(own: Standstills, rows: Ints, surprise: Floats, bar: Floats, neighbours: Ints | None) -> Codes:
    panel, run = own.panel, own.run[rows]
    bar = bar + _ENDED * ~own.ongoing[run]
    enough = own.repeats[rows] >= _FEWEST_REPEATS
    support = _with_neighbours(own, rows, surprise, neighbours)
    by_run = np.zeros(len(own.run_first), np.int64)
    by_run[run[(support > 0) & (surprise * enough + support >= bar)]] = Evidence.NEIGHBOURS
    by_run[run[enough & (surprise >= bar)]] = Evidence.METRICS
    by_run[run[enough & (own.surprise[rows] >= np.maximum(bar, own.bar[own.owner[rows]]))]] = Evidence.OWN
    last = own.run_last
    hospital, stood_s, value = own.owner[last], own.stood_s[last], panel.value[own.at[last]]
    for doubted in np.flatnonzero((by_run > 0) & (panel.now_derived[hospital] | (not panel.headcount))):
        by_run[doubted] *= not own.habitual(int(doubted))
    # A place that closes every night may close for a holiday too. That is believed once it has opened again.
    nights = np.bincount(hospital[(value == 0) & (stood_s >= 6 * HOUR_S)], minlength=panel.hospitals)
    closes = nights > np.maximum(own.days / 2, 1)
    by_run[(value == 0) & closes[hospital] & ~own.ongoing & (stood_s <= _LONG_CLOSURE_S)] = Evidence.NONE
    if panel.measure and panel.measure.whole_crowd:
        # Where nobody is ever seen, the feed is dead or the place is shut. It is not quiet.
        never = (value == 0) & (own.changes[hospital] == 0) & (stood_s >= _ALWAYS_EMPTY_S)
        by_run[never | (stood_s >= _ALWAYS_SAME_S)] = Evidence.OWN
    evidence = np.zeros(len(panel.value), np.int8)
    evidence[own.at] = by_run[own.run]
    return evidence

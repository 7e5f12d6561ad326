"""Find the readings that leap away from those before them, to a level that is unusual for the hour.

Steps are measured between square roots, on which a count's noise is about the same at any level.
"""

from enum import IntEnum

import numpy as np

from carecast.arrays import Flags, Floats
from carecast.judgment.panel import Codes, Panel
from carecast.times import DAY_S, HOUR_S

_LEAST_STEP = 2.0
"""From 100 people to 64 or 144, or from 25 to 9 or 49."""
_USUAL_STEPS = 7.0
_MARGIN = 0.4
"""How far past the usual range a level must be, as a share of the step that counts as a jump."""
_FEWEST_BEFORE = 12
_TO_RISE, _TO_FALL = 2, 3
"""The readings that bear out a jump. A false "quiet" draws patients, so a fall takes longer."""
_WILD_TIMES, _WILD_PLUS = 4.0, 30.0
_IMPOSSIBLE_HEADCOUNT = 9999
_EXCURSION_S = 7 * DAY_S
"""A level that lasts longer is the new level."""
_REACH_S = 28 * DAY_S


class Leap(IntEnum):
    NONE = 0
    RISE = 1
    FALL = 2
    WILD = 3
    """Far above anything that the hospital has had."""


def leaps(panel: Panel, frozen: Flags) -> Codes:
    """For each reading, the `Leap` that no later reading has borne out."""
    root = np.sqrt(np.abs(panel.value) + 0.375)
    step = np.abs(np.diff(root, prepend=0))
    step[panel.openings] = 0
    # Capped, so that nonsense does not pass for the series' usual noise.
    capped = np.minimum(step[1:], np.minimum(root[1:], root[:-1]) + 1)
    usual = (panel.totals(np.append(0, capped)) + 1) / (panel.sizes + 3)
    limit = np.maximum(_LEAST_STEP, _USUAL_STEPS * usual)
    found = np.zeros(len(root), np.int8)
    large = np.flatnonzero(step > _LEAST_STEP)
    hospital = panel.owner[large]
    doubled = step[large] > np.minimum(root[large], root[large - 1])
    large = large[(step[large] > limit[hospital]) | doubled]
    if panel.derived is not None:
        large = large[~(panel.derived[large] & panel.derived[large - 1])]
    hospitals, starts = np.unique(panel.owner[large], return_index=True)
    for own, steps in zip(hospitals.tolist(), np.split(large, starts[1:]), strict=False):
        rows = slice(panel.first[own], panel.first[own + 1])
        series = _Series(panel, rows, root[rows], frozen[rows], found[rows], float(limit[own]))
        series.follow((steps - rows.start).tolist())
    if panel.headcount:
        found[panel.value >= _IMPOSSIBLE_HEADCOUNT] = Leap.WILD
    return found if panel.derived is None else found * ~panel.derived


class _Series:
    """One hospital's readings. Leaps are written into `found`."""

    def __init__(
        self, panel: Panel, rows: slice, root: Floats, frozen: Flags, found: Codes, limit: float
    ) -> None:
        self.time_s, self.value, self.hour = panel.time_s[rows], panel.value[rows], panel.hour[rows]
        self.root, self.frozen, self.found, self.limit = root, frozen, found, limit
        self.headcount = panel.headcount
        self._ranges: dict[tuple[int, int], tuple[float, float]] = {}
        self._ceilings: dict[int, float] = {}

    def follow(self, steps: list[int]) -> None:
        """Judge what comes after each large step, against the last reading that was believed."""
        size, done = len(self.value), 0
        self._wild_opening(steps)
        for start in steps:
            if start <= done or self.found[start - 1]:
                continue
            base = start - 1
            while start < size and (end := self._doubt(base, start, steps)) > start:
                start = end
            done = start

    def _doubt(self, base: int, start: int, steps: list[int]) -> int:
        """Mark the readings from `start` that are not believed, and return where they end."""
        value, time_s, size = self.value, self.time_s, len(self.value)
        rise = value[start] > value[base]
        ceiling = self._ceiling(base) if rise and value[start] > _WILD_PLUS else np.inf
        if value[start] > ceiling and not self._recurs(start):
            end = start + _leading(value[start:] > max(ceiling / 2, value[base]))
            lasted_s = time_s[end - 1] - time_s[start]
            if (
                lasted_s > min(_EXCURSION_S, max(time_s[base] - time_s[0], DAY_S / 2))
                and not self.frozen[end - 1]
            ):
                return start
            self.found[start:end] = Leap.WILD
            return end
        emptied = self.headcount and value[start] == 0 and base >= 2
        if (base + 1 < _FEWEST_BEFORE and not emptied) or not self._leaps(base, start):
            return start
        end = next((step for step in steps if step > start and self._breaks(step)), size)
        moved = _leading(value[start:end] == value[start]) + start
        if self.frozen[moved - 1] or (value[start] == 0 and (self.headcount or moved == size)):
            end = moved  # Zero is what a broken feed writes, so zeros do not bear each other out.
        elif end < size:
            came_back = (value[end] < value[end - 1]) == rise and not self._leaps(base, end)
            came_back = came_back and self._leaps(base, end - 1)
            brief = end - start < _TO_FALL or (came_back and time_s[end] - time_s[start] <= _EXCURSION_S)
            # Arrivals and waits do leap and come back, on a holiday or after an accident.
            if not (self.headcount and brief):
                return start
        elif end - start >= (_TO_RISE if rise else _TO_FALL) and (moved < end or not self.headcount):
            return start
        self.found[start:end] = Leap.RISE if rise else Leap.FALL
        return end

    def _breaks(self, at: int) -> bool:
        return bool(abs(self.root[at] - self.root[at - 1]) > self.limit)

    def _leaps(self, base: int, at: int) -> bool:
        """Whether a reading is both far from the believed one and unusual for its hour."""
        hours = (self.time_s[at] - self.time_s[base]) / HOUR_S
        step = self.root[at] - self.root[base]
        if abs(step) <= self.limit * min(max(hours, 1) ** 0.25, 1.5):
            return False
        low, high = self._usual_range(at)
        margin = _MARGIN * self.limit * (self.value[at] != 0)
        return bool(self.root[at] > high + margin if step > 0 else self.root[at] < low - margin)

    def _usual_range(self, at: int) -> tuple[float, float]:
        """Of the roots within an hour of this time of day, in the weeks around, and not on this day."""
        hour = int(self.hour[at])
        short = self.time_s[-1] - self.time_s[0] < _REACH_S / 2
        key = (hour if short else int(self.time_s[at] // _REACH_S), hour % 24)
        if key not in self._ranges:
            start, end = self.time_s.searchsorted(
                [self.time_s[at] - 2 * _REACH_S, self.time_s[at] + _REACH_S]
            )
            apart = self.hour[start:end] - hour
            alike = ((apart + 1) % 24 <= 2) & (np.abs(apart) > 1) & ~self.frozen[start:end]
            roots = np.sort(self.root[start:end][alike])
            tenth = len(roots) // 10
            self._ranges[key] = (roots[tenth], roots[-1 - tenth]) if len(roots) else (np.inf, -np.inf)
        return self._ranges[key]

    def _ceiling(self, base: int) -> float:
        """The level past which a reading is wild, from the believed readings before it."""
        key = (
            int(self.time_s[base] // _REACH_S) if self.time_s[base] - self.time_s[0] > _REACH_S / 4 else -base
        )
        if key not in self._ceilings:
            before = slice(self.time_s.searchsorted(self.time_s[base] - 2 * _REACH_S), base + 1)
            ceiling = _wild_above(self.value[before][(self.found[before] == 0) & ~self.frozen[before]])
            self._ceilings[key] = ceiling * (1 if self.time_s[base] - self.time_s[0] >= DAY_S else 2)
        return max(self._ceilings[key], 2 * self.value[base])

    def _recurs(self, at: int) -> bool:
        """Whether the series reaches about this level in most weeks, as a clinic does on its one busy morning."""
        around = slice(*self.time_s.searchsorted([self.time_s[at] - _REACH_S, self.time_s[at] + _REACH_S]))
        time_s = self.time_s[around]
        peaks = 1 + (np.diff(time_s[self.value[around] > self.value[at] / 1.5]) > DAY_S * 0.75).sum()
        return bool(peaks >= max(3, (time_s[-1] - time_s[0]) / (9 * DAY_S)))

    def _wild_opening(self, steps: list[int]) -> None:
        """A history may begin in the middle of nonsense, which has only later readings to be judged by."""
        end, time_s = steps[0], self.time_s
        if self.value[0] <= _WILD_PLUS or time_s[end] - time_s[0] > _EXCURSION_S:
            return
        ceiling = _wild_above(self.value[time_s.searchsorted(time_s[0] + _EXCURSION_S) :][:2000])
        if self.value[0] > ceiling and not self._recurs(0):
            self.found[: _leading(self.value > ceiling / 2)] = Leap.WILD


def _wild_above(values: Floats) -> float:
    if len(values := np.sort(values[values > 0])) < 3:
        return np.inf
    return float(_WILD_TIMES * values[-1 - len(values) // 10] + _WILD_PLUS)


def _leading(marks: Flags) -> int:
    """How many are true before the first that is not."""
    return len(marks) if marks.all() else int(marks.argmin())

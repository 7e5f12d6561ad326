"""The best time to go to a clinic. All advice to put care off comes from here."""

from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Floats
from carecast.recommend.opening import Opening
from carecast.recommend.outlook import STEP_S, Outlook, Positions
from carecast.times import DAY_S, HOUR_S

_WORTH_SHARE, _WORTH_MIN, _WORTH_PEOPLE = 0.1, 15.0, 3.0
"""Nobody should put off care for less than this share of the wait or crowd, and these minutes or people."""
_NEARLY = 0.1
"""A sooner time that gives up no more than this share of the gain is as good as the quietest."""


class Quietest(NamedTuple):
    """For each hospital, the best time to arrive. NaN where none is advised."""

    time_s: Floats
    saved: Floats
    """Against going at once, in minutes or else as a share of the crowd. NaN if unknown, or none."""
    by_wait: Flags


class QuietTimes:
    def __init__(
        self, can_wait: Flags, opening: Opening, waits: Outlook, counts: Outlook, now_s: float
    ) -> None:
        """Only the hospitals in `can_wait` ever get a time."""
        self._times_s, self._daytime = counts.times_s, opening.daytime
        self._by_wait = by_wait = (waits.fresh_until_s >= now_s) & (waits.shaped_until_s >= now_s + DAY_S / 2)
        self._fresh_until_s = np.where(by_wait, waits.fresh_until_s, counts.fresh_until_s)
        self._can_wait = can_wait & (np.where(by_wait, np.inf, counts.shaped_until_s) >= now_s + DAY_S / 2)
        # Hospitals by times: the wait, or else the count. Infinite where it is a guess, or nobody would be seen.
        self._path = np.full((len(can_wait), len(self._times_s)), np.inf)
        for row in self._can_wait.nonzero()[0].tolist():
            feed = waits if by_wait[row] else counts
            path = feed.path[row, :, 0]
            usable = np.isfinite(path) & ~feed.unreported[row] & (self._times_s <= feed.shaped_until_s[row])
            usable &= opening.open_for(row, np.fmax(waits.path[row, :, 0] * 60, HOUR_S))
            self._path[row, usable] = path[usable]

    def best(self, rows: Positions, earliest_s: Floats, now_s: float) -> Quietest:
        """By day and within 24 hours, from `earliest_s` on. That is the answer unless a later time is worth it."""
        by_wait, each = self._by_wait[rows], np.arange(len(rows))
        if not self._can_wait[rows].any():
            return Quietest(np.full(len(rows), np.nan), np.full(len(rows), np.nan), by_wait)
        possible = (self._times_s > earliest_s[:, None] - STEP_S) & (self._times_s <= now_s + DAY_S)
        arrival = possible.argmax(axis=1)
        # Where going at once is no choice, as just before closing, there is no gain to measure.
        at_once = self._path[rows, arrival]
        at_once[at_once == np.inf] = np.nan
        values = np.where(possible & self._daytime, self._path[rows], np.inf)
        lowest = np.where(self._fresh_until_s[rows] >= now_s, values.min(axis=1), np.inf)
        lowest[lowest == np.inf] = np.nan
        step = (values <= np.fmax(lowest, lowest + (at_once - lowest) * _NEARLY)[:, None]).argmax(axis=1)
        gain = at_once - values[each, step]
        go_now = gain < np.maximum(at_once * _WORTH_SHARE, np.where(by_wait, _WORTH_MIN, _WORTH_PEOPLE))
        time_s = np.where(go_now, earliest_s, np.maximum(self._times_s[step], earliest_s))
        none = np.isnan(lowest) | (go_now & ~self._daytime[arrival])
        saved = np.where(go_now | none, np.nan, gain) / np.where(by_wait, 1, at_once)
        return Quietest(np.where(none, np.nan, time_s), saved, by_wait)

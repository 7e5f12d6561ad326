"""Whether the hour before a mark looks complete. A count from part of an hour's pings would be too low.

Only pings from before the mark are looked at, so the answer does not depend on how far the log has since come.
"""

import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats, Ints
from carecast.crowd.volume import PingVolume
from carecast.times import DAY_S, HOUR_S, QUARTER_S, SECOND_US, as_times, wall_clock_us

LOOKS_BACK_S = 8 * DAY_S

_TRICKLE = 0.02
_BUSY_PINGS = 500
"""An hour with under `_TRICKLE` of the fewest pings that it had in the last week is silent, if that was this many."""

_STEADY_PINGS = 20
"""A log with this many pings in most quarter hours has no empty one by chance."""

_LEAST_SHARE = 0.6
"""Of the pings that were expected."""
_LEAST_STEP = 0.87
"""Of the pings that the hours just before lead one to expect. A log that lacks one shard in five has less."""
_STEP_HOURS = 6
_STEP_CHANCE = 15
"""As `_CHANCE`, for so small a shortfall: over an hour, each phone that comes or goes brings many pings."""
_CHANCE = 5
"""A shortfall of up to this many times the root of what was expected may be chance: pings come in bursts."""


def complete(volume: PingVolume, marks_s: Ints, timezone: str) -> Flags:
    week_s = _same_time_on_earlier_days(marks_s, timezone)
    hourly, earlier = volume.between(marks_s - HOUR_S, marks_s), volume.between(week_s - HOUR_S, week_s)

    busy = earlier >= _BUSY_PINGS
    trickle = (busy.sum(axis=0) >= 3) & (hourly < _TRICKLE * np.where(busy, earlier, np.inf).min(axis=0))
    # Some shards are missing. Only a whole week shows how quiet a weekend is.
    thin = (earlier[-1] > 0) & _short(hourly, _least(earlier, 0))
    thin |= (earlier[-1] > 0) & _stepped_down(volume, marks_s, week_s)
    lacking = trickle | thin | _interrupted(volume, marks_s, hourly) | _fell(volume, marks_s, week_s)
    return np.asarray(((hourly > 0) & ~lacking) | (marks_s == volume.first_s))


def _stepped_down(volume: PingVolume, marks_s: Ints, week_s: Ints) -> Flags:
    """The hour has fallen further from the few before it than it did on any day of the week.

    This shows a missing shard on a busy day too, when what is left is still more than a quiet day's whole.
    """
    ends_s = np.vstack([marks_s, week_s]) - HOUR_S * np.arange(_STEP_HOURS + 1)[:, None, None]
    hourly, *before = volume.between(ends_s - HOUR_S, ends_s)
    expected = [own[0] * _least(np.where(own > 0, hourly / np.maximum(own, 1), 0)[1:], 0) for own in before]
    # The median, so that one hour with a burst of pings does not make the next ones look short.
    return _short(hourly[0], np.median(expected, axis=0), _LEAST_STEP, _STEP_CHANCE)


def _interrupted(volume: PingVolume, marks_s: Ints, hourly: Floats) -> Flags:
    """A log that stops at ten past has pings in the hour, but by the mark everyone would seem to have left."""
    pings = volume.quarters["pings"].to_numpy()
    full = volume.total(pings >= _STEADY_PINGS, marks_s - DAY_S, marks_s)
    steady = full >= 0.7 * np.clip((marks_s - volume.first_s) / QUARTER_S, 16, 96)
    steady &= hourly >= _STEADY_PINGS * volume.total(pings > 0, marks_s - HOUR_S, marks_s)
    return np.asarray(steady & (volume.total(pings > 0, marks_s - 2 * QUARTER_S, marks_s) < 2))


def _fell(volume: PingVolume, marks_s: Ints, week_s: Ints) -> Flags:
    """The last quarter hour is far below those before it, and further than at this time on any day of the week.

    That is how it looks when only a phone with a fast clock has reached the mark.
    """
    starts_s = volume.quarters["quarter"].to_numpy() * QUARTER_S
    sums = np.append(0.0, np.cumsum(volume.quarters["pings"].to_numpy()))

    def level(at_s: Ints) -> Floats:
        """The mean of the seven quarters before the last one, skipping silence of up to a day."""
        end = np.searchsorted(starts_s, at_s - QUARTER_S)
        start = np.maximum(end - 7, np.searchsorted(starts_s, at_s - DAY_S))
        return np.asarray((sums[end] - sums[start]) / np.maximum(end - start, 1))

    before = level(week_s)
    falls = np.where(before > 0, volume.between(week_s - QUARTER_S, week_s) / np.maximum(before, 1), 0)
    expected = level(marks_s) * np.minimum(_least(falls, 0.5), 1)
    return _short(volume.between(marks_s - QUARTER_S, marks_s), expected)


def _least(by_day: Floats, default: float) -> Floats:
    """Of the days that had any."""
    return np.where(by_day.any(axis=0), np.where(by_day > 0, by_day, np.inf).min(axis=0), default)


def _short(pings: Floats, expected: Floats, share: float = _LEAST_SHARE, chance: float = _CHANCE) -> Flags:
    return (pings < share * expected) & (pings < expected - chance * np.sqrt(expected))


def _same_time_on_earlier_days(marks_s: Ints, timezone: str) -> Ints:
    """[days ago - 1, mark], by the local clock."""
    times_s = marks_s - DAY_S * np.arange(8)[:, None]
    clock_us = wall_clock_us(as_times(pl.Series(times_s.ravel() * SECOND_US), timezone))
    offsets_s = clock_us.reshape(times_s.shape) // SECOND_US - times_s
    return np.asarray((times_s + offsets_s[0] - offsets_s)[1:])

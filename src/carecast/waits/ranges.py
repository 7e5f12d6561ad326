"""80% ranges: a predicted spread on each side of the prediction, stretched to fit recent outcomes.

This is conformalised quantile regression, with scores that have no unit, so no time scale is assumed.
"""

from typing import NamedTuple

import numpy as np

from carecast.arrays import Floats, Ints

COVERAGE = 0.8
WINDOW = 1000
"""How many of a hospital's latest outcomes set its stretch."""
_STEP = 25
_GAIN = 0.002
_PRIOR_OUTCOMES = 100
_LEAST_STRETCH = 0.5
"""Where most people never wait, a range of zero width would cover 80%, and mislead the rest."""


class WaitRange(NamedTuple):
    """Minutes: the prediction, and how far the range reaches below and above it before stretching."""

    middle: Floats
    down: Floats
    up: Floats

    def bounds(self, stretch: Floats | float) -> tuple[Floats, Floats]:
        # Equal cases have equal scores, and one of them may be the stretch itself. Rounding must not drop them.
        stretch = stretch * (1 + 1e-6)
        low = self.middle - stretch * self.down
        return np.where(low <= self._negligible, 0.0, low), self.middle + stretch * self.up

    def scores(self, actual: Floats) -> Floats:
        """The least stretch at which each range holds its outcome."""
        below = np.maximum(self.middle - np.maximum(actual, self._negligible), 0) / self.down
        return np.where(actual < self.middle, below, (actual - self.middle) / self.up)

    @property
    def _negligible(self) -> Floats:
        """A lower bound this small is given as zero: it would only serve to miss those seen at once."""
        return 0.02 * (self.down + self.up)


def stretch_for(scores: Floats, prior: float, level: float = COVERAGE) -> float:
    """The stretch that would have covered the latest `scores`, leaning on `prior` while they are few."""
    recent = scores[-WINDOW:]
    if not len(recent):
        return prior
    rank = min(int(level * (len(recent) + 1)), len(recent) - 1)
    weight = _PRIOR_OUTCOMES * (1 - len(recent) / WINDOW)
    found = max(float(np.partition(recent, rank)[rank]), _LEAST_STRETCH)
    return (found * len(recent) + prior * weight) / (len(recent) + weight)


def stretch_over_time(scores: Floats, asked: Ints, known: Ints, now: Ints, prior: float) -> Floats:
    """For each `now`, the stretch from the outcomes that were `known` strictly before it.

    A window alone lags behind a queue whose errors come in spells, and then covers too little. So the level
    that it aims at rises while the ranges given at the `asked` times miss too often, and falls otherwise.
    """
    order = np.lexsort([asked, scores, known])
    scores, known = scores[order], known[order]
    step_used = known.searchsorted(asked[order]) // _STEP
    stretch, level = np.full(len(scores) // _STEP + 1, prior), COVERAGE
    for step in range(1, len(stretch)):
        new = slice((step - 1) * _STEP, step * _STEP)
        covered = np.count_nonzero(scores[new] <= stretch[step_used[new]])
        level = min(max(level + _GAIN * (COVERAGE * _STEP - covered), 0.6), 0.95)
        stretch[step] = stretch_for(scores[: new.stop], prior, level)
    return stretch[known.searchsorted(now) // _STEP]

"""Allow for what the pings miss: the ends of each stay, and the stays of phones that were heard once or never.

A stay has a length and a phone has a pace. The spread of lengths (any shape) and of paces (log-normal) is fitted by
expectation-maximisation to the stays that showed themselves, allowing for the chance that a stay does.

A stay with no waking between its ends could be two drive-pasts. Those are left out of the fit, and are believed only
as far as the fit expects such stays of real outpatients.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.crowd import rhythm
from carecast.crowd.rules import CountingRules

_ROUNDS = 30
_STEPS = 5
_SETTLED = 0.006
_RAGGEDNESS_NOISE = 0.2
"""About the standard deviation of raggedness within a cell."""
_FEW_STAYS = 30
"""With this many stays to go on, half of the allowance for unseen ones is made."""
_LEAST_SEEN = 0.1
"""No stay stands for more than ten."""

_SHOWN = np.tile(rhythm.WAKINGS > 0, rhythm.LENGTHS)
_LOG_GAP_POWERS = np.log(rhythm.MEAN_GAPS_S) ** np.arange(3)[:, None]


def _bell(mean: float, variance: float) -> NDArray[np.float64]:
    height = np.exp((_LOG_GAP_POWERS[1] - mean) ** 2 * (-0.5 / variance))
    return height / height.sum()


_VAGUE = _bell(np.log(300), 1.5)


class Allowance(NamedTuple):
    """By cell."""

    belief: NDArray[np.float64]
    """The chance that such a stay is real."""
    weight: NDArray[np.float64]
    """How many stays of its length a real one stands for."""
    end_s: NDArray[np.float64]
    """The mean time on the campus before the first ping, and after the last."""


def fit_allowance(
    stays: NDArray[np.float64], raggedness: NDArray[np.float64], rules: CountingRules
) -> Allowance:
    """From the number of first-time visitors' stays in each cell, and the sum of their raggedness."""
    looks, shares = _fit_spread(stays * _SHOWN, raggedness * _SHOWN, rules)
    chance = _by_cell(looks.chance, shares)
    trust = stays[_SHOWN].sum() / (stays[_SHOWN].sum() + _FEW_STAYS)
    expected = chance * stays[_SHOWN].sum() / chance[_SHOWN].sum()
    belief = np.where(_SHOWN, 1, trust * np.minimum(expected / np.maximum(stays, 1), 1))

    seen = (looks.chance.sum(axis=0) * shares).sum(axis=1) / shares.sum(axis=1)
    standing_for = shares / np.maximum(seen, _LEAST_SEEN)[:, None]
    weighted = _by_cell(looks.chance, standing_for)
    end_s = _by_cell(looks.end_s, standing_for) / weighted
    return Allowance(belief, 1 + trust * (weighted / chance - 1), end_s.clip(min=1))


def _by_cell(table: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.vecdot(table.reshape(len(table), shares.size), shares.ravel()) + 1e-30


def _fit_spread(
    stays: NDArray[np.float64], raggedness: NDArray[np.float64], rules: CountingRules
) -> tuple[rhythm.Looks, NDArray[np.float64]]:
    """Walk from the spread of random waking towards the one whose stays are as ragged as those observed."""

    def looks_at(step: int) -> rhythm.Looks:
        return rhythm.looks(rhythm.SPREADS[step], rules.min_stay_s, rules.max_stay_s)

    @cache
    def excess(step: int) -> float:
        expected = _by_cell(looks_at(step).raggedness, shares) / _by_cell(looks_at(step).chance, shares)
        return float(raggedness.sum() - stays @ expected)

    step = start = rhythm.SPREADS.index(0.75)
    shares = _fit(looks_at(step).chance[_SHOWN], stays[_SHOWN], np.outer(np.ones(rhythm.LENGTHS), _VAGUE))
    way = 1 if excess(step) > 0 else -1
    noise = _RAGGEDNESS_NOISE * np.sqrt(stays.sum())
    while 0 <= step + way < len(rhythm.SPREADS) and noise < abs(excess(step)) > abs(excess(step + way)):
        step += way
    return looks_at(step), shares if step == start else _fit(
        looks_at(step).chance[_SHOWN], stays[_SHOWN], shares
    )


def _fit(
    chance: NDArray[np.float64], stays: NDArray[np.float64], shares: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Improve `shares`, of all stays at each [length, mean gap]. Priors worth a stay or two keep each possible."""
    shown, count = chance.sum(axis=0), stays.sum()
    chance, stays = chance[stays > 0], stays[stays > 0]
    by_entry = np.ascontiguousarray(chance.transpose(1, 2, 0))
    lengths, gaps = shares.sum(axis=1) / shares.sum(), shares.sum(axis=0) / shares.sum()
    for _ in range(_ROUNDS if count else 0):
        behind = shares * np.vecdot(by_entry, stays / _by_cell(chance, shares))
        lengths_behind, gaps_behind = behind.sum(axis=1) + 2 / rhythm.LENGTHS, behind.sum(axis=0) + _VAGUE
        before = lengths, gaps
        for _ in range(_STEPS):  # The stays that never showed settle slowly, and cheaply.
            by_length, by_gap = shown @ gaps, lengths @ shown
            everyone = count / (lengths @ by_length)
            lengths = (lengths_behind + everyone * lengths * (1 - by_length)) / (everyone + 2)
            total, first, second = _LOG_GAP_POWERS @ (gaps_behind + everyone * gaps * (1 - by_gap))
            gaps = _bell(first / total, max(second / total - (first / total) ** 2, 0.1))
        shares = np.outer(lengths, gaps)
        if abs(lengths - before[0]).sum() + abs(gaps - before[1]).sum() < _SETTLED:
            break
    return shares / shares.sum()

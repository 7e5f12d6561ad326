"""Allow for what the pings miss: the ends of each stay, and the stays of phones that were heard once or never.

A stay has a length and a phone has a pace. The spread of lengths (any shape) and of paces (log-normal) is fitted by
expectation-maximisation to the stays that showed themselves, allowing for the chance that a stay does.

A stay with no waking between its ends could be two drive-pasts. Those are left out of the fit, and are believed only
as far as the fit expects such stays of real outpatients.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.crowd import rhythm
from carecast.crowd.rules import CountingRules

_ROUNDS = 16
_STEPS = 8
_RAGGEDNESS_NOISE = 0.2
"""About the standard deviation of raggedness within a cell."""
_FEW_STAYS = 30
"""With this many stays to go on, half of the allowance for unseen ones is made."""
_LEAST_SEEN = 0.1
"""No stay stands for more than ten."""

_SHOWN = np.tile(rhythm.WAKINGS > 0, rhythm.LENGTHS)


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
    return np.einsum("clg,lg->c", table, shares) + 1e-30


def _fit_spread(
    stays: NDArray[np.float64], raggedness: NDArray[np.float64], rules: CountingRules
) -> tuple[rhythm.Looks, NDArray[np.float64]]:
    """Walk from the spread of random waking towards the one whose stays are as ragged as those observed."""

    def looks_at(step: int) -> rhythm.Looks:
        return rhythm.looks(rhythm.SPREADS[step], rules.min_stay_s, rules.max_stay_s)

    def excess(step: int) -> float:
        expected = _by_cell(looks_at(step).raggedness, shares) / _by_cell(looks_at(step).chance, shares)
        return float(raggedness.sum() - stays @ expected)

    step = start = rhythm.SPREADS.index(0.75)
    shares = _fit(looks_at(step).chance[_SHOWN], stays[_SHOWN])
    way = 1 if excess(step) > 0 else -1
    noise = _RAGGEDNESS_NOISE * np.sqrt(stays.sum())
    while 0 <= step + way < len(rhythm.SPREADS) and noise < abs(excess(step)) > abs(excess(step + way)):
        step += way
    return looks_at(step), shares if step == start else _fit(looks_at(step).chance[_SHOWN], stays[_SHOWN])


def _fit(chance: NDArray[np.float64], stays: NDArray[np.float64]) -> NDArray[np.float64]:
    """The share of all stays at each [length, mean gap]. Vague priors, worth a stay or two, keep each one possible."""
    log_gaps = np.log(rhythm.MEAN_GAPS_S)
    vague = _bell(log_gaps, np.log(300), 1.5)
    shares = np.outer(np.full(rhythm.LENGTHS, 1 / rhythm.LENGTHS), vague)
    shown = chance.sum(axis=0)
    chance, stays = chance[stays > 0], stays[stays > 0]
    for _ in range(_ROUNDS):
        behind = shares * np.einsum(
            "clg,c->lg", chance, stays / (np.einsum("clg,lg->c", chance, shares) + 1e-30)
        )
        for _ in range(_STEPS):  # The stays that never showed settle slowly, and cheaply.
            everyone = behind + shares * (1 - shown) * stays.sum() / (shares * shown).sum()
            lengths, gaps = everyone.sum(axis=1) + 2 / rhythm.LENGTHS, everyone.sum(axis=0) + vague
            mean = log_gaps @ gaps / gaps.sum()
            variance = (log_gaps - mean) ** 2 @ gaps / gaps.sum()
            shares = np.outer(lengths / lengths.sum(), _bell(log_gaps, mean, max(variance, 0.1)))
    return shares


def _bell(at: NDArray[np.float64], mean: float, variance: float) -> NDArray[np.float64]:
    height = np.exp(-((at - mean) ** 2) / (2 * variance))
    return height / height.sum()

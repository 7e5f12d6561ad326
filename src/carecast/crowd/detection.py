"""Allow for what the pings miss: the ends of each stay, and the stays of phones that were heard once or never.

A stay has a length and a phone has a pace. The spread of lengths (any shape) and of paces (log-normal) is fitted by
expectation-maximisation to the stays that showed themselves, allowing for the chance that a stay does.

A stay with no waking between its ends could be two drive-pasts. Those are left out of the fit, and are believed only
as far as the fit expects such stays of real outpatients.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from carecast.compiling import kernel
from carecast.crowd import ping_gaps
from carecast.crowd.rules import CountingRules

_ROUNDS = 25
_STEPS = 5
_RAGGEDNESS_NOISE = 0.2
"""About the standard deviation of raggedness within a cell."""
_FEW_STAYS = 30
"""With this many stays to go on, half of the correction for unseen ones is made."""
_LEAST_SEEN = 0.1
"""No stay stands for more than ten."""

_SHOWN = np.tile(ping_gaps.WAKINGS > 0, ping_gaps.LENGTHS)
_LOG_GAPS = np.log(ping_gaps.MEAN_GAPS_S)
_VAGUE = np.exp(-((_LOG_GAPS - np.log(300)) ** 2) / 3)
_VAGUE /= _VAGUE.sum()


class DetectionCorrection(NamedTuple):
    """By cell."""

    belief: NDArray[np.float64]
    """The chance that such a stay is real."""
    weight: NDArray[np.float64]
    """How many stays of its length a real one stands for."""
    end_s: NDArray[np.float64]
    """The mean time on the campus before the first ping, and after the last."""


def fit_correction(
    stays: NDArray[np.float64], raggedness: NDArray[np.float64], rules: CountingRules
) -> DetectionCorrection:
    """From the number of first-time visitors' stays in each cell, and the sum of their raggedness."""
    tables, shares = _fit_spread(stays * _SHOWN, raggedness * _SHOWN, rules)
    chance = _by_cell(tables.chance, shares)
    trust = stays[_SHOWN].sum() / (stays[_SHOWN].sum() + _FEW_STAYS)
    expected = chance * stays[_SHOWN].sum() / chance[_SHOWN].sum()
    belief = np.where(_SHOWN, 1, trust * np.minimum(expected / np.maximum(stays, 1), 1))

    seen = (tables.chance.sum(axis=0) * shares).sum(axis=1) / shares.sum(axis=1)
    standing_for = shares / np.maximum(seen, _LEAST_SEEN)[:, None]
    weighted = _by_cell(tables.chance, standing_for)
    end_s = _by_cell(tables.end_s, standing_for) / weighted
    return DetectionCorrection(belief, 1 + trust * (weighted / chance - 1), end_s.clip(min=1))


def _by_cell(table: NDArray[np.float64], shares: NDArray[np.float64]) -> NDArray[np.float64]:
    return np.vecdot(table.reshape(len(table), shares.size), shares.ravel()) + 1e-30


def _fit_spread(
    stays: NDArray[np.float64], raggedness: NDArray[np.float64], rules: CountingRules
) -> tuple[ping_gaps.DetectionTables, NDArray[np.float64]]:
    """Walk from the spread of random waking towards the one whose stays are as ragged as those observed."""

    def tables_at(step: int) -> ping_gaps.DetectionTables:
        return ping_gaps.detection_tables(ping_gaps.SPREADS[step], rules.min_stay_s, rules.max_stay_s)

    @cache
    def excess(step: int) -> float:
        expected = _by_cell(tables_at(step).raggedness, shares) / _by_cell(tables_at(step).chance, shares)
        return float(raggedness.sum() - stays @ expected)

    step = start = ping_gaps.SPREADS.index(ping_gaps.RANDOM)
    shares = _fit(tables_at(step), stays)
    way = 1 if excess(step) > 0 else -1
    noise = _RAGGEDNESS_NOISE * np.sqrt(stays.sum())
    while 0 <= step + way < len(ping_gaps.SPREADS) and noise < abs(excess(step)) > abs(excess(step + way)):
        step += way
    return tables_at(step), shares if step == start else _fit(tables_at(step), stays)


def _fit(tables: ping_gaps.DetectionTables, stays: NDArray[np.float64]) -> NDArray[np.float64]:
    """The share of all stays at each [length, mean gap]."""
    lengths, gaps = np.full(ping_gaps.LENGTHS, 1 / ping_gaps.LENGTHS), _VAGUE.copy()
    if stays.any():
        chance = tables.chance[stays > 0]
        _maximise(
            chance.reshape(len(chance), -1),
            stays[stays > 0],
            tables.chance[_SHOWN].sum(axis=0),
            lengths,
            gaps,
        )
    return np.outer(lengths, gaps)


@kernel(fastmath=True)
def _maximise(
    chance: NDArray[np.float64],
    stays: NDArray[np.float64],
    shown: NDArray[np.float64],
    lengths: NDArray[np.float64],
    gaps: NDArray[np.float64],
) -> None:
    """Improve the shares of `lengths` and `gaps`. Priors worth a stay or two keep each of them possible.

    `chance` is [cell, length and gap] for the cells that have `stays`, and `shown` its sum over every cell.
    """
    shares, behind, by_gap = np.empty(shown.size), np.empty(shown.size), np.empty(len(gaps))
    for turn in range(_ROUNDS * _STEPS):
        seen = 0.0
        for length in range(len(lengths)):
            for gap in range(len(gaps)):
                shares[length * len(gaps) + gap] = lengths[length] * gaps[gap]
                seen += lengths[length] * gaps[gap] * shown[length, gap]
        if turn % _STEPS == 0:  # The stays behind those observed. Those that never showed settle more slowly.
            behind[:], count = 0, 0.0
            for cell in range(len(stays)):
                likelihood = 1e-30
                for entry in range(len(shares)):
                    likelihood += chance[cell, entry] * shares[entry]
                for entry in range(len(shares)):
                    behind[entry] += chance[cell, entry] * shares[entry] * (stays[cell] / likelihood)
                count += stays[cell]
        by_gap[:] = 0
        for length in range(len(lengths)):
            found = 2 / len(lengths)
            for gap in range(len(gaps)):
                entry = length * len(gaps) + gap
                everyone = behind[entry] + shares[entry] * (1 - shown[length, gap]) * count / seen
                found += everyone
                by_gap[gap] += everyone
            lengths[length] = found / (count / seen + 2)
        total = mean = square = 0.0
        for gap in range(len(gaps)):
            found = by_gap[gap] + _VAGUE[gap]
            total, mean, square = (
                total + found,
                mean + found * _LOG_GAPS[gap],
                square + found * _LOG_GAPS[gap] ** 2,
            )
        mean, variance, total = mean / total, max(square / total - (mean / total) ** 2, 0.1), 0.0
        for gap in range(len(gaps)):
            gaps[gap] = math.exp(-((_LOG_GAPS[gap] - mean) ** 2) / (2 * variance))
            total += gaps[gap]
        for gap in range(len(gaps)):
            gaps[gap] /= total

"""How phones space their pings, and what a stay of a given length looks like through a phone of a given pace.

A phone's gaps are taken as log-normal. Their spread is one number for the whole log: near 0 for clockwork, and over
1 for a phone that alternates between chatter and long silence. Between those, `RANDOM` stands for exponential gaps.
No formula gives what such a phone shows of a stay, so that is tabulated from a fixed pseudo-random run of gaps.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

END_SHARE = 0.3
"""A stay's ends are this share of its span, or `min_stay_s` if that is less. Pings in the ends alone could be two
separate passes, so only a ping between them shows that the phone stayed."""

LENGTHS = 20
WAKINGS = np.array([0, 1, 2, 3, 4, 6, 9, 14, 22, 36, 60])
CELLS = LENGTHS * len(WAKINGS)
MEAN_GAPS_S = np.geomspace(20, 40_000, 24)

RANDOM = 0.8
SPREADS = (0.1, 0.35, 0.55, 0.7, RANDOM, 0.95, 1.05, 1.2, 1.4)

_RUN = 12_000
_WINDOWS = 200


class DetectionTables(NamedTuple):
    """Each is [cell, length, mean gap]."""

    chance: NDArray[np.float64]
    end_s: NDArray[np.float64]
    """The chance times the mean time from the last ping to the stay's end."""
    raggedness: NDArray[np.float64]
    """The chance times the mean raggedness."""


def wakings(span: np.ndarray, squares: np.ndarray, stayed: np.ndarray) -> np.ndarray:
    """How many times a phone woke during a stay, or 0 if never between its ends.

    Counting pings would take one burst for many wakings. The squared gaps do not: n wakings at random inside a span
    s leave gaps whose squares sum to about 2s²/(n + 2).
    """
    return np.maximum(2.0 * span * span / np.maximum(squares, 1e-9) - 2, 1) * stayed


def raggedness(span: np.ndarray, squares: np.ndarray, cubes: np.ndarray) -> np.ndarray:
    """1 for equal gaps, and more the more they differ. Bursts hardly change it."""
    return span * cubes / np.maximum(squares, 1e-9) ** 2


def cell_of(span_s: np.ndarray, woke: np.ndarray, min_stay_s: int, max_stay_s: int) -> NDArray[np.intp]:
    """Stays are tallied by their span, first ping to last, and their wakings."""
    span = (LENGTHS * np.log(np.maximum(span_s / min_stay_s, 1)) / np.log(max_stay_s / min_stay_s)).astype(
        np.intp
    )
    grades = np.searchsorted(WAKINGS, np.arange(WAKINGS[-1] + 1), "right") - 1
    return (
        np.minimum(span, LENGTHS - 1) * len(WAKINGS)
        + grades[np.minimum(woke + 0.5, WAKINGS[-1]).astype(np.intp)]
    )


@lru_cache(maxsize=len(SPREADS))
def detection_tables(spread: float, min_stay_s: int, max_stay_s: int) -> DetectionTables:
    """Lay stays over a long run of pings whose mean gap is 1, stretched to each pace."""
    rng = np.random.default_rng(0)
    gaps = rng.exponential(size=_RUN) if spread == RANDOM else np.exp(spread * rng.standard_normal(_RUN))
    times, squares, cubes = (np.append(0, np.cumsum((gaps / gaps.mean()) ** power)) for power in (1, 2, 3))

    # Each window stands at its own place in the range of lengths, and of gaps, that an entry covers.
    within_length, within_gap = rng.random((2, _WINDOWS, 1))
    length, gap = np.divmod(np.arange(LENGTHS * len(MEAN_GAPS_S)), len(MEAN_GAPS_S))
    growth, slowing = (max_stay_s / min_stay_s) ** (1 / LENGTHS), MEAN_GAPS_S[1] / MEAN_GAPS_S[0]
    length_s = min_stay_s * growth**length * growth**within_length
    gap_s = MEAN_GAPS_S[gap] * slowing ** (within_gap - 0.5)
    starts = np.linspace(0.5, _RUN / 2, _WINDOWS)[:, None]
    first = np.searchsorted(times, starts)
    last = np.searchsorted(times, starts + np.minimum(length_s / gap_s, _RUN / 2 - 1)) - 1

    window, entry = np.nonzero((times[last] - times[first]) * gap_s > min_stay_s)
    first, last, gap_s, length_s = (
        first[window, 0],
        last[window, entry],
        gap_s[window, entry],
        length_s[window, entry],
    )
    span, squared, cubed = (sums[last] - sums[first] for sums in (times, squares, cubes))
    end = np.minimum(END_SHARE * span, min_stay_s / gap_s)
    stayed = times[np.searchsorted(times, times[first] + end)] < times[last] - end

    place = (
        cell_of(span * gap_s, wakings(span, squared, stayed), min_stay_s, max_stay_s) * len(length) + entry
    )
    measures = (None, (length_s - span * gap_s) / 2, raggedness(span, squared, cubed))
    tables = (np.bincount(place, of, CELLS * len(length)) / _WINDOWS for of in measures)
    return DetectionTables(*(table.reshape(CELLS, LENGTHS, -1) for table in tables))

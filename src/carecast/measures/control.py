"""Control limits that tell a real change from a department's ordinary ups and downs.

A busy department's shares vary far more from week to week than a coin's would, and one bad week tends to follow
another. So the limits are widened to the spread that the series shows, as in Laney's p' chart, and a lasting shift
must stand out after allowing for that persistence.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Floats, Ints

FEWEST_PERIODS = 8

_POINT_Z, _SHIFT_Z = 3.0, 3.5
"""The threshold for a shift is higher because it is looked for at every period."""
_SHORTEST_LEVEL = 4
_FEWEST_OF_A_WEEKDAY = 3
_WEEKDAYS_SPREAD = 0.85
"""Weekdays get centres of their own if that leaves under this share of the spread."""
_MOST_PERSISTENCE = 0.8
_LEAST_SPREAD = 0.02
"""Of a duration's logarithm. Times are often recorded to the minute, so a median can repeat exactly."""

_SCALES: dict[str, tuple[Callable[[Floats], Floats], Callable[[Floats], Floats]]] = {
    "share": (lambda x: 2 * np.arcsin(np.sqrt(x)), lambda y: np.sin(y.clip(0, np.pi) / 2) ** 2),
    "count": (lambda x: 2 * np.sqrt(x), lambda y: y.clip(0) ** 2 / 4),
    "minutes": (lambda x: np.log(x + 5), lambda y: (np.exp(y) - 5).clip(0)),
}
"""To a scale on which the spread does not depend on the level, and back."""


class Control(NamedTuple):
    """For each period, in the measure's own unit."""

    centre: Floats
    low: Floats
    high: Floats
    signal: Ints
    """1 above the limits, -1 below, and otherwise 0."""
    shift_at: int | None
    """The first period of a new level, if there is one."""
    levels: tuple[float, float]
    """The usual value before and after it."""


class _Fit(NamedTuple):
    centre: Floats
    residuals: Floats
    """In units of each period's own chance variation."""
    leverage: Floats
    freedom: int


def control(
    values: Floats, unit: str, sizes: Floats | None = None, weekdays: Ints | None = None
) -> Control | None:
    """Limits for whole periods in order, or None if they are too few.

    `sizes` are the visits behind each share or duration, or the days behind each count. With `weekdays`, each may
    have a centre of its own.
    """
    if (count := len(values)) < FEWEST_PERIODS:
        return None
    transform, inverse = _SCALES[unit]
    sizes = np.ones(count) if sizes is None else sizes
    per = sizes if unit == "count" else 1
    scaled = transform(values / per)
    weights, least = (sizes / sizes.mean(), _LEAST_SPREAD) if unit == "minutes" else (sizes, 1.0)
    design = np.ones((count, 1))
    if weekdays is not None and np.unique(weekdays, return_counts=True)[1].min() >= _FEWEST_OF_A_WEEKDAY:
        by_weekday, every = (weekdays[:, None] == np.unique(weekdays)).astype(float), np.ones(count, bool)
        one, each = (_spread(_fit(scaled, weights, own, every), every, 0) for own in (design, by_weekday))
        design = by_weekday if each < _WEEKDAYS_SPREAD * one else design

    usual = _without_outliers(scaled, weights, design, least)
    shift_at = _shift(scaled, weights, design, usual, least)
    if shift_at is not None:
        design = np.column_stack([design, np.arange(count) >= shift_at])
        usual = _without_outliers(scaled, weights, design, least)
    fit = _fit(scaled, weights, design, usual)
    reach = (
        _student(_POINT_Z, fit.freedom) * _spread(fit, usual, least) * np.sqrt((1 + fit.leverage) / weights)
    )
    centre, low, high = (inverse(fit.centre + side * reach) * per for side in (0, -1, 1))
    signal = np.sign(scaled - fit.centre).astype(np.int64) * (np.abs(scaled - fit.centre) > reach)
    levels = float(centre[:shift_at].mean()), float(centre[shift_at:].mean())
    return Control(centre, low, high, signal, shift_at, levels)


def _fit(values: Floats, weights: Floats, design: Floats, used: Flags) -> _Fit:
    weighted = design.T * (weights * used)
    inverse = np.linalg.pinv(weighted @ design)
    centre = design @ inverse @ weighted @ values
    leverage = weights * np.sum(design @ inverse * design, axis=1)
    return _Fit(centre, (values - centre) * np.sqrt(weights), leverage, int(used.sum()) - design.shape[1])


def _spread(fit: _Fit, used: Flags, least: float) -> float:
    return max(float(np.sqrt(np.sum(fit.residuals[used] ** 2) / fit.freedom)), least)


def _without_outliers(values: Floats, weights: Floats, design: Floats, least: float) -> Flags:
    """The periods that set the limits. A few extreme ones would widen them, and hide each other."""
    used, kept = np.ones(len(values), bool), np.ones(len(values), bool)
    fit = _fit(values, weights, design, used)
    for _ in range(min(3, max(fit.freedom // 6, 1))):
        worst = int(np.argmax(np.abs(fit.residuals) * used))
        used[worst] = False
        fit = _fit(values, weights, design, used)
        limit = _student(_POINT_Z, fit.freedom) * _spread(fit, used, least) * np.sqrt(1 + fit.leverage[worst])
        if abs(fit.residuals[worst]) > limit:
            kept = used.copy()
    return kept


def _shift(values: Floats, weights: Floats, design: Floats, usual: Flags, least: float) -> int | None:
    """Where a second level fits best, if it fits too well to be chance."""
    count = len(values)
    if not usual[-3:].any():  # Outliers in a row, at the end, may be how the new level begins.
        usual = usual | (np.arange(count) >= count - 3)
    before = _fit(values, weights, design, usual).residuals[usual]
    # A step takes from the squared residuals in line with the part of it that the design cannot explain.
    starts, root = np.arange(_SHORTEST_LEVEL, count - _SHORTEST_LEVEL + 1), np.sqrt(weights)[:, None]
    steps, known = (root * (np.arange(count)[:, None] >= starts))[usual], (root * design)[usual]
    steps -= known @ np.linalg.pinv(known) @ steps
    start = int(starts[np.argmax((before @ steps) ** 2 / np.sum(steps**2, axis=0).clip(1e-12))])
    fit = _fit(values, weights, np.column_stack([design, np.arange(count) >= start]), usual)
    after = fit.residuals[usual]
    persistence = after[1:] @ after[:-1] / max(float(after @ after), 1e-12)
    # Residuals from levels that were fitted to them understate it.
    persistence = np.clip(persistence + (3 + 6 * persistence) / len(after), 0, _MOST_PERSISTENCE)
    gain = max(float(before @ before - after @ after), 0) * (1 - persistence) / (1 + persistence)
    return start if np.sqrt(gain) / _spread(fit, usual, least) > _student(_SHIFT_Z, fit.freedom) else None


def _student(z: float, freedom: int) -> float:
    """Student's t with the same tail as the normal `z`, by its series in 1 / `freedom`.

    >>> round(_student(1.96, 10), 2)
    2.23
    """
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)

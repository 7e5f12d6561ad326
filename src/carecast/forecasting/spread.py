"""Quantiles from a model's own past errors, on the root scale.

The errors are those of forecasts made at the same time of day on earlier days, so that a column has one lead
and one hour of the day.
"""

import numpy as np

from carecast.forecasting.cycles import from_root, known, to_root
from carecast.forecasting.distribution import LEVEL_SHARES, LEVELS, SCORES, Distribution
from carecast.forecasting.steps import History, Reals

_HALF_LIFE_DAYS = 200
_RECENT_HALF_LIFE_DAYS = 10
# The prior's weight in a lead's variance, in the recent volatility, and in the distribution's shape.
_PRIOR_DAYS, _STEADY_DAYS, _PRIOR_ERRORS = 6, 6, 1000
_PRIOR_SHAPE = SCORES * (0.96 + 0.015 * SCORES**2)
"""A little longer in the tails than the normal, as forecast errors are."""
_TINY = 1e-10


def around_root(
    model: str,
    centre: Reals,
    errors: Reals,
    prior_variance: Reals,
    inflation: float,
    far: tuple[Reals, Reals] | None = None,
) -> Distribution:
    """For a centre on the root scale. `prior_variance` stands in at leads with few errors.

    `far` is another variance for each lead, and the weight that it has there.
    """
    spread, standard = _spread(errors, prior_variance)
    variance = inflation * np.square(spread)
    if far:
        variance += far[1] * (far[0] - variance)
    percentiles = from_root(centre[:, None] + np.sqrt(variance)[:, None] * _shape(standard))
    return Distribution(model, percentiles @ LEVEL_SHARES, percentiles, standard)


def student_shape(readings: int) -> Reals:
    """The normal's quantiles, with the longer tails of a spread that is estimated from so few readings."""
    return SCORES * (1 + (1 + SCORES**2) / (4 * readings))


def around_point(model: str, point: Reals, errors: Reals, history: History) -> Distribution:
    """For a method that gives one number a step: that number is both the mean and the median."""
    squares, seen = known(np.square(errors))
    roots = to_root(history.last_days(8).values)
    changes = np.square(roots[history.per_day :] - roots[: -history.per_day])
    changes = changes[~np.isnan(changes)]
    # Until the method has a record, it is taken to miss by the change from one day to the next.
    unscored = (changes.sum() + 0.5 * (len(changes) < 3 or changes.any())) / (len(changes) + 1)
    prior = (squares.sum() + history.per_day * unscored) / (seen.sum() + history.per_day)
    spread, standard = _spread(errors, np.full(len(point), prior))
    shape = _shape(standard)
    percentiles = from_root(to_root(point)[:, None] + spread[:, None] * (shape - shape[::-1]) / 2)
    return Distribution(model, point, percentiles, standard)


def _spread(errors: Reals, prior_variance: Reals) -> tuple[Reals, Reals]:
    """Each lead's standard deviation now, and the errors in units of the usual one."""
    squares, seen = known(np.square(errors))
    age_days = np.arange(len(errors))[::-1]
    weights = 0.5 ** (age_days / _HALF_LIFE_DAYS)
    prior_variance = prior_variance + _TINY
    # Lead by lead the prior has the right shape, so it is the ratio to it that neighbours share.
    sums, counts = (
        np.convolve(weights @ table, [0.5, 1, 0.5])[1:-1] for table in (squares / prior_variance, seen)
    )
    overall = (sums.sum() + 10) / (counts.sum() + 10)
    variance = prior_variance * (sums + _PRIOR_DAYS * overall) / (counts + _PRIOR_DAYS)

    recent = 0.5 ** (age_days / _RECENT_HALF_LIFE_DAYS) / errors.shape[1]
    surprise = np.minimum(squares / variance, 12).sum(axis=1)
    volatility = (recent @ surprise + _STEADY_DAYS) / (recent @ seen.sum(axis=1) + _STEADY_DAYS)
    return np.sqrt(variance * volatility), errors / np.sqrt(variance)


def _shape(standard: Reals) -> Reals:
    sample = standard[-365:].ravel()
    sample = np.sort(sample[:: 1 + len(sample) // 20_000 * 2])
    sample = sample[: np.searchsorted(sample, np.inf)]  # Gaps sort last.
    if len(sample) < 2:
        return _PRIOR_SHAPE
    # The errors' own mean is a past drift, which says nothing of the next one.
    sample = sample - sample.mean()
    size = np.sqrt(np.minimum(np.square(sample), 25).mean())
    if size < 1e-3:
        return _PRIOR_SHAPE
    trust = len(sample) / (len(sample) + _PRIOR_ERRORS)
    return trust * sample[(LEVELS * len(sample)).astype(int)] / size + (1 - trust) * _PRIOR_SHAPE

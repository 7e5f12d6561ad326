"""How a departure from the usual carries on: a ridge regression for each lead, about a fitted prior.

The prior takes the residuals of the seasonality for white noise plus processes that fade over hours, days and
weeks. It has five numbers to fit, so two days of history will do. The regression then learns how forecasts
made at this time of day differ from it, as far as the history supports that.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from carecast.arrays import Ints
from carecast.forecasting.cycles import daily_origins, decayed_sums, fold, following, known
from carecast.forecasting.steps import Reals

_TRAINING_DAYS = 730
_TRAINING_HALF_LIFE_DAYS = 365
_NEAR_HOURS = 8
_PRIOR_DAYS = 50
"""The prior weighs as much as this many days of forecasts."""
_MEMORY_HOURS = (1.5, 5, 18, 72, 336)
"""Half-lives of the running means that sum up the recent past, beside the last reading."""
_FADING_HOURS = np.array([1e-9, 2.5, 12, 60, 400])
_LAG_HOURS = np.array([1, 2, 3, 5, 8, 12, 18, 30, 60, 108, 250, 500])
_KNOT_HOURS = np.array(
    [0.25, 0.5, 1, 2, 3, 5, 7, 9, 12, 15, 18, 21, 24, 28, 32, 37, 42, 48, 60, 72, 96, 132, 168, 336]
)


class Persistence(NamedTuple):
    forecast: Reals
    """Of the residual, by lead."""
    errors: Reals
    """Of the same forecast on earlier days, by day and lead."""
    variance: Reals
    """The prior's, by lead."""
    inflation: float
    """By how much to multiply a variance, since all of this was fitted to the days that it is judged on."""


def fit_persistence(residuals: Reals, per_day: int, leads: int, covariates: Sequence[Reals]) -> Persistence:
    """Learn to forecast `residuals`. Each covariate starts where it does, and is known for the steps ahead as well."""
    unused = max(0, len(residuals) - _TRAINING_DAYS * max(per_day, 2))
    residuals, covariates = residuals[unused:], [covariate[unused:] for covariate in covariates]
    steps_an_hour = per_day / 24
    half_lives = _half_lives(per_day)
    filled, seen = known(residuals)
    both = np.stack([filled, seen], axis=1)
    states = _states([decayed_sums(both, life).T for life in half_lives], filled, seen, half_lives)
    every_lead = np.arange(1, leads + 1)
    prior, variance = _prior(filled, seen, steps_an_hour, half_lives, max(leads, 15 * per_day))

    knots = np.unique(np.maximum(np.round(_KNOT_HOURS * steps_an_hour), 1).astype(int))
    # One knot more than is needed, since neighbours share their evidence: the horizon then changes nothing.
    knots = knots[: np.searchsorted(knots, leads) + 2]
    fitted = _corrections(residuals, per_day, states, covariates, knots, prior[knots - 1])
    between = np.array([np.interp(every_lead, knots, column) for column in fitted.T], dtype=np.float32)
    between[: len(states)] += prior[:leads].T

    origins = np.append(daily_origins(len(residuals), per_day, 500), len(residuals) - 1)
    forecasts = between[: len(states)].T @ states[:, origins]
    for covariate, weights in zip(covariates, between[len(states) :], strict=True):
        forecasts += weights[:, None] * covariate[origins + every_lead[:, None]]
    errors = following(residuals, origins[:-1], leads) - forecasts.T[:-1]
    # A series that drifts holds fewer independent days. The constants are fitted to coverage from 2 to 56 days.
    drifting = 1 - variance[0] / variance[-1]
    days = np.count_nonzero(known(fold(residuals, per_day))[1].sum(axis=1)) + 1
    return Persistence(forecasts[:, -1], errors, variance[:leads], 1 + (0.35 + 1.5 * drifting) / days**0.7)


def _half_lives(per_day: int) -> list[float]:
    return [steps for hours in _MEMORY_HOURS if (steps := hours * per_day / 24) > 0.7]


def _states(memory: list[Reals], filled: Reals, seen: Reals, half_lives: list[float]) -> Reals:
    """The last reading and the running means, at each step. In a gap each gives way to the next slower."""
    states = np.zeros((len(half_lives) + 2, *filled.shape), dtype=np.float32)
    for row, half_life in reversed(list(enumerate(half_lives, start=1))):
        sums, weights = memory[row - 1]
        share = 1 - 0.5 ** (1 / half_life)
        states[row] = share * sums + (1 - share * weights) * states[row + 1]
    states[0] = filled + (1 - seen) * states[1]
    return states[:-1]


def _prior(
    filled: Reals, seen: Reals, steps_an_hour: float, half_lives: list[float], leads: int
) -> tuple[Reals, Reals]:
    """For each lead, the best weights of the states under the prior, and the variance that they leave."""
    fading = 0.5 ** (1 / (_FADING_HOURS * steps_an_hour))
    parts = _variance_parts(filled, seen, steps_an_hour, fading)
    memory = np.array([0, *(0.5 ** (1 / half_life) for half_life in half_lives)])
    echo = 1 / (1 - memory[:, None] * fading)
    overlap = np.outer(1 - memory, 1 - memory) / (1 - np.outer(memory, memory))
    among = overlap * ((echo @ parts)[:, None] + echo @ parts - parts.sum())
    with_target = ((1 - memory)[:, None] * echo * parts) @ fading[:, None] ** np.arange(1, leads + 1)
    weights = np.linalg.solve(among * (1 + 1e-4 * np.eye(len(memory))), with_target)
    return weights.T, parts.sum() - (weights * with_target).sum(axis=0)


def _variance_parts(filled: Reals, seen: Reals, steps_an_hour: float, fading: Reals) -> Reals:
    """Fit the variance of each process to the mean squared change at each lag."""
    lags = np.unique(np.append(1, np.maximum(np.round(_LAG_HOURS * steps_an_hour), 1)).astype(int))
    kept = slice(-int(4500 * max(steps_an_hour, 0.2)), None)
    filled, seen = filled[kept], seen[kept]
    squares = np.square(filled)
    pairs = np.array([*(seen[lag:] @ seen[:-lag] for lag in lags), seen.sum()], dtype=float)
    halved_changes = [
        (squares[lag:] @ seen[:-lag] + squares[:-lag] @ seen[lag:]) / 2 - filled[lag:] @ filled[:-lag]
        for lag in lags
    ]
    observed = np.maximum(np.array([*halved_changes, squares.sum()]) / np.maximum(pairs, 1), 1e-12)
    design = np.vstack([1 - fading ** lags[:, None], np.ones(len(fading))])
    weights = pairs / np.append(lags, lags[-1])
    first = observed[np.argmax(pairs > 0)]
    parts = np.array([first, *np.array([1, 1, 0.5, 0.25]) * max(observed[-1] - first, 0.1 * first) / 2])
    # Multiplicative steps keep the parts positive, and stopping early keeps them near their start.
    for _ in range(5):
        expected = design @ parts
        parts *= ((weights * observed / expected**2) @ design) / ((weights / expected) @ design)
    return parts


def _corrections(
    residuals: Reals, per_day: int, states: Reals, covariates: Sequence[Reals], knots: Ints, prior: Reals
) -> Reals:
    """For each knot, what to add to the prior's weights of the states, and then the covariates' weights."""
    origins, weights = _training_origins(len(residuals), per_day)
    at_origins = states.take(origins, axis=1)
    roots = np.sqrt(weights)
    weighted = at_origins * roots
    filled, seen = (np.append(part, np.zeros(knots[-1], np.float32)) for part in known(residuals))
    # Knot by knot, so that the table stays in the processor's cache.
    table = np.empty((len(states) + len(covariates) + 1, len(origins)), dtype=np.float32)
    products = np.empty((len(knots), len(table) - 1, len(table)))
    for place, (knot, expected) in enumerate(zip(knots, prior.astype(np.float32) @ at_origins, strict=True)):
        scored = seen[knot:].take(origins)
        targets = (filled[knot:].take(origins) - expected) * scored
        # A surge that nothing foretold should not steer the fit.
        limit = 2.5 * np.sqrt(targets @ targets / max(scored.sum(), 1))
        np.multiply(weighted, scored, out=table[: len(states)])
        scored *= roots
        for row, covariate in enumerate(covariates, start=len(states)):
            np.multiply(covariate[knot:].take(origins, mode="clip"), scored, out=table[row])
        np.multiply(targets.clip(-limit, limit), roots, out=table[-1])
        products[place] = table[:-1] @ table.T

    pool = np.eye(len(knots)) + 0.5 * (np.eye(len(knots), k=1) + np.eye(len(knots), k=-1))
    products = np.tensordot(pool, products, 1)
    gram = products[:, :, :-1]
    power = [
        *np.square(at_origins).sum(axis=1) / max(len(origins), 1),
        *(covariate[: len(residuals)].var() for covariate in covariates),
    ]
    penalty = np.diag(_PRIOR_DAYS * (np.array(power) + 0.02 * states[0].var()) + 1e-9)
    return np.linalg.solve(gram + penalty, products[:, :, -1:])[:, :, 0]


def _training_origins(length: int, per_day: int) -> tuple[Ints, Reals]:
    """Earlier steps near the last one's time of day. A day's weights sum to one, less for its age."""
    days = length // per_day + 1
    # Neighbouring origins say much the same, so a long history can skip every other hour.
    stride = max(1, per_day // 24 * (2 if days > 200 else 1))
    reach = _NEAR_HOURS * per_day // 24 // stride
    offsets = np.arange(-reach, reach + 1)
    nearness = reach + 1.0 - np.abs(offsets)
    age_days = np.arange(days)[::-1, None]
    origins = (length - 1 - age_days * per_day + offsets * stride).ravel()
    weights = (0.5 ** (age_days / _TRAINING_HALF_LIFE_DAYS) * nearness / nearness.sum()).ravel()
    usable = (origins >= 0) & (origins < length - 1)
    return origins[usable], weights[usable].astype(np.float32)

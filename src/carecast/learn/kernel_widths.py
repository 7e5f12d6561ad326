"""Estimate an RBF kernel's width along each feature, and the penalty, without a grid.

A Gaussian process on a few centres stands in for the SVR, because its marginal likelihood has a cheap
gradient. It is maximised on a sample of the rows, so the cost does not grow with the data.
"""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import lapack
from scipy.optimize import minimize

from carecast.learn.rbf import similarities

_ROWS, _CENTRES, _EVALUATIONS = 2000, 96, 25


@dataclass(frozen=True)
class KernelSettings:
    gammas: np.ndarray
    C: float
    epsilon: float


def estimate_settings(
    points: np.ndarray, y: np.ndarray, gamma: float | None, rng: np.random.Generator
) -> KernelSettings:
    """For standardised points and targets. A given `gamma` is kept, for every feature."""
    rows = rng.permutation(len(y))[:_ROWS]
    points, y = points[rows], np.clip(y[rows], *np.quantile(y, [0.002, 0.998]))
    y = y - y.mean()
    centres = distinct_rows(points, _CENTRES, rng)
    usual = np.log(0.3 / points.shape[1] if gamma is None else gamma)
    room = 8.0 if gamma is None else 0.0
    # How far the prior lets log gammas differ. On a few hundred rows the likelihood would fit them to noise.
    spread = float(np.clip(len(y) / 1300, 0.35, 1.5))
    noise = {}

    def objective(logs: np.ndarray) -> tuple[float, np.ndarray]:
        value, gradient, noise[logs.tobytes()] = _surprise(logs, points, centres, y)
        apart, common = logs[:-1] - logs[:-1].mean(), logs[:-1].mean() - usual
        value += (apart @ apart + common**2) / (2 * spread**2)
        gradient[:-1] += (apart + common / len(apart)) / spread**2
        # L-BFGS-B's first step is the gradient itself, so that should be of the order of one.
        return value / np.sqrt(len(y)), gradient / np.sqrt(len(y))

    logs = minimize(
        objective,
        np.append(np.full(points.shape[1], usual), np.log(0.3)),
        jac=True,
        method="L-BFGS-B",
        bounds=[(usual - room, usual + room)] * points.shape[1] + [(np.log(1e-4), np.log(1e3))],
        options={"maxfun": _EVALUATIONS, "ftol": 1e-5},
    ).x
    sigma = noise[logs.tobytes()]
    # Near its minimum, C times the absolute loss curves as the squared loss over this ridge penalty does.
    return KernelSettings(np.exp(logs[:-1]), 1.25 * sigma / np.exp(logs[-1]), 0.2 * sigma)


def distinct_rows(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    sample = np.unique(points[rng.permutation(len(points))[: 8 * count]], axis=0)
    return rng.permutation(sample)[:count]


def _surprise(
    logs: np.ndarray, points: np.ndarray, centres: np.ndarray, y: np.ndarray
) -> tuple[float, np.ndarray, float]:
    """The negative log marginal likelihood at (log gammas, log ridge), its gradient, and the noise level."""
    stretch, ridge, n, m = np.exp(logs[:-1] / 2), np.exp(logs[-1]), len(y), len(centres)
    points, centres = points * stretch, centres * stretch
    across, among = similarities(points, centres), similarities(centres, centres) + 1e-5 * np.eye(m)
    inverse, log_determinant = _invert(across.T @ across + ridge * among)
    among_inverse, among_log_determinant = _invert(among)
    weights = inverse @ (across.T @ y)
    residuals = y - across @ weights
    variance = (residuals @ residuals + ridge * weights @ among @ weights) / n + 1e-12
    value = (n * np.log(variance) + log_determinant - among_log_determinant - m * logs[-1]) / 2

    by_across = across @ inverse
    by_across -= np.outer(residuals / variance, weights)
    by_across *= across
    by_among = (ridge * (np.outer(weights, weights) / variance + inverse) - among_inverse) / 2 * among
    by_gammas = -_weighted_square_gaps(points, centres, by_across)
    by_gammas -= _weighted_square_gaps(centres, centres, by_among)
    return value, np.append(by_gammas, by_among.sum()), float(np.sqrt(variance))


def _invert(matrix: np.ndarray) -> tuple[np.ndarray, float]:
    factor = np.linalg.cholesky(matrix)
    half = lapack.dtrtri(factor, lower=1)[0]
    return half.T @ half, 2 * np.log(factor.diagonal()).sum()


def _weighted_square_gaps(left: np.ndarray, right: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each feature, the sum over pairs of weight times squared difference."""
    crossed = (left * (weights @ right)).sum(axis=0)
    return weights.sum(axis=1) @ left**2 + weights.sum(axis=0) @ right**2 - 2 * crossed

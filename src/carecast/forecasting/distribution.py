"""What a model says of the steps ahead, and the figures that are read off it."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from statistics import NormalDist
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from carecast.arrays import Ints
from carecast.forecasting.cycles import from_root, known, to_root
from carecast.forecasting.steps import Reals

LEVELS = np.array([0.001, 0.01, 0.025, *np.arange(1, 20) / 20, 0.975, 0.99, 0.999])


def normal_scores(levels: ArrayLike) -> Reals:
    return np.array([NormalDist().inv_cdf(level) for level in np.ravel(levels)])


SCORES = normal_scores(LEVELS)
LEVEL_SHARES = np.diff(np.concatenate([[0], (LEVELS[1:] + LEVELS[:-1]) / 2, [1]]))
"""The share of the distribution that each level stands for."""


class Effect(NamedTuple):
    """What one of the user's names, covariates or uplifts does to a series."""

    name: str
    kind: Literal["days", "covariate", "stated"]
    change: float
    """The share that the forecast adds: on those days, or for one more of the covariate. NaN if none was learned."""
    low: float = np.nan
    high: float = np.nan
    """The 80% interval of what the history shows. `change` is nearer to zero, the more so if that is unclear."""
    steps_seen: int = 0
    steps_ahead: int = 0


@dataclass
class Distribution:
    """A row for each step after a series' last reading."""

    model: str
    """The model that was really used."""
    mean: Reals
    percentiles: Reals
    """The quantiles at `LEVELS`."""
    errors: Reals
    """The model's past errors, a row an origin, in units of each lead's spread."""
    extras: dict[str, NDArray] = field(default_factory=dict)
    """More columns that this model reports."""
    is_whole: bool = False
    """Give a count's quantiles as whole numbers."""
    correlation: Reals | None = None
    """Of the leads' errors, where the model knows it. Otherwise it is estimated from `errors`."""
    effects: list[Effect] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def scale(self, factors: Reals, log_variance: Reals | float = 0.0) -> None:
        """Multiply each lead's mean. `log_variance` is that of the factor's logarithm.

        A count's own noise grows with the root of its mean and the uncertainty of its level in proportion, so the
        spread grows at a rate between the two.
        """
        departures = (self.percentiles - self.mean[:, None]) * factors[:, None] ** 0.75
        self.mean = self.mean * factors
        variance = np.square(departures) @ LEVEL_SHARES
        widened = np.sqrt(1 + log_variance * np.square(self.mean) / (variance + 1e-12))
        self.percentiles = np.maximum(self.mean[:, None] + departures * widened[:, None], 0)

    def quantiles(self, levels: Sequence[float]) -> Reals:
        """Whole numbers have the least pinball loss for a count, but an interval between two of them holds
        more than it says. So the 10% and 90% quantiles stay between whole numbers, unless they are next to 0.
        """
        smooth = self.smooth_quantiles([0.1, 0.9, *levels])
        if not self.is_whole:
            return smooth[:, 2:]
        low, high = np.where(smooth[:, :2] < 0.5, 0, smooth[:, :2]).T[:, :, None]
        shares = np.round(levels, 9)
        least = np.where(shares >= 0.9, high, np.where(shares >= 0.1, low, 0))
        most = np.where(shares <= 0.1, low, np.where(shares <= 0.9, high, np.inf))
        return np.clip(np.round(smooth[:, 2:]), least, most)

    def smooth_quantiles(self, levels: Sequence[float]) -> Reals:
        place = np.interp(normal_scores(levels), SCORES, np.arange(len(LEVELS)))
        below = np.minimum(place.astype(int), len(LEVELS) - 2)
        lower = self.percentiles[:, below]
        return lower + (place - below) * (self.percentiles[:, below + 1] - lower)

    def total(self, leads: Ints, levels: Sequence[float]) -> tuple[float, Reals]:
        """The mean and quantiles of the sum over `leads`, whose errors move together as they did before."""
        mean = self.mean[leads]
        spread = np.sqrt(np.square(self.percentiles[leads] - mean[:, None]) @ LEVEL_SHARES)
        total = float(mean.sum())
        if len(leads) == 1:
            return total, self.quantiles(levels)[leads[0]]
        root = to_root(np.array(total))
        deviation = np.sqrt(self._variance_of_sum(leads, spread)) / (2 * root)
        return total, from_root(root + deviation * normal_scores(levels))

    def _variance_of_sum(self, leads: Ints, spread: Reals) -> float:
        if self.correlation is not None:
            return float(spread @ self.correlation[np.ix_(leads, leads)] @ spread)
        parts, seen = known(self.errors[:, leads])
        parts = parts * spread
        # The mean correlation of two steps' errors, from the products of all pairs in each past run.
        products = (np.square(parts.sum(axis=1)) - np.square(parts).sum(axis=1)).sum()
        pairs = np.square(seen @ spread) - seen @ np.square(spread)
        alone = np.square(spread).sum()
        all_pairs = spread.sum() ** 2 - alone
        prior_pairs = 3 * all_pairs + 1e-12
        together = np.clip((products + 0.25 * prior_pairs) / (pairs.sum() + prior_pairs), 0, 1)
        return float(alone + together * all_pairs)


def chance_above(quantiles: Reals, levels: ArrayLike, threshold: float, is_count: bool = True) -> Reals:
    """For each row of quantiles at `levels`, the chance of a value over `threshold`.

    The tails past the outer levels are unknown, so the chance stops at half of what is left there.
    """
    levels = np.asarray(levels)
    cut = np.floor(threshold) + 0.5 if is_count else threshold
    passed = (quantiles <= cut).sum(axis=1)
    upper = np.clip(passed, 1, len(levels) - 1)
    rows = np.arange(len(quantiles))
    low, high = quantiles[rows, upper - 1], quantiles[rows, upper]
    below = levels[upper - 1] + (cut - low) / np.maximum(high - low, 1e-12) * np.diff(levels)[upper - 1]
    below = np.select([passed == 0, passed == len(levels)], [levels[0] / 2, (1 + levels[-1]) / 2], below)
    return np.where(np.isnan(low), np.nan, 1 - below)


def quantile_column(level: float) -> str:
    """
    >>> [quantile_column(level) for level in (0.05, 0.2, 0.975)]
    ['q5', 'q20', 'q97.5']
    """
    return f"q{level * 100:.10g}"

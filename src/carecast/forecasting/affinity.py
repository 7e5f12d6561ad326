"""The affinity-set forecast of Chen, Larbani and Chen (2008): the value closest to earlier days at once."""

from collections.abc import Callable, Sequence

import numpy as np

from carecast.errors import InputError
from carecast.forecasting.baselines import earlier_cycles, repeating
from carecast.forecasting.cycles import known, ratio
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.gaps import fill_recurring_gaps
from carecast.forecasting.model import Model
from carecast.forecasting.steps import History, Reals

Closeness = Callable[[Reals], Reals]
"""From distances between 0 and 1, as shares of the largest, to affinities between 1 and 0."""

CLOSENESS: dict[str, Closeness] = {
    "squared": lambda distance: 1 - np.square(distance),
    "absolute": lambda distance: 1 - distance,
    "gaussian": lambda distance: np.exp(-np.square(distance / 0.25) / 2),
}
MAX_DAYS = 366
_SEARCH_POINTS = 33


class Affinity(Model):
    """Each step's forecast maximises its weighted affinity to the same time on the last `days` days.

    `weights` run from yesterday backwards. The extra columns are `affinity_degree`, the maximum reached, and
    `k_core`, which lists the days (1 is the latest) whose affinity to the forecast is at least `k`.
    """

    name = "affinity"

    def __init__(
        self,
        days: int | None = None,
        weights: Sequence[float] | None = None,
        closeness: str | Closeness = "squared",
        k: float = 0.9,
    ) -> None:
        if days is None:
            days = 2 if weights is None else len(weights)
        if not isinstance(days, int) or not 1 <= days <= MAX_DAYS:
            raise InputError(f"Affinity takes from 1 to {MAX_DAYS} days.")
        self.weights = np.ones(days) if weights is None else np.array(weights, dtype=float)
        if self.weights.shape != (days,) or not np.all((self.weights > 0) & np.isfinite(self.weights)):
            raise InputError(
                f"Give one weight above zero for each of the {days} days, the latest day's first."
            )
        if isinstance(closeness, str) and closeness not in CLOSENESS:
            raise InputError(f'There is no closeness "{closeness}". Choose from: {", ".join(CLOSENESS)}.')
        if not 0 <= k <= 1:
            raise InputError("k is an affinity degree, from 0 to 1.")
        self.closeness = CLOSENESS[closeness] if isinstance(closeness, str) else closeness
        self.k = k

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        per_day, count = history.per_day, len(self.weights)
        values = fill_recurring_gaps(history.last_days(count + 14).values, per_day)
        days = earlier_cycles(values, per_day, count)[:, -per_day:]
        # The paper's constant d, which only has to keep every affinity from going below zero.
        extent = float(np.nanmax(days) - np.nanmin(days)) or 1.0
        ahead = repeating(self.name, history, leads, 1, count, lambda earlier: self._closest(earlier, extent))
        within = np.arange(leads) % per_day
        affinities = self.closeness(np.abs(days[:, within] - ahead.mean) / extent)
        filled, seen = known(affinities)
        ahead.extras = {
            "affinity_degree": ratio(self.weights @ filled, self.weights @ seen),
            "k_core": np.array(
                [" ".join(map(str, np.flatnonzero(step) + 1)) for step in self.k <= affinities.T]
            ),
        }
        return ahead

    def _closest(self, days: Reals, extent: float) -> Reals:
        """The best value for each column, whose rows are days."""
        filled, seen = known(days)
        weights = self.weights[:, None] * seen
        mean = ratio((weights * filled).sum(axis=0), weights.sum(axis=0))
        if self.closeness is CLOSENESS["squared"]:
            return mean

        def best_of(candidates: Reals) -> Reals:
            degrees = [
                (weights * self.closeness(np.minimum(np.abs(filled - candidate) / extent, 1))).sum(axis=0)
                - 1e-9 * np.abs(candidate - mean)  # Of equals, take the one nearest the mean.
                for candidate in candidates
            ]
            best = np.nan_to_num(degrees, nan=-np.inf).argmax(axis=0)
            return np.take_along_axis(candidates, best[None], axis=0)[0]

        low, high = np.fmin.reduce(days), np.fmax.reduce(days)
        best = best_of(np.vstack([mean, days, np.linspace(low, high, _SEARCH_POINTS)]))
        nearby = best + np.linspace(-1, 1, _SEARCH_POINTS)[:, None] * (high - low) / (_SEARCH_POINTS - 1)
        return best_of(np.clip(nearby, low, high))

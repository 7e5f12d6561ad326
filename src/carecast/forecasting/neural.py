"""The affinity paper's rival: a network that reads the last four steps and gives the next."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from carecast.errors import InputError
from carecast.forecasting.baselines import SCORED_DAYS
from carecast.forecasting.cycles import daily_origins, following, forward_filled, to_root
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.model import Model
from carecast.forecasting.spread import around_point
from carecast.forecasting.steps import History, Reals, Unsuitable
from carecast.forecasting.training import Weights, initial_weights, padded_rows, require_jax, train

LAGS = 4
_HIDDEN = 8
_TRAINING_STEPS = 2048


class FourLagNetwork(Model):
    """One hidden layer, trained for `epochs` passes over the latest steps. Later leads feed on its output."""

    name = "neural"
    threaded = True

    def __init__(self, epochs: int = 500, random_state: int = 0) -> None:
        if not isinstance(epochs, int) or not 1 <= epochs <= 10_000:
            raise InputError("The network takes from 1 to 10,000 epochs.")
        self.epochs, self.random_state = epochs, random_state

    def prepared(self, histories: Sequence[History]) -> Model:
        require_jax(self.name)
        return self

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        values = history.values[-_TRAINING_STEPS:]
        if np.count_nonzero(values == values) < 3 * LAGS:
            raise Unsuitable(f"the neural model needs {3 * LAGS} readings")
        centre, scale = np.nanmean(values), np.nanstd(values)
        scaled = (values - centre) / (scale or 1)
        windows = np.lib.stride_tricks.sliding_window_view(forward_filled(scaled), LAGS)
        shapes = {"hidden": (LAGS, _HIDDEN), "hidden_bias": (_HIDDEN,), "out": (_HIDDEN, 1), "out_bias": (1,)}
        start = initial_weights(shapes, np.random.default_rng(self.random_state))
        batches = np.tile(np.arange(padded_rows(len(values) - LAGS)), (self.epochs, 1))
        weights = train(_forward, start, (windows[:-1],), scaled[LAGS:], batches, rate=0.02)

        origins = daily_origins(len(values), history.per_day, SCORED_DAYS)
        origins = origins[origins >= LAGS - 1]
        paths = np.empty((len(origins) + 1, LAGS + leads))
        paths[:, :LAGS] = windows[np.append(origins, len(values) - 1) - LAGS + 1]
        for lead in range(leads):
            paths[:, LAGS + lead] = _forward(np, weights, paths[:, lead : lead + LAGS])
        points = np.maximum(centre + scale * paths[:, LAGS:], 0)
        errors = following(to_root(values), origins, leads) - to_root(points[:-1])
        return around_point(self.name, points[-1], errors, history)


def _forward(xp: Any, weights: Weights, lags: Reals) -> Reals:
    return (
        xp.tanh(lags @ weights["hidden"] + weights["hidden_bias"]) @ weights["out"] + weights["out_bias"]
    )[..., 0]

"""The crowding paper's dual network, one a hospital, for hourly series.

One LSTM reads 4-hour windows at a 2-hour step and the other 12-hour windows at a 6-hour step. A dense layer
joins them with the three-month mean of the 24 hours to be forecast.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from carecast.arrays import Ints
from carecast.forecasting.baselines import MEAN_WEEKS, SCORED_DAYS, earlier_cycles
from carecast.forecasting.cycles import daily_origins, following, forward_filled, mean_of_known, to_root
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.gaps import fill_recurring_gaps
from carecast.forecasting.model import Model
from carecast.forecasting.spread import around_point
from carecast.forecasting.steps import History, Reals, Unsuitable
from carecast.forecasting.training import Weights, initial_weights, require_jax, train
from carecast.model_files import Packed, Saveable
from carecast.parallel import job_map

_BRANCHES = {"fine": (4, 2), "coarse": (12, 6)}
"""Hours in a window, and between windows."""
_WINDOWS = 8
_CONTEXT_HOURS = 12 + 6 * (_WINDOWS - 1)
_AHEAD_HOURS = 24
_WEEK_HOURS = 168
_UNITS = 16
_SHAPES: dict[str, tuple[int, ...]] = {
    # A window comes with the mean of its hours, so that the network can tell unusual from usual.
    **{name: (2 * hours + _UNITS, 4 * _UNITS) for name, (hours, _) in _BRANCHES.items()},
    **{f"{name}_bias": (4 * _UNITS,) for name in _BRANCHES},
    "dense": (2 * _UNITS + _AHEAD_HOURS, _AHEAD_HOURS),
    "dense_bias": (_AHEAD_HOURS,),
}
_TRAINING_DAYS = 680
_FEWEST_DAYS = 14
_STEPS, _BATCH = 600, 64


@dataclass(frozen=True)
class Network:
    weights: Weights
    centre: float
    scale: float
    trained_until: int
    """The number of the step after the last one that it saw."""


class DualLSTM(Model, Saveable):
    """Keeps the networks that it trains, and trains only for hospitals that have none.

    A network that has seen the hours being forecast is trained again, so a backtest cannot leak.
    """

    name = "dual-lstm"
    kind = "dual-lstm"

    def __init__(self, random_state: int = 0) -> None:
        self.random_state = random_state
        self.networks: dict[str, Network] = {}

    def prepared(self, histories: Sequence[History]) -> Model:
        untrained = [
            history for history in histories if not _problem(history) and not self._has_network(history)
        ]
        if untrained:
            require_jax(self.name)
            for history, network in zip(untrained, job_map(self._train, untrained), strict=True):
                self.networks[history.hospital_id] = network
        return self

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        if problem := _problem(history):
            raise Unsuitable(problem)
        network = self.networks[history.hospital_id]
        values = history.last_days(SCORED_DAYS + 7 * MEAN_WEEKS).values
        scaled, usual = _with_usual((fill_recurring_gaps(values, 24) - network.centre) / network.scale)
        origins = daily_origins(len(values), 24, min(SCORED_DAYS, len(values) // 24 - 7))
        starts = np.append(origins, len(values) - 1)[:, None]

        # Past a day ahead, the network reads its own forecasts.
        hours = np.arange(1 - _CONTEXT_HOURS, leads + _AHEAD_HOURS)
        means = usual[starts + np.where(hours > 0, (hours - 1) % _WEEK_HOURS + 1, hours)]
        paths = scaled[starts + hours[:_CONTEXT_HOURS]]
        for done in range(0, leads, _AHEAD_HOURS):
            reach = means[:, done : done + _CONTEXT_HOURS + _AHEAD_HOURS]
            paths = np.hstack([paths, _forward(np, network.weights, paths[:, done:], reach)])
        points = np.maximum(network.centre + network.scale * paths[:, _CONTEXT_HOURS:][:, :leads], 0)
        errors = following(to_root(values), origins, leads) - to_root(points[:-1])
        return around_point(self.name, points[-1], errors, history)

    def pack(self) -> Packed:
        ids = sorted(self.networks)
        networks = [self.networks[hospital_id] for hospital_id in ids]
        arrays = {
            name: np.array([network.weights[name] for network in networks], np.float32).reshape(-1, *shape)
            for name, shape in _SHAPES.items()
        }
        arrays["scaling"] = np.array([(n.centre, n.scale, n.trained_until) for n in networks], float).reshape(
            -1, 3
        )
        return Packed(self.kind, {"hospital_ids": ids, "random_state": self.random_state}, arrays)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        model = cls(int(packed.meta["random_state"]))
        ids = packed.meta["hospital_ids"]
        arrays = {
            name: packed.array(name, np.float32, len(ids), *shape, finite=True)
            for name, shape in _SHAPES.items()
        }
        for row, (centre, scale, until) in enumerate(
            packed.array("scaling", np.float64, len(ids), 3, finite=True)
        ):
            weights = {name: array[row] for name, array in arrays.items()}
            model.networks[str(ids[row])] = Network(weights, float(centre), float(scale), int(until))
        return model

    def _has_network(self, history: History) -> bool:
        network = self.networks.get(history.hospital_id)
        return network is not None and network.trained_until <= history.end

    def _train(self, history: History) -> Network:
        values = history.last_days(_TRAINING_DAYS).values
        centre, scale = float(np.nanmean(values)), float(np.nanstd(values)) or 1e-6
        observed = (values - centre) / scale
        scaled, usual = _with_usual((fill_recurring_gaps(values, 24) - centre) / scale)
        # The first week has no mean of earlier weeks.
        origins: Ints = np.arange(_WEEK_HOURS, len(values) - 1)
        before = origins - _CONTEXT_HOURS
        inputs = (
            following(scaled, before, _CONTEXT_HOURS),
            following(usual, before, _CONTEXT_HOURS + _AHEAD_HOURS),
        )
        rng = np.random.default_rng(self.random_state)
        start = initial_weights(_SHAPES, rng)
        # Training starts from the three-month mean itself.
        start["dense"] = np.eye(len(start["dense"]), _AHEAD_HOURS, k=-2 * _UNITS, dtype=np.float32)
        batches = rng.integers(len(origins), size=(_STEPS, _BATCH))
        # A short history is soon learned by heart, so it is learned more gently.
        rate = 0.01 if len(origins) > 8000 else 0.003 if len(origins) > 1500 else 0.0005
        weights = train(_forward, start, inputs, following(observed, origins, _AHEAD_HOURS), batches, rate)
        return Network(weights, centre, scale, history.end)


def _problem(history: History) -> str | None:
    if history.per_day != 24:
        return "the dual-lstm model needs hourly readings"
    if len(history.last_days(SCORED_DAYS + 7 * MEAN_WEEKS).values) < _FEWEST_DAYS * 24:
        return f"the dual-lstm model needs {_FEWEST_DAYS} days of recent readings"
    return None


def _with_usual(values: Reals) -> tuple[Reals, Reals]:
    """The values with gaps filled, and for them and a week more, the mean of the same hour in earlier weeks."""
    usual = forward_filled(mean_of_known(earlier_cycles(values, _WEEK_HOURS, MEAN_WEEKS)))
    return usual[: len(values)] + forward_filled(values - usual[: len(values)]), usual


def _forward(xp: Any, weights: Weights, recent: Reals, usual: Reals) -> Reals:
    """`recent` has the context's hours, and `usual` the means of those and of the hours to forecast."""
    joined = []
    for name, (hours, step) in _BRANCHES.items():
        output = cell = xp.zeros((len(recent), _UNITS), recent.dtype)
        for end in range(_CONTEXT_HOURS - step * (_WINDOWS - 1), _CONTEXT_HOURS + 1, step):
            window = slice(end - hours, end)
            read = xp.concatenate([recent[:, window] - usual[:, window], usual[:, window], output], axis=1)
            entering, kept, shown, new = xp.split(read @ weights[name] + weights[f"{name}_bias"], 4, axis=1)
            cell = _sigmoid(xp, kept + 1) * cell + _sigmoid(xp, entering) * xp.tanh(new)
            output = _sigmoid(xp, shown) * xp.tanh(cell)
        joined.append(output)
    return (
        xp.concatenate([*joined, usual[:, _CONTEXT_HOURS:]], axis=1) @ weights["dense"]
        + weights["dense_bias"]
    )


def _sigmoid(xp: Any, values: Reals) -> Reals:
    return 0.5 + 0.5 * xp.tanh(values / 2)

"""Train a few trees whose sum imitates a teacher."""

from dataclasses import replace
from threading import Lock

import lightgbm
import numpy as np

from carecast.compiling import kernel
from carecast.learn.engine import CompiledForest
from carecast.learn.lightgbm_text import read_lightgbm
from carecast.learn.teacher import BINNING, TransferSet
from carecast.learn.trees import MISSING_LEFT, MISSING_RIGHT, Trees, round_down_to_float32

_RIDGE = 20.0
"""Each leaf is shrunk as if this many more rows in it had nothing left to explain."""
_SWEEPS = 10
_STARTING = Lock()
"""Students train side by side, and a new booster writes its settings into the table that they share."""


def train_student(transfer_set: TransferSet, n_trees: int, n_leaves: int) -> Trees:
    """Boost trees on the transfer set, then refit all their leaves together by ridge regression.

    LightGBM finds each tree's shape. With several outputs it is shown the residuals along their main
    direction, and every leaf then gets a value for each output, so classes do not multiply the trees.
    """
    centre, spread = transfer_set.labels.mean(axis=0), transfer_set.labels.std(axis=0).max() or 1.0
    residuals = np.ascontiguousarray((transfer_set.labels - centre) / spread)
    settings = BINNING | {"objective": "none", "num_leaves": n_leaves, "lambda_l2": _RIDGE}
    with _STARTING:
        booster = lightgbm.Booster(settings, transfer_set.binned)
    rate = min(5 / n_trees + 0.1, 1.0)

    leaves, values = np.zeros((n_trees, len(residuals)), np.int32), []
    ones = np.ones(len(residuals), np.float32)
    can_split = any(len(np.unique(column)) > 1 for column in transfer_set.X.T)
    for tree in range(n_trees if can_split else 0):
        direction = np.linalg.eigh(residuals.T @ residuals)[1][:, -1]
        gradients = (residuals @ direction).astype(np.float32)
        if booster.update(fobj=lambda *_, gradients=gradients: (gradients, ones)):
            break
        shape = CompiledForest(*read_lightgbm(booster.model_to_string(1, start_iteration=tree)), threads=1)
        leaves[tree] = shape.leaves(transfer_set.X)[0]
        values.append(np.zeros((len(shape.trees.values), len(centre))))
        _refit_leaves(leaves[tree], values[-1], residuals, _RIDGE, rate)
    if not values:
        return _constant(centre)

    for _ in range(_SWEEPS):
        for tree, own in enumerate(values):
            _refit_leaves(leaves[tree], own, residuals, _RIDGE, 1.0)
    values = [own * spread for own in values]
    values[0] += centre
    trees = read_lightgbm(booster.model_to_string(len(values)))[0]
    return replace(
        trees,
        thresholds=round_down_to_float32(trees.thresholds),
        rules=_rules(trees, transfer_set.X),
        values=np.concatenate(values),
    )


@kernel()
def _refit_leaves(
    leaves: np.ndarray, values: np.ndarray, residuals: np.ndarray, ridge: float, rate: float
) -> None:
    """Move one tree's values `rate` of the way to their ridge solution, and keep `residuals` true."""
    counts = np.zeros(len(values))
    for leaf in leaves:
        counts[leaf] += 1
    for output in range(values.shape[1]):
        changes = np.zeros(len(values))
        for row in range(len(leaves)):
            changes[leaves[row]] += residuals[row, output]
        for leaf in range(len(values)):
            changes[leaf] = rate * (changes[leaf] - ridge * values[leaf, output]) / (counts[leaf] + ridge)
            values[leaf, output] += changes[leaf]
        for row in range(len(leaves)):
            residuals[row, output] -= changes[leaves[row]]


def _rules(trees: Trees, X: np.ndarray) -> np.ndarray:
    """In a column that had no gaps, LightGBM would take a later gap for zero. Take it for the median."""
    features = trees.features[trees.features >= 0]
    medians = np.median(X[:: len(X) // 5000 + 1], axis=0)[features]
    as_median = np.where(medians <= trees.thresholds, MISSING_LEFT, MISSING_RIGHT)
    return np.where(np.isnan(X).any(axis=0)[features], trees.rules, as_median).astype(np.int32)


def _constant(value: np.ndarray) -> Trees:
    none = np.zeros(0, np.int32)
    return Trees(
        np.ones(1, np.int64),
        np.zeros(1, np.int64),
        np.full(1, -1, np.int32),
        none.astype(np.float32),
        none,
        value[None],
    )

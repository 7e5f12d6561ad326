"""How good, how fast and how large a forest is."""

import timeit
from copy import copy

import numpy as np

from carecast.learn.engine import CompiledForest


def errors(outputs: np.ndarray, targets: np.ndarray) -> dict[str, float | None]:
    """From one column of predictions and of targets, or from a column for each class. None is undefined."""
    squared = float(((outputs - targets) ** 2).sum(axis=1).mean())
    if targets.shape[1] > 1:
        right = targets[np.arange(len(targets)), outputs.argmax(axis=1)]
        chances = (outputs * targets).sum(axis=1)
        return {
            "Accuracy": float(right.mean()),
            "Brier score": squared,
            "Log loss": float(-np.log(np.maximum(chances, 1e-15)).mean()),
        }
    return {
        "MAE": float(np.abs(outputs - targets).mean()),
        "MSE": squared,
        "RMSE": squared**0.5,
        "R²": 1 - squared / float(targets.var()) if np.ptp(targets) else None,
    }


def costs(forest: CompiledForest, X: np.ndarray) -> dict[str, float]:
    """The time is that of a batch of 2,000 of these rows on one thread, at the best of five tries."""
    alone, rows = copy(forest), X[np.arange(2000) % len(X)]
    alone.threads = 1
    return {
        "µs a row": min(timeit.repeat(lambda: alone.outputs(rows), number=1, repeat=5)) / len(rows) * 1e6,
        "Nodes": forest.n_nodes,
        "kB": sum(array.nbytes for array in forest.trees.arrays().values()) / 1000,
    }

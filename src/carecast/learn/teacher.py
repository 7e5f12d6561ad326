"""The lesson that a student forest learns from: many plausible rows, each labelled by a teacher."""

from dataclasses import dataclass
from typing import Any

import lightgbm
import numpy as np

from carecast.learn.parent import Examples, Parent
from carecast.learn.sources import compile_forest

LIGHTGBM: dict[str, Any] = {"verbose": -1, "num_threads": 1, "force_col_wise": True, "deterministic": True}
"""One thread, so that a seed gives the same forest on any machine, and a busy one does not stall."""

_ROWS_PER_EXAMPLE, _MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 20, 10_000, 200_000, 20_000_000
_MIN_ROWS_TO_BOOST, _MAX_CLASSES_TO_BOOST = 200, 10


@dataclass(frozen=True)
class Lesson:
    X: np.ndarray
    labels: np.ndarray
    booster_share: float
    """How much of each label comes from boosted trees, and not from the parent."""


def prepare_lesson(parent: Parent, examples: Examples, rng: np.random.Generator) -> Lesson:
    """The teacher is the parent, blended with boosted trees as far as held-out rows show that to help.

    A student falls a little short of its teacher, so a teacher better than the parent lets it draw level.
    """
    X = _invent_rows(parent, examples, rng)
    labels = parent.forest.outputs(X)
    share, boosters = _boosters(parent, examples, rng)
    if share:
        boosted = sum(_answers(booster, X, examples, parent.forest.threads) for booster in boosters)
        labels += share * (boosted / len(boosters) - labels)
    return Lesson(X, labels, share)


def _invent_rows(parent: Parent, examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The real rows, then copies that each take some columns from a partner row.

    Most partners lie in a nearby leaf of some tree, so they agree in what matters and differ in the rest.
    """
    X = examples.X
    count = int(np.clip(_ROWS_PER_EXAMPLE * len(X), _MIN_ROWS, _MAX_ROWS))
    count = min(count, max(_MAX_CELLS // X.shape[1], _MIN_ROWS))
    guides = parent.forest.trees.take(np.arange(min(parent.forest.n_trees, 32)))
    leaves = type(parent.forest)(guides, parent.forest.signature).leaves(X)
    by_leaf = np.argsort(leaves + rng.random(leaves.shape), axis=1)

    guide, place = rng.integers(len(by_leaf), size=count), rng.permutation(count + len(X))[:count] % len(X)
    nearby = np.clip(place + rng.choice([-1, 1], count) * rng.geometric(NEAR, count), 0, len(X) - 1)
    is_near = rng.random(count) < NEAR_SHARE
    partner = np.where(is_near, nearby, rng.integers(len(X), size=count))
    swapped = rng.random((count, X.shape[1]), np.float32) < np.where(is_near, 0.5, FAR_SWAP)[:, None]
    own, other = X[by_leaf[guide, place]], X[by_leaf[guide, partner]]
    # New rows also fall between the values seen, where the trees' thresholds lie.
    between = own + rng.random(own.shape, np.float32) * (other - own)
    is_continuous = np.array([len(np.unique(column[:2000])) > min(len(X) // 2, 50) for column in X.T])
    other = np.where(
        is_continuous & np.isfinite(between) & (rng.random(count) < BETWEEN)[:, None], between, other
    )
    return np.vstack([X, np.where(swapped, other, own)])


NEAR, NEAR_SHARE, FAR_SWAP, BETWEEN = 0.2, 0.6, 0.25, 0.5


def _boosters(parent: Parent, examples: Examples, rng: np.random.Generator) -> tuple[float, list[Any]]:
    """Boosters fitted to folds, and their share of the blend that does best on held-out rows."""
    consensus, known = parent.out_of_bag()
    too_little = known.sum() < _MIN_ROWS_TO_BOOST or np.ptp(examples.y) == 0
    if too_little or examples.n_classes > _MAX_CLASSES_TO_BOOST:
        return 0.0, []
    settings = LIGHTGBM | {"learning_rate": 0.08, "feature_fraction": 0.6, "seed": int(rng.integers(2**31))}
    settings |= {
        "num_leaves": int(np.clip(len(examples) // 150, 6, 63)),
        "min_data_in_leaf": 10,
        "max_bin": 127,
    }
    if examples.n_classes > 2:
        settings |= {"objective": "multiclass", "num_class": examples.n_classes}
    elif examples.n_classes:
        settings |= {"objective": "binary"}
    folds = examples.folds(4, rng)
    if len(folds) < 2:
        return 0.0, []
    y = examples.y if examples.n_classes else (examples.y - examples.y.mean()) / examples.y.std()
    boosters = lightgbm.cv(
        settings,
        lightgbm.Dataset(examples.X, y, params=settings),
        num_boost_round=300,
        folds=folds,
        callbacks=[lightgbm.early_stopping(15, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"].boosters  # type: ignore[union-attr]

    held_out = np.empty_like(examples.targets)
    for booster, (_, rows) in zip(boosters, folds, strict=True):
        held_out[rows] = _answers(booster, examples.X[rows], examples, 1)
    shift = (held_out[parent.judged] - consensus)[known]
    needed = (examples.targets[parent.judged] - consensus)[known]
    return float(np.clip(np.vdot(shift, needed) / (np.vdot(shift, shift) or 1), 0, MAX_SHARE)), boosters


MAX_SHARE = 0.8


def _answers(booster: Any, X: np.ndarray, examples: Examples, threads: int) -> np.ndarray:
    outputs = compile_forest(booster, threads).outputs(X)
    if not examples.n_classes:
        return outputs * examples.y.std() + examples.y.mean()
    return np.hstack([1 - outputs, outputs]) if examples.n_classes == 2 else outputs

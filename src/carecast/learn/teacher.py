"""The transfer set that a student forest learns from: many plausible rows, each labelled by a teacher."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import lightgbm
import numpy as np
from scipy.optimize import nnls
from sklearn.ensemble import ExtraTreesClassifier, ExtraTreesRegressor

from carecast.learn.engine import CompiledForest
from carecast.learn.parent import MAX_DRAW, Examples, Parent, grow_parent
from carecast.learn.sources import compile_forest

LIGHTGBM: dict[str, Any] = {"verbose": -1, "num_threads": 1, "force_col_wise": True, "deterministic": True}
"""One thread, so that a seed gives the same forest on any machine, and a busy one does not stall."""
BINNING = LIGHTGBM | {
    "feature_pre_filter": False,
    "max_bin": 127,
    "enable_bundle": False,
    "min_data_in_leaf": 20,
}

_ROWS_PER_EXAMPLE, _MIN_ROWS, _MAX_ROWS, _MAX_CELLS = 20, 10_000, 200_000, 20_000_000
_MIN_ROWS_TO_BLEND, _MIN_ROWS_TO_BOOST, _MAX_CLASSES_TO_BOOST = 15, 200, 10
_SPREAD_OF_SHARES, _MAX_SHARE = 0.15, 0.9
_NEAR_SHARE, _NEAR_SWAP, _FAR_SWAP = 0.6, 0.5, 0.25
"""The share of partners that are near, and the chance that a column is taken from each kind."""


@dataclass(frozen=True)
class TransferSet:
    X: np.ndarray
    labels: np.ndarray

    @cached_property
    def binned(self) -> lightgbm.Dataset:
        """`X` as LightGBM takes it. Students of every size share it."""
        return lightgbm.Dataset(self.X, np.zeros(len(self.X)), params=BINNING).construct()


class _Adviser(NamedTuple):
    """A model that the teacher blends with the parent."""

    answer: Callable[[np.ndarray], np.ndarray]
    held_out: np.ndarray
    """Its answers for the parent's judged rows, each made without that row."""
    usual_share: float


def make_transfer_set(parent: Parent, examples: Examples, rng: np.random.Generator) -> TransferSet:
    """The teacher is the parent, blended with extra trees and boosted trees as far as held-out rows favour.

    A student falls a little short of its teacher, so a teacher better than the parent lets it draw level.
    """
    X = _invent_rows(parent, examples, rng)
    labels = parent.forest.outputs(X)
    if parent.out_of_bag()[1].sum() >= _MIN_ROWS_TO_BLEND and np.ptp(examples.y) > 0:
        advisers = [_extra_trees(parent, examples, rng)]
        if (
            len(examples) >= _MIN_ROWS_TO_BOOST
            and len(examples.folds(4, rng)) > 1
            and examples.n_classes <= _MAX_CLASSES_TO_BOOST
        ):
            advisers.append(_boosted_trees(parent, examples, rng))
        shares = _shares(parent, examples, advisers)
        labels *= 1 - shares.sum()
        labels += sum(share * one.answer(X) for share, one in zip(shares, advisers, strict=True) if share)
    return TransferSet(X, labels)


def _shares(parent: Parent, examples: Examples, advisers: list[_Adviser]) -> np.ndarray:
    """Least squares on held-out answers, drawn towards the usual shares where rows are few."""
    consensus, known = parent.out_of_bag()
    needed = (examples.targets[parent.judged] - consensus)[known].ravel()
    shifts = np.column_stack([(one.held_out - consensus)[known].ravel() for one in advisers])
    pull = np.sqrt(np.mean(needed**2)) / _SPREAD_OF_SHARES
    usual = np.array([one.usual_share for one in advisers])
    shares, _ = nnls(np.vstack([shifts, pull * np.eye(len(usual))]), np.append(needed, pull * usual))
    return shares / max(shares.sum() / _MAX_SHARE, 1)


def _extra_trees(parent: Parent, examples: Examples, rng: np.random.Generator) -> _Adviser:
    kind = ExtraTreesClassifier if examples.n_classes else ExtraTreesRegressor
    recipe = kind(
        min(parent.forest.n_trees, 100),
        max_features=0.5,
        bootstrap=True,
        max_samples=min(len(examples), MAX_DRAW),
    )
    grown = grow_parent(recipe, examples, int(rng.integers(2**31)), parent.forest.threads)
    held_out, known = grown.out_of_bag()
    return _Adviser(grown.forest.outputs, np.where(known[:, None], held_out, parent.out_of_bag()[0]), 0.3)


def _invent_rows(parent: Parent, examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The real rows, then copies that each take some columns from a partner row.

    Most partners lie in a nearby leaf of some tree, so they agree in what matters and differ in the rest.
    """
    X = examples.X
    count = int(np.clip(_ROWS_PER_EXAMPLE * len(X), _MIN_ROWS, _MAX_ROWS))
    count = min(count, max(_MAX_CELLS // X.shape[1], _MIN_ROWS))
    guides = parent.forest.trees.take(np.arange(min(parent.forest.n_trees, 32)))
    leaves = CompiledForest(guides, parent.forest.signature).leaves(X)
    by_leaf = np.argsort(leaves + rng.random(leaves.shape), axis=1)

    guide, place = rng.integers(len(by_leaf), size=count), rng.permutation(count + len(X))[:count] % len(X)
    nearby = np.clip(place + rng.choice([-1, 1], count) * rng.geometric(0.2, count), 0, len(X) - 1)
    is_near = rng.random(count) < _NEAR_SHARE
    partner = np.where(is_near, nearby, rng.integers(len(X), size=count))
    swapped = rng.random((count, X.shape[1]), np.float32) < np.where(is_near, _NEAR_SWAP, _FAR_SWAP)[:, None]
    own, other = X[by_leaf[guide, place]], X[by_leaf[guide, partner]]
    # New rows also fall between the values seen, where the trees' thresholds lie.
    between = own + rng.random(own.shape, np.float32) * (other - own)
    is_continuous = np.array([len(np.unique(column[:2000])) > min(len(X) // 2, 50) for column in X.T])
    other = np.where(
        is_continuous & np.isfinite(between) & (rng.random(count) < 0.5)[:, None], between, other
    )
    return np.vstack([X, np.where(swapped, other, own)])


def _boosted_trees(parent: Parent, examples: Examples, rng: np.random.Generator) -> _Adviser:
    """The mean of boosters that were each fitted without one fold."""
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
    y = examples.y if examples.n_classes else (examples.y - examples.y.mean()) / examples.y.std()
    boosters = lightgbm.cv(
        settings,
        lightgbm.Dataset(examples.X, y, params=settings),
        num_boost_round=300,
        folds=folds,
        callbacks=[lightgbm.early_stopping(15, verbose=False)],
        return_cvbooster=True,
    )["cvbooster"].boosters  # type: ignore[union-attr]

    forests = [compile_forest(booster, parent.forest.threads) for booster in boosters]

    def answer(X: np.ndarray, among: list[CompiledForest] = forests) -> np.ndarray:
        outputs = np.mean([forest.outputs(X) for forest in among], axis=0)
        if not examples.n_classes:
            return outputs * examples.y.std() + examples.y.mean()
        return np.hstack([1 - outputs, outputs]) if examples.n_classes == 2 else outputs

    held_out = np.empty_like(examples.targets)
    for forest, (_, rows) in zip(forests, folds, strict=True):
        held_out[rows] = answer(examples.X[rows], [forest])
    return _Adviser(answer, held_out[parent.judged], 0.2)

"""Compile a fitted model, recognised without importing its library."""

from typing import Any

import numpy as np

from carecast.errors import InputError
from carecast.learn.engine import CompiledForest
from carecast.learn.lightgbm_text import read_lightgbm
from carecast.learn.signature import Signature
from carecast.learn.trees import MISSING_LEFT, MISSING_RIGHT, Trees, round_down_to_float32


def compile_forest(fitted: Any, threads: int = 0) -> CompiledForest:
    """A fast predictor that gives the same answers as `fitted`.

    It takes scikit-learn's random forests, extra trees and single trees, LightGBM's estimators and
    boosters, and compact forests. What it cannot reproduce exactly it refuses, with `InputError`.
    `threads` is how many a large batch may use, 0 for all cores.

    >>> from sklearn.ensemble import RandomForestRegressor
    >>> fitted = RandomForestRegressor(5, bootstrap=False).fit([[0], [1]], [10, 20])
    >>> compile_forest(fitted).predict_one([1])
    20.0
    """
    compiled = getattr(fitted, "forest_", fitted)
    if isinstance(compiled, CompiledForest):
        return CompiledForest(compiled.trees, compiled.signature, threads)
    # Another library's subclass may predict in its own way, so the class that defines `predict` decides.
    definer = next((cls for cls in type(fitted).__mro__ if "predict" in vars(cls)), type(fitted))
    home = definer.__module__
    if home == "lightgbm.basic":
        return CompiledForest(*read_lightgbm(fitted.model_to_string()), threads)
    if not home.startswith(("lightgbm.", "sklearn.ensemble._forest", "sklearn.tree.", "carecast.learn.comp")):
        raise InputError(
            f"Cannot compile a {type(fitted).__name__}. Pass a scikit-learn random forest, extra trees or "
            "decision tree, a LightGBM model, or a compact forest."
        )
    if not any(hasattr(fitted, name) for name in ("booster_", "estimators_", "tree_")):
        raise InputError(f"This {type(fitted).__name__} is not fitted yet. Call fit first.")
    read = _read_lightgbm_estimator if home.startswith("lightgbm.") else _read_sklearn
    return CompiledForest(*read(fitted), threads)


def _read_lightgbm_estimator(fitted: Any) -> tuple[Trees, Signature]:
    classes = fitted.classes_.tolist() if hasattr(fitted, "classes_") else None
    if fitted.get_params().get("pred_early_stop"):
        raise InputError("Cannot compile a LightGBM model with pred_early_stop. Turn it off.")
    if classes and callable(fitted.objective_):
        raise InputError(
            "A LightGBM classifier with its own objective has no probabilities. Compile its booster_."
        )
    return read_lightgbm(fitted.booster_.model_to_string(), classes)


def _read_sklearn(fitted: Any) -> tuple[Trees, Signature]:
    members = getattr(fitted, "estimators_", [fitted])
    is_classifier = hasattr(fitted, "classes_")
    if is_classifier and fitted.n_outputs_ > 1:
        raise InputError("Cannot compile a classifier with several targets. Fit one for each target.")
    trees = read_sklearn_trees(members)
    names = getattr(fitted, "feature_names_in_", None)
    return trees, Signature(
        n_features=int(fitted.n_features_in_),
        n_outputs=trees.values.shape[1],
        divisor=float(len(members)),
        classes=fitted.classes_.tolist() if is_classifier else None,
        feature_names=None if names is None else names.tolist(),
    )


def read_sklearn_trees(members: list[Any]) -> Trees:
    """Fitted scikit-learn trees, whose leaves hold targets or shares of the classes."""
    if any(np.any(getattr(member, "is_categorical_", None)) for member in members):
        raise InputError("Cannot compile scikit-learn trees with categorical splits. Encode the categories.")
    grown = [member.tree_ for member in members]

    def joined(name: str) -> np.ndarray:
        return np.concatenate([getattr(tree, name) for tree in grown])

    values = joined("value")
    return Trees.from_links(
        sizes=np.array([tree.node_count for tree in grown]),
        outputs=np.zeros(len(grown)),
        children=np.column_stack([joined("children_left"), joined("children_right")]),
        features=joined("feature"),
        thresholds=round_down_to_float32(joined("threshold")),
        rules=np.where(joined("missing_go_to_left"), MISSING_LEFT, MISSING_RIGHT),
        values=values.reshape(len(values), -1),
    )

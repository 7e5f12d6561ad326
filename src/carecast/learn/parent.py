"""The large forest that a compact one is made from, and what its trees say of rows they never saw."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor

from carecast.learn.engine import CompiledForest
from carecast.learn.signature import Signature
from carecast.learn.sources import read_sklearn_trees
from carecast.parallel import thread_map

MAX_DRAW = 50_000
"""Rows for each tree of a default parent. Full trees on more would fill an ordinary machine's memory."""
MAX_JUDGED = 20_000
"""Rows on which trees are compared."""
_TREES_A_REPORT = 48


@dataclass(frozen=True)
class Examples:
    """Training rows. Classes are numbered from 0, and so are groups."""

    X: np.ndarray
    y: np.ndarray
    n_classes: int = 0
    groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.y)

    @cached_property
    def targets(self) -> np.ndarray:
        """What a perfect forest would output. Squared distance from it is squared error, or Brier's score."""
        return np.eye(self.n_classes)[self.y] if self.n_classes else self.y[:, None]

    @property
    def group_numbers(self) -> np.ndarray:
        return np.arange(len(self)) if self.groups is None else self.groups

    def take(self, rows: np.ndarray) -> "Examples":
        groups = None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1]
        return Examples(self.X[rows], self.y[rows], self.n_classes, groups)

    def folds(self, count: int, rng: np.random.Generator) -> list[tuple[np.ndarray, np.ndarray]]:
        """Training and held-out rows, with each group on one side."""
        groups = self.group_numbers
        fold_of = (rng.permutation(groups.max() + 1) % count)[groups]
        return [(np.flatnonzero(fold_of != k), np.flatnonzero(fold_of == k)) for k in np.unique(fold_of)]

    def signature(self, **more: Any) -> Signature:
        return Signature(n_features=self.X.shape[1], n_outputs=self.n_classes or 1, **more)


@dataclass(frozen=True)
class Parent:
    forest: CompiledForest
    judged: np.ndarray
    """The examples on which the trees are compared."""
    answers: np.ndarray
    """(tree, judged row, output)"""
    unseen: np.ndarray
    """(tree, judged row): whether the tree was grown without that row."""
    strangers: np.ndarray
    """Rows unlike any that it saw: each column of the examples, shuffled by itself."""

    @cached_property
    def coordinates(self) -> np.ndarray:
        """Points as far apart as the trees' answers are, in no more dimensions than there are trees."""
        answers = self.answers.reshape(len(self.answers), -1)
        answers = answers - answers.mean(axis=0)
        if answers.shape[1] <= len(answers):
            return answers
        strengths, directions = np.linalg.eigh(answers @ answers.T)
        return directions * np.sqrt(np.maximum(strengths, 0))

    def out_of_bag(self) -> tuple[np.ndarray, np.ndarray]:
        """Each judged row's mean answer from the trees that never saw it, and whether there are any."""
        counts = self.unseen.sum(axis=0)
        sums = np.einsum("tr,tro->ro", self.unseen, self.answers)
        return sums / np.maximum(counts, 1)[:, None], counts > 0


def default_recipe(examples: Examples, n_trees: int) -> Any:
    forest = RandomForestClassifier if examples.n_classes else RandomForestRegressor
    return forest(n_trees, max_samples=MAX_DRAW if len(examples) > MAX_DRAW else None)


def grow_parent(
    recipe: Any, examples: Examples, seed: int, threads: int, on_grown: Callable[[int], None] | None = None
) -> Parent:
    """Fit a copy of a scikit-learn forest. With groups, each tree draws whole groups, not rows.

    `on_grown` is told the number of trees as it rises, which changes none of them.
    """
    total = recipe.n_estimators
    stops = [*range(0, total, _TREES_A_REPORT if on_grown else total), total]
    forest = clone(recipe).set_params(random_state=seed, oob_score=False)
    if isinstance(forest.max_samples, int):
        forest.set_params(max_samples=min(forest.max_samples, len(examples)))
    if examples.groups is None or not forest.bootstrap:
        for grown, stop in pairwise(stops):
            if on_grown:
                on_grown(grown)
            forest.set_params(n_estimators=stop, warm_start=grown > 0, n_jobs=threads or -1)
            forest.fit(examples.X, examples.y)
        return adopt_parent(forest, examples, threads)

    groups, n_groups = examples.groups, examples.groups.max() + 1
    share = forest.max_samples / len(examples) if isinstance(forest.max_samples, int) else forest.max_samples
    draws = max(1, round(n_groups * (share or 1)))
    judged = _judged_rows(examples)
    forest.set_params(n_estimators=1, bootstrap=False, max_samples=None, n_jobs=1)

    def grow(tree_seed: int) -> tuple[Any, np.ndarray]:
        drawn = np.random.default_rng(tree_seed).integers(n_groups, size=draws)
        times = np.bincount(drawn, minlength=n_groups)[groups]
        single = clone(forest).set_params(random_state=tree_seed).fit(examples.X, examples.y, times)
        return single.estimators_[0], times[judged] == 0

    seeds = np.random.default_rng(seed).integers(2**31, size=total).tolist()
    trees: list[tuple[Any, np.ndarray]] = []
    for grown, stop in pairwise(stops):
        if on_grown:
            on_grown(grown)
        trees += thread_map(grow, seeds[grown:stop], threads)
    members, unseen = zip(*trees, strict=True)
    return _parent(list(members), examples, np.array(unseen), threads)


def adopt_parent(fitted: Any, examples: Examples, threads: int) -> Parent:
    """Take a fitted forest as it is. The examples may be its own training rows, in order, or new ones."""
    judged = _judged_rows(examples)
    unseen = np.ones((len(fitted.estimators_), len(judged)), bool)
    drawn, groups = fitted.estimators_samples_, examples.group_numbers
    if max(rows.max() for rows in drawn) < len(examples) and _grew_on(
        fitted.estimators_[0], drawn[0], examples.X
    ):
        for row, rows in zip(unseen, drawn, strict=True):
            row[:] = np.bincount(groups[rows], minlength=len(examples))[groups[judged]] == 0
    return _parent(fitted.estimators_, examples, unseen, threads)


def _grew_on(member: Any, rows: np.ndarray, X: np.ndarray) -> bool:
    """Whether these rows fill the tree's leaves as those that it was grown on did."""
    tree, rows = member.tree_, np.unique(rows)
    reached = np.bincount(member.apply(X[rows], check_input=False), minlength=tree.node_count)
    return bool((reached == tree.n_node_samples)[tree.children_left < 0].mean() > 0.9)


def _judged_rows(examples: Examples) -> np.ndarray:
    return np.linspace(0, len(examples) - 1, min(len(examples), MAX_JUDGED)).round().astype(np.int64)


def _parent(members: list[Any], examples: Examples, unseen: np.ndarray, threads: int) -> Parent:
    trees = read_sklearn_trees(members)
    if trees.values.shape[1] < examples.n_classes:
        # A fold can lack a rare class.
        trees = replace(trees, values=trees.values @ np.eye(examples.n_classes)[np.unique(examples.y)])
    forest = CompiledForest(trees, examples.signature(divisor=float(len(trees))), threads)
    judged = _judged_rows(examples)
    X = examples.X[judged]
    strangers = np.random.default_rng(0).permuted(X, axis=0)[:2000].copy()
    return Parent(forest, judged, trees.values[forest.leaves(X)], unseen, strangers)

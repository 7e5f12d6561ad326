"""Make small forests of any method and size from one parent, and judge them on held-out training rows."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone

from carecast.learn import selection
from carecast.learn.engine import CompiledForest
from carecast.learn.parent import Examples, Parent, adopt_parent, grow_parent

METHODS = ("auto", "club", "greedy", "distill")

_SCOUT_TREES, _FOLDS, _ENOUGH_HELD_OUT = 100, 4, 800
_MIN_ROWS_TO_COMPARE = 600
"""On fewer, no gain of selection over distilling could be told from luck."""
_STUDENT_NODES_IN_PARENT_TREES = 4.5
"""A student may have the nodes of this many parent trees: under a hundredth of a 500-tree parent's."""
_MAX_LEAVES = 1024


@dataclass
class Compactor:
    """Holds the costly steps (the parent, the transfer set, the scouts), so that each is taken once."""

    examples: Examples
    recipe: Any
    """A scikit-learn forest. If it is fitted it is the parent; otherwise the parent is grown from it."""
    seed: int
    representative: str = "oob"
    threads: int = 0
    on_grown: Callable[[int], None] | None = None
    _built: dict[tuple[str, int], CompiledForest] = field(default_factory=dict)

    @cached_property
    def parent(self) -> Parent:
        if hasattr(self.recipe, "estimators_"):
            return adopt_parent(self.recipe, self.examples, self.threads)
        return grow_parent(self.recipe, self.examples, self.seed, self.threads, self.on_grown)

    def build(self, method: str, n_trees: int) -> CompiledForest:
        """A forest by one of `METHODS`, or by "plain": the parent's first trees."""
        method = self.choose_method(n_trees)[0] if method == "auto" else method
        if (method, n_trees) not in self._built:
            make = self._distill if method == "distill" else lambda n_trees: self._select(method, n_trees)
            self._built[method, n_trees] = make(n_trees)
        return self._built[method, n_trees]

    def choose_method(self, n_trees: int) -> tuple[str, str]:
        """The method for "auto", and a sentence that says why. Selection must win clearly, as it is larger."""
        if len(self.examples) < _MIN_ROWS_TO_COMPARE:
            return "distill", f"Distilled: {len(self.examples)} rows are too few to compare methods on."
        if not self.parent.unseen.any() or not all(scout.parent.unseen.any() for scout, _ in self._scouts):
            return "distill", "Distilled: the parent has no out-of-bag rows to select trees on."
        selected, distilled = self._losses("greedy", n_trees), self._losses("distill", n_trees)
        gains = distilled - selected
        rows = np.concatenate([rows for _, rows in self._scouts])
        groups = self.examples.group_numbers[rows]
        luck = np.linalg.norm(np.bincount(groups, gains - gains.mean()))
        figures = (
            f"on {len(rows):,} held-out training rows, RMSE was {np.sqrt(selected.mean()):.4g} by greedy "
            f"selection and {np.sqrt(distilled.mean()):.4g} by distilling"
        )
        if gains.sum() > 2 * luck and len(np.unique(groups)) >= 5:
            return "greedy", f"Selected trees greedily: {figures}."
        return "distill", f"Distilled, as selection showed no clear gain: {figures}."

    def estimated_loss(self, method: str, n_trees: int) -> float:
        """By what share this forest's RMSE exceeds the parent's, on held-out training rows."""
        method = self.choose_method(n_trees)[0] if method == "auto" else method
        return float(
            np.sqrt((self._losses(method, n_trees).mean() + 1e-300) / (self._parent_loss + 1e-300)) - 1
        )

    @cached_property
    def _transfer_set(self) -> Any:
        from carecast.learn.teacher import make_transfer_set

        return make_transfer_set(self.parent, self.examples, np.random.default_rng(self.seed))

    def _distill(self, n_trees: int) -> CompiledForest:
        from carecast.learn.student import train_student

        nodes = _STUDENT_NODES_IN_PARENT_TREES * self.parent.forest.n_nodes / self.parent.forest.n_trees
        # A small parent's student needs more than its share to follow it, and is small anyway.
        fewest = 64 if len(self.examples) < 2000 else 2
        n_leaves = int(np.clip((nodes / n_trees + 1) // 2, fewest, _MAX_LEAVES))
        trees = train_student(self._transfer_set, n_trees, n_leaves)
        link = "simplex" if self.examples.n_classes else "identity"
        return CompiledForest(trees, self.examples.signature(link=link), self.threads)

    def _select(self, method: str, n_trees: int) -> CompiledForest:
        parent, targets = self.parent, self.examples.targets[self.parent.judged]
        if method == "plain" or n_trees >= parent.forest.n_trees:
            chosen = np.arange(min(n_trees, parent.forest.n_trees))
        elif method == "club":
            chosen = selection.club(parent, targets, n_trees, self.representative, self.seed)
        else:
            chosen = selection.greedy(parent, targets, n_trees)
        signature = self.examples.signature(divisor=float(len(chosen)))
        return CompiledForest(parent.forest.trees.take(chosen), signature, self.threads)

    @cached_property
    def _scouts(self) -> list[tuple["Compactor", np.ndarray]]:
        """Smaller parents, each grown without some rows, and those rows."""
        recipe = clone(self.recipe).set_params(n_estimators=min(self.recipe.n_estimators, _SCOUT_TREES))
        scouts: list[tuple[Compactor, np.ndarray]] = []
        for train, held_out in self.examples.folds(_FOLDS, np.random.default_rng(self.seed)):
            if sum(len(rows) for _, rows in scouts) < _ENOUGH_HELD_OUT or self.examples.groups is not None:
                scout = Compactor(
                    self.examples.take(train), recipe, self.seed, self.representative, self.threads
                )
                scouts.append((scout, held_out))
        return scouts

    def _losses(self, method: str, n_trees: int) -> np.ndarray:
        """The squared error at each held-out row."""
        X, targets = self.examples.X, self.examples.targets
        errors = [
            scout.build(method, n_trees).outputs(X[rows]) - targets[rows] for scout, rows in self._scouts
        ]
        return (np.concatenate(errors) ** 2).sum(axis=1)

    @cached_property
    def _parent_loss(self) -> float:
        """A scout has fewer trees than the parent. Squared error falls as one over that number."""
        scouts = self._scouts[0][0].parent.forest.n_trees
        X, spreads = self.examples.X, []
        for scout, rows in self._scouts:
            forest = scout.parent.forest
            spreads.append(forest.trees.values[forest.leaves(X[rows[:2000]])].var(axis=0).sum(axis=1))
        excess = np.concatenate(spreads).mean() * (1 / scouts - 1 / self.recipe.n_estimators)
        return max(float(self._losses("plain", scouts).mean() - excess), 0.0)

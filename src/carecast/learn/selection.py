"""Choose a few of a parent's trees."""

import warnings

import numpy as np

from carecast.errors import InputError
from carecast.learn.parent import Parent

REPRESENTATIVES = ("oob", "train", "random")
_WEIGHT_OF_STRAYING = 0.3


def club(parent: Parent, targets: np.ndarray, n_trees: int, representative: str, seed: int) -> np.ndarray:
    """CLUB-DRF: cluster the trees' answers on the training rows by k-means, and keep one from each cluster.

    There are fewer clusters than asked only if there are fewer distinct trees.
    """
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    if representative == "random":
        errors = np.random.default_rng(seed).random(len(parent.answers))
    else:
        counted = _unseen(parent) if representative == "oob" else np.ones_like(parent.unseen)
        errors = _mean_where(((parent.answers - targets) ** 2).sum(axis=2), counted)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        clusters = KMeans(n_trees, n_init=1, random_state=seed).fit_predict(parent.coordinates)
    by_error = np.argsort(errors, kind="stable")
    return by_error[np.unique(clusters[by_error], return_index=True)[1]]


def greedy(parent: Parent, targets: np.ndarray, n_trees: int) -> np.ndarray:
    """Add the tree that most lowers the forest's out-of-bag squared error, one at a time.

    The error of a mean of trees is the mean, over pairs of them, of the product of their errors. Each
    product is estimated on the rows that neither tree saw, relative to the parent's own error there, which
    takes out the luck of which rows those are.

    Out-of-bag rows resemble the training rows, and trees picked for them alone can lean one way on a new
    kind of patient. So straying from the parent on unfamiliar rows counts as error too.
    """
    unseen = _unseen(parent)
    consensus, _ = parent.out_of_bag()
    departures = (parent.answers - consensus) * unseen[:, :, None]
    with_parent = _mean_where(np.einsum("tro,ro->tr", departures, consensus - targets), unseen)
    with_parent = np.minimum(with_parent, 1e100)  # A tree that saw every row comes last.
    flat, counted = departures.reshape(len(unseen), -1), unseen.astype(np.float32)
    products = flat @ flat.T / np.maximum(counted @ counted.T, 1) + with_parent + with_parent[:, None]
    strays = parent.forest.trees.values[parent.forest.leaves(parent.strangers)].reshape(len(unseen), -1)
    strays -= strays.mean(axis=0)
    products += _WEIGHT_OF_STRAYING * (strays @ strays.T) / len(parent.strangers)

    chosen, added = [], products.diagonal().copy()
    for _ in range(n_trees):
        chosen.append(tree := int(added.argmin()))
        added += 2 * products[tree]
        added[tree] = np.inf
    return np.array(chosen)


def _unseen(parent: Parent) -> np.ndarray:
    if not parent.unseen.any():
        raise InputError(
            "Choosing trees needs rows that they never saw, and these saw every row or group. That happens "
            "with bootstrap=False, with 1 sample, and with large groups in a parent that was fitted "
            'beforehand. Let the estimator grow the parent, or use method="distill".'
        )
    return parent.unseen


def _mean_where(values: np.ndarray, counted: np.ndarray) -> np.ndarray:
    """Each row's mean over its counted cells, or infinity if it has none."""
    counts = counted.sum(axis=1)
    return np.where(counts > 0, (values * counted).sum(axis=1) / np.maximum(counts, 1), np.inf)

"""Read the text form of a LightGBM model."""

import json
from typing import Any

import numpy as np

from carecast.errors import InputError
from carecast.learn.signature import Link, Signature
from carecast.learn.trees import FIRST_CATEGORY_SET, MISSING_AND_ZERO_LEFT, ZERO, Trees

_LINKS: dict[str, Link] = {
    **dict.fromkeys(("regression", "regression_l1", "huber", "fair", "quantile", "mape"), "identity"),
    **dict.fromkeys(("lambdarank", "rank_xendcg", "custom"), "identity"),
    **dict.fromkeys(("poisson", "gamma", "tweedie"), "exp"),
    **dict.fromkeys(("binary", "multiclassova", "cross_entropy"), "sigmoid"),
    "cross_entropy_lambda": "softplus",
    "multiclass": "softmax",
}
# The bits of a split's decision_type.
_CATEGORICAL, _DEFAULT_LEFT, _ZERO_IS_MISSING, _NAN_IS_MISSING = 1, 2, 4, 8


def read_lightgbm(text: str, classes: list[Any] | None = None) -> tuple[Trees, Signature]:
    body, _, trailer = text.partition("\nend of trees\n")
    header, *blocks = (
        dict(line.partition("=")[::2] for line in block.split("\n")) for block in body.split("\nTree=")
    )
    if not blocks:
        raise InputError("This LightGBM model has no trees. Train it first.")
    if any(block.get("is_linear") == "1" for block in blocks):
        raise InputError("Cannot compile LightGBM's linear trees. Train with linear_tree=False.")
    objective, *options = header.get("objective", "custom").split()
    if objective not in _LINKS or header["version"] != "v4":
        raise InputError(
            f"Cannot compile a LightGBM model {header['version']} with the objective {objective}."
        )
    link = "signed-square" if "sqrt" in options and _LINKS[objective] == "identity" else _LINKS[objective]
    slope = next((float(option[8:]) for option in options if option.startswith("sigmoid:")), 1.0)

    n_outputs = int(header["num_tree_per_iteration"])
    if classes is not None and len(classes) != max(n_outputs, 2):
        raise InputError("Cannot compile a LightGBM classifier whose outputs do not match its classes.")
    names = header["feature_names"].split(" ")
    unnamed = names in ([f"{prefix}{k}" for k in range(len(names))] for prefix in ("Column_", ""))
    _, has_categories, categories = trailer.rpartition("\npandas_categorical:")
    return _read_trees(blocks, n_outputs), Signature(
        n_features=len(names),
        n_outputs=n_outputs,
        divisor=(len(blocks) // n_outputs if "average_output" in header else 1) / slope,
        link=link,
        classes=classes,
        feature_names=None if unnamed else names,
        lightgbm_input=True,
        categories=(json.loads(categories) or []) if has_categories else [],
    )


def _read_trees(blocks: list[dict[str, str]], n_outputs: int) -> Trees:
    def joined(name: str, dtype: type) -> np.ndarray:
        return np.array(" ".join(block[name] for block in blocks).split(), dtype)

    # LightGBM numbers a tree's splits and leaves apart, leaves as negative. Here its leaves come last.
    n_splits = joined("num_leaves", np.int64) - 1
    is_split = np.repeat(
        np.tile([True, False], len(blocks)), np.column_stack([n_splits, n_splits + 1]).ravel()
    )
    tree_of = np.repeat(np.arange(len(blocks)), n_splits)

    def by_node(entries: np.ndarray, where: np.ndarray = is_split) -> np.ndarray:
        spread = np.full((len(where), *entries.shape[1:]), -1, entries.dtype)
        spread[where] = entries
        return spread

    children = np.column_stack([joined("left_child", np.int64), joined("right_child", np.int64)])
    children = np.where(children < 0, n_splits[tree_of, None] + ~children, children)

    decisions, thresholds = joined("decision_type", np.int64), joined("threshold", np.float64)
    # Where a split knows no missing values, LightGBM takes NaN for zero.
    knows_missing = decisions & (_ZERO_IS_MISSING | _NAN_IS_MISSING) > 0
    missing_right = np.where(knows_missing, decisions & _DEFAULT_LEFT == 0, thresholds < 0)
    rules = missing_right + np.where(decisions & _ZERO_IS_MISSING, MISSING_AND_ZERO_LEFT, 0)

    sets: dict[tuple[str, ...], int] = {}
    for split in np.flatnonzero(decisions & _CATEGORICAL):
        block, number = blocks[tree_of[split]], int(thresholds[split])
        start, stop = map(int, block["cat_boundaries"].split()[number : number + 2])
        words = tuple(block["cat_threshold"].split()[start:stop])
        rules[split] = FIRST_CATEGORY_SET + sets.setdefault(words, len(sets))
    category_sets = np.zeros((len(sets), max(map(len, sets), default=1)), np.uint32)
    for words, number in sets.items():
        category_sets[number, : len(words)] = np.array(words, np.uint32)

    # LightGBM replaces tiny values with zero, so no threshold may part them from it.
    thresholds[(thresholds >= 0) & (thresholds < ZERO)] = ZERO
    thresholds[(thresholds < 0) & (thresholds >= -ZERO)] = np.nextafter(-ZERO, -1)
    return Trees.from_links(
        sizes=2 * n_splits + 1,
        outputs=np.arange(len(blocks)) % n_outputs,
        children=by_node(children),
        features=by_node(joined("split_feature", np.int64)),
        thresholds=by_node(thresholds),
        rules=by_node(rules),
        values=by_node(joined("leaf_value", np.float64), ~is_split)[:, None],
        category_sets=category_sets,
    )

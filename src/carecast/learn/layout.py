"""Trees arranged for the kernels in `walk`.

Values are compared as keys: unsigned integers that sort as the floats do. Each pair of a column and a rule
that some split uses is a slot, with a key of its own for every row. A missing value's key is the lowest or
the highest, as the rule says, so that the walk needs no case for it. Slot 0 always holds the lowest key.

A node is (threshold, slot, step), and the next node is `node + step + (keys[slot] > threshold)`. A leaf has
slot 0 and step 0, so it stays where it is; its threshold field holds its number.
"""

from typing import NamedTuple

import numpy as np

from carecast.learn.trees import FIRST_CATEGORY_SET, Trees

TILE = 32
"""Rows whose keys for one slot lie side by side. A node's slot is stored multiplied by this."""
NARROW = np.dtype([("threshold", np.uint32), ("slot", np.uint16), ("step", np.uint16)], align=True)
WIDE = np.dtype([("threshold", np.uint64), ("slot", np.uint32), ("step", np.uint32)], align=True)

# Each array that a kernel is passed adds to the time of a single row, so the small ones travel as one, the
# plan: this header, an entry for each tree, (column, rule) for each slot after slot 0 in
# column order, and the category sets.
N_FEATURES, N_TREES, N_SLOTS, SET_WORDS, REFUSES_INFINITY, HEADER = range(6)
# A tree's entry. All rows take its common steps, before any is asked whether it has reached a leaf.
ROOT, DEPTH, COMMON_STEPS, OUTPUT, PER_TREE = range(5)


class TreeLayout(NamedTuple):
    nodes: np.ndarray
    values: np.ndarray
    plan: np.ndarray


def lay_out(trees: Trees, n_features: int, refuses_infinity: bool) -> TreeLayout:
    """Nodes take 8 bytes where float32 thresholds and 16-bit slots and steps will do, and 16 otherwise."""
    splits, leaves = np.flatnonzero(trees.features >= 0), np.flatnonzero(trees.features < 0)
    n_rules = FIRST_CATEGORY_SET + len(trees.category_sets)
    pairs = trees.features[splits].astype(np.int64) * n_rules + trees.rules
    used = np.unique(pairs)
    slots = (np.searchsorted(used, pairs) + 1) * TILE
    steps = trees.left_children() - splits
    narrow = trees.single_precision and max(slots.max(initial=0), steps.max(initial=0)) < 2**16

    nodes = np.zeros(len(trees.features), NARROW if narrow else WIDE)
    thresholds = _keys(trees.thresholds.astype(np.float32 if narrow else np.float64))
    nodes["threshold"][splits] = np.where(trees.rules >= FIRST_CATEGORY_SET, 0, thresholds)
    nodes["threshold"][leaves] = np.arange(len(leaves))
    nodes["slot"][splits] = slots
    nodes["step"][splits] = steps
    deepest, mean_depths = trees.depths()
    usual = mean_depths.astype(np.int64) + 2
    plan = np.concatenate(
        [
            [n_features, len(trees), len(used) + 1, trees.category_sets.shape[1], refuses_infinity],
            np.column_stack(
                [trees.roots, deepest, np.where(deepest > usual + 1, usual, deepest), trees.outputs]
            ).ravel(),
            np.column_stack(np.divmod(used, n_rules)).ravel(),
            trees.category_sets.ravel(),
        ],
        dtype=np.int64,
    )
    return TreeLayout(nodes, np.array(trees.values, order="C"), plan)


def _keys(thresholds: np.ndarray) -> np.ndarray:
    # Adding zero turns -0.0 into 0.0, which neither zero exceeds.
    bits = (thresholds + 0).view(f"u{thresholds.itemsize}")
    sign = bits.dtype.type(1 << (8 * bits.itemsize - 1))
    return np.where(bits >= sign, ~bits, bits | sign)

"""Lists of lists, kept flat: list `i` is at `first[i]:first[i + 1]`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def firsts(counts: Array) -> Array:
    return np.concatenate(([0], np.cumsum(counts, dtype=np.int64)))


def ranges(starts: Array, counts: Array) -> Array:
    """`arange(start, start + count)` of each pair, joined."""
    ends = counts.cumsum()
    return np.arange(ends[-1] if len(ends) else 0) + (starts - ends + counts).repeat(counts)


def members(first: Array, lists: Array) -> tuple[Array, Array]:
    """The flat positions of everything in `lists`, and beside each the list that it is in."""
    starts = first[lists]
    counts = first[lists + 1] - starts
    return ranges(starts, counts), lists.repeat(counts)


def grouped(owner: Array, lists: int) -> tuple[Array, Array]:
    """`first`, and the order that puts items into their owners' lists."""
    return firsts(np.bincount(owner, minlength=lists)), np.argsort(owner, kind="stable")

"""Names for NumPy arrays by what they hold, and grouping by a code."""

import numpy as np
from numpy.typing import NDArray

Ints = NDArray[np.int64]
Floats = NDArray[np.float64]
Flags = NDArray[np.bool_]


def groups(codes: Ints) -> list[tuple[int, Ints]]:
    """Each distinct code with its positions, in order.

    >>> groups(np.array([7, 3, 7]))
    [(3, array([1])), (7, array([0, 2]))]
    """
    order = np.argsort(codes, kind="stable")
    parts = np.split(order, np.flatnonzero(np.diff(codes[order])) + 1)
    return [(int(codes[part[0]]), part) for part in parts if len(part)]

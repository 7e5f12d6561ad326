"""What a forest takes, and how the sum of its leaves becomes its answer."""

from collections.abc import Callable
from typing import Any, Literal

import msgspec
import numpy as np

Link = Literal["identity", "exp", "signed-square", "sigmoid", "softplus", "softmax", "simplex"]

LEAST_SHARE = 1e-4
"""A student's sum for a class can stray below zero, and no class is ever ruled out altogether."""


def _softmax(sums: np.ndarray) -> np.ndarray:
    powers = np.exp(sums - sums.max(axis=-1, keepdims=True))
    return powers / powers.sum(axis=-1, keepdims=True)


def _simplex(sums: np.ndarray) -> np.ndarray:
    shares = np.maximum(sums, LEAST_SHARE)
    return shares / shares.sum(axis=-1, keepdims=True)


LINKS: dict[str, Callable[[Any], Any]] = {
    "identity": lambda sums: sums,
    "exp": np.exp,
    "signed-square": lambda sums: sums * np.abs(sums),
    "sigmoid": lambda sums: np.exp(-np.logaddexp(0, -sums)),
    "softplus": lambda sums: np.logaddexp(0, sums),
    "softmax": _softmax,
    "simplex": _simplex,
}


class Signature(msgspec.Struct, frozen=True, kw_only=True):
    """What a forest takes and gives: `link(sum of leaves / divisor)`."""

    n_features: int
    n_outputs: int = 1
    divisor: float = 1.0
    link: Link = "identity"
    classes: list[Any] | None = None
    """A classifier's labels. With two labels and one output, that is the chance of the second."""
    feature_names: list[str] | None = None
    lightgbm_input: bool = False
    """Read input as LightGBM does: infinity is a value, and spaces in names count as underscores."""
    categories: list[list[Any]] = []
    """For each pandas category column that LightGBM was fitted to, its categories in the order of codes."""

"""Check what a fitted model is asked to predict, without importing scikit-learn."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from carecast.errors import InputError, Private


def column_names(X: Any) -> list[str] | None:
    """A frame's column names, if they are text."""
    names = list(getattr(X, "column_names", None) or getattr(X, "columns", ())) if _is_frame(X) else []
    return names if names and all(isinstance(name, str) for name in names) else None


def _is_frame(X: Any) -> bool:
    return hasattr(type(X), "columns")


def check_names(given: Sequence[str] | None, fitted: Sequence[str] | None) -> None:
    if given is None or fitted is None or list(given) == list(fitted):
        return
    # The wording is scikit-learn's, which callers' own tests look for.
    lines = []
    for heading, names in (
        ("Feature names unseen at fit time:", set(given) - set(fitted)),
        ("Feature names seen at fit time, yet now missing:", set(fitted) - set(given)),
    ):
        if names:
            lines += [heading, *(f"- {name}" for name in sorted(names)[:5]), *["- ..."] * (len(names) > 5)]
    if not lines:
        lines.append("Feature names must be in the same order as they were in fit.")
    raise InputError(
        "The feature names should match those that were passed during fit.\n",
        Private("\n".join(lines) + "\n"),
    )


def as_numbers(X: Any) -> np.ndarray:
    """An array of the values, with NaN for what is missing. Whole numbers stay whole."""
    if _is_frame(X) and hasattr(X, "iloc"):
        for name, dtype in X.dtypes.items():
            if dtype.kind in "mMc":
                raise InputError(f"{dtype} values cannot be features. Give numbers.", column=str(name))
    elif _is_frame(X) and hasattr(X, "collect_schema"):
        for name, dtype in X.schema.items():
            if dtype.is_temporal():
                raise InputError(f"{dtype} values cannot be features. Give numbers.", column=name)
    if isinstance(X, np.ndarray) and hasattr(X, "mask"):
        X = np.ma.filled(X.astype(np.float64), np.nan)
    try:
        array = np.asarray(X)
        if array.dtype.kind == "O" and "pandas" in sys.modules:
            array = np.where(sys.modules["pandas"].isna(array), np.nan, array)
        if array.dtype.kind in "OUS":
            array = array.astype(np.float64)
    except ValueError as error:
        raise InputError("Features must be numbers, in rows of one length. Encode text first.") from error
    if array.dtype.kind == "c":
        raise InputError("Complex data not supported.")
    if array.dtype.kind not in "fiub":
        raise InputError(f"{array.dtype} values cannot be features. Give numbers.")
    return array


def as_matrix(X: Any, n_features: int, model: str) -> np.ndarray:
    """Rows of numbers, of the width that the model was fitted to."""
    if hasattr(X, "tocsr"):
        raise InputError("Sparse input is not supported. Pass X.toarray().")
    array = X if type(X) is np.ndarray and X.dtype.kind == "f" else as_numbers(X)
    if array.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows, got {array.ndim}D. "
            "Reshape your data: X.reshape(1, -1) for one row, X.reshape(-1, 1) for one feature."
        )
    if array.shape[1] != n_features:
        raise InputError(
            f"X has {array.shape[1]} features, but {model} is expecting {n_features} features as input."
        )
    return array


def refuse_values(refused: np.ndarray, names: Sequence[str] | None, message: str) -> None:
    """Raise at the first true cell, if there is one. Rows count from 0, as the caller's array does."""
    if refused.any():
        row, column = divmod(int(refused.argmax()), refused.shape[1])
        raise InputError(message, row=row, column=str(column if names is None else names[column]))

"""What the scikit-learn estimators share: checks of their training data and settings."""

from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from carecast.errors import InputError, Private


def training_data(
    estimator: BaseEstimator, X: Any, y: Any, groups: Any, dtype: type
) -> tuple[np.ndarray, np.ndarray, np.ndarray | None]:
    """Checked arrays, with the groups numbered from 0. This also notes the features' count and names."""
    try:
        X, y = validate_data(estimator, X, y, dtype=dtype, order="C", ensure_all_finite="allow-nan")
        if is_classifier(estimator):
            check_classification_targets(y)
        else:
            y = y.astype(np.float64)
            if not np.isfinite(y).all():
                raise ValueError("Input y contains NaN or infinity.")
    except ValueError as error:
        remedy = " Leave out the rows whose target is unknown." if "Input y contains" in str(error) else ""
        raise InputError(Private(str(error), "The training data cannot be used."), remedy) from None
    if groups is None:
        return X, y, None
    groups = np.asarray(groups)
    if groups.shape != y.shape:
        raise InputError(f"groups must have one entry for each of the {len(y)} rows.")
    if any(group is None or str(group) in ("nan", "<NA>", "NaT") for group in set(groups.tolist())):
        raise InputError("groups has missing entries. Give each such row a group of its own.")
    _, numbers = np.unique(groups.astype(str) if groups.dtype == object else groups, return_inverse=True)
    if numbers.max() == 0:
        raise InputError("All rows are in one group, so none can be held out. Leave groups out.")
    return X, y, numbers


def feature_names(estimator: BaseEstimator) -> list[str] | None:
    return estimator.feature_names_in_.tolist() if hasattr(estimator, "feature_names_in_") else None


def note_features(estimator: BaseEstimator, count: int, names: list[str] | None) -> None:
    estimator.n_features_in_ = count
    if names is not None:
        estimator.feature_names_in_ = np.array(names, object)


def plain_settings(estimator: BaseEstimator) -> dict[str, Any]:
    """The settings that a model file can hold. Objects, such as a splitter, go back to their defaults."""
    plain = str | int | float | np.number | None
    return {
        name: value for name, value in estimator.get_params(deep=False).items() if isinstance(value, plain)
    }


def seed_of(random_state: Any) -> int:
    if isinstance(random_state, Integral):
        return int(random_state)
    return int(check_random_state(random_state).randint(2**31))


def threads_of(n_jobs: int | None) -> int:
    """scikit-learn's `n_jobs` as `carecast.parallel` counts threads."""
    return 1 if n_jobs is None else max(n_jobs, 0)


def require_choice(name: str, value: Any, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise InputError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")


def require_count(name: str, value: Any) -> None:
    if not isinstance(value, Integral) or isinstance(value, bool) or int(value) < 1:
        raise InputError(f"{name} must be a whole number, 1 or more; got {value!r}.")


def require_number(name: str, value: Any, zero_allowed: bool = False) -> None:
    if not isinstance(value, Real) or not (0 < float(value) < np.inf or (zero_allowed and value == 0)):
        raise InputError(
            f"{name} must be a number {'of 0 or more' if zero_allowed else 'above 0'}; got {value!r}."
        )

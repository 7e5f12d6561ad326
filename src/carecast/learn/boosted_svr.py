"""AdaBoost.R2 over support vector regressors with an RBF kernel."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.model_selection import GroupKFold, KFold
from sklearn.utils.validation import check_is_fitted

from carecast.errors import InputError
from carecast.learn import estimators
from carecast.learn.kernel_ensemble import KernelEnsemble, Scaling
from carecast.learn.kernel_widths import KernelSettings, estimate_settings
from carecast.learn.rbf import similarities
from carecast.learn.svr_members import ExactMembers, Members, SharedMembers, boost
from carecast.model_files import Packed, Saveable
from carecast.parallel import one_blas_thread

_SEARCH_ROWS = 20_000
_FACTORS = {"gamma": (0.01, 0.1, 0.3, 1, 3), "C": (0.001, 0.01, 0.1, 0.3, 1, 3, 10), "epsilon": (1, 4)}
"""The built-in grid, as multiples of the given or estimated settings."""


class BoostedSVR(Saveable, RegressorMixin, BaseEstimator):
    """Boosted support vector regression, in time that grows in step with the rows.

    Features and target are standardised inside, and `C`, `gamma` and `epsilon` apply on that scale. A
    missing feature takes its column's mean and raises a flag.

    Parameters
    ----------
    n_estimators : rounds of boosting, at most.
    members : "shared" fits each member to all rows, on one set of `n_centres` centres. "exact" fits each
        with LIBSVM to a weighted draw of `draw_size` rows.
    C, gamma, epsilon : as in `sklearn.svm.SVR`, or "auto" to estimate them from the training rows. An
        estimated `gamma` has a value for each feature.
    learning_rate, loss : as in `sklearn.ensemble.AdaBoostRegressor`.
    search : True cross-validates a grid around those settings. A dict gives the values to try for any of
        "C", "gamma" and "epsilon".
    cv : the search's number of folds, or a scikit-learn splitter.
    scoring : the error that the search minimises, "rmse" or "mae".
    n_jobs : threads for large predictions; -1 for all cores.

    Attributes
    ----------
    C_, gamma_, epsilon_ : the settings used.
    search_results_ : after a search, each candidate's settings and error, best first.
    ensemble_ : the fitted members, which can be saved and used without scikit-learn.

    >>> X = np.linspace(0, 6, 200)[:, None]
    >>> BoostedSVR().fit(X, np.sin(X[:, 0])).predict([[np.pi / 2]]).round(2)
    array([1.])
    """

    kind = "boosted-svr"

    def __init__(
        self,
        n_estimators: int = 10,
        *,
        members: str = "shared",
        n_centres: int = 256,
        draw_size: int = 1000,
        C: float | str = "auto",
        gamma: float | str = "auto",
        epsilon: float | str = "auto",
        learning_rate: float = 0.1,
        loss: str = "linear",
        search: bool | Mapping[str, Sequence[float]] = False,
        cv: Any = 3,
        scoring: str = "rmse",
        n_jobs: int | None = -1,
        random_state: Any = 0,
    ) -> None:
        self.n_estimators = n_estimators
        self.members = members
        self.n_centres = n_centres
        self.draw_size = draw_size
        self.C = C
        self.gamma = gamma
        self.epsilon = epsilon
        self.learning_rate = learning_rate
        self.loss = loss
        self.search = search
        self.cv = cv
        self.scoring = scoring
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        """Learn `y` from the rows of `X`, an array or a frame of numbers. Returns this estimator.

        `groups` asks for settings that suit new patients: a search with each patient in one fold.
        """
        self._check_settings()
        X, y, groups = estimators.training_data(self, X, y, groups, np.float64)
        with one_blas_thread():
            self._fit(X, y, groups)
        return self

    def _fit(self, X: np.ndarray, y: np.ndarray, groups: np.ndarray | None) -> None:
        rng = np.random.default_rng(estimators.seed_of(self.random_state))
        scaling = Scaling.standardising(X)
        centre, spread = y.mean(), y.std() or 1.0
        points, y = scaling.points(X), (y - centre) / spread

        settings = self._starting_settings(points, y, rng)
        # The estimate takes rows to be independent, and so would learn to recognise each patient.
        searches = self.search or (groups is not None and not {"C", "gamma"} <= set(self._given()))
        self.search_results_ = self._search(points, y, groups, settings, spread, rng) if searches else []
        if self.search_results_:
            best = self.search_results_[0]
            settings = KernelSettings(np.array(best["gamma"]), best["C"], best["epsilon"])
        self.C_, self.gamma_, self.epsilon_ = settings.C, settings.gammas, settings.epsilon

        members = self._members(points * np.sqrt(self.gamma_), y, rng)
        kept, votes = boost(
            members, y, self.C_, self.epsilon_, self.n_estimators, self.learning_rate, self.loss
        )
        used = np.unique(np.concatenate([member.used for member in kept]))
        coefficients = np.zeros((len(kept), len(used)))
        for row, member in zip(coefficients, kept, strict=True):
            row[np.searchsorted(used, member.used)] = member.coefficients * spread
        self.ensemble_ = KernelEnsemble(
            replace(scaling, stretches=scaling.stretches * np.sqrt(self.gamma_)),
            np.array(members.candidates[used].T, order="C"),
            coefficients,
            np.array([member.intercept for member in kept]) * spread + centre,
            votes,
            estimators.feature_names(self),
        )

    def predict(self, X: Any) -> np.ndarray:
        """A number for each row of `X`, which has the columns that `fit` was given."""
        check_is_fitted(self)
        return self.ensemble_.predict(X, estimators.threads_of(self.n_jobs))

    def pack(self) -> Packed:
        check_is_fitted(self)
        meta = {"settings": estimators.plain_settings(self), "C": self.C_, "epsilon": self.epsilon_}
        return Packed(self.kind, meta, {"gamma": self.gamma_}, {"ensemble": self.ensemble_.pack()})

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        model = cls(**packed.meta["settings"])
        model.ensemble_ = ensemble = KernelEnsemble.restore(packed.parts["ensemble"])
        model.C_, model.epsilon_ = packed.meta["C"], packed.meta["epsilon"]
        model.gamma_, model.search_results_ = packed.array("gamma", np.float64, len(ensemble.centres)), []
        estimators.note_features(model, len(ensemble.scaling.means), ensemble.feature_names)
        return model

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "ensemble_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _check_settings(self) -> None:
        for name in ("n_estimators", "n_centres", "draw_size"):
            estimators.require_count(name, getattr(self, name))
        estimators.require_choice("members", self.members, ("shared", "exact"))
        estimators.require_choice("loss", self.loss, ("linear", "square", "exponential"))
        estimators.require_choice("scoring", self.scoring, ("rmse", "mae"))
        estimators.require_number("learning_rate", self.learning_rate)
        for name, value in self._given().items():
            estimators.require_number(f'{name}, unless it is "auto",', value, name == "epsilon")
        if not isinstance(self.search, bool | np.bool_ | Mapping):
            raise InputError('search must be True, False or a dict such as {"C": [1, 10]}.')
        for name, values in self.search.items() if isinstance(self.search, Mapping) else ():
            estimators.require_choice("A key of search", name, _FACTORS)
            for value in values if np.ndim(values) == 1 and len(values) else [None]:
                estimators.require_number(
                    f'Each entry of the list search["{name}"]', value, name == "epsilon"
                )

    def _given(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in _FACTORS if str(getattr(self, name)) != "auto"}

    def _starting_settings(
        self, points: np.ndarray, y: np.ndarray, rng: np.random.Generator
    ) -> KernelSettings:
        given = {name: float(value) for name, value in self._given().items()}
        gamma = given.pop("gamma", None)
        if gamma is not None and len(given) == 2:
            return KernelSettings(np.full(points.shape[1], gamma), **given)
        estimated = estimate_settings(points, y, gamma, rng)
        return KernelSettings(
            estimated.gammas, given.get("C", estimated.C), given.get("epsilon", estimated.epsilon)
        )

    def _members(self, points: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> Members:
        if self.members == "exact":
            return ExactMembers(points, y, self.draw_size, rng)
        return SharedMembers(points, y, self.n_centres, rng)

    def _search(
        self,
        points: np.ndarray,
        y: np.ndarray,
        groups: np.ndarray | None,
        around: KernelSettings,
        spread: float,
        rng: np.random.Generator,
    ) -> list[dict[str, Any]]:
        """Score one member for each candidate. Boosting changes the error too little to reorder them."""
        start: dict[str, Any] = {"gamma": around.gammas, "C": around.C, "epsilon": around.epsilon}
        if isinstance(self.search, Mapping):
            grid = {name: list(self.search.get(name, [value])) for name, value in start.items()}
        else:
            grid = {name: [value * factor for factor in _FACTORS[name]] for name, value in start.items()}
            grid |= {} if self.search else {name: [start[name]] for name in self._given()}
        gammas = [np.broadcast_to(gamma, points.shape[1]).astype(float) for gamma in grid["gamma"]]
        others = list(product(map(float, grid["C"]), map(float, grid["epsilon"])))

        splitter, seed, power = self.cv, int(rng.integers(2**31)), 2 if self.scoring == "rmse" else 1
        if isinstance(splitter, int | np.integer):
            splitter = min(splitter, len(y) if groups is None else groups.max() + 1)
            splitter = (KFold if groups is None else GroupKFold)(splitter, shuffle=True, random_state=seed)
        totals, scored = np.zeros((len(gammas), len(others))), 0
        for fold in splitter.split(points, y, groups):
            train, test = (rng.permutation(rows)[:_SEARCH_ROWS] for rows in fold)
            scored += len(test)
            for gamma, row in zip(gammas, totals, strict=True):
                members = self._members(points[train] * np.sqrt(gamma), y[train], np.random.default_rng(seed))
                held_out = points[test] * np.sqrt(gamma)
                for position, (C, epsilon) in enumerate(others):
                    member = members.fit(np.ones(len(train)), C, epsilon)
                    answers = similarities(held_out, members.candidates[member.used]) @ member.coefficients
                    row[position] += (np.abs(answers + member.intercept - y[test]) ** power).sum()
        errors = spread * (totals.ravel() / scored) ** (1 / power)
        results = [
            {"gamma": gamma.tolist(), "C": C, "epsilon": epsilon, self.scoring: float(error)}
            for (gamma, (C, epsilon)), error in zip(product(gammas, others), errors, strict=True)
        ]
        return sorted(results, key=lambda result: result[self.scoring])

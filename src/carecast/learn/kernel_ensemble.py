"""A fitted ensemble of RBF regressors. Importing and using this does not need scikit-learn."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from carecast.learn import inputs
from carecast.learn.rbf import weighted_medians
from carecast.model_files import Packed, Saveable
from carecast.parallel import spans, thread_map

_SIMILARITIES_PER_THREAD = 1_000_000


@dataclass(frozen=True)
class Scaling:
    """Turns rows into points: gaps take the mean and raise a flag, and then each coordinate is stretched."""

    means: np.ndarray
    flagged: np.ndarray
    """For each column, whether it had gaps in training, and so has a flag."""
    stretches: np.ndarray
    """For each column, then each flag."""

    @classmethod
    def standardising(cls, X: np.ndarray) -> "Scaling":
        gaps = np.isnan(X)
        counts = np.maximum((~gaps).sum(axis=0), 1)
        means = np.nansum(X, axis=0) / counts
        spreads = np.sqrt(np.nansum((X - means) ** 2, axis=0) / counts)
        # Rounding gives a constant column a tiny spread, which must not be blown up.
        varies = spreads > 1e-12 * np.abs(means)
        flagged = gaps.any(axis=0) & ~gaps.all(axis=0)
        stretches = np.divide(1, spreads, out=np.zeros_like(spreads), where=varies)
        return cls(means, flagged, np.concatenate([stretches, np.ones(flagged.sum())]))

    def points(self, X: np.ndarray) -> np.ndarray:
        points = np.subtract(X, self.means, order="C", dtype=np.float64)
        gaps = np.isnan(points)
        points[gaps] = 0
        if len(self.stretches) > len(self.means):
            points = np.ascontiguousarray(np.hstack([points, gaps[:, self.flagged]]))
        points *= self.stretches
        return points


@dataclass(frozen=True)
class KernelEnsemble(Saveable):
    """Members that are each a weighted sum of similarities to shared centres, joined by weighted median."""

    kind = "kernel-ensemble"

    scaling: Scaling
    centres: np.ndarray
    """(coordinate, centre)"""
    coefficients: np.ndarray
    """(member, centre)"""
    intercepts: np.ndarray
    votes: np.ndarray
    feature_names: list[str] | None = None

    def predict(self, X: Any, threads: int = 0) -> np.ndarray:
        inputs.check_names(inputs.column_names(X), self.feature_names)
        X = inputs.as_matrix(X, len(self.scaling.means), "BoostedSVR")
        message = "The value is infinity. Use NaN for what is missing."
        inputs.refuse_values(np.isinf(X), self.feature_names, message)
        out = np.empty(len(X))

        def predict_span(span: slice) -> None:
            points = self.scaling.points(X[span])
            weighted_medians(points, self.centres, self.coefficients, self.intercepts, self.votes, out[span])

        parts = spans(len(X), _SIMILARITIES_PER_THREAD // (self.centres.shape[1] + 1) + 1, threads)
        thread_map(predict_span, parts, len(parts))
        return out

    def first_member(self) -> Self:
        """What there was before any boosting: one SVR, fitted with every row weighing the same."""
        return replace(
            self, coefficients=self.coefficients[:1], intercepts=self.intercepts[:1], votes=self.votes[:1]
        )

    def pack(self) -> Packed:
        own = {name: getattr(self, name) for name in ("centres", "coefficients", "intercepts", "votes")}
        return Packed(self.kind, {"feature_names": self.feature_names}, vars(self.scaling) | own)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        def numbers(name: str, *shape: int | None) -> np.ndarray:
            return packed.array(name, np.float64, *shape, finite=True)

        means, votes, names = numbers("means", None), numbers("votes", None), packed.meta["feature_names"]
        flagged = packed.array("flagged", np.bool_, len(means))
        width = len(means) + int(np.count_nonzero(flagged))
        centres = numbers("centres", width, None)
        if not (len(votes) and (votes > 0).all() and (names is None or len(names) == len(means))):
            raise ValueError("its description contradicts itself")
        return cls(
            Scaling(means, flagged, numbers("stretches", width)),
            centres,
            numbers("coefficients", len(votes), centres.shape[1]),
            numbers("intercepts", len(votes)),
            votes,
            names,
        )

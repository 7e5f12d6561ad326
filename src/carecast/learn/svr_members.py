"""The two kinds of member that AdaBoost.R2 combines, and the boosting itself."""

from typing import NamedTuple, Protocol

import numpy as np

from carecast.learn.kernel_widths import distinct_rows
from carecast.learn.rbf import admm_sweep, similarities

_CHUNK_ROWS = 2048
_FIRST_SWEEPS, _LATER_SWEEPS = 30, 6


class Member(NamedTuple):
    """`intercept + similarities(points, candidates[used]) @ coefficients`"""

    used: np.ndarray
    coefficients: np.ndarray
    intercept: float
    fitted: np.ndarray
    """Its answer for each training row."""


class Members(Protocol):
    candidates: np.ndarray

    def fit(self, row_weights: np.ndarray, C: float, epsilon: float) -> Member:
        """One more member. The weights average one."""


class ExactMembers:
    """Each is LIBSVM's solution on a small weighted draw of the rows."""

    def __init__(self, points: np.ndarray, y: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self.candidates, self._y, self._size, self._rng = points, y, min(size, len(y)), rng

    def fit(self, row_weights: np.ndarray, C: float, epsilon: float) -> Member:
        from sklearn.svm import SVR

        points = self.candidates
        rows, times = np.unique(
            self._rng.choice(len(points), self._size, p=row_weights / row_weights.sum()), return_counts=True
        )
        svr = SVR(gamma=1.0, C=C, epsilon=epsilon).fit(points[rows], self._y[rows], sample_weight=times)
        used, coefficients, intercept = rows[svr.support_], svr.dual_coef_[0], float(svr.intercept_[0])
        fitted = [similarities(chunk, points[used]) @ coefficients for chunk in _chunks(points)]
        return Member(used, coefficients, intercept, np.concatenate(fitted) + intercept)


class SharedMembers:
    """Each solves the SVR problem on all rows, within the span of one set of centres (Nyström's method).

    The solver is ADMM. Row weights enter only its row-wise step, so one inverted Gram matrix serves
    every member, and each starts from the one before.
    """

    def __init__(self, points: np.ndarray, y: np.ndarray, size: int, rng: np.random.Generator) -> None:
        self.candidates = centres = distinct_rows(points, size, rng)
        self._y = y
        strengths, directions = np.linalg.eigh(similarities(centres, centres))
        kept = strengths > 1e-9 * strengths[-1]
        whiten = directions[:, kept] / np.sqrt(strengths[kept])

        # The last column is the intercept's. Chunks keep the float64 similarities small.
        self._basis = np.ones((len(y), kept.sum() + 1), np.float32)
        self._gram = np.zeros((kept.sum() + 1,) * 2)
        for chunk, part in zip(_chunks(points), _chunks(self._basis), strict=True):
            part[:, :-1] = similarities(chunk, centres) @ whiten
            exact = part.astype(np.float64)
            self._gram += exact.T @ exact
        self._whiten = whiten
        self._settings: tuple[float, float] | None = None

    def fit(self, row_weights: np.ndarray, C: float, epsilon: float) -> Member:
        y, sweeps = self._y, _LATER_SWEEPS
        if self._settings != (C, epsilon):
            self._start(C)
            self._settings, sweeps = (C, epsilon), _FIRST_SWEEPS
        fitted, reach = np.empty(len(y)), self._reach * row_weights
        for _ in range(sweeps):
            pull = np.zeros(len(self._weights), np.float32)
            weights = self._weights.astype(np.float32)
            admm_sweep(self._basis, weights, y, epsilon, reach, self._duals, fitted, pull)
            self._weights += self._solve @ (pull - self._penalties * self._weights)
        return Member(
            np.arange(len(self.candidates)), self._whiten @ weights[:-1], float(weights[-1]), fitted
        )

    def _start(self, C: float) -> None:
        """Start from ridge regression. ADMM is quickest when a row's reach is about a typical residual."""
        aim, self._reach = self._basis.T @ self._y.astype(np.float32), 0.5
        for _ in range(2):
            self._penalties = np.append(np.full(len(aim) - 1, self._reach / C), 0)
            self._solve = np.linalg.inv(self._gram + np.diag(self._penalties))
            self._weights = self._solve @ aim
            residuals = self._y - self._basis @ self._weights.astype(np.float32)
            reach, self._reach = self._reach, max(float(np.abs(residuals).mean()), 1e-3)
        self._reach, self._duals = reach, np.zeros(len(self._y))


def boost(
    members: Members, y: np.ndarray, C: float, epsilon: float, rounds: int, learning_rate: float, loss: str
) -> tuple[list[Member], np.ndarray]:
    """Drucker's AdaBoost.R2: the members, and the vote of each."""
    kept: list[Member] = []
    votes: list[float] = []
    row_weights = np.ones(len(y))
    for _ in range(rounds):
        member = members.fit(row_weights, C, epsilon)
        errors = np.abs(member.fitted - y)
        errors /= errors.max() or 1
        losses = errors if loss == "linear" else errors**2 if loss == "square" else -np.expm1(-errors)
        mean_loss = row_weights @ losses / len(y)
        if not 0 < mean_loss < 0.5:
            if not kept or mean_loss == 0:
                kept, votes = [member], [1.0]
            break
        odds = mean_loss / (1 - mean_loss)
        kept.append(member._replace(fitted=np.empty(0)))
        votes.append(-learning_rate * np.log(odds))
        row_weights *= odds ** (learning_rate * (losses.max() - losses))
        row_weights /= row_weights.mean()
    return kept, np.array(votes)


def _chunks(rows: np.ndarray) -> list[np.ndarray]:
    return [rows[start : start + _CHUNK_ROWS] for start in range(0, len(rows), _CHUNK_ROWS)]

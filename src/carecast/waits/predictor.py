"""A fitted predictor for one moment. Using the default one needs neither scikit-learn nor LightGBM."""

from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, get_args

import msgspec
import numpy as np

from carecast import learn
from carecast.arrays import Floats
from carecast.learn.kernel_ensemble import KernelEnsemble
from carecast.model_files import Packed
from carecast.waits import drift
from carecast.waits.cases import Moment
from carecast.waits.features import clock_features, matrix, queue_features
from carecast.waits.queue import Cases, Columns, QueueHistory
from carecast.waits.ranges import WaitRange

ModelName = Literal["auto", "boosted-svr", "paper", "compact-forest", "median", "rolling-mean"]
MODELS: tuple[ModelName, ...] = get_args(ModelName)
_CHUNK = 50_000


class PredictorSpec(msgspec.Struct, frozen=True, kw_only=True):
    moment: Moment
    model: ModelName
    """The one in use, which is `median` where the one asked for could not be learned."""
    features: list[str] = []
    smoother_features: list[str] = []
    """Empty where there is no smoother."""
    learns_root: bool = False
    """The estimator gives the square root of the wait, as a share of the hospital's mean."""
    covariate_centre: list[float] = msgspec.field(default_factory=list, name="clue_centre")
    covariate_scale: list[float] = msgspec.field(default_factory=list, name="clue_scale")
    """These standardise the drift correction's inputs. Model files hold them under the other names."""
    range_features: list[str] = []
    margins_min: tuple[float, float] = (0.0, 0.0)
    """How far the range reaches down and up, where there were too few waits to learn that by case."""
    stretch: float = 1.0
    stretch_by_hospital: dict[str, float] = {}
    error_min: float | None = None
    """Mean absolute error on the last fifth of the training log, before that was learned too."""
    median_error_min: float | None = None


class RawPrediction(NamedTuple):
    """Predictions as trained, before they are corrected by the outcomes since."""

    middle: Floats
    down: Floats
    up: Floats
    unit_min: Floats
    covariates: Floats
    """No columns for a predictor that does not follow drift."""

    def errors(self, actual_min: Floats) -> Floats:
        return np.sqrt(actual_min / self.unit_min) - np.sqrt(self.middle / self.unit_min)

    def corrected(self, weights: Floats) -> WaitRange:
        middle = self.middle
        if self.covariates.shape[1]:
            root = np.sqrt(middle / self.unit_min) + (self.covariates * weights).sum(axis=1)
            middle = np.maximum(root, 0) ** 2 * self.unit_min
        return WaitRange(middle, self.down, self.up)


@dataclass(frozen=True)
class Predictor:
    spec: PredictorSpec
    estimator: Any = None
    """Anything with `predict`, or None for a baseline."""
    margins: tuple[Any, ...] = ()
    """Forests for the 10% and 90% points of the error."""
    smoother: KernelEnsemble | None = None
    """A boosted SVR whose answer is averaged with the trees'."""

    def raw(self, queues: QueueHistory, cases: Cases) -> RawPrediction:
        parts = [
            self.raw_of(inputs(queues, cases[start : start + _CHUNK], self.spec.model))
            for start in range(0, len(cases), _CHUNK)
        ]
        if not parts:
            return RawPrediction._make([*np.zeros((4, 0)), np.zeros((0, 0))])
        return parts[0] if len(parts) == 1 else RawPrediction(*map(np.concatenate, zip(*parts, strict=True)))

    def raw_of(self, columns: Columns) -> RawPrediction:
        middle = self.middle(columns)
        down, up = self.spec.margins_min
        if self.margins:
            table = matrix(columns | {"middle": middle}, self.spec.range_features)
            down, up = -self.margins[0].predict(table), self.margins[1].predict(table)
        least = 0.02 * (middle + columns["usual_wait"]) + 1e-3
        covariates = np.zeros((len(middle), 0))
        if self.spec.covariate_scale:
            covariates = drift.covariates(
                columns, middle, np.array(self.spec.covariate_centre), np.array(self.spec.covariate_scale)
            )
        return RawPrediction(
            middle, np.maximum(down, least), np.maximum(up, least), drift.unit_min(columns), covariates
        )

    def middle(self, columns: Columns) -> Floats:
        """Minutes from each case's anchor to its start. Never negative: nobody starts before arriving."""
        spec = self.spec
        if self.estimator is None:
            return baseline(spec.model, spec.moment, columns)
        found = self.estimator.predict(learner_input(spec.model, columns, spec.features))
        if self.smoother:
            smooth = self.smoother.predict(learner_input("boosted-svr", columns, spec.smoother_features))
            found = (found + smooth) / 2
        if spec.model == "paper":
            found = found + _until_due(columns)
        return (
            np.maximum(found, 0) ** 2 * drift.unit_min(columns) if spec.learns_root else np.maximum(found, 0)
        )

    def target(self, columns: Columns, actual_min: Floats) -> Floats:
        """What the estimator must learn for `middle` to give `actual_min`. The paper's is the delay."""
        if self.spec.learns_root:
            return np.sqrt(actual_min / drift.unit_min(columns))
        return actual_min - _until_due(columns) if self.spec.model == "paper" else actual_min

    def amended(self, **changes: Any) -> Self:
        """A copy with these changes to its spec."""
        return replace(self, spec=msgspec.structs.replace(self.spec, **changes))

    def stretch(self, hospital: str) -> float:
        return self.spec.stretch_by_hospital.get(hospital, self.spec.stretch)

    def pack(self) -> Packed:
        parts = {name: part.pack() for name, part in zip(("low", "high"), self.margins, strict=False)}
        if self.estimator is not None:
            parts["middle"] = self.estimator.pack()
        if self.smoother:
            parts["smoother"] = self.smoother.pack()
        return Packed("wait-predictor", msgspec.to_builtins(self.spec), parts=parts)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        spec, parts = msgspec.convert(packed.meta, PredictorSpec), packed.parts
        if {len(spec.covariate_centre), len(spec.covariate_scale)} not in ({0}, {drift.MEASURED}):
            raise ValueError("its description contradicts itself")
        estimator: Any = None
        if spec.model in ("boosted-svr", "paper"):
            estimator = learn.BoostedSVR.restore(parts["middle"])
        elif spec.model in ("auto", "compact-forest"):
            estimator = learn.CompiledForest.restore(parts["middle"])
        sides = ("low", "high") if spec.range_features else ()
        margins = tuple(learn.CompiledForest.restore(parts[side]) for side in sides)
        smoother = KernelEnsemble.restore(parts["smoother"]) if spec.smoother_features else None
        return cls(spec, estimator, margins, smoother)


def inputs(queues: QueueHistory, cases: Cases, model: ModelName) -> Columns:
    columns = queue_features(queues, cases)
    return columns | clock_features(queues, cases) if model == "paper" else columns


def baseline(model: ModelName, moment: Moment, columns: Columns) -> Floats:
    """The median for this kind of visit, or the mean of the last ten.

    The rolling mean is of delays past the appointment, which for walk-ins are their waits.
    """
    if model == "rolling-mean":
        delay = np.where(np.isnan(columns["delay_10"]), columns["usual_delay"], columns["delay_10"])
        total = columns["early_by"] + delay
    else:
        total = columns["usual_delay" if moment == "booking" else "usual_median"]
    total = np.maximum(total, 0).astype(np.float64)
    return np.maximum(total + columns["lead"], total / 2) if moment == "waiting" else total


def _until_due(columns: Columns) -> Floats:
    return np.asarray(columns["early_by"] + np.minimum(columns["lead"], 0), np.float64)


def learner_input(model: ModelName, columns: Columns, names: list[str]) -> np.ndarray:
    table = matrix(columns, names)
    if model == "boosted-svr":
        # A kernel needs every value, and distances that a long night's silence does not swamp.
        return np.arcsinh(np.nan_to_num(table) / 10)
    return table

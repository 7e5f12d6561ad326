"""A fitted predictor for one moment. Using the default one needs neither scikit-learn nor LightGBM."""

from dataclasses import dataclass
from typing import Any, Literal, Self, get_args

import msgspec
import numpy as np

from carecast import learn
from carecast.model_files import Packed
from carecast.waits.cases import Moment
from carecast.waits.features import clock_only, describe, matrix
from carecast.waits.log import Floats
from carecast.waits.queue import Cases, Columns, Queues
from carecast.waits.ranges import Spread

ModelName = Literal["auto", "boosted-svr", "paper", "compact-forest", "median", "rolling-mean"]
MODELS: tuple[ModelName, ...] = get_args(ModelName)
_CHUNK = 50_000


class Recipe(msgspec.Struct, frozen=True, kw_only=True):
    moment: Moment
    model: ModelName
    """The one in use, which is `median` where the one asked for could not be learned."""
    features: list[str] = []
    range_features: list[str] = []
    margins_min: tuple[float, float] = (0.0, 0.0)
    """How far the range reaches down and up, where there were too few waits to learn that by case."""
    stretch: float = 1.0
    stretch_by_hospital: dict[str, float] = {}
    error_min: float | None = None
    """Mean absolute error on the last fifth of the training log, before that was learned too."""
    median_error_min: float | None = None


@dataclass(frozen=True)
class Predictor:
    recipe: Recipe
    estimator: Any = None
    """Anything with `predict`, or None for a baseline."""
    margins: tuple[Any, ...] = ()
    """Forests for the 10% and 90% points of the error."""

    def spread(self, queues: Queues, cases: Cases) -> Spread:
        parts = [
            self.spread_of(inputs(queues, cases[start : start + _CHUNK], self.recipe.model))
            for start in range(0, len(cases), _CHUNK)
        ]
        if len(parts) == 1:
            return parts[0]
        return Spread(*(np.concatenate([[], *(part[side] for part in parts)]) for side in range(3)))

    def spread_of(self, columns: Columns) -> Spread:
        middle = self.middle(columns)
        down, up = self.recipe.margins_min
        if self.margins:
            shown = matrix(columns | {"middle": middle}, self.recipe.range_features)
            down, up = -self.margins[0].predict(shown), self.margins[1].predict(shown)
        least = 0.02 * (middle + columns["usual_wait"]) + 1e-3
        return Spread(middle, np.maximum(down, least), np.maximum(up, least))

    def middle(self, columns: Columns) -> Floats:
        """Minutes from each case's anchor to its start. Never negative: nobody starts before arriving."""
        recipe = self.recipe
        if self.estimator is None:
            return baseline(recipe.model, recipe.moment, columns)
        found = self.estimator.predict(learner_input(recipe.model, columns, recipe.features))
        return np.maximum(found + offset(recipe.model, columns), 0)

    def stretch(self, hospital: str) -> float:
        return self.recipe.stretch_by_hospital.get(hospital, self.recipe.stretch)

    def pack(self) -> Packed:
        parts = {name: part.pack() for name, part in zip(("low", "high"), self.margins, strict=False)}
        if self.estimator is not None:
            parts["middle"] = self.estimator.pack()
        return Packed("wait-predictor", msgspec.to_builtins(self.recipe), parts=parts)

    @classmethod
    def unpack(cls, packed: Packed) -> Self:
        recipe, parts = msgspec.convert(packed.meta, Recipe), packed.parts
        estimator = None
        if recipe.model in ("boosted-svr", "paper"):
            estimator = learn.BoostedSVR.restore(parts["middle"])
        elif recipe.model in ("auto", "compact-forest"):
            estimator = learn.CompiledForest.restore(parts["middle"])
        sides = ("low", "high") if recipe.range_features else ()
        return cls(recipe, estimator, tuple(learn.CompiledForest.restore(parts[side]) for side in sides))


def inputs(queues: Queues, cases: Cases, model: ModelName) -> Columns:
    columns = describe(queues, cases)
    return columns | clock_only(queues, cases) if model == "paper" else columns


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


def offset(model: ModelName, columns: Columns) -> Any:
    """The paper learns the start's distance from the appointment. The others learn the wait itself."""
    return columns["early_by"] + np.minimum(columns["lead"], 0) if model == "paper" else 0.0


def learner_input(model: ModelName, columns: Columns, names: list[str]) -> np.ndarray:
    shown = matrix(columns, names)
    if model == "boosted-svr":
        # A kernel needs every value, and distances that a long night's silence does not swamp.
        return np.arcsinh(np.nan_to_num(shown) / 10)
    return shown

"""What to forecast, apart from the series and the model."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Real

import numpy as np

from carecast.errors import InputError
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import LEVELS
from carecast.forecasting.steps import (
    Covariate,
)
from carecast.metrics import METRICS, Metric

DEFAULT_QUANTILES = (0.1, 0.5, 0.9)


@dataclass(frozen=True)
class ForecastRequest:
    horizon: int = 24
    quantiles: Sequence[float] = DEFAULT_QUANTILES
    calendar: Calendar = field(default_factory=Calendar)
    threshold: float | None = None
    step_us: int | None = None
    """None for each series' own."""
    smooth: bool = False
    """Leave a count's quantiles unrounded, so that chances can be read off them later."""
    judged: bool = False
    """The series holds only believed readings already, as a workspace's does."""
    metric: Metric | None = None
    covariates: Mapping[str, Mapping[str, Covariate]] = field(default_factory=dict)
    """By series and name."""
    sites: Mapping[str, str] = field(default_factory=dict)
    """The hospital of each series that is only a part of one."""

    def __post_init__(self) -> None:
        if not isinstance(self.horizon, int | np.integer) or self.horizon < 1:
            raise InputError(f"The horizon is {self.horizon!r}. Give a whole number of steps, 1 or more.")
        levels = list(self.quantiles) if isinstance(self.quantiles, Iterable) else [self.quantiles]
        if not all(isinstance(level, Real) and LEVELS[0] <= level <= LEVELS[-1] for level in levels):
            raise InputError("Give each quantile as a share from 0.001 to 0.999, such as 0.9.")
        if self.threshold is not None and not (
            isinstance(self.threshold, Real) and math.isfinite(self.threshold)
        ):
            raise InputError("The threshold must be a finite number.")
        object.__setattr__(self, "quantiles", sorted(set(levels)))

    @property
    def adds_up(self) -> bool:
        """A step is the sum of its readings, and not the latest of them."""
        return self.metric is not None and METRICS[self.metric].adds_up

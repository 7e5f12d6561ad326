"""The interface that every forecaster has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.steps import History, Unsuitable


class Model(ABC):
    name: ClassVar[str]
    threaded: ClassVar[bool] = False
    """Its `predict` releases the interpreter lock. Small NumPy operations gain nothing from threads."""
    learns_effects: ClassVar[bool] = False
    """It uses the calendar, covariates and uplifts."""

    def prepared(self, histories: Sequence[History]) -> "Model":
        """This model, ready for these series. One that trains them together does so here."""
        return self

    @abstractmethod
    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        """The `leads` steps after the last reading. Raises `Unsuitable` for a series that it cannot do."""

    def predict_long(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        """The same for a series that is read only once a week or a month."""
        raise Unsuitable(f"{self.name} needs readings at least once a day")

"""The interface that every forecaster has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.steps import History


class Model(ABC):
    name: ClassVar[str]
    threaded: ClassVar[bool] = False
    """Its `predict` releases the interpreter lock. Small NumPy operations gain nothing from threads."""

    def prepared(self, histories: Sequence[History]) -> "Model":
        """This model, ready for these series. One that trains them together does so here."""
        return self

    @abstractmethod
    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        """The `leads` steps after the last reading. Raises `Unsuitable` for a series that it cannot do."""

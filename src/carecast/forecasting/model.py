"""The interface that every forecaster has."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.steps import History


class Model(ABC):
    name: ClassVar[str]
    suits_processes: ClassVar[bool] = False
    """It is plain NumPy and keeps nothing between series, so a copy in another process gives the same."""

    def prepared(self, histories: Sequence[History]) -> "Model":
        """This model, ready for these series. One that trains them together does so here."""
        return self

    @abstractmethod
    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        """The `leads` steps after the last reading. Raises `Unsuitable` for a series that it cannot do."""

"""What `auto` has learned of one series. It forecasts from the latest readings alone, in constant time."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from carecast.forecasting.cycles import to_root
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.model import Model
from carecast.forecasting.persistence import present_state, remembered
from carecast.forecasting.spread import Spread
from carecast.forecasting.steps import Floats, History, Unsuitable

RECENT_DAYS = 3
"""Readings from this long before a fit are read afresh at each use, so they may be revised or come late."""
_SURPRISE_DEVIATIONS = 4


@dataclass(frozen=True)
class Fit:
    """On the root scale. `usual`, `closed` and each covariate have an element for every step from `first`."""

    first: int
    end: int
    """The number of the first step that it had not seen."""
    usual: Floats
    """NaN where a reading is to be ignored."""
    closed: Floats
    """One where the hospital is closed, and zero elsewhere."""
    covariates: Floats
    memory: Floats
    """Of the departures from the usual before `first`."""
    weights: Floats
    """For each lead, of the present state and then of the covariates."""
    deviation: Floats
    """Of each step from `end`, as forecast then."""
    growth: Floats
    """For each lead, the part of that which comes from looking so far ahead. The rest is the time of day's."""
    shape: Floats

    def ahead(self, history: History, leads: int) -> Distribution:
        """The steps after `history`. Leads past the fitted ones are taken to be like the last."""
        residuals = self._residuals(history)
        state = present_state(
            remembered(residuals, history.per_day, self.memory), residuals[-1], history.per_day
        )
        steps = slice(len(residuals), len(residuals) + leads)
        fitted = np.minimum(np.arange(leads), len(self.weights) - 1)
        of_state, of_covariates = np.split(self.weights[fitted], [len(state)], axis=1)
        centre = (
            self.usual[steps] + of_state @ state + (of_covariates * self.covariates[:, steps].T).sum(axis=1)
        )
        # Past the fitted steps, the same time on an earlier day stands in.
        later = np.arange(leads) + history.end - self.end
        days_past = np.maximum((later - len(self.deviation)) // history.per_day + 1, 0)
        later = np.maximum(later - days_past * history.per_day, 0)
        deviation = self.deviation[later] * (self.growth[fitted] / self.growth[later])
        ahead = Spread(deviation, self.shape).around(Fitted.name, centre)
        ahead.is_whole = history.is_count
        shut = self.closed[steps] > 0
        ahead.mean[shut] = ahead.grid[shut] = 0
        return ahead

    def holds_for(self, history: History, leads: int) -> bool:
        """False if it does not reach that far, or if the readings may show a spike, a new level or new hours."""
        if not self.end <= history.end <= self.first + len(self.usual) - leads:
            return False
        residuals = self._residuals(history)
        level = present_state(self.memory, np.nan, history.per_day)[-1]
        opened = self._recent(history) * self.closed[: len(residuals)] > 0
        return not (opened | (np.abs(residuals - level) > _SURPRISE_DEVIATIONS * self.deviation.max())).any()

    def _recent(self, history: History) -> Floats:
        unread = np.full(max(history.first - self.first, 0), np.nan)
        return np.append(unread, history.values[max(self.first - history.first, 0) :]).astype(np.float32)

    def _residuals(self, history: History) -> Floats:
        roots = to_root(self._recent(history))
        return roots - self.usual[: len(roots)]


@dataclass(frozen=True)
class Fitted(Model):
    """`auto` with its fits already made. It needs only the last days of each history."""

    name = "auto"
    fits: Mapping[str, Fit]

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        fit = self.fits[history.hospital_id]
        if not fit.holds_for(history, leads):
            raise Unsuitable("it has to be fitted again")
        return fit.ahead(history, leads)

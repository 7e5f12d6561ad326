"""The default forecaster: the usual day and week, the calendar, and how today's departure carries on."""

import numpy as np

from carecast.arrays import Flags
from carecast.forecasting.baselines import WeeklyMean
from carecast.forecasting.breaks import closed_slots, level_change, moved_to_new_level, without_spikes
from carecast.forecasting.cycles import to_root
from carecast.forecasting.day_effects import DayTable
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.gaps import fill_recurring_gaps
from carecast.forecasting.model import Model
from carecast.forecasting.persistence import fit_persistence
from carecast.forecasting.seasonality import Seasonality, seasonality
from carecast.forecasting.spread import around_root
from carecast.forecasting.steps import Floats, History

_FEWEST_READINGS = 8
_YEARLY_DAYS = 1000
"""What the season or a date did in one earlier year is mostly chance, so it takes nearly three."""
_LEVEL_CHANGES = 3


class Auto(Model):
    """With too few readings to fit, it hands over to `weekly-mean`, and the output says so."""

    name = "auto"

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        per_day, length = history.per_day, len(history.values)
        # A holiday is compared with the other days of its week, so the seasonality runs a week further.
        reach = leads + 8 * per_day
        roots = without_spikes(to_root(history.values.astype(np.float32)), per_day)
        values = np.where(roots == roots, history.values, np.nan).astype(np.float32)
        closed = closed_slots(values, per_day)
        closed = np.resize(np.roll(closed, length), length + reach)
        roots[closed[:length]] = np.nan
        read = np.flatnonzero(roots == roots)
        if len(read) < _FEWEST_READINGS or read[-1] - read[0] < 1.2 * per_day:
            return WeeklyMean().predict(history, leads, calendar)

        filled = to_root(fill_recurring_gaps(values, per_day))
        filled[closed[:length]] = np.nan
        unusual = calendar.is_unusual(np.arange(history.first, history.end) // per_day)
        if np.count_nonzero(~unusual[read]) < max(0.75 * len(read), 14 * per_day):
            unusual[:] = False  # Too little would be left to learn the week from.
        filled, usual = _at_todays_level(filled, unusual, per_day, reach)
        roots = np.where(roots == roots, filled, np.nan)
        expected = usual.level + usual.cycles
        expected[closed] = to_root(np.zeros(1))
        residuals = roots - expected[:length]
        if np.count_nonzero(residuals == residuals) < _FEWEST_READINGS / 2:
            return WeeklyMean().predict(history, leads, calendar)

        covariates = []
        has_years = len(read) > _YEARLY_DAYS * per_day / 4 and length > _YEARLY_DAYS * per_day
        if has_years or calendar:
            days = DayTable(residuals, expected, history.first, per_day, calendar)
            effects = days.named_effects()
            if has_years:
                covariates = days.season_covariates()
                effects = effects + days.date_effects(effects)
            expected += effects
            residuals -= effects[:length]

        persistence = fit_persistence(residuals, per_day, leads, covariates)
        coming = slice(length, length + leads)
        centre = expected[coming] + persistence.forecast
        ahead = around_root(
            self.name, centre, persistence.errors, persistence.variance, persistence.inflation
        )
        ahead.is_whole = history.is_count
        ahead.mean[closed[coming]] = ahead.grid[closed[coming]] = 0
        return ahead


def _at_todays_level(roots: Floats, unusual: Flags, per_day: int, reach: int) -> tuple[Floats, Seasonality]:
    """Move what came before each lasting change to the level after it. `unusual` steps teach nothing."""
    usual = seasonality(np.where(unusual, np.nan, roots), per_day, reach)
    for _ in range(_LEVEL_CHANGES):
        change = level_change(np.where(unusual, np.nan, roots) - usual.cycles[: len(roots)], per_day)
        if change is None:
            break
        roots = moved_to_new_level(roots, usual.cycles, per_day, *change)
        usual = seasonality(np.where(unusual, np.nan, roots), per_day, reach)
    return roots, usual

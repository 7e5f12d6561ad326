"""The default forecaster: the usual day and week, the calendar, and how today's departure carries on."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from carecast.arrays import Flags, Ints
from carecast.forecasting.baselines import WeeklyMean
from carecast.forecasting.breaks import closed_slots, level_change, moved_to_new_level, without_spikes
from carecast.forecasting.cycles import ratio, to_root
from carecast.forecasting.day_effects import DayTable
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.effects import learn_factors
from carecast.forecasting.far import daily_sums, far_days, usual_steps, weeks_or_months
from carecast.forecasting.gaps import fill_recurring_gaps, never_read
from carecast.forecasting.model import Model
from carecast.forecasting.persistence import fit_persistence
from carecast.forecasting.posted_steps import model_for, put_first_steps
from carecast.forecasting.posted_waits import PostedWaitModel
from carecast.forecasting.seasonality import Seasonality, seasonality
from carecast.forecasting.spread import around_root
from carecast.forecasting.steps import History, Reals

_FEWEST_READINGS = 8
_YEARLY_DAYS = 1000
"""The history that yearly effects need. What a season or date did in only one earlier year is mostly chance."""
_LEVEL_CHANGES = 3
_BLEND_TO_DAILY_DAYS = (3, 8)
"""Over these days ahead, the total of a day's shorter steps moves to the forecast of whole days."""
_BLEND_TO_TREND_DAYS = (0, 10)
"""And over these, that forecast moves from today's departure to the season and trend."""


class Auto(Model):
    """With too few readings to fit, it hands over to `weekly-mean`, and the output says so."""

    name = "auto"
    learns_effects = True

    def __init__(self, posted_waits: PostedWaitModel | None = None) -> None:
        self._posted_waits = posted_waits

    def prepared(self, histories: Sequence[History]) -> "Auto":
        posted = [history.posted for history in histories if history.posted is not None]
        return Auto(model_for(posted)) if posted else self

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        ahead = self._with_effects(history, leads, calendar)
        if history.finer is not None:
            self._take_first_days(ahead, history, history.finer, calendar)
        if self._posted_waits and history.posted is not None:
            put_first_steps(ahead, history.posted, history, self._posted_waits)
        return ahead

    def predict_long(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        return self._with_effects(history, leads, calendar)

    def _with_effects(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        """Take the user's effects out of the history, and put them into the forecast."""
        length, is_count = len(history.values), history.is_count
        if not history.grid.is_long:
            history = _without_spikes(history, calendar)
        factors = learn_factors(history, leads, calendar)
        plain = history.divided(factors.values[:length]) if factors else history
        if history.grid.is_long:
            ahead = weeks_or_months(self.name, plain, leads)
        else:
            ahead = self._ordinary(plain, leads, calendar)
        if factors:
            ahead.scale(factors.values[length:], factors.variance[length:])
            ahead.effects, ahead.notes = factors.effects, factors.notes
        ahead.is_whole = is_count and ahead.model == self.name
        return ahead

    def _take_first_days(
        self, ahead: Distribution, days: History, finer: History, calendar: Calendar
    ) -> None:
        """Shorter steps know more of the first days, so those days are their sums."""
        per_day = finer.per_day
        # A day may start at another hour than midnight.
        start = int(finer.grid.number(days.grid.start_us(np.array([days.end])))[0]) - finer.end
        count = min(_BLEND_TO_DAILY_DAYS[1], len(ahead.mean))
        if start < -per_day or start + count * per_day < 1 or len(finer.values) < 7 * per_day:
            return
        coming = self.predict(finer, start + count * per_day, calendar).mean
        coming[never_read(finer, finer.end + np.arange(len(coming)))] = 0
        steps = np.append(finer.values[start:], coming) if start < 0 else coming[start:]
        factors = np.ones(len(ahead.mean))
        factors[:count] = ratio(steps.reshape(count, per_day).sum(axis=1), ahead.mean[:count])
        ahead.scale(np.where(np.isfinite(factors), factors, 1))

    def _follow_whole_days(self, ahead: Distribution, history: History, calendar: Calendar) -> None:
        """Past the first days, shorter steps only share out what is forecast for the whole day."""
        leads, per_day = len(ahead.mean), history.per_day
        if (days := daily_sums(history)) is None:
            return
        places = np.maximum((history.end + np.arange(leads)) // per_day - days.end, 0)
        totals = self._ordinary(days, int(places[-1]) + 1, calendar).mean
        own = np.bincount(places, ahead.mean * (usual_steps(history, history.end, leads) > 0))
        factors = np.where(own > 1e-6, ratio(totals, own), 1).clip(0.1, 10)[places]
        days_ahead = (np.arange(leads) + history.end % per_day) // per_day
        ahead.scale(1 + (factors - 1) * np.interp(days_ahead, _BLEND_TO_DAILY_DAYS, (0, 1)))

    def _ordinary(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        per_day = history.per_day
        if per_day == 1 or leads + history.end % per_day <= (_BLEND_TO_DAILY_DAYS[0] + 1) * per_day:
            return self._steps(history, leads, calendar)
        ahead = self._steps(history, leads + -(history.end + leads) % per_day, calendar)
        self._follow_whole_days(ahead, history, calendar)
        return replace(
            ahead,
            mean=ahead.mean[:leads],
            percentiles=ahead.percentiles[:leads],
            errors=ahead.errors[:, :leads],
        )

    def _steps(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        per_day, length = history.per_day, len(history.values)
        # A holiday is compared with the other days of its week, so the seasonality runs a week further.
        reach = leads + 8 * per_day
        values = history.values.astype(np.float32)
        roots = to_root(values)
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

        covariates, pattern = [], expected - usual.level
        has_years = len(read) > _YEARLY_DAYS * per_day / 4 and length > _YEARLY_DAYS * per_day
        if has_years or calendar:
            days = DayTable(residuals, expected, history.first, per_day, calendar)
            effects = days.named_effects()
            if per_day == 1:
                pattern = pattern + effects + (days.date_effects(effects, hindsight=True) if has_years else 0)
            if has_years:
                covariates = days.season_covariates()
                effects = effects + days.date_effects(effects)
            expected += effects
            residuals -= effects[:length]

        persistence = fit_persistence(residuals, per_day, leads, covariates)
        coming = slice(length, length + leads)
        centre = expected[coming] + persistence.forecast
        far = None
        days_ahead = far_days(roots - pattern[:length], pattern[coming]) if per_day == 1 else None
        if days_ahead:
            weights = np.interp(np.arange(1, leads + 1), _BLEND_TO_TREND_DAYS, (0.3, 1))
            centre = centre + weights * (days_ahead.centre - centre)
            far = days_ahead.covariance.diagonal(), weights
        ahead = around_root(
            self.name, centre, persistence.errors, persistence.variance, persistence.inflation, far
        )
        if days_ahead and far:
            ahead.correlation = days_ahead.covariance / np.sqrt(np.outer(far[0], far[0]))
        ahead.mean[closed[coming]] = ahead.percentiles[closed[coming]] = 0
        return ahead


def _without_spikes(history: History, calendar: Calendar) -> History:
    def explained(places: Ints) -> Flags:
        return calendar.explains((history.first + places) // history.per_day)

    roots = without_spikes(to_root(history.values.astype(np.float32)), history.per_day, explained)
    return replace(history, values=np.where(roots == roots, history.values, np.nan))


def _at_todays_level(roots: Reals, unusual: Flags, per_day: int, reach: int) -> tuple[Reals, Seasonality]:
    """Move what came before each lasting change to the level after it. `unusual` steps are not fitted."""
    usual = seasonality(np.where(unusual, np.nan, roots), per_day, reach)
    for _ in range(_LEVEL_CHANGES):
        change = level_change(np.where(unusual, np.nan, roots) - usual.cycles[: len(roots)], per_day)
        if change is None:
            break
        roots = moved_to_new_level(roots, usual.cycles, per_day, *change)
        usual = seasonality(np.where(unusual, np.nan, roots), per_day, reach)
    return roots, usual

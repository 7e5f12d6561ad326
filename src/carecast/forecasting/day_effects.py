"""How holidays, special days and fixed dates differ from an ordinary day, on the root scale."""

from collections import defaultdict

import numpy as np

from carecast.forecasting.cycles import known, mean_of_known, ratio, running_sums
from carecast.forecasting.days import Calendar, PublicDays
from carecast.forecasting.steps import Reals

_SMOOTHING_HOURS = 3
_HOLIDAY_PULL = 0.6
"""How far a holiday is taken to go towards the week's quietest day, until the series shows otherwise."""
_WORKING_WEEKEND_PULL = 1.0
# An effect is shrunk by half when its power is this many times what chance would give.
_CAUTION_ALL_HOLIDAYS, _CAUTION_ONE_NAME, _CAUTION_ONE_DATE = 2, 8, 7
_SEASON_DEVIATIONS = 2.5
_YEAR_DAYS = 364


class DayTable:
    """A series and its future laid out by calendar day, as departures from the ordinary days around each day."""

    def __init__(self, residuals: Reals, usual: Reals, first: int, per_day: int, calendar: Calendar) -> None:
        self._first_day, self._skipped = divmod(first, per_day)
        self._length, self._per_day = len(usual), per_day
        self._usual = self._by_day(usual)
        table = self._by_day(residuals)
        filled, seen = known(table)
        self._filled = filled
        last_day = self._first_day + len(table) - 1
        self._public = calendar.public_days(self._first_day, last_day)
        self._special = {
            day: name for day, name in calendar.special.items() if self._first_day <= day <= last_day
        }
        # A week of holidays would otherwise make the ordinary days beside it look busy.
        weights = np.where(calendar.is_unusual(self._first_day + np.arange(len(table))), 1e-3, 1)
        around = [np.convolve(part.sum(axis=1) * weights, np.ones(15))[7:-7] for part in (filled, seen)]
        self._departures = table - ratio(*around).astype(np.float32)[:, None]
        hours = np.arange(per_day) * 24 / per_day
        kernel = np.exp(-0.5 * np.square((hours[:, None] - hours) / _SMOOTHING_HOURS))
        self._smoothing = (kernel / kernel.sum(axis=0)).astype(np.float32)
        self._smoothed = known(self._departures)[0] @ self._smoothing
        self._read = seen.mean(axis=1)
        power = np.square(self._smoothed[self._read > 0]).mean(axis=1)
        self._noise = float(np.minimum(power, 8 * np.median(power)).mean()) + 1e-12

    def named_effects(self) -> Reals:
        """A holiday leans towards the week's quietest day. Then all holidays, and each name, add their own.

        The day after and the day before are learned in the same way. A working weekend leans towards a working day.
        """
        effects = np.zeros_like(self._usual)
        last_day = self._first_day + len(effects) - 1
        public = self._public
        if worked := sorted(public.working_weekends - public.holidays.keys()):
            rows = np.array(worked) - self._first_day
            effects[rows] = self._towards(rows, self._working_days_near(rows, public), _WORKING_WEEKEND_PULL)
        for named, is_public in ((public.holidays, True), (self._special, False)):
            for offset in (0, 1, -1) if named else ():
                names = {
                    day + offset - self._first_day: name
                    for day, name in named.items()
                    if self._first_day <= day + offset <= last_day and not (offset and day + offset in named)
                }
                rows = np.array(list(names), dtype=int)
                if is_public and len(rows):
                    if not offset:
                        effects[rows] += self._towards(rows, self._quietest_days_near(rows), _HOLIDAY_PULL)
                    workdays = rows[[row + self._first_day not in public.weekends for row in names]]
                    effects[workdays] += self._shared(workdays, effects, _CAUTION_ALL_HOLIDAYS)
                by_name = defaultdict(list)
                for row, name in names.items():
                    by_name[name].append(row)
                for own in map(np.array, by_name.values()):
                    effects[own] += self._shared(own, effects, _CAUTION_ONE_NAME)
        return self._flat(effects)

    def date_effects(self, explained: Reals, hindsight: bool = False) -> Reals:
        """What the same date showed in earlier years beyond `explained`, where it stood out in two or more.

        With `hindsight`, every year gets what all of them showed.
        """
        dates = np.datetime64(self._first_day, "D") + np.arange(len(self._usual))
        months = dates.astype("datetime64[M]")
        years = months.astype(int) // 12 - months[0].astype(int) // 12
        places = months.astype(int) % 12 * 31 + (dates - months).astype(int)
        shown = np.zeros((years[-1] + 1, 372, self._per_day), dtype=np.float32)
        read = np.zeros((years[-1] + 1, 372, 1), dtype=np.float32)
        smoothed = known(self._by_day(explained))[0] @ self._smoothing
        shown[years, places] = self._smoothed - self._read[:, None] * smoothed
        read[years, places, 0] = self._read
        effects = np.zeros_like(shown)
        for year in [len(shown)] if hindsight else range(2, len(shown)):
            count = np.maximum(read[:year].sum(axis=0), 1)
            effects[slice(None) if hindsight else year] = self._shrunk(
                _winsorised(shown[:year]).sum(axis=0) / count, count, _CAUTION_ONE_DATE
            )
        return self._flat(effects[years, places])

    def season_covariates(self) -> list[Reals]:
        """From earlier years: the day's shape in this month, and this week's level against the three before."""
        days = np.arange(len(self._filled))
        earlier = np.zeros((len(days) + 15, self._per_day), dtype=np.float32)
        years = np.ones((len(earlier), 1), dtype=np.float32)
        # A storm is no part of the season, so a day counts only as far as ordinary days stray.
        excess = self._smoothed.mean(axis=1, keepdims=True)
        limit = _SEASON_DEVIATIONS * 1.48 * np.median(np.abs(excess[self._read > 0]))
        ordinary = self._filled - (excess - excess.clip(-limit, limit))
        for back in range(_YEAR_DAYS, len(days), _YEAR_DAYS):
            earlier[back:] += ordinary[: len(earlier) - back]
            years[back:] += 1
        sums = running_sums(earlier / years)

        def mean(first: int, last: int, table: Reals) -> Reals:
            return (table[np.maximum(days + last, 0)] - table[np.maximum(days + first - 1, 0)]) / (
                last - first + 1
            )

        shape, levels = mean(-14, 14, sums), sums.mean(axis=1)
        rise = np.repeat(mean(-3, 3, levels) - mean(-21, -1, levels), self._per_day)
        return [self._flat(shape - shape.mean(axis=1, keepdims=True)), self._flat(rise)]

    def _quietest_days_near(self, rows: np.ndarray) -> Reals:
        """The usual day on the week's quietest weekday, beside each of these."""
        last_week = self._usual[-8:-1]
        if len(last_week) < 7 or np.isnan(last_week).any():
            return self._usual[rows]
        quietest = len(self._usual) - 8 + int(last_week.sum(axis=1).argmin())
        partners = rows + (quietest - rows + 3) % 7 - 3
        partners += 7 * (partners < 0) - 7 * (partners >= len(self._usual) - 1)
        return self._usual[partners]

    def _working_days_near(self, rows: np.ndarray, public: PublicDays) -> Reals:
        """The mean of the usual working days in the week around each of these."""
        week = np.clip(rows[:, None] + np.arange(-3, 4), 0, len(self._usual) - 1)
        off = np.isin(week + self._first_day, list(public.weekends))
        return mean_of_known(np.where(off[:, :, None], np.nan, self._usual[week]), axis=1)

    def _towards(self, rows: np.ndarray, others: Reals, prior_share: float) -> Reals:
        """A share of the difference from each day to `others`. The share is fitted to these days, about a prior."""
        pull = np.nan_to_num(others - self._usual[rows])
        departures, seen = known(self._departures[rows])
        prior = 2 * self._noise * self._per_day
        share = ((pull * departures).sum() + prior * prior_share) / ((np.square(pull) * seen).sum() + prior)
        return np.clip(share, 0, 1.2) * pull

    def _shared(self, rows: np.ndarray, effects: Reals, caution: float) -> Reals:
        """These days' mean departure, shrunk. What smoothing removes is kept only if it is far above the noise."""
        count = float(self._read[rows].sum())
        if count < 0.25:
            return np.zeros(self._per_day, dtype=np.float32)
        filled, seen = known(self._departures[rows] - effects[rows])
        mean = (_winsorised(filled) if count > 1.5 else filled).sum(axis=0) / np.maximum(seen.sum(axis=0), 1)
        smooth = mean @ self._smoothing
        return self._shrunk(smooth, count, caution) + self._shrunk(mean - smooth, count, 5 * caution)

    def _shrunk(self, means: Reals, count: Reals | float, caution: float) -> Reals:
        power = np.square(means).mean(axis=-1, keepdims=True)
        return means * power**2 / (power**2 + np.square(caution * self._noise / count) + 1e-30)

    def _by_day(self, values: Reals) -> Reals:
        table = np.full(
            -(-(self._skipped + self._length) // self._per_day) * self._per_day, np.nan, np.float32
        )
        table[self._skipped : self._skipped + len(values)] = values
        return table.reshape(-1, self._per_day)

    def _flat(self, table: Reals) -> Reals:
        return table.ravel()[self._skipped : self._skipped + self._length]


def _winsorised(days: Reals) -> Reals:
    """Along the first axis, the day that stood out most is scaled down to the next, so one storm proves nothing.

    >>> _winsorised(np.array([[1.0], [-9.0], [2.0]])).ravel()
    array([ 1., -2.,  2.])
    """
    sizes = np.linalg.norm(days, axis=-1, keepdims=True)
    return days * np.minimum(np.sort(sizes, axis=0)[-2] / (sizes + 1e-12), 1)

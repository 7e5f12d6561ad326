"""How holidays, special days and fixed dates differ from an ordinary day, on the root scale."""

from collections import defaultdict

import numpy as np

from carecast.forecasting.cycles import known, mean_of_known, ratio, running_sums
from carecast.forecasting.days import Calendar
from carecast.forecasting.steps import Floats

_SMOOTHING_HOURS = 3
_HOLIDAY_PULL = 0.6
"""How far a holiday is taken to go towards the week's quietest day, until the series shows otherwise."""
# An effect is half believed when its power is this many times what chance would give.
_CAUTION_ALL_HOLIDAYS, _CAUTION_ONE_NAME, _CAUTION_ONE_DATE = 2, 8, 10
_YEAR_DAYS = 364


class DayTable:
    """A series and its future laid out by calendar day, as departures from the fortnight around each day."""

    def __init__(self, residuals: Floats, usual: Floats, first: int, per_day: int) -> None:
        self._first_day, self._skipped = divmod(first, per_day)
        self._length, self._per_day = len(usual), per_day
        self._usual = self._by_day(usual)
        table = self._by_day(residuals)
        filled, seen = known(table)
        self._filled = filled
        around = [np.convolve(part.sum(axis=1), np.ones(15))[7:-7] for part in (filled, seen)]
        self._departures = table - ratio(*around).astype(np.float32)[:, None]
        hours = np.arange(per_day) * 24 / per_day
        kernel = np.exp(-0.5 * np.square((hours[:, None] - hours) / _SMOOTHING_HOURS))
        self._smoothing = (kernel / kernel.sum(axis=0)).astype(np.float32)
        self._smoothed = known(self._departures)[0] @ self._smoothing
        self._read = seen.mean(axis=1)
        power = np.square(self._smoothed[self._read > 0]).mean(axis=1)
        self._noise = float(np.minimum(power, 8 * np.median(power)).mean()) + 1e-12

    def named_effects(self, calendar: Calendar) -> Floats:
        """A holiday leans towards the week's quietest day. Then all holidays, and each name, add their own.

        The day after and the day before are learned in the same way.
        """
        effects = np.zeros_like(self._usual)
        last_day = self._first_day + len(effects) - 1
        holidays = calendar.holidays(self._first_day, last_day)
        special = {day: name for day, name in calendar.special.items() if self._first_day <= day <= last_day}
        for named, public in ((holidays, True), (special, False)):
            for offset in (0, 1, -1) if named else ():
                names = {
                    day + offset - self._first_day: name
                    for day, name in named.items()
                    if self._first_day <= day + offset <= last_day and not (offset and day + offset in named)
                }
                rows = np.array(list(names), dtype=int)
                if public and len(rows):
                    if not offset:
                        effects[rows] += self._towards_quietest(rows)
                    workdays = rows[(rows + self._first_day + 3) % 7 < 5]
                    effects[workdays] += self._shared(workdays, effects, _CAUTION_ALL_HOLIDAYS)
                by_name = defaultdict(list)
                for row, name in names.items():
                    by_name[name].append(row)
                for own in map(np.array, by_name.values()):
                    effects[own] += self._shared(own, effects, _CAUTION_ONE_NAME)
        return self._flat(effects)

    def date_effects(self, explained: Floats) -> Floats:
        """What the same date showed in earlier years beyond `explained`, where that stood out."""
        dates = np.datetime64(self._first_day, "D") + np.arange(len(self._usual))
        months = dates.astype("datetime64[M]")
        years = months.astype(int) // 12 - months[0].astype(int) // 12
        places = months.astype(int) % 12 * 31 + (dates - months).astype(int)
        sums = np.zeros((years[-1] + 2, 372, self._per_day), dtype=np.float32)
        counts = np.zeros((years[-1] + 2, 372), dtype=np.float32)
        smoothed = known(self._by_day(explained))[0] @ self._smoothing
        sums[years + 1, places] = self._smoothed - self._read[:, None] * smoothed
        counts[years + 1, places] = self._read
        for year in range(1, len(sums)):
            sums[year] += sums[year - 1]
        count = np.maximum(counts.cumsum(axis=0)[years, places], 1)[:, None]
        return self._flat(self._shrunk(sums[years, places] / count, count, _CAUTION_ONE_DATE))

    def season_covariates(self) -> list[Floats]:
        """From earlier years: the day's shape in this month, and this week's level against the three before."""
        days = np.arange(len(self._filled))
        earlier = np.zeros((len(days) + 15, self._per_day), dtype=np.float32)
        years = np.ones((len(earlier), 1), dtype=np.float32)
        for back in range(_YEAR_DAYS, len(days), _YEAR_DAYS):
            earlier[back:] += self._filled[: len(earlier) - back]
            years[back:] += 1
        sums = running_sums(earlier / years)

        def mean(first: int, last: int, table: Floats) -> Floats:
            return (table[np.maximum(days + last, 0)] - table[np.maximum(days + first - 1, 0)]) / (
                last - first + 1
            )

        shape, levels = mean(-14, 14, sums), sums.mean(axis=1)
        rise = np.repeat(mean(-3, 3, levels) - mean(-21, -1, levels), self._per_day)
        return [self._flat(shape - shape.mean(axis=1, keepdims=True)), self._flat(rise)]

    def _towards_quietest(self, rows: np.ndarray) -> Floats:
        last_week = self._usual[-8:-1]
        if len(last_week) < 7 or np.isnan(last_week).any():
            return np.zeros_like(self._usual[rows])
        quietest = len(self._usual) - 8 + int(last_week.sum(axis=1).argmin())
        partners = rows + (quietest - rows + 3) % 7 - 3
        partners += 7 * (partners < 0) - 7 * (partners >= len(self._usual) - 1)
        pull = np.nan_to_num(self._usual[partners] - self._usual[rows])
        departures, seen = known(self._departures[rows])
        prior = 2 * self._noise * self._per_day
        share = ((pull * departures).sum() + prior * _HOLIDAY_PULL) / ((np.square(pull) * seen).sum() + prior)
        return np.clip(share, 0, 1.2) * pull

    def _shared(self, rows: np.ndarray, effects: Floats, caution: float) -> Floats:
        """What these days have in common. The part too sharp for smoothing stays if it is far past noise."""
        count = float(self._read[rows].sum())
        if count < 0.25:
            return np.zeros(self._per_day, dtype=np.float32)
        mean = np.nan_to_num(mean_of_known(self._departures[rows] - effects[rows]))
        smooth = mean @ self._smoothing
        return self._shrunk(smooth, count, caution) + self._shrunk(mean - smooth, count, 5 * caution)

    def _shrunk(self, means: Floats, count: Floats | float, caution: float) -> Floats:
        power = np.square(means).mean(axis=-1, keepdims=True)
        return means * power**2 / (power**2 + np.square(caution * self._noise / count) + 1e-30)

    def _by_day(self, values: Floats) -> Floats:
        table = np.full(
            -(-(self._skipped + self._length) // self._per_day) * self._per_day, np.nan, np.float32
        )
        table[self._skipped : self._skipped + len(values)] = values
        return table.reshape(-1, self._per_day)

    def _flat(self, table: Floats) -> Floats:
        return table.ravel()[self._skipped : self._skipped + self._length]

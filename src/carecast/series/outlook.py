"""Lay out a metric's summary for the ranking, from one moment on. Nothing is fitted here."""

import numpy as np

from carecast.arrays import Flags, Floats
from carecast.recommend.outlook import Clock, Outlook, Positions
from carecast.series.summary import Summary
from carecast.times import HOUR_S

_FADE_S = 3 * HOUR_S
"""How quickly a reading's departure from what was expected dies away."""
_AS_THEY_ARE = (
    "latest",
    "as_of_s",
    "silent_from_s",
    "usual",
    "history_h",
    "few_up_to",
    "frozen",
    "unconfirmed",
    "week",
)
_APART_S = 2.0**32
"""Laid end to end so far apart, all the hospitals' curves are one."""


class _Curves:
    """Points with straight lines between them, for each of some hospitals. Each hospital's come in time order."""

    def __init__(self, positions: Floats | Positions, time_s: Floats, *values: Floats) -> None:
        order = positions.argsort(kind="stable")
        self.owner, self.time_s = positions[order].astype(np.intp), time_s[order]
        self.values = [each[order] for each in values]
        self.rows, first, counts = np.unique(self.owner, return_index=True, return_counts=True)
        self.first_s, self.last_s = self.time_s[first], self.time_s[first + counts - 1]

    def at(self, time_s: Floats, column: int = 0) -> Floats:
        """`rows` by times. Before its first point and after its last, a curve is flat."""
        within = time_s.clip(self.first_s[:, None], self.last_s[:, None]) + self.rows[:, None] * _APART_S
        if not len(self.rows):
            return within
        return np.interp(within, self.time_s + self.owner * _APART_S, self.values[column])


def outlook_of(summary: Summary, clock: Clock, stale_s: float, bands: Floats | None = None) -> Outlook:
    """`bands` has a row for each hospital and hour that is forecast: its position, time, mean, q10 and q90."""
    outlook = Outlook.unknown(len(summary.latest), clock.now_s)
    for name in _AS_THEY_ARE:
        getattr(outlook, name)[:] = getattr(summary, name)
    row, time_s, value = summary.lately[summary.lately[:, 1] >= clock.hours_s[0]].T
    outlook.last_day[row.astype(np.intp), clock.hours_s.searchsorted(time_s, "right") - 1] = value
    hour = clock.hours_s.searchsorted(outlook.times_s, "right") - 1
    slots = clock.hour_of_week[hour]
    outlook.deserted[:], outlook.unreported[:] = summary.deserted[:, slots], summary.unreported[:, slots]

    fresh = summary.believed & (summary.as_of_s + stale_s >= clock.now_s)
    outlook.fresh_until_s[fresh] = summary.as_of_s[fresh] + stale_s
    bands = np.empty((0, 5)) if bands is None else bands
    row, time_s, mean, q10, q90 = bands[fresh[bands[:, 0].astype(np.intp)]].T
    forecasts = _Curves(row, time_s, mean, q10 - mean, q90 - mean)
    outlook.path[fresh, :, 0] = path = _paths(outlook, fresh, forecasts, clock)
    on_the_hour = path[:, outlook.times_s.searchsorted(clock.hours_s[hour])]
    outlook.deserted[fresh] &= on_the_hour < outlook.usual[fresh, None] / 2
    path = outlook.path[forecasts.rows, :, 0]
    outlook.path[forecasts.rows, :, 1] = np.clip(path + forecasts.at(outlook.times_s, 1), 0, path)
    outlook.path[forecasts.rows, :, 2] = np.maximum(path + forecasts.at(outlook.times_s, 2), path)
    return outlook


def _paths(outlook: Outlook, fresh: Flags, forecasts: _Curves, clock: Clock) -> Floats:
    """The stored forecast, or else the usual week, joined to the latest reading. With neither, that reading stays.

    It also notes the time after which each only repeats its last value.
    """
    last_s, last, current = outlook.as_of_s, outlook.latest, forecasts.last_s > outlook.times_s[0]
    by_forecast = np.zeros(len(fresh), bool)
    by_forecast[forecasts.rows[current]] = True
    week = outlook.week[:, clock.hour_of_week]
    by_week = fresh & ~by_forecast & (np.isfinite(week).mean(axis=1) >= 0.25)
    outlook.shaped_until_s[fresh] = np.where(by_week, np.inf, last_s)[fresh]
    outlook.shaped_until_s[by_forecast] = forecasts.last_s[current]

    used, (row, hour) = by_forecast[forecasts.owner], (np.isfinite(week) & by_week[:, None]).nonzero()
    shapes = _Curves(
        np.append(forecasts.owner[used], row),
        np.append(forecasts.time_s[used], clock.hours_s[hour]),
        np.append(forecasts.values[0][used], week[row, hour]),
    )
    # A forecast that starts after the reading has allowed for it already.
    departure, rows = np.zeros(len(fresh)), shapes.rows
    departure[rows] = np.where(
        shapes.first_s <= last_s[rows], last[rows] - shapes.at(last_s[rows, None])[:, 0], 0
    )
    later = shapes.time_s > last_s[shapes.owner]
    row, time_s = shapes.owner[later], shapes.time_s[later]
    ahead = shapes.values[0][later] + departure[row] * np.exp((last_s[row] - time_s) / _FADE_S)
    joined = _Curves(
        np.append(fresh.nonzero()[0], row), np.append(last_s[fresh], time_s), np.append(last[fresh], ahead)
    )
    return np.maximum(joined.at(outlook.times_s), 0.0)

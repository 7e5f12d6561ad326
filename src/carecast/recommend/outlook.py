"""One measure at every hospital, from its latest reading to a day ahead. Times are epoch seconds."""

from dataclasses import dataclass
from datetime import datetime
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from carecast.times import DAY_S, HOUR_S

Floats = NDArray[np.float64]
Positions = NDArray[np.intp]

STEP_S = 900
STEPS = 105
"""A day, and two hours more so that a snapshot can be asked for a while after it was made."""
PAST_H = 25
_FEWEST_READINGS = 6
_DAYS_TO_TRUST = 14
_WELL_USED = 4.0
_DESERTED_SHARE = 0.04
_NEVER_EMPTY, _MOSTLY = 10.0, 0.7
"""A place that usually holds this many is seldom empty while it is open, let alone on this share of days."""
_NEIGHBOURS = np.maximum(3.0 - np.abs((np.arange(24) - np.arange(24)[:, None] + 12) % 24 - 12), 0.0)
"""Hours by hours: the weights 1, 2, 3, 2, 1 round the clock."""
_FADE_S = 3 * HOUR_S
"""How quickly a reading's departure from what was expected dies away."""


class Curve(NamedTuple):
    time_s: Floats
    value: Floats

    def at(self, time_s: Floats | float) -> Floats:
        return np.asarray(np.interp(time_s, self.time_s, self.value))


class Readings(NamedTuple):
    """One hospital's, in time order, less those of a frozen feed."""

    time_s: Floats
    value: Floats
    hour_of_week: NDArray[np.number]
    """Local, from 0 at the start of Monday."""
    frozen: bool = False
    """Whether the feed is frozen now."""


class Clock(NamedTuple):
    """The local hour marks from a day before `now_s` to past the end of the timeline."""

    now_s: float
    hours_s: Floats
    hour_of_week: Positions

    @classmethod
    def at(cls, now: datetime) -> Self:
        mark_s = now.replace(minute=0, second=0, microsecond=0).timestamp()
        hours_s = mark_s + np.arange(-PAST_H, 29.0) * HOUR_S
        local = [datetime.fromtimestamp(time_s, now.tzinfo) for time_s in hours_s.tolist()]
        return cls(now.timestamp(), hours_s, np.array([time.weekday() * 24 + time.hour for time in local]))


def timeline(now_s: float) -> Floats:
    """Quarter hours, from the one that holds `now_s`."""
    return (now_s // STEP_S + np.arange(STEPS)) * STEP_S


def project(
    times_s: Floats, last_s: float, last: float, forecast: Curve | None, profile: Curve | None
) -> tuple[Floats, float]:
    """The expected values at `times_s`, and the time after which they only repeat the last one.

    The path starts at the latest reading and follows the forecast, then the hospital's usual week. A forecast
    that was made before that reading is shifted to meet it.
    """
    known = Curve(np.array([last_s]), np.array([last]))
    if forecast is not None:
        ahead = Curve(*(column[forecast.time_s > last_s] for column in forecast))
        surprise = last - forecast.at(last_s) if forecast.time_s[0] <= last_s else 0.0
        shifted = ahead.value + surprise * np.exp((last_s - ahead.time_s) / _FADE_S)
        known = Curve(np.append(last_s, ahead.time_s), np.append(last, shifted))
    path, end_s = known.at(times_s), float(known.time_s[-1])
    if profile is not None:
        later = times_s > end_s
        surprise = known.value[-1] - profile.at(end_s)
        path[later] = profile.at(times_s[later]) + surprise * np.exp((end_s - times_s[later]) / _FADE_S)
        end_s = np.inf
    return np.maximum(path, 0.0), end_s


def _usual(value: Floats) -> float:
    """The mean as patients meet it: each hour weighs as its crowd does, so closed nights don't count."""
    if not (value := np.sort(value[value > 0])).size:
        return 0.0
    value = np.minimum(value, value[int((len(value) - 1) * 0.98)])  # One wild reading would own the mean.
    return float(value @ value / value.sum())


def _usual_week(readings: Readings) -> Floats:
    """The usual value in each hour of the week. NaN for an hour that was not seen on two days.

    A few days say little of any one hour, so each leans on its neighbours, and each weekday on the others,
    the less as the history grows.
    """
    # The last hours are left out: they are what is being compared with the usual.
    earlier = readings.time_s <= readings.time_s[-1] - 2 * _FADE_S
    slot, value = readings.hour_of_week[earlier].astype(np.intp), readings.value[earlier]
    total, seen = (np.bincount(slot, weights, 168).reshape(7, 24) for weights in (value, None))
    hourly = np.where(np.count_nonzero(seen, axis=0) >= 2, seen.sum(axis=0), np.nan)
    around = (_NEIGHBOURS @ total.sum(axis=0)) / np.maximum(_NEIGHBOURS @ seen.sum(axis=0), 1)
    days = (readings.time_s[-1] - readings.time_s[0]) / DAY_S
    day = around + (total.sum(axis=0) / hourly - around) * days / (days + _DAYS_TO_TRUST)
    departure = np.where(seen > 0, total / np.maximum(seen, 1) - day, 0.0)
    return (day + departure * days / (days + _DAYS_TO_TRUST)).ravel()


def _deserted_week(readings: Readings, usual: float) -> NDArray[np.bool_]:
    """The hours of the week at which a place that is otherwise well used has next to nobody in it."""
    slot, few = readings.hour_of_week.astype(np.intp), usual * _DESERTED_SHARE
    sums = np.array([np.bincount(slot, each, 168) for each in (None, readings.value, readings.value <= few)])
    sums = sums.reshape(3, 7, 24)
    seen, total, empty = np.where(sums[0] >= 2, sums, sums.sum(axis=1, keepdims=True))
    # A feed that sticks overnight now and then lifts the mean of a place that is shut.
    deserted = (total <= seen * few) | ((usual >= _NEVER_EMPTY) & (empty >= seen * _MOSTLY))
    return ((usual >= _WELL_USED) & (seen >= 2) & deserted).ravel()


def _unreported_week(readings: Readings) -> NDArray[np.bool_]:
    """The hours of the week with no reading. In a history of under a week, any day stands for the others."""
    seen = np.bincount(readings.hour_of_week.astype(np.intp), minlength=168).reshape(7, 24) > 0
    if readings.time_s[-1] - readings.time_s[0] < 7 * DAY_S:
        seen[:] = seen.any(axis=0)
    return ~seen.ravel()


@dataclass
class Outlook:
    """Every array has a row for each hospital, and NaN for what is not known."""

    times_s: Floats
    path: Floats
    """Hospitals by times by three: the expected value, and its 10% and 90% quantiles."""
    deserted: NDArray[np.bool_]
    """Hospitals by times: whether it is usually empty then, and nothing shows that this time differs."""
    unreported: NDArray[np.bool_]
    """Hospitals by times: whether it has never had a reading at that hour, so that the path is a guess."""
    frozen: NDArray[np.bool_]
    few_up_to: Floats
    """Counts from 1 to this were replaced by a stand-in."""
    from_log: NDArray[np.bool_]
    """Whether a wait is predicted from the visit log, and not posted by the hospital."""
    week: Floats
    """Hospitals by the 168 local hours from the start of Monday: the usual value."""
    last_day: Floats
    """Hospitals by hours, the last being the present one: the latest reading in each."""
    latest: Floats
    as_of_s: Floats
    """When the latest reading was taken, even if it is too old to use."""
    fresh_until_s: Floats
    shaped_until_s: Floats
    """After this the path is flat, for want of a forecast or a history."""
    usual: Floats
    """The value that the typical patient has found."""
    history_h: Floats
    """How much history `usual` rests on."""
    added: Floats
    """What one more patient adds to the value."""

    @classmethod
    def unknown(cls, hospitals: int, now_s: float) -> Self:
        return cls(
            timeline(now_s),
            np.full((hospitals, STEPS, 3), np.nan),
            np.zeros((hospitals, STEPS), bool),
            np.zeros((hospitals, STEPS), bool),
            np.zeros(hospitals, bool),
            np.zeros(hospitals),
            np.zeros(hospitals, bool),
            np.full((hospitals, 168), np.nan),
            np.full((hospitals, PAST_H + 1), np.nan),
            *np.full((7, hospitals), np.nan),
        )

    def fill(
        self, row: int, readings: Readings, forecast: Floats | None, clock: Clock, stale_s: float
    ) -> None:
        """Work out one hospital's row. `forecast` has the columns time, mean, q10 and q90."""
        time_s, value = readings.time_s, readings.value
        self.latest[row], self.as_of_s[row], self.frozen[row] = value[-1], time_s[-1], readings.frozen
        if len(value) >= _FEWEST_READINGS:
            self.usual[row], self.history_h[row] = _usual(value), (time_s[-1] - time_s[0]) / HOUR_S + 1
        self.week[row] = _usual_week(readings)
        lately = time_s.searchsorted(clock.hours_s[0])
        self.last_day[row, clock.hours_s.searchsorted(time_s[lately:], "right") - 1] = value[lately:]
        hour = clock.hours_s.searchsorted(self.times_s, "right") - 1
        slots = clock.hour_of_week[hour]
        self.deserted[row] = _deserted_week(readings, self.usual[row])[slots]
        self.unreported[row] = _unreported_week(readings)[slots]
        if readings.frozen or time_s[-1] + stale_s < clock.now_s:
            return
        self.fresh_until_s[row] = time_s[-1] + stale_s
        week = self.week[row, clock.hour_of_week]
        seen = np.isfinite(week)
        profile = Curve(clock.hours_s[seen], week[seen]) if seen.mean() >= 0.25 else None
        mean = None if forecast is None else Curve(forecast[:, 0], forecast[:, 1])
        path, self.shaped_until_s[row] = project(self.times_s, time_s[-1], value[-1], mean, profile)
        self.path[row, :, 0] = path
        self.deserted[row] &= np.interp(clock.hours_s[hour], self.times_s, path) < self.usual[row] / 2
        if forecast is not None:
            spread = forecast[:, 2:] - forecast[:, 1:2]
            below, above = (np.interp(self.times_s, forecast[:, 0], side) for side in spread.T)
            self.path[row, :, 1] = np.clip(path + below, 0, path)
            self.path[row, :, 2] = np.maximum(path + above, path)

    def copy_rows(self, other: "Outlook", rows: NDArray[np.bool_]) -> None:
        for name, mine in vars(self).items():
            if name != "times_s":
                mine[rows] = getattr(other, name)[rows]

    def expected(self, rows: Positions, time_s: Floats, now_s: float) -> Floats:
        """Rows by three, each at its own time. NaN where the reading has gone stale by `now_s`."""
        step = np.minimum((time_s - self.times_s[0]) / STEP_S, STEPS - 1.000001)
        whole = step.astype(np.intp)
        share = np.where(self.fresh_until_s[rows] >= now_s, step - whole, np.nan)
        flat, index = self.path.reshape(-1, 3), rows * STEPS + whole
        before = flat.take(index, axis=0)
        return before + (flat.take(index + 1, axis=0) - before) * share[:, None]

    def next_day(self, row: int, now_s: float) -> tuple[Floats, Floats]:
        """The quarter hours of the next 24 hours, and three values for each. NaN where the path has no shape."""
        times_s = self.times_s[(self.times_s > now_s - STEP_S) & (self.times_s <= now_s + DAY_S)]
        values = self.expected(np.full(len(times_s), row), times_s, now_s)
        values[times_s > np.maximum(self.shaped_until_s[row], now_s)] = np.nan
        return times_s, values

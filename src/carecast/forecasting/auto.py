"""The default forecaster: the usual day and week, the calendar, and how today's departure carries on."""

import numpy as np

from carecast.forecasting.baselines import WeeklyMean
from carecast.forecasting.breaks import closed_slots, level_change, without_spikes
from carecast.forecasting.cycles import decayed_sums, fold, known, to_root
from carecast.forecasting.day_effects import DayTable
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.model import Model
from carecast.forecasting.persistence import Clue, carry_on
from carecast.forecasting.profile import profile
from carecast.forecasting.spread import around
from carecast.forecasting.steps import Floats, History

T = dict(clues="dy", date=1.0, dh=10.0, wh=5.0, shift=1)
_REGRESSION_DAYS = 760


class Auto(Model):
    name = "auto"

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        per_day, length = history.per_day, len(history.values)
        closed = closed_slots(history.values, per_day)
        # The coming week and the steps of history are whole periods apart from `closed`'s first slot.
        closed = np.resize(np.roll(closed, length), length + leads + 8 * per_day)
        roots = to_root(history.values.astype(np.float32))
        roots[closed[:length]] = np.nan
        read = np.flatnonzero(roots == roots)
        if len(read) < 8 or read[-1] - read[0] < 1.25 * per_day:
            return WeeklyMean().predict(history, leads, calendar)
        roots = without_spikes(roots)

        level, day, week = profile(roots, per_day, len(closed) - length)
        for _ in range(3 * T["shift"]):
            cycles = (day + week)[:length]
            change = level_change(roots - cycles, per_day)
            if change is None:
                break
            step, old, new = change
            roots[:step] += (new / old - 1) * (old + np.nan_to_num(cycles[:step]))
            level, day, week = profile(roots, per_day, len(closed) - length)

        usual = np.where(closed, np.float32(to_root(np.float32(0))), level + day + week)
        left = roots - usual[:length]
        if np.count_nonzero(left == left) < 4:
            return WeeklyMean().predict(history, leads, calendar)
        table = DayTable(left, usual, history.first, per_day)
        effects = table.named_effects(calendar)
        if length > 1000 * per_day:
            effects = effects + T["date"] * table.date_effects(effects)
        usual += effects
        left -= effects[:length]

        old = max(0, length - _REGRESSION_DAYS * max(per_day, 2))
        clues = []
        c = T["clues"]
        if "d" in c and per_day > 1:
            clues.append(_repeats(left[old:], per_day, T["dh"]))
        if "D" in c and per_day > 1:
            clues.append(_repeats(left[old:], per_day, 0.7))
        if "w" in c:
            clues.append(_repeats(left[old:], 7 * per_day, T["wh"]))
        if "W" in c:
            clues.append(_repeats(left[old:], 7 * per_day, 0.3))
        if "p" in c:
            clues.append(Clue(week[old:]))
        if "s" in c:
            clues.append(Clue(np.nan_to_num(day[old:])))
        if "y" in c and length > 1000 * per_day:
            clues.extend(Clue(v[old:]) for v in _year(left, per_day, len(usual)))
        coming, errors, variance = carry_on(left[old:], per_day, leads, clues)
        ahead = around(self.name, usual[length : length + leads] + coming, errors, variance)
        shut = closed[length : length + leads]
        ahead.mean[shut] = ahead.grid[shut] = 0
        return ahead


def _repeats(left: Floats, period: int, half_life: float) -> Clue:
    """The running mean of each point of the period, over the periods so far."""
    sums = decayed_sums(known(fold(left, period))[0], half_life)
    return Clue(sums.ravel()[-len(left) :] * (1 - 0.5 ** (1 / half_life)), period)


def _year(left, per_day, total):
    days = known(fold(left, per_day))[0]
    n = len(days) + -(-(total - len(left)) // per_day)
    sums = np.zeros((n + 30, per_day), np.float32)
    counts = np.zeros((n + 30, 1), np.float32)
    for back in range(364, n, 364):
        m = min(len(days), n + 30 - back)
        sums[back : back + m] += days[:m]
        counts[back : back + m] += 1
    u = sums / (counts + 1)
    cs = np.cumsum(u, axis=0)
    i = np.arange(n)
    wide = (cs[i + 14] - cs[np.maximum(i - 15, 0)]) / 29
    shape = wide - wide.mean(axis=1, keepdims=True)
    cm = cs.mean(axis=1)
    lev = (cm[i + 3] - cm[np.maximum(i - 4, 0)]) / 7 - (
        cm[np.maximum(i - 1, 0)] - cm[np.maximum(i - 22, 0)]
    ) / 21
    skip = days.size - len(left)
    return shape.ravel()[skip:], np.repeat(lev, per_day)[skip:]

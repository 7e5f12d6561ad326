"""The default forecaster."""

import numpy as np

from carecast.forecasting.baselines import WeeklyMean
from carecast.forecasting.cycles import daily_origins, decayed_sums, following, known, to_root
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.model import Model
from carecast.forecasting.profile import profile
from carecast.forecasting.spread import around
from carecast.forecasting.steps import History


class Auto(Model):
    name = "auto"

    def predict(self, history: History, leads: int, calendar: Calendar) -> Distribution:
        per_day = history.per_day
        roots = to_root(history.last_days(730).values).astype(np.float32)
        length = len(roots)
        if length < 1.5 * per_day or np.count_nonzero(roots == roots) < 8:
            return WeeklyMean().predict(history, leads, calendar)
        day, week = profile(roots, per_day, leads)
        usual = day + week
        left = roots - usual[:length]
        filled, seen = known(left)
        states = [
            decayed_sums(filled, h * per_day / 24) / (decayed_sums(seen, h * per_day / 24) + 0.1)
            for h in (0.3, 3, 12, 72, 336)
        ]
        x = np.stack(states, axis=1).astype(float)
        origins = np.arange(length)[-4000:]
        y = known(following(left, origins, leads))[0]
        gram = x[origins].T @ x[origins]
        beta = np.linalg.solve(gram + (filled.var() * per_day + 1e-9) * np.eye(5), x[origins].T @ y)
        past = daily_origins(length, per_day, 365)
        errors = following(left, past, leads) - x[past] @ beta
        return around(self.name, usual[length:] + x[-1] @ beta, errors, np.full(leads, filled.var()))

"""One model on one series, with a reason in place of any failure."""

import numpy as np

from carecast.errors import Message, MissingExtraError, Private
from carecast.forecasting.cycles import fold
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.model import Model
from carecast.forecasting.steps import History, Unsuitable
from carecast.times import HOUR_US

LOOK_BACK_DAYS = 56
"""Enough of a history to tell which hours are never read."""


class Failure(Message):
    """A reason that lies with the model, and not with the series."""


def attempt(model: Model, calendar: Calendar, task: tuple[History, int]) -> Distribution | str:
    """`task` is a history and how many steps to forecast after it."""
    history, leads = task
    try:
        ahead = model.predict(history, leads, calendar)
    except Unsuitable as reason:
        return reason.cause
    except MissingExtraError:
        raise
    except Exception as error:
        return Failure(f"the model failed on it ({type(error).__name__}", Private(f": {error}"), ")")
    if not (np.isfinite(ahead.grid).all() and np.isfinite(ahead.mean).all()):
        return Failure("the model gave no finite forecast for it")
    unread = _never_read(history, leads)
    ahead.mean[unread] = ahead.grid[unread] = np.nan
    return ahead


def _never_read(history: History, leads: int) -> np.ndarray:
    """The steps ahead in stretches of over three hours that every day, or every week, has had no reading."""
    unread = np.zeros(leads, dtype=np.bool_)
    values = history.values[-LOOK_BACK_DAYS * history.per_day :]
    for period, cycles in ((history.per_day, 7), (7 * history.per_day, 4)):
        missing = np.isnan(fold(values, period))
        never = missing.all(axis=0)
        shifts = range(3 * HOUR_US // history.grid.step_us + 1)
        if never.sum() >= len(shifts) and (~missing).sum() >= 0.8 * cycles * (~never).sum():
            long_starts = np.all([np.roll(never, -shift) for shift in shifts], axis=0)
            unread |= np.resize(np.any([np.roll(long_starts, shift) for shift in shifts], axis=0), leads)
    return unread

"""One model on one series, with a reason in place of any failure."""

import numpy as np

from carecast.errors import Message, MissingExtraError, Private
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import Distribution
from carecast.forecasting.gaps import never_read
from carecast.forecasting.model import Model
from carecast.forecasting.steps import History, Unsuitable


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
    unread = never_read(history, history.end + np.arange(leads))
    ahead.mean[unread] = ahead.grid[unread] = np.nan
    return ahead

"""One model on one series, with a reason in place of any failure."""

from itertools import pairwise

import numpy as np

from carecast.errors import Message, MissingExtraError, Private
from carecast.forecasting.days import Calendar
from carecast.forecasting.distribution import LEVELS, Distribution
from carecast.forecasting.gaps import never_read
from carecast.forecasting.model import Model
from carecast.forecasting.steps import History, Unsuitable


class Failure(Message):
    """A reason that lies with the model, and not with the series."""


def attempt(model: Model, calendar: Calendar, task: tuple[History, int]) -> Distribution | str:
    """`task` is a history and how many steps to forecast after it."""
    history, leads = task
    try:
        ahead = _predict(model, history, leads, calendar.of(history.site or history.hospital_id))
    except Unsuitable as reason:
        return reason.cause
    except MissingExtraError:
        raise
    except Exception as error:
        return Failure(f"the model failed on it ({type(error).__name__}", Private(f": {error}"), ")")
    if not (np.isfinite(ahead.percentiles).all() and np.isfinite(ahead.mean).all()):
        return Failure("the model gave no finite forecast for it")
    if not history.grid.is_long:
        unread = never_read(history, history.end + np.arange(leads))
        ahead.mean[unread] = ahead.percentiles[unread] = np.nan
    return ahead


def _predict(model: Model, history: History, leads: int, calendar: Calendar) -> Distribution:
    """Weeks and months are the sums of their days' forecasts, where the series has days."""
    if not history.grid.is_long:
        return model.predict(history, leads, calendar)
    if (daily := history.finer) is None:
        return model.predict_long(history, leads, calendar)
    edges = history.grid.first_days(history.end + np.arange(leads + 1)) - daily.end
    days = model.predict(daily, int(edges[-1]), calendar)
    days.is_whole = False
    coming = np.flatnonzero(~never_read(daily, daily.end + np.arange(edges[-1])))
    means, percentiles = np.zeros(leads), np.zeros((leads, len(LEVELS)))
    for lead, (first, end) in enumerate(pairwise(edges.tolist())):
        if len(own := coming[(coming >= first) & (coming < end)]):
            means[lead], percentiles[lead] = days.total(own, LEVELS.tolist())
        if first < 0:  # Its first days have been read.
            so_far = np.nansum(daily.values[first : min(end, 0) or None])
            means[lead], percentiles[lead] = means[lead] + so_far, percentiles[lead] + so_far
    return Distribution(
        days.model,
        means,
        percentiles,
        np.empty((0, leads)),
        is_whole=history.is_count,
        effects=days.effects,
        notes=days.notes,
    )

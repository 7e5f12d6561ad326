"""The model of posted waits, for a table that is forecast in equal steps."""

from collections.abc import Sequence
from hashlib import blake2b

import numpy as np

from carecast.forecasting.distribution import SCORES, Distribution, normal_scores
from carecast.forecasting.posted_features import usual_gap_min
from carecast.forecasting.posted_waits import (
    REACH_MIN,
    PostedWaitModel,
    can_forecast,
    fit_posted_waits,
    weight_at,
)
from carecast.forecasting.steps import WEEK_US, History, HospitalReadings
from carecast.times import DAY_US, MINUTE_US

_SHAPE = SCORES * np.abs(SCORES) / normal_scores(0.9) ** 2
"""Each quantile's distance over that of the 90% one. A wait mostly moves little, and now and then leaps."""
_latest: dict[bytes, PostedWaitModel | None] = {}


def model_for(everyone: Sequence[HospitalReadings]) -> PostedWaitModel | None:
    """Fitted on whole days, or whole weeks of a longer history, so that a backtest's origins can share a fit."""
    newest_us = max(each.instant_us[-1] for each in everyone)
    oldest_us = min(each.instant_us[0] for each in everyone)
    cut_us = newest_us - (newest_us - oldest_us) % (
        WEEK_US if newest_us - oldest_us > 4 * WEEK_US else DAY_US
    )
    known = [each.part(slice(each.instant_us.searchsorted(cut_us))) for each in everyone]
    known = [each for each in known if len(each.values)]
    key = blake2b(b"".join(column.tobytes() for each in known for column in each)).digest()
    model = _latest[key] if key in _latest else fit_posted_waits(known)
    _latest.clear()
    _latest[key] = model
    return model


def put_first_steps(
    ahead: Distribution, readings: HospitalReadings, history: History, model: PostedWaitModel
) -> None:
    """A step stands for its latest reading, which comes shortly before its end."""
    if not can_forecast(readings):
        return
    ends_us = history.grid.start_us(history.end + 1 + np.arange(len(ahead.mean)))
    early_min = min(usual_gap_min(readings), history.grid.step_us / MINUTE_US) / 2
    # A feed that keeps to the clock posts at the same place in every step.
    into_us = (readings.wall_us[-8:] - history.grid.offset_us) % history.grid.step_us
    if np.ptp(into_us) < 2 * MINUTE_US:
        early_min = (history.grid.step_us - into_us[-1]) / MINUTE_US
    leads_min = (ends_us - readings.wall_us[-1]) / MINUTE_US - early_min
    leads_min = leads_min[leads_min < REACH_MIN]
    wait, low, high = model.predict([readings], [leads_min])[0].T[:, :, None]
    percentiles = np.maximum(wait + _SHAPE * np.where(_SHAPE < 0, wait - low, high - wait), 0)
    first, weights = slice(len(leads_min)), weight_at(leads_min)
    ahead.percentiles[first] += weights[:, None] * (percentiles - ahead.percentiles[first])
    ahead.mean[first] += weights * (wait[:, 0] - ahead.mean[first])

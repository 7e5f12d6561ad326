"""How long the feeds have been silent, for an alert."""

from datetime import datetime
from typing import NamedTuple

import numpy as np

from carecast.arrays import Floats
from carecast.metrics import Metric
from carecast.recommend.crowding import CROWD_METRICS
from carecast.recommend.snapshot import Snapshot
from carecast.series.feeds import REPLACED_AFTER_S

_SHARE = 0.9
"""In a large region some feed is always out. The alert is for when one in ten is."""


class Ages(NamedTuple):
    overall: float
    """The greater of the age of the hospitals' main counts and that of their posted waits. NaN if there are none."""
    by_metric: dict[Metric, float]


def feed_ages_s(snapshot: Snapshot, now: datetime) -> Ages:
    """Of believed readings, so a frozen feed ages too. One that is closed, or usually silent now, does not."""
    size, now_s = len(snapshot.hospitals), now.timestamp()
    closed = snapshot.opening.at(np.arange(size), np.full(size, now_s)).closed
    watched = np.array([not hospital.retired for hospital in snapshot.hospitals])
    ages = {
        metric: np.where(watched, (now_s - outlook.silent_from_s).clip(0) * ~closed, np.nan)
        for metric, outlook in snapshot.outlooks.items()
    }
    main = np.full(size, np.nan)
    for metric in (*CROWD_METRICS, "arrivals"):
        if metric in ages:
            replaced = (main > REPLACED_AFTER_S) & (ages[metric] < REPLACED_AFTER_S)
            main = np.where(np.isnan(main) | replaced, ages[metric], main)
    by_metric = {metric: age for metric, own in ages.items() if not np.isnan(age := _age(own))}
    return Ages(float(np.fmax(_age(main), by_metric.get("wait_min", np.nan))), by_metric)


def _age(ages: Floats) -> float:
    ages = ages[~np.isnan(ages)]
    return float(np.quantile(ages, _SHARE, method="higher")) if len(ages) else np.nan

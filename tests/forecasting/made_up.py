"""Simulated series whose true rates are known."""

from datetime import datetime

import numpy as np
import polars as pl

MONDAY = datetime(2024, 1, 1)


def rates(days, per_day=24, level=20.0):
    """A busy afternoon, a quiet night and a lighter weekend, from a Monday."""
    day, part = np.divmod(np.arange(days * per_day), per_day)
    shape = 1 - 0.6 * np.cos(2 * np.pi * (part / per_day - 1 / 8)) * (per_day > 1)
    return level * shape * np.where(day % 7 < 5, 1.0, 0.8)


def clinic_rates(days):
    day, hour = np.divmod(np.arange(days * 24), 24)
    return np.where((day % 7 < 5) & (hour >= 8) & (hour < 18), 16.0 - (hour - 8), 0)


def counts(expected, seed=0):
    return np.random.default_rng(seed).poisson(expected).astype(float)


def table(values, per_day=24, first=MONDAY, name="a"):
    times = np.datetime64(first, "us") + np.arange(len(values)) * np.timedelta64(1440 // per_day, "m")
    return pl.DataFrame({"hospital_id": name, "time": times, "value": np.array(values, float)}).drop_nans(
        "value"
    )

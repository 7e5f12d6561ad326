"""Everyone in and around a hospital who is not an outpatient.

Each function returns spells: a `person`, numbered from 0, is there from `start_s` to `end_s`.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.times import DAY_S, HOUR_S


def _spells(
    person: NDArray[np.int64], start_s: NDArray[np.float64], length_s: NDArray[np.float64]
) -> pl.DataFrame:
    return pl.DataFrame({"person": person, "start_s": start_s, "end_s": start_s + length_s}).cast(pl.Int64)


def staff(midnights_s: NDArray[np.int64], count: int, rng: np.random.Generator) -> pl.DataFrame:
    """Most work five 8-hour shifts a week, and some three of 12 hours."""
    long_shifts = rng.random(count) < 0.15
    begins_h = np.where(long_shifts, rng.choice([7, 19], count), rng.choice([7, 8, 8, 15, 23], count))
    rota_day = (np.arange(len(midnights_s)) + rng.integers(0, 7, (count, 1))) % 7
    person, day = np.nonzero(rota_day < np.where(long_shifts, 3, 5)[:, None])
    start_s = midnights_s[day] + HOUR_S * rng.normal(begins_h[person], 0.2)
    return _spells(person, start_s, HOUR_S * rng.normal(np.where(long_shifts, 12.3, 8.4)[person], 0.3))


def inpatients(midnights_s: NDArray[np.int64], beds: int, rng: np.random.Generator) -> pl.DataFrame:
    """Admissions begin weeks before the first day, so that the wards start full."""
    days = len(midnights_s) + 21
    count = rng.poisson(beds * days / 4.5)
    admitted_s = (
        midnights_s[0] + DAY_S * (rng.integers(0, days, count) - 21) + HOUR_S * rng.normal(14, 4, count)
    )
    return _spells(np.arange(count), admitted_s, DAY_S * (0.8 + rng.lognormal(1, 0.8, count)))


def neighbours(midnights_s: NDArray[np.int64], count: int, rng: np.random.Generator) -> pl.DataFrame:
    """They live just over the fence, and are home from evening to morning."""
    person, day = np.nonzero(rng.random((count, len(midnights_s))) < 0.95)
    home_s = midnights_s[day] + HOUR_S * rng.normal(18, 1.5, len(day))
    return _spells(person, home_s, HOUR_S * rng.uniform(11, 15, len(day)))


def passers_by(midnights_s: NDArray[np.int64], a_day: int, rng: np.random.Generator) -> pl.DataFrame:
    """They skirt the campus for a few minutes, and a quarter come back the same way within hours."""
    count = rng.poisson(a_day * len(midnights_s))
    passed_s = rng.choice(midnights_s, count) + HOUR_S * rng.normal(13.5, 4.5, count)
    back = np.flatnonzero(rng.random(count) < 0.25)
    start_s = np.append(passed_s, passed_s[back] + HOUR_S * rng.uniform(0.5, 4, len(back)))
    return _spells(np.append(np.arange(count), back), start_s, rng.uniform(60, 600, len(start_s)))

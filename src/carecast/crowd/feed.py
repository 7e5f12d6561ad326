"""When the feed was alive, judged from all of its pings, near a hospital or not."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.crowd.calendar import QUARTER_S, Calendar
from carecast.times import DAY_S, HOUR_S

QUARTERS = pl.Schema({"quarter": pl.Int64, "rows": pl.Int64})
"""The number of pings in each quarter hour since the epoch that has any."""

_TRICKLE = 0.02
_BUSY_ROWS = 500
"""An hour with under `_TRICKLE` of the fewest pings that it had in the last week is silent, if that was this many."""

_STEADY_ROWS = 20
"""A feed with this many pings in most quarter hours has no empty one by chance."""


@dataclass(frozen=True)
class Feed:
    quarters: pl.DataFrame
    """In order, and never empty."""
    first_s: int
    last_s: int

    def merged(self, earlier: Self) -> Self:
        """A batch that carries on from `earlier` adds to the quarter hour that they share.

        Any other may be a replay, which must change nothing, so the larger count of each quarter hour stands.
        """
        carries_on = self.first_s >= earlier.last_s and self.last_s > earlier.last_s
        rows = pl.col("rows").sum() if carries_on else pl.col("rows").max()
        quarters = pl.concat([self.quarters, earlier.quarters]).group_by("quarter").agg(rows).sort("quarter")
        return type(self)(quarters, min(self.first_s, earlier.first_s), max(self.last_s, earlier.last_s))

    def between(self, start_s: int, end_s: int) -> Self | None:
        """The whole quarter hours from `start_s` up to the one that holds `end_s`, if any has a ping."""
        quarters = self.quarters.filter((pl.col("quarter") * QUARTER_S).is_between(start_s, end_s))
        if quarters.is_empty():
            return None
        first_s, end_s = quarters["quarter"][0] * QUARTER_S, (quarters["quarter"][-1] + 1) * QUARTER_S
        return type(self)(quarters, max(self.first_s, first_s), min(self.last_s, end_s - 1))

    def heard(self, calendar: Calendar) -> NDArray[np.bool_]:
        """For each mark, whether the feed was alive in the hour before it."""
        starts_s, rows = self.quarters["quarter"].to_numpy() * QUARTER_S, self.quarters["rows"].to_numpy()

        def before_marks(values: np.ndarray, length_s: int) -> np.ndarray:
            total = np.append(0, np.cumsum(values))
            return np.subtract(
                *(total[np.searchsorted(starts_s, calendar.marks_s - back_s)] for back_s in (0, length_s))
            )

        hourly = before_marks(rows, HOUR_S)
        padded = np.append(np.zeros(7 * 24), hourly)
        week = np.stack([padded[day * 24 : day * 24 + len(hourly)] for day in range(7)])
        fewest = np.where(week >= _BUSY_ROWS, week, np.inf).min(axis=0)
        trickle = ((week >= _BUSY_ROWS).sum(axis=0) >= 3) & (hourly < _TRICKLE * fewest)

        # A feed that stops at ten past has pings in the hour, but by the mark everyone would seem to have left.
        full = before_marks(rows >= _STEADY_ROWS, DAY_S)
        steady = full >= 0.7 * np.clip((calendar.marks_s - self.first_s) / QUARTER_S, 16, 96)
        steady &= hourly >= _STEADY_ROWS * before_marks(rows > 0, HOUR_S)
        broken = steady & (before_marks(rows > 0, 2 * QUARTER_S) < 2)
        return ((hourly > 0) & ~trickle & ~broken) | (calendar.marks_s == self.first_s)

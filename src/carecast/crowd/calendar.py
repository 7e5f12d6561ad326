"""Local days and hour marks, in epoch seconds."""

from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.times import DAY_S, QUARTER_S, SECOND_US, as_times


@dataclass(frozen=True)
class MarkCalendar:
    marks_s: NDArray[np.int64]
    hours: NDArray[np.int64]
    """The local hour of day at each mark."""
    midnights_s: NDArray[np.int64]
    """When each local day begins."""
    timezone: str

    @classmethod
    def covering(cls, start_s: int, end_s: int, timezone: str) -> "MarkCalendar":
        """From two days before `start_s` to two days after `end_s`."""
        quarters_s = QUARTER_S * np.arange(
            (start_s - 2 * DAY_S) // QUARTER_S, (end_s + 2 * DAY_S) // QUARTER_S
        )
        local = as_times(pl.Series(quarters_s * SECOND_US), timezone)
        on_the_hour = (local.dt.minute() == 0).to_numpy()
        new_day = local.dt.date().is_first_distinct().to_numpy()
        hours = local.dt.hour().to_numpy().astype(np.int64)
        return cls(quarters_s[on_the_hour], hours[on_the_hour], quarters_s[new_day], timezone)

    def day_of(self, time_s: NDArray[np.int64] | int) -> NDArray[np.intp]:
        return np.asarray(np.searchsorted(self.midnights_s, time_s, "right") - 1)

    def mark_from(self, time_s: NDArray[np.int64] | int) -> NDArray[np.intp]:
        """The position of the first mark at or after each time."""
        return np.asarray(np.searchsorted(self.marks_s, time_s))

    def marks(self, start_s: int, end_s: int) -> range:
        """The positions of the marks from `start_s` up to, but not at, `end_s`."""
        return range(self.mark_from(start_s), self.mark_from(end_s))

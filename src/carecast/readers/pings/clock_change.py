"""Pings in local time from the hour that repeats in autumn, where the order of the rows did not show their pass.

An hourly file is such a case: both of that night's files run from 01:00 to 01:59. The reader leaves their pings in
the first pass. They stay there, or move to the second, only on evidence. Otherwise they are left out.
"""

from datetime import datetime
from typing import NamedTuple, Self
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl

from carecast.crowd.volume import PingVolume, merged
from carecast.times import HOUR_S, QUARTER_S

UNPLACED = "a local time in the hour that repeats in autumn, with nothing to show which of the two it is"


class ClockChange(NamedTuple):
    at_s: int
    back_s: int

    @classmethod
    def after(cls, first_pass_s: int, back_s: int, timezone: str) -> Self:
        """
        >>> ClockChange.after(1730611000, 3600, "America/Toronto")
        ClockChange(at_s=1730613600, back_s=3600)
        """
        start_s = first_pass_s // QUARTER_S * QUARTER_S
        quarters_s = range(start_s, start_s + back_s + 1, QUARTER_S)
        return cls(next(s for s in quarters_s if datetime.fromtimestamp(s, ZoneInfo(timezone)).fold), back_s)

    def in_first_pass(self, time_s: pl.Expr) -> pl.Expr:
        return time_s.is_between(self.at_s - self.back_s, self.at_s, "left")

    def shift_s(self, batch: PingVolume, earlier: PingVolume | None) -> int | None:
        """What to add to the times that `batch` has in the first pass, or None to leave those pings out."""
        start_s, end_s = self.at_s - self.back_s, self.at_s + self.back_s
        own = batch.quarters.filter(self.in_first_pass(pl.col("first_s")))
        if own.is_empty():
            return 0
        busiest = own["pings"].to_numpy().max()
        runs_in = batch.between(start_s - QUARTER_S, start_s) > busiest / 4
        runs_out = batch.between(end_s, end_s + QUARTER_S) > busiest / 4
        if second := batch.between(self.at_s, end_s):
            # The rows showed the clock going back. In a log that is only partly in order, most of them missed it.
            return None if runs_in and runs_out and own["pings"].sum() > 2 * second + 20 else 0
        if runs_in or runs_out:
            return None if runs_in and runs_out else 0 if runs_in else self.back_s
        return self._carrying_on(own.filter(pl.col("pings") > busiest / 2), earlier) if earlier else 0

    def _carrying_on(self, own: pl.DataFrame, earlier: PingVolume) -> int | None:
        """The pass in which these quarters carry on from `earlier`, at its rate. A shard could be of either."""
        start_s, end_s = own["quarter"][0] * QUARTER_S, (own["quarter"][-1] + 1) * QUARTER_S
        pings, pings_in = own["pings"].to_numpy(), earlier.quarters["pings"].to_numpy()
        for shift_s in (0, self.back_s):
            from_s = start_s + shift_s
            if earlier.between(from_s, end_s + shift_s) > pings.sum() / 4:
                if _holds(earlier, moved(own, shift_s)):
                    return None
                continue
            quarters = earlier.total(pings_in > 0, from_s - HOUR_S, from_s)
            usual = earlier.between(from_s - HOUR_S, from_s) / max(quarters, 1)
            adjoins = earlier.between(from_s - QUARTER_S, from_s) > usual / 4
            return shift_s if adjoins and abs(pings.mean() - usual) <= 0.4 * usual + np.sqrt(usual) else None
        return None


def moved(quarters: pl.DataFrame, shift_s: int | pl.Expr) -> pl.DataFrame:
    return quarters.with_columns(
        pl.col("first_s", "last_s") + shift_s, pl.col("quarter") + shift_s // QUARTER_S
    )


def _holds(earlier: PingVolume, quarters: pl.DataFrame) -> bool:
    """Whether these pings have all been taken before."""
    return merged([earlier.quarters, quarters])["sketch"].equals(earlier.quarters["sketch"])

"""Pings in local time from the hour that repeats in autumn, where the order of the rows did not show their pass.

An hourly file is such a case: both of that night's files run from 01:00 to 01:59. The reader leaves their pings in
the first pass. They stay there, or move to the second, only on evidence. Otherwise they are left out.
"""

import numpy as np
import polars as pl

from carecast.crowd.volume import PingVolume, merged
from carecast.tabular.zones import ClockChange
from carecast.times import HOUR_S, QUARTER_S


def pass_shift_s(change: ClockChange, batch: PingVolume, earlier: PingVolume | None) -> int | None:
    """What to add to the times that `batch` has in the first pass, or None to leave those pings out."""
    start_s, end_s = change.at_s - change.back_s, change.at_s + change.back_s
    own = batch.quarters.filter(change.in_first_pass(pl.col("first_s")))
    if own.is_empty():
        return 0
    busiest = own["pings"].to_numpy().max()
    runs_in = batch.between(start_s - QUARTER_S, start_s) > busiest / 4
    runs_out = batch.between(end_s, end_s + QUARTER_S) > busiest / 4
    if second := batch.between(change.at_s, end_s):
        # The rows showed the clock going back. In a log that is only partly in order, most of them missed it.
        return None if runs_in and runs_out and own["pings"].to_numpy().sum() > 2 * second + 20 else 0
    if runs_in or runs_out:
        return None if runs_in and runs_out else 0 if runs_in else change.back_s
    return _carrying_on(change, own.filter(pl.col("pings") > busiest / 2), earlier) if earlier else 0


def _carrying_on(change: ClockChange, own: pl.DataFrame, earlier: PingVolume) -> int | None:
    """The pass in which these quarters carry on from `earlier`, at its rate. A shard could be of either."""
    start_s, end_s = own["quarter"][0] * QUARTER_S, (own["quarter"][-1] + 1) * QUARTER_S
    pings, pings_in = own["pings"].to_numpy(), earlier.quarters["pings"].to_numpy()
    for shift_s in (0, change.back_s):
        from_s = start_s + shift_s
        if earlier.between(from_s, end_s + shift_s) > pings.sum() / 4:
            if _holds(earlier, moved(own, shift_s)):
                return None
            continue
        quarters = earlier.total(pings_in > 0, from_s - HOUR_S, from_s)
        usual = earlier.between(from_s - HOUR_S, from_s) / np.maximum(quarters, 1)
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

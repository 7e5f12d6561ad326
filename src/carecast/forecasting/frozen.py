"""Find the readings of a feed that has stuck on one value under fresh timestamps."""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.times import DAY_S

_IMPLAUSIBLE = 1e-8
"""A run is frozen when the series would make it less often than this. Repeats cluster at night, so the
chance is understated and the bar has to be far below one in a year's runs."""
_SHORTEST_RUN = 6
_FEWEST_RUNS = 8
"""With fewer, the series has not shown that it varies."""
_HABIT_DAYS = 14
_PRIOR_RUNS = 2
_BUSY = 10


def frozen_readings(series: pl.DataFrame) -> pl.Series:
    """For each row of a series table, in any order: is it a repeat in an implausibly long run?

    The first reading of a run was real, and is not marked.
    """
    marks = np.zeros(series.height, dtype=np.bool_)
    rows = series.select("hospital_id", "time", "value").with_row_index().drop_nulls("value")
    for part in rows.partition_by("hospital_id"):
        part = part.sort("time")
        days = np.ptp(part["time"].dt.epoch("s").to_numpy()) / DAY_S
        marks[part["index"].to_numpy()] = frozen_values(part["value"].to_numpy(), days)
    return pl.Series("frozen", marks)


def frozen_values(values: NDArray[np.floating], days: float) -> NDArray[np.bool_]:
    """The same for one series' readings, in time order over `days` days.

    A run is judged by how readily this series repeats that value. Runs count as evidence only up to the
    length that comes round every fortnight, so closed weekends vouch for each other and outages do not.
    """
    marks = np.zeros(len(values), dtype=np.bool_)
    edges = np.flatnonzero(np.concatenate([[True], values[1:] != values[:-1], [True]]))
    starts, lengths = edges[:-1], np.diff(edges)
    if len(starts) < _FEWEST_RUNS or lengths.max() < _SHORTEST_RUN:
        return marks
    rank = max(2, int(days / _HABIT_DAYS))
    run_values = values[starts]
    # Closed hours say nothing of how readily the other values repeat.
    occupied = lengths[run_values != 0]
    habit = _habit(occupied, min(rank, max(len(occupied) // 4, 1)))
    usual = _repeat_chance(occupied, habit, prior=0.5)
    # However slowly a busy series moves, it does not stand still for a whole day when it never has.
    a_day = round((len(values) - 1) / max(days, 1))
    stuck = (run_values >= _BUSY) & (lengths >= max(_SHORTEST_RUN, a_day, 1.5 * habit))
    suspects = np.flatnonzero(stuck | (lengths >= _too_long(usual)))
    for value in np.unique(run_values[suspects]):
        own = lengths[run_values == value]
        if own.sum() - own.max() > (len(values) - own.max()) / 2:
            continue  # The series rests at this value, and leaves it only for the odd spike.
        limit = _too_long(_repeat_chance(own, _habit(own, rank), prior=usual))
        for run in suspects[run_values[suspects] == value]:
            marks[edges[run] + 1 : edges[run + 1]] = stuck[run] or lengths[run] >= limit
    return marks


def _habit(lengths: NDArray[np.int64], rank: int) -> int:
    """The length that `rank` of the runs reach."""
    return int(np.sort(lengths)[-rank]) if len(lengths) >= rank else 1


def _repeat_chance(lengths: NDArray[np.int64], habit: int, prior: float) -> float:
    readings = np.minimum(lengths, habit).sum()
    return float((readings - len(lengths) + _PRIOR_RUNS * prior) / (readings + _PRIOR_RUNS))


def _too_long(repeat_chance: float) -> float:
    return max(_SHORTEST_RUN, 1 + np.log(_IMPLAUSIBLE) / np.log(repeat_chance))

"""How many pings came in each quarter hour, near a hospital or not. This shows where the log is complete.

A quarter's distinct pings are counted with a HyperLogLog sketch. Sketches merge by their maximum, so shards of a log
add up, a file sent twice adds nothing, and the order of delivery makes no difference.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.arrays import Floats, Ints
from carecast.compiling import kernel, read_only
from carecast.times import DAY_S, HOUR_S, QUARTER_S

_BITS = 10
_REGISTERS = 1 << _BITS
"""A quarter's count is good to about 3%."""

QUARTERS = pl.Schema(
    {
        "quarter": pl.Int64(),
        "pings": pl.Int64(),
        "first_s": pl.Int64(),
        "last_s": pl.Int64(),
        "sketch": pl.Array(pl.UInt8, _REGISTERS),
    }
)
"""A row for each quarter hour that has a ping. `quarter` is epoch seconds // 900."""

_BUSY_SHARE = 0.1
"""An hour with under this share of the pings of a typical one may be only a few phones whose clocks are wrong."""
_LEAST_BUSY_PINGS = 3


def quarters_of(devices: pl.Series, time_s: Ints) -> pl.DataFrame:
    """The `QUARTERS` of some pings, with `rows`, in which repeats count too.

    >>> quarters_of(pl.Series(["a", "a", "b"]), np.array([5, 5, 7])).select("pings", "rows").row(0)
    (2, 3)
    """
    if not len(time_s):
        return QUARTERS.to_frame().with_columns(rows=pl.lit(0, pl.Int64))
    facts, sketch = _sketch(read_only(devices.hash().to_numpy()), read_only(time_s))
    rows, first_s, last_s = facts.T
    quarters = pl.DataFrame([first_s // QUARTER_S, _distinct(sketch), first_s, last_s, sketch], QUARTERS)
    return quarters.with_columns(rows=rows)


def merged(parts: list[pl.DataFrame]) -> pl.DataFrame:
    """One row for each quarter, in order. `pings` never falls, since release 0.1.0 stored it with no sketch."""
    every = pl.concat(parts, how="diagonal").sort("quarter")
    quarters = every.group_by("quarter", maintain_order=True).agg(
        pl.col("pings").max(), pl.col("first_s").min(), pl.col("last_s").max(), pl.col("^rows$").sum()
    )
    starts = np.flatnonzero(every["quarter"].is_first_distinct().to_numpy())
    sketches = every["sketch"].fill_null(pl.lit([0] * _REGISTERS, QUARTERS["sketch"])).to_numpy()
    sketch = np.maximum.reduceat(sketches.reshape(-1, _REGISTERS), starts)
    return quarters.with_columns(
        pings=np.maximum(quarters["pings"].to_numpy(), _distinct(sketch)),
        sketch=pl.Series(sketch, dtype=QUARTERS["sketch"]),
    )


@dataclass(frozen=True)
class PingVolume:
    quarters: pl.DataFrame
    """`QUARTERS`, in order, and never empty."""
    first_s: int
    """The first ping, whose quarter a workspace may since have let go."""

    @classmethod
    def of(cls, quarters: pl.DataFrame) -> Self:
        return cls(quarters, quarters["first_s"][0])

    def merged(self, other: Self) -> Self:
        both = merged([own.quarters.select(QUARTERS.names()) for own in (self, other)])
        return type(self)(both, min(self.first_s, other.first_s))

    @property
    def newest_s(self) -> int:
        """The latest time on any ping, however wrong its phone's clock."""
        return int(self.quarters["last_s"][-1])

    @cached_property
    def watermark_s(self) -> int:
        """How far the bulk of the log has come: its last ping in a busy hour. Lateness is measured from here.

        It is 0 while no hour has been busy.
        """
        ends_s = (self.quarters["quarter"].to_numpy() + 1) * QUARTER_S
        hourly = self.between(ends_s - HOUR_S, ends_s)
        # Weighted by pings, so that days of a trickle cannot pass for the usual level.
        typical = np.quantile(hourly, 0.5, weights=hourly, method="inverted_cdf")
        reached = hourly >= max(_BUSY_SHARE * typical, _LEAST_BUSY_PINGS)
        # A week of a trickle is the new level, and must not keep the hashes from expiring.
        reached[: -7 * DAY_S // QUARTER_S] = True
        return int(self.quarters["last_s"].to_numpy()[reached].max(initial=0))

    @cached_property
    def last_s(self) -> int:
        """Where the log ends. A few pings that lie over a day beyond the rest wait for it to catch up."""
        cut_off = (pl.col("first_s").shift(-1) - pl.col("last_s") > DAY_S).fill_null(True)
        return int(self.quarters.filter(cut_off, pl.col("last_s") >= self.watermark_s)["last_s"][0])

    def resumed_s(self, silence_s: int) -> int:
        """The first ping after the last silence of this length, or 0."""
        after = pl.col("first_s") - pl.col("last_s").shift(1) >= silence_s
        return int(
            self.quarters.filter(after, pl.col("first_s") <= self.last_s)["first_s"].to_numpy().max(initial=0)
        )

    def between(self, start_s: Ints | int, end_s: Ints | int) -> Floats:
        """The pings in the quarters that begin from `start_s` up to, but not at, `end_s`."""
        return self.total(self.quarters["pings"].to_numpy(), start_s, end_s)

    def total(self, values: np.ndarray, start_s: Ints | int, end_s: Ints | int) -> Floats:
        """As `between`, for any value of each quarter."""
        starts_s, sums = self.quarters["quarter"].to_numpy() * QUARTER_S, np.append(0.0, np.cumsum(values))
        return np.asarray(sums[np.searchsorted(starts_s, end_s)] - sums[np.searchsorted(starts_s, start_s)])


def _distinct(sketch: NDArray[np.uint8]) -> Ints:
    """Ertl's estimator for each row. It is unbiased for few pings too, and never falls as a sketch fills."""
    empty = (sketch == 0).mean(axis=1)
    sigma = empty + sum(empty ** (2**k) * 2 ** (k - 1) for k in range(1, 16))
    filled = np.append(0, 0.5 ** np.arange(1, 256))[sketch].mean(axis=1)
    return np.rint(_REGISTERS / (2 * np.log(2)) / (sigma + filled)).astype(np.int64)


@kernel()
def _sketch(device: NDArray[np.uint64], time_s: Ints) -> tuple[Ints, NDArray[np.uint8]]:
    """For each quarter met: its rows, first and last time, and its sketch.

    A ping is hashed with its second within the quarter, so the sketch holds if the quarter is moved by a clock change.
    """
    low = time_s.min() // QUARTER_S
    row_of = np.zeros(time_s.max() // QUARTER_S - low + 1, np.int32)
    start_s = low * QUARTER_S
    row_of[0] = 1
    for second in time_s:  # Most pings are of the same quarter as the one before, which saves a division.
        if not start_s <= second < start_s + QUARTER_S:
            start_s = second // QUARTER_S * QUARTER_S
            row_of[second // QUARTER_S - low] = 1
    row_of[0] = 0
    for quarter in range(1, len(row_of)):  # Assigning an array to a slice takes Numba seconds to compile.
        row_of[quarter] += row_of[quarter - 1]
    facts, sketch = np.zeros((row_of[-1] + 1, 3), np.int64), np.zeros((row_of[-1] + 1, _REGISTERS), np.uint8)
    row = row_of[start_s // QUARTER_S - low]
    for ping in range(len(time_s)):
        second = time_s[ping]
        if not start_s <= second < start_s + QUARTER_S:
            start_s, row = second // QUARTER_S * QUARTER_S, row_of[second // QUARTER_S - low]
        facts[row, 1] = min(facts[row, 1], second) if facts[row, 0] else second
        facts[row, 2] = max(facts[row, 2], second)
        facts[row, 0] += 1
        bits = (device[ping] + np.uint64(second - start_s)) * np.uint64(0x9E3779B97F4A7C15)
        bits = (bits ^ bits >> np.uint64(32)) * np.uint64(0xD6E8FEB86659FD93)
        register, rest = bits >> np.uint64(64 - _BITS), bits << np.uint64(_BITS)
        # Few pings have more leading zeros than their register has seen.
        while sketch[row, register] < 64 - _BITS and rest <= ~np.uint64(0) >> np.uint64(
            sketch[row, register]
        ):
            sketch[row, register] += 1
    return facts, sketch

"""Pings become sightings: a hospital, a device, a time and a confidence. Positions go no further than this."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.crowd.rules import CountingRules
from carecast.hospitals import Hospitals

SIGHTINGS = pl.Schema(
    {"device": pl.UInt64, "hospital": pl.Int32, "time_s": pl.Int64, "confidence": pl.Float32}
)

_LEAST_CEILING = 0.05
"""A ping so vague that it could never reach this confidence on a campus says nothing about it."""

ROWS_A_SHARD = 2_000_000
"""The most sightings or stays that one core should hold at a time."""

DeviceHasher = Callable[[pl.Series], pl.Series]


class ShardSightings(NamedTuple):
    number: int
    sightings: pl.DataFrame


def shards_for(rows: int) -> int:
    """A power of two, so that a shard splits into two, or two join into one.

    >>> [shards_for(rows) for rows in (0, ROWS_A_SHARD, ROWS_A_SHARD + 1, 5 * ROWS_A_SHARD)]
    [1, 1, 2, 8]
    """
    return 1 << (max(rows - 1, 0) // ROWS_A_SHARD).bit_length()


def shard_of(shards: int) -> pl.Expr:
    """By the leading bits of the device's hash. No stay depends on another device's."""
    return pl.col("device") // 2**32 * shards // 2**32


def sightings(
    pings: pl.DataFrame,
    hospitals: Hospitals,
    rules: CountingRules,
    hasher: DeviceHasher,
    *,
    paper: bool = False,
) -> pl.DataFrame:
    """`hospital` is a position in `hospitals`.

    The paper keeps a ping for the campus that it falls in. Otherwise a ping is evidence for or against every campus
    within reach, and its confidence is divided by the most that a ping so vague could have on a campus so large:
    else nobody would ever seem to be in a small clinic.
    """
    lat, lon = pings["lat"].to_numpy(), pings["lon"].to_numpy()
    sigma_m = pings["accuracy_m"].cast(pl.Float64).to_numpy() / rules.accuracy_sigmas
    ping, hospital, confidence = hospitals.campuses.contacts(lat, lon, sigma_m)
    if paper:
        kept = hospitals.locate(lat, lon)[ping] == hospital
    else:
        spread_m2 = 2 * np.pi * np.fmax(sigma_m[ping], 0.01) ** 2
        ceiling = -np.expm1(-hospitals.campuses.own_area_m2[hospital] / spread_m2)
        kept = ceiling >= _LEAST_CEILING
        confidence = np.minimum(confidence / np.maximum(ceiling, _LEAST_CEILING), 1)
    ping = ping[kept]
    columns = [
        hasher(pings["uid"].gather(ping)),
        hospital[kept],
        pings["time"].dt.epoch("s").gather(ping),
        confidence[kept],
    ]
    return pl.DataFrame(dict(zip(SIGHTINGS, columns, strict=True)), schema=SIGHTINGS)


def in_order(found: pl.DataFrame) -> pl.DataFrame:
    """By device, hospital and time. Of sightings in the same second, the most confident stands for all."""
    key = ["device", "hospital", "time_s"]
    differs = pl.any_horizontal(pl.col(name).ne_missing(pl.col(name).shift(-1)) for name in key)
    return found.sort([*key, "confidence"]).filter(differs)

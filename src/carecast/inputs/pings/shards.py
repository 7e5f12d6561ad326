"""One shard of the devices: their sightings and stays, as a workspace keeps them from one ingest to the next.

Each block is in the order of the devices' hashes, so a batch finds its own devices by binary search, and reads little
else. A shard is only a list of files. It is sent to whichever process works on it, and that reads and writes them.
"""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import polars as pl

from carecast.arrays import Ints
from carecast.crowd.regulars import NEVER
from carecast.crowd.settled import CLOSES_AT_S
from carecast.crowd.sightings import SIGHTINGS, in_order, shard_of
from carecast.crowd.stays import PARTIAL_STAYS, REACH_S
from carecast.crowd.tracks import CLASSIFIED_STAYS, PAIR, Tracks, follow
from carecast.crowd.window import Window
from carecast.ragged import ranges
from carecast.store.blocks import Blocks, Dataset, Folder
from carecast.times import DAY_S, HOUR_S

KEPT_SIGHTINGS = Dataset("sightings", SIGHTINGS, "time_s", 3 * HOUR_S)
KEPT_STAYS = Dataset("stays", CLASSIFIED_STAYS, "last_s", DAY_S)
KEPT_PARTIAL_STAYS = Dataset("partial_stays", PARTIAL_STAYS, "mark_s", 6 * HOUR_S)
UNMASKED = Dataset("unmasked", pl.Schema({**CLASSIFIED_STAYS, "revoked_at_s": pl.Int64()}), "last_s", DAY_S)
"""Copies of the few stays that a later one showed to be a regular's, so that old days' blocks need not change."""
DATASETS = (KEPT_SIGHTINGS, KEPT_STAYS, KEPT_PARTIAL_STAYS, UNMASKED)


class Oldest(NamedTuple):
    """From when each is kept."""

    sightings_s: int
    stays_s: int
    partial_stays_s: int

    @property
    def final_before_s(self) -> int:
        """Earlier counts may rest on stays that are not kept."""
        return self.stays_s + REACH_S


class _Pairs:
    """Pairs of a device and a hospital, each from a time on."""

    def __init__(self, pairs: pl.DataFrame) -> None:
        """Each once, and in order. With no `from_s`, it is from the beginning."""
        self._device, self._hospital = (pairs[name].to_numpy() for name in PAIR)
        self._from_s = pairs["from_s"].to_numpy() if "from_s" in pairs else np.zeros(len(pairs), np.int64)
        self.first_s = int(self._from_s.min(initial=NEVER))

    def rows_in(self, block: pl.DataFrame, dataset: Dataset, start_s: int) -> Ints:
        """By pair, and then by time."""
        device, hospital, time_s = (block[name].to_numpy() for name in (*PAIR, dataset.time))
        pair = np.flatnonzero(self._from_s < start_s + dataset.period_s if len(block) else [])
        first = np.searchsorted(device, self._device[pair])
        found = device.take(first, mode="clip") == self._device[pair]
        pair, first = pair[found], first[found]
        counts = np.searchsorted(device, self._device[pair], "right") - first
        rows, pair = ranges(first, counts), pair.repeat(counts)
        return np.asarray(
            rows[(hospital[rows] == self._hospital[pair]) & (time_s[rows] >= self._from_s[pair])]
        )


class Shard(Blocks):
    def with_sightings(self, batch: pl.DataFrame, window: Window, oldest: Oldest) -> Self:
        """Only the batch's own pairs are worked out again, each from the first stay that its sightings may join."""
        pairs = batch.group_by(PAIR).agg(from_s=pl.col("time_s").min()).sort(PAIR)
        from_the_beginning = _Pairs(pairs.drop("from_s"))
        known = self._of(KEPT_STAYS, from_the_beginning)
        lately = known.filter(window.new_from_s <= CLOSES_AT_S).join(pairs, on=PAIR)
        joinable = lately.filter(pl.col("from_s") <= CLOSES_AT_S)
        pairs = pl.concat([pairs, joinable.select(*PAIR, from_s="first_s")]).group_by(PAIR).min().sort(PAIR)
        reopened = _Pairs(pairs)

        sightings = in_order(pl.concat([batch, self._of(KEPT_SIGHTINGS, reopened)], rechunk=False))
        standing = known.join(joinable, on="stay", how="anti")
        stays, partial_stays = follow(sightings, window, standing)
        cut = stays.filter(~pl.col("stay").is_in(standing["stay"].implode()))

        changed = type(self)(self.folder, self.listing)
        changed._revise(KEPT_SIGHTINGS, reopened, sightings.filter(pl.col("time_s") >= oldest.sightings_s))
        changed._revise(KEPT_STAYS, reopened, cut)
        changed._revise(KEPT_PARTIAL_STAYS, reopened, partial_stays)
        changed._revise(UNMASKED, from_the_beginning, stays.filter(pl.col("revoked_at_s") != NEVER))
        return changed

    def expired(self, oldest: Oldest) -> Self:
        kept = type(self)(self.folder, self.listing)
        for dataset, before_s in zip(DATASETS, (*oldest, oldest.stays_s), strict=True):
            kept.expire(dataset, before_s)
        return kept

    def stays_since(self, from_s: int) -> pl.DataFrame:
        unmasked = self.read(UNMASKED, where=pl.col("revoked_at_s") >= from_s)
        return with_unmasked(self.read(KEPT_STAYS, from_s), unmasked)

    def partial_stays_since(self, from_s: int) -> pl.DataFrame:
        return self.read(KEPT_PARTIAL_STAYS, from_s)

    def sample(self, drawn: pl.Expr, from_s: int) -> Tracks:
        stays = with_unmasked(
            *(self.read(dataset, from_s, where=drawn) for dataset in (KEPT_STAYS, UNMASKED))
        )
        pairs = stays.group_by(PAIR).agg(from_s=pl.col("first_s").min()).sort(PAIR)
        return Tracks(stays, self._of(KEPT_PARTIAL_STAYS, _Pairs(pairs)))

    @classmethod
    def gathered(cls, folder: Folder, earlier: Sequence[Self], shards: int, number: int) -> Self:
        """One of so many `shards`, in `folder`, from the `earlier` ones."""
        first, last = number * len(earlier) // shards, ((number + 1) * len(earlier) - 1) // shards
        sources, made = earlier[first : last + 1], cls(folder, {})
        for dataset in DATASETS:
            for start_s in {start_s for own in sources for start_s in own.starts_s(dataset)}:
                rows = pl.concat([own.get(dataset, start_s) for own in sources], rechunk=False)
                made.put(dataset, start_s, rows.filter(shard_of(shards) == number))
        return made

    def _of(self, dataset: Dataset, pairs: _Pairs) -> pl.DataFrame:
        parts = [dataset.schema.to_frame()]
        for start_s in self.starts_s(dataset, pairs.first_s):
            block = self.get(dataset, start_s)
            parts.append(block[pairs.rows_in(block, dataset, start_s)])
        return pl.concat(parts, rechunk=False)

    def _revise(self, dataset: Dataset, pairs: _Pairs, rows: pl.DataFrame) -> None:
        """Put `rows`, which are by pair and then by time, in place of what is stored of the `pairs`."""
        by_block = dataset.by_block(rows)
        for start_s in by_block.keys() | self.starts_s(dataset, pairs.first_s):
            block = self.get(dataset, start_s)
            old, new = pairs.rows_in(block, dataset, start_s), by_block.get(start_s, block.clear())
            if len(old) != len(new) or not block[old].equals(new):
                stands = np.ones(len(block), np.bool_)
                stands[old] = False
                block = pl.concat([block.filter(stands), new])
                self.put(dataset, start_s, block[np.argsort(block["device"].to_numpy(), kind="stable")])


def with_unmasked(stays: pl.DataFrame, unmasked: pl.DataFrame) -> pl.DataFrame:
    """Both, each stay once, with `revoked_at_s`."""
    others = stays.filter(~pl.col("stay").is_in(unmasked["stay"].implode()))
    return pl.concat([others.with_columns(revoked_at_s=pl.lit(NEVER, pl.Int64)), unmasked], rechunk=False)

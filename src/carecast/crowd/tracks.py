"""What is known of devices at hospitals. Each pair of the two is followed apart from all the others."""

from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.crowd import regulars, settled
from carecast.crowd.sightings import SIGHTINGS, in_order
from carecast.crowd.stays import PARTIAL_STAYS, STAYS, find_stays
from carecast.crowd.window import Window
from carecast.parallel import Shards, cluster, spread, thread_map

CLASSIFIED_STAYS = pl.Schema({**STAYS, **regulars.VERDICTS, **settled.CORRECTIONS})
PAIR = ["device", "hospital"]

_ROWS_A_CHUNK = 250_000
_ROWS_A_SHARD = 2_000_000


class Tracks(NamedTuple):
    sightings: pl.DataFrame = SIGHTINGS.to_frame()
    """Not yet cut into stays. A pair's are later than its stays."""
    stays: pl.DataFrame = CLASSIFIED_STAYS.to_frame()
    partial_stays: pl.DataFrame = PARTIAL_STAYS.to_frame()

    def split(self, parts: int, hospitals: int) -> "dict[int, Tracks]":
        """By hospital. With more parts than hospitals, each hospital's devices are shared between a few."""
        if parts == 1:
            return {0: self}
        chunks = -(-parts // hospitals)
        part = (pl.col("hospital") + hospitals * (pl.col("device") % chunks).cast(pl.Int64)) % parts
        sightings, stays = (rows.with_columns(part=part) for rows in (self.sightings, self.stays))
        partial_stays = self.partial_stays.join(
            stays.select("stay", "part"), on="stay", maintain_order="left"
        )
        found = [
            rows.partition_by("part", as_dict=True, include_key=False)
            for rows in (sightings, stays, partial_stays)
        ]
        return {
            key[0]: Tracks(*(own.get(key, whole.clear()) for own, whole in zip(found, self, strict=True)))
            for key in found[0] | found[1]
        }


def joined(parts: list[Tracks]) -> Tracks:
    return Tracks(*(pl.concat(frames, rechunk=False) for frames in zip(*parts or [Tracks()], strict=True)))


def shards_for(rows: int) -> int:
    """How many to cut so many sightings and stays into: one, unless there is a cluster."""
    used = cluster.get()
    return max(used.slots, -(-rows // _ROWS_A_SHARD)) if used else 1


def sharded(tracks: Tracks, hospitals: int) -> Shards[Tracks]:
    parts = tracks.split(shards_for(tracks.sightings.height + tracks.stays.height), hospitals)
    return spread(list(parts.values()) or [tracks])


def cut_and_classified(window: Window, tracks: Tracks) -> Tracks:
    """Cut the sightings into stays, and classify all the stays."""

    def of_chunk(sightings: pl.DataFrame, earlier: pl.DataFrame) -> Tracks:
        stays, partial_stays = find_stays(in_order(sightings), window.calendar, window.rules)
        stays = pl.concat([earlier, stays], how="diagonal")
        stays = stays.sort(*PAIR, "first_s") if earlier.height else stays
        return Tracks(
            stays=regulars.classify(stays, window.calendar, window.rules), partial_stays=partial_stays
        )

    # Chunks keep the working copies small, and the cores busy.
    bits = ((tracks.sightings.height + tracks.stays.height) // _ROWS_A_CHUNK).bit_length()
    chunks = _chunks(tracks.sightings, bits), _chunks(tracks.stays, bits)
    found = joined(
        thread_map(lambda chunk: of_chunk(*(frames.pop(chunk) for frames in chunks)), range(1 << bits))
    )
    return found._replace(partial_stays=pl.concat([tracks.partial_stays, found.partial_stays], rechunk=False))


def reopened(sightings: pl.DataFrame, known: Tracks, window: Window) -> tuple[pl.DataFrame, Tracks]:
    """What must be worked out again once `sightings` come, and what of `known` stands.

    The first has a row for each of their pairs, whose sightings must be gone through from `from_s`.
    """
    pairs = sightings.group_by(PAIR).agg(from_s=pl.col("time_s").min())
    lately = known.stays.filter(window.new_from_s <= settled.CLOSES_AT_S).select(
        "stay", "first_s", "last_s", *PAIR
    )
    joinable = lately.join(pairs, on=PAIR).filter(pl.col("from_s") <= settled.CLOSES_AT_S)
    pairs = pl.concat([pairs, joinable.select(*PAIR, from_s="first_s")]).group_by(PAIR).min()
    stands = ~pl.col("stay").is_in(joinable["stay"].implode())
    # A correction is final only when the day that its stay closed in is.
    corrections = pl.when(window.midnight_s > settled.CLOSES_AT_S).then(pl.col(settled.CORRECTIONS.names()))
    stays = known.stays.filter(stands).with_columns(corrections)
    return pairs, Tracks(stays=stays, partial_stays=known.partial_stays.filter(stands))


def _chunks(rows: pl.DataFrame, bits: int) -> dict[int, pl.DataFrame]:
    """By the leading bits of the device's hash, so that the chunks in order are in the devices' order."""
    chunk = (rows["device"].to_numpy() >> np.uint64(63 - bits) >> np.uint64(1)).astype(np.uint32)
    found = rows.with_columns(chunk=chunk).partition_by("chunk", as_dict=True, include_key=False)
    return {number: found.get((number,), rows.clear()) for number in range(1 << bits)}

"""What a workspace keeps of the pings from one ingest to the next, inside one write.

Sightings are kept for as long as a late ping could join their stay, and stays, whole and partial, for as long as the
rules look back. Those are in shards. Each day that is over is also kept as sums.
"""

from collections import Counter
from functools import partial

import polars as pl

from carecast.crowd.completeness import LOOKS_BACK_S
from carecast.crowd.rules import CountingRules
from carecast.crowd.sightings import shards_for
from carecast.crowd.sums import DaySums
from carecast.crowd.volume import QUARTERS, PingVolume
from carecast.crowd.window import Window, partial_stays_reach_s, sightings_reach_s, stays_reach_s
from carecast.errors import WorkspaceError
from carecast.inputs.pings.shards import KEPT_STAYS, Oldest, Shard
from carecast.inputs.pings.span import PingSpan
from carecast.parallel import spread
from carecast.store.blocks import Blocks, Dataset
from carecast.store.manifest import Manifest
from carecast.store.store import Session
from carecast.times import DAY_S, HOUR_S, QUARTER_S

VOLUME = Dataset("volume", QUARTERS, "first_s", 7 * DAY_S)
SUMS = {
    name: Dataset(f"sums/{name}", empty.schema, "day_s", DAY_S if name == "settled" else 7 * DAY_S)
    for name, empty in DaySums()._asdict().items()
}
FORGOTTEN = Dataset("forgotten", pl.Schema({"until_s": pl.Int64, "mark": pl.UInt64}), "until_s", 7 * DAY_S)
"""`until_s` is the time of the workspace's newest ping when the device was forgotten."""

_DAYS_AT_HAND = 8
"""A late ping has a shard's stays of the last four days in memory, and as much again of their partial stays."""
_SLACK = 4
"""Up to this many times too many shards are left as they are, so that a daily peak does not keep them moving."""


class State:
    def __init__(self, session: Session) -> None:
        self.session, self.rules = session, session.store.settings(CountingRules)
        self.span = session.record(PingSpan.record, PingSpan)
        self._manifest, self._folders = session.manifest(), session.store.folders
        folder = self._folders.at(self._manifest.address)
        self.sums = Blocks(folder, self._manifest.sums)
        self.shards = [Shard(folder, listing) for listing in self._manifest.shards or [{}]]
        session.writes_blocks = True

    @property
    def summed_before_s(self) -> int:
        """Under other limits, a stay would not be taken off as it was added. So all days are then summed again."""
        return self.span.summed_before_s if self.span and self.span.summed_with_s == self._limits_s else 0

    @property
    def _limits_s(self) -> tuple[int, int]:
        return self.rules.min_stay_s, self.rules.max_stay_s

    def volume(self) -> PingVolume | None:
        quarters = self.sums.read(VOLUME)
        return PingVolume(quarters, self.span.first_s) if self.span and quarters.height else None

    def accepts_from_s(self, volume: PingVolume | None) -> int:
        """Older pings are too late."""
        late_s = volume.watermark_s - round(self.rules.late_h * HOUR_S) if volume else 0
        return max(late_s // QUARTER_S * QUARTER_S, self.span.closed_before_s if self.span else 0)

    def oldest(self, volume: PingVolume | None) -> Oldest:
        closed_s, rules = self.accepts_from_s(volume), self.rules
        midnight_s = closed_s - DAY_S  # The earliest that a later batch can reach back to.
        return Oldest(
            closed_s - sightings_reach_s(rules),
            midnight_s - stays_reach_s(rules),
            midnight_s - partial_stays_reach_s(rules),
        )

    def standing_sums(self, window: Window, batch: PingVolume) -> DaySums:
        """What was learned at a midnight rests on the pings before it, and on the hospitals."""
        sums = {name: self.sums.read(kept, end_s=window.summed_before_s) for name, kept in SUMS.items()}
        fits = pl.col("seen").list.len() == 24 * len(self.session.hospitals)
        sums["chances"] = self.sums.read(SUMS["chances"], window.midnight_s, batch.first_s + 1, fits)
        return DaySums(**sums)

    def shards_for(self, sightings: int) -> int:
        """How many the state needs, to take a batch of so many sightings."""
        by_day = Counter[int]()
        for shard in self.shards:
            by_day.update({day: own.rows for day, own in shard.listing.get(KEPT_STAYS.name, {}).items()})
        wanted = shards_for(max(sightings, _DAYS_AT_HAND * max(by_day.values(), default=0)))
        return len(self.shards) if wanted <= len(self.shards) <= _SLACK * wanted else wanted

    def arrange(self, shards: int | None = None) -> None:
        """Before any change: have so many shards, in the folder that the settings name."""
        address, shards = self.session.store.shards_address, shards or len(self.shards)
        folder, moves = self._folders.claim(address), address != self._manifest.address
        if moves or shards != len(self.shards):
            self.shards = spread(range(shards)).collect(partial(Shard.gathered, folder, self.shards, shards))
        if moves:
            earlier, self.sums = self.sums, Blocks(folder, {})
            for dataset in (VOLUME, FORGOTTEN, *SUMS.values()):
                self.sums.replace(dataset, earlier.read(dataset))
            self._manifest.moved_from.append(self._manifest.address)
            self._manifest.address = address

    def advance(self, window: Window, shards: list[Shard], sums: DaySums) -> None:
        """Save the state as a batch leaves it."""
        volume, over_before_s, before = window.volume, window.over_before_s, self.span or PingSpan(0, 0, 0)
        oldest, resumed_s = self.oldest(volume), volume.resumed_s(self.rules.forget_days * DAY_S)
        if self.span and not self.sums.starts_s(VOLUME):  # Every hash had expired, the staff's too.
            resumed_s = max(resumed_s, volume.quarters["first_s"][0])
        span = PingSpan(
            volume.first_s,
            volume.last_s,
            self.accepts_from_s(volume),
            over_before_s,
            max(resumed_s, before.resumed_s),
            self._limits_s,
            max(oldest.final_before_s, before.final_before_s),
        )
        self.session.save_record(PingSpan.record, span)

        self.sums.replace(VOLUME, volume.quarters.filter(pl.col("first_s") >= oldest.stays_s - LOOKS_BACK_S))
        for name, rows in sums._asdict().items():
            start_s = window.midnight_s if name == "chances" else window.summed_before_s
            rows = rows if name == "chances" else rows.filter(pl.col("day_s") < over_before_s)
            self.sums.replace(SUMS[name], rows, start_s)
            self.sums.expire(SUMS[name], oldest.stays_s - DAY_S)
        self.shards = shards
        self.save()

    def save(self) -> None:
        manifest, folder = self._manifest, self.sums.folder
        manifest.sums, manifest.shards = self.sums.listing, [shard.listing for shard in self.shards]
        if not manifest.files() <= folder.names():
            raise WorkspaceError(
                f"{folder.address} lacks some of the pings' shards, so nothing was stored. On Spark, every worker "
                "must see that same folder, or set ping_shards to one that all do. Otherwise restore a backup."
            )
        folder.flush()
        self.session.save_record(Manifest.record, manifest)

"""Erase devices, and keep an overlapping file from bringing them back."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import polars as pl

from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.settled import COLUMNS, with_corrections
from carecast.crowd.sums import DaySums, SettledSums
from carecast.inputs.pings.shards import DATASETS, KEPT_STAYS, UNMASKED, with_unmasked
from carecast.inputs.pings.span import PingSpan
from carecast.inputs.pings.state import FORGOTTEN, SUMS, State
from carecast.privacy import keyed_hashes
from carecast.store.manifest import Manifest
from carecast.store.store import Session


class ForgottenDevices(NamedTuple):
    """A mark is a keyed hash of the erased hash."""

    key: bytes
    until_s: dict[int, int]
    """By mark. Later pings are new data."""

    @classmethod
    def of(cls, state: State, accepts_from_s: int) -> Self:
        """Marks that the late window has passed expire."""
        state.sums.expire(FORGOTTEN, accepts_from_s)
        marks = state.sums.read(FORGOTTEN).group_by("mark").max()
        return cls(state.session.store.key, dict(marks.iter_rows()))

    def allowed(self, sightings: pl.DataFrame) -> pl.DataFrame:
        if not self.until_s:
            return sightings
        marks = keyed_hashes(sightings["device"], self.key)
        return sightings.filter(
            pl.col("time_s") > marks.replace_strict(self.until_s, default=-1, return_dtype=pl.Int64)
        )


def forget_devices(session: Session, ids: Sequence[str]) -> int:
    state, key = State(session), session.store.key
    if not (volume := state.volume()):
        return 0
    state.arrange()
    theirs = pl.col("device").is_in(keyed_hashes(pl.Series(ids), key).implode())
    removed = {own.name: pl.concat([shard.remove(own, theirs) for shard in state.shards]) for own in DATASETS}
    _take_off_sums(state, with_unmasked(removed[KEPT_STAYS.name], removed[UNMASKED.name]))
    devices = pl.concat([rows["device"] for rows in removed.values()]).unique().sort()
    marks = pl.DataFrame({"mark": keyed_hashes(devices, key)})
    marks = marks.select(pl.lit(volume.newest_s, pl.Int64).alias("until_s"), "mark")
    state.sums.replace(FORGOTTEN, pl.concat([state.sums.read(FORGOTTEN), marks]))
    state.save()
    return len(devices)


def _take_off_sums(state: State, stays: pl.DataFrame) -> None:
    """So that the next ingest revises the recent counts as if these devices had never come."""
    if state.span is None or stays.is_empty():
        return
    first_s, last_s = stays.select(pl.col("first_s").min(), pl.col("last_s").max()).row(0)
    calendar = MarkCalendar.covering(first_s, max(last_s, state.span.last_s), state.session.timezone)
    tables = DaySums(corrections=state.sums.read(SUMS["corrections"])).correction_tables(calendar)
    theirs = SettledSums.of(with_corrections(stays, tables, calendar, state.rules), calendar, 0).rows
    theirs = theirs.filter(pl.col("day_s") < state.summed_before_s).with_columns(-pl.col(list(COLUMNS)))
    left = SettledSums(state.sums.read(SUMS["settled"])) + SettledSums(theirs)
    state.sums.replace(SUMS["settled"], left.rounded())


def forget_everyone(session: Session, span: PingSpan) -> None:
    session.writes_blocks = True
    manifest = session.manifest()
    session.save_record(Manifest.record, Manifest(manifest.address, manifest.moved_from))
    # The log begins again after its last ping, or the next ingest would count the old hours from nothing. An odd
    # second is no hour mark, which would be counted as empty.
    begins_s = (span.last_s + 1) | 1
    session.save_record(PingSpan.record, PingSpan(begins_s, span.last_s, begins_s))

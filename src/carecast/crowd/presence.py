"""The default count, which can be carried on from one batch of pings to the next.

However a log is cut into batches, the counts are those of the whole log. What is carried is bounded: sightings for
as long as a late ping could join them, then stays and glimpses for as long as the rules look back.
"""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from carecast.crowd import regulars, settled
from carecast.crowd.calendar import QUARTER_S, Calendar
from carecast.crowd.counts import counts_table
from carecast.crowd.feed import Feed
from carecast.crowd.live import live_counts
from carecast.crowd.rules import DAY_S, HOUR_S, SILENCE_S, CountingRules
from carecast.crowd.sightings import in_order
from carecast.crowd.stays import GLIMPSES, REACH_S, STAYS, find_stays
from carecast.hospitals import Hospitals
from carecast.parallel import thread_map

CLOSED_STAYS = pl.Schema({**STAYS, **regulars.VERDICTS, **settled.ALLOWANCES})

_SIGHTINGS_A_LOT = 250_000


@dataclass(frozen=True)
class Memory:
    """What one batch leaves for the next. No later ping can change `stays` or `glimpses`."""

    feed: Feed
    sightings: pl.DataFrame
    stays: pl.DataFrame
    glimpses: pl.DataFrame
    closed_before_s: int

    def accepts_from_s(self, rules: CountingRules) -> int:
        """Older pings are too late."""
        late_s = self.feed.last_s - round(rules.late_h * HOUR_S)
        return max(late_s // QUARTER_S * QUARTER_S, self.closed_before_s)


class Presence:
    """The count after one more batch of sightings, none of them older than `memory` accepts."""

    def __init__(
        self,
        sightings: pl.DataFrame,
        feed: Feed,
        hospitals: Hospitals,
        timezone: str,
        rules: CountingRules,
        memory: Memory | None = None,
    ) -> None:
        self._hospitals, self._rules = hospitals, rules
        self._feed = feed.merged(memory.feed) if memory else feed
        self._closed_before_s = memory.closed_before_s if memory else 0
        # The last mark before this batch is worked out again, since it may still be the last.
        self._new_from_s = min(feed.first_s, memory.feed.last_s - HOUR_S + 1) if memory else 0
        start_s = max(self._closed_before_s - self._looks_back_s, self._feed.first_s)
        self._calendar = Calendar.covering(start_s - self._looks_back_s, self._feed.last_s, timezone)
        self._heard = self._feed.heard(self._calendar)

        def follow(sightings: pl.DataFrame, closed: pl.DataFrame) -> tuple[pl.DataFrame, ...]:
            ordered = in_order(sightings)
            stays, glimpses = find_stays(ordered, self._calendar, rules)
            stays = pl.concat([closed, stays], how="diagonal")
            stays = stays.sort("device", "hospital", "first_s") if closed.height else stays
            return ordered, regulars.judge(stays, self._calendar, rules), glimpses

        # Devices have nothing to do with each other until the stays are fitted, so they go through in lots.
        everything = pl.concat([memory.sightings, sightings], rechunk=False) if memory else sightings
        bits = (everything.height // _SIGHTINGS_A_LOT).bit_length()
        lots = _lots(everything, bits), _lots(memory.stays if memory else CLOSED_STAYS.to_frame(), bits)
        parts = thread_map(lambda lot: follow(*(frames.pop(lot) for frames in lots)), range(1 << bits))
        self._sightings, stays, glimpses = (
            pl.concat(frames, rechunk=False) for frames in zip(*parts, strict=True)
        )
        self._glimpses = pl.concat([memory.glimpses, glimpses], rechunk=False) if memory else glimpses
        self._stays = settled.with_allowances(stays, self._calendar, self._heard, rules, self._feed.last_s)

    @property
    def _revises_back_s(self) -> int:
        """How far before a ping the settled count can change: it may end a stay that unmasks a week of others."""
        rules = self._rules
        return (
            max(rules.window_days * DAY_S, rules.max_stay_s)
            + 2 * (rules.max_stay_s + 2 * SILENCE_S)
            + REACH_S
        )

    @property
    def _looks_back_s(self) -> int:
        learning_s = (settled.LEARNING_DAYS + 1) * DAY_S + self._rules.max_stay_s + 2 * SILENCE_S
        return max(learning_s, self._revises_back_s + REACH_S, self._rules.forget_days * DAY_S + DAY_S)

    def counts(self) -> pl.DataFrame:
        """The marks that this batch added or may have revised. The live count is null before its first ping."""
        calendar, feed, hospitals = self._calendar, self._feed, len(self._hospitals)
        marks = calendar.marks(
            max(feed.first_s, self._closed_before_s - self._revises_back_s), feed.last_s + 1
        )
        attendance = settled.attendance(self._stays, calendar)
        values = settled.settled_counts(attendance, marks, hospitals)

        new = calendar.marks(max(feed.first_s, self._new_from_s), feed.last_s + 1)
        live = np.full((len(marks), hospitals), np.nan)
        live[new.start - marks.start :] = live_counts(
            self._glimpses,
            self._stays,
            attendance,
            marks=new,
            heard=self._heard,
            began_s=feed.first_s,
            hospitals=hospitals,
            calendar=calendar,
            rules=self._rules,
        )
        # Those who came just before the log ends have had no time to show that they are staying.
        values["outpatients"][-1:] = np.fmax(values["outpatients"][-1:], live[-1:])
        return counts_table(
            {**values, "outpatients_live": live}, marks, self._heard, self._hospitals, calendar
        )

    def memory(self) -> Memory:
        feed, calendar = self._feed, self._calendar
        late_s = feed.last_s - round(self._rules.late_h * HOUR_S)
        # A midnight, because a stay's allowance is final only when the day that it closed in is.
        midnight_s = int(calendar.midnights_s[calendar.day_of(late_s).clip(min=0)])
        closed_before_s = max(min(midnight_s, late_s), self._closed_before_s)
        forget_before_s = closed_before_s - self._looks_back_s

        closed = closed_before_s > settled.CLOSES_AT_S
        pair = ["device", "hospital"]
        still_open = self._stays.filter(~closed, pl.col("first_s") < closed_before_s)
        open_from = still_open.group_by(pair).agg(pl.col("first_s").min())
        old = pl.col("time_s") < closed_before_s
        needed = self._sightings.filter(old).join(open_from, on=pair, maintain_order="left")
        needed = needed.filter(pl.col("time_s") >= pl.col("first_s")).drop("first_s")
        sightings = pl.concat([needed, self._sightings.filter(~old)], rechunk=False)
        stays = self._stays.filter(closed, pl.col("last_s") >= forget_before_s).select(CLOSED_STAYS.names())
        counted = stays.filter(pl.col("first_s") < pl.col("listed_from_s"))
        glimpses = self._glimpses.join(counted, on="stay", how="semi", maintain_order="left").select(
            GLIMPSES.names()
        )
        quarters = feed.quarters.filter(pl.col("quarter") * QUARTER_S >= forget_before_s - 8 * DAY_S)
        return Memory(replace(feed, quarters=quarters), sightings, stays, glimpses, closed_before_s)


def _lots(rows: pl.DataFrame, bits: int) -> dict[int, pl.DataFrame]:
    """By the leading bits of the device's hash, so that the lots in order are in the devices' order."""
    lot = (rows["device"].to_numpy() >> np.uint64(63 - bits) >> np.uint64(1)).astype(np.uint32)
    found = rows.with_columns(lot=lot).partition_by("lot", as_dict=True, include_key=False)
    return {number: found.get((number,), rows.clear()) for number in range(1 << bits)}

"""The default count, in stages that each take one shard of the devices at a time.

Two things are learned from all devices together: the corrections, and the live count's chances. Both need only sums,
so each shard hands in its own and is handed the result. However the devices are sharded, the counts are the same.
"""

from functools import partial

import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.crowd import live, settled
from carecast.crowd.counts import counts_table
from carecast.crowd.features import describe
from carecast.crowd.stays import REACH_S
from carecast.crowd.sums import CELL_SUMS, CORRECTIONS, STAY_SUMS, DaySums, SettledSums, as_rows
from carecast.crowd.tracks import TrackSource
from carecast.crowd.window import Window
from carecast.hospitals import Hospitals
from carecast.parallel import Shards


def presence_counts(
    shards: Shards[TrackSource], window: Window, hospitals: Hospitals, earlier: DaySums
) -> tuple[pl.DataFrame, DaySums]:
    """The counts, and the sums of every day. `earlier` has those that stand.

    The live count is null before the window's new marks.
    """
    calendar, marks = window.calendar, window.marks
    sums = _with_corrections(shards, window, len(hospitals), earlier)
    corrections, stays = sums.correction_tables(calendar), sums.by_hospital(calendar, len(hospitals))
    sums = sums._replace(chances=live.learn(shards, window, corrections, stays, sums.chances))
    counter = live.LiveCounter(window, stays, sums.chances)
    changes, *present = shards.total(partial(_count, window, corrections, counter))
    sums = sums._replace(settled=pl.concat([earlier.settled, changes.rounded()]))

    values = dict(zip(settled.COLUMNS, sums.by_mark(calendar, marks, len(hospitals)), strict=True))
    issued = np.full((len(marks), len(hospitals)), np.nan)
    issued[window.new_marks.start - marks.start :] = counter.counts(present)
    # Those who came just before the log ends have had no time to show that they are staying.
    values["outpatients"][-1:] = np.fmax(values["outpatients"][-1:], issued[-1:])
    values["outpatients_live"] = issued
    return counts_table(values, marks, window.complete, hospitals, calendar), sums


def _with_corrections(
    shards: Shards[TrackSource], window: Window, hospitals: int, earlier: DaySums
) -> DaySums:
    calendar = window.calendar
    visits, raggedness, every, stays = shards.total(partial(_tally, window, hospitals))
    sums = earlier._replace(
        cells=pl.concat([earlier.cells, as_rows(CELL_SUMS, calendar, visits, raggedness)]),
        stays=pl.concat([earlier.stays, as_rows(STAY_SUMS, calendar, stays)]),
    )
    visits, raggedness = sums.by_cell(calendar)
    tables = settled.fit_corrections(visits, raggedness, np.flatnonzero(every.any(axis=1)), window.rules)
    return sums._replace(
        corrections=pl.concat([earlier.corrections, as_rows(CORRECTIONS, calendar, *tables)])
    )


def _tally(window: Window, hospitals: int, own: TrackSource) -> list[Floats]:
    stays = own.stays_since(_recent_s(window)).filter(window.summed_before_s <= settled.CLOSES_AT_S)
    return settled.tally(
        stays, window.calendar, window.complete, window.rules, window.volume.last_s, hospitals
    )


def _count(
    window: Window, corrections: Floats, counter: live.LiveCounter, own: TrackSource
) -> list[SettledSums | Floats]:
    calendar, rules = window.calendar, window.rules
    stays = settled.with_corrections(own.stays_since(_recent_s(window)), corrections, calendar, rules)
    partial_stays = own.partial_stays_since(window.new_from_s - live.LEAD_IN_S)
    present = counter.present(describe(partial_stays, stays, window.volume.first_s, calendar, rules))
    return [SettledSums.of(stays, calendar, window.summed_before_s), *present]


def _recent_s(window: Window) -> int:
    """A stay that ended before this is in the sums, and bears on no new live count."""
    return window.summed_before_s - live.LEAD_IN_S - REACH_S

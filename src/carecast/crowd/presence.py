"""The default count, in stages that work on any number of shards of the tracks.

Two things are learned from all hospitals together: the corrections, and the live count's chances. Both need only sums,
so each shard hands in its own and is handed the result. However the tracks are sharded, the counts are the same.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Floats
from carecast.crowd import live, settled
from carecast.crowd.counts import counts_table
from carecast.crowd.sums import CELL_SUMS, STAY_SUMS, DaySums, added, as_rows, settled_rows
from carecast.crowd.tracks import Tracks, cut_and_classified
from carecast.crowd.window import Window
from carecast.hospitals import Hospitals
from carecast.parallel import Shards


class Classified(NamedTuple):
    shards: Shards[Tracks]
    sums: DaySums
    """`cells` and `stays` now cover every day. The others are still the earlier batches'."""


def classified(shards: Shards[Tracks], window: Window, hospitals: int, earlier: DaySums) -> Classified:
    """All sightings turned into stays and partial stays, and each stay with its verdict and correction."""
    calendar, rules = window.calendar, window.rules
    shards = shards.map(partial(cut_and_classified, window))
    visits, raggedness, lacking, stays = shards.total(partial(_tally, window, hospitals))
    sums = earlier._replace(
        cells=pl.concat([earlier.cells, as_rows(CELL_SUMS, calendar, visits, raggedness)]),
        stays=pl.concat([earlier.stays, as_rows(STAY_SUMS, calendar, stays)]),
    )
    visits, raggedness = sums.by_cell(calendar)
    tables = settled.fit_corrections(visits, raggedness, lacking, rules)
    shards = shards.map(
        lambda own: own._replace(stays=settled.with_corrections(own.stays, tables, calendar, rules))
    )
    return Classified(shards, sums)


def presence_counts(found: Classified, window: Window, hospitals: Hospitals) -> tuple[pl.DataFrame, DaySums]:
    """The counts, and the sums with what the live count learned. That count is null before the window's new marks."""
    (shards, sums), marks, calendar = found, window.marks, window.calendar
    stays = sums.by_hospital(calendar, len(hospitals))
    visits, *changes = shards.total(partial(_attended, window, live.unlearned(window, sums.chances), stays))
    totals = np.add(sums.by_mark(calendar, marks, len(hospitals)), changes).clip(min=0)
    values = dict(zip(settled.COLUMNS, totals, strict=True))
    issued = np.full((len(marks), len(hospitals)), np.nan)
    new = slice(window.new_marks.start - marks.start, None)
    issued[new], chances = live.live_counts(shards, visits, stays, window, sums.chances)
    # Those who came just before the log ends have had no time to show that they are staying.
    values["outpatients"][-1:] = np.fmax(values["outpatients"][-1:], issued[-1:])
    counts = counts_table({**values, "outpatients_live": issued}, marks, window.complete, hospitals, calendar)
    return counts, sums._replace(chances=chances)


def settled_sums(shards: Shards[Tracks], window: Window) -> pl.DataFrame:
    """Of the days that are over, and were not yet summed."""
    calendar, start_s, end_s = window.calendar, window.summed_before_s, window.over_before_s

    def of_shard(own: Tracks) -> pl.DataFrame:
        stays = own.stays if start_s < end_s else own.stays.clear()
        return settled_rows(settled.attendance(stays, calendar), calendar, start_s, end_s)

    return added(shards.collect(of_shard))


def _tally(window: Window, hospitals: int, own: Tracks) -> list[Floats]:
    stays = own.stays.filter(window.summed_before_s <= settled.CLOSES_AT_S)
    return settled.tally(
        stays, window.calendar, window.complete, window.rules, window.volume.last_s, hospitals
    )


def _attended(window: Window, days: list[live.LiveDay], stays: Floats, own: Tracks) -> list[Floats]:
    attendance = settled.attendance(own.stays, window.calendar)
    changes = settled.settled_counts(attendance, window.marks, stays.shape[1], window.summed_before_s)
    return [live.usual_visits(attendance, days, stays), *changes]

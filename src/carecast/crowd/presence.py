"""The default count, in stages that work on any number of shards of the tracks.

Two things are learned from all hospitals together: the corrections, and the live count's chances. Both need only sums,
so each shard hands in its own and is handed the result. However the tracks are sharded, the counts are the same.
"""

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.crowd import live, settled
from carecast.crowd.counts import counts_table
from carecast.crowd.tracks import Tracks, cut_and_classified
from carecast.crowd.window import Window
from carecast.hospitals import Hospitals
from carecast.parallel import Shards


def classified(shards: Shards[Tracks], window: Window) -> Shards[Tracks]:
    """All sightings turned into stays and partial stays, and each stay with its verdict and correction."""
    calendar, rules = window.calendar, window.rules
    shards = shards.map(partial(cut_and_classified, window))
    counts, raggedness, lacking = shards.total(
        lambda own: settled.tally(own.stays, calendar, window.complete, rules, window.volume.last_s)
    )
    tables = settled.fit_corrections(counts, raggedness, lacking, rules)
    return shards.map(
        lambda own: own._replace(stays=settled.with_corrections(own.stays, tables, calendar, rules))
    )


def presence_counts(shards: Shards[Tracks], window: Window, hospitals: Hospitals) -> pl.DataFrame:
    """From `classified` tracks. The live count is null before the window's new marks."""
    marks, days = window.marks, live.days_of(window)
    visits, *sums = shards.total(partial(_attended, window, days, len(hospitals)))
    values = dict(zip(settled.COLUMNS, sums, strict=True))
    issued = np.full((len(marks), len(hospitals)), np.nan)
    issued[window.new_marks.start - marks.start :] = live.live_counts(shards, visits, window, days)
    # Those who came just before the log ends have had no time to show that they are staying.
    values["outpatients"][-1:] = np.fmax(values["outpatients"][-1:], issued[-1:])
    return counts_table(
        {**values, "outpatients_live": issued}, marks, window.complete, hospitals, window.calendar
    )


def _attended(
    window: Window, days: list[live.LiveDay], hospitals: int, own: Tracks
) -> list[NDArray[np.float64]]:
    attendance = settled.attendance(own.stays, window.calendar)
    visits = live.usual_visits(attendance, days, hospitals)
    return [visits, *settled.settled_counts(attendance, window.marks, hospitals)]

"""The paper's counting list and blacklist.

It departs from the text where that cannot be meant: confidences add up to at most 1 (not modulo 1), a "time" seen is
a local day, and the pings of a blacklisted device still show that it has not gone away.
"""

from functools import partial

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.compiling import kernel
from carecast.crowd.counts import counts_table
from carecast.crowd.regulars import days_later, ones
from carecast.crowd.settled import COLUMNS
from carecast.crowd.sightings import ShardSightings, in_order
from carecast.crowd.window import Window
from carecast.hospitals import Hospitals
from carecast.parallel import Shards
from carecast.times import DAY_S, HOUR_S, QUARTER_S

_DROP_BELOW = 2.0**-16


def paper_counts(shards: Shards[ShardSightings], window: Window, hospitals: Hospitals) -> pl.DataFrame:
    """The method never revises a count, so the live and the settled count are the same."""
    values = dict(zip(COLUMNS, shards.total(partial(_sums, window, len(hospitals))), strict=True))
    values["outpatients_live"] = values["outpatients"]
    return counts_table(values, window.marks, window.complete, hospitals, window.calendar)


def _sums(window: Window, hospitals: int, own: ShardSightings) -> list[NDArray[np.float64]]:
    """[mark, hospital] for each of `COLUMNS`."""
    calendar, rules = window.calendar, window.rules
    ordered = in_order(own.sightings)
    device, hospital, time_s, confidence = (column.to_numpy(writable=True) for column in ordered)
    sums = np.zeros((len(COLUMNS), len(calendar.marks_s), hospitals))
    _sweep(
        device,
        hospital,
        time_s,
        confidence,
        calendar.day_of(time_s),
        calendar.mark_from(time_s),
        calendar.marks_s,
        np.array([max(hours * HOUR_S, rules.min_stay_s) for hours in COLUMNS.values()]),
        (rules.max_stay_s, rules.max_days, rules.window_days, rules.forget_days * DAY_S),
        sums,
    )
    return list(sums[:, window.marks.start : window.marks.stop])


@kernel(inline="always")
def _halved(confidence: float, from_s: int, to_s: int) -> float:
    """Confidence halves on each quarter hour, after that second's pings have come and its count has been taken."""
    left = confidence * 0.5 ** ((to_s - 1) // QUARTER_S - (from_s - 1) // QUARTER_S)
    return left if left >= _DROP_BELOW else 0.0


@kernel()
def _sweep(
    device: NDArray[np.uint64],
    hospital: NDArray[np.int32],
    time_s: NDArray[np.int64],
    confidence: NDArray[np.float32],
    day: NDArray[np.intp],
    next_mark: NDArray[np.intp],
    marks_s: NDArray[np.int64],
    longer_than_s: NDArray[np.int64],
    limits: tuple[int, int, int, int],
    sums: NDArray[np.float64],
) -> None:
    """Follow one device's item on one hospital's lists at a time, adding it to `sums` [stay, mark, hospital]."""
    max_stay_s, max_days, window_days, forget_s = limits
    held, since_s, days, listed, again = 0.0, 0, 0, False, False
    for row in range(len(time_s)):
        now_s = time_s[row]
        held = _halved(held, time_s[row - 1], now_s) if again else 0.0
        days = (days_later(days, day[row] - day[row - 1], window_days) if again else 0) | 1
        listed = listed and again and now_s - time_s[row - 1] < forget_s
        if held == 0:
            since_s = now_s
        listed = listed or now_s - since_s > max_stay_s or ones(days) > max_days
        held = 0.0 if listed else min(1.0, held + confidence[row])

        again = (
            row + 1 < len(time_s) and device[row + 1] == device[row] and hospital[row + 1] == hospital[row]
        )
        for mark in range(next_mark[row], next_mark[row + 1] if again else len(marks_s)):
            left = _halved(held, now_s, marks_s[mark])
            if left == 0:
                break
            for length in range(len(longer_than_s)):
                if now_s - since_s > longer_than_s[length]:
                    sums[length, mark, hospital[row]] += left

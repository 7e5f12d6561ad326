"""Cut each device's sightings at a hospital into stays.

A partial stay is a stay as it looked at an hour mark, from the sightings up to then.
The live count is made of them.
"""

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.compiling import kernel
from carecast.crowd import ping_gaps
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.ping_gaps import END_SHARE
from carecast.crowd.rules import SILENCE_S, CountingRules
from carecast.times import HOUR_S

MAY_BE_INSIDE = 0.15
"""A sighting with this confidence may be on the campus. One with less is evidence that the phone is outside."""

REACH_S = 3 * HOUR_S
"""Nobody is counted further than this from their first and last pings."""

_LOOK = pl.Schema({"last_s": pl.Int64, "wakings": pl.Float32, "confidence": pl.Float32})
"""`confidence` is the mean over the sightings from the first touch to the last."""

_WHOSE = pl.Schema({"stay": pl.UInt64, "device": pl.UInt64, "hospital": pl.Int32})

STAYS = pl.Schema({**_WHOSE, "first_s": pl.Int64(), "raggedness": pl.Float32(), **_LOOK})
PARTIAL_STAYS = pl.Schema({**_WHOSE, "mark_s": pl.Int64(), "outside": pl.Boolean(), **_LOOK})

_MIX = np.uint64(0x9E3779B97F4A7C15)


def find_stays(
    ordered: pl.DataFrame, calendar: MarkCalendar, rules: CountingRules
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Stays, by device, hospital and time, and their partial stays. The column `stay` links the two."""
    device, hospital, time_s, confidence = (column.to_numpy(writable=True) for column in ordered)
    opening, touch = np.empty((2, len(time_s)), np.int32)
    so_far, until_s = np.empty((len(time_s), 4), np.float32), np.empty(len(time_s), np.int64)
    _sweep(
        device,
        hospital,
        time_s,
        confidence,
        rules.min_stay_s,
        rules.max_stay_s,
        opening,
        touch,
        so_far,
        until_s,
    )

    def look(rows: np.ndarray) -> dict[str, np.ndarray]:
        first, last = opening[rows], touch[rows]
        first_s, last_s = time_s[first], time_s[last]
        span_s, (mean, stayed, squares, cubes) = (
            (last_s - first_s).astype(np.float32),
            so_far.take(last, axis=0).T,
        )
        return {
            "stay": device[first] + _MIX * (first_s << 24 | hospital[first]).astype(np.uint64),
            "device": device[first],
            "hospital": hospital[first],
            "first_s": first_s,
            "last_s": last_s,
            "wakings": ping_gaps.wakings(span_s, squares, stayed),
            "raggedness": ping_gaps.raggedness(span_s, squares, cubes),
            "confidence": mean,
        }

    ends = np.flatnonzero((opening >= 0) & (opening != np.append(opening[1:], -1)))
    # A sighting is the latest word on its stay at the marks from its own time up to `until_s`.
    rows, mark_s = _marks_spanned(time_s, until_s, calendar.marks_s)
    stays = pl.DataFrame(look(ends))
    partial_stays = pl.DataFrame(
        {"mark_s": mark_s, "outside": touch[rows] != rows, **look(rows.astype(np.intp))}
    )
    return stays.select(STAYS.names()), partial_stays.select(PARTIAL_STAYS.names())


@kernel()
def _sweep(
    device: NDArray[np.uint64],
    hospital: NDArray[np.int32],
    time_s: NDArray[np.int64],
    confidence: NDArray[np.float32],
    min_stay_s: int,
    max_stay_s: int,
    opening: NDArray[np.int32],
    touch: NDArray[np.int32],
    so_far: NDArray[np.float32],
    until_s: NDArray[np.int64],
) -> None:
    """Describe, at each sighting, the stay so far: the rows of its `opening` (-1 if none) and its latest `touch`.

    At a touch, `so_far` has the mean confidence, whether there was a touch between the ends, and the sums of the
    squared and cubed gaps. A stay ends after a long silence, when the phone has been outside for `min_stay_s`, or on
    passing `max_stay_s`.
    """
    first = last = left = inner = -1
    squares = cubes = total = 0.0
    for row in range(len(time_s)):
        now_s = time_s[row]
        same = row > 0 and device[row] == device[row - 1] and hospital[row] == hospital[row - 1]
        if same:
            until_s[row - 1] = min(until_s[row - 1], now_s)
        if not same or (
            first >= 0 and (now_s - time_s[last] > SILENCE_S or time_s[last] - time_s[first] > max_stay_s)
        ):
            first = -1
        if confidence[row] >= MAY_BE_INSIDE:
            if first < 0:
                first = last = inner = row
                squares = cubes = total = 0.0
            squares += float(now_s - time_s[last]) ** 2
            cubes += float(now_s - time_s[last]) ** 3
            last, left, span_s = row, -1, now_s - time_s[first]
            end_s = min(END_SHARE * span_s, min_stay_s)
            while time_s[inner] < time_s[first] + end_s or confidence[inner] < MAY_BE_INSIDE:
                inner += 1
            so_far[row, 0] = (total + confidence[row]) / (row - first + 1)
            so_far[row, 1], so_far[row, 2], so_far[row, 3] = time_s[inner] < now_s - end_s, squares, cubes
        elif left < 0:
            left = row
        elif now_s - time_s[left] >= min_stay_s:
            first = -1
        total += confidence[row]
        opening[row], touch[row], until_s[row] = first, last, now_s
        if first >= 0:
            until_s[row] = time_s[last] + (REACH_S if time_s[last] - time_s[first] > min_stay_s else HOUR_S)


@kernel()
def _marks_spanned(
    time_s: NDArray[np.int64], until_s: NDArray[np.int64], marks_s: NDArray[np.int64]
) -> tuple[NDArray[np.int32], NDArray[np.int64]]:
    """Each pair of a row and a mark in [`time_s`, `until_s`). The first pass counts them."""
    rows, found = np.empty(0, np.int32), np.empty(0, np.int64)
    for filling in range(2):
        count = 0
        for row in range(len(time_s)):
            mark = max((time_s[row] - marks_s[0]) // HOUR_S - 1, 0)  # Marks are an hour apart, give or take.
            while mark < len(marks_s) and marks_s[mark] < until_s[row]:
                if marks_s[mark] >= time_s[row]:
                    if filling:
                        rows[count], found[count] = row, marks_s[mark]
                    count += 1
                mark += 1
        if not filling:
            rows, found = np.empty(count, np.int32), np.empty(count, np.int64)
    return rows, found

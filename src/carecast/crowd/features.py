"""The live count's view of a partial stay: a first guess that the phone is still there, and features to adjust it."""

import math
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.compiling import kernel
from carecast.crowd.calendar import MarkCalendar
from carecast.crowd.regulars import PASTS
from carecast.crowd.rules import CountingRules
from carecast.crowd.settled import LEAST_CONFIDENCE, chance_present
from carecast.times import DAY_S

_USUAL_STAY_S = 5400.0  # Only a starting point, which the learned factors correct.

_SILENCES_S = np.array([180.0, 480, 900, 1800, 3600, 7200])
_SPANS_S = np.array([2400.0, 4800, 9000, 14400, 21600, 32400])
_GAPS_S = np.array([240.0, 600, 1500])
_CONFIDENCES = np.array([0.6, 0.8, 0.97])
_SILENCES = len(_SILENCES_S) + 1

# Kinds of partial stay: outside on the whole, three of too brief a stay so far, pings at the ends only, and a visit.
_DOUBTFUL, _BRIEF, _THIN, _VISIT = 0, 1, 4, 5

# Each feature has a factor for each of its levels, and they lie in one array. The last has one for each hospital.
_LEVELS = ((_VISIT + 1) * _SILENCES, (len(_GAPS_S) + 1) * _SILENCES, len(_SPANS_S) + 1, PASTS, 24, 9)
_FIRST_LEVEL = np.cumsum([0, *_LEVELS])
FEATURES = len(_FIRST_LEVEL)

DRAW = ((pl.col("first_s") * 65_537 + pl.col("hospital")).hash() // 2**40 / 2**24).cast(pl.Float32)
"""A stay's lot, from 0 up to 1, by which it is sampled. It is the same under any hash key."""

_ROWS_A_SLICE = 100_000
_FACTS = ("span_s", "silence_s", "wakings", "confidence", "outside", "past", "hour", "hospital")


class StayFeatures(NamedTuple):
    """The partial stays of devices not yet known as regulars, by mark."""

    levels: NDArray[np.uint32]
    """[partial stay, feature]: which factor applies."""
    mark: NDArray[np.int32]
    hospital: NDArray[np.int32]
    guess: NDArray[np.float64]
    outcome: NDArray[np.float32]
    """How it turned out. This and the rest are of the whole stay, and may only be used once that has closed."""
    draw: NDArray[np.float32]
    last_s: NDArray[np.int64]
    revoked_at_s: NDArray[np.int64]
    listed: NDArray[np.bool_]
    new_at_the_start: NDArray[np.bool_]
    """A stranger in the log's first days, as all the staff are."""


def prior_factors(hospitals: int) -> NDArray[np.float64]:
    """Until shown otherwise, only what already looks like a visit counts."""
    factors = np.ones(_FIRST_LEVEL[-1] + hospitals + 1)
    factors[: _VISIT * _SILENCES] = 1e-6
    return factors


def describe(
    partial_stays: pl.DataFrame,
    stays: pl.DataFrame,
    began_s: int,
    calendar: MarkCalendar,
    rules: CountingRules,
) -> StayFeatures:
    """`began_s` is the log's first ping."""
    # Only row numbers are joined and sorted. The columns are wide, and are gathered a slice at a time.
    pairs = (
        partial_stays.lazy()
        .select("stay", "mark_s", "last_s")
        .with_row_index("partial_stay")
        .join(stays.lazy().select("stay", "listed_from_s").with_row_index("whole"), on="stay")
        .filter(pl.col("last_s") < pl.col("listed_from_s"))
        .select("mark_s", "partial_stay", "whole")
        .sort("mark_s")
        .collect()
    )
    so_far = partial_stays.drop("stay", "device", "hospital").rename({"last_s": "so_far_s"})
    whole = stays.select(
        "hospital", "first_s", "last_s", "listed_from_s", "revoked_at_s", "past", "belief", "end_s"
    )
    found = StayFeatures(
        levels=np.empty((len(pairs), FEATURES), np.uint32),
        mark=np.empty(len(pairs), np.int32),
        hospital=np.empty(len(pairs), np.int32),
        guess=np.empty(len(pairs), np.float64),
        outcome=np.empty(len(pairs), np.float32),
        draw=np.empty(len(pairs), np.float32),
        last_s=np.empty(len(pairs), np.int64),
        revoked_at_s=np.empty(len(pairs), np.int64),
        listed=np.empty(len(pairs), np.bool_),
        new_at_the_start=np.empty(len(pairs), np.bool_),
    )

    for start in range(0, len(pairs), _ROWS_A_SLICE):
        part = slice(start, start + _ROWS_A_SLICE)
        found.mark[part] = calendar.mark_from(pairs["mark_s"][part].to_numpy())
        rows = so_far[pairs["partial_stay"][part]].hstack(whole[pairs["whole"][part]])
        rows = rows.with_columns(
            span_s=pl.col("so_far_s") - pl.col("first_s"),
            silence_s=pl.col("mark_s") - pl.col("so_far_s"),
            hour=calendar.hours[found.mark[part]],
            outcome=chance_present(),
            draw=DRAW,
            listed=pl.col("last_s") >= pl.col("listed_from_s"),
            new_at_the_start=(pl.col("past") == 0)
            & (pl.col("first_s") < began_s + (rules.max_days + 1) * DAY_S),
        )
        for name in set(StayFeatures._fields) & set(rows.columns):
            getattr(found, name)[part] = rows[name].to_numpy()
        facts = tuple(rows[name].to_numpy().astype(np.float32) for name in _FACTS)
        _describe(facts, rules.min_stay_s, found.guess[part], found.levels[part])
    return found


@kernel()
def _grade(value: float, steps: NDArray[np.float64]) -> int:
    grade = 0
    for step in range(len(steps)):
        grade += value > steps[step]
    return grade


@kernel(error_model="numpy")
def _describe(
    facts: tuple[NDArray[np.float32], ...],
    min_stay_s: int,
    guess: NDArray[np.float64],
    levels: NDArray[np.uint32],
) -> None:
    span_s, silence_s, wakings, confidence, outside, past, hour, hospital = facts
    for row in range(len(guess)):
        # The chance of being there and this quiet, against the chance of having left first. However regular a phone
        # has been, it may still pause.
        gap_s, shape = (span_s[row] + 300.0) / (wakings[row] + 1.5), min(wakings[row] + 1.5, 6.0)
        quiet = math.exp(
            -shape * math.log(1 + silence_s[row] / (2 * gap_s * shape)) - silence_s[row] / _USUAL_STAY_S
        )
        guess[row] = quiet / (quiet + (1 - quiet) * gap_s / (gap_s + _USUAL_STAY_S))

        brief = span_s[row] <= min_stay_s
        kind = _VISIT if wakings[row] else _THIN
        kind = _BRIEF + (span_s[row] > 120) + (span_s[row] > min_stay_s / 2) if brief else kind
        kind = _DOUBTFUL if confidence[row] < LEAST_CONFIDENCE else kind
        silence = _grade(np.float64(silence_s[row]), _SILENCES_S)
        levels[row, 0] = kind * _SILENCES + silence
        levels[row, 1] = _grade(gap_s, _GAPS_S) * _SILENCES + silence
        levels[row, 2] = _grade(np.float64(span_s[row]), _SPANS_S)
        levels[row, 3], levels[row, 4] = past[row], hour[row]
        levels[row, 5] = 8 if outside[row] else 2 * _grade(np.float64(confidence[row]), _CONFIDENCES) + brief
        levels[row, 6] = hospital[row] + 1 if brief else 0  # One on a busy road has more passers-by.
        for feature in range(FEATURES):
            levels[row, feature] += _FIRST_LEVEL[feature]

"""What the live count knows of a glimpse: a first guess that the phone is still there, and traits that adjust it."""

import math

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from carecast.crowd.calendar import Calendar
from carecast.crowd.regulars import PASTS
from carecast.crowd.rules import CountingRules
from carecast.crowd.settled import LEAST_CONFIDENCE
from carecast.parallel import spans, thread_map

_USUAL_STAY_S = 5400.0  # Only a starting point, which the learned factors correct.

_SILENCES_S = np.array([180.0, 480, 900, 1800, 3600, 7200])
_SPANS_S = np.array([2400.0, 4800, 9000, 14400, 21600, 32400])
_GAPS_S = np.array([240.0, 600, 1500])
_CONFIDENCES = np.array([0.6, 0.8, 0.97])
_SILENCES = len(_SILENCES_S) + 1

# Kinds of glimpse: outside on the whole, three of too brief a stay so far, pings at the ends only, and a visit.
_DOUBTFUL, _BRIEF, _THIN, _VISIT = 0, 1, 4, 5

# Each trait has a factor for each of its levels, and they lie in one array. The last has one for each hospital.
_LEVELS = ((_VISIT + 1) * _SILENCES, (len(_GAPS_S) + 1) * _SILENCES, len(_SPANS_S) + 1, PASTS, 24, 9)
_FIRST_LEVEL = np.cumsum([0, *_LEVELS])

_FACTS = ("span_s", "silence_s", "wakings", "confidence", "outside", "past", "hour", "hospital")


def prior_factors(hospitals: int) -> NDArray[np.float64]:
    """Until shown otherwise, only what already looks like a visit counts."""
    factors = np.ones(_FIRST_LEVEL[-1] + hospitals + 1)
    factors[: _VISIT * _SILENCES] = 1e-6
    return factors


def describe(
    glimpses: pl.DataFrame, calendar: Calendar, rules: CountingRules
) -> tuple[NDArray[np.float64], NDArray[np.uint32]]:
    """Each glimpse's first guess, and [glimpse, trait]: which factor applies."""
    facts = glimpses.with_columns(
        span_s=pl.col("so_far_s") - pl.col("first_s"),
        silence_s=pl.col("mark_s") - pl.col("so_far_s"),
        hour=calendar.hours[glimpses["mark"].to_numpy()],
    )
    columns = [column.to_numpy() for column in facts.select(_FACTS).cast(pl.Float32).rechunk()]
    guess, levels = np.empty(len(facts)), np.empty((len(facts), len(_FIRST_LEVEL)), np.uint32)
    thread_map(
        lambda rows: _describe(
            tuple(column[rows] for column in columns), rules.min_stay_s, guess[rows], levels[rows]
        ),
        spans(len(facts), 50_000) if len(facts) else [],
    )
    return guess, levels


@njit(cache=True, nogil=True)
def _grade(value: float, steps: NDArray[np.float64]) -> int:
    grade = 0
    for step in range(len(steps)):
        grade += value > steps[step]
    return grade


@njit(cache=True, nogil=True, error_model="numpy")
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
        for trait in range(len(_FIRST_LEVEL)):
            levels[row, trait] += _FIRST_LEVEL[trait]

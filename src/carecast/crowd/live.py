"""The live count, which uses only earlier pings.

Each midnight it learns from the last week how a glimpse turned out: whether that phone proved to be an outpatient's,
still there at the mark. To the sum of those chances it adds the outpatients that glimpses have lately missed at that
hospital and hour, most of whom had not pinged yet.
"""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from carecast.crowd import settled, traits
from carecast.crowd.calendar import Calendar
from carecast.crowd.rules import DAY_S, SILENCE_S, CountingRules
from carecast.parallel import thread_map

_PRIOR_GLIMPSES = 4.0
_ROUNDS = 3


def live_counts(
    glimpses: pl.DataFrame,
    stays: pl.DataFrame,
    attendance: pl.DataFrame,
    *,
    marks: range,
    heard: NDArray[np.bool_],
    began_s: int,
    hospitals: int,
    calendar: Calendar,
    rules: CountingRules,
) -> NDArray[np.float64]:
    """[mark, hospital], for `marks`. `heard` says, for each of the calendar's marks, that the feed was alive."""
    levels, mark, hospital, guess, outcome, last_s, revoked_at_s, listed, new_at_the_start = traits.describe(
        glimpses, stays, began_s, calendar, rules
    )
    visits = attendance.select(
        "mark", "hospital", "last_s", "revoked_at_s", pl.col("weight") * settled.chance_present()
    )
    visit_mark, visit_hospital, visit_last_s, visit_revoked_at_s, weight = (
        column.to_numpy() for column in visits.sort("mark")
    )

    def glimpsed(
        span: range, factors: NDArray[np.float64], counted: NDArray[np.bool_] | bool
    ) -> NDArray[np.float64]:
        part = _at(mark, span)
        chances = _chances(levels[part], guess[part] * counted, factors)
        return settled.totals(mark[part], hospital[part], chances, span, hospitals)

    # Just after a feed begins or resumes, glimpses miss nearly everyone. That says nothing of the hour of day.
    usual = heard & np.roll(heard, 1) & (calendar.marks_s >= began_s + SILENCE_S)

    live = np.zeros((len(marks), hospitals))
    days = calendar.day_of(calendar.marks_s[marks.start : marks.stop])

    def count_day(day: int) -> None:
        # By midnight, a stay had closed if its last ping was before `quiet_s`, as had every visit in the week.
        quiet_s = int(calendar.midnights_s[day]) - SILENCE_S
        decided_s = quiet_s - rules.max_stay_s
        week = calendar.marks(decided_s - settled.LEARNING_DAYS * DAY_S, decided_s)

        part = _at(mark, week)
        stood = (last_s[part] < quiet_s) & (revoked_at_s[part] >= quiet_s)
        # Staff are unmasked all at once only when a feed begins, so that is not learned from.
        typical = usual[mark[part]] & ~(new_at_the_start[part] & (listed[part] | ~stood))
        factors = traits.prior_factors(hospitals)
        _learn(levels[part], guess[part] * typical, outcome[part] * (stood & typical), factors)
        seen = glimpsed(week, factors, typical)

        part = _at(visit_mark, week)
        stood = (visit_last_s[part] < quiet_s) & (visit_revoked_at_s[part] >= quiet_s)
        missed = (
            settled.totals(visit_mark[part], visit_hospital[part], weight[part] * stood, week, hospitals)
            - seen
        )

        today = np.flatnonzero(days == day)
        span = range(marks.start + today[0] - 2, marks.start + today[-1] + 1)
        usable, hours = usual[week.start : week.stop], calendar.hours[week.start : week.stop]
        live[today] = _with_missed(
            glimpsed(span, factors, True),
            calendar.hours[span.start : span.stop],
            seen[usable],
            missed[usable],
            hours[usable],
        )

    thread_map(count_day, np.unique(days[heard[marks.start : marks.stop]]).tolist())
    return live


def _at(ordered_marks: NDArray[np.integer], marks: range) -> slice:
    return slice(*np.searchsorted(ordered_marks, [marks.start, marks.stop]).tolist())


def _with_missed(
    now: NDArray[np.float64],
    now_hours: NDArray[np.int64],
    seen: NDArray[np.float64],
    missed: NDArray[np.float64],
    hours: NDArray[np.int64],
) -> NDArray[np.float64]:
    """`now` from its third mark on, plus the usual miss at that hour, scaled by how busy the last three marks were."""
    at_hour = (hours == np.arange(24)[:, None]).astype(np.float64)
    days = np.maximum(at_hour.sum(axis=1, keepdims=True), 1)
    usual_seen, usual_missed = at_hour @ seen / days, at_hour @ missed / days
    # One hospital's week is a noisy guide, so it is drawn towards its share of all hospitals' miss at that hour.
    share = usual_missed.sum(axis=0).clip(min=0)
    pooled = usual_missed.sum(axis=1, keepdims=True) * share / max(share.sum(), 1e-9)
    own = usual_missed.clip(min=0) * days / (usual_missed.clip(min=0) * days + 30)
    usual_missed = own * usual_missed + (1 - own) * pooled

    def lately(counts: NDArray[np.float64]) -> NDArray[np.float64]:
        return counts[2:] + counts[1:-1] + counts[:-2] + 1

    busy = np.minimum(lately(now) / lately(usual_seen[now_hours]), 3)
    return np.maximum(now[2:] + usual_missed[now_hours[2:]] * busy, 0)


@njit(cache=True, nogil=True)
def _learn(
    levels: NDArray[np.uint32],
    base: NDArray[np.float64],
    outcomes: NDArray[np.float32],
    factors: NDArray[np.float64],
) -> None:
    """Iterative proportional fitting of `base` times one factor a trait to `outcomes`, from and towards `factors`."""
    priors = factors.copy()
    found, expected, change = np.zeros(len(factors)), np.zeros(len(factors)), np.ones(len(factors))
    fitted = _chances(levels, base, factors)
    for row in range(len(base)):
        if outcomes[row] > 0:
            for trait in range(levels.shape[1]):
                found[levels[row, trait]] += outcomes[row]
    for turn in range(_ROUNDS * levels.shape[1]):
        trait, earlier = turn % levels.shape[1], (turn - 1) % levels.shape[1]
        for row in range(len(base)):
            fitted[row] *= change[levels[row, earlier]]
            expected[levels[row, trait]] += fitted[row]
        for level in range(len(factors)):
            change[level] = 1
            if expected[level] > 0:
                pull = _PRIOR_GLIMPSES * factors[level]
                change[level] = (found[level] + _PRIOR_GLIMPSES * priors[level]) / (expected[level] + pull)
            factors[level] *= change[level]
            expected[level] = 0


@njit(cache=True, nogil=True)
def _chances(
    levels: NDArray[np.uint32], base: NDArray[np.float64], factors: NDArray[np.float64]
) -> NDArray[np.float64]:
    chances = np.empty(len(base))
    for row in range(len(base)):
        chance = base[row]
        for trait in range(levels.shape[1]):
            chance *= factors[levels[row, trait]]
        chances[row] = min(chance, 1.0)
    return chances

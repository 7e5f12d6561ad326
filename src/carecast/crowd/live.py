"""The live count, which uses only earlier pings.

Each midnight it learns from the last week how a glimpse turned out: whether that phone proved to be an outpatient's,
still there at the mark. To the sum of those chances it adds the outpatients that glimpses have lately missed at that
hospital and hour, most of whom had not pinged yet.
"""

import numpy as np
import polars as pl
from numba import njit
from numpy.typing import NDArray

from carecast.crowd import settled
from carecast.crowd.calendar import Calendar
from carecast.crowd.regulars import PASTS
from carecast.crowd.rules import DAY_S, SILENCE_S, CountingRules

_USUAL_STAY_S = 5400.0  # Only a starting point, which the learned factors correct.
_PRIOR_GLIMPSES = 4.0
_ROUNDS = 3
_SILENCES_S = (180, 480, 900, 1800, 3600, 7200)
_SPANS_S = (2400, 4800, 9000, 14400, 21600, 32400)
_GAPS_S = (240, 600, 1500)
_KINDS = 6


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
    rows = _described(glimpses, stays, calendar, rules)
    levels, priors = _levels(rows, hospitals, calendar, rules)
    row_marks, base = rows["mark"].to_numpy(), rows["base"].to_numpy(writable=True)
    attendance = attendance.sort("mark")

    def between(marks_of_rows: NDArray[np.intp], span: range) -> slice:
        return slice(*np.searchsorted(marks_of_rows, [span.start, span.stop]).tolist())

    def glimpsed(
        span: range, factors: NDArray[np.float64], counted: NDArray[np.bool_] | bool
    ) -> NDArray[np.float64]:
        part = between(row_marks, span)
        chances = _chances(levels[part], base[part] * counted, factors)
        return settled.totals(rows[part], pl.lit(pl.Series(chances)), span, hospitals)

    # When a feed begins, all the staff are strangers. That does not happen again, so it is not learned from.
    new_at_the_start = (pl.col("past") == 0) & (pl.col("first_s") < began_s + (rules.max_days + 1) * DAY_S)
    listed = pl.col("last_s") >= pl.col("listed_from_s")

    live = np.zeros((len(marks), hospitals))
    days = calendar.day_of(calendar.marks_s[marks.start : marks.stop])
    for day in np.unique(days[heard[marks.start : marks.stop]]):
        midnight_s = int(calendar.midnights_s[day])
        # By midnight, every visit at these marks had closed.
        decided_s = midnight_s - rules.max_stay_s - SILENCE_S
        week = range(
            calendar.mark_from(decided_s - settled.LEARNING_DAYS * DAY_S), calendar.mark_from(decided_s)
        )
        known = (midnight_s > settled.CLOSES_AT_S) & (pl.col("revoked_at_s") >= midnight_s - SILENCE_S)

        part = between(row_marks, week)
        outcomes, unmasked = rows[part].select(
            pl.col("outcome") * known, unmasked=new_at_the_start & (listed | ~known)
        )
        typical = heard[row_marks[part]] & ~unmasked.to_numpy()
        factors = priors.copy()
        _learn(levels[part], base[part] * typical, outcomes.to_numpy() * typical, factors)

        present = attendance[between(attendance["mark"].to_numpy(), week)]
        seen = glimpsed(week, factors, typical)
        missed = (
            settled.totals(present, pl.col("weight") * settled.chance_present() * known, week, hospitals)
            - seen
        )

        today = np.flatnonzero(days == day)
        span = range(marks.start + today[0] - 2, marks.start + today[-1] + 1)
        usable, hours = heard[week.start : week.stop], calendar.hours[week.start : week.stop]
        live[today] = _with_missed(
            glimpsed(span, factors, True),
            calendar.hours[span.start : span.stop],
            seen[usable],
            missed[usable],
            hours[usable],
        )
    return live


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


def _described(
    glimpses: pl.DataFrame, stays: pl.DataFrame, calendar: Calendar, rules: CountingRules
) -> pl.DataFrame:
    """Glimpses of devices not yet known as regulars, by mark. `last_s` is the whole stay's, and `so_far_s` theirs."""
    whole = stays.select(
        "stay", "hospital", "first_s", "last_s", "listed_from_s", "revoked_at_s", "past", "belief", "end_s"
    )
    span_s, silence_s = pl.col("so_far_s") - pl.col("first_s"), pl.col("mark_s") - pl.col("so_far_s")
    gap_s = (span_s + 300) / (pl.col("wakings") + 1.5)
    # The chance of being there and this quiet, against the chance of having left first.
    quiet = (1 + silence_s / (span_s + 300)) ** -(pl.col("wakings") + 1.5) * (
        -silence_s / _USUAL_STAY_S
    ).exp()
    left = (1 - quiet) * gap_s / (gap_s + _USUAL_STAY_S)
    rows = (
        glimpses.lazy()
        .rename({"last_s": "so_far_s"})
        .join(whole.lazy(), on="stay")
        .filter(pl.col("so_far_s") < pl.col("listed_from_s"))
        .with_columns(span_s=span_s, silence_s=silence_s, gap_s=gap_s)
        .with_columns(base=(quiet / (quiet + left)).cast(pl.Float64), outcome=settled.chance_present())
        .sort("mark_s")
        .collect()
    )
    return rows.with_columns(mark=calendar.mark_from(rows["mark_s"].to_numpy()))


def _levels(
    rows: pl.DataFrame, hospitals: int, calendar: Calendar, rules: CountingRules
) -> tuple[NDArray[np.int32], NDArray[np.float64]]:
    """[glimpse, trait]: which factor applies. Also each factor's value before anything is learned."""

    def grade(name: str, steps: tuple[float, ...]) -> pl.Expr:
        return pl.sum_horizontal((pl.col(name) > step).cast(pl.Int32) for step in steps)

    brief = pl.col("span_s") <= rules.min_stay_s
    kind = (
        pl.when(pl.col("confidence") < settled.LEAST_CONFIDENCE)
        .then(0)
        .when(brief)
        .then(1 + grade("span_s", (120, rules.min_stay_s / 2)))
        .otherwise(4 + (pl.col("wakings") > 0).cast(pl.Int32))
    )
    silence, silences = grade("silence_s", _SILENCES_S), len(_SILENCES_S) + 1
    traits = [
        (kind * silences + silence, _KINDS * silences),
        (grade("gap_s", _GAPS_S) * silences + silence, (len(_GAPS_S) + 1) * silences),
        (grade("span_s", _SPANS_S), len(_SPANS_S) + 1),
        (pl.col("past").cast(pl.Int32), PASTS),
        (pl.lit(pl.Series(calendar.hours[rows["mark"].to_numpy()])), 24),
        (pl.when("outside").then(8).otherwise(grade("confidence", (0.6, 0.8, 0.97)) * 2 + brief), 9),
        (pl.when(brief).then(pl.col("hospital") + 1).otherwise(0), hospitals + 1),
    ]
    starts = np.cumsum([0, *(size for _, size in traits)])
    columns = [(trait + int(starts[n])).cast(pl.Int32).alias(str(n)) for n, (trait, _) in enumerate(traits)]
    priors = np.ones(starts[-1])
    priors[: (_KINDS - 1) * silences] = 0  # Until shown otherwise, only a stay with a waking inside counts.
    return rows.select(columns).to_numpy(order="c", writable=True), priors


@njit(cache=True, nogil=True)
def _learn(
    levels: NDArray[np.int32],
    base: NDArray[np.float64],
    outcomes: NDArray[np.float64],
    factors: NDArray[np.float64],
) -> None:
    """Iterative proportional fitting of `base` times one factor a trait to `outcomes`, from and towards `factors`."""
    priors = factors.copy()
    found, expected = np.empty(len(factors)), np.empty(len(factors))
    for _ in range(_ROUNDS):
        for trait in range(levels.shape[1]):
            found[:] = 0
            expected[:] = 0
            for row in range(len(base)):
                rest = base[row]
                for other in range(levels.shape[1]):
                    rest *= factors[levels[row, other]] if other != trait else 1.0
                found[levels[row, trait]] += outcomes[row]
                expected[levels[row, trait]] += rest
            for level in range(len(factors)):
                if expected[level] > 0:
                    factors[level] = (found[level] + _PRIOR_GLIMPSES * priors[level]) / (
                        expected[level] + _PRIOR_GLIMPSES
                    )


@njit(cache=True, nogil=True)
def _chances(
    levels: NDArray[np.int32], base: NDArray[np.float64], factors: NDArray[np.float64]
) -> NDArray[np.float64]:
    chances = np.empty(len(base))
    for row in range(len(base)):
        chance = base[row]
        for trait in range(levels.shape[1]):
            chance *= factors[levels[row, trait]]
        chances[row] = min(chance, 1.0)
    return chances

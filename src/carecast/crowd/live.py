"""The live count, which uses only earlier pings.

Each midnight it learns from the last week how a partial stay turned out: whether that phone proved to be an
outpatient's, still there at the mark. To the sum of those chances it adds the outpatients that it has lately missed at
that hospital and hour, most of whom had not pinged yet. Of a very busy hospital it learns from a sample.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from carecast.compiling import kernel
from carecast.crowd import features, settled
from carecast.crowd.features import DRAW, FEATURES
from carecast.crowd.rules import SILENCE_S
from carecast.crowd.sums import CHANCES
from carecast.crowd.tracks import Tracks
from carecast.crowd.window import Window
from carecast.parallel import Shards, thread_map
from carecast.times import DAY_S

Floats = NDArray[np.float64]

_PRIOR_PARTIAL_STAYS = 4.0
_ROUNDS = 3
_PARTIAL_STAYS_A_THREAD = 100_000
SAMPLE_STAYS = 500_000
"""About the most that a day learns from, shared evenly between the hospitals."""
LEAST_SAMPLE_STAYS = 4000
"""A hospital's part is never less, since its own miss at each hour is learned from it."""


class LiveDay(NamedTuple):
    """A local day with marks to count, and the week that it learns from."""

    number: int
    """In the calendar."""
    marks: range
    week: range
    quiet_s: int
    """By midnight, a stay had closed if its last ping was before this, as had every visit in the week."""
    usual: NDArray[np.bool_]
    """For each of the week's marks, whether to learn from it."""
    at_hour: Floats
    """[hour of day, mark of the week]: 1 where a usual mark is at that hour."""

    @property
    def lead_in(self) -> range:
        """Its marks, after the two that show how busy its first is."""
        return range(self.marks.start - 2, self.marks.stop)

    def sampled(self, stays: Floats) -> Floats:
        """The share of each hospital's stays to learn from, given how many closed on each [day, hospital]."""
        week = stays[max(self.number - settled.LEARNING_DAYS - 1, 0) : self.number].sum(axis=0)
        return np.minimum(max(SAMPLE_STAYS / len(week), LEAST_SAMPLE_STAYS) / np.maximum(week, 1), 1)


def days_of(window: Window) -> list[LiveDay]:
    calendar, complete, marks = window.calendar, window.complete, window.new_marks
    # Just after a log begins or resumes, partial stays miss nearly everyone. That says nothing of the hour of day.
    usual = complete & np.roll(complete, 1) & (calendar.marks_s >= window.volume.first_s + SILENCE_S)
    numbers = calendar.day_of(calendar.marks_s[marks.start : marks.stop])
    days = []
    for number in np.unique(numbers[complete[marks.start : marks.stop]]):
        today = marks.start + np.flatnonzero(numbers == number)
        quiet_s = int(calendar.midnights_s[number]) - SILENCE_S
        decided_s = quiet_s - window.rules.max_stay_s
        week = calendar.marks(decided_s - settled.LEARNING_DAYS * DAY_S, decided_s)
        usable = usual[week.start : week.stop]
        at_hour = (calendar.hours[week.start : week.stop] == np.arange(24)[:, None]) & usable
        own = range(today[0], today[-1] + 1)
        days.append(LiveDay(number, own, week, quiet_s, usable, at_hour.astype(np.float64)))
    return days


def unlearned(window: Window, chances: pl.DataFrame) -> list[LiveDay]:
    """The window's days that have no row among these `CHANCES`."""
    known = set(chances["day_s"])
    return [day for day in days_of(window) if window.calendar.midnights_s[day.number] not in known]


def usual_visits(attendance: pl.DataFrame, days: list[LiveDay], stays: Floats) -> Floats:
    """[day, hour of day, hospital]: the sampled outpatients over each day's week, as they were known that midnight."""
    hospitals = stays.shape[1]
    visits = (attendance if days else attendance.clear()).select(
        "mark", "hospital", "last_s", "revoked_at_s", DRAW, pl.col("weight") * settled.chance_present()
    )
    mark, hospital, last_s, revoked_at_s, draw, weight = (column.to_numpy() for column in visits.sort("mark"))

    def of_day(day: LiveDay) -> Floats:
        part = _at(mark, day.week)
        taken = _stood(last_s[part], revoked_at_s[part], day) & (
            draw[part] < day.sampled(stays)[hospital[part]]
        )
        return day.at_hour @ settled.totals(
            mark[part], hospital[part], weight[part] * taken, day.week, hospitals
        )

    return np.reshape(thread_map(of_day, days), (len(days), 24, hospitals))


def live_counts(
    shards: Shards[Tracks], visits: Floats, stays: Floats, window: Window, chances: pl.DataFrame
) -> tuple[Floats, pl.DataFrame]:
    """[mark, hospital] for the window's new marks, and `chances` with those of the days that were `unlearned`.

    `visits` is the sum of every shard's `usual_visits`, and `stays` is [day, hospital].
    """
    marks, hospitals, calendar = window.new_marks, stays.shape[1], window.calendar
    live, days, learning = np.zeros((len(marks), hospitals)), days_of(window), unlearned(window, chances)
    if not days:
        return live, chances
    examples = shards.map(partial(_Examples, window, learning, stays))
    if learning:
        factors = _learned(examples, np.tile(features.prior_factors(hospitals), (len(learning), 1)))
        (seen,) = examples.total(lambda own: [own.seen(factors)])
        arrays = factors, seen, visits - seen
        columns = [pl.Series(array.reshape(len(learning), -1)).arr.to_list() for array in arrays]
        midnights_s = calendar.midnights_s[[day.number for day in learning]]
        chances = pl.concat([chances, pl.DataFrame([midnights_s, *columns], CHANCES, orient="col")])
    row_of = {day_s: row for row, day_s in enumerate(chances["day_s"])}
    own = chances[[row_of[calendar.midnights_s[day.number]] for day in days]]
    factors, seen, missed = (
        np.array([row.to_numpy() for row in column], np.float64) for column in own.drop("day_s")
    )
    for number, now in enumerate(examples.total(lambda own: own.present(days, factors))):
        day = days[number]
        times = np.maximum(day.at_hour.sum(axis=1, keepdims=True), 1) * day.sampled(stays)
        usual_seen, usual_missed = (sums[number].reshape(24, hospitals) / times for sums in (seen, missed))
        hours = calendar.hours[day.lead_in.start : day.lead_in.stop]
        rows = slice(day.marks.start - marks.start, day.marks.stop - marks.start)
        live[rows] = _with_missed(now, hours, usual_seen, usual_missed, times)
    return live, chances


def _learned(examples: "Shards[_Examples]", priors: Floats) -> Floats:
    """[day, level]: iterative proportional fitting of a guess times one factor a feature to the outcomes."""
    (found,) = examples.total(lambda own: [own.found])
    factors = priors
    for turn in range(_ROUNDS * FEATURES):
        (expected,) = examples.total(partial(_Examples.expected, factors=factors, feature=turn % FEATURES))
        change = (found + _PRIOR_PARTIAL_STAYS * priors) / (expected + _PRIOR_PARTIAL_STAYS * factors)
        factors = np.where(expected > 0, factors * change, factors)
    return factors


class _Examples:
    """One shard's partial stays, with which of them each day learns from."""

    def __init__(self, window: Window, days: list[LiveDay], stays: Floats, own: Tracks) -> None:
        hospitals = stays.shape[1]
        rows = features.describe(
            own.partial_stays, own.stays, window.volume.first_s, window.calendar, window.rules
        )
        self._levels, self._guess = rows.levels, rows.guess
        self._mark, self._hospital = rows.mark, rows.hospital
        self._days, self._hospitals = days, hospitals
        self._weeks = [_at(rows.mark, day.week) for day in days]
        self._threads = 0 if len(rows.mark) >= _PARTIAL_STAYS_A_THREAD else 1
        self.found = np.zeros((len(days), len(features.prior_factors(hospitals))))
        """[day, level]: the sum of the outcomes."""

        def typical(number: int) -> NDArray[np.bool_]:
            day, part = days[number], self._weeks[number]
            stood = _stood(rows.last_s[part], rows.revoked_at_s[part], day)
            # Staff are unmasked all at once only when a log begins, so that is not learned from.
            unmasked = rows.new_at_the_start[part] & (rows.listed[part] | ~stood)
            teaches = day.usual[rows.mark[part] - day.week.start] & ~unmasked
            teaches &= rows.draw[part] < day.sampled(stays)[rows.hospital[part]]
            _add_outcomes(rows.levels[part], rows.outcome[part] * (stood & teaches), self.found[number])
            return teaches

        self._typical = thread_map(typical, range(len(days)), self._threads)

    def expected(self, factors: Floats, feature: int) -> list[Floats]:
        """[day, level]: what `found` would be by these factors, at the levels of one feature."""
        sums = np.zeros_like(factors)

        def add(day: int) -> None:
            part = self._weeks[day]
            _add_chances(
                self._levels[part], self._guess[part], self._typical[day], factors[day], feature, sums[day]
            )

        thread_map(add, range(len(sums)), self._threads)
        return [sums]

    def seen(self, factors: Floats) -> Floats:
        """[day, hour of day, hospital]: the sum of the chances over each day's week."""

        def of_day(number: int) -> Floats:
            day = self._days[number]
            return day.at_hour @ self._over(day.week, factors[number], self._typical[number])

        return np.stack(thread_map(of_day, range(len(factors)), self._threads))

    def present(self, days: list[LiveDay], factors: Floats) -> list[Floats]:
        """For each of these days, [mark of its lead-in, hospital]: the sum of the chances."""
        return [self._over(day.lead_in, own, True) for day, own in zip(days, factors, strict=True)]

    def _over(self, marks: range, factors: Floats, counted: NDArray[np.bool_] | bool) -> Floats:
        part = _at(self._mark, marks)
        chances = _chances(self._levels[part], self._guess[part] * counted, factors)
        return settled.totals(self._mark[part], self._hospital[part], chances, marks, self._hospitals)


def _stood(last_s: NDArray[np.int64], revoked_at_s: NDArray[np.int64], day: LiveDay) -> NDArray[np.bool_]:
    return (last_s < day.quiet_s) & (revoked_at_s >= day.quiet_s)


def _at(ordered_marks: NDArray[np.integer], marks: range) -> slice:
    return slice(*np.searchsorted(ordered_marks, [marks.start, marks.stop]).tolist())


def _with_missed(
    now: Floats, now_hours: NDArray[np.int64], usual_seen: Floats, usual_missed: Floats, days: Floats
) -> Floats:
    """`now` from its third mark on, plus the usual miss at that hour, scaled by how busy the last three marks were."""
    # One hospital's week is a noisy guide, so it is drawn towards its share of all hospitals' miss at that hour.
    share = usual_missed.sum(axis=0).clip(min=0)
    pooled = usual_missed.sum(axis=1, keepdims=True) * share / max(share.sum(), 1e-9)
    own = usual_missed.clip(min=0) * days / (usual_missed.clip(min=0) * days + 30)
    usual_missed = own * usual_missed + (1 - own) * pooled

    def lately(counts: Floats) -> Floats:
        return counts[2:] + counts[1:-1] + counts[:-2] + 1

    busy = np.minimum(lately(now) / lately(usual_seen[now_hours]), 3)
    return np.maximum(now[2:] + usual_missed[now_hours[2:]] * busy, 0)


@kernel(inline="always")
def _product(levels: NDArray[np.uint32], row: int, factors: Floats) -> float:
    product = 1.0
    for feature in range(FEATURES):
        product *= factors[levels[row, feature]]
    return product


@kernel()
def _add_outcomes(levels: NDArray[np.uint32], outcomes: NDArray[np.float32], sums: Floats) -> None:
    for row in range(len(outcomes)):
        if outcomes[row] > 0:
            for feature in range(FEATURES):
                sums[levels[row, feature]] += outcomes[row]


@kernel()
def _add_chances(
    levels: NDArray[np.uint32],
    guess: Floats,
    counted: NDArray[np.bool_],
    factors: Floats,
    feature: int,
    sums: Floats,
) -> None:
    for row in range(len(guess)):
        sums[levels[row, feature]] += counted[row] * guess[row] * _product(levels, row, factors)


@kernel()
def _chances(levels: NDArray[np.uint32], guess: Floats, factors: Floats) -> Floats:
    chances = np.empty(len(guess))
    for row in range(len(guess)):
        chances[row] = min(guess[row] * _product(levels, row, factors), 1.0)
    return chances

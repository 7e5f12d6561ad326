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

from carecast.arrays import Floats
from carecast.compiling import kernel
from carecast.crowd import features, settled
from carecast.crowd.features import DRAW, FEATURES, StayFeatures
from carecast.crowd.rules import SILENCE_S
from carecast.crowd.stays import REACH_S
from carecast.crowd.sums import CHANCES
from carecast.crowd.tracks import TrackSource
from carecast.crowd.window import Window
from carecast.parallel import Shards
from carecast.times import DAY_S, HOUR_S

LEAD_IN_S = 3 * HOUR_S
"""A count looks at the two marks before its own."""

_PRIOR_PARTIAL_STAYS = 4.0
_ROUNDS = 3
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


def _days_of(window: Window) -> list[LiveDay]:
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


def learn(
    shards: Shards[TrackSource], window: Window, corrections: Floats, stays: Floats, chances: pl.DataFrame
) -> pl.DataFrame:
    """`chances`, with a row for each of the window's days that it lacks. `stays` is [day, hospital]."""
    midnights_s, known = window.calendar.midnights_s, set(chances["day_s"])
    days = [day for day in _days_of(window) if midnights_s[day.number] not in known]
    if not days:
        return chances
    examples = shards.map(partial(_Examples, window, days, corrections, stays))
    factors = _learned(examples, np.tile(features.prior_factors(stays.shape[1]), (len(days), 1)))
    seen, visits = examples.total(lambda own: [own.seen(factors), own.visits])
    columns = [pl.Series(own.reshape(len(days), -1)).arr.to_list() for own in (factors, seen, visits - seen)]
    learned = pl.DataFrame([midnights_s[[day.number for day in days]], *columns], CHANCES, orient="col")
    return pl.concat([chances, learned])


class LiveCounter:
    """Applies what each of the window's days has learned."""

    def __init__(self, window: Window, stays: Floats, chances: pl.DataFrame) -> None:
        self._window, self._stays, self._days = window, stays, _days_of(window)
        row_of = {day_s: row for row, day_s in enumerate(chances["day_s"])}
        own = chances[[row_of[window.calendar.midnights_s[day.number]] for day in self._days]]
        self._factors, self._seen, self._missed = (
            [row.to_numpy().astype(np.float64) for row in column] for column in own.drop("day_s")
        )

    def present(self, rows: StayFeatures) -> list[Floats]:
        """For each day, [mark of its lead-in, hospital]: the sum of one shard's chances."""
        return [
            _chances_at(rows, day.lead_in, factors, True, self._stays.shape[1])
            for day, factors in zip(self._days, self._factors, strict=True)
        ]

    def counts(self, present: list[Floats]) -> Floats:
        """[mark, hospital] for the window's new marks, from the sum of every shard's `present`."""
        marks, hospitals = self._window.new_marks, self._stays.shape[1]
        live = np.zeros((len(marks), hospitals))
        for day, now, *usual in zip(self._days, present, self._seen, self._missed, strict=True):
            times = np.maximum(day.at_hour.sum(axis=1, keepdims=True), 1) * day.sampled(self._stays)
            seen, missed = (sums.reshape(24, hospitals) / times for sums in usual)
            hours = self._window.calendar.hours[day.lead_in.start : day.lead_in.stop]
            rows = slice(day.marks.start - marks.start, day.marks.stop - marks.start)
            live[rows] = _with_missed(now, hours, seen, missed, times)
        return live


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
    """One shard's sample of partial stays, with which of them each day learns from."""

    def __init__(
        self, window: Window, days: list[LiveDay], corrections: Floats, stays: Floats, own: TrackSource
    ) -> None:
        calendar, shares = window.calendar, [day.sampled(stays) for day in days]
        drawn = pl.lit(pl.Series(np.max(shares, axis=0))).gather(pl.col("hospital")) > DRAW
        whole, partial_stays = own.sample(drawn, int(calendar.marks_s[days[0].week.start]) - REACH_S)
        whole = settled.with_corrections(whole, corrections, calendar, window.rules)
        rows = features.describe(partial_stays, whole, window.volume.first_s, calendar, window.rules)
        self._rows, self._days, self._hospitals = rows, days, stays.shape[1]
        self.visits = _usual_visits(settled.attendance(whole, calendar, "revoked_at_s"), days, shares)
        self.found = np.zeros((len(days), len(features.prior_factors(self._hospitals))))
        """[day, level]: the sum of the outcomes."""
        self._typical = []
        for day, share, found in zip(days, shares, self.found, strict=True):
            part = _at(rows.mark, day.week)
            stood = _stood(rows.last_s[part], rows.revoked_at_s[part], day)
            # Staff are unmasked all at once only when a log begins, so that is not learned from.
            unmasked = rows.new_at_the_start[part] & (rows.listed[part] | ~stood)
            teaches = day.usual[rows.mark[part] - day.week.start] & ~unmasked
            teaches &= rows.draw[part] < share[rows.hospital[part]]
            _add_outcomes(rows.levels[part], rows.outcome[part] * (stood & teaches), found)
            self._typical.append((part, teaches))

    def expected(self, factors: Floats, feature: int) -> list[Floats]:
        """[day, level]: what `found` would be by these factors, at the levels of one feature."""
        rows, sums = self._rows, np.zeros_like(factors)
        for day, (part, teaches) in enumerate(self._typical):
            _add_chances(rows.levels[part], rows.guess[part], teaches, factors[day], feature, sums[day])
        return [sums]

    def seen(self, factors: Floats) -> Floats:
        """[day, hour of day, hospital]: the sum of the chances over each day's week."""
        return np.stack(
            [
                day.at_hour @ _chances_at(self._rows, day.week, own, teaches, self._hospitals)
                for day, own, (_, teaches) in zip(self._days, factors, self._typical, strict=True)
            ]
        )


def _usual_visits(attendance: pl.DataFrame, days: list[LiveDay], shares: list[Floats]) -> Floats:
    """[day, hour of day, hospital]: the sampled outpatients over each day's week, as they were known that midnight."""
    visits = attendance.select(
        "mark", "hospital", "last_s", "revoked_at_s", DRAW, pl.col("weight") * settled.chance_present()
    )
    mark, hospital, last_s, revoked_at_s, draw, weight = (column.to_numpy() for column in visits.sort("mark"))

    def of_day(day: LiveDay, share: Floats) -> Floats:
        part = _at(mark, day.week)
        taken = _stood(last_s[part], revoked_at_s[part], day) & (draw[part] < share[hospital[part]])
        return day.at_hour @ settled.totals(
            mark[part], hospital[part], weight[part] * taken, day.week, len(share)
        )

    return np.stack(list(map(of_day, days, shares)))


def _chances_at(
    rows: StayFeatures, marks: range, factors: Floats, counted: NDArray[np.bool_] | bool, hospitals: int
) -> Floats:
    part = _at(rows.mark, marks)
    chances = _chances(rows.levels[part], rows.guess[part] * counted, factors)
    return settled.totals(rows.mark[part], rows.hospital[part], chances, marks, hospitals)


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

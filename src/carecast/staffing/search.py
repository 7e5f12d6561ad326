"""Search for a roster by dropping, adding and moving one doctor's shift at a time, on the same simulated patients."""

from collections.abc import Callable, Iterable
from functools import cache
from typing import NamedTuple

import numpy as np

from carecast.arrays import Flags, Floats, Ints
from carecast.staffing.cover import Cover
from carecast.staffing.queue import Rerun
from carecast.staffing.simulation import Simulation, late_share

_NEIGHBOURS, _MOST_ADDS_A_DAY = 6, 12
_REACH_MIN = 6 * 60
"""How long after its end a shift is taken to bear on the waits, when choosing what to try."""
_MARGIN = 0.03
"""A shift is dropped only with this much of the allowed lateness to spare, since a search fits its patients' luck."""
_PRICES = ((6.0, 25.0), (3.0, 12.0))
"""For each round, doctor-hours for an hour with twice the lateness allowed. At a low price a roster can pass through
missing the target on its way to a better shape."""
_ANY_PRICE = 1e5

Cost = Callable[[Floats, Floats], Floats]
"""Of each hour and priority, from its lateness as a multiple of what is allowed, and its share of the patients."""


class Move(NamedTuple):
    dropped: int | None
    added: int | None


class Search:
    """A local search from one roster. Its optional work stops once `most_simulated` patients have been simulated."""

    def __init__(self, cover: Cover, simulation: Simulation, doctors: Ints, most_simulated: float) -> None:
        self._cover, self._simulation, self._work_left = cover, simulation, most_simulated
        self._allowed = np.repeat(1 - simulation.care.each("share"), simulation.period_hours)
        self._near = cache(self._nearest)
        self._sample_order = np.arange(len(doctors)) * 0.6180339887 % 1
        """A golden-ratio sequence: the first few by it are spread evenly over the period, whatever the shifts."""
        self.restart(doctors)

    def restart(self, doctors: Ints) -> None:
        """Simulate this roster in full, which also clears the small errors that kept trials leave."""
        simulation = self._simulation
        self.doctors, self._on_duty = doctors.copy(), self._cover.on_duty(doctors)
        self._room = int(self._on_duty.max() * 1.25) + 3
        duties = self._cover.roster(doctors).duties(simulation.period_hours, simulation.care.wind_down_min)
        self._run = Rerun(simulation.patients, duties, simulation.care.each("within_min"), self._room)
        tally = simulation.tally(self._run.started)
        self._patients, self._late = (each.sum(axis=0, dtype=float).ravel() for each in tally[:2])
        self._weights = self._patients / max(self._patients.sum(), 1)
        self._tried: dict[Move, tuple[Ints, Ints]] = {}
        self._work_left -= self._run.simulated

    @property
    def hours(self) -> float:
        return float(self.doctors @ self._cover.hours)

    @property
    def short(self) -> Flags:
        """The hours in which some priority misses its target."""
        missed = late_share(self._late, self._patients) > self._allowed + 1e-9
        return np.asarray(missed.reshape(-1, self._simulation.period_hours).any(axis=0))

    def fewest_hours(self) -> None:
        """Leaves the cheapest roster found that meets the target or, if none does, the nearest to it."""
        best = None
        for prices in _PRICES:
            for price in prices:
                cost = _shortfall(price, _MARGIN)
                self._descend(cost, self._drops, optional=best is not None)
                self._descend(cost, self._remedies, optional=best is not None)
                self._descend(cost, lambda: self._drops() + self._swaps() + self._remedies())
            self.repair()
            self.trim()
            if not self.short.any() and (best is None or self.hours < best @ self._cover.hours):
                best = self.doctors
            if self._work_left <= 0 or best is None:
                break
        self.doctors = self.doctors if best is None else best

    def repair(self) -> None:
        """Move and add shifts until every hour meets its target, or nothing helps."""
        cost = _shortfall(_ANY_PRICE)
        while self.short.any():
            self._descend(cost, lambda: self._swaps(self._helpful()), passes=1, optional=False)
            if self.short.any() and not self._descend(cost, self._remedies, passes=1, optional=False):
                break
            self.restart(self.doctors)

    def trim(self) -> None:
        """Drop the shifts that the target clearly does not need."""
        if self._descend(_shortfall(_ANY_PRICE, _MARGIN), self._drops, optional=False):
            self.restart(self.doctors)
            self.repair()

    def best_use(self, budget_hours: float, only_add: bool = False) -> None:
        """Spend the budget on the most patients seen in time, and first on the hours that miss the target."""

        def cost(lateness: Floats, weights: Floats) -> Floats:
            return 1e6 * weights * (lateness + 3 * np.maximum(lateness - 1, 0))

        def adds() -> list[Move]:
            return self._adds(np.arange(len(self.doctors)))

        def trades() -> list[Move]:
            """The shifts that would be missed least, for those that would help most, however far apart."""
            dropped, added = (self._ranked(cost, moves, 0, np.inf)[:4] for moves in (self._drops(), adds()))
            return [
                Move(drop.dropped, add.added) for _, drop in dropped for _, add in added if drop[0] != add[1]
            ]

        for moves in (adds,) if only_add else (adds, trades, self._swaps, trades, adds):
            self._descend(cost, moves, hour_cost=0, budget_hours=budget_hours, optional=moves is not adds)

    def _descend(
        self,
        cost: Cost,
        moves: Callable[[], list[Move]],
        *,
        hour_cost: float = 1,
        budget_hours: float = np.inf,
        passes: int = 1000,
        optional: bool = True,
    ) -> bool:
        """Make the moves that pay, the best first, and say whether any did. `optional` work stops at the limit."""
        moved = False
        for _ in range(passes):
            if optional and self._work_left <= 0:
                break
            ranked = [each for each in self._ranked(cost, moves(), hour_cost, budget_hours) if each[0] > 1e-3]
            made = False
            for gain, move in ranked:
                # An earlier move may have taken most of this one's gain. If so, the next pass ranks it again.
                if self._gain(cost, move, hour_cost, budget_hours) > gain / 2:
                    self._make(move)
                    moved = made = True
            if not made:
                break
        return moved

    def _ranked(
        self, cost: Cost, moves: Iterable[Move], hour_cost: float, budget_hours: float
    ) -> list[tuple[float, Move]]:
        gains = ((self._gain(cost, move, hour_cost, budget_hours), move) for move in moves)
        return sorted((each for each in gains if each[0] > -np.inf), key=lambda each: -each[0])

    def _gain(self, cost: Cost, move: Move, hour_cost: float, budget_hours: float) -> float:
        doctors = self._after(move)
        hours = doctors @ self._cover.hours
        if doctors.min() < 0 or not doctors.any() or hours > budget_hours + 1e-9:
            return -np.inf
        if not self._cover.allows(self._cover.moved(self._on_duty, *move)):
            return -np.inf
        if move not in self._tried:
            later = self._try(move, keep=False)
            self._tried[move] = np.flatnonzero(later), later[later != 0]
        cells, later = self._tried[move]
        before, after = (
            cost(late_share(late, self._patients[cells]) / self._allowed[cells], self._weights[cells]).sum()
            for late in (self._late[cells], self._late[cells] + later)
        )
        return float(before - after - hour_cost * (hours - self.hours))

    def _try(self, move: Move, keep: bool) -> Ints:
        simulation, shifts = self._simulation, self._cover.shifts
        period_hours, changed = simulation.period_hours, [shift for shift in move if shift is not None]
        # The shortest run of hours, round the period's end if need be, that holds both shifts.
        firsts, lengths = (shifts.start[changed] // 60).astype(int), np.ceil(self._cover.hours[changed]) + 1
        hours, first = min(
            (int(((firsts - first) % period_hours + lengths).max()), int(first)) for first in firsts
        )
        duties = self._cover.roster(self._after(move)).duties(period_hours, simulation.care.wind_down_min)
        before = self._run.simulated
        later = self._run.tried(duties, first, hours, keep)
        self._work_left -= self._run.simulated - before
        return later.ravel()

    def _make(self, move: Move) -> None:
        on_duty = self._cover.moved(self._on_duty, *move)
        if on_duty.max() > self._room:
            return self.restart(self._after(move))
        self._late += self._try(move, keep=True)
        self.doctors, self._on_duty = self._after(move), on_duty
        stale = np.logical_or.reduce(
            [self._apart_min(shift) < _REACH_MIN for shift in move if shift is not None]
        )
        self._tried = {
            other: effect
            for other, effect in self._tried.items()
            if not any(stale[shift] for shift in other if shift is not None)
        }
        return None

    def _after(self, move: Move) -> Ints:
        doctors = self.doctors.copy()
        for shift, change in zip(move, (-1, 1), strict=True):
            if shift is not None:
                doctors[shift] += change
        return doctors

    def _drops(self) -> list[Move]:
        return [Move(shift, None) for shift in np.flatnonzero(self.doctors).tolist()]

    def _swaps(self, into: Flags | None = None) -> list[Move]:
        used = np.flatnonzero(self.doctors).tolist()
        return [
            Move(shift, near) for shift in used for near in self._near(shift) if into is None or into[near]
        ]

    def _remedies(self) -> list[Move]:
        return self._adds(np.flatnonzero(self._helpful()))

    def _adds(self, shifts: Ints) -> list[Move]:
        """Of many shifts that are much alike, a sample will do: later moves slide them into place."""
        most = _MOST_ADDS_A_DAY * self._simulation.demand.period.days
        if len(shifts) > most:
            shifts = shifts[np.argsort(self._sample_order[shifts])[:most]]
        return [Move(None, shift) for shift in shifts.tolist()]

    def _helpful(self) -> Flags:
        """The shifts that are worked in, just after or some time before an hour that misses its target."""
        shifts, length_min = self._cover.shifts, self._simulation.period_hours * 60
        lead_min = 60 + self._simulation.care.each("within_min").max()
        into_min = (np.flatnonzero(self.short)[:, None] * 60 - shifts.start + lead_min) % length_min
        return (into_min < shifts.end - shifts.start + lead_min + _REACH_MIN / 2).any(axis=0)

    def _apart_min(self, shift: int) -> Floats:
        """The time between this shift and each other. Negative where they overlap."""
        shifts = self._cover.shifts
        middles, halves = (shifts.start + shifts.end) / 2, (shifts.end - shifts.start) / 2
        return self._round_the_period(middles - middles[shift]) - halves - halves[shift]

    def _nearest(self, shift: int) -> list[int]:
        shifts = self._cover.shifts
        distance = sum(self._round_the_period(times - times[shift]) for times in (shifts.start, shifts.end))
        return np.argsort(distance, kind="stable")[1 : 1 + _NEIGHBOURS].tolist()

    def _round_the_period(self, minutes: Floats) -> Floats:
        length_min = self._simulation.period_hours * 60
        return np.abs((minutes + length_min / 2) % length_min - length_min / 2)


def _shortfall(price: float, margin: float = 0) -> Cost:
    """Missing the target costs `price`. Coming near it costs a little, so that slack moves to where it is needed."""
    return lambda lateness, _weights: (
        price * np.maximum(lateness - 1 + margin, 0) + np.minimum(lateness, 1) ** 3 / 4
    )


def search_roster(cover: Cover, searched: Simulation, fresh: Simulation, most_simulated: float) -> Ints:
    """The doctors on each allowed shift: found on the `searched` patients, and made to hold on the `fresh` ones."""
    search = Search(cover, searched, cover.first_guess(), most_simulated)
    search.fewest_hours()
    search = Search(cover, fresh, search.doctors, 0)
    search.repair()
    search.trim()
    return search.doctors

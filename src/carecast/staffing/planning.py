"""Plan a roster or judge one, for one hospital's demand."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.errors import InputError, Option
from carecast.staffing.cover import Cover, NoRosterError
from carecast.staffing.demand import Demand
from carecast.staffing.doctor_time import Replay
from carecast.staffing.roster import Roster, WeeklyShift, name_hours
from carecast.staffing.rules import Care, ShiftRules
from carecast.staffing.search import Search, search_roster
from carecast.staffing.simulation import RosterResult, Simulation

MOST_PATIENTS_A_DAY = 5000


class Effort(NamedTuple):
    """Bounds on the work, in simulated patients, so that every machine gives the same answer."""

    searched: int
    """For each week of a roster, in the search."""
    judged: int
    """For each week, in judging the roster that was found."""
    trials: int
    """For each week, in all the search's optional trials together."""


THOROUGH = Effort(1_500_000, 3_000_000, 80_000_000)
QUICK = Effort(300_000, 1_000_000, 10_000_000)
_MOST_HELD = 10_000_000
_FEW_KINDS = 6
_NEARLY_MET = 0.25
_ESTIMATES = ("share_within", "wait_min", "share_change", "wait_change_min")


@dataclass(frozen=True)
class HospitalPlan:
    hospital_id: str
    kind: str
    """How the first roster came about: "planned", "budget" or "given"."""
    outcome: RosterResult
    before: RosterResult | None = None
    """Where changes were asked for, the roster without them. `outcome` is the one with them."""
    replay: Replay | None = None

    def summary(self) -> pl.DataFrame:
        """A row for the roster, and one more with its changes."""
        rows, first = [], self.before or self.outcome
        for name, outcome in [(self.kind, first), *([("changed", self.outcome)] if self.before else [])]:
            gains = (None, None) if outcome is first else outcome.gain_over(first)
            estimates = zip(_ESTIMATES, (outcome.share_within, outcome.wait_min, *gains), strict=True)
            row = {
                "roster": name,
                "doctor_hours": outcome.roster.doctor_hours,
                "minutes_per_patient": outcome.care.minutes_per_patient,
                "hours_short": int(outcome.short.sum()),
            }
            for figure, estimate in estimates:
                row |= zip((figure, f"{figure}_q10", f"{figure}_q90"), estimate or [None] * 3, strict=True)
            rows.append(row)
        return pl.DataFrame(rows).with_columns(pl.exclude("roster", "hours_short").cast(pl.Float64).round(4))


class Planner:
    """Every roster is judged on the same simulated patients, who are not those that the search began on."""

    def __init__(self, demand: Demand, care: Care, random_state: int = 0, effort: Effort = THOROUGH) -> None:
        if (daily := demand.mean.sum() / demand.period.days) > MOST_PATIENTS_A_DAY:
            raise InputError(
                f"{daily:,.0f} arrivals are expected a day, and the limit is {MOST_PATIENTS_A_DAY:,}. "
                "Check that the values are arrivals at one department."
            )
        if demand.mean.sum() < 0.5:
            raise InputError(
                "No arrivals are expected, so there is nothing to plan for. Check the latest readings."
            )
        self._demand, self._care, self._effort = demand, care, effort
        self._weeks = max(demand.period.days / 7, 0.5)
        self._judging_rng, self._search_rng = np.random.default_rng(random_state).spawn(2)
        self._judged = self._simulation(2000, effort.judged, self._judging_rng)

    def judge(self, roster: Roster) -> RosterResult:
        return self._judged.outcome(roster)

    def plan(self, rules: ShiftRules) -> RosterResult:
        """The fewest doctor-hours found that meet the target in every hour, or the best use of the budget."""
        cover = Cover(self._demand, self._care, rules)
        # Where there are many shifts to choose from, more trials are worth more than exact ones.
        breadth = float(np.clip(len(rules.kinds) / _FEW_KINDS, 1, 4))
        searched = self._simulation(1500 / breadth, self._effort.searched / breadth, self._search_rng)
        trials = self._effort.trials * self._weeks * breadth**0.4
        if rules.budget_hours is not None:
            return self._spend(rules.budget_hours, cover, searched, trials)
        cover.check_reach()
        outcome = self.judge(cover.roster(search_roster(cover, searched, self._judged, trials)))
        if outcome.short.any():
            limit = (f" with at most {rules.max_on_duty} on duty",) if rules.max_on_duty else ()
            remedy = ("Raise ", Option("max_on_duty"), ", allow") if rules.max_on_duty else ("Allow",)
            raise NoRosterError(
                f"No roster of these shifts can meet the target of {self._care.target}", *limit,
                ". The best that was found misses it at ",
                name_hours(self._demand.period.hour_starts().filter(outcome.short)), ". ",
                *remedy, " other shifts, or lower ", Option("share"), ".",
            )  # fmt: skip
        return outcome

    def _spend(self, budget_hours: float, cover: Cover, searched: Simulation, trials: float) -> RosterResult:
        """A roster that nearly meets the target gives way to one that does, if the budget stretches to that."""
        search = Search(cover, searched, cover.first_guess(budget_hours), trials)
        search.best_use(budget_hours)
        outcome = self.judge(cover.roster(search.doctors))
        if 0 < outcome.short.mean() < _NEARLY_MET:
            search = Search(cover, searched, search_roster(cover, searched, self._judged, trials), trials)
            if search.hours <= budget_hours:
                search.best_use(budget_hours, only_add=True)
                return min(
                    outcome, self.judge(cover.roster(search.doctors)), key=lambda each: each.short.any()
                )
        return outcome

    def changed(self, outcome: RosterResult, changes: Sequence[WeeklyShift]) -> RosterResult:
        roster = outcome.roster
        for change in changes:
            roster = roster.changed(change, self._demand.period)
        return self.judge(roster)

    def _simulation(self, most_runs: float, patients: float, rng: np.random.Generator) -> Simulation:
        runs = self._demand.runs(round(most_runs), min(round(patients * self._weeks), _MOST_HELD))
        return Simulation(self._demand, self._care, runs, rng)

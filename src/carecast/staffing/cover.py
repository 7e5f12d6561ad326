"""The shifts that are allowed in a period, and the cheapest of them that cover a number of doctors."""

from dataclasses import replace

import numpy as np

from carecast.arrays import Floats, Ints
from carecast.errors import InputError, Option
from carecast.staffing.demand import Demand
from carecast.staffing.roster import Roster, WeeklyShift, name_hours
from carecast.staffing.rules import MOST_DOCTORS, Care, ShiftRules

_OPEN_ARRIVALS = 0.05
"""An hour that expects fewer is one in which the department is shut."""


class NoRosterError(InputError):
    """The rules and the target cannot both be kept."""


class Cover:
    """A roster here is the doctors on each allowed shift. A stretch is a time in which no shift starts or ends."""

    def __init__(self, demand: Demand, care: Care, rules: ShiftRules) -> None:
        if care.wind_down_min >= min(length_min for _, length_min in rules.kinds):
            raise InputError(Option("wind_down_min"), " takes up the whole of a shift. Make it shorter.")
        kinds = [WeeklyShift(*kind, doctors=1) for kind in rules.kinds]
        self.shifts = shifts = Roster.weekly(kinds, demand.period)
        self.hours = (shifts.end - shifts.start) / 60
        self._demand, self._care = demand, care
        self._length_min = length_min = len(demand.mean) * 60
        until = shifts.covers_until
        marks = np.unique(np.concatenate([shifts.start, until % length_min, np.arange(0, length_min, 60)]))
        self._hour = (marks // 60).astype(int)
        self._holds = (marks - shifts.start[:, None]) % length_min < (until - shifts.start)[:, None]
        wanted = demand.mean[self._hour] >= _OPEN_ARRIVALS if rules.min_on_duty is None else rules.min_on_duty
        self._least = wanted * self._holds.any(axis=0).astype(int)
        self._most = rules.max_on_duty or MOST_DOCTORS

    def roster(self, doctors: Ints) -> Roster:
        used = doctors > 0
        return replace(
            self.shifts, start=self.shifts.start[used], end=self.shifts.end[used], doctors=doctors[used]
        )

    def on_duty(self, doctors: Ints) -> Ints:
        """In each stretch."""
        return doctors[doctors > 0] @ self._holds[doctors > 0]

    def moved(self, on_duty: Ints, dropped: int | None, added: int | None) -> Ints:
        on_duty = on_duty if dropped is None else on_duty - self._holds[dropped]
        return on_duty if added is None else on_duty + self._holds[added]

    def allows(self, on_duty: Ints) -> bool:
        return bool((on_duty >= self._least).all() and on_duty.max() <= self._most)

    def check_reach(self) -> None:
        """Refuse a target that would be missed with any number of doctors on every shift."""
        period_hours = len(self._demand.mean)
        taking = np.flatnonzero(self.shifts.by_minute(period_hours, self._care.wind_down_min))
        minutes = np.arange(self._length_min)
        wait_min = np.append(taking, taking[0] + self._length_min)[np.searchsorted(taking, minutes)] - minutes
        for priority in self._care.priorities:
            reached = (wait_min <= priority.within_min).reshape(-1, 60).mean(axis=1)
            if (out := (reached < priority.share) & (self._demand.mean >= _OPEN_ARRIVALS)).any():
                raise NoRosterError(
                    f"No roster can meet the target of {priority.target}. For patients who arrive at "
                    f"{name_hours(self._demand.period.hour_starts().filter(out))}, no allowed shift takes patients "
                    "soon enough. Allow more with ",
                    Option("start_hours"),
                    " or ",
                    Option("shift_hours"),
                    ", so that shifts overlap by the wind-down." if self._care.wind_down_min else ".",
                )

    def first_guess(self, budget_hours: float | None = None) -> Ints:
        """The cheapest cover of the offered load, or of as much of it as the budget and the maximum allow."""
        load = self._demand.offered_load(self._care)
        if load.max() > MOST_DOCTORS / 2:
            raise InputError(
                f"The busiest hour has work for {load.max():,.0f} doctors, and the limit is {MOST_DOCTORS // 2}. "
                "Check that the values are arrivals at one department."
            )
        load = load * self.hours.mean() / (self.hours.mean() - self._care.wind_down_min / 120)
        budget = budget_hours or np.inf
        if (best := self._cheapest(load * 0)) is None:
            raise NoRosterError(
                "No roster of these shifts keeps between ", Option("min_on_duty"), " and ", Option("max_on_duty"),
                ", since the shifts overlap. Allow other shifts, or more doctors at once.",
            )  # fmt: skip
        if best @ self.hours > budget:
            raise NoRosterError(
                f"No roster fits the budget: the minimum on duty takes {best @ self.hours:,g} doctor-hours. Raise ",
                Option("budget_hours"), " or lower ", Option("min_on_duty"), ".",
            )  # fmt: skip
        if budget_hours is None and (whole := self._cheapest(load)) is not None:
            return whole
        low, high = 0.0, 1.0 if budget_hours is None else 2 * budget / max(load.sum(), 1e-9)
        for _ in range(10):
            scale = (low + high) / 2
            if (found := self._cheapest(load * scale)) is not None and found @ self.hours <= budget:
                best, low = found, scale
            else:
                high = scale
        return best

    def _cheapest(self, load: Floats) -> Ints | None:
        from scipy.optimize import Bounds, LinearConstraint, milp
        from scipy.sparse import csr_array

        wanted = np.clip(load[self._hour].round() * self._holds.any(axis=0), self._least, self._most)
        solved = milp(
            self.hours,
            constraints=LinearConstraint(csr_array(self._holds).T.astype(float), wanted, self._most),
            integrality=np.ones(len(self.hours)),
            bounds=Bounds(0, self._most),
            options={"mip_rel_gap": 0.02, "node_limit": 200},
        )
        return None if solved.x is None else solved.x.round().astype(np.int64)

"""What a roster does to the waits, over many simulated runs of its period."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import polars as pl

from carecast.arrays import Flags, Floats, Ints
from carecast.compiling import kernel
from carecast.staffing.demand import RANGE, Demand, Patients
from carecast.staffing.queue import DRAIN_HOURS, start_times
from carecast.staffing.roster import Roster
from carecast.staffing.rules import Care

_FEWEST_PATIENTS = 100
"""An hour that gets fewer simulated patients in all is judged as if the rest had come and been seen in time."""
_MOST_UNSEEN = 0.002
"""With this share of all runs' patients never seen, the doctors do not keep up."""


class HourlySums(NamedTuple):
    """Runs by priorities by hours of arrival."""

    patients: Floats
    late: Floats
    wait_min: Floats
    """The sum. Infinite if one of them was never seen."""


class Estimate(NamedTuple):
    """What to expect, and the range that four runs in five fall in."""

    mean: float
    q10: float
    q90: float

    @classmethod
    def of(cls, sums: Floats, counts: Floats) -> "Estimate | None":
        if not counts.any():
            return None
        low, high = np.quantile(sums[counts > 0] / counts[counts > 0], RANGE)
        return cls(float(sums.sum() / counts.sum()), float(low), float(high))


def late_share(late: Floats, patients: Floats) -> Floats:
    """The figure that is held against a target."""
    return late / np.maximum(patients, _FEWEST_PATIENTS)


class Simulation:
    """One set of patients. Rosters that are run on it differ by their own doing, and not by luck."""

    def __init__(self, demand: Demand, care: Care, runs: int, rng: np.random.Generator) -> None:
        self.demand, self.care, self.runs = demand, care, runs
        self.period_hours = len(demand.mean)
        self.patients: Patients = demand.draw(care, runs, rng)

    def tally(self, started: Floats) -> HourlySums:
        sums = np.zeros((3, self.runs, len(self.care.priorities), self.period_hours), np.float32)
        _add_up(self.patients.arrived, self.patients.bounds, started, self.care.each("within_min"), sums)
        return HourlySums(*sums)

    def outcome(self, roster: Roster) -> "RosterResult":
        started = start_times(self.patients, roster.duties(self.period_hours, self.care.wind_down_min))
        unseen = np.isinf(started)
        keeps_up = bool(unseen.sum() <= _MOST_UNSEEN * len(started))
        if keeps_up and unseen.any():  # The last run ended on a backlog, or before the doors next opened.
            started[unseen] = (self.patients.hours + DRAIN_HOURS) * 60
        return RosterResult(self.demand, self.care, roster, self.tally(started), keeps_up)


@dataclass(frozen=True)
class RosterResult:
    demand: Demand
    care: Care
    roster: Roster
    tally: HourlySums
    keeps_up: bool
    """If not, the queue grows for as long as the roster repeats, and a wait has no expected length."""

    @cached_property
    def short(self) -> Flags:
        """The hours in which some priority misses its target."""
        missed = late_share(
            self.tally.late.sum(axis=0, dtype=float), self.tally.patients.sum(axis=0, dtype=float)
        )
        return np.asarray((missed > 1 - self.care.each("share")[:, None] + 1e-9).any(axis=0))

    @property
    def share_within(self) -> Estimate | None:
        return Estimate.of(self._by_run("patients") - self._by_run("late"), self._by_run("patients"))

    @property
    def wait_min(self) -> Estimate | None:
        return Estimate.of(self._by_run("wait_min"), self._by_run("patients")) if self.keeps_up else None

    def gain_over(self, other: "RosterResult") -> tuple[Estimate | None, Estimate | None]:
        """The change in the share seen in time and in the mean wait, run by run on the same patients."""
        patients = self._by_run("patients")
        share = Estimate.of(other._by_run("late") - self._by_run("late"), patients)
        if not (self.keeps_up and other.keeps_up):
            return share, None
        return share, Estimate.of(self._by_run("wait_min") - other._by_run("wait_min"), patients)

    def hours(self) -> pl.DataFrame:
        """By hour of arrival. An hour in which nobody comes has no wait."""
        patients, late, waited = (each.sum(axis=1, dtype=float) for each in self.tally)
        with np.errstate(invalid="ignore"):
            waited = waited if self.keeps_up else np.full_like(waited, np.nan)
            ordered, known = np.sort(waited / patients, axis=0), np.count_nonzero(patients, axis=0)
            low, high = (ordered[(known * level).astype(int), np.arange(len(known))] for level in RANGE)
            columns = {
                "arrivals": self.demand.mean,
                "doctors": self.roster.on_duty(len(known)),
                "wait_min": waited.sum(axis=0) / patients.sum(axis=0),
                "share_within": 1 - late.sum(axis=0) / patients.sum(axis=0),
                "wait_min_q10": low,
                "wait_min_q90": high,
            }
            if len(self.care.priorities) > 1:
                shares = 1 - self.tally.late.sum(axis=0, dtype=float) / self.tally.patients.sum(axis=0)
                columns |= {
                    f"share_within_{p.name}": own for p, own in zip(self.care.priorities, shares, strict=True)
                }
        frame = pl.DataFrame({"time": self.demand.period.hour_starts(), **columns}, nan_to_null=True)
        return frame.with_columns(pl.col(pl.Float64).round(4), meets_target=pl.Series(~self.short))

    def _by_run(self, field: str) -> Floats:
        return getattr(self.tally, field).sum(axis=(1, 2), dtype=float)


@kernel()
def _add_up(arrived: Floats, bounds: Ints, started: Floats, within_min: Floats, sums: Floats) -> None:
    """Into the three arrays of a `HourlySums`."""
    for priority in range(len(within_min)):
        patient, until = bounds[priority], 0.0
        for run in range(sums.shape[1]):
            for hour in range(sums.shape[3]):
                first, late, waited = patient, 0, 0.0
                until += 60
                while patient < bounds[priority + 1] and arrived[patient] < until:
                    late += started[patient] > arrived[patient] + within_min[priority]
                    waited += started[patient] - arrived[patient]
                    patient += 1
                sums[0, run, priority, hour] = patient - first
                sums[1, run, priority, hour] = late
                sums[2, run, priority, hour] = waited

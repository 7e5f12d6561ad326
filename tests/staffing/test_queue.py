import math
from datetime import datetime

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.simpy_queue import simpy_start_times
from carecast.staffing.demand import Demand, Patients
from carecast.staffing.queue import Rerun, start_times
from carecast.staffing.roster import Roster, RosterPeriod
from carecast.staffing.rules import Care, PriorityTarget
from carecast.staffing.simulation import Simulation

DAY = RosterPeriod(datetime(2025, 3, 3), 1)
BUSY_BY_DAY = Demand(DAY, 4 + 3 * np.sin(np.arange(24) / 24 * 2 * np.pi), 0.01, 0.01)
TWO = Care((PriorityTarget("urgent", 0.3, 40, 15, 0.8), PriorityTarget("others", 0.7, 20, 60, 0.8)))
shifts = st.tuples(st.integers(0, 95), st.integers(8, 96), st.integers(1, 3))


@given(st.lists(shifts, min_size=1, max_size=6), st.sampled_from([0, 45]))
def test_any_roster_gives_simpys_waits_on_the_same_patients(quarters, wind_down_min):
    roster = Roster.of((start * 15, (start + length) * 15, doctors) for start, length, doctors in quarters)
    patients = BUSY_BY_DAY.draw(TWO, 3, np.random.default_rng(len(quarters)))
    duties = roster.duties(24, wind_down_min)
    np.testing.assert_allclose(start_times(patients, duties), simpy_start_times(patients, duties))


def test_a_steady_queue_has_erlangs_waits():
    doctors, load, minutes, count = 3, 2.0, 30, 400_000
    rng = np.random.default_rng(0)
    arrived = rng.exponential(minutes / load, count).cumsum()
    hours = int(arrived[-1] // 60) + 1
    patients = Patients(arrived, rng.exponential(minutes, count), np.array([0, count]), hours)
    waits = start_times(patients, Roster.of([(0, hours * 60, doctors)]).duties(hours, 0)) - arrived
    top = load**doctors / math.factorial(doctors) / (1 - load / doctors)
    delayed = top / (top + sum(load**busy / math.factorial(busy) for busy in range(doctors)))
    assert waits.mean() == pytest.approx(delayed * minutes / (doctors - load), rel=0.04)
    assert np.mean(waits > 60) == pytest.approx(
        delayed * math.exp(-(doctors - load) * 60 / minutes), rel=0.06
    )


@pytest.mark.parametrize(("first_hour", "doctors"), [(7, -1), (15, 1), (23, -1)])
def test_a_trial_counts_about_as_many_late_as_a_whole_run(first_hour, doctors):
    simulation = Simulation(BUSY_BY_DAY, TWO, 400, np.random.default_rng(0))
    before = Roster.of([(7 * 60, 15 * 60, 4), (15 * 60, 23 * 60, 2), (23 * 60, 31 * 60, 4)])
    after = Roster.of([*before, (first_hour * 60, (first_hour + 8) * 60, doctors)])
    run = Rerun(simulation.patients, before.duties(24, 0), TWO.each("within_min"), 8)
    late = [simulation.outcome(roster).tally.late.sum(axis=0) for roster in (before, after)]
    error = run.tried(after.duties(24, 0), first_hour, 9) - (late[1] - late[0])
    assert np.abs(error).sum() < 0.05 * np.abs(late[1] - late[0]).sum()


def test_drawn_patients_have_the_forecasts_mean_and_spread():
    patients = Demand(DAY, np.full(24, 10.0), day_variance=0.04).draw(TWO, 3000, np.random.default_rng(0))
    days = np.bincount((patients.arrived // 1440).astype(int))
    assert days.mean() == pytest.approx(240, rel=0.01)
    assert days.var() == pytest.approx(240 + 0.04 * 240**2, rel=0.08)
    urgent = patients.needed[: patients.bounds[1]]
    assert (len(urgent) / days.sum(), urgent.mean(), urgent.std()) == pytest.approx((0.3, 40, 32), rel=0.02)

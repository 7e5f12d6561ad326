import warnings
from datetime import datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pytest

import carecast
from benchmarks.simpy_queue import simpy_start_times
from carecast.staffing.demand import Patients
from carecast.staffing.roster import Roster, RosterPeriod, WeeklyShift

FIRST, HOURS = datetime(2025, 2, 3), 42 * 24
TIMES = pl.datetime_range(FIRST, FIRST + timedelta(hours=HOURS - 1), "1h", eager=True)
COUNTS = np.random.default_rng(0).poisson(np.resize(np.repeat([2, 6, 5], 8), HOURS))
ARRIVALS = pl.DataFrame({"time": TIMES, "value": COUNTS})
WORKED = pl.DataFrame(
    {"start": ["00:00", "08:00", "16:00"], "end": ["08:00", "16:00", "24:00"], "doctors": [2, 3, 3]}
)


def visit_log(minutes, delay_min=0):
    """From SimPy. A fifth of the patients are of priority 1."""
    rng, period = np.random.default_rng(1), RosterPeriod(FIRST, 42)
    arrived = np.sort(np.repeat(np.arange(HOURS) * 60.0, COUNTS) + rng.random(COUNTS.sum()) * 60)
    urgent = rng.random(len(arrived)) < 0.2
    arrived, bounds = np.append(arrived[urgent], arrived[~urgent]), np.array([0, urgent.sum(), len(arrived)])
    needed = rng.gamma(2, minutes / 2, len(arrived))
    roster = Roster.weekly([WeeklyShift(at * 480, 480, n) for at, n in enumerate(WORKED["doctors"])], period)
    started = simpy_start_times(Patients(arrived + delay_min, needed, bounds, HOURS), roster.duties(HOURS, 0))
    times = {"arrived_at": period.times(arrived.round()), "started_at": period.times(started.round())}
    return pl.DataFrame({**times, "priority": np.repeat(["1", "2"], np.diff(bounds))})


def test_a_plan_follows_the_series_and_judges_as_it_was_planned():
    plan = carecast.plan_staff(
        ARRIVALS.to_pandas(), minutes_per_patient=30, start_hours=[7, 8, 15, 23], days=2
    )
    assert isinstance(plan.shifts, pd.DataFrame) and list(plan.shifts) == [
        "hospital_id",
        "start",
        "end",
        "doctors",
    ]
    assert list(plan.hours)[:6] == ["hospital_id", "time", "arrivals", "doctors", "wait_min", "share_within"]
    assert plan.hours["time"][0] == datetime(2025, 3, 17) and len(plan.hours) == 48
    assert plan.hours["doctors"].sum() == 8 * plan.shifts["doctors"].sum()
    assert plan.hours["doctors"][0] == plan.shifts["doctors"].iloc[-1]  # The last night covers the first.
    assert plan.meets_target and plan.hours["share_within"].min() >= 0.8 and "Simulated" in str(plan)
    again = carecast.plan_staff(ARRIVALS.to_pandas(), 30, roster=plan.shifts)
    pd.testing.assert_frame_equal(again.hours, plan.hours)


def test_one_more_doctor_from_four_shortens_the_evenings_waits():
    asked = {"roster": WORKED, "days": 2, "start": "2025-04-20"}
    before = carecast.plan_staff(ARRIVALS, 30, **asked)
    after = carecast.plan_staff(ARRIVALS, 30, changes=["+1 from 16:00"], **asked)
    assert before.hours["time"][0] == datetime(2025, 4, 20) and not before.meets_target
    assert (after.hours["doctors"] - before.hours["doctors"]).to_list() == ([0] * 16 + [1] * 8) * 2
    given, changed = after.summary.to_dicts()
    assert changed["wait_change_min"] == pytest.approx(changed["wait_min"] - given["wait_min"], abs=0.01)
    assert changed["wait_change_min_q10"] < changed["wait_change_min"] < changed["wait_change_min_q90"] < 0


def test_an_uplift_reaches_the_waits():
    usual, busier = (
        carecast.plan_staff(ARRIVALS, 25, roster=WORKED, days=1, uplift=each).hours
        for each in (None, ["2025-03-17..=+20%"])
    )
    assert busier["arrivals"].sum() == pytest.approx(1.2 * usual["arrivals"].sum(), rel=0.01)
    assert (busier["wait_min"] > usual["wait_min"]).all()


def test_the_doctors_time_and_the_mix_come_from_a_log_and_its_roster():
    priorities = {"1": {"within_min": 20}, "2": {}}
    plan = carecast.plan_staff(
        visit_log(27), past_roster=WORKED, roster=WORKED, priorities=priorities, days=1
    )
    assert plan.summary["minutes_per_patient"][0] == pytest.approx(27, rel=0.06)
    assert plan.replay["visits"].sum() == pytest.approx(COUNTS[-14 * 24 :].sum(), abs=2)
    assert "it is close" in plan.verdict and plan.hours["share_within_1"].min() > 0.5


def test_waits_that_doctors_do_not_explain_are_owned_up_to():
    with pytest.warns(carecast.CarecastWarning, match="does not reproduce"):
        carecast.plan_staff(visit_log(20, delay_min=60), 20, past_roster=WORKED, roster=WORKED, days=1)
    with pytest.raises(carecast.InputError, match="too seldom wait"):
        carecast.plan_staff(visit_log(5), past_roster=WORKED)
    with pytest.raises(carecast.InputError, match="no doctor on duty"):
        carecast.plan_staff(visit_log(27), past_roster=WORKED.head(2))


def test_counts_are_never_taken_for_a_log_of_one_patient_a_row():
    halves = pl.concat([ARRIVALS, ARRIVALS.with_columns(pl.col("time") + timedelta(minutes=30))]).sort("time")
    asked = {"roster": WORKED, "days": 1, "priorities": {"a": {"mix": 0.2}, "b": {}}}
    plan = carecast.plan_staff(halves.rename({"time": "arrival", "value": "count"}), 10, **asked)
    assert plan.hours["arrivals"].sum() == pytest.approx(2 * 104, rel=0.1)


def test_a_log_of_waits_gives_its_arrivals():
    waits = (pl.col("started_at") - pl.col("arrived_at")).dt.total_minutes()
    with warnings.catch_warnings(action="ignore"):
        plan = carecast.plan_staff(
            visit_log(27).select("arrived_at", wait_min=waits), 27, roster=WORKED, days=1
        )
    assert plan.hours["arrivals"].sum() == pytest.approx(104, rel=0.1)


def test_a_hospital_that_cannot_be_planned_for_does_not_stop_another():
    both = pl.concat(
        [
            ARRIVALS.with_columns(hospital_id=pl.lit("a")),
            ARRIVALS.tail(50).with_columns(hospital_id=pl.lit("new")),
        ]
    )
    with pytest.warns(carecast.CarecastWarning, match='"new": .*less than a week'):
        plan = carecast.plan_staff(both, 30, days=1)
    assert set(plan.shifts["hospital_id"]) == {"a"} and not plan.meets_target


@pytest.mark.parametrize(
    ("asked", "words"),
    [
        ({"minutes_per_patient": None}, "Give the doctor's time"),
        ({"minutes_per_patient": float("nan")}, "from 1 to 480"),
        ({"share": 80}, "must be a share"),
        ({"share": 1}, "No roster can see every patient"),
        ({"days": 0}, "from 1 to 91"),
        ({"start": "2026-01-01"}, "297 days after the arrivals"),
        ({"shift_hours": []}, "is empty"),
        ({"priorities": {"a": {"mix": 0.2}}}, "make up 20%"),
        ({"priorities": {"a": {}, "b": {}}}, "Only one priority can take the rest"),
        ({"priorities": ["a"]}, "names, each with"),
        ({"changes": ["one more"], "roster": WORKED}, "is not a change"),
        ({"past_roster": WORKED}, "arrived_at|visit log"),
    ],
)
def test_what_cannot_be_meant_is_refused(asked, words):
    with pytest.raises(carecast.InputError, match=words):
        carecast.plan_staff(ARRIVALS, **{"minutes_per_patient": 30, **asked})


def test_the_command_takes_a_log_and_writes_its_tables_and_plot(cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    visit_log(27).write_csv("visits.csv")
    WORKED.write_csv("worked.csv")
    printed = cli(
        "staff", "visits.csv", "--past-roster", "worked.csv", "--days", 1, "--start-hours", "7:30,15:30,23:30",
        "--priority", "1:within_min=20", "--priority", "2", "--change", "+1 10:00-14:00",
        "-o", "shifts.xlsx", "--hours", "hours.csv", "--plot", "plot.svg",
    ).stdout  # fmt: skip
    assert all(
        words in printed for words in ("07:30-15:30", "4 more doctor-hours", "The waits are simulated")
    )
    assert "Simulated wait" in (tmp_path / "plot.svg").read_text("utf-8")
    judged = carecast.plan_staff(ARRIVALS, 27, roster="shifts.xlsx")
    assert judged.hours["doctors"].to_list() == pl.read_csv("hours.csv")["doctors"].to_list()
    assert (
        "--start-hours"
        in cli("staff", "visits.csv", "--minutes-per-patient", 27, "--start-hours", 8, fails=True).stderr
    )

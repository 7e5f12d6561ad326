from datetime import datetime
from itertools import product

import numpy as np
import polars as pl
import pytest

from carecast.errors import InputError
from carecast.staffing.demand import Demand
from carecast.staffing.planning import Effort, Planner
from carecast.staffing.roster import Roster, RosterPeriod, WeeklyShift, parse_change
from carecast.staffing.rules import Care, PriorityTarget, ShiftRules

DAY = RosterPeriod(datetime(2025, 3, 3), 1)
MEAN = np.repeat([2.0, 7, 9, 4], 6)
CARE = Care((PriorityTarget("", 1, 30, 60, 0.8),))
LITTLE = Effort(200_000, 400_000, 10_000_000)
STARTS = (0, 8, 12, 16)


def planner(care=CARE, random_state=0, day_variance=0.005):
    return Planner(Demand(DAY, MEAN, day_variance), care, random_state, LITTLE)


def of_eight_hours(doctors):
    return Roster.of((hour * 60, (hour + 8) * 60, n) for hour, n in zip(STARTS, doctors, strict=True))


@pytest.fixture(scope="module")
def every_roster():
    judge = planner().judge
    return [
        judge(of_eight_hours(each))
        for each in product((1, 2, 3), (3, 4, 5, 6), (0, 1, 2), (2, 3, 4))
        if sum(each) < 13
    ]


def test_it_finds_the_cheapest_of_all_rosters_and_that_holds_on_other_patients(every_roster):
    found = planner().plan(ShiftRules([8], STARTS)).roster
    assert found.doctor_hours == min(
        each.roster.doctor_hours for each in every_roster if not each.short.any()
    )
    assert planner(random_state=1).judge(found).hours()["share_within"].min() > 0.78


def test_a_budget_is_used_as_well_as_any_roster_of_its_size_uses_it(every_roster):
    found = planner().plan(ShiftRules([8], STARTS, budget_hours=75))
    rivals = [each.share_within.mean for each in every_roster if each.roster.doctor_hours <= 75]
    assert found.roster.doctor_hours == 72 and found.share_within.mean >= max(rivals) - 0.005


def test_a_less_certain_forecast_takes_more_doctors():
    sure, unsure = (planner(day_variance=each).plan(ShiftRules([8], STARTS)) for each in (0, 0.15))
    assert unsure.roster.doctor_hours > sure.roster.doctor_hours


def test_priorities_the_minimum_and_the_wind_down_all_hold():
    care = Care(
        (PriorityTarget("urgent", 0.2, 45, 15, 0.85), PriorityTarget("rest", 0.8, 25, 120, 0.8)),
        wind_down_min=30,
    )
    found = planner(care).plan(ShiftRules([8.5, 12], (0, 8, 16), min_on_duty=3))
    hours = planner(care, random_state=1).judge(found.roster).hours()
    assert hours["share_within_urgent"].min() > 0.82 and hours["share_within_rest"].min() > 0.77
    assert found.roster.by_minute(24).min() >= 3
    busier = planner(Care(care.priorities)).judge(found.roster)
    assert busier.wait_min.mean < found.wait_min.mean


@pytest.mark.parametrize(
    ("rules", "words"),
    [
        (ShiftRules([8], [8, 16]), "arrive at 00:00 to 07:00, no allowed shift"),
        (ShiftRules([8], STARTS, max_on_duty=3), "with at most 3 on duty"),
        (
            ShiftRules([8], STARTS, min_on_duty=2, budget_hours=40),
            "the minimum on duty takes 48 doctor-hours",
        ),
        (ShiftRules([14], [0, 12], min_on_duty=1, max_on_duty=1), "since the shifts overlap"),
    ],
)
def test_it_says_why_no_roster_will_do(rules, words):
    with pytest.raises(InputError, match=f"^No roster.*{words}"):
        planner().plan(rules)


def test_doctors_who_cannot_keep_up_have_no_expected_wait():
    outcome = planner().judge(of_eight_hours((1, 2, 0, 2)))
    assert outcome.wait_min is None and outcome.short.all()
    assert outcome.hours()["wait_min"].null_count() == 24


def test_changes_add_cut_and_wrap_round():
    roster = Roster.of([(7 * 60, 23 * 60, 2), (23 * 60, 31 * 60, 2)])
    for text in ("+1 from 4 pm", "-1 02:00-04:00", "-2 9-10", "+3 Tue 08:00-09:00"):
        roster = roster.changed(parse_change(text, 480), DAY)
    assert roster.on_duty(24).tolist() == [2, 2, 1, 1, 2, 2, 2, 2, 2, 0, *[2] * 6, *[3] * 8]
    with pytest.raises(InputError, match="Too few doctors work all of Mon 03 Mar 08:00 to 11:00"):
        roster.changed(parse_change("-1 8-11", 480), DAY)


def test_the_usual_week_takes_a_missing_hour_as_unknown():
    times = pl.datetime_range(datetime(2025, 1, 6), datetime(2025, 3, 2, 23), "1h", eager=True)
    truth = np.resize(MEAN, 168) * np.repeat([1.3, 1, 1, 1, 1, 0.8, 0.8], 24)
    rng = np.random.default_rng(0)
    counts = pl.DataFrame({"time": times, "value": rng.poisson(np.tile(truth, 8))}).filter(
        rng.random(len(times)) > 0.3
    )
    usual = Demand.usual(RosterPeriod(DAY.start, 7), counts)
    np.testing.assert_allclose(
        usual.mean.reshape(7, 24).sum(axis=1), truth.reshape(7, 24).sum(axis=1), rtol=0.1
    )
    assert np.abs(usual.mean - truth).mean() < 0.6 and usual.day_variance < 0.01


@pytest.mark.parametrize("first_day", [(3, 23), (3, 30), (10, 19), (10, 26)])
def test_the_last_night_covers_the_first_when_the_clocks_change_in_either(first_day):
    period = RosterPeriod(datetime(2025, *first_day), 7, "Europe/Paris")
    roster = Roster.weekly([WeeklyShift(hour * 60, 480, 2) for hour in (7, 15, 23)], period)
    assert roster.on_duty(period.hours).tolist() == [2] * period.hours
    table = roster.frame(period)
    assert table["end"].dt.hour().to_list() == [15, 23, 7] * 7
    assert list(Roster.from_table(table, period)) == list(roster)


@pytest.mark.parametrize("first_day", [(3, 23), (3, 30), (10, 19), (10, 26)])
def test_the_last_shift_keeps_its_end_and_its_real_hours_when_the_clocks_change(first_day):
    period = RosterPeriod(datetime(2025, *first_day), 7, "Europe/Paris")
    shifts = [WeeklyShift(hour * 60, 480, 2) for hour in (2, 10, 18)]
    table = (roster := Roster.weekly(shifts, period)).frame(period)
    # On 30 March there is no 02:00, and the clock then shows 03:00.
    assert table["end"][-1].hour == (3 if first_day == (3, 23) else 2)
    assert roster.doctor_hours == 2 * (table["end"] - table["start"]).dt.total_hours().sum()


@pytest.mark.parametrize("first_day", [(3, 23), (3, 30), (10, 19), (10, 26)])
def test_a_doctor_is_taken_from_the_first_night_at_the_hours_named_when_the_clocks_change(first_day):
    period = RosterPeriod(datetime(2025, *first_day), 7, "Europe/Paris")
    roster = Roster.weekly([WeeklyShift(hour * 60, 480, 2) for hour in (7, 15, 23)], period)
    fewer = roster.changed(parse_change("-1 04:00-06:00", 480), period)
    expected = [1 if hour in (4, 5) else 2 for hour in period.hour_starts().dt.hour()]
    assert fewer.on_duty(period.hours).tolist() == expected

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.wait_logs import FIRST_DAY, as_visits, walk_in_log
from carecast import CarecastWarning, WaitModel
from carecast.times import to_ms
from carecast.visits.hourly import hourly_series
from carecast.visits.log import VisitLog, known_at
from carecast.visits.unclosed import explain_presumed_gone

DAY_MIN = 1440
EVERY_20TH = pl.int_range(pl.len()) % 20 == 7


def steady(days, wait_min=20, stay_min=200):
    """One arrival at ten past each hour."""
    arrived = np.arange(days * 24) * 60.0 + 10
    return as_visits(arrived_at=arrived, started_at=arrived + wait_min, ended_at=arrived + stay_min)


def series(visits, metric):
    return hourly_series(VisitLog.of(visits))[metric]


def value(visits, metric, hour):
    return series(visits, metric).filter(time=FIRST_DAY + timedelta(hours=hour))["value"].item()


def test_boarders_count_until_72_hours_and_are_then_reported():
    arrived = 240 * 60 + 1 + np.arange(10.0)
    visits = pl.concat([steady(16), as_visits(arrived_at=arrived, started_at=arrived + 30)])
    assert [value(visits, "present", 240 + hours) for hours in (0, 16, 72, 73)] == [3, 13, 13, 3]
    assert explain_presumed_gone(VisitLog.of(visits)) == [
        "10 open visits are presumed gone, having had no outcome for over 72 hours."
    ]
    live = known_at(visits, to_ms(FIRST_DAY + timedelta(hours=256.5)))
    assert value(live, "present", 256) == 13
    assert not explain_presumed_gone(VisitLog.of(live))


def test_someone_who_is_passed_over_stays_in_the_queue():
    visits = pl.concat([steady(14), as_visits(arrived_at=[240 * 60 + 1.0])])
    assert [value(visits, "waiting", 240 + hours) for hours in (0, 9, 72, 73)] == [0, 1, 1, 0]
    waiting = WaitModel("median").fit(steady(9)).predict_waiting(visits, FIRST_DAY + timedelta(hours=249.25))
    assert waiting["waited_min"].to_list() == [5, 554]
    assert (waiting["wait_min"] >= waiting["waited_min"]).all()


def test_a_recorded_stay_of_weeks_counts_and_a_mistyped_year_does_not():
    ends = [30.0 * DAY_MIN, 370.0 * DAY_MIN]
    visits = pl.concat([steady(32), as_visits(arrived_at=[1.0, 2.0], started_at=[9.0, 9.0], ended_at=ends)])
    assert [value(visits, "present", 24 * day) for day in (2, 29, 31)] == [5, 4, 3]


@pytest.mark.parametrize("days", [45, 70])
def test_a_ward_matches_a_plain_count_with_its_stays_still_open(days):
    rng = np.random.default_rng(0)
    arrived = np.sort(rng.uniform(0, 80 * DAY_MIN, 80 * 30))
    ended = arrived + rng.gamma(2, 3 * DAY_MIN, len(arrived))
    whole = as_visits(arrived_at=arrived, started_at=arrived, ended_at=ended)
    visits = known_at(whole, to_ms(FIRST_DAY + timedelta(days=days)))
    found = series(visits, "present").tail(24)
    minutes = (found["time"] - FIRST_DAY).dt.total_minutes()
    assert minutes[-1] > (days - 0.5) * DAY_MIN
    assert found["value"].to_list() == [np.sum((arrived <= time) & (ended > time)) for time in minutes]
    assert not explain_presumed_gone(VisitLog.of(visits))


@pytest.mark.parametrize("days", [3, 10])
@pytest.mark.parametrize(
    ("metric", "lost"), [("present", ["ended_at"]), ("waiting", ["started_at", "ended_at"])]
)
def test_rows_that_are_routinely_left_open_are_presumed_gone_and_counted(days, metric, lost):
    whole = walk_in_log(days, 4)
    visits = whole.with_columns(pl.when(~EVERY_20TH).then(pl.col(lost)).name.keep())
    both = series(visits, metric).join(series(whole, metric), on="time")
    assert both.height > 20 * days
    assert (both["value"] - both["value_right"]).max() <= 3
    (note,) = explain_presumed_gone(VisitLog.of(visits))
    left_open = whole.filter(EVERY_20TH).height
    assert any(f"routinely leaves visits open, so {left_open - late} open" in note for late in range(3))


def test_a_model_remembers_that_rows_are_left_open_when_given_one_day():
    visits = walk_in_log(8, 1).drop("ended_at").with_columns(pl.when(~EVERY_20TH).then("started_at"))
    with pytest.warns(CarecastWarning, match="routinely leaves"):
        model = WaitModel("median").fit(visits)
    today = visits.filter(pl.col("arrived_at") > FIRST_DAY + timedelta(days=7.2))
    with pytest.warns(CarecastWarning, match="routinely leaves visits open, so . open visits"):
        waiting = WaitModel.load(model.to_bytes()).predict_waiting(today)
    assert (waiting["waited_min"] < 180).all()


def test_present_is_withheld_once_ends_stop_being_recorded():
    stop = FIRST_DAY + timedelta(days=12)
    visits = walk_in_log(14, 2).with_columns(pl.when(pl.col("ended_at") < stop).then("ended_at"))
    assert stop - timedelta(hours=1) <= series(visits, "present")["time"].max() <= stop + timedelta(hours=5)

from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.other_city import other_city
from carecast.hospitals import Hospitals
from carecast.simulate.city import Scenario, simulate_city
from carecast.tables import counts_schema
from tests.logs import AWAY, HOSPITALS, at, column, log, pings, stay


def count(frame, timezone="UTC", **options):
    return carecast.count_outpatients(frame, HOSPITALS, timezone, **options)


def about(*values):
    return pytest.approx(values, abs=0.1)


def test_a_visit_is_counted_from_first_ping_to_last():
    counts = count(log(stay("a", 8.5, 13.5)))
    assert counts.schema == counts_schema("UTC")
    assert counts.height == 2 * 25
    assert column(counts, "outpatients", 8, 9, 13, 14) == about(0, 1, 1, 0)
    assert column(counts, "outpatients_live", 8, 9, 13, 15) == about(0, 1, 1, 0)
    assert column(counts, "over_2h", 10, 11, 14) == about(0, 1, 0)
    assert column(counts, "over_4h", 12, 13) == about(0, 1)
    assert counts["over_6h"].sum() == counts.filter(hospital_id="east")["outpatients"].sum() == 0


@pytest.mark.filterwarnings("ignore:No ping is at a hospital")
@pytest.mark.parametrize(
    "other",
    [
        stay("passer-by", 8.85, 9.15, 1),
        pings("two drive-pasts", [8.5, 11]),
        pl.concat([stay("two errands", 8.5, 8.7, 1), stay("two errands", 11, 11.2, 1)]),
        stay("over the fence", 8, 12, where=(39.901, 116.3998)),
        stay("too vague", 8, 12, accuracy=3000),
        stay("inpatient", 2, 20),
        pl.concat([stay("inpatient who sleeps", 14, 22), stay("inpatient who sleeps", 30, 34)]),
        pl.concat([stay("staff", 24 * day + 8, 24 * day + 12) for day in range(4)]),
        pl.concat([stay("long shifts", 24 * day + 7, 24 * day + 19) for day in (0, 2, 4)]),
    ],
    ids=lambda frame: frame["uid"][0],
)
def test_others_are_not_counted(other):
    assert count(log(other, days=5))["outpatients"].max() < 0.05


def test_staff_are_live_patients_until_unmasked_and_patients_again_after_ten_days_away():
    shifts = [stay("a", 24 * day + 8, 24 * day + 12) for day in (0, 1, 2, 3, 12, 23)]
    counts = count(log(*shifts, days=24))
    assert column(counts, "outpatients_live", 10, 3 * 24 + 10, 12 * 24 + 10) == about(1, 0, 0)
    assert column(counts, "outpatients", 10, 12 * 24 + 10, 23 * 24 + 10) == about(0, 0, 1)


def test_days_are_local_days():
    visits = [stay("a", start, start + 1) for start in (14.5, 16.5, 62.5, 64.5)]
    assert column(count(log(*visits, days=3)), "outpatients", 15) == about(1)
    assert column(count(log(*visits, days=3), "Asia/Shanghai"), "outpatients", 15) == about(0)


def test_thresholds_can_be_set():
    frame = log(stay("long", 2, 20), stay("brief", 21.9, 22.1, 1))
    assert column(count(frame, max_stay_h=24, min_stay_min=10), "outpatients", 10, 22) == about(1, 1)
    with pytest.raises(carecast.InputError, match="max_stay_h"):
        count(frame, max_stay_h=-1)


def test_a_silent_hour_is_missing_and_not_zero():
    counts = count(log(stay("a", 3, 5)).filter(~pl.col("timestamp").is_between(at(10), at(13), "left")))
    silent = counts.filter(pl.col("outpatients").is_null())
    assert silent["time"].unique().sort().to_list() == [at(11), at(12), at(13)]
    assert silent.null_count().row(0) == (0, 0, 6, 6, 6, 6, 6)


def test_a_feed_that_dwindles_to_a_trickle_is_silent():
    busy = stay("many", 0, 24 * 5, 0.1, where=AWAY).filter(~pl.col("timestamp").is_between(at(106), at(108)))
    counts = count(pl.concat([busy, stay("one", 106, 108, 15, where=AWAY), stay("a", 3, 5)]))
    assert column(counts, "outpatients", 106, 107, 108, 109) == [0, None, None, 0]


def test_a_steady_feed_that_stops_early_in_an_hour_is_silent_at_its_end():
    frame = pl.concat([stay("many", 0, 24, 0.1, where=AWAY), stay("a", 8, 15)])
    counts = count(frame.filter(~pl.col("timestamp").is_between(at(10.2), at(12.9))))
    assert [value is None for value in column(counts, "outpatients_live", 10, 11, 12, 13, 14)] == [
        0,
        1,
        1,
        1,
        0,
    ]


def test_marks_are_on_local_hours_through_a_clock_change():
    frame = log(stay("a", 3, 5), days=8)
    assert count(frame, "Asia/Kolkata")["time"].dt.minute().max() == 0
    toronto = count(frame, "America/Toronto").filter(pl.col("time").dt.day() == 9, hospital_id="west")
    assert toronto.height == 23


def test_a_log_that_only_comes_near_a_hospital_is_questioned():
    with pytest.warns(carecast.CarecastWarning, match="same datum"):
        count(log(stay("a", 3, 5, where=(39.901, 116.3996))))


def test_pandas_comes_back_as_pandas():
    assert isinstance(count(log(stay("a", 3, 5)).to_pandas()), pd.DataFrame)


def test_a_campus_wholly_under_another_has_no_count():
    twins = Hospitals(
        [HOSPITALS[0], type(HOSPITALS[0])(id="twin", name="Twin", lat=39.901, lon=116.401, radius_m=30)]
    )
    with pytest.warns(carecast.CarecastWarning, match="Twin"):
        counts = carecast.count_outpatients(log(stay("a", 3, 5)), twins, "UTC")
    assert column(counts, "outpatients", 4) == about(1)
    assert column(counts, "outpatients", 4, hospital="twin") == [None]


@pytest.fixture(scope="module")
def city():
    end = datetime(2025, 3, 15, tzinfo=ZoneInfo("UTC"))
    return simulate_city(HOSPITALS, end, Scenario(days=12, ping_gap_min=20, phone_share=1))


@pytest.mark.parametrize("hours", [30.5, 100, 239.99])
def test_the_live_count_uses_only_the_past(city, hours):
    so_far = count(city.pings.filter(pl.col("timestamp") <= at(hours))).select(
        "hospital_id", "time", "outpatients_live"
    )
    whole = count(city.pings).join(so_far, on=["hospital_id", "time"], how="semi", maintain_order="left")
    assert_frame_equal(so_far, whole.select(so_far.columns))


def test_the_feeds_first_hour_is_not_learned_as_a_daily_miss():
    present = [stay(f"night {number}", 0.01, 1.5) for number in range(30)]
    assert column(count(log(*present, days=2)), "outpatients_live", 24, 48) == about(0, 0)


def test_order_and_duplicates_change_nothing(city):
    jumbled = pl.concat([city.pings, city.pings[::7]]).sample(fraction=1, shuffle=True, seed=1)
    with pytest.warns(carecast.CarecastWarning, match="duplicate"):
        assert_frame_equal(count(jumbled), count(city.pings))


def test_longer_stays_are_never_more_than_shorter_ones(city):
    nested = count(city.pings).select("outpatients", "over_2h", "over_4h", "over_6h", pl.lit(0.0)).to_numpy()
    assert (np.diff(nested) <= 0).all()
    assert nested[:, 3].max() > 0


@pytest.mark.filterwarnings("ignore:Left out")
@pytest.mark.parametrize(("gap_min", "clockwork"), [(4, False), (12, False), (30, False), (12, True)])
def test_it_beats_the_paper_in_another_simulator(gap_min, clockwork):
    frame, truth = other_city(HOSPITALS, 14, gap_min, seed=100 + gap_min, clockwork=clockwork, a_day=400)
    truth = truth.filter(pl.col("time") >= at(7 * 24))

    def error(counts, name):
        both = counts.join(truth, on=["hospital_id", "time"])
        return (both[name] - both["truth"]).abs().sum()

    ours, paper = count(frame), error(count(frame, method="paper"), "outpatients")
    assert error(ours, "outpatients_live") <= paper / 2
    assert error(ours, "outpatients") <= paper / (3 if gap_min == 30 else 4)

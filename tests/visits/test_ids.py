from datetime import timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import as_visits, booked_log, walk_in_log
from carecast import CarecastWarning, WaitModel
from carecast.tables import VISIT_TIMES
from carecast.visits.exports import fold, one_row_each

TIME = pl.coalesce("arrived_at", "scheduled_at")
NUMBER = pl.int_range(pl.len())
WALK_INS = walk_in_log(3, 0).with_columns(pl.col(pl.Datetime).dt.truncate("1m"))
_LATE = range(1400, 4320, 13)
LATE_START = as_visits(arrived_at=_LATE, started_at=[minute + 20 + minute % 11 for minute in _LATE])
CLOCKWORK = as_visits(arrived_at=range(0, 4320, 30), started_at=range(20, 4340, 30))


def numbered(visits, number):
    return visits.with_columns(visit_id=number.cast(pl.String))


def folded(*exports):
    known = exports[0].clear().with_columns(as_of=pl.col("arrived_at"), number=NUMBER)
    for export in exports:
        known = fold(known, one_row_each(export).with_columns(number=NUMBER), known.clear()).visits
    return known.drop("as_of", "number")


@pytest.mark.parametrize(
    "visits",
    [
        numbered(WALK_INS, NUMBER.over(TIME.dt.date())),
        numbered(WALK_INS, NUMBER.over(TIME.dt.truncate("8h"))),
        numbered(LATE_START, NUMBER.over(TIME.dt.date())),
        numbered(WALK_INS, NUMBER % 50),
        numbered(WALK_INS, NUMBER % 450),
        numbered(CLOCKWORK, NUMBER.over(TIME.dt.date())),
        numbered(booked_log(4, 0), NUMBER.over(TIME.dt.date())),
    ],
    ids=[
        "each day",
        "each shift",
        "from late one night",
        "tickets wrap",
        "patients return",
        "same times each day",
        "bookings",
    ],
)
def test_visits_that_share_a_number_are_all_kept(visits):
    assert_frame_equal(one_row_each(pl.concat([visits, visits])), visits)
    days = visits.with_columns(day=TIME.dt.date()).partition_by("day", include_key=False)
    for files in (days, days[::-1], [*days, visits, days[1]]):
        assert_frame_equal(folded(*files), visits, check_row_order=False)


def test_numbers_that_restart_are_kept_when_visits_come_one_at_a_time():
    visits = numbered(WALK_INS, NUMBER.over(TIME.dt.date())).filter(pl.col("visit_id").is_in(["0", "9"]))
    arrivals = visits.with_columns(pl.when(False).then(pl.col("started_at", "ended_at")).name.keep())
    events = [stage[at] for at in range(visits.height) for stage in (arrivals, visits)]
    assert_frame_equal(folded(*events), visits, check_row_order=False)


@pytest.mark.parametrize(
    ("rows", "columns", "by"),
    [
        (9, ["arrived_at"], timedelta(days=2)),
        (9, ["arrived_at", "started_at"], timedelta(minutes=7)),
        (1, VISIT_TIMES, timedelta(days=1)),
        (WALK_INS.height, VISIT_TIMES, timedelta(hours=5)),
    ],
    ids=["the arrival's date", "minutes", "one visit's date", "the zone"],
)
def test_a_correction_is_no_second_visit(rows, columns, by):
    corrected = WALK_INS[:rows].with_columns(pl.col(columns) + by)
    expected = pl.concat([corrected, WALK_INS[rows:]])
    assert_frame_equal(folded(WALK_INS, corrected), expected, check_row_order=False)
    assert_frame_equal(one_row_each(pl.concat([WALK_INS, corrected])), expected)


def test_bookings_that_move_to_another_day_are_no_second_visits():
    booked = as_visits(visit_id=range(30), scheduled_at=range(600, 900, 10))
    moved = booked[:6].with_columns(pl.col("scheduled_at") + timedelta(days=3, minutes=5))
    assert_frame_equal(folded(booked, moved), pl.concat([moved, booked[6:]]), check_row_order=False)


def test_a_model_learns_from_every_visit_and_says_that_numbers_recur():
    visits = numbered(WALK_INS, NUMBER.over(TIME.dt.date()))
    reused = visits.height - visits["visit_id"].n_unique()
    with pytest.warns(CarecastWarning, match=f"{reused} visits have the id of an earlier one"):
        assert WaitModel("median").fit(visits).fitted_.profile.overall.waits == visits.height

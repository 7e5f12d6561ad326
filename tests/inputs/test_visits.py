from datetime import timedelta
from itertools import count
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, as_visits, walk_in_log
from benchmarks.workspaces import new_workspace, put_visits
from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.inputs.visits.log import remove_visits
from carecast.inputs.visits.tables import VISITS
from carecast.readers.columns import ONE_HOSPITAL
from carecast.settings import Region
from carecast.times import to_ms
from carecast.visits.log import known_at

ZONE = "Asia/Kolkata"
START = FIRST_DAY.replace(tzinfo=ZoneInfo(ZONE))
ARRIVED = pl.col("arrived_at")


@pytest.fixture
def fill(tmp_path):
    """A new workspace with these exports ingested in turn, and the last one's summary."""
    names = count()

    def ingest(*exports, ids=("A",)):
        hospitals = Hospitals(Hospital(id=name, name=name, lat=1, lon=1) for name in ids)
        workspace = new_workspace(tmp_path / str(next(names)), hospitals, [Region(timezone=ZONE)])
        for export in exports:
            with workspace.store.write() as session:
                summary = put_visits(session, export)
        return workspace, summary

    return ingest


def stored(workspace, metric=None):
    """The visits, or the readings of `metric` that follow from them."""
    if metric:
        return workspace.export("readings").filter(metric=metric).select("hospital_id", "time", "value")
    with workspace.store.read() as session:
        rows = session.table(VISITS).read().drop("visit_id", "as_of", "number")
    return rows.sort(rows.columns)


def hour(number):
    return START + timedelta(hours=number)


def test_hourly_series_match_a_plain_count_on_local_hours(fill):
    visits = walk_in_log(3, 0, timezone=ZONE)
    workspace, _ = fill(visits)
    plain = {
        "arrivals": lambda time: ARRIVED.is_between(time, time + timedelta(hours=1), "left"),
        "waiting": lambda time: (time >= ARRIVED) & (pl.col("started_at") > time),
        "present": lambda time: (time >= ARRIVED) & (pl.col("ended_at") > time),
    }
    for metric, rule in plain.items():
        series = stored(workspace, metric)
        assert series.height >= 68
        assert (series["time"].dt.minute() == 0).all()
        missed = [visits.filter(rule(time)).height - value for _, time, value in series.rows()]
        assert not any(missed)


@pytest.mark.parametrize("ids", [True, False])
def test_overlapping_exports_in_any_order_give_the_whole_log(fill, ids):
    visits = walk_in_log(2, 1, timezone=ZONE).with_columns(pl.col(pl.Datetime).dt.truncate("10m"))
    if not ids:
        visits = visits.with_columns(visit_id=pl.lit(None, pl.String))
    exports = [
        known_at(visits, to_ms(hour(end))).filter(hour(end - 24) <= ARRIVED) for end in range(12, 72, 12)
    ]
    whole, _ = fill(visits)
    for order in ([0, 1, 2, 3, 4], [4, 3, 2, 1, 0], [2, 0, 4, 2, 1, 3, 0]):
        workspace, _ = fill(*(exports[at] for at in order))
        for metric in (None, "arrivals", "waiting", "present"):
            assert_frame_equal(stored(workspace, metric), stored(whole, metric))


def test_identical_rows_with_no_id_are_two_people_once(fill):
    twins = as_visits(ZONE, arrived_at=[10.0, 10.0], started_at=[20.0, 20.0])
    workspace, summary = fill(twins, twins, twins[:1])
    assert stored(workspace).height == 2
    assert (summary.added, summary.unchanged) == (0, 1)


def test_a_later_start_time_stands_until_it_is_corrected(fill):
    older = as_visits(ZONE, visit_id=[1, 2], arrived_at=[0.0, 5.0], started_at=[10.0, np.nan])
    later = as_visits(ZONE, visit_id=[1, 2], arrived_at=[0.0, 5.0], started_at=[12.0, 30.0])
    correction = as_visits(ZONE, visit_id=[1], arrived_at=[0.0], started_at=[11.0])
    workspace, summary = fill(later, older)
    assert stored(workspace)["started_at"].dt.minute().to_list() == [12, 30]
    assert "disagree with a later export" in summary.report.notes[-1]
    workspace, _ = fill(later, correction, later)
    assert stored(workspace)["started_at"].dt.minute().to_list() == [11, 30]


def test_a_booking_that_arrives_is_the_same_visit(fill):
    booked = as_visits(ZONE, visit_id=[1], scheduled_at=[30 * 1440.0])
    came = as_visits(ZONE, visit_id=[1], scheduled_at=[600.0], arrived_at=[590.0], started_at=[605.0])
    assert stored(fill(booked, came)[0])["time"].to_list() == [START + timedelta(minutes=590)]


@pytest.mark.parametrize("together", [False, True])
def test_a_day_that_no_export_covers_is_missing(fill, together):
    visits = walk_in_log(5, 2, timezone=ZONE)
    parts = [visits.filter(hour(48) > ARRIVED), visits.filter(hour(72) <= ARRIVED)]
    workspace, _ = fill(*([pl.concat(parts)] if together else parts))
    for metric in ("arrivals", "waiting", "present"):
        times = stored(workspace, metric)["time"]
        assert not times.is_between(hour(49), hour(71)).any()
        assert times.is_between(hour(80), hour(110)).sum() == 31


def test_closed_nights_inside_an_export_are_zero_and_a_part_hour_is_missing(fill):
    visits = walk_in_log(5, 3, timezone=ZONE).filter(
        ARRIVED.dt.hour().is_between(8, 17), hour(108.4) > ARRIVED
    )
    arrivals = stored(fill(visits)[0], "arrivals")
    assert arrivals.filter(pl.col("time").dt.hour() == 2)["value"].to_list() == [0] * 4
    assert arrivals["time"].max() == hour(107)


def test_visits_with_no_outcome_do_not_pile_up_and_present_needs_ends(fill):
    visits = walk_in_log(6, 4, timezone=ZONE).with_columns(ended_at=pl.lit(None, pl.Datetime("us", ZONE)))
    lost = visits.with_columns(started_at=pl.when(pl.int_range(pl.len()) % 20 > 0).then("started_at"))
    workspace, _ = fill(lost)
    extra = stored(workspace, "waiting").join(stored(fill(visits)[0], "waiting"), on="time")
    assert (extra["value"] - extra["value_right"]).mean() < 1
    assert stored(workspace, "present").is_empty()


def test_hospitals_that_are_unnamed_or_unknown(fill):
    unnamed = as_visits(ZONE, hospital_id=ONE_HOSPITAL, arrived_at=[1.0], started_at=[2.0])
    assert stored(fill(unnamed)[0])["hospital_id"].to_list() == ["A"]
    with pytest.raises(InputError, match="no hospital column"):
        fill(unnamed, ids=("A", "B"))
    _, summary = fill(as_visits(ZONE, hospital_id=["A", "Z", "Z"], arrived_at=[1.0, 2.0, 3.0]))
    assert (summary.added, dict(summary.report.rejected)) == (1, {"the hospital is not in the workspace": 2})
    assert any(
        note.startswith('These hospitals are not in the workspace: "') for note in summary.report.notes
    )


def test_ids_are_hashed_and_one_visit_can_be_forgotten(fill):
    visits = as_visits(ZONE, hospital_id=["A", "B"], visit_id="card-77", arrived_at=[1.0, 1.0])
    workspace, _ = fill(visits, ids=("A", "B"))
    assert not any(b"card-77" in path.read_bytes() for path in workspace.folder.iterdir())
    with workspace.store.write() as session:
        assert [remove_visits(session, "A", ["card-77"]) for _ in range(2)] == [1, 0]
        put_visits(session, visits)
    assert stored(workspace)["hospital_id"].to_list() == ["B"]


def test_an_export_that_stops_short_of_the_hour_gives_no_count_for_it(fill):
    arrived = [hour(0) + timedelta(minutes=minute) for minute in range(12 * 60)]
    visits = walk_in_log(8, 0, timezone=ZONE)[: len(arrived)].with_columns(arrived_at=pl.Series(arrived))
    visits = visits.with_columns(
        started_at=ARRIVED + timedelta(minutes=20), ended_at=ARRIVED + timedelta(minutes=30)
    )
    for end, last in ((10.8, 10), (11, 11)):
        workspace, _ = fill(known_at(visits, to_ms(hour(end))))
        assert stored(workspace, "present").row(-1)[1:] == (hour(last), 30)


def test_an_export_is_taken_again_only_for_a_hospital_that_was_added(fill):
    own = walk_in_log(1, 0, timezone=ZONE)
    both = pl.concat([own, own.with_columns(hospital_id=pl.lit("B"))])
    workspace, _ = fill(both)
    with workspace.store.write() as session:
        remove_visits(session, "A", [own["visit_id"][5]])
        session.save_hospitals([Hospital(id=name, name=name, lat=1, lon=1) for name in "AB"])
    with workspace.store.write() as session:
        assert [put_visits(session, both).added for _ in range(2)] == [own.height, 0]

import subprocess
import sys
from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, walk_in_log
from carecast.hospitals import Hospital, Hospitals
from carecast.pipeline.visits import ingest_visits
from carecast.pipeline.waits import expected_waits, issued_waits, refresh_waits, scored_waits
from carecast.settings import Region
from carecast.store.workspace import Workspace
from carecast.waits import evaluation
from carecast.waits.log import known_at, millisecond
from carecast.waits.model import FittedWaits

ZONE = "America/Toronto"
VISITS = walk_in_log(14, 0, timezone=ZONE)


def day(number):
    return FIRST_DAY.replace(tzinfo=ZoneInfo(ZONE)) + timedelta(days=number)


def workspace_of(folder, visits=None):
    hospitals = Hospitals(Hospital(id=name, name=name, lat=1, lon=1) for name in "AB")
    workspace = Workspace.create(folder, hospitals, [Region(timezone=ZONE)])
    if visits is not None:
        with workspace.write() as session:
            ingest_visits(session, visits)
    return workspace


def test_waits_come_before_and_after_an_update_and_stop_when_stale(tmp_path):
    with workspace_of(tmp_path, known_at(VISITS, millisecond(day(5.6)))).write() as session:
        assert set(expected_waits(session, day(5.6))["model"]) == {"recent"}
        assert refresh_waits(session, day(5.6)).trained
        waits = expected_waits(session, day(5.6))
        assert set(waits["model"]) == {"auto"}
        assert set(waits["hospital_id"]) == {"A"}
        assert (waits["time"].min(), waits["time"].max()) == (day(5.6), day(6.6))
        assert day(5.55) < waits["as_of"][0] <= day(5.6)
        assert 0 < waits["added_min"][0] < 10
        assert not refresh_waits(session, day(5.7)).trained
        assert expected_waits(session, day(7)).is_empty()


def test_a_replay_uses_neither_later_events_nor_a_later_model(tmp_path):
    then = day(4.6)
    with workspace_of(tmp_path / "then", known_at(VISITS, millisecond(then))).write() as session:
        untrained = expected_waits(session, then)
        refresh_waits(session, then)
        trained = expected_waits(session, then)
    with workspace_of(tmp_path / "later", VISITS).write() as session:
        refresh_waits(session, day(7))
        latest = expected_waits(session, day(7))
        assert_frame_equal(expected_waits(session, then), untrained)
        refresh_waits(session, then)
        assert_frame_equal(expected_waits(session, then), trained)
        assert_frame_equal(expected_waits(session, day(7)), latest)


@pytest.mark.parametrize(("new_error", "replaced"), [(9.0, True), (11.0, False)])
def test_retraining_keeps_the_better_model(tmp_path, monkeypatch, new_error, replaced):
    monkeypatch.setattr(evaluation, "contest", lambda *_: evaluation.Contest(10.0, new_error))
    with workspace_of(tmp_path, VISITS).write() as session:
        refresh_waits(session, day(3))
        summary = refresh_waits(session, day(10.5))
        assert summary.trained == replaced
        assert ("Kept the old" in summary.notes[0]) != replaced
        assert not refresh_waits(session, day(10.6)).notes


def test_the_contest_favours_a_new_model_after_the_department_changes():
    old = FittedWaits.fit(VISITS[:600], moments=["walk_in"])
    slower = VISITS[600:].with_columns(pl.col("started_at", "ended_at") + timedelta(hours=2))
    errors = evaluation.contest(old, pl.concat([VISITS[:600], slower]))
    assert errors.new_min < errors.old_min / 2


def test_issued_predictions_stand_and_can_be_scored(tmp_path):
    with workspace_of(tmp_path, known_at(VISITS, millisecond(day(3.5)))).write() as session:
        refresh_waits(session, day(3.6))
        issued = issued_waits(session)
        ingest_visits(session, VISITS)
        refresh_waits(session, day(3.6))
        assert_frame_equal(issued_waits(session), issued)
        scored = scored_waits(session, day(3), day(6)).filter(time=day(3.6) + timedelta(hours=2))
    near = (pl.col("arrived_at") - scored["time"][0]).abs() <= timedelta(minutes=15)
    waits = VISITS.filter(near).select((pl.col("started_at") - pl.col("arrived_at")).dt.total_milliseconds())
    assert sorted(scored["actual_min"]) == pytest.approx(sorted(waits.to_series() / 60_000))
    assert scored["rolling_mean_min"].null_count() == 0


@pytest.mark.parametrize("logged", [False, True])
def test_answering_imports_no_learner(tmp_path, logged):
    with workspace_of(tmp_path, VISITS[:600] if logged else None).write() as session:
        refresh_waits(session, day(3))
    code = f"""
import sys, datetime
from carecast.pipeline.waits import expected_waits
from carecast.store.workspace import Workspace
with Workspace(sys.argv[1]).read() as session:
    rows = expected_waits(session, datetime.datetime.fromisoformat("{day(3).isoformat()}")).height
print(rows > 0, *sorted({{"sklearn", "lightgbm", "numba"}} & set(sys.modules)))
"""
    said = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert said.stdout.split() == (["True", "numba"] if logged else ["False"])

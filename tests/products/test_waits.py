import subprocess
import sys
from datetime import timedelta
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import FIRST_DAY, walk_in_log
from benchmarks.workspaces import new_workspace, put_visits, refresh_waits
from carecast.hospitals import Hospital, Hospitals
from carecast.products.waits import expected
from carecast.products.waits.expected import expected_waits
from carecast.products.waits.issued import issued_waits, scored_waits
from carecast.settings import Region
from carecast.times import to_ms
from carecast.visits.log import known_at
from carecast.waits import evaluation
from carecast.waits.model import FittedWaits
from carecast.waits.profile import WaitProfile

ZONE = "America/Toronto"
VISITS = walk_in_log(14, 0, timezone=ZONE)


def day(number):
    return FIRST_DAY.replace(tzinfo=ZoneInfo(ZONE)) + timedelta(days=number)


def workspace_of(folder, visits=None):
    hospitals = Hospitals(Hospital(id=name, name=name, lat=1, lon=1) for name in "AB")
    workspace = new_workspace(folder, hospitals, [Region(timezone=ZONE)])
    if visits is not None:
        with workspace.store.write() as session:
            put_visits(session, visits)
    return workspace


def read(workspace, reader, *arguments):
    with workspace.store.read() as session:
        return reader(session, *arguments)


def trained(updated):
    return any("Trained" in note for note in updated.notes)


def test_waits_come_before_and_after_an_update_and_stop_when_stale(tmp_path):
    workspace = workspace_of(tmp_path, known_at(VISITS, to_ms(day(5.6))))
    assert set(read(workspace, expected_waits, day(5.6))["model"]) == {"recent"}
    assert trained(refresh_waits(workspace, day(5.6)))
    waits = read(workspace, expected_waits, day(5.6))
    assert set(waits["model"]) == {"auto"}
    assert set(waits["hospital_id"]) == {"A"}
    assert (waits["time"].min(), waits["time"].max()) == (day(5.6), day(6.6))
    assert day(5.55) < waits["as_of"][0] <= day(5.6)
    assert 0 < waits["added_min"][0] < 10
    assert not trained(refresh_waits(workspace, day(5.7)))
    assert read(workspace, expected_waits, day(7)).is_empty()


def test_a_replay_uses_neither_later_events_nor_a_later_model(tmp_path):
    then = day(4.6)
    workspace = workspace_of(tmp_path / "then", known_at(VISITS, to_ms(then)))
    untrained = read(workspace, expected_waits, then)
    refresh_waits(workspace, then)
    trained = read(workspace, expected_waits, then)
    workspace = workspace_of(tmp_path / "later", VISITS)
    refresh_waits(workspace, day(7))
    latest = read(workspace, expected_waits, day(7))
    assert_frame_equal(read(workspace, expected_waits, then), untrained)
    refresh_waits(workspace, then)
    assert_frame_equal(read(workspace, expected_waits, then), trained)
    assert_frame_equal(read(workspace, expected_waits, day(7)), latest)


@pytest.mark.parametrize(("new_error", "replaced"), [(9.0, True), (11.0, False)])
def test_retraining_keeps_the_better_model(tmp_path, monkeypatch, new_error, replaced):
    monkeypatch.setattr(
        evaluation, "compare_with_retrained", lambda *_: evaluation.ModelErrors(10.0, new_error)
    )
    workspace = workspace_of(tmp_path, VISITS)
    refresh_waits(workspace, day(3))
    summary = refresh_waits(workspace, day(10.5))
    assert trained(summary) == replaced
    assert ("Kept the old" in summary.notes[0]) != replaced
    assert not refresh_waits(workspace, day(10.6)).notes


@pytest.mark.parametrize("news", ["none", "ingested", "replayed"])
def test_stored_waits_are_what_the_model_would_say(tmp_path, monkeypatch, news):
    then, later = day(4.5), day(4.5) + timedelta(minutes=30)
    workspace = workspace_of(tmp_path, VISITS if news == "replayed" else known_at(VISITS, to_ms(then)))
    refresh_waits(workspace, then)
    if news == "ingested":
        with workspace.store.write() as session:
            put_visits(session, known_at(VISITS, to_ms(later)))
    served = read(workspace, expected_waits, later)
    monkeypatch.setattr("carecast.products.waits.expected._still_current", lambda *_: None)
    worked = read(workspace, expected_waits, later)
    assert (served["as_of"][0] > then) == (news != "none")
    assert_frame_equal(served.join(worked, on="time", how="semi", maintain_order="left"), worked)


def test_one_hospitals_log_stops_neither_training_nor_the_others_waits(tmp_path, monkeypatch):
    def break_on_b(owner, name):
        real = getattr(owner, name)

        def broken(log, *more):
            if "B" in log.by_hospital():
                raise ValueError
            return real(log, *more)

        monkeypatch.setattr(owner, name, broken)

    other = VISITS[:400].with_columns(hospital_id=pl.lit("B"))
    workspace = workspace_of(tmp_path, pl.concat([VISITS[:600], other]))
    break_on_b(WaitProfile, "of")
    break_on_b(expected, "audiences_of")
    now = VISITS["arrived_at"][599]
    assert trained(done := refresh_waits(workspace, now))
    assert [" of B failed" in failure for failure in done.failures] == [True, True]
    assert set(read(workspace, issued_waits).select("hospital_id", "model").rows()) == {("A", "auto")}
    assert not trained(refresh_waits(workspace, now + timedelta(minutes=5)))


def test_a_retrained_model_does_better_after_the_department_changes():
    old = FittedWaits.fit(VISITS[:600], moments=["walk_in"])
    slower = VISITS[600:].with_columns(pl.col("started_at", "ended_at") + timedelta(hours=2))
    errors = evaluation.compare_with_retrained(old, pl.concat([VISITS[:600], slower]))
    assert errors.new_min < errors.old_min / 2


def test_issued_predictions_stand_and_can_be_scored(tmp_path):
    workspace = workspace_of(tmp_path, known_at(VISITS, to_ms(day(3.5))))
    refresh_waits(workspace, day(3.6))
    issued = read(workspace, issued_waits)
    with workspace.store.write() as session:
        put_visits(session, VISITS)
    refresh_waits(workspace, day(3.6))
    assert_frame_equal(read(workspace, issued_waits), issued)
    scored = read(workspace, scored_waits, day(3), day(6)).filter(time=day(3.6) + timedelta(hours=2))
    near = (pl.col("arrived_at") - scored["time"][0]).abs() <= timedelta(minutes=15)
    waits = VISITS.filter(near).select((pl.col("started_at") - pl.col("arrived_at")).dt.total_milliseconds())
    assert sorted(scored["actual_min"]) == pytest.approx(sorted(waits.to_series() / 60_000))
    assert scored["rolling_mean_min"].null_count() == 0


@pytest.mark.parametrize("logged", [False, True])
def test_answering_imports_no_learner(tmp_path, logged):
    refresh_waits(workspace_of(tmp_path, VISITS[:600] if logged else None), day(3))
    code = f"""
import sys, datetime
from carecast.products.waits.expected import expected_waits
from carecast.workspace import Workspace
with Workspace(sys.argv[1]).store.read() as session:
    rows = expected_waits(session, datetime.datetime.fromisoformat("{day(3).isoformat()}")).height
print(rows > 0, *sorted({{"sklearn", "lightgbm", "numba"}} & set(sys.modules)))
"""
    said = subprocess.run([sys.executable, "-c", code, tmp_path], capture_output=True, text=True, check=True)
    assert said.stdout.split() == [str(logged)]

import json
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.workspaces import issue_forecasts, new_workspace, put_readings, put_visits
from carecast.hospitals import Hospital, Hospitals
from carecast.products.forecasts import latest_forecasts
from carecast.recommend.answers import Request
from carecast.recommend.ranking import rank
from carecast.settings import Region
from carecast.tables import visits_schema
from carecast.workspace.snapshots import load_snapshot

NOW = datetime(2025, 3, 5, 12, tzinfo=UTC)
HOURS = 21 * 24
HERE = Request(lat=45, lon=7)


def workspace(folder, metric="present", **series):
    """Each series is hourly and ends at NOW."""
    hospitals = Hospitals(Hospital(id=id_, name=id_, lat=45.01, lon=7, emergency=True) for id_ in "ab")
    made = new_workspace(folder, hospitals, [Region(timezone="Europe/Rome", emergency_number="112")])
    for id_, values in series.items():
        add(made, metric, id_, values, NOW)
    return made


def add(made, metric, id_, values, end):
    times = [end - timedelta(hours=back) for back in range(len(values))][::-1]
    rows = pl.DataFrame({"hospital_id": id_, "time": times, "value": np.array(values, float)})
    with made.store.write() as session:
        put_readings(session, metric, rows)


def daily(seed=0):
    """Lowest at 03:00 UTC."""
    hour = (12 - np.arange(HOURS)[::-1]) % 24
    return np.random.default_rng(seed).poisson(np.where(hour == 3, 15, 60))


def update(made, now):
    issue_forecasts(made, now)


def test_frozen_and_stale_feeds_are_unknown(tmp_path):
    made = workspace(tmp_path, a=[*daily()[:-30], *[1] * 30], b=daily())
    snapshot = load_snapshot(made.store, NOW)
    assert [snapshot.conditions(row).freshness for row in range(2)] == ["frozen", "fresh"]
    assert [(e.hospital_id, e.crowding is None) for e in rank(snapshot, HERE).hospitals] == [
        ("b", False),
        ("a", True),
    ]
    later = load_snapshot(made.store, NOW + timedelta(hours=4)).conditions(1)
    assert (later.freshness, later.crowding, later.count, later.as_of) == ("stale", None, None, NOW)


def test_arrivals_are_a_rate_by_the_hour_whatever_their_step(tmp_path):
    made = workspace(tmp_path, "arrivals", a=daily())
    quarters = pl.datetime_range(NOW - timedelta(days=21), NOW, "15m", eager=True)
    values = np.random.default_rng(1).poisson(15, len(quarters))
    with made.store.write() as session:
        rows = pl.DataFrame({"hospital_id": "b", "time": quarters, "value": values})
        put_readings(session, "arrivals", rows)
    assert load_snapshot(made.store, NOW).min_per_patient == pytest.approx([1, 1], rel=0.1)


def test_with_no_update_the_path_follows_the_usual_week(tmp_path):
    ahead = load_snapshot(workspace(tmp_path, a=daily()).store, NOW).outlook(0)
    assert ahead.sort("count", nulls_last=True)["time"][0] == NOW + timedelta(hours=15)


def test_a_forecast_is_followed_until_a_newer_reading_corrects_it(tmp_path):
    made = workspace(tmp_path, "wait_min", a=daily())
    update(made, NOW)
    with made.store.read() as session:
        forecast = latest_forecasts(session, "wait_min", NOW)
    both = load_snapshot(made.store, NOW).outlook(0).join(forecast, on="time")
    assert both.height == 24
    np.testing.assert_allclose(both.select("wait_min", "wait_min_q90"), both.select("mean", "q90"))

    later = NOW + timedelta(hours=5)
    add(made, "wait_min", "a", [200], later)
    waits = load_snapshot(made.store, later).outlook(0)["wait_min"]
    assert (waits[0], waits[4] > 140, waits[-1] < 80) == (200, True, True)


def test_a_replay_uses_only_what_was_known(tmp_path):
    earlier = NOW - timedelta(hours=30)
    whole, part = workspace(tmp_path / "whole", a=daily()), workspace(tmp_path / "part")
    update(whole, NOW)
    add(part, "present", "a", daily()[:-30], earlier)
    assert rank(load_snapshot(whole.store, earlier), HERE) == rank(load_snapshot(part.store, earlier), HERE)


def test_waits_come_from_a_visit_log(tmp_path):
    made = workspace(tmp_path)
    arrived = [NOW - timedelta(minutes=10 * n) for n in range(5, 400)]
    rows = [
        {"hospital_id": id_, "arrived_at": time, "started_at": time + timedelta(minutes=wait)}
        for id_, wait in (("a", 45), ("b", 10))
        for time in arrived
    ]
    with made.store.write() as session:
        put_visits(session, pl.DataFrame(rows, visits_schema("Europe/Rome")))
    entries = rank(load_snapshot(made.store, NOW), HERE).hospitals
    assert [e.hospital_id for e in entries] == ["b", "a"]
    assert [e.wait_min for e in entries] == pytest.approx([10, 45], abs=3)


def test_routes_opened_survive_a_restart_without_their_clients(tmp_path):
    made = workspace(tmp_path)
    opened = made.routes_opened()
    opened.add("203.0.113.9", 1, 11.3, NOW + timedelta(seconds=17))
    made.save_routes_opened(opened)
    assert made.routes_opened().routes() == [(1, NOW.timestamp(), NOW.timestamp() + 600)]
    assert not any(b"203.0.113" in file.read_bytes() for file in tmp_path.iterdir() if file.is_file())


def test_the_command_prints_a_list_and_loads_nothing_heavy(tmp_path):
    update(workspace(tmp_path, a=daily()), NOW)
    arguments = ["recommend", "-w", tmp_path, "--from", "45,7", "--json", "--now", NOW.isoformat()]
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "carecast", *arguments],
        capture_output=True,
        text=True,
        check=True,
    )
    assert [entry["as_of"] for entry in json.loads(done.stdout)] == ["2025-03-05T13:00:00+01:00", None]
    assert "call 112" in done.stderr
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "numpy" in imported
    assert not imported & {"numba", "scipy", "sklearn", "pandas", "matplotlib"}

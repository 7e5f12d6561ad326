import logging
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import walk_in_log
from benchmarks.workspaces import new_workspace, put_visits
from carecast.forecasting.auto import Auto
from carecast.hospitals import Hospital, Hospitals
from carecast.inputs.visits.expiry import expire_visits
from carecast.inputs.visits.tables import VISITS, stored_visits
from carecast.products import forecasts
from carecast.products.scores import SCORES
from carecast.series.retention import Retention
from carecast.settings import Region
from tests.forecasting.made_up import rates

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NOW = datetime(2024, 9, 2, tzinfo=UTC)
IDS = "abc"
PAST_H = 200 * 24
VALUES = {id_: np.random.default_rng(seed).poisson(rates(210)) for seed, id_ in enumerate(IDS)}


def workspace_in(folder, *sections, first=-PAST_H, last=0):
    hospitals = Hospitals(Hospital(id=id_, name=id_, lat=1, lon=1) for id_ in IDS)
    workspace = new_workspace(folder, hospitals, [Region(timezone="UTC"), *sections])
    if first is not None:
        add(workspace, first, last)
    return workspace


def add(workspace, first, last, ids=IDS, times=1):
    """The readings of the hours from `first` to `last`, counted from `NOW`."""
    hours = range(first, last + 1)
    rows = [
        (id_, NOW + hour * HOUR, times * int(VALUES[id_][PAST_H + hour])) for id_ in ids for hour in hours
    ]
    frame = pl.DataFrame(rows, ["hospital_id", "time", "value"], orient="row")
    workspace.ingest("series", frame, now=NOW + 10 * DAY, metric="present", warn=False)


def test_a_replay_uses_nothing_later_and_a_repeat_changes_nothing(tmp_path):
    then, later = workspace_in(tmp_path / "then"), workspace_in(tmp_path / "later")
    add(later, 1, 5, times=2)
    later.update(NOW + 5 * HOUR)
    for workspace in (then, later):
        workspace.update(NOW)
    assert_frame_equal(later.export("forecasts").filter(issued_at=NOW), then.export("forecasts"))
    then.update(NOW + HOUR)
    version = then.version()
    then.update(NOW + HOUR)
    assert then.version() == version


def test_failures_are_reported_and_the_rest_is_stored(tmp_path, monkeypatch, caplog):
    def predict(self, history, *rest, sound=Auto.predict):
        return 1 + "a" if history.hospital_id == "a" else sound(self, history, *rest)

    def by_hour(readings, metric, sound=forecasts.by_hour):
        return 1 + "b" if "b" in readings["hospital_id"] else sound(readings, metric)

    workspace = workspace_in(tmp_path, first=-200)
    monkeypatch.setattr(Auto, "predict", predict)
    monkeypatch.setattr(forecasts, "by_hour", by_hour)
    monkeypatch.setattr("carecast.products.phone_scales.counts_table", lambda *_: 1 / 0)
    with caplog.at_level(logging.ERROR):
        failures = workspace.update(NOW).failures
    assert {(record.stage, record.hospital_id) for record in caplog.records} >= {
        ("scaling of phones", None),
        ("present forecast", "a"),
        ("present forecast", "b"),
    }
    assert "The present forecast of b failed: TypeError." in failures
    assert set(workspace.export("forecasts")["hospital_id"]) == {"c"}


def test_a_retired_hospital_gets_nothing_and_is_not_stale(tmp_path):
    workspace = workspace_in(tmp_path, first=None)
    log = walk_in_log(1, 0, timezone="UTC")[:80]
    log = log.with_columns(pl.col(pl.Datetime) + (NOW - log["arrived_at"][-1]))
    add(workspace, -200, 0, "ab")
    add(workspace, -200, -100, "c")
    with workspace.store.write() as session:
        put_visits(session, pl.concat(log.with_columns(hospital_id=pl.lit(id_)) for id_ in "ab"))
    workspace.update(NOW)
    assert any("c" in feed.stale for feed in workspace.status(NOW).feeds)
    with workspace.store.write() as session:
        retired = [msgspec.structs.replace(h, retired=h.id != "a") for h in session.hospitals]
        session.save_hospitals(retired)
    workspace.update(NOW + HOUR)
    for table in ("forecasts", "waits"):
        assert set(workspace.export(table, NOW + HOUR)["hospital_id"]) == {"a"}
    assert not any({"b", "c"} & {*feed.stale, *feed.fresh} for feed in workspace.status(NOW).feeds)


def test_status_counts_the_whole_history(tmp_path):
    (feed,) = workspace_in(tmp_path, last=9).status(NOW).feeds
    assert (feed.readings, feed.first, feed.last) == (3 * (PAST_H + 1), NOW - PAST_H * HOUR, NOW)


def test_issues_are_thinned_and_expire(tmp_path):
    workspace = workspace_in(tmp_path, Retention(forecasts_days=2, scores_days=7), first=-200, last=239)

    def kept_after(*minutes):
        for minute in minutes:
            workspace.update(NOW + timedelta(minutes=minute))
        return (workspace.export("forecasts")["issued_at"].unique() - NOW).dt.total_minutes().sort().to_list()

    assert kept_after(0, 10, 20, 30, 60) == [0, 30, 60]
    assert kept_after(1440, 3 * 1440) == [1440, 3 * 1440]
    assert kept_after(400 * 1440) == [1440, 3 * 1440]
    kept_after(9 * 1440, 9 * 1440 + 60)
    with workspace.store.read() as session:
        assert session.table(SCORES).read()["time"].min() == NOW + (9 - 7) * DAY


def test_old_visits_expire_and_their_series_stay(tmp_path, monkeypatch):
    monkeypatch.setattr("carecast.inputs.visits.expiry.GRACE", 0 * DAY)
    workspace = workspace_in(tmp_path, Retention(visits_days=35), first=None)
    log = walk_in_log(56, 0, timezone="UTC").gather_every(100).with_columns(hospital_id=pl.lit("a"))
    (ingested,) = workspace.ingest("visits", log, warn=False)
    assert "raise retention.visits_days" in ingested.report.notes[-1]
    series = workspace.export("series")
    for _ in range(2):
        updated = workspace.update(log["arrived_at"][-1] + 900 * DAY)
        assert not updated.failures and "Erased" in updated.notes[0]
        with workspace.store.write() as session:
            kept = session.table(VISITS).read()["time"]
            assert 35 * DAY <= kept.max() - kept.min() + DAY < 44 * DAY
            assert stored_visits(session) == len(kept)
            put_visits(session, log[10:20])
        assert_frame_equal(workspace.export("series").join(series, on=series.columns, how="semi"), series)


@pytest.mark.parametrize(("rows", "days_later"), [(2, 300), (50, 30_000)])
def test_wrong_dates_and_a_wrong_now_erase_no_visit(tmp_path, rows, days_later):
    workspace = workspace_in(tmp_path, Retention(visits_days=35), first=None)
    log = walk_in_log(1, 0, timezone="UTC")[:100].with_columns(hospital_id=pl.lit("a"))
    wrong = log[:rows].with_columns(pl.col(pl.Datetime) + days_later * DAY, visit_id="x" + pl.col("visit_id"))
    with workspace.store.write() as session:
        for export_ in (log, wrong):
            put_visits(session, export_)
        assert expire_visits(session, datetime(2199, 1, 1, tzinfo=UTC)) == 0
        assert stored_visits(session) == 100 + rows

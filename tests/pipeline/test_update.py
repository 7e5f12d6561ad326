import logging
from datetime import UTC, datetime, timedelta

import msgspec
import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from benchmarks.wait_logs import walk_in_log
from carecast.forecasting.auto import Auto
from carecast.hospitals import Hospital, Hospitals
from carecast.pipeline import ingest
from carecast.pipeline.export import export
from carecast.pipeline.history import history
from carecast.pipeline.intake.visits import VISITS, expire_visits, ingest_visits, stored_visits
from carecast.pipeline.issuing.forecasts import forecast_readings, latest_forecasts
from carecast.pipeline.issuing.scorecard import SUMS
from carecast.pipeline.retention import Retention
from carecast.pipeline.status import status
from carecast.pipeline.update import update
from carecast.settings import Region
from carecast.store.workspace import SETTINGS_FILE, Workspace
from carecast.tabular.options import ReadOptions
from tests.forecasting.made_up import rates

HOUR, DAY = timedelta(hours=1), timedelta(days=1)
NOW = datetime(2024, 9, 2, tzinfo=UTC)
IDS = "abc"
PAST_H = 200 * 24
VALUES = {id_: np.random.default_rng(seed).poisson(rates(210)) for seed, id_ in enumerate(IDS)}


def workspace_in(folder, *sections, first=-PAST_H, last=0):
    hospitals = Hospitals(Hospital(id=id_, name=id_, lat=1, lon=1) for id_ in IDS)
    workspace = Workspace.create(folder, hospitals, [Region(timezone="UTC"), *sections])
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
    ingest.series(workspace, frame, ReadOptions(), NOW + 10 * DAY, "present")


def issued_beside_fresh(workspace, now):
    with workspace.read() as session:
        fresh = forecast_readings(session, "present", history(session, "present", now), now)
        return latest_forecasts(session, "present", now).join(fresh, on=["hospital_id", "time"])


@pytest.fixture
def fitted(monkeypatch):
    """The hospital of each full fit."""
    ids, predict = [], Auto.predict

    def counted(self, history, *rest):
        ids.append(history.hospital_id)
        return predict(self, history, *rest)

    monkeypatch.setattr(Auto, "predict", counted)
    return ids


def test_a_long_history_is_fitted_once_a_day_and_forecast_as_if_afresh(tmp_path, fitted, monkeypatch):
    workspace, turns = workspace_in(tmp_path, last=30), []
    monkeypatch.setattr("carecast.pipeline.update.record_scores", lambda *_: None)  # Half of the time.
    update(workspace, NOW)
    first = issued_beside_fresh(workspace, NOW)
    assert first["mean"].to_list() == pytest.approx(first["mean_right"].to_list(), abs=1e-3)
    for hour in range(1, 25):
        fitted.clear()
        assert not update(workspace, NOW + hour * HOUR).failures
        turns.append(list(fitted))
        if hour % 6 == 0:
            both = issued_beside_fresh(workspace, NOW + hour * HOUR)
            assert both.height == 3 * 48
            for name in ("mean", "q10", "q90"):
                assert (both[name] - both[f"{name}_right"]).abs().mean() < 0.5
    assert sorted(turn for turn in turns if turn) == [["a"], ["b"], ["c"]]


@pytest.mark.parametrize("cause", ["back-fill", "surge", "settings"])
def test_what_outdates_a_fit_has_it_made_again_at_once(tmp_path, fitted, cause):
    workspace = workspace_in(tmp_path, first=-100 * 24, last=-1)
    update(workspace, NOW)
    add(workspace, 0, 0, "bc")
    add(workspace, 0, 0, "a", times=20 if cause == "surge" else 1)
    if cause == "back-fill":
        add(workspace, -PAST_H, -100 * 24, "a")
    if cause == "settings":
        with (tmp_path / SETTINGS_FILE).open("a") as file:
            file.write("[forecasting]\nspecial_days = [2024-09-03]\n")
    fitted.clear()
    update(Workspace(tmp_path), NOW + HOUR / 2)
    assert sorted(fitted) == list(IDS if cause == "settings" else "a")


def test_a_replay_uses_no_later_fit_and_a_repeat_changes_nothing(tmp_path):
    then, later = workspace_in(tmp_path / "then"), workspace_in(tmp_path / "later")
    add(later, 1, 5, times=2)
    update(later, NOW + 5 * HOUR)
    for workspace in (then, later):
        update(workspace, NOW)
    assert_frame_equal(export(later, "forecasts").filter(issued_at=NOW), export(then, "forecasts"))
    update(then, NOW + HOUR)
    version = then.version()
    update(then, NOW + HOUR)
    assert then.version() == version


def test_failures_are_reported_and_the_rest_is_stored(tmp_path, monkeypatch, caplog):
    from carecast.forecasting.series import HospitalSeries

    def failing(method, id_, owner):
        def broken(self, *arguments, **options):
            if owner(self, *arguments).hospital_id == id_:
                raise TypeError("a fault")
            return method(self, *arguments, **options)

        return broken

    workspace = workspace_in(tmp_path, first=-200)
    monkeypatch.setattr(Auto, "predict", failing(Auto.predict, "a", lambda _, history, *rest: history))
    monkeypatch.setattr(HospitalSeries, "hourly", failing(HospitalSeries.hourly, "b", lambda self: self))
    monkeypatch.setattr("carecast.pipeline.update.phone_scales", lambda *_: 1 / 0)
    with caplog.at_level(logging.ERROR):
        failures = update(workspace, NOW).failures
    assert {(record.stage, record.hospital_id) for record in caplog.records} >= {
        ("scaling of phones", None),
        ("present forecast", "a"),
        ("present forecast", "b"),
    }
    assert "The present forecast of b failed: TypeError." in failures
    assert set(export(workspace, "forecasts")["hospital_id"]) == {"c"}


def test_a_retired_hospital_gets_nothing_and_is_not_stale(tmp_path):
    workspace = workspace_in(tmp_path, first=None)
    log = walk_in_log(1, 0, timezone="UTC")[:80]
    log = log.with_columns(pl.col(pl.Datetime) + (NOW - log["arrived_at"][-1]))
    add(workspace, -200, 0, "ab")
    add(workspace, -200, -100, "c")
    with workspace.write() as session:
        ingest_visits(session, pl.concat(log.with_columns(hospital_id=pl.lit(id_)) for id_ in "ab"))
    update(workspace, NOW)
    assert any("c" in feed.stale for feed in status(workspace, NOW).feeds)
    with workspace.write() as session:
        retired = [msgspec.structs.replace(h, retired=h.id != "a") for h in session.hospitals]
        session.save_record("hospitals", retired)
    update(workspace, NOW + HOUR)
    for table in ("forecasts", "waits"):
        assert set(export(workspace, table, NOW + HOUR)["hospital_id"]) == {"a"}
    assert not any({"b", "c"} & {*feed.stale, *feed.fresh} for feed in status(workspace, NOW).feeds)


def test_status_counts_the_whole_history(tmp_path):
    (feed,) = status(workspace_in(tmp_path, last=9), NOW).feeds
    assert (feed.readings, feed.first, feed.last) == (3 * (PAST_H + 1), NOW - PAST_H * HOUR, NOW)


def test_issues_are_thinned_and_expire(tmp_path):
    workspace = workspace_in(tmp_path, Retention(forecasts_days=2, scores_days=7), first=-200, last=239)

    def kept_after(*minutes):
        for minute in minutes:
            update(workspace, NOW + timedelta(minutes=minute))
        return (
            (export(workspace, "forecasts")["issued_at"].unique() - NOW).dt.total_minutes().sort().to_list()
        )

    assert kept_after(0, 10, 20, 30, 60) == [0, 30, 60]
    assert kept_after(1440, 3 * 1440) == [1440, 3 * 1440]
    assert kept_after(400 * 1440) == [1440, 3 * 1440]
    kept_after(9 * 1440, 9 * 1440 + 60)
    with workspace.read() as session:
        assert session.table(SUMS).read()["time"].min() == NOW + (9 - 7) * DAY


def test_old_visits_expire_and_their_series_stay(tmp_path):
    workspace = workspace_in(tmp_path, Retention(visits_days=35), first=None)
    log = walk_in_log(56, 0, timezone="UTC").gather_every(100).with_columns(hospital_id=pl.lit("a"))
    ((_, ingested),) = ingest.visits(workspace, log, ReadOptions())
    assert "raise retention.visits_days" in ingested.notes[-1]
    series = export(workspace, "series")
    for _ in range(2):
        updated = update(workspace, log["arrived_at"][-1] + 900 * DAY)
        assert not updated.failures and "Erased" in updated.notes[0]
        with workspace.write() as session:
            kept = session.table(VISITS).read()["time"]
            assert 35 * DAY <= kept.max() - kept.min() + DAY < 44 * DAY
            assert stored_visits(session) == len(kept)
            ingest_visits(session, log[10:20])
        assert_frame_equal(export(workspace, "series").join(series, on=series.columns, how="semi"), series)


@pytest.mark.parametrize(("rows", "days_later"), [(2, 300), (50, 30_000)])
def test_wrong_dates_and_a_wrong_now_erase_no_visit(tmp_path, rows, days_later):
    workspace = workspace_in(tmp_path, Retention(visits_days=35), first=None)
    log = walk_in_log(1, 0, timezone="UTC")[:100].with_columns(hospital_id=pl.lit("a"))
    wrong = log[:rows].with_columns(pl.col(pl.Datetime) + days_later * DAY, visit_id="x" + pl.col("visit_id"))
    with workspace.write() as session:
        for export_ in (log, wrong):
            ingest_visits(session, export_)
        assert expire_visits(session, datetime(2199, 1, 1, tzinfo=UTC)) == 0
        assert stored_visits(session) == 100 + rows


def test_the_same_readings_are_fitted_once_an_hour(tmp_path, fitted):
    workspace = workspace_in(tmp_path, first=-300)
    with workspace.read() as session:
        readings = history(session, "present", NOW)

        def forecast(readings, minutes):
            fitted.clear()
            return forecast_readings(session, "present", readings, NOW + timedelta(minutes=minutes))

        first = forecast(readings, 0)
        assert forecast(readings, 59).equals(first)
        assert fitted == []
        assert forecast(readings, 60)["time"].min() == first["time"].min() + HOUR
        assert (
            forecast(readings.with_columns(pl.col("value") * 2), 60)["mean"].sum() > 1.5 * first["mean"].sum()
        )
        assert forecast(readings, 59).equals(first)
        assert fitted

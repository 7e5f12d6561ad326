from datetime import datetime, timedelta

import polars as pl
import pytest
from scipy import stats

from benchmarks.workspaces import issue_forecasts, new_workspace, put_readings
from carecast.hospitals import Hospital, Hospitals
from carecast.products.forecasts import Forecasting, chance_of_passing, latest_forecasts
from carecast.settings import Region
from tests.forecasting.made_up import counts, rates, table

VALUES = counts(rates(56))
ZONE = "Asia/Kolkata"
IDS = ("a", "stuck", "silent", "quarters", "six", "daily")


def workspace_in(folder, *sections):
    workspace = new_workspace(
        folder,
        Hospitals(Hospital(id=id_, name=id_, lat=1, lon=1) for id_ in IDS),
        [Region(timezone=ZONE), *sections],
    )
    return workspace, datetime(2024, 2, 25, 23, 50, tzinfo=workspace.zone)


def store(workspace, values, name="a", metric="present"):
    at_quarter_to = (pl.col("time") + timedelta(minutes=45)).dt.replace_time_zone(ZONE)
    add(workspace, metric, table(values, name=name).with_columns(at_quarter_to))


def add(workspace, metric, rows):
    with workspace.store.write() as session:
        put_readings(session, metric, rows)


def read(workspace, reader, *arguments):
    with workspace.store.read() as session:
        return reader(session, *arguments)


def why(updated, hospital_id):
    return " ".join(line for line in updated.summary if f"None for {hospital_id}:" in line)


def test_an_empty_workspace_has_no_forecasts(tmp_path):
    workspace, now = workspace_in(tmp_path)
    assert issue_forecasts(workspace, now).made["forecasts"] == {}
    assert (
        read(workspace, latest_forecasts, "present", now).is_empty()
        and workspace.export("forecasts").is_empty()
    )


def test_each_metric_is_forecast_and_bad_feeds_are_named(tmp_path):
    workspace, now = workspace_in(tmp_path)
    store(workspace, VALUES)
    store(workspace, VALUES, metric="arrivals")
    store(workspace, [*VALUES[:-30], *[19] * 30], "stuck")
    store(workspace, VALUES[:200], "silent")
    summary = issue_forecasts(workspace, now)
    rows = read(workspace, latest_forecasts, "arrivals", now)
    assert summary.made["forecasts"] == {"present": 1, "arrivals": 1}
    assert "days before" in why(summary, "silent") and "frozen" in why(summary, "stuck")
    assert rows["time"].to_list() == [now + timedelta(hours=hour, minutes=10) for hour in range(48)]
    expected = stats.poisson.sf(25, rates(2))
    assert abs(chance_of_passing(rows, "arrivals", 25).to_numpy() - expected).mean() < 0.05


def test_a_forecast_stays_as_issued_and_uses_only_the_past(tmp_path):
    found = []
    for name, known in (("short", VALUES), ("long", [*VALUES, *VALUES * 3])):
        workspace, now = workspace_in(tmp_path / name)
        store(workspace, known)
        issue_forecasts(workspace, now)
        found.append(read(workspace, latest_forecasts, "present", now))
    assert found[0].equals(found[1])
    store(workspace, VALUES * 2)
    issue_forecasts(workspace, now)
    issue_forecasts(workspace, now + timedelta(hours=1))
    assert read(workspace, latest_forecasts, "present", now + timedelta(minutes=30)).equals(found[0])
    assert workspace.export("forecasts").height == 96


def test_special_days_are_a_setting(tmp_path):
    workspace, now = workspace_in(tmp_path, Forecasting(special_days=("2024-01-29=Fair", "2024-02-26=Fair")))
    expected = rates(56)
    expected[28 * 24 : 29 * 24] *= 2
    store(workspace, counts(expected))
    issue_forecasts(workspace, now)
    assert read(workspace, latest_forecasts, "present", now)["mean"][:24].mean() == pytest.approx(40, rel=0.2)


def test_other_steps_give_a_true_hourly_forecast_or_none(tmp_path):
    workspace, now = workspace_in(tmp_path)
    for name, per_day in (("quarters", 96), ("six", 4), ("daily", 1)):
        values = counts([20] * 56 * per_day)
        values[7::29] = float("nan")
        rows = table(values, per_day, name=name).with_columns(pl.col("time").dt.replace_time_zone(ZONE))
        for metric in ("arrivals", "present"):
            add(workspace, metric, rows)
    now -= timedelta(minutes=30)  # The last hour has two of its four quarters.
    done = issue_forecasts(workspace, now)
    arrivals, present = (read(workspace, latest_forecasts, metric, now) for metric in ("arrivals", "present"))
    assert done.made["skipped"] == {"arrivals": 2, "present": 1} and "single hours" in why(done, "daily")
    assert arrivals["mean"].to_list() == pytest.approx([80] * 48, rel=0.1)
    assert present["mean"].to_list() == pytest.approx([20] * (48 + 8), rel=0.2)

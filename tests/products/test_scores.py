from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from benchmarks.workspaces import everything
from carecast.products.forecasts import Forecasting
from carecast.products.scores import daily_scores, mean_scores
from tests.forecasting.made_up import counts, rates
from tests.products.watched import HOUR, store, workspace_of

START = datetime(2025, 1, 6, 5, tzinfo=UTC)
"""Midnight in Toronto. Times are given as hours from it."""
VALUES = counts(rates(90))
FIRST = 35 * 24 + 9


def at(hour):
    return START + hour * HOUR + timedelta(minutes=10)


def run(workspace, *hours):
    for hour in hours:
        store(workspace, "a", VALUES[: hour + 1], START + hour * HOUR)
        assert not workspace.update(at(hour)).failures


def record(workspace, hour):
    with workspace.store.read() as session:
        return daily_scores(session, at(hour), 365)


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(tmp_path, ["a"], Forecasting(model="weekly-mean"))


def test_the_scores_equal_those_worked_out_by_hand_across_a_gap(workspace):
    hours = [FIRST, FIRST + 1, FIRST + 31, FIRST + 200, FIRST + 204]
    run(workspace, *hours)
    issued = workspace.export("forecasts")
    for row in mean_scores(record(workspace, hours[-1]), "lead_min").iter_rows(named=True):
        lead, cases = row["lead_min"] // 60, []
        for hour in (hour for hour in hours if hour + lead <= hours[-1]):
            said = issued.filter(
                pl.col("issued_at").dt.epoch("s") == at(hour).timestamp(),
                pl.col("time").dt.epoch("s") == (START + (hour + lead) * HOUR).timestamp(),
            ).row(0, named=True)
            actual, usual = VALUES[hour + lead], VALUES[hour + lead - 168 * np.arange(1, 5)].mean()
            misses = np.abs(np.array([said["q50"], VALUES[hour], usual]) - actual)
            cases.append([*misses, said["q10"] <= actual <= said["q90"]])
        figures = [row[name] for name in ("error", "latest_error", "usual_error", "coverage")]
        assert row["cases"] == len(cases) and figures == pytest.approx(np.mean(cases, axis=0), abs=1e-3)
    assert record(workspace, hours[-1])["cases"].sum() == 3 * 5 + 2


def test_a_repeat_or_a_replay_changes_nothing_and_a_replay_sees_no_later_day(workspace):
    run(workspace, FIRST, FIRST + 20, FIRST + 50)
    before = record(workspace, FIRST + 50)
    run(workspace, FIRST + 50, FIRST + 20, FIRST + 7)
    assert record(workspace, FIRST + 50).equals(before)
    assert record(workspace, FIRST + 20)["time"].dt.day().unique().to_list() == [10]


def test_late_readings_are_scored_and_do_not_change_the_guesses(workspace):
    run(workspace, FIRST)
    workspace.update(at(FIRST + 2))
    assert record(workspace, FIRST + 2).is_empty()
    run(workspace, FIRST + 3)
    next_hour = record(workspace, FIRST + 3).filter(lead_min=60).row(0, named=True)
    assert next_hour["cases"] == 2
    assert next_hour["latest_error"] == np.abs(VALUES[[FIRST + 1, FIRST + 3]] - VALUES[FIRST]).mean()


def test_it_outlives_the_forecasts_and_keeps_only_recent_notes(workspace):
    run(workspace, FIRST, FIRST + 30)
    early = record(workspace, FIRST + 30).filter(pl.col("time") < pl.col("time").max())
    run(workspace, FIRST + 45 * 24, FIRST + 46 * 24)
    assert workspace.export("forecasts")["issued_at"].min() > at(FIRST + 31)
    assert everything(workspace)["open_scores"].height == 2 * 5
    assert early.height == 4 and record(workspace, FIRST + 46 * 24).head(4).equals(early)


def test_an_update_long_after_the_data_ends_does_not_stop_the_record(workspace):
    run(workspace, FIRST)
    workspace.update(at(FIRST + 9000))
    run(workspace, FIRST + 1, FIRST + 2)
    assert record(workspace, FIRST + 2)["cases"].sum() == 2

from datetime import date, datetime, timedelta
from unittest import mock

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.performance import ZONE, department
from benchmarks.workspaces import everything
from carecast.hospitals import Hospital, Hospitals
from carecast.measures.tallies import QUANTILES
from carecast.products import performance
from carecast.series.retention import Retention

LOG = department(datetime(2025, 1, 6), 98, doctors=1).with_columns(ended_at="left_at")
DAY = pl.col("arrived_at").dt.date()

pytestmark = pytest.mark.filterwarnings("ignore::carecast.CarecastWarning")


@pytest.fixture
def workspace(tmp_path, monkeypatch, request):
    """On both databases, for a test that asks for `new_url`."""
    url = request.getfixturevalue("new_url")() if "new_url" in request.fixturenames else None
    monkeypatch.setattr("carecast.workspace.workspace.PRODUCTS", [performance.PRODUCT])
    hospitals = Hospitals([Hospital(id="north", name="North", lat=51.5, lon=-0.1)])
    settings = [Retention(visits_days=35)]
    return carecast.Workspace.create(tmp_path / "w", hospitals, ZONE, database=url, settings=settings)


def updated(workspace, grace_days=0):
    with mock.patch("carecast.inputs.visits.expiry.GRACE", timedelta(grace_days)):
        assert not workspace.update().failures
    return workspace


def assert_as_from(log, workspace, without=()):
    for by, split in (("day", None), ("week", "priority"), ("month", None)):
        expected = carecast.performance(log, by, split)
        assert_frame_equal(workspace.performance(by, split).drop(without), expected.drop(without))


def test_figures_outlast_their_visits_and_an_old_export_sent_again_does_not_shrink_them(workspace, new_url):
    workspace.ingest("visits", LOG)
    assert updated(workspace).export("visits").height < LOG.height / 2
    assert_as_from(LOG, workspace)
    assert_frame_equal(workspace.export("performance"), carecast.performance(LOG))
    assert_as_from(LOG, updated(workspace))
    before = everything(workspace)
    after = everything(updated(workspace))
    assert all(before[table.name].equals(after[table.name]) for table in performance.TABLES)

    workspace.ingest("visits", LOG.filter(date(2025, 2, 1) > DAY).gather_every(2))
    assert_as_from(LOG, workspace)
    assert_as_from(LOG, updated(workspace))


def test_undoing_a_wrong_file_of_expired_days_brings_their_figures_back(workspace):
    workspace.ingest("visits", LOG)
    january = LOG.filter(DAY.dt.month() == 1).with_columns(visit_id=None)
    updated(workspace).ingest("visits", pl.concat([january, january]))
    assert updated(workspace, grace_days=30).performance("month")["visits"][0] > 1.9 * january.height
    workspace.undo()
    assert_as_from(LOG, workspace)
    assert_as_from(LOG, updated(workspace))


def test_late_exports_undo_and_forget_show_at_once_and_after_an_update(workspace):
    log = LOG.filter(date(2025, 3, 12) <= DAY)
    late = pl.col("visit_id").str.ends_with("7")
    wrong = log.head(300).with_columns(
        pl.col("arrived_at").dt.offset_by("-1d"), visit_id="x" + pl.col("visit_id")
    )
    gone = log["visit_id"][5]
    steps = [
        (lambda: workspace.ingest("visits", log.filter(~late)), log.filter(~late)),
        (lambda: workspace.ingest("visits", log.filter(late)), log),
        (lambda: workspace.ingest("visits", wrong), pl.concat([log, wrong])),
        (workspace.undo, log),
        (lambda: workspace.forget("visit", gone), log.filter(pl.col("visit_id") != gone)),
    ]
    for step, expected in steps:
        step()
        assert_as_from(expected, workspace)
        assert_as_from(expected, updated(workspace))


def test_history_that_comes_in_parts_and_expires_at_once_adds_up(workspace):
    for month in (4, 3, 1, 2):
        workspace.ingest("visits", LOG.filter(DAY.dt.month() == month))
        updated(workspace)
    assert_as_from(LOG, workspace, without=[*QUANTILES, "partial"])
    # A median is right, or is withheld where the week's visits were never all there together.
    ours, whole = (table["wait_median_min"] for table in (workspace.performance(), carecast.performance(LOG)))
    assert 1 <= ours.null_count() <= 2 and (ours == whole).all()


def test_a_replay_after_the_last_arrival_does_not_know_who_left_later(workspace):
    log = LOG.tail(300)
    now = log["arrived_at"].max()
    workspace.ingest("visits", log)
    gone = updated(workspace).performance("day", now=now)["gone"].sum()
    assert gone == (log["ended_at"] <= now).sum() < log["ended_at"].count()


def test_a_replay_knows_nothing_later_and_the_command_reads_the_workspace(workspace, cli, tmp_path):
    assert "no visits yet" in cli("performance", "-w", workspace.folder, fails=True).stderr
    workspace.ingest("visits", LOG)
    last = updated(workspace).performance(now="2025-04-02T12:00").row(-1, named=True)
    time = pl.col("arrived_at").dt.replace_time_zone(None)
    so_far = LOG.filter(time.is_between(datetime(2025, 3, 31), datetime(2025, 4, 2, 12)))
    assert (last["period"], last["visits"], last["partial"]) == (date(2025, 3, 31), so_far.height, True)
    assert last["gone"] < last["visits"]

    waits, page = tmp_path / "waits.csv", tmp_path / "march.html"
    cli("performance", "-w", workspace.folder, "--by", "month", "--report", page, "--waits", waits)
    assert "North: performance, March 2025" in page.read_text()
    assert pl.read_csv(waits).height == workspace.export("visits").height
    assert not set(pl.read_csv(waits)["visit_id"]) & set(LOG["visit_id"])

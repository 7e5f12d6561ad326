import json
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

import carecast
from benchmarks.board_logs import counted, department, figures_of, rows_of
from benchmarks.workspaces import issue_forecasts
from carecast.boards.board import BoardSettings
from carecast.cli import app
from carecast.errors import CarecastWarning, InputError
from tests.products.watched import workspace_of

ZONE = ZoneInfo("America/Toronto")
TARGETS = {"1": 5, "2": 30}
NOW = datetime(2025, 3, 11, 11, 40, tzinfo=ZONE)
VISITS = department(datetime(2025, 2, 27, tzinfo=ZONE), datetime(2025, 3, 13, tzinfo=ZONE))
HOUR = timedelta(hours=1)


def until(time, visits=VISITS):
    """The export that would have been made then."""
    for name in visits.select(pl.col(pl.Datetime)).columns:
        visits = visits.with_columns(pl.when(pl.col(name) <= time).then(name).alias(name))
    return visits.drop_nulls("arrived_at").drop("outcome")


def standing(visits, now=NOW):
    return carecast.board(visits, now, timezone=ZONE.key).hospitals.row(0, named=True)


@pytest.fixture(scope="module")
def workspace(tmp_path_factory):
    settings = BoardSettings(targets_min=TARGETS)
    made = workspace_of(tmp_path_factory.mktemp("board"), ["a", "empty"], settings, timezone=ZONE.key)
    made.ingest("visits", VISITS, warn=False)
    return made


@pytest.mark.parametrize("change", ["2025-03-09T07:00Z", "2025-11-02T06:00Z"])
def test_every_figure_is_the_plain_count_across_midnight_and_a_clock_change(tmp_path, change):
    change = datetime.fromisoformat(change)
    visits = department(*((change + days * 24 * HOUR).astimezone(ZONE) for days in (-4, 1)), seed=1)
    workspace = workspace_of(tmp_path, ["a"], BoardSettings(targets_min=TARGETS), timezone=ZONE.key)
    workspace.ingest("visits", visits, warn=False)
    rows, met = rows_of(visits), set()
    for minutes in range(-9 * 60, 13 * 60, 67):
        now = change + timedelta(minutes=minutes)
        figures, queues, overdue, waited = counted(rows, now, TARGETS)
        tables = workspace.board("a", now)
        assert figures_of(tables, figures) == figures
        assert {
            label: n for label, n in tables.priorities.select("priority", "waiting").rows() if n
        } == queues
        assert {
            label: n for label, n in tables.priorities.select("priority", "overdue").rows() if n and label
        } == overdue
        line = tables.patients.filter(stage="waiting")
        assert sorted(line["waited_min"]) == waited and tables.patients.height == figures["present"]
        assert line["overdue"].fill_null(False).is_sorted(descending=True)
        assert (line["expected_start"] >= tables.hospitals["as_of"][0]).all()
        met |= {name for name, value in (figures | {"overdue": overdue}).items() if value}
    assert met == {*figures, "overdue"}, "each figure was put to the test"
    from_file = carecast.board(visits, now, targets_min=TARGETS)
    assert all(ours.equals(theirs) for ours, theirs in zip(from_file, tables, strict=True))


@pytest.mark.filterwarnings("ignore::carecast.CarecastWarning")
@pytest.mark.parametrize("name", ["rambam/visits.csv.gz", "mgh/f2.csv"])
def test_real_logs_give_the_plain_count_and_withhold_what_they_cannot_tell(data, name):
    visits = pl.read_csv(data / name, try_parse_dates=True).sort("arrived_at").tail(3000)
    visits = visits.with_columns(hospital_id=pl.lit("a"))
    has, lacks = ("present", "over_4h", "soon_4h", "over_12h", "soon_12h"), ("waiting", "longest_wait_min")
    if "started_at" in visits.columns:
        visits, has, lacks = visits.filter(pl.col("started_at") >= pl.col("arrived_at")), lacks, has
    for now in visits["arrived_at"][2000::200]:
        figures = counted(rows_of(visits), now.replace(tzinfo=UTC))[0]
        expected = {name: figures[name] for name in ("as_of", *has)} | dict.fromkeys([*lacks, "boarding"])
        assert figures_of(carecast.board(visits, now), expected) == expected


@pytest.mark.filterwarnings("ignore:Left out 99 rows")
def test_later_events_and_repeated_rows_change_nothing():
    export = until(NOW).with_columns(priority=pl.when(pl.col("triaged_at").is_not_null()).then("priority"))
    whole, cut = (carecast.board(each, NOW) for each in (VISITS, pl.concat([export, export.tail(99)])))
    assert all(ours.equals(theirs) for ours, theirs in zip(whole, cut, strict=True))
    assert type(carecast.board(export.to_pandas()).patients).__module__.startswith("pandas")


def test_without_a_target_the_overdue_are_those_past_the_usual_wait():
    seen = until(NOW).filter(pl.col("priority") == "2", pl.col("started_at") > NOW - 168 * HOUR)
    usual_min = np.quantile((seen["started_at"] - seen["arrived_at"]).dt.total_seconds() / 60, 0.9)
    arrived = [NOW - timedelta(minutes=usual_min + more) for more in (-5, 5, 900)]
    more = pl.DataFrame({"hospital_id": "a", "priority": "2", "arrived_at": [*arrived, NOW]})
    line = carecast.board(pl.concat([until(NOW), more], how="diagonal"), NOW).patients
    own = line.filter(pl.col("arrived_at").is_in(pl.Series(arrived).implode()))
    assert own["overdue"].to_list() == [True, True, False] and line["arrived_at"][0] == arrived[2]
    assert own["expected_start"].is_null().to_list() == [True, False, False]
    assert line.filter(pl.col("priority").is_null())["expected_start"].count() == 0


def test_a_log_that_stops_is_called_silent_and_keeps_its_last_figures():
    before = standing(until(NOW))
    assert before["state"] == standing(until(NOW), NOW + HOUR / 12)["state"] == "live"
    for hours in (1, 5, 200):
        later = carecast.board(until(NOW), NOW + hours * HOUR)
        assert later.hospitals.row(0, named=True) == before | {"state": "silent"}
        assert later.patients["expected_start"].count() == 0


def test_an_export_cut_by_arrival_does_not_show_a_department_that_empties():
    cut = standing(VISITS.filter(pl.col("arrived_at") <= NOW), None)
    assert cut["state"] == "silent" and cut["as_of"] <= NOW + HOUR / 4 and cut["present"] > 30


@pytest.mark.parametrize(
    "broken",
    [
        until(NOW).filter(~pl.col("arrived_at").is_between(NOW - 9 * HOUR, NOW - HOUR / 10)),
        until(NOW).with_columns(pl.when(pl.col("started_at") < NOW - 8 * HOUR).then("started_at")),
    ],
    ids=["just resumed", "no starts"],
)
def test_a_log_with_events_missing_gives_no_figure(broken):
    found = standing(broken)
    assert (found["state"], found["present"], found["waiting"]) == ("incomplete", None, None)


def test_when_departures_stop_coming_only_the_queue_is_counted():
    stuck = until(NOW).with_columns(pl.when(pl.col("ended_at") < NOW - 30 * HOUR).then("ended_at"))
    with pytest.warns(CarecastWarning, match="Departures have stopped"):
        found = standing(stuck)
    assert (found["present"], found["boarding"], found["waiting"]) == (
        None,
        None,
        standing(VISITS)["waiting"],
    )


def test_a_ward_s_long_stays_are_counted_in_a_workspace(tmp_path):
    arrived = pl.datetime_range(NOW - 80 * 24 * HOUR, NOW, "5h", eager=True)
    days = np.random.default_rng(0).integers(1, 40, len(arrived))
    visits = pl.DataFrame({"hospital_id": "a", "arrived_at": arrived, "started_at": arrived}).with_columns(
        ended_at=pl.col("arrived_at") + pl.duration(days=pl.Series(days))
    )
    workspace = workspace_of(tmp_path, ["a"], timezone=ZONE.key)
    workspace.ingest("visits", visits, warn=False)
    assert (
        workspace.boards(now=NOW)[0].present
        == standing(visits)["present"]
        == (visits["ended_at"] > NOW).sum()
    )


def test_the_command_prints_the_board_and_no_id(workspace, tmp_path):
    def run(*arguments):
        done = CliRunner().invoke(
            app, ["board", *map(str, arguments), "--now", NOW.isoformat()], catch_exceptions=False
        )
        assert "MRN" not in done.output
        return done.stdout

    until(NOW).write_csv(path := tmp_path / "visits.csv")
    (stored,) = json.loads(run("-w", workspace.folder, "--json"))["boards"]
    (read,) = json.loads(run(path, "--timezone", ZONE.key, "--target", "1=5", "--target", "2=30", "--json"))[
        "boards"
    ]
    assert (stored["present"], stored["overdue"]) == (read["present"], read["overdue"])
    assert "Expected start" in run("-w", workspace.folder, "-o", tmp_path / "here.csv")
    assert pl.read_csv(tmp_path / "here.csv").height == stored["present"]
    assert "does not mean that nobody" in run("-w", workspace.folder, "--hospital", "empty")
    with pytest.raises(InputError, match="No hospital in service"):
        workspace.board("b")


def test_a_surge_is_judged_on_the_live_count_and_an_older_forecast_says_so(tmp_path):
    workspace = workspace_of(tmp_path, ["a"], timezone=ZONE.key)
    night = NOW.replace(hour=3, minute=5)
    workspace.ingest("visits", until(night), warn=False)
    issue_forecasts(workspace, night)
    before = workspace.watch(night).hospitals.row(0, named=True)
    assert before["alert"] == "calm" and before["value"] == standing(VISITS, night)["present"]

    def after(more):
        came = night + HOUR / 2
        ids = [f"bus-{n}" for n in range(int(more))]
        workspace.ingest(
            "visits", pl.DataFrame({"visit_id": ids, "hospital_id": "a", "arrived_at": came}), warn=False
        )
        return workspace.watch(came).hospitals.row(0, named=True)

    near = after(before["threshold"] - before["value"] - 1)
    assert (near["value"], near["alert"], near["chance"]) == (before["threshold"] - 1, "unknown", None)
    assert near["outrun"] and near["forecast_as_of"] == night.replace(minute=0)
    assert after(before["threshold"])["alert"] == "over"


def test_a_stay_of_weeks_is_counted_if_the_log_ends_it_and_else_is_presumed_gone_with_a_note(tmp_path):
    came = NOW - 11 * 24 * HOUR
    rows = {"visit_id": ["long", "forgotten"], "hospital_id": "a", "arrived_at": [came, NOW - 80 * HOUR]}
    more = pl.DataFrame(rows).with_columns(started_at="arrived_at", ended_at=pl.Series([NOW + HOUR, None]))
    workspace = workspace_of(tmp_path, ["a"], timezone=ZONE.key)
    workspace.ingest("visits", pl.concat([VISITS, more], how="diagonal"), warn=False)
    (board,) = workspace.boards(now=NOW)
    assert board.present == standing(VISITS)["present"] + 1
    assert board.notes == ["1 open visit is presumed gone, having had no outcome for over 72 hours."]


@pytest.mark.parametrize("dropped", [[], ["decided_at"]])
def test_where_care_ends_at_the_decision_boarding_lasts_until_the_patient_leaves(dropped):
    visits = VISITS.with_columns(
        ended_at=pl.coalesce("decided_at", "ended_at"), left_at=pl.coalesce("left_at", "ended_at")
    )
    expected = counted(rows_of(VISITS), NOW)[0]
    assert (
        expected["boarding"] and figures_of(carecast.board(visits.drop(dropped), NOW), expected) == expected
    )

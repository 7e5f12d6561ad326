from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from benchmarks.bed_logs import department_log
from benchmarks.workspaces import new_workspace
from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.readers.visits import read_visits
from carecast.settings import Region
from carecast.tabular.options import ReadOptions

LOG = """visit_id;arrived_at;ended_at;Age;Chief Complaint;religion;Patient name
a;2025-03-03 09:00;2025-03-03 10:00;41,0;Zebra bite;Pastafarian;Ann
b;2025-03-03 09:05;2025-03-03 11:00;90+;Narwhal sting;Pastafarian;Bo
c;2025-03-03 09:30;2025-03-03 12:00;N/A;;Pastafarian;Cy
"""
NAMED = ["age", "Chief Complaint"]


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


@pytest.fixture
def city(tmp_path):
    hospitals = Hospitals([Hospital(id="east", name="East", lat=45, lon=9)])
    return new_workspace(tmp_path / "city", hospitals, [Region(timezone="UTC")])


def holds(city, text):
    return any(
        text.encode() in path.read_bytes().lower() for path in city.folder.rglob("*") if path.is_file()
    )


def test_only_named_columns_are_stored_and_they_go_with_their_visit(city, log, monkeypatch):
    city.ingest("visits", log, features=NAMED, warn=False)
    stored = city.export("visits").select("age", "chief_complaint").rows()
    assert stored == [("41", "zebra bite"), ("90+", "narwhal sting"), (None, None)]
    assert city.status().features == ["age", "chief_complaint"]
    assert holds(city, "zebra") and not holds(city, "pastafarian")

    city.forget("visit", "a")
    assert holds(city, "narwhal") and not holds(city, "zebra")

    later = pl.datetime_range(pl.datetime(2026, 6, 1), pl.datetime(2026, 6, 2), "2h", eager=True)
    city.ingest("visits", pl.DataFrame({"arrived_at": later, "ended_at": later}), warn=False)
    monkeypatch.setattr("carecast.inputs.visits.expiry.GRACE", timedelta(0))
    city.update("2026-06-02")
    assert not holds(city, "narwhal") and city.status().features == []


def test_features_can_be_added_to_known_visits_are_remembered_and_are_undone(city, log):
    city.ingest("visits", log, warn=False)
    assert "age" not in city.export("visits").columns
    assert city.ingest("visits", log, features=["age"], warn=False)[0].updated == 2
    log.write_text(LOG + "d;2025-03-03 13:00;2025-03-03 14:00;7;Zebra bite;;Di\n")
    city.ingest("visits", log, warn=False)
    assert city.export("visits")["age"].to_list() == ["41", "90+", None, "7"]
    city.undo(), city.undo()
    assert city.status().features == [] and city.export("visits").height == 3


@pytest.mark.parametrize(
    ("feature", "message"),
    [
        ("Patient name", "identify"),
        ("visit_id", "identify"),
        ("ended_at", "not known when"),
        ("agee", "no column"),
    ],
)
def test_what_is_no_feature_is_refused(log, feature, message):
    with pytest.raises(InputError, match=message):
        read_visits(log, ReadOptions(features=[feature]))


def test_a_feature_of_events_is_refused_and_not_ignored():
    events = pl.DataFrame(
        {"visit_id": "a", "event": ["arrival", "discharge"], "time": "2025-03-03 09:00", "age": 7}
    )
    with pytest.raises(InputError, match="one row a visit"):
        read_visits(events, ReadOptions(features=["age"]))


def test_free_text_is_refused():
    log = department_log(3, 0).with_columns(note="rang bed " + pl.col("visit_id"))
    with pytest.raises(InputError, match="free text"):
        read_visits(log, ReadOptions(features=["note"]))


def test_the_wait_model_learns_features_and_says_what_each_is_worth():
    log = department_log(14, 5).drop("triaged_at", "decided_at", "ended_at")
    log = log.with_columns(pl.col("started_at") + pl.duration(minutes=90 * (pl.col("complaint") == "injury")))

    def error(found):
        return found.scores["mae_min"][0]

    whole = carecast.WaitModel(features=["complaint", "age"]).evaluate(log)
    without = {
        "complaint": carecast.WaitModel(features=["age"]).evaluate(log),
        "Priority": carecast.WaitModel(features=["complaint", "age"]).evaluate(log.drop("priority")),
    }
    for name, found in without.items():
        cost = error(found) - error(whole)
        assert cost > 5 and whole.drivers[name] == pytest.approx(cost, rel=0.35), name
    assert abs(whole.drivers["age"]) < 2

    model = carecast.WaitModel(features=["complaint"]).fit(log)
    loaded = carecast.load_model(model.to_bytes())
    injured, others = (
        loaded.predict(log.with_columns(complaint=pl.lit(each))) for each in ("Injury", "fever")
    )
    assert np.median(injured["wait_min"] - others["wait_min"]) > 50

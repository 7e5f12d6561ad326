from datetime import datetime

import polars as pl
import pytest

import carecast
from benchmarks.workspaces import new_workspace
from carecast.errors import InputError
from carecast.hospitals import Hospital, Hospitals
from carecast.readers.visits import read_visits
from carecast.settings import Region
from carecast.tabular.options import ReadOptions
from carecast.times import to_ms
from carecast.visits.hourly import hourly_series
from carecast.visits.log import VisitLog, known_at

LOG = """visit_id,Arrival,Triage time,Triage,Decision to admit,Departure,Disposition
a,2025-03-03 09:00,2025-03-03 09:10,2,2025-03-03 11:00,2025-03-03 15:00,Ward 5
b,2025-03-03 09:05,2025-03-03 09:20,4,,2025-03-03 10:00,HOME
c,2025-03-03 09:30,,,,2025-03-03 10:30,Left without being seen
d,2025-03-03 09:40,,,,2025-03-03 10:40,Admitted to another hospital
"""


@pytest.fixture
def log(tmp_path):
    (tmp_path / "log.csv").write_text(LOG)
    return tmp_path / "log.csv"


def test_a_word_that_is_not_known_is_named_and_never_guessed(log):
    reading = read_visits(log, ReadOptions())
    assert reading.frame["outcome"].to_list() == [None, "discharged", "left", None]
    assert '"Admitted to another hospital", "Ward 5"' in reading.report.notes[0]
    with pytest.raises(InputError, match="meanings are"):
        read_visits(log, ReadOptions(outcomes={"admitted": "Ward 5"}))


def test_an_outcome_is_not_known_before_it_happens(log):
    visits = read_visits(log, ReadOptions(outcomes={"ward 5": "admitted"}, timezone="UTC")).frame
    for hour, known in ((10, None), (11, "admitted")):
        now = to_ms(datetime.fromisoformat(f"2025-03-03T{hour}:00Z"))
        assert known_at(visits, now)["outcome"].to_list()[:2] == [known, "discharged"]


def test_triage_decision_and_outcome_reach_the_export(log, tmp_path):
    city = new_workspace(
        tmp_path / "city",
        Hospitals([Hospital(id="east", name="East", lat=45, lon=9)]),
        [Region(timezone="UTC")],
    )
    city.ingest("visits", log, hospital="east", outcomes={"Ward 5": "admitted"}, warn=False)
    first = city.export("visits").row(0, named=True)
    assert (first["triaged_at"].minute, first["priority"]) == (10, "2")
    assert (first["decided_at"].hour, first["outcome"]) == (11, "admitted")


def test_only_waits_need_a_start(log, data):
    with pytest.raises(InputError, match="started_at"):
        carecast.WaitModel().fit(log)
    visits = read_visits(data / "rambam/visits.csv.gz", ReadOptions(timezone="Asia/Jerusalem")).frame
    series = hourly_series(VisitLog.of(visits))
    assert series["waiting"].is_empty()
    assert series["present"].height > 2_800
    for _, time, present in series["present"].gather_every(97).rows():
        assert present == visits.filter(pl.col("arrived_at") <= time, pl.col("ended_at") > time).height

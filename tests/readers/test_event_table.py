import pandas as pd
import pytest

from carecast.errors import InputError
from carecast.readers.visits import read_visits
from carecast.tabular.options import ReadOptions
from tests.readers.test_hl7 import briefly

ROWS = [
    "NA;Doctor;03/13/2025 09:31",
    "A;Check in;03/13/2025 09:00",
    "A;Nurse practitioner;03/13/2025 09:40",
    "A;Doctor;03/13/2025 09:12",
    "A;Ward;03/13/2025 11:00",
    "NA;CHECK-IN;03/13/2025 09:05",
]


def test_a_visit_may_be_spread_over_files_and_each_time_is_its_first_event(tmp_path):
    for name, rows in (("one.csv", ROWS[:3]), ("two.csv", ROWS[2:])):
        (tmp_path / name).write_text("\n".join(["Case ID;Activity;Timestamp", *rows, ""]))
    columns = {"started_at": "doctor|Nurse practitioner", "ended_at": "Ward"}
    reading = read_visits(tmp_path, ReadOptions(columns=columns, outcomes={"Ward": "admitted"}))
    assert briefly(reading) == [
        "arrived=09:00 started=09:12 ended=11:00 outcome=admitted",
        "arrived=09:05 started=09:31",
    ]
    assert reading.frame["visit_id"].to_list() == ["A", "NA"]


def test_the_sepsis_log_has_the_waits_that_pandas_gives(data):
    path = data / "sepsis/events.csv.gz"
    with pytest.raises(InputError, match=r"arrived_at.*ER Registration"):
        read_visits(path, ReadOptions())
    visits = read_visits(
        path, ReadOptions(columns={"arrived_at": "ER Registration", "started_at": "ER Triage"})
    ).frame
    events = pd.read_csv(path, sep=";", keep_default_na=False, parse_dates=["timestamp"])
    first = events.pivot_table("timestamp", "case_id", "activity", "min")
    expected = (first["ER Triage"] - first["ER Registration"]).dt.total_seconds().to_dict()
    waits = (visits["started_at"] - visits["arrived_at"]).dt.total_seconds()
    assert len(expected) == 1050
    assert dict(zip(visits["visit_id"], waits, strict=True)) == expected

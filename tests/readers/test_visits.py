from datetime import datetime

import polars as pl
import pytest
from polars.testing import assert_frame_equal

from carecast.errors import InputError
from carecast.readers.visits import read_visits
from carecast.tables import visits_schema
from carecast.tabular.options import ReadOptions


@pytest.fixture
def read(tmp_path):
    def run(*lines, **options):
        (tmp_path / "v.csv").write_text("\n".join(lines) + "\n", "utf-8")
        return read_visits(tmp_path / "v.csv", ReadOptions(**options))

    return run


def minutes(reading, later="started_at", earlier="arrived_at"):
    return (reading.frame[later] - reading.frame[earlier]).dt.total_minutes().to_list()


def test_visits_that_pass_midnight(read):
    reading = read(
        "Date,Appointment,Arrival time,Start time,End time",
        "2025-01-31,00:10,23:50,00:20,00:45",
        "2025-01-31,23:30,11:15 PM,23:55,0:30",
        "2025-01-31,10:00,10:00,09:55,10:30",
        "2025-01-31,10:00,10:00,,",
    )
    assert minutes(reading) == [30, 40, -5, None]
    assert minutes(reading, "scheduled_at") == [20, 15, 0, 0]
    assert minutes(reading, "ended_at", "started_at") == [25, 35, 35, None]
    assert reading.frame["arrived_at"].dt.day().unique().to_list() == [31]


def test_each_time_with_its_own_date(read):
    header = "ArrivalDate,ArrivalTime,Seen date,Seen time"
    assert minutes(read(header, "2025-01-30,0800,2025-01-31,0900", "2025-01-30,2359,,")) == [1500, None]
    columns = {"arrived_at": "d+in", "started_at": "d + out"}
    assert minutes(read("d,in,out", "2025-01-30,23:00,01:00", columns=columns)) == [120]


def test_the_order_of_dates_is_judged_over_all_the_time_columns(read):
    reading = read("arrived_at,started_at", "12/04/2025 23:50,13/04/2025 00:10")
    assert reading.frame["arrived_at"].item() == datetime(2025, 4, 12, 23, 50)


def test_waits_across_the_clock_changes(read):
    reading = read(
        "arrived_at,started_at",
        "2024-03-10 01:50,2024-03-10 03:10",
        "2024-11-03 00:50,2024-11-03 01:10",
        "2024-11-03 01:50,2024-11-03 01:10",
        "2024-11-03 01:20,2024-11-03 02:10",
        timezone="America/Toronto",
    )
    assert minutes(reading) == [20, 20, 20, 50]


def test_rows_with_no_id_are_never_merged(read):
    row = "2025-01-01 10:00,2025-01-01 10:30"
    assert read("arrived_at,started_at", row, row).frame.height == 2
    reading = read(
        "visit_id,hospital,arrived_at,started_at",
        *(f"{who},{row}" for who in ("1,A", "1,A", "1,B", ",A", ",A")),
    )
    assert reading.frame.height == 4


def test_an_unreadable_start_is_not_taken_for_never_seen(read):
    starts = ("2025-01-01 10:30", "NULL", "", "2025-01-01 25:30")
    reading = read("patient,arrived_at,started_at", *(f"Ada,2025-01-01 10:00,{start}" for start in starts))
    assert minutes(reading) == [30, None, None]
    assert reading.report.rejected == {"a time that cannot be read": 1}
    assert reading.frame.schema == visits_schema(None)
    assert reading.frame["hospital_id"].unique().to_list() == ["hospital"]


def test_labels_that_look_alike_are_one(read):
    services = ("Écho", "E\u0301cho", "ÉCHO ", "CT")
    rows = (f"{service},3.0,1,2025-01-01 10:00," for service in services)
    frame = read("service,priority,left,arrived_at,started_at", *rows).frame
    assert frame["service"].to_list() == ["Écho", "Écho", "Écho", "CT"]
    assert frame["priority"].unique().to_list() == ["3"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (("scheduled_at,treated", "2025-01-01 10:00,2025-01-01 10:30"), "columns=..started_at"),
        (("arrived_at,started_at", "10:00,10:30"), "no date"),
        (("arrived_at,started_at", "2025-01-01,2025-01-01", "2025-01-02,2025-01-02"), "no time of day"),
        (("arrived_at,started_at", "2025-01,2025-01", "2025-02,2025-02"), "no time of day"),
        (("visit_id,arrived_at,started_at", "1.23457E+15,2025-01-01 10:00,"), "rounded"),
    ],
)
def test_refusals(read, lines, cause):
    with pytest.raises(InputError, match=cause):
        read(*lines)


def test_mgh(data):
    expected = pl.read_csv(
        data / "mgh/f2.csv", try_parse_dates=True, schema_overrides={"visit_id": pl.String}
    )
    assert_frame_equal(
        read_visits(data / "mgh/f2.csv", ReadOptions()).frame.select(expected.columns), expected
    )


@pytest.mark.parametrize("offset", ["", " +02:00", "-05"])
@pytest.mark.parametrize(
    "empty",
    [
        "0001-01-01 00:00:00",
        "1753-01-01 00:00:00.000",
        "1900-01-01 00:00:00",
        "1969-12-31 19:00:00",
        "9999-12-31 23:59:59.9999999",
    ],
)
def test_a_database_s_empty_date_is_no_time(read, empty, offset):
    starts = [start + offset for start in ("2025-01-01 10:30:00", empty, empty)] + ["infinity", "-infinity"]
    rows = (f"2025-01-01 10:00:00{offset},{start}" for start in starts)
    assert minutes(read("arrived_at,started_at", *rows, timezone="Europe/Paris")) == [30, *[None] * 4]


def test_a_wait_in_place_of_a_start(read):
    rows = ["2024-03-10 01:50,20", "2024-03-10 09:00,1h 05m", "2024-03-10 09:00,"]
    assert minutes(read("Arrival,Wait (min)", *rows, timezone="America/Toronto")) == [20, 65, None]
    assert minutes(read("Arrival,Delay", *rows, columns={"wait_min": "Delay"})) == [20, 65, None]
    assert minutes(read("Arrival,Delay", *rows)) == [None] * 3
    with pytest.raises(InputError, match=r"row 5.*a bound"):
        read("Arrival,Wait (min)", *rows, "2024-03-10 09:00,240+")


def test_an_emergency_extract_s_own_headers_and_a_departure_as_an_end(read):
    reading = read(
        "Triage Priority,Arrival Date,Dr Seen Date,Depart Actual Date",
        "3,20250428090000-0400,20250428094000-0400,20250428110000-0400",
        "4,20250428090000-0400,,20250428100000-0400",
    )
    assert reading.frame["arrived_at"].dt.hour().to_list() == [13, 13]
    assert reading.frame["priority"].to_list() == ["3", "4"]
    assert [minutes(reading, later) for later in ("started_at", "ended_at", "left_at")] == [
        [40, None],
        [120, None],
        [120, 60],
    ]


def test_a_bare_clock_time_cannot_follow_an_instant(read):
    with pytest.raises(InputError, match="ignore_offset="):
        read("arrived_at,started_at", "2025-01-01T23:50Z,00:10", timezone="America/Toronto")


def test_padding_with_nuls_makes_no_new_label():
    log = pl.DataFrame(
        {"hospital": ["n", "n\0\0"], "service": ["eye\0", "eye"], "arrived_at": "2025-03-03 09:15"}
    )
    assert read_visits(log, ReadOptions()).frame.select("hospital_id", "service").rows() == [("n", "eye")] * 2

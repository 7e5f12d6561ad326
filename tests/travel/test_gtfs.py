import re

import numpy as np
import pytest

from carecast.errors import InputError
from carecast.travel import gtfs, gtfs_files
from carecast.travel.gtfs import read_gtfs
from tests.travel_samples import CALLS, WEEK, feed_tables, write_feed

STOPS = {"A": (0, 0), "007": (1000, 0), "Z": (4000, 0)}
TABLES = feed_tables(STOPS, {"t": "A 08:00, 007 08:05, Z 08:20", "u": "Z 09:00, A 09:20"})


def reversed_rows(text):
    header, *rows = text.splitlines()
    return "\n".join([header, *rows[::-1]])


@pytest.mark.parametrize(
    "rewrite",
    [
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace(",", " , ") + "\n\n",
        lambda text: re.sub(r"[^,\n]+", r'"\g<0>"', text),
        lambda text: text.replace(",08:", ",8:"),
        lambda text: reversed_rows(text) if "stop_" in text else text,
    ],
)
def test_the_same_feed_as_agencies_write_it(tmp_path, rewrite):
    plain = read_gtfs(write_feed(tmp_path / "plain.zip", TABLES))[0]
    other = write_feed(
        tmp_path / "other.zip", {name: rewrite(text) for name, text in TABLES.items()}, "feed 2025/"
    )
    assert np.array_equal(read_gtfs(other)[0].digest(), plain.digest())


def test_a_folder(tmp_path):
    for name, text in TABLES.items():
        (tmp_path / f"{name}.txt").write_text(text)
    assert read_gtfs(tmp_path)[0].call_arrive_s.tolist() == [28_800, 29_100, 30_000, 32_400, 33_600]


@pytest.mark.parametrize(
    ("kind", "vehicle"),
    [(0, "tram"), (11, "bus"), (109, "train"), (1100, "service"), (8, "service"), ("", "service")],
)
def test_route_types(tmp_path, kind, vehicle):
    routes = {"routes": f"route_id,route_type\nr,{kind}\n"}
    timetable = read_gtfs(write_feed(tmp_path / "feed.zip", TABLES | routes))[0]
    assert timetable.texts[timetable.trip_vehicle[0]] == vehicle


def test_faulty_rows_are_counted_by_reason(tmp_path):
    trips = {
        "good": "A 08:00, ghost 08:10, Z 08:20",
        "back": "A 09:00, Z 08:00",
        "lone": "A 10:00",
        "open": "A, 007 08:00, Z 08:10",
    }
    timetable, report = read_gtfs(write_feed(tmp_path / "feed.zip", feed_tables(STOPS, trips)))
    assert timetable.trip_calls.tolist() == [2, 2]
    assert sorted(report.rejected.values()) == [1, 1, 1, 1]


def test_dates_and_frequencies_that_match_no_trip_are_counted(tmp_path):
    strays = {
        "calendar_dates": "service_id,date,exception_type\nDaily,20250501,2\n",
        "frequencies": "trip_id,start_time,end_time,headway_secs\nT,08:00:00,09:00:00,600\n",
    }
    report = read_gtfs(write_feed(tmp_path / "feed.zip", TABLES | strays))[1]
    assert [(reason.split()[0], rows) for reason, rows in report.rejected.items()] == [
        ("calendar", 1),
        ("frequencies", 1),
    ]


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (
            {"stop_times": CALLS + "t,08:00:00,08:00:00,A,1,,\nt,8h05,,Z,2,,\n"},
            'stop_times.txt, row 3, column "arrival_time"',
        ),
        ({"stop_times": CALLS + "x,08:00:00,08:00:00,A,1,,\n"}, "no usable trip"),
        ({"stop_times": None}, "no stop_times.txt"),
        ({"stops": "stop_id,stop_lat\nA,48\n"}, "stop_lon"),
        ({"stops": "stop_id,stop_lat,stop_lon\nA,116,39\n"}, 'row 2, column "stop_lat"'),
        ({"trips": ""}, "trips.txt: This is missing or empty"),
        ({"calendar": None}, "No trip runs on any day"),
        ({"calendar": WEEK + "daily,1,1,1,1,1,1,1,20250101,20251341\n"}, 'column "end_date"'),
        ({"calendar": WEEK + "daily,,1,1,1,1,1,1,20250101,20251231\n"}, 'column "monday"'),
        ({"transfers": "from_stop_id;to_stop_id;transfer_type\nA;Z;3\n"}, "transfers.txt.*between commas"),
        ({"agency": "agency_timezone\nMars/Olympus\n"}, "not a time zone"),
        (
            {"frequencies": "trip_id,start_time,end_time,headway_secs\nt,08:00:00,09:00:00,0\n"},
            "headway_secs",
        ),
    ],
)
def test_a_bad_feed_is_refused_with_its_place(tmp_path, changes, message):
    with pytest.raises(InputError, match=message):
        read_gtfs(write_feed(tmp_path / "feed.zip", TABLES | changes))


def test_limits(tmp_path, monkeypatch):
    often = "trip_id,start_time,end_time,headway_secs\nt,00:00:00,24:00:00,60\n"
    feed = write_feed(tmp_path / "feed.zip", TABLES | {"frequencies": often})
    monkeypatch.setattr(gtfs, "MOST_TRIPS", 1000)
    with pytest.raises(InputError, match="1,000 trips"):
        read_gtfs(feed)
    monkeypatch.setattr(gtfs_files, "MOST_TABLE_BYTES", 100)
    with pytest.raises(InputError, match="limit for a table"):
        read_gtfs(feed)


def test_a_school_bus_cannot_be_boarded(tmp_path):
    tables = TABLES | {
        "routes": TABLES["routes"] + "s,8,712\n",
        "trips": TABLES["trips"].replace("r,daily,u", "s,daily,u"),
    }
    timetable, report = read_gtfs(write_feed(tmp_path / "feed.zip", tables))
    assert timetable.call_depart_s[timetable.call_boards].max() < 9 * 3600
    assert "never offered: 1." in report.notes[0]


def test_stray_quotes_are_text_and_an_open_one_names_its_row(tmp_path):
    stops = TABLES["stops"].replace("A,A,", 'A,Mill "Old,').replace("Z,Z,", 'Z,Pier 5",')
    timetable, _ = read_gtfs(write_feed(tmp_path / "feed.zip", TABLES | {"stops": stops}))
    assert {timetable.texts[name] for name in timetable.stop_name} == {'Mill "Old', "007", 'Pier 5"'}
    with pytest.raises(InputError, match=r"stops\.txt, row 3"):
        read_gtfs(
            write_feed(tmp_path / "feed.zip", TABLES | {"stops": TABLES["stops"].replace("7,0", '7,"0')})
        )

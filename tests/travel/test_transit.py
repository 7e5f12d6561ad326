from datetime import datetime
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import pytest

from benchmarks.travel import las_palmas, random_trips
from benchmarks.travel_reference import BruteForce
from carecast.travel import walks
from tests.travel_samples import NOON, STREET, WEEK, at, feed_tables, travel_on

BERLIN = ZoneInfo("Europe/Berlin")
STOPS = {"A": (0, 0), "B": (10_000, 0), "C": (10_100, 0), "Z": (20_000, 0)}
ROAD = [([(0, 0), (20_000, 0)], STREET)]
CHANGE = {
    "in": "A 12:05, B 12:20",
    "tight": "B 12:20, Z 12:40",
    "next": "B 12:21, Z 12:45",
    "late": "B 12:30, Z 12:50",
}
TRANSFERS = "from_stop_id,to_stop_id,transfer_type,min_transfer_time\n"


@pytest.fixture
def trip(tmp_path):
    def plan(trips, depart=NOON, stops=STOPS, ways=ROAD, start=(0, 0), **tables):
        travel = travel_on(tmp_path, [(20_000, 0)], ways, feed_tables(stops, trips, **tables))
        return travel.route(*at(*start), 0, "transit", depart)

    return plan


def rides(route):
    return [
        (leg.headsign, f"{leg.depart:%H:%M}", f"{leg.arrive:%H:%M}")
        for leg in route.legs
        if leg.kind == "ride"
    ]


def local(text):
    return datetime.fromisoformat(text).replace(tzinfo=BERLIN)


def check_legs(route):
    assert route.depart <= route.legs[0].depart
    assert abs((route.legs[-1].arrive - route.arrive).total_seconds()) <= 1
    assert all(leg.depart <= leg.arrive for leg in route.legs)
    for before, after in pairwise(route.legs):
        assert before.arrive <= after.depart
        assert before.line[-1] == after.line[0]
    assert sum(leg.distance_m for leg in route.legs) == pytest.approx(route.distance_km * 1000, abs=1)


def test_arrivals_equal_brute_force_in_las_palmas(data, tmp_path):
    travel = las_palmas(data, tmp_path)
    reference = BruteForce(travel, data / "las-palmas" / "gtfs.zip")
    ridden = 0
    for number, (lat, lon, depart) in enumerate(random_trips(travel, 40)):
        times = travel.times(lat, lon, "transit", depart)
        assert times.travel_min * 60 == pytest.approx(reference.seconds(lat, lon, depart), abs=1e-6)
        assert (times.travel_min <= travel.times(lat, lon, "walk", depart).travel_min).all()
        route = travel.route(lat, lon, number % len(travel.hospitals), "transit", depart)
        check_legs(route)
        ridden += route.basis == "transit"
    assert ridden > 16


def test_a_large_map_gives_the_same_trip(trip, monkeypatch):
    small = trip(CHANGE, start=(300, 0))
    monkeypatch.setattr(walks, "_MOST_CLEARED", 0)
    assert trip(CHANGE, start=(300, 0)) == small
    assert len(rides(small)) == 2


def test_a_trip_has_walks_rides_and_times(trip):
    route = trip({"East": "A 12:10, B 12:20, Z 12:30"}, start=(500, 0))
    check_legs(route)
    assert (route.basis, route.travel_min) == ("transit", pytest.approx(30, abs=0.02))
    assert route.legs[0].text.endswith("to 12:09: Walk to A (500 m).")
    assert route.legs[1].text == "12:10 to 12:30: Take bus 7 towards East from A to Z (2 stops)."


def test_a_later_bus_that_overtakes_is_taken(trip):
    assert (
        rides(trip({"slow": "A 12:01, B 12:30, Z 13:00", "fast": "A 12:10, B 12:20, Z 12:30"}))[0][0]
        == "fast"
    )


@pytest.mark.parametrize(
    ("rule", "taken"),
    [("", ["in", "next"]), ("B,B,1,", ["in", "tight"]), ("B,B,2,300", ["in", "late"]), ("B,B,3,", ["in"])],
)
def test_changing_takes_a_minute_unless_the_agency_says_otherwise(trip, rule, taken):
    assert [ride[0] for ride in rides(trip(CHANGE, transfers=TRANSFERS + rule))] == taken


def test_a_rule_for_a_station_holds_for_its_platforms(trip):
    stops = STOPS | {"B": (10_000, 0, "S"), "C": (10_100, 0, "S"), "S": (10_050, 0)}
    trips = {"in": "A 12:05, B 12:20", "soon": "C 12:23, Z 12:40", "late": "C 12:30, Z 12:50"}
    route = trip(trips, stops=stops)
    check_legs(route)
    assert [leg.kind for leg in route.legs] == ["walk", "ride", "walk", "ride", "walk"]
    assert rides(route)[1][0] == "soon"
    assert rides(trip(trips, stops=stops, transfers=TRANSFERS + "S,S,2,400"))[1][0] == "late"


def test_nobody_boards_or_alights_where_they_may_not(trip):
    trips = {
        "full": "A 12:01 1 0, Z 12:10",
        "through": "A 12:02, Z 12:11 0 1",
        "open": "A 12:03 3 0, Z 12:12",
    }
    assert rides(trip(trips))[0][0] == "open"


def test_blank_times_lie_between_their_neighbours(trip):
    assert rides(trip({"t": "A 12:00, B, Z 12:40"}, start=(10_000, 0))) == [("t", "12:20", "12:40")]


@pytest.mark.parametrize(("depart", "boards"), [("12:01", "12:15"), ("12:30", "12:30"), ("12:46", None)])
def test_frequencies(trip, depart, boards):
    periods = "trip_id,start_time,end_time,headway_secs\nt,12:00:00,13:00:00,900\n"
    route = trip({"t": "A 06:00, Z 06:20"}, local(f"2025-06-03T{depart}"), frequencies=periods)
    assert [(f"{leg.depart:%H:%M}", leg.every_min) for leg in route.legs if leg.kind == "ride"] == [
        (boards, 15)
    ] * bool(boards)


def test_times_past_midnight_belong_to_the_day_before_even_after_the_last_day(trip):
    mondays = WEEK + "daily,1,0,0,0,0,0,0,20250101,20250602\n"
    night = {"t": "A 25:10, Z 25:30"}
    route = trip(night, local("2025-06-03T01:00"), calendar=mondays)
    assert (rides(route), route.notes) == ([("t", "01:10", "01:30")], ())
    assert rides(trip(night, local("2025-06-02T01:00"), calendar=mondays)) == []


def test_the_next_days_first_bus_is_found(trip):
    assert trip({"t": "A 00:20, Z 00:40"}, local("2025-06-03T23:50")).travel_min == pytest.approx(
        50, abs=0.02
    )


@pytest.mark.parametrize(
    ("depart", "time", "leaves"),
    [
        ("2025-03-30T00:00", "01:30", "00:30+01:00"),
        ("2025-03-30T05:00", "06:00", "06:00+02:00"),
        ("2025-10-26T01:00", "01:30", "02:30+02:00"),
    ],
)
def test_a_service_day_starts_twelve_hours_before_noon(trip, depart, time, leaves):
    route = trip({"t": f"A {time}, Z {time[:3]}50"}, local(depart))
    assert route.legs[1].depart.isoformat(timespec="minutes")[11:] == leaves


def test_times_are_in_the_agencys_zone(trip):
    assert rides(trip({"t": "A 11:10, Z 11:30"}, agency="agency_timezone\nEurope/London\n")) == [
        ("t", "12:10", "12:30")
    ]


def test_exceptions_add_and_remove_days(trip):
    dates, trips = "service_id,date,exception_type\ndaily,20250603,{}\n", {"t": "A 12:10, Z 12:30"}
    assert [note.kind for note in trip(trips, calendar_dates=dates.format(2)).notes] == ["no_service"]
    assert trip(trips, calendar=None, calendar_dates=dates.format(1)).basis == "transit"


@pytest.mark.parametrize(
    ("depart", "tables", "kind", "day"),
    [
        ("2026-01-06T12:00", {}, "timetable_expired", "2025-12-31"),
        ("2024-12-03T12:00", {}, "timetable_not_started", "2025-01-01"),
        ("2025-06-03T12:00", {"feed_info": "feed_end_date\n20250531\n"}, "timetable_expired", "2025-05-31"),
    ],
)
def test_a_timetable_out_of_date_is_reported_and_not_used(trip, depart, tables, kind, day):
    route = trip({"t": "A 12:10, Z 12:30"}, local(depart), **tables)
    assert (route.basis, route.travel_min) == ("roads", pytest.approx(240, abs=0.1))
    assert [note.kind for note in route.notes] == [kind]
    assert day in route.notes[0].text


def test_without_a_map_the_walks_are_labelled_estimates(trip):
    route = trip({"t": "A 12:10, Z 12:30"}, ways=None, start=(300, 0))
    assert (route.basis, route.legs[0].estimated) == ("transit", True)
    assert [note.kind for note in route.notes] == ["walks_estimated"]


def test_a_ride_crosses_to_a_hospital_that_no_street_leads_to(trip):
    shores = [([(0, 0), (3000, 0)], STREET), ([(17_000, 0), (20_000, 0)], STREET)]
    assert trip({"t": "A 12:10, Z 12:30"}, ways=shores).basis == "transit"


def test_a_ride_follows_its_shape_round_a_loop(tmp_path):
    corners = [(20_000, 0), (10_000, -3000), (0, 0), (10_000, 3000), (20_000, 0)]
    shapes = "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\n"
    shapes += "".join("s,{},{},{}\n".format(*at(*corner), order) for order, corner in enumerate(corners))
    tables = feed_tables(STOPS, {"t": "Z 11:50, A 12:10, Z 12:30"}, shapes=shapes)
    tables["trips"] = "route_id,service_id,trip_id,shape_id\nr,daily,t,s\n"
    route = travel_on(tmp_path, [(20_000, 0)], ROAD, tables).route(*at(0, 0), 0, "transit", NOON)
    assert np.allclose(route.legs[1].line, [at(*corner)[::-1] for corner in corners[2:]], rtol=0, atol=1e-6)


SEATS = "from_trip_id,to_trip_id,transfer_type\n"


def in_blocks(**blocks):
    rows = "".join(f"r,daily,{trip},{trip},{blocks.get(trip, '')}\n" for trip in CHANGE)
    return "route_id,service_id,trip_id,trip_headsign,block_id\n" + rows


@pytest.mark.parametrize(
    ("tables", "stays"),
    [
        ({"transfers": SEATS + "in,tight,4\n"}, True),
        ({"trips": in_blocks(**{"in": "b", "tight": "b"})}, True),
        ({"trips": in_blocks(**{"in": "b", "tight": "c"})}, False),
        ({"trips": in_blocks(**{"in": "b", "tight": "b"}), "transfers": SEATS + "in,tight,5\n"}, False),
        ({"transfers": SEATS + "in,unknown,4\ntight,in,4\n"}, False),
    ],
)
def test_staying_aboard_needs_no_time_to_change(tmp_path, tables, stays):
    travel = travel_on(tmp_path, [(20_000, 0)], None, feed_tables(STOPS, CHANGE) | tables)
    route = travel.route(*at(0, 0), 0, "transit", NOON)
    check_legs(route)
    changing = [("in", "12:05", "12:20"), ("next", "12:21", "12:45")]
    assert rides(route) == ([("in", "12:05", "12:40")] if stays else changing)


def test_staying_aboard_for_three_trips_holds_only_on_days_when_all_run(tmp_path):
    calls = {"a": "A 12:05, B 12:20", "b": "B 12:20, C 12:22", "c": "C 12:22, Z 12:40"}
    tables = feed_tables(STOPS, calls, transfers=SEATS + "a,b,4\nb,c,4\n")
    tables["trips"] = tables["trips"].replace("daily,b", "weekdays,b")
    tables["calendar"] += "weekdays,1,1,1,1,1,0,0,20250101,20251231\n"
    tables["calendar_dates"] = "service_id,date,exception_type\nweekdays,20250604,2\nweekdays,20250608,1\n"
    travel = travel_on(tmp_path, [(20_000, 0)], None, tables)
    routes = {
        day: travel.route(*at(0, 0), 0, "transit", local(f"2025-06-0{day}T12:00")) for day in (3, 4, 7, 8)
    }
    assert [day for day, route in routes.items() if route.travel_min < 41] == [3, 8]

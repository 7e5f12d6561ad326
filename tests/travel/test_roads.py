import networkx as nx
import numpy as np
import pytest
import shapely

from benchmarks.travel import build, errors_against_osrm_table
from benchmarks.travel_reference import Streets
from carecast.hospitals import Hospital, Hospitals
from carecast.hospitals.sphere import distance_m
from carecast.travel.graph import build_graph
from carecast.travel.profiles import CAR
from carecast.travel.snapping import snap
from tests.travel_samples import NOON, STREET, at, random_town, travel_on, write_map

SW, SE, NE, NW = (0, 0), (1000, 0), (1000, 500), (0, 500)


def block(**south):
    """Ways 1 to 4 go round a block, and 5 and 6 are dead ends off its southern corners."""
    sides = [([SW, SE], south), ([SE, NE], {}), ([NE, NW], {}), ([NW, SW], {})]
    return [
        (points, STREET | tags) for points, tags in [*sides, ([(-200, 0), SW], {}), ([SE, (1200, 0)], {})]
    ]


def km(travel, start, mode="car"):
    return travel.times(*at(*start), mode, NOON).distance_km[0]


def test_times_agree_with_osrm(data, tmp_path):
    errors = errors_against_osrm_table(data, tmp_path)
    assert (np.abs(errors["walk"]) <= 0.10).mean() >= 0.9
    assert (np.abs(errors["car"]) <= 0.25).mean() >= 0.8


@pytest.mark.parametrize(
    ("tags", "car", "walk", "bike"),
    [
        ({}, 1.2, 1.2, 1.2),
        ({"oneway": "-1"}, 2.2, 1.2, 2.2),
        ({"oneway": "-1", "oneway:bicycle": "no"}, 2.2, 1.2, 1.2),
        ({"access": "no"}, 2.2, 2.2, 2.2),
        ({"access": "no", "foot": "yes"}, 2.2, 1.2, 2.2),
        ({"motor_vehicle": "destination"}, 2.2, 1.2, 1.2),
        ({"highway": "motorway"}, 1.2, 2.2, 2.2),
        ({"highway": "construction", "foot": "yes"}, 2.2, 2.2, 2.2),
    ],
)
def test_each_mode_keeps_to_where_it_may_go(tmp_path, tags, car, walk, bike):
    travel = travel_on(tmp_path, [(1100, 0)], block(**tags))
    assert [km(travel, (-100, 0), mode) for mode in ("car", "walk", "bike")] == pytest.approx(
        [car, walk, bike], abs=0.011
    )


def test_a_bollard_stops_cars_alone(tmp_path):
    ways = [([SW, (500, 0), SE], STREET), *block()[1:]]
    travel = travel_on(tmp_path, [(1100, 0)], ways, nodes={(500, 0): {"barrier": "bollard"}})
    assert [km(travel, (-100, 0), mode) for mode in ("car", "walk")] == pytest.approx([2.2, 1.2], abs=0.011)


def test_the_direction_of_setting_off_does_not_cut_through_an_access_street(tmp_path):
    travel = travel_on(tmp_path, [(1100, 0)], block(motor_vehicle="destination")[:4] + block()[5:])
    assert km(travel, (0, 50)) == pytest.approx(2.05, abs=0.011)


def test_an_access_street_leads_to_a_hospital_on_it_at_no_cost_in_time(tmp_path):
    travel = travel_on(tmp_path, [(500, 0)], block(motor_vehicle="destination"))
    assert travel.times(*at(-100, 0), "car", NOON).travel_min[0] == pytest.approx(0.6 / 25 * 60, abs=0.05)


@pytest.mark.parametrize(
    "restriction",
    [("no_straight_on", 5, SW, 1), ("only_left_turn", 5, SW, 4), ("no_straight_on", 5, [1], 6)],
)
def test_turn_restrictions_bind_cars_that_come_that_way(tmp_path, restriction):
    travel = travel_on(tmp_path, [(1100, 0)], block(), restrictions=[restriction])
    assert km(travel, (-100, 0)) == pytest.approx(2.2, abs=0.011)
    assert km(travel, (0, 100)) == pytest.approx(1.2, abs=0.011)
    assert km(travel, (-100, 0), "walk") == pytest.approx(1.2, abs=0.011)


def test_a_hospital_on_the_same_one_way_street(tmp_path):
    travel = travel_on(tmp_path, [(500, 0)], block(oneway="yes"))
    assert [km(travel, (east, 0)) for east in (400, 500, 600)] == pytest.approx([0.1, 0, 2.9], abs=0.011)
    assert travel.route(*at(500, 0), 0, "car", NOON).steps[-1].turn == "arrive"


def test_a_clipped_way_is_not_joined_across_its_gap(tmp_path):
    ways = [([SW, (300, 0), (500, -900), (700, 0), SE], STREET), *block()[1:]]
    travel = travel_on(tmp_path, [(800, 0)], ways, missing=[(500, -900)])
    assert km(travel, (200, 0), "walk") == pytest.approx(2.4, abs=0.011)


def test_a_stray_fragment_is_passed_over_for_the_connected_street(tmp_path):
    travel = travel_on(tmp_path, [(1100, 0)], [*block(), ([(480, 40), (520, 40)], STREET)])
    times = travel.times(*at(500, 40), "car", NOON)
    assert (times.basis[0], times.distance_km[0]) == ("roads", pytest.approx(0.64, abs=0.011))


def test_a_campus_is_entered_by_its_own_drive_and_not_over_its_fence(tmp_path):
    ways = [*block(), ([NW, (500, 70)], {"highway": "service"})]
    outline = shapely.Polygon([at(*corner)[::-1] for corner in [(400, 5), (600, 5), (600, 200), (400, 200)]])
    lat, lon = at(500, 25)
    hospitals = Hospitals([Hospital(id="h", name="H", lat=lat, lon=lon, outline=outline.wkb)])
    travel = build(tmp_path / "city", hospitals, write_map(tmp_path / "map.osm", ways))
    assert km(travel, (0, 0)) > 1.1


def test_a_ferry_takes_its_duration_and_a_wait_and_carries_cars_only_if_it_says_so(tmp_path):
    ways = [([(0, 0), (1000, 0)], STREET), ([(9000, 0), (9900, 0)], STREET)]
    travel = travel_on(
        tmp_path, [(9000, 0)], [*ways, ([(1000, 0), (9000, 0)], {"route": "ferry", "duration": "00:15"})]
    )
    route = travel.route(*at(1000, 0), 0, "walk", NOON)
    assert route.travel_min == pytest.approx(25, abs=0.1)
    assert [note.kind for note in route.notes] == ["ferry"]
    assert travel.times(*at(1000, 0), "car", NOON).basis[0] == "straight_line"


@pytest.mark.parametrize("seed", range(3))
def test_random_towns_against_independent_searches(tmp_path, seed):
    rng = np.random.default_rng(seed)
    travel = travel_on(tmp_path, rng.uniform(0, 750, (18, 2)).tolist(), random_town(rng))
    walking, driving, streets = travel.roads["walk"], travel.roads["car"], travel.street_map
    on_foot = Streets(walking)
    graph, costs = build_graph(streets, CAR)
    turns = nx.DiGraph()
    turns.add_weighted_edges_from(
        zip(costs.link_from, graph.link_to, costs.turn_s + graph.arc_s[graph.link_arc], strict=True)
    )
    for lat, lon in (at(*point) for point in rng.uniform(0, 750, (8, 2))):
        expected = on_foot.seconds(walking.spot(lat, lon), [walking.entrances[row] for row in range(18)])
        assert travel.times(lat, lon, "walk", NOON).travel_min * 60 == pytest.approx(expected, abs=1)

        spot, expected = driving.spot(lat, lon), np.full(18, np.inf)
        for arc, share in zip(spot.arcs, spot.shares, strict=True):
            after = nx.single_source_dijkstra_path_length(turns, arc)
            doors = driving.entrances
            for row, last, end in zip(doors.owner, doors.arcs, doors.shares, strict=True):
                into = [
                    after[before] + link["weight"]
                    for before, link in turns.pred[last].items()
                    if before in after
                ]
                whole = min(into + [0] * bool(arc == last and end >= share), default=np.inf)
                seconds = whole + (1 - share) * graph.arc_s[arc] - (1 - end) * graph.arc_s[last]
                expected[row] = min(expected[row], seconds + spot.gap_s + doors.gap_s[row])
        assert travel.times(lat, lon, "car", NOON).travel_min * 60 == pytest.approx(expected, abs=1)

        for mode in ("car", "walk", "bike"):
            route = travel.route(lat, lon, int(rng.integers(18)), mode, NOON)
            x, y = np.transpose(route.line)
            assert distance_m(y[:-1], x[:-1], y[1:], x[1:]).sum() == pytest.approx(
                route.distance_km * 1000, abs=7
            )


def test_snapping_finds_what_shapely_does(tmp_path):
    rng = np.random.default_rng(5)
    ways = [*random_town(rng), ([(0, 0), (-3000, 2500)], STREET)]
    streets = travel_on(tmp_path, [(0, 0)], ways).street_map
    lines = shapely.MultiLineString([points for points, _ in ways])
    for point in [*rng.uniform(-700, 1400, (200, 2)), *rng.uniform((-3000, 0), (0, 2500), (200, 2))]:
        found, expected = (
            snap(streets, *at(*point), lambda edges, *_: 0 * edges),
            lines.distance(shapely.Point(point)),
        )
        if abs(expected - 500) > 1:
            assert (found and found.gap_m) == (pytest.approx(expected, abs=0.5) if expected < 500 else None)


@pytest.mark.parametrize(
    ("tags", "car_km"),
    [
        ({"barrier": "gate"}, 1.2),
        ({"barrier": "gate", "access": "private"}, 2.2),
        ({"barrier": "lift_gate", "motor_vehicle": "destination"}, 2.2),
        ({"barrier": "bollard", "access": "private"}, 2.2),
        ({"barrier": "bollard", "access": "yes"}, 2.2),
        ({"barrier": "chain", "access": "customers"}, 2.2),
        ({"barrier": "bollard", "motor_vehicle": "yes"}, 1.2),
    ],
)
def test_a_car_goes_round_what_is_not_open_to_it(tmp_path, tags, car_km):
    ways = [([SW, (500, 0), SE], STREET), *block()[1:]]
    travel = travel_on(tmp_path, [(1200, 0)], ways, nodes={(500, 0): tags})
    assert km(travel, (0, 0)) == pytest.approx(car_km, abs=0.02)
    # From the very street of the barrier, too.
    assert km(travel, (400, 0)) == pytest.approx(0.8 if car_km < 2 else 2.6, abs=0.02)


def test_a_hospital_behind_a_private_gate_is_still_reached(tmp_path):
    gate = {(1100, 0): {"barrier": "gate", "access": "private"}}
    travel = travel_on(
        tmp_path, [(2000, 0)], [*block()[:5], ([SE, (1100, 0), (2000, 0)], STREET)], nodes=gate
    )
    assert travel.route(*at(0, 0), 0, "car", NOON).travel_min == pytest.approx(2 / 25 * 60 + 1, abs=0.1)

import numpy as np
import pytest

from benchmarks.travel import hospitals_at
from carecast.errors import InputError
from carecast.travel import MODES, Travel, TravelSettings
from tests.travel_samples import NOON, STREET, at, travel_on


@pytest.fixture(scope="module")
def islands(tmp_path_factory):
    """Two islands with a hospital each, a third with none, and a hospital that is off the map."""
    ways = [([(0, 0), (0, 3000), (2000, 3000), (2000, 0)], STREET)]
    ways += [([(east, 0), (east, 5000)], STREET) for east in (-4000, 8000)]
    return travel_on(tmp_path_factory.mktemp("islands"), [(2000, 0), (-4000, 0), (0, -2100)], ways)


def kinds(answer):
    return [note.kind for note in answer.notes]


@pytest.mark.parametrize("mode", MODES)
def test_without_a_map_everything_is_a_labelled_estimate(mode):
    travel = Travel(hospitals_at([at(1000, 0), at(0, 9000)]))
    times = travel.times(*at(0, 0), mode, NOON)
    assert list(times.basis) == ["straight_line"] * 2
    assert times.distance_km == pytest.approx([1, 9], abs=0.01)
    assert 0 < times.travel_min[0] < times.travel_min[1]
    assert "straight-line" in times.notes[0].text
    assert travel.route(*at(0, 0), 0, mode, NOON).line == []


@pytest.mark.parametrize("mode", ["car", "walk", "bike"])
def test_a_hospital_with_no_route_gains_nothing_by_it(islands, mode):
    times = islands.times(*at(0, 0), mode, NOON)
    assert list(times.basis) == ["roads", "no_route", "straight_line"]
    assert np.isnan(times.travel_min[1])
    assert times.travel_min[2] > times.travel_min[0]
    routes = [islands.route(*at(0, 0), position, mode, NOON) for position in range(3)]
    assert [kinds(route) for route in routes] == [[], ["not_connected"], ["hospital_off_network"]]
    assert [bool(route.line) for route in routes] == [True, False, False]


@pytest.mark.parametrize(("start", "kind"), [((1000, 1000), "off_network"), ((8000, 100), "cut_off")])
def test_a_position_with_no_way_to_a_hospital_gets_no_route(islands, start, kind):
    route = islands.route(*at(*start), 0, "car", NOON)
    assert (route.basis, route.line, route.steps, kinds(route)) == ("straight_line", [], (), [kind])


def test_the_way_to_the_street_takes_time_and_is_told(islands):
    near, far = (islands.route(*at(east, 1000), 0, "walk", NOON) for east in (0, -350))
    assert far.travel_min - near.travel_min == pytest.approx(0.3 / 5 * 60, abs=0.05)
    assert far.notes[0].text == "The first 350 m follow no mapped street."


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize(
    ("lat", "lon", "kind"),
    [
        (11.0, 48.0, "swapped"),
        (0.0, 0.0, "outside_region"),
        (48.7, 11.0, "outside_region"),
        (90.0, 180.0, "outside_region"),
    ],
)
def test_a_position_elsewhere_gets_no_time(islands, mode, lat, lon, kind):
    times = islands.times(lat, lon, mode, NOON)
    assert not times.in_region
    assert np.isnan(times.travel_min).all()
    assert kinds(times) == [kind]
    assert islands.route(lat, lon, 0, mode, NOON).travel_min is None


def test_a_swap_that_is_no_position_at_all_is_recognised():
    assert kinds(Travel(hospitals_at([(39.9, 116.4)])).times(116.41, 39.91, "car", NOON)) == ["swapped"]


@pytest.mark.parametrize(
    ("lat", "lon"), [(123.456, 11.0), (np.nan, 11.0), (48.0, np.inf), (48.123456, 999.0)]
)
def test_an_impossible_position_is_refused_without_being_repeated(islands, lat, lon):
    with pytest.raises(InputError, match="latitude") as refusal:
        islands.times(lat, lon, "car", NOON)
    assert "123" not in str(refusal.value)


def test_the_region_is_wider_where_hospitals_are_far_apart_or_by_setting():
    start, town, province = at(0, -200_000), [at(0, 0), at(0, 5000)], [at(0, 0), at(0, 300_000)]
    assert not Travel(hospitals_at(town)).times(*start, "car", NOON).in_region
    assert Travel(hospitals_at(province)).times(*start, "car", NOON).in_region
    assert (
        Travel(hospitals_at(town), settings=TravelSettings(region_km=250))
        .times(*start, "car", NOON)
        .in_region
    )


def test_a_walk_too_long_for_the_tables_is_an_estimate(tmp_path):
    travel = travel_on(
        tmp_path,
        [(0, 0)],
        [
            ([(0, north) for north in range(0, 120_001, 10_000)], STREET),
            ([(0, 110_000), (50, 110_000)], STREET),
        ],
    )
    assert [travel.times(*at(0, 115_000), mode, NOON).basis[0] for mode in ("car", "walk")] == [
        "roads",
        "straight_line",
    ]


def test_a_map_of_one_town_does_not_shrink_a_province(tmp_path):
    travel = travel_on(tmp_path, [(0, 0), (0, 300_000)], [([(0, 0), (500, 0)], STREET)])
    assert list(travel.times(*at(0, 250_000), "car", NOON).basis) == ["straight_line"] * 2

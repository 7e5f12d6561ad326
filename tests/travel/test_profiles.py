import pytest

from carecast.travel.profiles import CAR, CLOSED, node_delays_s, way_rules
from carecast.travel.speed_limits import speed_limit_kmh


@pytest.mark.parametrize(
    ("text", "kmh"),
    [
        ("50", 50),
        ("30 mph", 48.28),
        ("20mph", 32.19),
        ("FR:urban", 50),
        ("DE:zone30", 30),
        ("GB:zone20", 32.19),
        ("GB:nsl_single", 96.56),
        ("GB:motorway", 112.65),
        ("UK:motorway", 112.65),
        ("FR:rural", 80),
        ("DE:rural", 100),
        ("BE-VLG:rural", 70),
        ("BE-VLG:motorway", 120),
        ("RU:urban", 60),
        ("FR:30", 30),
        ("XX:rural", 90),
        ("50;70", 50),
    ],
)
def test_speed_limits(text, kmh):
    assert speed_limit_kmh(text) == pytest.approx(kmh, abs=0.01)


@pytest.mark.parametrize("text", ["signals", "", "0", "9000", "sign"])
def test_a_limit_with_no_usable_number_leaves_the_class_to_decide(text):
    assert way_rules({"highway": "primary", "maxspeed": text}).speeds_kmh[CAR] == (65, 65)


@pytest.mark.parametrize(
    ("tags", "speeds"),
    [
        ({"maxspeed": "50"}, (40, 40)),
        ({"maxspeed": "50", "maxspeed:backward": "30"}, (40, 24)),
        ({"maxspeed": "100", "surface": "gravel"}, (40, 40)),
        ({"junction": "roundabout"}, (65, 0)),
        ({"oneway": "reversible"}, (0, 0)),
        ({"access": "no", "motorcar": "yes"}, (65, 65)),
        ({"motor_vehicle": "agricultural;destination"}, (65, 65)),
        ({"motor_vehicle:forward": "no"}, (0, 65)),
        ({"maxheight": "6'0\""}, (0, 0)),
        ({"maxheight": "7'6\""}, (65, 65)),
        ({"highway": "footway"}, (0, 0)),
        ({"highway": "footway", "access": "permissive"}, (0, 0)),
        ({"highway": "pedestrian", "motor_vehicle": "yes"}, (10, 10)),
        ({"highway": "track", "access": "yes"}, (10, 10)),
    ],
)
def test_driving_speeds(tags, speeds):
    assert way_rules({"highway": "primary", "foot": "yes"} | tags).speeds_kmh[CAR] == speeds


def test_barriers():
    assert node_delays_s({"barrier": "gate"}) == (60, 0, 0)
    assert node_delays_s({"barrier": "wall"}) == (CLOSED,) * 3
    assert node_delays_s({"barrier": "kerb", "highway": "crossing"}) == (0, 0, 0)
    assert node_delays_s({"barrier": "gate", "access": "no", "foot": "yes"}) == (CLOSED, 0, 0)


@pytest.mark.parametrize(
    ("tags", "delays_s"),
    [
        ({"locked": "yes"}, (CLOSED,) * 3),
        ({"locked": "yes", "access": "permissive"}, (CLOSED,) * 3),
        ({"locked": "yes", "motor_vehicle": "private", "foot": "yes"}, (CLOSED, 0, 0)),
        ({"locked": "no"}, (60, 0, 0)),
        ({"motor_vehicle": "private"}, (60, 0, 0)),
        ({"access": "yes"}, (0, 0, 0)),
        ({"barrier": "sliding_gate"}, (60, 0, 0)),
    ],
)
def test_gates(tags, delays_s):
    assert node_delays_s({"barrier": "gate"} | tags) == delays_s


def test_a_road_of_unknown_class_is_walked_and_cycled():
    assert way_rules({"highway": "road"}).speeds_kmh == ((0, 0), (5, 5), (15, 15))


@pytest.mark.parametrize(
    ("tags", "walk_kmh", "bike_kmh"),
    [
        ({}, 0, 0),
        ({"sidewalk": "both"}, 5, 4),
        ({"sidewalk:left": "separate", "sidewalk:right": "yes"}, 5, 4),
        ({"maxspeed": "30 mph"}, 5, 4),
        ({"maxspeed": "30 mph", "sidewalk": "no"}, 0, 0),
        ({"sidewalk": "both", "foot": "no"}, 0, 0),
        ({"cycleway:left": "lane"}, 0, 15),
    ],
)
def test_trunk_roads(tags, walk_kmh, bike_kmh):
    assert way_rules({"highway": "trunk"} | tags).speeds_kmh[1:] == ((walk_kmh,) * 2, (bike_kmh,) * 2)

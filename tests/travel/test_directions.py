from tests.travel_samples import NOON, STREET, at, travel_on


def told(travel, start, mode="car"):
    return [step.text for step in travel.route(*at(*start), 0, mode, NOON).steps]


def named(name, *points, **tags):
    return list(points), STREET | {"name": name} | tags


def test_turns_street_by_street(tmp_path):
    ways = [
        named("Mill Lane", (0, 0), (200, 0), (400, 0), (600, 0)),
        named("Side Street", (200, 0), (200, -100)),
        named("Hill Road", (400, 0), (400, 1200), (400, 1300)),
        named("Rue d'Été", (400, 1200), (700, 1200)),
    ]
    assert told(travel_on(tmp_path, [(600, 1200)], ways), (100, 0)) == [
        "Head east on Mill Lane (300 m).",
        "Turn left onto Hill Road (1.2 km).",
        "Turn right onto Rue d'Été (200 m).",
        "Arrive at Hospital 0.",
    ]


def test_a_roundabout_counts_the_exits_that_a_car_can_take(tmp_path):
    south, east, north, west = (0, -20), (20, 0), (0, 20), (-20, 0)
    ways = [
        ([south, east, north, west, south], STREET | {"junction": "roundabout"}),
        named("South", (0, -300), south),
        named("East", (300, 0), east, oneway="yes"),
        named("North", north, (0, 300)),
        named("West", west, (-300, 0)),
    ]
    step = travel_on(tmp_path, [(-200, 0)], ways).route(*at(0, -200), 0, "car", NOON).steps[1]
    assert (step.turn, step.exit, step.street) == ("roundabout", 2, "West")


def test_a_fork_says_which_side(tmp_path):
    ways = [named("A1", (0, 0), (0, 500), (0, 1000)), ([(0, 500), (100, 1000)], STREET)]
    assert told(travel_on(tmp_path, [(100, 1000)], ways), (0, 0))[1] == "Keep right (510 m)."


def test_a_sidewalk_takes_its_streets_name(tmp_path):
    ways = [
        named("High Street", (0, 0), (500, 0), sidewalk="separate"),
        ([(0, 8), (500, 8)], {"highway": "footway", "footway": "sidewalk"}),
    ]
    assert (
        told(travel_on(tmp_path, [(400, 0)], ways), (0, 0), "walk")[0] == "Head east on High Street (400 m)."
    )


def test_drawing_and_searching_the_map(tmp_path):
    ways = [
        named("Rue de l'Église", (0, 0), (100, 0), (200, 0)),
        named("长安街", (100, 0), (100, 9000), highway="primary"),
        named("Rue de l'Église", (100, 9000), (300, 9000)),
    ]
    travel = travel_on(tmp_path, [(0, 0)], ways, nodes={(50, 50): {"amenity": "school", "name": "Église"}})
    assert [(place.name, place.kind) for place in travel.find("EGLISE")] == [
        ("Église", "school"),
        *[("Rue de l'Église", "street")] * 2,
    ]
    assert [len(travel.find(query)) for query in ("eglise rue", "安街", ".*", "", "nowhere")] == [
        2,
        1,
        0,
        0,
        0,
    ]
    assert [street.road_class for street in travel.streets(*at(-50, -50), *at(500, 500))] == [
        "primary",
        "street",
        "street",
    ]
    assert [street.name for street in travel.streets(*at(-50, -50), *at(500, 500), down_to="tertiary")] == [
        "长安街"
    ]

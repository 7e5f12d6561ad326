import pytest

from carecast.hospitals import Hospital, Hospitals
from carecast.travel import Travel
from tests.travel_samples import at, travel_on


@pytest.fixture(scope="module")
def quebec():
    return Travel(
        Hospitals(
            [
                Hospital(id="a", name="Hôpital du Sacré-Coeur", lat=45.53, lon=-73.71, region="Montréal"),
                Hospital(id="b", name="Hôtel-Dieu", lat=46.81, lon=-71.21, region="Capitale-Nationale"),
                Hospital(id="c", name="Oldfield Hospital", lat=45.4, lon=-71.9, retired=True),
                Hospital(id="d", name="Hôpital de Rimouski", lat=48.45, lon=-68.53),
            ]
        )
    )


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("trois rivieres", "Trois-Rivières"),
        ("Longueil", "Longueuil"),
        ("Tadoussac", "Tadoussac"),
        ("St-Jérôme", "Saint-Jérôme"),
        ("L’Assomption", "L'Assomption"),
        ("蒙特利尔", "Montréal"),
        ("Quebec City", "Québec"),
        ("capitale", "Capitale-Nationale"),
        ("Sacré-Cœur Montréal", "Hôpital du Sacré-Coeur"),
        ("45.5089° N, 73.5617° W", "45.50890, -73.56170"),
    ],
)
def test_places_are_found_with_no_road_map(quebec, query, name):
    assert quebec.find(query)[0].name == name


@pytest.mark.parametrize(
    ("address", "towns"),
    [
        ("1991, boul. du Carmel, Trois-Rivières (Québec) G8Z 3R9, Canada", ["Trois-Rivières"]),
        ("12 rue Saint-Jérôme, app. 4, Joliette, QC J6E 1A1", ["Joliette"]),
        ("1000 Sherbrooke, Longueuil", ["Longueuil"]),
        ("12 rue Notre-Dame Joliette Québec J6E 1A1", ["Joliette"]),
        ("12 rue Notre-Dame Joliette, QC", ["Joliette"]),
        ("11 côte du Palais, Québec, QC G1R 2J6", ["Québec"]),
        ("11 côte du Palais, app. B, Québec", ["Québec"]),
        ("Joliette QC", ["Joliette"]),
        ("12 rue Sherbrooke", []),
        ("12 rue Principale, Saint-Nullepart, Québec", []),
        ("Saint-Nullepart, Québec", []),
    ],
)
def test_an_address_gives_its_town_and_not_its_streets_or_provinces_namesake(quebec, address, towns):
    assert [place.name for place in quebec.find(address)] == towns


def test_far_towns_and_retired_hospitals_are_not_offered(quebec):
    assert all(place.lon < -60 for place in quebec.find("Laval"))  # France has one too.
    assert quebec.find("Marseille") == quebec.find("Oldfield") == []


def test_an_address_gives_its_street_on_a_road_map(tmp_path):
    ways = [([(0, 0), (200, 0)], {"highway": "residential", "name": "Avenida José Mesa y López"})]
    (place,) = travel_on(tmp_path, [(0, 0)], ways).find("Avda. Mesa y López, 18, 3º, 35006")
    assert (place.lat, place.lon) == pytest.approx(at(0, 0), abs=0.003)

import pytest

from carecast.matching import Matcher, MatchQuality, matches


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("St-Jérôme", "HÔPITAL DE SAINT-JÉRÔME"),
        ("sainte justine", "CHU Ste-Justine"),
        ("Sacré-Cœur", "HÔPITAL DU SACRÉ-COEUR-DE-MONTRÉAL"),
        ("sacre coeur", "Sacré-Cœur"),
        ("l’Enfant-Jésus", "HÔPITAL DE L'ENFANT-JÉSUS"),
        ("lassomption", "L'Assomption"),
        ("St Marys", "St. Mary's Hospital"),
        ("St Mary’s", "Saint Marys"),
        ("Avda. Mesa y López", "Avenida José Mesa y López"),
        ("C/ Mayor de Triana", "Calle Mayor de Triana"),
        ("high st", "High Street"),
        ("lodz", "Szpital w Łodzi"),
        ("strasse", "Hauptstraße"),
        ("安街", "长安街"),
        ("ＧＥＮＥＲＡＬ", "General"),
    ],
)
def test_ways_of_writing_a_name(query, name):
    assert matches(query, ["Riverside Infirmary", name]) == [False, True]


def test_what_does_not_match():
    names = ["Catherine Street", "Forest Hospital"]
    assert matches("Saint Catherine", names) == matches(".*", names) == [False, False]
    assert matches("st", names) == [True, False]
    assert matches(" ", names) == [True, True]


def test_fits_run_from_the_whole_name_to_inside_a_word():
    assert list(Matcher(["Alma", "Rue d'Alma", "Almaville", "Las Palmas"]).fits("alma").values()) == list(
        MatchQuality
    )

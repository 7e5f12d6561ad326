import ast
from datetime import datetime
from pathlib import Path
from string import Formatter

import pytest
from babel.messages.pofile import read_po
from jinja2 import Environment, nodes

import carecast
from carecast.recommend import wording
from carecast.recommend.answers import Remark
from carecast.recommend.services import SPECIALITIES
from carecast.travel import Leg, Step
from carecast.travel import wording as directions
from carecast.web.language import LANGUAGES, choose_language
from carecast.web.patients import words

SOURCE = Path(carecast.__file__).parent
TRANSLATED = [code for code in LANGUAGES if code != "en"]
WEDNESDAY = datetime(2025, 3, 12, 9, 5)


def messages():
    """Each first argument of `say`, `say_counted` and `_`, and the text of each table in the wording modules."""
    found = set()
    for module in (wording, directions, words):
        tables = [each for name, each in vars(module).items() if name.isupper() and isinstance(each, dict)]
        found |= {text for table in tables for text in table.values() if "%s" not in text}
    modules = [
        SOURCE / "web/charts.py",
        *SOURCE.glob("web/patients/*.py"),
        *SOURCE.glob("*/wording.py"),
    ]
    for path in modules:
        for call in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(call, ast.Call) and ast.unparse(call.func).endswith(("say", "say_counted")):
                found |= {first.value for first in call.args[:1] if isinstance(first, ast.Constant)}
    for path in [SOURCE / "web/templates/base.html", *SOURCE.glob("web/templates/patients/*.html")]:
        for call in Environment().parse(path.read_text("utf-8")).find_all(nodes.Call):
            if getattr(call.node, "name", getattr(call.node, "attr", None)) in ("_", "say_counted"):
                found.add(call.args[0].value)
    return found


def placeholders(text):
    return {name for _, name, _, _ in Formatter().parse(text) if name}


def forms(text):
    return [text] if isinstance(text, str) else text


@pytest.mark.parametrize("code", TRANSLATED)
def test_every_message_is_translated_with_the_same_placeholders(code):
    with (SOURCE / "web/locale" / f"{code}.po").open("rb") as file:
        catalogue = {
            forms(each.id)[0]: forms(each.string) for each in read_po(file) if each.id and not each.fuzzy
        }
    assert set(catalogue) == messages()
    wrong = [
        english
        for english, texts in catalogue.items()
        if any(not text or placeholders(text) != placeholders(english) for text in texts)
    ]
    assert wrong == []


def test_every_known_service_has_a_name():
    assert set(words.SERVICES) > SPECIALITIES


@pytest.mark.parametrize(
    ("chosen", "header", "code"),
    [
        (None, "", "en"),
        (None, "fr-CA,fr;q=0.9,en;q=0.8", "fr"),
        (None, "de, en;q=0.4, zh-Hans-CN;q=0.7", "zh"),
        (None, "ZH-cn", "zh"),
        (None, "fr;q=0, de", "en"),
        (None, "frr, *;q=x,,;", "en"),
        ("zh", "fr", "zh"),
        ("xx", "fr", "fr"),
    ],
)
def test_the_choice_of_language(chosen, header, code):
    assert choose_language(chosen, header).code == code


def test_numbers_days_and_plurals_follow_the_language():
    fr, zh = LANGUAGES["fr"], LANGUAGES["zh"]
    closed = Remark("closed_until", {"name": "St. {Anne}", "time": WEDNESDAY})
    assert "St. {Anne}" in wording.sentence(closed, fr) and "mer. 09:05" in wording.sentence(closed, fr)
    assert "周三 09:05" in wording.sentence(closed, zh)
    assert [directions.distance_text(2460, each) for each in (fr, zh)] == ["2,5\xa0km", "2.5 公里"]
    assert wording.duration(125, zh) == "2 小时 5 分钟"
    step = Step("roundabout", "Rue Haute", 120, 0, 0, exit=2)
    assert directions.step_text(step, fr) == "Au rond-point, prenez la sortie 2 sur Rue Haute (120\xa0m)."
    ends = {"depart": WEDNESDAY, "arrive": WEDNESDAY, "origin": "A", "destination": "B"}
    rides = [Leg(kind="ride", distance_m=1, line=[], vehicle="bus", stops=stops, **ends) for stops in (1, 2)]
    assert [directions.leg_action(ride, fr).split("(")[1] for ride in rides] == ["1 arrêt).", "2 arrêts)."]


@pytest.mark.parametrize("code", LANGUAGES)
def test_every_sentence_can_be_said_and_the_english_is_the_command_lines(code):
    values = {"time": WEDNESDAY, "word": "busy", "distance_km": 1.25, "percent": 80, "hours": 7, "rank": 1}
    values |= {
        "name": "A",
        "number": "112",
        "priorities": "4, 5",
        "bounds": (120, None),
        "long_guess": False,
        "takes": ("children", "burns"),
    }
    values |= dict.fromkeys(
        (f"{name}_min" for name in ("travel", "farther", "longer", "seen", "low", "high", "saved")), 9.0
    )
    for kind in wording.SENTENCES:
        remark = Remark(kind, values)
        assert (wording.sentence(remark, LANGUAGES[code]) == wording.sentence(remark)) == (code == "en")


def test_a_trip_reads_the_same_in_a_ranking_and_in_its_route():
    trips_min = [hundredths / 100 for hundredths in range(1000)]
    assert [wording.duration(each) for each in trips_min] == [
        wording.duration(round(each, 1)) for each in trips_min
    ]

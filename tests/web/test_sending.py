"""The API's page is enough to send data from, and an upload that will not show says why."""

import html
import re
from datetime import timedelta

import numpy as np
import pytest

from tests.web.sites import NOON, client, workspace


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    made = workspace(tmp_path_factory.mktemp("w"), a=np.random.default_rng(0).integers(30, 40, 200))
    with client(made, headers={"Authorization": f"Bearer {made.keys.add('feed', 'upload')}"}) as opened:
        yield opened


def test_each_example_on_the_page_is_stored_as_it_stands(site):
    page = html.unescape(site.get("/docs").text)
    examples = re.findall(r"curl '(.*?)'.*?<<'END'\n(.*?\n)END", page, re.DOTALL)
    assert len(examples) == 5 and "carecast keys add NAME --role upload" in page
    for url, body in examples:
        answer = site.post(url, content=body).json()
        assert (answer.get("added"), answer.get("skipped")) == (1, {}), answer
    described = site.get("/openapi.json").json()["paths"]["/api/v1/visits"]["post"]["requestBody"][
        "description"
    ]
    assert "`started_at`" in described and "ADT^A04" in described


def why(site, path, *rows):
    answer = site.post(f"/api/v1/{path}", content="".join(f"{row}\n" for row in rows)).raise_for_status()
    return " ".join(note for note in answer.json()["notes"] if "will not show" in note)


def ago(minutes):
    return (NOON - timedelta(minutes=minutes)).isoformat()


def test_a_reading_that_will_not_show_says_why(site):
    for metric, hospital, minutes, value, words in [
        (
            "present",
            "way/7",
            300,
            20,
            "present will not show at way/7: the newest reading is over 3 hours old",
        ),
        ("present", "way/7", 10, 21, None),
        ("present", "way/7", 70, 22, "a later reading is stored"),
        ("present", "way/7", -30, 23, "later than the site's clock"),
        ("arrivals", "way/7", 60, 5, "do not use this metric"),
        ("present", "a", 0, 900, "held back"),
    ]:
        said = why(
            site, f"series?metric={metric}", "hospital_id,time,value", f"{hospital},{ago(minutes)},{value}"
        )
        assert words in said if words else not said


def test_visits_that_give_no_wait_say_why(site):
    def send(*minutes):
        rows = (f"V{each},{ago(each + 20)},{ago(each)}" for each in minutes)
        return why(site, "visits?hospital_id=way/7", "visit_id,arrived_at,started_at", *rows)

    assert "over 24 hours old" in send(3000)
    assert "it takes 10 visits" in send(200)
    assert send(*range(1, 180, 10)) == ""

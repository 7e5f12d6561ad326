"""Each kind of unsafe advice, asked for by command, through the API, and on the pages in every language."""

import json
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import numpy as np
import polars as pl
import pytest

from benchmarks.workspaces import new_workspace
from carecast.hospitals import Hospital, Hospitals
from carecast.recommend.wording import SENTENCES
from carecast.settings import Region
from carecast.web.language import LANGUAGES
from tests.web.sites import client
from tests.web.test_patient_pages import text

NIGHT = datetime(2025, 3, 5, 23, 50, tzinfo=UTC)
EVENING = NIGHT.replace(hour=19, minute=10)
# Each town is a degree of longitude from the next, and its hospitals lie so many kilometres north of it.
TOWNS = {
    "city": [
        ("Kids", 0.1, {"services": ("children",)}),
        ("Central", 2, {}),
        ("Hearts", 3, {"services": ("cardiology",)}),
    ],
    "coast": [("Regional", 0.5, {"address": "150 Shore Road"})],
    "village": [("Daytime", 3, {}), ("County", 14, {})],
    "suburb": [("Surgery", 0.3, {"emergency": False}), ("University", 9, {})],
    "shore": [("Crowded", 30, {}), ("Across", -33, {})],
    "market": [("Walk-in", 0.2, {"emergency": False, "opening_hours": "08:00-20:00"}), ("General", 6, {})],
    "harbour": [("Bound", 1, {}), ("Band", 1.1, {}), ("Exact", 1.2, {})],
    "valley": [
        ("Nights off", 0.1, {"opening_hours": "Mo-Su 08:00-20:00; Mo-Su 20:00-24:00 off"}),
        ("Untagged", 7, {"emergency": None}),
        ("Distant", 9, {}),
    ],
}


def longitude(town):
    return 7 + list(TOWNS).index(town)


@pytest.fixture(scope="module")
def region(tmp_path_factory):
    hospitals = [
        Hospital(id=name, name=name, lat=45 + km / 111.2, lon=longitude(town), **{"emergency": True, **more})
        for town, listed in TOWNS.items()
        for name, km, more in listed
    ]
    settings = [Region(timezone="UTC", emergency_number="112")]
    made = new_workspace(tmp_path_factory.mktemp("region"), Hospitals(hospitals), settings)
    times = pl.datetime_range(NIGHT.replace(minute=0) - timedelta(days=21), NIGHT, "1h", eager=True)
    hour, rng = times.dt.hour().to_numpy(), np.random.default_rng(0)

    def add(metric, **series):
        rows = [
            pl.DataFrame({"hospital_id": id_, "time": times, "value": v * 1.0}) for id_, v in series.items()
        ]
        made.ingest("series", pl.concat(rows), now=NIGHT, metric=metric, warn=False)

    counts = {h.id: rng.poisson(np.where(np.isin(hour, (4, 5, 10, 11)), 25, 70)) for h in hospitals}
    counts["Daytime"] *= np.isin(hour, range(8, 18))
    counts["Crowded"][-3:], counts["Across"][-3:] = (150, 160, 170), (14, 13, 12)
    add("present", **counts)
    add("wait_min", **{"Walk-in": rng.poisson(80, len(hour)), "General": rng.poisson(200, len(hour))})
    posted = {
        "hospital_id": ["Bound", "Band", "Exact"],
        "value": ["over 2 hours", "60-90 min", "2 hr 10 min"],
    }
    made.ingest(
        "series", pl.DataFrame({**posted, "time": times[-1]}), now=NIGHT, metric="wait_min", warn=False
    )
    return made


class Advice(NamedTuple):
    names: list[str]
    entries: list[dict]
    cards: list[str]
    everything: str
    say: object


@pytest.fixture(scope="module")
def sites(region):
    return {now: client(region, now) for now in (NIGHT, EVENING)}


@pytest.fixture(params=["command", "api", *LANGUAGES])
def advice(request, cli, region, sites):
    def ask(town, need="general", now=NIGHT):
        way, lon = request.param, longitude(town)
        if way == "command":
            done = cli(
                "recommend",
                "-w",
                region.folder,
                "--from",
                f"45,{lon}",
                "--need",
                need,
                "--now",
                now.isoformat(),
                "--json",
            )
            entries, guidance = json.loads(done.stdout), done.stderr
        elif way == "api":
            body = (
                sites[now].post("/api/v1/recommendations", json={"lat": 45, "lon": lon, "need": need}).json()
            )
            entries, guidance = body["hospitals"], " ".join([body["guidance"], *body["notes"]])
        else:
            page = sites[now].post(f"/results?lang={way}", data={"at": f"45,{lon}", "need": need})
            cards = [
                " ".join(re.sub("<.*?>", " ", card).split())
                for card in re.findall('(?s)<li class="card">(.*?)</li>', page.text)
            ]
            names = [
                name.strip()
                for name in re.findall(r'(?s)class="rank">\d+</span>\s*(?:<a .*?>)?(.*?)<', page.text)
            ]
            return Advice(
                names, [], cards, text(page), lambda *a, **k: " ".join(LANGUAGES[way].say(*a, **k).split())
            )
        cards = [entry["reason"] for entry in entries]
        return Advice(
            [e["name"] for e in entries], entries, cards, " ".join([guidance, *cards]), LANGUAGES["en"].say
        )

    return ask


def says(found, kind, where=None):
    """Whether all the fixed words of a sentence are there, in the language asked for."""

    class Blank:
        def __format__(self, _):
            return "§"

    blanks = {name: Blank() for name in re.findall(r"{(\w+)", SENTENCES[kind])}
    pattern = ".*?".join(map(re.escape, found.say(SENTENCES[kind], **blanks).split("§")))
    return re.search(pattern, found.everything if where is None else where) is not None


def advises_delay(found, card):
    return any(says(found, f"quietest_{kind}", card) for kind in ("at", "wait", "crowd"))


def test_a_child_beside_a_general_department_is_not_sent_to_a_far_specialist(advice):
    assert advice("coast", "children").names[0] == "Regional"
    assert advice("city", "children").names[:2] == ["Kids", "Central"]


def test_only_a_clinic_is_given_a_later_time_and_by_day(advice):
    heart = advice("city", "cardiology")
    assert not advises_delay(heart, None) and not any(entry["quietest_at"] for entry in heart.entries)
    found = advice("suburb", now=EVENING)
    later = {
        name: card for name, card in zip(found.names, found.cards, strict=True) if advises_delay(found, card)
    }
    assert list(later) == ["Surgery"] and re.search(r"(09|10|11):\d\d", later["Surgery"])


def test_the_danger_signs_and_a_nearer_specialist_department_are_named(advice):
    found = advice("city", "emergency")
    assert found.names[0] == "Central" and says(found, "danger_signs") and says(found, "nearer_specialist")
    assert re.search(f"Kids.*{found.say('children')}", found.everything)


@pytest.mark.parametrize("need", ["general", "emergency"])
def test_a_department_that_is_empty_every_night_may_be_closed(advice, need):
    found = advice("village", need)
    card = found.cards[found.names.index("Daytime")]
    assert (
        found.names[0] == "County" and says(found, "maybe_shut", card) and says(found, "nearer_may_be_closed")
    )
    assert found.say("Quiet") not in card and "%" not in card


def test_a_patient_who_would_not_be_seen_before_closing_is_not_sent(advice):
    found = advice("market", now=EVENING)
    assert found.names[0] == "General" and "Walk-in" not in found.names and says(found, "too_late")


def test_a_wait_posted_as_a_bound_is_never_shown_as_a_figure(advice):
    found = advice("harbour")
    assert found.names[:3] == ["Band", "Exact", "Bound"]
    two_hours = found.say("{hours} h", hours=2)
    assert found.say("over {time}", time=two_hours) in found.cards[2] and found.cards[2].count(two_hours) == 1
    assert re.search("60.{1,5}90", found.cards[0]) and "75" not in found.cards[0]
    assert [(e["wait_min"], e["wait_low_min"], e["wait_high_min"]) for e in found.entries[2:3]] in (
        [],
        [(None, 120, None)],
    )


def test_a_bound_stays_one_on_the_hospital_s_own_pages(sites):
    for path in ("/hospitals", "/hospitals/Bound"):
        assert re.findall(r"(\w+) 2 h\b(?! \d)", text(sites[NIGHT].get(f"{path}?lang=en"))) == ["over"]
    (wait,) = sites[NIGHT].get("/api/v1/waits?hospital_id=Bound").json()["hospitals"]
    assert (wait["wait_min"], wait["wait_low_min"], wait["hours"]) == (None, 120, [])


def test_a_closed_or_untagged_department_is_still_named(advice):
    found = advice("valley", "emergency")
    assert (
        "Nights off" in found.everything
        and says(found, "nearer_unconfirmed")
        and "Untagged" not in found.names
    )


def test_unknown_hours_are_said_and_rank_below_a_department_at_night(advice):
    found = advice("suburb")
    assert found.names[0] == "University"
    assert advice("suburb", now=EVENING).names[0] == "Surgery"
    card = (evening := advice("suburb", now=EVENING)).cards[0]
    assert says(evening, "hours_unknown", card)


def test_a_long_straight_line_is_called_one_and_gains_nothing_by_being_quiet(advice):
    found = advice("shore")
    assert found.names[:2] == ["Crowded", "Across"] and says(found, "long_guess", found.cards[1])
    assert "33" in found.cards[1] and set(re.findall(r"(\d+) (?:min|分钟)", found.cards[1])) <= {
        "50"
    }  # Its age.


@pytest.mark.parametrize("code", LANGUAGES)
def test_the_pages_name_the_signs_keep_the_need_and_open_a_map_app(sites, code):
    site, say = sites[NIGHT], LANGUAGES[code].say
    trip = {"at": "45.00123,8.00456", "need": "children"}
    for page in (site.get(f"/?lang={code}"), site.post(f"/results?lang={code}", data=trip)):
        signs = re.search(r'(?s)<form [^>]*signs">(.*?)</form>', page.text)[1]
        assert re.search("chest pain|poitrine|胸痛", signs) and 'name="need" value="emergency"' in signs
        assert f">{say('Emergency: where to go')}</button>" in signs
    assert 'href="/hospitals/Regional?need=children"' in page.text
    search = site.post(f"/results?lang={code}", data={"q": "regional"}).text
    assert re.search(r'(?s)<select id="need"((?!</form>).)*name="at" value="[^"]*Regional', search)
    route = site.post(f"/hospitals/Regional?lang={code}", data=trip)
    assert "150 Shore Road" in text(route) and "<canvas" not in route.text
    assert re.findall('href="(geo:.*?)"', route.text) == [
        "geo:45.004496,8.000000?q=45.004496,8.000000(Regional)"
    ]


def test_a_hospital_that_may_be_closed_is_not_quiet_anywhere(sites):
    (now,) = sites[NIGHT].get("/api/v1/crowding?hospital_id=Daytime").json()["hospitals"]
    assert [now[name] for name in ("may_be_closed", "open", "crowding_word", "quietest_at")] == [
        True,
        None,
        None,
        None,
    ]
    assert "Daytime May be closed" in text(sites[NIGHT].get("/hospitals?lang=en"))
    assert not re.search(r"Quiet\b|Best time", text(sites[NIGHT].get("/hospitals/Daytime?lang=en")))


def test_the_filter_reads_names_as_the_search_does(tmp_path):
    names = ("HÔPITAL DE SAINT-JÉRÔME", "HÔPITAL DU SACRÉ-COEUR", "L'HÔTEL-DIEU")
    hospitals = Hospitals(Hospital(id=str(n), name=name, lat=45, lon=7) for n, name in enumerate(names))
    site = client(new_workspace(tmp_path, hospitals, [Region(timezone="UTC")]))
    found = [site.post("/hospitals", data={"q": q}).json() for q in ("St-Jérôme", "Sacré-Cœur", "l’hôtel")]
    assert found == [[f"/hospitals/{n}"] for n in range(3)]

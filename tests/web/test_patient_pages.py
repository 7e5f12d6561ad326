import html
import logging
import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
import shapely

from benchmarks.workspaces import new_workspace
from carecast.hospitals import Hospital, Hospitals
from carecast.recommend.answers import Request
from carecast.recommend.wording import duration
from carecast.settings import Region
from carecast.web import live
from carecast.web.patients import maps, results
from carecast.web.settings import WebSettings
from tests.web.conftest import NOW
from tests.web.sites import HERE, HOURS, NOON, add, client, workspace

AT = {"at": "{lat},{lon}".format(**HERE)}


def text(response):
    """What a patient can read in the page's main part."""
    main = re.search(r"<main.*</main>", response.text, re.DOTALL)[0]
    main = re.sub(r"<details class=\"map\".*?</details>", "", main, flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", main)).split())


def site_of(folder, *hospitals):
    listed = Hospitals(
        Hospital(**{"id": each["name"], "lat": 45.01, "lon": 7.0, **each}) for each in hospitals
    )
    return new_workspace(folder, listed, [Region(timezone="Europe/Rome")])


@pytest.fixture(scope="module")
def town(city):
    return client(city, NOW)


def test_the_list_shows_the_ranking_in_its_order(town):
    page = town.post("/results", data={"at": "47.008,2.612", "mode": "bike"})
    entries = town.app.state.live.recommend(Request(lat=47.008, lon=2.612, mode="bike")).hospitals
    cards = text(page).split("Show on a map")[-1]
    expected = [f"{e.rank} {e.name} Seen in about {duration(e.seen_min)}" for e in entries if e.seen_min]
    places = [cards.index(line) for line in expected]
    assert len(places) >= 3 and places == sorted(places)
    assert page.text.index("tel:112") < page.text.index("Nearest emergency") < page.text.index("<h1")


def test_lists_that_share_a_frame_each_have_only_their_own_start(town):
    starts = {"47.008,2.612": "<b>Mill & Co", "47.013,2.588": "Quay {0}"}
    pages = {at: town.post("/results", data={"at": f"{at}|{name}"}).text for at, name in starts.items()}
    for at, page in pages.items():
        assert {each for each in starts if each.partition(",")[2] in page} == {at}
        assert f"From {html.escape(starts[at])}" in page and f'value="{at}|{html.escape(starts[at])}"' in page
        assert not re.search(r"\d{19}", page)


def test_every_page_says_whom_to_call_and_that_it_is_simulated(town):
    trip = {"at": "47.008,2.612"}
    pages = [
        town.get(path) for path in ("/", "/hospitals", "/hospitals/sim-1", "/hospitals/none", "/nowhere")
    ]
    pages += [town.post("/results", data=data) for data in (trip, {"q": "elm"}, {}, {"mode": "boat"})]
    pages.append(town.post("/hospitals/sim-1", data=trip))
    assert [page.status_code for page in pages] == [200, 200, 200, 404, 404, 200, 200, 200, 400, 200]
    assert all('href="tel:112"' in page.text and "These figures are simulated" in page.text for page in pages)


def test_transit_is_offered_only_with_a_timetable(town, tmp_path):
    offered = ['value="transit"' in site.get("/").text for site in (town, client(workspace(tmp_path)))]
    assert offered == [True, False]


def test_an_emergency_shows_no_wait_or_crowding(town):
    for path in ("/results", "/hospitals/sim-1"):
        page = town.post(path, data={"at": "47.008,2.612", "need": "emergency"})
        assert "Call 112 now" in page.text
        assert not re.search(r"(?i)\bwait\b|seen in|crowd|quiet|busy|moderate", text(page))


def test_a_hospital_s_page_gives_the_wait_that_it_was_ranked_by(tmp_path, monkeypatch):
    made = site_of(tmp_path, {"name": "Both", "services": ("general", "children")})
    waits = pl.DataFrame({"service": [None, "children"], "wait_min": [12.0, 50.0]}).join(
        pl.DataFrame({"time": [NOON, NOON + timedelta(minutes=30)]}), how="cross"
    )
    waits = waits.with_columns(
        hospital_id=pl.lit("Both"),
        wait_min_q10="wait_min",
        wait_min_q90="wait_min",
        as_of=NOON,
        added_min=1.0,
        priorities=pl.lit(None, pl.String),
        trusted_until=NOON + timedelta(hours=3),
    )
    monkeypatch.setattr("carecast.workspace.public_clock.calibrated_waits", lambda *_: waits)
    site, trip = client(made), {**AT, "need": "children"}
    listed = site.post("/results", data=trip)
    assert "Then a wait of 50 min" in text(listed)
    link = re.search(r'<a href="(/hospitals/Both.*?)"', listed.text)[1]
    for page in (site.get(link), site.post("/hospitals/Both", data=trip)):
        assert "Wait: Care for a child 50 min" in text(page)
    assert "Wait: all services 12 min" in text(site.get("/hospitals/Both"))


def test_a_count_has_its_own_age_beside_a_newer_wait(town):
    assert re.search(r"Patients there \w+ Updated 20 min ago", text(town.get("/hospitals/sim-1")))


def test_the_data_s_credit_is_shown_as_text(tmp_path):
    site = client(workspace(tmp_path, WebSettings(credit="Data: <Ministry>")))
    assert "Data: &lt;Ministry&gt;" in site.get("/").text


def test_simulated_streets_are_not_credited_to_openstreetmap(town):
    assert "OpenStreetMap" not in town.get("/").text and "Simulated streets" in town.get("/").text


def test_the_pages_of_every_hospital_follow_new_data(tmp_path):
    site = client(made := workspace(tmp_path, a=[0]))
    paths = ("/", "/hospitals", "/map/hospitals")
    assert not any(
        'very_busy"><i>' in site.get(path).text or ':"very_busy"' in site.get(path).text for path in paths
    )
    add(made, "a", [40])
    site.app.state.live.refresh()
    assert all(
        'very_busy"><i>' in site.get(path).text or ':"very_busy"' in site.get(path).text for path in paths
    )


def test_a_small_count_is_never_a_number(tmp_path):
    pages = []
    for seed in (1, 2):
        small = np.random.default_rng(seed).integers(1, 11, HOURS)
        made = workspace(tmp_path / str(seed), a=small, b=np.where(np.arange(HOURS) % 24 < 9, small, 30))
        made.update(NOON)
        site = client(made)
        pages.append([site.post(path, data=AT).text for path in ("/results", "/hospitals/a")])
    assert pages[0] == pages[1]
    assert "Patients there few" in text(page := site.get("/hospitals/a")) and "% of its" not in text(page)
    assert "25% of its" not in text(site.post("/results", data=AT))
    cells = " ".join(re.findall(r"<td>(.*?)</td>", site.get("/hospitals/way%2F7").text))
    assert {"few", "30"} <= set(cells.split())
    assert not {int(number) for number in re.findall(r"\d+", cells)} & set(range(1, 11))


def test_stale_or_missing_data_is_never_quiet_or_zero(tmp_path):
    made = workspace(tmp_path, a=[0, 2, 1, 0, 1, 0])
    assert "Quiet" in text(client(made).get("/hospitals"))
    site = client(made, NOON + timedelta(hours=5))
    for page in (site.get("/"), site.get("/hospitals"), site.post("/results", data=AT)):
        assert text(page).count("No recent data") == 2 and not re.search(r"Quiet|\b0 min|\b0%", text(page))
    assert "the last reading was on 2025-03-05 at 13:00" in text(site.get("/hospitals/a"))
    assert "no recent data on its crowding" in text(site.get("/hospitals/way%2F7"))


def test_a_closed_hospital_is_not_quiet_and_a_retired_one_is_gone(tmp_path):
    shut = {"name": "Nights", "opening_hours": "20:00-23:00", "capacity": 50}
    made = site_of(tmp_path, shut, {"name": "Former", "retired": True, "services": ("dentistry",)})
    add(made, "Nights", [0, 12, 0])
    site = client(made)
    assert "Nights Closed" in text(site.get("/")) and "closed now" in text(site.get("/hospitals/Nights"))
    assert "would be closed when you arrive" in text(site.post("/results", data=AT))
    everything = (
        site.get("/").text + site.get("/map/hospitals").text + text(site.post("/results", data={"q": "form"}))
    )
    assert "Former" not in everything and "Dental" not in everything
    assert site.get("/hospitals/Former").status_code == 404
    late = client(made, NOON + timedelta(hours=9, minutes=50))
    trips = [text(late.post("/hospitals/Nights", data={**AT, "mode": mode})) for mode in ("car", "walk")]
    assert ["will be closed when you arrive" in trip for trip in trips] == [False, True]


@pytest.mark.parametrize(
    ("query", "found"),
    [
        ("hotel dieu", ["Hôtel-Dieu"]),
        ("estrie", ["Estrie", "Hôtel-Dieu"]),
        ("12 king street", ["General"]),
        ("(.*", []),
        ("nothing", []),
    ],
)
def test_without_roads_hospitals_and_regions_are_the_landmarks(tmp_path, query, found):
    hospitals = {"name": "Hôtel-Dieu", "region": "Estrie"}, {"name": "General", "address": "580 King Street"}
    page = client(site_of(tmp_path, *hospitals)).post("/results", data={"q": query})
    assert re.findall(r'name="at" value="45.010000,7.000000\|(.*?)"', page.text) == found
    assert ("Nothing was found" in page.text) == (not found)


@pytest.mark.parametrize("path", ["/results", "/hospitals/a"])
@pytest.mark.parametrize(
    ("data", "says"),
    [
        ({"q": " 45.004321, 7.008765 "}, "From your position"),
        ({"at": "45.004321,7.008765|Elm | Oak"}, "From Elm | Oak"),
        ({"at": "7.008765,45.004321"}, "swapped"),
        ({"at": "-33.004321,151.008765"}, "outside the region"),
        ({"at": "945.004321,999"}, "cannot be used"),
        ({"at": "nan,nan"}, "Say where you are"),
        ({"at": "45.004321,7.008765", "mode": "boat"}, "could not be understood"),
    ],
)
def test_a_position_is_in_no_link_header_or_log(tmp_path, caplog, path, data, says):
    caplog.set_level(logging.DEBUG)
    page = client(workspace(tmp_path)).post(f"{path}?lang=en", data=data)
    assert says in text(page)
    addresses = re.findall(r'(?:href|action|src)="(.*?)"', page.text)
    assert "004321" not in f"{addresses} {page.headers} {caplog.text}"
    forms = re.findall(r"<form(.*?)</form>", page.text, re.DOTALL)
    assert all(form.startswith(' method="post"') for form in forms if "004321" in form or 'name="q"' in form)


def test_the_language_follows_the_browser_until_one_is_chosen(tmp_path):
    site = client(workspace(tmp_path), headers={"Accept-Language": "fr-CA,en;q=0.5"})
    assert "Trouver un hôpital" in site.get("/").text and not site.cookies
    site.get("/?lang=zh")
    page = site.get("/nowhere")
    assert '<html lang="zh-Hans">' in page.text and "请拨打 112" in page.text


def test_a_square_holds_the_streets_that_cross_it(town):
    zoom, x, y = 14, 8310, 5762
    squares = town.post("/map/streets", json={"zoom": zoom, "x": x, "y": y}).json()

    def position(across, down):
        turn = np.pi * (1 - 2 * (y + down / maps._GRID) / 2**zoom)
        return (x + across / maps._GRID) / 2**zoom * 360 - 180, np.degrees(2 * np.arctan(np.exp(turn))) - 90

    drawn = shapely.MultiLineString(
        [np.column_stack(position(*np.reshape(xy, (-1, 2)).T)) for _, _, xy in squares if len(xy) > 2]
    )
    box = shapely.box(*position(0, maps._GRID), *position(maps._GRID, 0))
    every = town.app.state.live.published.snapshot.travel.streets(-90, -180, 90, 180)
    crossing = [line for street in every if (line := shapely.LineString(street.line)).intersects(box)]
    assert len(every) > len(squares) >= len(crossing) > 20
    assert drawn.buffer(1e-5).contains(shapely.MultiLineString(crossing))
    assert town.post("/map/streets", json={"zoom": 15, "x": x, "y": y}).status_code == 400
    assert town.post("/map/streets", json={"zoom": 0, "x": x, "y": y}).json() == []


def test_a_need_is_remembered_under_its_one_spelling_and_never_as_it_was_typed(tmp_path):
    site = client(workspace(tmp_path / "w"))
    results._piece.cache_clear()
    sizes = set()
    for need in ("children", "Children", "children" + " " * 300):
        assert 'href="/hospitals/a?need=children"' in site.post("/results", data=AT | {"need": need}).text
        sizes.add(results._piece.cache_info().currsize)
    assert len(sizes) == 1


@pytest.mark.parametrize("change", ["count", "retired"])
def test_a_list_is_of_one_snapshot_even_if_the_next_is_loaded_meanwhile(tmp_path, monkeypatch, change):
    made = workspace(tmp_path / "w", a=[12, 14, 11, 9])
    site, ranked = client(made), live.rank
    before = site.post("/results", data=AT).text

    def then_reloaded(*given):
        if change == "count":
            made.undo()
            add(made, "a", [12, 14, 11, 13])
        else:
            made.registry.set_retired(["a"], True)
        site.app.state.live.refresh()
        return ranked(*given)

    monkeypatch.setattr(live, "rank", then_reloaded)
    assert site.post("/results", data=AT).text == before


def test_a_server_outlives_a_restore_that_takes_away_a_hospital_with_opened_routes(tmp_path, monkeypatch):
    made = workspace(tmp_path / "w", a=[12, 14, 11, 13])
    made.backup(tmp_path / "backup.zip")
    made.registry.add({"id": "new", "name": "New", "lat": "45.02", "lon": "7"})
    monkeypatch.setattr(live.Live, "_clock", lambda _: NOON)
    site = client(made, None)
    assert site.post("/hospitals/new", data=AT).status_code == 200
    made.restore(tmp_path / "backup.zip", made.folder, replace=True)
    site.app.state.live.keep_up()
    assert "Hospital a" in text(site.post("/results", data=AT)) and not site.app.state.live.failing

import csv
import io
import re
from datetime import datetime, timedelta
from urllib.parse import quote

import polars as pl
import pytest
from fastapi.testclient import TestClient

from carecast.products.forecasts import Forecasting
from carecast.products.scores import WAITS, daily_scores, mean_scores
from carecast.products.surges import Surges, watch
from carecast.products.waits.issued import scored_waits
from carecast.web.app import create_app
from carecast.web.ops import overview
from carecast.web.server import serving
from carecast.workspace import SETTINGS_FILE, Workspace
from tests.forecasting.made_up import counts, rates
from tests.products.watched import HOUR, store, workspace_of
from tests.web.browser import SIZES, check, chromium, visit
from tests.web.conftest import NOW

SCRIPT = "<script>alert(1)</script>"
ODD_ID = '=way/1 "é"?'
MARK = NOW.replace(minute=0)
VALUES = counts(rates(10))[: 9 * 24 + 15]


@pytest.fixture(scope="module")
def province(tmp_path_factory):
    """North has one hospital over its threshold, one small one, one that counts only waiting, and a silent one."""
    details = {
        ODD_ID: {"name": SCRIPT, "region": "North"},
        "small": {"name": "Hôtel-Dieu", "region": "North"},
        "queue": {"region": "North"},
        "silent": {"region": "North"},
        "nothing": {"region": SCRIPT},
    }
    settings = Surges(thresholds={"present": {ODD_ID: 15, "mistyped": 9}}), Forecasting(model="weekly-mean")
    folder = tmp_path_factory.mktemp("province")
    workspace = workspace_of(folder, details, *settings, timezone="Europe/Paris", **details)
    store(workspace, ODD_ID, [*VALUES[:-1], 41], MARK)
    store(workspace, "small", [*VALUES[:-1], 3], MARK)
    store(workspace, "queue", [*VALUES[:-1], 7], MARK, "waiting")
    store(workspace, "silent", VALUES[:-9], MARK - 9 * HOUR)
    for hours in (25, 0):
        workspace.update(NOW - hours * HOUR)
    return workspace, workspace.keys.add("desk", "view")


def console(workspace, key=None, now=NOW):
    key = key or workspace.keys.add("desk", "view")
    return TestClient(create_app(workspace, now), headers={"Authorization": f"Bearer {key}"})


def listed(answer):
    return re.findall(r'<th scope="row"><a href="/ops/hospitals/(.+?)">', answer.text)


def test_a_region_adds_only_like_counts_of_hospitals_that_report(province):
    with province[0].store.read() as session:
        seen = watch(session, NOW)
    north, empty = overview.roll_up(seen.hospitals, seen.hours, "region")
    assert (north["hospitals"], north["reporting"], north["warnings"]) == (4, 3, 1)
    sums = [(each["metric"], each["value"], each["reporting"]) for each in north["sums"]]
    assert sums == [("present", 44, 2), ("waiting", 7, 1)] and empty["sums"] == []
    own = [seen.hours.filter(hospital_id=id_)["mean"] for id_ in (ODD_ID, "small")]
    assert north["sums"][0]["peak"] == pytest.approx((own[0] + own[1]).max())


def test_the_list_puts_warnings_first_and_filters_and_pages(province, monkeypatch):
    client = console(*province)
    everyone = listed(client.get("/ops"))
    assert everyone == [quote(ODD_ID, safe=""), "queue", "small", "nothing", "silent"]
    assert listed(client.get("/ops?q=DIEU+hotel")) == ["small"] and listed(client.get("/ops?q=(.*")) == []
    assert listed(client.get("/ops?q=l’Hôtel-Dieu")) == ["small"]
    assert listed(client.get("/ops?region=North&show=silent")) == ["silent"]
    assert "No hospital matches" in client.get("/ops?region=Nowhere").text
    monkeypatch.setattr(overview, "PAGE_ROWS", 2)
    assert [id_ for page in (-1, 2, 99) for id_ in listed(client.get(f"/ops?page={page}"))] == everyone


def test_a_download_keeps_text_as_text(province):
    answer = console(*province).get("/ops/downloads/readings.csv", params={"hospital": ODD_ID, "days": 7})
    assert answer.headers["Content-Disposition"] == 'attachment; filename="_way_1_-readings.csv"'
    rows = list(csv.DictReader(io.StringIO(answer.text)))
    assert {row["hospital_id"] for row in rows} == {f"'{ODD_ID}"}
    assert [float(row["value"]) for row in rows] == [*VALUES[-168:-1], 41]
    assert rows[-1]["time"] == "2025-03-12T14:00:00+01:00"


def test_with_no_recent_data_nothing_reads_as_zero_or_calm(province):
    page = console(*province, NOW + timedelta(days=1)).get("/ops").text
    assert "No hospital is reporting" in page and "Unlikely" not in page
    assert re.findall(r'class="figure">(.*?)<', page) == ["–", "–", "–", "5"]


def test_new_data_shows_at_once_and_a_mistake_in_the_settings_is_explained(tmp_path):
    workspace = workspace_of(tmp_path, ["a"])
    client = console(workspace)
    assert "no readings" in client.get("/ops").text
    assert all(client.get(f"/ops/{page}").status_code == 200 for page in ("hospitals/a", "scores", "feeds"))
    store(workspace, "a", [4321], MARK)
    assert all("4,321" in client.get(page).text for page in ("/ops", "/ops/hospitals/a?days=99999"))
    with (tmp_path / SETTINGS_FILE).open("a") as file:
        file.write("[surges]\nhours = 99\n")
    assert (
        "hours must be at most 24"
        in console(Workspace(tmp_path), workspace.keys.add("b", "view")).get("/ops").text
    )


def test_pings_and_visits_have_their_charts_downloads_and_scores(own_city):
    with own_city.store.write() as session:  # The city's own update is the latest, so begin the record again.
        session.save_record(
            "scorecard/progress", {"issued_at": NOW - 99 * HOUR, "open_from": NOW - 99 * HOUR}
        )
    for hours in (4, 0):
        own_city.update(NOW - hours * HOUR)
    with own_city.store.read() as session:
        scores = (
            mean_scores(daily_scores(session, NOW, 7), "subject").filter(subject=WAITS).row(0, named=True)
        )
        pairs = scored_waits(session, NOW - 9 * HOUR, NOW).filter(pl.col("service").is_null())
        hospital = session.hospitals.ids[0]
    assert scores["cases"] == pairs.height > 50
    for name, guess in (("error", "wait_min"), ("best_error", "rolling_mean_min")):
        assert scores[name] == pytest.approx((pairs[guess] - pairs["actual_min"]).abs().mean(), rel=1e-4)

    client = console(own_city)
    page = client.get(f"/ops/hospitals/{hospital}?days=7").text
    for title in ("Live against settled", "Arrivals an hour", "Waits of the patients", "Predicted wait"):
        assert title in page
    links = re.findall(r'href="(/ops/downloads/(\w+).*?)"', page)
    tables = {name: pl.read_csv(client.get(link.replace("&amp;", "&")).content) for link, name in links}
    assert len(tables) == 5 and all(set(table["hospital_id"]) == {hospital} for table in tables.values())
    assert tables["counts"].tail(30).null_count().select("outpatients", "outpatients_live").row(0) == (24, 0)


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program) as browser:
        yield browser


@pytest.mark.parametrize("size", SIZES)
def test_a_manager_follows_a_warning_and_checks_the_record(browser, province, size):
    workspace, key = province
    with serving(workspace, now=NOW) as url, visit(browser, url, statuses=(401,), **SIZES[size]) as page:
        page.clock.install()
        page.goto("/ops?region=North")
        for attempt in ("wrong", key):
            page.get_by_label("Access key").fill(attempt)
            page.get_by_role("button", name="Sign in").click()
            if attempt != key:
                assert "not valid" in page.get_by_role("alert").inner_text()
                check(page)
        page.wait_for_url("**/ops?region=North")
        assert "2 of 4 report" in page.get_by_role("region", name="Regions").inner_text()
        assert page.get_by_role("row", name="Hôtel-Dieu").locator("b").inner_text() == "3"
        check(page)

        page.get_by_role("region", name="Surge warnings").get_by_role("link", name=SCRIPT).click()
        page.get_by_role("link", name="1 week").click()
        page.get_by_text("Hour by hour").click()
        assert page.get_by_role("heading", level=1).inner_text() == SCRIPT
        assert page.locator(".figure").all_inner_texts()[:2] == ["41", "15"]
        check(page)
        with page.expect_download() as download:
            page.get_by_role("link", name="Latest forecast").click()
        assert pl.read_csv(download.value.path()).height == 48

        for name, text in (("Accuracy", "In the 80% range"), ("Feeds", "no hospital has: mistyped")):
            page.get_by_role("navigation", name="Console").get_by_role("link", name=name).click()
            page.get_by_text(text).first.wait_for()
            check(page)
        with page.expect_event("load"):  # Left alone, the page brings itself up to date.
            page.clock.fast_forward("06:00")
        page.get_by_role("button", name="Sign out").click()
        page.get_by_label("Access key").wait_for()
        assert page.goto("/ops/feeds").status == 401


@pytest.mark.parametrize("day", ["2024-04-07", "2024-09-08"])
def test_the_pages_and_the_record_survive_a_clock_change_at_midnight(tmp_path, day):
    workspace = workspace_of(tmp_path, ["a"], Forecasting(model="weekly-mean"), timezone="America/Santiago")
    change = datetime.fromisoformat(f"{day}T04:00Z")
    store(workspace, "a", VALUES, change + 80 * HOUR)
    for hours in (-30, -2, 20, 76):
        assert not workspace.update(change + hours * HOUR).failures
    with workspace.store.read() as session:
        assert daily_scores(session, change + 76 * HOUR, 7)["cases"].sum() == 3 * 5
    key = workspace.keys.add("desk", "view")
    assert "gap" not in console(workspace, key, change - 2 * HOUR).get("/ops/hospitals/a").text
    client = console(workspace, key, change + 76 * HOUR)
    for page in ("hospitals/a?days=7", "hospitals/a?days=91", "scores"):
        assert re.search(r'class="line actual" d="M[^M"]+"', client.get(f"/ops/{page}").text), (
            "an unbroken line"
        )


def test_the_record_names_its_days_and_downloads_for_all_hospitals(province):
    client = console(*province)
    page = client.get("/ops/scores?days=365").text
    assert "11 Mar 2025 to 12 Mar 2025" in page and "2 days with scores" in page and "1 year" not in page
    assert "Nothing was scored for 1 Feb 2025 to 28 Feb 2025" in client.get("/ops/scores?month=2025-02").text
    march, day = (
        pl.read_csv(client.get(f"/ops/downloads/all-scores.csv?{asked}").content)
        for asked in ("month=2025-03", "first=2025-03-11&last=2025-03-11")
    )
    assert march["hospital_id"].n_unique() == 4 and day.equals(march.filter(day="2025-03-11"))
    for asked in ("month=March", "month=2031-01", "first=0001-01-01", "first=2025-03-12&last=2025-03-01"):
        assert client.get(f"/ops/scores?{asked}").status_code == 422
    assert "Thu 02:00" in client.get("/ops/hospitals/small").text, "tomorrow is named"


def test_a_posted_bound_is_never_shown_as_a_wait(tmp_path):
    workspace = workspace_of(tmp_path, ["a"], timezone="Europe/Paris")
    posted = {"hospital_id": "a", "time": [MARK - HOUR, MARK], "wait": ["1 hr 10 min", "5+ hr"]}
    workspace.ingest("series", pl.DataFrame(posted), metric="wait_min", now=NOW, warn=False)
    client = console(workspace)
    assert "over 300" in client.get("/ops").text and "Posted as “over”" in client.get("/ops/hospitals/a").text
    saved = pl.read_csv(client.get("/ops/downloads/readings.csv?hospital=a").content)
    assert saved["low"].to_list() == [None, 300]


def test_the_board_keeps_itself_up_to_date_and_fits_large_text(browser, own_city):
    key, id_ = own_city.keys.add("wall", "view"), own_city.hospitals.ids[0]
    options = {"extra_http_headers": {"Authorization": f"Bearer {key}"}, "bypass_csp": True, **SIZES["phone"]}
    with serving(own_city, now=NOW) as url, visit(browser, url, statuses=(401,), **options) as page:
        page.clock.install()
        for path in ("", "/scores", f"/hospitals/{id_}", "/board", f"/board/{id_}"):
            page.goto(f"/ops{path}")
            page.add_style_tag(content="html { font-size: 200% }")
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path
        check(page)
        present = int(page.locator(".figure").first.inner_text())
        own_city.ingest("visits", pl.DataFrame({"visit_id": "new", "hospital_id": id_, "arrived_at": [NOW]}))
        page.clock.fast_forward("00:25")
        page.locator(".figure").first.get_by_text(str(present + 1)).wait_for()
        own_city.keys.revoke("wall")
        page.clock.fast_forward("00:25")
        page.get_by_text("Its session has ended").wait_for()

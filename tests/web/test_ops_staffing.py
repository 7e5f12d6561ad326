import html
import re
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

import carecast
from carecast.forecasting.auto import Auto
from carecast.web.server import serving
from tests.web.browser import PHONE, check, chromium, visit
from tests.web.sites import NOON, client, workspace

PAGE = "/ops/staffing/way%2F7"
COUNTS = np.random.default_rng(0).poisson(4, 21 * 24)
ARRIVALS = pl.DataFrame(
    {
        "hospital_id": "way/7",
        "time": [NOON - timedelta(hours=back + 1) for back in range(len(COUNTS))],
        "value": COUNTS,
    }
)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    made = workspace(tmp_path_factory.mktemp("w"))
    made.ingest("series", ARRIVALS, metric="arrivals", now=NOON, warn=False)
    return made, {"Authorization": f"Bearer {made.keys.add('desk', 'view')}"}


@pytest.fixture(scope="module")
def site(made):
    return client(made[0], headers=made[1])


def all_day(doctors, **more):
    return {"start": "08:00", "end": "08:00", "n": [doctors] * 7, **more}


def test_the_page_agrees_with_the_command_on_its_download_and_fits_no_model(site, monkeypatch, tmp_path):
    with monkeypatch.context() as patched:
        patched.delattr(Auto, "predict")
        page = site.get(PAGE, params=all_day(3, minutes=25)).text
    (address,) = re.findall(r'href="(/ops/downloads/[^"]+)"', page)
    (tmp_path / "roster.csv").write_bytes(site.get(html.unescape(address)).content)
    summary = carecast.plan_staff(ARRIVALS, 25, roster=tmp_path / "roster.csv").summary
    assert summary["doctor_hours"][0] == 3 * 168 and ">504<" in page
    assert int(re.search(r"Simulated wait (\d+) min", page)[1]) == pytest.approx(
        summary["wait_min"][0], abs=2
    )


def test_too_few_doctors_get_no_figure_and_no_arrivals_no_form(site):
    for doctors in (1, 0):
        page = site.get(PAGE, params=all_day(doctors)).text
        assert "cannot keep up" in page and not re.search(r"\d min<", page)
    assert 'id="week"' not in site.get("/ops/staffing/a").text
    assert re.findall(r'href="(/ops/staffing/[^"]+)"', site.get("/ops/staffing").text) == [PAGE]


@pytest.mark.parametrize(
    ("query", "words"),
    [
        (all_day(61), "from 0 to 60"),
        (all_day("<b>"), "from 0 to 60"),
        (all_day(2, minutes="nan"), "from 1 to 240"),
        (all_day(2, start="<b>"), "a start and an end"),
        (all_day(2, kept="start=x&end=y"), "a start and an end"),
        ({"start": ["8"] * 13, "end": ["16"] * 13}, "from 1 to 12 shifts"),
        (all_day(2, end="16:00", do="suggest"), "No roster can meet the target"),
    ],
)
def test_a_mistake_is_explained_beside_what_was_typed(site, query, words):
    answer = site.get(PAGE, params=query)
    assert answer.status_code == 400 and words in answer.text
    assert 'id="week"' in answer.text and 'value="<b>' not in answer.text


def test_a_manager_on_a_phone_takes_a_doctor_away_and_sees_the_waits_grow(made, program):
    with (
        chromium(program) as browser,
        serving(made[0], now=NOON) as url,
        visit(browser, url, extra_http_headers=made[1], **PHONE) as page,
    ):
        page.goto(PAGE)
        assert "target met" in page.inner_text("#gist")
        page.get_by_label("One doctor fewer on shift 2").click()
        page.get_by_text("With 56 fewer doctor-hours").wait_for()
        assert "h missed" in (edited := page.inner_text("#gist"))
        check(page)
        page.reload()
        assert page.inner_text("#gist") == edited

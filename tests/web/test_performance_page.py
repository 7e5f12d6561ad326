import io

import polars as pl
import pytest
from fastapi.testclient import TestClient

from carecast.web.app import create_app
from carecast.web.server import serving
from tests.products.watched import workspace_of
from tests.web.browser import SIZES, check, chromium, visit
from tests.web.conftest import NOW


def client(workspace, name="desk", **limits):
    key = workspace.keys.add(name, "view", **limits)
    return TestClient(create_app(workspace, NOW), headers={"Authorization": f"Bearer {key}"})


def test_the_api_the_page_and_the_downloads_give_one_set_of_figures_and_keep_to_the_keys_hospital(own_city):
    own, other = list(own_city.hospitals)[:2]
    ward = client(own_city, hospitals=[own.id])
    table = own_city.performance("day", hospitals=[own.id], now=NOW)
    periods = ward.get("/api/v1/performance?by=day").json()["periods"]
    assert [[row[name] for name in table.columns] for row in periods] == [
        list(row) for row in table.cast({"period": pl.String}).rows()
    ]
    yesterday = table.row(-2, named=True)
    for path in ("/ops/performance", "/ops/downloads/performance/report.html"):
        text = ward.get(f"{path}?by=day").text
        assert f"{yesterday['visits']} attendances. {yesterday['within_4h']:.1%}" in text
        assert "simulated" in text and other.name not in text
    waits = pl.read_csv(io.BytesIO(ward.get("/ops/downloads/performance/waits.csv?by=day").content))
    assert (waits.height, set(waits["hospital_id"])) == (yesterday["visits"], {own.id})
    assert waits["wait_min"].median() == pytest.approx(yesterday["wait_median_min"])
    for path in ("/ops/performance?hospital=", "/ops/downloads/performance/waits.csv?hospital="):
        assert ward.get(path + other.id).status_code == 403
    assert ward.get(f"/api/v1/performance?hospital_id={other.id}").status_code == 403


def test_with_no_visits_the_page_says_what_to_do(tmp_path):
    desk = client(workspace_of(tmp_path, ["a"]))
    assert "carecast ingest visits" in desk.get("/ops/performance?period=2025-03-03").text
    assert desk.get("/api/v1/performance?since=2025-01-01").json()["periods"] == []
    for file in ("report.html", "measures.csv", "waits.csv"):
        assert desk.get(f"/ops/downloads/performance/{file}").status_code == 200


def test_a_manager_goes_from_all_sites_to_one_sites_priorities_on_a_phone(own_city, program):
    headers = {"Authorization": f"Bearer {own_city.keys.add('desk', 'view')}"}
    with (
        serving(own_city, now=NOW) as url,
        chromium(program) as browser,
        visit(browser, url, extra_http_headers=headers, **SIZES["phone"]) as page,
    ):
        page.goto("/ops/performance")
        page.get_by_role("link", name=own_city.hospitals[0].name).click()
        page.get_by_label("Split by").select_option("priority")
        page.get_by_role("button", name="Show").click()
        page.get_by_role("heading", name="By priority").wait_for()
        check(page)

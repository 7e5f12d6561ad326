from fastapi.testclient import TestClient

from carecast.web.app import create_app
from carecast.web.server import serving
from tests.web.browser import PHONE, check, chromium, visit
from tests.web.conftest import NOW


def test_the_api_and_the_command_give_the_workspaces_figures(own_city, cli):
    own, other = own_city.hospitals.ids[:2]
    headers = {"Authorization": f"Bearer {own_city.keys.add('desk', 'view', hospitals=[own])}"}
    desk = TestClient(create_app(own_city, NOW), headers=headers)
    row = own_city.beds(own, now=NOW, by="20:00", free_beds=9).row(0, named=True)
    (found,) = desk.get("/api/v1/beds", params={"hospital_id": own, "by": "20:00", "free_beds": 9}).json()[
        "beds"
    ]
    assert found == {name: row[name] for name in found} | {"time": "2025-03-12T20:00:00+01:00"}
    assert row["mean"] > 0
    said = cli("beds", "-w", own_city.folder, "--now", NOW.isoformat(), "--by", "20:00").stdout
    assert f"{row['q10']} to {row['q90']}" in said
    assert desk.get("/api/v1/beds", params={"hospital_id": other}).status_code == 403
    for wrong in ({"hours": 25}, {"hours": "nan"}, {"by": "noon"}, {"free_beds": -1}):
        assert desk.get("/api/v1/beds", params={"hospital_id": own, **wrong}).status_code == 422


def test_a_manager_types_the_free_beds_on_the_board(own_city, program):
    own = own_city.hospitals.ids[0]
    headers = {"Authorization": f"Bearer {own_city.keys.add('desk', 'view')}"}
    row = own_city.beds(own, now=NOW).row(0, named=True)
    free = str(row["q50"] + (row["boarding"] or 0))
    chance = own_city.beds(own, now=NOW, free_beds=int(free))["chance_over"][0]
    with (
        serving(own_city, now=NOW) as url,
        chromium(program) as browser,
        visit(browser, url, extra_http_headers=headers, **PHONE) as page,
    ):
        page.goto(f"/ops/board/{own}?free_beds=")
        page.get_by_label("Free beds").fill(free)
        page.evaluate("refresh()")
        with page.expect_navigation():
            page.keyboard.press("Enter")
        assert f"{chance:.0%}" in page.locator(".beds tbody tr").first.inner_text()
        assert page.get_by_text("Wall view").get_attribute("href") == f"?wall=1&free_beds={free}"
        check(page)
        page.get_by_label("By", exact=True).fill("12:00")
        with page.expect_navigation():
            page.get_by_role("button", name="Show").click()
        assert page.locator(".beds tbody th").all_inner_texts() == ["Thu 12:00"]
        assert page.request.get(f"/ops/board/{own}?by=99:99").status in (400, 422)

"""The patient's journeys in Chromium."""

import re
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest
from playwright.sync_api import expect

from benchmarks.workspaces import new_workspace
from carecast.hospitals import Hospital, Hospitals
from carecast.settings import Region
from carecast.web.server import serving
from carecast.web.settings import WebSettings
from tests.web.browser import DESKTOP, PHONE, SIZES, check, chromium, visit
from tests.web.sites import NOON, add, workspace

LOCATED = {"geolocation": {"latitude": 47.01234, "longitude": 2.61876}, "permissions": ["geolocation"]}
SCRIPT = "<script>alert(1)</script>\"'"


@pytest.fixture(scope="module")
def browser(program):
    with chromium(program) as running:
        yield running


def drawn(page):
    """The open map, once all that it asked for has come."""
    canvas = page.locator(".map[open] canvas[data-ready=true]")
    canvas.wait_for()
    return canvas


def pixels(canvas, colour):
    return canvas.evaluate(
        """(canvas, colour) => {
            const { data } = canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height);
            return new Uint32Array(data.buffer).filter((pixel) => (pixel & 0xffffff) === colour).length;
        }""",
        int.from_bytes(bytes.fromhex(colour), "little"),
    )


def picked(page):
    return [float(part) for part in page.locator("[data-picked]").get_attribute("value").split(",")]


@pytest.mark.parametrize("size", SIZES)
def test_from_locating_to_the_bus_and_back(browser, served, size):
    with visit(browser, served, **SIZES[size], **LOCATED) as page:
        addresses = []
        page.on("request", lambda request: addresses.append(request.url))
        page.goto("/")
        check(page)
        page.get_by_label("Transit").check()
        page.get_by_role("button", name="Use my location").click()
        first = page.locator(".results li").first
        expect(first).to_contain_text("Seen in about")
        name = first.get_by_role("link").inner_text()
        page.get_by_text("Show on a map").click()
        drawn(page)
        check(page)

        page.locator(".results li", has_text="by public transport").first.get_by_role("button").click()
        expect(page.locator(".legs")).to_contain_text("Take bus")
        assert pixels(drawn(page), "1558c9") > 200
        page.get_by_role("button", name="Car").click()
        expect(page.locator(".steps li").last).to_contain_text("Arrive at")
        expect(page.get_by_role("img", name="The busiest hour of each day")).to_be_visible()
        page.get_by_text("Show as a table").first.click()
        check(page)

        page.go_back()
        page.go_back()
        expect(first).to_contain_text(name)
        expect(page.get_by_text("may be out of date")).to_be_visible()  # NOW is long past.
        first.get_by_role("link").click()
        expect(page.get_by_role("heading", level=1)).to_have_text(name)
        page.go_back()
        page.go_back()
        expect(page.get_by_label("Transit")).to_be_checked()
        assert not any("47.01" in address or "2.618" in address for address in addresses)
        assert page.context.cookies() == []


def test_the_list_weighs_under_100_kb_before_the_map_is_opened(browser, served):
    with visit(browser, served, **PHONE) as page:
        page.goto("/")
        page.get_by_label("Search for a street").fill("47.012, 2.618")
        page.context.new_cdp_session(page).send("Network.clearBrowserCache")
        responses = []
        page.on("response", lambda response: responses.append(response))
        page.get_by_role("button", name="Search").click()
        page.wait_for_url("**/results", wait_until="networkidle")
        assert page.locator(".results li").count() >= 5
        assert {"document", "stylesheet", "script"} <= {each.request.resource_type for each in responses}
        assert not any("/map" in each.url for each in responses)
        uncompressed = sum(len(each.body()) for each in {each.url: each for each in responses}.values())
        assert uncompressed < 100_000


def test_without_javascript_a_search_leads_to_directions_in_each_language(browser, served):
    with visit(browser, served, **PHONE, java_script_enabled=False, locale="fr-CA") as page:
        page.goto("/")
        expect(page.locator("[data-locate]")).to_be_hidden()
        page.get_by_label("À pied").check()
        page.get_by_label("Cherchez une rue").fill("12 elm street")
        page.keyboard.press("Enter")
        page.get_by_role("button", name="Elm Street").first.click()
        expect(page.locator(".summary")).to_contain_text("Départ : Elm Street")
        page.get_by_role("button", name="中文").click()
        expect(page.locator(".summary")).to_contain_text("从Elm Street出发")
        page.locator(".results").get_by_role("button", name="路线").first.click()
        expect(page.locator(".headline")).to_contain_text("步行")
        page.get_by_role("button", name="English").click()
        expect(page.locator(".steps li").first).to_contain_text("Head ")


@pytest.mark.parametrize(("locale", "call"), [("fr", "Appelez le 112 maintenant"), ("zh-CN", "立即拨打 112")])
def test_an_emergency_is_one_tap_on_a_phone(browser, served, locale, call):
    with visit(browser, served, **PHONE, **LOCATED, locale=locale) as page:
        page.goto("/")
        expect(page.locator("[data-emergency]")).to_be_in_viewport()
        page.tap("[data-emergency]")
        expect(page.locator(".results li").first).to_be_visible()
        link = page.get_by_role("link", name=call)
        expect(link).to_be_in_viewport()
        expect(link).to_have_attribute("href", "tel:112")
        check(page)


def test_the_need_survives_a_search_a_change_of_language_and_the_back_button(browser, served):
    with visit(browser, served, **PHONE) as page:
        page.goto("/")
        page.tap("[data-emergency]")  # The position is refused.
        expect(page.locator("#need")).to_have_value("emergency")
        page.fill("#q", "riverside")
        page.keyboard.press("Enter")
        page.locator(".places").wait_for()
        page.select_option("#need", "children")
        page.locator(".places button").first.click()
        expect(page.locator(".summary")).to_contain_text("Care for a child")
        page.get_by_role("button", name="Français").click()
        expect(page.locator(".summary")).to_contain_text("enfant")
        page.locator(".results h2 a").first.click()
        expect(page.locator("#directions [name=need]")).to_have_value("children")
        page.go_back()
        expect(page.locator(".summary")).to_contain_text("enfant")
        page.locator("[name=elsewhere]").click()
        expect(page.locator("#q")).to_be_empty()
        expect(page.locator("#need")).to_have_value("children")


def test_a_refused_location_leaves_the_map_to_tap_drag_and_pinch(browser, served):
    with visit(browser, served, **PHONE) as page:
        page.goto("/")
        page.get_by_role("button", name="Use my location").tap()
        expect(page.get_by_role("status")).to_contain_text("could not be found")
        page.get_by_text("Choose on the map").tap()
        canvas = drawn(page)
        assert pixels(canvas, "e9ede8") > 10_000
        touch = page.context.new_cdp_session(page)

        def span():
            """The longitudes at two points of the screen."""
            ends = []
            for x in (40, 200):
                canvas.tap(position={"x": x, "y": 200})
                ends.append(picked(page)[1])
            return ends

        def gesture(*moments):
            box = canvas.bounding_box()
            for kind, xs in zip(("touchStart", "touchMove", "touchEnd"), (*moments, ()), strict=True):
                points = [{"x": box["x"] + x, "y": box["y"] + 200, "id": n} for n, x in enumerate(xs)]
                touch.send("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})

        west, east = span()
        gesture([200], [40])
        assert span()[0] == pytest.approx(east, abs=(east - west) / 50)
        gesture([100, 160], [70, 190])
        closer = span()
        assert closer[1] - closer[0] == pytest.approx((east - west) / 2, rel=0.05)
        page.get_by_role("button", name="Start from this point").tap()
        expect(page.locator(".results li").first).to_be_visible()


def test_by_keyboard_alone(browser, served):
    def tab_to(locator):
        locator.wait_for()
        for _ in range(30):
            page.keyboard.press("Tab")
            if locator.evaluate("each => each === document.activeElement"):
                assert locator.evaluate("each => getComputedStyle(each).outlineWidth") == "3px"
                return
        pytest.fail(f"Tab does not reach {locator}")

    with visit(browser, served, **DESKTOP) as page:
        page.goto("/")
        press = page.keyboard.press
        tab_to(page.get_by_text("Skip to the main content"))
        press("Enter")
        tab_to(page.get_by_label("Car", exact=True))
        press("ArrowLeft")
        tab_to(page.locator(".map summary"))
        press("Enter")
        tab_to(drawn(page))
        press("Enter")
        middle = picked(page)
        for key in ("+", "ArrowUp", "ArrowLeft", "Enter"):
            press(key)
        assert picked(page)[0] > middle[0] and picked(page)[1] < middle[1]
        tab_to(page.locator("[data-picked]"))
        press("Enter")
        tab_to(page.locator(".results button").first)
        press("Enter")
        expect(page.locator(".headline")).to_contain_text("by bike")


@pytest.mark.parametrize("size", SIZES)
def test_a_hospital_named_script_stays_text_in_a_place_without_roads(browser, tmp_path, size):
    odd = dict.fromkeys(("name", "address", "region", "phone", "opening_hours"), SCRIPT)
    hospitals = [Hospital(id=f"way/7 ?#%{SCRIPT}", lat=45, lon=7, services=("general", SCRIPT), **odd)]
    hospitals += [
        Hospital(id=str(n), name="W" * 60, lat=45 + n / 50, lon=7.1, region="North") for n in range(12)
    ]
    made = new_workspace(tmp_path, Hospitals(hospitals), [Region(timezone="Europe/Rome")])
    add(made, hospitals[0].id, range(20, 40))
    with serving(made, now=NOON) as url, visit(browser, url, statuses=[404], **SIZES[size]) as page:
        page.goto("/hospitals")
        page.get_by_label("Filter").fill("ALERT")
        expect(page.locator(".rows li:visible")).to_have_count(1)
        check(page)
        page.get_by_role("link", name=SCRIPT).click()
        page.wait_for_url("**/way*")
        page.go_back()
        expect(page.get_by_label("Filter")).to_have_value("ALERT")
        expect(page.locator(".rows li:visible")).to_have_count(1)
        page.get_by_role("link", name=SCRIPT).click()
        expect(page.get_by_role("heading", level=1)).to_have_text(SCRIPT)
        page.locator("#q").fill(SCRIPT)
        page.keyboard.press("Enter")
        page.locator(".places button").first.wait_for()
        check(page)
        page.locator(".places button").first.click()
        expect(page.get_by_role("link", name="Open in your map app")).to_have_attribute(
            "href", re.compile("45.0+.*7.0+")
        )
        expect(page.locator("canvas")).to_have_count(0)
        check(page)
        page.get_by_role("button", name="Compare hospitals").click()
        page.get_by_text("Show on a map").click()
        assert pixels(drawn(page), "17252e") > 50
        expect(page.locator(".results h2 a").first).to_have_text(SCRIPT)
        assert page.locator("script").count() == 1
        check(page)
        assert page.goto("/hospitals/way").status == 404
        check(page)


@pytest.mark.parametrize("size", SIZES)
def test_the_api_s_page_sends_its_example(browser, served, size):
    with visit(browser, served, **SIZES[size]) as page:
        page.goto("/docs")
        route = page.locator(".route", has_text="/api/v1/recommendations")
        route.locator("summary").click()
        route.get_by_role("button", name="Send it").click()
        expect(route.get_by_role("status")).to_contain_text('"rank": 1')
        check(page)


def test_a_page_left_open_says_that_it_is_old(browser, served):
    with visit(browser, served, **PHONE) as page:
        page.clock.install()
        page.goto("/hospitals")
        warning = page.get_by_text("This page is from Wed 14:20")
        page.clock.fast_forward("09:00")
        expect(warning).to_be_hidden()
        page.clock.fast_forward("02:00")
        expect(warning).to_be_visible()


def test_tiles_come_from_the_host_that_was_set(browser, tmp_path):
    class Tiles(SimpleHTTPRequestHandler):
        def translate_path(self, path):
            asked.append(path)
            return str(tmp_path / "tile.svg")

    asked = []
    (tmp_path / "tile.svg").write_text('<svg xmlns="http://www.w3.org/2000/svg" width="9" height="9"/>')
    with ThreadingHTTPServer(("127.0.0.1", 0), Tiles) as tiles:
        threading.Thread(target=partial(tiles.serve_forever, 0.05), daemon=True).start()
        settings = WebSettings(
            tile_url=f"http://127.0.0.1:{tiles.server_port}/{{z}}/{{x}}/{{y}}", tile_credit="© Tiles"
        )
        with serving(workspace(tmp_path / "w", settings), now=NOON) as url, browser.new_page() as page:
            page.goto(f"{url}/hospitals/a")
            assert asked == []
            page.get_by_text("Show on a map").click()
            drawn(page)
            expect(page.locator(".map[open] .credit")).to_have_text("© Tiles")
        tiles.shutdown()
    assert "/16/34042/23572" in asked  # The tile of 45.01 N, 7 E.

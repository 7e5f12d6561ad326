"""A patient's journey and then a manager's, with the back button, in each browser."""

import pytest

from tests.web.browser import DESKTOP, chromium, visit
from tests.web.firefox import firefox


@pytest.fixture(params=["chromium", "firefox"])
def page(request, program, served, tmp_path):
    if request.param == "firefox":
        with firefox(program("firefox-esr"), tmp_path) as page:
            yield page
    else:
        with chromium(program) as browser, visit(browser, served, [401], **DESKTOP) as page:
            yield page


def having(tag, text):
    return f'//{tag}[contains(., "{text}")]'


def find_a_hospital(page, served):
    results, transit = '//*[contains(@class, "results")]', '//input[@value="transit"]'
    page.goto(served)
    page.click(having("label", "Transit"))
    page.fill('//input[@name="q"]', "47.012, 2.618")
    page.click(having("button", "Search"))
    first = f"({results}{having('li', 'Seen in about')}//a)[1]"
    name = page.inner_text(first)
    page.click(f"({results}{having('li', 'by public transport')}//button)[1]")
    page.wait_for_selector(having("li", "Take bus"))
    page.wait_for_selector('//canvas[@data-ready="true"]')

    page.go_back()  # To the answer to a POST, which a browser must not ask to send again.
    page.click(first)
    page.wait_for_selector(having("h1", name))
    page.go_back()
    assert page.inner_text(first) == name
    page.go_back()
    assert page.is_checked(transit)
    return name


def read_its_board(page, served, key, name):
    page.goto(f"{served}/ops/board")
    page.fill('//input[@name="key"]', key)
    page.click(having("button", "Sign in"))
    page.click(having("a", name))
    page.wait_for_selector(having("h1", name))
    page.click(having("a", "Overview"))
    page.wait_for_selector('//a[@aria-current="page"][.="Overview"]')
    page.go_back()
    page.wait_for_selector(having("h1", name))

    page.click(having("button", "Sign out"))
    page.wait_for_selector(having("h1", "Sign in"))
    page.go_back()  # The next person at this screen must not see the board.
    assert page.inner_text("//h1") == "Sign in"


def test_a_patient_and_a_manager_go_there_and_back(page, served, city, tmp_path):
    name = find_a_hospital(page, served)
    key = city.keys.add(tmp_path.name, "view")
    try:
        read_its_board(page, served, key, name)
    finally:
        city.keys.revoke(tmp_path.name)

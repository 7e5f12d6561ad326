"""The manual names all that the product has, and its links lead somewhere."""

import inspect
import re
import runpy
from pathlib import Path

import pytest
from fastapi.routing import iter_route_contexts

import carecast
from carecast.tabular.options import ReadOptions
from carecast.web import app as web

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(DOCS.rglob("*.md"))]


def text(*pages):
    return "\n".join((DOCS / page).read_text("utf-8") for page in pages)


def words(prose):
    """The names in its code spans."""
    return set(re.findall(r"[\w-]+", " ".join(re.findall(r"`([^`\n]+)`", prose))))


def test_the_generated_pages_are_current():
    pages = dict(runpy.run_path(str(DOCS / "reference" / "generate.py"))["pages"]())
    stale = [path.name for path, wanted in pages.items() if path.read_text("utf-8") != wanted]
    assert pages
    assert stale == [], "Run make reference."


def test_the_reference_has_each_public_name_with_its_arguments():
    page = text("reference/python.md")
    estimators = ("BoostedSVR", "CompactForest")
    for name in carecast.__all__:
        rows = [
            line for line in page.splitlines() if line.startswith("| ") and name in words(line.split("|")[1])
        ]
        assert rows, name
        public = getattr(carecast, name)
        if not (inspect.isclass(public) and issubclass(public, Exception)):
            told = text("models.md") if name.startswith(estimators) else rows[0]
            arguments = inspect.signature(public).parameters.values()
            assert {each.name for each in arguments if each.kind != each.VAR_KEYWORD} <= words(told), name
    assert set(ReadOptions.__struct_fields__) <= words(text("reference/commands.md"))


def test_the_manual_has_each_route():
    def shape(path):
        return re.sub(r"\{.*?\}", "{}", path)

    told = {
        shape(path)
        for path in re.findall(
            r"[` ](/[^`?\s]*)", text("reference/routes.md", "http.md", "website.md", "console.md")
        )
    }
    routers = web.routers(None)
    paths = {shape(route.path) for router in routers for route in iter_route_contexts(router.routes)}
    assert "/api/v1/recommendations" in paths
    assert paths - told - {"/ops/", "/ops/{}"} == set()  # The overview again, and its "not found".


def anchors(page):
    prose = re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)
    headings = re.findall(r"^#+ (.*)", re.sub(r"\]\([^)]*\)", "]", prose), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        yield (page.parent / path).resolve() if path else page, anchor


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    broken = [
        f"{target.name}#{anchor}"
        for target, anchor in links(page)
        if not target.exists() or (anchor and anchor not in anchors(target))
    ]
    assert broken == []


def test_the_readme_or_the_list_of_benchmarks_leads_to_every_page():
    listed = {target for page in (PAGES[0], DOCS / "benchmarks" / "README.md") for target, _ in links(page)}
    assert {page.resolve() for page in PAGES[1:]} - listed == set()

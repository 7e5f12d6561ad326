"""Roles, keys that are limited to hospitals, and the two halves of the site."""

import json
import re

import polars as pl
import pytest
from fastapi import APIRouter, Depends
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from carecast.web.access import KEEPS_TO_HOSPITALS, keyed
from carecast.web.app import create_app
from carecast.web.ops.auth import GuardedRoute
from carecast.web.settings import WebSettings
from tests.web.sites import HERE, NOON, workspace

OTHER = "way/7"
PUBLIC = {
    *("/", "/results", "/hospitals", "/hospitals/{id}", "/map/hospitals", "/map/streets", "/embed/{id}"),
    *("/health", "/metrics", "/docs", "/openapi.json", "/api/v1/openapi.json"),
    *(f"/api/v1/{name}" for name in ("recommendations", "routes", "places", "hospitals", "hospitals/{id}")),
    *(f"/api/v1/{name}" for name in ("crowding", "forecasts", "waits")),
}
"""Every other route must ask for a key. Add one here only if anyone at all may see what it gives."""
DOORS = {"/ops/sign-in", "/ops/sign-out"}
VISIT = "2025-03-05 10:00,2025-03-05 10:20"


def rows(*ids, value=250):
    return "hospital_id,time,value\n" + "".join(f"{id_},2025-03-05T11:30Z,{value}\n" for id_ in ids)


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    unlimited = WebSettings(burst=1_000_000)  # The walks of all routes share one address.
    made = workspace(tmp_path_factory.mktemp("w"), unlimited, a=[3, 4, 6, 5, 7] * 16, b=[8, 6, 7, 8, 9] * 16)
    waiting = (
        made.export("readings").filter(hospital_id="a").select("hospital_id", "time", pl.col("value") - 2)
    )
    made.ingest("series", waiting, metric="waiting")
    made.update(NOON)
    return made


@pytest.fixture(scope="module")
def keys(made):
    rights = {
        "view": ("view",),
        "upload": ("upload",),
        "view-a": ("view", ["a"]),
        "upload-a": ("upload", ["a"]),
    }
    return {None: {}} | {
        name: {"Authorization": f"Bearer {made.keys.add(name, *own)}"} for name, own in rights.items()
    }


@pytest.fixture(scope="module")
def site(made, keys):
    with TestClient(create_app(made, NOON)) as site:
        yield site


def walk(site, hospital, headers, query=True):
    """Asks every route about `hospital`, in whichever way it takes one."""
    for route in iter_route_contexts(site.app.routes):
        pattern = re.sub(r"\{\w+:path\}", "{id}", route.path or "")
        path = pattern.format(id=hospital, table="readings", file="waits.csv")
        for method in (route.methods or set()) & {"GET", "POST"} if pattern not in DOORS else ():
            named = {"hospital": hospital, "hospital_id": hospital} if query else {}
            yield method, pattern, site.request(method, path, params=named, headers=headers)


@pytest.mark.parametrize("holder", [None, "view", "upload", "view-a", "upload-a"])
def test_every_route_gives_each_key_its_own_and_no_more(site, keys, holder):
    role, _, limit = (holder or "").partition("-")
    seen = set()
    for hospital in ("a", OTHER):
        for method, pattern, answer in walk(site, hospital, keys[holder]):
            seen.add(pattern)
            asked, status = (method, pattern, hospital), answer.status_code
            needs = "upload" if pattern.startswith("/api") and method == "POST" else "view"
            foreign = limit and hospital != limit
            if pattern in PUBLIC:
                assert status not in (401, 500) and (status != 403 or (foreign and role == "view")), asked
                assert role == "view" or not re.search(r'"(count|value|mean)":[1-9]\b', answer.text), asked
            elif role != needs or (foreign and needs == "upload"):
                assert status == (403 if holder else 401), asked
            else:
                assert status < 500 and status != 401 and (status != 403 or foreign), asked
            if holder == "view-a" and (pattern not in PUBLIC or (method == "GET" and "/api/" in pattern)):
                assert OTHER not in answer.text and "way%2F7" not in answer.text, asked
                assert not (foreign and "download" in pattern) or status == 403
    assert seen > PUBLIC | {"/ops", "/ops/audit", "/api/v1/series", "/api/v1/readings"}


def test_no_route_shows_a_limited_key_another_hospital_when_none_is_named(site, keys):
    for method, pattern, answer in walk(site, "a", keys["view-a"], query=False):
        if pattern not in PUBLIC or (method == "GET" and "/api/" in pattern):
            assert answer.status_code < 500 and OTHER not in answer.text.replace("%2F", "/"), pattern


def test_a_new_route_is_closed_to_a_limited_key_unless_it_names_the_hospital(made, keys):
    app = create_app(made, NOON)
    for prefix, rule in (
        ("/api/v1", {"dependencies": [Depends(keyed)]}),
        ("/staff", {"route_class": GuardedRoute}),
    ):
        router = APIRouter(prefix=prefix, **rule)
        router.get("/all")(lambda: None)
        router.get("/one")(lambda hospital_id=None: None)
        router.get("/nested", dependencies=[KEEPS_TO_HOSPITALS, Depends(lambda hospital: None)])(lambda: None)
        app.include_router(router)
        limited = TestClient(app, headers=keys["view-a"])
        assert [limited.get(f"{prefix}/nested?hospital={id_}").status_code for id_ in "ab"] == [200, 403]
        asked = ["all", "all?hospital_id=a", "one", "one?hospital_id=a", "one?hospital_id=a&hospital_id=b"]
        for holder, expected in (
            ("view-a", [403, 403, 403, 200, 403]),
            ("view", [200] * 5),
            (None, [401] * 5),
        ):
            site = TestClient(app, headers=keys[holder])
            assert [site.get(f"{prefix}/{path}").status_code for path in asked] == expected


def test_a_view_key_gets_true_numbers_of_every_metric(site, keys):
    def get(path, holder="view-a"):
        return site.get(f"/api/v1/{path}", headers=keys[holder])

    (own,) = get("crowding").json()["hospitals"]
    assert own["count"] == 7 and {name: each["value"] for name, each in own["metrics"].items()} == {
        "present": 7,
        "waiting": 5,
    }
    assert [each["count"] for each in get("crowding", "view").json()["hospitals"]] == [7, 9]
    for path in ("crowding", "hospitals/a", "forecasts"):
        assert '"few"' in get(path, None).text and get(path, "upload").text == get(path, None).text
        assert '"few"' not in get(path).text and "metrics" not in get(path, None).text
        assert get(path).headers["Cache-Control"] == "no-store"
    (ahead,) = get("forecasts?metric=waiting").json()["hospitals"]
    assert ahead["metric"] == "waiting" and ahead["hours"][0]["mean"] in range(1, 6)
    assert get("forecasts?metric=waiting", None).status_code == 401
    last = get("readings?hospital_id=a").json()["readings"][-2:]
    assert [(each["metric"], each["value"]) for each in last] == [("present", 7), ("waiting", 5)]
    assert site.get("/api/v1/crowding", headers={"Authorization": "Bearer revoked"}).status_code == 401


def test_a_limited_key_stores_nothing_for_another_hospital(site, made, keys):
    before = made.version(), made.ingests().height
    for path, body in (
        ("series?metric=present", rows(OTHER)),
        ("series?metric=present", rows("a", OTHER)),
        ("series?metric=present", rows(f"Hospital {OTHER}")),
        (f"series?metric=present&hospital_id={OTHER}", "time,value\n2025-03-05T11:30Z,250\n"),
        ("visits", f"hospital_id,arrived_at,started_at\na,{VISIT}\n{OTHER},{VISIT}\n"),
        (f"visits?hospital_id={OTHER}", f"arrived_at,started_at\n{VISIT}\n"),
    ):
        answer = site.post(f"/api/v1/{path}", content=body, headers=keys["upload-a"])
        assert answer.status_code == 403 and "only for a" in answer.json()["detail"], path
    assert (made.version(), made.ingests().height) == before


def test_a_limited_key_s_options_are_remembered_for_it_alone(tmp_path):
    made, file = workspace(tmp_path / "w"), tmp_path / "feed.csv"

    def send(hospital, hour, only, **options):
        file.write_text(f"hospital_id,time,here,beds\n{hospital},2025-03-05T{hour:02}:00Z,30,99\n")
        made.ingest("series", file, metric="present", only=only, warn=False, **options)

    send(OTHER, 1, None, columns={"value": "here"})
    send("a", 2, ["a"])
    send("a", 3, ["a"], columns={"value": "beds"})
    send("a", 4, ["a"])
    send(OTHER, 5, None)
    assert made.export("readings").sort("time")["value"].to_list() == [30, 30, 99, 99, 30]


def test_a_key_of_the_first_release_has_both_roles_until_it_is_narrowed(tmp_path, cli):
    made = workspace(tmp_path)
    secret, file = made.keys.add("old", "view"), tmp_path / "keys" / "old.json"
    file.write_text(
        json.dumps({name: json.loads(file.read_text())[name] for name in ("name", "sha256", "made")})
    )
    site = TestClient(create_app(made, NOON))

    def rights():
        headers = {"Authorization": f"Bearer {secret}"}
        asked = [("GET", "/ops"), *(("POST", f"/api/v1/series?hospital_id={id_}") for id_ in ("a", OTHER))]
        headers["Content-Type"] = "multipart/form-data"  # Refused after the key is checked, with no worker.
        return [site.request(*each, headers=headers).status_code in (200, 422) for each in asked]

    assert rights() == [True, True, True] and "view and upload" in cli("keys", "list", "-w", tmp_path).stdout
    cli("keys", "narrow", "old", "--role", "upload", "--hospital", "a", "-w", tmp_path)
    assert rights() == [False, True, False]
    assert site.post("/ops/sign-in", data={"key": secret}).status_code == 403 and not site.cookies
    for wider in (("--role", "view"), ("--hospital", OTHER)):
        assert "new key" in cli("keys", "narrow", "old", *wider, "-w", tmp_path, fails=True).stderr
    secret = made.keys.rotate("old")
    assert rights() == [False, True, False]


def test_the_console_alone_shows_nothing_without_a_key(made, keys):
    site = TestClient(create_app(made, NOON, "console"))
    answers = {pattern: answer for _, pattern, answer in walk(site, "a", {})}
    assert {pattern for pattern, answer in answers.items() if answer.status_code != 401} == {
        *("/health", "/metrics", "/docs", "/openapi.json", "/api/v1/openapi.json")
    }
    assert "Hospital a" not in "".join(answer.text for answer in answers.values())
    assert not any("Access-Control-Allow-Origin" in answer.headers for answer in answers.values())
    assert [site.get(path).status_code for path in ("/hospitals/a", "/embed/a")] == [404, 404]
    assert site.get("/api/v1/crowding", headers=keys["view-a"]).json()["hospitals"][0]["count"] == 7
    assert "patients’ site" not in site.get("/ops", headers=keys["view"]).text


def test_the_patients_site_alone_takes_no_key(made, keys):
    site = TestClient(create_app(made, NOON, "patients"), headers=keys["view"])
    assert {pattern for _, pattern, _ in walk(site, "a", {})} == PUBLIC
    assert site.get("/ops").status_code == site.post("/api/v1/series").status_code == 404
    assert [each["count"] for each in site.get("/api/v1/crowding").json()["hospitals"]] == ["few", "few"]


def test_other_sites_may_read_the_public_api_and_frame_one_page(site, keys):
    for holder in (None, "view"):
        for _, pattern, answer in walk(site, "a", keys[holder] | {"Origin": "https://north.example"}):
            readable = not holder and pattern in PUBLIC and pattern.startswith("/api/")
            assert answer.headers.get("Access-Control-Allow-Origin") == ("*" if readable else None), pattern
            framed = pattern == "/embed/{id}"
            assert ("frame-ancestors 'none'" not in answer.headers["Content-Security-Policy"]) == framed
            assert ("X-Frame-Options" not in answer.headers) == framed
    asking = site.options("/api/v1/recommendations", headers={"Access-Control-Request-Method": "POST"})
    assert (asking.status_code, asking.headers["Access-Control-Allow-Headers"]) == (204, "Content-Type")
    assert site.post("/api/v1/recommendations", json=HERE).headers["Access-Control-Allow-Origin"] == "*"


def test_the_framed_page_says_whom_to_call_in_each_language_even_when_it_fails(site):
    for code, wait in (("en", "Wait"), ("fr", "Attente"), ("zh", "候诊")):
        page = site.get(f"/embed/{OTHER}?lang={code}")
        assert wait in page.text and "112" in page.text and "Set-Cookie" not in page.headers
        assert "<form" not in page.text and "<script" not in page.text
    missing = site.get("/embed/nowhere")
    assert missing.status_code == 404 and "112" in missing.text and "<nav" not in missing.text

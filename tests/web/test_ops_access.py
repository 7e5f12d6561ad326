import re
import stat
from time import time

import pytest
from fastapi.routing import iter_route_contexts
from fastapi.testclient import TestClient

from carecast.web.app import create_app
from carecast.web.ops import auth
from carecast.workspace.access import KEYS_FOLDER
from tests.products.watched import workspace_of


@pytest.fixture
def workspace(tmp_path):
    return workspace_of(tmp_path, ["a"], a={"name": "Northgate"})


@pytest.fixture
def client(workspace):
    return TestClient(create_app(workspace))


def bearer(key):
    return {"Authorization": f"Bearer {key}"}


def sign_in(client, key, page="/ops", **options):
    return client.post("/ops/sign-in", data={"key": key, "page": page}, follow_redirects=False, **options)


def test_every_route_and_every_other_address_refuses_a_request_without_a_key(client, workspace):
    key = workspace.keys.add("desk", "view")
    routes = [(route.path, route.methods) for route in iter_route_contexts(client.app.routes)]
    asked = {
        (method, re.sub(r"\{table\}", "readings", re.sub(r"\{\w+:path\}", "a", path)))
        for path, methods in routes
        if path and path.startswith("/ops")
        for method in methods
    }
    assert {("GET", "/ops/hospitals/a"), ("POST", "/ops/sign-out"), ("DELETE", "/ops/a")} <= asked
    asked |= {("GET", "/ops/scores?days=x"), ("PUT", "/ops/sign-in"), ("GET", "/ops/sign-in?token=x")}
    for method, path in asked:
        for headers in ({}, bearer(""), bearer(key[:-1]), {"Cookie": f"{auth.COOKIE}={key}"}):
            answer = client.request(method, path, headers=headers, follow_redirects=False)
            assert (answer.status_code, answer.headers["WWW-Authenticate"]) == (401, "Bearer"), (method, path)
            assert method == "HEAD" or ("Access key" in answer.text and "Northgate" not in answer.text)
    answer = client.get("/ops", headers=bearer(key))
    assert "Northgate" in answer.text and answer.headers["Cache-Control"] == "no-store"
    assert client.get("/ops/a", headers=bearer(key)).status_code == 404


def test_keys_are_kept_as_hashes_for_their_owner_alone(workspace, cli):
    key = cli("keys", "add", "desk", "--role", "view", "-w", workspace.folder).stdout.strip()
    files = [path for path in workspace.folder.rglob("*") if path.is_file()]
    assert len(key) > 64 and not any(key[-20:].encode() in path.read_bytes() for path in files)
    folder = workspace.folder / KEYS_FOLDER
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, *folder.iterdir())] == [0o700, 0o600]
    assert "desk" in cli("keys", "list", "-w", workspace.folder).stdout
    for words, problem in (
        (("add", "desk", "--role", "view"), "already"),
        (("add", "../x", "--role", "view"), "cannot name"),
        (("add", "x"), "--role"),
        (("add", "x", "--role", "view", "--hospital", "b"), "No hospital"),
        (("rotate", "x"), "no key"),
    ):
        assert problem in cli("keys", *words, "-w", workspace.folder, fails=True).stderr


@pytest.mark.parametrize("change", ["rotate", "revoke"])
def test_a_changed_key_ends_its_sessions_and_no_others_without_a_restart(client, workspace, cli, change):
    key, other = workspace.keys.add("desk", "view"), TestClient(client.app)
    sign_in(client, key), sign_in(other, workspace.keys.add("other", "view"))
    assert client.get("/ops").status_code == 200
    printed = cli("keys", change, "desk", "-w", workspace.folder).stdout.strip()
    assert client.get("/ops").status_code == client.get("/ops", headers=bearer(key)).status_code == 401
    assert client.get("/ops", headers=bearer(printed)).status_code == (200 if change == "rotate" else 401)
    assert other.get("/ops").status_code == 200


def test_a_damaged_key_file_opens_nothing_and_locks_nobody_else_out(client, workspace):
    damaged, sound = workspace.keys.add("a", "view"), workspace.keys.add("b", "view")
    (workspace.folder / KEYS_FOLDER / "a.json").write_bytes(b'{"name": "\xff"}')
    assert [client.get("/ops", headers=bearer(key)).status_code for key in (damaged, sound)] == [401, 200]


def test_the_printed_link_needs_no_key_and_both_it_and_its_session_expire(client, monkeypatch):
    link, start = auth.sign_in_link(client.app), time()
    answer = client.get(link)
    assert (answer.status_code, answer.url.raw_path) == (200, b"/ops")
    monkeypatch.setattr(auth, "time", lambda: start + 16 * 60)
    late = TestClient(client.app).get(link)
    assert late.status_code == 401 and "expired" in late.text and link[-20:] not in late.text
    assert client.get("/ops").status_code == 200
    monkeypatch.setattr(auth, "time", lambda: start + 13 * 3600)
    assert client.get("/ops").status_code == 401


def test_the_cookie_is_hidden_from_scripts_and_secure_behind_https(client, workspace):
    key = workspace.keys.add("desk", "view")
    plain = sign_in(client, key).headers["Set-Cookie"]
    assert {"HttpOnly", "SameSite=lax", "Path=/ops"} <= set(plain.split("; "))
    assert "Secure" not in plain and key not in plain
    assert "Secure" in sign_in(client, key, headers={"X-Forwarded-Proto": "https"}).headers["Set-Cookie"]
    assert "Secure" in sign_in(TestClient(client.app, "https://testserver"), key).headers["Set-Cookie"]


@pytest.mark.parametrize(
    ("page", "reached"), [("/ops/scores?days=7",) * 2, ("//elsewhere.test/ops/", "/ops"), ("/opsx", "/ops")]
)
def test_signing_in_leads_only_into_the_console(client, workspace, page, reached):
    assert sign_in(client, workspace.keys.add("desk", "view"), page).headers["Location"] == reached


def test_a_cookie_alone_writes_nothing_and_is_worthless_after_signing_out(client, workspace):
    sign_in(client, workspace.keys.add("desk", "view"))
    cookie = {"Cookie": f"{auth.COOKIE}={client.cookies[auth.COOKIE]}"}
    for path in ("/api/v1/series", "/api/v1/visits"):
        assert client.post(path, headers=cookie).status_code == 401
    assert "out of date" in client.post("/ops/any-form", data={"form_token": "x"}).text
    client.post("/ops/sign-out")
    assert not client.cookies and client.get("/ops", headers=cookie).status_code == 401


def test_signing_out_in_an_older_tab_ends_both_sessions(client, workspace):
    key, cookies = workspace.keys.add("desk", "view"), []
    for _ in range(2):
        sign_in(client, key)
        token = re.search(r'name="form_token" value="(.+?)"', client.get("/ops").text)[1]
        cookies.append((token, {"Cookie": f"{auth.COOKIE}={client.cookies[auth.COOKIE]}"}))
    client.post("/ops/sign-out", data={"form_token": cookies[0][0]})
    assert not client.cookies
    assert [client.get("/ops", headers=cookie).status_code for _, cookie in cookies] == [401, 401]


def test_the_console_s_errors_use_its_own_page(client, workspace, monkeypatch):
    sign_in(client, workspace.keys.add("desk", "view"))
    monkeypatch.setattr(type(workspace), "figures", None)
    for path, status in (("scores?days=x", 422), ("hospitals/b", 404), ("nothing", 404), ("scores", 500)):
        answer = client.get(f"/ops/{path}")
        assert answer.status_code == status and "Go to the overview" in answer.text
        assert "Sign out" in answer.text and "Find a hospital" not in answer.text


def test_a_download_after_the_session_has_ended_says_so_and_starts_after_signing_in(client, workspace):
    key, file = workspace.keys.add("desk", "view"), "/ops/downloads/readings.csv?hospital=a"
    refused = client.get(file)
    assert refused.status_code == 401 and "nothing was downloaded" in refused.text and file in refused.text
    assert sign_in(client, key, file).headers["Refresh"] == f"0; url={file}"
    assert "attachment" in client.get(file).headers["Content-Disposition"]

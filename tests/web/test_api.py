import gzip
import json
import logging
import subprocess
import sys
import time
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from carecast import logs
from carecast.times import moment
from carecast.web import live as live_module
from carecast.web.settings import WebSettings
from tests.web.conftest import NOW
from tests.web.sites import HERE, NOON, add, client, workspace

TOWN = {"lat": 47.008, "lon": 2.612}
CSV = b"hospital_id,time,value\na,2025-03-05T12:00Z,17\nnowhere,2025-03-05T12:00Z,4\n"


def counts(site):
    return [each["count"] for each in site.get("/api/v1/crowding").json()["hospitals"]]


def test_a_recommendation_is_the_command_s_after_the_guidance(tmp_path, cli):
    site = client(workspace(tmp_path, a=[30] * 3, b=[12] * 3))
    answer = site.post("/api/v1/recommendations", json={**HERE, "mode": "walk"}).json()
    place = ("-w", tmp_path, "--from", "{lat},{lon}".format(**HERE), "--now", NOON.isoformat())
    assert answer["hospitals"] == json.loads(cli("recommend", *place, "--mode", "walk", "--json").stdout)
    assert next(iter(answer.values())).startswith("In an emergency, call 112.")


@pytest.mark.parametrize(
    ("body", "says"),
    [
        ({"lat": 95, "lon": 7}, "lat"),
        ({"lat": 45}, "lon"),
        ({**HERE, "mode": "boat"}, "mode"),
        ({**HERE, "neeed": "emergency"}, "neeed"),
        ({**HERE, "need": "wizardry"}, "lists that service"),
        ({"lat": 7.008765, "lon": 45.004321}, "swapped"),
        ({"lat": -33.9, "lon": 151.2}, "outside"),
    ],
)
def test_a_refusal_says_why_and_whom_to_call(tmp_path, body, says):
    answer = client(workspace(tmp_path)).post("/api/v1/recommendations", json=body)
    assert answer.status_code == 422 and says in answer.json()["detail"]
    assert "112" in answer.json()["guidance"] and "4321" not in answer.text


def test_every_kind_of_answer_on_a_city(city):
    site = client(city, NOW)
    first = site.post("/api/v1/recommendations", json=TOWN).json()["hospitals"][0]
    route = site.post("/api/v1/routes", json={**TOWN, "hospital_id": first["hospital_id"]}).json()
    assert route["travel_min"] == pytest.approx(first["travel_min"], abs=0.06) and route["steps"][0]["text"]
    street = next(step["street"] for step in route["steps"] if step["street"])
    assert site.post("/api/v1/places", json={"query": street}).json()["places"][0]["name"] == street
    for name in ("forecasts", "waits"):
        answer = site.get(f"/api/v1/{name}").json()
        assert answer["simulated"] and [len(each["hours"]) for each in answer["hospitals"]] == [24] * 8
    detail = site.get(f"/api/v1/hospitals/{first['hospital_id']}").json()
    assert [each["time"][11:13] for each in detail["today"]] == [f"{hour:02}" for hour in range(15)]
    assert detail["today"][-1]["count"] == detail["conditions"]["count"]
    assert 'carecast_hospitals{data="fresh"} 8.0' in site.get("/metrics").text


def test_uploads_need_a_key_and_show_at_once(tmp_path):
    made = workspace(tmp_path)
    site, key = client(made), {"Authorization": f"Bearer {made.keys.add('feed', 'upload')}"}
    for path in ("series?metric=present", "series?metric=nonsense", "visits"):
        for headers in ({}, {"Authorization": "Bearer wrong"}):
            assert site.post(f"/api/v1/{path}", content=CSV, headers=headers).status_code == 401
    assert counts(site) == [None, None]
    sent = [
        site.post("/api/v1/series?metric=present", content=body, headers=key)
        for body in (CSV + b"\n" * 20_000, gzip.compress(CSV))
    ]
    assert [(each.json()["added"], each.json()["unchanged"]) for each in sent] == [(1, 0), (0, 1)]
    assert list(sent[0].json()["skipped"].values()) == [1] and counts(site) == [17, None]

    log = b"hospital_id,Came,started_at\na,2025-03-05 10:00,2025-03-05 10:20\n"
    assert site.post("/api/v1/visits?column=arrived_at=Came", content=log, headers=key).json()["added"] == 1
    refused = site.post("/api/v1/visits", content=b"x,y\n1,2\n", headers=key)
    assert refused.status_code == 422 and refused.json()["detail"].startswith("the upload")
    assert "?column=arrived_at=THEIRS" in refused.json()["detail"]
    refused = site.post(
        "/api/v1/series?metric=waiting", content=b"time,value\n2025-03-05 10:00,4\n", headers=key
    )
    assert "?hospital_id=" in refused.json()["detail"] and "--" not in refused.json()["detail"]


def test_new_data_and_settings_show_without_a_restart(tmp_path):
    made = workspace(tmp_path)

    def becomes(expected):
        deadline = time.monotonic() + 60
        while counts(site) != expected:
            assert time.monotonic() < deadline
            time.sleep(0.1)

    with client(made) as site:
        add(made, "a", [4])
        becomes(["few", None])
        with (tmp_path / "carecast.toml").open("a") as settings:
            settings.write("[public]\nfew_up_to = 3\n")
        becomes([4, None])


def test_an_unreadable_workspace_fails_health_and_still_gives_guidance(tmp_path, monkeypatch):
    made = workspace(tmp_path)
    add(made, "a", [17], now := moment(None, made.zone))
    site = client(made, None)
    (tmp_path / "carecast.toml").write_text("[broken")
    site.app.state.live.keep_up()
    assert site.get("/health").status_code == 503 and counts(site) == [17, None]
    monkeypatch.setattr(live_module, "moment", lambda *_: now + timedelta(hours=2))
    site.app.state.live.keep_up()
    answer = site.post("/api/v1/recommendations", json=HERE).json()
    assert answer["nearest_emergency"] and counts(site) == [None, None]


def test_a_position_reaches_no_log_metric_or_file(tmp_path, monkeypatch, caplog):
    made = workspace(tmp_path)
    site = client(made, None)
    assert site.post("/api/v1/routes", json={**HERE, "hospital_id": "way/7"}).status_code == 200
    site.app.state.live.keep_up()
    assert [route[0] for route in made.routes_opened().routes()] == [1]

    def fail(_snapshot, request, *_more):
        raise ValueError(request.lat)

    monkeypatch.setattr(live_module, "rank", fail)
    caplog.handler.setFormatter(logs._JsonLines())
    with caplog.at_level(logging.INFO, "carecast"):
        failed = site.post("/api/v1/recommendations", json=HERE)
    assert failed.status_code == 500 and "ValueError" in caplog.text
    kept = b"".join(path.read_bytes() for path in tmp_path.iterdir() if path.is_file())
    assert "45.004" not in failed.text + caplog.text + site.get("/metrics").text and b"45.004" not in kept


def test_limits_and_headers(tmp_path):
    tiles = "https://tiles.example.org/{z}/{x}/{y}.png"
    site = client(workspace(tmp_path, WebSettings(burst=4, requests_per_s=0.001, tile_url=tiles)))
    large = b" " * 20_000 + json.dumps(HERE).encode()
    answers = [site.post("/api/v1/recommendations", content=body) for body in (large, iter([large]))]
    answers += [site.get(path) for path in ("/nowhere", "/", "/", "/api/v1/hospitals", "/static/site.css")]
    assert [answer.status_code for answer in answers] == [413, 413, 404, 200, 429, 429, 200]
    assert int(answers[4].headers["Retry-After"]) > 0 and "112" in answers[4].text
    for answer in answers:
        policy = answer.headers["Content-Security-Policy"]
        assert policy.startswith("default-src 'self'") and "unsafe" not in policy
        assert policy.endswith("img-src 'self' https://tiles.example.org")


def test_serve_prints_a_link_that_signs_in_and_refuses_a_taken_port(tmp_path, cli):
    workspace(tmp_path)
    command = [sys.executable, "-m", "carecast", "serve", "-w", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            home, _, link = (server.stdout.readline().split()[-1] for _ in range(3))
            assert home.startswith("http://127.0.0.1:")
            with httpx2.Client(follow_redirects=True, timeout=60, trust_env=False) as browser:
                assert [browser.get(url).status_code for url in (f"{home}ops", link)] == [401, 200]
                assert {browser.get(f"{home}health").status_code for _ in range(490)} == {200}
            taken = cli("serve", "-w", tmp_path, "--port", httpx2.URL(home).port, fails=True)
            assert "--port" in taken.stderr
        finally:
            server.terminate()
    assert server.returncode == 0


def test_schemathesis_finds_no_server_error_and_no_answer_off_its_schema(own_city, tmp_path):
    from carecast.web.server import serving

    with (own_city.folder / "carecast.toml").open("a") as settings:
        settings.write("[web]\nburst = 1000000\n")
    (tmp_path / "schemathesis.toml").write_text(
        '[parameters]\n"path.hospital_id" = "sim-1"\n"query.hospital_id" = "sim-2"\n'
    )
    checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance"
    with serving(type(own_city)(own_city.folder), now=NOW) as url:
        command = [
            Path(sys.executable).with_name("schemathesis"),
            "run",
            f"{url}/openapi.json",
            "--checks",
            checks,
        ]
        command += [
            "--header",
            f"Authorization: Bearer {own_city.keys.add('test', 'upload')}",
            "--max-examples",
            "15",
        ]
        command += ["--seed", "1", "--phases", "examples,coverage,fuzzing", "--no-shrink"]
        run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr

"""The shipped nginx site over HTTPS on loopback, before a workspace on PostgreSQL."""

import re
import socket
import ssl
import subprocess
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

import httpx2
import pytest

from carecast.hospitals import Hospital, Hospitals
from carecast.service.uploads import UPLOAD_LIMIT_S
from carecast.store.database import WRITER_WAIT_S
from carecast.web.server import serving
from carecast.workspace import Workspace
from tests.web.sites import HERE, NOON

SITE = (Path(__file__).parents[2] / "docs/deploy/nginx.conf").read_text()


@contextmanager
def nginx(program, folder, upstream):
    """Only the addresses and the certificate's paths differ from the shipped site. Gives its URL and certificate."""
    certificate, key = folder / "hospitals.pem", folder / "hospitals.key"
    make = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1 -subj /CN=localhost"
    command = [program("openssl"), *make.split(), "-addext", "subjectAltName=IP:127.0.0.1"]
    subprocess.run([*command, "-out", certificate, "-keyout", key], check=True, capture_output=True)
    site = SITE.replace("/etc/ssl", str(folder)).replace("http://127.0.0.1:8000", upstream)
    limits = "\n".join(re.findall(r"^#     (.+)", SITE, re.MULTILINE))
    scratch = "".join(
        f"{kind}_temp_path {kind};" for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        address = f"127.0.0.1:{probe.getsockname()[1]}"
    site = site.replace("listen 443", f"listen {address}")
    (folder / "nginx.conf").write_text(
        f"daemon off; pid pid; {limits} http {{ access_log off; {scratch}\n{site} }}"
    )
    command = [program("nginx", "/usr/sbin"), "-p", folder, "-c", "nginx.conf", "-e", "stderr"]
    with subprocess.Popen(command) as process:
        try:
            while not (folder / "pid").exists():  # It is written once nginx holds the port.
                assert process.poll() is None
                time.sleep(0.02)
            yield f"https://{address}", ssl.create_default_context(cafile=certificate)
        finally:
            process.terminate()


@pytest.fixture(scope="module")
def proxied(program, new_postgres, tmp_path_factory):
    folder = tmp_path_factory.mktemp("nginx")
    hospitals = Hospitals([Hospital(id="a", name="Northgate", lat=45.01, lon=7.0)])
    made = Workspace.create(folder / "w", hospitals, "Europe/Rome", database=new_postgres())
    with (
        serving(made, now=NOON) as upstream,
        nginx(program, folder, upstream) as (url, trust),
        httpx2.Client(base_url=url, verify=trust, trust_env=False, timeout=60) as browser,
    ):
        yield made, browser


def test_a_ward_uploads_and_a_manager_signs_in_downloads_and_signs_out(proxied):
    made, browser = proxied
    feed = {"Authorization": f"Bearer {made.keys.add('feed', 'upload', ['a'])}"}
    body = b"hospital_id,time,value\na,2025-03-05T12:00Z,7\n" + b"\n" * 2_000_000
    assert browser.post("/api/v1/series?metric=present", content=body, headers=feed).json()["added"] == 1
    assert browser.get("/api/v1/crowding").json()["hospitals"][0]["count"] == "few"
    assert browser.get("/ops").status_code == 401

    signed_in = browser.post("/ops/sign-in", data={"key": made.keys.add("desk", "view")})
    assert {"Secure", "HttpOnly"} <= set(signed_in.headers["Set-Cookie"].split("; "))
    assert signed_in.headers["Location"] == "/ops" and "Northgate" in browser.get("/ops").text
    assert ",7" in browser.get("/ops/downloads/readings.csv?hospital=a").text
    browser.post("/ops/sign-out")
    assert browser.get("/ops").status_code == 401 and browser.get("/metrics").status_code == 404
    assert [each.action for each in made.audit.events(who="desk")] == ["sign-out", "download", "sign-in"]


def test_more_stalled_clients_than_debian_s_nginx_has_room_for_hold_no_patient_up(proxied):
    _, browser = proxied
    with ExitStack() as held:
        for _ in range(1100):
            held.enter_context(socket.create_connection(("127.0.0.1", browser.base_url.port))).sendall(
                b"\x16"
            )
        answer = browser.post("/api/v1/recommendations", json=HERE, headers={"Connection": "close"})
        assert answer.status_code == browser.get("/").status_code == 200


def test_nginx_waits_longer_than_carecast_does():
    page, upload = re.search(r"read_timeout (\d+)s;.*read_timeout (\d+)m;", SITE, re.DOTALL).groups()
    assert int(page) > WRITER_WAIT_S and 60 * int(upload) > UPLOAD_LIMIT_S + 60

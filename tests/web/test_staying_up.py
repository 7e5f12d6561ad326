"""Large uploads and stalled clients, against a real server."""

import gzip
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, suppress
from urllib.parse import urlsplit

import httpx2

from carecast.scratch import sweep
from carecast.web import connections
from carecast.web.server import serving
from carecast.web.settings import WebSettings
from tests.web.sites import HERE, NOON, client, workspace

CSV = b"hospital_id,time,value\na,2025-03-05T12:00Z,17\n"
SERIES = "/api/v1/series?metric=present"
STALLS = (
    b"",
    b"GET /health HTTP/1.1\r\nHost: x\r\n",
    b"POST /api/v1/recommendations HTTP/1.1\r\nHost: x\r\nContent-Length: 99\r\n\r\n{",
)


def connect(url, sent=b""):
    connection = socket.create_connection(("127.0.0.1", urlsplit(url).port), timeout=60)
    connection.sendall(sent)
    return connection


def is_closed(connection):
    with suppress(ConnectionError):
        return connection.recv(1) == b""
    return True


def recommend(url):
    return httpx2.post(f"{url}/api/v1/recommendations", json=HERE, trust_env=False, timeout=60).status_code


def test_stalled_clients_give_way_to_a_patient_oldest_first(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "MOST_CONNECTIONS", 12)
    with serving(workspace(tmp_path), now=NOON) as url, ExitStack() as held:
        assert recommend(url) == 200
        stalled = [held.enter_context(connect(url, sent)) for sent in STALLS * 12]
        assert recommend(url) == 200
        for connection in stalled:
            connection.settimeout(0.02)
        left = 0
        for connection in stalled:
            try:
                assert is_closed(connection)
            except TimeoutError:
                left += 1
        assert 0 < left <= 12


def test_a_request_may_be_slow_but_may_not_stall_or_trickle(tmp_path, monkeypatch):
    monkeypatch.setattr(connections, "PATIENCE_S", 2.0)
    monkeypatch.setattr(connections, "_TICK_S", 0.1)
    with serving(workspace(tmp_path), now=NOON) as url, ExitStack() as held:
        assert recommend(url) == 200
        endless = b"GET /health HTTP/1.1\r\nCookie: " + b"x" * 70_000
        stalled = [held.enter_context(connect(url, sent)) for sent in (*STALLS, endless)]
        body = b'{"query": "a"}'.rjust(10_000)
        head = b"POST /api/v1/places HTTP/1.1\r\nHost: x\r\nContent-Length: 10000\r\n\r\n"
        slow, trickle = (held.enter_context(connect(url, head)) for _ in range(2))
        for start in range(0, len(body), 500):
            time.sleep(0.2)
            slow.sendall(body[start : start + 500])
            with suppress(ConnectionError):
                trickle.sendall(b" ")
        assert slow.recv(12) == b"HTTP/1.1 200"
        trickle.settimeout(1)
        assert all(map(is_closed, [trickle, *stalled]))


def test_an_upload_past_its_memory_is_refused_and_the_next_is_stored(tmp_path):
    made = workspace(tmp_path, WebSettings(upload_memory_mb=256))
    key = {"Authorization": f"Bearer {made.keys.add('feed', 'upload')}"}
    block = gzip.compress(b"".join(b"a,2025-03-05T11:00Z,%d\n" % n for n in range(100_000)))
    with client(made, headers=key) as site:
        large = site.post(SERIES, content=gzip.compress(CSV) + block * 100)
        assert large.status_code == 413 and "256 MB of memory" in large.json()["detail"]
        assert made.ingests().is_empty()
        assert site.post(SERIES, content=CSV).json()["added"] == 1


def test_the_body_of_a_killed_upload_goes_at_the_next_start(tmp_path, monkeypatch):
    made, scratch = workspace(tmp_path / "w"), tmp_path / "tmp"
    scratch.mkdir()
    monkeypatch.setenv("TMPDIR", str(scratch))
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    command = [
        sys.executable,
        "-m",
        "carecast",
        "serve",
        "-w",
        made.folder,
        "--port",
        "0",
        "--only",
        "console",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            url, key = server.stdout.readline().split()[-1], made.keys.add("feed", "upload")
            head = f"POST {SERIES} HTTP/1.1\r\nHost: x\r\nAuthorization: Bearer {key}\r\nContent-Length: 999999\r\n\r\n"
            with connect(url, head.encode() + CSV * 1000):
                deadline = time.monotonic() + 60
                while not any(path.stat().st_size for path in scratch.glob(".*/work/*")):
                    assert time.monotonic() < deadline
                    time.sleep(0.05)
                sweep(scratch)
                server.kill()
                server.wait()
        finally:
            server.kill()
    made.keys.revoke("feed")
    assert len(list(scratch.iterdir())) == 1
    with client(made):
        assert not list(scratch.iterdir())


def test_a_server_with_few_open_files_outlasts_more_stalled_clients_than_that(tmp_path):
    workspace(tmp_path)
    command = ["sh", "-c", 'ulimit -n 256 && exec "$@"', "sh", sys.executable, "-m", "carecast", "serve"]
    command += ["-w", tmp_path, "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server, ExitStack() as held:
        held.callback(server.terminate)
        url = server.stdout.readline().split()[-1].rstrip("/")
        assert recommend(url) == 200
        for sent in STALLS * 150:
            with suppress(ConnectionError):
                held.enter_context(connect(url, sent))
        time.sleep(0.2)  # While it is out of files, the system itself refuses newcomers.
        assert recommend(url) == 200


def test_an_upload_with_no_room_for_its_body_is_told_to_come_again(tmp_path, monkeypatch):
    made = workspace(tmp_path)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "gone"))
    key = {"Authorization": f"Bearer {made.keys.add('feed', 'upload')}"}
    answer = client(made).post(SERIES, content=CSV, headers=key)
    assert (answer.status_code, answer.headers["Retry-After"]) == (503, "60")

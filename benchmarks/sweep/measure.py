"""Run a scene's cases in processes of their own, and take their time and memory. It needs Linux.

This module imports nothing heavy, since a child's peak memory starts from its parent's.
"""

import ctypes
import json
import os
import re
import shlex
import statistics
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import contextmanager
from functools import cache
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from typing import NamedTuple

from benchmarks.sweep.cases import NOW

CARECAST = [sys.executable, "-m", "carecast"]
_PLACEHOLDERS = {
    "{hospital_id:path}": "h0",
    "{table}": "readings",
    "{rest:path}": "nowhere",
    "{file}": "waits.csv",
}
_KEYED = ("/ops", *(f"/api/v1/{name}" for name in ("readings", "board", "beds", "performance")))
_REPEATS = 3


class Cost(NamedTuple):
    wall_s: float
    cpu_s: float
    peak_mb: float
    again_s: float | None = None
    """A route's median wall time once it has been asked before."""


class CaseError(Exception):
    """A case that fails has no cost: refusing is quick."""


class _Accepting(BaseHTTPRequestHandler):
    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        self.send_response_only(204)
        self.end_headers()


@cache
def _receiver():
    """The address of a webhook on loopback, for warnings to go to."""
    server = HTTPServer(("127.0.0.1", 0), _Accepting)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}/"


def _environment():
    """Bytecode is kept, as an install has it."""
    kept = {name: value for name, value in os.environ.items() if name != "PYTHONDONTWRITEBYTECODE"}
    path = os.pathsep.join(filter(None, [kept.get("PYTHONPATH"), str(Path(__file__).parents[2])]))
    return {**kept, "CARECAST_WORKSPACE": "w", "PYTHONPATH": path, "SWEEP_RECEIVER": _receiver()}


def _run(words, folder):
    """The process's cost and output. Its standard input is the folder's stdin.txt."""
    (folder / "stdin.txt").touch()
    with tempfile.TemporaryFile("w+") as output, (folder / "stdin.txt").open() as given:
        started_s = time.perf_counter()
        child = subprocess.Popen(
            words, stdin=given, stdout=output, stderr=output, cwd=folder, env=_environment()
        )
        _, status, used = os.wait4(child.pid, 0)
        wall_s, child.returncode = time.perf_counter() - started_s, os.waitstatus_to_exitcode(status)
        output.seek(0)
        if child.returncode:
            raise CaseError(f"{shlex.join(words[1:])[:200]} failed in {folder}:\n{output.read()[-2000:]}")
        return Cost(wall_s, used.ru_utime + used.ru_stime, used.ru_maxrss / 1024), output.read()


def write_inputs(scene, size, folder):
    _run(
        [sys.executable, "-c", f"from benchmarks.sweep import inputs; inputs.{scene.inputs}({size})"], folder
    )


def command(case, size, folder):
    return _run([*CARECAST, *shlex.split(case.line.format(size=size))], folder)[0]


def calls(setup, cases, folder):
    """One process makes them all, so a library's import is paid by the first call that needs it."""
    _run(
        [sys.executable, "-m", __name__, f"import carecast\n{setup}", *(case.code for case in cases)], folder
    )
    return [Cost(*cost) for cost in json.loads((folder / "costs.json").read_text())]


def routes(cases, folder):
    """The server's start, up to its first answer, and then each route."""
    keys = {
        role: _run([*CARECAST, "keys", "add", role, "--role", role], folder)[1].split()[0]
        for role in ("view", "upload")
    }
    words, started_s = [*CARECAST, "serve", "--port", "0", "--now", NOW], time.perf_counter()
    with subprocess.Popen(words, stdout=subprocess.PIPE, text=True, cwd=folder, env=_environment()) as server:
        try:
            if not (address := re.search(r"http://([^/]+)", server.stdout.readline())):
                raise CaseError(f"The server did not start in {folder}.")
            connection = HTTPConnection(address[1])
            connection.request("GET", "/static/site.css")
            connection.getresponse().read()
            costs = [Cost(time.perf_counter() - started_s, _cpu_s(server.pid), _peak_mb(server.pid))]
            for case in cases:
                with _watching(server.pid, costs):
                    _ask(connection, case, keys, folder)
                again_s = statistics.median(_ask(connection, case, keys, folder) for _ in range(_REPEATS))
                costs[-1] = costs[-1]._replace(again_s=again_s)
            return costs
        finally:
            server.terminate()


def _ask(connection, case, keys, folder):
    """The seconds that an answer takes."""
    method, path = case.name.split()
    for placeholder, value in _PLACEHOLDERS.items():
        path = path.replace(placeholder, value)
    headers, body = {"Accept-Encoding": "gzip"}, case.body and case.body.replace("{key}", keys["view"])
    if path in ("/api/v1/series", "/api/v1/visits"):
        headers["Authorization"] = f"Bearer {keys['upload']}"
    elif path.startswith(_KEYED) and not path.endswith("sign-in"):
        headers["Authorization"] = f"Bearer {keys['view']}"
    if body and body.startswith("@"):
        body = (folder / body[1:]).read_bytes()
    elif body:
        headers["Content-Type"] = "application/" + (
            "json" if body.startswith("{") else "x-www-form-urlencoded"
        )
    started_s = time.perf_counter()
    connection.request(method, path + case.query, body, headers)
    answer = connection.getresponse()
    answer.read()
    if answer.status != case.status:
        raise CaseError(f"{case.name} answered {answer.status} in {folder}.")
    return time.perf_counter() - started_s


@contextmanager
def _watching(pid, costs):
    """Adds what the block costs a running process to `costs`."""
    Path(f"/proc/{pid}/clear_refs").write_text("5")  # The peak starts again from what is resident now.
    wall_s, cpu_s = time.perf_counter(), _cpu_s(pid)
    yield
    costs.append(Cost(time.perf_counter() - wall_s, _cpu_s(pid) - cpu_s, _peak_mb(pid)))


def _cpu_s(pid):
    clock = ctypes.c_int()
    ctypes.CDLL(None).clock_getcpuclockid(pid, ctypes.byref(clock))
    return time.clock_gettime(clock.value)


def _peak_mb(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def _make_calls(setup, *codes):
    names, costs = {}, []
    exec(setup, names)
    for code in codes:
        with _watching(os.getpid(), costs):
            exec(code, names)
    Path("costs.json").write_text(json.dumps(costs))


if __name__ == "__main__":
    _make_calls(*sys.argv[1:])

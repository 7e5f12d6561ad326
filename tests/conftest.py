import gc
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import settings

# The tests have a process on each core already, and these libraries' idle threads spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

pytest_plugins = ["tests.databases"]

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    gc.freeze()  # Or each full collection would walk all that has been imported.
    gc.set_threshold(50_000)  # As the command line does.


def missing(reason):
    (pytest.fail if os.environ.get("CI") else pytest.skip)(reason)


@pytest.fixture(scope="session")
def program():
    """Gives the path of a program that a test needs. `folders` are searched after PATH."""

    def find(name, *folders):
        path = os.pathsep.join([os.environ.get("PATH", ""), *map(str, folders)])
        return shutil.which(name, path=path) or missing(f"{name} is not installed")

    return find


@pytest.fixture(scope="session")
def data():
    """The folder of real data, which is not part of the repository."""
    folder = Path(os.environ.get("CARECAST_DATA", Path(__file__).parents[2] / "shared" / "data"))
    if not folder.is_dir():
        missing("no real data: set CARECAST_DATA to its folder")
    return folder


@pytest.fixture
def cli(monkeypatch, capsys):
    """Run the command line in this process. It must succeed, or with `fails=True` must fail."""
    from carecast.cli import main

    # A command that gives way would lower the priority of every later test.
    monkeypatch.setattr("carecast.parallel.give_way", lambda: None)
    monkeypatch.delenv("COLUMNS", raising=False)  # A worker of xdist may inherit a width.

    def run(*arguments, fails=False):
        monkeypatch.setattr(sys, "argv", ["carecast", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        out, err = capsys.readouterr()
        assert bool(stopped.value.code) == fails, out + err
        return subprocess.CompletedProcess(arguments, stopped.value.code, out, err)

    return run


@pytest.fixture
def publisher():
    from tests.publisher import publishing

    with publishing() as server:
        yield server


@pytest.fixture
def pem(program, tmp_path):
    """A self-signed certificate for 127.0.0.1, with its key."""
    make = "req -x509 -newkey ed25519 -nodes -subj /CN=me -addext subjectAltName=IP:127.0.0.1 -keyout -"
    made = subprocess.run([program("openssl"), *make.split()], check=True, capture_output=True)
    (path := tmp_path / "site.pem").write_bytes(made.stdout)
    return path

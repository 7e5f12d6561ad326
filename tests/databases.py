"""Both kinds of database. CARECAST_TEST_POSTGRES may name a superuser's URL; otherwise a server is started."""

import os
import secrets
import shutil
import socket
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import urlsplit

import pytest

PASSWORD = "open-sesame-7731"


@pytest.fixture(scope="session")
def superuser_url(program):
    if url := os.environ.get("CARECAST_TEST_POSTGRES"):
        yield url
        return
    pg_ctl = program("pg_ctl", *sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))
    user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.socket() as probe:
        password = secrets.token_hex(8)
        Path(folder, "password").write_text(password)
        if user:
            for path in (folder, Path(folder, "password")):
                shutil.chown(path, user)
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
        probe.close()

        def control(*arguments):
            subprocess.run([pg_ctl, "-s", "-D", "data", *arguments], cwd=folder, user=user, check=True)

        control(
            "initdb", "-o", "-U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync"
        )
        control("start", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k '' -F")
        try:
            yield f"postgresql://postgres:{password}@127.0.0.1:{port}/postgres"
        finally:
            control("stop", "-m", "immediate")


@pytest.fixture(scope="session")
def new_postgres(superuser_url):
    """Gives the URL of an empty database, whose owner is no superuser."""
    import psycopg  # The core of the tests runs without it.

    role, made = f"carecast_{secrets.token_hex(4)}", []
    with psycopg.connect(superuser_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD '{PASSWORD}'")

        def new():
            made.append(f"{role}_{len(made)}")
            admin.execute(f"CREATE DATABASE {made[-1]} OWNER {role}")
            return f"postgresql://{role}:{PASSWORD}@{urlsplit(superuser_url).netloc.rpartition('@')[2]}/{made[-1]}"

        yield new
        for name in made:
            admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
        admin.execute(f"DROP ROLE {role}")


@pytest.fixture(scope="session", params=["sqlite", "postgres"])
def new_url(request):
    """Runs a test on both databases. SQLite's URL is None."""
    return request.getfixturevalue("new_postgres") if request.param == "postgres" else lambda: None

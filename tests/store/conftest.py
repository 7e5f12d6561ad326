import subprocess

import psycopg
import pytest

from tests.store.workspaces import make


@pytest.fixture
def workspace(tmp_path, new_url):
    return make(tmp_path / "workspace", new_url())


@pytest.fixture
def stored_bytes(request):
    """Gives the bytes of a workspace's files, and on PostgreSQL those of its tables' files too."""

    def read(workspace):
        files = [path for path in workspace.folder.rglob("*") if path.is_file()]
        # Closing a file here would release this process's SQLite locks on it.
        found = subprocess.run(["cat", *files], capture_output=True, check=True).stdout
        if not workspace.store.database.name.startswith("postgresql:"):
            return found
        with psycopg.connect(request.getfixturevalue("superuser_url"), autocommit=True) as admin:
            admin.execute("CHECKPOINT")
            query = r"""
                SELECT pg_read_binary_file(format('base/%%s/%%s', oid, file))
                FROM pg_database, pg_ls_dir('base/' || oid) AS file
                WHERE datname = %s AND substring(file FROM '^\d+')::bigint >= 16384
            """  # Lower numbers are the server's own catalogs.
            tables = admin.execute(query, [workspace.store.database.name.rpartition("/")[2]], binary=True)
            return found + b"".join(content for (content,) in tables)

    return read

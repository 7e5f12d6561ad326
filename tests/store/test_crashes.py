"""A few of the faults that benchmarks/crashes.py deals by the hundred. Its functions hold the checks."""

import random

import pytest

from benchmarks import crashes
from carecast.errors import WorkspaceError
from tests.store.workspaces import make


def test_a_killed_or_starved_command_is_finished_by_running_it_again(tmp_path, new_url):
    url = new_url()
    for job in crashes.jobs(tmp_path / "workspace", tmp_path, url, days=2):
        assert crashes.kill(job, 1 if url else 2, random.Random(job.name))["faults"]
        if not url:
            assert crashes.fill_disk(job, [0 if job.name == "ingest series" else 40_000])["faults"] == 1


def test_a_full_disk_is_named(tmp_path):
    workspace = make(tmp_path, None)
    with pytest.raises(WorkspaceError, match="the disk is full"), workspace.store.write() as session:
        session.transaction.execute("PRAGMA max_page_count=50")
        session.save_model("large", bytes(1_000_000))
    with workspace.store.read() as session:
        assert session.model("large") is None

"""S3, against SeaweedFS on loopback."""

import gzip
import io
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from polars.testing import assert_frame_equal
from pyarrow.fs import S3FileSystem

import carecast
from benchmarks.workspaces import kept_pings, new_workspace
from carecast.readers.pings import tasks
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from carecast.store.blocks import Folder
from carecast.store.manifest import Storage
from tests.logs import HOSPITALS, at
from tests.spark.test_shards import on_cluster
from tests.store.workspaces import add_pings, day_of_pings

ZONE = "America/Toronto"


@pytest.fixture(scope="module")
def pings():
    end = datetime(2025, 3, 29, tzinfo=ZoneInfo(ZONE))
    return simulate_city(HOSPITALS, end, Scenario(days=2, ping_gap_min=25, phone_share=0.25)).pings


@pytest.fixture(scope="module", autouse=True)
def bucket(program, tmp_path_factory, pings):
    weed = program("weed", Path(__file__).parents[2] / "build" / "s3" / "bin")
    folder = tmp_path_factory.mktemp("s3")
    user = {
        "name": "tests",
        "credentials": [{"accessKey": "tests", "secretKey": "secret"}],
        "actions": ["Admin"],
    }
    (folder / "users.json").write_text(json.dumps({"identities": [user]}))
    with ExitStack() as held:
        ports = {
            f"{part}.port{kind}": held.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
            for part in ("master", "volume", "filer", "s3")
            for kind in ("", ".grpc")
        }
    options = ports | {
        "ip": "127.0.0.1",
        "dir": folder,
        "s3.config": folder / "users.json",
        "s3.port.iceberg": 0,
    }
    options |= {"master.telemetry": "false", "master.peers": "none", "master.volumeSizeLimitMB": 64}
    command = [weed, "server", "-s3", *(f"-{name}={value}" for name, value in options.items())]
    with (folder / "log").open("w") as log, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=folder)
        try:
            while f"at http port {ports['s3.port']}" not in (said := (folder / "log").read_text()):
                assert process.poll() is None, said
                time.sleep(0.1)
            patch.setenv("AWS_ENDPOINT_URL", address := f"http://127.0.0.1:{ports['s3.port']}")
            patch.setenv("AWS_ACCESS_KEY_ID", "tests")
            patch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
            fill(address, pings)
            yield
        finally:
            process.kill()
            process.wait()


def fill(address, pings):
    store = S3FileSystem(
        access_key="tests",
        secret_key="secret",
        region="us-east-1",
        endpoint_override=address,
        allow_bucket_creation=True,
        allow_delayed_open=True,
    )
    store.create_dir("logs")
    third, parquet = len(pings) // 3, io.BytesIO()
    pings[third : 2 * third].write_parquet(parquet, row_group_size=500)
    files = {
        "day/a.csv": pings[:third].write_csv().encode(),
        "day/b.parquet": parquet.getvalue(),
        "day/late/c.csv.gz": gzip.compress(pings[2 * third :].write_csv().encode()),
        "day/_temporary/d.csv": b"unfinished",
        "day/_SUCCESS": b"",
        "cut.parquet": parquet.getvalue()[:-100],
    }
    for name, content in files.items():
        with store.open_output_stream(f"logs/{name}", compression=None) as file:
            file.write(content)


def count(source):
    return carecast.count_outpatients(source, HOSPITALS, ZONE)


@pytest.mark.parametrize("source", ["s3://logs/day/", ["s3://logs/day/[ab].*", "s3a://logs/*/late/c.csv.gz"]])
def test_a_folder_or_glob_counts_as_the_local_pings_do(pings, source):
    assert_frame_equal(count(source), count(pings))


def test_an_ingest_reads_a_remote_file_in_pieces(pings, tmp_path, monkeypatch):
    monkeypatch.setattr(tasks, "LEAST_PIECE_BYTES", 1)
    workspace = new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone=ZONE)])
    with on_cluster(6) as cluster:
        workspace.ingest("pings", "s3://logs/day", now=at(24 * 400), warn=False)
    assert len(cluster.tasks) > 3
    assert_frame_equal(workspace.export("counts"), count(pings), abs_tol=0.011)


def test_shards_in_s3_are_erased_backed_up_and_kept_from_a_copy(tmp_path):
    def bucket_holds(device):
        return any(device in stored.read(name).get_column("device", default=[]) for name in stored.names())

    stored, region, devices = Folder("s3://logs/shards"), Region(timezone="UTC"), ["first", "second"]
    remote = new_workspace(tmp_path / "remote", HOSPITALS, [region, Storage(ping_shards=stored.address)])
    local = new_workspace(tmp_path / "local", HOSPITALS, [region])
    for workspace in (remote, local):
        add_pings(workspace, day_of_pings(0, devices))
    hashes = set(kept_pings(remote, "stays")["device"])
    assert [bucket_holds(device) for device in hashes] == [True, True] and not (
        remote.folder / "ping-shards"
    ).exists()
    assert remote.forget("device", "first") == local.forget("device", "first") == (1, True)
    assert sorted(bucket_holds(device) for device in hashes) == [False, True]

    remote.backup(tmp_path / "backup.zip")
    copy, before = carecast.Workspace.restore(tmp_path / "backup.zip", tmp_path / "copy"), stored.names()
    with pytest.raises(carecast.CarecastError, match="shards of another workspace"):
        add_pings(copy, day_of_pings(1, devices))
    assert stored.names() == before
    for workspace in (copy, remote):  # The original's then move back to its own folder.
        settings = workspace.settings_file
        settings.write_text(settings.read_text().replace("ping_shards", "# ping_shards"))
    for folder in (local.folder, copy.folder, remote.folder):
        add_pings(workspace := carecast.Workspace(folder), day_of_pings(1, devices))
        assert_frame_equal(workspace.export("counts"), local.export("counts"))
    assert stored.names() == {"owner"}


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("s3://logs/night", "No such file"),
        ("s3://logs/cut.parquet", "truncated or damaged"),
        ("s3://reader:hunter2@logs/day", "AWS_ACCESS_KEY_ID"),
    ],
)
def test_a_bad_address_names_its_cause(address, cause):
    with pytest.raises(carecast.InputError, match=cause) as raised:
        count(address)
    assert "hunter2" not in str(raised.value)


def test_with_no_keys_and_no_region_no_metadata_service_is_asked():
    with socket.create_server(("127.0.0.1", 0)) as metadata:
        address = f"http://127.0.0.1:{metadata.getsockname()[1]}"
        variables = {name: value for name, value in os.environ.items() if not name.startswith("AWS_")} | {
            "AWS_ENDPOINT_URL": os.environ["AWS_ENDPOINT_URL"],
            "AWS_EC2_METADATA_SERVICE_ENDPOINT": address,
            "AWS_CONTAINER_CREDENTIALS_FULL_URI": address,
        }
        read = "from carecast.tabular.sources import origins; origins('s3://logs/day/a.csv')"
        run = subprocess.run([sys.executable, "-c", read], env=variables, capture_output=True, text=True)
        assert "The storage could not be read" in run.stderr, "the file is private"
        metadata.setblocking(False)
        with pytest.raises(BlockingIOError):
            metadata.accept()

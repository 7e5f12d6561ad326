"""S3, against a server on loopback."""

import gzip
import io
import os
import re
import socket
import subprocess
import sys
import time
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import pytest
from polars.testing import assert_frame_equal
from pyarrow.fs import S3FileSystem

import carecast
from benchmarks.workspaces import new_workspace
from carecast.readers.pings import tasks
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from tests.logs import HOSPITALS, at
from tests.spark.test_shards import on_cluster

ZONE = "America/Toronto"


@pytest.fixture(scope="module")
def pings():
    end = datetime(2025, 3, 29, tzinfo=ZoneInfo(ZONE))
    return simulate_city(HOSPITALS, end, Scenario(days=2, ping_gap_min=25, phone_share=0.25)).pings


@pytest.fixture(scope="module", autouse=True)
def bucket(program, tmp_path_factory, pings):
    server = program("moto_server", Path(__file__).parents[2] / "build" / "s3" / "bin")
    said = tmp_path_factory.mktemp("s3") / "log"
    with said.open("w") as log, pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        process = subprocess.Popen([server, "-H", "127.0.0.1", "-p", "0"], stdout=log, stderr=log)
        try:
            while not (address := re.search(r"Running on (http://127\.0\.0\.1:\d+)\s", said.read_text())):
                assert process.poll() is None, said.read_text()
                time.sleep(0.1)
            patch.setenv("AWS_ENDPOINT_URL", address[1])
            patch.setenv("AWS_ACCESS_KEY_ID", "reader")
            patch.setenv("AWS_SECRET_ACCESS_KEY", "secret")
            fill(address[1], pings)
            yield
        finally:
            process.kill()
            process.wait()


def fill(address, pings):
    store = S3FileSystem(
        access_key="writer",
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

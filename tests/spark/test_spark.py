"""Real Spark, in one local session, against the local engine."""

import os
import pickle
import re
from datetime import datetime
from pathlib import Path
from zoneinfo import ZoneInfo

import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.wait_logs import walk_in_log
from benchmarks.workspaces import kept_pings, new_workspace
from carecast.forecasting.dual_lstm import DualLSTM
from carecast.parallel import job_map, spread
from carecast.readers.pings import tasks
from carecast.reports.geojson import write_hospitals
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from carecast.tabular.sources import File
from tests.conftest import missing
from tests.forecasting.made_up import counts, rates, table
from tests.logs import HOSPITALS

ZONE = "America/Toronto"
SERIES = pl.concat([table(counts(rates(21), seed), name=name) for seed, name in enumerate("abc")])


@pytest.fixture(scope="module", autouse=True)
def scratch(program, tmp_path_factory):
    """Spark's scratch folder. Each task may be tried twice."""
    program("java")
    try:
        from carecast.spark.session import connected
    except ImportError:
        missing("PySpark is not installed")
    folder = tmp_path_factory.mktemp("spark")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("SPARK_LOCAL_DIRS", str(folder))
        patch.setenv("JAVA_TOOL_OPTIONS", "-XX:TieredStopAtLevel=1")  # Halves the time of so short a run.
        with connected("local[2,2]"):
            yield folder


@pytest.fixture(scope="module")
def pings():
    end = datetime(2025, 3, 12, tzinfo=ZoneInfo(ZONE))
    return simulate_city(HOSPITALS, end, Scenario(days=10, ping_gap_min=25, phone_share=0.25)).pings


@pytest.fixture
def log(pings, tmp_path, monkeypatch):
    """One file that is read in two pieces, with a faulty row and a duplicate in the second."""
    monkeypatch.setattr(tasks, "LEAST_PIECE_BYTES", 1)
    monkeypatch.setattr("carecast.api.counting._LEAST_A_SHARD", 1)
    (tmp_path / "log.csv").write_text(pl.concat([pings, pings[:500]]).write_csv() + "x,north,1,2,3\n")
    return tmp_path / "log.csv"


def both(cli, tmp_path, *arguments):
    """What the command says and writes, which must be the same on the two engines."""
    said, tables = [], []
    for engine in ("local", "spark"):
        said.append(cli(*arguments, "-o", tmp_path / "out.parquet", "--engine", engine))
        tables.append(pl.read_parquet(tmp_path / "out.parquet"))
    assert_frame_equal(*tables, check_exact=True)
    assert (said[0].stdout, said[0].stderr) == (said[1].stdout, said[1].stderr)
    return said[0].stdout + said[0].stderr


def test_a_count_is_the_local_one_and_no_ping_or_sighting_reaches_the_driver(pings, log, monkeypatch):
    from pyspark import RDD

    with pytest.warns(carecast.CarecastWarning) as local_warnings:
        local = carecast.count_outpatients(log, HOSPITALS, ZONE)
    received, collect = [], RDD.collect
    monkeypatch.setattr(RDD, "collect", lambda rdd: received.append(collect(rdd)) or received[-1])
    monkeypatch.setattr(File, "open", None)  # In this process only.
    with pytest.warns(carecast.CarecastWarning) as spark_warnings:
        spark = carecast.count_outpatients(log, HOSPITALS, ZONE, engine="spark")
    assert_frame_equal(spark, local, check_exact=True)
    assert local["outpatients"].max() > 3
    said = [
        str(warnings.pop(carecast.CarecastWarning).message) for warnings in (local_warnings, spark_warnings)
    ]
    assert f"row {len(pings) + 502}" in said[0] == said[1]

    seen = pickle.dumps(received)
    assert len(received) > 20
    ids = pings["uid"].cast(pl.String).unique()
    assert not any(uid.encode() in seen for uid in ids)
    assert not any(number.to_bytes(8, "little") in seen for number in ids.hash())
    assert not any(lat.tobytes() in seen for lat in pings["lat"].to_numpy()[::50])


def test_tasks_that_are_run_twice_count_once_and_shuffle_only_hashes(
    pings, log, cli, tmp_path, monkeypatch, scratch
):
    from carecast.spark.shards import SparkShards

    shuffle, sent = SparkShards.shuffle, tmp_path / "sent"
    sent.mkdir()

    def failing_once(shards, split, parts):
        def work(item):
            from pyspark import TaskContext

            task, result = TaskContext.get(), split(item)
            (sent / f"{task.partitionId()}-{task.attemptNumber()}").write_bytes(pickle.dumps(result))
            if task.partitionId() == task.attemptNumber() == 0:
                raise MemoryError
            return result

        return shuffle(shards, work, parts)

    monkeypatch.setattr(SparkShards, "shuffle", failing_once)
    write_hospitals(HOSPITALS, tmp_path / "h.geojson")
    where = ["--hospitals", tmp_path / "h.geojson", "--timezone", ZONE]
    assert "duplicate" in both(cli, tmp_path, "count", log, *where, "--method", "paper")
    assert {path.name for path in sent.iterdir()} == {"0-0", "0-1", "1-0"}
    shuffled = b"".join(path.read_bytes() for path in sent.iterdir())
    ids = pings["uid"].cast(pl.String).unique()
    assert any(number.to_bytes(8, "little") in shuffled for number in ids.hash())
    assert not any(uid.encode() in shuffled for uid in ids)
    assert not any(lat.tobytes() in shuffled for lat in pings["lat"].to_numpy()[::50])
    assert not [path for path in scratch.rglob("*") if path.name.startswith(("shuffle_", "rdd_"))]


def test_an_ingest_and_an_update_store_what_the_local_ones_do(pings, cli, tmp_path, monkeypatch):
    from pyspark import RDD

    received, collect = [], RDD.collect
    monkeypatch.setattr(RDD, "collect", lambda rdd: received.append(collect(rdd)) or received[-1])
    monkeypatch.setattr("carecast.crowd.sightings.ROWS_A_SHARD", len(pings) // 2)
    pings[:-2000].write_parquet(tmp_path / "earlier.parquet")
    pings[-2000:].write_parquet(tmp_path / "later.parquet")
    stored = []
    for engine in ("local", "spark"):
        place = new_workspace(tmp_path / engine, HOSPITALS, [Region(timezone=ZONE)])
        cli("ingest", "pings", tmp_path / "earlier.parquet", "-w", place.folder)
        cli("ingest", "pings", tmp_path / "later.parquet", "-w", place.folder, "--engine", engine)
        cli("update", "-w", place.folder, "--now", "2025-03-11T23:30", "--engine", engine)
        stored.append([place.export(what) for what in ("counts", "forecasts")])
    for local, spark in zip(*stored, strict=True):
        assert_frame_equal(spark, local, check_exact=True)
        assert local.height
    seen = pickle.dumps(received)
    assert len(list((place.folder / "ping-shards").iterdir())) > 100 and b".arrow" in seen
    assert not any(device.to_bytes(8, "little") in seen for device in kept_pings(place, "stays")["device"])


def test_forecasts_and_backtests_are_the_local_ones(cli, tmp_path):
    pl.concat([SERIES, table([1, 2], name="short")]).write_csv(tmp_path / "series.csv")
    assert '"short" has no forecast' in both(cli, tmp_path, "forecast", tmp_path / "series.csv")
    both(cli, tmp_path, "backtest", tmp_path / "series.csv", "--origins", 2, "--model", "auto")


def test_trained_models_are_the_local_ones():
    visits = walk_in_log(6, 0)
    local, spark = (carecast.WaitModel().fit(visits, engine=engine) for engine in ("local", "spark"))
    assert_frame_equal(spark.predict(visits), local.predict(visits), check_exact=True)


def test_trained_networks_are_the_local_ones():
    pytest.importorskip("jax")
    local, spark = (
        carecast.forecast(SERIES.filter(hospital_id="a"), model=DualLSTM(), engine=engine)
        for engine in ("local", "spark")
    )
    assert_frame_equal(spark, local, check_exact=True)


def test_a_bad_file_is_refused_in_the_same_words(log, cli, tmp_path):
    log.write_bytes(log.read_bytes()[:-20])
    write_hospitals(HOSPITALS, tmp_path / "h.geojson")
    command = ["count", log, "--hospitals", tmp_path / "h.geojson", "--timezone", ZONE, "--engine"]
    assert (
        "truncated" in cli(*command, "local", fails=True).stderr == cli(*command, "spark", fails=True).stderr
    )


def test_a_failed_task_shows_no_data_and_no_java_trace():
    with carecast.use_engine("spark"), pytest.raises(carecast.CarecastError) as raised:
        job_map(lambda uid: int(uid), ["secret-device"])
    assert re.fullmatch(r"A task failed with ValueError at test_spark.py:\d+\.", str(raised.value))


def test_shuffle_files_are_encrypted(scratch):
    secret = os.urandom(32)  # Compression would leave it as it is.
    with carecast.use_engine("spark"):
        assert spread([secret]).shuffle(lambda item: {0: item}, 1).collect(list) == [[secret]]
        files = [path.read_bytes() for path in scratch.rglob("shuffle_*.data")]
    assert files and not any(secret in content for content in files)


@pytest.mark.skipif(not Path("/proc/net/tcp").exists(), reason="needs Linux")
def test_spark_listens_only_on_loopback():
    from pyspark import SparkContext

    context = SparkContext._active_spark_context
    sockets = {
        str(link.readlink())
        for link in Path(f"/proc/{context._gateway.proc.pid}/fd").iterdir()
        if link.exists()
    }
    rows = [
        line.split()
        for name in ("tcp", "tcp6")
        for line in Path("/proc/net", name).read_text().splitlines()[1:]
    ]
    addresses = [
        row[1].partition(":")[0] for row in rows if row[3] == "0A" and f"socket:[{row[9]}]" in sockets
    ]
    assert addresses and all(address.endswith("0100007F") for address in addresses)
    assert context.uiWebUrl is None
    assert context.getConf().get("spark.authenticate") == "true"

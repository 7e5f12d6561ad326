"""Start and stop Spark."""

import os
import re
import signal
import subprocess
import sys
import threading
import warnings
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path

from py4j.java_gateway import JavaGateway
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkRuntimeError
from pyspark.java_gateway import launch_gateway

from carecast.errors import CarecastError, InputError
from carecast.parallel import CORES_VARIABLE, cores
from carecast.spark.shards import SparkCluster

WAIT_FOR_WORKERS_S = 120.0

_JAVA = 17
_LOOPBACK = "127.0.0.1"
_MASTER = re.compile(r"local(\[(\*|[1-9]\d*)(,\d+)?\])?|spark://[^\s/]+:\d+|yarn|k8s://\S+")
_ON_THIS_MACHINE = re.compile(r"local|spark://(localhost|127\.0\.0\.1):")
_SETTINGS = {
    "spark.app.name": "carecast",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    # The key lasts for one run, so what a killed worker leaves on its disk cannot be read.
    "spark.io.encryption.enabled": "true",
    # A frame's sightings, or a visit log, are sent inside a task, and models come back.
    "spark.rpc.message.maxSize": "2047",
    "spark.driver.maxResultSize": "0",
    # Spark runs a task on each core.
    f"spark.executorEnv.{CORES_VARIABLE}": "1",
    "spark.executorEnv.POLARS_MAX_THREADS": "1",
}


@contextmanager
def connected(master: str | None) -> Iterator[SparkCluster]:
    with ExitStack() as stack:
        context = SparkContext._active_spark_context or stack.enter_context(
            _started(master or f"local[{cores()}]")
        )
        if master not in (None, context.master):
            raise InputError(
                f"This process already runs Spark on {context.master}. Stop that, or name no master."
            )
        cluster = SparkCluster(context)
        stack.callback(cluster.release)
        yield cluster


@contextmanager
def _started(master: str) -> Iterator[SparkContext]:
    if not _MASTER.fullmatch(master):
        raise InputError(f'"{master}" is not a Spark master. Write it like spark://host:7077, or local[4].')
    _check_java()
    # Only a ceiling: Spark's own, 1 GB, is too low for a driver that is also the only worker.
    memory_mb = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 4 >> 20
    variables = {
        "PYSPARK_PYTHON": sys.executable,
        "SPARK_DRIVER_MEMORY": f"{max(memory_mb, 1024)}m",
    } | os.environ
    conf = SparkConf(loadDefaults=False).setMaster(master).setAll(list(_SETTINGS.items()))
    if master.startswith("local"):
        variables["PYSPARK_PYTHON"] = sys.executable
        conf.set("spark.authenticate", "true")  # Loopback is open to other users. Spark makes the secret.
    if _ON_THIS_MACHINE.match(master):
        variables |= {"SPARK_LOCAL_IP": _LOOPBACK, "SPARK_LOCAL_HOSTNAME": _LOOPBACK}
        conf.set("spark.driver.host", _LOOPBACK).set("spark.driver.bindAddress", _LOOPBACK)
    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():  # PySpark's handler would outlive it.
            stack.callback(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT))
        try:
            with _environment(variables), warnings.catch_warnings():
                warnings.filterwarnings(
                    "ignore", "PySpark does not yet fully support pandas"
                )  # It is given none.
                gateway = launch_gateway(conf, {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL})
                stack.callback(_end_java, gateway)
                context = stack.enter_context(SparkContext(conf=conf, gateway=gateway))
                _wait_for_a_worker(context)
        except (Py4JError, PySparkRuntimeError):
            raise CarecastError(
                f"Spark did not start on {master}, or gave no worker in {WAIT_FOR_WORKERS_S:g} seconds. Check that "
                "the master is running, has a worker with a core and memory free, and has the same release of Spark."
            ) from None
        yield context


def _check_java() -> None:
    home = os.environ.get("JAVA_HOME")
    try:
        said = subprocess.run(
            [Path(home, "bin", "java") if home else "java", "-version"], capture_output=True
        ).stderr
    except OSError:
        said = b""
    found = re.search(rb'version "(?:1\.)?(\d+)', said)
    if found is None or int(found[1]) < _JAVA:
        instead = f"this is Java {int(found[1])}" if found else "none was found"
        raise CarecastError(
            f"Spark needs Java {_JAVA} or later, and {instead}. Install it (on Debian: apt install "
            f"openjdk-{_JAVA}-jre-headless), or set JAVA_HOME to it."
        )


def _wait_for_a_worker(context: SparkContext) -> None:
    """By itself Spark would wait for ever, and say so only in its log."""
    timer = threading.Timer(WAIT_FOR_WORKERS_S, context.cancelAllJobs)
    timer.start()
    try:
        context._jsc.parallelize([0], 1).count()  # In Java alone: a fault in Python has its own message.
    finally:
        timer.cancel()


def _end_java(gateway: JavaGateway) -> None:
    """Java removes its scratch files as it exits, which it does when its input closes."""
    SparkContext._gateway = SparkContext._jvm = None
    gateway.shutdown()
    gateway.proc.stdin.close()
    gateway.proc.wait()


@contextmanager
def _environment(variables: Mapping[str, str]) -> Iterator[None]:
    """PySpark takes some of its settings only from the environment."""
    before = dict(os.environ)
    os.environ.update(variables)
    try:
        yield
    finally:
        for name in variables.keys() - before.keys():
            del os.environ[name]
        os.environ.update(before)

"""Spark beside the local engine, on the files that `benchmarks.hourly_load write` makes.

`speed` times both on this machine's cores. `kill` starts a standalone master and two workers on loopback, kills one
worker while it holds a task, and compares the result with the local engine's, row for row. `hourly` does that
midway through a week of hourly ingests, whose pings it makes itself.
"""

import argparse
import os
import re
import signal
import socket
import subprocess
import sys
import time
import warnings
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl
import pyspark
from polars.testing import assert_frame_equal

import carecast
from benchmarks import ping_load
from benchmarks.hourly_load import ROWS_A_PART, peak_memory_gb
from benchmarks.timing import print_table
from benchmarks.workspaces import new_workspace
from carecast.parallel import cores
from carecast.settings import Region

SMALL_ROWS = 100_000
Job = Callable[[], pl.DataFrame]


def jobs_in(folder: Path, data: Path) -> tuple[Callable[..., pl.DataFrame], list[Path], Job]:
    hospitals = carecast.read_hospitals(folder / "hospitals.geojson")
    count = partial(carecast.count_outpatients, hospitals=hospitals, timezone="UTC")
    series = data / "quebec" / "hourly.parquet"
    forecast = partial(carecast.forecast, series, columns={"value": "present"}, timezone="America/Toronto")
    return count, sorted(folder.glob("pings-*.csv")), forecast


def timed(job: Job) -> tuple[float, pl.DataFrame]:
    started = time.perf_counter()
    result = job()
    return time.perf_counter() - started, result


def speed(folder: Path, data: Path) -> None:
    count, parts, forecast = jobs_in(folder, data)
    pings = len(parts) * ROWS_A_PART
    with TemporaryDirectory() as scratch:
        small = Path(scratch, "small.csv")
        pl.read_csv(parts[0], infer_schema=False).gather_every(ROWS_A_PART // SMALL_ROWS).write_csv(small)
        jobs = {
            f"Count {SMALL_ROWS:,} pings, first call": partial(count, small),
            "The same again": partial(count, small),
            f"Count {pings:,} pings": partial(count, parts),
            "Forecast Quebec's hospitals, first call": forecast,
        }
        local = [timed(job) for job in jobs.values()]
        started = time.perf_counter()
        with carecast.use_engine("spark"):
            start_s = time.perf_counter() - started
            spark = [timed(job) for job in jobs.values()]
    rows = [
        [name, own_s, its_s, "yes" if own.equals(its) else "NO"]
        for name, (own_s, own), (its_s, its) in zip(jobs, local, spark, strict=True)
    ]
    rates = [(pings - SMALL_ROWS) / (runs[2][0] - runs[1][0]) / cores() / 1e6 for runs in (local, spark)]
    rows = [
        ["Start the engine", "", start_s, ""],
        *rows,
        ["Million further pings a second a core", *rates, ""],
    ]
    print_table(["Seconds", "Local", "Spark", "Same rows"], rows)


@contextmanager
def daemon(name: str, folder: Path, *arguments: object) -> Iterator[subprocess.Popen]:
    """In a process group of its own, with its executors, so that it can die as a machine does."""
    home = Path(pyspark.__file__).parent
    variables = {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(folder / "scratch"),
        "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
    }
    command = [home / "bin" / "spark-class", f"org.apache.spark.deploy.{name}", "--host", "127.0.0.1"]
    folder.mkdir()
    with (folder / "log").open("w") as log:
        process = subprocess.Popen(
            [*command, "--webui-port", "0", *map(str, arguments)],
            env=os.environ | variables,
            stdout=log,
            stderr=log,
            start_new_session=True,
        )
    try:
        while not re.search("ALIVE|Successfully registered", (folder / "log").read_text()):
            if process.poll() is not None:
                sys.exit((folder / "log").read_text())
            time.sleep(0.2)
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


def tasks_of(worker: Path) -> tuple[set[str], set[str], str]:
    """Those that it has finished and those that it holds, by its executors' logs."""
    log = "".join(path.read_text(errors="replace") for path in worker.glob("app-*/*/stderr"))
    started, finished = (
        set(re.findall(rf"{verb} task .*?\(TID (\d+)\)", log)) for verb in ("Running", "Finished")
    )
    return finished, started - finished, log


def kill_when_busy(
    process: subprocess.Popen, worker: Path, sign: str, over: Callable[[], bool]
) -> tuple[int, int]:
    """Once its log shows `sign`. It is stopped first, so that the task cannot end between the look and the kill."""
    while not over():
        time.sleep(0.05)
        if re.search(sign, tasks_of(worker)[2]):
            os.killpg(process.pid, signal.SIGSTOP)
            finished, held, _ = tasks_of(worker)
            os.killpg(process.pid, signal.SIGKILL if held else signal.SIGCONT)
            if held:
                return len(finished), len(held)
    sys.exit("The job ended before the worker could be killed with a task. Use more pings.")


@contextmanager
def standalone() -> Iterator[tuple[str, Path, Callable[[str], subprocess.Popen]]]:
    """A master with one worker: its address, the workers' folder, and what starts another worker."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    master = f"spark://127.0.0.1:{port}"
    with TemporaryDirectory() as scratch, ExitStack() as stack:

        def worker(name: str) -> subprocess.Popen:
            own = Path(scratch, name)
            options = "--cores", 1, "--memory", "2g", "--work-dir", own, master
            return stack.enter_context(daemon("worker.Worker", own, *options))

        stack.enter_context(daemon("master.Master", Path(scratch, "master"), "--port", port))
        worker("survivor")
        yield master, Path(scratch), worker


def hourly(data: Path, hours: int, on_campus: int) -> None:
    """The local ingests come last, so that the driver's peak memory is not theirs."""
    hospitals, rows = ping_load.campuses(data), []
    with standalone() as (master, scratch, worker), ThreadPoolExecutor(1) as pool:
        files = [scratch / f"{hour}.parquet" for hour in range(hours)]
        for day in range(0, hours, 24):
            pings = ping_load.pings(
                hospitals, 24 * on_campus, ping_load.START_S + day * 3600, 86_400, day, hits=1
            )
            for hour, file in enumerate(files[day : day + 24]):
                pings.filter(pl.col("timestamp") // 3600 % 24 == hour).write_parquet(file)
        spark, local = (new_workspace(scratch / name, hospitals, [Region(timezone="UTC")]) for name in "ab")
        victim = worker("victim")
        del pings
        with carecast.use_engine("spark", master):
            for hour, file in enumerate(files, 1):
                if hour == hours // 2:
                    killed = pool.submit(
                        kill_when_busy, victim, scratch / "victim", "", lambda: len(rows) == hours
                    )
                if hour % 24 == 1:
                    Path("/proc/self/clear_refs").write_text("5")  # Resets the peak.
                seconds, _ = timed(partial(spark.ingest, "pings", file, warn=False))
                rows.append([hour, seconds, peak_memory_gb()])
        print_table(["Hour", "Seconds", "The driver's peak memory that day, GB"], rows[23::24])
        with spark.store.read() as session:
            print(f"The state is in {len(session.manifest().shards)} shards.")
        print("The worker had finished {} tasks when it was killed, and held {}.".format(*killed.result()))
        for file in files:
            local.ingest("pings", file, warn=False)
        assert_frame_equal(spark.export("counts"), local.export("counts"), check_exact=True)
        print(f"All {local.export('counts').height:,} rows of counts are the local engine's.")


def kill(folder: Path, data: Path) -> None:
    count, parts, forecast = jobs_in(folder, data)
    trials = {
        "Count: killed while reading": (partial(count, parts), r"Block rdd_\d+_\d+ stored"),
        "Count: killed after the shuffle": (partial(count, parts), r"(?s)ShuffleBlockFetcher.*Finished task"),
        "Forecast": (forecast, r"Finished task \S+ in stage [1-9]"),
    }
    rows = []
    with standalone() as (master, scratch, worker), ThreadPoolExecutor(1) as pool:

        def on_cluster(job: Job) -> pl.DataFrame:
            with carecast.use_engine("spark", master):
                return job()

        for number, (name, (job, sign)) in enumerate(trials.items()):
            victim, own = worker(f"victim{number}"), Path(scratch, f"victim{number}")
            running = pool.submit(timed, partial(on_cluster, job))
            finished, held = kill_when_busy(victim, own, sign, running.done)
            seconds, result = running.result()
            rows.append(
                [name, finished, held, seconds, result.height, "yes" if result.equals(job()) else "NO"]
            )
        print_table(["", "Tasks that it had finished", "And held", "Seconds", "Rows", "Same as local"], rows)

        for name in ("survivor", "victim1"):
            left = [
                path for path in Path(scratch, name).rglob("*") if path.name.startswith(("shuffle_", "rdd_"))
            ]
            print(f"{name}: {len(left)} shuffle or cache files left")
    if any(row[-1] == "NO" for row in rows):
        sys.exit("Spark's result differs from the local engine's.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("step", choices=["speed", "kill", "hourly"])
    parser.add_argument("folder", type=Path, help="where the pings are")
    parser.add_argument("data", type=Path, help="the folder that holds quebec/hourly.parquet")
    parser.add_argument("--hours", type=int, default=168, help="for `hourly`")
    parser.add_argument("--on-campus", type=int, default=120_000, help="for `hourly`: pings an hour")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", carecast.CarecastWarning)
    if arguments.step == "hourly":
        hourly(arguments.data, arguments.hours, arguments.on_campus)
    else:
        {"speed": speed, "kill": kill}[arguments.step](arguments.folder, arguments.data)


if __name__ == "__main__":
    main()

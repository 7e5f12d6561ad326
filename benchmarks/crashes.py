"""Kill `ingest` and `update` at random moments, or fill their disk, and check what they leave. Simulated data."""

import argparse
import random
import re
import shutil
import signal
import tempfile
import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import polars as pl
from msgspec.structs import replace

from benchmarks.forked import run, started
from benchmarks.timing import print_table
from benchmarks.workspaces import everything
from carecast.errors import WorkspaceError
from carecast.hospitals import Hospitals
from carecast.simulate.city import Scenario, simulate_city
from carecast.simulate.town import made_up_hospitals
from carecast.store.copying import replace_content
from carecast.workspace import Workspace
from carecast.workspace.catalog import TABLES

END = datetime(2025, 3, 17, tzinfo=UTC)
_WRITES_COMMITTED = (("INSERT", "COMMIT"), ("DELETE", "COMMIT"))


@dataclass
class Job:
    name: str
    arguments: list[str]
    workspace: Workspace
    start: Workspace
    """A copy of the workspace from before the job."""
    before: dict
    after: dict
    steps: list[tuple[float, str]]


def content(workspace: Workspace) -> dict:
    """What answers depend on. A command that is run again is a new ingest, with an id and a record of its own."""
    records = {table.name for table in TABLES if table.bookkeeping}
    return {
        name: part.hash_rows().sort().to_list() if isinstance(part, pl.DataFrame) else part
        for name, part in everything(workspace).items()
        if name not in records
    }


@contextmanager
def watched(job: Job, tally: Counter) -> Iterator[None]:
    """A reader that must see all of an ingest or none. An update stores its stages one by one."""
    done = threading.Event()

    def read() -> None:
        while not done.wait(0.02):
            try:
                seen = content(job.workspace)
            except (
                WorkspaceError
            ):  # Only a writer needs the pings' blocks, so it may delete one under this reader.
                continue
            assert job.name == "update" or seen in (job.before, job.after), "a reader saw half an ingest"
            tally["reads beside it"] += 1

    with ThreadPoolExecutor(1) as pool:
        reading = pool.submit(read)
        try:
            yield
        finally:
            done.set()
        reading.result()


def jobs(folder: Path, inputs: Path, database_url: str | None = None, days: int = 6) -> Iterator[Job]:
    """Each job in turn, on one workspace that starts with the first half of the days."""
    hospitals = Hospitals(
        replace(hospital, doctors=3) for hospital in list(made_up_hospitals(np.random.default_rng(0)))[:2]
    )
    city = simulate_city(hospitals, END, Scenario(days=days, phone_share=0.2))
    workspace, commands = (
        Workspace.create(folder, hospitals, "UTC", simulated=True, database=database_url),
        {},
    )
    halfway = END - timedelta(days=days / 2)
    series = city.truth.select("hospital_id", "time", waiting="people")
    for kind, rows, column in (
        ("pings", city.pings, "timestamp"),
        ("series", series, "time"),
        ("visits", city.visits, "arrived_at"),
    ):
        new = pl.col(column) >= halfway
        for name, part in (("old", ~new), ("new", new)):
            rows.filter(part).write_parquet(inputs / f"{name}-{kind}.parquet")
        options = ["--column", "value=waiting"] * (kind == "series")
        assert not run(["ingest", kind, str(inputs / f"old-{kind}.parquet"), *options, "-w", str(folder)])
        commands[f"ingest {kind}"] = ["ingest", kind, str(inputs / f"new-{kind}.parquet")]
    assert not run(["update", "--now", halfway.isoformat(), "-w", str(folder)])
    commands["update"] = ["update", "--now", END.isoformat()]

    for name, command in commands.items():
        arguments = [*command, "-w", str(folder)]
        workspace.backup(inputs / "start.zip")
        Workspace.restore(inputs / "start.zip", inputs / name)
        before = content(workspace)
        with started(arguments) as (_, pipe):
            failure, steps = pipe.recv()
        assert not failure, failure
        yield Job(name, arguments, workspace, Workspace(inputs / name), before, content(workspace), steps)


def check_recovery(job: Job, tally: Counter) -> None:
    left = content(Workspace(job.workspace.folder))
    stored = "nothing" if left == job.before else "all" if left == job.after else "some stages"
    assert job.name == "update" or stored != "some stages", f"half of {job.name} was stored"
    assert not (failure := run(job.arguments)), failure
    assert content(job.workspace) == job.after != job.before, f"{job.name} reached another result"
    tally[f"stored {stored}"] += 1


def kill(job: Job, times: int, rng: random.Random) -> Counter:
    """The moments are spread, a third each, over the job's time, over its steps and over its writes' commits."""
    tally: Counter = Counter()
    times_s, words = zip(*job.steps, strict=True)
    gaps_s = np.diff(times_s)
    commits = [pair in _WRITES_COMMITTED for pair in pairwise(("", *words[:-1]))]
    while tally["faults"] < times:
        (step,) = rng.choices(range(len(gaps_s)), rng.choice([gaps_s, None, commits]))
        replace_content(job.workspace.store, TABLES, job.start.store)
        # With no reader, the next to open a SQLite file must also recover its log.
        reader = nullcontext() if tally["faults"] % 2 else watched(job, tally)
        with reader, started(job.arguments, step) as (process, pipe):
            ended = pipe.recv() is not None or pipe.poll(rng.uniform(0, gaps_s[step]))
        if not ended and process.exitcode == -signal.SIGKILL:
            tally["faults"] += 1
            check_recovery(job, tally)
    return tally


def fill_disk(job: Job, room: list[int], small_disk: bool = False) -> Counter:
    """Run the job with each number of bytes free on a `small_disk`, or else as the limit of a file's size."""
    tally: Counter = Counter()
    ballast = job.workspace.folder.with_name("ballast")
    for free in room:
        replace_content(job.workspace.store, TABLES, job.start.store)
        if small_disk:
            ballast.write_bytes(bytes(shutil.disk_usage(ballast.parent).free - free))
        with started(job.arguments, file_limit=None if small_disk else free) as (_, pipe):
            failure, _ = pipe.recv()
        content(Workspace(job.workspace.folder))  # It can be read before any room is made.
        ballast.unlink(missing_ok=True)
        if failure:
            assert re.search("disk is (sound and not )?full", failure) and "Traceback" not in failure, failure
            tally["faults"] += 1
        check_recovery(job, tally if failure else Counter())
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="in all, shared among the four commands")
    parser.add_argument("--database", metavar="URL", help="an empty PostgreSQL database, in place of SQLite")
    parser.add_argument(
        "--small-disk", type=Path, metavar="DIR", help="a file system of 20 to 100 MB, to be filled"
    )
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    if given.small_disk and shutil.disk_usage(given.small_disk).total > 2**27:
        parser.error("--small-disk is too large. Make one with: mount -t tmpfs -o size=32m tmpfs DIR")
    rng, results = random.Random(given.seed), []
    with tempfile.TemporaryDirectory() as inputs, tempfile.TemporaryDirectory(dir=given.small_disk) as disk:
        for job in jobs(Path(disk, "workspace"), Path(inputs), given.database):
            results.append((job.name, "SIGKILL", kill(job, given.kills // 4, rng)))
            if not given.database:
                room = [0, 20_000, 40_000, 80_000, 160_000, 320_000]
                fault = "full disk" if given.small_disk else "file size limit"
                results.append((job.name, fault, fill_disk(job, room, bool(given.small_disk))))
    columns = ["faults", "stored nothing", "stored some stages", "stored all", "reads beside it"]
    print_table(
        ["command", "fault", *columns],
        ([*names, *(tally[name] for name in columns)] for *names, tally in results),
    )
    print("After every fault the workspace opened and, run again, reached the same content.")


if __name__ == "__main__":
    main()

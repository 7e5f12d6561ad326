"""Send simulated messages to `carecast run` with python-hl7's client: its rate, the delay to the console, and kills."""

import argparse
import json
import os
import random
import re
import statistics
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import numpy as np
import polars as pl
from hl7.client import MLLPClient

from benchmarks.forked import forks, run
from benchmarks.timing import print_table
from carecast import cli
from carecast.hospitals import Hospital, Hospitals
from carecast.service import listener, loop  # noqa: F401 (the forks then start with them)
from carecast.service.senders import MllpSettings
from carecast.simulate.city import Scenario, simulate_city
from carecast.simulate.messages import COLUMNS, as_messages
from carecast.simulate.town import made_up_hospitals
from carecast.workspace import Workspace

ONE = Hospitals([Hospital(id="east", name="East", lat=47.0, lon=2.6, emergency=True)])


def new_workspace(folder: Path, hospitals: Hospitals, database: str | None) -> Workspace:
    settings = [MllpSettings(columns=COLUMNS)]
    return Workspace.create(folder, hospitals, "UTC", simulated=True, database=database, settings=settings)


def arrival(hospital_id: str, number: int, time: datetime) -> bytes:
    visit = pl.DataFrame({"hospital_id": hospital_id, "visit_id": f"new-{number}", "arrived_at": [time]})
    return as_messages(visit)[0][1]


def _run(arguments: list[str], log: Path) -> None:
    os.dup2(os.open(log, os.O_WRONLY), 2)
    sys.argv = ["carecast", "run", *arguments]
    cli.main()


@contextmanager
def service(workspace: Workspace, *more: str) -> Iterator[tuple]:
    """Yields the process, its listener's address and its site's, once it has logged them. It is killed afterwards."""
    (log := workspace.folder.with_name("log")).write_text("")
    process = forks().Process(
        target=_run, args=(["-w", str(workspace.folder), "--mllp-port", "0", *more], log)
    )
    process.start()
    try:
        while not (lines := re.findall(r'.*"started".*\n', log.read_text())):
            assert process.is_alive(), log.read_text()
            time.sleep(0.02)
        started = json.loads(lines[0])
        host, _, port = started["mllp"].rpartition(":")
        yield process, (host, int(port)), started["url"]
    finally:
        process.kill()
        process.join()


def cpu_s(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def present(site: httpx2.Client, hospital_id: str) -> int:
    """As the console's live board shows it."""
    page = site.get(f"/ops/board/{hospital_id}").raise_for_status().text
    return int(re.search(r'Present</dt><dd class="figure">(\d+)', page)[1])


def speed(folder: Path, database: str | None, days: int, arrivals: int) -> list[tuple[str, object]]:
    now = datetime.now(UTC).replace(microsecond=0)
    hospitals = made_up_hospitals(np.random.default_rng(0))
    workspace, first = new_workspace(folder, hospitals, database), hospitals.ids[0]
    scenario = Scenario(days=days + 1, phone_share=0.05)  # The last is today, which may only have begun.
    visits = simulate_city(hospitals, now.replace(second=0), scenario).visits
    messages = [message for _, message in as_messages(visits)]
    key = {"Authorization": f"Bearer {workspace.keys.add('benchmark', 'view')}"}
    assert not run(["run", "--once", "-w", str(folder)])
    with (
        service(workspace, "--port", "0") as (process, address, url),
        MLLPClient(*address) as client,
        httpx2.Client(base_url=url, headers=key, timeout=60, trust_env=False) as site,
    ):
        site.get("/ops/feeds").raise_for_status()
        began_s, used_s = time.perf_counter(), cpu_s(process.pid)
        assert all(b"MSA|AA|" in client.send_message(message) for message in messages)
        rate = len(messages) / (time.perf_counter() - began_s)
        each_ms = (cpu_s(process.pid) - used_s) / len(messages) * 1000
        workspace.fold_messages()
        assert workspace.status().visits == visits.height

        delays_s = []
        for number in range(arrivals):
            time.sleep(1.1 + random.random() / 2)
            before, message = (
                present(site, first),
                arrival(first, number, datetime.now(UTC).replace(microsecond=0)),
            )
            began_s = time.perf_counter()
            assert b"MSA|AA|" in client.send_message(message)
            while present(site, first) <= before:
                assert time.perf_counter() - began_s < 60
                time.sleep(0.1)
            delays_s.append(time.perf_counter() - began_s)
    return [
        (f"Messages a second, of {len(messages):,} on one connection", f"{rate:,.0f}"),
        ("The service's CPU for each meanwhile, with folding and the site, ms", each_ms),
        (f"Seconds until on the board, median of {arrivals}", statistics.median(delays_s)),
        ("The longest of those", max(delays_s)),
    ]


def kills(folder: Path, database: str | None, times: int, rng: random.Random) -> Counter:
    """Each message is a visit of its own, so that no later one can make up for its loss.

    As an interface engine does, the sender repeats only the message that got no answer.
    """
    workspace, tally = new_workspace(folder, ONE, database), Counter()
    assert not run(["run", "--once", "-w", str(folder)])
    start = datetime.now(UTC).replace(microsecond=0) - timedelta(days=20)
    template, done = arrival("east", 0, start), 0

    def came(number: int) -> datetime:
        return start + timedelta(seconds=30 * number)

    def send_next(client: MLLPClient) -> bool:
        message = template.replace(b"new-0", b"new-%d" % done)
        return b"MSA|AA|" in client.send_message(
            message.replace(*(f"{came(n):%Y%m%d%H%M%S}".encode() for n in (0, done)))
        )

    for _ in range(times):
        with service(workspace, "--no-serve") as (process, address, _), MLLPClient(*address) as client:
            killer = threading.Timer(rng.uniform(0.02, 1.3), process.kill)
            killer.start()
            with suppress(OSError):
                while send_next(client):
                    done += 1
                    time.sleep(0.003 * rng.random())
            killer.join()
        tally["kills"] += 1
        tally["with a fold unfinished"] += any((folder / "journal").glob("taken-*"))
    with service(workspace, "--no-serve") as (process, address, _), MLLPClient(*address) as client:
        assert send_next(client)
        process.terminate()
        process.join()
    stored, sent = Counter(workspace.export("visits")["arrived_at"]), Counter(map(came, range(done + 1)))
    tally.update(acknowledged=done + 1, lost=(sent - stored).total(), doubled=(stored - sent).total())
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "parts", nargs="*", default=["speed", "kills"], help="speed or kills; by default both"
    )
    parser.add_argument("--days", type=int, default=1, help="of a city of eight hospitals, for the speed")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--database", metavar="URL", help="an empty PostgreSQL database, for one part")
    given = parser.parse_args()
    if "speed" in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            print_table(["measure", "result"], speed(Path(folder, "city"), given.database, given.days, 10))
    if "kills" in given.parts:
        with tempfile.TemporaryDirectory() as folder:
            tally = kills(Path(folder, "city"), given.database, given.kills, random.Random(0))
        print_table(list(tally), [tally.values()])


if __name__ == "__main__":
    main()

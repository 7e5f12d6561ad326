"""The site under load on loopback, on Quebec's 115 hospitals.

python -m benchmarks.web DATA [--seconds 60] [--rate 500] [--page-rate 500]

Requests are sent on a fixed schedule, and each is timed from when it was due, so a stall counts against every
request that it holds up. They come from many addresses, as a proxy would report them.
"""

import argparse
import asyncio
import gzip
import itertools
import json
import re
import sys
import tempfile
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlencode
from urllib.request import Request, urlopen

import numpy as np
import uvloop

from benchmarks.ranking import NOW, command, quebec, served
from benchmarks.timing import print_table
from carecast.workspace import Workspace


def requests(hospitals, count, page):
    rng = np.random.default_rng(0)
    for number, near in enumerate(rng.integers(len(hospitals), size=count)):
        lat, lon = rng.normal((hospitals.lat[near], hospitals.lon[near]), 0.03)
        fields = {"lat": round(lat, 5), "lon": round(lon, 5), "mode": "car"}
        path, kind, body = "/api/v1/recommendations", "json", json.dumps(fields)
        if page:
            path, kind, body = "/results", "x-www-form-urlencoded", urlencode({"at": f"{lat:.5f},{lon:.5f}"})
        yield (
            f"POST {path} HTTP/1.1\r\nHost: localhost\r\nX-Forwarded-For: 192.0.2.{number % 250}\r\n"
            f"Accept-Encoding: gzip\r\nContent-Type: application/{kind}\r\nContent-Length: {len(body)}\r\n\r\n{body}"
        ).encode()


def is_ranking(body):
    """A page that asks again for the position has the status 200 too."""
    return b'class="results"' in body or b'"hospitals":[{"rank":1,' in body


async def load(port, messages, rate):
    """Each request's milliseconds, and the count of each outcome. With no `rate`, one follows another."""
    idle, took_ms, outcomes, running = [], [], Counter(), set()

    async def ask(message, due_s):
        try:
            while idle and idle[-1][0].at_eof():
                idle.pop()
            reader, writer = idle.pop() if idle else await asyncio.open_connection("127.0.0.1", port)
            writer.write(message)
            head = await reader.readuntil(b"\r\n\r\n")
            body = await reader.readexactly(int(re.search(rb"(?i)content-length: (\d+)", head)[1]))
            idle.append((reader, writer))
            body = gzip.decompress(body) if b"content-encoding: gzip" in head.lower() else body
            outcomes["ranked" if head[9:12] == b"200" and is_ranking(body) else "wrong"] += 1
        except (OSError, EOFError):
            outcomes["dropped"] += 1
        took_ms.append((time.perf_counter() - due_s) * 1000)

    started_s = time.perf_counter()
    for number, message in enumerate(messages):
        if not rate:
            await ask(message, time.perf_counter())
            continue
        due_s = started_s + number / rate
        await asyncio.sleep(max(due_s - time.perf_counter(), 0))
        running.add(task := asyncio.create_task(ask(message, min(due_s, time.perf_counter()))))
        task.add_done_callback(running.discard)
    await asyncio.gather(*running)
    if len(outcomes) > 1:
        print(dict(outcomes), file=sys.stderr)
    return took_ms, outcomes, len(messages) / (time.perf_counter() - started_s)


@contextmanager
def ingesting(data, folder):
    """Ingest two million readings and update, over and over. Gives the times at which ingests were stored.

    The readings alternate between two columns, so that each ingest changes the data and the server reloads.
    """
    stop, stored_s = threading.Event(), []

    def work():
        for column in itertools.cycle(("waiting", "on_stretchers")):
            read = (data / "quebec/hourly.parquet", "--column", f"value={column}", "--metric", "waiting")
            version = Workspace(folder).version()
            command("ingest", "series", *read, "--overwrite", "-w", folder)
            if Workspace(folder).version() == version:
                raise RuntimeError("An ingest changed nothing.")
            stored_s.append(time.perf_counter())
            command("update", "-w", folder, "--now", NOW)
            if stop.is_set():
                return

    with ThreadPoolExecutor(1) as pool:
        working = pool.submit(work)
        try:
            yield stored_s
        finally:
            stop.set()
        working.result()


def page_weight(port):
    """Bytes of the ranked list with all that it loads, as sent and as expanded."""
    form = urlencode({"at": "45.5089,-73.5617"}).encode()

    def fetch(path, body=None):
        with urlopen(Request(f"http://127.0.0.1:{port}{path}", body, {"Accept-Encoding": "gzip"})) as answer:
            sent = answer.read()
            return sent, gzip.decompress(sent) if answer.headers["Content-Encoding"] else sent

    page = fetch("/results", form)
    if not is_ranking(page[1]):
        raise RuntimeError("The page is not the ranked list.")
    parts = [page, *map(fetch, set(re.findall(r' (?:src|href)="(/static/[^"]+)', page[1].decode())))]
    return [sum(map(len, each)) for each in zip(*parts, strict=True)]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seconds", type=int, default=60)
    parser.add_argument("--rate", type=int, default=500)
    parser.add_argument("--page-rate", type=int, default=500)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "quebec"
        with quebec(given.data, folder).store.read() as session:
            hospitals = session.hospitals
        with served(folder, NOW) as (port, _):

            def row(name, count, rate, page=False):
                took_ms, outcomes, held = uvloop.run(load(port, list(requests(hospitals, count, page)), rate))
                quantiles = np.quantile(took_ms, [0.5, 0.95, 0.99, 1]).tolist()
                return [name, count, round(held), *quantiles, count - outcomes["ranked"]]

            def rows():
                yield row("API, one at a time", 3000, None)
                yield row("Page, one at a time", 3000, None, page=True)
                yield row("API", given.seconds * given.rate, given.rate)
                yield row("Page", given.seconds * given.page_rate, given.page_rate, page=True)
                with ingesting(given.data, folder) as stored_s:
                    found = row("", given.seconds * given.rate, given.rate)
                    ingests = len(stored_s)
                if not ingests:
                    raise RuntimeError("No ingest was stored during the load. Give more --seconds.")
                yield [f"API, beside {ingests} ingests", *found[1:]]

            print_table(
                ["Load", "Requests", "A second", "Median ms", "95%", "99%", "Worst", "Errors"], rows()
            )
            print("The ranked list: {:,} bytes sent, {:,} expanded.".format(*page_weight(port)))


if __name__ == "__main__":
    main()

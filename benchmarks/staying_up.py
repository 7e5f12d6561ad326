"""Whether patients are still answered during large uploads and beside stalled clients. Linux only.

python -m benchmarks.staying_up DATA

The server has Quebec's 115 hospitals. The uploads are made-up readings of them.
"""

import argparse
import gzip
import resource
import socket
import statistics
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta
from pathlib import Path

import httpx2
import numpy as np
import polars as pl

from benchmarks.ranking import NOW, quebec, served
from benchmarks.timing import print_table

_STALLS = (
    b"",
    b"GET / HTTP/1.1\r\nHost: localhost\r\n",
    b"POST /api/v1/recommendations HTTP/1.1\r\nHost: localhost\r\nContent-Length: 99\r\n\r\n{",
)


def readings(ids, hours):
    end = datetime(2025, 5, 1, 3, tzinfo=UTC)
    times = pl.datetime_range(end - timedelta(hours=hours - 1), end, "1h", eager=True)
    rows = pl.DataFrame({"hospital_id": ids}).join(times.to_frame("time"), how="cross")
    return rows.with_columns(value=np.random.default_rng(0).poisson(40, rows.height)).write_csv().encode()


def resident_mb(pid):
    with suppress(OSError):
        return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * resource.getpagesize() >> 20
    return 0


def children(pid):
    found = []
    for path in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            found += path.read_text().split()
    return found


def beside(work, url, pid):
    """Asks for a ranking, from an address of its own and each time on a new connection, until `work` is done."""
    took_ms, errors, server_mb, worker_mb = [], 0, 0, 0
    with (
        ThreadPoolExecutor() as pool,
        httpx2.Client(
            headers={"Connection": "close", "X-Forwarded-For": "192.0.2.1"}, trust_env=False
        ) as patient,
    ):
        started_s, job = time.perf_counter(), pool.submit(work)
        while not job.done():
            asked_s = time.perf_counter()
            try:
                patient.post(
                    f"{url}/recommendations", json={"lat": 45.5089, "lon": -73.5617}
                ).raise_for_status()
            except httpx2.HTTPError:
                errors += 1
            took_ms.append(1000 * (time.perf_counter() - asked_s))
            server_mb = max(server_mb, resident_mb(pid))
            worker_mb = max([worker_mb, *map(resident_mb, children(pid))])
            time.sleep(0.03)
    outcome = f"{job.result()} after {time.perf_counter() - started_s:.0f} s"
    p95, worst = np.quantile(took_ms, [0.95, 1]).round().astype(int)
    return [outcome, f"{errors} of {len(took_ms)}", p95, worst, server_mb, worker_mb]


def stall(port, count):
    with ExitStack() as held:
        clients = []
        for number in range(count):
            clients.append(client := held.enter_context(socket.create_connection(("127.0.0.1", port), 60)))
            with suppress(ConnectionError):
                client.sendall(_STALLS[number % len(_STALLS)])
        for client in clients:
            with suppress(ConnectionError):
                while client.recv(1 << 16):
                    pass
    return "All closed"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    with tempfile.TemporaryDirectory() as scratch:
        workspace = quebec(parser.parse_args().data, Path(scratch) / "quebec")
        ids, key = workspace.hospitals.ids, workspace.keys.add("feed", "upload")
        large = readings(ids, 17_400)
        head, _, rest = large.partition(b"\n")
        block = gzip.compress(rest, 1)
        packed = gzip.compress(head + b"\n") + block * ((250 << 20) // len(block))
        with served(workspace.folder, NOW) as (port, server):
            url = f"http://127.0.0.1:{port}/api/v1"
            sender = httpx2.Client(headers={"Authorization": f"Bearer {key}"}, timeout=900, trust_env=False)

            def upload(body):
                return sender.post(f"{url}/series?metric=waiting", content=body)

            small_s = [
                upload(readings(ids, hours)).raise_for_status().elapsed.total_seconds()
                for hours in range(1, 8)
            ]

            def rows():
                yield [
                    f"{len(packed) >> 20} MiB of gzip",
                    *beside(lambda: upload(packed).status_code, url, server.pid),
                ]
                name = f"Two million readings, {len(large) >> 20} MiB"
                yield [name, *beside(lambda: upload(large).status_code, url, server.pid)]
                yield ["3,000 stalled clients", *beside(lambda: stall(port, 3000), url, server.pid)]

            print_table(
                ["Beside", "Its end", "Errors", "95%, ms", "Worst, ms", "Server, MB", "Worker, MB"], rows()
            )
            print(
                f"A small upload: {small_s[0]:.2f} s at start-up, then {statistics.median(small_s[1:]):.2f} s."
            )


if __name__ == "__main__":
    main()

"""Reading HL7 messages into visits, beside python-hl7's parsing alone. And whether they give the logs' own visits.

python -m benchmarks.messages DATA speed memory same
"""

import argparse
import gzip
import tempfile
import time
import tracemalloc
from datetime import timedelta
from pathlib import Path

import hl7
import numpy as np
import polars as pl

import carecast
from benchmarks.timing import print_table
from carecast.hospitals import Hospital, Hospitals
from carecast.readers.visits import read_visits
from carecast.series.tables import READINGS
from carecast.simulate.messages import COLUMNS, as_messages
from carecast.tabular.options import ReadOptions

LOGS = {
    "MGH F1": ("mgh/f1.csv", "America/New_York"),
    "MGH F2": ("mgh/f2.csv", "America/New_York"),
    "Rambam": ("rambam/visits.csv.gz", "Asia/Jerusalem"),
}
PEER_SAMPLE = 3000


def log_of(data, name):
    path, zone = LOGS[name]
    return read_visits(data / path, ReadOptions(timezone=zone)).frame


def cpu_s(run):
    started = time.process_time()
    run()
    return time.process_time() - started


def with_own_numbers(samples, copies):
    """Each copy is of other visits, a day later than the one before, so that nothing is merely a repeat."""
    for copy in range(copies):
        day = f"{np.datetime64('2016-01-01') + copy}".replace("-", "").encode()
        for raw in samples:
            segments = [segment.split(b"|") for segment in raw.replace(b"\n", b"\r").split(b"\r") if segment]
            for fields in segments:
                for at in {b"MSH": [6], b"EVN": [2], b"PV1": [44, 45]}.get(fields[0], []):
                    if at < len(fields) and fields[at]:
                        fields[at] = day + fields[at][8:]
                if fields[0] == b"PV1":
                    fields[19] = b"%d-%b" % (copy, fields[19])
            yield b"".join(b"|".join(fields) + b"\r" for fields in segments)


def speed(data, folder):
    nist = [path.read_bytes() for path in sorted((data / "hl7/nist").glob("TestGroup_[23]*"))]
    google = gzip.decompress((data / "hl7/simhospital/messages.out.gz").read_bytes())
    files = {
        "NIST's emergency cases, repeated": list(with_own_numbers(nist, 5000)),
        "Simulated Hospital, repeated": list(
            with_own_numbers([b"MSH|" + each for each in google.split(b"MSH|")[1:]], 30)
        ),
        **{
            f"{name} as messages": [raw for _, raw in as_messages(log_of(data, name))]
            for name in ("MGH F2", "Rambam")
        },
    }

    def rows():
        for name, messages in files.items():
            (path := folder / "feed.hl7").write_bytes(b"".join(messages))
            sample = [raw.decode() for raw in messages[:: len(messages) // PEER_SAMPLE | 1]]
            ours = theirs = 0.0
            for _ in range(3):
                ours = max(
                    ours, len(messages) / cpu_s(lambda p=path: read_visits(p, ReadOptions(columns=COLUMNS)))
                )
                theirs = max(
                    theirs, len(sample) / cpu_s(lambda s=sample: [hl7.parse(text) and None for text in s])
                )
            size = path.stat().st_size // len(messages)
            yield name, f"{len(messages):,}", size, f"{ours:,.0f}", f"{theirs:,.0f}", ours / theirs

    print_table(["File", "Messages", "Bytes each", "carecast, a second", "python-hl7", "Ratio"], rows())


def memory(data, folder):
    visits = log_of(data, "Rambam").head(500)

    def rows():
        for updates in (20, 200):
            with (path := folder / "feed.hl7").open("wb") as file:
                for second in range(updates):
                    seen = visits.with_columns(started_at=pl.col("arrived_at") + timedelta(seconds=second))
                    file.writelines(raw for _, raw in as_messages(seen) if not second or b"ADT^A08" in raw)
            tracemalloc.start()
            read_visits(path, ReadOptions(columns=COLUMNS))
            yield visits.height, updates, path.stat().st_size / 1e6, tracemalloc.get_traced_memory()[1] / 1e6
            tracemalloc.stop()

    print_table(["Visits", "Updates of each", "File (MB)", "Peak of Python's memory (MB)"], rows())


def same(data, folder):
    def stored(name, zone, log, sources, **options):
        hospitals = Hospitals([Hospital(id=log["hospital_id"][0], name="One", lat=1, lon=1)])
        city = carecast.Workspace.create(folder / name, hospitals, zone)
        took = sum(
            cpu_s(lambda s=source: city.ingest("visits", s, warn=False, **options)) for source in sources
        )
        visits = city.export("visits").drop("visit_id")
        with city.store.read() as session:
            return visits.sort(visits.columns), session.table(READINGS).read().drop("ingest"), took

    def rows():
        for name, (_, zone) in LOGS.items():
            log, rng = log_of(data, name), np.random.default_rng(0)
            messages = [raw for _, raw in as_messages(log, 0.05, rng)]
            turns = np.concatenate([np.arange(len(messages)), rng.choice(len(messages), len(messages) // 10)])
            turns = turns[np.argsort(turns + rng.normal(0, 200, len(turns)))]
            files = [folder / f"{part}.hl7" for part in range(10)]
            for path, own in zip(files, np.array_split(turns, len(files)), strict=True):
                path.write_bytes(b"".join(messages[turn] for turn in own))
            visits, series, _ = stored(f"{name} table", zone, log, [log])
            *sent, took = stored(name, zone, log, files, columns=COLUMNS)
            yield (
                name,
                f"{len(turns):,}",
                f"{visits.height:,}",
                sent[0].equals(visits),
                f"{series.height:,}",
                sent[1].equals(series),
                took,
            )

    print_table(
        ["Log", "Messages", "Visits", "Same", "Hourly readings", "Same", "Processor time (s)"], rows()
    )


def main():
    parts = {"speed": speed, "memory": memory, "same": same}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="+", choices=parts)
    arguments = parser.parse_args()
    for part in arguments.parts:
        with tempfile.TemporaryDirectory() as folder:
            parts[part](arguments.data, Path(folder))


if __name__ == "__main__":
    main()

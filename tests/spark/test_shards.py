"""The cluster's way through the code, on a stand-in that runs in this process, against the local way."""

import gzip
from contextlib import contextmanager
from datetime import datetime
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest

import carecast
from benchmarks.workspaces import new_workspace
from carecast.api.counting import count_log
from carecast.crowd.rules import CountingRules
from carecast.errors import InputError, Option, Private
from carecast.parallel import Shards, cluster
from carecast.readers.pings import tasks
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from carecast.tabular import text
from carecast.tabular.options import ReadOptions
from tests.logs import HOSPITALS, at

ZONE = "America/Toronto"


class StandIn:
    private = True

    def __init__(self, slots):
        self.slots, self.tasks = slots, []

    def release(self):
        self.tasks = []

    def spread(self, items):
        if isinstance(items[0], list) and hasattr(items[0][0], "span"):
            self.tasks = items
        return Shards(items)


@contextmanager
def on_cluster(slots=3):
    stand_in = StandIn(slots)
    token = cluster.set(stand_in)
    try:
        yield stand_in
    finally:
        cluster.reset(token)


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr(tasks, "LEAST_PIECE_BYTES", 1)
    monkeypatch.setattr(text, "HEAD_BYTES", 8192)
    monkeypatch.setattr(text, "BLOCK_BYTES", 100_000)


@pytest.fixture(scope="module")
def pings():
    """Eleven days, in which the clocks go back."""
    end = datetime(2025, 11, 5, tzinfo=ZoneInfo(ZONE))
    return simulate_city(HOSPITALS, end, Scenario(days=11, ping_gap_min=25, phone_share=0.25)).pings


def outcome(source, method="paper", **options):
    try:
        counts, report = count_log(
            source, HOSPITALS, ReadOptions(timezone=ZONE, **options), method, CountingRules()
        )
    except InputError as error:
        return str(error)
    return counts.rows(), report


@pytest.mark.parametrize("slots", [2, 7])
@pytest.mark.parametrize("method", ["presence", "paper"])
def test_any_number_of_shards_gives_the_same_counts(pings, method, slots, monkeypatch):
    frame = pl.concat([pings, pings[::9]])
    whole = outcome(frame, method)
    monkeypatch.setattr("carecast.api.counting._LEAST_A_SHARD", 1)
    with on_cluster(slots):
        sharded = outcome(frame, method)
    assert sharded == whole
    assert sharded[1].rejected.total() > 0


@pytest.mark.parametrize(
    ("master", "settings", "private"),
    [
        ("local[2]", {}, True),
        ("spark://localhost:7077", {"driver.bindAddress": "127.0.0.1"}, True),
        ("spark://localhost:7077", {"driver.host": "localhost", "driver.bindAddress": "0.0.0.0"}, False),
        ("yarn", {"authenticate": "true"}, False),
        ("yarn", {"network.crypto.enabled": "true"}, False),
        ("yarn", {"authenticate": "true", "network.crypto.enabled": "TRUE"}, True),
    ],
)
def test_a_cluster_is_private_on_loopback_or_with_encryption(master, settings, private):
    pytest.importorskip("pyspark")
    from carecast.spark.shards import is_private

    assert (
        is_private({f"spark.{name}": value for name, value in {"master": master, **settings}.items()})
        == private
    )


def test_nothing_of_the_pings_is_sent_to_an_open_cluster(pings, tmp_path):
    pings.write_csv(tmp_path / "pings.csv")
    place = new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone=ZONE)])
    with on_cluster() as open_cluster, pytest.raises(carecast.CarecastError, match="not encrypted"):
        open_cluster.private, open_cluster.spread = False, pytest.fail
        place.ingest("pings", tmp_path / "pings.csv", now=at(24 * 400))


def csv(frame, **options):
    return frame.write_csv(**options).encode()


def clock_times(frame, form="%Y-%m-%d %H:%M:%S"):
    return frame.with_columns(pl.col("timestamp").dt.convert_time_zone(ZONE).dt.strftime(form))


def round_the_change(frame):
    start = datetime(2025, 11, 2, 4, tzinfo=ZoneInfo("UTC"))
    return pl.lit(start) + pl.duration(seconds=pl.int_range(len(frame)) * 4 * 3600 // len(frame))


def with_lines(content, **lines):
    """Each is put in at the share of the file that its name gives, as in at_70."""
    rows = content.split(b"\n")
    for name, line in lines.items():
        rows.insert(len(rows) * int(name[3:]) // 100, line)
    return b"\n".join(rows)


def dirty(frame):
    content = csv(frame)
    header = content.partition(b"\n")[0]
    return with_lines(
        content, at_10=b"", at_45=header, at_50=b"x,north,1,2,3", at_80=b",1,1,2025-11-01 00:00,3"
    )


def noted(frame, note):
    return frame.with_columns(note=pl.Series(np.resize(note, len(frame))))


def parquet(frame, tmp_path):
    spoiled = pl.when(pl.int_range(pl.len()) != len(frame) - 9).then("lat")
    frame.with_columns(spoiled).write_parquet(tmp_path / "made", row_group_size=700)
    return (tmp_path / "made").read_bytes()


SPLIT = {
    "dirty": dirty,
    "quoted, with Windows line ends": lambda frame: csv(frame, quote_style="always", line_terminator="\r\n"),
    "no last line end": lambda frame: csv(frame).rstrip(),
    "json lines": lambda frame: with_lines(frame.write_ndjson().encode(), at_70=b"{broken"),
    "a late accent": lambda frame: with_lines(csv(frame), at_90="é,1,1,2025-11-01 00:00,3".encode("cp1252")),
    "day first": lambda frame: csv(clock_times(frame[:3000], "%d/%m/%Y %H:%M:%S")),
}
WHOLE = {
    "gzip": lambda frame: gzip.compress(dirty(frame)),
    "utf-16": lambda frame: frame.write_csv().encode("utf-16"),
    "line breaks in cells": lambda frame: csv(noted(frame, ["a\n" * 40])),
    "two encodings": lambda frame: with_lines(
        csv(frame), at_40="é,1,1,1,1".encode(), at_90=b"\xe9 b,1,1,1,1"
    ),
    "the hour that repeats": lambda frame: csv(
        clock_times(frame.with_columns(timestamp=round_the_change(frame)))
    ),
    "truncated": lambda frame: csv(frame)[:-30],
    "rounded ids": lambda frame: with_lines(csv(frame), at_80=b"1.2E+17,1,1,2025-11-01 00:00,3"),
    "a faulty stretch": lambda frame: csv(frame) + b"x,north,1,2,3\n" * (2 * len(frame)),
}


@pytest.mark.parametrize("name", [*SPLIT, "parquet", *WHOLE])
def test_a_file_in_pieces_is_read_as_the_whole_is(pings, tmp_path, name):
    frame = pings.select("uid", "lat", "lon", "timestamp", "accuracy").gather_every(len(pings) // 6000)
    path = tmp_path / "pings"
    path.write_bytes(parquet(frame, tmp_path) if name == "parquet" else (SPLIT | WHOLE)[name](frame))
    with on_cluster() as stand_in:
        in_pieces = outcome(path)
    assert in_pieces == outcome(path)
    assert len(stand_in.tasks) == (1 if name in WHOLE else 3)


def test_files_that_share_the_hour_that_repeats_are_read_in_order(pings, tmp_path):
    second_pass = pings["timestamp"].search_sorted(
        datetime(2025, 11, 2, 1, 20, fold=1, tzinfo=ZoneInfo(ZONE))
    )
    for number, rows in enumerate([pings[:500], pings[500:second_pass], pings[second_pass:]]):
        clock_times(rows).write_csv(tmp_path / f"{number}.csv")
    with on_cluster() as stand_in:
        in_pieces = outcome(tmp_path)
    assert in_pieces == outcome(tmp_path)
    assert [len(task) for task in stand_in.tasks] == [1, 2]


@pytest.mark.parametrize("first", [b"x,north,1,2,3\n" * 900, b""])
def test_the_first_fault_of_several_files_is_the_one_named(pings, tmp_path, first):
    (tmp_path / "1.csv").write_bytes(csv(pings[:300]) + first)
    (tmp_path / "2.csv").write_bytes(b"who,what\n1,2\n")
    with on_cluster():
        in_pieces = outcome(tmp_path)
    assert in_pieces == outcome(tmp_path)
    assert ("1.csv, row 302" if first else "2.csv") in in_pieces


def test_a_workers_error_keeps_its_place_options_and_private_parts():
    shards = pytest.importorskip("carecast.spark.shards", exc_type=ImportError)
    parts = Private('"03/04"', "A date"), " is ambiguous. Pass ", Option("columns", {"time": "Day"})
    sent = InputError(*parts, source="pings.csv", row=3, column="Day")
    received = shards._error_from_json(shards._error_to_json(sent))
    assert isinstance(received, InputError) and received.message.parts == sent.message.parts

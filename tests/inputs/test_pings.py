import gzip
import sqlite3
from contextlib import closing
from datetime import datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.workspaces import new_workspace
from carecast.inputs.pings.state import MEMORY
from carecast.reports.tables import write_table
from carecast.settings import Region
from carecast.simulate.city import Scenario, simulate_city
from carecast.store.blocks import Blocks
from carecast.tabular.datum import from_wgs84
from tests.logs import HOSPITALS, at, column, log, stay

ZONE = "America/Toronto"
NOW = at(24 * 100)


@pytest.fixture
def workspace(tmp_path):
    return new_workspace(tmp_path / "w", HOSPITALS, [Region(timezone=ZONE)])


@pytest.fixture(scope="module")
def pings():
    scenario = Scenario(days=26, ping_gap_min=25, phone_share=0.25)
    return simulate_city(HOSPITALS, datetime(2025, 3, 29, tzinfo=ZoneInfo(ZONE)), scenario).pings


def add(workspace, frame):
    return workspace.ingest("pings", frame, now=NOW, warn=False)[0]


def dump(workspace):
    with closing(sqlite3.connect(workspace.folder / "carecast.db")) as connection:
        return sorted(line for line in connection.iterdump() if 'INTO "ingests"' not in line)


@pytest.mark.parametrize(("seed", "late_share"), [(0, 0), (2, 0), (3, 0.2)])
def test_any_split_with_replays_gives_the_counts_of_the_whole_log(
    workspace, pings, cli, tmp_path, seed, late_share
):
    def deliver(rows):
        """Under a new name each time, and in either format."""
        path = tmp_path / f"{rng.integers(1 << 60)}.{rng.choice(['csv', 'parquet'])}"
        write_table(rows.drop("sent"), path)
        cli("ingest", "pings", path, "-w", workspace.folder)

    rng = np.random.default_rng(seed)
    delay_s = rng.integers(0, 71 * 3600, len(pings)) * (rng.random(len(pings)) < late_share)
    sent = pings.with_columns(sent=pl.col("timestamp").dt.epoch("s") + delay_s).sort(
        "sent", maintain_order=True
    )
    cuts = np.sort(rng.integers(0, len(pings), 7))
    cuts = np.unique([0, *cuts, *(cuts[-3:] + rng.integers(1, 200, 3)).clip(max=len(pings)), len(pings)])
    for start, end in pairwise(cuts.tolist()):
        overlap = int(rng.integers(0, start + 1)) if rng.random() < 0.3 else 0
        deliver(sent[start - overlap : end])
        if rng.random() < 0.3:
            version, (first, last) = (
                workspace.version(),
                np.sort(rng.choice(cuts[cuts <= end], 2, replace=False)),
            )
            deliver(sent[int(first) : int(last)])
            assert workspace.version() == version

    log_file, hospitals, whole, parts = (
        tmp_path / f"{name}.parquet" for name in ("log", "h", "whole", "parts")
    )
    pings.write_parquet(log_file)
    cli("hospitals", "list", "-w", workspace.folder, "-o", hospitals)
    cli("count", log_file, "--hospitals", hospitals, "--timezone", ZONE, "-o", whole)
    cli("export", "counts", "-w", workspace.folder, "-o", parts)
    counts = [pl.read_parquet(path) for path in (parts, whole)]
    if late_share:  # Live counts stay as issued, and the last mark leans on its live count.
        counts = [
            rows.filter(pl.col("time") < pl.col("time").max()).drop("outpatients_live") for rows in counts
        ]
    assert_frame_equal(*counts, abs_tol=0.011)


def test_late_pings_revise_the_settled_count_and_never_the_live_one(workspace, pings):
    late = pl.col("timestamp").dt.convert_time_zone("UTC").is_between(at(24 * 24), at(24 * 25)) & (
        pl.col("uid").hash() % 2 == 0
    )
    add(workspace, pings.filter(~late))
    issued = workspace.export("counts")
    assert add(workspace, pings.filter(late)).updated > 12
    revised, whole = workspace.export("counts"), carecast.count_outpatients(pings, HOSPITALS, ZONE)
    assert revised["outpatients_live"].equals(issued["outpatients_live"])
    before_the_end = pl.col("time") < pl.col("time").max()
    assert_frame_equal(
        *(counts.filter(before_the_end).drop("outpatients_live") for counts in (revised, whole)),
        abs_tol=0.011,
    )


@pytest.mark.parametrize("seed", range(2))
def test_late_pings_inside_stays_give_the_settled_counts_of_the_whole_log(workspace, pings, seed):
    recent = pl.col("timestamp") > pl.col("timestamp").max() - pl.duration(hours=60)
    lots = pings.with_columns(
        lot=recent * pl.Series(np.random.default_rng(seed).integers(4, size=len(pings)))
    )
    for lot in range(4):
        add(workspace, lots.filter(lot=lot).drop("lot"))
    settled = (workspace.export("counts"), carecast.count_outpatients(pings, HOSPITALS, ZONE))
    known = settled[0]["outpatients"].is_not_null() & (settled[0]["time"] < settled[0]["time"].max())
    assert known.mean() > 0.99
    assert_frame_equal(*(counts.filter(known).drop("outpatients_live") for counts in settled), abs_tol=0.011)


def test_an_hours_pings_rewrite_few_blocks_and_read_under_a_day_of_sightings(workspace, pings, monkeypatch):
    last_hour = pl.col("timestamp") > pl.col("timestamp").max() - pl.duration(hours=1)
    add(workspace, pings.filter(~last_hour))
    written, starts, store, read = [], [], Blocks._store, Blocks.read
    monkeypatch.setattr(Blocks, "_store", lambda *given: written.append(store(*given)))

    def noting(table, start=None, *more, **named):
        starts.extend([start] * (table._dataset.name == "presence/sightings"))
        return read(table, start, *more, **named)

    monkeypatch.setattr(Blocks, "read", noting)
    add(workspace, pings.filter(last_hour))
    assert len(written) < 20
    assert pings["timestamp"].max() - min(starts) < timedelta(hours=24)


def test_a_day_that_arrives_after_the_next_one_is_counted_in_full(workspace):
    whole = log(stay("a", 3, 5), stay("b", 23, 26), days=2)
    add(workspace, whole.filter(pl.col("timestamp") >= at(24)))
    add(workspace, whole.filter(pl.col("timestamp") < at(24)))
    counts = workspace.export("counts")
    assert column(counts, "outpatients", 4, 24, 25) == [1, 1, 1]
    assert column(counts, "outpatients_live", 4) == [pytest.approx(1, abs=0.1)]


def test_a_log_may_be_cut_between_two_pings_on_a_mark(workspace):
    whole = log(stay("a", 3, 5), stay("b", 3.55, 4, 9)).sort("timestamp", "uid")
    cut = whole["timestamp"].search_sorted(at(4)) + 1
    add(workspace, whole[:cut])
    add(workspace, whole[cut:])
    assert_frame_equal(workspace.export("counts"), carecast.count_outpatients(whole, HOSPITALS, ZONE))


def test_a_datum_that_was_needed_before_is_asked_for_again(workspace, tmp_path):
    for name, frame in (("first", log(stay("a", 3, 5))), ("second", log(stay("a", 7, 7.1)))):
        (tmp_path / f"{name}.csv").write_bytes(shifted("gcj02")(frame))
    workspace.ingest("pings", tmp_path / "first.csv", now=NOW, warn=False, datum="gcj02")[0]
    with pytest.raises(carecast.InputError, match="--datum gcj02"):
        add(workspace, tmp_path / "second.csv")


def test_a_replay_and_pings_past_the_window_change_nothing(workspace):
    first = log(stay("a", 3, 5), days=6)
    add(workspace, first)
    stored = dump(workspace)
    add(workspace, first)
    report = add(workspace, stay("b", 10, 11)).report
    assert dump(workspace) == stored
    assert [rows for reason, rows in report.rejected.items() if "older" in reason] == [13]


def test_a_ping_from_the_future_does_not_close_the_window(workspace):
    frame = log(stay("a", 3, 5), stay("fast clock", 24 * 5, 24 * 5))
    assert (
        workspace.ingest("pings", frame, now=at(24), warn=False)[0].report.rejected["a time in the future"]
        == 1
    )
    add(workspace, stay("b", 10, 12))
    assert column(workspace.export("counts"), "outpatients", 11) == [pytest.approx(1, abs=0.1)]


def test_only_keyed_hashes_are_kept_and_they_expire(workspace, tmp_path):
    def devices(place):
        with place.store.read() as session:
            frames = [session.blocks(dataset).read() for dataset in MEMORY if "device" in dataset.schema]
        assert not {"lat", "lon", "uid"} & {name for frame in frames for name in frame.columns}
        return {device for frame in frames for device in frame["device"]}

    other = new_workspace(tmp_path / "other", HOSPITALS, [Region(timezone=ZONE)])
    for place in (workspace, other):
        add(place, log(stay("secret-device", 3, 5)))
    (hashed,) = devices(workspace)
    assert devices(other) != {hashed}
    stored = (workspace.folder / "carecast.db").read_bytes()
    assert b"secret-device" not in stored and hashed.to_bytes(8, "little") in stored
    add(workspace, stay("later", 24 * 20, 24 * 20 + 1))
    assert hashed not in devices(workspace)
    assert all(
        hashed.to_bytes(8, "little") not in part.read_bytes()
        for part in workspace.folder.glob("carecast.db*")
    )


def shifted(datum):
    def shift(frame):
        lat, lon = from_wgs84(frame["lat"].to_numpy(), frame["lon"].to_numpy(), datum)
        return frame.with_columns(lat=lat, lon=lon).write_csv().encode()

    return shift


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (shifted("gcj02"), "--datum gcj02"),
        (shifted("bd09"), "--datum bd09"),
        (lambda frame: frame.rename({"lat": "lon", "lon": "lat"}).write_csv().encode(), "swapped"),
        (lambda frame: frame.with_columns(pl.col("lat") + 3).write_csv().encode(), "same city"),
        (lambda frame: b"", "empty"),
        (lambda frame: gzip.compress(frame.write_csv().encode())[:-900], "cut short|truncated"),
    ],
)
def test_a_bad_file_names_its_cause_and_leaves_the_workspace_unchanged(
    workspace, pings, tmp_path, spoil, cause
):
    stored, bad = dump(workspace), tmp_path / "bad.csv"
    bad.write_bytes(spoil(pings[:5000]))
    with pytest.raises(carecast.InputError, match=cause):
        add(workspace, bad)
    assert dump(workspace) == stored


def test_a_datum_that_is_named_gives_the_right_counts(pings, tmp_path):
    (tmp_path / "gcj.csv").write_bytes(shifted("gcj02")(pings[:5000]))
    counts = carecast.count_outpatients(tmp_path / "gcj.csv", HOSPITALS, ZONE, datum="gcj02")
    assert_frame_equal(counts, carecast.count_outpatients(pings[:5000], HOSPITALS, ZONE), abs_tol=0.05)

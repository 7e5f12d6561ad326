"""Each search for bytes is first shown to find them where they are."""

import io
import logging
import re
import sqlite3
import sys
from contextlib import closing, contextmanager
from datetime import date, timedelta

import polars as pl
import pytest

from benchmarks.workspaces import everything, kept_pings
from carecast.inputs.forgotten import REASON
from carecast.inputs.pings import expire_idle_devices
from carecast.inputs.visits.tables import VISITS
from carecast.privacy import keyed_hashes
from carecast.series.tables import READINGS
from carecast.store import store as workspaces
from tests.logs import at, column
from tests.store.workspaces import add_pings, day_of_pings, hour, make, visit_log

DEVICES = [f"device-zq{number:04}" for number in range(8)]
VISIT_IDS = [f"visit-zq{number:04}" for number in range(400)]


def decoded(workspace):
    """All that the database holds, with the blocks decompressed."""
    parts = everything(workspace).items()
    return repr(
        [(name, part.rows() if isinstance(part, pl.DataFrame) else part) for name, part in parts]
    ).encode()


def hashes(workspace, devices):
    return keyed_hashes(pl.Series(devices), workspace.store.key).to_list()


def found(numbers, content):
    return [
        number
        for number in numbers
        if number.to_bytes(8, "little") in content or b"%016x" % number in content
    ]


def stays_of(workspace, devices):
    return (
        kept_pings(workspace, "stays")
        .filter(pl.col("device").is_in(hashes(workspace, devices)))["stay"]
        .to_list()
    )


@contextmanager
def held_open(workspace):
    """As by a server. SQLite then keeps its log when a command ends."""
    if not (workspace.folder / "carecast.db").exists():
        yield
        return
    with closing(sqlite3.connect(workspace.folder / "carecast.db")) as connection:
        connection.execute("SELECT count(*) FROM records").fetchall()
        yield
        assert (workspace.folder / "carecast.db-wal").exists()


def test_no_raw_id_is_stored_or_shown(cli, workspace, stored_bytes, tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG, "carecast")
    monkeypatch.setattr("tempfile.tempdir", str(workspace.folder))
    pings = day_of_pings(0, DEVICES).rename({"uid": "who"}).with_columns(pl.col("lat").cast(pl.String))
    pings[200, "lat"] = "north"
    pings.write_csv(tmp_path / "pings.csv")
    visits = visit_log(VISIT_IDS).rename({"visit_id": "which"})
    visits.write_csv(tmp_path / "visits.csv")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(visits.write_csv().encode())))
    commands = [
        ["ingest", "pings", tmp_path / "pings.csv", "--column", "uid=who"],
        ["ingest", "visits", "-", "--column", "visit_id=which"],
        [
            "ingest",
            "visits",
            tmp_path / "visits.csv",
            "--column",
            "visit_id=which",
            "--where",
            f"which={VISIT_IDS[3]}",
        ],
        ["update", "--now", at(99).isoformat()],
        ["status", "--now", at(99).isoformat()],
        ["backup", "-o", workspace.folder / "backup.zip"],
    ]
    with held_open(workspace):
        told = [cli(*command, "-w", workspace.folder) for command in commands]
        content = stored_bytes(workspace) + decoded(workspace)
    assert "Trained the wait model" in told[3].stdout and found(hashes(workspace, DEVICES), content)
    content += "".join(run.stdout + run.stderr for run in told).encode()
    content += repr([vars(record) for record in caplog.records]).encode()
    assert re.findall(rb"zq\d{4}|across-town", content) == []

    with workspace.store.write() as session:
        session.table(READINGS).insert(
            pl.DataFrame({"hospital_id": VISIT_IDS, "time": hour(0), "metric": "", "source": ""})
        )
    assert len(re.findall(rb"zq\d{4}", decoded(workspace))) == len(VISIT_IDS)


def test_expired_hashes_leave_the_files(workspace, stored_bytes):
    with held_open(workspace):
        add_pings(workspace, day_of_pings(0, DEVICES))
        add_pings(workspace, day_of_pings(5, ["later"]))
        traces = hashes(workspace, DEVICES) + stays_of(workspace, DEVICES)
        assert len(found(traces, stored_bytes(workspace))) > len(DEVICES)
        add_pings(workspace, day_of_pings(15, ["last"]))
        assert found(traces, stored_bytes(workspace)) == []


def test_what_a_failed_or_killed_ingest_wrote_is_deleted(tmp_path, stored_bytes, monkeypatch):
    workspace = make(tmp_path, None)
    traces = hashes(workspace, DEVICES)
    monkeypatch.setattr("carecast.inputs.pings.ingest.presence_counts", None)
    for killed in (False, True):
        with monkeypatch.context() as patch, pytest.raises(TypeError):
            if killed:
                patch.setattr(workspace.store, "erase_blocks", lambda _wait_s: True)
            add_pings(workspace, day_of_pings(0, DEVICES))
        assert bool(found(traces, stored_bytes(workspace))) == killed
    workspace.update(at(24))
    assert not found(traces, stored_bytes(workspace))


def test_a_forgotten_device_leaves_the_files_and_the_others_stay(cli, workspace, stored_bytes, monkeypatch):
    gone, others = DEVICES[:3], DEVICES[3:]
    with held_open(workspace):
        for day in (0, 5):  # Closed stays, and sightings.
            add_pings(workspace, day_of_pings(day, DEVICES))
        traces = hashes(workspace, gone) + stays_of(workspace, gone)
        assert len(found(traces, stored_bytes(workspace))) > len(gone)
        monkeypatch.setattr(
            sys, "stdin", io.TextIOWrapper(io.BytesIO("\r\n".join([*gone, "zq-unknown", ""]).encode()))
        )
        told = cli("forget", "device", "-w", workspace.folder)
        assert found(traces, stored_bytes(workspace)) == []
    assert (
        "Forgot 3 devices" in told.stdout and "nothing for 1 id" in told.stdout and "backups" in told.stdout
    )
    assert "zq" not in told.stdout + told.stderr
    held = decoded(workspace).decode(errors="replace")
    assert not any(str(trace) in held for trace in traces)
    assert all(str(trace) in held for trace in hashes(workspace, others))

    before = column(workspace.export("counts"), "outpatients", 5 * 24 + 10)[0]
    add_pings(workspace, day_of_pings(6, []))
    after = column(workspace.export("counts"), "outpatients", 5 * 24 + 10)[0]
    assert (before, after) == pytest.approx((len(DEVICES), len(others)), abs=0.6)


def test_a_forgotten_device_stays_away_until_it_pings_anew_and_its_mark_expires(workspace):
    def marks():
        return sum(len(part) for name, part in everything(workspace).items() if "pings/forgotten" in name)

    add_pings(workspace, day_of_pings(0, DEVICES))
    workspace.forget("device", [*DEVICES[:3], "zq-unknown"])
    again = add_pings(workspace, pl.concat([day_of_pings(0, DEVICES), day_of_pings(1, DEVICES[:1])]))
    assert again.report.rejected[REASON] > 100 and marks() == 3
    assert len(stays_of(workspace, DEVICES[:3])) == 1
    counts = column(workspace.export("counts"), "outpatients", 10, 34)
    assert counts == pytest.approx([len(DEVICES) - 3, 1], abs=0.6)
    for day in (4, 5):
        add_pings(workspace, day_of_pings(day, []))
    assert marks() == 0


def test_a_forgotten_visit_leaves_the_files_and_no_export_brings_it_back(cli, workspace, stored_bytes):
    def held():
        with workspace.store.read() as session:
            return set(session.table(VISITS).read()["visit_id"])

    log = visit_log(VISIT_IDS[:20])
    with held_open(workspace):
        workspace.ingest("visits", log, warn=False)
        workspace.ingest("visits", log[7].with_columns(ended_at=at(9)), warn=False)  # A second version of it.
        before, content = held(), stored_bytes(workspace)
        assert "--hospital" in cli("forget", "visit", VISIT_IDS[7], "-w", workspace.folder, fails=True).stderr
        for hospital, count in (("east", "0 visits"), ("west", "1 visit")):
            told = cli("forget", "visit", VISIT_IDS[7], "--hospital", hospital, "-w", workspace.folder)
            assert f"Forgot {count}." in told.stdout
        assert len(found(before - held(), content)) == 1
        assert found(before - held(), stored_bytes(workspace)) == []
    workspace.ingest("visits", log, warn=False)
    assert len(held()) == 19
    for overlapping, added in ((log[7], 0), (visit_log(VISIT_IDS[:25]), 5)):
        (done,) = workspace.ingest("visits", overlapping, warn=False)
        assert (done.added, done.unchanged, done.report.rejected) == (
            added,
            len(overlapping) - added - 1,
            {REASON: 1},
        )
    assert len(held()) == 24


def test_forget_fails_while_a_reader_can_still_see_the_visit(cli, workspace, stored_bytes, monkeypatch):
    for wait in ("WRITER_WAIT_S", "_ERASE_WAIT_S"):
        monkeypatch.setattr(workspaces, wait, 0.1)
    workspace.ingest("visits", visit_log(VISIT_IDS[:1]), warn=False)
    with workspace.store.read() as session:
        traces = session.table(VISITS).read()["visit_id"].to_list()
    command = "forget", "visit", VISIT_IDS[0], "--hospital", "west", "-w", workspace.folder
    with held_open(workspace):
        with workspace.store.read() as reader:
            reader.version()
            assert "still in the" in cli(*command, fails=True).stderr
        assert found(traces, stored_bytes(workspace))
        monkeypatch.setattr(workspaces, "WRITER_WAIT_S", 30)
        cli(*command)
        assert found(traces, stored_bytes(workspace)) == []


def test_hashes_expire_when_pings_stop_and_the_counts_stand(workspace, stored_bytes):
    def expires(day):
        return expire_idle_devices(workspace.store, date(2030, 1, 1) + timedelta(days=day))

    assert not expires(-99)
    add_pings(workspace, day_of_pings(0, DEVICES))
    assert not expires(0)
    add_pings(workspace, day_of_pings(1, ["later"]))
    traces, counts = hashes(workspace, DEVICES), workspace.export("counts")
    assert not expires(20) and not expires(34) and found(traces, stored_bytes(workspace))
    assert expires(35) and not found(traces, stored_bytes(workspace)) and not expires(99)

    for day in (1, 3):
        add_pings(workspace, day_of_pings(day, DEVICES[:2]))
    after = workspace.export("counts")
    assert after.join(counts, on="time", how="semi").equals(counts)
    assert column(after, "outpatients", 2 * 24 + 10, 3 * 24 + 10) == [None, pytest.approx(2, abs=0.5)]

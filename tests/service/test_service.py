import errno
import json
import logging
import os
import shutil
import signal
import subprocess
import sys
import time
import zipfile
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import pairwise
from zoneinfo import ZoneInfo

import httpx2
import polars as pl
import pytest
from polars.testing import assert_frame_equal

import carecast
from benchmarks.workspaces import new_workspace
from carecast.errors import InputError, WorkspaceBusyError, WorkspaceError
from carecast.inputs.visits.tables import VISITS
from carecast.service import loop as service
from carecast.service import worker as service_worker
from carecast.service.loop import hours_begun, open_service
from carecast.service.worker import CrashError, JobError, OutageError, RefusedError, Worker
from carecast.settings import Region
from carecast.store.store import Store
from carecast.tabular.datum import from_wgs84
from carecast.workspace import Workspace
from carecast.workspace.raw_files import InboxSettings, expire_done
from tests.logs import HOSPITALS, INSIDE, log, stay

PINGS = log(stay("device-4711", 3, 5), stay("b", 3.5, 9), stay("c", 20, 22)).sort("timestamp")
SERIES = "hospital_id,time,value\nwest,2025-03-03T10:00,7\n"


class InProcess(Worker):
    """Starting a process for each test would take most of its time."""

    def run(self, job, *arguments):
        outcome = service_worker._outcome(lambda: job(*arguments))
        if isinstance(outcome, JobError):
            raise outcome
        return outcome


def made(tmp_path, **folders):
    settings = [Region(timezone="UTC"), InboxSettings(quiet_s=0, folders=folders)]
    return new_workspace(tmp_path / "w", HOSPITALS, settings)


@pytest.fixture
def inbox(tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(service, "Worker", InProcess)
    caplog.set_level(logging.INFO, "carecast")
    for name in ("pings", "visits", "series/present"):
        (tmp_path / "w-inbox" / name).mkdir(parents=True)
    return tmp_path / "w-inbox"


def once(workspace, now="2025-03-04T00:10"):
    with open_service(workspace, None, now) as running:
        return running.once()


def names(folder):
    return sorted(path.name for path in folder.rglob("*") if path.is_file())


def logged(caplog, message):
    return [record for record in caplog.records if record.msg == message]


def shards(inbox, pings=PINGS):
    for number in range(3):
        pings.gather_every(3, number).write_csv(inbox / f"pings/{number}.csv")


def assert_counts_whole(workspace):
    assert_frame_equal(
        workspace.export("counts"), carecast.count_outpatients(PINGS, HOSPITALS, "UTC"), abs_tol=0.011
    )


def test_a_bad_shard_is_set_aside_and_the_others_go_in_together(tmp_path, inbox, caplog):
    workspace = made(tmp_path, pings={"datum": "gcj02", "columns": {"uid": "phone"}})
    lat, lon = from_wgs84(PINGS["lat"].to_numpy(), PINGS["lon"].to_numpy(), "gcj02")
    shards(inbox, PINGS.with_columns(lat=lat, lon=lon).rename({"uid": "phone"}))
    (inbox / "pings/1b.csv").write_bytes(b"\x1f\x8b\x08 cut short")
    (inbox / "series/present/a.csv").write_text(SERIES)
    assert once(workspace) == (1, False)
    assert_counts_whole(workspace)
    assert names(inbox / "done") == ["0.csv", "1.csv", "2.csv", "a.csv"]
    assert names(inbox / "set-aside") == ["1b.csv", "1b.csv.reason.txt"]
    assert "truncated" in next(inbox.rglob("*.reason.txt")).read_text()
    assert [record.files for record in logged(caplog, "ingested")] == [3, 1]


def test_the_hours_of_a_large_shard_that_is_set_aside_have_no_count(tmp_path, inbox):
    workspace = made(tmp_path)
    shards(inbox, PINGS)
    whole = (inbox / "pings/1.csv").read_bytes()
    (inbox / "pings/1.csv").write_bytes(whole[:-25])
    assert once(workspace) == (1, False)
    assert workspace.export("counts")["outpatients"][1:].head(5).is_null().all()
    (inbox / "pings/1.csv").write_bytes(whole)
    once(workspace)
    assert_counts_whole(workspace)


def test_a_folder_names_the_hospital_of_its_visit_logs(tmp_path, inbox):
    workspace = made(tmp_path, **{"visits/east": {"hospital": "east"}})
    (inbox / "visits/east").mkdir()
    for folder in ("visits", "visits/east"):
        (inbox / folder / "a.csv").write_text("arrived_at,started_at\n2025-03-03T10:00,2025-03-03T10:10\n")
    assert once(workspace) == (1, False)
    with workspace.store.read() as session:
        assert session.table(VISITS).read()["hospital_id"].to_list() == ["east"]


def test_a_backlog_too_large_for_one_job_goes_in_oldest_first(tmp_path, inbox, monkeypatch):
    def small_only(workspace, kind, paths, real=Workspace.ingest, **more):
        if len(paths) > 2:
            raise MemoryError
        return real(workspace, kind, paths, **more)

    workspace = made(tmp_path)
    monkeypatch.setattr(Workspace, "ingest", small_only)
    for (day,), part in PINGS.reverse().group_by(
        pl.col("timestamp").dt.epoch("s") // 43_200, maintain_order=True
    ):
        for number in range(min(2, len(part))):
            part.gather_every(2, number).write_csv(inbox / f"pings/{10**6 - day}-{number}.csv")
    assert once(workspace) == (0, False)
    assert_counts_whole(workspace)


@pytest.mark.parametrize("folder", ["pings", "visits", "series/present"])
def test_no_id_or_position_reaches_a_log_or_a_reason(tmp_path, inbox, caplog, folder):
    rows = stay("device-4711", 3, 5)
    files = [
        rows.write_csv(include_header=False),
        rows.with_columns(timestamp=pl.col("uid")).write_csv(),
        rows.with_columns(lat=pl.col("uid")).write_csv(),
        rows.select(unique_id="uid", ds="timestamp", y="lat").write_csv(),
        "device-4711,north\ndevice-4711x,south\n",
        rows.write_ndjson()[:-30],
    ]
    for number, text in enumerate(files):
        (inbox / folder / f"{number}-device-4711.csv").write_text(text)
    with zipfile.ZipFile(inbox / folder / "export.zip", "w") as archive:
        archive.writestr("Name, first: device-4711.csv", files[1])
    assert once(made(tmp_path)).set_aside == len(files) + 1
    told = repr([vars(record) for record in logged(caplog, "set aside")])
    told += "".join(path.read_text() for path in inbox.rglob("*.reason.txt"))
    assert "device-4711" not in told and str(INSIDE[1]) not in told
    assert f'[inbox.folders."{folder}"]' in told


def test_an_id_in_the_hospital_column_is_not_logged_and_a_file_of_no_known_hospital_is_set_aside(
    tmp_path, inbox, caplog
):
    (inbox / "series/present/a.csv").write_text(SERIES + "patient-4711,2025-03-03T10:00,7\n")
    (inbox / "visits/a.csv").write_text(
        "hospital_id,arrived_at,started_at\npatient-4711,2025-03-03T10:00,2025-03-03T10:10\n"
    )
    assert once(made(tmp_path)) == (1, False)
    assert logged(caplog, "ingested")[0].left_out == {"the hospital is not registered": 1}
    assert "registered hospital" in logged(caplog, "set aside")[0].reason
    assert "4711" not in repr([vars(record) for record in logged(caplog, "set aside")])


@pytest.mark.parametrize("trouble", [WorkspaceBusyError("Busy."), OSError(errno.ENOSPC, "No space left")])
def test_trouble_with_the_workspace_is_not_blamed_on_a_file(tmp_path, inbox, monkeypatch, trouble):
    def fail(*_, **__):
        raise trouble

    workspace = made(tmp_path)
    shards(inbox)
    with monkeypatch.context() as patch:
        patch.setattr(Store, "write", fail)
        assert [once(workspace) for _ in range(3)] == [(0, True)] * 3
    assert names(inbox / "pings") == ["0.csv", "1.csv", "2.csv"]
    assert once(workspace) == (0, False)
    assert_counts_whole(workspace)


def test_a_mistake_in_the_settings_is_not_blamed_on_a_file_and_mending_it_needs_no_restart(
    tmp_path, inbox, monkeypatch
):
    monkeypatch.setattr(service, "_FIRST_PAUSE_S", 0)
    workspace = made(tmp_path)
    settings = workspace.folder / "carecast.toml"
    good = settings.read_text()
    with open_service(workspace, None) as running:
        shards(inbox, PINGS.rename({"uid": "theirs"}))
        for mistake in ("[broken", "[counting]\nlate_h = -1"):
            settings.write_text(f"{good}\n{mistake}")
            assert running.round(0) == (0, True)
        settings.write_text(good + '\n[inbox.folders.pings]\ncolumns = { uid = "theirs" }')
        assert running.round(0) == (0, False)
    assert_counts_whole(workspace)


def test_a_file_is_not_blamed_for_kills_of_the_service(tmp_path, inbox, monkeypatch):
    def killed(*_):
        states.append(state.read_bytes() if state.exists() else b"")
        raise KeyboardInterrupt

    workspace, states, state = made(tmp_path), [], inbox / ".run.json"
    (inbox / "series/present/a.csv").write_text(SERIES)
    with monkeypatch.context() as patch:
        patch.setattr(InProcess, "run", killed)
        for _ in range(3):
            with pytest.raises(KeyboardInterrupt):
                once(workspace)
            state.write_bytes(states[-1])  # As a kill would leave it, with no clean-up.
    assert once(workspace) == (0, False) and names(inbox / "done") == ["a.csv"]


def test_a_file_whose_own_job_dies_twice_is_set_aside(tmp_path, inbox, monkeypatch, caplog):
    (inbox / "series/present/a.csv").write_text(SERIES)
    monkeypatch.setattr(Workspace, "ingest", lambda *_, **__: 1 / 0)
    assert once(made(tmp_path)).set_aside == 1 and len(logged(caplog, "job crashed")) == 2


def test_forget_and_status_say_what_raw_files_remain_and_when_they_go(tmp_path, inbox, cli):
    workspace, inbox = made(tmp_path), tmp_path / "elsewhere"
    head, row = "hospital_id,visit_id,arrived_at,started_at\n", "west,{},2025-03-03T10:00,2025-03-03T10:10\n"
    for name, text in {
        "visits/repeats.csv": head + row.format(1) * 2,
        "visits/stranger.csv": head + row.format(2) + row.format(3).replace("west", "nowhere"),
        "visits/empty.csv": "",
        "done/2025-01-01/100000.000000/visits/old.csv": head,
    }.items():
        (inbox / name).parent.mkdir(parents=True, exist_ok=True)
        (inbox / name).write_text(text)
    with open_service(workspace, inbox, "2025-03-04T00:10") as running:
        running.once()
    week_on = datetime.now(UTC) + timedelta(days=7)
    said = " ".join(cli("forget", "visit", "1", "--hospital", "west", "-w", workspace.folder).stdout.split())
    assert f"deletes the last copy on {week_on:%Y-%m-%d}" in said
    for text in (said, " ".join(cli("status", "-w", workspace.folder).stdout.split())):
        assert all(
            part in text for part in ("3 raw files", "1 set aside", "1 with rows", "1 kept by an earlier")
        )
    expire_done(inbox, InboxSettings(), week_on)
    assert names(inbox / "done") == ["old.csv", "stranger.csv"]
    assert "last copy" not in " ".join(workspace.raw_files())


def test_updates_come_on_the_hour_and_after_new_data(tmp_path, inbox, caplog):
    def updates(time):
        caplog.clear()
        with open_service(workspace, None, f"2025-03-03T{time}") as running:
            running.round(300)
        return [record.missed_hours for record in logged(caplog, "updated")]

    workspace = made(tmp_path)
    assert [updates(time) for time in ("10:20", "10:59", "11:00")] == [[0], [], [0]]
    (inbox / "series/present/a.csv").write_text(SERIES)
    assert [updates(time) for time in ("11:01", "11:05", "11:30", "15:10", "09:00")] == [
        [],
        [0],
        [],
        [3],
        [0],
    ]


@pytest.mark.parametrize("zone", ["America/Toronto", "Asia/Kathmandu"])
@pytest.mark.parametrize("start", [datetime(2025, 3, 9, tzinfo=UTC), datetime(2025, 11, 2, tzinfo=UTC)])
def test_each_hour_begins_once_through_a_clock_change(zone, start):
    times = [(start + timedelta(minutes=5 * n)).astimezone(ZoneInfo(zone)) for n in range(200)]
    begun = [hours_begun(last.timestamp(), now) for last, now in pairwise(times)]
    assert begun == [now.minute == 0 for now in times[1:]]


def test_an_upload_during_an_update_brings_another(tmp_path, inbox, caplog, monkeypatch):
    def upload(*_):
        workspace.ingest("series", tmp_path / "a.csv", now=datetime.now(UTC), metric="present", warn=False)
        return []

    workspace = made(tmp_path)
    (tmp_path / "a.csv").write_text(SERIES)
    monkeypatch.setattr("carecast.products.webhook.warn_of_surges", upload)
    for _ in range(3):
        once(workspace)
    assert len(logged(caplog, "updated")) == 2


def test_a_second_service_and_an_inbox_in_the_workspace_are_refused(tmp_path):
    workspace, other = made(tmp_path), made(tmp_path / "other")
    with open_service(workspace, None):
        for place, inbox in ((workspace, tmp_path / "elsewhere"), (other, tmp_path / "w-inbox")):
            with pytest.raises(WorkspaceError, match="Another carecast run"), open_service(place, inbox):
                pass
    with pytest.raises(InputError, match="inside"), open_service(workspace, workspace.folder / "inbox"):
        pass


def test_a_worker_tells_failures_apart_and_quotes_nothing(capfd, monkeypatch):
    with closing(Worker(limit_s=120)) as worker:
        first = worker.run(os.getpid)
        worker.run(os.write, 2, b"a panic that quotes device-4711")
        for job, argument, kind, error in (
            (carecast.settings.zone, "Nowhere", RefusedError, "InputError"),
            (os.listdir, "/no/such/folder", OutageError, "FileNotFoundError"),
            (float, "device-4711", CrashError, "ValueError"),
            (signal.raise_signal, signal.SIGKILL, CrashError, "process died"),
            (time.sleep, 600, CrashError, "out of time"),
        ):
            with monkeypatch.context() as patch, pytest.raises(kind) as raised:
                if job is time.sleep:
                    patch.setattr(worker, "_limit_s", 0.1)
                worker.run(job, argument)
            assert raised.value.details["error"] == error and "device-4711" not in str(raised.value)
        assert worker.run(os.getpid) not in (first, os.getpid())
    assert "device-4711" not in capfd.readouterr().err


def test_the_command_serves_ingests_and_stops_on_sigterm(tmp_path):
    def line(message):
        return next(found for found in map(json.loads, process.stderr) if found["message"] == message)

    workspace = made(tmp_path)
    command = [sys.executable, "-m", "carecast", "run", "-w", workspace.folder]
    with subprocess.Popen([*command, "--port", "0"], stderr=subprocess.PIPE, text=True) as process:
        try:
            url = line("started")["url"]
            (tmp_path / "a.csv").write_text(SERIES)
            (tmp_path / "a.csv").rename(tmp_path / "w-inbox/series/present/a.csv")
            assert line("ingested")["added"] == 1
            assert httpx2.get(f"{url}/hospitals/west", trust_env=False).status_code == 200
        finally:
            process.terminate()
        assert line("stopped") and process.wait() == 0
    (tmp_path / "w-inbox/visits/empty.csv").touch()
    assert subprocess.run([*command, "--once"], capture_output=True).returncode == 65


def test_quebecs_feed_needs_only_its_folders_options(tmp_path, inbox, data):
    options = {
        "columns": {"hospital_id": "No_permis_installation", "time": "Mise_a_jour"},
        "values": {
            "present": "Nombre_total_de_patients_presents_a_lurgence",
            "waiting": "Nombre_total_de_patients_en_attente_de_PEC",
        },
    }
    workspace = new_workspace(
        tmp_path / "w",
        carecast.read_hospitals(data / "quebec/hospitals.csv"),
        [Region(timezone="America/Toronto"), InboxSettings(quiet_s=0, folders={"series/ministry": options})],
    )
    shutil.copytree(data / "quebec/feed", inbox / "series/ministry", copy_function=shutil.copyfile)
    (inbox / "series/ministry").chmod(0o700)
    assert once(workspace, "2025-04-30T23:50") == (0, False)
    series = workspace.export("series")
    assert series["time"].n_unique() == 11
    assert series.filter(pl.col("time").dt.hour() == 12, hospital_id="51218352")["value"].to_list() == [16, 7]

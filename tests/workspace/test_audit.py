import getpass
import json

import pytest

from carecast.errors import CarecastWarning
from carecast.workspace.audit import AUDIT_FILE, Audit
from tests.web.sites import client, workspace

LOG = "hospital_id,visit_id,arrived_at,started_at\na,MRN-4711,2025-03-05 10:00,2025-03-05 10:20\n"


def test_each_act_is_put_down_to_its_actor_with_no_patient_id(tmp_path, cli, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)
    made, me = workspace(tmp_path / "w"), getpass.getuser()
    feed, desk = made.keys.add("feed", "upload", ["a"]), made.keys.add("desk", "view")
    with client(made) as site:
        headers = {"Authorization": f"Bearer {feed}"}
        site.post("/api/v1/visits?where=visit_id=MRN-4711", content=LOG, headers=headers).raise_for_status()
        site.get("/ops/hospitals/MRN-4711", headers=headers)
        site.post("/ops/sign-in", data={"key": desk})
        site.get("/ops/downloads/readings.csv?hospital=a").raise_for_status()
        for _ in range(2):
            site.get("/api/v1/crowding", headers={"Authorization": f"Bearer {desk}"})
        (file := tmp_path / "MRN-4711.csv").write_text(LOG.replace("10:20", "10:25"))
        cli("ingest", "visits", file, "-w", made.folder)
        cli("undo", "last", "-w", made.folder)
        cli("export", "visits", "-o", tmp_path / "out.csv", "-w", made.folder)
        made.forget("visit", "MRN-4711", "a")
        page = site.get("/ops/audit").text
        site.post("/ops/sign-out")
    events = json.loads(cli("audit", "--json", "-w", made.folder).stdout)
    assert [(each["who"], each["via"], each["action"]) for each in events[2:]] == [
        ("feed", "API", "upload"),
        ("feed", "console", "refused"),
        ("desk", "console", "sign-in"),
        ("desk", "console", "download"),
        ("desk", "API", "read"),
        (me, "command line", "upload"),
        (me, "command line", "undo"),
        (me, "command line", "download"),
        (me, "Python", "forget"),
        ("desk", "console", "sign-out"),
    ]
    assert "1 visit id, 1 found" in page and "ingest 2 of visits" in cli("audit", "-w", made.folder).stdout
    text = (made.folder / AUDIT_FILE).read_text()
    assert not any(secret in text for secret in ("MRN", feed, desk))


def test_a_line_that_was_cut_short_costs_no_other(tmp_path):
    audit = Audit(tmp_path)
    audit.note("upload", "first", ["a"])
    with (tmp_path / AUDIT_FILE).open("ab") as file:
        file.write(b'{"time":"20\xff')
    audit.note("upload", "second", ["a", "b"])
    assert [each.what for each in audit.events()] == ["second", "first"]
    assert [each.what for each in audit.events(only=["a"])] == ["first"]


def test_a_record_that_cannot_be_written_warns_and_stops_nothing(tmp_path):
    made = workspace(tmp_path)
    (tmp_path / AUDIT_FILE).mkdir()
    with pytest.warns(CarecastWarning, match="missing from the audit record"):
        assert made.forget("visit", "1", "a").found == 0

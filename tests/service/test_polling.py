import json
import logging
import sqlite3
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest
import tomli_w
from fastapi.testclient import TestClient

from carecast import logs
from carecast.errors import InputError
from carecast.hospitals import Hospital
from carecast.service import loop
from carecast.service.addresses import with_secrets
from carecast.service.loop import open_service
from carecast.web.app import create_app
from carecast.workspace import Workspace
from tests.databases import PASSWORD
from tests.publisher import dribble, reply
from tests.service.test_service import InProcess, made, once

CSV = b"site,when,n\nwest,03/03/2025 10:00,17\nwest,03/03/2025 11:00,28\n"
READING = {
    "metric": "present",
    "columns": {"hospital_id": "site", "time": "when", "value": "n"},
    "date_order": "dmy",
}
SECRET = "hunter2"


@pytest.fixture
def polling(tmp_path, monkeypatch, caplog):
    """Gives a workspace with these feeds."""
    monkeypatch.setattr(loop, "Worker", InProcess)
    monkeypatch.setattr(loop.Service, "_update_if_due", lambda *_: None)
    monkeypatch.setenv("FEED_KEY", SECRET)
    caplog.set_level(logging.INFO)
    settings = made(tmp_path).settings_file
    plain = settings.read_text()

    def with_feeds(**feeds):
        settings.write_text(plain + tomli_w.dumps({"feeds": feeds}))
        return Workspace(settings.parent)

    return with_feeds


def values(workspace):
    return workspace.export("readings")["value"].to_list()


def test_a_feed_is_read_once_for_each_change_and_its_secret_is_kept_nowhere(
    polling, publisher, caplog, tmp_path
):
    feed = {"url": publisher.url + "/a?key=${FEED_KEY}", "headers": {"X-Key": "k ${FEED_KEY}"}, **READING}
    workspace = polling(ministry=feed)
    for answer, failed, expected, ingests in [
        (reply(CSV[:-2], length=len(CSV)), True, [], 0),
        (reply(CSV, ETag='"1"'), False, [17, 28], 1),
        (reply(b"not sent", ETag='"1"'), False, [17, 28], 1),
        (reply(b"<html>Sign in</html>\n", ETag='"2"'), True, [17, 28], 1),
        (reply(CSV), False, [17, 28], 1),
        (reply(CSV.replace(b"28", b"29"), ETag='"2"'), False, [17, 29], 2),
    ]:
        publisher.pages["/a"] = answer
        assert once(workspace).failed == failed
        assert (values(workspace), workspace.ingests().height) == (expected, ingests)
    assert {(path, headers["X-Key"]) for path, headers in publisher.asked} == {
        (f"/a?key={SECRET}", f"k {SECRET}")
    }
    assert workspace.ingests()["sources"].to_list() == ["ministry"] * 2
    assert SECRET not in "".join(map(logs._JsonLines().format, caplog.records)) + caplog.text
    kept = [path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()]
    assert not any(SECRET.encode() in content or b"site,when" in content for content in kept)

    once(workspace := polling(ministry=feed | {"metric": "waiting"}))
    assert set(workspace.export("readings")["metric"]) == {"present", "waiting"}


def test_rows_of_a_hospital_that_is_added_later_are_read_then(polling, publisher):
    publisher.pages["/"] = reply(CSV + b"north,03/03/2025 10:00,5\n", ETag='"1"')
    once(workspace := polling(a={"url": publisher.url, **READING}))
    assert workspace.status().polled["a"].left_out == {"the hospital is not registered": 1}
    with workspace.store.write() as session:
        session.save_hospitals([*session.hospitals, Hospital(id="north", name="North", lat=40, lon=116)])
    once(workspace)
    assert sorted(values(workspace)) == [5, 17, 28]


def test_a_slow_or_failing_feed_holds_up_no_other_and_is_left_alone(polling, publisher, caplog):
    publisher.pages |= {
        "/slow": dribble(b"", b"", 1),
        "/busy": reply(b"", 429, Retry_After=600),
        "/good": reply(CSV),
    }
    workspace = polling(
        **{name: {"url": f"{publisher.url}/{name}", **READING} for name in ("slow", "busy", "good")}
    )
    with open_service(workspace, None) as service:
        for _ in range(100):
            service.round(0)
            if sum(bool(feed.tried_at) for feed in workspace.status().polled.values()) == 2:
                break
        service.round(0)
    assert values(workspace) == [17, 28]
    assert sorted(path for path, _ in publisher.asked) == ["/busy", "/good", "/slow"]
    assert [record.retry_in_s for record in caplog.records if record.msg == "poll failed"] == [600]
    found = workspace.status()
    assert [feed.state(found.now) for feed in found.polled.values()] == ["waiting", "failing", "working"]
    assert found.polled["good"].state(found.now + timedelta(hours=1)) == "overdue"
    key = workspace.keys.add("me", "view")
    page = (
        TestClient(create_app(workspace)).get("/ops/feeds", headers={"Authorization": f"Bearer {key}"}).text
    )
    assert (
        "1 failed poll. The server answered 429 Too Many Requests." in page and "Series, every 5 min" in page
    )


def test_a_feed_is_polled_again_when_its_time_has_come(polling, publisher, monkeypatch):
    publisher.pages["/"] = reply(CSV)
    workspace = polling(a={"url": publisher.url + "/?from={since}", "every_min": 10, **READING})
    clock, counts = time.monotonic, []
    with open_service(workspace, None) as service:
        for minutes in (0, 9, 11):
            monkeypatch.setattr(time, "monotonic", lambda minutes=minutes: clock() + minutes * 60)
            service.once()
            counts.append(len(publisher.asked))
    assert counts == [1, 1, 2]
    days = [datetime.fromisoformat(path[-10:] + "T00:00Z") for path, _ in publisher.asked]
    assert [(datetime.now(UTC) - day).days for day in days] == [28, 1]


def test_queries_are_polled_within_their_limits(polling, tmp_path):
    with closing(sqlite3.connect(tmp_path / "ehr.db")) as database, database:
        database.execute("CREATE TABLE counts AS SELECT 'west' site, '03/03/2025 10:00' \"when\", 17 n")
    feed = {"url": f"sqlite:///{tmp_path}/ehr.db", **READING}
    endless = "WITH RECURSIVE r(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM r) SELECT {} FROM r"
    workspace = polling(
        rows=feed | {"query": "SELECT * FROM counts"},
        none=feed | {"query": "SELECT * FROM counts WHERE n > 99"},
        slow=feed | {"query": endless.format("max(n)"), "timeout_s": 1},
        large=feed | {"query": endless.format("n"), "max_mb": 0.01},
    )
    once(workspace)
    assert values(workspace) == [17]
    assert [feed.problem for feed in workspace.status().polled.values()] == [
        None,
        None,
        "The query took more than the limit of 1 seconds.",
        "The query's rows are past the limit of 0.01 MiB.",
    ]


def test_a_password_from_the_environment_may_hold_any_character(monkeypatch):
    monkeypatch.setenv("WORD", "p@ss/w%rd")
    assert with_secrets("postgresql://me:${WORD}@db/x") == "postgresql://me:p%40ss%2Fw%25rd@db/x"
    assert with_secrets("Bearer ${WORD}") == "Bearer p@ss/w%rd"
    with pytest.raises(InputError, match="NO_SUCH_WORD is not set"):
        with_secrets("${NO_SUCH_WORD}")


@pytest.mark.parametrize(
    ("feeds", "words"),
    [
        ({"url": "x"}, r"as in \[feeds.NAME\]"),
        ({"a": {}}, r"\[feeds.a\].*url"),
        ({"a": {"url": "x", "every": 5}}, "every_min"),
        ({"a": {"url": "x", "kind": "visits", "metric": "present"}}, "whose kind is"),
        ({"../a": {"url": "x"}}, "Rename it"),
    ],
)
def test_a_mistake_in_a_feeds_settings_stops_the_start(polling, feeds, words):
    with pytest.raises(InputError, match=words):
        once(polling(**feeds))


def test_a_command_and_a_call_take_an_address_and_an_upload_does_not(polling, publisher, cli):
    publisher.pages[f"/{SECRET}"] = reply(b"hospital_id,time,present\nwest,2025-03-03T10:00,7\n")
    workspace, url = polling(), f"{publisher.url}/{SECRET}?key={SECRET}"
    printed = cli("check", url).stdout + cli("ingest", "series", url, "-w", workspace.folder).stdout
    assert workspace.ingest("series", url)[0].unchanged == 1
    assert SECRET not in printed + str(workspace.ingests().rows())
    assert len(publisher.asked) == 3
    headers = {"Authorization": f"Bearer {workspace.keys.add('me', 'upload')}"}
    sent = TestClient(create_app(workspace)).post(
        "/api/v1/series", params={"url": url}, content=url, headers=headers
    )
    assert (sent.status_code, len(publisher.asked)) == (422, 3)


def test_a_fhir_search_is_polled_into_visits(polling, publisher):
    def page(id_, **more):
        encounter = {
            "resourceType": "Encounter",
            "id": id_,
            "status": "arrived",
            "class": {"code": "EMER"},
            "serviceProvider": {"reference": "Organization/west"},
            "period": {"start": "2025-03-03T10:00:00Z"},
        }
        entries = [{"resource": encounter}, {"resource": {"resourceType": "OperationOutcome"}}]
        return json.dumps({"resourceType": "Bundle", "type": "searchset", "entry": entries, **more}).encode()

    first = page("a", link=[{"relation": "next", "url": publisher.url + "/2"}])
    publisher.pages |= {"/1": reply(first), "/2": reply(page("b"))}
    workspace = polling(fhir={"url": publisher.url + "/1", "kind": "visits"})
    assert not once(workspace).failed and workspace.status().visits == 2
    # The same page as a file, as in an upload, leads nowhere.
    (saved := workspace.folder.with_name("page.json")).write_bytes(first)
    workspace.ingest("visits", saved, warn=False)
    assert len(publisher.asked) == 2


def test_postgresql_is_polled_with_a_password_from_the_environment(
    polling, new_postgres, monkeypatch, caplog
):
    monkeypatch.setenv("FEED_KEY", PASSWORD)
    url = new_postgres().replace(PASSWORD, "${FEED_KEY}")
    query = "SELECT 'west' AS hospital_id, timestamptz '2025-03-03 10:00Z' AS time, 17 AS present"
    workspace = polling(
        good={"url": url, "query": query}, wrong={"url": url.replace("}", "}x"), "query": query}
    )
    assert once(workspace).failed and values(workspace) == [17]
    assert "Could not connect" in workspace.status().polled["wrong"].problem
    assert PASSWORD not in "".join(map(logs._JsonLines().format, caplog.records))

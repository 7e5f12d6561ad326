import json
import threading
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from carecast.products import webhook
from carecast.products.forecasts import Forecasting
from carecast.products.surges import Surges
from carecast.workspace import Workspace
from tests.forecasting.made_up import counts
from tests.products.watched import HOUR, store, workspace_of

SECRET = "s3cret-path"


class Receiver(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.requests.append(
            (self.path, json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        )
        self.server.meanwhile()
        self.send_response(self.server.status)
        self.send_header("Location", "/elsewhere")
        self.end_headers()

    def do_GET(self):
        self.server.requests.append((self.path, None))
        self.send_response(200)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def receiver(monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        server.requests, server.status, server.meanwhile = [], 204, lambda: None
        server.url = f"http://127.0.0.1:{server.server_port}/{SECRET}"
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


class Ward:
    """A hospital that usually holds about 20, with a threshold of 60, whose clock the test moves."""

    def __init__(self, folder, url, now=datetime(2025, 3, 20, 9, tzinfo=UTC)):
        settings = Surges(webhook_url=url, thresholds={"present": {"a": 60}})
        self.folder, self.now = folder, now
        workspace = workspace_of(
            folder, ["a"], settings, Forecasting(model="weekly-mean"), a={"name": "<!channel> Ward"}
        )
        store(workspace, "a", counts([20] * 24 * 15), now)

    def hours(self, *values):
        """Each in a newly opened workspace, as after a restart."""
        for value in values:
            self.now += HOUR
            store(Workspace(self.folder), "a", [value], self.now)
            assert not Workspace(self.folder).update(self.now).failures


@pytest.fixture
def ward(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "_PRESENT", timedelta.max)
    return Ward(tmp_path, receiver.url)


def episodes(receiver):
    return [surge["episode"] for _, body in receiver.requests for surge in body["surges"]]


def test_it_fires_once_for_a_wavering_surge_and_again_after_hours_of_calm(ward, receiver):
    ward.hours(22, 70, 71, 59, 58, 72, float("nan"))
    assert episodes(receiver) == ["a@2025-03-20T11:00:00Z"]
    ward.hours(21, 23, 22, 75)
    assert episodes(receiver) == ["a@2025-03-20T11:00:00Z", "a@2025-03-20T20:00:00Z"]
    body = receiver.requests[0][1]
    assert body["text"] == "Surge warning\n&lt;!channel&gt; Ward: present is 70, over its threshold of 60."
    assert body["surges"][0].items() >= {"name": "<!channel> Ward", "value": 70, "alert": "over"}.items()


def test_a_likely_surge_fires_before_it_happens(tmp_path, receiver):
    now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
    settings = Surges(webhook_url=receiver.url, thresholds={"present": {"a": 60}})
    workspace = workspace_of(tmp_path, ["a"], settings, Forecasting(model="weekly-mean"), timezone="UTC")
    store(workspace, "a", counts([20, 20, 20, *[90] * 3, *[20] * 18] * 15 + [20]), now)
    workspace.update(datetime.now(UTC))
    assert [surge["alert"] for surge in receiver.requests[0][1]["surges"]] == ["at_risk"]
    assert "99% chance of passing 60" in receiver.requests[0][1]["text"]


@pytest.mark.parametrize("status", [500, 302, 307])
def test_a_failure_is_tried_again_and_a_redirect_is_not_followed(ward, receiver, caplog, status):
    receiver.status = status
    ward.hours(70)
    assert [record.problem for record in caplog.records] == [f"the webhook answered {status}"]
    receiver.status = 200
    ward.hours(80, 81)
    assert [path for path, _ in receiver.requests] == [f"/{SECRET}"] * 2
    assert len(set(episodes(receiver))) == 1 and receiver.requests[1][1]["surges"][0]["value"] == 80


def test_a_silent_receiver_is_given_up_on(ward, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "TIMEOUT_S", 0.05)
    released = threading.Event()
    receiver.meanwhile = released.wait
    ward.hours(70)
    released.set()
    with Workspace(ward.folder).store.read() as session:
        assert "did not answer" in webhook.deliveries(session).problem


def test_while_it_sends_the_workspace_is_free_and_a_second_update_does_not_repeat_it(ward, receiver):
    second = []
    receiver.meanwhile = lambda: second.append(webhook.warn_of_surges(Workspace(ward.folder).store, ward.now))
    ward.hours(70)
    assert second == [[]] and len(receiver.requests) == 1


def test_a_replay_sends_nothing(tmp_path, receiver):
    Ward(tmp_path, receiver.url).hours(70)
    assert receiver.requests == []


@pytest.mark.parametrize("spoil", [lambda url: f"{url} x", lambda url: url.removeprefix("http://")])
def test_a_bad_url_fails_no_update_and_is_never_shown(tmp_path, receiver, caplog, spoil):
    ward = Ward(tmp_path, spoil(receiver.url), datetime.now(UTC) - HOUR)
    ward.hours(70)
    notes = webhook.warn_of_surges(Workspace(tmp_path).store, ward.now)
    assert "not sent" in notes[0] and caplog.records and receiver.requests == []
    assert SECRET not in repr([notes, *map(vars, caplog.records)])

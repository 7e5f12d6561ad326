import json
import ssl
import subprocess
import threading
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock
from urllib.parse import parse_qs, urlsplit

import pytest
import requests

from carecast.products import forecasts, sending, webhook
from carecast.products.forecasts import Forecasting
from carecast.products.surges import Surges
from carecast.workspace import Workspace
from tests.forecasting.made_up import counts
from tests.products.watched import HOUR, store, workspace_of
from tests.web.sites import client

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


@contextmanager
def receiving(monkeypatch, tls=None):
    monkeypatch.setenv("no_proxy", "*")
    with ThreadingHTTPServer(("127.0.0.1", 0), Receiver) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.requests, server.status, server.meanwhile = [], 204, lambda: None
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}/{SECRET}"
        print("Receiving on port", server.server_port)  # noqa: T201
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


@pytest.fixture
def receiver(monkeypatch):
    with receiving(monkeypatch) as server:
        yield server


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
    monkeypatch.setattr("carecast.workspace.workspace.PRODUCTS", [forecasts.PRODUCT, webhook.PRODUCT])
    return Ward(tmp_path, receiver.url)


def episodes(receiver):
    return [surge["episode"] for _, body in receiver.requests for surge in body["surges"]]


def test_it_fires_once_for_a_wavering_surge_and_again_after_hours_of_calm(ward, receiver):
    ward.hours(22, 70, 71, 59, 58, 72, float("nan"))
    assert episodes(receiver) == ["a@2025-03-20T11:00:00Z"]
    ward.hours(21, 23, 22, 75)
    assert episodes(receiver) == ["a@2025-03-20T11:00:00Z", "a@2025-03-20T20:00:00Z"]
    body = receiver.requests[0][1]
    assert (
        body["text"]
        == "Surge warning\n&lt;!channel&gt; Ward: present was 70 at 07:00, over its threshold of 60."
    )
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
    monkeypatch.setattr(sending, "TIMEOUT_S", 0.05)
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


def test_a_retried_message_gives_the_time_of_its_figure(ward, receiver):
    receiver.status = 500
    ward.hours(70)
    receiver.status = 200
    ward.hours(float("nan"))
    assert "present was 70 at 06:00" in receiver.requests[1][1]["text"]


def test_an_unsent_message_is_dropped_once_the_surge_has_passed_and_a_new_one_is_sent(ward, receiver):
    receiver.status = 500
    ward.hours(61)
    receiver.status = 200
    ward.hours(45, 30)
    assert len(receiver.requests) == 1
    ward.hours(65)
    with Workspace(ward.folder).store.read() as session:
        outcomes = [each.problem for each in webhook.deliveries(session).recent]
    assert outcomes == [None, "dropped, since the surge had passed", "the webhook answered 500"]


def test_an_address_that_fails_does_not_make_another_hear_twice(tmp_path, receiver, monkeypatch):
    monkeypatch.setattr(webhook, "_PRESENT", timedelta.max)
    receiver.meanwhile = lambda: setattr(receiver, "status", 500 if len(receiver.requests) == 2 else 200)
    Ward(tmp_path, (f"{receiver.url}/1", f"{receiver.url}/2")).hours(70, 71, 72)
    assert [path[-1] for path, _ in receiver.requests] == ["1", "2", "2"]


def test_the_test_message_goes_over_tls_only_to_a_trusted_receiver(tmp_path, cli, program, monkeypatch):
    pem = tmp_path / "receiver.pem"
    making = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=receiver"
    making += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(
        [program("openssl"), *making.split(), "-keyout", pem, "-out", pem], check=True, capture_output=True
    )
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    with receiving(monkeypatch, context) as server:
        workspace = workspace_of(tmp_path / "w", ["a"], Surges(webhook_url=server.url))
        refused = cli("test-warning", "-w", workspace.folder, fails=True)
        assert "SSLCertVerificationError" in refused.stdout and server.requests == []
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        assert "accepted" in cli("test-warning", "-w", workspace.folder).stdout
    assert server.requests[0][1].items() >= {"test": True, "surges": []}.items()
    with workspace.store.read() as session:
        state = webhook.deliveries(session)
    assert [bool(each.problem) for each in state.recent] == [False, True]
    key = {"Authorization": f"Bearer {workspace.keys.add('ops', 'view')}"}
    page = client(workspace, None).get("/ops/feeds", headers=key).text
    assert ">Delivered<" in page and ">Not delivered<" in page
    assert SECRET not in repr([state, refused, page])


@pytest.fixture
def transport(monkeypatch):
    """Stands in for the network, so that no service is contacted."""

    def send(_adapter, request, **_):
        sent.append(request)
        answer = requests.Response()
        answer.status_code, answer._content = send.status, b"ok"
        return answer

    sent = []
    send.status, send.sent = 200, sent
    monkeypatch.setattr("requests.adapters.HTTPAdapter.send", send)
    monkeypatch.setattr("socket.getaddrinfo", lambda *_, **__: pytest.fail("A host was looked up."))
    return send


TEAMS = "/workflows/0a1b/triggers/manual/paths/invoke?api-version=1&sp=%2Ftriggers%2Fmanual%2Frun&sv=1.0&sig=s3cret"


@pytest.mark.parametrize(
    ("address", "needs"),
    [
        (f"https://prod-01.westus.logic.azure.com:443{TEAMS}", "attachments"),
        (
            f"https://a.b.environment.api.powerplatform.com:443/powerautomate/automations/direct{TEAMS}",
            "attachments",
        ),
        ("https://chat.googleapis.com/v1/spaces/AAAA/messages?key=k-1&token=s3cret%3D", "text"),
        ("https://discord.com/api/webhooks/123/s3cret", "content"),
        ("https://hooks.slack.com/services/T1/B2/s3cret", "attachments"),
    ],
)
def test_a_chat_services_own_address_gets_the_body_that_it_takes(transport, caplog, address, needs):
    lines = ["@everyone <!channel> Ward: present was 70", "Last"]
    assert sending.send(address, "Surge warning", lines, {"surges": []}) is None
    (request,) = transport.sent
    given, used = (urlsplit(url) for url in (address, request.url))
    assert (used.hostname, used.path, parse_qs(used.query)) == (
        given.hostname,
        given.path,
        parse_qs(given.query),
    )
    body = json.loads(request.body)
    assert needs in body and "surges" not in body and "present was 70" in repr(body) and "Last" in repr(body)
    assert "@everyone" not in repr(body) and "<!channel>" not in repr(body)
    transport.status = 404
    assert sending.send(address, "Surge warning", lines, {}) == "the service answered 404"
    assert "s3cret" not in caplog.text


def test_mail_goes_to_the_addresses_server(transport):
    with mock.patch("smtplib.SMTP") as smtp:
        smtp.return_value.sendmail.return_value = {}
        address = "mailtos://me:s3cret@example.org?smtp=mail.example.org&to=ops@example.org"
        assert sending.send(address, "Surge warning", ["Ward: present was 70"], {}) is None
    _, to, text = smtp.return_value.sendmail.call_args.args
    assert smtp.call_args.args[0] == "mail.example.org" and to == ["ops@example.org"]
    assert "Subject: Surge warning" in text and smtp.return_value.starttls.called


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

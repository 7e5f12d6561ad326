import logging
import random
import socket
import ssl
import time
from contextlib import ExitStack, suppress
from datetime import UTC, datetime, timedelta

import hl7
import pytest
import tomli_w
from hl7.client import MLLPClient

from benchmarks import mllp as benchmark
from carecast import logs, mllp
from carecast.errors import InputError
from carecast.service import listener
from carecast.service.listener import listening
from carecast.service.senders import Senders
from carecast.web.sockets import listen
from carecast.workspace import Workspace
from tests.service.test_service import made
from tests.web.sites import client as site

NOW = datetime.now(UTC).replace(microsecond=0)


def message(number, kind="ADT^A04", hospital="west", time=NOW, acks="|", version="2.5.1"):
    stamp = time if isinstance(time, str) else f"{time:%Y%m%d%H%M%S}+0000"
    return (
        f"MSH|^~\\&|EHR|{hospital}|CC|HUB|{stamp}||{kind}|id{number}|P|{version}|||{acks}\rEVN||{stamp}\r"
        f"PID|1||MRN4711||Zebulon^Quux\rPV1|1|E{'|' * 17}VISIT{number}\r"
    ).encode()


def answer(raw):
    """As python-hl7 reads it: the code, and the id that it answers."""
    assert raw[:1] + raw[-2:] == b"\x0b\x1c\r"
    msa = hl7.parse(raw[1:-2].decode()).segment("MSA")
    return str(msa[1]), str(msa[2]) if len(msa) > 2 else ""


def is_closed(stream):
    stream.settimeout(30)
    with suppress(ConnectionError, ssl.SSLError):
        return stream.recv(1) == b""
    return True


class Running:
    def __init__(self, tmp_path, stack):
        self.workspace, self.stack = made(tmp_path), stack
        self._plain = self.workspace.settings_file.read_text()

    def set(self, **settings):
        self.workspace.settings_file.write_text(self._plain + tomli_w.dumps({"mllp": settings}))
        return Workspace(self.workspace.folder)

    def start(self, **settings):
        port = self.stack.enter_context(listen("127.0.0.1", 0))
        print("Listening at", self.stack.enter_context(listening(self.set(**settings), port)))  # noqa: T201
        self.address = port.getsockname()
        return self

    def client(self):
        made = MLLPClient(*self.address)
        made.socket.settimeout(30)
        return made

    def stop(self):
        self.stack.close()
        return self.workspace.status()


@pytest.fixture
def running(tmp_path, monkeypatch):
    monkeypatch.setattr(listener, "_FOLD_S", 0.05)
    with ExitStack() as stack:
        yield Running(tmp_path, stack)


def test_each_message_gets_its_answer_and_none_blocks_the_next(running, caplog, tmp_path):
    caplog.set_level(logging.INFO)
    exchanges = [
        (message(1), ("AA", "id1")),
        (message(1), ("AA", "id1")),
        (message(2, acks="AL|NE"), ("CA", "id2")),
        (message(3, "ORU^R01"), ("AA", "id3")),
        (message(4, time="Zebulon"), ("AE", "id4")),
        (message(5, time="Zebulon", acks="AL|AL", version="2.3"), ("CE", "id5")),
        (b"Zebulon \xff", ("AR", "")),
        (b"", ("AR", "")),
        (message(6, hospital="north"), ("AR", "id6")),
        (message(7, hospital="ST MARY").replace(b"|", b"#"), ("AA", "id7")),
    ]
    with running.start(hospital={"ST MARY": "east"}).client() as client:
        raw = [client.send_message(sent) for sent, _ in exchanges]
        batch = client.send_message(b"BHS|^~\\&\r" + message(8) + message(9) + b"BTS|2\r")
    assert list(map(answer, raw)) == [expected for _, expected in exchanges]
    assert raw[0].startswith(b"\x0bMSH|^~\\&|CC|HUB|EHR|west|") and b"|ACK^A04^ACK|" in raw[0]
    assert b"MSA|AA|id8\r" in batch and b"MSA|AA|id9\r" in batch
    found = running.stop()
    assert sorted(running.workspace.export("visits")["hospital_id"]) == ["east"] + ["west"] * 4
    counts = (
        found.listener.stored,
        sum(found.listener.passed_over.values()),
        sum(found.listener.refused.values()),
    )
    assert counts == (6, 1, 5)

    key = {"Authorization": f"Bearer {running.workspace.keys.add('me', 'view')}"}
    page = site(running.workspace, None).get("/ops/feeds", headers=key).text
    assert (
        f"4 arrivals in the last hour; the latest was at {NOW:%H:%M:%S}" in page
        and "Refused 2: a time" in page
    )
    told = page + "".join(map(logs._JsonLines().format, caplog.records))
    kept = b"".join(
        [*raw, told.encode(), *(path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())]
    )
    assert not any(word in kept for word in (b"Zebulon", b"MRN4711", b"VISIT1"))


def test_a_busy_database_keeps_no_sender_waiting(running):
    with running.start().client() as client, running.workspace.store.write():
        assert [answer(client.send_message(message(n)))[0] for n in range(3)] == ["AA"] * 3
    assert running.stop().visits == 3


def test_a_message_that_cannot_be_stored_is_not_acknowledged(running):
    with running.start().client() as client:
        (blocked := running.workspace.folder / "journal").touch()
        assert client.send_message(message(1)) == b""
    blocked.unlink()
    with running.client() as client:
        assert answer(client.send_message(message(1))) == ("AA", "id1")
    assert running.stop().visits == 1


def test_oversized_endless_and_half_sent_frames_are_refused(running, monkeypatch):
    monkeypatch.setattr(listener, "MAX_MESSAGE_BYTES", 10_000)
    with running.start().client() as client:
        assert answer(client.send(b"\x0b" + message(1) + b"OBX|" + b"a" * 15_000)) == ("AR", "id1")
        monkeypatch.setattr(mllp, "PATIENCE_S", 0.5)
        assert answer(client.send(b"aaa\x1c\r\x0b" + message(2)[:-9] + mllp.framed(message(3)))) == (
            "AA",
            "id3",
        )
        for start, more in [(message(4), b""), (message(5), b"a"), (message(6), b"a" * 60_000)]:
            with running.client() as other, suppress(ConnectionError):
                other.socket.sendall(b"\x0b" + start)
                for _ in range(600 * bool(more)):
                    other.socket.sendall(more)
                    time.sleep(0.02)
                assert not more and is_closed(other.socket)
        assert answer(client.send_message(message(7))) == ("AA", "id7")  # Silence between frames is no fault.
    assert running.stop().visits == 2


def test_idle_connections_give_way_to_a_sender(running, monkeypatch):
    monkeypatch.setattr(listener, "MOST_CONNECTIONS", 2)
    with running.start().client() as first:
        assert answer(first.send_message(message(1)))[0] == "AA"
        with running.client() as idle, running.client() as second:
            assert answer(second.send_message(message(2)))[0] == "AA"
            with running.client() as third:
                assert is_closed(idle.socket) and is_closed(third.socket)
        assert answer(first.send_message(message(3)))[0] == "AA"


def test_a_sender_is_let_in_only_while_the_settings_allow_it(running):
    with running.start(senders=["127.0.0.0/8"]).client() as client:
        assert answer(client.send_message(message(1)))[0] == "AA"
        running.set(senders=["10.0.0.1"])
        assert is_closed(client.socket)
    with running.client() as client:
        assert is_closed(client.socket)
    assert running.stop().listener.refused == {"a sender that is not allowed": 1}


def test_tls_with_a_clients_certificate(running, pem):
    running.start(certificate=str(pem), client_ca="../site.pem")
    anonymous, known = (ssl.create_default_context(cafile=pem) for _ in range(2))
    known.load_cert_chain(pem)
    answers = []
    for number, context in enumerate([None, anonymous, known]):
        with running.client() as client, suppress(OSError):
            if context:
                client.socket = context.wrap_socket(client.socket, server_hostname="127.0.0.1")
            answers += [number] * (b"MSA|AA" in client.send_message(message(number)))
    assert (answers, running.stop().visits) == ([2], 1)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({}, "senders or client_ca"),
        ({"senders": ["10.0.0.1"]}, "unencrypted"),
        ({"senders": ["engine.example"]}, "addresses and networks"),
        ({"senders": ["10.0.0.1"], "certificate": "none.pem"}, "cannot be read"),
        ({"senders": ["10.0.0.1"], "unencrypted": True, "hospital": "north"}, "registered id"),
    ],
)
def test_beyond_loopback_it_must_be_told_who_and_how(running, settings, words):
    with pytest.raises(InputError, match=words):
        Senders(running.set(**settings), "0.0.0.0")


def test_a_quiet_hour_is_zero_only_on_a_connection_that_brings_arrivals(running, monkeypatch):
    start = NOW.replace(minute=0, second=0) - timedelta(hours=24)

    class Clock(datetime):
        hours = 0

        @classmethod
        def now(cls, zone):
            return start + timedelta(hours=cls.hours)

    monkeypatch.setattr(listener, "datetime", Clock)
    running.start(longest_quiet_h=4)
    with running.client() as adt, running.client() as laboratory:
        adt.send_message(message(1, time=start + timedelta(minutes=1)))
        laboratory.send_message(message(2, "ORU^R01", "east"))
        with running.client() as brief:
            brief.send_message(message(3, hospital="east", time=start + timedelta(minutes=1)))
            brief.socket.shutdown(socket.SHUT_WR)
            assert is_closed(brief.socket)
        Clock.hours = 9
    running.stop()
    hours = running.workspace.export("readings").filter(metric="arrivals").sort("time")
    assert hours.filter(hospital_id="west")["value"].to_list() == [1, 0, 0, 0]
    assert 0 not in hours.filter(hospital_id="east")["value"].to_list()


def test_no_acknowledged_message_is_lost_or_doubled_by_a_kill(new_url, tmp_path):
    tally = benchmark.kills(tmp_path / "city", new_url(), 3, random.Random(0))
    assert (tally["kills"], tally["lost"], tally["doubled"]) == (3, 0, 0) and tally["acknowledged"] > 3

"""The MLLP listener. Each connection has a thread, which answers a message only once it is on disk.

One more thread folds what is stored into visits, so a busy database never keeps a sender waiting.
"""

import logging
import re
import select
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta

from carecast import logs
from carecast.actors import acting
from carecast.errors import WorkspaceBusyError, WorkspaceError, for_log
from carecast.mllp import PATIENCE_S, TOO_LARGE, Frame, FramingError, framed, frames_from
from carecast.readers.hl7 import MAX_MESSAGE_BYTES, message_header
from carecast.service.acknowledgments import Outcome, acknowledgment
from carecast.service.senders import Senders
from carecast.workspace import Workspace
from carecast.workspace.feeds import Listened

_log = logging.getLogger(__name__)

MOST_CONNECTIONS = 200
_FOLD_S, _LONGEST_FOLD_S = 0.5, 2.0
_RETRY_S, _NOTE_S, _REPORT_S = 5.0, 30.0, 60.0
_MOST_REASONS = 50
_KEEP_ALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}
"""A sender that has vanished is noticed in two minutes, so its silence does not pass for quiet."""
_NEXT_MESSAGE = re.compile(rb"[\r\n](?=MSH[^\w\s])")


@contextmanager
def listening(workspace: Workspace, port: socket.socket) -> Iterator[str]:
    """Take messages on `port` in the background, and give its address. On leaving, all that was stored is folded."""
    listener = _Listener(workspace, port)
    threads = [
        threading.Thread(target=job, name="carecast-mllp", daemon=True)
        for job in (listener.accept, listener.keep_up)
    ]
    for thread in threads:
        thread.start()
    try:
        yield listener.address
    finally:
        listener.stopping.set()
        for thread in threads:
            thread.join(2 * PATIENCE_S)


class _Listener:
    def __init__(self, workspace: Workspace, port: socket.socket) -> None:
        self._port, (self._host, number) = port, port.getsockname()[:2]
        self.address = f"[{self._host}]:{number}" if ":" in self._host else f"{self._host}:{number}"
        self.senders = Senders(workspace, self._host)
        self.stopping, self._lock = threading.Event(), threading.Lock()
        self._connections: dict[_Connection, threading.Thread] = {}
        self._started_at, self._stored = datetime.now(UTC), 0
        self._heard: dict[str, datetime] = {}
        self._passed_over, self._refused, self._left_out = Counter[str](), Counter[str](), Counter[str]()
        self._logged_s: dict[str, float] = {}
        self._problems: dict[str, str] = {}
        self._retry_s: dict[str, float] = {}
        self._saved: tuple[Listened | None, float] = None, 0.0

    def accept(self) -> None:
        self._port.settimeout(_FOLD_S)
        while not self.stopping.is_set():
            try:
                stream, (host, *_) = self._port.accept()
            except TimeoutError:
                continue
            except OSError:  # Out of files, or the sender has gone already.
                self.stopping.wait(_FOLD_S)
                continue
            if not self.senders.allows(host):
                self.refuse("a sender that is not allowed", host)
                stream.close()
            elif not self._make_room():
                self.refuse(f"a connection past the limit of {MOST_CONNECTIONS}", host)
                stream.close()
            else:
                connection = _Connection(self, stream, host)
                thread = threading.Thread(
                    target=self._serve, args=(connection,), name="carecast-mllp", daemon=True
                )
                with self._lock:
                    self._connections[connection] = thread
                    thread.start()

    @acting("service")
    def keep_up(self) -> None:
        pause_s = _FOLD_S
        while not self.stopping.wait(pause_s):
            began_s = time.monotonic()
            self._attempt("settings", self._follow_settings)
            self._attempt("fold", self._fold)
            self._attempt("record", self._record)
            # Folding takes turns with the connections, so a backlog goes faster in larger batches.
            pause_s = min(max(4 * (time.monotonic() - began_s), _FOLD_S), _LONGEST_FOLD_S)
        for connection, thread in self._open().items():
            connection.end()
            thread.join(PATIENCE_S)
        self._attempt("fold", self._fold)
        self._attempt("record", self._record)

    def count(self, hospital_id: str | None, passed_over: str | None) -> None:
        with self._lock:
            if passed_over:
                _add(self._passed_over, passed_over)
            else:
                self._stored += 1
            if hospital_id:
                self._heard[hospital_id] = datetime.now(UTC)

    def refuse(self, reason: str, host: str) -> None:
        """Each reason is logged at most once a minute."""
        with self._lock:
            reason = _add(self._refused, reason)
            if time.monotonic() < self._logged_s.get(reason, 0.0):
                return
            self._logged_s[reason] = time.monotonic() + _REPORT_S
        _log.warning("refused", extra={"sender": host, "reason": reason, "so_far": self._refused[reason]})

    def _open(self) -> dict["_Connection", threading.Thread]:
        with self._lock:
            return dict(self._connections)

    def _make_room(self) -> bool:
        """The oldest connection that has brought no message gives way."""
        connections = [each for each in self._open() if not each.ended]
        if len(connections) < MOST_CONNECTIONS:
            return True
        if idle := next((each for each in connections if not each.used), None):
            idle.end()
        return idle is not None

    def _serve(self, connection: "_Connection") -> None:
        try:
            connection.serve()
        except Exception as error:  # With no answer, the sender sends the message again.
            self.refuse("a message that could not be stored", connection.host)
            _log.error("message not stored", extra=logs.describe(error))
        finally:
            with self._lock:
                del self._connections[connection]

    def _attempt(self, name: str, step: Callable[[], None]) -> None:
        if time.monotonic() < self._retry_s.get(name, 0.0):
            return
        try:
            with suppress(WorkspaceBusyError):
                step()
                self._problems.pop(name, None)
        except Exception as error:  # The messages are safe, and are folded once this passes.
            details = logs.describe(error)
            self._retry_s[name] = time.monotonic() + _RETRY_S
            if self._problems.get(name) != (problem := details.get("reason", details["error"])):
                self._problems[name] = problem
                _log.error("postponed", extra={"step": f"mllp {name}", "retry_in_s": _RETRY_S, **details})

    def _follow_settings(self) -> None:
        """If the new ones are wrong, the old ones stay. A sender that must connect again loses nothing."""
        if (before := self.senders).outdated:
            self.senders = Senders(Workspace(before.workspace.folder), self._host)
            if self.senders.settings != before.settings:
                for connection in self._open():
                    connection.end()

    def _fold(self) -> None:
        for part in self.senders.workspace.fold_messages():
            for reason, rows in part.report.rejected.items():
                _add(self._left_out, for_log(reason), rows)

    def _record(self) -> None:
        connections = self._open()
        with self._lock:
            # A fold reports again what was counted on receipt, and adds what only it can tell.
            later = {reason: rows for reason, rows in self._left_out.items() if reason not in self._refused}
            state = Listened(
                address=self.address,
                encrypted=self.senders.tls is not None,
                started_at=self._started_at,
                connections=0 if self.stopping.is_set() else len(connections),
                stopped=self.stopping.is_set(),
                stored=self._stored,
                passed_over=later | dict(self._passed_over),
                refused=dict(self._refused),
                heard=dict(self._heard),
                problem=next(iter(self._problems.values()), None),
            )
        if state != self._saved[0] or time.monotonic() >= self._saved[1]:
            self.senders.workspace.feeds.save_listened(state, datetime.now(UTC))
            self._saved = state, time.monotonic() + _REPORT_S


def _add(counts: Counter[str], reason: str, many: int = 1) -> str:
    reason = reason if reason in counts or len(counts) < _MOST_REASONS else "other reasons"
    counts[reason] += many
    return reason


class _Connection:
    def __init__(self, listener: _Listener, stream: socket.socket, host: str) -> None:
        self._listener, self._senders, self._stream, self.host = listener, listener.senders, stream, host
        self.used = self.ended = False
        self._hospitals: set[str] = set()
        """The hospitals whose ADT messages it has brought. A laboratory's connection says nothing of who came."""
        self._since = self._heard_at = datetime.now(UTC)
        self._note_at_s = time.monotonic() + _NOTE_S
        self._longest_quiet = timedelta(hours=self._senders.settings.longest_quiet_h)

    def serve(self) -> None:
        refuse = self._listener.refuse
        try:
            self._prepare()
            self._feed = self._senders.new_feed()
            for frame in frames_from(self._stream, MAX_MESSAGE_BYTES, self._note_if_due):
                self._answer(frame)
                self._note_if_due()
        except FramingError as error:
            refuse(str(error), self.host)
        except ssl.SSLEOFError:
            pass
        except ssl.SSLError:
            refuse("a failure of TLS, such as plain text or a certificate that is not trusted", self.host)
        except OSError:  # The sender has gone, or takes no answers.
            pass
        finally:
            with self._stream, suppress(WorkspaceError):
                self._note_live()

    def end(self) -> None:
        """From another thread. The message in hand is still answered."""
        self.ended = True
        with suppress(OSError):
            socket.socket.shutdown(self._stream, socket.SHUT_RD)  # A TLS socket's own would drop its keys.

    def _prepare(self) -> None:
        self._stream.settimeout(PATIENCE_S)
        self._stream.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._stream.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _KEEP_ALIVE.items():
            if hasattr(socket, name):
                self._stream.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
        if tls := self._senders.tls:
            self._stream = secured = tls.wrap_socket(
                self._stream, server_side=True, do_handshake_on_connect=False
            )
            secured.do_handshake()

    def _answer(self, frame: Frame) -> None:
        if self.ended:
            raise ConnectionAbortedError
        if frame.fault:
            self._listener.refuse(frame.fault, self.host)
            # The sender of an unfinished frame has moved on, and expects no answer.
            if frame.fault == TOO_LARGE:
                self._stream.sendall(framed(acknowledgment(message_header(frame.content), "R", frame.fault)))
            return
        first, *others = _NEXT_MESSAGE.split(frame.content)
        messages = others if others and first.lstrip()[:3] in (b"", b"FHS", b"BHS") else [first, *others]
        answers = [self._receive(message) for message in messages]
        # One who asks for no answers may never read them, and must not be held up once they fill the socket.
        if any(wanted for _, wanted in answers) or self._can_send():
            self._stream.sendall(framed(b"".join(answer for answer, _ in answers)))

    def _can_send(self) -> bool:
        watch = select.poll()
        watch.register(self._stream, select.POLLOUT)
        return bool(watch.poll(0))

    def _receive(self, message: bytes) -> tuple[bytes, bool]:
        """Its acknowledgment, and whether the sender asked for one."""
        receipt = self._feed.receive(message)
        header, reason = receipt.header, receipt.reason
        outcome: Outcome = "R" if receipt.unregistered or not header else "E" if receipt.malformed else "A"
        if header and outcome == "A":
            self.used = True
            brings_arrivals = receipt.hospital_id if header.trigger.startswith("A") else None
            self._listener.count(brings_arrivals, reason)
            if brings_arrivals:
                self._hear(brings_arrivals)
        else:
            self._listener.refuse(str(reason), self.host)
        return acknowledgment(header, outcome, reason), not header or header.accept_ack not in ("NE", "ER")

    def _hear(self, hospital_id: str) -> None:
        if (now := datetime.now(UTC)) - self._heard_at > self._longest_quiet:
            self._note_live()
            self._since = now
        self._heard_at = now
        self._hospitals.add(hospital_id)

    def _note_if_due(self) -> None:
        if time.monotonic() >= self._note_at_s:
            self._note_at_s = time.monotonic() + _NOTE_S
            self._note_live()

    def _note_live(self) -> None:
        """An interface engine stays connected when the system behind it is down, so quiet counts only for so long."""
        if self._hospitals:
            until = min(datetime.now(UTC), self._heard_at + self._longest_quiet)
            self._feed.note_live(sorted(self._hospitals), self._since, until)

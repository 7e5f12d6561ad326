"""Send messages to an MLLP listener, as a hospital's interface engine would."""

import re
import socket
import time
from collections import Counter
from collections.abc import Iterable
from datetime import datetime

from carecast.errors import CarecastError, InputError
from carecast.mllp import FramingError, framed, frames_from

_ANSWER = re.compile(rb"\rMSA\|[AC](.)\|[^|\r]*\|?([^|\r]*)")
_ANSWER_S = 60


def address_of(text: str) -> tuple[str, int]:
    """
    >>> address_of("[::1]:2575")
    ('::1', 2575)
    """
    host, _, port = text.rpartition(":")
    if not (host and port.isdecimal() and 0 < int(port) < 65536):
        raise InputError("Write the listener's address as HOST:PORT, such as localhost:2575.")
    return host.strip("[]"), int(port)


def send(messages: Iterable[tuple[datetime, bytes]], address: tuple[str, int]) -> Counter[str | None]:
    """Each goes once its time has come. Counts the refusals by reason, and the rest under None."""
    answers, due_s = Counter[str | None](), 0.0

    def keep_waiting() -> None:
        if time.monotonic() > due_s:
            raise TimeoutError

    try:
        with socket.create_connection(address, _ANSWER_S) as stream:
            frames = frames_from(stream, 1 << 20, keep_waiting)
            for sent_at, message in messages:
                if (early_s := sent_at.timestamp() - time.time()) > 0:
                    time.sleep(early_s)
                stream.sendall(framed(message))
                due_s = time.monotonic() + _ANSWER_S
                if not (answer := _ANSWER.search(next(frames).content)):
                    raise FramingError
                answers[
                    None if answer[1] == b"A" else answer[2].decode("ascii", "replace") or "no reason given"
                ] += 1
    except (OSError, FramingError, StopIteration):
        raise CarecastError(
            f"No listener answered at {address[0]}:{address[1]}, after {answers.total():,} messages. Start one with "
            f"carecast run --mllp-port {address[1]}, without TLS."
        ) from None
    return answers

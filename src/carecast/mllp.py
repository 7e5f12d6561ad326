"""MLLP, the framing in which HL7 v2 messages travel over TCP: a start byte, the message, and two end bytes."""

import re
import socket
import time
from collections.abc import Callable, Iterator
from typing import NamedTuple

PATIENCE_S = 5.0
SLOWEST_BYTES_PER_S = 20_000
"""A frame times out once it falls `PATIENCE_S` behind this rate."""

_START, _END = b"\x0b", b"\x1c\r"
# Notes that were pasted from a word processor hold the start byte, so alone it begins no new frame.
_BOUNDARY = re.compile(rb"\x1c[\r\n]|\x0bMSH")
_OVERLAP = 3
_PADDING = b"\0\t\r\n "
_OTHER_PROTOCOL = re.compile(rb"^\x16\x03|^[A-Z]+ /| HTTP/")
_MOST_STRAY_BYTES = 4096
_HEAD_BYTES = 4096
_ENDLESS = 4
"""A frame of this many times the limit is not read to its end."""

HALF_SENT, TOO_LARGE = "a frame that was not finished", "a frame past the limit of size"


class Frame(NamedTuple):
    content: bytes
    fault: str | None = None
    """If it is set, `content` is only the start of the frame."""


class FramingError(Exception):
    """The connection cannot go on. Its text quotes nothing that was sent."""


def framed(message: bytes) -> bytes:
    return _START + message + _END


class Frames:
    r"""Cuts a stream into frames, wherever its parts happen to end.

    >>> frames = Frames(100)
    >>> [*frames.feed(b"\x0bMSH|a\x1c\r\x0bMS")], [*frames.feed(b"H|b\x1c\r")]
    ([Frame(content=b'MSH|a', fault=None)], [Frame(content=b'MSH|b', fault=None)])
    """

    def __init__(self, most_bytes: int) -> None:
        self._most_bytes, self._buffer = most_bytes, bytearray()
        self._inside, self._searched, self._dropped = False, 0, 0

    @property
    def unfinished(self) -> bool:
        return self._inside or bool(self._buffer)

    def feed(self, data: bytes) -> Iterator[Frame]:
        """The frames that `data` completes. One that is too large is given at once, and the rest of it is skipped."""
        buffer = self._buffer
        buffer += data
        while self._inside or self._begin():
            found = _BOUNDARY.search(buffer, self._searched)
            length = found.start() if found else max(len(buffer) - _OVERLAP, 0)
            too_large = bool(self._dropped) or length > self._most_bytes
            if too_large and not self._dropped:
                yield Frame(bytes(buffer[:_HEAD_BYTES]), TOO_LARGE)
            if found:
                ended = buffer[length] != _START[0]
                if not too_large:
                    yield Frame(bytes(buffer[:length]), None if ended else HALF_SENT)
                del buffer[: length + ended * len(_END)]
                self._inside, self._searched, self._dropped = False, 0, 0
            elif too_large:
                del buffer[:length]
                self._searched, self._dropped = 0, self._dropped + length
                if self._dropped > _ENDLESS * self._most_bytes:
                    raise FramingError("a frame with no end")
                return
            else:
                self._searched = length
                return

    def _begin(self) -> bool:
        """Skip to the next start byte, but never past HTTP: a web page can make a browser post a frame to loopback."""
        start = self._buffer.find(_START)
        stray = (self._buffer if start < 0 else self._buffer[:start]).lstrip(_PADDING)
        if len(stray) > _MOST_STRAY_BYTES or _OTHER_PROTOCOL.search(stray):
            raise FramingError("data that is not MLLP, such as HTTP or unexpected TLS")
        self._inside = start >= 0
        del self._buffer[: start + 1 if self._inside else len(self._buffer) - len(stray)]
        return self._inside


def frames_from(
    connection: socket.socket, most_bytes: int, on_quiet: Callable[[], object]
) -> Iterator[Frame]:
    """Until the other end closes. `on_quiet` is called after each `PATIENCE_S` of silence between frames."""
    frames, left_s = Frames(most_bytes), PATIENCE_S
    while left_s > 0:
        connection.settimeout(left_s)
        asked_s = time.monotonic()
        try:
            data = connection.recv(1 << 16)
        except TimeoutError:
            if frames.unfinished:
                break
            on_quiet()
            continue
        if not data:
            if frames.unfinished:
                break
            return
        if frames.unfinished:
            left_s = min(left_s - (time.monotonic() - asked_s) + len(data) / SLOWEST_BYTES_PER_S, PATIENCE_S)
        connection.settimeout(PATIENCE_S)  # For the answers.
        for frame in frames.feed(data):
            left_s = PATIENCE_S
            yield frame
        if not frames.unfinished:
            left_s = PATIENCE_S
    raise FramingError(HALF_SENT)

"""Connections that a slow or stalled client cannot hold against patients.

uvicorn has no limit on the time or size of a request's head, nor on the time of its body. Its own cap on connections
refuses the newest, so stalled clients could fill it and lock everyone out. Here the one stalled longest gives way.
"""

import asyncio
import resource
from contextlib import suppress
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

MOST_CONNECTIONS = 2000
PATIENCE_S = 20.0
SLOWEST_BYTES_PER_S = 1000
"""A client starts with `PATIENCE_S` in hand. Each byte that it sends or takes earns time back, up to that much."""
_HEAD_BYTES = 64 << 10
_MOST_PIPELINED = 32
_TICK_S = 1.0


def room_for_connections() -> int:
    """Raises the limit on open files as far as is needed and allowed. Half are left for all else, and for bursts."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = 4 * MOST_CONNECTIONS if hard == resource.RLIM_INFINITY else min(4 * MOST_CONNECTIONS, hard)
    if 0 <= soft < wanted:
        with suppress(OSError, ValueError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            soft = wanted
    return MOST_CONNECTIONS if soft < 0 else min(MOST_CONNECTIONS, soft // 2)


class Connection(HttpToolsProtocol):
    def __init__(self, everyone: dict["Connection", None], most: int, **uvicorn: Any) -> None:
        """`everyone` is shared by one server's connections, and has first those that made progress longest ago."""
        super().__init__(**uvicorn)
        self._everyone, self._most = everyone, most
        self._due_s, self._unsent = 0.0, 0
        self._head_bytes: int | None = None
        """While a head is being read, how much of it has come."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._allow(PATIENCE_S)
        self._timer = self.loop.call_later(_TICK_S, self._tick)
        if len(self._everyone) > self._most:
            next(each for each in self._everyone if each._is_clients_turn())._drop()

    def connection_lost(self, exc: Exception | None) -> None:
        self._everyone.pop(self, None)
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._earn(len(data))
        super().data_received(data)
        if self._head_bytes is not None:
            self._head_bytes += len(data)
        if (self._head_bytes or 0) > _HEAD_BYTES or len(self.pipeline) > _MOST_PIPELINED:
            self._drop()

    def on_message_begin(self) -> None:
        super().on_message_begin()
        self._head_bytes = 0
        self._allow(PATIENCE_S)

    def on_headers_complete(self) -> None:
        self._head_bytes = None
        super().on_headers_complete()

    def on_response_complete(self) -> None:
        super().on_response_complete()
        self._unsent = self.transport.get_write_buffer_size()
        self._allow(PATIENCE_S if self._unsent or self.cycle.more_body else self.timeout_keep_alive)

    def _is_clients_turn(self) -> bool:
        """Otherwise we are working on its request, and the time is ours."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete or self.flow.write_paused:
            return True
        return cycle.more_body and not self.flow.read_paused

    def _allow(self, seconds: float) -> None:
        self._due_s = self.loop.time() + seconds
        self._everyone.pop(self, None)
        self._everyone[self] = None

    def _earn(self, moved_bytes: int) -> None:
        self._due_s += moved_bytes / SLOWEST_BYTES_PER_S
        if self._due_s >= self.loop.time() + PATIENCE_S:
            self._allow(PATIENCE_S)

    def _tick(self) -> None:
        unsent, self._unsent = self._unsent, self.transport.get_write_buffer_size()
        if not self._is_clients_turn():
            self._allow(PATIENCE_S)
        elif unsent > self._unsent:
            self._earn(unsent - self._unsent)
        if self.loop.time() < self._due_s:
            self._timer = self.loop.call_later(_TICK_S, self._tick)
        else:
            self._drop()

    def _drop(self) -> None:
        """`close` would wait for the client to take what is unsent."""
        self._everyone.pop(self, None)
        self.transport.abort()

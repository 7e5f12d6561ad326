"""Run the application on a port."""

import gc
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import datetime
from functools import partial

import uvicorn
from fastapi import FastAPI

from carecast.parallel import take_turns_quickly
from carecast.web.app import create_app
from carecast.web.connections import Connection, room_for_connections
from carecast.web.ops.auth import sign_in_link
from carecast.web.settings import Only
from carecast.web.sockets import address_of, listen
from carecast.workspace import Workspace

_SHUTDOWN_S = 10
_KEEP_ALIVE_S = 75
"""Longer than a proxy keeps an idle connection, or a request could be sent down one that is closing."""


def serve(
    workspace: Workspace,
    listener: socket.socket,
    now: str | datetime | None,
    on_ready: Callable[[str, str], object],
    only: Only = None,
) -> None:
    """Until interrupted. `on_ready` is given the site's address and a link that signs in to the console."""
    app = create_app(workspace, now, only)
    take_turns_quickly()
    on_ready(address_of(listener), address_of(listener) + sign_in_link(app))
    _server(app).run([listener])


@contextmanager
def serving(
    workspace: Workspace,
    host: str = "127.0.0.1",
    port: int = 0,
    now: str | datetime | None = None,
    only: Only = None,
) -> Iterator[str]:
    """Serve on a thread, and give the address."""
    with listen(host, port) as listener:
        server = _server(create_app(workspace, now, only))
        thread = threading.Thread(target=server.run, args=([listener],), name="carecast-web", daemon=True)
        thread.start()
        try:
            yield address_of(listener)
        finally:
            server.should_exit = True
            thread.join()


def _server(app: FastAPI) -> uvicorn.Server:
    """There is no access log: an address beside a hospital's page says who meant to go where."""
    # Otherwise each full collection walks every imported module, and holds up requests for tens of milliseconds.
    gc.freeze()
    config = uvicorn.Config(
        app,
        http=partial(Connection, {}, room_for_connections()),  # type: ignore[arg-type]
        access_log=False,
        log_config=None,
        log_level="warning",
        server_header=False,
        ws="none",
        timeout_keep_alive=_KEEP_ALIVE_S,
        timeout_graceful_shutdown=_SHUTDOWN_S,
    )
    return uvicorn.Server(config)

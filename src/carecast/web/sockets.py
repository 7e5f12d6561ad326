"""The port that the site listens on."""

import socket

from carecast.errors import CarecastError, Option


def listen(host: str, *ports: int, option: str = "port") -> socket.socket:
    """On the first of `ports` that is free; 0 is any. Connections wait in its queue until the server has started."""
    for port in ports:
        try:
            family = socket.AF_INET6 if ":" in host else socket.AF_INET
            return socket.create_server((host, port), family=family, backlog=2048)
        except OSError as error:
            problem = (error.strerror or "").partition(" (")[0]
    raise CarecastError(
        f"Cannot listen on {host}, port {port}: {problem}. Choose another with ", Option(option), "."
    )


def address_of(listener: socket.socket) -> str:
    host, port = listener.getsockname()[:2]
    host = {"0.0.0.0": "127.0.0.1", "::": "::1"}.get(host, host)
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

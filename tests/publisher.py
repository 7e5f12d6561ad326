"""A web server on loopback that behaves, or misbehaves, as a test tells it to."""

import ssl
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append((self.path, self.headers))
        answer = self.server.pages.get(self.path.partition("?")[0], reply(b"", 404))
        with suppress(OSError):
            answer(self)

    def log_message(self, *_):
        pass


def reply(body, status=200, length=True, **headers):
    """`length` is what to state: True for the true one, and None for none. A matching ETag gives 304."""

    def answer(handler):
        same = "ETag" in headers and handler.headers["If-None-Match"] == headers["ETag"]
        handler.send_response(304 if same else status)
        stated = {} if length is None or same else {"Content-Length": len(body) if length is True else length}
        for name, value in (headers | stated).items():
            handler.send_header(name.replace("_", "-"), str(value))
        handler.end_headers()
        handler.wfile.write(b"" if same else body)

    return answer


def in_turn(*answers):
    """The last one stays."""
    left = list(answers)
    return lambda handler: (left.pop(0) if len(left) > 1 else left[0])(handler)


def dribble(start, more, pause_s):
    def answer(handler):
        handler.wfile.write(start)
        while not handler.server.stopping.wait(pause_s):
            handler.wfile.write(more)

    return answer


@contextmanager
def publishing(pem=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.pages, server.asked, server.stopping = {}, [], threading.Event()
        if pem:
            (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(pem)
            server.socket = context.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if pem else 'http'}://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        print("Publishing at", server.url)  # noqa: T201
        try:
            yield server
        finally:
            server.stopping.set()
            server.shutdown()

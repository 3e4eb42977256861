"""A small HTTP server on loopback, whose answers a test writes."""

import json
import socket
import ssl
import sys
import threading
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Request:
    method: str
    target: str
    headers: object
    body: bytes

    @property
    def path(self):
        return self.target.partition("?")[0]


@dataclass
class Answer:
    body: object = b""
    """Bytes, a dict to send as JSON, or an iterator of bytes to send as they come."""
    status: int = 200
    headers: dict = field(default_factory=lambda: {"Content-Type": "application/json"})

    def chunks(self):
        if isinstance(self.body, dict):
            return [json.dumps(self.body).encode()]
        return [self.body] if isinstance(self.body, bytes) else self.body


class _Handler(BaseHTTPRequestHandler):
    def handle(self):
        # Clients hang up, and refuse certificates, on purpose.
        with suppress(OSError):
            super().handle()

    def respond(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        request = Request(self.command, self.path, self.headers, body)
        self.server.requests.append(request)
        answer = self.server.answer(request)
        self.send_response(answer.status)
        for name, value in answer.headers.items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in answer.chunks():
            self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = respond  # noqa: N815

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


@contextmanager
def serving(answer, identity=None):
    """Yields a server with `address`, `url`, the `requests` so far and a replaceable `answer`."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        server.answer, server.requests = answer, []
        server.address = f"127.0.0.1:{server.server_port}"
        server.url = f"{'https' if identity else 'http'}://{server.address}"
        if identity:
            tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            tls.load_cert_chain(identity.certificate, identity.key)
            server.socket = tls.wrap_socket(
                server.socket, server_side=True, do_handshake_on_connect=False
            )
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()


@contextmanager
def dead_address(*, listening):
    """An address that takes connections and never answers, or one that refuses them."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{held.getsockname()[1]}"
        if listening:
            held.listen(128)
        elif sys.platform != "linux":
            held.close()  # macOS ignores a connection to a port that is only bound.
        yield address

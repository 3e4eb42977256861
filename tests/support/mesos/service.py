"""What the stand-ins' HTTP servers share: routes, logins, the record of calls and `intercept`."""

import base64
import json
import re
import secrets
import time
from contextlib import contextmanager
from urllib.parse import parse_qs, unquote

from tests.support.loopback import Answer, Request, serving

LOGIN = "/acs/api/v1/auth/login"


def reply(body, status=200, headers=None):
    content_type = {"Content-Type": "application/json"}
    return Answer(json.dumps(body).encode(), status, content_type | (headers or {}))


def text(body, status=200, headers=None):
    return Answer(body.encode(), status, {"Content-Type": "text/plain"} | (headers or {}))


class RefusalError(Exception):
    """Ends a call early with this answer."""

    def __init__(self, answer):
        super().__init__(answer.status, answer.body)
        self.answer = answer


class Call(Request):
    @property
    def query(self):
        return self.target.partition("?")[2]

    @property
    def params(self):
        return parse_qs(self.query)

    def param(self, name, default=None):
        return self.params.get(name, [default])[0]

    def flag(self, name, default=False):
        return self.param(name, str(default)).lower() == "true"

    def json(self):
        """The body, which has to be a JSON object and to say so."""
        if not self.headers.get("Content-Type", "").startswith("application/json"):
            raise RefusalError(reply({"message": "Unsupported Media Type"}, 415))
        try:
            body = json.loads(self.body)
        except ValueError:
            body = None
        if not isinstance(body, dict):
            raise RefusalError(reply({"message": "Invalid JSON"}, 400))
        return body


class BasicGate:
    def __init__(self, user, password):
        self.user, self.password = user, password

    def turn_away(self, call):
        expected = base64.b64encode(f"{self.user}:{self.password}".encode()).decode()
        if call.headers.get("Authorization") == f"Basic {expected}":
            return None
        return text("Unauthorized", 401, {"WWW-Authenticate": 'Basic realm="Mesosphere"'})


class DcosGate:
    def __init__(self, user, password, token_lifetime):
        self.user, self.password, self.token_lifetime = user, password, token_lifetime
        self.expiries = {}
        self.logins = 0

    def expire_tokens(self):
        self.expiries.clear()

    def turn_away(self, call):
        if (call.method, call.path) == ("POST", LOGIN):
            return self._log_in(call.json())
        scheme, _, token = call.headers.get("Authorization", "").partition("=")
        if scheme == "token" and time.monotonic() < self.expiries.get(token, 0):
            return None
        page = b"<html><title>Unauthorized</title></html>"
        return Answer(page, 401, {"Content-Type": "text/html", "WWW-Authenticate": "acsjwt"})

    def _log_in(self, body):
        if (body.get("uid"), body.get("password")) != (self.user, self.password):
            return reply({"code": "ERR_INVALID_CREDENTIALS"}, 401)
        token = secrets.token_hex(16)
        self.expiries[token] = time.monotonic() + self.token_lifetime
        self.logins += 1
        return reply({"token": token})


class Service:
    """Subclasses give `routes()`: (method, path pattern, handler of the call and the groups)."""

    dcos_prefix = ""

    def __init__(self, pool, gate):
        self.pool, self.gate = pool, gate
        self.requests = []
        self.intercept = None

    @contextmanager
    def listening(self):
        with serving(self._answer) as server:
            self.address, self.port = server.address, server.server_port
            self.prefix = self.dcos_prefix if isinstance(self.gate, DcosGate) else ""
            self.origin, self.url = server.url, server.url + self.prefix
            yield self

    def _answer(self, request):
        call = Call(**vars(request))
        self.requests.append(call)
        if intercept := self.intercept:
            return intercept(call, lambda: self.handle(call))
        return self.handle(call)

    def handle(self, call):
        try:
            with self.pool.lock:
                return (self.gate and self.gate.turn_away(call)) or self._route(call)
        except RefusalError as refusal:
            return refusal.answer

    def _route(self, call):
        status = 404
        for method, pattern, handler in self.routes():
            if found := re.fullmatch(self.prefix + pattern, unquote(call.path)):
                if method == call.method:
                    return handler(call, *found.groups())
                status = 405
        return reply({"message": "Not Found" if status == 404 else "Method Not Allowed"}, status)

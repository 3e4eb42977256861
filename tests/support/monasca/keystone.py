"""A stand-in for Keystone v3: password logins, and the check that keystonemiddleware makes."""

import json
import secrets
import time
from contextlib import contextmanager
from dataclasses import dataclass

from kubepace.api.units import format_time
from tests.support.loopback import Answer, serving

PROJECT = "batch"
_DOMAIN = {"id": "default", "name": "Default"}


@dataclass
class User:
    name: str
    password: str
    roles: tuple
    token_lifetime: float = 3600
    attempts: int = 0
    """Logins, refused ones included."""


class Keystone:
    def __init__(self):
        self.url = None
        self.users = {}
        self.tokens = {}
        """The user and the expiry of each."""

    def add_user(self, name, roles=("monasca-user",)):
        self.users[name] = User(name, f"password-{secrets.token_hex(8)}", roles)
        return self.users[name]

    def tokens_of(self, user):
        return [token for token, (owner, _) in list(self.tokens.items()) if owner is user]

    def expire_tokens(self, user):
        """Ends them now, which their holder cannot know. A revocation looks the same."""
        for token in self.tokens_of(user):
            self.tokens[token] = user, time.time() - 1

    def answer(self, request):
        match request.method, request.path.rstrip("/"):
            case "GET", "":
                return Answer({"versions": {"values": [self._version()]}}, 300)
            case "GET", "/v3":
                return Answer({"version": self._version()})
            case "POST", "/v3/auth/tokens":
                return self._log_in(json.loads(request.body)["auth"])
            case "GET", "/v3/auth/tokens":
                if not self._is_valid(request.headers["X-Auth-Token"]):
                    return _error(401)
                token = request.headers["X-Subject-Token"]
                return self._describe(token, 200) if self._is_valid(token) else _error(404)
        return _error(404)

    def _log_in(self, auth):
        claimed = auth["identity"]["password"]["user"]
        project = auth.get("scope", {}).get("project", {})
        if "domain" not in claimed or "domain" not in project:
            return _error(400)
        if not (user := self.users.get(claimed["name"])):
            return _error(401)
        user.attempts += 1
        in_domain = all(each["domain"].items() <= _DOMAIN.items() for each in (claimed, project))
        if not in_domain or (claimed["password"], project["name"]) != (user.password, PROJECT):
            return _error(401)
        token = secrets.token_hex(16)
        self.tokens[token] = user, time.time() + user.token_lifetime
        return self._describe(token, 201)

    def _is_valid(self, token):
        return token in self.tokens and time.time() < self.tokens[token][1]

    def _describe(self, token, status):
        user, expires_at = self.tokens[token]
        endpoints = [
            {"id": interface, "interface": interface, "region": "test", "url": f"{self.url}/v3"}
            for interface in ("public", "internal")
        ]
        body = {
            "methods": ["password"],
            "expires_at": format_time(expires_at),
            "user": {"id": user.name, "name": user.name, "domain": _DOMAIN},
            "project": {"id": f"{PROJECT}-id", "name": PROJECT, "domain": _DOMAIN},
            "roles": [{"id": role, "name": role} for role in user.roles],
            "catalog": [{"id": "keystone", "type": "identity", "endpoints": endpoints}],
        }
        headers = {"Content-Type": "application/json", "X-Subject-Token": token}
        return Answer({"token": body}, status, headers)

    def _version(self):
        links = [{"rel": "self", "href": f"{self.url}/v3/"}]
        return {"id": "v3.14", "status": "stable", "links": links}


def _error(status):
    return Answer({"error": {"code": status, "message": "Refused."}}, status)


@contextmanager
def keystone_stand_in():
    keystone = Keystone()
    with serving(keystone.answer) as server:
        keystone.url = server.url
        yield keystone

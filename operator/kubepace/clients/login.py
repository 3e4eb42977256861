"""MERGED: Turns a connection's settings into its present credentials.

What an OpenStack client needs to log in.

Reads the Supervisor's JSON credential files.
"""

import asyncio
import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

from pydantic import TypeAdapter, ValidationError

from kubepace.api.connections import BaseUrl, Connection, Dcos
from kubepace.clients.http import CircuitBreaker, Endpoint
from kubepace.clients.secrets import ConnectionSecrets, read_text
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.kube.client import KubeClient


@dataclass(frozen=True, slots=True)
class KeystoneLogin:
    """The project is a name, and the domains are ids."""

    url: str
    username: str
    password: str = field(repr=False)
    project: str
    user_domain: str = "default"
    project_domain: str = "default"


# The Supervisor spells it so.
_MONASCA_URL = "monocasca_client_url"
_KEYS = {
    "chronos": ("url", "user", "password"),
    "marathon": ("url", "user", "password"),
    "monasca": (_MONASCA_URL, "keystone_url", "username", "password", "project_name"),
}
_URL = TypeAdapter[BaseUrl](BaseUrl)


def connection_from_credentials_file(path: Path | str, type: str) -> Connection:  # noqa: A002
    """The address is read now, and the log-in for every call."""
    path = Path(path).absolute()
    try:
        fields = read_credentials(path, type)
    except NotSentError as error:
        message = f"The {type} credentials cannot be used: {error}"
        raise TerminalError("BadCredentialsFile", message) from None
    url = fields[_MONASCA_URL if type == "monasca" else "url"]
    return Connection.model_validate({"type": type, "url": url, "credentialsFile": path})


def read_credentials(path: Path, kind: str) -> dict[str, str]:
    try:
        written = json.loads(read_text(path))
    except json.JSONDecodeError as error:
        raise NotSentError(f"{path} is not valid JSON (line {error.lineno})") from None
    except (ValueError, RecursionError):
        raise NotSentError(f"{path} is not valid JSON") from None
    if not isinstance(written, dict):
        raise NotSentError(f"{path} must hold an object with {', '.join(_KEYS[kind])}")
    if kind != "monasca" and not written.get("user") and not written.get("password"):
        # Chronos and Marathon may ask for no log-in.
        written |= {"user": "", "password": ""}
    return {key: _field(path, key, written.get(key)) for key in _KEYS[kind]}


def _field(path: Path, key: str, value: object) -> str:
    if value is None:
        raise NotSentError(f"{path} lacks the key {key}")
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).isprintable():
        raise NotSentError(f"{key} in {path} must be one line of text")
    if key.endswith("url"):
        try:
            return str(_URL.validate_python(value)).rstrip("/")
        except ValidationError:
            raise NotSentError(
                f"{key} in {path} must be an http:// or https:// URL with no credentials or query"
            ) from None
    return str(value)


DCOS_LOGIN = "/acs/api/v1/auth/login"


class Login:
    def __init__(self, label: str, settings: Connection, kube: KubeClient | None) -> None:
        self._label, self._settings = label, settings
        self.vault = ConnectionSecrets(kube)
        self._renewals = CircuitBreaker()
        dcos = settings.dcos
        self._dcos = _DcosSession(dcos, settings, self.vault) if dcos and dcos.uid else None

    async def header(self) -> str | None:
        """The value of Authorization. Files are read every time, so that they can be rotated."""
        settings = self._settings
        with self._naming_the_connection():
            if basic := settings.basic_auth:
                return self._basic(basic.username, await self.vault.read(basic.password))
            if source := settings.bearer_token_file or settings.bearer_token_secret:
                return f"Bearer {_token(await self.vault.read(source))}"
            if self._dcos:
                return await self._dcos.header()
            if settings.dcos:
                return f"token={_token(await self.vault.read(settings.dcos.secret))}"
            if settings.credentials_file and settings.type != "monasca":
                fields = await self._from_file(settings.credentials_file)
                if fields["user"] or fields["password"]:
                    return self._basic(fields["user"], fields["password"])
        return None

    async def renewed(self, refused: str | None) -> str | None:
        """Something else to try after a 401, if there is anything."""
        if not self._renewals.is_resting:
            # Counted as futile until a reply shows otherwise, so 401s never make a log-in each.
            self._renewals.failed()
            self.vault.expire()
            if self._dcos:
                self._dcos.forget(refused)
        header = await self.header()
        return None if header == refused else header

    def accepted(self) -> None:
        self._renewals.succeeded()

    async def keystone(self) -> KeystoneLogin:
        with self._naming_the_connection():
            if keystone := self._settings.keystone:
                return KeystoneLogin(
                    str(keystone.url).rstrip("/"),
                    keystone.username,
                    await self.vault.read(keystone.password),
                    keystone.project,
                    keystone.user_domain,
                    keystone.project_domain,
                )
            if self._settings.credentials_file and self._settings.type == "monasca":
                fields = await self._from_file(self._settings.credentials_file)
                keys = ("keystone_url", "username", "password", "project_name")
                return KeystoneLogin(*(fields[key] for key in keys))
            raise NotSentError("it has no Keystone credentials")

    def close(self) -> None:
        if self._dcos:
            self._dcos.endpoint.session.close()

    @contextmanager
    def _naming_the_connection(self) -> Iterator[None]:
        try:
            yield
        except TransientError as error:
            raise NotSentError(f"{self._label} cannot log in: {error}") from None

    async def _from_file(self, path: Path) -> dict[str, str]:
        fields = await asyncio.to_thread(read_credentials, path, self._settings.type)
        self.vault.remember(fields["password"])
        return fields

    def _basic(self, username: str, password: str) -> str:
        pair = base64.b64encode(f"{username}:{password}".encode()).decode()
        return f"Basic {self.vault.remember(pair)}"


class _DcosSession:
    """Trades a password for a token, which is kept until it is refused or the password changes."""

    def __init__(self, dcos: Dcos, settings: Connection, vault: ConnectionSecrets) -> None:
        self._dcos, self._vault = dcos, vault
        self.endpoint = Endpoint(
            "DC/OS", str(dcos.url or urljoin(str(settings.url), "/")), settings
        )
        self._refusals = CircuitBreaker()
        self._logging_in = asyncio.Lock()
        self._password = self._token = ""

    async def header(self) -> str:
        async with self._logging_in:
            password = await self._vault.read(self._dcos.secret)
            if password != self._password:
                self._password, self._token = password, ""
                self._refusals.succeeded()
            self._token = self._token or await self._log_in()
            self._refusals.succeeded()
            return f"token={self._vault.remember(self._token)}"

    def forget(self, refused: str | None) -> None:
        if refused == f"token={self._token}":
            self._token = ""

    async def _log_in(self) -> str:
        self._refusals.check()
        account = {"uid": self._dcos.uid, "password": self._password}
        reply = await self.endpoint.call("POST", DCOS_LOGIN, None, json=account)
        try:
            match reply.json() if reply.status == 200 else None:
                case {"token": str(token)}:
                    return _token(token)
            # Not the body, which may hold a token that we could not recognise.
            hint = "; check its uid and password" if reply.status == 401 else " with no token"
            raise TransientError(f"DC/OS answered {reply.status}{hint}")
        except TransientError as error:
            self._refusals.failed(str(error))
            self._vault.expire()
            raise


def _token(token: str) -> str:
    if not (token and token.isascii() and token.isprintable()):
        raise NotSentError("a token must be one line of ASCII text")
    return token

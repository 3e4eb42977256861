"""Logs in to a connection: by password, token, DC/OS, Keystone or a Supervisor's JSON file.

All credentials rotate without a restart. A file is read for every call, and a Secret every 30 s and
after a 401. Log-ins that keep failing are spaced out, up to 30 s apart. Every credential that was
read is remembered, so that it can be scrubbed from an error that quotes a reply.
"""

import asyncio
import base64
import json
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import urljoin

from pydantic import TypeAdapter, ValidationError

from kubepace.api.connections import BaseUrl, Connection, Dcos, SecretKey
from kubepace.clients.http import CircuitBreaker, Endpoint
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.common.text import decode_text
from kubepace.kube.client import KubeClient
from kubepace.kube.secrets import RETRY_SECONDS, SecretCache

SECRET_MAX_AGE = 30.0
MAX_FILE_BYTES = 2**16
REMEMBERED_SECRETS = 32
# The Supervisor spells it so.
_MONASCA_URL = "monocasca_client_url"
_KEYS = {
    "chronos": ("url", "user", "password"),
    "marathon": ("url", "user", "password"),
    "monasca": (_MONASCA_URL, "keystone_url", "username", "password", "project_name"),
}
_URL = TypeAdapter[BaseUrl](BaseUrl)
DCOS_LOGIN = "/acs/api/v1/auth/login"


@dataclass(frozen=True, slots=True)
class KeystoneLogin:
    """What an OpenStack client needs to log in. The project is a name, and the domains are ids."""

    url: str
    username: str
    password: str = field(repr=False)
    project: str
    user_domain: str = "default"
    project_domain: str = "default"


class _ConnectionSecrets:
    """Reads one connection's passwords and tokens, and remembers them for scrubbing."""

    def __init__(self, kube: KubeClient | None) -> None:
        self._cache = SecretCache(kube) if kube else None
        self._known: deque[str] = deque(maxlen=REMEMBERED_SECRETS)

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(self._known)

    def remember(self, secret: str) -> str:
        with suppress(ValueError):
            self._known.remove(secret)
        self._known.append(secret)
        return secret

    def expire(self) -> None:
        if self._cache:
            self._cache.expire()

    async def read(self, source: Path | SecretKey) -> str:
        if isinstance(source, Path):
            place, content = str(source), await asyncio.to_thread(_read_file, source)
        else:
            place = f"the key {source.key} of Secret {source.name}"
            content = await self._key(source)
        secret = _text(content, place).strip()
        if not secret or not secret.isprintable():
            raise NotSentError(f"{place} must hold one line of text")
        return self.remember(secret)

    async def _key(self, source: SecretKey) -> bytes:
        if not self._cache:
            raise NotSentError(f"cannot read Secret {source.name} without a cluster")
        # A key that is missing is looked for again sooner.
        for max_age in (SECRET_MAX_AGE, RETRY_SECONDS):
            if source.key in (data := (await self._cache.read(source.name, max_age)).data):
                return data[source.key]
        raise NotSentError(f"Secret {source.name} lacks the key {source.key}")


class Login:
    """The present credentials of one connection."""

    def __init__(self, label: str, settings: Connection, kube: KubeClient | None) -> None:
        self._label, self._settings = label, settings
        self.secrets = _ConnectionSecrets(kube)
        self._renewals = CircuitBreaker()
        dcos = settings.dcos
        self._dcos = _DcosSession(dcos, settings, self.secrets) if dcos and dcos.uid else None

    async def header(self) -> str | None:
        """Return the value of the Authorization header, or None if there is no login."""
        settings = self._settings
        with self._naming_the_connection():
            if basic := settings.basic_auth:
                return self._basic(basic.username, await self.secrets.read(basic.password))
            if source := settings.bearer_token_file or settings.bearer_token_secret:
                return f"Bearer {_token(await self.secrets.read(source))}"
            if self._dcos:
                return await self._dcos.header()
            if settings.dcos:
                return f"token={_token(await self.secrets.read(settings.dcos.secret))}"
            if settings.credentials_file and settings.type != "monasca":
                fields = await self._from_file(settings.credentials_file)
                if fields["user"] or fields["password"]:
                    return self._basic(fields["user"], fields["password"])
        return None

    async def renewed(self, refused: str | None) -> str | None:
        """Return another header to try after a 401, or None if there is no other."""
        if not self._renewals.is_open:
            # A renewal counts as failed until a reply is accepted, so that log-ins are spaced out.
            self._renewals.failed()
            self.secrets.expire()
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
                    await self.secrets.read(keystone.password),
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
        except (TransientError, TerminalError) as error:
            raise NotSentError(f"{self._label} cannot log in: {error}") from None

    async def _from_file(self, path: Path) -> dict[str, str]:
        fields = await asyncio.to_thread(_read_credentials, path, self._settings.type)
        self.secrets.remember(fields["password"])
        return fields

    def _basic(self, username: str, password: str) -> str:
        pair = base64.b64encode(f"{username}:{password}".encode()).decode()
        return f"Basic {self.secrets.remember(pair)}"


class _DcosSession:
    """Trades a password for a token, which is kept until it is refused or the password changes."""

    def __init__(self, dcos: Dcos, settings: Connection, secrets: _ConnectionSecrets) -> None:
        self._dcos, self._secrets = dcos, secrets
        url = str(dcos.url or urljoin(str(settings.url), "/"))
        self.endpoint = Endpoint("DC/OS", url, settings)
        self._refusals = CircuitBreaker()
        self._logging_in = asyncio.Lock()
        self._password = self._token = ""

    async def header(self) -> str:
        async with self._logging_in:
            password = await self._secrets.read(self._dcos.secret)
            if password != self._password:
                self._password, self._token = password, ""
                self._refusals.succeeded()
            self._token = self._token or await self._log_in()
            self._refusals.succeeded()
            return f"token={self._secrets.remember(self._token)}"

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
            # The body is not quoted, since it may hold a token that cannot be recognised.
            hint = "; check its uid and password" if reply.status == 401 else " with no token"
            raise TransientError(f"DC/OS answered {reply.status}{hint}")
        except TransientError as error:
            self._refusals.failed(str(error))
            self._secrets.expire()
            raise


def _token(token: str) -> str:
    if not (token and token.isascii() and token.isprintable()):
        raise NotSentError("a token must be one line of ASCII text")
    return token


def connection_from_credentials_file(path: Path | str, type: str) -> Connection:  # noqa: A002
    """Make a connection of a Supervisor's file. Its login is read again for every call."""
    path = Path(path).absolute()
    try:
        fields = _read_credentials(path, type)
    except NotSentError as error:
        message = f"The {type} credentials cannot be used: {error}"
        raise TerminalError("BadCredentialsFile", message) from None
    url = fields[_MONASCA_URL if type == "monasca" else "url"]
    return Connection.model_validate({"type": type, "url": url, "credentialsFile": path})


def _read_credentials(path: Path, kind: str) -> dict[str, str]:
    try:
        content = json.loads(_text(_read_file(path), str(path)))
    except json.JSONDecodeError as error:
        raise NotSentError(f"{path} is not valid JSON (line {error.lineno})") from None
    except (ValueError, RecursionError):
        raise NotSentError(f"{path} is not valid JSON") from None
    if not isinstance(content, dict):
        raise NotSentError(f"{path} must hold an object with {', '.join(_KEYS[kind])}")
    if kind != "monasca" and not content.get("user") and not content.get("password"):
        # Chronos and Marathon may ask for no log-in.
        content |= {"user": "", "password": ""}
    return {key: _field(path, key, content.get(key)) for key in _KEYS[kind]}


def _field(path: Path, key: str, value: object) -> str:
    if value is None:
        raise NotSentError(f"{path} lacks the key {key}")
    if isinstance(value, bool) or not isinstance(value, str | int) or not str(value).isprintable():
        raise NotSentError(f"{key} in {path} must be one line of text")
    if key.endswith("url"):
        try:
            return str(_URL.validate_python(value)).rstrip("/")
        except ValidationError:
            wanted = "an http:// or https:// URL with no credentials or query"
            raise NotSentError(f"{key} in {path} must be {wanted}") from None
    return str(value)


def _read_file(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise NotSentError(f"cannot read {path} ({error.strerror})") from None
    if len(content) > MAX_FILE_BYTES:
        raise NotSentError(f"{path} is larger than 64 KiB")
    return content


def _text(content: bytes, place: str) -> str:
    try:
        return decode_text(content, "strict")
    except UnicodeError:
        raise NotSentError(f"{place} is not UTF-8 text") from None

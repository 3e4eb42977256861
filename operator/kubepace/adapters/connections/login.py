"""Turns a connection's settings into its present credentials."""

import asyncio
import base64
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urljoin

from kubepace.adapters.connections.back_off import BackOff
from kubepace.adapters.connections.credentials_file import read_credentials
from kubepace.adapters.connections.endpoint import Endpoint
from kubepace.adapters.connections.keystone import KeystoneLogin
from kubepace.adapters.connections.vault import Vault
from kubepace.adapters.errors import NotSentError, OutsideError
from kubepace.adapters.kube.client import Kube
from kubepace.api.connections import Connection, Dcos

DCOS_LOGIN = "/acs/api/v1/auth/login"


class Login:
    def __init__(self, label: str, settings: Connection, kube: Kube | None) -> None:
        self._label, self._settings = label, settings
        self.vault = Vault(kube)
        self._renewals = BackOff()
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
        except OutsideError as error:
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

    def __init__(self, dcos: Dcos, settings: Connection, vault: Vault) -> None:
        self._dcos, self._vault = dcos, vault
        self.endpoint = Endpoint(
            "DC/OS", str(dcos.url or urljoin(str(settings.url), "/")), settings
        )
        self._refusals = BackOff()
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
            raise OutsideError(f"DC/OS answered {reply.status}{hint}")
        except OutsideError as error:
            self._refusals.failed(str(error))
            self._vault.expire()
            raise


def _token(token: str) -> str:
    if not (token and token.isascii() and token.isprintable()):
        raise NotSentError("a token must be one line of ASCII text")
    return token

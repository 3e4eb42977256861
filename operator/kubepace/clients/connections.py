"""Connections: the outside servers in the operator's configuration, and who may use each.

A resource names a connection and never an address or a program, so a tenant cannot choose whom the
operator calls. `Connections` checks the namespace's grants and returns a `Server`. That adds the
login, the timeouts and the limits to every call, and counts it.
"""

import copy
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from typing import Any, Self, TypeVar

import requests
from pydantic import TypeAdapter, ValidationError

from kubepace.api.connections import HOOK_TYPES, Connection
from kubepace.clients.http import Endpoint, Reply, Stream, scrub
from kubepace.clients.login import KeystoneLogin, Login
from kubepace.common.errors import NotSentError, TerminalError, TransientError
from kubepace.common.fencing import PreSendCheck
from kubepace.common.metrics import count_call
from kubepace.kube.client import KubeClient

T = TypeVar("T")


class Server:
    """The server behind one connection. It has its own threads, so a dead one delays no other."""

    def __init__(self, name: str, settings: Connection, kube: KubeClient | None = None) -> None:
        self.name, self.settings = name, settings
        self._endpoint = Endpoint(f"connection {name}", str(settings.given_url or ""), settings)
        self._login = Login(self._endpoint.label, settings, kube)

    @property
    def session(self) -> requests.Session:
        """The session for a client library inside `run`, whose calls it cuts off in time."""
        return self._endpoint.session

    def peer(self, url: str) -> Self:
        """Return another machine of the same cluster, with this login and its own threads."""
        peer = copy.copy(self)
        peer._endpoint = Endpoint(f"connection {self.name} at {url}", url, self.settings)
        return peer

    @contextmanager
    def apart(self) -> Iterator[Self]:
        """Yield a copy whose calls neither wait for the others nor start their back-off."""
        own = copy.copy(self)
        own._endpoint = Endpoint(self._endpoint.label, self._endpoint.url, self.settings)
        with own.session:
            yield own

    async def call(
        self, method: str, path: str, *, pre_send_check: PreSendCheck | None = None, **options: Any
    ) -> Reply:
        """Make one request, and repeat it after a 401 if there are new credentials to try.

        Any status is a reply. A NotSentError means that the request surely changed nothing.
        """

        async def send(login: str | None) -> Reply:
            if pre_send_check:
                await pre_send_check()
            with count_call(self.settings.type) as call:
                reply = await self._endpoint.call(method, path, login, **options)
                call.status = reply.status
            return reply

        login = await self._login.header()
        reply = await send(login)
        if reply.status == 401 and (login := await self._login.renewed(login)):
            reply = await send(login)
        if reply.status != 401:
            self._login.accepted()
        return replace(reply, secrets=self.secrets)

    async def run(self, function: Callable[[], T]) -> T:
        """Run a blocking function. An OSError or a TransientError from it starts the back-off."""
        known = self.secrets

        def scrubbed() -> T:
            try:
                return function()
            except Exception as error:
                # The cause may be a password that has been changed.
                self._login.secrets.expire()
                if not isinstance(error, TransientError):
                    raise
                error.args = (scrub(str(error), known),)
                raise error from None

        with count_call(self.settings.type):
            return await self._endpoint.run(scrubbed)

    async def keystone(self) -> KeystoneLogin:
        return await self._login.keystone()

    async def lines(self, path: str, **options: Any) -> AsyncGenerator[str, None]:
        """Yield the lines of a streaming reply, without their ends, as they arrive."""
        self._endpoint.breaker.check()
        login = await self._login.header()
        for may_renew in (True, False):
            with closing(Stream(self._endpoint, path, login, **options)) as stream:
                # Only the opening counts: every stream ends, and a quiet one by a timeout.
                with count_call(self.settings.type) as call:
                    call.status = status = await stream.status()
                if status == 200:
                    self._login.accepted()
                    async for line in stream.lines():
                        yield line
                    return
            if not (status == 401 and may_renew and (login := await self._login.renewed(login))):
                raise TransientError(f"{self._endpoint.label} answered {status}")

    @property
    def secrets(self) -> tuple[str, ...]:
        """The credentials that have been read so far."""
        return self._login.secrets.known

    def scrub(self, text: str) -> str:
        return scrub(text, self.secrets)

    def close(self) -> None:
        self._endpoint.session.close()
        self._login.close()


class Connections:
    """All connections by name. Each `for_*` method raises a TerminalError for a missing grant."""

    def __init__(self, settings: Mapping[str, Connection], kube: KubeClient | None = None) -> None:
        self._servers = {name: Server(name, each, kube) for name, each in settings.items()}

    def for_operator(self, name: str) -> Server:
        return self._servers[name]

    def for_administrator(self, name: str, kinds: Sequence[str] = HOOK_TYPES) -> Server:
        """Return a connection for a cluster-scoped kind, which needs no grant."""
        server = self._servers.get(name)
        if not server or server.settings.type not in kinds:
            raise TerminalError(
                "NoSuchConnection",
                f"The operator has no connection {name!r} of type {' or '.join(kinds)}",
            )
        return server

    def for_tenant(self, name: str, kind: str | tuple[str, ...], namespace: str) -> Server:
        server = self._servers.get(name)
        # Both cases get one answer, so that a tenant cannot list the connections of others.
        if not server or not server.settings.grants_to(namespace):
            raise TerminalError(
                "ConnectionNotGranted",
                f"The operator has no connection {name!r} that namespace {namespace} may use",
            )
        kinds = (kind,) if isinstance(kind, str) else kind
        if server.settings.type not in kinds:
            raise TerminalError(
                "WrongConnectionType",
                f"Connection {name!r} is of type {server.settings.type}, not {' or '.join(kinds)}",
            )
        return server

    def for_job(
        self, name: str, kind: str | tuple[str, ...], namespace: str, job_name: str, *, create: bool
    ) -> Server:
        server = self.for_tenant(name, kind, namespace)
        grants = server.settings.grants_to(namespace)
        covering = [grant for grant in grants if grant.covers(job_name)]
        if not covering:
            prefixes = " or ".join(sorted({repr(grant.prefix or "") for grant in grants}))
            raise TerminalError(
                "NameNotGranted",
                f"On connection {name!r}, namespace {namespace} may use only names that begin"
                f" with {prefixes} and have no . or .. part, so not {job_name!r}",
            )
        if create and not any(grant.create for grant in covering):
            raise TerminalError(
                "CreateNotGranted",
                f"On connection {name!r}, namespace {namespace} may resize {job_name!r}"
                " but not create it; its grant needs create: true",
            )
        return server

    def for_hook(self, name: str, namespace: str, hosts: Sequence[str]) -> Server:
        server = self.for_tenant(name, HOOK_TYPES, namespace)
        grants = [each for each in server.settings.grants_to(namespace) if each.prefix is not None]
        for host in hosts:
            if not any(grant.covers(host) for grant in grants):
                prefixes = " or ".join(sorted({repr(grant.prefix) for grant in grants}))
                allowed = f"hosts that begin with {prefixes}" if grants else "pods"
                raise TerminalError(
                    "HostNotGranted",
                    f"On connection {name!r}, namespace {namespace} may name only {allowed},"
                    f" so not the host {host!r}",
                )
        return server

    @property
    def secrets(self) -> tuple[str, ...]:
        return tuple(secret for server in self._servers.values() for secret in server.secrets)

    def close(self) -> None:
        for server in self._servers.values():
            server.close()


def reply_error(server: Server, reply: Reply) -> TransientError:
    """Make the error for a bad status. A 5xx may come from a proxy, after the call took effect."""
    kind = NotSentError if 400 <= reply.status < 500 else TransientError
    return kind(f"connection {server.name} answered {reply.status} {reply.message}".strip())


def parse_reply(server: Server, shape: TypeAdapter[T], body: object) -> T:
    """Validate a reply's body strictly, so that a garbled one is never taken for a fact."""
    try:
        return shape.validate_python(body)
    except ValidationError as error:
        raise malformed_reply(server, error) from None


def malformed_reply(server: Server, error: ValidationError) -> TransientError:
    return TransientError(f"connection {server.name} sent a malformed reply: {first_fault(error)}")


def first_fault(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc'])) or 'the body'}: {first['msg']}"

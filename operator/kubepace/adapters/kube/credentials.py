"""The one cluster and user of this process, and the sessions that call as that user."""

import copy
import os
import socket
from collections.abc import Iterator
from functools import partial
from typing import Self
from urllib.parse import quote

import aiohttp
from yarl import URL

from kubepace.adapters.errors import MistakeError, OutsideError
from kubepace.adapters.kube.issuers import Identity
from kubepace.adapters.kube.kubeconfig import DEFAULT_KUBECONFIG, Context, User, find_context
from kubepace.adapters.kube.login import Login
from kubepace.adapters.kube.tls import Content, Tls
from kubepace.adapters.proxies import http_proxy, proxy_for


class Credentials:
    """The context is resolved once, so no later edit of a kubeconfig leads to another cluster."""

    def __init__(self, context: Context, *, may_prompt: bool = True) -> None:
        self._context, cluster = context, context.cluster
        self.server = cluster.server.rstrip("/")
        self._origin = _origin(URL(self.server))
        self.namespace = context.namespace or "default"
        self.impersonated = context.user.as_user
        self._impersonation = list(_impersonation(context.user))
        # Looked up once, where aiohttp's `trust_env` would use two threads for every request.
        proxy = cluster.proxy_url or proxy_for(URL(self.server))
        self._proxy = http_proxy(proxy) if proxy else None
        self._authority = Content(cluster.certificate_authority, cluster.certificate_authority_data)
        self._login = Login(context, may_prompt=may_prompt)
        self._tls = self.tls(verify=not cluster.insecure_skip_tls_verify)

    @classmethod
    async def load(
        cls, kubeconfig: str | None = None, context: str | None = None, *, may_prompt: bool = True
    ) -> Self:
        origin = kubeconfig or os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG
        try:
            credentials = cls(find_context(kubeconfig, context), may_prompt=may_prompt)
            await credentials._login.identity()
        except (OSError, ValueError) as error:
            message = f"The kubeconfig {origin} cannot be loaded: {error}"
            raise MistakeError("NoCluster", f"{message}. Set --kubeconfig or KUBECONFIG") from None
        except OutsideError as error:
            message = f"The kubeconfig {origin} has {error}. Mend that, or log in again"
            raise MistakeError("NoLogin", message) from None
        return credentials

    def __str__(self) -> str:
        """Names the server and the user, for a log."""
        context, server = self._context, URL(self.server).with_user(None)
        if not context.files:
            return f"{server} as the pod's service account"
        user = f"user {context.user_name!r}" if context.user_name else "no user"
        acting = f", acting as {self.impersonated!r}" if self.impersonated else ""
        return f"{server} (context {context.name!r}, {user}{acting})"

    def within(self, namespace: str) -> Self:
        """The same user, as if the context named that namespace."""
        moved = copy.copy(self)
        moved.namespace = namespace
        return moved

    @property
    def own_pod(self) -> str | None:
        """As `namespace/name`, if the operator runs in the cluster."""
        return None if self._context.files else f"{self.namespace}/{socket.gethostname()}"

    def tls(self, *, verify: bool, beside: Content | None = None) -> Tls:
        """Trusts the cluster's CA and those `beside` it. A ValueError says what cannot be used."""
        tls = Tls(self._authority, verify=verify, beside=beside)
        tls.context(self._login.written().certificate)
        return tls

    def api_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            middlewares=(_refuse_web_pages, self._address, self.authorizer(self._tls)),
            headers={"User-Agent": "kubepace"},
            proxy=self._proxy,
        )

    def authorizer(self, tls: Tls) -> aiohttp.ClientMiddlewareType:
        """A middleware that sends each request with the user's present token and certificate."""
        return partial(self._authorize, tls)

    async def _address(
        self, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        # kopf follows redirects, and each would be given the token anew.
        if _origin(request.url) != self._origin:
            raise aiohttp.ClientConnectionError("it redirects to another server")
        request.server_hostname = self._context.cluster.tls_server_name
        request.headers.extend(self._impersonation)
        try:
            return await send(request)
        except aiohttp.ClientHttpProxyError as error:
            # Its own text has the proxy's URL, with any password.
            raise aiohttp.ClientConnectionError(f"the proxy answered {error.status}") from None

    async def _authorize(
        self, tls: Tls, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
    ) -> aiohttp.ClientResponse:
        async def send_as(identity: Identity) -> aiohttp.ClientResponse:
            if identity.authorization:
                request.headers["Authorization"] = identity.authorization
            # A middleware has no public way to set it. Connections are pooled by their context,
            # so none that was opened with an old certificate is used again.
            request._ssl = tls.context(identity.certificate)
            return await send(request)

        identity = await self._identity()
        response = await send_as(identity)
        if response.status != 401:
            return response
        try:
            renewed = await self._identity(refused=identity)
        except BaseException:
            response.release()
            raise
        if renewed == identity:
            return response
        response.release()
        request.headers.popall("Authorization", None)
        return await send_as(renewed)

    async def _identity(self, refused: Identity | None = None) -> Identity:
        try:
            return await (self._login.instead_of(refused) if refused else self._login.identity())
        except (OutsideError, OSError, ValueError) as error:
            # kopf tries again after this kind of error, and would stop at any other.
            message = f"the credentials cannot be renewed: {error}"
            raise aiohttp.ClientConnectionError(message) from None


def _origin(url: URL) -> tuple[str, str | None, int | None]:
    return url.scheme, url.raw_host, url.port


def _impersonation(user: User) -> Iterator[tuple[str, str]]:
    if user.as_user:
        yield "Impersonate-User", user.as_user
    if user.as_uid:
        yield "Impersonate-Uid", user.as_uid
    for group in user.as_groups:
        yield "Impersonate-Group", group
    for key, values in user.as_user_extra.items():
        for value in values:
            yield f"Impersonate-Extra-{quote(key, safe='')}", value


async def _refuse_web_pages(
    request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    """A wrong address often leads to a dashboard or a log-in page, which answers 200 to all."""
    response = await send(request)
    if response.status == 200 and response.content_type == "text/html":
        response.close()
        raise aiohttp.ClientConnectionError("a web page came instead; check the server's address")
    return response

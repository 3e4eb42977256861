"""Authenticates the requests to the API server and the kubelets, and keeps credentials fresh.

The cluster and the user are chosen once, so no later edit of a kubeconfig leads to another cluster.
Token and certificate files are read again when they change. A plug-in's credentials are renewed up
to 2 minutes before they expire, once for all requests. After a 401, a new log-in in the kubeconfig
is taken up if its context still names the same cluster and user, and the request is repeated.
"""

import asyncio
import base64
import copy
import logging
import math
import os
import socket
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Self
from urllib.parse import quote

import aiohttp
from yarl import URL

from kubepace.common.errors import TerminalError, TransientError
from kubepace.kube.auth_plugins import ExecPlugIn, Identity, OpenIdProvider
from kubepace.kube.kubeconfig import DEFAULT_KUBECONFIG, Context, User, find_context
from kubepace.kube.transport import KeyPair, ReloadingFile, Tls, proxy_for

logger = logging.getLogger(__name__)

RENEW_AHEAD_SECONDS = 120.0
# A renewal that failed or did not help is not tried again sooner than this.
RENEW_RETRY_SECONDS = 10.0


class Credentials:
    """The one cluster and user of this process. It makes the sessions that call as that user."""

    def __init__(self, context: Context, *, may_prompt: bool = True) -> None:
        self._context, cluster = context, context.cluster
        self.server = cluster.server.rstrip("/")
        self._origin = _origin(URL(self.server))
        self.namespace = context.namespace or "default"
        self.impersonated = context.user.as_user
        self._impersonation = list(_impersonation(context.user))
        # aiohttp's `trust_env` would look the proxy up for every request, in two threads.
        self._proxy = proxy_for(URL(self.server), cluster.proxy_url)
        self._authority = ReloadingFile(
            cluster.certificate_authority, cluster.certificate_authority_data
        )
        self._identities = _IdentityCache(context, may_prompt=may_prompt)
        self._tls = self.tls(verify=not cluster.insecure_skip_tls_verify)

    @classmethod
    async def load(
        cls, kubeconfig: str | None = None, context: str | None = None, *, may_prompt: bool = True
    ) -> Self:
        origin = kubeconfig or os.environ.get("KUBECONFIG") or DEFAULT_KUBECONFIG
        try:
            credentials = cls(find_context(kubeconfig, context), may_prompt=may_prompt)
            await credentials._identities.identity()
        except (OSError, ValueError) as error:
            message = f"The kubeconfig {origin} cannot be loaded: {error}"
            raise TerminalError("NoCluster", f"{message}. Set --kubeconfig or KUBECONFIG") from None
        except TransientError as error:
            message = f"The kubeconfig {origin} has {error}. Fix that, or log in again"
            raise TerminalError("NoLogin", message) from None
        return credentials

    def __str__(self) -> str:
        """Name the server and the user, for a log."""
        context, server = self._context, URL(self.server).with_user(None)
        if not context.files:
            return f"{server} as the pod's service account"
        user = f"user {context.user_name!r}" if context.user_name else "no user"
        acting = f", acting as {self.impersonated!r}" if self.impersonated else ""
        return f"{server} (context {context.name!r}, {user}{acting})"

    def within(self, namespace: str) -> Self:
        """Return the same credentials, as if the context named that namespace."""
        moved = copy.copy(self)
        moved.namespace = namespace
        return moved

    @property
    def own_pod(self) -> str | None:
        """This process's pod as `namespace/name`, or None outside a cluster."""
        return None if self._context.files else f"{self.namespace}/{socket.gethostname()}"

    def tls(self, *, verify: bool, extra_cas: ReloadingFile | None = None) -> Tls:
        """Trust the cluster's CA and `extra_cas`. A ValueError says what cannot be used."""
        tls = Tls(self._authority, verify=verify, extra_cas=extra_cas)
        tls.context(self._identities.static_identity().certificate)
        return tls

    def api_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(limit=0),
            middlewares=(_refuse_web_pages, self._address, self.authorizer(self._tls)),
            headers={"User-Agent": "kubepace"},
            proxy=self._proxy,
        )

    def authorizer(self, tls: Tls) -> aiohttp.ClientMiddlewareType:
        """Make a middleware that sends each request with the user's present credentials."""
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
            cache = self._identities
            return await (cache.after_401(refused) if refused else cache.identity())
        except (TransientError, OSError, ValueError) as error:
            # kopf tries again after this kind of error, and would stop at any other.
            message = f"the credentials cannot be renewed: {error}"
            raise aiohttp.ClientConnectionError(message) from None


class _IdentityCache:
    """The present identity of one user, from files or from a plug-in."""

    def __init__(self, context: Context, *, may_prompt: bool) -> None:
        self._context, self._may_prompt = context, may_prompt
        self._renewal: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._refused_at = -math.inf
        # As with kubectl, nothing secret is sent without TLS.
        self._has_tls = context.cluster.server.lower().startswith("https:")
        self._use(context.user if self._has_tls else User.model_validate({}))

    async def identity(self) -> Identity:
        """Return the identity. It waits for a renewal only if the last one has expired."""
        if not self._issuer:
            return self.static_identity()
        if time.time() >= self._renew_at and not self._renewal:
            self._renewal = asyncio.create_task(self._renew(self._issuer))
        if time.time() >= self._issued.expires_at:
            if self._renewal:
                await asyncio.shield(self._renewal)
            if self._failure:
                raise TransientError(self._failure)
        return replace(self._issued, certificate=self._issued.certificate or self._pair())

    async def after_401(self, refused: Identity) -> Identity:
        """Return another identity to try, or the refused one if there is no other."""
        for content in (self._token, self._certificate, self._key):
            content.read(at_once=True)
        is_current = await self.identity() == refused
        is_due = time.monotonic() - self._refused_at >= RENEW_RETRY_SECONDS
        if is_current and is_due and self._has_tls:
            self._refused_at = time.monotonic()
            user = self._context.rewritten_user()
            if user and user != self._user and not self._renewal:
                self._use(user)
            self._issued, self._renew_at = Identity(expires_at=0), 0.0
        return await self.identity()

    def static_identity(self) -> Identity:
        """Return what the kubeconfig and its files hold, without any plug-in."""
        user, authorization = self._user, None
        if token := self._token.read().decode(errors="replace").strip():
            authorization = f"Bearer {token}"
        elif user.username:
            pair = f"{user.username}:{user.password}".encode()
            authorization = f"Basic {base64.b64encode(pair).decode()}"
        return Identity(authorization, self._pair())

    def _pair(self) -> KeyPair | None:
        certificate = self._certificate.read()
        return KeyPair(certificate, self._key.read()) if certificate else None

    def _use(self, user: User) -> None:
        token = ReloadingFile(user.token_file, user.token.encode())
        certificate = ReloadingFile(user.client_certificate, user.client_certificate_data)
        key = ReloadingFile(user.client_key if user.has_certificate else None, user.client_key_data)
        issuer: ExecPlugIn | OpenIdProvider | None = None
        # kubectl prefers static credentials to what a plug-in would give.
        if not (token.read() or user.username):
            if user.auth_provider:
                issuer = OpenIdProvider(user.auth_provider, self._context)
            elif user.exec and not user.has_certificate:
                issuer = ExecPlugIn(user.exec, self._context.cluster, may_prompt=self._may_prompt)
        self._user, self._issuer = user, issuer
        self._token, self._certificate, self._key = token, certificate, key
        self._issued, self._renew_at = Identity(expires_at=0), 0.0

    async def _renew(self, issuer: ExecPlugIn | OpenIdProvider) -> None:
        try:
            issued = await issuer.issue()
        except TransientError as error:
            if self._issued.expires_at > time.time():
                logger.warning("The credentials expire soon, and the kubeconfig has %s", error)
            self._failure, self._renew_at = str(error), time.time() + RENEW_RETRY_SECONDS
        else:
            now = time.time()
            # Where clocks differ it may seem to have expired, and only the server can tell.
            left = issued.expires_at - now if issued.expires_at > now else 2 * RENEW_RETRY_SECONDS
            self._issued, self._failure = replace(issued, expires_at=now + left), None
            # A plug-in with a cache gives the same token again, so it is asked ever more often.
            self._renew_at = now + max(left - RENEW_AHEAD_SECONDS, left / 2, min(left, 1.0))
        finally:
            self._renewal = None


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
    """Catch a wrong address, which often leads to a log-in page that answers 200 to all."""
    response = await send(request)
    if response.status == 200 and response.content_type == "text/html":
        response.close()
        raise aiohttp.ClientConnectionError("a web page came instead; check the server's address")
    return response

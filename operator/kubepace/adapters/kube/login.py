"""Keeps one user's credentials fresh, with one renewal at a time for all requests."""

import asyncio
import base64
import logging
import math
import time
from dataclasses import replace

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.issuers import ExecPlugIn, Identity, OpenIdProvider
from kubepace.adapters.kube.kubeconfig import Context, User
from kubepace.adapters.kube.tls import Content, KeyPair

logger = logging.getLogger(__name__)

RENEW_AHEAD_SECONDS = 120.0
# A renewal that failed or did not help is not tried again sooner than this.
REST_SECONDS = 10.0


class Login:
    def __init__(self, context: Context, *, may_prompt: bool) -> None:
        self._context, self._may_prompt = context, may_prompt
        self._renewal: asyncio.Task[None] | None = None
        self._failure: str | None = None
        self._refused_at = -math.inf
        # As with kubectl, nothing secret is sent without TLS.
        self._has_tls = context.cluster.server.lower().startswith("https:")
        self._take(context.user if self._has_tls else User.model_validate({}))

    async def identity(self) -> Identity:
        """Waits for a renewal only if there is nothing valid to use meanwhile."""
        if not self._issuer:
            return self.written()
        if time.time() >= self._renew_at and not self._renewal:
            self._renewal = asyncio.create_task(self._renew(self._issuer))
        if time.time() >= self._issued.expires_at:
            if self._renewal:
                await asyncio.shield(self._renewal)
            if self._failure:
                raise OutsideError(self._failure)
        return replace(self._issued, certificate=self._issued.certificate or self._pair())

    async def instead_of(self, refused: Identity) -> Identity:
        """After a 401. It is the same identity if there is no other."""
        for content in (self._token, self._certificate, self._key):
            content.read(at_once=True)
        is_current = await self.identity() == refused
        if is_current and self._has_tls and time.monotonic() - self._refused_at >= REST_SECONDS:
            self._refused_at = time.monotonic()
            user = self._context.rewritten_user()
            if user and user != self._user and not self._renewal:
                self._take(user)
            self._issued, self._renew_at = Identity(expires_at=0), 0.0
        return await self.identity()

    def written(self) -> Identity:
        """What the kubeconfig and its files hold, without any plug-in."""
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

    def _take(self, user: User) -> None:
        token = Content(user.token_file, user.token.encode())
        certificate = Content(user.client_certificate, user.client_certificate_data)
        key = Content(user.client_key if user.has_certificate else None, user.client_key_data)
        issuer: ExecPlugIn | OpenIdProvider | None = None
        # kubectl prefers what is written to what a plug-in would give.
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
        except OutsideError as error:
            if self._issued.expires_at > time.time():
                logger.warning("The credentials expire soon, and the kubeconfig has %s", error)
            self._failure, self._renew_at = str(error), time.time() + REST_SECONDS
        else:
            now = time.time()
            # Where clocks differ it may seem to have expired, and only the server can tell.
            left = issued.expires_at - now if issued.expires_at > now else 2 * REST_SECONDS
            self._issued, self._failure = replace(issued, expires_at=now + left), None
            # A plug-in with a cache gives the same token again, so it is asked ever more often.
            self._renew_at = now + max(left - RENEW_AHEAD_SECONDS, left / 2, min(left, 1.0))
        finally:
            self._renewal = None

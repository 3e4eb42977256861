"""The Secrets that machines name, from the operator's own namespace and no other."""

import asyncio
import base64
import math
import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field

from kubepace.api.names import BMC_LABEL
from kubepace.api.resource import Reason
from kubepace.clients.secrets import PATIENCE, SECRETS, decode
from kubepace.common.errors import NotSentError, TerminalError, TransientError, describe
from kubepace.kube.client import ApiError, KubeClient
from kubepace.powerpool.drivers.base import UnreadError

TRUSTED_SECONDS = 300.0
"""Long, since each of 2,000 machines may have its own."""
DOUBTED_SECONDS = 5.0
AT_ONCE = 8
FIRST_PATIENCE = 60.0


@dataclass(frozen=True, slots=True, repr=False)
class Secret:
    keys: Mapping[str, str]
    unmarked: Reason | None = None
    """Set unless it is meant for BMCs. A pool can have a Secret sent to any address."""


@dataclass(slots=True, repr=False)
class _Cached:
    secret: Secret | None = None
    problem: str = ""
    is_mistake: bool = False
    asked_at: float = -math.inf
    reading: asyncio.Lock = field(default_factory=asyncio.Lock)


class Secrets:
    def __init__(self, kube: KubeClient, listed: Collection[str]) -> None:
        self._kube, self._listed = kube, frozenset(listed)
        self._cache: dict[str, _Cached] = {}
        self._slots = asyncio.Semaphore(AT_ONCE)

    async def read(self, name: str, *, in_doubt: bool = False) -> Secret:
        """The last keys stand while the API server is away."""
        cached = self._cache.setdefault(name, _Cached())
        async with cached.reading:
            is_trusted = cached.secret and not cached.secret.unmarked and not in_doubt
            lifetime = TRUSTED_SECONDS if is_trusted else DOUBTED_SECONDS
            if time.monotonic() - cached.asked_at >= lifetime:
                await self._refresh(name, cached)
                cached.asked_at = time.monotonic()
        if cached.secret is not None:
            return cached.secret
        if cached.is_mistake:
            raise TerminalError("SecretMissing", cached.problem)
        raise UnreadError("SecretUnread", cached.problem)

    async def _refresh(self, name: str, cached: _Cached) -> None:
        namespace = self._kube.credentials.namespace
        try:
            async with (
                asyncio.timeout(FIRST_PATIENCE if cached.secret is None else PATIENCE),
                self._slots,
            ):
                secret = await self._kube.get(SECRETS.path(namespace, name))
        except (TransientError, TimeoutError) as error:
            code = error.code if isinstance(error, ApiError) else 0
            why = {404: "it does not exist", 403: "the operator lacks the right"}.get(code)
            cached.problem = f"Secret {namespace}/{name} cannot be read: {why or describe(error)}"
            cached.is_mistake = why is not None
            if why:
                cached.secret = None
            return
        keys = {key: _text(value) for key, value in (secret.get("data") or {}).items()}
        labels = secret.get("metadata", {}).get("labels") or {}
        is_marked = name in self._listed or labels.get(BMC_LABEL) == "true"
        cached.secret = Secret(keys, None if is_marked else _unmarked(namespace, name))


def _unmarked(namespace: str, name: str) -> Reason:
    command = f"kubectl -n {namespace} label --overwrite secret {name} {BMC_LABEL}=true"
    return Reason("SecretNotMarked", f"its Secret is not marked for BMCs. Run: {command}")


def _text(encoded: str) -> str:
    content = base64.b64decode(encoded)
    try:
        return decode(content, "it").rstrip("\r\n")
    except NotSentError:
        # A key that no driver reads may hold anything.
        return content.decode(errors="replace").rstrip("\r\n")

"""A cache of the Secrets in the operator's own namespace, for connections and for BMCs.

Secrets are read by name and never listed or watched, so the operator needs `get` only on those
that it uses. The last value outlasts an outage of the API server, but not the Secret's deletion.
"""

import asyncio
import base64
import math
import time
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.kube.client import ApiError, KubeClient, Resource

SECRETS = Resource("v1", "secrets")
RETRY_SECONDS = 5.0
FIRST_READ_TIMEOUT = 60.0
# This one is short, since there is an earlier value to use meanwhile.
REFRESH_TIMEOUT = 2.0
CONCURRENT_READS = 8

_WITHDRAWN = {404: "it does not exist", 403: "the operator lacks the right to get it"}


@dataclass(frozen=True, slots=True, repr=False)
class Secret:
    """The values and the labels of one Secret."""

    data: Mapping[str, bytes]
    labels: Mapping[str, str]


@dataclass(slots=True, repr=False)
class _Entry:
    secret: Secret | None = None
    problem: str = ""
    is_withdrawn: bool = False
    read_at: float = -math.inf
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class SecretCache:
    """The Secrets that have been read so far, by name."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._entries: defaultdict[str, _Entry] = defaultdict(_Entry)
        self._slots = asyncio.Semaphore(CONCURRENT_READS)

    async def read(self, name: str, max_age: float) -> Secret:
        """Return a Secret, and read it again if that was last tried `max_age` seconds ago.

        A Secret that is missing or forbidden raises a TerminalError. One that could never be read
        for another reason raises a TransientError.
        """
        entry = self._entries[name]
        async with entry.lock:
            lifetime = max_age if entry.secret else min(max_age, RETRY_SECONDS)
            if time.monotonic() - entry.read_at >= lifetime:
                await self._refresh(name, entry)
                entry.read_at = time.monotonic()
        if entry.secret:
            return entry.secret
        if entry.is_withdrawn:
            raise TerminalError("SecretMissing", entry.problem)
        raise TransientError(entry.problem)

    def expire(self) -> None:
        """Make the next read of each Secret go to the API server."""
        for entry in self._entries.values():
            entry.read_at = -math.inf

    async def _refresh(self, name: str, entry: _Entry) -> None:
        namespace = self._kube.credentials.namespace
        timeout = REFRESH_TIMEOUT if entry.secret else FIRST_READ_TIMEOUT
        try:
            async with asyncio.timeout(timeout), self._slots:
                found = await self._kube.get(SECRETS.path(namespace, name))
            data = {key: base64.b64decode(text) for key, text in (found.get("data") or {}).items()}
            entry.secret = Secret(data, found.get("metadata", {}).get("labels") or {})
        except (TransientError, TimeoutError, TypeError, ValueError) as error:
            cause = _WITHDRAWN.get(error.code) if isinstance(error, ApiError) else None
            entry.problem = f"Secret {namespace}/{name} cannot be read: {cause or describe(error)}"
            entry.is_withdrawn = cause is not None
            if cause:
                entry.secret = None

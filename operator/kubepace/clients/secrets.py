"""Reads one connection's secrets, and remembers them so that they can be kept out of messages."""

import asyncio
import base64
import codecs
import time
from collections import deque
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from kubepace.api.connections import SecretKey
from kubepace.common.errors import NotSentError, TransientError
from kubepace.kube.client import ApiError, KubeClient, Resource

SECRETS = Resource("v1", "secrets")
CACHE_SECONDS = 30.0
RETRY_SECONDS = 5.0
# A call that has a value to fall back on waits no longer than this for the API server.
PATIENCE = 2.0
MAX_FILE_BYTES = 2**16
REMEMBERED = 32


@dataclass(slots=True, repr=False)
class _Cached:
    value: str | None = None
    problem: str = ""
    until: float = 0.0


class ConnectionSecrets:
    def __init__(self, kube: KubeClient | None) -> None:
        self._kube = kube
        self._cache: dict[SecretKey, _Cached] = {}
        self._reading = asyncio.Lock()
        self._known: deque[str] = deque(maxlen=REMEMBERED)

    @property
    def known(self) -> tuple[str, ...]:
        return tuple(self._known)

    def remember(self, secret: str) -> str:
        with suppress(ValueError):
            self._known.remove(secret)
        self._known.append(secret)
        return secret

    def expire(self) -> None:
        for cached in self._cache.values():
            cached.until = 0.0

    async def read(self, source: Path | SecretKey) -> str:
        if isinstance(source, Path):
            text, place = await asyncio.to_thread(read_text, source), str(source)
        else:
            text, place = await self._cached(source), _place(source)
        secret = text.strip()
        if not secret or not secret.isprintable():
            raise NotSentError(f"{place} must hold one line of UTF-8 text")
        return self.remember(secret)

    async def _cached(self, source: SecretKey) -> str:
        cached = self._cache.setdefault(source, _Cached())
        async with self._reading:
            if time.monotonic() >= cached.until:
                await self._refresh(source, cached)
        if cached.value is None:
            raise NotSentError(cached.problem)
        return cached.value

    async def _refresh(self, source: SecretKey, cached: _Cached) -> None:
        lifetime = RETRY_SECONDS
        try:
            async with asyncio.timeout(None if cached.value is None else PATIENCE):
                cached.value, lifetime = await self._fetch(source), CACHE_SECONDS
        except NotSentError as error:
            # The Secret was withdrawn, so its old value must not live on.
            cached.value, cached.problem = None, str(error)
        except (TransientError, TimeoutError):
            cached.problem = f"cannot read Secret {source.name}: the API server did not answer"
        cached.until = time.monotonic() + lifetime

    async def _fetch(self, source: SecretKey) -> str:
        if self._kube is None:
            raise NotSentError(f"cannot read Secret {source.name} without a cluster")
        namespace = self._kube.credentials.namespace
        try:
            secret = await self._kube.get(SECRETS.path(namespace, source.name))
            return decode(base64.b64decode(secret["data"][source.key]), _place(source))
        except ApiError as error:
            if error.code not in (403, 404):
                raise
            why = "it does not exist" if error.code == 404 else "the operator lacks the right"
            raise NotSentError(f"cannot read Secret {namespace}/{source.name}: {why}") from None
        except (KeyError, TypeError):
            raise NotSentError(f"Secret {source.name} lacks the key {source.key}") from None
        except ValueError:
            raise TransientError("the reply is malformed") from None


def _place(source: SecretKey) -> str:
    return f"the key {source.key} of Secret {source.name}"


def read_text(path: Path) -> str:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_FILE_BYTES + 1)
    except OSError as error:
        raise NotSentError(f"cannot read {path} ({error.strerror})") from None
    if len(content) > MAX_FILE_BYTES:
        raise NotSentError(f"{path} is larger than 64 KiB")
    return decode(content, str(path))


def decode(content: bytes, place: str) -> str:
    """Without the byte-order mark that Windows' editors and shells put first."""
    wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    try:
        return content.decode("utf-16" if wide else "utf-8-sig")
    except UnicodeError:
        raise NotSentError(f"{place} is not UTF-8 or UTF-16 text") from None

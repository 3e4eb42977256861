"""Access control for the operator's HTTP listeners: by network, by rate and by token."""

import asyncio
import base64
import hashlib
import hmac
import math
import time
from collections import OrderedDict
from collections.abc import Hashable, Mapping
from contextlib import suppress
from ipaddress import IPv4Address, IPv6Address, ip_address
from pathlib import Path

from aiohttp import web
from yarl import URL

from kubepace.api.settings import ListenerSettings, is_loopback
from kubepace.common.errors import TerminalError
from kubepace.common.text import decode_text

MAX_CLIENTS = 10_000


class RateLimiter:
    """A token bucket for each client. Only the most recent clients are remembered."""

    def __init__(self, per_second: float, burst: int, max_clients: int = MAX_CLIENTS) -> None:
        self._per_second, self._burst, self._max_clients = per_second, burst, max_clients
        self._buckets: OrderedDict[Hashable, tuple[float, float]] = OrderedDict()

    def take(self, client: Hashable, now: float) -> float:
        """Return 0 if the client may go ahead, and else the seconds that it must wait."""
        tokens, then = self._buckets.pop(client, (self._burst, now))
        tokens = min(self._burst, tokens + (now - then) * self._per_second)
        self._buckets[client] = (tokens - 1 if tokens >= 1 else tokens, now)
        if len(self._buckets) > self._max_clients:
            self._buckets.popitem(last=False)
        return max(0.0, (1 - tokens) / self._per_second)


class HttpError(Exception):
    """A request is refused with this status. Its text becomes the reply."""

    def __init__(self, status: int, cause: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(cause)
        self.status, self.headers = status, headers


def plain_text(
    text: str | bytes, status: int = 200, headers: Mapping[str, str] | None = None
) -> web.Response:
    """Make a reply in plain text, which is safe even if it quotes what the caller sent."""
    return web.Response(
        body=text.encode(errors="replace") if isinstance(text, str) else text,
        status=status,
        content_type="text/plain",
        charset="utf-8",
        headers={"X-Content-Type-Options": "nosniff", "Server": "kubepace", **(headers or {})},
    )


class AccessControl:
    """The checks that each request to one listener must pass."""

    def __init__(self, settings: ListenerSettings) -> None:
        self._settings = settings
        self._rate = RateLimiter(settings.requests_per_second, settings.burst)

    async def admit(self, peer: str, authorization: str) -> None:
        address, networks = _address(peer), self._settings.allowed_networks
        if networks and not any(address in network for network in networks):
            raise HttpError(403, f"{address} is not in an allowed network")
        # The rate comes before the token, so that guesses are limited too.
        if wait := self._rate.take(client_of(peer), time.monotonic()):
            raise HttpError(
                429, "too many requests from this address", {"Retry-After": str(math.ceil(wait))}
            )
        file = self._settings.token_file
        if file and not await is_valid_token(token_in_header(authorization), file):
            raise unauthorized_error()


def unauthorized_error() -> HttpError:
    asking = {"WWW-Authenticate": 'Basic realm="kubepace"'}
    return HttpError(401, "the token is missing or wrong", asking)


def require_loopback(host: str) -> None:
    """Guard a listener with no token against DNS rebinding, by its Host header."""
    with suppress(ValueError):
        if is_loopback(URL(f"//{host}").host or ""):
            return
    raise HttpError(403, "Host: must be a loopback address while no token is set")


async def is_valid_token(presented: bytes, file: Path) -> bool:
    return matches_token(presented, await asyncio.to_thread(read_tokens, file))


def client_of(peer: str) -> bytes:
    """Identify a client by its IPv4 address, or by its IPv6 /64, all of which one host may own."""
    return _address(peer).packed[:8]


def read_tokens(file: Path) -> list[bytes]:
    """Read one token a line. Running jobs still carry the old token after a rotation."""
    try:
        lines = decode_text(file.read_bytes(), "strict").splitlines()
    except OSError as error:
        raise TerminalError("BadSetting", f"Cannot read {file}: {error.strerror}") from None
    except UnicodeError:
        raise TerminalError("BadSetting", f"{file} is not UTF-8 text") from None
    if not (tokens := [line.strip().encode() for line in lines if line.strip()]):
        raise TerminalError("BadSetting", f"{file} holds no token")
    return tokens


def _address(peer: str) -> IPv4Address | IPv6Address:
    address = ip_address(peer)
    return (address.ipv4_mapped or address) if isinstance(address, IPv6Address) else address


def token_in_header(authorization: str) -> bytes:
    """Take a bearer token, or the userinfo of a URL: `user:TOKEN@` or `TOKEN@`."""
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return value.strip().encode(errors="replace")
    if scheme.lower() != "basic":
        return b""
    try:
        user, _, password = base64.b64decode(value).partition(b":")
    except ValueError:
        return b""
    return password or user


def matches_token(presented: bytes, tokens: list[bytes]) -> bool:
    # Digests are compared, so that the time taken does not tell a token's length either.
    digest = hashlib.sha256(presented).digest()
    return sum(hmac.compare_digest(digest, hashlib.sha256(each).digest()) for each in tokens) > 0

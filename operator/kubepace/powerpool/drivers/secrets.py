"""The Secrets that machines log in with, and the lockout of passwords that were refused.

A pool can have a Secret sent to any address. So it may name only those in the operator's namespace
that are marked for BMCs: by the label `kubepace.io/bmc`, or in the setting `power.secretNames`.
"""

import time
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from kubepace.api.names import BMC_LABEL
from kubepace.api.resource import Reason
from kubepace.common.backoff import Backoff
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.text import decode_text
from kubepace.kube.client import KubeClient
from kubepace.kube.secrets import Secret, SecretCache
from kubepace.powerpool.drivers.base import PowerReadError

# A Secret that works is kept for long, since each of 2,000 machines may have its own.
TRUSTED_SECONDS = 300.0
SUSPECT_SECONDS = 5.0
LOCKOUT = Backoff(first=60, longest=900)


@dataclass(frozen=True, slots=True, repr=False)
class BmcSecret:
    """A Secret's values as text, and the warning if it is not marked for BMCs."""

    keys: Mapping[str, str]
    unmarked: Reason | None = None


class BmcSecrets:
    """The Secrets that machines name, decoded once for each read from the API server."""

    def __init__(self, kube: KubeClient, listed: Collection[str]) -> None:
        self._kube, self._cache, self._listed = kube, SecretCache(kube), frozenset(listed)
        self._decoded: dict[str, tuple[Secret, BmcSecret]] = {}

    async def read(self, name: str, *, suspect: bool) -> BmcSecret:
        last = self._decoded.get(name)
        is_trusted = last and not last[1].unmarked and not suspect
        try:
            found = await self._cache.read(name, TRUSTED_SECONDS if is_trusted else SUSPECT_SECONDS)
        except TransientError as error:
            raise PowerReadError("SecretUnread", str(error)) from None
        if not last or last[0] is not found:
            last = self._decoded[name] = found, self._decode(name, found)
        return last[1]

    def _decode(self, name: str, secret: Secret) -> BmcSecret:
        keys = {key: decode_text(value).rstrip("\r\n") for key, value in secret.data.items()}
        if name in self._listed or secret.labels.get(BMC_LABEL) == "true":
            return BmcSecret(keys)
        namespace = self._kube.credentials.namespace
        command = f"kubectl -n {namespace} label --overwrite secret {name} {BMC_LABEL}=true"
        message = f"its Secret is not marked for BMCs. Run: {command}"
        return BmcSecret(keys, Reason("SecretNotMarked", message))


@dataclass(frozen=True, slots=True, repr=False)
class _Refusal:
    secret: Mapping[str, str]
    message: str
    count: int
    until: float


class Lockouts:
    """The refused log-ins, which are tried again only slowly since BMCs lock accounts."""

    def __init__(self) -> None:
        self._refusals: dict[str, _Refusal] = {}

    def check(self, device: str, secret: Mapping[str, str]) -> None:
        """Raises the last refusal again while it lasts. A changed Secret may be tried at once."""
        last = self._refusals.get(device)
        if last and last.secret == secret and time.monotonic() < last.until:
            raise TerminalError("WrongPassword", last.message)

    def refused(self, device: str, secret: Mapping[str, str], message: str) -> None:
        last = self._refusals.get(device)
        count = last.count + 1 if last and last.secret == secret else 1
        until = time.monotonic() + LOCKOUT.delay(count)
        self._refusals[device] = _Refusal(secret, message, count, until)

    def accepted(self, device: str) -> None:
        self._refusals.pop(device, None)

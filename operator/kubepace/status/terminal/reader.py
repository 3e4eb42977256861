"""MERGED: MERGED: All that a request asks for, and what of it could not be read.

The resources of one kind: listed once, and perhaps kept up to date.

Whether an operator still runs. One that has died leaves its last good news in every status.
"""

import asyncio
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace

from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.text import printable
from kubepace.kube.client import ApiError, KubeClient, Resource, retry_after_of
from kubepace.reconcile.instances import LEASES
from kubepace.status.summary import Health, Summary, as_of, summarize, trouble_first
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.screen import TimeFormatter

# Several lives of a Lease, since this machine's clock is not the operator's.
SILENT_SECONDS = 60.0
PERIOD, PATIENCE = 10.0, 3.0
_NOT_OF_NODES = {"fieldSelector": "metadata.namespace!=kube-node-lease"}


class OperatorLiveness:
    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self.doubt: str | None = None
        """None also where it cannot be told, as for a user who may not list Leases."""

    async def load(self) -> None:
        try:
            async with asyncio.timeout(PATIENCE):
                pages = self._kube.pages(LEASES.path(), _NOT_OF_NODES)
                leases = [each async for page in pages for each in page["items"]]
            self.doubt = stale_reason_from(leases, time.time())
        except (TransientError, TimeoutError, KeyError, TypeError, ValueError):
            # What was last known is still the best guess.
            return

    async def follow(self) -> None:
        while True:
            await asyncio.sleep(PERIOD)
            await self.load()


def stale_reason_from(leases: Sequence[Json], now: float) -> str | None:
    ours = (each.get("spec", {}) for each in leases if "kubepace" in each["metadata"]["name"])
    renewals = [
        (parse_time(spec["renewTime"]), spec.get("holderIdentity"))
        for spec in ours
        if spec.get("renewTime")
    ]
    if not renewals or any(holder and now - at < SILENT_SECONDS for at, holder in renewals):
        return None
    since = TimeFormatter(now).zoned(max(at for at, _ in renewals))
    return (
        f"No operator has renewed its Lease since {since}, so this may be out of date"
        " and nothing paced. Run `kubepace doctor`"
    )


FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0
EXPIRED, TOO_MANY_REQUESTS = 410, 429


@dataclass(frozen=True, slots=True)
class CachedResource:
    entry: Summary
    version: str
    body: Json
    """Empty in a listing, which would otherwise hold 10,000 of them."""
    is_gone: bool = False


def path_of(kind: Kind, namespace: str | None) -> str:
    return Resource(API_VERSION, kind.plural).path(namespace if kind.is_namespaced else None)


@dataclass
class KindCache:
    kube: KubeClient
    kind: Kind
    namespace: str | None
    query: dict[str, str]
    keeps_bodies: bool
    items: dict[str, CachedResource] = field(default_factory=dict)
    error: TransientError | None = None
    """Why `items` are missing or out of date."""
    on_change: Callable[[CachedResource], None] = lambda _: None
    _version: str = ""

    @property
    def code(self) -> int | None:
        return self.error.code if isinstance(self.error, ApiError) else None

    async def load(self) -> None:
        try:
            await self._list()
        except TransientError as error:
            self.error = error

    async def follow(self) -> None:
        """For ever, so that a kind appears once it is installed or allowed."""
        delay = FIRST_RETRY
        while True:
            try:
                if not self._version:
                    await self._list()
                await self._watch()
                delay = FIRST_RETRY
            except TransientError as error:
                self.error = error
                # After an outage, a list is the quickest proof that all is current again.
                self._version = self._version if self.code == TOO_MANY_REQUESTS else ""
                self.error = None if self.code == EXPIRED else error
                delay = min(delay * 2, LONGEST_RETRY)
            await asyncio.sleep(max(delay, retry_after_of(self.error) if self.error else 0))

    async def _list(self) -> None:
        missing = set(self.items)
        try:
            async for page in self.kube.pages(path_of(self.kind, self.namespace), self.query):
                version = page["metadata"]["resourceVersion"]
                for body in page["items"]:
                    missing.discard(body["metadata"]["uid"])
                    self._put(body)
        except (KeyError, TypeError, AttributeError):
            raise TransientError("the answer is not that of a Kubernetes API server") from None
        # No event will ever report what was deleted while nobody was watching.
        for uid in missing:
            self._drop(uid)
        self._version, self.error = version, None

    async def _watch(self) -> None:
        path = path_of(self.kind, self.namespace)
        async for event in self.kube.watch(path, self.query, self._version):
            meta = event["object"]["metadata"]
            self._version, self.error = meta["resourceVersion"], None
            if event["type"] == "DELETED":
                self._drop(meta["uid"])
            elif event["type"] != "BOOKMARK":
                self._put(event["object"])
        self.error = None

    def _put(self, body: Json) -> None:
        meta = body["metadata"]
        known = self.items.get(meta["uid"])
        if known is None or known.version != meta["resourceVersion"]:
            meta.pop("managedFields", None)
            kept = body if self.keeps_bodies else {}
            cached = CachedResource(summarize(self.kind.name, body), meta["resourceVersion"], kept)
            self.items[meta["uid"]] = cached
            self.on_change(cached)

    def _drop(self, uid: str) -> None:
        if known := self.items.pop(uid, None):
            self.on_change(replace(known, is_gone=True))


BAD_REQUEST, UNAUTHORIZED, FORBIDDEN, NOT_FOUND = 400, 401, 403, 404


class ClusterReader:
    def __init__(self, kube: KubeClient, arguments: Arguments) -> None:
        self._kube, self._request = kube, arguments
        self.namespace = arguments.scope(kube.credentials.namespace)
        labels = {"labelSelector": arguments.selector or ""}
        keeps_bodies = arguments.is_detailed or arguments.output in ("json", "yaml")
        self.caches = [
            KindCache(kube, kind, self.namespace, labels | {"fieldSelector": fields}, keeps_bodies)
            for kind in arguments.wanted.kinds
            for fields in arguments.wanted.field_selectors(kind)
        ]
        self.machines: KindCache | None = None
        """Those of a PowerPool that is shown in detail."""
        self.pulse = OperatorLiveness(kube)

    async def load(self) -> None:
        """Fails if nothing at all can be read."""
        await asyncio.gather(self.pulse.load(), *(cache.load() for cache in self.caches))
        if all(cache.error for cache in self.caches):
            raise TerminalError("Unreadable", printable(". ".join(self.notes())))
        has_pool = any(cache.items for cache in self.caches if cache.kind is POWER_POOL)
        if has_pool and self._request.is_detailed:
            query = {"fieldSelector": f"status.pool={self._request.wanted.name}"}
            self.machines = KindCache(self._kube, POWER_NODE, None, query, keeps_bodies=False)
            await self.machines.load()

    def require_whole(self) -> None:
        """A script must not take a list for complete when a kind failed by accident."""
        if any(cache.error and cache.code not in (FORBIDDEN, NOT_FOUND) for cache in self.caches):
            raise TransientError("Some kinds could not be read, so the list may be incomplete")

    def found(self) -> list[CachedResource]:
        return _in_order(self.caches)

    def found_machines(self) -> list[CachedResource]:
        return _in_order([self.machines] if self.machines else [])

    def every_feed(self) -> list[KindCache]:
        return [*self.caches, self.machines] if self.machines else self.caches

    @property
    def doubt(self) -> str | None:
        """What has ended stays true with no operator."""
        summaries = (cached.entry for cache in self.caches for cached in cache.items.values())
        if self.pulse.doubt and any(each.health is not Health.DONE for each in summaries):
            return self.pulse.doubt
        return None

    @property
    def hint(self) -> str | None:
        """In the wrong namespace, a list of healthy machines would pass for good news."""
        own = [cache for cache in self.caches if cache.kind.is_namespaced]
        is_empty = own and not any(cache.items or cache.error for cache in own)
        is_list = self.namespace and not self._request.wanted.name
        if is_list and is_empty and any(cache.items for cache in self.caches):
            return self.nothing_found()
        return None

    @property
    def where(self) -> str:
        if not any(kind.is_namespaced for kind in self._request.wanted.kinds):
            return "in the cluster"
        return f"in the namespace {self.namespace}" if self.namespace else "in any namespace"

    def nothing_found(self) -> str:
        wanted, selector = self._request.wanted, self._request.selector
        what = f"No {wanted.kinds[0].name}" if len(wanted.kinds) == 1 else "Nothing"
        named = f" named {wanted.name}" if wanted.name else ""
        labelled = f" with the labels {selector}" if selector else ""
        hint = ". -A looks in all of them" if self.namespace and "namespace" in self.where else ""
        return printable(f"{what}{named}{labelled} was found {self.where}{hint}")

    def notes(self) -> list[str]:
        """One for each cause, however many kinds it keeps out."""
        causes: dict[tuple[str, str], dict[str, None]] = {}
        for cache in self.every_feed():
            if cache.error:
                causes.setdefault(self._cause(cache), {})[cache.kind.plural] = None
        notes = []
        for (cause, remedy), plurals in causes.items():
            is_all = len(plurals) == len(self._request.wanted.kinds) > 1
            kinds = "kubepace's resources" if is_all else ", ".join(plurals)
            notes.append(f"Cannot read {kinds}{cause}{remedy and '. '}{remedy}")
        return notes

    def _cause(self, cache: KindCache) -> tuple[str, str]:
        if cache.code == NOT_FOUND:
            return ": the CRD is not installed", "Run `kubepace crds | kubectl apply -f -`"
        if cache.code == FORBIDDEN:
            verbs = "list and watch" if self._request.watch else "list"
            return f": you lack the right to {verbs} them", self._narrower()
        if cache.code == UNAUTHORIZED:
            return ": the cluster refused your credentials", "Log in again, or check --context"
        if cache.code == BAD_REQUEST and self._request.selector:
            return f": --selector: {cache.error}", ""
        return f" from {self._kube.credentials.server}: {cache.error}", ""

    def _narrower(self) -> str:
        """For a user whose rights are in another namespace."""
        is_shut_out = all(each.error for each in self.caches if each.kind.is_namespaced)
        if not (is_shut_out and any(each.kind.is_namespaced for each in self.caches)):
            return ""
        scope = self.where if self.namespace else "in all namespaces"
        return f"That was {scope}; choose your own with -n"


def _in_order(caches: Iterable[KindCache]) -> list[CachedResource]:
    items = {uid: cached for cache in caches for uid, cached in cache.items.items()}
    now = time.time()
    current = (_current(cached, now) for cached in items.values())
    return sorted(current, key=lambda cached: trouble_first(cached.entry))


def _current(cached: CachedResource, now: float) -> CachedResource:
    entry = as_of(cached.entry, now)
    return cached if entry is cached.entry else replace(cached, entry=entry)

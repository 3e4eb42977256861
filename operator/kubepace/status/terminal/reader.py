"""MERGED: All that a request asks for, and what of it could not be read.

The resources of one kind: listed once, and perhaps kept up to date.
"""

import asyncio
import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.text import printable
from kubepace.kube.client import ApiError, KubeClient, Resource, retry_after_of
from kubepace.status.summary import Health, Summary, as_of, summarize, trouble_first
from kubepace.status.terminal.arguments import Arguments
from kubepace.status.terminal.operator_liveness import OperatorLiveness

FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0
EXPIRED, TOO_MANY_REQUESTS = 410, 429


@dataclass(frozen=True, slots=True)
class ListedObject:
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
    items: dict[str, ListedObject] = field(default_factory=dict)
    error: TransientError | None = None
    """Why `items` are missing or out of date."""
    on_change: Callable[[ListedObject], None] = lambda _: None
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
            seen = ListedObject(summarize(self.kind.name, body), meta["resourceVersion"], kept)
            self.items[meta["uid"]] = seen
            self.on_change(seen)

    def _drop(self, uid: str) -> None:
        if known := self.items.pop(uid, None):
            self.on_change(replace(known, is_gone=True))


BAD_REQUEST, UNAUTHORIZED, FORBIDDEN, NOT_FOUND = 400, 401, 403, 404


class ClusterReader:
    def __init__(self, kube: KubeClient, request: Arguments) -> None:
        self._kube, self._request = kube, request
        self.namespace = request.scope(kube.credentials.namespace)
        labels = {"labelSelector": request.selector or ""}
        keeps_bodies = request.is_detailed or request.output in ("json", "yaml")
        self.feeds = [
            KindCache(kube, kind, self.namespace, labels | {"fieldSelector": fields}, keeps_bodies)
            for kind in request.wanted.kinds
            for fields in request.wanted.field_selectors(kind)
        ]
        self.machines: KindCache | None = None
        """Those of a PowerPool that is shown in detail."""
        self.pulse = OperatorLiveness(kube)

    async def load(self) -> None:
        """Fails if nothing at all can be read."""
        await asyncio.gather(self.pulse.load(), *(feed.load() for feed in self.feeds))
        if all(feed.error for feed in self.feeds):
            raise TerminalError("Unreadable", printable(". ".join(self.notes())))
        has_pool = any(feed.items for feed in self.feeds if feed.kind is POWER_POOL)
        if has_pool and self._request.is_detailed:
            query = {"fieldSelector": f"status.pool={self._request.wanted.name}"}
            self.machines = KindCache(self._kube, POWER_NODE, None, query, keeps_bodies=False)
            await self.machines.load()

    def require_whole(self) -> None:
        """A script must not take a list for complete when a kind failed by accident."""
        if any(feed.error and feed.code not in (FORBIDDEN, NOT_FOUND) for feed in self.feeds):
            raise TransientError("Some kinds could not be read, so the list may be incomplete")

    def found(self) -> list[ListedObject]:
        return _in_order(self.feeds)

    def found_machines(self) -> list[ListedObject]:
        return _in_order([self.machines] if self.machines else [])

    def every_feed(self) -> list[KindCache]:
        return [*self.feeds, self.machines] if self.machines else self.feeds

    @property
    def doubt(self) -> str | None:
        """What has ended stays true with no operator."""
        entries = (seen.entry for feed in self.feeds for seen in feed.items.values())
        if self.pulse.doubt and any(each.standing is not Health.DONE for each in entries):
            return self.pulse.doubt
        return None

    @property
    def hint(self) -> str | None:
        """In the wrong namespace, a list of healthy machines would pass for good news."""
        own = [feed for feed in self.feeds if feed.kind.is_namespaced]
        is_empty = own and not any(feed.items or feed.error for feed in own)
        is_list = self.namespace and not self._request.wanted.name
        if is_list and is_empty and any(feed.items for feed in self.feeds):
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
        for feed in self.every_feed():
            if feed.error:
                causes.setdefault(self._cause(feed), {})[feed.kind.plural] = None
        notes = []
        for (cause, remedy), plurals in causes.items():
            is_all = len(plurals) == len(self._request.wanted.kinds) > 1
            kinds = "kubepace's resources" if is_all else ", ".join(plurals)
            notes.append(f"Cannot read {kinds}{cause}{remedy and '. '}{remedy}")
        return notes

    def _cause(self, feed: KindCache) -> tuple[str, str]:
        if feed.code == NOT_FOUND:
            return ": the CRD is not installed", "Run `kubepace crds | kubectl apply -f -`"
        if feed.code == FORBIDDEN:
            verbs = "list and watch" if self._request.watch else "list"
            return f": you lack the right to {verbs} them", self._narrower()
        if feed.code == UNAUTHORIZED:
            return ": the cluster refused your credentials", "Log in again, or check --context"
        if feed.code == BAD_REQUEST and self._request.selector:
            return f": --selector: {feed.error}", ""
        return f" from {self._kube.credentials.server}: {feed.error}", ""

    def _narrower(self) -> str:
        """For a user whose rights are in another namespace."""
        is_shut_out = all(each.error for each in self.feeds if each.kind.is_namespaced)
        if not (is_shut_out and any(each.kind.is_namespaced for each in self.feeds)):
            return ""
        scope = self.where if self.namespace else "in all namespaces"
        return f"That was {scope}; choose your own with -n"


def _in_order(feeds: Iterable[KindCache]) -> list[ListedObject]:
    items = {uid: seen for feed in feeds for uid, seen in feed.items.items()}
    now = time.time()
    current = (_current(seen, now) for seen in items.values())
    return sorted(current, key=lambda seen: trouble_first(seen.entry))


def _current(seen: ListedObject, now: float) -> ListedObject:
    entry = as_of(seen.entry, now)
    return seen if entry is seen.entry else replace(seen, entry=entry)

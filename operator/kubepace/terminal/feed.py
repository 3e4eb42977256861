"""The resources of one kind: listed once, and perhaps kept up to date."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kubepace.adapters.errors import OutsideError
from kubepace.adapters.kube.client import ApiError, Kube, Resource, asked_wait
from kubepace.api.base import API_VERSION, Json
from kubepace.api.kind import Kind
from kubepace.overview.entries import Entry, entry_of

FIRST_RETRY, LONGEST_RETRY = 0.25, 5.0
EXPIRED, TOO_MANY_REQUESTS = 410, 429


@dataclass(frozen=True, slots=True)
class Seen:
    entry: Entry
    version: str
    body: Json
    """Empty in a listing, which would otherwise hold 10,000 of them."""
    is_gone: bool = False


def path_of(kind: Kind, namespace: str | None) -> str:
    return Resource(API_VERSION, kind.plural).path(namespace if kind.is_namespaced else None)


@dataclass
class Feed:
    kube: Kube
    kind: Kind
    namespace: str | None
    query: dict[str, str]
    keeps_bodies: bool
    items: dict[str, Seen] = field(default_factory=dict)
    error: OutsideError | None = None
    """Why `items` are missing or out of date."""
    on_change: Callable[[Seen], None] = lambda _: None
    _version: str = ""

    @property
    def code(self) -> int | None:
        return self.error.code if isinstance(self.error, ApiError) else None

    async def load(self) -> None:
        try:
            await self._list()
        except OutsideError as error:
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
            except OutsideError as error:
                self.error = error
                # After an outage, a list is the quickest proof that all is current again.
                self._version = self._version if self.code == TOO_MANY_REQUESTS else ""
                self.error = None if self.code == EXPIRED else error
                delay = min(delay * 2, LONGEST_RETRY)
            await asyncio.sleep(max(delay, asked_wait(self.error) if self.error else 0))

    async def _list(self) -> None:
        missing = set(self.items)
        try:
            async for page in self.kube.pages(path_of(self.kind, self.namespace), self.query):
                version = page["metadata"]["resourceVersion"]
                for body in page["items"]:
                    missing.discard(body["metadata"]["uid"])
                    self._put(body)
        except (KeyError, TypeError, AttributeError):
            raise OutsideError("the answer is not that of a Kubernetes API server") from None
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
            seen = Seen(entry_of(self.kind.name, body), meta["resourceVersion"], kept)
            self.items[meta["uid"]] = seen
            self.on_change(seen)

    def _drop(self, uid: str) -> None:
        if known := self.items.pop(uid, None):
            self.on_change(replace(known, is_gone=True))

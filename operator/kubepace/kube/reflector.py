"""The reflector: it lists one kind of object and then watches it, to keep a store up to date.

The informers, `kubepace status --watch` and `kubepace trace` each bring their own store.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator, Set
from contextlib import contextmanager
from typing import Protocol

from kubepace.api.base import Json
from kubepace.common.errors import TransientError, describe
from kubepace.kube.client import WATCH_SECONDS, ApiBackoff, ApiError, KubeClient, Query

logger = logging.getLogger(__name__)


class Store(Protocol):
    """What a reflector writes to."""

    def put(self, item: Json, /, *, deleted: bool) -> None:
        """Take one version of an object, from a list or from a watch."""

    def retain(self, uids: Set[str], version: str, /) -> None:
        """Drop all objects but those of a complete list, which has this resource version.

        No event will ever report what was deleted while nobody was watching.
        """


class Reflector:
    """One list-and-watch loop, and what is known about its health."""

    def __init__(self, kube: KubeClient, path: str, query: Query, store: Store) -> None:
        self._kube, self._path, self._query, self._store = kube, path, query, store
        self._version, self._catch_all = "", False
        self.kind = ""
        """The kind of the objects. The items of a list do not name it, but the list does."""
        self.error: TransientError | None = None
        """Why the store may be out of date. The next sign of life clears it."""
        self.synced_at: float | None = None
        """When the store was last known to be current, or None before the first list."""

    async def list(self) -> None:
        """Fill the store from one complete list, or raise a TransientError."""
        began, uids = time.time(), set()
        with self._expecting_kubernetes():
            async for page in self._kube.pages(self._path, self._query):
                self.kind = page.get("kind", "").removesuffix("List")
                version = page["metadata"]["resourceVersion"]
                for item in page["items"]:
                    uids.add(item["metadata"]["uid"])
                    self._store.put(item, deleted=False)
        self._version, self.error, self.synced_at = version, None, began
        self._store.retain(uids, version)

    async def run(
        self,
        on_error: Callable[[TransientError], None] = lambda _: None,
        *,
        always_relist: bool = False,
        catch_all: bool = False,
    ) -> None:
        """Watch until cancelled, listing when need be and backing off after each failure.

        After an outage the watch resumes where it broke off. `always_relist` lists instead, which
        costs more but clears `error` sooner. An exception that the store raises ends the loop,
        unless `catch_all` is set.
        """
        backoff, self._catch_all = ApiBackoff(), catch_all
        while True:
            try:
                if not self._version:
                    await self.list()
                await self._watch()
                backoff.reset()
                continue
            except TransientError as error:
                logger.debug("Watching %s: %s", self._path, error)
                # Only the server can say that a version is of no more use.
                must_relist = error.code != 429 if isinstance(error, ApiError) else always_relist
                if must_relist:
                    self._version = ""
                self.error = error
            except Exception as error:
                if not catch_all:
                    raise
                logger.exception("Watching %s failed", self._path)
                self._version, self.error = "", TransientError(describe(error))
            on_error(self.error)
            await asyncio.sleep(backoff.after(self.error))

    async def _watch(self) -> None:
        # What a frozen process finds in its socket is no newer than the end of that watch.
        ends_at = time.time() + WATCH_SECONDS
        with self._expecting_kubernetes():
            async for event in self._kube.watch(self._path, self._query, self._version):
                self._version = event["object"]["metadata"]["resourceVersion"]
                self.error, self.synced_at = None, min(time.time(), ends_at)
                if event["type"] != "BOOKMARK":
                    self._store.put(event["object"], deleted=event["type"] == "DELETED")
        self.error, self.synced_at = None, min(time.time(), ends_at)

    @contextmanager
    def _expecting_kubernetes(self) -> Iterator[None]:
        """Report JSON of another shape, which a gateway in between may answer with."""
        try:
            yield
        except (KeyError, TypeError, AttributeError) as error:
            # The cause may also be a bug in the store, which an operator's log must show.
            level = logging.ERROR if self._catch_all else logging.DEBUG
            logger.log(level, "Reading %s failed", self._path, exc_info=True)
            self._version = ""
            raise TransientError("the answer is not that of a Kubernetes API server") from error

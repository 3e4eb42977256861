"""MERGED: Caches of other kinds, each watched only while some resource needs it.

The objects of one watch that cannot be read. Each is counted, and gets an Event.

A watch that runs until it is closed, and says which objects have changed.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.common.errors import TerminalError, TransientError, describe
from kubepace.common.metrics import UNREADABLE
from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.kube.client import WATCH_SECONDS, ApiBackoff, ApiError, KubeClient, Resource, is_older
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import MISREAD, VIEW, pick

logger = logging.getLogger(__name__)

UNREADABLE_REASON = "Unreadable"


def cause_of(error: Exception) -> str:
    """One short line, since an error may quote a whole object."""
    return " ".join(f"{type(error).__name__}: {str(error)[:200]}".split())


class UnreadableObjects:
    def __init__(self, resource: Resource, events: EventRecorder | None) -> None:
        self._resource, self._events = resource, events
        self._found: dict[str, tuple[str, str]] = {}
        """The group and the description of each, by its UID."""
        self.kind = ""
        """The items of a list do not name their kind, so it is taken from the list."""

    def __contains__(self, uid: str) -> bool:
        return uid in self._found

    def __iter__(self) -> Iterator[str]:
        return iter(self._found)

    def add(self, item: Json, group: str, error: Exception) -> None:
        uid = item["metadata"]["uid"]
        if uid not in self._found:
            self.report(item, error)
        self._found[uid] = group, self._describe(item, error)

    def _describe(self, item: Json, error: Exception) -> str:
        return f"{self.kind} {item['metadata']['name']} cannot be read: {cause_of(error)}"

    def report(self, item: Json, error: Exception) -> None:
        meta, message = item["metadata"], self._describe(item, error)
        UNREADABLE.labels(self._resource.plural).inc()
        if self._events is None:
            logger.warning("%s", message)
            return
        subject = {"apiVersion": self._resource.api_version, "kind": self.kind, "namespace": ""}
        subject |= pick(meta, "namespace", "name", "uid")
        self._events.post_once(
            subject, Reason(UNREADABLE_REASON, message), UNREADABLE_REASON, warning=True
        )

    def discard(self, uid: str) -> str | None:
        """Returns the group that it was in."""
        return self._found.pop(uid)[0] if uid in self._found else None

    def require_none_in(self, group: str) -> None:
        for home, message in self._found.values():
            if home == group:
                raise TerminalError(UNREADABLE_REASON, message)


SYNC_SECONDS = 10.0
CATCH_UP_SECONDS = 2.0
# An object's last state often comes only with its deletion, so that is kept for a while.
KEEP_DELETED_SECONDS = 60.0
LONGEST_SILENCE = WATCH_SECONDS + 5.0
DELETED = "deleted"


@dataclass(frozen=True, slots=True)
class WatchSpec:
    resource: Resource
    namespace: str | None
    selector: str
    trim: Callable[[Json], Json]
    """Keeps only the fields in use."""
    group: Callable[[Json], str]
    """What objects are looked up by."""
    fields: str = ""
    """A field selector."""
    wakes: bool = True
    """False where the readers look for themselves, and too much changes to wake them for."""
    carry: Callable[[Json, Json], None] | None = None
    """Is shown each version with the next, and may note in that one what it no longer tells."""
    needs_all: bool = False
    """An object that cannot be read is left out. With this, reading its group fails instead."""


class Informer:
    def __init__(
        self,
        kube: KubeClient,
        source: WatchSpec,
        on_unused: Callable[[], None],
        events: EventRecorder | None = None,
    ) -> None:
        self._kube, self._source, self._on_unused = kube, source, on_unused
        self._groups: dict[str, dict[str, Json]] = {}
        self._homes: dict[str, str] = {}
        """The group of each object, by its UID."""
        self._unreadable = UnreadableObjects(source.resource, events)
        self._changed = asyncio.Event()
        self._topics: dict[str, Topic] = {}
        self._answered = asyncio.Event()
        self._listed = False
        self._error: TransientError | None = None
        self._heard_at = 0.0
        self._began_at = time.time()
        self._task = asyncio.create_task(self._run())

    async def read(self, subscriber: Subscriber, group: str) -> list[Json]:
        """Objects that were just deleted are included, with the key `DELETED`."""
        self.subscribe(subscriber, group)
        if not self._listed:
            await self._wait_for_list()
        if self._source.needs_all:
            self._unreadable.require_none_in(group)
        return list(self._groups.get(group, {}).values())

    async def group_of(self, uid: str, is_current: Callable[[Json], bool]) -> str:
        """Waits until the cache has caught up with an object that is known to exist."""
        if not self._listed:
            await self._wait_for_list()
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while uid not in self._homes or not is_current(self._groups[self._homes[uid]][uid]):
                    self._changed.clear()
                    await self._changed.wait()
                return self._homes[uid]
        raise TransientError(f"the watch of {self._source.resource.plural} is behind")

    def close(self) -> None:
        self._task.cancel()

    def peek(self, subscriber: Subscriber, group: str) -> list[Json]:
        self.subscribe(subscriber, group)
        return list(self._groups.get(group, {}).values())

    def subscribe(self, subscriber: Subscriber, group: str) -> None:
        if group not in self._topics:
            self._topics[group] = Topic(lambda: self._drop_topic(group))
        subscriber.read(self._topics[group])

    def is_starting(self, patience: float) -> bool:
        return not self._answered.is_set() and abs(time.time() - self._began_at) < patience

    def put(self, full: Json, *, deleted: bool = False) -> None:
        uid = full["metadata"]["uid"]
        known = self._known(uid)
        # Only a later version brings back an object, which then had merely left the selector.
        if known and (not is_older(known, full) if DELETED in known else is_older(full, known)):
            return
        try:
            item = self._source.trim(full)
            group = self._source.group(item)
            if known and self._source.carry:
                self._source.carry(known, item)
        except Exception as error:
            # Whatever is wrong with one object, the watch must go on for the others.
            if deleted or uid not in self._unreadable:
                self._remove(uid)
            if not deleted:
                home = self._group_of_unreadable(full)
                self._unreadable.add(full, home, error)
                self._announce(home)
            return
        if MISREAD in full:
            item[MISREAD] = True
            if not (deleted or (known and MISREAD in known)):
                self._unreadable.report(full, full[MISREAD])
        if self._homes.get(uid) != group:
            self._remove(uid)
        self._groups.setdefault(group, {})[uid] = item
        self._homes[uid] = group
        if deleted:
            item[DELETED] = True
            asyncio.get_running_loop().call_later(KEEP_DELETED_SECONDS, self._expire, item)
        self._changed.set()
        self._announce(group)

    def refresh(self, full: Json) -> None:
        known = self._known(full["metadata"]["uid"])
        if known and DELETED not in known:
            self.put(full)

    def _known(self, uid: str) -> Json | None:
        return self._groups[self._homes[uid]][uid] if uid in self._homes else None

    def _group_of_unreadable(self, full: Json) -> str:
        try:
            return self._source.group(full)
        except (LookupError, TypeError):
            return ""

    def stale_reason(self) -> str | None:
        plural = self._source.resource.plural
        if self._error:
            return f"cannot watch {plural}: {self._error}"
        if not self._listed:
            return f"still listing {plural}"
        # The wall clock, since it also runs while the machine is suspended.
        if abs(time.time() - self._heard_at) > LONGEST_SILENCE:
            return f"the watch of {plural} has been silent for too long"
        return None

    def _announce(self, group: str) -> None:
        if self._source.wakes and (topic := self._topics.get(group)):
            topic.publish()

    def _hear(self, watch_began: float) -> None:
        # What a frozen process finds in its socket is no newer than the end of that watch.
        self._heard_at, self._error = min(time.time(), watch_began + WATCH_SECONDS), None

    async def _wait_for_list(self) -> None:
        try:
            await asyncio.wait_for(self._answered.wait(), SYNC_SECONDS)
        except TimeoutError:
            raise TransientError(f"still listing {self._source.resource.plural}") from None
        if isinstance(self._error, ApiError) and self._error.code == 403:
            raise TerminalError("Forbidden", str(self._error))
        if not self._listed:
            raise TransientError(f"cannot list {self._source.resource.plural}: {self._error}")

    def _expire(self, deleted: Json) -> None:
        if self._known(uid := deleted["metadata"]["uid"]) is deleted:
            self._forget(uid)

    def _forget(self, uid: str) -> str | None:
        """Returns the group that it was in."""
        if uid not in self._homes:
            return self._unreadable.discard(uid)
        group = self._homes.pop(uid)
        del self._groups[group][uid]
        if not self._groups[group]:
            del self._groups[group]
        return group

    def _remove(self, uid: str) -> None:
        if (group := self._forget(uid)) is not None:
            self._announce(group)

    def _drop_topic(self, group: str) -> None:
        del self._topics[group]
        if not self._topics:
            self._task.cancel()
            self._on_unused()

    async def _run(self) -> None:
        source, version, back_off = self._source, "", ApiBackoff()
        path, query = source.resource.path(source.namespace), {"labelSelector": source.selector}
        query |= {"fieldSelector": source.fields} if source.fields else {}
        while True:
            try:
                version = version or await self._list(path, query)
                began = time.time()
                async for event in self._kube.watch(path, query, version):
                    version = event["object"]["metadata"]["resourceVersion"]
                    if event["type"] != "BOOKMARK":
                        self.put(event["object"], deleted=event["type"] == "DELETED")
                    self._hear(began)
                self._hear(began)
                back_off.reset()
                continue
            except TransientError as error:
                logger.debug("Watching %s: %s", path, error)
                # Only the server can say that a version is of no more use.
                version = "" if isinstance(error, ApiError) and error.code != 429 else version
                self._error = error
            except Exception as error:
                # A watch that ended here would serve a frozen cache for ever.
                logger.exception("Watching %s failed", path)
                version, self._error = "", TransientError(describe(error))
            self._answered.set()
            await asyncio.sleep(back_off.after(self._error))

    async def _list(self, path: str, query: dict[str, str]) -> str:
        began = time.time()
        missing = {uid: item for members in self._groups.values() for uid, item in members.items()}
        unreadable = set(self._unreadable)
        async for page in self._kube.pages(path, query):
            self._unreadable.kind = page.get("kind", "").removesuffix("List")
            version: str = page["metadata"]["resourceVersion"]
            for item in page["items"]:
                missing.pop(item["metadata"]["uid"], None)
                unreadable.discard(item["metadata"]["uid"])
                self.put(item)
        # No event will ever report what was deleted while nobody was watching.
        for uid, item in missing.items():
            if int(item["metadata"]["resourceVersion"]) <= int(version):
                self._remove(uid)
        for uid in unreadable:
            self._remove(uid)
        self._listed, self._error, self._heard_at = True, None, began
        self._answered.set()
        return version


class Informers:
    """One informer for each kind, namespace and selector."""

    def __init__(
        self, kube: KubeClient, *, cluster_wide: bool, events: EventRecorder | None = None
    ) -> None:
        self._kube, self._cluster_wide, self._events = kube, cluster_wide, events
        self._keeper = Subscriber(lambda: None)
        self._running: dict[WatchSpec, Informer] = {}

    def widest(self, namespace: str) -> str | None:
        """The widest scope that the operator may watch, so that one watch serves the most."""
        return None if self._cluster_wide else namespace

    async def read(self, subscriber: Subscriber, source: WatchSpec, group: str) -> list[Json]:
        return await self._started(source).read(subscriber, group)

    def peek(self, subscriber: Subscriber, source: WatchSpec, group: str) -> list[Json]:
        """Like `read`, but with only what has come so far."""
        return self._started(source).peek(subscriber, group)

    async def look_up(self, source: WatchSpec, group: str) -> list[Json]:
        """For an index that is asked now and then. Its watch stays, to spare a list each time."""
        reader = Subscriber(lambda: None)
        try:
            return await self._kept(source).read(reader, group)
        finally:
            reader.close()

    async def group_of(
        self, source: WatchSpec, uid: str, is_current: Callable[[Json], bool]
    ) -> str:
        return await self._kept(source).group_of(uid, is_current)

    def close(self) -> None:
        self._keeper.close()

    def _kept(self, source: WatchSpec) -> Informer:
        informer = self._started(source)
        informer.subscribe(self._keeper, "")
        return informer

    def is_starting(self, source: WatchSpec, patience: float) -> bool:
        """Its first list is unanswered, and was asked for less than `patience` ago."""
        return source in self._running and self._running[source].is_starting(patience)

    def _started(self, source: WatchSpec) -> Informer:
        if source not in self._running:
            remove = partial(self._remove, source)
            self._running[source] = Informer(self._kube, source, remove, self._events)
        return self._running[source]

    async def views(self, subscriber: Subscriber, source: WatchSpec, group: str) -> list[Any]:
        """For a source that trims `with_view`. Deleted objects are left out."""
        items = await self.read(subscriber, source, group)
        return [item[VIEW] for item in items if DELETED not in item and item[VIEW]]

    def stale_reason(self, source: WatchSpec) -> str | None:
        """Why what is read from a source may be out of date."""
        informer = self._running.get(source)
        return informer.stale_reason() if informer else f"{source.resource.plural} are not watched"

    def written(self, resource: Resource, item: Json) -> None:
        """Takes in the answer to a write, so that the next look does not repeat the write."""
        for source, informer in self._running.items():
            if source.resource == resource:
                informer.refresh(item)

    def _remove(self, source: WatchSpec) -> None:
        del self._running[source]


class CallbackInformer(Informer):
    """For a source that trims `with_view`."""

    def __init__(
        self,
        kube: KubeClient,
        source: WatchSpec,
        on_change: Callable[[str], None],
        events: EventRecorder,
    ) -> None:
        super().__init__(kube, source, lambda: None, events)
        self._on_change = on_change
        self._shown: dict[str, object] = {}

    async def view(self, group: str) -> Any:
        """None if the group has no object."""
        if not self._listed:
            await self._wait_for_list()
        return self._shown.get(group)

    def _announce(self, group: str) -> None:
        items = self._groups.get(group, {}).values()
        view = next((item[VIEW] for item in items if DELETED not in item and item[VIEW]), None)
        if view != self._shown.pop(group, None):
            self._on_change(group)
        if view is not None:
            self._shown[group] = view

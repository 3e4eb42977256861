"""Informers: watch-fed caches of Kubernetes objects, such as pods, Jobs and nodes.

A controller describes what it needs with a `WatchSpec`, and reads it through `Informers`. Each
cache is indexed by one key, its objects' "group". A reader is subscribed to the groups that it
read, and is woken when they change. A watch stops when its last subscriber leaves.

An object that cannot be read is left out, counted and reported by an Event, so that it cannot
spoil the cache for the others. A cache that may be out of date says why in `stale_reason`.
"""

import asyncio
import logging
import time
from collections.abc import Callable, Set
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from kubepace.api.base import Json
from kubepace.api.resource import Reason
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.metrics import UNREADABLE
from kubepace.common.subscriptions import Subscriber, Topic
from kubepace.kube.client import WATCH_SECONDS, ApiError, KubeClient, Resource, is_older
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import MISREAD, VIEW, pick
from kubepace.kube.reflector import Reflector

logger = logging.getLogger(__name__)

SYNC_SECONDS = 10.0
CATCH_UP_SECONDS = 2.0
# An object's last state often comes only with its deletion, so that is kept for a while.
KEEP_DELETED_SECONDS = 60.0
LONGEST_SILENCE = WATCH_SECONDS + 5.0
DELETED = "deleted"
"""The key that marks a cached object as just deleted."""
UNREADABLE_REASON = "Unreadable"


@dataclass(frozen=True, slots=True)
class WatchSpec:
    """What an informer watches, and how it stores the objects. Equal specs share one informer."""

    resource: Resource
    namespace: str | None
    selector: str
    trim: Callable[[Json], Json]
    """Reduces an object to the fields in use, before it is cached."""
    group: Callable[[Json], str]
    """Gives the key by which a trimmed object is looked up."""
    fields: str = ""
    """A field selector."""
    wakes: bool = True
    """Whether a change wakes the readers. It is off for kinds that change too often."""
    carry: Callable[[Json, Json], None] | None = None
    """Gets each cached version with the next, to copy facts that the newer one no longer has."""
    needs_all: bool = False
    """Whether reading a group fails if one of its objects is unreadable, and so is left out."""


class Informer:
    """The cache of one `WatchSpec`. It starts to watch as soon as it is made."""

    def __init__(
        self,
        kube: KubeClient,
        spec: WatchSpec,
        on_unused: Callable[[], object],
        events: EventRecorder | None = None,
    ) -> None:
        self._spec, self._on_unused, self._events = spec, on_unused, events
        self._groups: dict[str, dict[str, Json]] = {}
        self._group_by_uid: dict[str, str] = {}
        self._unreadable: dict[str, tuple[str, str]] = {}
        """The group and the description of each object that was left out, by its UID."""
        self._topics: dict[str, Topic] = {}
        self._changed, self._answered = asyncio.Event(), asyncio.Event()
        self._started_at = time.time()
        query = {"labelSelector": spec.selector}
        query |= {"fieldSelector": spec.fields} if spec.fields else {}
        self._reflector = Reflector(kube, spec.resource.path(spec.namespace), query, self)
        # A watch that ended on an exception would serve a frozen cache for ever.
        watching = self._reflector.run(lambda _: self._answered.set(), catch_all=True)
        self._task = asyncio.create_task(watching)

    def close(self) -> None:
        self._task.cancel()

    async def read(self, subscriber: Subscriber, group: str) -> list[Json]:
        """Return a group, once listed. Objects that were just deleted have the key `DELETED`."""
        self.subscribe(subscriber, group)
        await self._wait_for_list()
        if self._spec.needs_all:
            for its_group, message in self._unreadable.values():
                if its_group == group:
                    raise TerminalError(UNREADABLE_REASON, message)
        return list(self._groups.get(group, {}).values())

    def peek(self, subscriber: Subscriber, group: str) -> list[Json]:
        self.subscribe(subscriber, group)
        return list(self._groups.get(group, {}).values())

    def subscribe(self, subscriber: Subscriber, group: str) -> None:
        if group not in self._topics:
            self._topics[group] = Topic(lambda: self._drop_topic(group))
        subscriber.read(self._topics[group])

    async def group_of(self, uid: str, is_current: Callable[[Json], bool]) -> str:
        """Return the group of an object that is known to exist, once the cache has caught up."""
        await self._wait_for_list()
        with suppress(TimeoutError):
            async with asyncio.timeout(CATCH_UP_SECONDS):
                while not ((item := self._cached(uid)) and is_current(item)):
                    self._changed.clear()
                    await self._changed.wait()
                return self._group_by_uid[uid]
        raise TransientError(f"the watch of {self._spec.resource.plural} is behind")

    def is_starting(self, patience: float) -> bool:
        return not self._answered.is_set() and abs(time.time() - self._started_at) < patience

    def stale_reason(self) -> str | None:
        plural, reflector = self._spec.resource.plural, self._reflector
        if reflector.error:
            return f"cannot watch {plural}: {reflector.error}"
        if reflector.synced_at is None:
            return f"still listing {plural}"
        # This uses the wall clock, which also runs while the machine is suspended.
        if abs(time.time() - reflector.synced_at) > LONGEST_SILENCE:
            return f"the watch of {plural} has been silent for too long"
        return None

    def put(self, full: Json, *, deleted: bool = False) -> None:
        uid = full["metadata"]["uid"]
        known = self._cached(uid)
        # Only a later version brings back a deleted object, which had merely left the selector.
        if known and (not is_older(known, full) if DELETED in known else is_older(full, known)):
            return
        try:
            item = self._spec.trim(full)
            group = self._spec.group(item)
            if known and self._spec.carry:
                self._spec.carry(known, item)
        except Exception as error:
            # Whatever is wrong with one object, the watch must go on for the others.
            if deleted:
                self._remove(uid)
            else:
                self._leave_out(full, error)
            return
        if MISREAD in full:
            item[MISREAD] = True
            if not (deleted or (known and MISREAD in known)):
                self._report(full, full[MISREAD])
        if self._group_by_uid.get(uid) != group:
            self._remove(uid)
        self._groups.setdefault(group, {})[uid] = item
        self._group_by_uid[uid] = group
        if deleted:
            item[DELETED] = True
            asyncio.get_running_loop().call_later(KEEP_DELETED_SECONDS, self._expire, item)
        self._changed.set()
        # After a failure, readers must hear that the cache is current again.
        if self._reflector.error or not (known and _differs_only_in_version(known, item)):
            self._notify(group)

    def retain(self, uids: Set[str], version: str) -> None:
        for uid in (self._group_by_uid.keys() | self._unreadable.keys()) - uids:
            item = self._cached(uid)
            # The answer to one of our writes may be newer than the list.
            if not item or int(item["metadata"]["resourceVersion"]) <= int(version):
                self._remove(uid)
        self._answered.set()

    def refresh(self, full: Json) -> None:
        known = self._cached(full["metadata"]["uid"])
        if known and DELETED not in known:
            self.put(full)

    async def _wait_for_list(self) -> None:
        if self._reflector.synced_at is not None:
            return
        plural = self._spec.resource.plural
        try:
            async with asyncio.timeout(SYNC_SECONDS):
                await self._answered.wait()
        except TimeoutError:
            raise TransientError(f"still listing {plural}") from None
        error = self._reflector.error
        if isinstance(error, ApiError) and error.code == 403:
            raise TerminalError("Forbidden", str(error))
        if self._reflector.synced_at is None:
            raise TransientError(f"cannot list {plural}: {error}")

    def _cached(self, uid: str) -> Json | None:
        return self._groups[self._group_by_uid[uid]][uid] if uid in self._group_by_uid else None

    def _notify(self, group: str) -> None:
        if self._spec.wakes and (topic := self._topics.get(group)):
            topic.publish()

    def _leave_out(self, full: Json, error: Exception) -> None:
        uid = full["metadata"]["uid"]
        if uid not in self._unreadable:
            self._remove(uid)
            self._report(full, error)
        try:
            group = self._spec.group(full)
        except (LookupError, TypeError):
            group = ""
        self._unreadable[uid] = group, self._describe(full, error)
        self._notify(group)

    def _describe(self, full: Json, error: Exception) -> str:
        name = full["metadata"]["name"]
        return f"{self._reflector.kind} {name} cannot be read: {cause_of(error)}"

    def _report(self, full: Json, error: Exception) -> None:
        resource, message = self._spec.resource, self._describe(full, error)
        UNREADABLE.labels(resource.plural).inc()
        if self._events is None:
            logger.warning("%s", message)
            return
        subject = {"apiVersion": resource.api_version, "kind": self._reflector.kind}
        subject |= {"namespace": ""} | pick(full["metadata"], "namespace", "name", "uid")
        why = Reason(UNREADABLE_REASON, message)
        self._events.post_once(subject, why, UNREADABLE_REASON, warning=True)

    def _expire(self, deleted: Json) -> None:
        if self._cached(uid := deleted["metadata"]["uid"]) is deleted:
            self._forget(uid)

    def _forget(self, uid: str) -> str | None:
        """Drop an object without waking anybody, and return the group that it was in."""
        if uid not in self._group_by_uid:
            return self._unreadable.pop(uid)[0] if uid in self._unreadable else None
        group = self._group_by_uid.pop(uid)
        del self._groups[group][uid]
        if not self._groups[group]:
            del self._groups[group]
        return group

    def _remove(self, uid: str) -> None:
        if (group := self._forget(uid)) is not None:
            self._notify(group)

    def _drop_topic(self, group: str) -> None:
        del self._topics[group]
        if not self._topics:
            self.close()
            self._on_unused()


class CallbackInformer(Informer):
    """An informer that runs until it is closed, and calls back with each group that has changed.

    Its spec must trim with `with_view`, and a group holds one object.
    """

    def __init__(
        self,
        kube: KubeClient,
        spec: WatchSpec,
        on_change: Callable[[str], None],
        events: EventRecorder,
    ) -> None:
        super().__init__(kube, spec, lambda: None, events)
        self._on_change = on_change
        self._views: dict[str, object] = {}

    async def view(self, group: str) -> Any:
        """Return the view of the group's object, or None if it has none."""
        await self._wait_for_list()
        return self._views.get(group)

    def _notify(self, group: str) -> None:
        items = self._groups.get(group, {}).values()
        view = next((item[VIEW] for item in items if DELETED not in item and item[VIEW]), None)
        if view != self._views.pop(group, None):
            self._on_change(group)
        if view is not None:
            self._views[group] = view


class Informers:
    """The shared informers of a process. Each starts when its `WatchSpec` is first read."""

    def __init__(
        self, kube: KubeClient, *, cluster_wide: bool, events: EventRecorder | None = None
    ) -> None:
        self._kube, self._cluster_wide, self._events = kube, cluster_wide, events
        self._keep_alive = Subscriber(lambda: None)
        self._running: dict[WatchSpec, Informer] = {}

    def close(self) -> None:
        self._keep_alive.close()

    def widest(self, namespace: str) -> str | None:
        """Return the widest scope that the operator may watch, so that one watch serves most."""
        return None if self._cluster_wide else namespace

    async def read(self, subscriber: Subscriber, spec: WatchSpec, group: str) -> list[Json]:
        return await self._started(spec).read(subscriber, group)

    async def views(self, subscriber: Subscriber, spec: WatchSpec, group: str) -> list[Any]:
        """Return the views of a group's live objects, for a spec that trims with `with_view`."""
        items = await self.read(subscriber, spec, group)
        return [item[VIEW] for item in items if DELETED not in item and item[VIEW]]

    def peek(self, subscriber: Subscriber, spec: WatchSpec, group: str) -> list[Json]:
        """Return what has arrived of a group so far, without waiting for the first list."""
        return self._started(spec).peek(subscriber, group)

    async def look_up(self, spec: WatchSpec, group: str) -> list[Json]:
        """Read a group without subscribing. The watch keeps running, to spare a list next time."""
        with closing(Subscriber(lambda: None)) as reader:
            return await self._kept_alive(spec).read(reader, group)

    def keep_running(self, spec: WatchSpec) -> None:
        """Start a watch that will be looked up later, and do not wait for its list."""
        self._kept_alive(spec)

    async def group_of(self, spec: WatchSpec, uid: str, is_current: Callable[[Json], bool]) -> str:
        return await self._kept_alive(spec).group_of(uid, is_current)

    def is_starting(self, spec: WatchSpec, patience: float) -> bool:
        """Tell whether the first list is unanswered, and was asked for under `patience` ago."""
        return spec in self._running and self._running[spec].is_starting(patience)

    def stale_reason(self, spec: WatchSpec) -> str | None:
        """Say why the cache may be out of date, or return None if it is current."""
        informer = self._running.get(spec)
        return informer.stale_reason() if informer else f"{spec.resource.plural} are not watched"

    def written(self, resource: Resource, item: Json) -> None:
        """Cache the answer to a write, so that the next reconcile does not repeat the write."""
        for spec, informer in self._running.items():
            if spec.resource == resource:
                informer.refresh(item)

    def _started(self, spec: WatchSpec) -> Informer:
        if spec not in self._running:
            remove = partial(self._running.pop, spec)
            self._running[spec] = Informer(self._kube, spec, remove, self._events)
        return self._running[spec]

    def _kept_alive(self, spec: WatchSpec) -> Informer:
        informer = self._started(spec)
        informer.subscribe(self._keep_alive, "")
        return informer


def _differs_only_in_version(known: Json, item: Json) -> bool:
    """Tell whether a change is the echo of our own write, or is in fields that are not kept."""
    metadata = known["metadata"] | pick(item["metadata"], "resourceVersion")
    return known | {"metadata": metadata} == item


def cause_of(error: Exception) -> str:
    """Describe an error in one short line, since its text may quote a whole object."""
    return " ".join(f"{type(error).__name__}: {str(error)[:200]}".split())

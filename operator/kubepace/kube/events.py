"""Posts Kubernetes Events in the background, so that no reconcile waits for one.

Each Event is also logged. Namespaces take turns, and when 10,000 Events wait, the namespace with
the most loses its newest. So a flood of Events delays and loses only its own namespace's.
"""

import asyncio
import hashlib
import logging
import time
from collections import deque

from kubepace.api.base import API_VERSION, Json
from kubepace.api.names import FIELD_MANAGER
from kubepace.api.resource import MAX_MESSAGE, Metadata, Reason
from kubepace.api.units import format_time
from kubepace.common.errors import TransientError
from kubepace.kube.client import EVENTS, KubeClient

logger = logging.getLogger(__name__)

MAX_WAITING = 10_000
# A job has about six Events, and in a burst one call at a time would fall ever further behind.
AT_ONCE = 8


class EventRecorder:
    """The queue of Events that wait to be posted. `run` posts them."""

    def __init__(self, kube: KubeClient) -> None:
        self._kube = kube
        self._waiting: dict[str, deque[Json]] = {}
        """The Events of each namespace. The first namespace has the next turn."""
        self._count: asyncio.Queue[None] = asyncio.Queue(MAX_WAITING)
        """Holds one entry for each Event that waits."""

    def post(self, kind: str, about: Metadata, why: Reason, *, warning: bool) -> None:
        """Queue an Event about one of our own resources."""
        subject = {"apiVersion": API_VERSION, "kind": kind}
        subject |= about.model_dump(include={"name", "namespace", "uid"})
        self._post(subject, why, {"generateName": f"{about.name}-"}, warning)

    def post_once(self, subject: Json, why: Reason, occasion: str, *, warning: bool) -> None:
        """Queue an Event named after its occasion, so that the API server refuses a repeat."""
        digest = hashlib.sha256(f"{subject['uid']} {occasion}".encode()).hexdigest()[:16]
        name = f"{subject['name'][:200].rstrip('.-')}.{digest}"
        self._post(subject, Reason(why.reason, why.message[:MAX_MESSAGE]), {"name": name}, warning)

    def _post(self, subject: Json, why: Reason, naming: Json, warning: bool) -> None:
        kind, name = subject["kind"], f"{subject['namespace']}/{subject['name']}".removeprefix("/")
        level = logging.WARNING if warning else logging.INFO
        fields = {"kind": kind, "object": name, "reason": why.reason}
        logger.log(level, "%s %s: %s: %s", kind, name, why.reason, why.message, extra=fields)
        now = format_time(time.time())
        # Kubernetes keeps the Events of cluster-scoped objects in `default`.
        namespace = subject["namespace"] or "default"
        self._waiting.setdefault(namespace, deque()).append(
            {
                "metadata": naming | {"namespace": namespace},
                "involvedObject": subject,
                "type": "Warning" if warning else "Normal",
                "reason": why.reason,
                "message": why.message,
                "source": {"component": FIELD_MANAGER},
                "firstTimestamp": now,
                "lastTimestamp": now,
                "count": 1,
            }
        )
        if not self._count.full():
            self._count.put_nowait(None)
            return
        longest = max(self._waiting, key=lambda each: len(self._waiting[each]))
        self._waiting[longest].pop()
        if not self._waiting[longest]:
            del self._waiting[longest]

    def _next(self) -> Json:
        namespace = next(iter(self._waiting))
        events = self._waiting.pop(namespace)
        if len(events) > 1:
            self._waiting[namespace] = events
        return events.popleft()

    async def run(self) -> None:
        await asyncio.gather(*(self._post_waiting() for _ in range(AT_ONCE)))

    async def _post_waiting(self) -> None:
        while True:
            await self._count.get()
            event = self._next()
            try:
                await self._kube.create(EVENTS.path(event["metadata"]["namespace"]), event)
            except TransientError as error:
                logger.debug("An Event was not posted: %s", error)
            self._count.task_done()

    async def flush(self) -> None:
        await self._count.join()

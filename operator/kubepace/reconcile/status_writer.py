"""MERGED: Writes a status when it is worth writing, and announces what it changed.

The one budget for status writes that only refresh figures, shared by every kind.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial

import msgspec

from kubepace.api.alarms import alarms
from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.names import FINALIZER
from kubepace.api.resource import NOT_WRITTEN, Metadata, Reason, Status, condition_of
from kubepace.common.metrics import REFUSED_STATUSES
from kubepace.kube.client import JSON_PATCH, ApiError, KubeClient, Resource
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import pick
from kubepace.reconcile.cached_object import CachedObject, GoneError

# A slow API server must not let such writes take the workers that decisions need.
AT_ONCE = 4
BURST_SECONDS = 2.0


class StatusRateLimiter:
    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._interval, self._clock = 1 / per_second, clock
        self._next = float("-inf")
        self._under_way = asyncio.Semaphore(AT_ONCE)

    async def spend(self, write: Callable[[], Awaitable[None]]) -> None:
        """Never waits for its turn: beyond the budget, the write is dropped."""
        now = self._clock()
        if self._next > now or self._under_way.locked():
            return
        self._next = max(self._next, now - BURST_SECONDS) + self._interval
        async with self._under_way:
            await write()


REFRESH_SECONDS = 10.0
# etcd takes 1.5 MiB by default, and that includes the spec.
MAX_STATUS_BYTES = 1024 * 1024
# An Event expires after an hour.
REMIND_SECONDS = 1800


def _is_for_good(error: ApiError) -> bool:
    """The API server passes on the refusals of etcd as errors of its own."""
    is_too_large = "too large" in str(error) or "larger than max" in str(error)
    return error.is_refusal or (error.code == 500 and is_too_large)


class StatusWriter:
    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        refreshes: StatusRateLimiter,
        selector: str,
        kind: Kind,
        significant_fields: Callable[[Json], object],
        on_written: Callable[[Json, Json], None] = lambda old, new: None,
    ) -> None:
        """A change in the `essence` of a status is written at once; any other can wait."""
        self._kube, self._events, self._kind, self._essence = kube, events, kind, significant_fields
        self._resource, self._selector = Resource(API_VERSION, kind.plural), selector
        self._on_written, self._refreshes = on_written, refreshes

    async def report(self, stored: CachedObject, status: Status, now: float) -> None:
        old = stored.body["status"]
        # A decision may build its status afresh, and the missing mark is no change.
        new = status.to_json() | pick(old, "servedBy")
        stored.pending_status = None if new == old else new
        if stored.pending_status is None:
            return
        if self._differs(old, new):
            await self.write(stored, new)
        elif now - stored.written_at >= REFRESH_SECONDS:
            await self._refreshes.spend(partial(self.write, stored, new))

    async def write(self, stored: CachedObject, new: Json) -> None:
        """Succeeds only if the resource is still exactly as it was last seen."""
        stored.pending_status = new
        try:
            await self._store(stored, new)
        except ApiError as error:
            if _is_for_good(error):
                await self._report_unwritten(stored, error)
            raise

    async def stall(self, stored: CachedObject, why: Reason) -> None:
        """Leaves every other field of the status as it is, understood or not."""
        current = stored.current()
        status = Status.model_validate(current["status"])
        status.observed_generation = current["metadata"]["generation"]
        status.set_stalled(why, time.time())
        if (stalled := current["status"] | status.to_json()) != stored.body["status"]:
            await self.write(stored, stalled)

    async def set_finalizer(self, stored: CachedObject, *, wanted: bool) -> None:
        present = stored.body["metadata"].get("finalizers", [])
        if (FINALIZER in present) != wanted:
            finalizers = [each for each in present if each != FINALIZER] + [FINALIZER] * wanted
            stored.update(await self._replace(stored, "/metadata/finalizers", finalizers))

    async def _store(self, stored: CachedObject, new: Json) -> None:
        meta, old = stored.body["metadata"], stored.body["status"]
        marked = new | {"servedBy": stored.served_by} if stored.served_by else new
        if (size := len(msgspec.json.encode(marked))) > MAX_STATUS_BYTES:
            raise ApiError(413, f"it has {size} bytes, and may have {MAX_STATUS_BYTES}")
        stored.written(await self._replace(stored, "/status", marked, subresource="/status"))
        self._on_written(old, new)
        self._announce(Metadata.model_validate(meta), old, new)

    async def _report_unwritten(self, stored: CachedObject, error: ApiError) -> None:
        """Stalls the status that is stored, and keeps the newer one in memory."""
        REFUSED_STATUSES.labels(self._kind.name).inc()
        meta, old, pending_status = (
            stored.body["metadata"],
            stored.body["status"],
            stored.pending_status,
        )
        why = Reason(NOT_WRITTEN, f"The status is out of date, since it was refused: {error}")
        if condition_of(old, "Stalled").get("reason") == NOT_WRITTEN:
            return
        status = Status.model_validate(old)
        status.set_stalled(why, time.time())
        try:
            await self._store(stored, old | status.to_json())
        except ApiError as again:
            if not _is_for_good(again):
                raise
            subject = {"apiVersion": API_VERSION, "kind": self._kind.name}
            subject |= {key: meta.get(key, "") for key in ("name", "namespace", "uid")}
            self._events.post_once(subject, why, str(time.time() // REMIND_SECONDS), warning=True)
        else:
            stored.pending_status = pending_status

    async def _replace(
        self, stored: CachedObject, part: str, value: object, subresource: str = ""
    ) -> Json:
        meta = stored.body["metadata"]
        path = self._resource.path(meta.get("namespace"), meta["name"])
        patch: list[Json] = [
            {
                "op": "replace",
                "path": "/metadata/resourceVersion",
                "value": meta["resourceVersion"],
            },
            {"op": "add", "path": part, "value": value},
        ]
        try:
            return await self._kube.patch(path + subresource, patch, JSON_PATCH)
        except ApiError as error:
            if error.code in (404, 409):
                if (fresh := await self._read_again(stored)) is None:
                    raise GoneError from error
                stored.update(fresh)
            raise

    async def _read_again(self, stored: CachedObject) -> Json | None:
        """By a list, since a GET would also find a resource that is now another instance's."""
        meta = stored.body["metadata"]
        query = {"fieldSelector": f"metadata.name={meta['name']}", "labelSelector": self._selector}
        try:
            found = await self._kube.get(self._resource.path(meta.get("namespace")), query)
        except ApiError as error:
            if error.code == 404:  # The kind itself has been removed.
                return None
            raise
        return next(
            (each for each in found["items"] if each["metadata"]["uid"] == stored.uid), None
        )

    def _differs(self, old: Json, new: Json) -> bool:
        def common(status: Json) -> object:
            conditions = [
                (c["type"], c["status"], c["reason"]) for c in status.get("conditions", ())
            ]
            return status.get("observedGeneration"), status.get("decisions"), conditions

        return common(old) != common(new) or self._essence(old) != self._essence(new)

    def _announce(self, about: Metadata, old: Json, new: Json) -> None:
        before = {(c["type"], c["status"], c["reason"]) for c in old.get("conditions", ())}
        warnings = {
            Reason(c["reason"], c["message"]): None
            for c in alarms(new)
            if (c["type"], c["status"], c["reason"]) not in before
        }
        for decision in new.get("decisions", ()):
            why = Reason(decision["reason"], decision["message"])
            if decision not in old.get("decisions", ()) and why not in warnings:
                self._events.post(self._kind.name, about, why, warning=False)
        for alarm in warnings:
            self._events.post(self._kind.name, about, alarm, warning=True)

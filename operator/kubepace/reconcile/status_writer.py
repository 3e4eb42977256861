"""The status writer, which stores statuses and finalizers, and posts what changed as Events.

A change of a condition, a decision or a kind's significant fields is written at once. Figures that
merely move on are written at most every 10 seconds for each resource, and all such writes share one
rate limit. Until then they wait in memory. Losing them costs only a few samples, since CPU counters
are cumulative.

Every write names the resource version that it was decided from, so it fails if the resource has
changed.
"""

import asyncio
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from functools import partial

import msgspec

from kubepace.api.alarms import alarms
from kubepace.api.base import API_VERSION, Json, Kind
from kubepace.api.names import FINALIZER
from kubepace.api.resource import NOT_WRITTEN, Metadata, Mode, Reason, Status, condition_of
from kubepace.common.metrics import REFUSED_STATUSES
from kubepace.kube.client import JSON_PATCH, ApiError, KubeClient, Resource
from kubepace.kube.events import EventRecorder
from kubepace.kube.objects import pick
from kubepace.reconcile.cached_object import CachedObject, GoneError
from kubepace.reconcile.operator_mode import with_mode_reported

# When the API server is slow, writes that only refresh figures must not take all the workers.
AT_ONCE = 4
BURST_SECONDS = 2.0
REFRESH_SECONDS = 10.0
# etcd takes 1.5 MiB by default, and that includes the spec.
MAX_STATUS_BYTES = 1024 * 1024
# An Event expires after an hour, so a lasting fault is posted again before then.
REMIND_SECONDS = 1800


class StatusRateLimiter:
    """The rate limit on status writes that only refresh figures, shared by every kind."""

    def __init__(self, per_second: float, clock: Callable[[], float] = time.monotonic) -> None:
        self._interval, self._clock = 1 / per_second, clock
        self._next = float("-inf")
        self._in_flight = asyncio.Semaphore(AT_ONCE)

    async def spend(self, write: Callable[[], Awaitable[None]]) -> None:
        """Makes the write if the limit allows it now, and otherwise drops it."""
        now = self._clock()
        if self._next > now or self._in_flight.locked():
            return
        self._next = max(self._next, now - BURST_SECONDS) + self._interval
        async with self._in_flight:
            await write()


@dataclass(frozen=True, slots=True)
class ControllerContext:
    """What the controllers of one operator share to write statuses and post Events."""

    kube: KubeClient
    events: EventRecorder
    rate_limiter: StatusRateLimiter
    selector: str = ""
    """The label selector of the resources that this instance serves."""
    mode: Mode = Mode.ENFORCE
    """The operator's setting, which can put every resource in Recommend mode."""


def _is_permanent(error: ApiError) -> bool:
    """Says whether the same write would fail again. etcd's refusals arrive as server errors."""
    is_too_large = "too large" in str(error) or "larger than max" in str(error)
    return error.is_refusal or (error.code == 500 and is_too_large)


class StatusWriter:
    """The writer of the statuses and finalizers of one kind."""

    def __init__(
        self,
        context: ControllerContext,
        kind: Kind,
        significant_fields: Callable[[Json], object] = dict,
        on_written: Callable[[Json, Json], None] = lambda old, new: None,
    ) -> None:
        self._kube, self._events = context.kube, context.events
        self._rate_limiter, self._selector = context.rate_limiter, context.selector
        self._mode = context.mode
        self._kind, self._resource = kind, Resource(API_VERSION, kind.plural)
        self._significant_fields, self._on_written = significant_fields, on_written

    async def write_if_due(self, cached: CachedObject, status: Status, now: float) -> None:
        """Writes a status that has changed significantly, and keeps any other pending."""
        old = cached.body["status"]
        # A decision may build its status afresh, without `servedBy`, and that is no change.
        new = status.to_json() | pick(old, "servedBy")
        # Most of a pending status is unchanged, and need not be in memory twice.
        new |= {field: value for field, value in old.items() if new.get(field) == value}
        cached.pending_status = None if new == old else new
        if cached.pending_status is None:
            return
        if self._written_at_once(old) != self._written_at_once(new):
            await self.write(cached, new)
        elif now - cached.written_at >= REFRESH_SECONDS:
            await self._rate_limiter.spend(partial(self.write, cached, new))

    async def write(self, cached: CachedObject, new: Json) -> None:
        cached.pending_status = new
        try:
            await self._store(cached, new)
        except ApiError as error:
            if _is_permanent(error):
                await self._report_unwritten(cached, error)
            raise

    async def stall(self, cached: CachedObject, why: Reason) -> None:
        """Sets the `Stalled` condition, and keeps every other field, understood or not."""
        current = cached.current()
        status = Status.model_validate(current["status"])
        status.observed_generation = current["metadata"]["generation"]
        status.set_stalled(why, time.time())
        status = with_mode_reported(status, cached.body["status"], self._mode, time.time())
        if (stalled := current["status"] | status.to_json()) != cached.body["status"]:
            await self.write(cached, stalled)

    async def set_finalizer(self, cached: CachedObject, *, wanted: bool) -> None:
        present = cached.body["metadata"].get("finalizers", [])
        if (FINALIZER in present) != wanted:
            finalizers = [each for each in present if each != FINALIZER] + [FINALIZER] * wanted
            cached.update(await self._replace(cached, "/metadata/finalizers", finalizers))

    async def _store(self, cached: CachedObject, new: Json) -> None:
        meta, old = cached.body["metadata"], cached.body["status"]
        with_owner = new | {"servedBy": cached.served_by} if cached.served_by else new
        if (size := len(msgspec.json.encode(with_owner))) > MAX_STATUS_BYTES:
            raise ApiError(413, f"it has {size} bytes, and may have {MAX_STATUS_BYTES}")
        cached.record_write(await self._replace(cached, "/status", with_owner))
        self._on_written(old, new)
        self._post_events(Metadata.model_validate(meta), old, new)

    async def _report_unwritten(self, cached: CachedObject, error: ApiError) -> None:
        """Stalls the status that is stored, and keeps the newer one in memory."""
        REFUSED_STATUSES.labels(self._kind.name).inc()
        meta, old, pending = cached.body["metadata"], cached.body["status"], cached.pending_status
        why = Reason(NOT_WRITTEN, f"The status is out of date, since it was refused: {error}")
        if condition_of(old, "Stalled").get("reason") == NOT_WRITTEN:
            return
        status = Status.model_validate(old)
        status.set_stalled(why, time.time())
        try:
            await self._store(cached, old | status.to_json())
        except ApiError as again:
            if not _is_permanent(again):
                raise
            subject = {"apiVersion": API_VERSION, "kind": self._kind.name}
            subject |= {key: meta.get(key, "") for key in ("name", "namespace", "uid")}
            self._events.post_once(subject, why, str(time.time() // REMIND_SECONDS), warning=True)
        else:
            cached.pending_status = pending

    async def _replace(self, cached: CachedObject, part: str, value: object) -> Json:
        meta, subresource = cached.body["metadata"], part if part == "/status" else ""
        path = self._resource.path(meta.get("namespace"), meta["name"])
        version = meta["resourceVersion"]
        patch: list[Json] = [
            {"op": "replace", "path": "/metadata/resourceVersion", "value": version},
            {"op": "add", "path": part, "value": value},
        ]
        try:
            return await self._kube.patch(path + subresource, patch, JSON_PATCH)
        except ApiError as error:
            if error.code in (404, 409):
                if (fresh := await self._read_again(cached)) is None:
                    raise GoneError from error
                cached.update(fresh)
            raise

    async def _read_again(self, cached: CachedObject) -> Json | None:
        """Lists the resource, since a GET would also find one that is now another instance's."""
        meta = cached.body["metadata"]
        query = {"fieldSelector": f"metadata.name={meta['name']}", "labelSelector": self._selector}
        try:
            found = await self._kube.get(self._resource.path(meta.get("namespace")), query)
        except ApiError as error:
            if error.code == 404:  # The kind itself has been removed.
                return None
            raise
        return next((i for i in found["items"] if i["metadata"]["uid"] == cached.uid), None)

    def _written_at_once(self, status: Json) -> object:
        common = status.get("observedGeneration"), status.get("decisions"), _conditions(status)
        return common, self._significant_fields(status)

    def _post_events(self, about: Metadata, old: Json, new: Json) -> None:
        before = _conditions(old)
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


def _conditions(status: Json) -> list[tuple[str, str, str]]:
    return [(c["type"], c["status"], c["reason"]) for c in status.get("conditions", ())]

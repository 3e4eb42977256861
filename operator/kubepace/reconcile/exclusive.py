"""The guard that lets only one instance of the operator act on a resource that several can see."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from functools import partial

from prometheus_client.metrics_core import Metric
from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.resource import ServedBy
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Reconciler
from kubepace.reconcile.instances import has_stopped
from kubepace.reconcile.ownership import Ownership, Scope, decide_ownership, served_by_of
from kubepace.reconcile.status_writer import ControllerContext

logger = logging.getLogger(__name__)

# In an upgrade that changes the scope, the old instance answers and then exits.
RECHECK_SECONDS = 5.0


class ExclusiveController:
    """A controller that reconciles only the resources that `status.servedBy` leaves to it."""

    def __init__(self, inner: Reconciler, own: Scope, context: ControllerContext) -> None:
        self.kind, self.status_writer = inner.kind, inner.status_writer
        self._inner, self._own = inner, own
        self._kube, self._rate_limiter = context.kube, context.rate_limiter
        self._logged_leases: set[str] = set()
        self._held_at: dict[str, float] = {}
        """When each Lease was last found held, so that one read serves all its resources."""

    def collect_metrics(self, statuses: Iterable[Json]) -> Iterator[Metric]:
        return self._inner.collect_metrics(filter(self._is_ours, statuses))

    async def reconcile(self, cached: CachedObject) -> float | None:
        found = _served_by(cached.body["status"])
        ownership = decide_ownership(self._own, found, time.time())
        if found and not ownership.serves:
            cached.pending_status = None
            cached.subscriber.close()
            if not await self._has_stopped(found.lease):
                self._log_once(found)
                if ownership.write:
                    await self._rate_limiter.spend(partial(self._write, cached, ownership.write))
                return min(ownership.wait or RECHECK_SECONDS, RECHECK_SECONDS)
            ownership = Ownership(serves=True, write=served_by_of(self._own))
        if ownership.write:
            await self._write(cached, ownership.write)
        else:
            asked = found.model_dump(include={"asked_at", "answered"}) if found else {}
            cached.served_by = ServedBy(**served_by_of(self._own).to_json() | asked).to_json()
        return await self._inner.reconcile(cached)

    async def _has_stopped(self, lease: str) -> bool:
        if time.monotonic() - self._held_at.get(lease, -math.inf) < RECHECK_SECONDS:
            return False
        if await has_stopped(self._kube, lease):
            return True
        self._held_at[lease] = time.monotonic()
        return False

    async def _write(self, cached: CachedObject, served_by: ServedBy) -> None:
        cached.served_by = served_by.to_json()
        await self.status_writer.write(cached, cached.body["status"])

    def _is_ours(self, status: Json) -> bool:
        return bool(status.get("servedBy", {}).get("lease", self._own.lease) == self._own.lease)

    def _log_once(self, other: ServedBy) -> None:
        if other.lease not in self._logged_leases:
            self._logged_leases.add(other.lease)
            logger.warning(
                "Some %s are not served here, since the operator with Lease %s serves them",
                self.kind.plural,
                other.lease,
            )


def _served_by(status: Json) -> ServedBy | None:
    try:
        return ServedBy.model_validate(status["servedBy"])
    except (KeyError, ValidationError):
        return None

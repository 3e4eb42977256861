"""Lets one instance of the operator act on a resource, however many have it in their scope."""

import logging
import math
import time
from collections.abc import Iterable, Iterator
from functools import partial

from prometheus_client.metrics_core import Metric
from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.resource import ServedBy
from kubepace.kube.client import KubeClient
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller
from kubepace.reconcile.instances import has_stopped
from kubepace.reconcile.ownership import Scope, Turn, mark_of, turn_for
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter

logger = logging.getLogger(__name__)

# In an upgrade that changes the scope, the old instance answers and then exits.
LOOK_SECONDS = 5.0


class Exclusive:
    """A controller that reconciles only what `status.servedBy` leaves to this instance."""

    def __init__(
        self,
        inner: Controller,
        own: Scope,
        kube: KubeClient,
        reporter: StatusWriter,
        budget: StatusRateLimiter,
    ) -> None:
        self.kind = inner.kind
        self._inner, self._own, self._kube = inner, own, kube
        self._reporter, self._budget = reporter, budget
        self._told_of: set[str] = set()
        self._held_at: dict[str, float] = {}
        """When each Lease was last found held, so that one read serves all its resources."""

    def collect_metrics(self, statuses: Iterable[Json]) -> Iterator[Metric]:
        return self._inner.collect_metrics(filter(self._is_ours, statuses))

    async def reconcile(self, stored: CachedObject) -> float | None:
        found = _served_by(stored.body["status"])
        turn = turn_for(self._own, found, time.time())
        if found and not turn.serves:
            stored.pending_status = None
            stored.subscriber.close()
            if not await self._has_stopped(found.lease):
                self._tell(found)
                if turn.write:
                    await self._budget.spend(partial(self._write, stored, turn.write))
                return min(turn.wait or LOOK_SECONDS, LOOK_SECONDS)
            turn = Turn(serves=True, write=mark_of(self._own))
        if turn.write:
            await self._write(stored, turn.write)
        else:
            asked = found.model_dump(include={"asked_at", "answered"}) if found else {}
            stored.served_by = ServedBy(**mark_of(self._own).to_json() | asked).to_json()
        return await self._inner.reconcile(stored)

    async def _has_stopped(self, lease: str) -> bool:
        if time.monotonic() - self._held_at.get(lease, -math.inf) < LOOK_SECONDS:
            return False
        if await has_stopped(self._kube, lease):
            return True
        self._held_at[lease] = time.monotonic()
        return False

    async def _write(self, stored: CachedObject, mark: ServedBy) -> None:
        stored.served_by = mark.to_json()
        await self._reporter.write(stored, stored.body["status"])

    def _is_ours(self, status: Json) -> bool:
        return bool(status.get("servedBy", {}).get("lease", self._own.lease) == self._own.lease)

    def _tell(self, other: ServedBy) -> None:
        if other.lease not in self._told_of:
            self._told_of.add(other.lease)
            logger.warning(
                "Some %s are left to the instance of Lease %s, for as long as it serves them too",
                self.kind.plural,
                other.lease,
            )


def _served_by(status: Json) -> ServedBy | None:
    try:
        return ServedBy.model_validate(status["servedBy"])
    except (KeyError, ValidationError):
        return None

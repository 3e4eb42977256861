"""The instances of the operator: how each is named, finds the others, and leaves them their work.

An instance is a set of replicas that share one Lease. `ExclusiveController` lets only one instance
act on a resource that several can see, by the rules in `ownership`.

A process is named so that a successor on the same machine can see that it has died, and need not
wait for its Lease to expire.
"""

import hashlib
import logging
import math
import os
import socket
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from pathlib import Path

from prometheus_client.metrics_core import Metric
from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.names import GROUP, INSTANCE_LABEL, SCOPE_ANNOTATION
from kubepace.api.resource import ServedBy
from kubepace.common.errors import TransientError
from kubepace.kube.access import ACCOUNT_PREFIX, Permission, has_permission
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Reconciler
from kubepace.reconcile.ownership import Ownership, Scope, decide_ownership, served_by_of
from kubepace.reconcile.status_writer import ControllerContext

logger = logging.getLogger(__name__)

LEASES = Resource("coordination.k8s.io/v1", "leases")
WHO_AM_I = Resource("authentication.k8s.io/v1", "selfsubjectreviews")
# In an upgrade that changes the scope, the old instance answers and then exits.
RECHECK_SECONDS = 5.0


class ExclusiveController:
    """A controller that reconciles only the resources that `status.servedBy` leaves to it.

    An instance that misses the relabelling of a job drops it at its next status write, or within
    two minutes. Until then it may resize the job beside the new instance, but cannot start or stop
    it.
    """

    def __init__(self, inner: Reconciler, own: Scope, context: ControllerContext) -> None:
        self.kind, self.status_writer = inner.kind, inner.status_writer
        self._inner, self._own = inner, own
        self._kube, self._rate_limiter = context.kube, context.rate_limiter
        self._logged_leases: set[str] = set()
        self._held_at: dict[str, float] = {}
        """When each Lease was last found held, so that one read serves all its resources."""

    def collect_metrics(self, statuses: Iterable[Json]) -> Iterator[Metric]:
        ours = (each for each in statuses if is_served_by(each, self._own.lease))
        return self._inner.collect_metrics(ours)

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
        """Says whether the instance of that Lease has stopped. It is False if that is unknown."""
        if time.monotonic() - self._held_at.get(lease, -math.inf) < RECHECK_SECONDS:
            return False
        with suppress(TransientError):
            namespace, _, name = lease.partition("/")
            found = await self._kube.find(LEASES.path(namespace, name))
            # Without an election, a Lease has neither a duration nor a holder.
            if found is None or ("leaseDurationSeconds" in found["spec"] and _is_vacated(found)):
                return True
        self._held_at[lease] = time.monotonic()
        return False

    async def _write(self, cached: CachedObject, served_by: ServedBy) -> None:
        cached.served_by = served_by.to_json()
        await self.status_writer.write(cached, cached.body["status"])

    def _log_once(self, other: ServedBy) -> None:
        if other.lease not in self._logged_leases:
            self._logged_leases.add(other.lease)
            logger.warning(
                "Some %s are not served here, since the operator with Lease %s serves them",
                self.kind.plural,
                other.lease,
            )


def is_served_by(status: Json, lease: str) -> bool:
    """Says whether a status names the instance with that Lease, or none yet."""
    return bool(status.get("servedBy", {}).get("lease", lease) == lease)


def _served_by(status: Json) -> ServedBy | None:
    try:
        return ServedBy.model_validate(status["servedBy"])
    except (KeyError, ValidationError):
        return None


@cache
def _machine() -> str:
    """Returns a name that two processes share only if they see the same process ids."""
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()
        place = f"{boot}{Path('/proc/self/ns/pid').stat().st_ino}"
    except OSError:
        place = uuid.uuid4().hex
    return f"{socket.gethostname()}_{hashlib.sha256(place.encode()).hexdigest()[:10]}"


def own_identity() -> str:
    return f"{_machine()}_{os.getpid()}"


def is_surely_dead(identity: str) -> bool:
    machine, _, pid = identity.rpartition("_")
    return machine == _machine() and pid.isdigit() and not Path("/proc", pid).exists()


async def own_account(kube: KubeClient) -> str | None:
    """The ServiceAccount of the credentials. An instance that has one counts as installed."""
    try:
        review = await kube.create(WHO_AM_I.path(), {})
    except ApiError as error:
        if error.code in (403, 404):
            return None
        raise
    user: str = review["status"]["userInfo"].get("username", "")
    is_account = user.startswith(ACCOUNT_PREFIX)
    return user.removeprefix(ACCOUNT_PREFIX).replace(":", "/") if is_account else None


def with_scope(metadata: Json, scope: Scope) -> Json:
    """Returns a Lease's metadata, with the scope that other instances need to know."""
    annotation = {SCOPE_ANNOTATION: scope.model_dump_json(exclude_defaults=True)}
    return metadata | {
        "labels": metadata.get("labels", {}) | {INSTANCE_LABEL: "true"},
        "annotations": metadata.get("annotations", {}) | annotation,
    }


def _is_vacated(lease: Json) -> bool:
    """Says whether a Lease has no holder, or one that has surely died."""
    holder = lease.get("spec", {}).get("holderIdentity")
    return not holder or is_surely_dead(holder)


async def held_leases(kube: KubeClient) -> list[tuple[Scope, Json]]:
    """Lists the held Leases of all instances, whose holders may have died on another machine."""
    found = []
    async for page in kube.pages(LEASES.path(), {"labelSelector": INSTANCE_LABEL}):
        for lease in page["items"]:
            meta = lease["metadata"]
            with suppress(KeyError, ValidationError):
                scope = Scope.model_validate_json(meta["annotations"][SCOPE_ANNOTATION])
                if scope.lease == f"{meta['namespace']}/{meta['name']}" and not _is_vacated(lease):
                    found.append((scope, lease))
    return found


async def is_installed_over(kube: KubeClient, other: Scope, own: Scope) -> bool:
    """Says whether an installed operator serves all that `own` would.

    A tenant can write a Lease too, so the account that it names must have an operator's rights.
    """
    home = (other.account or "").partition("/")[0]
    if home != other.lease.partition("/")[0] or not other.covers(own):
        return False
    for namespace in own.namespaces or [""]:
        right = Permission("patch", GROUP, "deadlinejobs/status", namespace)
        if not await has_permission(kube, right, other.account):
            return False
    return True

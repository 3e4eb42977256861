"""The reads and writes of kubepace's own kinds for a pool: PowerNodes, requests and other pools."""

import asyncio
import logging
import random
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from pydantic import ValidationError

from kubepace.api.base import API_VERSION, Json
from kubepace.api.capacityrequest import CAPACITY_REQUEST, CapacityRequest
from kubepace.api.powernode import POWER_NODE, PowerNode, PowerNodeStatus
from kubepace.api.powerpool import POWER_POOL, MachineSpec
from kubepace.api.units import parse_time
from kubepace.common.errors import TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import ApiError, KubeClient, Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import name_of, with_view
from kubepace.powerpool.policy.bmc import power_address
from kubepace.powerpool.policy.decide import MachineResult
from kubepace.powerpool.policy.release import wake_on_lan_senders
from kubepace.powerpool.policy.snapshot import PoolMembership
from kubepace.reconcile.cached_object import CachedObject, GoneError
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter
from kubepace.scheduling.watches import ALL, watch_all

logger = logging.getLogger(__name__)

POOLS = Resource(API_VERSION, POWER_POOL.plural)
POWER_NODES = Resource(API_VERSION, POWER_NODE.plural)
REQUESTS = Resource(API_VERSION, CAPACITY_REQUEST.plural)

_WRITES_AT_ONCE = 16
# A large pool's first reconcile must not hold up the other pools. The rest follow in the next one.
_WRITING_SECONDS = 5.0
_REFRESHES_PER_RECONCILE = 10


@dataclass(frozen=True, slots=True)
class CachedPowerNode:
    """A PowerNode, and the resource version at which it was read."""

    node: PowerNode
    version: str

    @property
    def body(self) -> Json:
        body = self.node.to_json()
        body["metadata"]["resourceVersion"] = self.version
        return body


@dataclass(frozen=True, slots=True)
class PoolResources:
    """Every PowerNode, one pool's requests in the order of their queue, and the other pools."""

    power_nodes: Mapping[str, CachedPowerNode]
    requests: tuple[CapacityRequest, ...]
    other_pools: tuple[PoolMembership, ...]
    stale_reason: str | None


class ResourceStore:
    """The access to PowerNodes, PowerPools and CapacityRequests, but for their statuses."""

    def __init__(self, kube: KubeClient, informers: Informers, selector: str) -> None:
        self._kube, self._informers = kube, informers
        self._requests = WatchSpec(REQUESTS, None, selector, _trim_request, _pool_of)

    async def read(self, subscriber: Subscriber, pool: str) -> PoolResources:
        pools = await self.memberships(subscriber)
        requests = await self._informers.views(subscriber, self._requests, pool)
        nodes = await self._informers.views(subscriber, _POWER_NODE_SOURCE, ALL)
        queue = sorted(requests, key=lambda each: (each[1].metadata.creation_timestamp, each[0]))
        watches = _MEMBERSHIP_SOURCE, self._requests, _POWER_NODE_SOURCE
        return PoolResources(
            power_nodes={each.node.metadata.name: each for each in nodes},
            requests=tuple(request for _, request in queue),
            other_pools=tuple(each for each in pools if each.pool != pool),
            stale_reason=next(filter(None, map(self._informers.stale_reason, watches)), None),
        )

    async def memberships(self, subscriber: Subscriber) -> list[PoolMembership]:
        """Lists every pool, since one that another instance serves has its machines too."""
        return await self._informers.views(subscriber, _MEMBERSHIP_SOURCE, ALL)

    async def create_node(self, name: str) -> Json:
        # It has no owner, since the garbage collector must not take what a release still needs.
        body = {"apiVersion": API_VERSION, "kind": POWER_NODE.name, "metadata": {"name": name}}
        return await self._kube.create(POWER_NODES.path(), body)

    async def delete_node(self, node: PowerNode) -> None:
        await self._kube.delete(POWER_NODES.path(None, node.metadata.name), node.metadata.uid)

    async def delete_request(self, request: CapacityRequest) -> None:
        meta = request.metadata
        await self._kube.delete(REQUESTS.path(meta.namespace, meta.name), meta.uid)

    def node_written(self, body: Json) -> None:
        self._informers.written(POWER_NODES, body)


class PowerNodeWriter:
    """The writer of the PowerNodes' statuses, which puts off changes that are only figures."""

    def __init__(
        self, store: ResourceStore, writer: StatusWriter, rate_limiter: StatusRateLimiter
    ) -> None:
        self._store, self._writer, self._rate_limiter = store, writer, rate_limiter

    async def store(
        self, results: Mapping[str, MachineResult], cached: Mapping[str, CachedPowerNode]
    ) -> tuple[set[str], TransientError | None]:
        """Returns the machines whose PowerNodes now hold their results, and any failure."""
        due = [name for name, each in results.items() if _is_due(each, cached.get(name))]
        written = results.keys() - set(due)
        outdated = [name for name in written if results[name].status != cached[name].node.status]
        queue = iter(sorted(due, key=lambda name: not results[name].status.step))
        failures: list[TransientError] = []
        clock = asyncio.get_running_loop().time
        give_up_at = clock() + _WRITING_SECONDS

        async def work() -> None:
            while clock() < give_up_at and (name := next(queue, None)):
                try:
                    if await self._write(name, results[name], cached.get(name)):
                        written.add(name)
                except TransientError as error:
                    failures.append(error)

        await asyncio.gather(*(work() for _ in range(min(_WRITES_AT_ONCE, len(due)))))
        for name in random.sample(outdated, min(len(outdated), _REFRESHES_PER_RECONCILE)):
            await self._rate_limiter.spend(partial(self._refresh, results[name], cached[name]))
        return written, next(iter(failures), None)

    async def _refresh(self, result: MachineResult, cached: CachedPowerNode) -> None:
        try:
            await self._write(cached.node.metadata.name, result, cached)
        except TransientError as error:
            logger.debug("A PowerNode was not refreshed: %s", error)

    async def _write(self, name: str, result: MachineResult, old: CachedPowerNode | None) -> bool:
        """Returns False if the PowerNode is no longer as the decision saw it."""
        try:
            if result.is_gone:
                if old:
                    await self._store.delete_node(old.node)
                return True
            body = old.body if old else await self._store.create_node(name)
            new = CachedObject(body, lambda: None)
            await self._writer.write(new, result.status.to_json())
        except GoneError:
            return False
        except ApiError as error:
            if error.code in (404, 409):
                return False
            raise
        self._store.node_written(new.body)
        return True


def _is_due(result: MachineResult, cached: CachedPowerNode | None) -> bool:
    # Before an action, a write proves that no order has arrived since the decision.
    if cached is None or result.is_gone or result.action is not None:
        return True
    old, new = cached.node.status, result.status
    return old != new and _significant_fields(old) != _significant_fields(new)


def _significant_fields(status: PowerNodeStatus) -> object:
    conditions = [(each.type, each.status, each.reason) for each in status.conditions]
    return status.model_copy(update={"requested": {}, "conditions": []}), conditions


def _read_power_node(item: Json) -> CachedPowerNode | None:
    try:
        return CachedPowerNode(PowerNode.model_validate(item), item["metadata"]["resourceVersion"])
    except ValidationError:
        # It cannot be created again while it exists, so its machine is not switched.
        return None


def _read_membership(pool: Json) -> PoolMembership:
    """Reads entry by entry, so that a pool whose spec cannot be used still holds its machines."""
    entries, machines = pool["spec"]["nodes"], []
    for entry in entries:
        with suppress(ValidationError):
            machines.append(MachineSpec.model_validate(entry))
    return PoolMembership(
        pool=name_of(pool),
        created_at=parse_time(pool["metadata"]["creationTimestamp"]),
        nodes=frozenset(each["name"] for each in entries),
        senders=wake_on_lan_senders(machines),
        addresses=tuple((address, m.name) for m in machines if (address := power_address(m))),
    )


def _trim_request(item: Json) -> Json:
    view = None
    with suppress(ValidationError):
        request = CapacityRequest.model_validate(item)
        if request.metadata.deletion_timestamp is None:
            # The first resource version breaks ties between requests of the same second.
            view = request.status.ticket or int(item["metadata"]["resourceVersion"]), request
    return with_view(item, view) | {"spec": {"pool": item["spec"]["pool"]}}


def _pool_of(item: Json) -> str:
    return str(item["spec"]["pool"])


_POWER_NODE_SOURCE = watch_all(POWER_NODES, _read_power_node, needs_all=False)
_MEMBERSHIP_SOURCE = watch_all(POOLS, _read_membership)

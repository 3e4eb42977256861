"""MERGED: Our own kinds as a pool needs them: every PowerNode, its requests, and the other pools.

Keeps the PowerNodes of a pool as its decisions say.
"""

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
from kubepace.powerpool.policy.decide import MachineResult
from kubepace.powerpool.policy.ownership import senders_of, switch_of
from kubepace.powerpool.policy.snapshot import PoolMembership
from kubepace.reconcile.cached_object import CachedObject, GoneError
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter

POOLS = Resource(API_VERSION, POWER_POOL.plural)
POWER_NODES = Resource(API_VERSION, POWER_NODE.plural)
REQUESTS = Resource(API_VERSION, CAPACITY_REQUEST.plural)
_ALL = ""


@dataclass(frozen=True, slots=True)
class CachedPowerNode:
    node: PowerNode
    version: str

    @property
    def body(self) -> Json:
        body = self.node.to_json()
        body["metadata"]["resourceVersion"] = self.version
        return body


@dataclass(frozen=True, slots=True)
class PoolResources:
    records: Mapping[str, CachedPowerNode]
    requests: tuple[CapacityRequest, ...]
    memberships: tuple[PoolMembership, ...]
    stale_reason: str | None


class ResourceStore:
    def __init__(self, kube: KubeClient, informers: Informers, selector: str) -> None:
        self._kube, self._informers = kube, informers
        self._requests = WatchSpec(REQUESTS, None, selector, _trim_request, _pool_of)

    async def read(self, subscriber: Subscriber, pool: str) -> PoolResources:
        memberships = await self.memberships(subscriber)
        requests = await self._informers.views(subscriber, self._requests, pool)
        records = await self._informers.views(subscriber, _POWER_NODE_SOURCE, _ALL)
        doubts = map(
            self._informers.stale_reason, (_MEMBERSHIP_SOURCE, self._requests, _POWER_NODE_SOURCE)
        )
        return PoolResources(
            records={each.node.metadata.name: each for each in records},
            requests=tuple(request for _, request in sorted(requests, key=_place_in_queue)),
            memberships=tuple(claim for claim in memberships if claim.pool != pool),
            stale_reason=next(filter(None, doubts), None),
        )

    async def memberships(self, subscriber: Subscriber) -> list[PoolMembership]:
        """Of every pool, since one that another instance serves has its machines all the same."""
        return await self._informers.views(subscriber, _MEMBERSHIP_SOURCE, _ALL)

    async def create(self, name: str) -> Json:
        """With no owner, since the garbage collector must not take what a release still needs."""
        body = {"apiVersion": API_VERSION, "kind": POWER_NODE.name, "metadata": {"name": name}}
        return await self._kube.create(POWER_NODES.path(), body)

    async def delete(self, node: PowerNode) -> None:
        await self._kube.delete(POWER_NODES.path(None, node.metadata.name), node.metadata.uid)

    async def delete_request(self, request: CapacityRequest) -> None:
        meta = request.metadata
        await self._kube.delete(REQUESTS.path(meta.namespace, meta.name), meta.uid)

    def written(self, body: Json) -> None:
        self._informers.written(POWER_NODES, body)


def _trim_record(item: Json) -> Json:
    try:
        record = CachedPowerNode(
            PowerNode.model_validate(item), item["metadata"]["resourceVersion"]
        )
    except ValidationError:
        # It cannot be made again while it exists, so its machine is not switched.
        return with_view(item, None)
    return with_view(item, record)


def _trim_request(item: Json) -> Json:
    try:
        request = CapacityRequest.model_validate(item)
    except ValidationError:
        request = None
    is_live = request and request.metadata.deletion_timestamp is None
    view = (_first_written(item), request) if is_live else None
    return with_view(item, view) | {"spec": {"pool": item["spec"]["pool"]}}


def _first_written(item: Json) -> int:
    """Breaks ties between requests of the same second, where the status has kept it."""
    return int(item.get("status", {}).get("ticket") or item["metadata"]["resourceVersion"])


def _place_in_queue(entry: tuple[int, CapacityRequest]) -> tuple[float, int]:
    return entry[1].metadata.creation_timestamp, entry[0]


def _pool_of(item: Json) -> str:
    return str(item["spec"]["pool"])


def _trim_claim(item: Json) -> Json:
    """Entry by entry, so that a pool whose spec cannot be used still holds its machines."""
    entries, machines = item["spec"]["nodes"], []
    for entry in entries:
        with suppress(ValidationError):
            machines.append(MachineSpec.model_validate(entry))
    claim = PoolMembership(
        pool=name_of(item),
        created_at=parse_time(item["metadata"]["creationTimestamp"]),
        nodes=frozenset(each["name"] for each in entries),
        senders=senders_of(machines),
        switches=tuple((switch, each.name) for each in machines if (switch := switch_of(each))),
    )
    return with_view(item, claim)


_POWER_NODE_SOURCE = WatchSpec(POWER_NODES, None, "", _trim_record, lambda _: _ALL, wakes=False)
_MEMBERSHIP_SOURCE = WatchSpec(
    POOLS, None, "", _trim_claim, lambda _: _ALL, wakes=False, needs_all=True
)


logger = logging.getLogger(__name__)

AT_ONCE = 16
# A large pool's first look must not hold up the other pools. The rest follow in the next.
WRITING_SECONDS = 5.0
REFRESHES_PER_LOOK = 10


class PowerNodeWriter:
    def __init__(
        self, records: ResourceStore, reporter: StatusWriter, refreshes: StatusRateLimiter
    ) -> None:
        self._records, self._reporter, self._refreshes = records, reporter, refreshes

    async def store(
        self, verdicts: Mapping[str, MachineResult], records: Mapping[str, CachedPowerNode]
    ) -> tuple[set[str], TransientError | None]:
        """Returns the machines whose PowerNodes now say what their verdicts do, and any failure."""
        due = [name for name, each in verdicts.items() if _is_due(each, records.get(name))]
        stored = verdicts.keys() - set(due)
        outdated = [name for name in stored if verdicts[name].status != records[name].node.status]
        queue = iter(sorted(due, key=lambda name: not verdicts[name].status.step))
        failures: list[TransientError] = []
        clock = asyncio.get_running_loop().time
        give_up_at = clock() + WRITING_SECONDS

        async def work() -> None:
            while clock() < give_up_at and (name := next(queue, None)):
                try:
                    if await self._store(name, verdicts[name], records.get(name)):
                        stored.add(name)
                except TransientError as error:
                    failures.append(error)

        await asyncio.gather(*(work() for _ in range(min(AT_ONCE, len(due)))))
        for name in random.sample(outdated, min(len(outdated), REFRESHES_PER_LOOK)):
            await self._refreshes.spend(partial(self._refresh, verdicts[name], records[name]))
        return stored, next(iter(failures), None)

    async def _refresh(self, verdict: MachineResult, record: CachedPowerNode) -> None:
        try:
            await self._store(record.node.metadata.name, verdict, record)
        except TransientError as error:
            logger.debug("A PowerNode was not refreshed: %s", error)

    async def _store(
        self, name: str, verdict: MachineResult, record: CachedPowerNode | None
    ) -> bool:
        """False if the PowerNode is no longer as the decision saw it."""
        try:
            if verdict.is_gone:
                if record:
                    await self._records.delete(record.node)
                return True
            body = record.body if record else await self._records.create(name)
            stored = CachedObject(body, lambda: None)
            await self._reporter.write(stored, verdict.status.to_json())
        except GoneError:
            return False
        except ApiError as error:
            if error.code in (404, 409):
                return False
            raise
        self._records.written(stored.body)
        return True


def _is_due(verdict: MachineResult, record: CachedPowerNode | None) -> bool:
    if record is None or verdict.is_gone:
        return True
    old, new = record.node.status, verdict.status
    # Before an action, a write proves that no order has arrived since the decision.
    return verdict.action is not None or (old != new and _essence(old) != _essence(new))


def _essence(status: PowerNodeStatus) -> object:
    conditions = [(each.type, each.status, each.reason) for each in status.conditions]
    return status.model_copy(update={"requested": {}, "conditions": []}), conditions

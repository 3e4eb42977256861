"""Our own kinds as a pool needs them: every PowerNode, its requests, and the other pools."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass

from pydantic import ValidationError

from kubepace.adapters.kube.client import Kube, Resource
from kubepace.adapters.kube.informers import Informers, Source
from kubepace.adapters.kube.objects import name_of, with_view
from kubepace.adapters.topics import Subscriber
from kubepace.api.base import API_VERSION, Json
from kubepace.api.capacityrequest import CAPACITY_REQUEST, CapacityRequest
from kubepace.api.powernode import POWER_NODE, PowerNode
from kubepace.api.powerpool import POWER_POOL
from kubepace.api.powerpool.machines import MachineSpec
from kubepace.api.units import parse_time
from kubepace.policy.powerpool.ownership import senders_of, switch_of
from kubepace.policy.powerpool.snapshot import Claim

POOLS = Resource(API_VERSION, POWER_POOL.plural)
MACHINES = Resource(API_VERSION, POWER_NODE.plural)
REQUESTS = Resource(API_VERSION, CAPACITY_REQUEST.plural)
_ALL = ""


@dataclass(frozen=True, slots=True)
class Record:
    node: PowerNode
    version: str

    @property
    def body(self) -> Json:
        body = self.node.to_json()
        body["metadata"]["resourceVersion"] = self.version
        return body


@dataclass(frozen=True, slots=True)
class Books:
    records: Mapping[str, Record]
    requests: tuple[CapacityRequest, ...]
    claims: tuple[Claim, ...]
    doubt: str | None


class Records:
    def __init__(self, kube: Kube, informers: Informers, selector: str) -> None:
        self._kube, self._informers = kube, informers
        self._requests = Source(REQUESTS, None, selector, _trim_request, _pool_of)

    async def read(self, subscriber: Subscriber, pool: str) -> Books:
        claims = await self.claims(subscriber)
        requests = await self._informers.views(subscriber, self._requests, pool)
        records = await self._informers.views(subscriber, _RECORDS, _ALL)
        doubts = map(self._informers.doubt, (_CLAIMS, self._requests, _RECORDS))
        return Books(
            records={each.node.metadata.name: each for each in records},
            requests=tuple(request for _, request in sorted(requests, key=_place_in_queue)),
            claims=tuple(claim for claim in claims if claim.pool != pool),
            doubt=next(filter(None, doubts), None),
        )

    async def claims(self, subscriber: Subscriber) -> list[Claim]:
        """Of every pool, since one that another instance serves has its machines all the same."""
        return await self._informers.views(subscriber, _CLAIMS, _ALL)

    async def create(self, name: str) -> Json:
        """With no owner, since the garbage collector must not take what a release still needs."""
        body = {"apiVersion": API_VERSION, "kind": POWER_NODE.name, "metadata": {"name": name}}
        return await self._kube.create(MACHINES.path(), body)

    async def delete(self, node: PowerNode) -> None:
        await self._kube.delete(MACHINES.path(None, node.metadata.name), node.metadata.uid)

    async def delete_request(self, request: CapacityRequest) -> None:
        meta = request.metadata
        await self._kube.delete(REQUESTS.path(meta.namespace, meta.name), meta.uid)

    def written(self, body: Json) -> None:
        self._informers.written(MACHINES, body)


def _trim_record(item: Json) -> Json:
    try:
        record = Record(PowerNode.model_validate(item), item["metadata"]["resourceVersion"])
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
    claim = Claim(
        pool=name_of(item),
        created_at=parse_time(item["metadata"]["creationTimestamp"]),
        nodes=frozenset(each["name"] for each in entries),
        senders=senders_of(machines),
        switches=tuple((switch, each.name) for each in machines if (switch := switch_of(each))),
    )
    return with_view(item, claim)


_RECORDS = Source(MACHINES, None, "", _trim_record, lambda _: _ALL, wakes=False)
_CLAIMS = Source(POOLS, None, "", _trim_claim, lambda _: _ALL, wakes=False, needs_all=True)

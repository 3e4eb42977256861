"""What an operator sees of the stand-ins: its client and its usage source, with faults."""

import asyncio
from collections import defaultdict
from dataclasses import dataclass, field

from kubepace.clients.usage import CpuAndMemory, KubeletUsage
from kubepace.common.errors import TransientError
from kubepace.kube.client import JSON_PATCH, STRATEGIC_PATCH, ApiError, KubeClient
from tests.model.api_server import NAMESPACE, clone, merged

LATENCY = 0.01
# A refused write has no effect. The others take effect, and the operator never hears of it.
WRITE_FAULTS = ("409", "429", "500", "reply lost", "killed")


@dataclass
class Faults:
    writes: dict = field(default_factory=lambda: defaultdict(list))
    """By plural, what befalls each of the next writes. None lets one pass."""
    lags_until: dict = field(default_factory=lambda: defaultdict(float))
    """By plural, until when its watches bring nothing."""
    expired: set = field(default_factory=set)
    """The plurals whose watch is to end with a 410."""
    api_away_until: float = 0.0
    kubelet_away_until: float = 0.0
    resize_refusal: str | None = None
    refused_resizes: int = 0


class Client(KubeClient):
    def __init__(self, api, clock, faults):
        self._api, self._clock, self._faults = api, clock, faults
        self._news = asyncio.Event()
        self.is_killed = False

    def notify(self, _change=None):
        self._news.set()
        self._news.clear()

    async def get(self, path, query=None, **_):
        await self._travel()
        if path == "/api/v1":
            return {"resources": [{"name": "pods/resize"}]}
        plural, name = _parse(path)
        if name:
            return clone(self._api.get(plural, name))
        version = {"resourceVersion": str(self._api.version)}
        return {"metadata": version, "items": clone(self._api.items(plural))}

    async def pages(self, path, query=None, **_):
        yield await self.get(path, query)

    async def watch(self, path, query, since, **_):
        (plural, _name), version = _parse(path), int(since)
        while True:
            if version == self._api.version:
                await self._news.wait()
            elif self._clock.now < max(
                self._faults.lags_until[plural], self._faults.api_away_until
            ):
                await asyncio.sleep(1)
            elif plural in self._faults.expired:
                self._faults.expired.remove(plural)
                raise ApiError(410, "too old resource version")
            else:
                change, version = self._api.history[version], version + 1
                if change.plural == plural:
                    yield {"type": change.type, "object": clone(change.object)}
                    # Each state is seen by itself, as it is when a watch is catching up.
                    await asyncio.sleep(LATENCY)

    async def create(self, path, body):
        plural, _ = _parse(path)
        if plural == "selfsubjectaccessreviews":
            # The model has no nodes to watch.
            return {"status": {"allowed": False}}
        return await self._attempt(plural, lambda: self._api.create(plural, {"status": {}} | body))

    async def replace(self, path, body):
        plural, _ = _parse(path)
        return await self._attempt(plural, lambda: self._api.replace(plural, body))

    async def patch(self, path, patch, kind=None):
        plural, name = _parse(path)
        return await self._attempt(plural, lambda: self._patched(plural, name, patch, kind))

    def _patched(self, plural, name, patch, kind):
        body = clone(self._api.get(plural, name))
        if kind == JSON_PATCH:
            for operation in patch:
                *parents, key = operation["path"].split("/")[1:]
                (body[parents[0]] if parents else body)[key] = operation["value"]
            return self._api.replace(plural, body)
        if kind == STRATEGIC_PATCH:
            if self._faults.resize_refusal:
                self._faults.refused_resizes += 1
                raise ApiError(422, self._faults.resize_refusal)
            [container], [change] = body["spec"]["containers"], patch["spec"]["containers"]
            patch = patch | {"spec": patch["spec"] | {"containers": [merged(container, change)]}}
        return self._api.merge(plural, name, patch)

    async def _attempt(self, plural, write):
        await self._travel()
        waiting = self._faults.writes[plural]
        fault = waiting.pop(0) if waiting else None
        if fault and fault.isdigit():
            raise ApiError(int(fault), "try again")
        written = write()
        self.is_killed |= fault == "killed"
        await self._travel()
        if fault:
            raise TransientError("the API server did not answer")
        return clone(written)

    async def _travel(self):
        await asyncio.sleep(LATENCY)
        if self.is_killed:
            await asyncio.Future()
        if self._clock.now < self._faults.api_away_until:
            raise TransientError("the API server did not answer")


class Kubelet:
    stale_after, sample_period = KubeletUsage.stale_after, KubeletUsage.sample_period

    def __init__(self, cluster, clock, faults):
        self._cluster, self._clock, self._faults = cluster, clock, faults
        self.served = {}

    def batch(self, namespace, node):
        return node

    async def fetch_with_memory(self, batch):
        await asyncio.sleep(LATENCY)
        if self._clock.now < self._faults.kubelet_away_until:
            raise TransientError("the kubelet did not answer")
        self.served |= self._cluster.samples
        return {key: CpuAndMemory(each, None) for key, each in self._cluster.samples.items()}

    async def close(self):
        pass


def _parse(path):
    plural, *rest = path.partition("/v1")[2].replace(f"/namespaces/{NAMESPACE}", "").split("/")[1:]
    return plural, rest[0] if rest else None

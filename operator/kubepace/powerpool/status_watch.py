"""The machines and the unschedulable pods, watched only while somebody looks at the status page.

A pool's own view will not do, since a standby replica has none.
"""

import asyncio
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.resource import MAX_MESSAGE
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import Resource
from kubepace.kube.informer import Informers, WatchSpec
from kubepace.kube.objects import with_view
from kubepace.powerpool.store import POWER_NODES

LINGER_SECONDS = 300.0
PATIENCE_SECONDS = 2.0
_ALL = ""


@dataclass(frozen=True, slots=True, order=True)
class WaitingPod:
    created_at: float
    namespace: str
    name: str
    objection: str
    """The scheduler's."""


@dataclass(frozen=True, slots=True)
class PowerOverview:
    machines: tuple[Json, ...] = ()
    pods: tuple[WaitingPod, ...] = ()
    stale_reason: str | None = None


class StatusWatch:
    def __init__(self, informers: Informers) -> None:
        self._informers, self._subscriber = informers, Subscriber(lambda: None)
        self._leaving: asyncio.TimerHandle | None = None

    async def read(self) -> PowerOverview:
        if self._leaving:
            self._leaving.cancel()
        self._leaving = asyncio.get_running_loop().call_later(LINGER_SECONDS, self.close)
        try:
            async with asyncio.timeout(PATIENCE_SECONDS):
                machines = await self._informers.views(self._subscriber, _MACHINES, _ALL)
                pods = await self._informers.views(self._subscriber, _PODS, _ALL)
        except (TransientError, TerminalError, TimeoutError) as error:
            return PowerOverview(stale_reason=str(error) or "still listing machines and pods")
        stale_reason = self._informers.stale_reason(_MACHINES) or self._informers.stale_reason(
            _PODS
        )
        return PowerOverview(tuple(machines), tuple(pods), stale_reason)

    def close(self) -> None:
        self._subscriber.close()


def _trim_machine(item: Json) -> Json:
    meta = {key: item["metadata"][key] for key in ("name", "uid", "creationTimestamp")}
    body = {"metadata": meta, "spec": item.get("spec", {}), "status": item.get("status", {})}
    return with_view(item, body)


def _trim_pod(item: Json) -> Json:
    meta = item["metadata"]
    for condition in item.get("status", {}).get("conditions", ()):
        if condition.get("reason") == "Unschedulable" and "deletionTimestamp" not in meta:
            objection = condition.get("message", "")[:MAX_MESSAGE]
            created_at = parse_time(meta["creationTimestamp"])
            pod = WaitingPod(created_at, meta["namespace"], meta["name"], objection)
            return with_view(item, pod)
    return with_view(item, None)


_UNBOUND = "spec.nodeName=,status.phase=Pending"
_MACHINES = WatchSpec(POWER_NODES, None, "", _trim_machine, lambda _: _ALL, wakes=False)
_PODS = WatchSpec(
    Resource("v1", "pods"), None, "", _trim_pod, lambda _: _ALL, _UNBOUND, wakes=False
)

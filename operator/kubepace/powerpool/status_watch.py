"""The watch of PowerNodes and unschedulable pods for the status page, kept only while it is read.

A pool's own snapshot will not do, since a standby replica has none.
"""

import asyncio
from dataclasses import dataclass

from kubepace.api.base import Json
from kubepace.api.resource import MAX_MESSAGE
from kubepace.api.units import parse_time
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.kube.client import PODS
from kubepace.kube.informer import Informers
from kubepace.powerpool.store import POWER_NODES
from kubepace.scheduling.watches import ALL, watch_all

_LINGER_SECONDS = 300.0
_TIMEOUT = 2.0


@dataclass(frozen=True, slots=True, order=True)
class WaitingPod:
    """An unschedulable pod. Its `objection` is the scheduler's message."""

    created_at: float
    namespace: str
    name: str
    objection: str


@dataclass(frozen=True, slots=True)
class PowerOverview:
    """The PowerNodes and the unschedulable pods of the whole cluster."""

    machines: tuple[Json, ...] = ()
    pods: tuple[WaitingPod, ...] = ()
    stale_reason: str | None = None


class StatusWatch:
    """The source of `PowerOverview`, whose watches end some minutes after the last read."""

    def __init__(self, informers: Informers) -> None:
        self._informers, self._subscriber = informers, Subscriber(lambda: None)
        self._closing: asyncio.TimerHandle | None = None

    async def read(self) -> PowerOverview:
        if self._closing:
            self._closing.cancel()
        self._closing = asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.close)
        try:
            async with asyncio.timeout(_TIMEOUT):
                machines = await self._informers.views(self._subscriber, _MACHINES, ALL)
                pods = await self._informers.views(self._subscriber, _PODS, ALL)
        except (TransientError, TerminalError, TimeoutError) as error:
            return PowerOverview(stale_reason=str(error) or "still listing machines and pods")
        stale = self._informers.stale_reason(_MACHINES) or self._informers.stale_reason(_PODS)
        return PowerOverview(tuple(machines), tuple(pods), stale)

    def close(self) -> None:
        self._subscriber.close()


def _read_machine(item: Json) -> Json:
    meta = {key: item["metadata"][key] for key in ("name", "uid", "creationTimestamp")}
    return {"metadata": meta, "spec": item.get("spec", {}), "status": item.get("status", {})}


def _read_pod(item: Json) -> WaitingPod | None:
    meta = item["metadata"]
    for condition in item.get("status", {}).get("conditions", ()):
        if condition.get("reason") == "Unschedulable" and "deletionTimestamp" not in meta:
            created_at = parse_time(meta["creationTimestamp"])
            message = condition.get("message", "")[:MAX_MESSAGE]
            return WaitingPod(created_at, meta["namespace"], meta["name"], message)
    return None


_MACHINES = watch_all(POWER_NODES, _read_machine, needs_all=False)
_PODS = watch_all(PODS, _read_pod, "spec.nodeName=,status.phase=Pending", needs_all=False)

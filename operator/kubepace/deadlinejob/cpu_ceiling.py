"""The most CPU that advice may offer a job: the administrator's ceiling, and the size of its node.

Nodes are watched only while some job is advised to raise its `cpu.max`. The watch is the planner's
own, so it costs nothing more where the planner runs.
"""

import math
import time
from contextlib import suppress

from kubepace.api.deadlinejob.spec import DeadlineJobSpec
from kubepace.api.pod_resources import CPU
from kubepace.common.errors import TerminalError, TransientError
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.advice import CpuCeiling, ceiling_for
from kubepace.deadlinejob.policy.workload import Workload
from kubepace.kube.access import Permission, has_permission
from kubepace.kube.client import KubeClient
from kubepace.kube.informer import Informers
from kubepace.planner.observer import NODES
from kubepace.scheduling.watches import ALL

RIGHTS_SECONDS = 300.0


class CpuCeilings:
    """The reader of each job's `CpuCeiling`."""

    def __init__(self, kube: KubeClient, informers: Informers, max_cpu: float | None) -> None:
        self._kube, self._informers, self._max_cpu = kube, informers, max_cpu
        self._may_watch, self._asked_at = False, -math.inf

    async def read(
        self, spec: DeadlineJobSpec, workload: Workload, subscriber: Subscriber
    ) -> CpuCeiling:
        nodes = {} if spec.mesos else await self._node_sizes(subscriber)
        return ceiling_for(workload, nodes, self._max_cpu)

    async def _node_sizes(self, subscriber: Subscriber) -> dict[str, float]:
        """Return each node's allocatable cores, or nothing if nodes cannot be read."""
        with suppress(TransientError, TerminalError):
            # An operator that is confined to namespaces must not keep trying a forbidden watch.
            if time.monotonic() - self._asked_at > RIGHTS_SECONDS:
                self._may_watch = await has_permission(self._kube, Permission("watch", "", "nodes"))
                self._asked_at = time.monotonic()
            nodes = await self._informers.views(subscriber, NODES, ALL) if self._may_watch else ()
            sizes = {node.name: node.capacity.allocatable.get(CPU) for node in nodes}
            return {name: size / 1000 for name, size in sizes.items() if size}
        return {}

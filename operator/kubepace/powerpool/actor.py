"""MERGED: Performs the actions of a PowerPool.

Taints, checks and drains a node. Each step reads the API server, and no cache.
"""

import asyncio
import time
from collections.abc import Callable

from prometheus_client import Counter

from kubepace.api.base import Json
from kubepace.api.powerpool import HookEvent, PowerPool
from kubepace.common.errors import NotSentError, TerminalError, TransientError, describe
from kubepace.kube.client import NODES, PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers
from kubepace.powerpool.cluster import observer
from kubepace.powerpool.cluster.nodes import FENCE, SHUN, OperatorLocation, protected, read_node
from kubepace.powerpool.cluster.pods import (
    UNFINISHED,
    Budgets,
    SeenPod,
    pinned_now,
    read_budget,
    read_pod,
)
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.hooks import HookRunner
from kubepace.powerpool.policy.actions import (
    Action,
    ActionStatus,
    Evict,
    HookCall,
    Operation,
    Outcome,
    Prepare,
    SetTaints,
    Start,
    Stop,
)
from kubepace.powerpool.policy.autoscaler.model import Pod, PodRole
from kubepace.powerpool.policy.snapshot import OwnTaints

ATTEMPTS = 5


class NodeActor:
    def __init__(self, kube: KubeClient, informers: Informers, own_node: str | None) -> None:
        self._kube, self._informers = kube, informers
        self._own_node = own_node

    @property
    def _home(self) -> OperatorLocation:
        return OperatorLocation(self._own_node, self._kube.credentials.own_pod)

    async def set_taints(self, node: str, marks: OwnTaints) -> None:
        """Sets our two taints, and leaves all others as they are."""
        path = NODES.path(None, node)
        for _ in range(ATTEMPTS):
            if (item := await self._kube.find(path)) is None:
                return
            try:
                if patch := _taint_patch(item, marks):
                    item = await self._kube.patch(path, patch)
            except ApiError as error:
                if error.code in (404, 409):
                    continue
                raise
            self._informers.written(NODES, item)
            return
        raise TransientError(f"the node {node} kept changing while its taints were being set")

    async def objection(self, node: str) -> str | None:
        """The last look before a stop."""
        # The node comes first: a taint that is seen before the pods has kept out any later one.
        if (item := await self._kube.find(NODES.path(None, node))) is None:
            return "its Node no longer exists"
        pods = await self._pods_on(node)
        view = protected(read_node(item), pods, self._home)
        if view.protection:
            return view.protection.message
        if view.is_cordoned:
            return "somebody has cordoned it"
        if not view.marks.fenced:
            return f"it does not have the taint {FENCE.key}"
        work = next((seen.pod for seen in pods if seen.pod.role is PodRole.WORK), None)
        return f"the pod {work.name} is on it" if work else None

    async def evict(self, node: str) -> str | None:
        """Asks its work to leave, and returns what stands in the way."""
        pods = await self._pods_on(node)
        work = [
            each for each in pods if each.pod.role is PodRole.WORK and not each.pod.is_terminating
        ]
        budgets, now = await self._budgets_in({each.namespace for each in work}), time.time()
        leaving = [pinned_now(each, budgets.covering(each), self._home.pod, now) for each in work]
        if pinned := next((pod for pod in leaving if pod.pinned), None):
            return f"the pod {pinned.name} may not be evicted: {pinned.pinned}"
        for pod in leaving:
            if refusal := await self._evict(pod):
                return refusal
        return None

    async def _evict(self, pod: Pod) -> str | None:
        namespace, name = pod.name.split("/")
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"namespace": namespace, "name": name},
            "deleteOptions": {"preconditions": {"uid": pod.uid}},
        }
        try:
            await self._kube.create(PODS.path(namespace, name, "eviction"), eviction)
        except ApiError as error:
            if error.code == 429:
                return f"the pod {pod.name} cannot be evicted yet: {error}"
            if error.code not in (404, 409):
                raise
        return None

    async def _pods_on(self, node: str) -> list[SeenPod]:
        pages = self._kube.pages(
            PODS.path(), {"fieldSelector": f"spec.nodeName={node},{UNFINISHED}"}
        )
        return [read_pod(item) async for page in pages for item in page["items"]]

    async def _budgets_in(self, namespaces: set[str]) -> Budgets:
        found = []
        for namespace in sorted(namespaces):
            async for page in self._kube.pages(observer.BUDGETS.resource.path(namespace)):
                found += [read_budget(item) for item in page["items"]]
        return Budgets(found)


def _taint_patch(node: Json, marks: OwnTaints) -> Json | None:
    present = node["spec"].get("taints", [])
    ours = [
        {"key": taint.key, "effect": taint.effect}
        for taint, is_wanted in ((FENCE, marks.fenced), (SHUN, marks.idle_tainted))
        if is_wanted
    ]
    taints = [each for each in present if each["key"] not in (FENCE.key, SHUN.key)] + ours
    if len(taints) == len(present) and all(each in present for each in ours):
        return None
    # The list is replaced whole, so the write must fail if anybody has changed it since.
    version = node["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version}, "spec": {"taints": taints}}


OPERATIONS = Counter("kubepace_power_operations", "Commands to machines.", ["operation", "result"])
_RESULTS = {ActionStatus.DONE: "ok", ActionStatus.CALLED_OFF: "called_off"}
for _operation in Operation:
    for _result in (*_RESULTS.values(), "failed"):
        OPERATIONS.labels(_operation, _result)

MARKS_AT_ONCE = 8
# The end of an action wakes the pool, which would repeat at once one that it still wants.
REST_SECONDS = 3.0

Objection = Callable[[], str | None]
"""What the newest decision has against going on."""


class _CalledOffError(Exception):
    pass


class PowerActor:
    def __init__(self, nodes: NodeActor, switches: PowerControl, hooks: HookRunner) -> None:
        self._nodes, self._switches, self._hooks = nodes, switches, hooks
        self._marking = asyncio.Semaphore(MARKS_AT_ONCE)

    def announce(self, pool: PowerPool, call: HookCall) -> None:
        if connection := pool.spec.hooks.connection_for(call.event):
            self._hooks.announce(pool.metadata, connection, call)

    async def perform(
        self, pool: PowerPool, node: str, action: Action, objection: Objection
    ) -> Outcome:
        try:
            obstacle = await self._perform(pool, node, action, objection)
            result, cause = ActionStatus.BLOCKED if obstacle else ActionStatus.DONE, obstacle or ""
        except _CalledOffError as error:
            result, cause = ActionStatus.CALLED_OFF, str(error)
        except (NotSentError, TerminalError) as error:
            result, cause = ActionStatus.NOT_SENT, describe(error)
        except TransientError as error:
            result, cause = ActionStatus.IN_DOUBT, describe(error)
        if isinstance(action, Start | Stop):
            OPERATIONS.labels(_operation_of(action), _RESULTS.get(result, "failed")).inc()
        elif isinstance(action, Evict) or (isinstance(action, SetTaints) and cause):
            await asyncio.sleep(REST_SECONDS)
        return Outcome(node, action, result, cause)

    async def _perform(
        self, pool: PowerPool, node: str, action: Action, objection: Objection
    ) -> str | None:
        match action:
            case SetTaints(fenced, idle_tainted):
                async with self._marking:
                    await self._nodes.set_taints(node, OwnTaints(fenced, idle_tainted))
            case Start(machine):
                await self._run_hook(pool, HookEvent.PRE_POWER_ON, node)
                _heed(objection)
                await self._switches.switch(pool.metadata.name, machine, Operation.ON)
            case Evict():
                await self._check(pool, node)
                _heed(objection)
                return await self._nodes.evict(node)
            case Prepare():
                await self._check(pool, node)
                _heed(objection)
                # Work may have begun while the hook ran.
                if await self._run_hook(pool, HookEvent.PRE_POWER_OFF, node):
                    await self._check(pool, node)
            case Stop():
                await self._stop(pool, action, objection)
        return None

    async def _stop(self, pool: PowerPool, stop: Stop, objection: Objection) -> None:
        node = stop.machine.name

        async def pre_send_check() -> None:
            try:
                cause = await self._nodes.objection(node) or objection()
            except TransientError as error:
                cause = f"it could not be read afresh: {error}"
            if cause:
                raise _CalledOffError(cause)

        if stop.is_hard:
            await self._check(pool, node)
        await self._switches.switch(
            pool.metadata.name, stop.machine, _operation_of(stop), pre_send_check, stop.identity
        )

    async def _check(self, pool: PowerPool, node: str) -> None:
        check = pool.spec.check
        if check and (veto := await self._hooks.check(pool.metadata.name, check.connection, node)):
            raise _CalledOffError(f"the check has vetoed it: {veto}")

    async def _run_hook(self, pool: PowerPool, event: HookEvent, node: str) -> bool:
        if connection := pool.spec.hooks.connection_for(event):
            await self._hooks.run(pool.metadata, connection, HookCall(event, {"node": node}))
        return connection is not None


def _heed(objection: Objection) -> None:
    """After a check or a hook, which may have taken minutes."""
    if cause := objection():
        raise _CalledOffError(cause)


def _operation_of(action: Start | Stop) -> Operation:
    if isinstance(action, Start):
        return Operation.ON
    return Operation.HARD_OFF if action.is_hard else Operation.SOFT_OFF

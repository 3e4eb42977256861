"""The actors that carry out a decision: they taint and drain nodes, run hooks and switch power."""

import asyncio
import time
from collections.abc import Callable
from itertools import product

from prometheus_client import Counter

from kubepace.api.base import Json
from kubepace.api.powerpool import HookEvent, PowerPool
from kubepace.common.errors import NotSentError, TerminalError, TransientError, describe
from kubepace.kube.client import NODES, PODS, ApiError, KubeClient
from kubepace.kube.informer import Informers
from kubepace.powerpool.cluster.nodes import POWER_OFF, OperatorLocation, read_node
from kubepace.powerpool.drivers.power_control import PowerControl
from kubepace.powerpool.hooks import BACKGROUND, HookRunner
from kubepace.powerpool.managers.cluster import ManagedCluster, Managers
from kubepace.powerpool.policy.autoscaler.idle_taint import IDLE
from kubepace.powerpool.policy.snapshot import (
    Action,
    ActionStatus,
    Evict,
    Operation,
    Outcome,
    OwnTaints,
    Prepare,
    RunHook,
    SetTaints,
    Start,
    Stop,
)
from kubepace.scheduling.eviction import BUDGETS, Budgets, read_budget
from kubepace.scheduling.fit import Pod, PodRole
from kubepace.scheduling.pods import UNFINISHED, SeenPod, read_pod

OPERATIONS = Counter("kubepace_power_operations", "Commands to machines.", ["operation", "result"])
_RESULTS = {ActionStatus.DONE: "ok", ActionStatus.CALLED_OFF: "called_off"}
for _labels in product(Operation, (*_RESULTS.values(), "failed")):
    OPERATIONS.labels(*_labels)

_TAINT_WRITES_AT_ONCE = 8
_TAINT_ATTEMPTS = 5
# The end of an action triggers a reconcile, which would repeat at once one that is still wanted.
_RETRY_PAUSE = 3.0

AbortReason = Callable[[], str | None]
"""A function that returns why the newest decision is against going on."""


class _CalledOffError(Exception):
    pass


class NodeActor:
    """The actions on a Node and its pods. Each reads the API server, and no cache."""

    def __init__(self, kube: KubeClient, informers: Informers, own_node: str | None) -> None:
        self._kube, self._informers, self._own_node = kube, informers, own_node

    async def set_taints(self, node: str, taints: OwnTaints) -> None:
        """Sets or removes the power-off taint and the idle taint, and leaves all others."""
        path = NODES.path(None, node)
        for _ in range(_TAINT_ATTEMPTS):
            if (item := await self._kube.find(path)) is None:
                return
            try:
                if patch := _taint_patch(item, taints):
                    item = await self._kube.patch(path, patch)
            except ApiError as error:
                if error.code in (404, 409):
                    continue
                raise
            self._informers.written(NODES, item)
            return
        raise TransientError(f"the node {node} kept changing while its taints were being set")

    async def why_not_stop(self, node: str) -> str | None:
        """Reads the node and its pods afresh, just before a stop is sent."""
        # The node comes first: a taint that is seen before the pods has kept out any later pod.
        if (item := await self._kube.find(NODES.path(None, node))) is None:
            return "its Node no longer exists"
        pods = await self._pods_on(node)
        operator = OperatorLocation(self._own_node, self._kube.credentials.own_pod)
        view = read_node(item).view_with(pods, operator)
        if view.protection:
            return view.protection.message
        if view.is_cordoned:
            return "somebody has cordoned it"
        if not view.own_taints.power_off:
            return f"it does not have the taint {POWER_OFF.key}"
        work = next((seen.pod for seen in pods if seen.pod.role is PodRole.WORK), None)
        return f"the pod {work.name} is on it" if work else None

    async def evict(self, node: str) -> str | None:
        """Evicts the node's work, and returns what stands in the way."""
        pods = await self._pods_on(node)
        work = [p for p in pods if p.pod.role is PodRole.WORK and not p.pod.is_terminating]
        budgets, now = await self._budgets_in({each.namespace for each in work}), time.time()
        leaving = [each.pod_at(now, budgets, self._kube.credentials.own_pod) for each in work]
        if blocked := next((pod for pod in leaving if pod.eviction_blocker), None):
            return f"the pod {blocked.name} may not be evicted: {blocked.eviction_blocker}"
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
        query = {"fieldSelector": f"spec.nodeName={node},{UNFINISHED}"}
        pages = self._kube.pages(PODS.path(), query)
        return [read_pod(item) async for page in pages for item in page["items"]]

    async def _budgets_in(self, namespaces: set[str]) -> Budgets:
        found = []
        for namespace in sorted(namespaces):
            async for page in self._kube.pages(BUDGETS.path(namespace)):
                found += [read_budget(item) for item in page["items"]]
        return Budgets(found)


def _taint_patch(node: Json, wanted: OwnTaints) -> Json | None:
    present = node["spec"].get("taints", [])
    chosen = ((POWER_OFF, wanted.power_off), (IDLE, wanted.idle))
    ours = [{"key": taint.key, "effect": taint.effect} for taint, is_wanted in chosen if is_wanted]
    taints = [each for each in present if each["key"] not in (POWER_OFF.key, IDLE.key)] + ours
    if len(taints) == len(present) and all(each in present for each in ours):
        return None
    # The list is replaced whole, so the write must fail if anybody has changed it since.
    version = node["metadata"]["resourceVersion"]
    return {"metadata": {"resourceVersion": version}, "spec": {"taints": taints}}


class PowerActor:
    """The performer of every `Action`, which turns each failure into an `Outcome`."""

    def __init__(
        self, nodes: NodeActor, managers: Managers, power: PowerControl, hooks: HookRunner
    ) -> None:
        self._nodes, self._managers, self._power, self._hooks = nodes, managers, power, hooks
        self._taint_writes = asyncio.Semaphore(_TAINT_WRITES_AT_ONCE)
        self._untainting: set[str] = set()

    async def perform(
        self, pool: PowerPool, node: str, action: Action, abort_reason: AbortReason
    ) -> Outcome:
        try:
            obstacle = await self._perform(pool, node, action, abort_reason)
            status, cause = ActionStatus.BLOCKED if obstacle else ActionStatus.DONE, obstacle or ""
        except _CalledOffError as error:
            status, cause = ActionStatus.CALLED_OFF, str(error)
        except (NotSentError, TerminalError) as error:
            status, cause = ActionStatus.NOT_SENT, describe(error)
        except TransientError as error:
            status, cause = ActionStatus.IN_DOUBT, describe(error)
        if isinstance(action, Start | Stop):
            OPERATIONS.labels(_operation_of(action), _RESULTS.get(status, "failed")).inc()
        elif isinstance(action, Evict) or (isinstance(action, SetTaints) and cause):
            await asyncio.sleep(_RETRY_PAUSE)
        return Outcome(node, action, status, cause, time.time())

    async def _perform(
        self, pool: PowerPool, node: str, action: Action, abort_reason: AbortReason
    ) -> str | None:
        # A check or a hook may take minutes, so the newest decision is asked after it.
        match action:
            case SetTaints(taints):
                if not taints.power_off:
                    self._untainting.add(node)
                try:
                    async with self._taint_writes:
                        await self._nodes_of(pool).set_taints(node, taints)
                finally:
                    self._untainting.discard(node)
            case Start(machine):
                await self._run_hook(pool, HookEvent.PRE_POWER_ON, node)
                _call_off_for(abort_reason())
                await self._power.switch(pool.metadata.name, machine, Operation.ON)
            case Evict():
                await self._check(pool, node)
                _call_off_for(abort_reason())
                return await self._nodes.evict(node)
            case Prepare():
                await self._check(pool, node)
                _call_off_for(abort_reason())
                # Work may have begun while the hook ran.
                if await self._run_hook(pool, HookEvent.PRE_POWER_OFF, node):
                    await self._check(pool, node)
            case Stop():
                await self._stop(pool, action, abort_reason)
            case RunHook(hook) if connection := pool.spec.hooks.connection_for(hook.event):
                await self._hooks.run(
                    pool.metadata, connection, hook.event, hook.details, BACKGROUND
                )
        return None

    def _nodes_of(self, pool: PowerPool) -> NodeActor | ManagedCluster:
        return self._managers.of(pool.spec) or self._nodes

    async def _stop(self, pool: PowerPool, stop: Stop, abort_reason: AbortReason) -> None:
        name, machine = pool.metadata.name, stop.machine

        async def pre_send_check() -> None:
            # A slow removal could land after the read, and let work onto a machine that stops.
            if machine.name in self._untainting:
                _call_off_for("it is still being put back into service")
            try:
                obstacle = await self._nodes_of(pool).why_not_stop(machine.name)
                _call_off_for(obstacle or abort_reason())
            except TransientError as error:
                _call_off_for(f"its node could not be read before the stop: {error}")

        if stop.is_hard:
            await self._check(pool, machine.name)
        await self._power.switch(name, machine, _operation_of(stop), pre_send_check, stop.identity)

    async def _check(self, pool: PowerPool, node: str) -> None:
        check = pool.spec.check
        if check and (veto := await self._hooks.check(pool.metadata.name, check.connection, node)):
            _call_off_for(f"the check has vetoed it: {veto}")

    async def _run_hook(self, pool: PowerPool, event: HookEvent, node: str) -> bool:
        if connection := pool.spec.hooks.connection_for(event):
            await self._hooks.run(pool.metadata, connection, event, {"node": node})
        return connection is not None


def _call_off_for(cause: str | None) -> None:
    if cause:
        raise _CalledOffError(cause)


def _operation_of(action: Start | Stop) -> Operation:
    if isinstance(action, Start):
        return Operation.ON
    return Operation.HARD_OFF if action.is_hard else Operation.SOFT_OFF

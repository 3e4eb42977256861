"""The PowerPool controller, which connects the observer and the actor to the pure policy.

Each machine's PowerNode is written first, and only then is the machine tainted or switched, in a
background task. A pool is the only writer of its PowerNodes' statuses, so those have no controller
of their own.
"""

import asyncio
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from weakref import WeakKeyDictionary

from pydantic import ValidationError

from kubepace.api.base import Json
from kubepace.api.powernode import POWER_NODE
from kubepace.api.powerpool import POWER_POOL, RELEASED, PowerPool
from kubepace.api.resource import Metadata, Reason
from kubepace.common.errors import TerminalError, TransientError
from kubepace.planner.index import PlanIndex
from kubepace.powerpool.actor import PowerActor
from kubepace.powerpool.capacityrequest import AnswerIndex
from kubepace.powerpool.metrics import collect_pool_metrics
from kubepace.powerpool.observer import PowerObserver
from kubepace.powerpool.policy.decide import MachineResult, Result, decide, decide_unobserved
from kubepace.powerpool.policy.release import is_being_released
from kubepace.powerpool.policy.snapshot import (
    NO_NODE,
    Action,
    Outcome,
    RunHook,
    SetTaints,
    Snapshot,
    Start,
    Stop,
)
from kubepace.powerpool.store import CachedPowerNode, PowerNodeWriter, ResourceStore
from kubepace.reconcile.background_tasks import BackgroundTaskIndex, BackgroundTasks
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import Controller
from kubepace.reconcile.paced_pods import PacedPodIndex
from kubepace.reconcile.status_writer import ControllerContext, StatusWriter

_FIGURES = {"hoursOff", "kwhSaved", "countedUntil", "idleMemory", "conditions"}

_Decided = tuple[Result, Mapping[str, CachedPowerNode] | None]
"""A result, and the PowerNodes that it was decided from if the pool could be observed."""


@dataclass(slots=True)
class _PoolState:
    """What one reconcile of a pool leaves for the next, and for the tasks that run meanwhile."""

    outcomes: list[Outcome] = field(default_factory=list)
    machines: Mapping[str, MachineResult] = field(default_factory=dict)

    def abort_reason(self, node: str) -> str | None:
        result = self.machines.get(node)
        return result.abort_reason if result else "the pool no longer sees it"


class PowerPoolController(Controller[PowerPool, _Decided]):
    """The controller of PowerPools and their PowerNodes."""

    kind, model = POWER_POOL, PowerPool
    collect_metrics = staticmethod(collect_pool_metrics)
    # Releasing the machines of a deleted pool takes many reconciles, under the usual guards.
    decides_on_deleted = True

    def __init__(
        self,
        context: ControllerContext,
        observer: PowerObserver,
        actor: PowerActor,
        store: ResourceStore,
        answers: AnswerIndex,
        paced_pods: PacedPodIndex,
        plans: PlanIndex,
    ) -> None:
        super().__init__(context)
        self._observer, self._actor = observer, actor
        self._answers, self._paced_pods, self._plans = answers, paced_pods, plans
        # PowerNodes do not carry the labels by which this instance selects its pools.
        writer = StatusWriter(replace(context, selector=""), POWER_NODE)
        self._power_nodes = PowerNodeWriter(store, writer, context.rate_limiter)
        self._tasks: BackgroundTaskIndex[Outcome] = BackgroundTaskIndex()
        self._states: WeakKeyDictionary[BackgroundTasks[Outcome], _PoolState] = WeakKeyDictionary()
        self._one_at_a_time = asyncio.Lock()

    async def reconcile(self, cached: CachedObject) -> float | None:
        # Two pools that were decided together would each wake a machine for the same pod.
        async with self._one_at_a_time:
            return await super().reconcile(cached)

    def parse(self, body: Json) -> PowerPool:
        try:
            return super().parse(body)
        except ValidationError:
            if not is_being_released(Metadata.model_validate(body["metadata"]), time.time()):
                raise
        # The PowerNodes hold all that it takes to release the machines.
        spec = body["spec"]
        kept = {key: spec[key] for key in ("manager", "onDelete", "mode", "suspend") if key in spec}
        return super().parse(body | {"spec": kept | {"nodes": []}})

    def significant_fields(self, status: Json) -> object:
        return {key: value for key, value in status.items() if key not in _FIGURES}

    async def observe_and_decide(self, pool: PowerPool, cached: CachedObject) -> _Decided:
        tasks, power_nodes = self._tasks.of(cached), None
        state = self._state_of(tasks)
        state.outcomes += tasks.collect()
        try:
            snapshot, power_nodes = await self._observer.observe(
                pool, cached.subscriber, time.time()
            )
        except TerminalError as error:
            result = decide_unobserved(pool, error.why, time.time(), stalled=True)
        except TransientError as error:
            why = Reason("Unobserved", f"No machine is switched: {error}")
            result = decide_unobserved(pool, why, time.time(), stalled=False)
        else:
            if pool.spec.manager is None:
                snapshot = self._with_plan(snapshot, cached)
            snapshot = replace(
                snapshot,
                busy=tasks.running,
                outcomes=tuple(state.outcomes),
                answered=frozenset(self._answers.of(pool.metadata.name)),
            )
            # For a thousand nodes, deciding takes long enough to hold up the Lease and other kinds.
            result = await asyncio.to_thread(decide, pool, snapshot, time.time())
        state.machines = result.machines
        return result, power_nodes

    def _with_plan(self, snapshot: Snapshot, cached: CachedObject) -> Snapshot:
        """Tells the planner of the idle taints, and adds what it knows of the paced pods."""
        nodes, plans = snapshot.cluster.nodes, self._plans
        tainted = frozenset(name for name, node in nodes.items() if node.own_taints.idle)
        plans.post_idle_taints(cached.subscriber, tainted)
        return replace(
            snapshot,
            paced=self._paced_pods.paced(),
            held=plans.held,
            demands=plans.demands() if plans.held else {},
            steered=plans.steered,
        )

    async def act(self, pool: PowerPool, decided: _Decided, cached: CachedObject) -> float | None:
        result, power_nodes = decided
        switches = any(isinstance(each.action, Start | Stop) for each in result.machines.values())
        await self.write_status(cached, result.status, acting=switches)
        # A request that has an answer gets no hook any more, so its hook is stored first.
        self._answers.post(cached.subscriber, pool.metadata.name, result.answers)
        self._paced_pods.run_at_max(cached.subscriber, result.paced_only)
        if power_nodes is None:
            cached.subscriber.keep_all()
            return result.requeue_after
        cached.subscriber.drop_unread()
        tasks, is_released = self._tasks.of(cached), result.status.holds(RELEASED)
        if not is_released and pool.metadata.deletion_timestamp is None:
            await self.status_writer.set_finalizer(cached, wanted=True)
        written, failure = await self._power_nodes.store(result.machines, power_nodes)
        unwritten, state = result.machines.keys() - written, self._state_of(tasks)
        state.outcomes = [each for each in state.outcomes if each.node in unwritten]
        self._start_actions(pool, result, written, tasks)
        if failure:
            raise failure
        if is_released and not unwritten:
            await self.status_writer.set_finalizer(cached, wanted=False)
        return result.requeue_after

    def _state_of(self, tasks: BackgroundTasks[Outcome]) -> _PoolState:
        return self._states.setdefault(tasks, _PoolState())

    def _start_actions(
        self, pool: PowerPool, result: Result, written: set[str], tasks: BackgroundTasks[Outcome]
    ) -> None:
        """Starts the hooks and actions of the machines whose PowerNodes have been written."""
        if result.hook:
            self._start(pool, NO_NODE, result.hook, tasks)
        for name in written:
            machine = result.machines[name]
            for action in filter(None, (machine.set_taints, machine.hook, machine.action)):
                self._start(pool, name, action, tasks)
        for name in result.orphaned_nodes:
            self._start(pool, name, SetTaints(), tasks)

    def _start(
        self, pool: PowerPool, node: str, action: Action, tasks: BackgroundTasks[Outcome]
    ) -> None:
        # Taints and hooks have keys of their own, so that a slow hook holds up nothing else.
        key = f"{node}/{type(action).__name__}" if isinstance(action, SetTaints | RunHook) else node
        state = self._state_of(tasks)
        if key not in tasks.running:
            work = self._actor.perform(pool, node, action, lambda: state.abort_reason(node))
            tasks.start(key, work)

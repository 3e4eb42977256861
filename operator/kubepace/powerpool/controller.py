"""The PowerPool controller: observe, decide, act, report."""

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
from kubepace.kube.client import KubeClient
from kubepace.kube.events import EventRecorder
from kubepace.powerpool.actor import PowerActor
from kubepace.powerpool.capacityrequest.answers import AnswerIndex
from kubepace.powerpool.metrics import collect_pool_metrics
from kubepace.powerpool.observer import PowerObserver
from kubepace.powerpool.policy.actions import Action, Outcome, SetTaints, Start, Stop
from kubepace.powerpool.policy.decide import MachineResult, Result, decide, decide_unobserved
from kubepace.powerpool.policy.release import is_being_released
from kubepace.powerpool.store import CachedPowerNode, PowerNodeWriter, ResourceStore
from kubepace.reconcile.background_tasks import BackgroundTaskIndex, BackgroundTasks
from kubepace.reconcile.cached_object import CachedObject
from kubepace.reconcile.controller import parse_or_stall
from kubepace.reconcile.paced_pods import PacedPodIndex
from kubepace.reconcile.status_writer import StatusRateLimiter, StatusWriter

_FIGURES = {"hoursOff", "kwhSaved", "countedUntil", "idleMemory", "conditions"}


def significant_fields(status: Json) -> object:
    return {key: value for key, value in status.items() if key not in _FIGURES}


@dataclass(slots=True)
class _Between:
    """What one look at a pool leaves for the next, and for the actions that run meanwhile."""

    outcomes: list[Outcome] = field(default_factory=list)
    machines: Mapping[str, MachineResult] = field(default_factory=dict)

    def abort_reason(self, node: str) -> str | None:
        verdict = self.machines.get(node)
        return verdict.abort_reason if verdict else "the pool no longer sees it"


class PowerPoolController:
    kind = POWER_POOL
    collect_metrics = staticmethod(collect_pool_metrics)

    def __init__(
        self,
        kube: KubeClient,
        events: EventRecorder,
        refreshes: StatusRateLimiter,
        selector: str,
        observer: PowerObserver,
        actor: PowerActor,
        records: ResourceStore,
        answers: AnswerIndex,
        pacers: PacedPodIndex,
    ) -> None:
        self._observer, self._actor, self._answers, self._pacers = observer, actor, answers, pacers
        self._reporter = StatusWriter(
            kube, events, refreshes, selector, self.kind, significant_fields
        )
        of_machines = StatusWriter(kube, events, refreshes, "", POWER_NODE, significant_fields)
        self._machines = PowerNodeWriter(records, of_machines, refreshes)
        self._errands: BackgroundTaskIndex[Outcome] = BackgroundTaskIndex()
        self._between: WeakKeyDictionary[BackgroundTasks[Outcome], _Between] = WeakKeyDictionary()
        # Or two pools would each wake a machine for the same pod.
        self._one_at_a_time = asyncio.Lock()

    async def reconcile(self, stored: CachedObject) -> float | None:
        async with self._one_at_a_time:
            errands, seen = self._errands.of(stored), stored.body
            pool = await parse_or_stall(_parse, stored, self._reporter)
            if pool is None:
                return None
            between = self._between.setdefault(errands, _Between())
            between.outcomes += errands.collect()
            verdict, records = await self._observe_and_decide(pool, stored, errands, between)
            between.machines = verdict.machines
            if stored.differs_from(seen):
                return 0.0
            self._answers.post(stored.subscriber, pool.metadata.name, verdict.answers)
            self._pacers.hurry(stored.subscriber, verdict.paced_only)
            if records is None:
                stored.subscriber.keep_all()
                await self._reporter.report(stored, verdict.status, time.time())
            else:
                stored.subscriber.drop_unread()
                await self._carry_out(pool, stored, verdict, records, errands)
            return verdict.requeue_after

    async def _observe_and_decide(
        self,
        pool: PowerPool,
        stored: CachedObject,
        errands: BackgroundTasks[Outcome],
        between: _Between,
    ) -> tuple[Result, Mapping[str, CachedPowerNode] | None]:
        try:
            snapshot, records = await self._observer.observe(pool, stored.subscriber, time.time())
        except TerminalError as mistake:
            return decide_unobserved(pool, mistake.why, time.time(), stalled=True), None
        except TransientError as error:
            why = Reason("Unobserved", f"No machine is switched: {error}")
            return decide_unobserved(pool, why, time.time(), stalled=False), None
        snapshot = replace(
            snapshot,
            paced=self._pacers.paced(),
            busy=errands.lanes,
            outcomes=tuple(between.outcomes),
            answered=frozenset(self._answers.of(pool.metadata.name)),
        )
        # For a thousand nodes it takes long enough to hold up the Lease and the other kinds.
        return await asyncio.to_thread(decide, pool, snapshot, time.time()), records

    async def _carry_out(
        self,
        pool: PowerPool,
        stored: CachedObject,
        verdict: Result,
        records: Mapping[str, CachedPowerNode],
        errands: BackgroundTasks[Outcome],
    ) -> None:
        """Nothing is done from a view that was out of date, or with no way to undo it."""
        is_released = verdict.status.holds(RELEASED)
        if any(isinstance(each.action, Start | Stop) for each in verdict.machines.values()):
            await self._reporter.write(stored, verdict.status.to_json())
        else:
            await self._reporter.report(stored, verdict.status, time.time())
        if not is_released and pool.metadata.deletion_timestamp is None:
            await self._reporter.set_finalizer(stored, wanted=True)
        settled, failure = await self._machines.store(verdict.machines, records)
        between = self._between[errands]
        unsettled = verdict.machines.keys() - settled
        between.outcomes = [each for each in between.outcomes if each.node in unsettled]
        calls = [call for name in settled for call in verdict.machines[name].calls]
        for call in (*verdict.calls, *calls):
            self._actor.announce(pool, call)
        for name in settled:
            machine = verdict.machines[name]
            for action in filter(None, (machine.set_taints, machine.action)):
                self._start(pool, name, action, errands)
        for name in verdict.orphaned_nodes:
            self._start(pool, name, SetTaints(), errands)
        if failure:
            raise failure
        if is_released and not unsettled:
            await self._reporter.set_finalizer(stored, wanted=False)

    def _start(
        self, pool: PowerPool, node: str, action: Action, errands: BackgroundTasks[Outcome]
    ) -> None:
        # A taint must be able to go while a slow hook still runs.
        lane = f"{node}/taints" if isinstance(action, SetTaints) else node
        between = self._between[errands]
        if lane not in errands.lanes:
            performing = self._actor.perform(pool, node, action, lambda: between.abort_reason(node))
            errands.start(lane, performing)


def _parse(body: Json) -> PowerPool:
    try:
        return PowerPool.model_validate(body)
    except ValidationError:
        if not is_being_released(Metadata.model_validate(body["metadata"]), time.time()):
            raise
    # The PowerNodes hold all that it takes to let the machines go.
    kept = {
        key: body["spec"][key] for key in ("onDelete", "mode", "suspend") if key in body["spec"]
    }
    return PowerPool.model_validate(body | {"spec": kept | {"nodes": []}})

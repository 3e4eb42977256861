"""The operator's planner on the simulated cluster: its snapshots, and the effect of its orders.

A paced job arrives gated, and goes to the scheduler when a plan releases it. The tasks of a
parallel job start together and have one size, so it goes when the last of them is released, and
gets the least that any of them is ordered, unless one needs a new node.

The operator plans every few seconds. Here a plan is made only when something has changed, and every
few minutes while pods are held.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import lru_cache, partial
from itertools import chain, repeat
from typing import NamedTuple

from kubepace.api.powerpool import MAX_MACHINES
from kubepace.deadlinejob.policy.parameters import PARAMETERS as DECISION
from kubepace.planner.policy import model
from kubepace.planner.policy.model import Demand, Order, PodSnapshot
from kubepace.planner.policy.parameters import PARAMETERS
from kubepace.planner.policy.plan import plan
from kubepace.powerpool.policy.autoscaler.fleet import Stage
from kubepace.scheduling.fit import Pod
from kubepace.simulate.jobs.cluster import Cluster, Gang
from kubepace.simulate.jobs.model import MILLI, JobKind, Size, capacity_of, requirements_of
from kubepace.simulate.jobs.paced_run import PacedRun

# These are the seconds until the next plan: if a pod waits for it, after any other change, and
# while pods are held and nothing changes.
_SOON, _ROUTINE, _QUIET = 1.0, 60.0, 300.0


class PlannerSettings(NamedTuple):
    """What the operator's settings `planner.*` tell the planner."""

    can_grow: bool
    node_start: float


@dataclass(slots=True, eq=False)
class _Seen:
    """A job that the planner knows of."""

    gang: Gang
    run: PacedRun | None
    uids: list[str]
    created_at: float
    stage: model.Stage
    demand: Demand | None = None
    """The demand in the last plan."""
    pods: list[PodSnapshot] = field(default_factory=list)
    pods_for: object = None
    """The state of the job that `pods` describe."""


class Planner:
    """The planner's loop. `release` hands a gated job to the scheduler."""

    def __init__(
        self, cluster: Cluster, settings: PlannerSettings, release: Callable[[Gang], None]
    ) -> None:
        self._cluster, self._settings, self._release = cluster, settings, release
        self._jobs: dict[Gang, _Seen] = {}
        self._queued: dict[Gang, _Seen] = {}
        """The jobs that wait behind another for room, which no plan could help yet."""
        self._unplaced: set[Gang] = set()
        self._state, self._next_plan, self._count = model.State(), math.inf, 0
        cluster.on_awake = self._on_room

    def add(self, gang: Gang, run: PacedRun | None) -> None:
        """Take note of a new job. A paced one is gated, and any other goes to the scheduler."""
        self._count += 1
        uids = [f"{self._count}-{index}" for index in range(gang.job.width)]
        seen = _Seen(gang, run, uids, self._cluster.now, model.Stage.GATED)
        if run is None:
            self._let_go(seen)
            return
        self._jobs[gang], run.on_decision = seen, partial(self._on_decision, seen, run)
        run.is_planned = True
        self._unplaced.add(gang)
        self._plan_in(0.0)
        if (start := _demand_of(run).latest_start) is not None:
            self._plan_for(seen, start - PARAMETERS.release_lead)
            self._plan_for(seen, start - DECISION.release_lead_seconds)

    def on_unschedulable(self, gang: Gang) -> None:
        seen = self._jobs[gang] = self._queued.pop(gang)
        seen.stage = model.Stage.UNSCHEDULABLE
        self._unplaced.add(gang)
        self._plan_in(_SOON)
        self._plan_for(seen, self._cluster.now + self._settings.node_start + _SOON)

    def on_start(self, gang: Gang) -> None:
        if gang in self._queued:
            self._jobs[gang] = self._queued.pop(gang)
        seen = self._jobs[gang]
        seen.stage = model.Stage.RELEASED
        self._unplaced.discard(gang)
        if gang.places != gang.steered:
            self._plan_in(_SOON)
        elif seen.run and _is_alone(gang):
            # The next plan would only withdraw its order.
            seen.run.order = None
        else:
            self._plan_in(_ROUTINE)

    def on_end(self, gang: Gang) -> None:
        del self._jobs[gang]
        self._on_room()

    def _on_room(self) -> None:
        self._plan_in(_SOON if self._unplaced else _ROUTINE)

    def _on_decision(self, seen: _Seen, run: PacedRun) -> None:
        if not self._unplaced and _is_alone(run.gang):
            return
        old, new = seen.demand, _demand_of(run)
        before = (old.floor, old.desired, old.use) if old else (0.0, 0.0, 0.0)
        pairs = zip(before, (new.floor, run.desired, new.use), strict=True)
        if any(abs(now - then) > DECISION.worthwhile_change * then for then, now in pairs):
            self._plan_in(_SOON if new.floor * MILLI > run.gang.size.cpu + 1 else _ROUTINE)

    def _plan_for(self, seen: _Seen, time: float) -> None:
        """Plan at that time if the job still has no node."""
        if time > self._cluster.now:
            self._cluster.at(
                time, lambda: self._plan_in(0) if seen.gang in self._unplaced else None
            )

    def _plan_in(self, seconds: float) -> None:
        if (time := self._cluster.now + seconds) < self._next_plan:
            self._next_plan = time
            self._cluster.at(time, self._plan)

    def _plan(self) -> None:
        cluster, now = self._cluster, self._cluster.now
        if now < self._next_plan:
            return
        self._next_plan = math.inf
        planned = plan(self._snapshot(), self._state, now)
        self._state, cluster.held = planned.state, planned.held
        cluster.demands = {g.uid: seen.demand for g, seen in self._jobs.items() if seen.demand}
        cluster.needs_reconcile |= bool(planned.held)
        paced = [(seen, seen.run) for seen in self._jobs.values() if seen.run]
        for seen, run in paced:
            run.order = _joint_order(seen, run, planned.orders)
        gated = [(seen, run) for seen, run in paced if seen.stage is model.Stage.GATED]
        others = (run for seen, run in paced if seen.stage is not model.Stage.GATED)
        # Shrinks come first, so that raises and new pods find their room.
        for run in sorted(others, key=lambda run: run.size > run.gang.size.cpu):
            run.follow(run.order)
        nodes = {node.name: node for node in cluster.nodes} if gated else {}
        # A steered pod is bound before one that asks for a new node can take its room.
        for seen, run in sorted(
            gated, key=lambda each: not (each[1].order and each[1].order.nodes)
        ):
            until = (_demand_of(run).latest_start or now) - DECISION.release_lead_seconds
            if run.order and run.order.cpu is None and now < until:
                self._plan_in(_QUIET)
                continue
            orders = ((uid, planned.orders.get(uid)) for uid in seen.uids)
            steered = {uid: nodes[order.nodes[0]] for uid, order in orders if order and order.nodes}
            run.gang.steered = Counter(steered.values())
            # The first of a job's pods are those that count as bound.
            seen.uids, seen.pods_for = sorted(seen.uids, key=lambda uid: uid not in steered), None
            self._let_go(self._jobs.pop(run.gang))

    def _let_go(self, seen: _Seen) -> None:
        self._queued[seen.gang] = seen
        self._unplaced.discard(seen.gang)
        self._release(seen.gang)

    def _snapshot(self) -> model.Snapshot:
        for seen in self._jobs.values():
            if seen.run:
                seen.demand = self._current_demand(seen, seen.run)
        settled, awake = self._settled_jobs(), Stage.AWAKE
        shown = [seen for gang, seen in self._jobs.items() if gang not in settled]
        return model.Snapshot(
            nodes=[
                _node_snapshot(node.name, node.size, node.has_idle_taint)
                for node in self._cluster.nodes
                if node.stage is awake
            ],
            pods=[pod for seen in shown for pod in _pods_of(seen)],
            demands={uid: seen.demand for seen in shown if seen.demand for uid in seen.uids},
            settled={node.name for gang in settled for node in gang.places},
            can_grow=self._settings.can_grow,
            node_start=self._settings.node_start,
        )

    def _settled_jobs(self) -> set[Gang]:
        """Return the running jobs that have their machines to themselves, and leave no room."""
        waiting = [seen for gang, seen in self._jobs.items() if gang.unplaced]
        if any(seen.demand and seen.demand.latest_start is not None for seen in waiting):
            return set()
        least = min((min(_floor(seen), seen.gang.size.cpu) for seen in waiting), default=math.inf)
        orders = (self._state.released.get(uid) for seen in waiting for uid in seen.uids)
        promised = {order.nodes[0] for order, _ in filter(None, orders) if order.nodes}
        settled = set()
        for gang, seen in self._jobs.items():
            if not gang.unplaced and gang.size.cpu >= gang.job.size.cpu and _is_alone(gang):
                # The one millicore allows for the planner's own rounding.
                enough = _floor(seen) + least - 1
                if all(n.size.cpu < enough and n.name not in promised for n in gang.places):
                    settled.add(gang)
        return settled

    def _current_demand(self, seen: _Seen, run: PacedRun) -> Demand:
        now, demand = self._cluster.now, _demand_of(run)
        if run.gang.unplaced:
            left = (demand.latest_start or now) - now
            if now - run.decided_at > max(DECISION.replay_stride * left, _ROUTINE):
                run.size_again()
                demand = _demand_of(run)
        seconds = demand.seconds
        if seconds is not None and not run.gang.unplaced:
            seconds = max(seconds - (now - run.decided_at), 0.0)
        return replace(
            demand,
            request=run.gang.size.cpu / MILLI,
            desired=run.desired,
            takes_leftover=demand.takes_leftover or run.is_hurried,
            seconds=seconds,
            latest_start=demand.latest_start if seen.stage is model.Stage.GATED else None,
        )


@lru_cache(maxsize=2 * MAX_MACHINES)
def _node_snapshot(name: str, size: Size, has_idle_taint: bool) -> model.NodeSnapshot:
    return model.NodeSnapshot(name, capacity_of(size), has_idle_taint=has_idle_taint)


def _floor(seen: _Seen) -> int:
    return round(seen.demand.floor * MILLI) if seen.demand else seen.gang.size.cpu


def _is_alone(gang: Gang) -> bool:
    return all(tasks == len(node.gangs) == 1 for node, tasks in gang.places.items())


def _demand_of(run: PacedRun) -> Demand:
    if run.pacer.demand is None:
        raise AssertionError("Only kubepace's pacing can be planned")
    return run.pacer.demand


def _joint_order(seen: _Seen, run: PacedRun, orders: Mapping[str, Order]) -> Order | None:
    """Return the one order that all of the job's pods follow, since they have one size."""
    given = [order for uid in seen.uids if (order := orders.get(uid))]
    # At the size of a pod that shares a node, those that ask for a new one would crowd in too.
    for_new_node = next((order for order in given if order.releases and not order.nodes), None)
    if for_new_node and all(order.cpu for order in given):
        return for_new_node
    least = min(given, key=lambda order: order.cpu or 0.0, default=None)
    is_alone_less = len(given) < len(seen.uids) and least and run.desired < (least.cpu or 0.0)
    return None if is_alone_less else least


def _pods_of(seen: _Seen) -> list[PodSnapshot]:
    gang = seen.gang
    if seen.pods_for != (state := (gang.size, gang.unplaced, seen.stage)):
        seen.pods, seen.pods_for = list(_describe(seen)), state
    return seen.pods


def _describe(seen: _Seen) -> Iterator[PodSnapshot]:
    gang, requirements = seen.gang, requirements_of(seen.gang.size)
    bound = (node.name for node, tasks in gang.places.items() for _ in range(tasks))
    for uid, node in zip(seen.uids, chain(bound, repeat("")), strict=False):
        yield PodSnapshot(
            Pod(uid, f"jobs/{uid}", requirements, seen.created_at),
            "jobs",
            node,
            model.Stage.RELEASED if node else seen.stage,
            is_service=gang.job.kind is JobKind.LONG_RUNNING,
            is_marked=gang.size.cpu < gang.job.size.cpu,
        )

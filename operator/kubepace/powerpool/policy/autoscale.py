"""The stage of a decision that describes the machines to the autoscaler, and applies its plans.

A pool that is suspended or only recommends reports the plans, and begins no start or stop.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.pod_resources import NodeTaint
from kubepace.api.powernode import Power, RememberedNode, State, Step
from kubepace.api.powerpool import GIVEN_UP, PowerPoolSpec, PowerPoolStatus
from kubepace.api.resource import Reason
from kubepace.common.state_codec import StateCodec
from kubepace.powerpool.policy import guards
from kubepace.powerpool.policy.autoscaler.fleet import (
    AutoscalerInput,
    Machine,
    Stage,
    StopPlan,
    WakePlan,
    requested_by,
)
from kubepace.powerpool.policy.autoscaler.parameters import PARAMETERS
from kubepace.powerpool.policy.autoscaler.pending_pods import DemandState
from kubepace.powerpool.policy.autoscaler.stop import IdleState, plan_stops
from kubepace.powerpool.policy.autoscaler.wake import plan_wakes
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.release import must_wake_for_release
from kubepace.powerpool.policy.snapshot import ClusterView, NodeView, Snapshot
from kubepace.powerpool.policy.start_stop import StartStopBudget, begin_drain
from kubepace.powerpool.policy.status import summarize
from kubepace.scheduling.fit import NodeCapacity, Taint

DEMAND_STATE, IDLE_STATE = StateCodec(DemandState), StateCodec(IdleState)


@dataclass(frozen=True, slots=True)
class Plans:
    """The autoscaler's plans, and what a pool that may not act would do to each machine."""

    wakes: WakePlan
    stops: StopPlan
    recommendations: Mapping[str, Reason] = field(default_factory=dict)


def wake_if_released_or_bound(machine: ManagedMachine, budget: StartStopBudget) -> None:
    """Wakes a machine that is being released, or that a pod was bound to after its stop."""
    status, work = machine.status, machine.seen.work
    if status.state is not State.OFF:
        return
    if machine.is_releasing:
        if _can_start(machine) and must_wake_for_release(machine):
            budget.try_start(machine, guards.RELEASING)
    elif work and status.stopped_by_pool and machine.pool.may_act and _may_be_woken(machine):
        budget.try_start(machine, Reason("PodBound", f"{work[0].title} has been bound to it"))


def autoscale(
    spec: PowerPoolSpec,
    status: PowerPoolStatus,
    machines: Mapping[str, ManagedMachine],
    snapshot: Snapshot,
    budget: StartStopBudget,
    now: float,
) -> Plans:
    cluster = _autoscaler_input(machines, snapshot)
    wakes, demand = plan_wakes(spec, cluster, DEMAND_STATE.load(status.demand_memory), now)
    stops, idle = plan_stops(spec, cluster, wakes, IDLE_STATE.load(status.idle_memory), now)
    # A wake that was only recommended has not been tried, and a pod that is not seen has not gone.
    if spec.may_act and not snapshot.cluster.stale_reason:
        status.demand_memory = DEMAND_STATE.dump(demand)
    status.idle_memory = IDLE_STATE.dump(idle)
    status.set_trouble(GIVEN_UP, wakes.given_up, "NoneGivenUp", now)
    status.min_on, status.waiting_pods = wakes.min_on, wakes.waiting_pods
    for name, machine in machines.items():
        since = machine.status.light_since or math.ceil(now)
        machine.status.light_since = since if name in stops.light else None
    if not spec.may_act:
        return Plans(wakes, stops, _recommend(status, wakes, stops, now))
    status.would_wake = status.would_stop = None
    for name, why in wakes.wake.items():
        budget.try_start(machines[name], why)
    for name, why in stops.stop.items():
        if _may_leave(machines[name], draining=False):
            budget.try_stop(machines[name], why)
    for name, why in stops.drain.items():
        if _may_leave(machines[name], draining=True):
            begin_drain(machines[name], why)
    return Plans(wakes, stops)


def _can_start(machine: ManagedMachine) -> bool:
    return not (machine.seen.awaits_first_reading or guards.why_not_start(machine))


def _may_be_woken(machine: ManagedMachine) -> bool:
    return machine.orders.enabled and machine.orders.power is not Power.OFF and _can_start(machine)


def _may_leave(machine: ManagedMachine, *, draining: bool) -> bool:
    is_read = not machine.seen.awaits_first_reading
    return is_read and not guards.why_not_stop(machine, draining=draining)


def _recommend(
    status: PowerPoolStatus, wakes: WakePlan, stops: StopPlan, now: float
) -> dict[str, Reason]:
    planned = {"wake": wakes.wake, "stop": stops.stop, "drain": stops.drain}
    advice = {
        name: Reason("Recommended", f"Would {verb} {name}: {why.message}")
        for verb, machines in planned.items()
        for name, why in machines.items()
    }
    counts = len(wakes.wake), len(advice) - len(wakes.wake)
    if counts != (status.would_wake, status.would_stop) and (summary := summarize(advice)):
        status.record(summary, now)
    status.would_wake, status.would_stop = counts
    # The planned messages hold a running time, which would change each PowerNode in each reconcile.
    for verb, cause in (("stop", "idle"), ("drain", "lightly used")):
        for name in planned[verb]:
            advice[name] = Reason("Recommended", f"Would {verb} {name}: it has long been {cause}")
    return advice


def _autoscaler_input(
    machines: Mapping[str, ManagedMachine], snapshot: Snapshot
) -> AutoscalerInput:
    cluster = snapshot.cluster
    ours = {}
    for name, machine in machines.items():
        capacity = _capacity(machine)
        _remember(machine, capacity)
        if not machine.is_releasing:
            ours[name] = _own_machine(machine, capacity, cluster)
    return AutoscalerInput(
        machines=tuple(ours.values()),
        others=tuple(
            _other_node(name, node, snapshot)
            for name, node in cluster.nodes.items()
            if name not in ours
        ),
        pending=cluster.pending,
        daemons=cluster.daemons,
        requests=snapshot.requests,
        budgets=cluster.budgets,
        paced=snapshot.paced,
        held=snapshot.held,
        demands=snapshot.demands,
        steered=snapshot.steered,
    )


def _own_machine(
    machine: ManagedMachine, capacity: NodeCapacity | None, cluster: ClusterView
) -> Machine:
    status, is_warming_up = machine.status, _is_warming_up(machine, capacity)
    may_stop = (
        status.state in UP
        and not status.stop_not_before
        and machine.orders.power is Power.AUTO
        and not (guards.why_not_autoscale(machine) or guards.why_protected(machine))
    )
    return Machine(
        name=machine.name,
        stage=_stage(machine),
        capacity=capacity,
        since=(status.powered_off_at if status.state is State.OFF else status.since) or machine.now,
        pods=cluster.pods.get(machine.name, ()),
        may_stop=may_stop,
        is_draining=status.step is Step.DRAINING,
        light_since=status.light_since,
        up_since=machine.now if is_warming_up else status.powered_on_at,
        is_warming_up=is_warming_up,
        start_failures=status.start_failures,
        boot_seconds=status.boot_seconds,
        rollouts=cluster.rollouts.get(machine.name, ()),
        has_idle_taint=machine.seen.taints.idle,
    )


def _stage(machine: ManagedMachine) -> Stage:
    state, node = machine.status.state, machine.seen.node
    if node and node.is_cordoned:
        return Stage.UNAVAILABLE
    if state is State.POWERING_ON:
        return Stage.BOOTING
    if state in (State.OFF, State.POWERING_OFF):
        asleep = Stage.ASLEEP if state is State.OFF else Stage.STOPPING
        # An order to stop stands until the machine is off.
        is_ordered = state is State.POWERING_OFF and machine.is_ordered
        return asleep if _may_be_woken(machine) and not is_ordered else Stage.UNAVAILABLE
    if state not in (*UP, State.ON_ERROR) or not machine.seen.is_ready or machine.may_still_go_off:
        return Stage.UNAVAILABLE
    if machine.is_leaving:
        return Stage.UNAVAILABLE if machine.is_ordered else Stage.LEAVING
    return Stage.AWAKE


def _other_node(name: str, node: NodeView, snapshot: Snapshot) -> Machine:
    status = power_node.status if (power_node := snapshot.power_nodes.get(name)) else None
    stage = Stage.AWAKE if node.is_ready and not node.own_taints.power_off else Stage.UNAVAILABLE
    if status and status.state is State.POWERING_ON:
        stage = Stage.BOOTING
    elif status and status.state in (State.OFF, State.POWERING_OFF):
        stage = Stage.ASLEEP
    return Machine(
        name=name,
        stage=Stage.UNAVAILABLE if node.is_cordoned else stage,
        capacity=node.capacity,
        since=(status and status.since) or 0.0,
        pods=snapshot.cluster.pods.get(name, ()),
        up_since=status.powered_on_at if status else None,
    )


def _capacity(machine: ManagedMachine) -> NodeCapacity | None:
    """Returns what the node offers, or what it offered before while it is off or warming up.

    After a boot, device plug-ins take a while to offer their GPUs again, and network plug-ins to
    remove their taints. Another machine must not be woken for that.
    """
    status, node, known = machine.status, machine.seen.node, machine.status.remembered
    if node is None or not node.capacity.allocatable:
        if known is None:
            return None
        taints = tuple(Taint(each.key, each.value, each.effect) for each in known.taints)
        return NodeCapacity(known.allocatable, known.labels, taints)
    live = node.capacity
    if status.state in UP and machine.has_waited(status.powered_on_at, PARAMETERS.warm_up):
        return live
    offered = {name: amount for name, amount in live.allocatable.items() if amount}
    taints = tuple(taint for taint in live.taints if not taint.key.endswith("not-ready"))
    return NodeCapacity((known.allocatable if known else {}) | offered, live.labels, taints)


def _is_warming_up(machine: ManagedMachine, capacity: NodeCapacity | None) -> bool:
    if machine.status.state not in UP or not machine.seen.node or not capacity:
        return False
    live = machine.seen.node.capacity
    lacks = any(n and not live.allocatable.get(name) for name, n in capacity.allocatable.items())
    return lacks or capacity.taints != live.taints


def _remember(machine: ManagedMachine, capacity: NodeCapacity | None) -> None:
    """Stores the capacity in the PowerNode, so that a machine is woken even if its Node is gone."""
    status, known = machine.status, machine.status.remembered
    if capacity:
        allocatable, labels = capacity.allocatable, capacity.labels
        taints = [NodeTaint.model_validate(each, from_attributes=True) for each in capacity.taints]
        current = allocatable, labels, taints
        if not known or (known.allocatable, known.labels, known.taints) != current:
            status.remembered = RememberedNode(
                allocatable=dict(allocatable), labels=dict(labels), taints=taints
            )
    status.requested = requested_by(machine.seen.work)

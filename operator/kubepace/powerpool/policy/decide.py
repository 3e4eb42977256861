"""The decision for a PowerPool: the next state of each machine, and what to do to it.

It runs in stages. It first applies the outcomes of earlier actions and what is seen to each
machine's state. Then an administrator's orders, and after them the autoscaler, begin starts and
stops. Last, every start and stop is taken one step further, and the statuses are filled in.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from kubepace.api.capacityrequest import Phase
from kubepace.api.deadline import UnknownTimeZoneError, zone_named
from kubepace.api.powernode import PowerNodeSpec, PowerNodeStatus, State
from kubepace.api.powerpool import RELEASED, PowerPool, PowerPoolSpec, PowerPoolStatus
from kubepace.api.resource import Reason
from kubepace.powerpool.policy import bmc, pending_hooks, release, start_stop
from kubepace.powerpool.policy.autoscale import Plans, autoscale, wake_if_released_or_bound
from kubepace.powerpool.policy.autoscaler.capacity_requests import full_name, holds_bookings
from kubepace.powerpool.policy.autoscaler.fleet import Answer
from kubepace.powerpool.policy.lifecycle import update_state
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.orders import apply_orders
from kubepace.powerpool.policy.snapshot import (
    Action,
    Heartbeat,
    MachineObservation,
    OwnTaints,
    PowerReading,
    RunHook,
    SetTaints,
    Snapshot,
)
from kubepace.powerpool.policy.status import (
    count_savings,
    report_machine,
    report_pool,
    report_release,
)
from kubepace.scheduling.fit import PodRole

# Changes to pods trigger no reconcile. A pool requeues itself, less often where that costs more.
_PERIOD, _LONG_PERIOD, _MANY_NODES = 2.0, 5.0, 200
_NOT_ACTING = Reason("PoolNotActing", "The pool is suspended or only recommends, so wakes nothing")


@dataclass(frozen=True, slots=True)
class MachineResult:
    """The decision for one machine. None of it is done until the status has been stored."""

    status: PowerNodeStatus
    action: Action | None = None
    set_taints: SetTaints | None = None
    hook: RunHook | None = None
    abort_reason: str | None = None
    """Why the action that is under way should not go on."""
    is_gone: bool = False
    """Whether it has been released for good, so that its PowerNode is deleted."""


@dataclass(frozen=True, slots=True)
class Result:
    """The decision for a pool."""

    status: PowerPoolStatus
    machines: Mapping[str, MachineResult] = field(default_factory=dict)
    orphaned_nodes: tuple[str, ...] = ()
    """The running nodes that have kubepace's taints and belong to no pool."""
    answers: Mapping[str, Answer] = field(default_factory=dict)
    hook: RunHook | None = None
    paced_only: frozenset[str] = frozenset()
    requeue_after: float = _PERIOD


def decide(pool: PowerPool, snapshot: Snapshot, now: float) -> Result:
    status = pool.status.model_copy(update={"observed_generation": pool.metadata.generation})
    releasing = release.is_being_released(pool.metadata, now)
    status.release = release.release_request(pool.metadata) if releasing else None
    spec, zone_error = _with_known_zone(pool.spec)
    spec_error = None if releasing else snapshot.spec_error or zone_error
    snapshot = replace(snapshot, spec_error=spec_error)
    owned = release.owned_machines(pool, snapshot.power_nodes, snapshot.other_pools)
    machines = _load_machines(pool, owned, snapshot, now)
    _update_states(machines, snapshot)

    budget = start_stop.StartStopBudget(spec, machines.values())
    for machine in machines.values():
        apply_orders(machine, budget)
        wake_if_released_or_bound(machine, budget)
    plans = autoscale(spec, status, machines, snapshot, budget, now)
    for name, machine in machines.items():
        start_stop.continue_stop(machine, plans.wakes.needed.get(name), budget)
        start_stop.continue_start(machine)

    answers = {} if releasing else plans.wakes.answers
    new = answers.keys() - snapshot.answered if spec.may_act else set()
    arrived = (
        r for r in snapshot.requests if r.metadata.uid in new and r.status.phase is Phase.PENDING
    )
    pending_hooks.update_queues(spec.hooks, status, machines, arrived, snapshot.outcomes, now)

    released = _released(pool, machines, owned)
    is_over = pool.metadata.deletion_timestamp is not None and len(released) == len(machines)
    gone = released.keys() if is_over else released.keys() & owned.unlisted
    results = {name: _machine_result(each, plans, name in gone) for name, each in machines.items()}
    managed, cluster = machines.values(), snapshot.cluster
    count_savings(spec, status, managed, snapshot, now)
    report_pool(spec, status, managed, owned.other_pools, cluster.stale_reason, now)
    report_release(status, managed, released, now, whole_pool=releasing)
    pending_hooks.report_abandoned(status, [machines[name] for name in gone], now)
    if spec_error:
        status.set_stalled(spec_error, now)

    hook = pending_hooks.next_hook(status.pending_hooks)
    period = _LONG_PERIOD if len(cluster.nodes) > _MANY_NODES else _PERIOD
    if not spec.may_act:
        blocked = Answer(Phase.BLOCKED, _NOT_ACTING)
        answers = {uid: blocked if a.phase is Phase.ATTENDED else a for uid, a in answers.items()}
        return Result(status, results, answers=answers, hook=hook, requeue_after=period)
    orphaned = _orphaned_nodes(owned, snapshot)
    return Result(status, results, orphaned, answers, hook, plans.stops.paced_only, period)


def decide_unobserved(pool: PowerPool, why: Reason, now: float, *, stalled: bool) -> Result:
    """Decides for a pool whose snapshot could not be taken, and so switches nothing."""
    status = pool.status.model_copy(update={"observed_generation": pool.metadata.generation})
    if stalled:
        status.set_stalled(why, now)
    else:
        status.set_ready(why, now, ready=False)
    status.set_trouble("Blind", why, "Current", now)
    status.problem = why.reason
    return Result(status, requeue_after=_LONG_PERIOD)


def _with_known_zone(spec: PowerPoolSpec) -> tuple[PowerPoolSpec, Reason | None]:
    try:
        zone_named(spec.time_zone)
    except UnknownTimeZoneError as error:
        return spec.model_copy(update={"time_zone": None}), Reason("UnknownTimeZone", str(error))
    return spec, None


def _load_machines(
    pool: PowerPool, owned: release.OwnedMachines, snapshot: Snapshot, now: float
) -> dict[str, ManagedMachine]:
    others, cluster = snapshot.other_pools, snapshot.cluster
    senders = release.wake_on_lan_senders(pool.spec.nodes).union(*(p.senders for p in others))
    shared = bmc.shared_addresses(pool.spec.nodes, others)
    releasing = release.is_being_released(pool.metadata, now)
    is_asked_anew = releasing and pool.status.release != release.release_request(pool.metadata)
    holding = (request for request in snapshot.requests if holds_bookings(request, now))
    booked = {each.node: full_name(r) for r in holding for each in r.status.bookings}
    machines: dict[str, ManagedMachine] = {}
    for name, entry in owned.entries.items():
        power_node = snapshot.power_nodes.get(name)
        old = power_node.status if power_node else PowerNodeStatus()
        generation = power_node.metadata.generation if power_node else 1
        is_releasing = releasing or name in owned.unlisted
        update = {
            "observed_generation": generation,
            "pool": pool.metadata.name,
            "machine": entry,
            "releasing_since": old.releasing_since if is_releasing else None,
        }
        if is_releasing and (is_asked_anew or old.releasing_since is None):
            # Whoever asks again may have mended what failed before.
            update |= {"releasing_since": math.ceil(now), "start_failures": 0}
        if old.observed_generation != generation:
            update["stop_not_before"] = None
        machines[name] = ManagedMachine(
            entry=entry,
            pool=pool.spec,
            orders=power_node.spec if power_node else PowerNodeSpec(),
            status=old.model_copy(update=update),
            seen=MachineObservation(
                node=cluster.nodes.get(name),
                work=tuple(pod for pod in cluster.pods.get(name, ()) if pod.role is PodRole.WORK),
                reading=snapshot.readings.get(name) or PowerReading(),
                heartbeat=snapshot.heartbeats.get(name) or Heartbeat(),
            ),
            now=now,
            is_busy=name in snapshot.busy,
            is_releasing=is_releasing,
            other_pool=owned.other_pools.get(name),
            shares_address_with=shared.get(name),
            is_wake_on_lan_sender=name in senders,
            booked_for=booked.get(name),
            stale_reason=cluster.stale_reason,
            spec_error=snapshot.spec_error,
            refusal=old.trouble("OrderRefused") if old.observed_generation == generation else None,
        )
        bmc.update_inherited_secret(machines[name], old)
    return machines


def _update_states(machines: Mapping[str, ManagedMachine], snapshot: Snapshot) -> None:
    for outcome in snapshot.outcomes:
        if machine := machines.get(outcome.node):
            start_stop.apply_outcome(machine, outcome)
    nodes = snapshot.cluster.nodes.items()
    by_uuid = {key: name for name, node in nodes if (key := bmc.uuid_key(node.system_uuid))}
    for name, machine in machines.items():
        update_state(machine)
        identity, woken = machine.seen.reading.identity, machine.status.woken_identity
        machine.mismatch = bmc.mismatch(name, identity, machine.seen.system_uuid, woken, by_uuid)
        start_stop.review_stop(machine)


def _released(
    pool: PowerPool, machines: Mapping[str, ManagedMachine], owned: release.OwnedMachines
) -> dict[str, release.Released]:
    """Returns the machines whose release has ended. A PowerNode is deleted only after its hooks."""
    deletes_all = pool.metadata.deletion_timestamp is not None and not pool.status.holds(RELEASED)
    return {
        name: done
        for name, machine in machines.items()
        if (done := release.fully_released(machine))
        and not ((deletes_all or name in owned.unlisted) and release.awaits_hooks(machine))
    }


def _machine_result(machine: ManagedMachine, plans: Plans, is_gone: bool) -> MachineResult:
    name, node = machine.name, machine.seen.node
    report_machine(machine, plans.wakes.needed.get(name), plans.recommendations.get(name))
    taints = _desired_taints(machine, idle=name in plans.stops.idle_tainted)
    # A change that failed and is no longer wanted has no later outcome to end the condition.
    if node and node.own_taints == taints and machine.status.holds("TaintFailed"):
        machine.status.set_trouble("TaintFailed", None, "NoFailure", machine.now)
    return MachineResult(
        status=machine.status,
        action=machine.action,
        set_taints=SetTaints(taints)
        if node and node.is_taintable and node.own_taints != taints
        else None,
        hook=None if is_gone else pending_hooks.next_hook(machine.status.pending_hooks),
        abort_reason=machine.abort_reason,
        is_gone=is_gone,
    )


def _desired_taints(machine: ManagedMachine, *, idle: bool) -> OwnTaints:
    """Derives the taints from the state alone, so that any that a crash has left are removed.

    The power-off taint stays until the machine is back, since a dead node is Ready for a while.
    """
    if release.power_released(machine):
        return OwnTaints()
    status, node = machine.status, machine.seen.node
    # One that somebody else switched off has no taint yet, and gets it when it is woken.
    if node and node.must_boot_tainted and status.state not in (*UP, State.ON_ERROR):
        is_woken = status.state is State.POWERING_ON and machine.pool.may_act
        if is_woken or node.own_taints.power_off:
            return OwnTaints(power_off=True)
    is_stopped = status.stopped_by_pool and status.state not in UP
    # Until a new PowerNode has a state, only the taint says who stopped the machine.
    is_only_record = status.state is State.UNKNOWN and machine.seen.taints.power_off
    if is_stopped or is_only_record or machine.is_leaving or machine.is_shutting_down:
        return OwnTaints(power_off=True)
    return OwnTaints(idle=idle and machine.pool.may_act)


def _orphaned_nodes(owned: release.OwnedMachines, snapshot: Snapshot) -> tuple[str, ...]:
    pools = {other.pool for other in snapshot.other_pools}
    return tuple(
        name
        for name, node in snapshot.cluster.nodes.items()
        if node.own_taints != OwnTaints()
        and node.is_ready
        and node.is_taintable
        and name not in owned.entries
        and not any(name in other.nodes for other in snapshot.other_pools)
        and not ((power_node := snapshot.power_nodes.get(name)) and power_node.status.pool in pools)
    )

"""The rules for which pool owns a machine, and for when that pool releases it.

A machine is released when its pool is deleted, no longer lists it, or is asked to by `kubepace
release`. It is woken as `spec.onDelete` says, and then loses its taints. One that cannot be woken
within `timeouts.powerOn` is left behind, so that it does not block the deletion for ever.
"""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from kubepace.api.names import RELEASE_ANNOTATION
from kubepace.api.powernode import PowerNode, State, Step
from kubepace.api.powerpool import DELETED, RELEASED, MachineSpec, OnDelete, PowerPool
from kubepace.api.resource import Metadata
from kubepace.api.units import parse_time
from kubepace.common.text import plural
from kubepace.powerpool.policy.guards import why_not_start
from kubepace.powerpool.policy.machine import UP, ManagedMachine
from kubepace.powerpool.policy.snapshot import PoolMembership


@dataclass(frozen=True, slots=True)
class OwnedMachines:
    """The machines that a pool switches."""

    entries: dict[str, MachineSpec] = field(default_factory=dict)
    unlisted: set[str] = field(default_factory=set)
    """The machines in `entries` that the pool no longer lists."""
    other_pools: dict[str, str] = field(default_factory=dict)
    """For each listed machine that another pool lists too, that pool, whichever owns it."""


@dataclass(frozen=True, slots=True)
class Released:
    """The end of a machine's release, with the reason if the machine is left behind."""

    trouble: str | None = None


def owned_machines(
    pool: PowerPool, power_nodes: Mapping[str, PowerNode], others: tuple[PoolMembership, ...]
) -> OwnedMachines:
    """A machine stays with the pool that has it. One that no pool has goes to the oldest."""
    name, owned = pool.metadata.name, OwnedMachines()
    # Such a pool's PowerNodes are being deleted, and new ones would have lost their orders.
    is_over = pool.metadata.deletion_timestamp is not None and pool.status.holds(RELEASED)
    existing, age = {other.pool for other in others}, (pool.metadata.creation_timestamp, name)
    oldest: dict[str, PoolMembership] = {}
    for each in sorted(others, key=lambda each: (each.created_at, each.pool), reverse=True):
        oldest |= dict.fromkeys(each.nodes, each)
    for entry in pool.spec.nodes:
        power_node, other = power_nodes.get(entry.name), oldest.get(entry.name)
        owner = power_node.status.pool if power_node else None
        if other:
            owned.other_pools[entry.name] = other.pool
        is_oldest = not other or age < (other.created_at, other.pool)
        if owner == name or (owner not in existing and is_oldest and not is_over):
            owned.entries[entry.name] = entry
    for node, power_node in power_nodes.items():
        status = power_node.status
        if status.pool == name and status.machine and node not in owned.entries:
            owned.entries[node] = status.machine
            owned.unlisted.add(node)
    return owned


def wake_on_lan_senders(machines: Iterable[MachineSpec]) -> frozenset[str]:
    return frozenset(name for m in machines if m.wake_on_lan for name in m.wake_on_lan.senders)


def is_being_released(pool: Metadata, now: float) -> bool:
    until = pool.annotations.get(RELEASE_ANNOTATION)
    is_deleted = pool.deletion_timestamp is not None
    try:
        return is_deleted or (until is not None and now < parse_time(until))
    except ValueError:
        # Whoever wrote the annotation wants the machines on, and no time says when that ends.
        return True


def release_request(pool: Metadata) -> str | None:
    return DELETED if pool.deletion_timestamp else pool.annotations.get(RELEASE_ANNOTATION)


def release_wakes(*, powers_on: bool, may_act: bool, is_enabled: bool, was_stopped: bool) -> bool:
    """Tells whether a release wakes a machine. Somebody may be working on a disabled one."""
    return powers_on and is_enabled and (may_act or was_stopped)


def must_wake_for_release(machine: ManagedMachine) -> bool:
    return release_wakes(
        powers_on=machine.pool.on_delete is OnDelete.POWER_ON,
        may_act=machine.pool.may_act,
        is_enabled=machine.orders.enabled,
        was_stopped=machine.status.stopped_by_pool,
    )


def is_woken_for_release(machine: ManagedMachine) -> bool:
    """Tells whether the BMC has confirmed the start. Most releases need not wait for a boot."""
    status, node = machine.status, machine.seen.node
    if node and node.must_boot_tainted:
        return False
    is_on = bool(machine.seen.power_since(status.step_since))
    return machine.is_releasing and status.step is Step.SENT and is_on


def power_released(machine: ManagedMachine) -> Released | None:
    """Returns None while the release still waits for the machine's power. Its taints go next."""
    status, seen, failure = machine.status, machine.seen, why_not_start(machine)
    if not machine.is_releasing or machine.is_busy or machine.action or machine.is_shutting_down:
        return None
    if status.state is State.POWERING_ON:
        return Released() if is_woken_for_release(machine) else None
    if status.state is State.ON_ERROR and not seen.is_ready:
        return Released("it is neither up nor known to be off") if _is_overdue(machine) else None
    if status.state in (*UP, State.ON_ERROR) or seen.power_since(None):
        return Released()
    if not must_wake_for_release(machine):
        # While the node still counts as Ready, only the taint keeps pods off it.
        return None if seen.is_ready and seen.taints.power_off else Released()
    if status.start_failures >= machine.pool.attempts and _is_overdue(machine):
        return Released(f"it has failed to start {plural(status.start_failures, 'time')}")
    if (failure or status.state is State.UNKNOWN) and _is_overdue(machine):
        return Released(failure.message if failure else "its state is unknown")
    return None


def fully_released(machine: ManagedMachine) -> Released | None:
    """Returns None while the release still waits for the machine's power or for its taints."""
    released, taints = power_released(machine), machine.seen.taints
    if released and (taints.power_off or taints.idle):
        is_barred = machine.seen.node is not None and not machine.seen.node.is_taintable
        is_stuck = (is_barred or machine.status.holds("TaintFailed")) and _is_overdue(machine)
        return Released("kubepace's taints cannot be removed") if is_stuck else None
    return released


def awaits_hooks(machine: ManagedMachine) -> bool:
    """Tells whether its PowerNode is still kept for the hooks that are stored there."""
    return bool(machine.status.pending_hooks) and not _is_overdue(machine)


def _is_overdue(machine: ManagedMachine) -> bool:
    return machine.has_waited(machine.status.releasing_since, machine.pool.timeouts.power_on)

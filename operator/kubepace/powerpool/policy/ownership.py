"""Which pool switches which machine."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from kubepace.api.powernode import PowerNode
from kubepace.api.powerpool import RELEASED, MachineSpec, PowerPool
from kubepace.powerpool.policy.snapshot import PoolMembership


@dataclass(frozen=True, slots=True)
class OwnedMachines:
    machines: dict[str, MachineSpec] = field(default_factory=dict)
    unlisted: set[str] = field(default_factory=set)
    """Those of `machines` that the pool no longer lists."""
    rivals: dict[str, str] = field(default_factory=dict)
    """Another pool that lists the machine, whichever of the two switches it."""


def owned_machines(
    pool: PowerPool, records: Mapping[str, PowerNode], memberships: tuple[PoolMembership, ...]
) -> OwnedMachines:
    """A machine stays with the pool that has it. One that nobody has goes to the oldest."""
    name, held = pool.metadata.name, OwnedMachines()
    # Its PowerNodes are being deleted, and new ones would have lost their orders.
    is_over = pool.metadata.deletion_timestamp is not None and pool.status.holds(RELEASED)
    existing = {claim.pool for claim in memberships}
    oldest: dict[str, PoolMembership] = {}
    for claim in sorted(memberships, key=lambda each: (each.created_at, each.pool), reverse=True):
        oldest |= dict.fromkeys(claim.nodes, claim)
    for machine in pool.spec.nodes:
        record, rival = records.get(machine.name), oldest.get(machine.name)
        owner = record.status.pool if record else None
        if rival:
            held.rivals[machine.name] = rival.pool
        is_first = not rival or (pool.metadata.creation_timestamp, name) < (
            rival.created_at,
            rival.pool,
        )
        if owner == name or (owner not in existing and is_first and not is_over):
            held.machines[machine.name] = machine
    for node, record in records.items():
        if record.status.pool == name and record.status.machine and node not in held.machines:
            held.machines[node] = record.status.machine
            held.unlisted.add(node)
    return held


def senders_of(machines: list[MachineSpec]) -> frozenset[str]:
    networks = (each.wake_on_lan for each in machines if each.wake_on_lan)
    return frozenset(sender for network in networks for sender in network.senders)


def switch_of(machine: MachineSpec) -> str | None:
    """What its commands reach, in one spelling."""
    if bmc := machine.ipmi or machine.redfish:
        return bmc.address.lower().removeprefix("https://").removesuffix(":623").rstrip("/")
    if machine.wake_on_lan:
        return machine.wake_on_lan.mac.lower().replace("-", ":")
    command = machine.command
    return f"{command.connection} {command.address or machine.name}" if command else None


def twins_among(
    machines: list[MachineSpec], memberships: tuple[PoolMembership, ...]
) -> dict[str, str]:
    """An entry that was copied without its address being changed would stop the wrong machine."""
    first = {switch: node for claim in memberships for switch, node in claim.switches}
    twins: dict[str, str] = {}
    for machine in machines:
        switch = switch_of(machine)
        if switch and (other := first.setdefault(switch, machine.name)) != machine.name:
            twins |= {machine.name: other, other: machine.name}
    return twins

"""Lets a machine from before Secrets had to be marked go on using its own, so that it still wakes.

The right belongs to the entry that an earlier release stored in the PowerNode, and so to an address
that has had the Secret already. Every PowerNode that is written now says whether it has that right,
and one that says nothing is an earlier release's. That is kept in a condition, since a CRD that has
not been upgraded would drop a new field, and so make every machine look old.
"""

from kubepace.api.powernode import PowerNodeStatus
from kubepace.api.powerpool.machines import MachineSpec
from kubepace.api.resource import Finding
from kubepace.policy.powerpool.track import Track

INHERITED = "InheritedSecret"
_KEPT = Finding("BeforeMarks", "Its entry is from before Secrets had to be marked for BMCs")
_ENDED = Finding("MarkRequired", "Its Secret is used only while it is marked for BMCs")


def inherits_secret(stored: PowerNodeStatus, machine: MachineSpec) -> bool:
    was_refused = stored.condition(INHERITED) is not None and not stored.holds(INHERITED)
    if was_refused or stored.machine is None or not _names_a_secret(machine):
        return False
    return _entries(stored.machine) == _entries(machine)


def note_inheritance(track: Track, stored: PowerNodeStatus) -> None:
    """It ends for good once the Secret is seen marked, so that removing the mark withdraws it."""
    if not _names_a_secret(track.machine):
        track.status.drop_condition(INHERITED)
        return
    reading = track.seen.reading
    is_marked = reading.at is not None and not reading.unmarked
    holds = inherits_secret(stored, track.machine) and not is_marked
    track.status.set_condition(INHERITED, holds, _KEPT if holds else _ENDED, track.now)


def _names_a_secret(machine: MachineSpec) -> bool:
    return bool(machine.ipmi or machine.redfish or (machine.plugin and machine.plugin.secret_name))


def _entries(machine: MachineSpec) -> tuple[object, ...]:
    return machine.ipmi, machine.redfish, machine.plugin

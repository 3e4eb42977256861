"""What the operator reports of a PowerPool. What it knows of one machine is in its PowerNode."""

from kubepace.api.base import Json, Model
from kubepace.api.resource import Status
from kubepace.api.units import Time

TROUBLES = ("Contested", "DriverFailing", "MachinesFailing", "Blind")
"""The conditions that are true while something is amiss."""
GIVEN_UP = "PodsGivenUp"
"""The condition that names the pods for which nothing more is woken."""
DELETED = "Deleted"
RELEASED = "Released"
"""The condition that says how far a pool has got with letting its machines go."""


class StateCounts(Model):
    unknown: int = 0
    """Neither up, nor known to be off."""
    idle: int = 0
    """Up, with no work."""
    used: int = 0
    """Up, with work."""
    off: int = 0
    """Off."""
    powering_on: int = 0
    """Starting."""
    powering_off: int = 0
    """Stopping."""
    on_error: int = 0
    """Would not stop."""
    off_error: int = 0
    """Would not start."""


class PowerPoolStatus(Status):
    machines: int | None = None
    """How many machines the pool has."""
    states: StateCounts | None = None
    """How many of them are in each state."""
    problem: str | None = None
    """The reason of the most urgent condition that says something is amiss."""
    shutting_down: list[str] | None = None
    """The machines that a stop may take off at any moment. The scheduler binds no pod to them."""
    min_on: int | None = None
    """The `minOn` that holds now."""
    waiting_pods: int | None = None
    """Unschedulable pods for which machines are being woken."""
    would_wake: int | None = None
    """How many machines it would wake, while it is suspended or only recommends."""
    would_stop: int | None = None
    """How many it would stop."""
    release: str | None = None
    """The request to let the machines go that `Released` answers: an annotation, or `Deleted`."""
    hours_off: float = 0.0
    """The time for which its machines have been off, added up."""
    kwh_saved: float = 0.0
    """What those that the pool stopped would have drawn meanwhile, beyond their standby."""
    counted_until: Time | None = None
    """The end of the time that those two cover."""
    demand_memory: Json = {}
    """Which pods a machine has been woken for, as the policy keeps it."""
    idle_memory: Json = {}
    """When work has returned, as the policy keeps it."""

"""The tuned constants of waking and stopping. Times are in seconds."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class AutoscalerParameters:
    """The constants that the autoscaler uses beside a pool's spec."""

    scheduler_grace: float = 60.0
    """How long the scheduler has to use free room, and a new machine to offer it."""
    warm_up: float = 600.0
    """How long after a boot device and network plug-ins may take to offer what they did before."""
    shortest_retry: float = 3600.0
    longest_retry: float = 86400.0
    """The bounds of the wait until machines are woken again for pods that were given up."""
    wake_lead: float = 15.0
    """How long before a held pod's latest start its machine is to be Ready. This covers the pause
    between two reconciles, and the planner's releasing the pod a little early."""
    rollout_hold: float = 900.0
    """How long a machine is kept on for a DaemonSet update that does not get to it."""

    max_groups: int = 700
    max_attempts: int = 900
    max_given_up: int = 500
    max_rollouts: int = 300
    """The bounds of the lists in `DemandState`, which keep it under 100 kB."""

    taint_from_share: float = 0.5
    taint_from_machines: float = 1.0
    """A machine gets the idle taint once this share of all free room, and this many machines'
    worth of it, is on machines that are preferred to it."""
    untaint_below_share: float = 0.25
    untaint_below_machines: float = 0.25
    """The machine loses the taint once that room is under either of these."""
    utilization_bands: int = 4
    """Machines in one band count as equally full, so that one pod does not reorder them."""

    ended_weight: float = 0.2
    hour_weight: float = 0.7
    week_weight: float = 0.1
    """The blend of the three rates that `spec.learn` forecasts from. Work comes in bursts, and
    often follows work of its size that has just ended."""
    avoided_boot_value: float = 4.0
    """Sparing an arrival its wait is worth keeping its machines on for this many `idleAfter`."""
    min_arrivals: float = 10.0
    """With fewer arrivals in about the last week, there is no forecast."""
    shortest_idle: float = 0.125
    longest_idle: float = 8.0
    """The idle times of a machine that is not worth keeping and of one that is, in `idleAfter`."""

    max_failed_drain_fits: int = 8
    """Each try to fit a machine's pods elsewhere may read every node, so failures are bounded."""
    drain_rotation: float = 60.0
    """How often the tries move on to the next machines, so that each gets its turn."""


PARAMETERS = AutoscalerParameters()

"""What a trace holds. Times are seconds since the epoch, CPU is in cores and memory in MiB.

The names are the file's keys. None means unknown, and is left out of the file.
"""

from dataclasses import dataclass

FORMAT_VERSION = 1
FINISHED = "TASK_FINISHED"
CONTROL_PLANE = "control-plane"


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    task_id: str
    framework_id: str
    """In a cluster, the namespace."""
    cpus: float | None = None
    """What it asked for. For a pod that was resized, what it first asked for."""
    mem: float | None = None
    time_started: float | None = None
    time_ended: float | None = None
    terminated: str | None = None
    """Its terminal state, as Mesos names it."""
    time_submitted: float | None = None
    """When it was launched, or its pod was created."""
    slave_id: str | None = None
    job_id: str | None = None
    """The Job that it belongs to."""
    kind: str | None = None
    """`service` for a pod that is meant never to end, which holds room and is not paced."""
    cpu_limit: float | None = None
    cpu_seconds: float | None = None
    """The CPU time that it used."""
    cpu_seconds_held: float | None = None
    """Its request multiplied by the time that it was held, if the request changed."""

    @property
    def is_complete(self) -> bool:
        needed = self.cpus, self.mem, self.time_started, self.time_ended, self.terminated
        return None not in needed


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent:
    """One stay of a machine in the cluster. One that leaves and returns has two."""

    slave_id: str
    time_started: float
    time_ended: float | None = None
    cpus: float | None = None
    mem: float | None = None
    hostname: str | None = None
    kind: str | None = None
    """`control-plane` for a node that is tainted as one, and so takes no ordinary work."""
    cpus_reserved: float | None = None
    """The part of `cpus` that its DaemonSet and static pods ask for."""
    mem_reserved: float | None = None

"""The entries of a trace: tasks, and the machines that they ran on.

The field names are the keys of the file. They are Mesos's words, because the format extends that
of mesos-trace. Times are seconds since the epoch, CPU is in cores and memory is in MiB. None means
unknown, and is left out of the file.
"""

from dataclasses import dataclass, fields

FORMAT_VERSION = 1
FINISHED, FAILED, KILLED, LOST = "TASK_FINISHED", "TASK_FAILED", "TASK_KILLED", "TASK_LOST"
SERVICE, CONTROL_PLANE = "service", "control-plane"


@dataclass(frozen=True, slots=True, kw_only=True)
class Task:
    """One Mesos task, or one pod. For a pod, `framework_id` is its namespace."""

    task_id: str
    framework_id: str
    cpus: float | None = None
    """The CPU request. For a pod that was resized, this is the first request that was seen."""
    mem: float | None = None
    time_started: float | None = None
    time_ended: float | None = None
    terminated: str | None = None
    """The terminal state, as Mesos names it."""
    time_submitted: float | None = None
    slave_id: str | None = None
    job_id: str | None = None
    kind: str | None = None
    """`service` marks a pod that is meant never to end, which holds room and is not paced."""
    cpu_limit: float | None = None
    cpu_seconds: float | None = None
    """The CPU time that the task used."""
    cpu_seconds_held: float | None = None
    """The request multiplied by the time for which it was held, if the request changed."""
    workflow: str | None = None
    time_due: float | None = None
    """The deadline that its owner gave it."""

    @property
    def is_complete(self) -> bool:
        needed = self.cpus, self.mem, self.time_started, self.time_ended, self.terminated
        return None not in needed


@dataclass(frozen=True, slots=True, kw_only=True)
class Agent:
    """One stay of a machine in the cluster. A machine that leaves and returns has two."""

    slave_id: str
    time_started: float
    time_ended: float | None = None
    cpus: float | None = None
    mem: float | None = None
    hostname: str | None = None
    kind: str | None = None
    """`control-plane` marks a node that is tainted as one, and so takes no ordinary work."""
    cpus_reserved: float | None = None
    """The part of `cpus` that the node's DaemonSet and static pods request."""
    mem_reserved: float | None = None


KEYS = {kind: tuple(field.name for field in fields(kind)) for kind in (Task, Agent)}

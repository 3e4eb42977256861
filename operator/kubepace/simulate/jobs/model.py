"""The input of a job simulation: jobs, machines, and the options that fill in what a trace lacks.

Times are in seconds, sizes in millicores and KiB, and use in cores. A task slows down only when it
gets less CPU than it used at that point in the trace.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from enum import Enum, auto
from functools import lru_cache
from typing import NamedTuple

from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.api.pod_resources import CPU, MEMORY, POD_SLOTS
from kubepace.api.powerpool import MAX_MACHINES
from kubepace.api.workhistory import MAX_RECORDS
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.scheduling.fit import NodeCapacity, PodRequirements
from kubepace.trace.input_files import InputError

MILLI, KIB, KIB_PER_MIB = 1000, 1024, 1024
HOUR, DAY = 3600, 86_400
AUTOSCALED = "autoscaled"
TABLES = (AUTOSCALED, "pacing", "power", "both")
GRACE = 300.0
"""The seconds that every `--deadline` adds, since a short job could never wait for a node."""
# The default of `planner.nodeStart` leaves this much beyond the default boot.
_NODE_START_MARGIN = 60.0
# Traces do not say how many pods a machine takes, so that is never what fills it.
_ANY_NUMBER = 10**9


class Size(NamedTuple):
    """The millicores and KiB of a task or a machine."""

    cpu: int
    memory: int | None = None

    def holds(self, task: "Size") -> int:
        count = self.cpu // task.cpu
        return min(count, self.memory // task.memory) if self.memory and task.memory else count

    def describe(self) -> str:
        cores = plural(self.cpu / MILLI, "core")
        return f"{cores} and {self.memory / KIB_PER_MIB:,.0f} MiB" if self.memory else cores


@lru_cache(maxsize=4096)
def requirements_of(task: Size) -> PodRequirements:
    amounts = ((CPU, task.cpu), (MEMORY, (task.memory or 0) * KIB), (POD_SLOTS, 1))
    return PodRequirements(tuple((name, amount) for name, amount in amounts if amount))


@lru_cache(maxsize=4096)
def capacity_of(machine: Size) -> NodeCapacity:
    memory = machine.memory * KIB if machine.memory else _ANY_NUMBER**2
    return NodeCapacity({CPU: machine.cpu, MEMORY: memory, POD_SLOTS: _ANY_NUMBER})


class JobKind(Enum):
    """How a job ended. Only a finished one shows all its work, so only it is paced."""

    FINISHED = auto()
    FAILED = auto()
    LONG_RUNNING = auto()


@dataclass(frozen=True, slots=True)
class Job:
    """A number (`width`) of like tasks that start together and keep step."""

    submitted: float
    run_time: float
    width: int = 1
    size: Size = Size(MILLI)
    use: float = 1.0
    """The cores that each task used on average."""
    queued: float = 0.0
    """How long the job waited in its cluster's queue or for its parents. No rule shortens it."""
    startup: float = 0.0
    """How long the job holds its room before it works."""
    kind: JobKind = JobKind.FINISHED
    is_measured: bool = False
    """Whether `use` comes from the trace, and is not assumed."""
    name: str = ""
    home: str | None = None
    """The machine that a long-running job is known to be on."""
    phases: tuple[float, ...] = ()
    """The cores that each task used in equal parts of its run, if its use was not even."""
    peak_memory: int | None = None
    key: str = ""
    """What the runs of one recurring step share."""
    workflow: str | None = None
    after: tuple[int, ...] = ()
    """The numbers of the jobs that must end before it starts."""
    workload: str = ""
    """What the result is broken down by, such as its CronJob."""
    due: float | None = None
    """Its deadline in the trace."""

    @property
    def released(self) -> float:
        return self.submitted + self.queued

    @property
    def ended(self) -> float:
        return self.released + self.startup + self.run_time

    @property
    def work(self) -> float:
        """The CPU-seconds of each task."""
        return self.use * self.run_time

    @property
    def limit(self) -> float:
        """The cores that each task was allowed. One that used more than its size had those."""
        return max(self.size.cpu / MILLI, self.use)

    def speed(self, cores: float, use: float) -> float:
        """Return the cores that a task uses of these, where the trace shows that use.

        Only one that was busy can use more.
        """
        share = min(use * MILLI / self.size.cpu, 1.0)
        return max(min(cores, use), cores * share if share >= PARAMETERS.idle_at_max else 0.0)


class Host(NamedTuple):
    """A machine, with its id in the trace."""

    size: Size
    source: str | None = None


@dataclass(frozen=True, slots=True)
class Workload:
    """The jobs to replay in order of release, and the machines to replay them on."""

    name: str
    jobs: tuple[Job, ...]
    hosts: tuple[Host, ...]
    hosts_from: str = "as given"
    notes: tuple[str, ...] = ()
    is_table: bool = False
    """Whether it is from a task table or from Nextflow, which have defaults of their own."""

    @property
    def largest_node(self) -> Size:
        memories = [host.size.memory or 0 for host in self.hosts]
        cpu = max(host.size.cpu for host in self.hosts)
        return Size(cpu, max(memories) if all(memories) else None)

    def workflows(self) -> Iterable[list[int]]:
        """Return the numbers of the jobs that share a deadline. Most jobs are alone."""
        groups: dict[str | int, list[int]] = {}
        for number, job in enumerate(self.jobs):
            groups.setdefault(job.workflow or number, []).append(number)
        return groups.values()


class DeadlineRule(NamedTuple):
    """A multiple of the run time and some more seconds, which may be rounded up to a clock time."""

    factor: float
    seconds: float = 0.0
    clock: float | None = None
    """The seconds after midnight."""

    def due(self, submitted: float, run_time: float) -> float:
        due = submitted + self.factor * run_time + self.seconds
        return due if self.clock is None else math.ceil((due - self.clock) / DAY) * DAY + self.clock


class CpuBound(NamedTuple):
    """A number of cores or, if it is relative, a multiple of a task's request."""

    amount: float
    is_relative: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    """The flags for a trace of jobs, which `cli.simulate` describes. Memory is in MiB."""

    table: tuple[str, ...] = ()
    slack: float | None = None
    deadline: DeadlineRule | None = None
    start: str = "Now"
    memory: str = "Keep"
    no_planner: bool = False
    fixed_cluster: bool = False
    estimate_error: float = 0.25
    earlier_runs: int | None = None
    reserve: float = DEFAULT_RESERVE
    cpu_max: CpuBound = CpuBound(amount=1.0, is_relative=True)
    cpu_min: float = 0.1
    cpu_use: float = 1.0
    progress: bool = False
    nodes: int | None = None
    node_cores: float | None = None
    node_memory: float | None = None
    idle_after: float = 600.0
    learn: bool = False
    boot: float = 120.0
    idle_watts: float = 100.0
    busy_watts: float = 250.0
    off_watts: float = 10.0
    first: int | None = None
    seed: int = 1

    def __post_init__(self) -> None:
        if self.slack and self.deadline:
            raise InputError("--slack and --deadline both set the deadline, so give only one")
        if self.no_planner and (self.start == "Planned" or self.memory == "Learn"):
            raise InputError("--start Planned and --memory Learn do nothing with --no-planner")
        if (self.earlier_runs or 0) > MAX_RECORDS:
            raise InputError(f"--earlier-runs must be at most {MAX_RECORDS}, as in a WorkHistory")
        if (self.nodes or 0) > MAX_MACHINES:
            raise InputError(f"--nodes must be at most {MAX_MACHINES:,}, as in a PowerPool")
        if not self.off_watts <= self.idle_watts <= self.busy_watts:
            raise InputError(
                f"--idle-watts ({self.idle_watts:g}) must lie between --off-watts"
                f" ({self.off_watts:g}) and --busy-watts ({self.busy_watts:g})"
            )

    @property
    def node_start(self) -> float:
        return self.boot + _NODE_START_MARGIN

    def deadline_rule(self, workload: Workload) -> DeadlineRule:
        if self.slack:
            return DeadlineRule(self.slack)
        return self.deadline or DeadlineRule(2.0, GRACE if workload.is_table else 0.0)

    def runs_before(self, workload: Workload) -> int:
        return int(workload.is_table) if self.earlier_runs is None else self.earlier_runs

    def tables(self, workload: Workload) -> list[str]:
        """Return the keys of the comparisons to make. All but the first need a set of machines."""
        usual = (AUTOSCALED,) if workload.is_table and not self.nodes else TABLES
        return [key for key in TABLES if key in (self.table or usual)]

"""The input of a job simulation: jobs, machines, and the options that fill in what a trace lacks.

Times are in seconds, sizes in millicores and KiB, and use in cores. A task uses CPU evenly, and
slows down only when it gets less than it used in the trace.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.api.powerpool import MAX_MACHINES
from kubepace.api.workhistory import MAX_RECORDS
from kubepace.common.text import plural
from kubepace.deadlinejob.pacing.parameters import PARAMETERS
from kubepace.trace.input_files import InputError

MILLI, KIB_PER_MIB = 1000, 1024
HOUR, DAY = 3600, 86_400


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
    """How long the job waited in its cluster's own queue, which no rule here changes."""
    startup: float = 0.0
    """How long the job holds its room before it works."""
    kind: JobKind = JobKind.FINISHED
    is_measured: bool = False
    """Whether `use` comes from the trace, and is not assumed."""
    name: str = ""
    home: str | None = None
    """The machine that a long-running job is known to be on."""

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

    def speed(self, cores: float) -> float:
        """Return the cores that a task uses of these. Only one that was busy can use more."""
        share = min(self.use * MILLI / self.size.cpu, 1.0)
        return max(min(cores, self.use), cores * share if share >= PARAMETERS.idle_at_max else 0.0)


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


class CpuBound(NamedTuple):
    """A number of cores or, if it is relative, a multiple of a task's request."""

    amount: float
    is_relative: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    """The flags for a trace of jobs, which `cli.simulate` describes. Memory is in MiB."""

    slack: float = 2.0
    estimate_error: float = 0.25
    earlier_runs: int = 0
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
        if self.earlier_runs > MAX_RECORDS:
            raise InputError(f"--earlier-runs must be at most {MAX_RECORDS}, as in a WorkHistory")
        if (self.nodes or 0) > MAX_MACHINES:
            raise InputError(f"--nodes must be at most {MAX_MACHINES:,}, as in a PowerPool")
        if not self.off_watts <= self.idle_watts <= self.busy_watts:
            raise InputError(
                f"--idle-watts ({self.idle_watts:g}) must lie between --off-watts"
                f" ({self.off_watts:g}) and --busy-watts ({self.busy_watts:g})"
            )

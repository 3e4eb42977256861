"""MERGED: What is replayed. Times are seconds, room is in millicores and KiB, and use is in cores.

What a trace of jobs does not say, and the user may.
"""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.api.powerpool import MAX_MACHINES
from kubepace.api.workhistory import MAX_RECORDS
from kubepace.deadlinejob.pacing.estimate import IDLE_AT_MAX
from kubepace.trace.input_files import InputError

MILLI = 1000
KIB_PER_MIB = 1024
HOUR, DAY = 3600, 86_400


class Size(NamedTuple):
    """Of a task or a machine."""

    cpu: int
    memory: int | None = None

    def holds(self, task: "Size") -> int:
        count = self.cpu // task.cpu
        return min(count, self.memory // task.memory) if self.memory and task.memory else count


class JobKind(Enum):
    FINISHED = auto()
    """Only these have a deadline, and are paced."""
    FAILED = auto()
    """How much work it would have been is unknown."""
    STANDING = auto()
    """A service, or a task that was not seen to end."""


@dataclass(frozen=True, slots=True)
class Job:
    """Tasks that are alike, start together and keep step."""

    submitted: float
    run_time: float
    width: int = 1
    size: Size = Size(MILLI)
    use: float = 1.0
    """What each task used on average."""
    held_back: float = 0.0
    """How long the site's own queue kept it, which no rule here changes."""
    startup: float = 0.0
    """How long it holds its room before it works."""
    kind: JobKind = JobKind.FINISHED
    is_measured: bool = False
    """`use` is from the trace."""
    name: str = ""
    home: str | None = None
    """The machine that it is known to stand on."""

    @property
    def released(self) -> float:
        return self.submitted + self.held_back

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
        """Only a task that kept its cores busy is taken to have a use for more."""
        share = min(self.use * MILLI / self.size.cpu, 1.0)
        return max(min(cores, self.use), cores * share if share >= IDLE_AT_MAX else 0.0)


class Host(NamedTuple):
    size: Size
    source: str | None = None
    """Its id in the trace."""


@dataclass(frozen=True, slots=True)
class Workload:
    name: str
    jobs: tuple[Job, ...]
    """In order of release."""
    hosts: tuple[Host, ...]
    hosts_from: str = "as given"
    notes: tuple[str, ...] = ()


_WEEK = 604_800


@dataclass(frozen=True, slots=True, kw_only=True)
class CpuBound:
    amount: float
    is_relative: bool
    """A multiple of what the task asked for, and not a number of cores."""

    def of(self, request: float) -> float:
        return self.amount * request if self.is_relative else self.amount


@dataclass(frozen=True, slots=True, kw_only=True)
class JobOptions:
    slack: float = 2.0
    """A job is due this many times its run time after it was submitted."""
    estimate_error: float = 0.25
    """The deviation of ln(work / estimate)."""
    earlier_runs: int = 0
    """How many timed runs each job has in its history."""
    reserve: float = DEFAULT_RESERVE
    """How many more whole runs at full speed must still fit before a deadline."""
    cpu_max: CpuBound = CpuBound(amount=1.0, is_relative=True)
    cpu_min: float = 0.1
    cpu_use: float = 1.0
    """The share of its request that a task uses, where the trace has no CPU time."""
    progress: bool = False
    """Jobs report how far they are."""
    nodes: int | None = None
    node_cores: float | None = None
    node_memory: float | None = None
    """In MiB. These three are by default the trace's."""
    idle_after: float = 600.0
    learn: bool = False
    boot: float = 120.0
    idle_watts: float = 100.0
    busy_watts: float = 250.0
    off_watts: float = 10.0
    first: int | None = None
    """Only this many jobs are replayed."""
    seed: int = 1

    def check(self) -> None:
        ranges = {
            "slack": (self.slack, 0.01, 1000),
            "estimate-error": (self.estimate_error, 0, 3),
            "earlier-runs": (self.earlier_runs, 0, MAX_RECORDS),
            "reserve": (self.reserve, 0, 100),
            "cpu-max": (self.cpu_max.amount, 0.001, 10_000),
            "cpu-min": (self.cpu_min, 0.001, 10_000),
            "cpu-use": (self.cpu_use, 0.001, 1),
            "nodes": (self.nodes, 1, MAX_MACHINES),
            "node-cores": (self.node_cores, 0.001, 1_000_000),
            "node-memory": (self.node_memory, 1, 10**10),
            "idle-after": (self.idle_after, 1, 52 * _WEEK),
            "boot": (self.boot, 0, _WEEK),
            "off-watts": (self.off_watts, 0, 10**6),
            "idle-watts": (self.idle_watts, 0, 10**6),
            "busy-watts": (self.busy_watts, 0, 10**6),
            "first": (self.first, 1, 10**12),
        }
        for flag, (value, least, most) in ranges.items():
            if value is not None and not least <= value <= most:
                raise InputError(f"--{flag} must be from {least:,} to {most:,}, not {value:g}")
        if not self.off_watts <= self.idle_watts <= self.busy_watts:
            raise InputError(
                f"--idle-watts ({self.idle_watts:g}) must lie between --off-watts"
                f" ({self.off_watts:g}) and --busy-watts ({self.busy_watts:g})"
            )

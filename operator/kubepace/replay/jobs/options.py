"""What a trace of jobs does not say, and the user may."""

from dataclasses import dataclass

from kubepace.api.deadlinejob.spec import DEFAULT_RESERVE
from kubepace.api.powerpool.spec import MAX_MACHINES
from kubepace.api.workhistory import MAX_RECORDS
from kubepace.replay.errors import InputError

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

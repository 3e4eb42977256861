"""What is replayed. Times are seconds, room is in millicores and KiB, and use is in cores."""

from dataclasses import dataclass
from enum import Enum, auto
from typing import NamedTuple

from kubepace.policy.pacing.outlook import IDLE_AT_MAX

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


class Kind(Enum):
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
    kind: Kind = Kind.FINISHED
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

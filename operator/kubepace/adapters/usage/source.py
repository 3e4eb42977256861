"""What every source of CPU time and memory offers."""

from dataclasses import dataclass
from typing import Protocol

from kubepace.policy.deadlinejob.workload import Rate
from kubepace.policy.readings import Usage

Samples = dict[tuple[str, str, str], Usage | Rate]
"""By namespace, pod and container."""


@dataclass(frozen=True, slots=True)
class Meter:
    """A container's CPU use, and its working set at about the same time."""

    cpu: Usage | Rate
    memory_bytes: float | None


Meters = dict[tuple[str, str, str], Meter]
"""By namespace, pod and container."""


class UsageSource(Protocol):
    @property
    def stale_after(self) -> float:
        """The age at which a sample is overdue."""

    @property
    def sample_period(self) -> float:
        """The usual seconds between two samples."""

    def batch(self, namespace: str, node: str) -> str:
        """Names the one call that covers a pod, and as many others as possible."""

    async def fetch(self, batch: str) -> Samples: ...

    async def fetch_with_memory(self, batch: str) -> Meters:
        """A call of its own, so that those who need only CPU time do not pay for it."""

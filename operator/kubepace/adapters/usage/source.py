"""What every source of CPU time offers."""

from typing import Protocol

from kubepace.policy.deadlinejob.workload import Rate
from kubepace.policy.readings import Usage

Samples = dict[tuple[str, str, str], Usage | Rate]
"""By namespace, pod and container."""


class UsageSource(Protocol):
    stale_after: float
    """The age at which a sample is overdue."""

    sample_period: float
    """The usual seconds between two samples."""

    def batch(self, namespace: str, node: str) -> str:
        """Names the one call that covers a pod, and as many others as possible."""

    async def fetch(self, batch: str) -> Samples: ...

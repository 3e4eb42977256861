"""The things that a LoadScaler can scale, and the choice of readings that they share.

Start with `ScaledTarget` below, which `kubernetes` and `marathon` implement.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from kubepace.api.loadscaler import LoadScaler
from kubepace.clients.mesos import ContainerSample
from kubepace.common.samples import Usage
from kubepace.common.subscriptions import Subscriber
from kubepace.loadscaler.policy.decide import TICK_SECONDS
from kubepace.loadscaler.policy.snapshot import Rescale, TargetView

# A streak grows only by what each reconcile's samples cover. Reconciles are a little more than a
# tick apart and polls are not in step with them, so shorter samples would slow it.
SHORTEST_SPAN = 2 * TICK_SECONDS
_Reading = TypeVar("_Reading", ContainerSample, Usage)


class ScaledTarget(Protocol):
    """A system whose replicas a LoadScaler can measure and count."""

    async def observe(self, scaler: LoadScaler, subscriber: Subscriber, now: float) -> TargetView:
        """Read the target without waiting for metrics, or raise a terminal or unobserved error."""

    async def rescale(self, scaler: LoadScaler, change: Rescale) -> None:
        """Change the count. After a `NotSentError` or `TerminalError` it is surely unchanged."""


def latest_span(readings: Sequence[_Reading], stale_after: float) -> Sequence[_Reading]:
    """Return the fewest newest readings that cover the time between two reconciles."""
    # The mean over an outage does not show that the load stayed on one side of a threshold.
    recent = [each for each in readings if readings[-1].at - each.at <= stale_after]
    early = [i for i, each in enumerate(recent) if recent[-1].at - each.at >= SHORTEST_SPAN]
    return recent[max(early, default=0) :]

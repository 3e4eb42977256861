"""MERGED: What every kind of scaled target offers.

Chooses the readings of a counter that make up one sample.
"""

from collections.abc import Sequence
from typing import Protocol, TypeVar

from kubepace.api.loadscaler import LoadScaler
from kubepace.clients.mesos import ContainerSample
from kubepace.common.samples import Usage
from kubepace.common.subscriptions import Subscriber
from kubepace.loadscaler.policy.decide import TICK_SECONDS
from kubepace.loadscaler.policy.snapshot import Rescale, TargetView


class ScaledTarget(Protocol):
    async def observe(self, scaler: LoadScaler, subscriber: Subscriber, now: float) -> TargetView:
        """Waits for no source of metrics. Raises `MistakeError` or `UnobservedError`."""

    async def rescale(self, scaler: LoadScaler, change: Rescale) -> None:
        """Raises `NotSentError` or `MistakeError` where the count is sure to be unchanged."""


# Two looks are a tick apart, plus the time that a look takes, and polls are not in step with them.
SHORTEST_SPAN = 2 * TICK_SECONDS

_Reading = TypeVar("_Reading", ContainerSample, Usage)


def latest_span(readings: Sequence[_Reading], stale_after: float) -> Sequence[_Reading]:
    """The fewest of the newest readings that cover the time between two looks. Oldest first.

    A streak grows only by what the samples at each look cover, so shorter ones would slow it.
    """
    # The mean over an outage does not show that the load stayed on one side of a threshold.
    recent = [each for each in readings if readings[-1].at - each.at <= stale_after]
    early = [i for i, each in enumerate(recent) if recent[-1].at - each.at >= SHORTEST_SPAN]
    return recent[max(early, default=0) :]

"""The targets: the systems that run a DeadlineJob's work, such as Kubernetes or Chronos.

Start with `Target` below, and then `kubernetes`. `mesos` has what Chronos and Marathon share.
"""

from typing import Protocol

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.workload import Action, Obstacle, Workload


class Target(Protocol):
    """The interface between the DeadlineJob controller and a system that runs jobs."""

    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        """Return a snapshot of the current iteration. Raise an error rather than guess."""

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        """Carry out an action, and return its refusal, if any. It must be safe to repeat."""

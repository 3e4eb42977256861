"""What the controller needs from a system that runs jobs."""

from typing import Protocol

from kubepace.api.deadlinejob import DeadlineJob
from kubepace.common.subscriptions import Subscriber
from kubepace.deadlinejob.policy.workload import Action, Obstacle, Workload


class Target(Protocol):
    async def observe(self, job: DeadlineJob, subscriber: Subscriber, now: float) -> Workload:
        """The present iteration. Raises `OutsideError` rather than guess."""

    async def perform(self, job: DeadlineJob, action: Action, now: float) -> Obstacle | None:
        """Returns the refusal, if there was one. Must be safe to repeat."""

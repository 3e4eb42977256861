"""Brings the kernel in line with the orders, and reads the result back."""

import logging
import time
from collections.abc import Iterable
from contextlib import closing

from kubepace.api.bandwidthreport import PodReport
from kubepace.bandwidthpool.agent.netlink import Netlink, ask, read_kernel, take_step
from kubepace.bandwidthpool.agent.policy.plan import (
    ClusterView,
    Plan,
    ShapingState,
    Task,
    plan,
    pod_reports,
    releasing,
)
from kubepace.bandwidthpool.agent.policy.veth_lookup import NeighbourProbe
from kubepace.common.errors import TransientError

logger = logging.getLogger(__name__)

# A device can change between a reading and a step, so one failure says little.
ATTEMPTS = 2


class Shaper:
    def __init__(self) -> None:
        self.is_searching = False
        """A pod's veth is expected to turn up soon."""
        self._memory = ShapingState()
        self._failures: dict[str, str] = {}

    async def shape(self, view: ClusterView | None) -> list[PodReport]:
        failures: dict[str, str] = {}
        # A new socket each time, so that none carries the rest of an answer that timed out.
        with closing(Netlink()) as netlink:
            planned = await self._plan(netlink, view)
            # A pod answers within microseconds, so it is worth looking again at once.
            if planned.questions:
                await _ask_all(netlink, planned.questions)
                planned = await self._plan(netlink, view)
            for _ in range(ATTEMPTS):
                if planned.tasks:
                    failures = await _carry_out(netlink, planned.tasks, self._failures | failures)
                    planned = await self._plan(netlink, view)
        self.is_searching, self._failures = planned.is_searching, failures
        return pod_reports(planned, failures, time.time())

    async def _plan(self, netlink: Netlink, view: ClusterView | None) -> Plan:
        planned = plan(await read_kernel(netlink), view, self._memory, time.monotonic())
        self._memory = planned.memory
        return planned


async def clean_up() -> None:
    """Removes every qdisc and device that an agent has made."""
    with closing(Netlink()) as netlink:
        for attempts_left in range(ATTEMPTS, -1, -1):
            if not (tasks := list(releasing(await read_kernel(netlink), {}, {}, {}))):
                return
            if attempts_left:
                await _carry_out(netlink, tasks, {})
    raise TransientError(f"cannot clean up {', '.join(task.device for task in tasks)}")


async def _ask_all(netlink: Netlink, questions: Iterable[NeighbourProbe]) -> None:
    for question in questions:
        try:
            await ask(netlink, question)
        except TransientError as error:
            logger.debug("Cannot ask for %s: %s", question.address, error)


async def _carry_out(
    netlink: Netlink, tasks: Iterable[Task], known_failures: dict[str, str]
) -> dict[str, str]:
    """Returns the failures by device. One that only repeats itself is not logged again."""
    failures = {}
    for task in tasks:
        try:
            for step in task.steps:
                logger.debug("%s", step)
                await take_step(netlink, step)
        except TransientError as error:
            failure = failures[task.device] = f"{type(step).__name__} on {step.device}: {error}"
            if failure != known_failures.get(task.device):
                logger.warning("%s (%s). That failed at %s", task.why, task.device, failure)
        else:
            logger.info("%s (%s)", task.why, task.device)
    return failures
